; Whole kernels, operation for operation as in `kernels.clif`. Each takes its result, two operands, and the numbers of
; rows and of columns. Neither is zero. The rows are a multiple of 16, and the columns of 32.

; An f16 matrix times an f16 vector, summed in f32 and rounded to f16.
define void @matvec_f16(ptr %v0, ptr %v1, ptr %v2, i64 %v3, i64 %v4) nounwind {
entry:
  br label %block1
block1:
  %v6 = phi i64 [0, %entry], [%v163, %block3]
  %v7 = mul i64 %v6, %v4
  %v10 = getelementptr i16, ptr %v1, i64 %v7
  br label %block2
block2:
  %v14 = phi i64 [0, %block1], [%v126, %block2]
  %v15 = phi <8 x float> [splat (float 0x0000000000000000), %block1], [%v73, %block2]
  %v16 = phi <8 x float> [splat (float 0x0000000000000000), %block1], [%v124, %block2]
  %v19 = getelementptr i16, ptr %v10, i64 %v14
  %v22 = getelementptr i16, ptr %v2, i64 %v14
  %v23 = load <8 x half>, ptr %v19, align 1
  %v47 = fpext <8 x half> %v23 to <8 x float>
  %v48 = load <8 x half>, ptr %v22, align 1
  %v72 = fpext <8 x half> %v48 to <8 x float>
  %v73 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v47, <8 x float> %v72, <8 x float> %v15)
  %t1 = getelementptr i8, ptr %v19, i64 16
  %v74 = load <8 x half>, ptr %t1, align 1
  %v98 = fpext <8 x half> %v74 to <8 x float>
  %t2 = getelementptr i8, ptr %v22, i64 16
  %v99 = load <8 x half>, ptr %t2, align 1
  %v123 = fpext <8 x half> %v99 to <8 x float>
  %v124 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v98, <8 x float> %v123, <8 x float> %v16)
  %v126 = add i64 %v14, 16
  %v127 = icmp ne i64 %v126, %v4
  br i1 %v127, label %block2, label %block3
block3:
  %v128 = fadd <8 x float> %v73, %v124
  %v136 = shufflevector <8 x float> %v128, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v144 = shufflevector <8 x float> %v128, <8 x float> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v145 = fadd <4 x float> %v136, %v144
  %v153 = shufflevector <4 x float> %v145, <4 x float> poison, <4 x i32> <i32 2, i32 3, i32 0, i32 1>
  %v154 = fadd <4 x float> %v145, %v153
  %v155 = extractelement <4 x float> %v154, i32 0
  %v156 = extractelement <4 x float> %v154, i32 1
  %v157 = fadd float %v155, %v156
  %v158 = fptrunc float %v157 to half
  %v161 = getelementptr i16, ptr %v0, i64 %v6
  store half %v158, ptr %v161, align 1
  %v163 = add i64 %v6, 1
  %v164 = icmp ne i64 %v163, %v3
  br i1 %v164, label %block1, label %block4
block4:
  ret void
}

; Each row of f32 becomes its f32 scale, and then an i8 for each column.
define void @quantize_i8(ptr %v0, ptr %v1, ptr %v2, i64 %v3, i64 %v4) nounwind {
entry:
  br label %block1
block1:
  %v6 = phi i64 [0, %entry], [%v99, %block5]
  %v7 = mul i64 %v6, %v4
  %v10 = getelementptr i32, ptr %v1, i64 %v7
  %v12 = add i64 %v4, 4
  %v13 = mul i64 %v6, %v12
  %v14 = getelementptr i8, ptr %v0, i64 %v13
  br label %block2
block2:
  %v18 = phi i64 [0, %block1], [%v27, %block2]
  %v19 = phi <8 x float> [splat (float 0x0000000000000000), %block1], [%v25, %block2]
  %v22 = getelementptr i32, ptr %v10, i64 %v18
  %v23 = load <8 x float>, ptr %v22, align 1
  %v24 = call <8 x float> @llvm.fabs.v8f32(<8 x float> %v23)
  %v25 = call <8 x float> @llvm.maximum.v8f32(<8 x float> %v19, <8 x float> %v24)
  %v27 = add i64 %v18, 8
  %v28 = icmp ne i64 %v27, %v4
  br i1 %v28, label %block2, label %block3
block3:
  %v36 = shufflevector <8 x float> %v25, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v44 = shufflevector <8 x float> %v25, <8 x float> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v45 = call <4 x float> @llvm.maximum.v4f32(<4 x float> %v36, <4 x float> %v44)
  %v53 = shufflevector <4 x float> %v45, <4 x float> poison, <4 x i32> <i32 2, i32 3, i32 0, i32 1>
  %v54 = call <4 x float> @llvm.maximum.v4f32(<4 x float> %v45, <4 x float> %v53)
  %v55 = extractelement <4 x float> %v54, i32 0
  %v56 = extractelement <4 x float> %v54, i32 1
  %v57 = call float @llvm.maximum.f32(float %v55, float %v56)
  %v59 = fdiv float %v57, 0x405FC00000000000
  store float %v59, ptr %v14, align 1
  %v60 = fdiv float 0x405FC00000000000, %v57
  %t1 = insertelement <8 x float> poison, float %v60, i32 0
  %v61 = shufflevector <8 x float> %t1, <8 x float> poison, <8 x i32> zeroinitializer
  br label %block4
block4:
  %v63 = phi i64 [0, %block3], [%v96, %block4]
  %v66 = getelementptr i32, ptr %v10, i64 %v63
  %v67 = load <8 x float>, ptr %v66, align 1
  %v68 = fmul <8 x float> %v67, %v61
  %v69 = call <8 x float> @llvm.roundeven.v8f32(<8 x float> %v68)
  %v93 = call <8 x i8> @llvm.fptosi.sat.v8i8.v8f32(<8 x float> %v69)
  %v94 = getelementptr i8, ptr %v14, i64 %v63
  %t2 = getelementptr i8, ptr %v94, i64 4
  store <8 x i8> %v93, ptr %t2, align 1
  %v96 = add i64 %v63, 8
  %v97 = icmp ne i64 %v96, %v4
  br i1 %v97, label %block4, label %block5
block5:
  %v99 = add i64 %v6, 1
  %v100 = icmp ne i64 %v99, %v3
  br i1 %v100, label %block1, label %block6
block6:
  ret void
}

; Rows of i8 become f32, each times its own scale from the second operand.
define void @dequantize_i8(ptr %v0, ptr %v1, ptr %v2, i64 %v3, i64 %v4) nounwind {
entry:
  br label %block1
block1:
  %v6 = phi i64 [0, %entry], [%v53, %block3]
  %v7 = mul i64 %v6, %v4
  %v8 = getelementptr i8, ptr %v1, i64 %v7
  %v11 = getelementptr i32, ptr %v0, i64 %v7
  %v14 = getelementptr i32, ptr %v2, i64 %v6
  %v15 = load float, ptr %v14, align 1
  %t1 = insertelement <8 x float> poison, float %v15, i32 0
  %v16 = shufflevector <8 x float> %t1, <8 x float> poison, <8 x i32> zeroinitializer
  br label %block2
block2:
  %v18 = phi i64 [0, %block1], [%v50, %block2]
  %v19 = getelementptr i8, ptr %v8, i64 %v18
  %v20 = load <8 x i8>, ptr %v19, align 1
  %v44 = sitofp <8 x i8> %v20 to <8 x float>
  %v45 = fmul <8 x float> %v44, %v16
  %v48 = getelementptr i32, ptr %v11, i64 %v18
  store <8 x float> %v45, ptr %v48, align 1
  %v50 = add i64 %v18, 8
  %v51 = icmp ne i64 %v50, %v4
  br i1 %v51, label %block2, label %block3
block3:
  %v53 = add i64 %v6, 1
  %v54 = icmp ne i64 %v53, %v3
  br i1 %v54, label %block1, label %block4
block4:
  ret void
}

; Enlarges the top left of an RGBA image 1.6 times, to the same size. It interpolates bilinearly, in fixed point.
define void @resize_rgba(ptr %v0, ptr %v1, ptr %v2, i64 %v3, i64 %v4) nounwind {
entry:
  br label %block1
block1:
  %v6 = phi i64 [0, %entry], [%v149, %block3]
  %v8 = mul i64 %v6, 160
  %v10 = lshr i64 %v8, 8
  %v11 = mul i64 %v10, %v4
  %v14 = getelementptr i32, ptr %v1, i64 %v11
  %v17 = getelementptr i32, ptr %v14, i64 %v4
  %v18 = mul i64 %v6, %v4
  %v21 = getelementptr i32, ptr %v0, i64 %v18
  %v23 = and i64 %v8, 255
  %v24 = trunc i64 %v23 to i16
  %t1 = insertelement <8 x i16> poison, i16 %v24, i32 0
  %v25 = shufflevector <8 x i16> %t1, <8 x i16> poison, <8 x i32> zeroinitializer
  %v28 = sub <8 x i16> splat (i16 256), %v25
  br label %block2
block2:
  %v30 = phi i64 [0, %block1], [%v146, %block2]
  %v32 = mul i64 %v30, 160
  %v34 = lshr i64 %v32, 8
  ; Two neighbouring pixels of each row.
  %v37 = getelementptr i32, ptr %v14, i64 %v34
  %v38 = load <8 x i8>, ptr %v37, align 1
  %v62 = zext <8 x i8> %v38 to <8 x i16>
  %v65 = getelementptr i32, ptr %v17, i64 %v34
  %v66 = load <8 x i8>, ptr %v65, align 1
  %v90 = zext <8 x i8> %v66 to <8 x i16>
  %v91 = mul <8 x i16> %v62, %v28
  %v92 = mul <8 x i16> %v90, %v25
  %v93 = add <8 x i16> %v91, %v92
  %v96 = add <8 x i16> %v93, splat (i16 128)
  %v98 = lshr <8 x i16> %v96, splat (i16 8)
  %v106 = shufflevector <8 x i16> %v98, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v114 = shufflevector <8 x i16> %v98, <8 x i16> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v116 = and i64 %v32, 255
  %v117 = trunc i64 %v116 to i16
  %t2 = insertelement <4 x i16> poison, i16 %v117, i32 0
  %v118 = shufflevector <4 x i16> %t2, <4 x i16> poison, <4 x i32> zeroinitializer
  %v121 = sub <4 x i16> splat (i16 256), %v118
  %v122 = mul <4 x i16> %v106, %v121
  %v123 = mul <4 x i16> %v114, %v118
  %v124 = add <4 x i16> %v122, %v123
  %v127 = add <4 x i16> %v124, splat (i16 128)
  %v129 = lshr <4 x i16> %v127, splat (i16 8)
  %v141 = trunc <4 x i16> %v129 to <4 x i8>
  %v144 = getelementptr i32, ptr %v21, i64 %v30
  store <4 x i8> %v141, ptr %v144, align 1
  %v146 = add i64 %v30, 1
  %v147 = icmp ne i64 %v146, %v4
  br i1 %v147, label %block2, label %block3
block3:
  %v149 = add i64 %v6, 1
  %v150 = icmp ne i64 %v149, %v3
  br i1 %v150, label %block1, label %block4
block4:
  ret void
}

; Two planes of f32 samples become interleaved 16-bit stereo, rounded and clipped.
define void @pcm_to_i16(ptr %v0, ptr %v1, ptr %v2, i64 %v3, i64 %v4) nounwind {
entry:
  %v5 = mul i64 %v3, %v4
  br label %block1
block1:
  %v7 = phi i64 [0, %entry], [%v108, %block1]
  %v10 = getelementptr i32, ptr %v1, i64 %v7
  %v11 = load <8 x float>, ptr %v10, align 1
  %v14 = fmul <8 x float> %v11, splat (float 0x40DFFFC000000000)
  %v15 = call <8 x float> @llvm.roundeven.v8f32(<8 x float> %v14)
  %v39 = call <8 x i16> @llvm.fptosi.sat.v8i16.v8f32(<8 x float> %v15)
  %v42 = getelementptr i32, ptr %v2, i64 %v7
  %v43 = load <8 x float>, ptr %v42, align 1
  %v46 = fmul <8 x float> %v43, splat (float 0x40DFFFC000000000)
  %v47 = call <8 x float> @llvm.roundeven.v8f32(<8 x float> %v46)
  %v71 = call <8 x i16> @llvm.fptosi.sat.v8i16.v8f32(<8 x float> %v47)
  %v103 = shufflevector <8 x i16> %v39, <8 x i16> %v71, <16 x i32> <i32 0, i32 8, i32 1, i32 9, i32 2, i32 10, i32 3, i32 11, i32 4, i32 12, i32 5, i32 13, i32 6, i32 14, i32 7, i32 15>
  %v106 = getelementptr i32, ptr %v0, i64 %v7
  store <16 x i16> %v103, ptr %v106, align 1
  %v108 = add i64 %v7, 8
  %v109 = icmp ne i64 %v108, %v5
  br i1 %v109, label %block1, label %block2
block2:
  ret void
}

; The softmax of each row of f32.
define void @softmax(ptr %v0, ptr %v1, ptr %v2, i64 %v3, i64 %v4) nounwind {
entry:
  br label %block1
block1:
  %v6 = phi i64 [0, %entry], [%v154, %block7]
  %v7 = mul i64 %v6, %v4
  %v10 = getelementptr i32, ptr %v1, i64 %v7
  %v13 = getelementptr i32, ptr %v0, i64 %v7
  %v14 = load <8 x float>, ptr %v10, align 1
  br label %block2
block2:
  %v16 = phi i64 [0, %block1], [%v24, %block2]
  %v17 = phi <8 x float> [%v14, %block1], [%v22, %block2]
  %v20 = getelementptr i32, ptr %v10, i64 %v16
  %v21 = load <8 x float>, ptr %v20, align 1
  %v22 = call <8 x float> @llvm.maximum.v8f32(<8 x float> %v17, <8 x float> %v21)
  %v24 = add i64 %v16, 8
  %v25 = icmp ne i64 %v24, %v4
  br i1 %v25, label %block2, label %block3
block3:
  %v33 = shufflevector <8 x float> %v22, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v41 = shufflevector <8 x float> %v22, <8 x float> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v42 = call <4 x float> @llvm.maximum.v4f32(<4 x float> %v33, <4 x float> %v41)
  %v50 = shufflevector <4 x float> %v42, <4 x float> poison, <4 x i32> <i32 2, i32 3, i32 0, i32 1>
  %v51 = call <4 x float> @llvm.maximum.v4f32(<4 x float> %v42, <4 x float> %v50)
  %v52 = extractelement <4 x float> %v51, i32 0
  %v53 = extractelement <4 x float> %v51, i32 1
  %v54 = call float @llvm.maximum.f32(float %v52, float %v53)
  %t1 = insertelement <8 x float> poison, float %v54, i32 0
  %v55 = shufflevector <8 x float> %t1, <8 x float> poison, <8 x i32> zeroinitializer
  br label %block4
block4:
  %v59 = phi i64 [0, %block3], [%v109, %block4]
  %v60 = phi <8 x float> [splat (float 0x0000000000000000), %block3], [%v107, %block4]
  %v63 = getelementptr i32, ptr %v10, i64 %v59
  %v64 = load <8 x float>, ptr %v63, align 1
  %v65 = fsub <8 x float> %v64, %v55
  %v68 = call <8 x float> @llvm.maximum.v8f32(<8 x float> %v65, <8 x float> splat (float 0xC054000000000000))
  ; e^d is 2^n e^r. Adding 1.5 * 2^23 leaves n in the low bits, and a polynomial gives e^r.
  %v73 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v68, <8 x float> splat (float 0x3FF7154760000000), <8 x float> splat (float 0x4168000000000000))
  %v74 = fsub <8 x float> %v73, splat (float 0x4168000000000000)
  %v77 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v74, <8 x float> splat (float 0xBFE62E4000000000), <8 x float> %v68)
  %v80 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v74, <8 x float> splat (float 0xBEB7F7D1C0000000), <8 x float> %v77)
  %v85 = call <8 x float> @llvm.fma.v8f32(<8 x float> splat (float 0x3F81111120000000), <8 x float> %v80, <8 x float> splat (float 0x3FA5555560000000))
  %v88 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v85, <8 x float> %v80, <8 x float> splat (float 0x3FC5555560000000))
  %v91 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v88, <8 x float> %v80, <8 x float> splat (float 0x3FE0000000000000))
  %v94 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v91, <8 x float> %v80, <8 x float> splat (float 0x3FF0000000000000))
  %v97 = call <8 x float> @llvm.fma.v8f32(<8 x float> %v94, <8 x float> %v80, <8 x float> splat (float 0x3FF0000000000000))
  %v98 = bitcast <8 x float> %v97 to <8 x i32>
  %v99 = bitcast <8 x float> %v73 to <8 x i32>
  %v101 = shl <8 x i32> %v99, splat (i32 23)
  %v102 = add <8 x i32> %v98, %v101
  %v103 = bitcast <8 x i32> %v102 to <8 x float>
  %v106 = getelementptr i32, ptr %v13, i64 %v59
  store <8 x float> %v103, ptr %v106, align 1
  %v107 = fadd <8 x float> %v60, %v103
  %v109 = add i64 %v59, 8
  %v110 = icmp ne i64 %v109, %v4
  br i1 %v110, label %block4, label %block5
block5:
  %v119 = shufflevector <8 x float> %v107, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v127 = shufflevector <8 x float> %v107, <8 x float> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v128 = fadd <4 x float> %v119, %v127
  %v136 = shufflevector <4 x float> %v128, <4 x float> poison, <4 x i32> <i32 2, i32 3, i32 0, i32 1>
  %v137 = fadd <4 x float> %v128, %v136
  %v138 = extractelement <4 x float> %v137, i32 0
  %v139 = extractelement <4 x float> %v137, i32 1
  %v140 = fadd float %v138, %v139
  %v141 = fdiv float 0x3FF0000000000000, %v140
  %t2 = insertelement <8 x float> poison, float %v141, i32 0
  %v142 = shufflevector <8 x float> %t2, <8 x float> poison, <8 x i32> zeroinitializer
  br label %block6
block6:
  %v144 = phi i64 [0, %block5], [%v151, %block6]
  %v147 = getelementptr i32, ptr %v13, i64 %v144
  %v148 = load <8 x float>, ptr %v147, align 1
  %v149 = fmul <8 x float> %v148, %v142
  store <8 x float> %v149, ptr %v147, align 1
  %v151 = add i64 %v144, 8
  %v152 = icmp ne i64 %v151, %v4
  br i1 %v152, label %block6, label %block7
block7:
  %v154 = add i64 %v6, 1
  %v155 = icmp ne i64 %v154, %v3
  br i1 %v155, label %block1, label %block8
block8:
  ret void
}

; Six f16 vectors times an f16 matrix, as tiles of 6 by 16 sums in f32. The vectors are interleaved, as are each 16 rows.
define void @gemm_tile(ptr %v0, ptr %v1, ptr %v2, i64 %v3, i64 %v4) nounwind {
entry:
  br label %block1
block1:
  %v5 = phi ptr [%v0, %entry], [%v183, %block3]
  %v6 = phi ptr [%v2, %entry], [%v181, %block3]
  %v7 = phi i64 [%v3, %entry], [%v185, %block3]
  br label %block2
block2:
  %v8 = phi ptr [%v1, %block1], [%v179, %block2]
  %v9 = phi ptr [%v6, %block1], [%v181, %block2]
  %v16 = phi i64 [%v4, %block1], [%v177, %block2]
  %v10 = phi <16 x float> [zeroinitializer, %block1], [%v155, %block2]
  %v11 = phi <16 x float> [zeroinitializer, %block1], [%v159, %block2]
  %v12 = phi <16 x float> [zeroinitializer, %block1], [%v163, %block2]
  %v13 = phi <16 x float> [zeroinitializer, %block1], [%v167, %block2]
  %v14 = phi <16 x float> [zeroinitializer, %block1], [%v171, %block2]
  %v15 = phi <16 x float> [zeroinitializer, %block1], [%v175, %block2]
  %v103 = load <16 x half>, ptr %v9, align 1
  %v151 = fpext <16 x half> %v103 to <16 x float>
  %v152 = load half, ptr %v8, align 1
  %v153 = fpext half %v152 to float
  %t1 = insertelement <16 x float> poison, float %v153, i32 0
  %v154 = shufflevector <16 x float> %t1, <16 x float> poison, <16 x i32> zeroinitializer
  %v155 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v154, <16 x float> %v151, <16 x float> %v10)
  %t2 = getelementptr i8, ptr %v8, i64 2
  %v156 = load half, ptr %t2, align 1
  %v157 = fpext half %v156 to float
  %t3 = insertelement <16 x float> poison, float %v157, i32 0
  %v158 = shufflevector <16 x float> %t3, <16 x float> poison, <16 x i32> zeroinitializer
  %v159 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v158, <16 x float> %v151, <16 x float> %v11)
  %t4 = getelementptr i8, ptr %v8, i64 4
  %v160 = load half, ptr %t4, align 1
  %v161 = fpext half %v160 to float
  %t5 = insertelement <16 x float> poison, float %v161, i32 0
  %v162 = shufflevector <16 x float> %t5, <16 x float> poison, <16 x i32> zeroinitializer
  %v163 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v162, <16 x float> %v151, <16 x float> %v12)
  %t6 = getelementptr i8, ptr %v8, i64 6
  %v164 = load half, ptr %t6, align 1
  %v165 = fpext half %v164 to float
  %t7 = insertelement <16 x float> poison, float %v165, i32 0
  %v166 = shufflevector <16 x float> %t7, <16 x float> poison, <16 x i32> zeroinitializer
  %v167 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v166, <16 x float> %v151, <16 x float> %v13)
  %t8 = getelementptr i8, ptr %v8, i64 8
  %v168 = load half, ptr %t8, align 1
  %v169 = fpext half %v168 to float
  %t9 = insertelement <16 x float> poison, float %v169, i32 0
  %v170 = shufflevector <16 x float> %t9, <16 x float> poison, <16 x i32> zeroinitializer
  %v171 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v170, <16 x float> %v151, <16 x float> %v14)
  %t10 = getelementptr i8, ptr %v8, i64 10
  %v172 = load half, ptr %t10, align 1
  %v173 = fpext half %v172 to float
  %t11 = insertelement <16 x float> poison, float %v173, i32 0
  %v174 = shufflevector <16 x float> %t11, <16 x float> poison, <16 x i32> zeroinitializer
  %v175 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v174, <16 x float> %v151, <16 x float> %v15)
  %v177 = add i64 %v16, -1
  %v179 = getelementptr i8, ptr %v8, i64 12
  %v181 = getelementptr i8, ptr %v9, i64 32
  %more_columns = icmp ne i64 %v177, 0
  br i1 %more_columns, label %block2, label %block3
block3:
  store <16 x float> %v155, ptr %v5, align 1
  %t12 = getelementptr i8, ptr %v5, i64 64
  store <16 x float> %v159, ptr %t12, align 1
  %t13 = getelementptr i8, ptr %v5, i64 128
  store <16 x float> %v163, ptr %t13, align 1
  %t14 = getelementptr i8, ptr %v5, i64 192
  store <16 x float> %v167, ptr %t14, align 1
  %t15 = getelementptr i8, ptr %v5, i64 256
  store <16 x float> %v171, ptr %t15, align 1
  %t16 = getelementptr i8, ptr %v5, i64 320
  store <16 x float> %v175, ptr %t16, align 1
  %v183 = getelementptr i8, ptr %v5, i64 384
  %v185 = add i64 %v7, -16
  %more_rows = icmp ne i64 %v185, 0
  br i1 %more_rows, label %block1, label %block4
block4:
  ret void
}

; A Q8 matrix times a Q8 vector, with four f32 sums for each row. A block of 48 bytes has an f16 scale, padding and 32 i8.
define void @q8_dot(ptr %v0, ptr %v1, ptr %v2, i64 %v3, i64 %v4) nounwind {
entry:
  br label %block1
block1:
  %v5 = phi ptr [%v0, %entry], [%v149, %block3]
  %v6 = phi ptr [%v1, %entry], [%v145, %block3]
  %v7 = phi i64 [%v3, %entry], [%v151, %block3]
  br label %block2
block2:
  %v8 = phi ptr [%v6, %block1], [%v145, %block2]
  %v9 = phi ptr [%v2, %block1], [%v147, %block2]
  %v10 = phi i64 [%v4, %block1], [%v143, %block2]
  %v11 = phi <4 x float> [zeroinitializer, %block1], [%v141, %block2]
  %v103 = load half, ptr %v8, align 1
  %v104 = fpext half %v103 to float
  %v105 = load half, ptr %v9, align 1
  %v106 = fpext half %v105 to float
  %v107 = fmul float %v104, %v106
  %t1 = getelementptr i8, ptr %v8, i64 16
  %v108 = load <16 x i8>, ptr %t1, align 1
  %t2 = getelementptr i8, ptr %v8, i64 32
  %v109 = load <16 x i8>, ptr %t2, align 1
  %t3 = getelementptr i8, ptr %v9, i64 16
  %v110 = load <16 x i8>, ptr %t3, align 1
  %t4 = getelementptr i8, ptr %v9, i64 32
  %v111 = load <16 x i8>, ptr %t4, align 1
  %t5 = shufflevector <16 x i8> %v108, <16 x i8> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  %v112 = sext <8 x i8> %t5 to <8 x i16>
  %t6 = shufflevector <16 x i8> %v110, <16 x i8> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  %v113 = sext <8 x i8> %t6 to <8 x i16>
  %v114 = mul <8 x i16> %v112, %v113
  %t7 = shufflevector <16 x i8> %v108, <16 x i8> poison, <8 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v115 = sext <8 x i8> %t7 to <8 x i16>
  %t8 = shufflevector <16 x i8> %v110, <16 x i8> poison, <8 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v116 = sext <8 x i8> %t8 to <8 x i16>
  %v117 = mul <8 x i16> %v115, %v116
  %t9 = shufflevector <8 x i16> %v114, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v118 = sext <4 x i16> %t9 to <4 x i32>
  %t10 = shufflevector <8 x i16> %v114, <8 x i16> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v119 = sext <4 x i16> %t10 to <4 x i32>
  %t11 = shufflevector <4 x i32> %v118, <4 x i32> %v119, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
  %t12 = shufflevector <4 x i32> %v118, <4 x i32> %v119, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
  %v120 = add <4 x i32> %t11, %t12
  %t13 = shufflevector <8 x i16> %v117, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v121 = sext <4 x i16> %t13 to <4 x i32>
  %t14 = shufflevector <8 x i16> %v117, <8 x i16> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v122 = sext <4 x i16> %t14 to <4 x i32>
  %t15 = shufflevector <4 x i32> %v121, <4 x i32> %v122, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
  %t16 = shufflevector <4 x i32> %v121, <4 x i32> %v122, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
  %v123 = add <4 x i32> %t15, %t16
  %t17 = shufflevector <4 x i32> %v120, <4 x i32> %v123, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
  %t18 = shufflevector <4 x i32> %v120, <4 x i32> %v123, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
  %v124 = add <4 x i32> %t17, %t18
  %t19 = shufflevector <16 x i8> %v109, <16 x i8> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  %v125 = sext <8 x i8> %t19 to <8 x i16>
  %t20 = shufflevector <16 x i8> %v111, <16 x i8> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  %v126 = sext <8 x i8> %t20 to <8 x i16>
  %v127 = mul <8 x i16> %v125, %v126
  %t21 = shufflevector <16 x i8> %v109, <16 x i8> poison, <8 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v128 = sext <8 x i8> %t21 to <8 x i16>
  %t22 = shufflevector <16 x i8> %v111, <16 x i8> poison, <8 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v129 = sext <8 x i8> %t22 to <8 x i16>
  %v130 = mul <8 x i16> %v128, %v129
  %t23 = shufflevector <8 x i16> %v127, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v131 = sext <4 x i16> %t23 to <4 x i32>
  %t24 = shufflevector <8 x i16> %v127, <8 x i16> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v132 = sext <4 x i16> %t24 to <4 x i32>
  %t25 = shufflevector <4 x i32> %v131, <4 x i32> %v132, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
  %t26 = shufflevector <4 x i32> %v131, <4 x i32> %v132, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
  %v133 = add <4 x i32> %t25, %t26
  %t27 = shufflevector <8 x i16> %v130, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %v134 = sext <4 x i16> %t27 to <4 x i32>
  %t28 = shufflevector <8 x i16> %v130, <8 x i16> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %v135 = sext <4 x i16> %t28 to <4 x i32>
  %t29 = shufflevector <4 x i32> %v134, <4 x i32> %v135, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
  %t30 = shufflevector <4 x i32> %v134, <4 x i32> %v135, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
  %v136 = add <4 x i32> %t29, %t30
  %t31 = shufflevector <4 x i32> %v133, <4 x i32> %v136, <4 x i32> <i32 0, i32 2, i32 4, i32 6>
  %t32 = shufflevector <4 x i32> %v133, <4 x i32> %v136, <4 x i32> <i32 1, i32 3, i32 5, i32 7>
  %v137 = add <4 x i32> %t31, %t32
  %v138 = add <4 x i32> %v124, %v137
  %v139 = sitofp <4 x i32> %v138 to <4 x float>
  %t33 = insertelement <4 x float> poison, float %v107, i32 0
  %v140 = shufflevector <4 x float> %t33, <4 x float> poison, <4 x i32> zeroinitializer
  %v141 = call <4 x float> @llvm.fma.v4f32(<4 x float> %v139, <4 x float> %v140, <4 x float> %v11)
  %v143 = add i64 %v10, -32
  %v145 = getelementptr i8, ptr %v8, i64 48
  %v147 = getelementptr i8, ptr %v9, i64 48
  %more_columns = icmp ne i64 %v143, 0
  br i1 %more_columns, label %block2, label %block3
block3:
  store <4 x float> %v141, ptr %v5, align 1
  %v149 = getelementptr i8, ptr %v5, i64 16
  %v151 = add i64 %v7, -1
  %more_rows = icmp ne i64 %v151, 0
  br i1 %more_rows, label %block1, label %block4
block4:
  ret void
}

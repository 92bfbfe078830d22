; Whole kernels, operation for operation as in `kernels.clif`. Each takes its result, two operands, and the numbers of
; rows and of columns. There is at least one row, and the columns are a multiple of 16.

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

; The kernels of `gpu.clif`, which describes them. They go after `gpu-nvptx.ll`, or after `gpu-amdgcn.ll` with that
; target's calling convention.

@shared = external addrspace(3) global [0 x i8], align 16

define internal float @wave_sum(float %x32) alwaysinline convergent {
  %other16 = call float @shuffle_xor(float %x32, i32 16)
  %x16 = fadd float %x32, %other16
  %other8 = call float @shuffle_xor(float %x16, i32 8)
  %x8 = fadd float %x16, %other8
  %other4 = call float @shuffle_xor(float %x8, i32 4)
  %x4 = fadd float %x8, %other4
  %other2 = call float @shuffle_xor(float %x4, i32 2)
  %x2 = fadd float %x4, %other2
  %other1 = call float @shuffle_xor(float %x2, i32 1)
  %x1 = fadd float %x2, %other1
  ret float %x1
}

define internal float @block_sum(float %own, ptr addrspace(3) %parts) alwaysinline convergent {
entry:
  %thread = call i32 @thread_index_x()
  %threads = call i32 @block_size_x()
  %lane = call i32 @lane_index()
  %wave = lshr i32 %thread, 5
  %waves = lshr i32 %threads, 5
  %of_wave = call float @wave_sum(float %own)
  %first = icmp eq i32 %lane, 0
  br i1 %first, label %put, label %wait
put:
  %to.index = zext i32 %wave to i64
  %to = getelementptr inbounds float, ptr addrspace(3) %parts, i64 %to.index
  store float %of_wave, ptr addrspace(3) %to
  br label %wait
wait:
  call void @barrier()
  %has_part = icmp ult i32 %lane, %waves
  br i1 %has_part, label %get, label %combine
get:
  %from.index = zext i32 %lane to i64
  %from = getelementptr inbounds float, ptr addrspace(3) %parts, i64 %from.index
  %loaded = load float, ptr addrspace(3) %from
  br label %combine
combine:
  %part = phi float [ 0.0, %wait ], [ %loaded, %get ]
  %all = call float @wave_sum(float %part)
  ret float %all
}

define internal float @wave_max(float %x32) alwaysinline convergent {
  %other16 = call float @shuffle_xor(float %x32, i32 16)
  %x16 = call float @llvm.maximum.f32(float %x32, float %other16)
  %other8 = call float @shuffle_xor(float %x16, i32 8)
  %x8 = call float @llvm.maximum.f32(float %x16, float %other8)
  %other4 = call float @shuffle_xor(float %x8, i32 4)
  %x4 = call float @llvm.maximum.f32(float %x8, float %other4)
  %other2 = call float @shuffle_xor(float %x4, i32 2)
  %x2 = call float @llvm.maximum.f32(float %x4, float %other2)
  %other1 = call float @shuffle_xor(float %x2, i32 1)
  %x1 = call float @llvm.maximum.f32(float %x2, float %other1)
  ret float %x1
}

define internal float @block_max(float %own, ptr addrspace(3) %parts) alwaysinline convergent {
entry:
  %thread = call i32 @thread_index_x()
  %threads = call i32 @block_size_x()
  %lane = call i32 @lane_index()
  %wave = lshr i32 %thread, 5
  %waves = lshr i32 %threads, 5
  %of_wave = call float @wave_max(float %own)
  %first = icmp eq i32 %lane, 0
  br i1 %first, label %put, label %wait
put:
  %to.index = zext i32 %wave to i64
  %to = getelementptr inbounds float, ptr addrspace(3) %parts, i64 %to.index
  store float %of_wave, ptr addrspace(3) %to
  br label %wait
wait:
  call void @barrier()
  %has_part = icmp ult i32 %lane, %waves
  br i1 %has_part, label %get, label %combine
get:
  %from.index = zext i32 %lane to i64
  %from = getelementptr inbounds float, ptr addrspace(3) %parts, i64 %from.index
  %loaded = load float, ptr addrspace(3) %from
  br label %combine
combine:
  %part = phi float [ 0xFFF0000000000000, %wait ], [ %loaded, %get ]
  %all = call float @wave_max(float %part)
  ret float %all
}

define internal float @exponential(float %x) alwaysinline {
  %clamped = call float @llvm.maximum.f32(float %x, float -87.0)
  %binary = fmul float %clamped, 0x3FF7154760000000
  %t = call float @llvm.roundeven.f32(float %binary)
  %rough = call float @llvm.fma.f32(float %t, float 0xBFE6300000000000, float %clamped)
  %r = call float @llvm.fma.f32(float %t, float 0x3F2BD01060000000, float %rough)
  %p1 = call float @llvm.fma.f32(float 0x3F56C16C20000000, float %r, float 0x3F81111120000000)
  %p2 = call float @llvm.fma.f32(float %p1, float %r, float 0x3FA5555560000000)
  %p3 = call float @llvm.fma.f32(float %p2, float %r, float 0x3FC5555560000000)
  %p4 = call float @llvm.fma.f32(float %p3, float %r, float 0x3FE0000000000000)
  %p5 = call float @llvm.fma.f32(float %p4, float %r, float 0x3FF0000000000000)
  %p6 = call float @llvm.fma.f32(float %p5, float %r, float 0x3FF0000000000000)
  %whole = call i32 @llvm.fptosi.sat.i32.f32(float %t)
  %biased = add i32 %whole, 127
  %bits = shl i32 %biased, 23
  %power = bitcast i32 %bits to float
  %result = fmul float %p6, %power
  ret float %result
}

define ptx_kernel void @gemm_f16(ptr addrspace(1) %c, ptr addrspace(1) %a, ptr addrspace(1) %b, i32 %n, i32 %k) {
entry:
  %x = call i32 @thread_index_x()
  %y = call i32 @thread_index_y()
  %block_x = call i32 @block_index_x()
  %block_y = call i32 @block_index_y()
  %top = mul i32 %block_y, 64
  %left = mul i32 %block_x, 64
  %y16 = mul i32 %y, 16
  %thread = add i32 %y16, %x
  %copy_row = lshr i32 %thread, 2
  %quarter = and i32 %thread, 3
  %copy_column = mul i32 %quarter, 8
  %a_row = add i32 %top, %copy_row
  %a_row_start = mul i32 %a_row, %k
  %a_start = add i32 %a_row_start, %copy_column
  %b_row = add i32 %left, %copy_row
  %b_row_start = mul i32 %b_row, %k
  %b_start = add i32 %b_row_start, %copy_column
  %copy_row_start = mul i32 %copy_row, 40
  %copy = add i32 %copy_row_start, %copy_column
  %a_copy.index = zext i32 %copy to i64
  %a_copy = getelementptr inbounds half, ptr addrspace(3) @shared, i64 %a_copy.index
  %b_copy = getelementptr inbounds half, ptr addrspace(3) %a_copy, i64 2560
  %y40 = mul i32 %y, 40
  %x40 = mul i32 %x, 40
  br label %tile
tile:
  %k0 = phi i32 [ 0, %entry ], [ %k0.next, %next_tile ]
  %sum00 = phi float [ 0.0, %entry ], [ %sum00.4, %next_tile ]
  %sum01 = phi float [ 0.0, %entry ], [ %sum01.4, %next_tile ]
  %sum02 = phi float [ 0.0, %entry ], [ %sum02.4, %next_tile ]
  %sum03 = phi float [ 0.0, %entry ], [ %sum03.4, %next_tile ]
  %sum10 = phi float [ 0.0, %entry ], [ %sum10.4, %next_tile ]
  %sum11 = phi float [ 0.0, %entry ], [ %sum11.4, %next_tile ]
  %sum12 = phi float [ 0.0, %entry ], [ %sum12.4, %next_tile ]
  %sum13 = phi float [ 0.0, %entry ], [ %sum13.4, %next_tile ]
  %sum20 = phi float [ 0.0, %entry ], [ %sum20.4, %next_tile ]
  %sum21 = phi float [ 0.0, %entry ], [ %sum21.4, %next_tile ]
  %sum22 = phi float [ 0.0, %entry ], [ %sum22.4, %next_tile ]
  %sum23 = phi float [ 0.0, %entry ], [ %sum23.4, %next_tile ]
  %sum30 = phi float [ 0.0, %entry ], [ %sum30.4, %next_tile ]
  %sum31 = phi float [ 0.0, %entry ], [ %sum31.4, %next_tile ]
  %sum32 = phi float [ 0.0, %entry ], [ %sum32.4, %next_tile ]
  %sum33 = phi float [ 0.0, %entry ], [ %sum33.4, %next_tile ]
  %a_at = add i32 %a_start, %k0
  %a_from.index = zext i32 %a_at to i64
  %a_from = getelementptr inbounds half, ptr addrspace(1) %a, i64 %a_from.index
  %a_piece = load <8 x half>, ptr addrspace(1) %a_from
  %b_at = add i32 %b_start, %k0
  %b_from.index = zext i32 %b_at to i64
  %b_from = getelementptr inbounds half, ptr addrspace(1) %b, i64 %b_from.index
  %b_piece = load <8 x half>, ptr addrspace(1) %b_from
  store <8 x half> %a_piece, ptr addrspace(3) %a_copy
  store <8 x half> %b_piece, ptr addrspace(3) %b_copy
  call void @barrier()
  br label %products
products:
  %k1 = phi i32 [ 0, %tile ], [ %k1.next, %products ]
  %sum00.0 = phi float [ %sum00, %tile ], [ %sum00.4, %products ]
  %sum01.0 = phi float [ %sum01, %tile ], [ %sum01.4, %products ]
  %sum02.0 = phi float [ %sum02, %tile ], [ %sum02.4, %products ]
  %sum03.0 = phi float [ %sum03, %tile ], [ %sum03.4, %products ]
  %sum10.0 = phi float [ %sum10, %tile ], [ %sum10.4, %products ]
  %sum11.0 = phi float [ %sum11, %tile ], [ %sum11.4, %products ]
  %sum12.0 = phi float [ %sum12, %tile ], [ %sum12.4, %products ]
  %sum13.0 = phi float [ %sum13, %tile ], [ %sum13.4, %products ]
  %sum20.0 = phi float [ %sum20, %tile ], [ %sum20.4, %products ]
  %sum21.0 = phi float [ %sum21, %tile ], [ %sum21.4, %products ]
  %sum22.0 = phi float [ %sum22, %tile ], [ %sum22.4, %products ]
  %sum23.0 = phi float [ %sum23, %tile ], [ %sum23.4, %products ]
  %sum30.0 = phi float [ %sum30, %tile ], [ %sum30.4, %products ]
  %sum31.0 = phi float [ %sum31, %tile ], [ %sum31.4, %products ]
  %sum32.0 = phi float [ %sum32, %tile ], [ %sum32.4, %products ]
  %sum33.0 = phi float [ %sum33, %tile ], [ %sum33.4, %products ]
  %a_in_tile = add i32 %y40, %k1
  %a_tile.index = zext i32 %a_in_tile to i64
  %a_tile = getelementptr inbounds half, ptr addrspace(3) @shared, i64 %a_tile.index
  %b_in_tile = add i32 %x40, %k1
  %b_tile.index = zext i32 %b_in_tile to i64
  %b_tile = getelementptr inbounds half, ptr addrspace(3) @shared, i64 %b_tile.index
  %a0.at = getelementptr inbounds half, ptr addrspace(3) %a_tile, i64 0
  %a0 = load <4 x half>, ptr addrspace(3) %a0.at
  %a1.at = getelementptr inbounds half, ptr addrspace(3) %a_tile, i64 640
  %a1 = load <4 x half>, ptr addrspace(3) %a1.at
  %a2.at = getelementptr inbounds half, ptr addrspace(3) %a_tile, i64 1280
  %a2 = load <4 x half>, ptr addrspace(3) %a2.at
  %a3.at = getelementptr inbounds half, ptr addrspace(3) %a_tile, i64 1920
  %a3 = load <4 x half>, ptr addrspace(3) %a3.at
  %b0.at = getelementptr inbounds half, ptr addrspace(3) %b_tile, i64 2560
  %b0 = load <4 x half>, ptr addrspace(3) %b0.at
  %b1.at = getelementptr inbounds half, ptr addrspace(3) %b_tile, i64 3200
  %b1 = load <4 x half>, ptr addrspace(3) %b1.at
  %b2.at = getelementptr inbounds half, ptr addrspace(3) %b_tile, i64 3840
  %b2 = load <4 x half>, ptr addrspace(3) %b2.at
  %b3.at = getelementptr inbounds half, ptr addrspace(3) %b_tile, i64 4480
  %b3 = load <4 x half>, ptr addrspace(3) %b3.at
  %a0.half0 = extractelement <4 x half> %a0, i32 0
  %a0.0 = fpext half %a0.half0 to float
  %a1.half0 = extractelement <4 x half> %a1, i32 0
  %a1.0 = fpext half %a1.half0 to float
  %a2.half0 = extractelement <4 x half> %a2, i32 0
  %a2.0 = fpext half %a2.half0 to float
  %a3.half0 = extractelement <4 x half> %a3, i32 0
  %a3.0 = fpext half %a3.half0 to float
  %b0.half0 = extractelement <4 x half> %b0, i32 0
  %b0.0 = fpext half %b0.half0 to float
  %b1.half0 = extractelement <4 x half> %b1, i32 0
  %b1.0 = fpext half %b1.half0 to float
  %b2.half0 = extractelement <4 x half> %b2, i32 0
  %b2.0 = fpext half %b2.half0 to float
  %b3.half0 = extractelement <4 x half> %b3, i32 0
  %b3.0 = fpext half %b3.half0 to float
  %sum00.1 = call float @llvm.fma.f32(float %a0.0, float %b0.0, float %sum00.0)
  %sum01.1 = call float @llvm.fma.f32(float %a0.0, float %b1.0, float %sum01.0)
  %sum02.1 = call float @llvm.fma.f32(float %a0.0, float %b2.0, float %sum02.0)
  %sum03.1 = call float @llvm.fma.f32(float %a0.0, float %b3.0, float %sum03.0)
  %sum10.1 = call float @llvm.fma.f32(float %a1.0, float %b0.0, float %sum10.0)
  %sum11.1 = call float @llvm.fma.f32(float %a1.0, float %b1.0, float %sum11.0)
  %sum12.1 = call float @llvm.fma.f32(float %a1.0, float %b2.0, float %sum12.0)
  %sum13.1 = call float @llvm.fma.f32(float %a1.0, float %b3.0, float %sum13.0)
  %sum20.1 = call float @llvm.fma.f32(float %a2.0, float %b0.0, float %sum20.0)
  %sum21.1 = call float @llvm.fma.f32(float %a2.0, float %b1.0, float %sum21.0)
  %sum22.1 = call float @llvm.fma.f32(float %a2.0, float %b2.0, float %sum22.0)
  %sum23.1 = call float @llvm.fma.f32(float %a2.0, float %b3.0, float %sum23.0)
  %sum30.1 = call float @llvm.fma.f32(float %a3.0, float %b0.0, float %sum30.0)
  %sum31.1 = call float @llvm.fma.f32(float %a3.0, float %b1.0, float %sum31.0)
  %sum32.1 = call float @llvm.fma.f32(float %a3.0, float %b2.0, float %sum32.0)
  %sum33.1 = call float @llvm.fma.f32(float %a3.0, float %b3.0, float %sum33.0)
  %a0.half1 = extractelement <4 x half> %a0, i32 1
  %a0.1 = fpext half %a0.half1 to float
  %a1.half1 = extractelement <4 x half> %a1, i32 1
  %a1.1 = fpext half %a1.half1 to float
  %a2.half1 = extractelement <4 x half> %a2, i32 1
  %a2.1 = fpext half %a2.half1 to float
  %a3.half1 = extractelement <4 x half> %a3, i32 1
  %a3.1 = fpext half %a3.half1 to float
  %b0.half1 = extractelement <4 x half> %b0, i32 1
  %b0.1 = fpext half %b0.half1 to float
  %b1.half1 = extractelement <4 x half> %b1, i32 1
  %b1.1 = fpext half %b1.half1 to float
  %b2.half1 = extractelement <4 x half> %b2, i32 1
  %b2.1 = fpext half %b2.half1 to float
  %b3.half1 = extractelement <4 x half> %b3, i32 1
  %b3.1 = fpext half %b3.half1 to float
  %sum00.2 = call float @llvm.fma.f32(float %a0.1, float %b0.1, float %sum00.1)
  %sum01.2 = call float @llvm.fma.f32(float %a0.1, float %b1.1, float %sum01.1)
  %sum02.2 = call float @llvm.fma.f32(float %a0.1, float %b2.1, float %sum02.1)
  %sum03.2 = call float @llvm.fma.f32(float %a0.1, float %b3.1, float %sum03.1)
  %sum10.2 = call float @llvm.fma.f32(float %a1.1, float %b0.1, float %sum10.1)
  %sum11.2 = call float @llvm.fma.f32(float %a1.1, float %b1.1, float %sum11.1)
  %sum12.2 = call float @llvm.fma.f32(float %a1.1, float %b2.1, float %sum12.1)
  %sum13.2 = call float @llvm.fma.f32(float %a1.1, float %b3.1, float %sum13.1)
  %sum20.2 = call float @llvm.fma.f32(float %a2.1, float %b0.1, float %sum20.1)
  %sum21.2 = call float @llvm.fma.f32(float %a2.1, float %b1.1, float %sum21.1)
  %sum22.2 = call float @llvm.fma.f32(float %a2.1, float %b2.1, float %sum22.1)
  %sum23.2 = call float @llvm.fma.f32(float %a2.1, float %b3.1, float %sum23.1)
  %sum30.2 = call float @llvm.fma.f32(float %a3.1, float %b0.1, float %sum30.1)
  %sum31.2 = call float @llvm.fma.f32(float %a3.1, float %b1.1, float %sum31.1)
  %sum32.2 = call float @llvm.fma.f32(float %a3.1, float %b2.1, float %sum32.1)
  %sum33.2 = call float @llvm.fma.f32(float %a3.1, float %b3.1, float %sum33.1)
  %a0.half2 = extractelement <4 x half> %a0, i32 2
  %a0.2 = fpext half %a0.half2 to float
  %a1.half2 = extractelement <4 x half> %a1, i32 2
  %a1.2 = fpext half %a1.half2 to float
  %a2.half2 = extractelement <4 x half> %a2, i32 2
  %a2.2 = fpext half %a2.half2 to float
  %a3.half2 = extractelement <4 x half> %a3, i32 2
  %a3.2 = fpext half %a3.half2 to float
  %b0.half2 = extractelement <4 x half> %b0, i32 2
  %b0.2 = fpext half %b0.half2 to float
  %b1.half2 = extractelement <4 x half> %b1, i32 2
  %b1.2 = fpext half %b1.half2 to float
  %b2.half2 = extractelement <4 x half> %b2, i32 2
  %b2.2 = fpext half %b2.half2 to float
  %b3.half2 = extractelement <4 x half> %b3, i32 2
  %b3.2 = fpext half %b3.half2 to float
  %sum00.3 = call float @llvm.fma.f32(float %a0.2, float %b0.2, float %sum00.2)
  %sum01.3 = call float @llvm.fma.f32(float %a0.2, float %b1.2, float %sum01.2)
  %sum02.3 = call float @llvm.fma.f32(float %a0.2, float %b2.2, float %sum02.2)
  %sum03.3 = call float @llvm.fma.f32(float %a0.2, float %b3.2, float %sum03.2)
  %sum10.3 = call float @llvm.fma.f32(float %a1.2, float %b0.2, float %sum10.2)
  %sum11.3 = call float @llvm.fma.f32(float %a1.2, float %b1.2, float %sum11.2)
  %sum12.3 = call float @llvm.fma.f32(float %a1.2, float %b2.2, float %sum12.2)
  %sum13.3 = call float @llvm.fma.f32(float %a1.2, float %b3.2, float %sum13.2)
  %sum20.3 = call float @llvm.fma.f32(float %a2.2, float %b0.2, float %sum20.2)
  %sum21.3 = call float @llvm.fma.f32(float %a2.2, float %b1.2, float %sum21.2)
  %sum22.3 = call float @llvm.fma.f32(float %a2.2, float %b2.2, float %sum22.2)
  %sum23.3 = call float @llvm.fma.f32(float %a2.2, float %b3.2, float %sum23.2)
  %sum30.3 = call float @llvm.fma.f32(float %a3.2, float %b0.2, float %sum30.2)
  %sum31.3 = call float @llvm.fma.f32(float %a3.2, float %b1.2, float %sum31.2)
  %sum32.3 = call float @llvm.fma.f32(float %a3.2, float %b2.2, float %sum32.2)
  %sum33.3 = call float @llvm.fma.f32(float %a3.2, float %b3.2, float %sum33.2)
  %a0.half3 = extractelement <4 x half> %a0, i32 3
  %a0.3 = fpext half %a0.half3 to float
  %a1.half3 = extractelement <4 x half> %a1, i32 3
  %a1.3 = fpext half %a1.half3 to float
  %a2.half3 = extractelement <4 x half> %a2, i32 3
  %a2.3 = fpext half %a2.half3 to float
  %a3.half3 = extractelement <4 x half> %a3, i32 3
  %a3.3 = fpext half %a3.half3 to float
  %b0.half3 = extractelement <4 x half> %b0, i32 3
  %b0.3 = fpext half %b0.half3 to float
  %b1.half3 = extractelement <4 x half> %b1, i32 3
  %b1.3 = fpext half %b1.half3 to float
  %b2.half3 = extractelement <4 x half> %b2, i32 3
  %b2.3 = fpext half %b2.half3 to float
  %b3.half3 = extractelement <4 x half> %b3, i32 3
  %b3.3 = fpext half %b3.half3 to float
  %sum00.4 = call float @llvm.fma.f32(float %a0.3, float %b0.3, float %sum00.3)
  %sum01.4 = call float @llvm.fma.f32(float %a0.3, float %b1.3, float %sum01.3)
  %sum02.4 = call float @llvm.fma.f32(float %a0.3, float %b2.3, float %sum02.3)
  %sum03.4 = call float @llvm.fma.f32(float %a0.3, float %b3.3, float %sum03.3)
  %sum10.4 = call float @llvm.fma.f32(float %a1.3, float %b0.3, float %sum10.3)
  %sum11.4 = call float @llvm.fma.f32(float %a1.3, float %b1.3, float %sum11.3)
  %sum12.4 = call float @llvm.fma.f32(float %a1.3, float %b2.3, float %sum12.3)
  %sum13.4 = call float @llvm.fma.f32(float %a1.3, float %b3.3, float %sum13.3)
  %sum20.4 = call float @llvm.fma.f32(float %a2.3, float %b0.3, float %sum20.3)
  %sum21.4 = call float @llvm.fma.f32(float %a2.3, float %b1.3, float %sum21.3)
  %sum22.4 = call float @llvm.fma.f32(float %a2.3, float %b2.3, float %sum22.3)
  %sum23.4 = call float @llvm.fma.f32(float %a2.3, float %b3.3, float %sum23.3)
  %sum30.4 = call float @llvm.fma.f32(float %a3.3, float %b0.3, float %sum30.3)
  %sum31.4 = call float @llvm.fma.f32(float %a3.3, float %b1.3, float %sum31.3)
  %sum32.4 = call float @llvm.fma.f32(float %a3.3, float %b2.3, float %sum32.3)
  %sum33.4 = call float @llvm.fma.f32(float %a3.3, float %b3.3, float %sum33.3)
  %k1.next = add i32 %k1, 4
  %k1.more = icmp ult i32 %k1.next, 32
  br i1 %k1.more, label %products, label %next_tile
next_tile:
  call void @barrier()
  %k0.next = add i32 %k0, 32
  %k0.more = icmp ult i32 %k0.next, %k
  br i1 %k0.more, label %tile, label %done
done:
  %row0 = add i32 %top, %y
  %column = add i32 %left, %x
  %row0.start = mul i32 %row0, %n
  %row0.at = add i32 %row0.start, %column
  %c00.index = zext i32 %row0.at to i64
  %c00 = getelementptr inbounds float, ptr addrspace(1) %c, i64 %c00.index
  store float %sum00.4, ptr addrspace(1) %c00
  %c01 = getelementptr inbounds float, ptr addrspace(1) %c00, i64 16
  store float %sum01.4, ptr addrspace(1) %c01
  %c02 = getelementptr inbounds float, ptr addrspace(1) %c00, i64 32
  store float %sum02.4, ptr addrspace(1) %c02
  %c03 = getelementptr inbounds float, ptr addrspace(1) %c00, i64 48
  store float %sum03.4, ptr addrspace(1) %c03
  %row1 = add i32 %row0, 16
  %row1.start = mul i32 %row1, %n
  %row1.at = add i32 %row1.start, %column
  %c10.index = zext i32 %row1.at to i64
  %c10 = getelementptr inbounds float, ptr addrspace(1) %c, i64 %c10.index
  store float %sum10.4, ptr addrspace(1) %c10
  %c11 = getelementptr inbounds float, ptr addrspace(1) %c10, i64 16
  store float %sum11.4, ptr addrspace(1) %c11
  %c12 = getelementptr inbounds float, ptr addrspace(1) %c10, i64 32
  store float %sum12.4, ptr addrspace(1) %c12
  %c13 = getelementptr inbounds float, ptr addrspace(1) %c10, i64 48
  store float %sum13.4, ptr addrspace(1) %c13
  %row2 = add i32 %row0, 32
  %row2.start = mul i32 %row2, %n
  %row2.at = add i32 %row2.start, %column
  %c20.index = zext i32 %row2.at to i64
  %c20 = getelementptr inbounds float, ptr addrspace(1) %c, i64 %c20.index
  store float %sum20.4, ptr addrspace(1) %c20
  %c21 = getelementptr inbounds float, ptr addrspace(1) %c20, i64 16
  store float %sum21.4, ptr addrspace(1) %c21
  %c22 = getelementptr inbounds float, ptr addrspace(1) %c20, i64 32
  store float %sum22.4, ptr addrspace(1) %c22
  %c23 = getelementptr inbounds float, ptr addrspace(1) %c20, i64 48
  store float %sum23.4, ptr addrspace(1) %c23
  %row3 = add i32 %row0, 48
  %row3.start = mul i32 %row3, %n
  %row3.at = add i32 %row3.start, %column
  %c30.index = zext i32 %row3.at to i64
  %c30 = getelementptr inbounds float, ptr addrspace(1) %c, i64 %c30.index
  store float %sum30.4, ptr addrspace(1) %c30
  %c31 = getelementptr inbounds float, ptr addrspace(1) %c30, i64 16
  store float %sum31.4, ptr addrspace(1) %c31
  %c32 = getelementptr inbounds float, ptr addrspace(1) %c30, i64 32
  store float %sum32.4, ptr addrspace(1) %c32
  %c33 = getelementptr inbounds float, ptr addrspace(1) %c30, i64 48
  store float %sum33.4, ptr addrspace(1) %c33
  ret void
}

define ptx_kernel void @rms_norm(ptr addrspace(1) %out, ptr addrspace(1) %x, ptr addrspace(1) %weights, i32 %n, float %epsilon) {
entry:
  %thread = call i32 @thread_index_x()
  %threads = call i32 @block_size_x()
  %row = call i32 @block_index_x()
  %start = mul i32 %row, %n
  %x_row.index = zext i32 %start to i64
  %x_row = getelementptr inbounds float, ptr addrspace(1) %x, i64 %x_row.index
  %out_row.index = zext i32 %start to i64
  %out_row = getelementptr inbounds float, ptr addrspace(1) %out, i64 %out_row.index
  %any = icmp ult i32 %thread, %n
  br i1 %any, label %squares, label %reduce
squares:
  %i = phi i32 [ %thread, %entry ], [ %i.next, %squares ]
  %sum = phi float [ 0.0, %entry ], [ %sum.next, %squares ]
  %xi.at.index = zext i32 %i to i64
  %xi.at = getelementptr inbounds float, ptr addrspace(1) %x_row, i64 %xi.at.index
  %xi = load float, ptr addrspace(1) %xi.at
  %sum.next = call float @llvm.fma.f32(float %xi, float %xi, float %sum)
  %i.next = add i32 %i, %threads
  %i.more = icmp ult i32 %i.next, %n
  br i1 %i.more, label %squares, label %reduce
reduce:
  %sum.own = phi float [ 0.0, %entry ], [ %sum.next, %squares ]
  %total = call float @block_sum(float %sum.own, ptr addrspace(3) @shared)
  %count = uitofp i32 %n to float
  %mean = fdiv float %total, %count
  %padded = fadd float %mean, %epsilon
  %root = call float @llvm.sqrt.f32(float %padded)
  %scale = fdiv float 1.0, %root
  br i1 %any, label %scaling, label %done
scaling:
  %j = phi i32 [ %thread, %reduce ], [ %j.next, %scaling ]
  %xj.at.index = zext i32 %j to i64
  %xj.at = getelementptr inbounds float, ptr addrspace(1) %x_row, i64 %xj.at.index
  %xj = load float, ptr addrspace(1) %xj.at
  %weight.at.index = zext i32 %j to i64
  %weight.at = getelementptr inbounds float, ptr addrspace(1) %weights, i64 %weight.at.index
  %weight = load float, ptr addrspace(1) %weight.at
  %scaled = fmul float %xj, %scale
  %result = fmul float %scaled, %weight
  %to.index = zext i32 %j to i64
  %to = getelementptr inbounds float, ptr addrspace(1) %out_row, i64 %to.index
  store float %result, ptr addrspace(1) %to
  %j.next = add i32 %j, %threads
  %j.more = icmp ult i32 %j.next, %n
  br i1 %j.more, label %scaling, label %done
done:
  ret void
}

define ptx_kernel void @softmax(ptr addrspace(1) %out, ptr addrspace(1) %x, i32 %n) {
entry:
  %thread = call i32 @thread_index_x()
  %threads = call i32 @block_size_x()
  %row = call i32 @block_index_x()
  %start = mul i32 %row, %n
  %x_row.index = zext i32 %start to i64
  %x_row = getelementptr inbounds float, ptr addrspace(1) %x, i64 %x_row.index
  %out_row.index = zext i32 %start to i64
  %out_row = getelementptr inbounds float, ptr addrspace(1) %out, i64 %out_row.index
  %any = icmp ult i32 %thread, %n
  br i1 %any, label %maxima, label %reduce_max
maxima:
  %i = phi i32 [ %thread, %entry ], [ %i.next, %maxima ]
  %max = phi float [ 0xFFF0000000000000, %entry ], [ %max.next, %maxima ]
  %xi.at.index = zext i32 %i to i64
  %xi.at = getelementptr inbounds float, ptr addrspace(1) %x_row, i64 %xi.at.index
  %xi = load float, ptr addrspace(1) %xi.at
  %max.next = call float @llvm.maximum.f32(float %max, float %xi)
  %i.next = add i32 %i, %threads
  %i.more = icmp ult i32 %i.next, %n
  br i1 %i.more, label %maxima, label %reduce_max
reduce_max:
  %max.own = phi float [ 0xFFF0000000000000, %entry ], [ %max.next, %maxima ]
  %greatest = call float @block_max(float %max.own, ptr addrspace(3) @shared)
  br i1 %any, label %exponentials, label %reduce_sum
exponentials:
  %j = phi i32 [ %thread, %reduce_max ], [ %j.next, %exponentials ]
  %sum = phi float [ 0.0, %reduce_max ], [ %sum.next, %exponentials ]
  %xj.at.index = zext i32 %j to i64
  %xj.at = getelementptr inbounds float, ptr addrspace(1) %x_row, i64 %xj.at.index
  %xj = load float, ptr addrspace(1) %xj.at
  %below = fsub float %xj, %greatest
  %e = call float @exponential(float %below)
  %to.index = zext i32 %j to i64
  %to = getelementptr inbounds float, ptr addrspace(1) %out_row, i64 %to.index
  store float %e, ptr addrspace(1) %to
  %sum.next = fadd float %sum, %e
  %j.next = add i32 %j, %threads
  %j.more = icmp ult i32 %j.next, %n
  br i1 %j.more, label %exponentials, label %reduce_sum
reduce_sum:
  %sum.own = phi float [ 0.0, %reduce_max ], [ %sum.next, %exponentials ]
  %sums = getelementptr inbounds float, ptr addrspace(3) @shared, i64 32
  %total = call float @block_sum(float %sum.own, ptr addrspace(3) %sums)
  %scale = fdiv float 1.0, %total
  br i1 %any, label %scaling, label %done
scaling:
  %l = phi i32 [ %thread, %reduce_sum ], [ %l.next, %scaling ]
  %el.at.index = zext i32 %l to i64
  %el.at = getelementptr inbounds float, ptr addrspace(1) %out_row, i64 %el.at.index
  %el = load float, ptr addrspace(1) %el.at
  %result = fmul float %el, %scale
  store float %result, ptr addrspace(1) %el.at
  %l.next = add i32 %l, %threads
  %l.more = icmp ult i32 %l.next, %n
  br i1 %l.more, label %scaling, label %done
done:
  ret void
}

define ptx_kernel void @matvec_q8(ptr addrspace(1) %out, ptr addrspace(1) %matrix, ptr addrspace(1) %vector, i32 %rows, i32 %groups) {
entry:
  %thread = call i32 @thread_index_x()
  %threads = call i32 @block_size_x()
  %block = call i32 @block_index_x()
  %lane = call i32 @lane_index()
  %before = mul i32 %block, %threads
  %in_grid = add i32 %before, %thread
  %row = lshr i32 %in_grid, 5
  %has_row = icmp ult i32 %row, %rows
  br i1 %has_row, label %begin, label %done
begin:
  %start = mul i32 %row, %groups
  %matrix_row.index = zext i32 %start to i64
  %matrix_row = getelementptr inbounds [48 x i8], ptr addrspace(1) %matrix, i64 %matrix_row.index
  %any = icmp ult i32 %lane, %groups
  br i1 %any, label %products, label %reduce
products:
  %i = phi i32 [ %lane, %begin ], [ %i.next, %products ]
  %sum = phi float [ 0.0, %begin ], [ %sum.next, %products ]
  %a.index = zext i32 %i to i64
  %a = getelementptr inbounds [48 x i8], ptr addrspace(1) %matrix_row, i64 %a.index
  %b.index = zext i32 %i to i64
  %b = getelementptr inbounds [48 x i8], ptr addrspace(1) %vector, i64 %b.index
  %a.half = load half, ptr addrspace(1) %a
  %a.scale = fpext half %a.half to float
  %b.half = load half, ptr addrspace(1) %b
  %b.scale = fpext half %b.half to float
  %scale = fmul float %a.scale, %b.scale
  %a0.at = getelementptr inbounds i8, ptr addrspace(1) %a, i64 16
  %a0 = load <4 x i32>, ptr addrspace(1) %a0.at
  %a1.at = getelementptr inbounds i8, ptr addrspace(1) %a, i64 32
  %a1 = load <4 x i32>, ptr addrspace(1) %a1.at
  %b0.at = getelementptr inbounds i8, ptr addrspace(1) %b, i64 16
  %b0 = load <4 x i32>, ptr addrspace(1) %b0.at
  %b1.at = getelementptr inbounds i8, ptr addrspace(1) %b, i64 32
  %b1 = load <4 x i32>, ptr addrspace(1) %b1.at
  %a0.0 = extractelement <4 x i32> %a0, i32 0
  %b0.0 = extractelement <4 x i32> %b0, i32 0
  %dot0 = call i32 @dot4(i32 %a0.0, i32 %b0.0, i32 0)
  %a0.1 = extractelement <4 x i32> %a0, i32 1
  %b0.1 = extractelement <4 x i32> %b0, i32 1
  %dot1 = call i32 @dot4(i32 %a0.1, i32 %b0.1, i32 %dot0)
  %a0.2 = extractelement <4 x i32> %a0, i32 2
  %b0.2 = extractelement <4 x i32> %b0, i32 2
  %dot2 = call i32 @dot4(i32 %a0.2, i32 %b0.2, i32 %dot1)
  %a0.3 = extractelement <4 x i32> %a0, i32 3
  %b0.3 = extractelement <4 x i32> %b0, i32 3
  %dot3 = call i32 @dot4(i32 %a0.3, i32 %b0.3, i32 %dot2)
  %a1.0 = extractelement <4 x i32> %a1, i32 0
  %b1.0 = extractelement <4 x i32> %b1, i32 0
  %dot4 = call i32 @dot4(i32 %a1.0, i32 %b1.0, i32 %dot3)
  %a1.1 = extractelement <4 x i32> %a1, i32 1
  %b1.1 = extractelement <4 x i32> %b1, i32 1
  %dot5 = call i32 @dot4(i32 %a1.1, i32 %b1.1, i32 %dot4)
  %a1.2 = extractelement <4 x i32> %a1, i32 2
  %b1.2 = extractelement <4 x i32> %b1, i32 2
  %dot6 = call i32 @dot4(i32 %a1.2, i32 %b1.2, i32 %dot5)
  %a1.3 = extractelement <4 x i32> %a1, i32 3
  %b1.3 = extractelement <4 x i32> %b1, i32 3
  %dot7 = call i32 @dot4(i32 %a1.3, i32 %b1.3, i32 %dot6)
  %dot = sitofp i32 %dot7 to float
  %sum.next = call float @llvm.fma.f32(float %dot, float %scale, float %sum)
  %i.next = add i32 %i, 32
  %i.more = icmp ult i32 %i.next, %groups
  br i1 %i.more, label %products, label %reduce
reduce:
  %sum.own = phi float [ 0.0, %begin ], [ %sum.next, %products ]
  %total = call float @wave_sum(float %sum.own)
  %first = icmp eq i32 %lane, 0
  br i1 %first, label %put, label %done
put:
  %to.index = zext i32 %row to i64
  %to = getelementptr inbounds float, ptr addrspace(1) %out, i64 %to.index
  store float %total, ptr addrspace(1) %to
  br label %done
done:
  ret void
}

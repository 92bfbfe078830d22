; What `gpu.ll` needs of NVPTX.

target triple = "nvptx64-nvidia-cuda"

define internal i32 @thread_index_x() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %value
}

define internal i32 @thread_index_y() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  ret i32 %value
}

define internal i32 @block_index_x() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  ret i32 %value
}

define internal i32 @block_index_y() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
  ret i32 %value
}

define internal i32 @block_size_x() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  ret i32 %value
}

define internal i32 @lane_index() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.laneid()
  ret i32 %value
}

define internal void @barrier() alwaysinline convergent {
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}

define internal float @shuffle_xor(float %x, i32 %mask) alwaysinline convergent {
  %other = call float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %x, i32 %mask, i32 31)
  ret float %other
}

define internal i32 @dot4(i32 %a, i32 %b, i32 %sum) alwaysinline {
  %result = call i32 @llvm.nvvm.idp4a.s.s(i32 %a, i32 %b, i32 %sum)
  ret i32 %result
}

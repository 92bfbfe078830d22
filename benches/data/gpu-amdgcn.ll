; What `gpu.ll` needs of AMDGPU.

target triple = "amdgcn-amd-amdhsa"

define internal i32 @thread_index_x() alwaysinline {
  %value = call i32 @llvm.amdgcn.workitem.id.x()
  ret i32 %value
}

define internal i32 @thread_index_y() alwaysinline {
  %value = call i32 @llvm.amdgcn.workitem.id.y()
  ret i32 %value
}

define internal i32 @block_index_x() alwaysinline {
  %value = call i32 @llvm.amdgcn.workgroup.id.x()
  ret i32 %value
}

define internal i32 @block_index_y() alwaysinline {
  %value = call i32 @llvm.amdgcn.workgroup.id.y()
  ret i32 %value
}

define internal i32 @lane_index() alwaysinline {
  %value = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  ret i32 %value
}

define internal i32 @block_size_x() alwaysinline {
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %field = getelementptr inbounds i8, ptr addrspace(4) %packet, i64 4
  %size = load i16, ptr addrspace(4) %field, align 4
  %value = zext i16 %size to i32
  ret i32 %value
}

define internal void @barrier() alwaysinline convergent {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

define internal float @shuffle_xor(float %x, i32 %mask) alwaysinline convergent {
  %lane = call i32 @lane_index()
  %source = xor i32 %lane, %mask
  %address = shl i32 %source, 2
  %bits = bitcast float %x to i32
  %moved = call i32 @llvm.amdgcn.ds.bpermute(i32 %address, i32 %bits)
  %other = bitcast i32 %moved to float
  ret float %other
}

define internal i32 @dot4(i32 %a, i32 %b, i32 %sum) alwaysinline {
  %result = call i32 @llvm.amdgcn.sudot4(i1 true, i32 %a, i1 true, i32 %b, i32 %sum, i1 false)
  ret i32 %result
}

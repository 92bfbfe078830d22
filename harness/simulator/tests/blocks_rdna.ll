; What `blocks.ll` calls, from AMDGPU's intrinsics.

define internal void @barrier() alwaysinline convergent {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

define internal i32 @lane() alwaysinline {
  %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  ret i32 %lane
}

define internal i32 @shuffle(i32 %value, i32 %lane) alwaysinline convergent {
  %address = shl i32 %lane, 2
  %result = call i32 @llvm.amdgcn.ds.bpermute(i32 %address, i32 %value)
  ret i32 %result
}

define internal i32 @butterfly(i32 %value, i32 %mask) alwaysinline convergent {
  %lane = call i32 @lane()
  %other = xor i32 %lane, %mask
  %result = call i32 @shuffle(i32 %value, i32 %other)
  ret i32 %result
}

; The offset has the masks that the lane's number is XORed, ORed and ANDed with.
define internal i32 @eight_away(i32 %value) alwaysinline convergent {
  %result = call i32 @llvm.amdgcn.ds.swizzle(i32 %value, i32 8223)
  ret i32 %result
}

define internal i32 @ballot(i1 %holds) alwaysinline convergent {
  %votes = call i32 @llvm.amdgcn.ballot.i32(i1 %holds)
  ret i32 %votes
}

define internal i32 @four_dots(i32 %a, i32 %b) alwaysinline {
  %uu = call i32 @llvm.amdgcn.udot4(i32 %a, i32 %b, i32 0, i1 false)
  %uu3 = mul i32 %uu, 3
  %us = call i32 @llvm.amdgcn.sudot4(i1 false, i32 %a, i1 true, i32 %b, i32 %uu3, i1 false)
  %us3 = mul i32 %us, 3
  %su = call i32 @llvm.amdgcn.sudot4(i1 true, i32 %a, i1 false, i32 %b, i32 %us3, i1 false)
  %su3 = mul i32 %su, 3
  %ss = call i32 @llvm.amdgcn.sudot4(i1 true, i32 %a, i1 true, i32 %b, i32 %su3, i1 false)
  ret i32 %ss
}

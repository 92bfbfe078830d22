; What `blocks.ll` calls, from NVPTX's intrinsics.

define internal void @barrier() alwaysinline convergent {
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}

define internal i32 @lane() alwaysinline {
  %lane = call i32 @llvm.nvvm.read.ptx.sreg.laneid()
  ret i32 %lane
}

define internal i32 @shuffle(i32 %value, i32 %lane) alwaysinline convergent {
  %result = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %value, i32 %lane, i32 31)
  ret i32 %result
}

define internal i32 @butterfly(i32 %value, i32 %mask) alwaysinline convergent {
  %result = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %value, i32 %mask, i32 31)
  ret i32 %result
}

define internal i32 @eight_away(i32 %value) alwaysinline convergent {
  %result = call i32 @butterfly(i32 %value, i32 8)
  ret i32 %result
}

define internal i32 @ballot(i1 %holds) alwaysinline convergent {
  %votes = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %holds)
  ret i32 %votes
}

define internal i32 @four_dots(i32 %a, i32 %b) alwaysinline {
  %uu = call i32 @llvm.nvvm.idp4a.u.u(i32 %a, i32 %b, i32 0)
  %uu3 = mul i32 %uu, 3
  %us = call i32 @llvm.nvvm.idp4a.u.s(i32 %a, i32 %b, i32 %uu3)
  %us3 = mul i32 %us, 3
  %su = call i32 @llvm.nvvm.idp4a.s.u(i32 %a, i32 %b, i32 %us3)
  %su3 = mul i32 %su, 3
  %ss = call i32 @llvm.nvvm.idp4a.s.s(i32 %a, i32 %b, i32 %su3)
  ret i32 %ss
}

; Kernels whose threads work together, for both simulators. Each takes the address of its data, which has a word for
; each thread. A block has 80 threads in one or two dimensions: two whole waves and half of another.

@tile = internal addrspace(3) global [80 x i32] poison, align 16
@pairs = internal addrspace(3) global [5248 x i64] poison, align 8
@bytes = internal addrspace(3) global [2560 x i8] poison, align 16
@cells = internal addrspace(3) global [12 x i64] poison, align 8
@dynamic = external addrspace(3) global [0 x i32], align 16

define internal i32 @thread() alwaysinline {
  %x = call i32 @THREAD()
  %y = call i32 @ROW()
  %first = mul i32 %y, 10
  %thread = add i32 %first, %x
  ret i32 %thread
}

define internal void @give(ptr %data, i32 %result) alwaysinline {
  %thread = call i32 @thread()
  %block = call i32 @BLOCK()
  %first = mul i32 %block, 80
  %index = add i32 %first, %thread
  %place = getelementptr i32, ptr %data, i32 %index
  store i32 %result, ptr %place
  ret void
}

define internal i32 @opposite() alwaysinline {
  %thread = call i32 @thread()
  %opposite = sub i32 79, %thread
  ret i32 %opposite
}

; Static and dynamic memory do not overlap.
define KERNEL void @reverse(ptr %data) {
  %thread = call i32 @thread()
  %opposite = call i32 @opposite()
  %block = call i32 @BLOCK()
  %mine = getelementptr i32, ptr addrspace(3) @tile, i32 %thread
  store i32 %thread, ptr addrspace(3) %mine
  %also_mine = getelementptr i32, ptr addrspace(3) @dynamic, i32 %thread
  %scaled = mul i32 %block, 1000
  store i32 %scaled, ptr addrspace(3) %also_mine
  call void @barrier()
  %theirs = getelementptr i32, ptr addrspace(3) @tile, i32 %opposite
  %also_theirs = getelementptr i32, ptr addrspace(3) @dynamic, i32 %opposite
  %a = load i32, ptr addrspace(3) %theirs
  %b = load i32, ptr addrspace(3) %also_theirs
  %sum = add i32 %a, %b
  call void @give(ptr %data, i32 %sum)
  ret void
}

; A barrier in a loop, after a divergent branch.
define KERNEL void @tree_sum(ptr %data) {
entry:
  %thread = call i32 @thread()
  %mine = getelementptr i32, ptr addrspace(3) @tile, i32 %thread
  store i32 %thread, ptr addrspace(3) %mine
  br label %loop
loop:
  %stride = phi i32 [64, %entry], [%half, %next]
  call void @barrier()
  %other = add i32 %thread, %stride
  %is_low = icmp ult i32 %thread, %stride
  %exists = icmp ult i32 %other, 80
  %adds = and i1 %is_low, %exists
  br i1 %adds, label %add, label %next
add:
  %theirs = getelementptr i32, ptr addrspace(3) @tile, i32 %other
  %a = load i32, ptr addrspace(3) %mine
  %b = load i32, ptr addrspace(3) %theirs
  %sum = add i32 %a, %b
  store i32 %sum, ptr addrspace(3) %mine
  br label %next
next:
  %half = lshr i32 %stride, 1
  %is_done = icmp eq i32 %stride, 0
  br i1 %is_done, label %done, label %loop
done:
  %total = load i32, ptr addrspace(3) @tile
  call void @give(ptr %data, i32 %total)
  ret void
}

; Writes 32 bytes in pieces of every width, and reads another thread's in other pieces.
define KERNEL void @widths(ptr %data) {
  %thread = call i32 @thread()
  %opposite = call i32 @opposite()
  %mine = getelementptr [32 x i8], ptr addrspace(3) @bytes, i32 %thread
  %one = insertelement <4 x i32> <i32 1, i32 2, i32 3, i32 4>, i32 %thread, i32 2
  store <4 x i32> %one, ptr addrspace(3) %mine, align 16
  %at16 = getelementptr i8, ptr addrspace(3) %mine, i32 16
  %negated = sub i32 0, %thread
  %wide = sext i32 %negated to i64
  store volatile i64 %wide, ptr addrspace(3) %at16, align 8
  %at25 = getelementptr i8, ptr addrspace(3) %mine, i32 25
  store i32 %thread, ptr addrspace(3) %at25, align 1
  %at29 = getelementptr i8, ptr addrspace(3) %mine, i32 29
  %byte = trunc i32 %negated to i8
  store volatile i8 %byte, ptr addrspace(3) %at29
  %at30 = getelementptr i8, ptr addrspace(3) %mine, i32 30
  %short = trunc i32 %negated to i16
  store volatile i16 %short, ptr addrspace(3) %at30
  call void @barrier()
  %theirs = getelementptr [32 x i8], ptr addrspace(3) @bytes, i32 %opposite
  %four = load <4 x i32>, ptr addrspace(3) %theirs, align 16
  %a = call i32 @llvm.vector.reduce.add(<4 x i32> %four)
  %from16 = getelementptr i8, ptr addrspace(3) %theirs, i32 16
  %long = load volatile i64, ptr addrspace(3) %from16, align 8
  %b = trunc i64 %long to i32
  %from25 = getelementptr i8, ptr addrspace(3) %theirs, i32 25
  %c = load i32, ptr addrspace(3) %from25, align 1
  %from29 = getelementptr i8, ptr addrspace(3) %theirs, i32 29
  %signed = load i8, ptr addrspace(3) %from29
  %d = sext i8 %signed to i32
  %from30 = getelementptr i8, ptr addrspace(3) %theirs, i32 30
  %high = load i16, ptr addrspace(3) %from30
  %halves = insertelement <2 x i16> <i16 5, i16 0>, i16 %high, i32 1
  %e = bitcast <2 x i16> %halves to i32
  %ab = add i32 %a, %b
  %abc = add i32 %ab, %c
  %abcd = add i32 %abc, %d
  %sum = add i32 %abcd, %e
  call void @give(ptr %data, i32 %sum)
  ret void
}

; LLVM joins accesses that are near, or a multiple of 64 elements apart, into one with two addresses.
define KERNEL void @two_addresses(ptr %data) {
  %thread = call i32 @thread()
  %opposite = call i32 @opposite()
  %wide = zext i32 %thread to i64
  %a = getelementptr i64, ptr addrspace(3) @pairs, i32 %thread
  %b = getelementptr i64, ptr addrspace(3) %a, i32 80
  %c = getelementptr i64, ptr addrspace(3) %a, i32 1024
  %d = getelementptr i64, ptr addrspace(3) %a, i32 5120
  store i64 %wide, ptr addrspace(3) %a
  store i64 100, ptr addrspace(3) %b
  store i32 2000, ptr addrspace(3) %c
  store i32 30000, ptr addrspace(3) %d
  call void @barrier()
  %e = getelementptr i64, ptr addrspace(3) @pairs, i32 %opposite
  %f = getelementptr i64, ptr addrspace(3) %e, i32 80
  %g = getelementptr i64, ptr addrspace(3) %e, i32 1024
  %h = getelementptr i64, ptr addrspace(3) %e, i32 5120
  %first = load volatile i64, ptr addrspace(3) %e
  %second = load i64, ptr addrspace(3) %f
  %third = load i32, ptr addrspace(3) %g
  %fourth = load i32, ptr addrspace(3) %h
  %long = sub i64 %second, %first
  %short = trunc i64 %long to i32
  %rest = sub i32 %fourth, %third
  %sum = add i32 %short, %rest
  call void @give(ptr %data, i32 %sum)
  ret void
}

define void @put(ptr %place, i32 %value) noinline {
  store i32 %value, ptr %place
  ret void
}

define i32 @get(ptr %place) noinline {
  %value = load i32, ptr %place
  %is_shared = call i1 @IS_SHARED(ptr %place)
  %extra = select i1 %is_shared, i32 1000, i32 0
  %sum = add i32 %value, %extra
  ret i32 %sum
}

; Odd threads pass a generic address of shared memory, and even ones of global memory.
define KERNEL void @generic(ptr %data) {
  %thread = call i32 @thread()
  %opposite = call i32 @opposite()
  %block = call i32 @BLOCK()
  %global = getelementptr [80 x i32], ptr %data, i32 %block
  %shared = addrspacecast ptr addrspace(3) @tile to ptr
  %is_odd = trunc i32 %thread to i1
  %to = select i1 %is_odd, ptr %shared, ptr %global
  %mine = getelementptr i32, ptr %to, i32 %thread
  call void @put(ptr %mine, i32 %thread)
  call void @barrier()
  %from = select i1 %is_odd, ptr %global, ptr %shared
  %theirs = getelementptr i32, ptr %from, i32 %opposite
  %value = call i32 @get(ptr %theirs)
  call void @barrier()
  call void @give(ptr %data, i32 %value)
  ret void
}

define internal ptr addrspace(3) @cell(i32 %index) alwaysinline {
  %cell = getelementptr i64, ptr addrspace(3) @cells, i32 %index
  ret ptr addrspace(3) %cell
}

define internal void @clear_cells() alwaysinline {
entry:
  %thread = call i32 @thread()
  %has_cell = icmp ult i32 %thread, 12
  br i1 %has_cell, label %clear, label %done
clear:
  %mine = call ptr addrspace(3) @cell(i32 %thread)
  store i64 0, ptr addrspace(3) %mine
  br label %done
done:
  call void @barrier()
  ret void
}

; Thread n gives word n % 24 of the cells.
define KERNEL void @atomics(ptr %data) {
  call void @clear_cells()
  %thread = call i32 @thread()
  %wide = zext i32 %thread to i64
  %high = shl i64 %wide, 28
  %negated = sub i32 0, %thread
  %bit = and i64 %wide, 63
  %mask = shl i64 1, %bit
  %c1 = call ptr addrspace(3) @cell(i32 1)
  %c2 = call ptr addrspace(3) @cell(i32 2)
  %c3 = call ptr addrspace(3) @cell(i32 3)
  %c4 = call ptr addrspace(3) @cell(i32 4)
  %c5 = call ptr addrspace(3) @cell(i32 5)
  %c6 = call ptr addrspace(3) @cell(i32 6)
  %c7 = call ptr addrspace(3) @cell(i32 7)
  %c8 = call ptr addrspace(3) @cell(i32 8)
  %c9 = call ptr addrspace(3) @cell(i32 9)
  %c10 = call ptr addrspace(3) @cell(i32 10)
  %c11 = call ptr addrspace(3) @cell(i32 11)
  %ticket = atomicrmw add ptr addrspace(3) @cells, i32 1 monotonic
  atomicrmw add ptr addrspace(3) %c1, i32 %ticket monotonic
  atomicrmw sub ptr addrspace(3) %c2, i64 %high seq_cst
  atomicrmw min ptr addrspace(3) %c3, i32 %negated monotonic
  atomicrmw umax ptr addrspace(3) %c4, i64 %high monotonic
  atomicrmw or ptr addrspace(3) %c5, i64 %mask monotonic
  atomicrmw xor ptr addrspace(3) %c6, i64 %mask monotonic
  atomicrmw add ptr addrspace(3) %c7, i8 5 monotonic
  %old = atomicrmw xchg ptr addrspace(3) %c8, i64 7 monotonic
  atomicrmw add ptr addrspace(3) %c9, i64 %old monotonic
  %pair = cmpxchg ptr addrspace(3) %c10, i64 0, i64 9 seq_cst seq_cst
  %won = extractvalue {i64, i1} %pair, 1
  %count = zext i1 %won to i32
  atomicrmw add ptr addrspace(3) %c11, i32 %count monotonic
  call void @barrier()
  %word = urem i32 %thread, 24
  %place = getelementptr i32, ptr addrspace(3) @cells, i32 %word
  %value = load i32, ptr addrspace(3) %place
  call void @give(ptr %data, i32 %value)
  ret void
}

; One loop, so that the holder goes on in step with the lanes that spin.
define internal void @add_under_lock(ptr %lock, i32 %value) alwaysinline {
entry:
  br label %try
try:
  %pair = cmpxchg ptr %lock, i32 0, i32 1 acquire monotonic
  %has_lock = extractvalue {i32, i1} %pair, 1
  br i1 %has_lock, label %held, label %next
held:
  %old = load i32, ptr addrspace(3) @cells
  %new = add i32 %old, %value
  store i32 %new, ptr addrspace(3) @cells
  store atomic i32 0, ptr %lock release, align 4
  br label %next
next:
  %flag = zext i1 %has_lock to i32
  %hidden = call i32 asm sideeffect "", "=REGISTER,0"(i32 %flag)
  %is_done = icmp ne i32 %hidden, 0
  br i1 %is_done, label %done, label %try
done:
  call void @barrier()
  ret void
}

define KERNEL void @locks(ptr %data) {
  call void @clear_cells()
  %thread = call i32 @thread()
  %cell = call ptr addrspace(3) @cell(i32 1)
  %shared = addrspacecast ptr addrspace(3) %cell to ptr
  call void @add_under_lock(ptr %shared, i32 %thread)
  %block = call i32 @BLOCK()
  %global = getelementptr [80 x i32], ptr %data, i32 %block
  call void @add_under_lock(ptr %global, i32 1)
  %total = load i32, ptr addrspace(3) @cells
  call void @give(ptr %data, i32 %total)
  ret void
}

; The last thread publishes a word to the first two waves.
define KERNEL void @flag(ptr %data) {
entry:
  call void @clear_cells()
  %thread = call i32 @thread()
  %flag = call ptr addrspace(3) @cell(i32 1)
  %is_reader = icmp ult i32 %thread, 64
  br i1 %is_reader, label %poll, label %other
other:
  %is_writer = icmp eq i32 %thread, 79
  br i1 %is_writer, label %write, label %done
write:
  store i32 42, ptr addrspace(3) @cells
  store atomic i32 1, ptr addrspace(3) %flag syncscope("SCOPE") release, align 4
  br label %done
poll:
  %seen = load atomic i32, ptr addrspace(3) %flag syncscope("SCOPE") acquire, align 4
  %is_set = icmp ne i32 %seen, 0
  br i1 %is_set, label %read, label %poll
read:
  %value = load i32, ptr addrspace(3) @cells
  call void @give(ptr %data, i32 %value)
  br label %done
done:
  ret void
}

; Sums each 16 lanes with butterflies, then takes the sum of the wave's first 16.
define KERNEL void @shuffles(ptr %data) {
  %thread = call i32 @thread()
  %a = call i32 @butterfly(i32 %thread, i32 1)
  %two = add i32 %thread, %a
  %b = call i32 @butterfly(i32 %two, i32 2)
  %four = add i32 %two, %b
  %c = call i32 @butterfly(i32 %four, i32 4)
  %eight = add i32 %four, %c
  %d = call i32 @eight_away(i32 %eight)
  %sixteen = add i32 %eight, %d
  %first = call i32 @shuffle(i32 %sixteen, i32 3)
  %scaled = shl i32 %first, 16
  %both = or i32 %scaled, %sixteen
  call void @give(ptr %data, i32 %both)
  ret void
}

define KERNEL void @ballots(ptr %data) {
  %thread = call i32 @thread()
  %rest = urem i32 %thread, 3
  %holds = icmp ne i32 %rest, 0
  %votes = call i32 @ballot(i1 %holds)
  %lane = call i32 @lane()
  %result = add i32 %votes, %lane
  call void @give(ptr %data, i32 %result)
  ret void
}

define KERNEL void @dots(ptr %data) {
  %thread = call i32 @thread()
  %a = mul i32 %thread, u0x9e3779b9
  %b = mul i32 %thread, u0x85ebca6b
  %result = call i32 @four_dots(i32 %a, i32 %b)
  call void @give(ptr %data, i32 %result)
  ret void
}

define KERNEL void @no_barrier(ptr %data) {
  %thread = call i32 @thread()
  %opposite = call i32 @opposite()
  %mine = getelementptr i32, ptr addrspace(3) @tile, i32 %thread
  store i32 %thread, ptr addrspace(3) %mine
  %theirs = getelementptr i32, ptr addrspace(3) @tile, i32 %opposite
  %value = load i32, ptr addrspace(3) %theirs
  call void @give(ptr %data, i32 %value)
  ret void
}

; Only the threads below the first word of the data reach the barrier.
define KERNEL void @some_wait(ptr %data) {
entry:
  %thread = call i32 @thread()
  %count = load i32, ptr %data
  %waits = icmp ult i32 %thread, %count
  br i1 %waits, label %wait, label %done
wait:
  call void @barrier()
  br label %done
done:
  ret void
}

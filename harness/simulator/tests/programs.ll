; Kernels for both simulators. Each takes the address of its data.

define internal i32 @index() alwaysinline {
  %thread = call i32 @THREAD()
  %block = call i32 @BLOCK()
  %first = mul i32 %block, 40
  %index = add i32 %first, %thread
  ret i32 %index
}

; Lanes leave the loop at different times.
define KERNEL void @collatz(ptr %data) {
entry:
  %index = call i32 @index()
  %start = add i32 %index, 1
  br label %loop
loop:
  %n = phi i32 [%start, %entry], [%half, %even], [%more, %odd]
  %steps = phi i32 [0, %entry], [%next, %even], [%next, %odd]
  %next = add i32 %steps, 1
  %is_done = icmp eq i32 %n, 1
  br i1 %is_done, label %done, label %step
step:
  %is_odd = trunc i32 %n to i1
  br i1 %is_odd, label %odd, label %even
even:
  %half = lshr i32 %n, 1
  br label %loop
odd:
  %triple = mul i32 %n, 3
  %more = add i32 %triple, 1
  br label %loop
done:
  %place = getelementptr i32, ptr %data, i32 %index
  store i32 %steps, ptr %place
  ret void
}

define i32 @fibonacci(i32 %n) {
  %is_small = icmp ult i32 %n, 2
  br i1 %is_small, label %small, label %large
small:
  ret i32 %n
large:
  %n1 = sub i32 %n, 1
  %n2 = sub i32 %n, 2
  %f1 = call i32 @fibonacci(i32 %n1)
  %f2 = call i32 @fibonacci(i32 %n2)
  %sum = add i32 %f1, %f2
  ret i32 %sum
}

define i32 @square(i32 %n) {
  %square = mul i32 %n, %n
  ret i32 %square
}

@callees = addrspace(1) global [2 x ptr] [ptr @fibonacci, ptr @square]

; Neighbouring lanes call different functions, which recurse to different depths.
define KERNEL void @calls(ptr %data) {
  %index = call i32 @index()
  %parity = and i32 %index, 1
  %entry = getelementptr ptr, ptr addrspace(1) @callees, i32 %parity
  %callee = load ptr, ptr addrspace(1) %entry
  %n = urem i32 %index, 11
  %result = call i32 %callee(i32 %n)
  %place = getelementptr i32, ptr %data, i32 %index
  store i32 %result, ptr %place
  ret void
}

define void @put(ptr %place, i32 %value) noinline {
  store i32 %value, ptr %place
  ret void
}

; All threads write one generic address, which is private to each.
define KERNEL void @private(ptr %data) {
  %slot = alloca [1000 x i32], addrspace(STACK)
  %array = CAST ptr addrspace(STACK) %slot to ptr
  %index = call i32 @index()
  %last = getelementptr i32, ptr %array, i32 999
  call void @put(ptr %last, i32 %index)
  %own = getelementptr i32, ptr %array, i32 %index
  store volatile i32 7, ptr %own
  %a = load volatile i32, ptr %last
  %b = load volatile i32, ptr %own
  %product = mul i32 %a, %b
  %place = getelementptr i32, ptr %data, i32 %index
  store i32 %product, ptr %place
  ret void
}

; `nand` and the byte need loops of compare-and-swap.
define KERNEL void @atomics(ptr %data) {
  %index = call i32 @index()
  %wide = zext i32 %index to i64
  %amount = shl i64 %wide, 28
  atomicrmw add ptr %data, i64 %amount seq_cst
  %least = getelementptr i32, ptr %data, i32 2
  %negated = sub i32 0, %index
  atomicrmw min ptr %least, i32 %negated monotonic
  %byte = getelementptr i8, ptr %data, i32 13
  atomicrmw add ptr %byte, i8 5 monotonic
  %flips = getelementptr i32, ptr %data, i32 4
  %old = atomicrmw nand ptr %flips, i32 -1 acquire
  %zeros = getelementptr i32, ptr %data, i32 5
  atomicrmw sub ptr %zeros, i32 %old monotonic
  ret void
}

define KERNEL void @traps(ptr %data) {
  %index = call i32 @index()
  %is_chosen = icmp eq i32 %index, 50
  br i1 %is_chosen, label %trap, label %done
trap:
  call void @llvm.trap()
  unreachable
done:
  ret void
}

; These three replace the first of each pair of words with a result.
define KERNEL void @divide_f32(ptr %data) {
  %index = call i32 @index()
  %pair = getelementptr [2 x i64], ptr %data, i32 %index
  %second = getelementptr i64, ptr %pair, i32 1
  %a = load float, ptr %pair
  %b = load float, ptr %second
  %quotient = fdiv float %a, %b
  store float %quotient, ptr %pair
  ret void
}

define KERNEL void @divide_f64(ptr %data) {
  %index = call i32 @index()
  %pair = getelementptr [2 x i64], ptr %data, i32 %index
  %second = getelementptr i64, ptr %pair, i32 1
  %a = load double, ptr %pair
  %b = load double, ptr %second
  %quotient = fdiv double %a, %b
  store double %quotient, ptr %pair
  ret void
}

define KERNEL void @divide_i64(ptr %data) {
  %index = call i32 @index()
  %pair = getelementptr [2 x i64], ptr %data, i32 %index
  %second = getelementptr i64, ptr %pair, i32 1
  %a = load i64, ptr %pair
  %b = load i64, ptr %second
  %odd = or i64 %b, 1
  %quotient = udiv i64 %a, %odd
  store i64 %quotient, ptr %pair
  ret void
}

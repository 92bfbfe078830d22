//! Tests of native frames against the system's unwinder, guard pages and assembler.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

pub mod shapes;
pub mod signing;
mod stack;

use eyot_harness::testing::{has_program, in_repository};

use crate::Folder;
use crate::link::LIBRARY;
use crate::machine::{
    self, AARCH64, AARCH64_FP16, ARMV7, ARMV7_FP16, Machine, POWER8, POWER9, RISCV64, RISCV64_EXTENDED,
    SPARC64, X86_64,
};

/// Links the functions with the C program, and returns what it prints.
fn run(machine: Machine, clif: &str, c: &str, flags: &[&str]) -> String {
    let folder = Folder::with(&[("a.clif", &machine.clif(clif)), ("main.c", c)]);
    let target = format!("{} is_pic {}", machine.target, flags.join(" "));
    folder.quietly("eyot", &["compile", "a.clif", "--target", &target, "-o", "a.o"]);
    folder.quietly(machine.cc, &["-O2", "-fexceptions", "main.c", "a.o", "-o", "main"]);
    machine.run(&folder)
}

/// A leaf that pushes registers, a realigned frame, and one that grows for a tail call.
fn frames() -> String {
    let loads: String = (10..24).map(|n| format!("v{n} = load.i64 v0+{}\n", 8 * n)).collect();
    let stores: String = (10..24).map(|n| format!("store v{n}, v0+{}\n", 8 * (33 - n))).collect();
    let ten = ["i64"; 10].join(", ");
    let parameters: Vec<_> = (0..10).map(|n| format!("v{n}: i64")).collect();
    format!(
        "function %leaf(i64) system_v {{\nblock0(v0: i64):\n{loads}{stores}return\n}}
        function %wide({ten}) tail {{
            fn0 = colocated %leaf(i64) system_v
        block0({}):\ncall fn0(v9)\nreturn\n}}
        function %growing(i64) tail {{
            fn0 = colocated %wide({ten}) tail
        block0(v0: i64):\n{loads}{stores}return_call fn0({})\n}}
        function %entry(i64) system_v {{
            ss0 = explicit_slot 64, align = 256
            fn0 = colocated %growing(i64) tail
        block0(v0: i64):\n{loads}call fn0(v0)\n{stores}v1 = stack_addr.i64 ss0\nstore v1, v0\nreturn\n}}",
        parameters.join(", "),
        ["v0"; 10].join(", "),
    )
}

/// Single-steps the code with the trap flag, and unwinds from every instruction to `main`.
const STEPPER: &str = r#"
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <unwind.h>
void entry(long *);
static long words[32], steps, lost, kept;
static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *found);
static void step(int signal) {
    int found = 0;
    _Unwind_Backtrace(visit, &found);
    steps++, lost += !found;
}
int main(void) {
    signal(SIGTRAP, step);
    register long marker asm("r12") = kept = 0x1234567;
    asm volatile("pushf; orl $256, (%%rsp); popf" : "+r"(marker) :: "memory");
    entry(words);
    asm volatile("pushf; andl $~256, (%%rsp); popf" : "+r"(marker) :: "memory");
    printf("stepped %d, lost %ld, misaligned %ld\n", steps > 100, lost, words[0] % 256);
}
static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *found) {
    if (_Unwind_GetRegionStart(context) != (unsigned long)main) return _URC_NO_REASON;
    *(int *)found = _Unwind_GetGR(context, 12) == kept;
    return _URC_END_OF_STACK;
}
"#;

#[test]
fn every_instruction_can_be_unwound_from() {
    if X86_64.is_available() {
        assert_eq!(run(X86_64, &frames(), STEPPER, &["opt_level=none"]), "stepped 1, lost 0, misaligned 0\n");
    }
}

const CATCHER: &str = "
function %catch(iptr, iptr) -> iptr system_v {
    sig0 = (iptr, iptr, iptr, iptr) -> iptr tail
    fn0 = %throw sig0
block0(v0: iptr, v1: iptr):
    v2 = get_stack_pointer.iptr
    v3 = get_frame_pointer.iptr
    v4 = get_exception_handler_address.iptr block1, 1
    jump block1
block1:
    try_call fn0(v2, v3, v4, v0), sig0, block2(ret0), [context v1, tag0: block2(v0), default: block3(exn0, exn1)]
block2(v5: iptr):
    return v5
block3(v6: iptr, v7: iptr):
    v8 = imul v6, v7
    v9 = iadd v8, v1
    return v9
}";

/// With no stack arguments, `tail` passes values as C does, except that on AArch64 it starts two registers later.
const THROWER: &str = r#"
#include <stdio.h>
long catch(long, long);
#if defined __x86_64__
long throw(long sp, long fp, long handler, long payload) {
    if (payload) asm volatile("mov %0, %%rsp; mov %1, %%rbp; xor %%ebx, %%ebx; xor %%r12d, %%r12d; jmp *%2"
                              :: "D"(sp), "S"(fp), "c"(handler), "a"(payload), "d"(7L));
    return -1;
}
#elif defined __aarch64__
asm(".globl throw; throw: cbnz x5, 1f; mov x2, #-1; ret\n"
    "1: mov sp, x2; mov x29, x3; mov x19, #0; mov x20, #0; mov x0, x5; mov x1, #7; br x4");
#elif defined __powerpc__
asm(".text; .globl throw; throw: cmpdi 6, 0; bne 1f; li 3, -1; blr\n"
    "1: mr 1, 3; mr 31, 4; mtctr 5; li 2, 0; li 14, 0; li 15, 0; mr 3, 6; li 4, 7; bctr");
#elif defined __sparc__
asm(".text; .globl throw; throw: brnz %o3, 1f; nop; retl; mov -1, %o0\n"
    "1: save %sp, -176, %sp; flushw; mov %i0, %fp; mov %i3, %i0; mov 7, %i1; jmp %i2; restore");
#elif defined __riscv
asm(".text; .globl throw; throw: bnez a3, 1f; li a0, -1; ret\n"
    "1: mv sp, a0; mv s0, a1; li s1, 0; li s2, 0; mv a0, a3; li a1, 7; jr a2");
#else
__attribute__((naked)) void throw(void) {
    asm("cbnz r3, 1f; mov r0, #-1; bx lr\n"
        "1: mov sp, r0; mov r11, r1; mov r4, #0; mov r5, #0; mov r0, r3; mov r1, #7; bx r2");
}
#endif
int main(void) { printf("%ld %ld\n", catch(0, 100), catch(6, 100)); }
"#;

#[test]
fn a_handler_gets_its_payloads_and_its_values() {
    for machine in machine::available() {
        for allocator in ["regalloc_algorithm=backtracking", "regalloc_algorithm=single_pass"] {
            assert_eq!(
                run(machine, CATCHER, THROWER, &[allocator, "regalloc_checker", "preserve_frame_pointers"]),
                "-1 142\n"
            );
        }
    }
}

/// A function with so many values live across its call that it uses every callee-saved register.
pub fn busy() -> String {
    let value = |n: usize| (n + 10, ["i32", "f64"][n % 2], 8 * n);
    let loads: String = (0..32).map(value).map(|(n, ty, at)| format!("v{n} = load.{ty} v0+{at}\n")).collect();
    let stores: String =
        (0..32).map(value).map(|(n, _, at)| format!("store v{n}, v0+{}\n", 248 - at)).collect();
    format!(
        "function %busy(iptr) system_v {{
            ss0 = explicit_slot 3000
            fn0 = %leave() system_v
        block0(v0: iptr):\n{loads}call fn0()\n{stores}return\n}}"
    )
}

/// `pthread_exit` unwinds to the cleanup handler, whose values the C compiler keeps in callee-saved registers.
const LEAVER: &str = r#"
#include <pthread.h>
#include <stdio.h>
void busy(long long *);
static long long words[32];
static volatile struct kept { int a, b; double x, y; } given = {11, 22, 0.5, 0.25};
void leave(void) { pthread_exit(0); }
static inline void show(struct kept *kept) { printf("%d %d %g %g\n", kept->a, kept->b, kept->x, kept->y); }
int main(void) {
    __attribute__((cleanup(show))) struct kept kept = {given.a, given.b, given.x, given.y};
    busy(words);
    return 1;
}
"#;

#[test]
fn unwinding_restores_saved_registers() {
    for machine in machine::available() {
        assert_eq!(run(machine, &busy(), LEAVER, &[]), "11 22 0.5 0.25\n", "{}", machine.target);
    }
}

const DEEP: &str = "
function %deep() system_v {
    ss0 = explicit_slot 1000000
block0:
    v0 = stack_addr.iptr ss0
    store v0, v0
    return
}";

/// Runs `deep` on a stack with a guard page in its middle.
const GUARDED: &str = r#"
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
void deep(void);
static void caught(int signal) { _exit(write(1, "caught\n", 7) != 7); }
static void dive(void) { deep(); _exit(write(1, "missed\n", 7) != 7); }
int main(void) {
    static char spare[1 << 16];
    char *stack = mmap(0, 1 << 21, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + (3 << 19), 4096, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = caught, .sa_flags = SA_ONSTACK}, 0);
    ucontext_t there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 1 << 21};
    makecontext(&there, dive, 0);
    return setcontext(&there);
}
"#;

#[test]
fn probes_find_the_guard_page() {
    for machine in machine::available() {
        assert_eq!(
            run(machine, DEEP, GUARDED, &["enable_probestack=false"]),
            "missed\n",
            "{}",
            machine.target
        );
        assert_eq!(run(machine, DEEP, GUARDED, &[]), "caught\n", "{}", machine.target);
    }
}

const LIMITED: &str = "
function %limited(iptr vmctx) system_v {
    ss0 = explicit_slot 100000
    gv0 = vmctx
    gv1 = load.iptr notrap aligned gv0+8
    stack_limit = gv1
block0(v0: iptr):
    v1 = stack_addr.iptr ss0
    store v0, v1
    return
}";

const LIMITER: &str = r#"
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
void limited(void *);
static void caught(int signal) { _exit(write(1, "caught\n", 7) != 7); }
int main(void) {
    struct { long long before; char *limit; } context;
    signal(SIGILL, caught);
    signal(SIGTRAP, caught);
    for (long room = 101000; ; room -= 2000) {
        context.limit = (char *)&context - room;
        limited(&context);
        printf("%ld fit\n", room);
        fflush(stdout);
    }
}
"#;

#[test]
fn a_frame_past_the_stack_limit_traps() {
    for machine in machine::available() {
        assert_eq!(run(machine, LIMITED, LIMITER, &[]), "101000 fit\ncaught\n", "{}", machine.target);
    }
}

/// The bytes of an object's code.
fn text_of(folder: &Folder, object: &str) -> Vec<u8> {
    folder.quietly("llvm-objcopy-22", &["--dump-section", ".text=text", object, "copy.o"]);
    std::fs::read(folder.path("text")).unwrap()
}

#[test]
fn listings_assemble() {
    if !has_program("llvm-mc-22") {
        return;
    }
    let in_folder = |name| std::fs::read_dir(in_repository(name)).unwrap().map(|entry| entry.unwrap().path());
    for machine in
        [X86_64, AARCH64, AARCH64_FP16, ARMV7, ARMV7_FP16, POWER8, POWER9, SPARC64, RISCV64, RISCV64_EXTENDED]
    {
        let folder =
            Folder::with(&[("catch.clif", &machine.clif(CATCHER)), ("link.clif", &machine.clif(LIBRARY))]);
        let assemble = |file: &str| {
            let target = format!(
                "{} {}",
                machine.target,
                if file == "catch.clif" { "preserve_frame_pointers" } else { "" }
            );
            folder.quietly("eyot", &["compile", file, "--target", &target, "--emit", "asm", "-o", "a.s"]);
            folder.quietly("llvm-mc-22", &["--triple", machine.triple, "--filetype=obj", "a.s", "-o", "a.o"]);
        };
        ["catch.clif", "link.clif"].into_iter().for_each(assemble);
        if machine.target == X86_64.target {
            std::fs::write(folder.path("frames.clif"), frames()).unwrap();
            assemble("frames.clif");
            in_folder("filetests/runtests/x64").for_each(|file| assemble(file.to_str().unwrap()));
            continue;
        }
        // Where each instruction has one encoding, the assembler gives Eyot's own bytes.
        let file = in_repository("filetests/runtests/neon/lanes.clif");
        let file = file.to_str().unwrap();
        assemble(file);
        folder.quietly("eyot", &["compile", file, "--target", machine.target, "-o", "own.o"]);
        let (theirs, ours) = (text_of(&folder, "a.o"), text_of(&folder, "own.o"));
        // The assembler and Eyot pad with different words.
        let is_padding = |word: &[u8]| {
            matches!(
                word,
                [0 | 1 | 0x13, 0]
                    | [0, 0, 0, 0]
                    | [0x1f, 0x20, 3, 0xd5]
                    | [0, 0xf0, 0x20, 0xe3]
                    | [0, 0, 0, 0x60]
                    | [1 | 0x13, 0, 0, 0]
            )
        };
        let differs = |(a, b): (&[u8], &[u8])| a != b && !(is_padding(a) && is_padding(b));
        let unit = if machine == RISCV64_EXTENDED { 2 } else { 4 };
        let first = theirs.chunks(unit).zip(ours.chunks(unit)).position(differs);
        assert_eq!((theirs.len(), first), (ours.len(), None), "{}", machine.target);
    }
}

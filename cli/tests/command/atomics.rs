//! Atomic accesses across threads and alongside C's atomics, and accesses to read-only memory.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use eyot_harness::testing::has_program;

use crate::Folder;
use crate::machine::{AARCH64, AARCH64_FP16, ARMV7, Machine, POWER8, RISCV64, S390X, SPARC64, X86_64};

struct Subject {
    machine: Machine,
    target: &'static str,
    /// The widest atomic access, in bits, that the target supports at all, lock-free, and as a load that does not write.
    widest: u32,
    lock_free: u32,
    read_only: u32,
}

fn subjects() -> impl Iterator<Item = Subject> {
    let all = [
        (X86_64, X86_64.target, 128, 128, 128),
        (X86_64, "x86_64", 128, 128, 64),
        (X86_64, "x86_64 x86-64-v3 engine=stock", 128, 128, 128),
        (AARCH64, AARCH64.target, 128, 128, 64),
        (AARCH64_FP16, AARCH64_FP16.target, 128, 128, 64),
        (AARCH64, "aarch64 engine=stock", 64, 64, 64),
        (ARMV7, ARMV7.target, 128, 64, 128),
        (POWER8, POWER8.target, 128, 128, 128),
        (SPARC64, SPARC64.target, 128, 64, 128),
        (RISCV64, RISCV64.target, 128, 64, 128),
        (RISCV64, "riscv64 engine=stock", 128, 64, 128),
        (S390X, S390X.target, 128, 64, 128),
    ];
    let all = all.map(|(machine, target, widest, lock_free, read_only)| Subject {
        machine,
        target,
        widest,
        lock_free,
        read_only,
    });
    all.into_iter().filter(|subject| subject.machine.is_available() && has_program("clang-22"))
}

/// Each function takes the address of one `TYPE`, and that of an operand, which receives the old value.
const ACCESSES: &str = "
function %add_TYPE(iptr, iptr) {
block0(v0: iptr, v1: iptr):
    v2 = load.TYPE v1
    v3 = atomic_rmw.TYPE add v0, v2
    store v3, v1
    return
}

function %add_by_swap_TYPE(iptr, iptr) {
block0(v0: iptr, v1: iptr):
    v2 = load.TYPE v1
    jump block1
block1:
    v3 = atomic_load.TYPE v0
    v4 = iadd v3, v2
    v5 = atomic_cas v0, v3, v4
    v6 = icmp eq v3, v5
    brif v6, block2, block1
block2:
    store v5, v1
    return
}

function %read_TYPE(iptr, iptr) {
block0(v0: iptr, v1: iptr):
    v2 = atomic_load.TYPE v0
    store v2, v1
    return
}

function %write_TYPE(iptr, iptr) {
block0(v0: iptr, v1: iptr):
    v2 = load.TYPE v1
    atomic_store v2, v0
    return
}";

/// Stores that the optimizer can prove change nothing, but that must still trap on read-only memory.
const WRITE_BACKS: &str = "
function %copy_back(iptr, iptr) {
block0(v0: iptr, v1: iptr):
    v2 = load.i32 v0
    store v2, v0
    return
}

function %or_zero(iptr, iptr) {
block0(v0: iptr, v1: iptr):
    v2 = load.i32 v0
    v3 = iconst.i32 0
    v4 = bor v2, v3
    store v4, v0
    return
}

function %add_difference(iptr, iptr) {
block0(v0: iptr, v1: iptr):
    v2 = load.i32 v1
    v3 = isub v2, v2
    v4 = load.i32 v0
    v5 = iadd v4, v3
    store v5, v0
    return
}

function %there_and_back(iptr, iptr) {
    region0 = 0 \"heap\"
block0(v0: iptr, v1: iptr):
    v2 = load.i32 region0 v0
    v3 = bnot v2
    store region0 v3, v0
    v4 = bnot v3
    store region0 v4, v0
    return
}";

/// Threads add a number that has 1 in both halves. The program prints each width that has a lost update, a torn value,
/// or a missing or unexpected fault.
const MAIN: &str = r#"
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 10001 };
typedef void Access(void *, void *);
typedef struct { _Alignas(16) unsigned char bytes[16]; } Cell;
typedef struct { int bits; Access *add, *add_by_swap, *read, *write, *add_in_c; } Width;
#define DECLARE(n) Access add_i##n, add_by_swap_i##n, read_i##n, write_i##n, add_in_c_##n;
#define WIDTH(n, adder) {n, add_i##n, add_by_swap_i##n, read_i##n, write_i##n, adder},
DECLARE(8) DECLARE(16) DECLARE(32) DECLARE(64) DECLARE(128)
Access copy_back, or_zero, add_difference, there_and_back;

static const Width widths[] = {WIDTHS}, *width;
static Cell counter, step;
static pthread_barrier_t start;
static volatile int is_torn;

static void *count(void *adder) {
    int half = width->bits / 16;
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++) {
        Cell value = step;
        ((Access *)adder)(&counter, &value);
        width->read(&counter, &value);
        if (half >= 2 && memcmp(value.bytes, value.bytes + half, half)) is_torn = 1;
    }
    return 0;
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, 1); }

static int faults(Access *access, void *address) {
    Cell value = {0};
    if (sigsetjmp(recovery, 1)) return 1;
    access(address, &value);
    return 0;
}

int main(void) {
    alarm(120);
    signal(SIGSEGV, recover);
    void *constant = mmap(0, 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *nothing = mmap(0, 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (width = widths; width < widths + sizeof widths / sizeof *widths; width++) {
        int size = width->bits / 8, is_little = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
        if (!faults(width->add, constant) || !faults(width->write, constant) || !faults(width->read, nothing))
            printf("i%d: no fault\n", width->bits);
        if (width->bits <= READ_ONLY && faults(width->read, constant)) printf("i%d: writes\n", width->bits);

        counter = step = (Cell){0};
        step.bytes[is_little ? 0 : size - 1] = step.bytes[is_little ? size / 2 : (size - 1) / 2] = 1;
        Access *adders[] = {width->add, width->add_by_swap, width->add_in_c};
        pthread_t threads[3];
        pthread_barrier_init(&start, 0, 3);
        for (int index = 0; index < 3; index++) pthread_create(threads + index, 0, count, adders[index]);
        for (int index = 0; index < 3; index++) pthread_join(threads[index], 0);
        Cell alone = {0};
        for (int round = 0; round < 3 * ROUNDS; round++) width->add(&alone, &(Cell[]){step});
        if (memcmp(&alone, &counter, size) || !memcmp(&alone, &(Cell){0}, size))
            printf("i%d: lost updates\n", width->bits);
        if (is_torn) printf("i%d: torn\n", width->bits);
    }
    Access *write_backs[] = {copy_back, or_zero, add_difference, there_and_back};
    for (int index = 0; index < 4; index++)
        if (!faults(write_backs[index], constant)) printf("write-back %d: no fault\n", index);
    puts("done");
}"#;

#[test]
fn threads_share_counters_with_c_and_faults_leave_no_lock() {
    for Subject { machine, target, widest, lock_free, read_only } in subjects() {
        let (mut clif, mut adders, mut widths) = (WRITE_BACKS.to_owned(), String::new(), String::new());
        for bits in [8, 16, 32, 64, 128].into_iter().filter(|&bits| bits <= widest) {
            clif += &ACCESSES.replace("TYPE", &format!("i{bits}"));
            // C uses its own locks at this width, so it cannot share the counter.
            if bits > lock_free {
                widths += &format!("WIDTH({bits}, add_i{bits})");
                continue;
            }
            widths += &format!("WIDTH({bits}, add_in_c_{bits})");
            let ty = if bits == 128 { "__int128".to_owned() } else { format!("__INT{bits}_TYPE__") };
            adders += &format!("void add_in_c_{bits}(_Atomic {ty} *sum, {ty} *x) {{ *sum += *x; }}\n");
        }
        let main = MAIN.replace("WIDTHS", &widths).replace("READ_ONLY", &read_only.to_string());
        let folder = Folder::with(&[("a.clif", &machine.clif(&clif)), ("add.c", &adders), ("main.c", &main)]);
        folder.quietly("eyot", &["compile", "a.clif", "--target", target, "-o", "a.o"]);
        let triple = format!("--target={}", machine.triple);
        folder.quietly("clang-22", &[&triple, machine.cpu_flag, "-O1", "-fPIC", "-c", "add.c"]);
        folder.quietly(machine.cc, &["-pthread", "main.c", "a.o", "add.o", "-o", "main"]);
        assert_eq!(machine.run(&folder), "done\n", "{target}");
    }
}

#[test]
fn a_backend_that_lacks_the_instruction_says_what_has_it() {
    let folder = Folder::with(&[("a.clif", &X86_64.clif(&ACCESSES.replace("TYPE", "i128")))]);
    for (target, remedy) in [
        ("x86_64 has_cmpxchg16b=false", "needs the flag `has_cmpxchg16b`"),
        ("aarch64 engine=stock", "use the native engine"),
    ] {
        let output = folder.eyot(&["compile", "a.clif", "--target", target]);
        assert!(output.code == 1 && output.stderr.contains(remedy), "{target}: {}", output.stderr);
    }
}

//! Threads that wait for each other make progress, even in one wave.

use eyot_harness::execute::gpu::Ending;

use super::{GPUS, launch, launch_on, threads, words};
use crate::Folder;

pub const LOCKS: &str = include_str!("locks.clif");

/// Each kernel, and how often each of its threads adds to the sum.
const KERNELS: [(&str, u32); 8] = [
    ("backoff", 1),
    ("irreducible", 1),
    ("bit", 1),
    ("ticket", 6),
    ("called", 1),
    ("tried", 1),
    ("nested", 1),
    ("handed_down", 1),
];

/// A whole wave and part of another.
const THREADS: u32 = 37;

pub fn kernel_arguments() -> Vec<&'static str> {
    let names = KERNELS.into_iter().map(|(name, _)| name).chain(["abandoned"]);
    names.flat_map(|name| ["--kernel", name]).collect()
}

pub fn check_locks(target: &str, object: &[u8]) {
    for (kernel, times) in KERNELS {
        let sum = words(&launch(target, object, kernel, threads(THREADS), 12, &[]))[2];
        assert_eq!(sum, times * (1..=THREADS).sum::<u32>(), "{target}: {kernel}");
    }
    let (ending, memory) = launch_on(target, object, "abandoned", threads(THREADS), &[0; 8], &[]);
    assert!(
        matches!(ending, Ending::Stopped(_)) && words(&memory) == [7, 1],
        "{target}: {ending:?} {memory:?}"
    );
}

#[test]
fn locks_of_any_shape_let_every_thread_through() {
    let folder = Folder::with(&[("a.clif", LOCKS)]);
    for target in GPUS {
        for level in ["opt_level=none", "opt_level=speed"] {
            let compile = [
                "compile",
                "a.clif",
                "--target",
                target,
                "--set",
                level,
                "--set",
                "regalloc_checker",
                "-o",
                "a.out",
            ];
            folder.quietly("eyot", &[&compile[..], &kernel_arguments()].concat());
            check_locks(target, &std::fs::read(folder.path("a.out")).unwrap());
        }
    }
}

#[test]
fn more_shared_values_than_scalar_registers_outlast_a_wait() {
    let each = |item: &dyn Fn(u32) -> String| (0..60).map(item).collect::<String>();
    // Each wave-uniform value grows by its own step in each round.
    let text = format!(
        "function %k(i64) {{
        block0(v0: i64):
            v1 = iconst.i32 0
            v2 = iconst.i32 1
            v3 = iconst.i32 3
            jump block1(v3{})
        block1(v4: i32{}):
            jump block2(v1)
        block2(v5: i32):
            v6 = atomic_rmw.i32 xchg v0, v2
            v7 = iadd v5, v2
            brif v6, block2(v7), block3
        block3:
            v400 = load.i32 aligned v0+4
            {}
            store aligned v460, v0+4
            atomic_store v1, v0
            v8 = isub v4, v2
            brif v8, block1(v8{}), block4
        block4:
            return
        }}",
        each(&|_| ", v1".to_owned()),
        each(&|n| format!(", v1{n:02}: i32")),
        each(&|n| format!(
            "v2{n:02} = iconst.i32 {n}\nv3{n:02} = iadd v1{n:02}, v2{n:02}\nv4{:02} = iadd v4{n:02}, v3{n:02}\n",
            n + 1
        )),
        each(&|n| format!(", v3{n:02}")),
    );
    for target in GPUS {
        let memory = launch(target, &super::compiled(target, &text, "k"), "k", threads(THREADS), 8, &[]);
        assert_eq!(words(&memory), [0, THREADS * (1 + 2 + 3) * (0..60).sum::<u32>()], "{target}");
    }
}

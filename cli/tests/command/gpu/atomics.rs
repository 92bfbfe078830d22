//! Atomic accesses whose threads address different kinds of memory.

use super::{GPUS, compiled, launch, threads};
use crate::Folder;

/// Odd threads update their own stack, and even ones their own place in global memory. Each then records what it saw.
const MIXED: &str = "function %k(i64) {
    ss0 = explicit_slot 8, align = 8
    fn0 = %eyot_thread_index_x() -> i32
block0(v0: i64):
    v1 = call fn0()
    v2 = uextend.i64 v1
    v3 = iconst.i64 48
    v4 = imul v2, v3
    v5 = iadd v0, v4
    v6 = iconst.i32 1
    v7 = band v1, v6
    v8 = stack_addr.i64 ss0
    v9 = select v7, v8, v5
    v10 = iconst.i64 0xffff_ffff
    store aligned v2, v9
    v11 = atomic_rmw.i64 add v9, v10
    v12 = atomic_rmw.i64 xchg v9, v4
    v13 = atomic_cas v9, v3, v10
    v14 = atomic_rmw.i64 sub v9, v2
    v15 = load.i64 aligned v9
    store aligned v11, v5+8
    store aligned v12, v5+16
    store aligned v13, v5+24
    store aligned v14, v5+32
    store aligned v15, v5+40
    return
}";

#[test]
fn one_wave_updates_its_stacks_and_global_memory_at_once() {
    for target in GPUS {
        let memory = launch(target, &compiled(target, MIXED, "k"), "k", threads(37), 37 * 48, &[]);
        let numbers: Vec<u64> = memory.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
        for (thread, seen) in (0..).zip(numbers.chunks(6)) {
            let swapped = if thread == 1 { 0xffff_ffff } else { 48 * thread };
            let last = swapped - thread;
            let global = if thread % 2 == 0 { last } else { 0 };
            assert_eq!(seen, [global, thread, thread + 0xffff_ffff, 48 * thread, swapped, last], "{target}");
        }
    }
}

#[test]
fn amdgpu_looks_for_the_stack_only_where_a_pointer_can_be_in_it() {
    let global = "function %k(i64) {\nblock0(v0: i64):\nv1 = atomic_rmw.i64 add v0, v0\nreturn\n}";
    for (text, is_checked) in [(MIXED, true), (global, false)] {
        let folder = Folder::with(&[("a.clif", text)]);
        let options = ["--target", "amdgcn gfx1100", "--kernel", "k", "--emit", "asm", "-o", "a.s"];
        folder.quietly("eyot", &[&["compile", "a.clif"], &options[..]].concat());
        let listing = std::fs::read_to_string(folder.path("a.s")).unwrap();
        assert!(listing.contains("atomic_add_u64"), "{listing}");
        assert_eq!(listing.contains("flat_load_b64"), is_checked, "{listing}");
    }
}

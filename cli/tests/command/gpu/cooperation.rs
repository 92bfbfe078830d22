//! Barriers and wave operations, and the code for uniform branches and for loads in flight.

use eyot::ObjectModule;
use eyot::cranelift_codegen::Context;
use eyot::cranelift_module::{DataDescription, Linkage, Module, ModuleResult};
use eyot_harness::execute::gpu::{Ending, Launch};

use super::{GPUS, functions, launch, launch_on, threads, words};
use crate::Folder;

pub(super) const KERNELS: &str = include_str!("cooperation.clif");
const THREADS: u32 = 64;
const ODD_LANES: u32 = 0xaaaa_aaaa;

fn compile(text: &str, target: &str, kernel: &str, more: &[&str]) -> Vec<u8> {
    let folder = Folder::with(&[("a.clif", text)]);
    let arguments = ["compile", "a.clif", "--target", target, "--kernel", kernel, "-o", "a.out"];
    folder.quietly("eyot", &[&arguments, more].concat());
    std::fs::read(folder.path("a.out")).unwrap()
}

fn listing(text: &str, target: &str) -> String {
    String::from_utf8(compile(text, target, "k", &["--emit", "asm"])).unwrap()
}

#[test]
fn wave_operations_involve_the_lanes_that_reach_them_together() {
    type OfLane = fn(u32) -> u32;
    let cases: [(&str, OfLane); 11] = [
        ("sides", |lane| if lane % 2 == 1 { ODD_LANES } else { !ODD_LANES - 1 }),
        ("rounds", |lane| (0xf << ((lane ^ 3) % 4) & 0xf) * 0x1111_1111),
        ("tangled", |_| 0xffff_fffe_u32.wrapping_add(5)),
        ("two_loops_at_once", |_| 1),
        ("after_a_lock", |lane| if lane % 2 == 1 { ODD_LANES } else { THREADS }),
        ("after_some_return", |lane| lane % 2 * ODD_LANES),
        ("lock_in_a_branch", |lane| lane % 2 * ODD_LANES),
        ("calls_on_both_sides", |lane| if lane % 2 == 1 { ODD_LANES } else { !ODD_LANES }),
        ("recursive_calls", |lane| u32::MAX << lane),
        ("lock_in_a_callee", |lane| lane % 2 * ODD_LANES),
        ("divergent_pointer", |lane| lane % 2 * ODD_LANES),
    ];
    for (kernel, of_lane) in cases {
        let expected: Vec<u32> = (0..THREADS).map(|thread| of_lane(thread % 32)).collect();
        for (target, level) in
            GPUS.iter().flat_map(|target| [(target, "opt_level=none"), (target, "opt_level=speed")])
        {
            let object = compile(KERNELS, target, kernel, &["--set", level, "--set", "regalloc_checker"]);
            let memory = launch(target, &object, kernel, threads(THREADS), 8 + 4 * THREADS as usize, &[]);
            assert_eq!(words(&memory[8..]), expected, "{target} {level}: {kernel}");
        }
    }
}

/// Launches the kernel `divergent_pointer`.
pub(super) fn check_divergent_pointer(target: &str, object: &[u8]) {
    let memory = launch(target, object, "divergent_pointer", threads(THREADS), 8 + 4 * THREADS as usize, &[]);
    assert_eq!(words(&memory[8..]), [0, ODD_LANES].repeat(THREADS as usize / 2), "{target}");
}

/// In the kernel `u0:0`, the odd lanes call `u0:1` through the table `u1:0`. It adds its argument to their ballot.
const THROUGH_A_TABLE: &str = "
function u0:0(i64) {
    gv0 = symbol u1:0
    sig0 = (i32) -> i32
    fn0 = u0:2(i32) -> i32
    fn1 = u0:3() -> i32
block0(v0: i64):
    v1 = call fn1()
    v2 = iconst.i32 1
    v3 = band v1, v2
    brif v3, block1, block2(v3)
block1:
    v4 = symbol_value.i64 gv0
    v5 = load.i64 v4
@000b v6 = call_indirect sig0, v5(v1)
    jump block2(v6)
block2(v7: i32):
    v8 = call fn0(v3)
    v9 = bxor v7, v8
    v10 = uextend.i64 v1
    v11 = iadd v0, v10
@000c istore8 v9, v11
    return
}

function u0:1(i32) -> i32 {
    fn0 = u0:2(i32) -> i32
block0(v0: i32):
@0015 v1 = call fn0(v0)
@0016 v2 = iadd v0, v1
    return v2
}";

pub(super) fn module_with_a_table(target: &str, linkage: Linkage) -> ModuleResult<Vec<u8>> {
    let (mut module, functions) = (ObjectModule::new(&target.parse()?), functions(THROUGH_A_TABLE));
    module.source_file("table.src");
    let mut signature = functions[1].signature.clone();
    // The kernel and the table have the names that the module would give its own functions.
    let kernel = module.declare_kernel("%f_masked", &functions[0].signature)?;
    let callee = module.declare_function("%f", linkage, &signature)?;
    module.declare_function("eyot_ballot", Linkage::Import, &signature)?;
    signature.params.clear();
    module.declare_function("eyot_lane_index", Linkage::Import, &signature)?;
    let (table, mut data) =
        (module.declare_data("eyot_dispatch0", Linkage::Local, false, false)?, DataDescription::new());
    data.define_zeroinit(8);
    let entry = module.declare_func_in_data(callee, &mut data);
    data.write_function_addr(0, entry);
    module.define_data(table, &data)?;
    for (id, function) in [kernel, callee].into_iter().zip(functions) {
        module.define_function(id, &mut Context::for_function(function))?;
    }
    module.finish()
}

#[test]
fn some_lanes_call_a_function_that_a_module_defines_later() {
    let low_byte = ODD_LANES as u8;
    let expected: Vec<u8> = (0..32).map(|lane| (lane % 2 * (low_byte + lane)) ^ low_byte).collect();
    let exported = GPUS.iter().map(|&target| (target, Linkage::Export));
    for (target, linkage) in exported.chain([("amdgcn gfx1100", Linkage::Preemptible)]) {
        let object = module_with_a_table(target, linkage).unwrap();
        assert_eq!(launch(target, &object, "%f_masked", threads(32), 32, &[]), expected, "{target}");
    }
    let error = module_with_a_table("nvptx64", Linkage::Preemptible).unwrap_err().to_string();
    assert!(error.contains("%f reaches a wave operation") && error.contains("`Preemptible`"), "{error}");
}

#[test]
fn the_simulators_stop_at_a_race_and_at_a_barrier_that_some_threads_skip() {
    for (kernel, reason) in [("racing", "race on the byte at offset"), ("partial_barrier", "barrier")] {
        for target in GPUS {
            let (object, shape) =
                (compile(KERNELS, target, kernel, &[]), Launch { shared_bytes: 4, ..threads(THREADS) });
            let (ending, _) = launch_on(target, &object, kernel, shape, &[0], &[]);
            assert!(matches!(&ending, Ending::Stopped(why) if why.contains(reason)), "{target}: {ending:?}");
        }
    }
}

/// Sums `n` words, and loads each one an iteration before it adds it. Odd lanes skip all that.
const PREFETCHING: &str = "function %k(i64, i32) {
    fn0 = %eyot_lane_index() -> i32
block0(v0: i64, v1: i32):
    v2 = call fn0()
    v3 = iconst.i32 1
    v4 = band v2, v3
    brif v4, block4, block1
block1:
    v5 = uextend.i64 v2
    v6 = iconst.i64 4
    v7 = imul v5, v6
    v8 = iadd v0, v7
    v9 = load.i32 aligned v8
    v10 = iconst.i32 0
    jump block2(v8, v1, v9, v10)
block2(v11: i64, v12: i32, v13: i32, v14: i32):
    v15 = iadd v14, v13
    store aligned v15, v11
    v16 = load.i32 aligned v11+128
    v17 = iconst.i64 128
    v18 = iadd v11, v17
    v19 = isub v12, v3
    brif v19, block2(v18, v19, v16, v15), block4
block4:
    return
}";

#[test]
fn a_uniform_loop_in_a_divergent_branch_has_no_mask_and_carries_a_load() {
    let text = listing(PREFETCHING, "amdgcn gfx1100");
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let end = lines.iter().position(|line| line.starts_with("s_cbranch_scc")).expect(&text);
    let header = format!("{}:", lines[end].split_once(' ').unwrap().1);
    let body = &lines[lines.iter().position(|&line| line == header).expect(&text)..end];
    assert!(!body.iter().any(|line| line.contains("exec") || line.contains("v_cmp")), "{text}");
    let load = body.iter().position(|line| line.starts_with("global_load")).expect(&text);
    assert!(!body[load..].iter().any(|line| line.starts_with("s_waitcnt")), "{text}");

    let data: Vec<u8> = (0..128_u32).flat_map(u32::to_le_bytes).collect();
    let sum = |at: u32| if at % 2 == 1 || at >= 96 { at } else { (at % 32..=at).step_by(32).sum() };
    for target in GPUS {
        let object = compile(PREFETCHING, target, "k", &[]);
        let (ending, memory) = launch_on(target, &object, "k", threads(32), &data, &[3, 0, 0, 0]);
        assert_eq!((ending, words(&memory)), (Ending::Finished, (0..128).map(sum).collect()), "{target}");
    }
}

#[test]
fn a_wait_leaves_later_loads_in_flight() {
    let text = "function %k(i64) {
    block0(v0: i64):
        v1 = load.i32 aligned v0
        v2 = load.i32 aligned v0+4
        v3 = load.i32 aligned v0+8
        store aligned v1, v0+16
        store aligned v2, v0+20
        store aligned v3, v0+24
        return
    }";
    let text = listing(text, "amdgcn gfx1100");
    let waits: Vec<&str> = text.lines().map(str::trim).filter(|line| line.contains("vmcnt")).collect();
    assert_eq!(waits, [2, 1, 0].map(|count| format!("s_waitcnt vmcnt({count})")), "{text}");
}

#[test]
fn a_loaded_pointer_is_global_unless_another_kind_may_have_been_stored() {
    let kernel = |stored: &str| {
        format!(
            "function %k(i64) {{
                fn0 = %eyot_shared_memory() -> i64
                fn1 = %eyot_barrier()
            block0(v0: i64):
                v1 = call fn0()
                store aligned {stored}, v1
                call fn1()
                v2 = load.i64 aligned v1
                v3 = iconst.i16 5
                store aligned v3, v2+8
                return
            }}"
        )
    };
    for (target, [global, generic]) in
        GPUS.iter().zip([["st.global.b16", "st.b16"], ["global_store_b16", "flat_store_b16"]])
    {
        for (stored, expected) in [("v0", global), ("v1", generic)] {
            let text = listing(&kernel(stored), target);
            assert!(text.contains(expected), "{expected} in {text}");
        }
    }
}

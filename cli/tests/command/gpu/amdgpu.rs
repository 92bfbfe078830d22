//! Tests specific to AMD GPUs.

use eyot::ObjectModule;
use eyot::cranelift_module::Module;
use eyot_harness::testing::{has_program, in_repository};

use super::cooperation::{KERNELS, check_divergent_pointer};
use super::locks::{LOCKS, check_locks, kernel_arguments};
use super::{Launch, ONE_THREAD, compiled, functions, launch, module_with_data, words};
use crate::{Folder, HALVE, Output};

const TARGET: &str = "amdgcn gfx1100";

/// Thread `n` stores `n * n` if it is odd and else `n!`, from a recursive function that it calls through a pointer.
const DIVERGENT_CALLS: &str = "
function %square(i32) -> i32 {
block0(v0: i32):
    v1 = imul v0, v0
    return v1
}

function %factorial(i32) -> i32 {
    fn0 = %factorial(i32) -> i32
block0(v0: i32):
    v1 = iconst.i32 1
    br_table v0, block2, [block1, block1]
block1:
    return v1
block2:
    v2 = isub v0, v1
    v3 = call fn0(v2)
    v4 = imul v3, v0
    return v4
}

function %k(i64) {
    sig0 = (i32) -> i32
    fn0 = %eyot_thread_index_x() -> i32
    fn1 = %square sig0
    fn2 = %factorial sig0
block0(v0: i64):
    v1 = call fn0()
    v2 = iconst.i32 1
    v3 = band v1, v2
    v4 = func_addr.i64 fn1
    v5 = func_addr.i64 fn2
    v6 = select v3, v4, v5
    v7 = call_indirect sig0, v6(v1)
    v8 = uextend.i64 v1
    v9 = iconst.i64 4
    v10 = imul v8, v9
    v11 = iadd v0, v10
    store v7, v11
    return
}";

fn check_divergent_calls(object: &[u8]) {
    let memory =
        launch(TARGET, object, "k", Launch { grid: [1; 3], block: [40, 1, 1], shared_bytes: 0 }, 160, &[]);
    let expected = (0..40).map(|n| if n % 2 == 1 { n * n } else { (1..=n).fold(1, u32::wrapping_mul) });
    assert_eq!(words(&memory), expected.collect::<Vec<_>>());
}

fn has_llvm() -> bool {
    ["ld.lld-22", "llvm-mc-22", "llvm-readelf-22", "llvm-objdump-22"].into_iter().all(has_program)
}

fn assembled(arguments: &[&str], text: &str) -> Vec<u8> {
    let folder = Folder::with(&[("a.clif", text)]);
    let compile = ["compile", "a.clif", "--target", TARGET, "--emit", "asm", "-o", "a.s"];
    folder.quietly("eyot", &[&compile, arguments].concat());
    folder.quietly(
        "llvm-mc-22",
        &["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-filetype=obj", "a.s", "-o", "a.o"],
    );
    std::fs::read(folder.path("a.o")).unwrap()
}

/// A folder with the object as `a.hsaco`, and that file's bytes.
fn linked(object: &[u8]) -> (Folder, Vec<u8>) {
    let folder = Folder::with(&[]);
    std::fs::write(folder.path("a.o"), object).unwrap();
    folder.quietly("ld.lld-22", &["-shared", "a.o", "-o", "a.hsaco"]);
    let bytes = std::fs::read(folder.path("a.hsaco")).unwrap();
    (folder, bytes)
}

#[test]
fn lanes_call_different_functions_in_an_object_linked_or_not() {
    let object = compiled(TARGET, DIVERGENT_CALLS, "k");
    check_divergent_calls(&object);
    if has_llvm() {
        check_divergent_calls(&linked(&object).1);
        check_divergent_calls(&linked(&assembled(&["--kernel", "k"], DIVERGENT_CALLS)).1);
    }
}

#[test]
fn the_listing_of_loops_that_wait_assembles_and_runs() {
    if has_llvm() {
        check_locks(TARGET, &linked(&assembled(&kernel_arguments(), LOCKS)).1);
        check_divergent_pointer(TARGET, &linked(&assembled(&["--kernel", "divergent_pointer"], KERNELS)).1);
    }
}

#[test]
fn lld_links_a_module_whose_metadata_and_descriptor_llvm_reads() {
    if !has_llvm() {
        return;
    }
    let (folder, object) = linked(&module_with_data(TARGET).unwrap());
    assert_eq!(words(&launch(TARGET, &object, "a kernel; // é", ONE_THREAD, 12, &[])), [42, 9, 1]);
    let squeezed = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let headers =
        squeezed(folder.quietly("llvm-readelf-22", &["--file-header", "--notes", "--segments", "a.hsaco"]));
    let descriptor = squeezed(folder.quietly("llvm-objdump-22", &["-D", "-j", ".rodata", "a.hsaco"]));
    for expected in
        ["gfx1100", "NOTE", "AMDGPU Metadata: ---", ".kernarg_segment_size: 8", ".uses_dynamic_stack: true"]
    {
        assert!(headers.contains(expected), "{expected} in {headers}");
    }
    assert!(!headers.contains("Invalid"), "{headers}");
    for expected in ["next_free_vgpr 256", "float_denorm_mode_32 3", "ieee_mode 1", "wavefront_size32 1"] {
        assert!(descriptor.contains(&format!(".amdhsa_{expected}")), "{expected} in {descriptor}");
    }
}

#[test]
fn llvm_makes_the_same_code_of_each_listing() {
    if !has_llvm() {
        return;
    }
    for name in
        ["runtests/amdgpu/lanes", "runtests/amdgpu/memory", "runtests/amdgpu/scalar", "conformance/half"]
    {
        let text = std::fs::read_to_string(in_repository(&format!("filetests/{name}.clif"))).unwrap();
        let folder = Folder::with(&[("a.clif", &text)]);
        folder.quietly("eyot", &["compile", "a.clif", "--target", TARGET, "-o", "a.o"]);
        let [ours, theirs] =
            [std::fs::read(folder.path("a.o")).unwrap(), assembled(&[], &text)].map(|object| {
                let listing = linked(&object).0.quietly("llvm-objdump-22", &["-d", "a.hsaco"]);
                // PC-relative offsets and padding vary with the sizes of the symbol tables.
                let is_comparable =
                    |line: &&str| !["s_add", "s_nop", "..."].iter().any(|text| line.contains(text));
                let lines = listing.lines().filter(|line| line.starts_with('\t')).filter(is_comparable);
                lines.filter_map(|line| line.split("//").next()).map(str::to_owned).collect::<Vec<_>>()
            });
        assert!(ours.len() > 100 && ours == theirs, "{name}");
    }
}

#[test]
fn a_kernel_has_its_parameters_in_scalar_registers_and_its_pointers_are_global() {
    let text = "function %k(i64, i32) {
        fn0 = %eyot_block_index_x() -> i32
    block0(v0: i64, v1: i32):
        v2 = call fn0()
        v3 = imul v2, v1
        v4 = uextend.i64 v3
        v5 = iadd v0, v4
        v6 = sload8.i32 v5+8
        v7 = iconst.i64 5000
        v8 = iadd v5, v7
        v9 = isub v3, v6
        store v9, v8-4096
        return
    }";
    let arguments = ["compile", "a.clif", "--target", TARGET, "--kernel", "k", "--emit", "asm"];
    let listing = Folder::with(&[("a.clif", text)]).quietly("eyot", &arguments);
    for expected in ["s_mul_i32", "s_addc_u32", "global_load_i8", "] offset:904"] {
        assert!(listing.contains(expected), "{expected} in {listing}");
    }
    let shape = Launch { grid: [3, 1, 1], block: [2, 1, 1], shared_bytes: 0 };
    let memory = launch(TARGET, &compiled(TARGET, text, "k"), "k", shape, 916, &[4, 0, 0, 0]);
    assert_eq!(words(&memory[904..]), [0, 4, 8]);
}

#[test]
fn branches_reach_over_more_than_128_kib() {
    let steps: String = (10..24_010).map(|n| format!("v{} = iadd v{n}, v2\n", n + 1)).collect();
    let text = format!(
        "function %f(i32) -> i32 {{
        block0(v0: i32):
            v1 = iconst.i32 1
            v2 = iconst.i32 100
            trapz v0, user3
            v3 = isub v0, v1
            brif v3, block1(v3, v0), block2(v0)
        block1(v4: i32, v10: i32):
            {steps}
            v5 = isub v4, v1
            brif v5, block1(v5, v24010), block2(v24010)
        block2(v6: i32):
            return v6
        }}
        ; run: %f(1) == 1
        ; run: %f(3) == 4800003
        ; run: %f(0) == 0"
    );
    let folder = Folder::with(&[("a.clif", &text)]);
    let Output { stdout, stderr, .. } =
        folder.eyot(&["run", "a.clif", "--target", TARGET, "--set", "opt_level=none"]);
    assert!(stdout.contains("2 passed, 1 failed") && stderr.contains("user3"), "{stdout}{stderr}");
    folder
        .quietly("eyot", &["compile", "a.clif", "--target", TARGET, "--set", "opt_level=none", "-o", "a.o"]);
    assert!(std::fs::metadata(folder.path("a.o")).unwrap().len() > 128 << 10);
}

#[test]
fn a_frame_that_does_not_fit_traps() {
    let text = "function %f() -> i8 {\nss0 = explicit_slot 1048576\nfn0 = %f() -> i8\nblock0:\nv0 = call fn0()\nreturn v0\n}\n; run: %f() == 0\n";
    let output = Folder::with(&[("a.clif", text)]).eyot(&["run", "a.clif", "--target", TARGET]);
    assert!(
        (output.stdout.clone() + &output.stderr).contains("stk_ovf"),
        "{}{}",
        output.stdout,
        output.stderr
    );
}

#[test]
fn what_a_code_object_cannot_hold_is_a_named_error() {
    let kernel = |slot| format!("function %k() {{\nss0 = explicit_slot {slot}\nblock0:\nreturn\n}}\n");
    let folder = Folder::with(&[("large.clif", &kernel(300_000)), ("half.clif", HALVE)]);
    for (arguments, error) in [
        (&["large.clif", "--kernel", "k"][..], "bytes of stack, and the limit is 262136"),
        (&["half.clif", "--set", "gfx1100=false"], "amdgcn needs `gfx1100`"),
    ] {
        let output = folder.eyot(&[&["compile", "--target", "amdgcn", "-o", "a.o"], arguments].concat());
        assert!(output.code != 0 && output.stderr.contains(error), "{}", output.stderr);
    }
    let mut module = ObjectModule::new(&TARGET.parse().unwrap());
    let id = module.declare_kernel("k", &functions(&kernel(0))[0].signature).unwrap();
    module.define_function_bytes(id, 256, &[0; 4], &[]).unwrap();
    assert!(module.finish().unwrap_err().to_string().contains("%k is a kernel, whose descriptor needs"));
}

//! Calls between native code, C and Cranelift's own code, with generated signatures.
//!
//! A caller reads its arguments from `given`, and a callee writes them to `seen`; results go the same way. Both also
//! copy more values than there are registers, the caller across its call. C then compares the two buffers.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod c;
mod clif;
mod signature;

use eyot_harness::testing::has_program;

use self::c::{c_callee, c_caller, c_main, c_prelude};
use self::clif::{BUFFERS, GLOBALS, block_header, clif_callee, clif_caller, loads, names, stores};
use self::signature::{STRUCTS, Signature, signatures, signatures_of};
use crate::Folder;
use crate::machine::{
    AARCH64, AARCH64_FP16, ARMV7, ARMV7_FP16, Machine, POWER8, POWER9, SPARC64, STOCK, X86_64,
};

fn each(signatures: &[Signature], write: impl Fn(usize, &Signature) -> String) -> String {
    signatures.iter().enumerate().map(|(index, signature)| write(index, signature)).collect()
}

fn folder_with_both_sides(machine: Machine, signatures: &[Signature]) -> Folder {
    let folder = Folder::with(&[
        ("main.c", &c_main(signatures)),
        ("callers.clif", &machine.clif(&each(signatures, clif_caller))),
        (
            "callees.clif",
            &machine.clif(&each(signatures, |index, signature| {
                clif_callee(&format!("callee{index}"), signature)
            })),
        ),
    ]);
    folder.quietly(machine.cc, &["-c", "main.c"]);
    folder
}

/// Compiles `NAME.clif` to `ENGINE-NAME.o`.
fn compile(machine: Machine, folder: &Folder, name: &str, engine: &str) {
    let (source, object) = (format!("{name}.clif"), format!("{engine}-{name}.o"));
    let mut arguments =
        vec!["compile", &source, "--target", machine.target, "--engine", engine, "-o", &object];
    for flag in ["is_pic", "regalloc_checker", "preserve_frame_pointers", "enable_llvm_abi_extensions"] {
        arguments.extend(["--set", flag]);
    }
    arguments.extend(["--set", "enable_multi_ret_implicit_sret", "--set", "opt_level=none"]);
    folder.quietly("eyot", &arguments);
}

fn link_and_run(machine: Machine, folder: &Folder, objects: &[&str]) {
    folder.quietly(machine.cc, &[&["main.o", "-o", "main"], objects].concat());
    assert_eq!(machine.run(folder), "done\n", "{objects:?}");
}

fn agrees_with_c(machine: Machine, compiler: &str, signatures: &[Signature]) {
    if !machine.is_available() || !has_program(compiler) {
        return;
    }
    let folder = folder_with_both_sides(machine, signatures);
    for (name, source) in [("callers", each(signatures, c_caller)), ("callees", each(signatures, c_callee))] {
        let file = format!("{name}.c");
        std::fs::write(folder.path(&file), c_prelude() + &source).unwrap();
        let triple = format!("--target={}", machine.triple);
        let mut options = vec![&triple, "-O1", machine.cpu_flag, "-fPIC", "-Wno-psabi", "-c", &file];
        options.extend((machine.triple == POWER8.triple).then_some("-mfloat128"));
        folder.quietly(compiler, &options[usize::from(compiler == machine.cc)..]);
        compile(machine, &folder, name, "native");
    }
    link_and_run(machine, &folder, &["callers.o", "native-callees.o"]);
    link_and_run(machine, &folder, &["native-callers.o", "callees.o"]);
}

fn agrees_with_cranelift(signatures: &[Signature]) {
    STOCK.into_iter().for_each(|machine| agrees_with_cranelift_on(machine, signatures));
}

fn agrees_with_cranelift_on(machine: Machine, signatures: &[Signature]) {
    if !machine.is_available() {
        return;
    }
    let folder = folder_with_both_sides(machine, signatures);
    for engine in ["native", "stock"] {
        compile(machine, &folder, "callers", engine);
        compile(machine, &folder, "callees", engine);
    }
    link_and_run(machine, &folder, &["stock-callers.o", "native-callees.o"]);
    link_and_run(machine, &folder, &["native-callers.o", "stock-callees.o"]);
}

const SYSTEM_V: [&str; 10] =
    ["i128", "f16", "f128", "f32x2", "f16x8", "f32x8", "i8x32", "f32x16", STRUCTS[0], STRUCTS[1]];

#[test]
fn system_v_agrees_with_clang() {
    agrees_with_c(X86_64, "clang-22", &signatures("system_v", &SYSTEM_V, 1));
}

#[test]
fn system_v_agrees_with_the_system_c_compiler() {
    agrees_with_c(X86_64, "cc", &signatures("system_v", &SYSTEM_V, 1));
}

#[test]
fn aapcs64_agrees_with_clang() {
    let types = ["i128", "f16", "f128", "f32x2", "f16x4", "i8x8", "f16x8", "f32x8", "f32x16"];
    for machine in [AARCH64, AARCH64_FP16] {
        agrees_with_c(machine, "clang-22", &signatures("system_v", &types, 1));
    }
}

/// Many narrow floats leave many gaps to fill.
#[test]
fn aapcs_vfp_agrees_with_clang() {
    let types = ["f16", "f32", "f32", "f32x2", "f16x4", "i8x8", "f16x8"];
    for machine in [ARMV7, ARMV7_FP16] {
        agrees_with_c(machine, "clang-22", &signatures("system_v", &types, 1));
    }
}

#[test]
fn elfv2_agrees_with_gcc_and_clang() {
    let types = ["i128", "f128", "f32", "f64", "i32x4", "f16x8"];
    for (machine, compiler) in [(POWER8, POWER8.cc), (POWER9, POWER9.cc), (POWER9, "clang-22")] {
        agrees_with_c(machine, compiler, &signatures("system_v", &types, 1));
    }
}

/// The ABI has no vectors, and the two compilers differ on them.
#[test]
fn sparc_v9_agrees_with_gcc_and_clang() {
    let types = ["i8", "i16", "i32", "i64", "i128", "f16", "f32", "f32", "f64", "f128"];
    for compiler in [SPARC64.cc, "clang-22"] {
        agrees_with_c(SPARC64, compiler, &signatures_of("system_v", &types, 1));
    }
}

/// C reads each as a `long`, since these ABIs let it rely on all 64 bits, in a register or on the stack.
#[test]
fn extended_values_fill_their_slots() {
    let types = ["i8 sext", "i8 uext", "i16 sext", "i16 uext", "i32 sext", "i32 uext"].repeat(2).join(", ");
    let clif = format!(
        "function %pass(i64) -> i32 sext {{
            fn0 = %show({types})
        block0(v0: i64):
            v1 = ireduce.i8 v0
            v2 = ireduce.i16 v0
            v3 = ireduce.i32 v0
            call fn0(v1, v1, v2, v2, v3, v3, v1, v1, v2, v2, v3, v3)
            return v3
        }}"
    );
    let list = |prefix: &str| (0..12).map(|n| format!("{prefix}x{n}")).collect::<Vec<_>>().join(", ");
    let (parameters, arguments, format) = (list("long "), list(""), "%ld ".repeat(12));
    let c = format!(
        "#include <stdio.h>
        long pass(long);
        void show({parameters}) {{ printf(\"{format}\", {arguments}); }}
        int main(void) {{ printf(\"%ld\", pass(0x5fffffffe)); }}"
    );
    for machine in [POWER8, SPARC64].into_iter().filter(|machine| machine.is_available()) {
        let folder = Folder::with(&[("a.clif", &clif), ("main.c", &c)]);
        compile(machine, &folder, "a", "native");
        folder.quietly(machine.cc, &["main.c", "native-a.o", "-o", "main"]);
        assert_eq!(machine.run(&folder), "-2 254 -2 65534 -2 4294967294 ".repeat(2) + "-2");
    }
}

#[test]
fn windows_fastcall_agrees_with_clang() {
    agrees_with_c(X86_64, "clang-22", &signatures("windows_fastcall", &["f32x8"], 1));
}

#[test]
fn system_v_agrees_with_cranelift() {
    agrees_with_cranelift_on(X86_64, &signatures("system_v", &["f16", "f128", STRUCTS[0]], 12));
    agrees_with_cranelift_on(AARCH64, &signatures("system_v", &["f16", "f128"], 12));
}

#[test]
fn fast_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("fast", &["i128", "f16", "f128"], 12));
}

#[test]
fn tail_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("tail", &["i128", "f16", "f128"], 30));
}

#[test]
fn windows_fastcall_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("windows_fastcall", &["i128", "f16", "f128"], 6));
}

#[test]
fn preserve_all_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("preserve_all", &["i128", "f16", "f128"], 0));
}

#[test]
fn tail_calls_grow_and_shrink_the_arguments_between_engines() {
    STOCK.into_iter().for_each(tail_calls_between_engines);
}

/// The function in the middle takes the arguments of the callee and some more, or only a few of them.
fn tail_calls_between_engines(machine: Machine) {
    if !machine.is_available() {
        return;
    }
    let mut outer = signatures("tail", &["i128"], 20);
    let (mut middles, mut callees) = (String::new(), String::new());
    for (index, (outer, mut inner)) in outer.iter_mut().zip(signatures("tail", &["i128"], 20)).enumerate() {
        let shorter = if index % 2 == 0 { &mut *outer } else { &mut inner };
        let dropped = shorter.parameters.split_off(shorter.parameters.len() / 4);
        let fix = if index % 2 == 0 { loads(&dropped) } else { stores(&dropped) };
        let (header, arguments) = (block_header(&outer.parameters), names(&inner.parameters));
        let declared = format!("{GLOBALS}fn0 = %inner{index}{}\n", inner.clif());
        let body = format!("{declared}{header}{BUFFERS}{fix}return_call fn0({arguments})\n");
        middles += &format!("function %callee{index}{} {{\n{body}}}\n", outer.clif());
        callees += &clif_callee(&format!("inner{index}"), &inner);
    }
    let folder = Folder::with(&[
        ("main.c", &c_main(&signatures("tail", &["i128"], 20))),
        ("ends.clif", &machine.clif(&(each(&outer, clif_caller) + &callees))),
        ("middles.clif", &machine.clif(&middles)),
    ]);
    folder.quietly(machine.cc, &["-c", "main.c"]);
    for engine in ["native", "stock"] {
        compile(machine, &folder, "ends", engine);
        compile(machine, &folder, "middles", engine);
    }
    link_and_run(machine, &folder, &["stock-ends.o", "native-middles.o"]);
    link_and_run(machine, &folder, &["native-ends.o", "stock-middles.o"]);
}

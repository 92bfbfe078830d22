//! Calls to and from code that GCC and Clang compile.

use eyot_harness::testing::has_program;

use super::c::{c_callee, c_caller, c_main, c_prelude};
use super::clif::{clif_callee, clif_caller};
use super::signature::{STRUCTS, Signature, at_every_position, signatures, signatures_of, without_ballast};
use super::{WASM_TARGETS, compile, each, folder_with_both_sides, has_wasm_tools, link_and_run, run_as_wasm};
use crate::Folder;
use crate::machine::{
    AARCH64, AARCH64_FP16, ARMV7, ARMV7_FP16, Machine, POWER8, POWER9, RISCV64, RISCV64_EXTENDED, S390X,
    SPARC64, X86_64, X86_64_BASELINE,
};

pub fn compile_c(machine: Machine, compiler: &str, folder: &Folder, name: &str, source: &str) {
    let (file, triple) = (format!("{name}.c"), format!("--target={}", machine.triple));
    std::fs::write(folder.path(&file), source).unwrap();
    let mut options = vec![&triple, "-O1", machine.cpu_flag, "-fPIC", "-Wno-psabi", "-c", &file];
    options.extend((machine.triple == POWER8.triple).then_some("-mfloat128"));
    folder.quietly(compiler, &options[usize::from(compiler == machine.cc)..]);
}

fn agrees_with_c(machine: Machine, compiler: &str, signatures: &[Signature]) {
    engines_agree_with_c(&[(machine, "native")], compiler, signatures);
}

/// All `engines` must share one C ABI. A variadic function is tested only as a C callee, as CLIF cannot define one.
pub fn engines_agree_with_c(engines: &[(Machine, &str)], compiler: &str, signatures: &[Signature]) {
    let (machine, is_variadic) = (engines[0].0, signatures[0].named.is_some());
    if !machine.is_available() || !has_program(compiler) {
        return;
    }
    let (folder, prelude) = (folder_with_both_sides(machine, signatures), c_prelude(signatures));
    let sides = [
        ("callers", "callees", each(signatures, c_callee)),
        ("callees", "callers", each(signatures, c_caller)),
    ];
    for (in_clif, in_c, source) in &sides[..if is_variadic { 1 } else { 2 }] {
        compile_c(machine, compiler, &folder, in_c, &format!("{prelude}{source}"));
        for &(machine, engine) in engines {
            compile(machine, &folder, in_clif, engine);
            link_and_run(machine, &folder, &[&format!("{in_c}.o"), &format!("{engine}-{in_clif}.o")]);
        }
    }
}

const SYSTEM_V: [&str; 9] = ["i128", "f16", "f128", "i8x4", "f32x2", "f16x8", "f32x8", "i8x32", "sarg(40)"];
pub const SCALARS: [&str; 8] = ["i8", "i16", "i32", "i64", "i128", "f32", "f64", "f128"];
pub const VECTORS: [&str; 8] = ["i8x2", "i16x2", "f32x2", "i8x8", "i32x4", "f64x2", "f32x8", "i64x8"];

#[test]
fn system_v_agrees_with_clang() {
    agrees_with_c(X86_64, "clang-22", &signatures("system_v", &SYSTEM_V, 1));
}

/// The convention `fast` makes no `try_call`, which Node may lack. Clang passes a struct of one field as that field, so
/// the smallest structs are left out.
#[test]
fn wasm_agrees_with_clang() {
    if !has_wasm_tools() {
        return;
    }
    let signatures = without_ballast("fast", &[&SCALARS[..], &VECTORS, &STRUCTS[6..]].concat());
    let callees = each(&signatures, |index, signature| clif_callee(&format!("callee{index}"), signature));
    let sides = [
        (each(&signatures, clif_caller), each(&signatures, c_callee)),
        (callees, each(&signatures, c_caller)),
    ];
    for (target, (clif, c)) in
        WASM_TARGETS.iter().flat_map(|target| sides.iter().map(move |side| (target, side)))
    {
        assert_eq!(
            run_as_wasm(target, clif, &[&c_main(&signatures), &c_prelude(&signatures), c]),
            "done\n",
            "{target}"
        );
    }
}

/// Signatures of the `types` that a machine's GCC supports, plus its hard cases at every argument position.
pub fn assorted(
    types: &[&[&'static str]],
    after_integers: &[&'static str],
    after_floats: &[&'static str],
) -> Vec<Signature> {
    let placed = [at_every_position("i64", after_integers), at_every_position("f64", after_floats)];
    without_ballast("system_v", &types.concat()).into_iter().chain(placed.into_iter().flatten()).collect()
}

/// On x86-64 an `sarg` is always on the stack, which matches C only for structs of more than 16 bytes.
fn assorted_for_x86_64() -> Vec<Signature> {
    assorted(&[&SCALARS, &VECTORS, &["i128", "f16", "f16x2", "i128x2"], &STRUCTS[9..]], &["i128"], &[])
}

#[test]
fn x86_64_agrees_with_gcc() {
    agrees_with_c(X86_64, X86_64.cc, &assorted_for_x86_64());
}

/// The two flags are turned off, as they are in Cranelift's own defaults.
#[test]
fn stock_x86_64_agrees_with_gcc() {
    let target =
        "x86_64 enable_llvm_abi_extensions=false enable_multi_ret_implicit_sret=false opt_level=speed";
    let engines = [(X86_64_BASELINE, "stock"), (Machine { target, ..X86_64_BASELINE }, "legalized")];
    engines_agree_with_c(&engines, X86_64.cc, &assorted_for_x86_64());
}

#[test]
fn aarch64_agrees_with_gcc_on_both_engines() {
    let signatures = assorted(&[&SCALARS, &VECTORS, &STRUCTS], &["i128", "sarg(12)"], &[]);
    engines_agree_with_c(&[(AARCH64, "native"), (AARCH64, "stock")], AARCH64.cc, &signatures);
}

/// Once a float has gone on the stack, a struct may no longer be split between registers and the stack.
#[test]
fn armv7_agrees_with_gcc() {
    let signatures =
        assorted(&[&SCALARS[..4], &SCALARS[5..7], &VECTORS, &STRUCTS], &[], &["sarg(17)", "f32x8"]);
    agrees_with_c(ARMV7, ARMV7.cc, &signatures);
}

#[test]
fn power_agrees_with_gcc() {
    agrees_with_c(POWER8, POWER8.cc, &assorted(&[&SCALARS, &VECTORS, &STRUCTS], &["sarg(17)"], &[]));
}

#[test]
fn sparc_agrees_with_gcc() {
    agrees_with_c(SPARC64, SPARC64.cc, &assorted(&[&SCALARS, &VECTORS, &STRUCTS], &["sarg(12)"], &[]));
}

#[test]
fn riscv64_agrees_with_gcc_and_clang() {
    let with_vectors = Machine { target: "riscv64 has_v has_zfh has_zvfh opt_level=speed", ..RISCV64 };
    let engines =
        [(RISCV64, "native"), (RISCV64_EXTENDED, "native"), (RISCV64, "stock"), (with_vectors, "legalized")];
    let signatures = assorted(&[&SCALARS, &VECTORS, &STRUCTS], &["i128", "sarg(12)"], &["f32"]);
    engines_agree_with_c(&engines, RISCV64.cc, &signatures);
    let signatures = without_ballast("system_v", &["i32", "f16", "f16", "f32", "f64", "f128", "f16x4"]);
    engines_agree_with_c(&engines[..3], "clang-22", &signatures);
}

#[test]
fn s390x_agrees_with_gcc() {
    let target = "s390x enable_multi_ret_implicit_sret=false opt_level=speed";
    let mut signatures = assorted(&[&SCALARS, &VECTORS, &STRUCTS], &["i128"], &[]);
    signatures.extend(at_every_position("i32x4", &["i16x2", "f32x2"]));
    engines_agree_with_c(
        &[(S390X, "stock"), (Machine { target, ..S390X }, "legalized")],
        S390X.cc,
        &signatures,
    );
}

fn variadic(convention: &'static str, types: &[&'static str]) -> Vec<Signature> {
    let signatures = without_ballast(convention, &[&["i32", "i64", "f64", "f64"], types].concat());
    let with_arguments = signatures.into_iter().filter(|signature| !signature.parameters.is_empty());
    with_arguments.map(|signature| Signature { named: Some(1), ..signature }).collect()
}

#[test]
fn one_signature_calls_a_variadic_function() {
    let types = ["i128", "f128", "i32x4", "sarg(40)", "sarg(12)"];
    agrees_with_c(X86_64, X86_64.cc, &variadic("system_v", &types[..4]));
    agrees_with_c(X86_64, "clang-22", &variadic("windows_fastcall", &["sarg(4)", "sarg(12)"]));
    agrees_with_c(POWER8, POWER8.cc, &variadic("system_v", &types));
    agrees_with_c(SPARC64, SPARC64.cc, &variadic("system_v", &types));
    engines_agree_with_c(
        &[(AARCH64, "native"), (AARCH64, "stock")],
        AARCH64.cc,
        &variadic("system_v", &types),
    );
    engines_agree_with_c(&[(S390X, "stock")], S390X.cc, &variadic("system_v", &["i128", "f128", "sarg(12)"]));
}

/// On these ABIs, variadic and fixed-parameter calls pass a double differently, so the front end passes its bits.
#[test]
fn armv7_and_riscv64_print_a_double_given_as_an_integer() {
    let clif = "function %show(iptr, f64) {
            fn0 = %printf(iptr, i64, i32, i64) -> i32
        block0(v0: iptr, v1: f64):
            v2 = bitcast.i64 v1
            v3 = iconst.i32 -7
            v4 = call fn0(v0, v2, v3, v2)
            return
        }";
    let c = "void show(const char *, double); int main(void) { show(\"%g %d %g\", 2.5); }";
    for (machine, engine) in [(ARMV7, "native"), (RISCV64, "native"), (RISCV64, "stock")]
        .into_iter()
        .filter(|it| it.0.is_available())
    {
        let folder = Folder::with(&[("a.clif", &machine.clif(clif)), ("main.c", c)]);
        compile(machine, &folder, "a", engine);
        folder.quietly(machine.cc, &["main.c", &format!("{engine}-a.o"), "-o", "main"]);
        assert_eq!(machine.run(&folder), "2.5 -7 2.5");
    }
}

#[test]
fn aapcs64_agrees_with_clang() {
    let types = ["i128", "f16", "f128", "f32x2", "f16x4", "i8x8", "f16x8", "f32x8", "f32x16"];
    for machine in [AARCH64, AARCH64_FP16] {
        agrees_with_c(machine, "clang-22", &signatures("system_v", &types, 1));
    }
}

/// Many narrow floats leave many gaps in the VFP registers to back-fill.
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

/// Vectors are left out, since GCC and Clang pass them differently.
#[test]
fn sparc_v9_agrees_with_gcc_and_clang() {
    let types = ["i8", "i16", "i32", "i64", "i128", "f16", "f32", "f32", "f64", "f128"];
    for compiler in [SPARC64.cc, "clang-22"] {
        agrees_with_c(SPARC64, compiler, &signatures_of("system_v", &types, 1));
    }
}

/// C reads each value as a `long`, since these ABIs let it rely on all 64 bits, in a register or on the stack.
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

/// On RISC-V, C compares whole registers, so a wrong extension shows.
#[test]
fn riscv64_extends_the_sign_of_every_i32() {
    let clif = "function %pass(i64) -> i32 uext {
            fn0 = %both_are_large(i32, i32 uext)
        block0(v0: i64):
            v1 = ireduce.i32 v0
            call fn0(v1, v1)
            return v1
        }";
    let c = "#include <stdio.h>
        unsigned pass(long);
        void both_are_large(int x, unsigned y) { printf(\"%d %d \", x == -2, y == 0xfffffffe); }
        int main(void) { printf(\"%d\", pass(0x5fffffffe) == 0xfffffffe); }";
    for engine in ["native", "stock"].into_iter().filter(|_| RISCV64.is_available()) {
        let folder = Folder::with(&[("a.clif", clif), ("main.c", c)]);
        compile(RISCV64, &folder, "a", engine);
        folder.quietly(RISCV64.cc, &["-O1", "main.c", &format!("{engine}-a.o"), "-o", "main"]);
        assert_eq!(RISCV64.run(&folder), "1 1 1");
    }
}

#[test]
fn windows_fastcall_agrees_with_clang() {
    agrees_with_c(
        X86_64,
        "clang-22",
        &signatures(
            "windows_fastcall",
            &["i128", "f128", "f32x2", "f32x8", "sarg(2)", "sarg(3)", "sarg(8)"],
            1,
        ),
    );
}

//! Calls with `%eyot_variadic` to functions that GCC and Clang compile, which take their arguments with `va_arg`.

use super::c::{c_callee, c_main, c_prelude};
use super::clif::clif_caller;
use super::signature::{STRUCTS, Signature, at_every_position, signatures_of, without_ballast};
use super::with_c::{SCALARS, VECTORS, compile_c, engines_agree_with_c};
use super::with_clang_elsewhere::{ORDINARY, signatures_agree};
use super::{WASM_TARGETS, compile, each, folder_with_both_sides, has_wasm_tools, link_and_run, run_as_wasm};
use crate::Folder;
use crate::machine::{AARCH64, ARMV7, Machine, POWER8, RISCV64, S390X, SPARC64, X86_64, X86_64_BASELINE};
use crate::platforms::{APPLE_ARM, APPLE_X64, MSVC_ARM, MSVC_X64, Platform};

/// Names a few of the parameters, or enough to fill the registers. The others get the types that C promotes them to.
fn marked(signatures: impl IntoIterator<Item = Signature>) -> Vec<Signature> {
    let mark = |(index, mut signature): (usize, Signature)| {
        let count = signature.parameters.len();
        let named = if index % 5 == 4 { count - count / 3 } else { count.min(1 + index % 4) };
        for (ty, _) in &mut signature.parameters[named..] {
            *ty = match *ty {
                "i8" | "i16" => "i32",
                "f32" => "f64",
                other => other,
            };
        }
        Signature { named: Some(named), is_marked: true, ..signature }
    };
    signatures.into_iter().filter(|it| !it.parameters.is_empty()).enumerate().map(mark).collect()
}

/// Random lists of `types`, and each of the `hard_cases` at every position.
fn assorted(types: &[&[&'static str]], hard_cases: &[&'static str]) -> Vec<Signature> {
    marked(
        without_ballast("system_v", &types.concat()).into_iter().chain(at_every_position("i64", hard_cases)),
    )
}

#[test]
fn x86_64() {
    let signatures = assorted(&[&SCALARS, &VECTORS, &["f16", "i128x2"], &STRUCTS[9..]], &["i128"]);
    engines_agree_with_c(&[(X86_64, "native")], X86_64.cc, &signatures);
    let target = "x86_64 enable_llvm_abi_extensions=false opt_level=speed";
    let engines = [(X86_64_BASELINE, "stock"), (Machine { target, ..X86_64_BASELINE }, "legalized")];
    let signatures = assorted(&[&SCALARS, &VECTORS[..6], &["f16"], &STRUCTS[9..]], &["i128"]);
    engines_agree_with_c(&engines, X86_64.cc, &signatures);
}

/// Today's C compilers only test AL for zero, so each callee starts with a check of its exact value. The ballast puts
/// the register allocator under pressure.
#[test]
fn stock_x86_64_counts_the_vector_registers() {
    if !X86_64.is_available() {
        return;
    }
    let signatures =
        marked(signatures_of("system_v", &["i8", "i64", "i64", "i128", "f64", "f32x4", "sarg(40)"], 1));
    let checked = |index: usize, signature: &Signature| {
        let count = signature.parameters.iter().filter(|(ty, _)| ty.starts_with('f')).count().min(8);
        let check = format!(".globl callee{index}; callee{index}: cmp ${count}, %al; je checked{index}; ud2");
        format!("asm(\".text; {check}\");\n{}", c_callee(index, signature).replace("callee", "checked"))
    };
    let folder = folder_with_both_sides(X86_64, &signatures);
    compile_c(X86_64, X86_64.cc, &folder, "callees", &(c_prelude(&signatures) + &each(&signatures, checked)));
    let near = folder.read("callers.clif").replace("= %callee", "= colocated %callee");
    std::fs::write(folder.path("near.clif"), near.replace("= (i8,", "= (i8 sext,")).unwrap();
    for (name, target) in
        [("callers", "x86_64"), ("callers", "x86_64 opt_level=speed"), ("near", "x86_64 opt_level=speed")]
    {
        compile(Machine { target, ..X86_64 }, &folder, name, "stock");
        link_and_run(X86_64, &folder, &["callees.o", &format!("stock-{name}.o")]);
    }
    let listing = folder.quietly("eyot", &["compile", "callers.clif", "--target", "x86_64", "--emit", "asm"]);
    let after_count = listing.split("cmpxchg").skip(1).map(|rest| rest.lines().nth(1).unwrap());
    assert_eq!(after_count.filter(|line| line.contains("call ")).count(), signatures.len());
}

#[test]
fn stock_x86_64_keeps_the_count_until_a_try_call() {
    let c = r#"int printf(const char *, ...);
        asm(".text; .globl al; al: movzbl %al, %eax; ret");
        long with_block_arguments(long, double), with_context(long, double), before_a_loop(long, double);
        int main(void) { printf("%ld %ld %ld", with_block_arguments(3, 0), with_context(3, 0), before_a_loop(3, 0)); }"#;
    let folder = Folder::with(&[("a.clif", include_str!("moved_code.clif")), ("main.c", c)]);
    for engine in ["stock", "legalized"].into_iter().filter(|_| X86_64.is_available()) {
        compile(Machine { target: "x86_64 opt_level=speed", ..X86_64 }, &folder, "a", engine);
        folder.quietly(X86_64.cc, &["main.c", &format!("{engine}-a.o"), "-o", "main"]);
        assert_eq!(X86_64.run(&folder), "1 1 1", "{engine}");
    }
}

#[test]
fn aarch64() {
    let signatures = assorted(&[&SCALARS, &VECTORS, &["f16"], &STRUCTS], &[]);
    engines_agree_with_c(&[(AARCH64, "native"), (AARCH64, "stock")], AARCH64.cc, &signatures);
}

#[test]
fn armv7() {
    let signatures = assorted(&[&SCALARS[..4], &SCALARS[5..7], &VECTORS, &STRUCTS], &[]);
    engines_agree_with_c(&[(ARMV7, "native")], ARMV7.cc, &signatures);
}

#[test]
fn power_and_sparc() {
    for machine in [POWER8, SPARC64] {
        engines_agree_with_c(
            &[(machine, "native")],
            machine.cc,
            &assorted(&[&SCALARS, &VECTORS, &STRUCTS], &[]),
        );
    }
}

#[test]
fn riscv64_and_s390x() {
    for (machine, hard_cases) in [(RISCV64, &["f128", "i32x4", "sarg(12)"][..]), (S390X, &[])] {
        let signatures = assorted(&[&SCALARS, &VECTORS, &STRUCTS], hard_cases);
        let engines = ["native", "stock", "legalized"].map(|engine| (machine, engine));
        engines_agree_with_c(&engines[usize::from(machine == S390X)..], machine.cc, &signatures);
    }
}

#[test]
fn apple_aarch64() {
    signatures_agree(APPLE_ARM, &["native", "stock"], assorted(&[ORDINARY, &VECTORS, &STRUCTS], &["i8"]));
}

/// Clang passes a `_Float16` as a double here, and nowhere else.
#[test]
fn apple_aarch64_promotes_f16() {
    let clif = "function %pass() -> f16 {
            fn0 = %second(i32) -> f16
            fn1 = %eyot_variadic(f16, f16)
        block0:
            v0 = iconst.i32 0
            v1 = f16const 0x1.0p0
            v2 = f16const 0x1.8p1
            call fn1(v1, v2)
            v3 = call fn0(v0)
            return v3
        }";
    let c = r#"#include <stdarg.h>
        int puts(const char *);
        _Float16 pass(void);
        _Float16 second(int named, ...) {
            va_list list;
            va_start(list, named);
            va_arg(list, _Float16);
            return va_arg(list, _Float16);
        }
        int main(void) { return puts(pass() == 3 ? "three" : "other"), 0; }"#;
    if APPLE_ARM.is_available() {
        let folder = Folder::with(&[("a.clif", clif)]);
        APPLE_ARM.compile_c(&folder, "main", c);
        folder.quietly("eyot", &["compile", "a.clif", "--target", APPLE_ARM.target, "-o", "a.o"]);
        assert_eq!(APPLE_ARM.link_and_run(&folder, &["main.o", "a.o"]), "three\n");
    }
}

#[test]
fn windows_aarch64() {
    let signatures = assorted(&[ORDINARY, &VECTORS, &STRUCTS], &["i128", "sarg(12)"]);
    signatures_agree(MSVC_ARM, &["native", "stock"], signatures);
}

#[test]
fn apple_x86_64() {
    let mut signatures = assorted(&[ORDINARY, &VECTORS, &STRUCTS[9..]], &["i128"]);
    signatures.retain(|it| it.parameters[..it.named.unwrap()].iter().all(|&(ty, _)| ty != "f32x8"));
    signatures_agree(APPLE_X64, &["native"], signatures);
    let baseline = Platform { target: "x86_64-apple-darwin", clang: &APPLE_X64.clang[..1], ..APPLE_X64 };
    signatures_agree(baseline, &["stock"], assorted(&[ORDINARY, &VECTORS[..7], &STRUCTS[9..]], &["i128"]));
}

#[test]
fn windows_x86_64() {
    signatures_agree(MSVC_X64, &["native"], assorted(&[ORDINARY, &VECTORS, &["f16"], &STRUCTS], &[]));
    let baseline = Platform { target: "x86_64-pc-windows-msvc", clang: &MSVC_X64.clang[..1], ..MSVC_X64 };
    signatures_agree(baseline, &["stock"], assorted(&[ORDINARY, &VECTORS[..6], &["f16"], &STRUCTS], &[]));
}

/// The convention `fast` makes no `try_call`, which Node may lack.
#[test]
fn wasm() {
    if has_wasm_tools() {
        let all = assorted(&[&SCALARS, &VECTORS[2..], &STRUCTS[6..]], &[]).into_iter();
        let signatures = Vec::from_iter(all.map(|it| Signature { convention: "fast", ..it }));
        let callees = c_prelude(&signatures) + &each(&signatures, c_callee);
        for target in WASM_TARGETS {
            assert_eq!(
                run_as_wasm(target, &each(&signatures, clif_caller), &[&c_main(&signatures), &callees]),
                "done\n",
                "{target}"
            );
        }
    }
}

#[test]
fn misuse_is_an_error_with_its_place() {
    let refuses = |target: &str, marker: &str, body: &str, message: &str| {
        let text = format!(
            "function %f(i8, f32x8, i64, i32) tail {{
                sig0 = {marker}
                fn0 = %eyot_variadic sig0
                fn1 = %g()
                fn2 = %h() tail
                fn3 = %Memset()
                fn4 = %wide(f32x8)
                fn5 = %many() -> i64, i64, i64
            block0(v0: i8, v1: f32x8, v2: i64, v3: i32):
                {body}
                return
            }}"
        );
        let folder = Folder::with(&[("a.clif", &text)]);
        let output = folder.eyot(&["compile", "a.clif", "--target", target, "-o", "a.o"]);
        assert!(output.code == 1 && output.stderr.contains(message), "{target}: {text}\n{}", output.stderr);
    };
    let unfollowed = "10: in %f, at `call fn0()`: %eyot_variadic must be followed in its block";
    for (marker, body, message) in [
        ("()", "call fn0()", unfollowed),
        ("()", "call fn0()\ncall fn0()\ncall fn1()", unfollowed),
        ("()", "call fn0()\njump block1\nblock1:\ncall fn1()", unfollowed),
        ("() -> i8", "v4 = call fn0()\ncall fn1()", "`v4 = call fn0()`: %eyot_variadic has no results"),
        ("()", "v4 = func_addr.i64 fn0", "is used with `call`, and not with `func_addr`"),
        ("()", "try_call fn0(), sig0, block1, []\nblock1:", "and not with `try_call`"),
        ("(i8)", "call fn0(v0)\ncall fn1()", "`call fn0(v0)`: an unnamed i8 is promoted to `int`"),
        ("(i64 vmctx)", "call fn0(v2)\ncall fn1()", "an unnamed argument cannot be `vmctx`"),
        (
            "(i32 sarg(8))",
            "call fn0(v3)\ncall fn1()",
            "`call fn0(v3)`: an `sret` or `sarg` parameter is an address",
        ),
        ("()", "call fn0()\ncall fn2()", "`call fn2()`: a variadic call needs the target's C convention"),
        (
            "()",
            "call fn0()\ncall fn3()",
            "`call fn3()`: this call follows %eyot_variadic, but %Memset is not",
        ),
        (
            "()",
            "call fn0()\nreturn_call fn2()\nblock1:",
            "`return_call fn2()`: a variadic call cannot be a tail",
        ),
    ] {
        refuses("aarch64", marker, body, message);
    }
    let (call, no_c) = ("call fn0()\ncall fn1()", "`call fn1()`: this target has no C ABI");
    ["pulley64", "nvptx64", "amdgcn"].into_iter().for_each(|target| refuses(target, "()", call, no_c));
    refuses(
        "x86_64",
        "(f32x8)",
        "call fn0(v1)\ncall fn1()",
        "`call fn1()`: Cranelift cannot align the stack",
    );
    refuses("x86_64 regalloc_algorithm=single_pass", "()", call, "needs `regalloc_algorithm=backtracking`");
    refuses("x86_64", "()", "call fn0()\nv4, v5, v6 = call fn5()", "needs results that fit in C's");
    refuses(APPLE_X64.target, "()", "call fn0()\ncall fn4(v1)", "cannot take a named f32x8");
    refuses("x86_64 libcall_call_conv=windows_fastcall", "()", call, "needs libcalls to be `system_v`");
    refuses(
        "wasm32",
        "()",
        &format!("{call}\ncall fn1()"),
        "12: in %f, at `call fn1()`: another call to this",
    );
}

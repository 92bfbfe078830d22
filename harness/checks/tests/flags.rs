//! Any flags give code or a clear error, alone and together, on every target. `EYOT_SEED` and `EYOT_CASES` choose the
//! combinations.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use cranelift_codegen::ir::{Function, types};
use cranelift_codegen::isa;
use cranelift_codegen::settings::{self, Setting, SettingKind};
use eyot::internals::{Flags, description, descriptions};
use eyot::{Compiler, ErrorKind, Target};
use eyot_checks::differential::setting;
use eyot_checks::targets;
use eyot_generator::{Dice, cases, random};
use eyot_harness::clif::{Choice, ClifFile};
use eyot_harness::object;
use eyot_harness::testing::note;
use eyot_harness::unit::Unit;
use rayon::prelude::*;

/// The engines, object formats and features that take other paths than each target's first variant.
const FURTHER: &[&str] = &[
    "x86_64 engine=stock",
    "x86_64-apple-darwin haswell",
    "x86_64-pc-windows-msvc",
    "x86_64-pc-windows-msvc haswell",
    "aarch64 sign_return_address",
    "aarch64 sign_return_address engine=stock",
    "aarch64 has_sve sve_bits=256",
    "aarch64-apple-darwin",
    "aarch64-apple-darwin engine=stock",
    "aarch64-pc-windows-msvc",
    "aarch64-pc-windows-msvc engine=stock",
    "riscv64 has_v has_c",
    "riscv64 engine=stock",
    "riscv64 has_v engine=stock",
    "pulley32be",
    "pulley64",
];

static TARGETS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    descriptions().map(|description| &description.variants[0]).chain(FURTHER).copied().collect()
});

/// What flags bear on, and random functions lack. Each is a function of its own, since some targets refuse it.
const FUNCTIONS: &str = "
function %frame(iptr vmctx, i8 sext) -> iptr {
    ss0 = explicit_slot 200000, align = 32
    gv0 = symbol colocated %near+0xfffff
    gv1 = symbol %far-16
    fn0 = %callee(iptr, iptr, iptr, f32 sext)
    fn1 = %FloorF32(f32) -> f32
block0(v0: iptr, v1: i8):
    v2 = stack_addr.iptr ss0+8
    v3 = symbol_value.iptr gv0
    v4 = symbol_value.iptr gv1
    v5 = load.f32 v2+0x7fffffff
    v6 = call fn1(v5)
    call fn0(v2, v3, v4, v6)
    debugtrap
    return v0
}
function %huge_frame() -> iptr {
    ss0 = explicit_slot 0x1000_0000
block0:
    v0 = stack_addr.iptr ss0
    return v0
}
function %limited(iptr vmctx) -> iptr {
    ss0 = explicit_slot 40000
    gv0 = vmctx
    stack_limit = gv0
block0(v0: iptr):
    v1 = stack_addr.iptr ss0
    return v1
}
function %thread_local() -> iptr {
    gv0 = symbol tls %own+0x1_0000_0008
block0:
    v0 = tls_value.iptr gv0
    return v0
}
function %pinned(iptr) -> iptr {
block0(v0: iptr):
    v1 = get_pinned_reg.iptr
    set_pinned_reg v0
    return v1
}
function %whence() -> iptr, iptr, iptr {
block0:
    v0 = get_return_address.iptr
    v1 = get_frame_pointer.iptr
    v2 = get_stack_pointer.iptr
    return v0, v1, v2
}
function %by_value(iptr) {
    fn0 = %takes_struct(iptr sarg(4096))
block0(v0: iptr):
    call fn0(v0)
    return
}
function %preserving(iptr) preserve_all {
    fn0 = %clobbers(iptr)
block0(v0: iptr):
    call fn0(v0)
    return
}
function %host(iptr) {
    fn0 = %pops(iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr, iptr) tail
block0(v0: iptr):
    call fn0(v0, v0, v0, v0, v0, v0, v0, v0, v0, v0, v0, v0, v0, v0, v0, v0, v0)
    return
}
function %switch(i32, f64) -> f64 tail {
    sig0 = (i32, f64) -> f64 tail
    fn0 = %next sig0
block0(v0: i32, v1: f64):
    br_table v0, block1, [block2, block1]
block1:
    return_call fn0(v0, v1)
block2:
    try_call fn0(v0, v1), sig0, block3(ret0), [default: block1]
block3(v2: f64):
    return v2
}";

/// For 32-bit addresses and for 64-bit ones: [`FUNCTIONS`], and each operation on types that some register holds.
static INPUTS: LazyLock<[(ClifFile, Vec<Function>); 2]> = LazyLock::new(|| {
    [types::I32, types::I64].map(|pointer| {
        let listed = ClifFile::parse("flags.clif", &FUNCTIONS.replace("iptr", &pointer.to_string())).unwrap();
        let cases = cases::operations(pointer).into_iter().chain(cases::shapes(pointer));
        let small = cases.filter(|case| case.operands.iter().all(|operand| operand.ty.bits() <= 128));
        (listed, small.flat_map(|case| case.functions).collect())
    })
});

fn spellings(setting: Setting) -> Vec<String> {
    let values: &[&str] = match setting.kind {
        SettingKind::Preset => return vec![setting.name.to_owned()],
        SettingKind::Bool => &["true", "false"],
        SettingKind::Enum => setting.values.expect("an enum has values"),
        // Padding is there to make code huge.
        SettingKind::Num if setting.name.starts_with("bb_padding") => &["0", "1", "2", "9", "255"],
        SettingKind::Num => &["0", "1", "4", "14", "15", "16", "24", "29", "31", "255"],
    };
    values.iter().map(|value| format!("{}={value}", setting.name)).collect()
}

/// The shared flags and the target's own, each with all its values.
fn flags_of(line: &str) -> [Vec<Vec<String>>; 2] {
    let target = Choice::of(line).resolve().unwrap().target;
    let mut own: Vec<Vec<String>> = match description(&target).flags {
        Flags::Cranelift { .. } => {
            isa::lookup(target.triple().clone()).unwrap().iter().map(spellings).collect()
        }
        Flags::Own(flags) => {
            flags.iter().map(|(name, default)| vec![format!("{name}={}", !default)]).collect()
        }
    };
    own.extend(description(&target).added_flags.iter().map(|flag| match flag.words {
        [] => vec![format!("{}=true", flag.name)],
        words => words.iter().map(|&word| word.to_owned()).collect(),
    }));
    [settings::builder().iter().map(spellings).collect(), own]
}

fn is_clear(error: &eyot::Error) -> bool {
    error.kind() != ErrorKind::Internal && !error.to_string().contains("ISLE")
}

/// How many of `functions` compile, or what is wrong with an error.
fn compile(target: &Target, functions: &[Function]) -> Result<usize, String> {
    let mut compiled = 0;
    for function in functions {
        match Unit::compile(&mut Compiler::new(target), function) {
            Ok(unit) => compiled += usize::from(object::write(target, &[unit]).is_ok()),
            // With the verifier off, the library must not be given what the harness has found invalid.
            Err(failure) if !target.flags().enable_verifier() && !failure.message.contains("ISLE") => {}
            Err(_) => match Compiler::new(target).compile(function) {
                Err(error) if !is_clear(&error) => return Err(format!("{}: {error}", function.name)),
                _ => {}
            },
        }
    }
    Ok(compiled)
}

/// Compiles one in `share` of the listed functions, perhaps a random case, and a few operations, for each of the lines that make a target.
fn check(lines: Vec<String>, share: u32) {
    let (filter, share) = (std::env::var("EYOT_TARGET").ok(), setting("EYOT_SHARE", share as usize) as u32);
    let outcomes = lines.par_iter().filter(|line| targets::passes(filter.as_deref(), line)).map(|line| {
        let attempt = || {
            let Ok(named) = Choice::of(line).resolve() else { return Ok(0) };
            let (target, dice) = (&named.target, &mut Dice::named(line));
            let (listed, operations) =
                if target.pointer_type().bits() == 32 { &INPUTS[0] } else { &INPUTS[1] };
            let mut functions = listed.for_target(target).unwrap().functions.clone();
            functions.retain(|_| dice.one_in(share));
            if dice.one_in(share) {
                functions.extend(random::case("random", target.pointer_type(), dice).functions);
            }
            // An ISA flag may bear on any one operation.
            for _ in 0..16 / share {
                functions.push(operations[dice.below(operations.len() as u32) as usize].clone());
            }
            compile(target, &functions)
        };
        let outcome = catch_unwind(AssertUnwindSafe(attempt)).unwrap_or(Err("a panic".to_owned()));
        outcome.inspect_err(|fault| note(format_args!("FAIL [{line}] {fault}")))
    });
    let outcomes: Vec<_> = outcomes.collect();
    let compiled: usize = outcomes.iter().flatten().sum();
    note(format_args!("{compiled} functions compiled under {} sets of flags", outcomes.len()));
    assert!(outcomes.iter().all(Result::is_ok));
    assert!(compiled > 0 || filter.is_some());
}

#[test]
fn what_cranelift_would_panic_on_is_refused_by_name() {
    let late_context = format!("({}i64 vmctx)", "i8, ".repeat(8));
    let far_limit = "gv0 = vmctx\ngv1 = load.i64 notrap aligned gv0\ngv2 = load.i64 notrap aligned gv1+0x100000\nstack_limit = gv2";
    for (line, signature, preamble, expected) in [
        (
            "aarch64-pc-windows-msvc engine=stock",
            "() preserve_all",
            "",
            "`preserve_all` convention on Windows",
        ),
        ("x86_64-pc-windows-msvc", "(i64 sarg(65536)) tail", "", "limits the arguments of `tail`"),
        ("pulley64 big_endian", "()", "", "use pulley64be"),
        ("x86_64", "()", "ss0 = explicit_slot 0x8000_0000", "stack slots take 2147483648 bytes"),
        (
            "riscv64 engine=stock",
            &late_context,
            "gv0 = vmctx\nstack_limit = gv0",
            "make it an earlier parameter",
        ),
        ("aarch64 engine=stock", "(i64 vmctx)", far_limit, "an offset that fits one instruction"),
        ("riscv64 engine=stock", "(i64 vmctx)", far_limit, "an offset that fits one instruction"),
        ("s390x", "(i64 vmctx)", far_limit, "an offset that fits one instruction"),
    ] {
        let types = signature.split(['(', ' ', ',', ')']).filter(|word| matches!(*word, "i8" | "i64"));
        let parameters: Vec<String> =
            types.enumerate().map(|(index, ty)| format!("v{index}: {ty}")).collect();
        let text =
            format!("function %f{signature} {{\n{preamble}\nblock0({}):\nreturn\n}}", parameters.join(", "));
        let function = &ClifFile::parse("refused.clif", &text).unwrap().functions[0];
        let attempt =
            |line: &str| anyhow::Ok(Compiler::new(&Choice::of(line).resolve()?.target).compile(function)?);
        let error = format!("{:#}", attempt(line).expect_err(line));
        assert!(error.contains(expected), "{line}: {error}");
        if error.contains("unwind_info=false") {
            attempt(&format!("{line} unwind_info=false")).expect(line);
        }
    }
}

#[test]
fn each_flag_alone() {
    let lines = TARGETS.iter().flat_map(|line| {
        flags_of(line).into_iter().flatten().flatten().map(move |flag| format!("{line} {flag}"))
    });
    check(lines.collect(), 16);
}

#[test]
fn random_combinations() {
    let first = setting("EYOT_SEED", 0) as u64;
    let lines = (first..first + setting("EYOT_CASES", 400) as u64).map(|seed| {
        let mut dice = Dice::seeded(seed);
        let line = dice.pick(&TARGETS);
        let mut words = vec![line.to_owned()];
        for (flags, most) in flags_of(line).iter().zip([8, 12]).filter(|(flags, _)| !flags.is_empty()) {
            // Presets are most of x86-64's list, and would crowd out its flags.
            let flags: Vec<_> =
                flags.iter().filter(|values| values[0].contains('=') || dice.one_in(12)).collect();
            for _ in 0..dice.below(most) {
                let values = dice.pick(&flags);
                words.push(values[dice.below(values.len() as u32) as usize].clone());
            }
        }
        words.extend(dice.one_in(3).then(|| "enable_probestack".to_owned()));
        words.join(" ")
    });
    check(lines.collect(), 4);
}

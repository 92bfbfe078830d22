//! Calls to and from LLVM IR, with signatures that C lacks and that Rust's own convention uses.

use eyot_harness::testing::has_program;

use super::signature::{Signature, Values, without_ballast};
use super::with_c::SCALARS;
use super::{compile, each, folder_with_both_sides, link_and_run};
use crate::machine::{AARCH64, ARMV7, Machine, POWER8, RISCV64, X86_64};

fn llvm_type(ty: &str) -> &str {
    match ty {
        "f16" => "half",
        "f32" => "float",
        "f64" => "double",
        "f128" => "fp128",
        integer => integer,
    }
}

fn list(values: &Values, separator: &str, write: impl Fn(usize, &str, usize) -> String) -> String {
    let written = values.iter().enumerate().map(|(index, &(ty, at))| write(index, llvm_type(ty), at));
    written.collect::<Vec<_>>().join(separator)
}

fn loads(values: &Values) -> String {
    list(values, "", |_, ty, at| {
        format!("%v{at} = load {ty}, ptr getelementptr (i8, ptr @given, i32 {at})\n")
    })
}

fn stores(values: &Values) -> String {
    list(values, "", |_, ty, at| format!("store {ty} %v{at}, ptr getelementptr (i8, ptr @seen, i32 {at})\n"))
}

/// The type of the results, and the callee with its parameters.
fn head(index: usize, signature: &Signature) -> (String, String) {
    let results = list(&signature.results, ", ", |_, ty, _| ty.to_owned());
    let parameters = list(&signature.parameters, ", ", |_, ty, at| format!("{ty} %v{at}"));
    (format!("{{{results}}}"), format!("@callee{index}({parameters})"))
}

fn caller(index: usize, signature: &Signature) -> String {
    let (returned, callee) = head(index, signature);
    let fields = list(&signature.results, "", |field, _, at| {
        format!("%v{at} = extractvalue {returned} %all, {field}\n")
    });
    let (loads, stores) = (loads(&signature.parameters), stores(&signature.results));
    format!(
        "declare {returned} {callee}
        define void @caller{index}() {{\n{loads}%all = call {returned} {callee}\n{fields}{stores}ret void\n}}\n"
    )
}

fn callee(index: usize, signature: &Signature) -> String {
    let (returned, callee) = head(index, signature);
    let fields = list(&signature.results, "", |field, ty, at| {
        format!("%r{} = insertvalue {returned} %r{field}, {ty} %v{at}, {field}\n", field + 1)
    });
    let body = stores(&signature.parameters) + &loads(&signature.results);
    format!(
        "define {returned} {callee} {{\n{body}%r0 = freeze {returned} poison\n{fields}ret {returned} %r{}\n}}\n",
        signature.results.len()
    )
}

/// Random signatures, then each pair of `paired` as the results, and each 128-bit type after up to nine words.
fn signatures(machine: Machine, paired: &[&'static str]) -> Vec<Signature> {
    let signature = |parameters: &[&'static str], results: &[&'static str]| {
        let mut offsets = (0..).step_by(16);
        let mut place = |types: &[&'static str]| types.iter().copied().zip(&mut offsets).collect();
        let (parameters, results) = (place(parameters), place(results));
        Signature {
            convention: "system_v",
            named: None,
            is_marked: false,
            parameters,
            results,
            ballast: Default::default(),
        }
    };
    let mut all = without_ballast("system_v", &[&SCALARS[..], &["f16"]].concat());
    for &first in paired {
        all.extend(paired.iter().map(|&second| signature(&[], &[first, second])));
    }
    for wide in ["i128", "f128"] {
        for (words, floats) in (0..10).flat_map(|words| [(words, 0), (words, 9)]) {
            let before = [vec!["f64"; floats], vec![machine.pointer; words]].concat();
            all.push(signature(&[&before[..], &[wide, "i32", wide]].concat(), &[wide]));
        }
    }
    all
}

fn agrees_with_llvm(machine: Machine, paired: &[&'static str]) {
    if !machine.is_available() || !has_program("clang-22") {
        return;
    }
    let signatures = signatures(machine, paired);
    let folder = folder_with_both_sides(machine, &signatures);
    let buffers = "@given = external global i8\n@seen = external global i8\n";
    let sides = [("callers", each(&signatures, callee)), ("callees", each(&signatures, caller))];
    for (in_clif, source) in sides {
        std::fs::write(folder.path("other.ll"), format!("{buffers}{source}")).unwrap();
        let triple = format!("--target={}", machine.triple);
        folder.quietly("clang-22", &[&triple, machine.cpu_flag, "-O1", "-fPIC", "-w", "-c", "other.ll"]);
        compile(machine, &folder, in_clif, "native");
        link_and_run(machine, &folder, &["other.o", &format!("native-{in_clif}.o")]);
    }
}

/// Rust returns a pair in registers if it takes at most two words.
const PAIRED: [&str; 6] = ["i8", "i32", "f16", "f32", "i64", "f64"];

#[test]
fn x86_64_agrees_with_llvm() {
    agrees_with_llvm(X86_64, &PAIRED);
}

#[test]
fn aarch64_agrees_with_llvm() {
    agrees_with_llvm(AARCH64, &PAIRED);
}

#[test]
fn armv7_agrees_with_llvm() {
    agrees_with_llvm(ARMV7, &PAIRED[..4]);
}

#[test]
fn power_agrees_with_llvm() {
    agrees_with_llvm(POWER8, &PAIRED);
}

#[test]
fn riscv64_agrees_with_llvm() {
    agrees_with_llvm(RISCV64, &PAIRED);
}

//! Calls between the two engines and C, with generated signatures. `EYOT_SEED` chooses other signatures.
//!
//! A caller reads its arguments from `given`, and a callee writes them to `seen`; results are copied likewise. Both
//! also copy more values than there are registers (the *ballast*), and the caller keeps its own live across the call. C
//! then compares the two buffers.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod c;
mod clif;
mod printf;
mod signature;
mod structs;
mod sve;
mod variadic;
mod with_c;
mod with_clang_elsewhere;
mod with_llvm;

use eyot_harness::testing::has_program;

use self::c::c_main;
use self::clif::{BUFFERS, GLOBALS, block_header, clif_callee, clif_caller, loads, names, stores};
use self::signature::{Signature, signatures};
use crate::Folder;
use crate::machine::{AARCH64, Machine, RISCV64, RISCV64_EXTENDED, STOCK, X86_64};
use crate::wasm64::{HIGH_ADDRESSES, Running};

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

/// Compiles `NAME.clif` to `ENGINE-NAME.o`. The engine `legalized` is the stock one, run on its legalized CLIF.
fn compile(machine: Machine, folder: &Folder, name: &str, engine: &str) {
    let (mut source, object) = (format!("{name}.clif"), format!("{engine}-{name}.o"));
    if engine == "legalized" {
        let legalized = format!("legalized-{source}");
        let options = ["--target", machine.target, "--engine", "stock", "--emit", "clif", "-o", &legalized];
        folder.quietly("eyot", &[&["compile", &source][..], &options].concat());
        source = legalized;
    }
    let engine = engine.replace("legalized", "stock");
    let mut arguments =
        vec!["compile", &source, "--target", machine.target, "--engine", &engine, "-o", &object];
    for flag in ["is_pic", "regalloc_checker", "preserve_frame_pointers"] {
        arguments.extend(["--set", flag]);
    }
    if !machine.target.contains("opt_level") {
        arguments.extend(["--set", "opt_level=none"]);
    }
    folder.quietly("eyot", &arguments);
}

fn link_and_run(machine: Machine, folder: &Folder, objects: &[&str]) {
    folder.quietly(machine.cc, &[&["main.o", "-o", "main"], objects].concat());
    assert_eq!(machine.run(folder), "done\n", "{objects:?}");
}

fn has_wasm_tools() -> bool {
    ["clang-22", "wasm-ld-22", "node"].into_iter().all(has_program)
}

const WASM_TARGETS: [&str; 2] = ["wasm32", "wasm64"];

/// Links CLIF with C that imports only `puts`, runs its `main`, and returns what it prints. Node runs `wasm32`.
fn run_as_wasm(target: &str, clif: &str, sources: &[&str]) -> String {
    let runner = "const text = at => Buffer.from(wasm.memory.buffer, at, 1024).toString().split('\\0')[0];
        const compiled = new WebAssembly.Module(require('fs').readFileSync('out.wasm'));
        const wasm = new WebAssembly.Instance(compiled, { env: { puts: at => console.log(text(at)) } }).exports;
        wasm.main();";
    let folder = Folder::with(&[
        ("a.clif", &clif.replace("iptr", &target.replace("wasm", "i"))),
        ("a.c", &sources.join("\n")),
        ("run.js", runner),
    ]);
    folder.quietly(
        "eyot",
        &["compile", "a.clif", "--target", &format!("{target} relocatable"), "-o", "eyot.o"],
    );
    folder.quietly("clang-22", &["-target", target, "-msimd128", "-O1", "-ffreestanding", "-c", "a.c"]);
    let options = ["--no-entry", "--export=main", "--allow-undefined", "eyot.o", "a.o", "-o", "out.wasm"];
    if target == "wasm32" {
        folder.quietly("wasm-ld-22", &options);
        return folder.quietly("node", &["run.js"]);
    }
    folder.quietly("wasm-ld-22", &[&HIGH_ADDRESSES[..], &options].concat());
    let mut running = Running::start(&std::fs::read(folder.path("out.wasm")).unwrap(), &[]);
    running.call("main", &[0_i32.into(), 0_i64.into()]).unwrap();
    running.0.into_data()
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

#[test]
fn system_v_agrees_with_cranelift() {
    agrees_with_cranelift_on(
        X86_64,
        &signatures("system_v", &["i128", "f16", "f128", "i8x4", "sarg(40)"], 12),
    );
    agrees_with_cranelift_on(AARCH64, &signatures("system_v", &["i128", "f16", "f128", "f32x8"], 12));
}

#[test]
fn fast_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("fast", &["i128", "f16", "f128"], 12));
}

#[test]
fn tail_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("tail", &["i128", "f16", "f128"], 30));
}

/// Wasmtime's trampolines are Cranelift's code. The stock engine has a place of its own for a third `f16` or `f32` result.
#[test]
fn riscv64_agrees_with_cranelift() {
    for (machine, convention) in [(RISCV64, "fast"), (RISCV64_EXTENDED, "tail")] {
        let mut signatures = signatures(convention, &["i128", "f128"], 12);
        signatures.retain(|own| {
            own.results
                .iter()
                .filter(|result| result.0.starts_with('f'))
                .skip(2)
                .all(|result| result.0 != "f32")
        });
        agrees_with_cranelift_on(machine, &signatures);
    }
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

/// Tail-calls through a middle function, which takes either more or fewer arguments than its callee.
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

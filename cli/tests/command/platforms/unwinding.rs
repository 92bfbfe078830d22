//! Frames of every shape can be unwound: the native engine's from each instruction, and the stock engine's from calls.

use std::fs;

use super::*;
use crate::frames::shapes::{self, Chain};

/// This many arguments fill more than a page.
const MANY: u32 = 600;

/// A folder with the chains as `a.o`, and the C program that steps through them.
fn compiled(chains: &[Chain], target: &str, convention: &str, engine: &str) -> (Folder, String) {
    let (clif, list) = shapes::sources(chains, true);
    let clif = X86_64.clif(&clif).replace("system_v", convention);
    let folder = Folder::with(&[("a.clif", &clif), ("chains.h", &list)]);
    let target = format!("{target} opt_level=none enable_verifier=false");
    folder.quietly("eyot", &["compile", "a.clif", "--target", &target, "--engine", engine, "-o", "a.o"]);
    (folder, format!("#define IS_EXACT {}\n{}", u8::from(engine == "native"), include_str!("chains.c")))
}

fn assert_no_problems(output: &str, chains: &[Chain], what: &str) {
    let explain =
        |line: &str| line.parse().map_or(line.to_owned(), |number: usize| format!("{:?}", chains[number]));
    assert!(output == "done\n", "{what}:\n{}", Vec::from_iter(output.lines().map(explain)).join("\n"));
}

fn check(platform: Platform, flags: &str, engine: &str) {
    if !platform.is_available() {
        return;
    }
    let mut chains = shapes::chains(MANY);
    chains.retain(|chain| engine == "native" || !chain.preserves_all());
    let target = format!("{} {flags}", platform.target);
    let (folder, main) = compiled(&chains, &target, platform.convention(), engine);
    platform.compile_c(&folder, "main", &main);
    if platform.uses_wine() {
        folder.quietly(MINGW, &["-shared", &source("stepper.c"), "-o", "stepper.dll"]);
    }
    let output = platform.link_and_run(&folder, &["main.o", "a.o"]);
    assert_no_problems(&output, &chains, &format!("{target} on the {engine} engine"));
    if platform.is_apple() {
        assert_each_function_is_indexed(&folder);
    }
}

/// Apple's unwinder looks a function up in `__unwind_info`, which must point at its FDE.
fn assert_each_function_is_indexed(folder: &Folder) {
    let index = folder.quietly("llvm-objdump-22", &["--macho", "--unwind-info", "main.exe"]);
    let frames = folder.quietly("llvm-dwarfdump-22", &["--eh-frame", "main.exe"]);
    let symbols = folder.quietly("llvm-nm-22", &["main.exe"]);
    let functions = Vec::from_iter(symbols.lines().filter(|line| line.contains(" T _chain")));
    assert!(functions.len() > 50);
    for function in functions {
        let (address, offset) = (function[..16].trim_start_matches('0'), &function[8..16]);
        let frame = frames.lines().find(|line| line.contains(&format!("pc={address}..."))).expect(function);
        let entry = index
            .lines()
            .find(|line| line.contains(&format!("offset=0x{offset}, encoding")))
            .expect(function);
        assert!(entry.ends_with(&frame[2..8]), "{function}: {entry} is not for {frame}");
    }
}

#[test]
fn on_macos() {
    for (platform, engine) in
        [APPLE_ARM, APPLE_X64].into_iter().flat_map(|it| [(it, "native"), (it, "stock")])
    {
        check(platform, "", engine);
    }
    check(APPLE_ARM, "sign_return_address sign_return_address_with_bkey", "native");
}

#[test]
fn on_windows_x86_64() {
    for engine in ["native", "stock"] {
        check(MSVC_X64, "", engine);
    }
}

#[test]
fn on_windows_aarch64() {
    for (flags, engine) in
        [("", "native"), ("", "stock"), ("sign_return_address sign_return_address_all", "native")]
    {
        check(MSVC_ARM, flags, engine);
    }
}

#[test]
fn on_linux_with_signed_return_addresses() {
    let chains = shapes::chains(MANY);
    for flags in ["sign_return_address_all", "sign_return_address_with_bkey use_bti"] {
        if ARM.is_available() {
            let target = format!("aarch64 sign_return_address {flags}");
            let (folder, main) = compiled(&chains, &target, "system_v", "native");
            fs::write(folder.path("main.c"), main).unwrap();
            folder.quietly(ARM.cc, &["main.c", &source("stepper.c"), "a.o", "-o", "main"]);
            assert_no_problems(&ARM.run(&folder), &chains, &target);
        }
    }
}

/// `stepper.c` is not an independent reader of these codes, so LLVM reads them too.
#[test]
fn llvm_reads_each_aarch64_code_as_its_instruction() {
    if !has_program("llvm-readobj-22") {
        return;
    }
    let clif = X86_64.clif(&crate::frames::busy()).replace("3000", "600");
    let folder = Folder::with(&[("a.clif", &clif)]);
    let compile = ["compile", "a.clif", "--target", "aarch64-pc-windows-msvc sign_return_address"];
    let listing = folder.quietly("eyot", &compile);
    folder.quietly("eyot", &[&compile[..], &["-o", "a.o"]].concat());
    let decoded = folder.quietly("llvm-readobj-22", &["--unwind", "a.o"]);
    let codes = Vec::from_iter(decoded.lines().filter_map(|line| Some(line.split_once("; ")?.1)));
    let [prologue, epilogue, []] = Vec::from_iter(codes.split(|&code| code == "end"))[..] else {
        panic!("{decoded}")
    };

    let listing = listing.replace("add x29, sp, #0", "mov fp, sp");
    let instructions = Vec::from_iter(listing.split_once("\"busy\":\n").unwrap().1.lines().map(str::trim));
    let (anchor, saves) = prologue.split_first().unwrap();
    assert_eq!((*anchor, saves.len()), ("add fp, sp, #144", 12));
    assert!(saves.iter().rev().eq(&instructions[..saves.len()]), "{decoded}{listing}");
    let last = instructions.iter().position(|&instruction| instruction == "ret").unwrap();
    assert_eq!(epilogue, &instructions[last - 11..last]);
}

/// An entry of the function table covers less than 1 MiB, and has a limited number of epilogues.
#[test]
fn a_huge_aarch64_function_is_unwound_in_fragments() {
    if !MSVC_ARM.is_available() {
        return;
    }
    let step = |n: u32| {
        format!(
            "block{n}:\nv{0} = load.i64 v0+16\nbrif v{0}, block{1}, block{2}\nblock{2}:\nreturn v3\n",
            n + 9,
            n + 1,
            n + 500
        )
    };
    let clif = format!(
        "function %huge(i64, i64) -> i64 {{\nfn0 = colocated %callee(i64, i64) -> i64
        block999(v0: i64, v1: i64):\nv2 = call fn0(v0, v1)\nv3 = iadd v1, v2\njump block0
        {}block80:\nreturn v3\n}}
        function %past() {{\nblock0:\nreturn\n}}",
        (0..80).map(step).collect::<String>()
    );
    let list = "enum { ARGUMENT = 5, KEPT = 77, CHAINS = 1, IS_EXACT = 1 }; function huge, past;
        static const struct chain chains[] = {{huge, 0, 10}, {past}};";
    let folder = Folder::with(&[("a.clif", &clif), ("chains.h", list)]);
    let target = "aarch64-pc-windows-msvc opt_level=none bb_padding_log2_minus_one=14";
    folder.quietly("eyot", &["compile", "a.clif", "--target", target, "-o", "a.o"]);
    assert!(folder.quietly("llvm-readobj-22", &["--unwind", "a.o"]).matches("RuntimeFunction").count() > 3);
    MSVC_ARM.compile_c(&folder, "main", include_str!("chains.c"));
    assert_eq!(MSVC_ARM.link_and_run(&folder, &["main.o", "a.o"]), "done\n");
}

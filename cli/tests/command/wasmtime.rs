//! `eyot wasm`.

use std::fs;

use eyot::WasmtimeEngine;
use eyot::wasmtime::{Config, Engine, Instance, Module, Store};
use eyot_harness::testing::{has_program, host_is_native};

use crate::{Folder, NATIVE};

const ARITHMETIC: &str = r#"(module
  (memory i64 1)
  (func (export "mix") (param i32 i64 f32) (result i32 i64 f64 v128)
    (i32.div_s (i32.const 84) (local.get 0)) (local.get 1) (f64.promote_f32 (local.get 2)) (v128.const i64x2 1 1))
  (func (export "peek") (param i64) (result i32) (i32.load (local.get 0))))"#;

/// Prints its arguments, its environment and its first preopened folder's name, and exits with the number of arguments.
const ECHO: &str = r#"(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $argument_sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $arguments (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $environment (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_prestat_dir_name" (func $folder (param i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 16) "\00\01\00\00\00\03\00\00")
  (func (export "_start")
    (drop (call $argument_sizes (i32.const 0) (i32.const 4)))
    (drop (call $arguments (i32.const 64) (i32.const 256)))
    (drop (call $environment (i32.const 64) (i32.const 512)))
    (drop (call $folder (i32.const 3) (i32.const 768) (i32.const 256)))
    (drop (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 8)))
    (call $exit (i32.load (i32.const 0)))))"#;

#[test]
fn run_follows_the_habits_of_wasmtime() {
    if !host_is_native() {
        return;
    }
    let saved_on_windows = format!("\u{feff}{}", ARITHMETIC.replace('\n', "\r\n\t"));
    let folder = Folder::with(&[
        ("a.wat", &saved_on_windows),
        ("in/echo.wat", ECHO),
        ("bad.wat", "(module\n(func i32.nope))"),
    ]);
    let run =
        |words: &str| folder.eyot(&["wasm", "run"].into_iter().chain(words.split(' ')).collect::<Vec<_>>());

    let output = run("--invoke mix a.wat -2 0xffffffffffffffff 1.5");
    assert_eq!(
        (output.code, output.stdout.as_str()),
        (0, "-42\n-1\n1.5\n18446744073709551617\n"),
        "{}",
        output.stderr
    );
    let output = run("--dir in::/data --env A=b in/echo.wat --dir -x");
    let printed: Vec<_> = output.stdout.split('\0').filter(|word| !word.is_empty()).collect();
    assert_eq!((output.code, printed), (3, vec!["echo.wat", "--dir", "-x", "A=b", "/data"]));
    assert_eq!(run("a.wat").code, 0);
    for (words, code, message) in [
        ("--invoke mix a.wat 0 0 0", 134, "integer divide by zero"),
        ("--invoke peek a.wat 65533", 134, "out of bounds memory access"),
        ("--invoke mix a.wat 1", 1, "takes 3 arguments"),
        ("--invoke peek a.wat one", 1, "cannot pass `one` as i64"),
        ("--invoke other a.wat", 1, "a.wat: it exports no function `other`"),
        ("--dir nowhere a.wat", 1, "cannot open the folder nowhere"),
        ("bad.wat", 1, "bad.wat:2:7"),
        ("missing.wasm", 1, "cannot read missing.wasm"),
        ("--bogus a.wat", 2, "--bogus"),
    ] {
        let output = run(words);
        assert!(
            output.code == code && output.stderr.contains(message),
            "{words}: {} {}",
            output.code,
            output.stderr
        );
    }
}

#[test]
fn inlining_is_spelled_as_for_wasmtime() {
    if !host_is_native() {
        return;
    }
    let wat = r#"(module (func $inner (result i32) (i32.div_u (i32.const 1) (i32.const 0)))
      (func $outer (export "_start") (drop (call $inner))))"#;
    let folder = Folder::with(&[("a.wat", wat)]);
    for (options, is_inlined) in [
        (&[][..], false),
        (&["-C", "inlining=y"], true),
        (&["-Cinlining"], true),
        (&["--codegen", "inlining=no,inlining=true"], true),
        (&["-C", "inlining=yes", "-C", "inlining=n"], false),
        (&["-C", "inlining=gc"], false),
        (&["-C", "inlining=inter-module"], false),
        (&["-C", "inlining=intrinsics"], false),
    ] {
        let output = folder.eyot(&[&["wasm", "run"], options, &["a.wat"]].concat());
        let frames = ["inner", "outer"].map(|name| output.stderr.contains(name));
        assert_eq!((output.code, frames), (134, [!is_inlined, true]), "{options:?}: {}", output.stderr);
    }
    for (option, message) in [("inlining=maybe", "`maybe`"), ("cache=y", "the only key is `inlining`")] {
        let output = folder.eyot(&["wasm", "compile", "-C", option, "a.wat", "-o", "a.cwasm"]);
        assert!(output.code == 2 && output.stderr.contains(message), "{}", output.stderr);
    }
    folder.quietly("eyot", &["wasm", "compile", "-C", "inlining=y", "a.wat", "-o", "inlined.cwasm"]);
    folder.quietly("eyot", &["wasm", "compile", "a.wat", "-o", "plain.cwasm"]);
    assert_ne!(
        fs::read(folder.path("inlined.cwasm")).unwrap(),
        fs::read(folder.path("plain.cwasm")).unwrap()
    );
}

#[test]
#[expect(unsafe_code, reason = "maps compiled code")]
fn a_plain_wasmtime_loads_what_compile_writes() {
    if !host_is_native() {
        return;
    }
    let (folder, engine) = (Folder::with(&[("a.wat", ARITHMETIC)]), Engine::default());
    folder.quietly("eyot", &["wasm", "compile", "a.wat", "-o", "a.cwasm"]);
    let compiled = fs::read(folder.path("a.cwasm")).unwrap();
    // SAFETY: the command has just compiled this module.
    let module = unsafe { Module::deserialize(&engine, &compiled) }.unwrap();
    assert_ne!(module.text(), Module::new(&engine, ARITHMETIC).unwrap().text());
    let mut store = Store::new(&engine, ());
    let peek = Instance::new(&mut store, &module, &[])
        .unwrap()
        .get_typed_func::<u64, u32>(&mut store, "peek")
        .unwrap();
    assert!(peek.call(&mut store, 65532).is_ok() && peek.call(&mut store, 65533).is_err());

    for (arguments, message) in [
        (&["a.cwasm"][..], "a.cwasm is the input"),
        (&["a.wat", "--target", "x86_64"], "needs `x86_64 x86-64-v3`"),
        (&["a.wat", "--target", "s390x"], "its target is s390x"),
        (&["a.wat", "--target", "riscv64"], "passes a `v128`, which needs `has_v`"),
        (&["a.wat", "--target", "aarch64 has_sve2"], "Wasmtime has no flag `has_sve`"),
    ] {
        let output = folder.eyot(&[&["wasm", "compile", "-o", "a.cwasm"], arguments].concat());
        assert!(output.code == 1 && output.stderr.contains(message), "{}", output.stderr);
        assert_eq!(fs::read(folder.path("a.cwasm")).unwrap(), compiled);
    }
}

#[test]
fn bounds_checks_keep_their_spectre_guards() {
    if !has_program("llvm-objdump-22") {
        return;
    }
    let folder = Folder::with(&[("a.wat", ARITHMETIC)]);
    for (target, guards) in [
        (NATIVE, &["cmov"][..]),
        ("aarch64 use_csdb", &["csel", "csdb"]),
        ("riscv64 has_v", &["sltu", "and"]),
    ] {
        folder.quietly("eyot", &["wasm", "compile", "a.wat", "--target", target, "-o", "a.cwasm"]);
        let listing =
            folder.quietly("llvm-objdump-22", &["--disassemble-symbols=wasm[0]::function[1]", "a.cwasm"]);
        assert!(guards.iter().all(|guard| listing.contains(guard)), "{listing}");
    }
}

/// Wasmtime writes the tables itself, from the little that Eyot can tell it.
#[test]
fn modules_compile_for_macos_and_windows_with_unwind_tables() {
    if !has_program("llvm-objdump-22") {
        return;
    }
    let folder = Folder::with(&[("a.wat", ARITHMETIC)]);
    for (target, instruction, table) in [
        ("aarch64-apple-darwin sign_return_address sign_return_address_with_bkey", "autibsp", ".eh_frame"),
        ("x86_64-apple-darwin x86-64-v3", "cmov", ".eh_frame"),
        ("aarch64-pc-windows-msvc", "csel", ".pdata"),
        ("x86_64-pc-windows-msvc x86-64-v3", "cmov", ".pdata"),
        ("x86_64-pc-windows-gnu x86-64-v3", "cmov", ".pdata"),
    ] {
        folder.quietly("eyot", &["wasm", "compile", "a.wat", "--target", target, "-o", "a.cwasm"]);
        let options = ["--section-headers", "--disassemble-symbols=wasm[0]::function[1]", "a.cwasm"];
        let listing = folder.quietly("llvm-objdump-22", &options);
        assert!(listing.contains(instruction) && listing.contains(table), "{target}: {listing}");
    }
}

/// This test sets the global logger, so no other test in this process may log or create a `WasmtimeEngine`.
#[test]
fn a_logger_that_eyot_does_not_wrap_is_an_error() {
    struct Silent;
    impl log::Log for Silent {
        fn enabled(&self, _: &log::Metadata) -> bool {
            false
        }
        fn log(&self, _: &log::Record) {}
        fn flush(&self) {}
    }
    log::set_logger(&Silent).unwrap();
    assert!(
        WasmtimeEngine::new(&Config::new())
            .unwrap_err()
            .to_string()
            .contains("`WasmtimeEngine::wrap_logger`")
    );
}

//! `eyot run` with NVIDIA's driver, which these tests replace with a mock.

#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use eyot_harness::testing::has_program;

use crate::{Folder, finish};

const MOCK: &str = include_str!("mock_driver.c");

/// The mock computes 1000 / x instead, which shows whether the mock or the simulator ran.
const DIVIDE: &str = "function %divide(i32) -> i32 {
block0(v0: i32):
    v1 = iconst.i32 100
    v2 = udiv v1, v0
    return v2
}
; print: %divide(5)
; print: %divide(0)
; print: %divide(10)
; print: %divide(-1)
; print: %divide(20)
";

/// A folder with these files and the mock.
fn with_mock(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(&[files, &[("mock.c", MOCK)]].concat());
    build_mock(&folder, &[]);
    folder
}

/// Compiles `mock.c`, under the first name that `cudarc` tries, so that it hides a real driver.
pub(super) fn build_mock(folder: &Folder, options: &[&str]) {
    folder.quietly("cc", &[&["-shared", "-fPIC", "mock.c", "-o", "libcuda.so"], options].concat());
}

fn on_mock(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = folder.command("eyot", arguments);
    command.env("LD_LIBRARY_PATH", folder.path(""));
    command
}

#[test]
fn run_uses_a_device_that_can_take_the_target() {
    if !has_program("cc") {
        return;
    }
    let unwelcome = DIVIDE.replace("%divide", "%unwelcome");
    let folder = with_mock(&[("a.clif", DIVIDE), ("b.clif", &unwelcome)]);
    let eyot = |arguments: &[&str]| on_mock(&folder, arguments);

    let device = finish(&mut eyot(&["run", "a.clif", "--target", "nvptx64 sm_86"]));
    assert_eq!(
        device.stdout, "%divide(5) -> 200\n%divide(10) -> 100\n%divide(20) -> 50\n0 passed, 2 failed\n",
        "{}",
        device.stderr
    );
    for line in [
        "(0) trapped with `int_divz`",
        "(-1) faulted: the launch gave LAUNCH_FAILED",
        "ran on this machine's NVIDIA GPU",
    ] {
        assert!(device.stderr.contains(line), "{}", device.stderr);
    }
    let refused = finish(&mut eyot(&["run", "b.clif", "--target", "nvptx64"])).stderr;
    assert!(refused.contains("loading the PTX gave error 218: not this one"), "{refused}");

    let too_new = finish(&mut eyot(&["run", "a.clif", "--target", "nvptx64 sm_90"]));
    let no_device = finish(eyot(&["run", "a.clif", "--target", "nvptx64"]).env("MOCK_HAS_NO_DEVICE", "1"));
    for simulated in [too_new, no_device] {
        assert!(
            simulated.stdout.starts_with("%divide(5) -> 20\n%divide(10) -> 10\n"),
            "{}",
            simulated.stdout
        );
        assert!(simulated.stderr.contains("(0) trapped with `int_divz`"), "{}", simulated.stderr);
        assert!(simulated.stderr.contains("nvptx64 ran on Eyot's PTX simulator, not hardware"));
    }
}

#[test]
fn a_driver_that_lacks_any_function_leaves_the_simulator() {
    if !has_program("cc") {
        return;
    }
    let folder = with_mock(&[("a.clif", DIVIDE)]);
    let functions: Vec<_> =
        MOCK.lines().filter_map(|line| line.strip_prefix("int ")?.split('(').next()).collect();
    assert!(functions.contains(&"cuInit"));
    for function in functions {
        build_mock(&folder, &[&format!("-D{function}=renamed")]);
        let output = finish(&mut on_mock(&folder, &["run", "a.clif", "--target", "nvptx64"]));
        assert!(
            output.stdout.starts_with("%divide(5) -> 20\n") && !output.stderr.contains("panicked"),
            "{function}: {}",
            output.stderr
        );
    }
}

#[test]
fn test_reports_a_trap_and_goes_on_to_the_next_file() {
    if !has_program("cc") {
        return;
    }
    let file =
        |line| format!("test run\ntarget nvptx64\n{}; run: {line}\n", DIVIDE.split(';').next().unwrap());
    let folder = with_mock(&[("a.clif", &file("%divide(0) == 0")), ("b.clif", &file("%divide(5) == 200"))]);
    let output = finish(on_mock(&folder, &["test", "a.clif", "b.clif"]).env("RAYON_NUM_THREADS", "1"));
    let text = output.stdout + &output.stderr;
    assert!(text.contains("trapped with `int_divz`") && text.contains("1 passed, 1 failed"), "{text}");
}

#[test]
fn data_symbols_keep_their_bytes_over_a_trap() {
    if !has_program("cc") {
        return;
    }
    let text = "function %divide(i32) -> i32 {
        gv0 = symbol %counter
    block0(v0: i32):
        v1 = symbol_value.i64 gv0
        v2 = iconst.i32 1
        v3 = atomic_rmw.i32 add v1, v2
        v4 = iadd v3, v2
        v5 = imul v0, v4
        v6 = iconst.i32 1000
        v7 = udiv v6, v5
        return v7
    }
    ; run: %divide(1) == 1000
    ; print: %divide(0)
    ; run: %divide(1) == 333";
    let folder = with_mock(&[("a.clif", text)]);
    for (target, runner) in [("nvptx64", "NVIDIA GPU"), ("nvptx64 sm_90", "PTX simulator")] {
        let output = finish(&mut on_mock(&folder, &["run", "a.clif", "--target", target]));
        assert!(
            output.stdout == "2 passed, 1 failed\n" && output.stderr.contains(runner),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn killing_the_command_ends_an_endless_launch() {
    if !has_program("cc") {
        return;
    }
    let folder = with_mock(&[("a.clif", &DIVIDE.replace("(5)", "(7777)"))]);
    let mut command =
        on_mock(&folder, &["run", "a.clif", "--target", "nvptx64"]).stderr(Stdio::piped()).spawn().unwrap();
    let (mut messages, mut driver) = (BufReader::new(command.stderr.take().unwrap()), String::new());
    messages.read_line(&mut driver).unwrap();
    command.kill().unwrap();
    command.wait().unwrap();
    assert_ne!(driver.trim().parse::<u32>().unwrap(), command.id());
    // The pipe closes when the last process that holds it exits.
    let (sender, closed) = mpsc::channel();
    std::thread::spawn(move || sender.send(messages.read_to_end(&mut Vec::new())));
    if closed.recv_timeout(Duration::from_secs(60)).is_err() {
        folder.quietly("sh", &["-c", &format!("kill -9 {driver}")]);
        panic!("the driver's process outlived the command");
    }
}

#[test]
fn the_mock_refuses_a_new_context_after_a_trap() {
    if !has_program("cc") {
        return;
    }
    let program = r#"#include "mock.c"
    int main(void) {
        Context *context;
        char *module;
        struct { uint64_t table[8], callee, x; } memory = {0};
        size_t size = 16;
        uint64_t arguments[2];
        void *extra[] = {(void *)1, arguments, (void *)2, &size, 0};
        int first = cuDevicePrimaryCtxRetain(&context, 7);
        cuCtxSetCurrent(context);
        cuMemHostRegister_v2((char *)&memory, sizeof memory, 2);
        cuModuleLoadDataEx(&module, ".version", 2, (int[]){5, 6}, 0);
        arguments[0] = arguments[1] = (uint64_t)&memory + context->shift;
        cuLaunchKernel(&(Function){"prepare"}, 1, 1, 1, 1, 1, 1, 0, 0, 0, extra);
        memory.callee = memory.table[0], arguments[0] = memory.table[1], arguments[1] += 64;
        cuLaunchKernel(&(Function){"call"}, 1, 1, 1, 1, 1, 1, 0, 0, 0, extra);
        int launch = cuCtxSynchronize();
        printf("%d %d %d", first, launch, cuDevicePrimaryCtxRetain(&context, 7));
    }"#;
    let folder = Folder::with(&[("mock.c", MOCK), ("again.c", program)]);
    folder.quietly("cc", &["again.c", "-o", "again"]);
    assert_eq!(folder.quietly(folder.path("again").to_str().unwrap(), &[]), "0 719 719");
}

//! `eyot run`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use eyot_harness::execute::Runner;
use eyot_harness::testing::can_run;

use crate::{Folder, HALVE, finish};

const DIVIDE: &str = "function %divide(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    v2 = udiv v0, v1
    return v2
}
; run: %divide(1, 0) == 0
; run: %divide(6, 2) == 4
; run: %any_name(6, 2) == 3
; run: %divide(6) == 3
";

#[test]
fn a_bad_line_fails_alone() {
    let output = Folder::with(&[("a.clif", DIVIDE)]).eyot(&["run", "a.clif", "--target", "pulley64"]);
    assert_eq!((output.code, output.stdout.as_str()), (1, "1 passed, 3 failed\n"));
    let expected = "\
        a.clif:6: %divide(1, 0) trapped with `int_divz` (on pulley64)\n\
        a.clif:7: %divide(6, 2) returned 3, and not 4 (on pulley64)\n\
        a.clif:9: wrong number of arguments: the function has 2, and this line 1\n";
    assert_eq!(output.stderr, expected);
}

#[test]
fn the_host_is_the_default_target() {
    let text =
        format!("{HALVE}; print: %halve(0x3.0)\n; run: %halve(-Inf) == -Inf\n; run: %halve(0.0) != -0.0\n");
    let output = Folder::with(&[("a.clif", &text)]).quietly("eyot", &["run", "a.clif"]);
    assert_eq!(output, "%halve(0x1.800p1) -> 0x1.800p0\n2 passed, 0 failed\n");
}

#[test]
fn a_bare_run_wants_a_result_that_is_not_zero() {
    let returning = |value| {
        format!("function %f{value}() -> i64 {{\nblock0:\nv0 = iconst.i64 {value}\nreturn v0\n}}\n; run\n")
    };
    let output = Folder::with(&[("a.clif", &(returning(256) + &returning(0)))]).eyot(&["run", "a.clif"]);
    assert_eq!(output.stdout, "1 passed, 1 failed\n");
    assert!(
        output.stderr.starts_with("a.clif:12: %f0() returned 0, which it should not"),
        "{}",
        output.stderr
    );
}

#[test]
fn the_lines_of_a_function_that_does_not_compile_fail() {
    let line = "; run: %halve(0x2.0) == 0x1.0\n";
    let broken = HALVE.replace("f16const", "f64const").replace("%halve", "%broken");
    let folder =
        Folder::with(&[("a.clif", &format!("{broken}{line}{line}{HALVE}{line}")), ("none.clif", HALVE)]);
    let output = folder.eyot(&["run", "a.clif", "none.clif"]);
    assert_eq!((output.code, output.stdout.as_str()), (1, "1 passed, 2 failed\n"));
    assert!(output.stderr.starts_with("a.clif:4: in %broken, at `v2 = fmul v0, v1`: "), "{}", output.stderr);
    assert!(output.stderr.ends_with("none.clif: the file has no run lines\n"));
}

#[test]
fn a_missing_or_old_emulator_says_what_to_install() {
    let folder =
        Folder::with(&[("a.clif", DIVIDE), ("qemu-riscv64", "#!/bin/sh\necho qemu-riscv64 version 7.2.0\n")]);
    fs::set_permissions(folder.path("qemu-riscv64"), fs::Permissions::from_mode(0o755)).unwrap();
    for (target, problem) in
        [("s390x", "`qemu-s390x` is not on the PATH"), ("riscv64", "`qemu-riscv64` is version 7.2.0")]
    {
        let output = finish(
            folder.command("eyot", &["run", "a.clif", "--target", target]).env("PATH", folder.path("")),
        );
        assert_eq!((output.code, output.stdout.as_str()), (1, "0 passed, 4 failed\n"));
        assert!(output.stderr.contains(&format!("{problem}: install QEMU 10 or later")), "{}", output.stderr);
    }
}

#[test]
fn lines_may_end_in_bare_carriage_returns() {
    let text =
        format!("; A comment.\n{}; run: %halve(0x1.0p1) == 0x1.0p0\n", crate::HALVE).replace('\n', "\r");
    let folder = Folder::with(&[("a.clif", &text)]);
    assert_eq!(folder.quietly("eyot", &["run", "a.clif", "--target", "pulley64"]), "1 passed, 0 failed\n");
}

/// Polls `ask` until it answers, with a timeout that is generous even for a busy machine.
fn eventually<T>(mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match ask() {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
            answer => return answer,
        }
    }
}

/// The parent's PID and the user time in ticks of the process at this `/proc` path, or `None` if it has exited.
fn parent_and_time(process: &Path) -> Option<(u32, u64)> {
    let status = fs::read_to_string(process.join("stat")).ok()?;
    let fields: Vec<&str> = status.rsplit_once(") ")?.1.split(' ').collect();
    (fields[0] != "Z").then(|| (fields[1].parse().unwrap(), fields[11].parse().unwrap()))
}

#[test]
fn killing_the_command_ends_its_emulator() {
    /// Far more CPU time than QEMU takes to start, so by then it is in the infinite loop.
    const SPINNING_TICKS: u64 = 25;
    let endless = "function %f() -> i32 {\nblock0:\njump block1\nblock1:\njump block1\n}\n; run\n";
    let folder = Folder::with(&[("a.clif", endless)]);
    for name in ["aarch64", "armv7", "powerpc64le", "riscv64", "s390x", "sparc64"] {
        let target = name.parse().unwrap();
        if !can_run(&target) || Runner::find(&target) == Ok(Runner::Host) {
            continue;
        }
        let mut command = folder.command("eyot", &["run", "a.clif", "--target", name]);
        let mut command = command.env("TMPDIR", folder.path("")).spawn().unwrap();
        let is_spinning_child = |process: &PathBuf| {
            parent_and_time(process)
                .is_some_and(|(parent, ticks)| parent == command.id() && ticks > SPINNING_TICKS)
        };
        let processes = || fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let emulator = eventually(|| processes().find(is_spinning_child));
        command.kill().unwrap();
        command.wait().unwrap();
        let emulator = emulator.unwrap_or_else(|| panic!("no emulator ran for {name}"));
        if eventually(|| parent_and_time(&emulator).is_none().then_some(())).is_none() {
            folder.quietly("kill", &["-9", emulator.file_name().unwrap().to_str().unwrap()]);
            panic!("the emulator for {name} went on");
        }
    }
}

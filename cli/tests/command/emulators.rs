//! How `eyot run` finds and ends QEMU.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use eyot_harness::execute::Runner;
use eyot_harness::testing::can_run;

use crate::run::DIVIDE;
use crate::{Folder, finish};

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

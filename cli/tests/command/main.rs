//! The command, as a user runs it.

mod atomics;
mod compile;
mod conventions;
mod debugging;
mod dynamic;
mod emulators;
mod explain;
mod frames;
mod gpu;
mod link;
mod machine;
mod modules;
mod objects;
mod optimizer;
mod personality;
mod platforms;
mod run;
mod test;
mod tutorial;
mod wasm;
mod wasm64;
mod wasmtime;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

const NATIVE: &str = "x86_64 x86-64-v3";

const HALVE: &str = "function %halve(f16) -> f16 {
block0(v0: f16):
    v1 = f16const 0x0.8
    v2 = fmul v0, v1
    return v2
}
";

/// A working folder.
struct Folder(TempDir);

struct Output {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(if program == "eyot" { env!("CARGO_BIN_EXE_eyot") } else { program });
        command.args(arguments).current_dir(&self.0);
        command
    }

    fn eyot(&self, arguments: &[&str]) -> Output {
        finish(&mut self.command("eyot", arguments))
    }

    /// Runs a program that must succeed with nothing on standard error, and returns its standard output.
    fn quietly(&self, program: &str, arguments: &[&str]) -> String {
        let output = finish(&mut self.command(program, arguments));
        assert_eq!(
            (output.code, output.stderr.as_str()),
            (0, ""),
            "{program} {arguments:?}: {}",
            output.stdout
        );
        output.stdout
    }
}

fn finish(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let code = output.status.code().unwrap_or_else(|| panic!("{command:?}: {}", output.status));
    Output { code, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[test]
fn bad_usage_exits_with_2() {
    let folder = Folder::with(&[]);
    for arguments in
        [&[][..], &["run"], &["compile", "a", "--emit", "pdf"], &["run", "a", "--engine", "steam"]]
    {
        assert_eq!(folder.eyot(arguments).code, 2, "{arguments:?}");
    }
}

#[test]
fn targets_says_what_runs_each_one() {
    let table = finish(Folder::with(&[]).command("eyot", &["targets"]).env("PATH", "")).stdout;
    let row = |name: &str| table.lines().find(|line| line.starts_with(&format!("{name}  "))).unwrap();
    assert!(row(NATIVE).contains("native, stock"));
    assert!(row("s390x").contains(if cfg!(target_os = "linux") {
        "`qemu-s390x` is not on the PATH"
    } else {
        "only on Linux"
    }));
    assert!(row("pulley64").ends_with("Pulley's interpreter"));
    assert!(table.contains("has_zvfh"));
}

//! Code for macOS and Windows, linked by LLVM's linkers and then run.
//!
//! Wine runs the programs for Windows on x86-64. `loader.c` runs the others on Linux, on this CPU or under QEMU.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod mingw;
mod symbols;
mod unwinding;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use eyot_harness::testing::has_program;

use crate::frames::signing::PROTECTING as ARM;
use crate::machine::{Machine, X86_64};
use crate::{Folder, finish};

#[derive(Clone, Copy, PartialEq)]
pub struct Platform {
    pub target: &'static str,
    /// The options that make Clang compile for the same system and CPU.
    pub clang: &'static [&'static str],
    /// The Linux machine that has the same CPU.
    pub machine: Machine,
}

pub const APPLE_ARM: Platform =
    Platform { target: "aarch64-apple-darwin", clang: &["--target=arm64-apple-macosx11"], machine: ARM };
pub const APPLE_X64: Platform = Platform {
    target: "x86_64-apple-darwin x86-64-v3",
    clang: &["--target=x86_64-apple-macosx11", "-march=x86-64-v3"],
    machine: X86_64,
};
pub const MSVC_X64: Platform = Platform {
    target: "x86_64-pc-windows-msvc x86-64-v3",
    clang: &["--target=x86_64-pc-windows-msvc", "-march=x86-64-v3"],
    machine: X86_64,
};
pub const GNU_X64: Platform = Platform {
    target: "x86_64-pc-windows-gnu x86-64-v3",
    clang: &["--target=x86_64-pc-windows-gnu", "-march=x86-64-v3"],
    machine: X86_64,
};
pub const MSVC_ARM: Platform = Platform {
    target: "aarch64-pc-windows-msvc",
    clang: &["--target=aarch64-pc-windows-msvc"],
    machine: ARM,
};

const PLATFORMS: [Platform; 5] = [APPLE_ARM, APPLE_X64, MSVC_X64, GNU_X64, MSVC_ARM];
const MINGW: &str = "x86_64-w64-mingw32-gcc";

impl Platform {
    pub fn is_available(self) -> bool {
        ["clang-22", "ld64.lld-22", "lld-link-22", "llvm-dlltool-22"].into_iter().all(has_program)
            && self.machine.is_available()
            && (!self.uses_wine() || has_program("wine") && has_program(MINGW))
    }

    fn is_apple(self) -> bool {
        self.target.contains("apple")
    }

    fn uses_wine(self) -> bool {
        !self.is_apple() && self.machine == X86_64
    }

    /// The name of the C convention.
    pub fn convention(self) -> &'static str {
        match (self.is_apple(), self.machine == X86_64) {
            (true, true) => "system_v",
            (true, false) => "apple_aarch64",
            (false, _) => "windows_fastcall",
        }
    }

    /// Compiles `source` to `NAME.o`.
    pub fn compile_c(self, folder: &Folder, name: &str, source: &str) {
        let (file, object) = (format!("{name}.c"), format!("{name}.o"));
        fs::write(folder.path(&file), source).unwrap();
        let options = "-O1 -ffreestanding -fno-stack-protector -mno-stack-arg-probe -Wno-psabi -c";
        let options = options.split(' ').filter(|option| !self.is_apple() || !option.contains("probe"));
        folder.quietly("clang-22", &[self.clang, &Vec::from_iter(options), &[&file, "-o", &object]].concat());
    }

    /// Links `library.dll`, which has that name on macOS too. Returns what a program links with to use it.
    fn link_library(self, folder: &Folder, objects: &[&str]) -> &'static str {
        if self.is_apple() {
            self.link(folder, &[&["-dylib", "-o", "library.dll"], objects].concat());
            return "library.dll";
        }
        self.link(
            folder,
            &[&["/dll", "/noentry", "/out:library.dll", "/implib:library.lib"], objects].concat(),
        );
        "library.lib"
    }

    fn link(self, folder: &Folder, arguments: &[&str]) {
        if !folder.path("runtime.o").exists() {
            self.compile_c(folder, "runtime", include_str!("runtime.c"));
        }
        if self.is_apple() {
            let options =
                "-platform_version macos 13.0 13.0 -fixup_chains -undefined dynamic_lookup runtime.o -arch";
            let cpu = if self.machine == X86_64 { "x86_64" } else { "arm64" };
            folder.quietly(
                "ld64.lld-22",
                &[&Vec::from_iter(options.split(' ')), &[cpu][..], arguments].concat(),
            );
            return;
        }
        let cpu = if self.machine == X86_64 { "i386:x86-64" } else { "arm64" };
        for (library, names) in [("msvcrt", "puts\nexit"), ("stepper", "stepped")] {
            fs::write(folder.path("a.def"), format!("LIBRARY {library}.dll\nEXPORTS\n{names}")).unwrap();
            folder.quietly("llvm-dlltool-22", &["-m", cpu, "-d", "a.def", "-l", &format!("{library}.lib")]);
        }
        // The stack is committed, since Clang's code has no probes here.
        let options = "/nodefaultlib /stack:8000000,8000000 /opt:noref runtime.o msvcrt.lib stepper.lib";
        let flavour = if self.target.contains("gnu") { "-lldmingw" } else { "/nologo" };
        folder.quietly(
            "lld-link-22",
            &[&Vec::from_iter(options.split(' ')), &[flavour][..], arguments].concat(),
        );
    }

    /// Links `main.exe`, runs it, and returns what it prints.
    pub fn link_and_run(self, folder: &Folder, inputs: &[&str]) -> String {
        if self.is_apple() {
            self.link(folder, &[&["-o", "main.exe"], inputs].concat());
        } else {
            self.compile_c(
                folder,
                "start",
                "int main(void); void exit(int); void start(void) { exit(main()); }",
            );
            self.link(
                folder,
                &[&["/entry:start", "/subsystem:console", "/out:main.exe", "start.o"], inputs].concat(),
            );
        }
        if self.uses_wine() {
            return under_wine(folder);
        }
        let library = folder.path("library.dll").exists().then_some("library.dll");
        let arguments = Vec::from_iter(["main.exe"].into_iter().chain(library));
        self.machine.run_program(folder, loader(self.machine).to_str().unwrap(), &arguments)
    }
}

fn source(name: &str) -> String {
    format!("{}/tests/command/platforms/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn loader(machine: Machine) -> &'static Path {
    static LOADERS: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    LOADERS[usize::from(machine == X86_64)].get_or_init(|| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("loader-{}", machine.triple));
        let reserved = if machine == X86_64 { "-mno-red-zone" } else { "-ffixed-x18" };
        let arguments = [reserved, &source("loader.c"), &source("stepper.c"), "-o", path.to_str().unwrap()];
        Folder::with(&[]).quietly(machine.cc, &arguments);
        path
    })
}

/// Runs the folder's `main.exe`, and returns what it prints.
pub fn under_wine(folder: &Folder) -> String {
    fn wine(folder: &Folder, program: &str) -> std::process::Command {
        let mut command = folder.command("wine", &[program]);
        command
            .env("WINEPREFIX", Path::new(env!("CARGO_TARGET_TMPDIR")).join("wine"))
            .env("WINEDEBUG", "-all");
        // A crash must not wait for a debugger.
        command.env("WINEDLLOVERRIDES", "winedbg.exe=d");
        command
    }
    // Wine makes its prefix when it first runs, which two processes cannot do at once.
    static PREFIX: LazyLock<()> = LazyLock::new(|| _ = wine(&Folder::with(&[]), "wineboot").output());
    LazyLock::force(&PREFIX);
    let output = finish(&mut wine(folder, "main.exe"));
    assert_eq!(output.code, 0, "{}{}", output.stdout, output.stderr);
    output.stdout.replace("\r\n", "\n")
}

//! LLVM's code for a Wasm module: wasm2c translates it to C, which Clang compiles. Like Wasmtime, wasm2c's runtime
//! catches accesses that are out of bounds with guard pages.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use eyot_benches::{build, run};

use crate::build_wasm::sources;
use crate::cache::cached;

/// Wasm never fuses a multiplication with an addition, and has no `errno`.
const CLANG: &str = "clang-22 -O2 -march=x86-64-v3 -ffp-contract=off -fno-math-errno -w -DNDEBUG \
                     -DWASM_RT_TRAP_HANDLER=exit_on_trap -lm";
const RUNTIME: [&str; 2] = ["share/wabt/wasm2c/wasm-rt-impl.c", "share/wabt/wasm2c/wasm-rt-mem-impl.c"];

pub struct Executable(PathBuf);

impl Executable {
    pub fn new(name: &str, wasm: &Path) -> Result<Self> {
        let host = sources().join("wasm2c_host.c");
        let inputs = (fs::read(wasm)?, fs::read(&host)?, CLANG);
        let path = cached(&format!("{name}.llvm"), inputs, |output| {
            let (wabt, folder) = (wabt_prefix()?, tempfile::tempdir()?);
            let translated = folder.path().join("program.c");
            let mut wasm2c = Command::new(wabt.join("bin/wasm2c"));
            run(wasm2c.arg(wasm).arg("--module-name=program").arg("-o").arg(&translated))?;
            let mut inputs =
                vec!["-I".into(), folder.path().into(), "-I".into(), wabt.join("include"), translated, host];
            inputs.extend(RUNTIME.map(|file| wabt.join(file)));
            build(CLANG, &inputs, output)
        })?;
        Ok(Self(path))
    }

    /// What the program prints, and the seconds of CPU time that it takes once it is instantiated.
    pub fn run(&self) -> Result<(Vec<u8>, f64)> {
        let output = Command::new(&self.0).output()?;
        let report = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{} ended with {}: {report}", self.0.display(), output.status);
        Ok((output.stdout, report.trim().parse()?))
    }
}

/// The folder in which WABT is installed, with the sources of wasm2c's runtime.
fn wabt_prefix() -> Result<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let programs = env::split_paths(&search_path).flat_map(|folder| folder.join("wasm2c").canonicalize());
    programs
        .filter_map(|program| Some(program.parent()?.parent()?.to_owned()))
        .find(|prefix| RUNTIME.iter().all(|file| prefix.join(file).is_file()))
        .context("the benchmark needs `wasm2c` of WABT 1.0.40 on the PATH, installed with its runtime")
}

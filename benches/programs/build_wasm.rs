//! Builds the programs to Wasm with SIMD.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use eyot_benches::{is_chosen, run};

use crate::cache::{self, cached};
use crate::list::{Library, PROGRAMS, Program, Source};

const RUST_TARGET: &str = "wasm32-wasip1";
/// Clang would run `wasm-opt` if it found one.
const CLANG_OPTIONS: &str =
    "--target=wasm32-wasi -O2 -msimd128 --no-wasm-opt -w -Wl,-z,stack-size=1048576 -I.";

/// The name and the Wasm file of each program that the command line selects.
pub fn chosen_programs() -> Result<Vec<(&'static str, PathBuf)>> {
    let build = |Program { name, source }: &Program| match source {
        Source::Rust => Ok((*name, from_rust(name)?)),
        Source::C(library) => Ok((*name, from_c(name, library)?)),
    };
    let programs: Vec<_> = PROGRAMS.iter().filter(|program| is_chosen(program.name)).collect();
    ensure!(!programs.is_empty(), "no program has such a name");
    programs.into_iter().map(build).collect()
}

pub fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/sources")
}

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments).args(["--quiet", "--locked"]).current_dir(sources()).stderr(Stdio::inherit());
    command
}

fn from_rust(name: &str) -> Result<PathBuf> {
    let folder = cache::folder().join("rust");
    let mut command = cargo(&["build", "--release", "--target", RUST_TARGET, "--bin", name]);
    // This overrides every other source of flags, since those are meant for the host.
    command.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128").arg("--target-dir").arg(&folder);
    run(&mut command)
        .with_context(|| format!("cannot build {name}, which needs `rustup target add {RUST_TARGET}`"))?;
    Ok(folder.join(RUST_TARGET).join("release").join(name).with_extension("wasm"))
}

fn from_c(name: &str, library: &Library) -> Result<PathBuf> {
    // A program may have a folder of its own beside its `main`, for headers and scripts.
    let own = sources().join("c").join(name);
    let main = own.with_extension("c");
    let mut inputs = vec![main.clone(), sources().join("c/corpus.h"), sources().join("Cargo.lock")];
    if own.is_dir() {
        inputs.extend(files_in(&own)?);
    }
    let contents = inputs.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    cached(&format!("{name}.wasm"), (contents, library, CLANG_OPTIONS), |output| {
        let root = folder_of(library.package)?.join(library.root);
        let mut command = Command::new("clang-22");
        command.current_dir(&root).args([CLANG_OPTIONS, library.options].join(" ").split_whitespace());
        run(command.arg("-I").arg(own).arg(main).args(c_files(&root, library)?).arg("-o").arg(output))
    })
}

/// The library's C files, relative to `root` so that the module does not depend on where Cargo keeps them.
fn c_files(root: &Path, library: &Library) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for source in library.sources.split_whitespace().map(|source| root.join(source)) {
        files.extend(if source.is_dir() { files_in(&source)? } else { vec![source] });
    }
    let is_excepted = |file: &Path| library.except.split_whitespace().any(|name| file.ends_with(name));
    files.retain(|file| file.extension() == Some("c".as_ref()) && !is_excepted(file));
    files.iter().map(|file| Ok(file.strip_prefix(root)?.to_owned())).collect()
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

fn folder_of(package: &str) -> Result<PathBuf> {
    let output = cargo(&["metadata", "--format-version=1"]).output()?;
    ensure!(output.status.success(), "cannot download the programs' sources");
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let found =
        metadata["packages"].as_array().and_then(|all| all.iter().find(|found| found["name"] == package));
    let manifest =
        found.and_then(|found| found["manifest_path"].as_str()).with_context(|| format!("no {package}"))?;
    Ok(Path::new(manifest).with_file_name(""))
}

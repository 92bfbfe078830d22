//! `eyot wasm`.

mod codegen;
mod run;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use eyot::target_lexicon::{Environment, OperatingSystem, Triple};
use eyot::{Target, WasmtimeEngine};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use wasmtime::{Config, Engine};

use crate::output::Output;

/// How long a compile must take before the progress bar appears.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile a .wasm or .wat module to a .cwasm file, for the release of Wasmtime 48 that this command was built with
    Compile {
        module: PathBuf,
        /// The machine, as in 'x86_64 x86-64-v3', aarch64 or 'riscv64 has_v' [default: the host]
        #[arg(long, value_name = "T")]
        target: Option<String>,
        /// The file to write, or - for standard output
        #[arg(short, long = "output", value_name = "OUT")]
        output: PathBuf,
        #[command(flatten)]
        codegen: codegen::Options,
    },
    /// Run a .wasm or .wat module, with WASI preview 1
    Run(run::Options),
}

pub fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(options) => run::run(&options),
        Command::Compile { module, target, output, codegen } => {
            let output = Output::new(Some(&output), &module)?;
            output.check_takes_binary("a compiled module")?;
            let engine = codegen.engine(target.as_deref().map_or_else(|| Ok(Config::new()), config_for)?)?;
            output.write(&compile(&engine, &module, Engine::precompile_module)?)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Wasmtime's configuration for the value of `--target`.
#[expect(
    unsafe_code,
    reason = "Wasmtime takes a target's flags only on trust, since code that it calls depends on them"
)]
fn config_for(words: &str) -> Result<Config> {
    let (target, mut config) = (words.parse::<Target>()?, Config::new());
    let added = eyot::internals::description(&target).added_flags;
    if let Some(flag) = added.iter().find(|flag| target.features().any(|name| name == flag.name)) {
        anyhow::bail!(
            "Wasmtime has no flag `{}`, so it could not check that a CPU runs the module",
            flag.name
        );
    }
    let mut triple = target.triple().clone();
    // Wasmtime loads only code that was compiled for its own operating system, so an unknown one defaults to Linux.
    if triple.operating_system == OperatingSystem::Unknown {
        triple = Triple { operating_system: OperatingSystem::Linux, environment: Environment::Gnu, ..triple };
    }
    config.target(&triple.to_string())?;
    let is_named = |name: &str| words.split_whitespace().any(|word| word.split('=').next() == Some(name));
    let shared =
        target.flags().iter().filter(|flag| is_named(flag.name)).map(|flag| (flag.name, flag.value_string()));
    for (name, value) in shared.chain(target.features().map(|name| (name, "true".to_owned()))) {
        // SAFETY: nothing is run here, and a Wasmtime that loads the file first checks its flags against the host.
        unsafe { config.cranelift_flag_set(name, &value) };
    }
    Ok(config)
}

/// Reads a module and compiles it with `build`, showing a progress bar if that takes long.
fn compile<T: Send>(
    engine: &WasmtimeEngine,
    path: &Path,
    build: fn(&Engine, &[u8]) -> wasmtime::Result<T>,
) -> Result<T> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        Engine::detect_precompiled(&bytes).is_none(),
        "{} is compiled already: name its .wasm file",
        path.display()
    );
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let binary = wat::Parser::new().parse_bytes(Some(path), text)?;

    let bar = ProgressBar::hidden()
        .with_style(ProgressStyle::with_template("Compiling {wide_bar} {pos}/{len} functions")?);
    let (shown, reveal) = (bar.clone(), Once::new());
    let progress = move |_, total: usize| {
        if shown.elapsed() > PATIENCE {
            reveal.call_once(|| {
                shown.set_length(total as u64);
                shown.set_draw_target(ProgressDrawTarget::stderr());
            });
        }
        shown.inc(1);
    };
    let built = engine.compile_with(binary, progress, build);
    bar.finish_and_clear();
    built.with_context(|| path.display().to_string())
}

//! The `eyot` command.

mod check;
mod compile;
mod explain;
mod output;
mod targets;
mod wasm;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use eyot::Engine;
use eyot_harness::clif::Choice;

/// Compiling makes many small allocations on several threads, and the system allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Legalization recurses more deeply for wider types, and unoptimized builds give each level a large frame.
const WORKER_STACK_BYTES: usize = 16 << 20;

/// Compiles, runs and tests Cranelift IR, with exact code for every type.
#[derive(Parser)]
#[command(name = "eyot", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile a .clif file to an object, to assembly or to legalized CLIF
    Compile {
        file: PathBuf,
        #[command(flatten)]
        target: TargetArgs,
        /// Make this function a GPU kernel; may be repeated
        #[arg(long = "kernel", value_name = "NAME")]
        kernels: Vec<String>,
        /// What to write [default: obj with -o, else asm]
        #[arg(long, value_enum)]
        emit: Option<compile::Emit>,
        /// Give the object line tables that point into the .clif file
        #[arg(short = 'g', long = "debug-lines")]
        has_lines: bool,
        /// The file to write; without one, or with -, standard output
        #[arg(short, long = "output", value_name = "OUT")]
        output: Option<PathBuf>,
    },
    /// Execute the `; run:` and `; print:` lines of .clif files
    Run {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Run filetests, on the targets that each file names
    Test {
        /// Files, or folders to search for .clif files
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Rewrite the expected output of `precise-output` tests
        #[arg(long)]
        bless: bool,
    },
    /// Show how an operation is legalized, and the instructions that it becomes
    Explain {
        /// A CLIF opcode, with its condition or operator if it has one, as in 'fcmp lt'
        opcode: String,
        /// The operation's type; for a conversion, the result's and then the operand's
        #[arg(required = true, value_name = "TYPE")]
        types: Vec<String>,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// List the targets, their features and engines, and what runs them here
    Targets,
    /// Compile or run WebAssembly, in Wasmtime with Eyot's code
    #[command(subcommand)]
    Wasm(wasm::Command),
}

#[derive(Args)]
struct TargetArgs {
    /// What follows `target` in a .clif file, such as 'x86_64 x86-64-v3' [default: the file's, else the host]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// Set one of Cranelift's flags, over the file's `set` lines
    #[arg(long = "set", value_name = "FLAG[=VALUE]")]
    settings: Vec<String>,
    /// Insist on Eyot's own backend or on Cranelift's [default: native where there is one]
    #[arg(long, value_parser = PossibleValuesParser::new(["native", "stock"]).try_map(|name| name.parse::<Engine>()))]
    engine: Option<Engine>,
}

impl From<TargetArgs> for Choice {
    fn from(TargetArgs { target, settings, engine }: TargetArgs) -> Self {
        Self { target, settings, engine, ..Self::default() }
    }
}

fn main() -> ExitCode {
    eyot_harness::execute::gpu::enable_devices();
    // The main thread's stack has only 1 MiB on Windows.
    let command = Cli::parse().command;
    let worker = std::thread::Builder::new().stack_size(WORKER_STACK_BYTES).spawn(|| execute(command));
    let outcome = worker
        .map_err(Into::into)
        .and_then(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    outcome.unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    rayon::ThreadPoolBuilder::new().stack_size(WORKER_STACK_BYTES).build_global()?;
    let verdict = |passed| if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    match command {
        Command::Run { files, target } => return check::run(&files, &target.into()).map(verdict),
        Command::Test { paths, bless } => return check::test(&paths, bless).map(verdict),
        Command::Wasm(command) => return wasm::execute(command),
        Command::Compile { file, target, kernels, emit, has_lines, output } => {
            compile::compile(&file, target.into(), &kernels, emit, has_lines, output.as_deref())?;
        }
        Command::Explain { opcode, types, target } => {
            print(explain::explain(&opcode, &types, &target.into())?)?
        }
        Command::Targets => print(targets::table()?)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes to standard output. A reader that closes the pipe early, as `head` does, is not an error.
fn print(output: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error. A failure is ignored, since there is nowhere left to report it.
fn complain(message: &str) {
    _ = writeln!(std::io::stderr(), "{message}");
}

//! The exhaustive sweeps, as a command.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use eyot_checks::sweep::{Selection, Summary, sweep_half, sweep_host};

/// Checks operations on every input that they have.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    sweep: Sweep,
    /// Only targets whose name contains one of these phrases, given between commas
    #[arg(long, global = true)]
    target: Option<String>,
    /// Only kernels whose name contains one of these words, such as fdiv or fpromote_f32x8
    #[arg(long, global = true)]
    case: Option<String>,
}

#[derive(Subcommand)]
enum Sweep {
    /// All 65,536 inputs of each unary f16 operation and conversion, on every target
    Half,
    /// All 2^32 inputs of f32 to f16, of f32's saturating conversions and of binary f16 arithmetic, on an x86-64 host
    Host {
        /// Take only one block of 65,536 inputs in this many
        #[arg(long, default_value = "1")]
        stride: NonZeroUsize,
    },
}

fn main() -> Result<ExitCode> {
    let Arguments { sweep, target, case } = Arguments::parse();
    let selection = Selection { target, case };
    let Summary { passed, failed, results } = match sweep {
        Sweep::Half => sweep_half(&selection)?,
        Sweep::Host { stride } => sweep_host(&selection, stride.get())?,
    };
    ensure!(passed + failed > 0, "nothing that can run here passes the filters");
    println!("{passed} passed, {failed} failed; {results} results agree");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

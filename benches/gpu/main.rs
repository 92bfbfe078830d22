//! Counts the instructions in the innermost loops of four GPU kernels, and their spills, beside LLVM's: in gfx1100's
//! machine code, and in the SASS that `ptxas` makes for sm_90.
//!
//! An argument selects kernels or a GPU by name, and `--listings` prints the loops. The SASS needs `nvdisasm`, from
//! NVIDIA's Python package `nvidia-cuda-nvdisasm`.

mod compile;
mod listing;
mod loops;

use anyhow::{Result, ensure};
use compile::{GFX1100, Gpu, KERNELS, SM_90};
use eyot_benches::{is_chosen, print_summary};
use listing::Instruction;

/// How to read one GPU's machine code. The lists have the beginnings of mnemonics.
struct Machine {
    gpu: Gpu,
    disassemble: fn(&[u8], &str) -> Result<Vec<Instruction>>,
    /// Instructions that only advise the scheduler. SASS has these as fields of other instructions.
    hints: &'static [&'static str],
    /// The kernels have no stack slots, so each access to the stack is a spill or a reload.
    spills: &'static [&'static str],
}

const MACHINES: [Machine; 3] = [
    Machine {
        gpu: GFX1100,
        disassemble: listing::of_gfx1100,
        hints: &["s_delay_alu", "s_clause", "s_nop"],
        spills: &["scratch_", "v_writelane"],
    },
    Machine { gpu: SM_90, disassemble: listing::of_ptx, hints: &[], spills: &["STL", "LDL"] },
    // LLVM's code keeps the hardware's NaNs too.
    Machine {
        gpu: Gpu { target: "nvptx64 sm_90 machine_nans", ..SM_90 },
        disassemble: listing::of_ptx,
        hints: &[],
        spills: &["STL", "LDL"],
    },
];

fn columns([ours, theirs]: [usize; 2]) -> String {
    format!("{ours:8}{theirs:8}{:8.2}", ours as f64 / theirs as f64)
}

fn print_side_by_side([ours, theirs]: [&[&Instruction]; 2]) {
    for row in 0..ours.len().max(theirs.len()) {
        let [left, right] =
            [ours, theirs].map(|body| body.get(row).map_or("", |instruction| &instruction.text));
        println!("    {left:80} {right}");
    }
}

fn compare(machine: &Machine, kernels: &[&str]) -> Result<()> {
    let (target, has_hints) = (machine.gpu.target, !machine.hints.is_empty());
    let objects =
        [compile::with_eyot(&format!("{target} opt_level=speed"))?, compile::with_llvm(&machine.gpu)?];
    let heading = format!("{:>8}{:>8}{:>8}", "Eyot", "LLVM", "ratio");
    println!("\n{target:24}{:>24}{:>24}", "instructions", if has_hints { "without hints" } else { "" });
    println!("{:24}{heading}{}", "", if has_hints { &heading } else { "" });
    let mut rows = Vec::new();
    for kernel in kernels {
        let code = [(machine.disassemble)(&objects[0], kernel)?, (machine.disassemble)(&objects[1], kernel)?];
        let [ours, theirs] = code.each_ref().map(|code| loops::innermost(code));
        ensure!(
            ours.len() == theirs.len() && !ours.is_empty(),
            "`{kernel}` has {} innermost loops from Eyot, and {} from LLVM",
            ours.len(),
            theirs.len()
        );
        for (number, (ours, theirs)) in (1..).zip(ours.iter().zip(&theirs)) {
            let (name, bodies) = (format!("{kernel}, loop {number}"), [&ours[..], &theirs[..]]);
            let all = bodies.map(<[_]>::len);
            let work = bodies.map(|body| body.iter().filter(|each| !each.is(machine.hints)).count());
            println!("{name:24}{}{}", columns(all), if has_hints { columns(work) } else { String::new() });
            if std::env::args().any(|argument| argument == "--listings") {
                print_side_by_side(bodies);
            }
            rows.push((name, [all, work].map(|[ours, theirs]| ours as f64 / theirs as f64)));
        }
        let [ours, theirs] = code.map(|code| code.iter().filter(|each| each.is(machine.spills)).count());
        println!("{:24}{ours:8}{theirs:8}", format!("{kernel}, spills"));
    }
    let ratios = |column: usize| rows.iter().map(move |(name, ratios)| (name.as_str(), ratios[column]));
    print_summary("instructions", ratios(0));
    if has_hints {
        print_summary("without hints", ratios(1));
    }
    Ok(())
}

fn main() -> Result<()> {
    for machine in &MACHINES {
        let mut kernels = KERNELS.to_vec();
        kernels.retain(|kernel| is_chosen(&format!("{} {kernel}", machine.gpu.target)));
        if !kernels.is_empty() {
            compare(machine, &kernels)?;
        }
    }
    Ok(())
}

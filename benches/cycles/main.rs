//! Estimates with `llvm-mca` the cycles of the 30 loops and of the kernels on CPUs that the host is not, for Eyot's code
//! and for that of `llc -O2`. An argument selects the rows whose `CPU/name` contains it.
//!
//! Each function runs in QEMU on two amounts of work, and `llvm-mca` is given the instructions that it executed. The
//! difference leaves the inner loops alone, however they are unrolled and whichever branches they take. A function for
//! which LLVM calls a library is not compared, since its cycles would be those of the library.
//!
//! `-- --uncorrected` turns off the one correction to the models, which [`corrected`] explains.

mod trace;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cranelift_codegen::ir::Type;
use eyot_benches::{
    KERNEL_SIZES, KERNELS, LOOP_SIZES, build, compile, data, is_chosen, operand, output, print_summary, table,
};
use eyot_harness::clif::{ClifFile, value};
use fastrand::Rng;
use trace::{BYTES, Program, SOMEWHERE};

struct Cpu {
    /// LLVM's name for it.
    name: &'static str,
    /// Eyot's target with the same features.
    target: &'static str,
    triple: &'static str,
    qemu: &'static str,
    qemu_model: &'static str,
}

const CPUS: [Cpu; 3] = [
    Cpu {
        name: "neoverse-n1",
        target: "aarch64 has_fp16 has_lse has_dotprod",
        triple: "aarch64-linux-gnu",
        qemu: "qemu-aarch64",
        qemu_model: "neoverse-n1",
    },
    Cpu {
        name: "pwr9",
        target: "powerpc64le power9",
        triple: "powerpc64le-linux-gnu",
        qemu: "qemu-ppc64le",
        qemu_model: "power9",
    },
    Cpu {
        name: "pwr8",
        target: "powerpc64le",
        triple: "powerpc64le-linux-gnu",
        qemu: "qemu-ppc64le",
        qemu_model: "power8",
    },
];

/// The functions of `data/{stem}.clif` and `data/{stem}.ll`.
struct Suite {
    stem: &'static str,
    /// What a function's last argument counts.
    unit: &'static str,
    /// The rows that a kernel is given, and 0 for a loop.
    rows: fn(&str) -> usize,
    /// The two amounts of work. The smaller one already fills the CPU's reorder buffer.
    counts: [usize; 2],
    /// Each function's name, and its three operands.
    functions: Vec<(String, Vec<u8>)>,
}

struct Estimate {
    /// For each further unit of work.
    cycles: f64,
    /// Whether the model knew every instruction of the inner loops. POWER8's lacks `cror`, for one.
    is_complete: bool,
    results: Vec<u8>,
}

fn main() -> Result<()> {
    let (folder, suites) = (tempfile::tempdir()?, [loops()?, kernels()]);
    for cpu in &CPUS {
        suites.iter().try_for_each(|suite| report(cpu, suite, folder.path()))?;
    }
    Ok(())
}

fn loops() -> Result<Suite> {
    let mut functions = Vec::new();
    for row in table("loops.tsv")? {
        let (name, ty) = (&row["name"], value::parse_type(&row["operand"]).context("an unknown type")?);
        let (is_signed, random) = (!name.starts_with("sqrt"), &mut Rng::with_seed(1));
        functions.push((name.clone(), operand(ty.lane_type(), 3 * BYTES, LOOP_SIZES, is_signed, random)));
    }
    Ok(Suite { stem: "loops", unit: "iteration", rows: |_| 0, counts: [64, 160], functions })
}

fn kernels() -> Suite {
    let operands = |[x, y]: [Type; 2]| {
        let random = &mut Rng::with_seed(1);
        [x, y, y].map(|lane| operand(lane, BYTES, KERNEL_SIZES, true, random)).concat()
    };
    let functions = KERNELS.into_iter().map(|(name, lanes)| (name.to_owned(), operands(lanes))).collect();
    // A tile spans 16 rows.
    let rows = |name: &str| if name == "gemm_tile" { 16 } else { 1 };
    Suite { stem: "kernels", unit: "column", rows, counts: [512, 1024], functions }
}

fn report(cpu: &Cpu, suite: &Suite, folder: &Path) -> Result<()> {
    let chosen = suite.functions.iter().filter(|(name, _)| is_chosen(&format!("{}/{name}", cpu.name)));
    let (names, operands): (Vec<_>, Vec<_>) = chosen.map(|(name, bytes)| (name.as_str(), bytes)).unzip();
    if names.is_empty() {
        return Ok(());
    }
    let [eyot, llvm] = programs(cpu, suite.stem, &names, folder)?;
    let (input, mut ratios) = (folder.join("operands"), Vec::new());
    println!("\nEstimated cycles per {} of the {} on {}", suite.unit, suite.stem, cpu.name);
    println!("{:32}{:>8}{:>8}{:>8}", "function", "Eyot", "LLVM", "ratio");
    for (name, operands) in names.iter().zip(operands) {
        if llvm.calls_library(name)? {
            println!("{name:32}  LLVM calls a library");
            continue;
        }
        std::fs::write(&input, operands)?;
        let (ours, theirs) =
            (estimate(cpu, suite, &eyot, name, &input)?, estimate(cpu, suite, &llvm, name, &input)?);
        ensure!(ours.results == theirs.results, "{name}: Eyot's results differ from LLVM's");
        ensure!(ours.results.iter().any(|&byte| byte != 0), "{name}: there are no results");
        ensure!(ours.is_complete, "{name}: `llvm-mca` skipped some of Eyot's instructions");
        let remark =
            if theirs.is_complete { "" } else { "  without LLVM's instructions that the model lacks" };
        let (ours, theirs) = (ours.cycles, theirs.cycles);
        println!("{name:32}{ours:8.2}{theirs:8.2}{:8.2}{remark}", ours / theirs);
        ratios.push((*name, ours / theirs));
    }
    print_summary(&format!("the {} of {} that LLVM inlines", ratios.len(), names.len()), ratios);
    Ok(())
}

/// Eyot's program and LLVM's.
fn programs<'a>(cpu: &'a Cpu, stem: &str, names: &[&str], folder: &Path) -> Result<[Program<'a>; 2]> {
    let [eyot, llvm] = ["eyot.o", "llvm.o"].map(|name| folder.join(name));
    let file = ClifFile::read(data(stem).with_extension("clif"))?;
    std::fs::write(&eyot, compile(&cpu.target.parse()?, &file)?)?;
    let llc = format!("llc-22 -O2 -mtriple={} -mcpu={} -filetype=obj", cpu.triple, cpu.name);
    build(&llc, &[data(stem).with_extension("ll")], &llvm)?;
    Ok([Program::link(cpu, &eyot, names)?, Program::link(cpu, &llvm, names)?])
}

fn estimate(cpu: &Cpu, suite: &Suite, program: &Program, name: &str, input: &Path) -> Result<Estimate> {
    let (mut regions, mut lengths, mut results) = (format!("{SOMEWHERE}:\n"), Vec::new(), Vec::new());
    let corrects = std::env::args().all(|argument| argument != "--uncorrected");
    for count in suite.counts {
        let run = program.run(name, input, (suite.rows)(name), count)?;
        regions += "# LLVM-MCA-BEGIN\n";
        for instruction in &run.instructions {
            regions += &if corrects { corrected(instruction)? } else { instruction.clone() };
            regions += "\n";
        }
        regions += "# LLVM-MCA-END\n";
        lengths.push(run.instructions.len());
        results = run.results;
    }
    let path = input.with_file_name("trace.s");
    std::fs::write(&path, regions)?;
    let summary = output(
        Command::new("llvm-mca-22")
            .args([format!("-mtriple={}", cpu.triple), format!("-mcpu={}", cpu.name)])
            .args([
                "-iterations=1",
                "-all-views=false",
                "-summary-view",
                "-skip-unsupported-instructions=lack-sched",
            ])
            .arg(path),
    )?;
    let summary = String::from_utf8(summary)?;
    let growth = |label: &str| -> Result<usize> {
        let numbers = summary.lines().filter_map(|line| line.strip_prefix(label)?.trim().parse().ok());
        let [less, more]: [usize; 2] = numbers
            .collect::<Vec<_>>()
            .try_into()
            .ok()
            .with_context(|| format!("`llvm-mca` gave no `{label}`"))?;
        Ok(more - less)
    };
    let cycles = growth("Total Cycles:")? as f64 / (suite.counts[1] - suite.counts[0]) as f64;
    Ok(Estimate { cycles, is_complete: growth("Instructions:")? == lengths[1] - lengths[0], results })
}

/// `llvm-mca` takes POWER's loads of part of a vector register to wait for the register's previous value, which they do
/// not read. That would chain iterations together, by the accident of register allocation. `lxvd2x` has the same cost in
/// its models, and no such dependence.
fn corrected(instruction: &str) -> Result<String> {
    let words: Vec<_> =
        instruction.split([' ', '\t', ',', '(', ')']).filter(|word| !word.is_empty()).collect();
    Ok(match words[..] {
        ["lxsdx" | "lxsiwzx", register, base, index] => format!("lxvd2x {register}, {base}, {index}"),
        ["lxsd", register, _, base] => format!("lxvd2x {}, 0, {base}", 32 + register.parse::<u32>()?),
        _ => instruction.to_owned(),
    })
}

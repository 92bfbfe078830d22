//! Counts the instructions of 494 operations, beside LLVM 22's counts for `data/ops.ll` in `data/llvm.tsv`.
//!
//! Each count includes the loads, the store and the return. `-- --all` lists every operation.
//!
//! LLVM has no setting that keeps f32 vectors off NEON, which flushes subnormals. So where it uses NEON for f32 arithmetic,
//! the column `armv7+exact` has its count after `opt -passes=scalarizer`. Its `fmin` and `fmax` flush even then.
//!
//! `data/llvm-sve.tsv` has the operations on 256-bit vectors, from
//! `llc-22 -O2 -mtriple=aarch64 -mattr=+sve2 -aarch64-sve-vector-bits-min=256`.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use eyot::internals::listed_instructions;
use eyot_benches::{NATIVE, data, geometric_mean, table};
use eyot_harness::clif::ClifFile;
use eyot_harness::text::all_or_errors;
use eyot_harness::unit::Unit;

/// Each native target, its column of LLVM's counts, and the file of operations for its pointer width.
const TARGETS: &[(&str, &str, &str)] = &[
    (NATIVE, "x86_64", "ops64.clif"),
    ("aarch64", "aarch64", "ops64.clif"),
    ("aarch64 has_fp16", "aarch64+fp16", "ops64.clif"),
    ("aarch64 has_sve2 sve_bits=256", "aarch64+sve2-256", "ops64.clif"),
    ("armv7", "armv7+exact", "ops32.clif"),
    ("armv7 flush_subnormals", "armv7", "ops32.clif"),
    ("armv7 flush_subnormals has_fp16", "armv7", "ops32.clif"),
    ("powerpc64le", "powerpc64le+pwr8", "ops64.clif"),
    ("powerpc64le power9", "powerpc64le", "ops64.clif"),
    ("sparc64", "sparc64", "ops64.clif"),
    ("sparc64 machine_nans", "sparc64", "ops64.clif"),
    ("riscv64 has_v has_zfh has_zvfh has_zbb", "riscv64", "ops64.clif"),
    ("wasm32", "wasm32", "ops32.clif"),
    ("nvptx64 sm_90", "nvptx64", "ops64.clif"),
    ("amdgcn gfx1100", "amdgcn", "ops64.clif"),
];
const WORST_SHOWN: usize = 25;

fn main() -> Result<()> {
    let shown = if std::env::args().any(|argument| argument == "--all") { usize::MAX } else { WORST_SHOWN };
    let families: HashMap<_, _> =
        table("ops.tsv")?.iter().map(|row| (row["name"].clone(), row["family"].clone())).collect();
    let tables = [table("llvm.tsv")?, table("llvm-sve.tsv")?];
    for &(target, column, file) in TARGETS {
        let llvm = tables.iter().find(|rows| rows[0].contains_key(column)).context("a column is missing")?;
        let file = ClifFile::read(data(file))?;
        let units = all_or_errors(&file, Unit::compile_all(&target.parse()?, &file.functions, true))?;
        let mut rows = Vec::new();
        for row in llvm {
            // There is no count where LLVM calls a library or fails.
            let Ok(theirs) = row[column].parse::<usize>() else { continue };
            let unit = units.iter().find(|unit| unit.symbol == row["name"]);
            let ours =
                unit.and_then(|unit| listed_instructions(&unit.code)).context("an operation is missing")?;
            rows.push((ours as f64 / theirs as f64, &row["name"], ours, theirs));
        }
        rows.sort_by(|a, b| b.0.total_cmp(&a.0));

        println!("\nInstructions on {target}, worst first");
        println!("{:40}{:>8}{:>8}{:>8}", "operation", "Eyot", "LLVM", "ratio");
        for (ratio, name, ours, theirs) in rows.iter().take(shown) {
            println!("{name:40}{ours:8}{theirs:8}{ratio:8.2}");
        }
        let mut by_family: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for &(ratio, name, ..) in &rows {
            by_family.entry(&families[name]).or_default().push(ratio);
        }
        for (family, ratios) in by_family {
            println!(
                "{:56}{:8.2}",
                format!("family `{family}`, {} operations", ratios.len()),
                geometric_mean(ratios)
            );
        }
        let mean = geometric_mean(rows.iter().map(|row| row.0));
        println!(
            "geometric mean {mean:.3}, over the {} of {} operations that LLVM inlines",
            rows.len(),
            llvm.len()
        );
    }
    Ok(())
}

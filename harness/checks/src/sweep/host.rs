//! Operations with 2^32 inputs, on the host.

use anyhow::{Result, anyhow, bail};
use cranelift_codegen::ir::Endianness;
use cranelift_codegen::ir::types::I64;
use eyot_harness::execute::{Executor, Loaded};
use eyot_harness::testing::note;
use eyot_reference::{Bytes, Datum};
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::operation::{BLOCK, Operation, host_operations};
use super::{Selection, Summary, oracle, progress_bar};
use crate::{Subject, machine, targets};

/// How many blocks a job runs. There are enough that compiling the job's kernels takes little of its time.
const BLOCKS_PER_JOB: usize = 1024;

/// The code paths to sweep, with their lane counts: the hardware's scalar and vector instructions, the sequences for a
/// CPU without F16C or AVX, and integer-only code.
fn paths() -> Result<Vec<(Subject, &'static [u32])>> {
    let native = "x86_64 x86-64-v3 opt_level=speed";
    Ok(vec![
        (Subject::compiled(native)?, &[1, 8]),
        (Subject::compiled("x86_64 opt_level=speed")?, &[4]),
        (Subject::minimal_on(native)?, &[1]),
    ])
}

/// Runs the sweep on one block of 65,536 inputs in every `stride`, and prints each kernel's first failure.
pub fn sweep_host(selection: &Selection, stride: usize) -> Result<Summary> {
    let mut kernels = Vec::new();
    for (subject, shapes) in paths()? {
        kernels.extend(
            targets::runnable(vec![subject], selection.target.as_deref())?.pop().map(|x| (x, shapes)),
        );
    }
    let plan = host_operations().into_iter().map(|operation| {
        let all =
            kernels.iter().flat_map(|(subject, shapes)| shapes.iter().map(move |&lanes| (subject, lanes)));
        let wanted =
            all.filter(|&(_, lanes)| targets::passes(selection.case.as_deref(), &operation.name(lanes)));
        (operation, wanted.collect::<Vec<_>>())
    });
    let plan: Vec<_> = plan.filter(|(_, kernels)| !kernels.is_empty()).collect();
    let blocks: Vec<u16> = (0..=u16::MAX).step_by(stride).collect();
    let (bar, mut summary) = (progress_bar(plan.len() * blocks.len()), Summary::default());
    for (operation, kernels) in plan {
        bar.set_message(operation.name(1));
        let jobs = blocks.par_chunks(BLOCKS_PER_JOB).with_max_len(1);
        let verdicts: Vec<Vec<Result<()>>> =
            jobs.map(|blocks| job(operation, &kernels, blocks, &bar)).collect();
        for (index, &(subject, lanes)) in kernels.iter().enumerate() {
            if let Some(error) = verdicts.iter().find_map(|verdicts| verdicts[index].as_ref().err()) {
                bar.suspend(|| {
                    note(format_args!("FAIL [{}] {}: {error:#}", subject.name(), operation.name(lanes)))
                });
                summary.failed += 1;
            } else {
                summary.passed += 1;
                summary.results += (blocks.len() * BLOCK) as u64;
            }
        }
    }
    bar.finish_and_clear();
    Ok(summary)
}

/// Returns a verdict for each kernel. The kernels share each block's expected results, which take longer to compute
/// than most kernels take to run.
fn job(
    operation: Operation,
    kernels: &[(&Subject, u32)],
    blocks: &[u16],
    bar: &ProgressBar,
) -> Vec<Result<()>> {
    let compile =
        |&(subject, lanes): &(&Subject, u32)| subject.program(&operation.kernel(lanes, I64).functions);
    let mut machines: Vec<_> = kernels.iter().map(|kernel| (Executor::default(), compile(kernel))).collect();
    let loaded = machines.iter_mut().map(|(executor, program)| match program {
        Ok(program) => executor.load(program),
        Err(error) => Err(anyhow!("{error:#}")),
    });
    let mut loaded: Vec<Result<Loaded>> = loaded.collect();
    let mut buffer = vec![0; operation.results_offset() + operation.results_len()];
    let mut expected = Bytes::exact(&buffer[operation.results_offset()..]);
    for &block in blocks {
        oracle::write_operands(operation, block, &mut buffer);
        oracle::write_results(operation, block, &mut expected);
        for slot in &mut loaded {
            if let Ok(code) = slot
                && let Err(error) = check_block(operation, code, &mut buffer, &expected)
            {
                *slot = Err(error);
            }
        }
        bar.inc(1);
    }
    loaded.into_iter().map(|code| code.map(drop)).collect()
}

fn check_block(operation: Operation, code: &mut Loaded, buffer: &mut [u8], expected: &Bytes) -> Result<()> {
    // Poison the results, or a kernel that stored nothing would pass with those of the previous kernel.
    buffer[operation.results_offset()..].fill(0xa5);
    machine::call(code, 0, buffer).map_err(|outcome| anyhow!("{outcome}"))?;
    let (operands, results) = buffer.split_at(operation.results_offset());
    let Some(offset) = expected.first_difference(results) else { return Ok(()) };
    let (from, to) = (operation.from, operation.to);
    let index = offset / to.bytes() as usize;
    let arrays = operands.chunks(operands.len() / operation.arity());
    let operands =
        arrays.map(|array| Datum::from_le_bytes(from, &array[index * from.bytes() as usize..]).to_string());
    let at = index * to.bytes() as usize;
    let (expected, actual) =
        (expected.read(at, to, Endianness::Little), Datum::from_le_bytes(to, &results[at..]));
    bail!("expected {expected}, got {actual}, from {}", operands.collect::<Vec<_>>().join(", "))
}

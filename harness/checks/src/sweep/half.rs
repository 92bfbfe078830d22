//! Each unary f16 operation and conversion, on all 65,536 inputs and on every target.

use anyhow::Result;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Endianness, Opcode};
use eyot_generator::Writer;
use eyot_harness::testing::note;
use eyot_reference::Bytes;
use rayon::prelude::*;

use super::operation::{BLOCK, Operation};
use super::{Selection, Summary, progress_bar};
use crate::trial::{Finding, Model, Outcome, Trial};
use crate::{Subject, targets};

/// Each operation, with the number of lanes that it takes at a time.
fn kernels() -> Vec<(Operation, u32)> {
    use Opcode::*;
    let ints = [I8, I16, I32, I64, I128];
    let groups: [(&[Opcode], Type, &[Type]); 4] = [
        (&[Sqrt, Ceil, Floor, Trunc, Nearest, Fneg, Fabs], F16, &[F16]),
        (&[Fpromote], F16, &[F32, F64, F128]),
        (&[FcvtToSintSat, FcvtToUintSat, FcvtToSint, FcvtToUint], F16, &ints),
        (&[FcvtFromSint, FcvtFromUint], I16, &[F16]),
    ];
    let mut kernels = Vec::new();
    for (opcodes, from, results) in groups {
        for (&opcode, &to) in opcodes.iter().flat_map(|opcode| results.iter().map(move |to| (opcode, to))) {
            let shapes: &[u32] = if opcode.can_trap() { &[1] } else { &[1, 4, 8] };
            kernels.extend(shapes.iter().map(|&lanes| (Operation { opcode, from, to }, lanes)));
        }
    }
    kernels
}

fn trial(operation: Operation, lanes: u32, model: Model) -> Trial {
    let encode = if model.byte_order == Endianness::Big { u16::to_be_bytes } else { u16::to_le_bytes };
    let values = (0..=u16::MAX).map(encode);
    let (case, mut inputs): (_, Vec<Vec<u8>>) = if operation.opcode.can_trap() {
        // A trap would end a loop, so each input gets its own call.
        let mut writer = Writer::new(&operation.name(lanes), model.pointer);
        let x = writer.input(operation.from);
        let result = writer.unary(operation.opcode, operation.to, x);
        writer.output(result);
        (writer.finish(), values.map(Vec::from).collect())
    } else {
        (operation.kernel(lanes, model.pointer), vec![values.flatten().collect()])
    };
    inputs.iter_mut().for_each(|input| input.resize(case.len, 0xa5));
    Trial::new(case, model, inputs).expect("a kernel has a meaning")
}

/// Names the input of a kernel's first wrong result.
fn describe(operation: Operation, trial: &Trial, finding: &Finding) -> String {
    let (Finding::Differs { actual: Outcome::Returned(actual), .. }, [call]) = (finding, &trial.calls[..])
    else {
        return trial.describe(finding);
    };
    let Outcome::Returned(expected) = &call.expected else { return trial.describe(finding) };
    let (start, size) = (operation.results_offset(), operation.to.bytes() as usize);
    let index = expected.first_excess(actual).and_then(|at| at.checked_sub(start)).map(|at| at / size);
    let Some(index) = index.filter(|&index| index < BLOCK) else { return trial.describe(finding) };
    let show = |bytes: &Bytes| bytes.read(start + index * size, operation.to, trial.model.byte_order);
    format!("expected {}, got {}, from {index:#06x}", show(expected), show(actual))
}

/// Runs the sweep, and prints each failure.
pub fn sweep_half(selection: &Selection) -> Result<Summary> {
    // The optimizer has nothing to work on in a kernel, so one level is enough.
    let mut subjects: Vec<Subject> = targets::compiled()?.into_iter().chain(targets::minimal()?).collect();
    subjects.retain(|subject| subject.name().ends_with(targets::OPT_LEVELS[1]));
    let subjects = targets::runnable(subjects, selection.target.as_deref())?;
    let mut kernels = kernels();
    kernels.retain(|(operation, lanes)| targets::passes(selection.case.as_deref(), &operation.name(*lanes)));
    // The evaluator is slow, so the subjects that use it run only scalar kernels.
    let takers = |lanes: u32| subjects.iter().filter(move |subject| lanes == 1 || subject.target().is_some());
    let bar = progress_bar(kernels.iter().map(|&(_, lanes)| takers(lanes).count()).sum());
    let verdicts = kernels.par_iter().with_max_len(1).flat_map_iter(|&(operation, lanes)| {
        bar.set_message(operation.name(lanes));
        let mut trials: Vec<Trial> = Vec::new();
        let passes = |subject: &Subject| {
            if !trials.iter().any(|trial| trial.model == subject.model()) {
                trials.push(trial(operation, lanes, subject.model()));
            }
            let trial = trials.iter().find(|trial| trial.model == subject.model()).expect("it was just made");
            let finding = subject.check(trial).map(|finding| describe(operation, trial, &finding));
            if let Some(finding) = &finding {
                bar.suspend(|| {
                    note(format_args!("FAIL [{}] {}: {finding}", subject.name(), operation.name(lanes)))
                });
            }
            bar.inc(1);
            finding.is_none()
        };
        takers(lanes).map(passes).collect::<Vec<_>>()
    });
    let (passed, failed): (Vec<bool>, Vec<bool>) = verdicts.partition(|&passed| passed);
    bar.finish_and_clear();
    Ok(Summary { passed: passed.len(), failed: failed.len(), results: (passed.len() * BLOCK) as u64 })
}

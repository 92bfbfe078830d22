//! Shrinks a failing case for as long as it keeps failing.

mod clean;

use std::mem::discriminant;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, UserFuncName, Value};
use cranelift_codegen::{settings, verify_function};
use eyot_generator::Case;
use eyot_reference::{Bytes, Config, Stop};

use crate::trial::{Finding, Outcome, Trial, instructions, outcome, outcome_after};

/// A way to simplify one instruction.
#[derive(Clone, Copy)]
enum Edit {
    Remove,
    /// Replace a branch with a jump along this edge.
    Follow(usize),
    /// Use this operand in place of the result.
    Bypass(usize),
    /// Replace the instruction with loads from the buffer, which gets the values that its results had.
    Load,
    /// Store this operand of the stored value's definition instead, to get closer to the first wrong value.
    StoreOperand(usize),
}

const EDITS: [Edit; 11] = {
    use Edit::*;
    [
        Remove,
        Follow(0),
        Follow(1),
        Follow(2),
        StoreOperand(0),
        StoreOperand(1),
        StoreOperand(2),
        Load,
        Bypass(0),
        Bypass(1),
        Bypass(2),
    ]
};

/// How many smaller trials one reduction may try.
const MOST_ATTEMPTS: usize = 1500;
/// Limits the evaluator's steps, since an edit can make a loop infinite.
const FUEL: u64 = 50_000;

/// Returns the smallest trial found, of at most one call, for which `check` gives a finding of the same kind.
pub fn reduce(
    trial: &Trial,
    finding: &Finding,
    check: impl Fn(&Trial) -> Option<Finding>,
) -> (Trial, Finding) {
    let mut best = (trial.clone(), finding.clone());
    if let Finding::Differs { call, .. } = &mut best.1 {
        best.0.calls = vec![trial.calls[std::mem::take(call)].clone()];
    }
    best.0.calls.truncate(1);
    let mut attempts = 0;
    let mut attempt = |best: &mut (Trial, Finding), name: &UserFuncName, insts: &[Inst], edit| {
        let index = best.0.case.functions.iter().position(|function| function.name == *name);
        let candidate = edited(&best.0, index.filter(|_| attempts < MOST_ATTEMPTS)?, insts, edit)?;
        attempts += 1;
        let found = check(&candidate).filter(|found| is_alike(found, finding))?;
        *best = (candidate, found);
        Some(())
    };
    let size =
        |case: &Case| case.functions.iter().map(|function| instructions(function).len()).sum::<usize>();
    let mut before = usize::MAX;
    while size(&best.0.case) < before {
        before = size(&best.0.case);
        for function in best.0.case.functions.clone() {
            // Most of a large case computes unrelated results. Removing their stores in bulk deletes it in a few steps.
            let mut stores = instructions(&function);
            stores.retain(|&inst| function.dfg.insts[inst].opcode() == Opcode::Store);
            for log2 in (1..stores.len().max(1).ilog2()).rev() {
                stores
                    .chunks(1 << log2)
                    .for_each(|run| _ = attempt(&mut best, &function.name, run, Edit::Remove));
            }
            for inst in instructions(&function).into_iter().rev() {
                EDITS.into_iter().for_each(|edit| _ = attempt(&mut best, &function.name, &[inst], edit));
            }
        }
    }
    best
}

fn is_alike(x: &Finding, y: &Finding) -> bool {
    match (x, y) {
        (Finding::Differs { actual: x, .. }, Finding::Differs { actual: y, .. }) => {
            discriminant(x) == discriminant(y)
        }
        _ => discriminant(x) == discriminant(y),
    }
}

/// Makes room in the buffer for `value`, and returns the buffer's address and the offset.
fn new_slot(case: &mut Case, index: usize, value: Value) -> (Value, i32) {
    let function = &case.functions[index];
    let offset = case.len.next_multiple_of(16);
    case.len = offset + function.dfg.value_type(value).bytes().next_multiple_of(16) as usize;
    (function.dfg.block_params(function.layout.entry_block().expect("a block"))[0], offset as i32)
}

/// Returns the trial with `edit` applied, if it is valid. Only [`Edit::Remove`] takes several instructions.
fn edited(trial: &Trial, index: usize, insts: &[Inst], edit: Edit) -> Option<Trial> {
    let original = &trial.case.functions[index];
    let insts: Vec<Inst> =
        insts.iter().copied().filter(|&inst| original.layout.inst_block(inst).is_some()).collect();
    let inst = *insts.first()?;
    let (dfg, flags) = (&original.dfg, MemFlagsData::new().with_notrap());
    let (data, operands, results) = (dfg.insts[inst], dfg.inst_args(inst), dfg.inst_results(inst));
    let mut input = trial.calls.first().map_or(vec![0; trial.case.len], |call| call.input.clone());
    let config = Config { fuel: FUEL, ..trial.model.config() };
    let mut case = trial.case.clone();
    case.operands.clear();
    match edit {
        Edit::Remove if !data.opcode().is_terminator() => {
            insts.iter().for_each(|&inst| case.functions[index].layout.remove_inst(inst));
        }
        Edit::Follow(edge) if matches!(data.opcode(), Opcode::Brif | Opcode::BrTable) => {
            let destination = *data.branch_destination(&dfg.jump_tables, &dfg.exception_tables).get(edge)?;
            case.functions[index].dfg.insts[inst] =
                InstructionData::Jump { opcode: Opcode::Jump, destination };
        }
        Edit::Bypass(operand) if results.len() == 1 => {
            let operand =
                *operands.get(operand).filter(|&&x| dfg.value_type(x) == dfg.value_type(results[0]))?;
            let function = &mut case.functions[index];
            function.dfg.clear_results(inst);
            function.dfg.change_to_alias(results[0], operand);
            function.layout.remove_inst(inst);
        }
        Edit::StoreOperand(operand) if data.opcode() == Opcode::Store => {
            let operand = *dfg.inst_args(dfg.value_def(operands[0]).inst()?).get(operand)?;
            let (base, offset) = new_slot(&mut case, index, operand);
            let mut cursor = FuncCursor::new(&mut case.functions[index]).at_inst(inst);
            cursor.ins().store(flags, operand, base, offset);
            cursor.remove_inst();
        }
        Edit::Load if !results.is_empty() && !operands.is_empty() && data.opcode() != Opcode::Load => {
            let slots: Vec<_> = results.iter().map(|&result| new_slot(&mut case, index, result)).collect();
            let mut spying = case.functions.clone();
            case.functions[index].dfg.clear_results(inst);
            for (&result, &(base, offset)) in results.iter().zip(&slots) {
                FuncCursor::new(&mut spying[index]).after_inst(inst).ins().store(flags, result, base, offset);
                let mut cursor = FuncCursor::new(&mut case.functions[index]).at_inst(inst);
                cursor.ins().with_result(result).load(dfg.value_type(result), flags, base, offset);
            }
            case.functions[index].layout.remove_inst(inst);
            input.resize(case.len, 0);
            if let Some(seen) = outcome(&spying, config, &input).ok().as_ref().and_then(Outcome::buffer) {
                input[trial.case.len..].copy_from_slice(&seen.bits[trial.case.len..]);
            }
        }
        _ => return None,
    }
    input.resize(case.len, 0);
    clean::remove_unreachable_blocks(&mut case.functions[index]);
    verify_function(&case.functions[index], &settings::Flags::new(settings::builder())).ok()?;
    clean::simplify(&mut case.functions[index]);
    clean::remove_uncalled(&mut case);
    // An edit may have made the result depend on an address, which only the evaluator would reproduce.
    let [here, moved] = [&[][..], &case.functions[..1]]
        .map(|padding| outcome_after(padding, &case.functions, config, Bytes::exact(&input)));
    if here != moved || here == Err(Stop::OutOfFuel) {
        return None;
    }
    Trial::new(case, trial.model, vec![input]).ok()
}

#[cfg(test)]
mod tests {
    use cranelift_codegen::ir::{Endianness, types};
    use eyot_generator::{Dice, random};
    use eyot_harness::clif::ClifFile;
    use eyot_harness::run::interpret;

    use super::*;
    use crate::trial::evaluate;
    use crate::{Model, filetest};

    /// A subject that adds where it should subtract.
    fn check_faulty(trial: &Trial) -> Option<Finding> {
        let mut functions = trial.case.functions.clone();
        for function in &mut functions {
            for inst in instructions(function) {
                if let InstructionData::Binary { opcode: opcode @ Opcode::Isub, .. } =
                    &mut function.dfg.insts[inst]
                {
                    *opcode = Opcode::Iadd;
                }
            }
        }
        let outcome = |input: &[u8]| evaluate(&functions, trial.model.config(), Bytes::exact(input));
        trial.judge(
            trial
                .calls
                .iter()
                .map(|call| outcome(&call.input).map_or(call.expected.clone(), Outcome::Returned)),
        )
    }

    #[test]
    fn a_planted_fault_becomes_a_short_filetest_that_shows_it() {
        let model = Model {
            pointer: types::I64,
            byte_order: Endianness::Little,
            nans: eyot_reference::Nans::Any,
            vector_scale: 1,
        };
        let found = (0..).filter_map(|seed| {
            let mut dice = Dice::seeded(seed);
            let case = random::case("planted", model.pointer, &mut dice);
            // `test interpret` defines no data.
            if case.functions.iter().any(|function| !function.global_values.is_empty()) {
                return None;
            }
            let input = case.random_input(model.byte_order, &mut dice);
            let trial = Trial::new(case, model, vec![input]).unwrap();
            check_faulty(&trial).map(|finding| (trial, finding))
        });
        for (trial, finding) in found.take(3) {
            let (reduced, finding) = reduce(&trial, &finding, check_faulty);
            let text = filetest::text("test interpret\n", &reduced, &finding);
            assert!(reduced.case.functions.iter().flat_map(instructions).count() <= 25, "{text}");
            let passed_and_failed = |text: &str| {
                let report =
                    interpret(&ClifFile::parse("planted.clif", text).unwrap(), &"pulley64".parse().unwrap());
                (report.passed, report.failed)
            };
            assert_eq!(passed_and_failed(&text), (1, 0), "{text}");
            assert_eq!(passed_and_failed(&text.replace("isub", "iadd")), (0, 1), "{text}");
        }
    }
}

//! Recognizes a byte swap in any mix of shifts, rotations, masks and `bor`s, by following each byte to its source.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value};
use eyot_ir::working::{instructions, uniform_bits};

/// Enough for a chain of seven `bor`s over masked shifts.
const DEPTH: usize = 10;
/// How many instructions one search may visit.
const BUDGET: u32 = 64;

/// For each byte of a value, the byte of the source that it is, or `None` if it is zero.
type Picks = [Option<u8>; 8];

/// Returns whether it replaced anything, in which case it leaves dead code. The function must have no aliases.
pub(crate) fn recognize(func: &mut Function) -> bool {
    let swaps: Vec<_> =
        instructions(func).filter_map(|inst| Some((inst, swapped(&func.dfg, inst)?))).collect();
    swaps.iter().for_each(|&(inst, source)| _ = func.replace(inst).bswap(source));
    !swaps.is_empty()
}

fn swapped(dfg: &DataFlowGraph, inst: Inst) -> Option<Value> {
    let InstructionData::Binary { opcode: Opcode::Bor, .. } = dfg.insts[inst] else { return None };
    let value = dfg.first_result(inst);
    let count = Some(dfg.value_type(value)).filter(|&ty| ty == I32 || ty == I64)?.bytes() as u8;
    // The shallowest search goes first, since the source may be a shift or a mask itself.
    let is_swap = |picks: Picks| (0..count).all(|byte| picks[usize::from(byte)] == Some(count - 1 - byte));
    let mut candidates =
        std::iter::successors(Some(value), |&own| Some(step(dfg, own)?.1)).skip(2).take(DEPTH);
    candidates.find(|&source| trace(dfg, source, value, DEPTH, &mut { BUDGET }).is_some_and(is_swap))
}

/// The operation that makes a value from its first operand, if it only moves or clears whole bytes.
fn step(dfg: &DataFlowGraph, value: Value) -> Option<(Opcode, Value, Value)> {
    use Opcode::{Band, Bor, Ishl, Rotl, Rotr, Ushr};
    let InstructionData::Binary { opcode, args: [x, y] } = dfg.insts[dfg.value_def(value).inst()?] else {
        return None;
    };
    let is_bytewise = match opcode {
        Bor => true,
        Band => uniform_bits(dfg, y)?.to_le_bytes().iter().all(|&byte| byte == 0 || byte == 0xff),
        Ishl | Ushr | Rotl | Rotr => uniform_bits(dfg, y)? % 8 == 0,
        _ => false,
    };
    is_bytewise.then_some((opcode, x, y))
}

fn trace(dfg: &DataFlowGraph, source: Value, value: Value, depth: usize, budget: &mut u32) -> Option<Picks> {
    let count = dfg.value_type(value).bytes() as usize;
    let each = |pick: &dyn Fn(usize) -> Option<u8>| {
        std::array::from_fn(|byte| (byte < count).then(|| pick(byte))?)
    };
    if value == source {
        return Some(each(&|byte| Some(byte as u8)));
    }
    *budget = budget.checked_sub(1)?;
    let ((opcode, x, y), depth) = (step(dfg, value)?, depth.checked_sub(1)?);
    let picks = trace(dfg, source, x, depth, budget)?;
    if opcode == Opcode::Bor {
        let others = trace(dfg, source, y, depth, budget)?;
        let is_disjoint = picks.iter().zip(others).all(|(own, other)| own.is_none() || other.is_none());
        return is_disjoint.then(|| each(&|byte| picks[byte].or(others[byte])));
    }
    let constant = uniform_bits(dfg, y)?;
    let shift = (constant / 8 % count as u128) as usize;
    Some(match opcode {
        Opcode::Band => each(&|byte| picks[byte].filter(|_| constant.to_le_bytes()[byte] != 0)),
        Opcode::Ishl => each(&|byte| picks[byte.checked_sub(shift)?]),
        Opcode::Ushr => each(&|byte| *picks.get(byte + shift)?),
        Opcode::Rotl => each(&|byte| picks[(byte + count - shift) % count]),
        _ => each(&|byte| picks[(byte + shift) % count]),
    })
}

//! If-conversion: a branch whose two sides only compute a value or two becomes `select`s, which cannot be mispredicted.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockCall, Function, InstBuilder, InstructionData, Opcode, Type};

use super::{arguments, block_call, reachable, terminator};
use crate::labels::Assignments;

/// The most instructions, constants aside, that may run needlessly on each side.
const MOST_SPECULATED: usize = 2;
const MOST_CONSTANTS: usize = 4;
const MOST_SELECTS: usize = 2;

/// Returns whether it converted any branch. It leaves the two sides unreachable.
pub(crate) fn convert(func: &mut Function, word: Type, assignments: &mut Assignments) -> bool {
    let (blocks, incoming) = reachable(func);
    blocks.into_iter().filter(|&block| convert_branch(func, &incoming, block, word, assignments)).count() > 0
}

fn convert_branch(
    func: &mut Function,
    incoming: &SecondaryMap<Block, u32>,
    block: Block,
    word: Type,
    assignments: &mut Assignments,
) -> bool {
    let branch = terminator(func, block);
    let InstructionData::Brif { arg: condition, blocks: calls, .. } = func.dfg.insts[branch] else {
        return false;
    };
    let [(first, taken), (second, otherwise)] = calls.map(|call| side(func, incoming, call, word));
    let join = taken.block(&func.dfg.value_lists);
    if join != otherwise.block(&func.dfg.value_lists) {
        return false;
    }
    let pairs: Vec<_> =
        arguments(&func.dfg, taken).into_iter().zip(arguments(&func.dfg, otherwise)).collect();
    let mut choices = pairs.iter().filter(|(a, b)| a != b).map(|&(a, _)| func.dfg.value_type(a));
    if choices.clone().count() > MOST_SELECTS || !choices.all(|ty| fits(ty, word)) {
        return false;
    }
    for side in [first, second].into_iter().flatten() {
        assignments.skip(func, side, branch);
        while let Some(inst) = func.layout.first_inst(side).filter(|&inst| inst != terminator(func, side)) {
            assignments.speculate(inst);
            func.layout.remove_inst(inst);
            func.layout.insert_inst(inst, branch);
        }
    }
    let mut cursor = FuncCursor::new(func).at_inst(branch);
    cursor.use_srcloc(branch);
    let chosen: Vec<_> =
        pairs.iter().map(|&(a, b)| if a == b { a } else { cursor.ins().select(condition, a, b) }).collect();
    let destination = block_call(&mut func.dfg, join, chosen);
    func.dfg.insts[branch] = InstructionData::Jump { opcode: Opcode::Jump, destination };
    true
}

fn fits(ty: Type, word: Type) -> bool {
    ty.is_int() && ty.bits() <= word.bits()
}

/// The block that a destination passes through, if it is cheap enough to run always, and where it then goes.
fn side(
    func: &Function,
    incoming: &SecondaryMap<Block, u32>,
    call: BlockCall,
    word: Type,
) -> (Option<Block>, BlockCall) {
    use Opcode::*;
    let (dfg, block) = (&func.dfg, call.block(&func.dfg.value_lists));
    let (mut speculated, mut constants) = (0, 0);
    if incoming[block] == 1 && dfg.num_block_params(block) == 0 && !func.layout.is_cold(block) {
        for inst in func.layout.block_insts(block) {
            let is_scalar = || fits(dfg.value_type(dfg.first_result(inst)), word);
            match (dfg.insts[inst], dfg.insts[inst].opcode()) {
                (InstructionData::Jump { destination, .. }, _) => return (Some(block), destination),
                (_, Iconst) if constants < MOST_CONSTANTS => constants += 1,
                (
                    _,
                    Iadd | Isub | Ineg | Band | Bor | Bxor | Bnot | Ishl | Ushr | Sshr | Uextend | Sextend
                    | Ireduce,
                ) if speculated < MOST_SPECULATED && is_scalar() => {
                    speculated += 1;
                }
                _ => break,
            }
        }
    }
    (None, call)
}

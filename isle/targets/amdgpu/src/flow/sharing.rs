//! Uniformity analysis. A *shared* value is wave-uniform: it is the same in all active lanes, so it can live in SGPRs.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, BlockArg, DataFlowGraph, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode,
    Value, ValueDef,
};
use eyot_machine::gpu::Coordinate;
use eyot_machine::order::block_arguments;

use super::order::Loop;
use crate::legality::has_scalar_form;

/// After this many passes, all loop parameters are taken as divergent, which keeps the time linear.
const ROUNDS: usize = 8;
const MOST_BYTES: u32 = 8;

fn is_constant(dfg: &DataFlowGraph, inst: Inst) -> bool {
    use Opcode::*;
    matches!(dfg.insts[inst].opcode(), Iconst | F16const | F32const | F64const | Vconst)
}

/// Lanes leave a loop in different iterations, so a value that is live out of a loop is copied to a VGPR inside it.
pub fn copy_what_leaves(func: &mut Function, loops: &[Loop]) {
    let blocks: Vec<Block> = func.layout.blocks().collect();
    let mut latch_of = SecondaryMap::<Block, Option<Block>>::new();
    loops.iter().for_each(|own| latch_of[own.header] = Some(own.latch));
    // The latch of the innermost loop around each block, and whether the walk has passed that.
    let (mut open, mut innermost) = (Vec::new(), SecondaryMap::<Block, Option<Block>>::new());
    let (mut is_closed, mut copies) =
        (SecondaryMap::<Block, bool>::new(), SecondaryMap::<Value, Option<Value>>::new());
    for block in blocks {
        open.extend(latch_of[block]);
        innermost[block] = open.last().copied();
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            let has_left = |&value: &Value| {
                let home = match func.dfg.value_def(value) {
                    ValueDef::Result(inst, _) => {
                        func.layout.inst_block(inst).filter(|_| !is_constant(&func.dfg, inst))
                    }
                    definition => Some(definition.unwrap_block()),
                };
                home.and_then(|home| innermost[home]).is_some_and(|latch| is_closed[latch])
            };
            let left: Vec<Value> = func.dfg.inst_values(inst).filter(has_left).collect();
            for &value in &left {
                copies[value] = copies[value].or_else(|| Some(copy(func, value)));
            }
            if !left.is_empty() {
                func.dfg.map_inst_values(inst, |value| copies[value].unwrap_or(value));
            }
            next = func.layout.next_inst(inst);
        }
        is_closed[block] = open.pop_if(|latch| *latch == block).is_some();
    }
}

fn copy(func: &mut Function, value: Value) -> Value {
    let (ty, definition) = (func.dfg.value_type(value), func.dfg.value_def(value));
    let mut cursor = match definition {
        ValueDef::Result(inst, _) => FuncCursor::new(func).after_inst(inst),
        _ => FuncCursor::new(func).at_first_inst(definition.unwrap_block()),
    };
    cursor.ins().bitcast(ty, MemFlagsData::new(), value)
}

/// `loops` is `None` for irreducible control flow. Lanes may then reach any block but the entry at different times.
pub fn find(
    func: &Function,
    is_kernel: bool,
    loops: Option<&[Loop]>,
    shared: &mut SecondaryMap<Value, bool>,
) {
    let (dfg, entry) = (&func.dfg, func.layout.entry_block());
    let fits = |value: Value| dfg.value_type(value).bytes() <= MOST_BYTES;
    let carried = || loops.into_iter().flatten().flat_map(|own| dfg.block_params(own.header));
    shared.clear();
    for &parameter in
        entry.filter(|_| is_kernel).into_iter().flat_map(|entry| dfg.block_params(entry)).chain(carried())
    {
        shared[parameter] = fits(parameter);
    }
    for round in 1.. {
        let mut has_changed = false;
        for block in func.layout.blocks() {
            let is_in_step = loops.is_some() || Some(block) == entry;
            for inst in func.layout.block_insts(block) {
                if let &[result] = dfg.inst_results(inst) {
                    let is_computed = has_scalar_form(dfg.insts[inst].opcode(), dfg.value_type(result))
                        && dfg.inst_args(inst).iter().all(|&operand| shared[operand]);
                    let is_read = matches!(
                        Coordinate::read_by(func, inst),
                        Some((Coordinate::BlockIndex | Coordinate::BlockSize, _))
                    );
                    shared[result] =
                        is_constant(dfg, inst) && fits(result) || is_in_step && (is_computed || is_read);
                }
                let InstructionData::Jump { destination, .. } = dfg.insts[inst] else { continue };
                for (argument, parameter) in block_arguments(dfg, destination) {
                    if !matches!(argument, BlockArg::Value(value) if shared[value]) {
                        has_changed |= std::mem::take(&mut shared[parameter]);
                    }
                }
            }
        }
        if !has_changed {
            break;
        }
        if round == ROUNDS {
            carried().for_each(|&parameter| shared[parameter] = false);
        }
    }
}

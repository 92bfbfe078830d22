//! Gives each access to shared memory a 32-bit offset in place of its generic address.

use std::borrow::Cow;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, InstBuilder, Opcode, Value, ValueDef};
use eyot_ir::working::{instructions, make_value, uniform_bits};

use super::arrange::reverse_postorder;
use super::spaces::{Space, Spaces};
use super::{Intrinsic, liveness};
use crate::order::block_arguments;

/// Where shared memory starts in its address space.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    At(u32),
    /// The backend gets a call of `eyot_shared_memory` with an `i32` result.
    Symbolic,
}

/// The position of an access's address among its operands.
fn address_position(func: &Function, inst: Inst) -> Option<usize> {
    match func.dfg.insts[inst].opcode() {
        Opcode::AtomicRmw | Opcode::AtomicCas => Some(0),
        opcode if opcode.can_store() => Some(1),
        opcode if opcode.can_load() && opcode != Opcode::Fence => Some(0),
        _ => None,
    }
}

/// The address of an instruction, if it is an access.
pub fn address_of(func: &Function, inst: Inst) -> Option<Value> {
    func.dfg.inst_args(inst).get(address_position(func, inst)?).copied()
}

pub fn use_offsets(func: &mut Cow<Function>, spaces: &mut Spaces, start: Start) {
    let is_shared =
        |&inst: &Inst| address_of(func, inst).is_some_and(|address| spaces[address] == Space::Shared);
    let accesses: Vec<(Inst, usize)> = instructions(func)
        .filter(is_shared)
        .filter_map(|inst| Some((inst, address_position(func, inst)?)))
        .collect();
    if !accesses.is_empty() {
        narrow(func.to_mut(), spaces, &accesses, start);
    }
}

/// Repeats the arithmetic behind each address in 32 bits, beside the original, and removes what that leaves dead.
fn narrow(func: &mut Function, spaces: &mut Spaces, accesses: &[(Inst, usize)], start: Start) {
    let blocks = &reverse_postorder(func);
    let addresses = accesses.iter().map(|&(inst, position)| func.dfg.inst_args(inst)[position]);
    let wanted = sources_of(func, addresses.collect());
    let mut twins = Twins { of: SecondaryMap::new(), start };
    let mut carried = SecondaryMap::<Block, Vec<usize>>::new();
    for &block in blocks {
        let insts: Vec<Inst> = func.layout.block_insts(block).collect();
        for (position, parameter) in func.dfg.block_params(block).to_vec().into_iter().enumerate() {
            if wanted.contains(parameter) && block == blocks[0] {
                twins.of[parameter] =
                    Some(FuncCursor::new(func).at_first_inst(block).ins().ireduce(I32, parameter));
            } else if wanted.contains(parameter) {
                twins.of[parameter] = Some(func.dfg.append_block_param(block, I32));
                carried[block].push(position);
            }
        }
        for inst in insts {
            for result in func.dfg.inst_results(inst).to_vec().into_iter().filter(|&own| wanted.contains(own))
            {
                let mut cursor = FuncCursor::new(func).after_inst(inst);
                cursor.set_srcloc(cursor.func.srcloc(inst));
                twins.of[result] = Some(twins.build(&mut cursor, inst, result));
            }
        }
    }
    for &block in blocks {
        liveness::edit_destinations(func, block, |target, arguments| {
            for &position in &carried[target] {
                arguments.extend(arguments[position].as_value().map(|own| BlockArg::Value(twins.get(own))));
            }
        });
    }
    for &(inst, position) in accesses {
        let address = &mut func.dfg.inst_args_mut(inst)[position];
        *address = twins.get(*address);
        spaces[*address] = Space::Shared;
    }
    liveness::remove_dead(func);
}

/// The operands whose low halves give the low half of an instruction's result.
fn narrowed_operands(func: &Function, inst: Inst) -> &[Value] {
    let operands = func.dfg.inst_args(inst);
    match func.dfg.insts[inst].opcode() {
        Opcode::Iadd | Opcode::Isub | Opcode::Imul | Opcode::Band => operands,
        Opcode::Ishl if uniform_bits(&func.dfg, operands[1]).is_some_and(|count| count < 32) => {
            &operands[..1]
        }
        Opcode::Select | Opcode::SelectSpectreGuard => &operands[1..],
        _ => &[],
    }
}

/// The 64-bit values that need a 32-bit twin.
fn sources_of(func: &Function, mut pending: Vec<Value>) -> EntitySet<Value> {
    let (dfg, mut wanted) = (&func.dfg, EntitySet::new());
    let mut incoming = SecondaryMap::<Value, Vec<Value>>::new();
    for inst in instructions(func) {
        for &destination in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            block_arguments(dfg, destination)
                .for_each(|(own, parameter)| incoming[parameter].extend(own.as_value()));
        }
    }
    while let Some(value) = pending.pop() {
        match dfg.value_def(value) {
            _ if !wanted.insert(value) => {}
            ValueDef::Result(inst, _) => pending.extend(narrowed_operands(func, inst)),
            _ => pending.extend(&incoming[value]),
        }
    }
    wanted
}

struct Twins {
    of: SecondaryMap<Value, Option<Value>>,
    start: Start,
}

impl Twins {
    fn get(&self, value: Value) -> Value {
        self.of[value].expect("a definition comes before its uses")
    }

    fn build(&self, cursor: &mut FuncCursor, inst: Inst, result: Value) -> Value {
        let (dfg, mut data) = (&cursor.func.dfg, cursor.func.dfg.insts[inst]);
        let (operands, narrowed) = (dfg.inst_args(inst), narrowed_operands(cursor.func, inst));
        let is_zero = |value| uniform_bits(dfg, self.get(value)) == Some(0);
        let is_start = Intrinsic::called_by(cursor.func, inst) == Some(Intrinsic::SharedMemory);
        match (data.opcode(), operands, uniform_bits(dfg, result)) {
            (.., Some(bits)) => return cursor.ins().iconst(I32, i64::from(bits as u32)),
            (Opcode::Iadd, &[zero, other], _) | (Opcode::Iadd, &[other, zero], _) if is_zero(zero) => {
                return self.get(other);
            }
            // Addressing modes take a constant from the right.
            (Opcode::Iadd, &[x, y], _) if uniform_bits(dfg, self.get(x)).is_some() => {
                return cursor.ins().iadd(self.get(y), self.get(x));
            }
            (Opcode::Uextend | Opcode::Sextend, &[index], _) if dfg.value_type(index) == I32 => return index,
            (Opcode::Uextend | Opcode::Sextend, ..) => {}
            _ if is_start && let Start::At(start) = self.start => {
                return cursor.ins().iconst(I32, i64::from(start));
            }
            _ if is_start => {}
            _ if narrowed.is_empty() => return cursor.ins().ireduce(I32, result),
            _ => {}
        }
        let first = usize::from(matches!(data.opcode(), Opcode::Select | Opcode::SelectSpectreGuard));
        let twins: Vec<Value> = narrowed.iter().map(|&operand| self.get(operand)).collect();
        data.arguments_mut(&mut cursor.func.dfg.value_lists)[first..][..twins.len()].copy_from_slice(&twins);
        let twin = make_value(&mut cursor.func.dfg, data, I32);
        let (inst, location) = (cursor.func.dfg.value_def(twin).unwrap_inst(), cursor.srcloc());
        cursor.insert_inst(inst);
        cursor.func.set_srcloc(inst, location);
        twin
    }
}

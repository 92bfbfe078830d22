//! Finds the address space that each pointer provably points into.
//!
//! CLIF's pointers are plain integers, so `p + (q - p)` points wherever `q` does. The analysis therefore tracks how each
//! value depends on the address of shared memory and on those of the stack, and assumes only that a program does not
//! know how far apart the spaces are.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Function, Inst, Opcode, Value};
use eyot_ir::working::uniform_bits;

use super::arrange::reverse_postorder;
use super::{Intrinsic, is_real_call};
use crate::order::block_arguments;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Space {
    #[default]
    Generic,
    Global,
    Shared,
}

pub type Spaces = SecondaryMap<Value, Space>;

/// The widest number that cannot be the distance between two spaces: a 32-bit index times the size of an element.
const OFFSET_BITS: u32 = 48;
/// After this many passes nothing is assumed of block parameters or loads, which keeps the time linear.
const ROUNDS: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Origin {
    #[default]
    Unreached,
    /// The address of shared memory plus an offset.
    Shared,
    /// A number that does not depend on any shared or stack address, plus one of this many bits that may.
    Number(u32),
}

const UNKNOWN: Origin = Origin::Number(64);

impl Origin {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unreached, either) | (either, Self::Unreached) => either,
            (Self::Shared, Self::Shared) => self,
            _ => Self::Number(self.bits().max(other.bits())),
        }
    }

    fn bits(self) -> u32 {
        match self {
            Self::Unreached => 0,
            Self::Shared => 64,
            Self::Number(bits) => bits,
        }
    }
}

struct Analysis<'a> {
    func: &'a Function,
    origins: SecondaryMap<Value, Origin>,
    /// Whether memory may hold something that depends on a shared or stack address.
    has_escaped: bool,
}

pub fn find_spaces(func: &Function, is_kernel: bool) -> Spaces {
    let blocks = reverse_postorder(func);
    let insts = || blocks.iter().flat_map(|&block| func.layout.block_insts(block));
    let has_escaped = !is_kernel || insts().any(|inst| is_real_call(func, inst));
    let mut analysis = Analysis { func, origins: SecondaryMap::new(), has_escaped };
    let parameters = || blocks[1..].iter().flat_map(|&block| func.dfg.block_params(block));
    for &parameter in func.dfg.block_params(blocks[0]) {
        analysis.origins[parameter] =
            if is_kernel { Origin::Number(0) } else { analysis.anything(parameter) };
    }
    let mut round = 0;
    while insts().fold(false, |has_changed, inst| analysis.visit(inst) | has_changed) {
        round += 1;
        if round == ROUNDS {
            analysis.has_escaped = true;
            parameters().for_each(|&parameter| analysis.origins[parameter] = UNKNOWN);
        }
    }
    let mut spaces = Spaces::new();
    for (value, origin) in analysis.origins.iter() {
        spaces[value] = match origin {
            _ if func.dfg.value_type(value) != I64 => Space::Generic,
            Origin::Shared => Space::Shared,
            Origin::Number(..=OFFSET_BITS) => Space::Global,
            _ => Space::Generic,
        };
    }
    spaces
}

impl Analysis<'_> {
    fn anything(&self, value: Value) -> Origin {
        Origin::Number(self.func.dfg.value_type(value).bits().min(64))
    }

    /// Returns whether it changed what earlier instructions may have read.
    fn visit(&mut self, inst: Inst) -> bool {
        let (dfg, mut has_changed) = (&self.func.dfg, false);
        for &result in dfg.inst_results(inst) {
            self.origins[result] = self.result_of(inst, result);
        }
        let stored = match (dfg.insts[inst].opcode(), dfg.inst_args(inst)) {
            (Opcode::AtomicRmw | Opcode::AtomicCas, [.., value]) => Some(value),
            (opcode, [value, _]) if opcode.can_store() => Some(value),
            _ => None,
        };
        if stored.is_some_and(|&value| self.origins[value].bits() > 0) {
            has_changed = !std::mem::replace(&mut self.has_escaped, true);
        }
        for &destination in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            for (argument, parameter) in block_arguments(dfg, destination) {
                let old = self.origins[parameter];
                self.origins[parameter] =
                    old.join(argument.as_value().map_or(UNKNOWN, |own| self.origins[own]));
                has_changed |= old != Origin::Unreached && old != self.origins[parameter];
            }
        }
        has_changed
    }

    fn result_of(&self, inst: Inst, result: Value) -> Origin {
        use Origin::{Number, Shared};
        let (dfg, anything) = (&self.func.dfg, self.anything(result));
        let (opcode, operands) = (dfg.insts[inst].opcode(), dfg.inst_args(inst));
        let origin = |index: usize| self.origins[operands[index]];
        if Intrinsic::called_by(self.func, inst) == Some(Intrinsic::SharedMemory) {
            return Shared;
        } else if opcode == Opcode::StackAddr || is_real_call(self.func, inst) {
            return anything;
        } else if opcode.can_load() {
            return if self.has_escaped { anything } else { Number(0) };
        } else if operands.iter().all(|&operand| self.origins[operand].bits() == 0) {
            return Number(0);
        } else if dfg.value_type(result) != I64 {
            return anything;
        }
        let constant =
            operands.get(1).and_then(|&operand| uniform_bits(dfg, operand)).map(|bits| bits as i64);
        let magnitude = |number: i64| 64 - number.unsigned_abs().leading_zeros();
        match (opcode, constant) {
            (Opcode::Uextend | Opcode::Sextend, _) => origin(0),
            (Opcode::Select | Opcode::SelectSpectreGuard, _) => origin(1).join(origin(2)),
            (Opcode::Iadd | Opcode::Isub, _) => match (origin(0), origin(1)) {
                (Shared, Number(..=OFFSET_BITS)) => Shared,
                (Number(..=OFFSET_BITS), Shared) if opcode == Opcode::Iadd => Shared,
                (x, y) => Number(x.bits().max(y.bits())),
            },
            (Opcode::Ishl, Some(count)) => Number((origin(0).bits() + (count & 63) as u32).min(64)),
            (Opcode::Imul, Some(factor)) => Number((origin(0).bits() + magnitude(factor)).min(64)),
            // Shared memory is 16-byte aligned, so aligning a pointer aligns its offset.
            (Opcode::Band, Some(-16..0)) => origin(0),
            (Opcode::Band, Some(mask @ 0..)) => Number(magnitude(mask)),
            _ => anything,
        }
    }
}

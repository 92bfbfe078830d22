//! The bytes that a load or a store touches, as a base and an offset.

use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstructionData, MemFlagsData, Opcode, StackSlot, Type, Value,
};
use eyot_ir::working::{definition, uniform_bits};

/// How many additions of a constant are looked through.
const DEPTH: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Pointer(Value),
    /// `pointer + uextend(index + wrapped)`, as in Wasm. The inner sum wraps at 32 bits.
    Indexed {
        pointer: Value,
        index: Value,
    },
    /// The access is within the slot.
    Slot(StackSlot),
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    base: Base,
    wrapped: u32,
    offset: i64,
    /// The type in memory, which for an extending or truncating access is not the value's.
    pub ty: Type,
    pub flags: MemFlagsData,
}

impl Place {
    /// `None` unless the instruction is a plain or a scalar load or store.
    pub fn of(func: &Function, inst: Inst) -> Option<Self> {
        let dfg = &func.dfg;
        let (opcode, value, address, flags, offset) = match dfg.insts[inst] {
            InstructionData::Load { opcode, arg, flags, offset } => {
                (opcode, dfg.first_result(inst), arg, flags, offset)
            }
            InstructionData::Store { opcode, args, flags, offset } => {
                (opcode, args[0], args[1], flags, offset)
            }
            _ => return None,
        };
        let ty = match opcode {
            Opcode::Load | Opcode::Store => dfg.value_type(value),
            Opcode::Uload8 | Opcode::Sload8 | Opcode::Istore8 => I8,
            Opcode::Uload16 | Opcode::Sload16 | Opcode::Istore16 => I16,
            Opcode::Uload32 | Opcode::Sload32 | Opcode::Istore32 => I32,
            _ => return None,
        };
        let (pointer, added) = peel(dfg, address);
        let offset = i64::from(offset).wrapping_add(added as i64);
        let mut place =
            Self { base: Base::Pointer(pointer), wrapped: 0, offset, ty, flags: dfg.mem_flags[flags] };
        match definition(dfg, pointer) {
            Some(InstructionData::StackAddr { stack_slot, offset: start, .. }) => {
                let offset = offset.wrapping_add(start.into());
                let room = i64::from(func.sized_stack_slots[stack_slot].size) - i64::from(ty.bytes());
                if (0..=room).contains(&offset) {
                    (place.base, place.offset) = (Base::Slot(stack_slot), offset);
                }
            }
            Some(InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] }) => {
                for (pointer, extended) in [(y, x), (x, y)] {
                    if let Some(InstructionData::Unary { opcode: Opcode::Uextend, arg }) =
                        definition(dfg, extended)
                        && dfg.value_type(arg) == I32
                    {
                        let (index, wrapped) = peel(dfg, arg);
                        (place.base, place.wrapped) = (Base::Indexed { pointer, index }, wrapped as u32);
                    }
                }
            }
            _ => {}
        }
        Some(place)
    }

    /// Whether the two are the same bytes, in the same order.
    pub fn is_same(&self, other: &Self) -> bool {
        let key = |own: &Self| (own.base, own.wrapped, own.offset, own.ty, own.flags.explicit_endianness());
        key(self) == key(other)
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.flags.alias_region().zip(other.flags.alias_region()).is_some_and(|(a, b)| a != b) {
            return false;
        } else if self.base != other.base {
            return !matches!((self.base, other.base), (Base::Slot(_), Base::Slot(_)));
        }
        // Bytes that differ modulo 2^32 differ whether or not a sum has wrapped.
        let [own, others] = [self, other].map(|place| place.wrapped.wrapping_add(place.offset as u32));
        others.wrapping_sub(own) < self.ty.bytes() || own.wrapping_sub(others) < other.ty.bytes()
    }
}

/// Splits a value into another and a constant that is added to it.
fn peel(dfg: &DataFlowGraph, value: Value) -> (Value, u64) {
    let (mut value, mut added) = (dfg.resolve_aliases(value), 0_u64);
    for _ in 0..DEPTH {
        let Some(InstructionData::Binary { opcode: opcode @ (Opcode::Iadd | Opcode::Isub), args: [x, y] }) =
            definition(dfg, value)
        else {
            break;
        };
        let Some(constant) = uniform_bits(dfg, y).map(|bits| bits as u64) else { break };
        added =
            if opcode == Opcode::Iadd { added.wrapping_add(constant) } else { added.wrapping_sub(constant) };
        value = dfg.resolve_aliases(x);
    }
    (value, added)
}

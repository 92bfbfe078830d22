//! Load folding: the values that can become memory operands, which are loads, parts of loads, and constants.

use cranelift_codegen::ir::{Endianness, Inst, InstructionData, MemFlags, Opcode, Value};
use eyot_ir::working::uniform_bits;

use super::{Select, Selector};
use crate::operand::Address;
use crate::uses::is_safe_load;
use crate::vcode::ConstantBytes;

/// How many casts and subvectors are looked through.
const DEPTH: usize = 4;

/// A value that is all or part of a load, which could be moved down to the root.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub loaded: Value,
    load: Inst,
    offset: u32,
}

impl<T: Select> Selector<'_, T> {
    #[inline]
    pub(super) fn definition(&self, value: Value) -> Option<&InstructionData> {
        Some(&self.func.dfg.insts[self.state.uses.source(value)?])
    }

    /// The value that `value` is a part of, and at which byte in memory order.
    fn whole(&self, value: Value) -> Option<(Value, u32)> {
        let dfg = self.dfg();
        let ty = dfg.value_type(value);
        let little = self.target.is_little_endian();
        match *self.definition(value)? {
            InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } if little => Some((arg, 0)),
            InstructionData::Unary { opcode: Opcode::Ireduce, arg } if little && ty.is_int() => {
                Some((arg, 0))
            }
            InstructionData::BinaryImm8 { opcode: Opcode::Extractlane | Opcode::ExtractVector, arg, imm } => {
                Some((arg, u32::from(imm) * ty.lane_type().bytes()))
            }
            _ => None,
        }
    }

    pub(super) fn piece(&self, mut value: Value) -> Option<Piece> {
        let (dfg, mut offset) = (self.dfg(), 0);
        for _ in 0..DEPTH {
            let load = self.state.uses.source(value)?;
            if let InstructionData::Load { opcode: Opcode::Load, offset: own, flags, .. } = dfg.insts[load] {
                let has_room = i32::from(own).checked_add_unsigned(dfg.value_type(value).bytes()).is_some();
                let moves =
                    !self.is_reversed(flags) && has_room && self.state.uses.can_move(dfg, load, self.root);
                return moves.then_some(Piece { loaded: value, load, offset });
            }
            let (whole, at) = self.whole(value)?;
            (value, offset) = (whole, offset + at);
        }
        None
    }

    /// Whether one of the root's instructions can take `value` as a memory operand of `bytes` bytes. The root's uses
    /// have been released, and `claims` counts its operands that come from the same load.
    pub(super) fn can_absorb(&self, value: Value, piece: Piece, bytes: u32, claims: usize) -> bool {
        let (dfg, uses) = (self.dfg(), &self.state.uses);
        let is_unneeded = |value| uses.remaining(value) == 0 && !uses.is_demanded(value);
        let loaded = dfg.value_type(piece.loaded);
        if piece.offset + bytes > loaded.bytes() {
            false
        } else if is_safe_load(dfg, piece.load) {
            let is_lanes = loaded.is_vector() && dfg.value_type(value).bytes() < loaded.bytes();
            (claims == 1 && is_unneeded(piece.loaded))
                || (is_lanes && is_unneeded(value) && !uses.is_demanded(piece.loaded))
        } else {
            bytes == loaded.bytes() && claims == 1 && is_unneeded(piece.loaded)
        }
    }

    /// Folds the piece's load into the root, and returns the piece's address.
    pub(super) fn absorb(&mut self, piece: Piece) -> Address {
        let InstructionData::Load { arg, flags, offset, .. } = self.dfg().insts[piece.load] else {
            unreachable!("a piece is part of a load")
        };
        let address = T::address(self, arg, i32::from(offset) + piece.offset as i32);
        // A load that cannot trap needs no marking: it is dropped unless something else turns out to need it.
        if !is_safe_load(self.dfg(), piece.load) {
            self.state.uses.adopt(piece.loaded);
            self.trapping_load = Some(piece.load);
        }
        self.with_trap(address, flags)
    }

    /// Whether an access has the opposite byte order to the machine's.
    pub fn is_reversed(&self, flags: MemFlags) -> bool {
        let order = self.dfg().mem_flags[flags].explicit_endianness();
        order.is_some_and(|order| (order == Endianness::Little) != self.target.is_little_endian())
    }

    pub fn with_trap(&self, address: Address, flags: MemFlags) -> Address {
        Address { trap: self.dfg().mem_flags[flags].trap_code(), ..address }
    }

    pub fn sole_load(&self, value: Value) -> Option<Value> {
        self.piece(value).filter(|piece| piece.loaded == value).and(self.only_use(value))
    }

    pub fn lanes_in_memory(&self, value: Value) -> Option<Value> {
        let piece = self.piece(value)?;
        let ty = self.dfg().value_type(piece.loaded);
        let is_within = piece.offset + self.dfg().value_type(value).bytes() <= ty.bytes();
        let is_free = is_safe_load(self.dfg(), piece.load) && !self.state.uses.is_demanded(piece.loaded);
        (ty.is_vector() && is_within && is_free).then_some(value)
    }

    /// The address of a lane of a value that `sole_load` or `lanes_in_memory` has matched.
    pub fn lane_address(&mut self, value: Value, lane: u32) -> Address {
        let piece = self.piece(value).expect("the rule matched a load");
        let offset = piece.offset + lane * self.dfg().value_type(value).lane_type().bytes();
        self.absorb(Piece { offset, ..piece })
    }

    /// The little-endian bytes of a float or vector constant.
    pub(super) fn constant_bytes(&self, value: Value) -> Option<ConstantBytes> {
        let (dfg, ty) = (self.dfg(), self.dfg().value_type(value));
        if ty.is_int() {
            return None;
        }
        let value = match self.whole(value) {
            Some((whole, 0)) => whole,
            _ => value,
        };
        let own = dfg.value_type(value);
        let mut bytes = match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::UnaryConst { constant_handle, .. } => {
                ConstantBytes::from_slice(dfg.constants.get(constant_handle).as_slice())
            }
            InstructionData::Binary { opcode: Opcode::Iconcat, args } if own.lane_count() == 2 => {
                let lane = |arg| Some(repeated(uniform_bits(dfg, arg)?, own.bytes() / 2, own.bytes() / 2));
                lane(args[0])?.into_iter().chain(lane(args[1])?).collect()
            }
            _ => repeated(uniform_bits(dfg, value)?, own.bytes(), own.bytes()),
        };
        bytes.resize(ty.bytes() as usize, 0);
        Some(bytes)
    }

    /// The address of a constant, padded with zeros or cut to `bytes`.
    pub fn constant_address(&mut self, value: Value, bytes: u32) -> Address {
        let mut constant = self.constant_bytes(value).expect("the rule matched a constant");
        constant.resize(bytes as usize, 0);
        self.pool_address(constant, self.dfg().value_type(value).lane_type().bytes())
    }

    pub fn repeated_address(&mut self, lane_bytes: u32, bits: u128, bytes: u32) -> Address {
        self.pool_address(repeated(bits, lane_bytes, bytes), lane_bytes)
    }

    fn pool_address(&mut self, mut constant: ConstantBytes, lane_bytes: u32) -> Address {
        if !self.target.is_little_endian() {
            constant.chunks_mut(lane_bytes as usize).for_each(<[u8]>::reverse);
        }
        self.pool.constant(&constant)
    }
}

fn repeated(bits: u128, lane_bytes: u32, bytes: u32) -> ConstantBytes {
    bits.to_le_bytes()[..lane_bytes as usize].iter().copied().cycle().take(bytes as usize).collect()
}

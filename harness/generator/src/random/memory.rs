//! Accesses that overlap each other, in the buffer and on the stack, through every shape of address.

use std::sync::LazyLock;

use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, Opcode, StackSlot, StackSlotData, StackSlotKind, Value};

use super::Body;
use crate::forms::{FORMS, Form};
use crate::offsets;
use crate::writer::{Place, Region};

/// The size of an area. An access of up to 64 bytes starts in its first half.
const AREA: u32 = 128;

static ACCESSES: LazyLock<Vec<&Form>> =
    LazyLock::new(|| FORMS.iter().filter(|form| form.accesses_memory() && form.widest() <= 512).collect());

/// Initialized bytes that any access may use.
#[derive(Clone, Copy)]
pub struct Area {
    /// The stack slot that holds the area, or `None` if it is in the buffer.
    slot: Option<StackSlot>,
    offset: i32,
    region: Region,
}

impl Body<'_, '_> {
    pub(super) fn prepare_memory(&mut self) {
        self.areas.push(Area {
            slot: None,
            offset: self.writer.reserve(AREA),
            region: Region::any(self.dice),
        });
        if !self.dice.one_in(4) {
            return;
        }
        // An area at the far end of a large slot is out of a short offset's reach.
        let offset = self.dice.pick(&[0, 0, 0, 16, 4096, 40_000]);
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, offset as u32 + AREA, 4);
        let slot = self.writer.function.create_sized_stack_slot(data);
        let (pointer, contents) = (self.writer.pointer, [I64X2; 2].map(|ty| self.writer.input(ty)));
        let region = Region::any(self.dice);
        let flags = self.flags_in(region);
        for index in 0..AREA as usize / 16 {
            let address = self.writer.at().ins().stack_addr(pointer, slot, offset + 16 * index as i32);
            self.writer.at().ins().store(flags, contents[index % 2], address, 0);
        }
        self.areas.push(Area { slot: Some(slot), offset, region });
    }

    /// An index that varies with the input: a multiple of `alignment` below 32.
    fn index(&mut self, alignment: u32) -> Value {
        let pointer = self.writer.pointer;
        let ty = self.dice.pick(&[pointer, pointer, I32, I8]);
        let scale = self.dice.below(4).max(alignment.ilog2());
        let index = self.value(ty);
        let mut index = self.writer.at().ins().band_imm_u(index, 31 >> scale);
        if ty != pointer {
            index = self.writer.unary(self.dice.pick(&[Opcode::Uextend, Opcode::Sextend]), pointer, index);
        }
        if scale == 0 { index } else { self.writer.at().ins().ishl_imm_u(index, i64::from(scale)) }
    }

    fn place(&mut self, bytes: u32, alignment: u32) -> Place {
        let pointer = self.writer.pointer;
        let Area { slot, offset, region } = self.dice.pick(&self.areas);
        let flags = self.flags_in(region);
        let (mut base, mut offset) = match slot {
            Some(slot) if self.dice.one_in(8) => {
                return self.writer.outside_slot(slot, offset, offsets::extreme(bytes, self.dice), flags);
            }
            None => (self.writer.base, offset),
            Some(slot) => (self.writer.at().ins().stack_addr(pointer, slot, offset), 0),
        };
        offset += (self.dice.below(32) & !(alignment - 1)) as i32;
        if pointer == I64 && self.dice.one_in(4) {
            // As in Wasm, a 32-bit sum is extended. The detour makes it wrap.
            let (index, detour) = (self.value(I32), self.dice.pick(&[0, 0, 16, -16]));
            let scale = self.dice.below(3).max(alignment.ilog2());
            let index = self.writer.at().ins().band_imm_u(index, 31 >> scale);
            let index = self.writer.at().ins().ishl_imm_u(index, i64::from(scale));
            let index = self.writer.at().ins().iadd_imm_s(index, detour);
            let index = self.writer.at().ins().iadd_imm_s(index, -detour.min(0));
            let index = self.writer.at().ins().uextend(I64, index);
            base = self.writer.at().ins().iadd(base, index);
            offset -= detour.max(0) as i32;
        } else if self.dice.one_in(3) {
            let index = self.index(alignment);
            let [x, y] = if self.dice.one_in(2) { [base, index] } else { [index, base] };
            base = self.writer.at().ins().iadd(x, y);
        }
        if self.dice.one_in(4) {
            // Only the sum of the base and the offset need be in bounds.
            let detour = self.dice.pick(&[1, -1, 127, -129, 4096, -32769, 0x7000_0000, -0x7000_0000]);
            base = self.writer.at().ins().iadd_imm_s(base, i64::from(detour));
            offset -= detour;
        }
        let mut place = Place { base, offset, flags };
        if self.dice.one_in(6) {
            place = self.writer.rebased(place, offsets::extreme(bytes, self.dice));
            if self.dice.one_in(2) {
                place.base = self.writer.disguised(place.base);
            }
        }
        place
    }

    pub(super) fn symbol(&mut self) {
        let flags = self.flags_in(Region::INPUTS);
        self.visible.extend(self.writer.far_from_symbol(flags, self.dice));
    }

    pub(super) fn access(&mut self) {
        let ty = self.any_type();
        let fitting: Vec<&Form> =
            ACCESSES.iter().copied().filter(|form| form.types().any(|other| other == ty)).collect();
        let form = self.dice.pick(if fitting.is_empty() { &ACCESSES } else { &fitting });
        let bytes = form.stored_type().bytes();
        let is_aligned = form.is_atomic() || self.dice.one_in(3);
        let mut place = self.place(bytes, if is_aligned { bytes.min(16) } else { 1 });
        if is_aligned && bytes <= 16 && self.dice.one_in(2) {
            place.flags.set_aligned();
        }
        let immediates = form.immediates(self.dice);
        let operands = self.values(&form.operands);
        let results = self.writer.access(form, self.dice.pick(&immediates), &operands, place);
        self.visible.extend(results);
        if self.dice.one_in(32) {
            self.writer.at().ins().fence();
        }
    }
}

//! Addresses whose offsets are at the limit of an encoding, a relocation or 32 bits. Only base plus offset is in bounds.

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{ExternalName, GlobalValueData, InstBuilder, MemFlagsData, StackSlot, Value};

use crate::writer::Place;
use crate::{Dice, Writer};

/// The data symbol that cases use. The code that runs them must define it as at least four zero bytes.
pub const DATA_SYMBOL: &str = "generated_zeros";

/// An offset near a power-of-two limit, so that an access of `bytes` may start or end on either side of that limit.
pub(crate) fn extreme(bytes: u32, dice: &mut Dice) -> i32 {
    let limit = 1_i64 << dice.pick(&[31, 31, 31, 31, 30, 7, 8, 10, 11, 12, 13, 15, 16, 19, 20, 23, 24]);
    let short = i64::from(dice.pick(&[0, 1, bytes / 2, bytes - 1, bytes, 8]));
    let offset = if dice.one_in(3) { -limit - short } else { limit - short };
    offset.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

impl Writer {
    /// The same address as `place`, expressed as `offset` from an adjusted base.
    pub(crate) fn rebased(&mut self, place: Place, offset: i32) -> Place {
        let distance =
            self.uniform(self.pointer, (i128::from(place.offset) - i128::from(offset)).cast_unsigned());
        Place { base: self.at().ins().iadd(place.base, distance), offset, ..place }
    }

    /// The address of byte `start` of `slot`, expressed as `offset` from a `stack_addr` that points outside the slot.
    pub(crate) fn outside_slot(
        &mut self,
        slot: StackSlot,
        start: i32,
        offset: i32,
        flags: MemFlagsData,
    ) -> Place {
        let (pointer, outside) = (self.pointer, start.saturating_sub(offset));
        Place { base: self.at().ins().stack_addr(pointer, slot, outside), offset: start - outside, flags }
    }

    fn symbol(&mut self, offset: i64, colocated: bool) -> Value {
        let (name, pointer) = (ExternalName::testcase(DATA_SYMBOL), self.pointer);
        let data = GlobalValueData::Symbol { name, offset: offset.into(), colocated, tls: false };
        let global = self.function.create_global_value(data);
        self.at().ins().symbol_value(pointer, global)
    }

    /// Uses the data symbol with extreme addends. Returns the difference of two such addresses, and a load through a
    /// third whose offset cancels its addend.
    pub(crate) fn far_from_symbol(&mut self, flags: MemFlagsData, dice: &mut Dice) -> [Value; 2] {
        let [x, y] = [0; 2].map(|_| {
            let offset = i64::from(extreme(4, dice)) << dice.pick(&[0, 0, 0, 1, 2, 32]);
            self.symbol(offset, dice.one_in(2))
        });
        let offset = extreme(4, dice);
        let base = self.symbol(-i64::from(offset), dice.one_in(2));
        [self.at().ins().isub(x, y), self.at().ins().load(I32, flags, base, offset)]
    }
}

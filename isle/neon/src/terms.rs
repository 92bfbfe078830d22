//! The Rust side of the shared rules. A module that includes them imports all of this one.

use eyot_machine::operand::Operand;

pub use crate::conditions::*;
pub use crate::operands::{ASR, LSL, LSR};
pub use crate::shuffle::{Insertion, Realisation, Shuffle};

pub type Vreg = Operand;
pub type Op2 = Operand;

/// The methods behind `rules/select/`, for the `Selector` of a target with `legality.has_fp16` and a module `table`.
#[macro_export]
macro_rules! neon_terms {
    () => {
        fn pointer_type(&mut self) -> Type {
            <Encoding as $crate::Arm>::WORD
        }
        fn stack_pointer(&mut self) -> Gpr {
            <Encoding as $crate::Arm>::SP.into()
        }
        fn frame_pointer(&mut self) -> Gpr {
            <Encoding as $crate::Arm>::FP.into()
        }
        fn shifted_operand(&mut self, x: Gpr, how: u8, amount: u32) -> Op2 {
            $crate::operands::shifted(self.register(x), how, amount)
        }
        fn adds_directly(&mut self, ty: Type, number: i64) -> bool {
            table::ADD.takes_immediate(ty, number)
        }
        fn masks_directly(&mut self, ty: Type, number: i64) -> bool {
            table::AND_BITS.takes_immediate(ty, number)
        }
        fn is_integer_immediate(&mut self, ty: Type, bits: i64) -> bool {
            table::VMOVI.takes_immediate(ty, bits)
        }
        fn is_float_immediate(&mut self, ty: Type, bits: i64) -> bool {
            table::VFMOVI.takes_immediate(ty, bits)
                && (self.target.legality.has_fp16 || ty.lane_type() != F16)
        }
        fn period(&mut self, ty: Type, bits: u128) -> Type {
            $crate::immediates::period(ty, bits)
        }
        fn repeated_bits(&mut self, lane: Type, bits: u128, to: Type) -> i64 {
            let bits = bits & eyot_ir::working::low_bits(lane.lane_bits());
            $crate::immediates::repeated(lane, bits, to.lane_bits()) as i64
        }
        fn realised_by(
            &mut self,
            mask: Mask,
            ty: Type,
            is_single: bool,
            shuffle: &Shuffle,
        ) -> Option<Realisation> {
            shuffle.realising(mask, ty, is_single)
        }
        fn insertion(&mut self, mask: Mask, ty: Type) -> Option<Insertion> {
            $crate::shuffle::insertion(mask, ty)
        }
        fn indices(&mut self, ty: Type, mask: Mask, is_joined: bool) -> Address {
            let indices = $crate::shuffle::indices(mask, is_joined);
            Address::new(Base::Label(self.pool.constant(&indices[..ty.bytes() as usize])), 0)
        }
    };
}

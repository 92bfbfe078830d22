//! The Rust side of the shared rules. A module that includes them imports all of this one.

use eyot_machine::operand::Operand;

pub use crate::shuffle::{Realisation, Shuffle};

pub type Vreg = Operand;
pub type Op2 = Operand;

/// The methods behind `rules/common/`, for the `Selector` of a target with an `Encoding`.
#[macro_export]
macro_rules! risc_terms {
    () => {
        fn pointer_type(&mut self) -> Type {
            <Encoding as $crate::Risc>::WORD
        }
        fn twin_selection(&mut self, opcode: &Opcode, condition: Value) -> Option<Value> {
            eyot_machine::select::Selector::twin(self, *opcode, &[condition])
        }
        fn stack_pointer(&mut self) -> Gpr {
            <Encoding as $crate::Risc>::SP.into()
        }
        fn frame_pointer(&mut self) -> Gpr {
            <Encoding as $crate::Risc>::FP.into()
        }
    };
}

/// The methods behind `rules/simd/`.
#[macro_export]
macro_rules! simd_terms {
    () => {
        $crate::shuffle_terms!();

        fn period(&mut self, ty: Type, bits: u128) -> Type {
            $crate::operands::period(ty, bits)
        }
        fn repeated_bits(&mut self, lane: Type, bits: u128, to: Type) -> i64 {
            let bits = bits & eyot_ir::working::low_bits(lane.lane_bits());
            $crate::operands::repeated(lane, bits, to.lane_bits()) as i64
        }
        fn has_spare_vector(&mut self) -> bool {
            eyot_machine::select::Selector::has_spare_vector(self)
        }
        fn kept(&mut self, ty: Type, address: Address) -> Option<Vreg> {
            self.kept_constant(ty, address)
        }
        fn in_pool(&mut self, address: Address) -> Option<Address> {
            matches!(address.base, Base::Label(_)).then_some(address)
        }
    };
}

/// The methods behind `rules/simd/shuffle.isle`.
#[macro_export]
macro_rules! shuffle_terms {
    () => {
        fn realised_by(
            &mut self,
            mask: Mask,
            ty: Type,
            is_single: bool,
            shuffle: &Shuffle,
        ) -> Option<Realisation> {
            shuffle.realising(mask, ty, is_single)
        }
    };
}

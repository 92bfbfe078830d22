//! The Rust side of the shared rules. A module that includes them imports all of this one.

pub use eyot_risc::terms::*;

pub use crate::conditions::*;
pub use crate::operands::{ASR, LSL, LSR, ROR};
pub use crate::shuffle::Insertion;

/// The methods behind `rules/select/`, for the `Selector` of a target with `legality.has_fp16` and a module `table`.
#[macro_export]
macro_rules! neon_terms {
    () => {
        eyot_risc::risc_terms!();
        eyot_risc::simd_terms!();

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
        fn insertion(&mut self, mask: Mask, ty: Type) -> Option<Insertion> {
            $crate::shuffle::insertion(mask, ty)
        }
        fn indices(&mut self, ty: Type, mask: Mask, is_joined: bool) -> Address {
            let indices = $crate::shuffle::indices(mask, is_joined);
            self.pool.constant(&indices[..ty.bytes() as usize])
        }
    };
}

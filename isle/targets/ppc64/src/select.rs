//! The primitives of the selection rules.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::OptLevel;
use eyot_ir::terms::*;
use eyot_ir::working::sign_extend;
use eyot_machine::code::RelocationKind;
use eyot_machine::select::terms::*;
use eyot_machine::select::{Select, Selector};
use eyot_risc::terms::*;
use object::elf;

use crate::abi::Target;
use crate::encoding::Encoding;
use crate::registers::conditions::*;
use crate::registers::{PINNED, R0};
use crate::{shuffle, swapped, table};

eyot_ir::include_rules!(mod rules = "select.rs");

const PINNED_REGISTER: Gpr = Operand::physical(PINNED);
/// Only `csel` takes it.
const ZERO: Gpr = Operand::physical(R0);

impl Select for Target {
    type Encoding = Encoding;

    /// Two of the registers that need no saving are left for the temporaries of a rule.
    const LOOP_VECTORS: usize = 18;

    const FAR_REACH: Reach = Reach::Got;

    eyot_machine::select_with_rules!(rules);

    fn mark_values(&self, func: &Function, marked: &mut EntitySet<Value>) {
        if !self.legality.power9 && self.flags.opt_level() != OptLevel::None {
            swapped::find(func, marked);
        }
    }

    fn relocation(&self, reach: Reach, _: bool) -> RelocationKind {
        let r_type = match reach {
            Reach::Got | Reach::Far => elf::R_PPC64_GOT16_HA,
            Reach::Near => elf::R_PPC64_TOC16_HA,
            Reach::Tls => elf::R_PPC64_GOT_TLSGD16_HA,
            Reach::Call | Reach::TailCall => elf::R_PPC64_REL24,
        };
        RelocationKind::Elf(r_type)
    }

    /// A linker refuses a branch to a function that another module may replace, since nothing would restore the TOC.
    fn has_direct_tail_calls(&self) -> bool {
        !self.flags.is_pic()
    }
}

impl rules::Context for Selector<'_, Target> {
    eyot_machine::machine_terms!();
    eyot_risc::risc_terms!();
    eyot_risc::simd_terms!();
    table::instruction_terms!();

    fn power9(&mut self) -> bool {
        self.target.legality.power9
    }

    fn swapped_in_register(&mut self, value: Value) -> Option<Value> {
        self.is_marked(value).then_some(value)
    }

    fn small_constant(&mut self, ty: Type, bits: u128) -> Option<i64> {
        Some(sign_extend(bits, ty.bits()) as i64)
            .filter(|&number| table::SPLAT_SMALL.takes_immediate(I8X16, number))
    }

    fn in_register(&mut self, ty: Type, mask: Mask) -> Mask {
        shuffle::in_register(ty, mask)
    }

    fn as_narrow_result(&mut self, ty: Type, mask: Mask) -> Mask {
        shuffle::as_narrow_result(ty, mask)
    }

    fn inserting(&mut self, start: u32, count: u32) -> Mask {
        shuffle::inserting(start, count)
    }

    fn doubleword_choice(&mut self, mask: Mask, is_single: bool) -> Option<u32> {
        shuffle::doubleword_choice(mask, is_single)
    }

    fn permutation(&mut self, mask: Mask) -> Address {
        self.pool.constant(&shuffle::permutation(mask))
    }

    fn sign_indices(&mut self, ty: Type) -> Address {
        self.pool.constant(&shuffle::sign_indices(ty))
    }
}

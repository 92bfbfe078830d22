//! The primitives of the selection rules.

use cranelift_codegen::binemit::Reloc;
use eyot_ir::terms::*;
use eyot_machine::code::RelocationKind::{self, Cranelift, Elf};
use eyot_machine::select::terms::*;
use eyot_machine::select::{Select, Selector};
use eyot_neon::terms::*;
use object::elf::{R_ARM_GOT_PREL, R_ARM_JUMP24, R_ARM_REL32, R_ARM_TLS_GD32};

use crate::abi::Target;
use crate::encoding::Encoding;
use crate::registers::PINNED;
use crate::table;

eyot_ir::include_rules!(mod rules = "select.rs");

const PINNED_REGISTER: Gpr = Operand::physical(PINNED);

impl Select for Target {
    type Encoding = Encoding;

    /// A function that names an S register has only eight, of which two are left for the temporaries of a rule.
    const LOOP_VECTORS: usize = 6;

    eyot_machine::select_with_rules!(rules);
    eyot_machine::select_with_rules! {
        rules:
        read_part = constructor_read_part(ty: Type, part: Reg) -> Reg;
        write_part = constructor_write_part(ty: Type, part: Reg, value: Reg) -> Reg;
    }

    fn relocation(&self, reach: Reach, _: bool) -> RelocationKind {
        match reach {
            Reach::Got => Elf(R_ARM_GOT_PREL),
            Reach::Near => Elf(R_ARM_REL32),
            Reach::Far => Cranelift(Reloc::Abs4),
            Reach::Tls => Elf(R_ARM_TLS_GD32),
            Reach::Call => Cranelift(Reloc::Arm32Call),
            Reach::TailCall => Elf(R_ARM_JUMP24),
        }
    }
}

impl rules::Context for Selector<'_, Target> {
    eyot_machine::machine_terms!();
    eyot_neon::neon_terms!();
    table::instruction_terms!();

    fn flushes(&mut self) -> bool {
        self.target.flushes
    }

    fn is_aligned(&mut self, flags: MemFlags) -> bool {
        self.dfg().mem_flags[flags].aligned()
    }

    fn interleaving(&mut self, shuffle: &Shuffle) -> u8 {
        match shuffle {
            Shuffle::Transpose => 0,
            Shuffle::Zip => 1,
            _ => 2,
        }
    }

    /// The least `n`, at least 0, for which the f32 is a multiple of 2^-n.
    fn constant_grain(&mut self, bits: u128) -> u32 {
        let (exponent, fraction) = (bits as u32 >> 23 & 0xff, bits as u32 | 1 << 23);
        if bits as u32 & 0x7fff_ffff == 0 {
            0
        } else {
            150_u32.saturating_sub(exponent + fraction.trailing_zeros())
        }
    }
}

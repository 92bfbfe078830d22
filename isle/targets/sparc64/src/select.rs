//! The primitives of the selection rules.

use eyot_ir::terms::*;
use eyot_machine::code::RelocationKind;
use eyot_machine::select::terms::*;
use eyot_machine::select::{Select, Selector};
use eyot_risc::Risc;
use eyot_risc::terms::*;
use object::elf;

use crate::abi::Target;
use crate::conditions::*;
use crate::encoding::Encoding;
use crate::registers::{G0, HOME, I7, PINNED};
use crate::table;

eyot_ir::include_rules!(mod rules = "select.rs");

const PINNED_REGISTER: Gpr = Operand::physical(PINNED);
const RETURN_ADDRESS: Gpr = Operand::physical(I7);
const ZERO: Gpr = Operand::physical(G0);

impl Select for Target {
    type Encoding = Encoding;

    eyot_machine::select_with_rules!(rules);

    fn relocation(&self, reach: Reach, _: bool) -> RelocationKind {
        let r_type = match reach {
            Reach::Got => elf::R_SPARC_GOT22,
            Reach::Near => elf::R_SPARC_PC22,
            Reach::Far => elf::R_SPARC_HH22,
            Reach::Tls => elf::R_SPARC_TLS_GD_HI22,
            Reach::Call | Reach::TailCall => elf::R_SPARC_WPLT30,
        };
        RelocationKind::Elf(r_type)
    }

    fn is_little_endian(&self) -> bool {
        false
    }
}

impl rules::Context for Selector<'_, Target> {
    eyot_machine::machine_terms!();
    eyot_risc::risc_terms!();
    table::instruction_terms!();

    fn has_vis3(&mut self) -> bool {
        self.target.legality.has_vis3
    }

    fn sized(&mut self, ty: Type, code: u8) -> u8 {
        if ty == I64 { code } else { code | OF_WORD }
    }

    fn float_code(&mut self, condition: &FloatCC) -> u8 {
        of_floats(*condition)
    }

    fn on_nonzero(&mut self, is_nonzero: bool) -> Condition {
        self.flags().with_code(if is_nonzero { NOT_EQUAL } else { EQUAL })
    }

    fn passage(&mut self) -> Address {
        Address::at(Encoding::SP, HOME)
    }
}

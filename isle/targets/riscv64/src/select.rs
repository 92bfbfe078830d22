//! The primitives of the selection rules.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Function;
use eyot_ir::terms::*;
use eyot_machine::code::RelocationKind;
use eyot_machine::select::terms::*;
use eyot_machine::select::{Select, Selector};
use eyot_risc::terms::*;

use crate::abi::Target;
use crate::branches::*;
use crate::encoding::Encoding;
use crate::extensions::Extension;
use crate::registers::{PINNED, ZERO};
use crate::{encode, extended, table};

eyot_ir::include_rules!(mod rules = "select.rs");

const PINNED_REGISTER: Gpr = Operand::physical(PINNED);

impl Select for Target {
    type Encoding = Encoding;

    const MARKS_CHANGE_FORM: bool = false;

    eyot_machine::select_with_rules!(rules);

    fn mark_values(&self, func: &Function, marked: &mut EntitySet<Value>) {
        extended::find(func, marked);
    }

    fn relocation(&self, reach: Reach, _: bool) -> RelocationKind {
        RelocationKind::Cranelift(match reach {
            Reach::Got => Reloc::RiscvGotHi20,
            Reach::Near => Reloc::RiscvPCRelHi20,
            Reach::Far => Reloc::Abs8,
            Reach::Tls => Reloc::RiscvTlsGdHi20,
            Reach::Call | Reach::TailCall => Reloc::RiscvCallPlt,
        })
    }
}

impl rules::Context for Selector<'_, Target> {
    eyot_machine::machine_terms!();
    eyot_risc::risc_terms!();
    eyot_risc::shuffle_terms!();
    table::instruction_terms!();

    fn has(&mut self, extension: &Extension) -> bool {
        self.target.extensions.has(*extension)
    }

    fn vector_bits(&mut self) -> u32 {
        8 * self.target.extensions.vector_bytes()
    }

    fn extended(&mut self, value: Value) -> Option<Value> {
        self.is_marked(value).then_some(value)
    }

    fn immediate(&mut self, number: i64) -> Option<i64> {
        encode::is_immediate(number).then_some(number)
    }

    fn single_bit(&mut self, bits: i64) -> Option<u32> {
        (bits.count_ones() == 1).then(|| bits.trailing_zeros())
    }

    fn condition(&mut self, code: u8) -> Condition {
        self.flags().with_code(code)
    }

    fn is_aligned(&mut self, flags: MemFlags) -> bool {
        self.dfg().mem_flags[flags].aligned()
    }

    fn lane_indices(&mut self, ty: Type, lanes: Immediate, sources: u32) -> Address {
        let (size, count) = (ty.lane_type().bytes() as usize, ty.lane_count());
        let lanes = &self.dfg().immediates[lanes].as_slice()[..count as usize];
        let indices = lanes.iter().map(|&lane| u64::from(u32::from(lane) % (sources * count)));
        let bytes: Vec<u8> = indices.flat_map(|index| index.to_le_bytes().into_iter().take(size)).collect();
        self.pool.constant(&bytes)
    }
}

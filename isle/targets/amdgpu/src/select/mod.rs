//! The primitives of the selection rules.

mod bytes;
mod operands;
mod permute;

use crate::elf::{GOTPCREL32_LO, REL32_LO};
use cranelift_codegen::ir::Function;
use eyot_ir::terms::*;
use eyot_machine::code::RelocationKind;
use eyot_machine::gpu::{Intrinsic, Space};
use eyot_machine::select::terms::*;
use eyot_machine::select::{Select, Selector};

use self::operands::terms::*;
use crate::abi::Target;
use crate::encoding::Encoding;
use crate::loads::Counts;
use crate::registers::{self, DISPATCH_PACKET, KERNEL_PARAMETERS, THREAD_INDICES};
use crate::sequences::FLAT_REACH;
use crate::table;

eyot_ir::include_rules!(mod rules = "select.rs");

type Src = Operand;
type Words = [Operand; 2];
/// What a comparison adds to its opcode.
type Test = u8;

const ALL_LOADS: u32 = Counts::ALL.bits();

impl Select for Target {
    type Encoding = Encoding;

    const FAR_REACH: Reach = Reach::Got;

    eyot_machine::select_with_rules!(rules);

    fn relocation(&self, reach: Reach, _: bool) -> RelocationKind {
        RelocationKind::Elf(if reach == Reach::Got { GOTPCREL32_LO } else { REL32_LO })
    }

    fn is_shared(&self, value: Value) -> bool {
        self.shared[value]
    }

    fn settled(selector: &mut Selector<Self>, value: Value, given: Operand) -> Operand {
        rules::constructor_settled(selector, value, given)
    }

    fn passed(selector: &mut Selector<Self>, value: Value) -> Operand {
        rules::constructor_whole(selector, value)
    }

    fn is_built_in(func: &Function, inst: Inst) -> bool {
        Intrinsic::called_by(func, inst).is_some()
    }
}

impl rules::Context for Selector<'_, Target> {
    eyot_machine::machine_terms!();
    eyot_machine::gpu_terms!();
    table::instruction_terms!();
    operands::operand_terms!();

    fn shared(&mut self, inst: Inst) -> Option<()> {
        self.target.shared[self.dfg().first_result(inst)].then_some(())
    }

    fn block_index(&mut self, axis: u32) -> Src {
        registers::s(registers::FIRST_BLOCK_INDEX + axis as usize)
    }

    fn parameter_at(&mut self, address: Address) -> Option<u32> {
        (self.target.is_kernel && matches!(address.base, Base::Frame(Area::Incoming(_))))
            .then_some(address.offset as u32)
    }

    fn fits_access(&mut self, offset: i32) -> bool {
        (0..FLAT_REACH).contains(&offset)
    }

    fn pointer_to(&mut self, pointer: Value) -> Space {
        self.target.spaces[pointer]
    }

    fn shared_start(&mut self) -> u32 {
        self.target.shared_start
    }

    fn spent_parameter(&mut self, value: Value) -> Option<()> {
        self.is_spent_parameter(value).then_some(())
    }

    fn overwritten(&mut self, value: Value) -> Src {
        self.overwrite(value)
    }

    fn diverges(&mut self) -> bool {
        self.target.path.diverges(self.label())
    }

    fn holds(&mut self) -> Condition {
        self.flags()
    }

    fn scalar_test(&mut self, condition: &IntCC) -> Test {
        let order = match condition.unsigned() {
            IntCC::Equal => return 0,
            IntCC::NotEqual => return 1,
            IntCC::UnsignedGreaterThan => 2,
            IntCC::UnsignedGreaterThanOrEqual => 3,
            IntCC::UnsignedLessThan => 4,
            _ => 5,
        };
        order + if condition.unsigned() == *condition { 6 } else { 0 }
    }

    fn not_taken(&mut self) -> Label {
        Selector::not_taken(self)
    }

    /// The bits stand for less, equal, greater, and unsigned.
    fn int_test(&mut self, condition: &IntCC) -> Test {
        let order = match condition.unsigned() {
            IntCC::UnsignedLessThan => 1,
            IntCC::Equal => 2,
            IntCC::UnsignedLessThanOrEqual => 3,
            IntCC::UnsignedGreaterThan => 4,
            IntCC::NotEqual => 5,
            _ => 6,
        };
        order | u8::from(condition.unsigned() == *condition) << 3
    }

    /// The bits stand for less, equal, greater, and unordered.
    fn float_test(&mut self, condition: &FloatCC) -> Test {
        match condition {
            FloatCC::LessThan => 1,
            FloatCC::Equal => 2,
            FloatCC::LessThanOrEqual => 3,
            FloatCC::GreaterThan => 4,
            FloatCC::OrderedNotEqual => 5,
            FloatCC::GreaterThanOrEqual => 6,
            FloatCC::Ordered => 7,
            unordered => 15 - self.float_test(&unordered.complement()),
        }
    }
}

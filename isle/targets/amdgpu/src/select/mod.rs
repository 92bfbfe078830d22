//! The primitives of the selection rules.

mod bytes;
mod gather;

use crate::elf::{GOTPCREL32_LO, REL32_LO};
use cranelift_codegen::ir::Function;
use eyot_ir::terms::*;
use eyot_machine::code::RelocationKind;
use eyot_machine::gpu::Coordinate;
use eyot_machine::select::terms::*;
use eyot_machine::select::{Select, Selector};

use self::gather::Gatherer;
use crate::abi::Target;
use crate::constants;
use crate::encoding::Encoding;
use crate::registers::{self, DISPATCH_PACKET, KERNEL_PARAMETERS, PAIRS, QUADS, THREAD_INDICES, class_of};
use crate::sequences::offsets_from_pointer;
use crate::table;

eyot_ir::include_rules!(mod rules = "select.rs");

type Src = Operand;
type Words = [Operand; 2];
/// What a comparison adds to its opcode.
type Test = u8;

impl Select for Target {
    type Encoding = Encoding;

    const FAR_REACH: Reach = Reach::Got;
    const IS_LOCKSTEP: bool = true;

    eyot_machine::select_with_rules!(rules);

    fn relocation(&self, reach: Reach, _: bool) -> RelocationKind {
        RelocationKind::Elf(if reach == Reach::Got { GOTPCREL32_LO } else { REL32_LO })
    }

    fn is_shared(&self, value: Value) -> bool {
        self.shared[value]
    }

    fn settled(selector: &mut Selector<Self>, value: Value, given: Operand) -> Operand {
        let (size, mut gatherer) = (selector.dfg().value_type(value).bytes(), Gatherer(selector));
        let class = gatherer.class(value);
        if given.register().is_some_and(|register| register.class() == class) && given.start() == 0 {
            given
        } else if size <= 4 {
            gatherer.moved(class, given, 4)
        } else {
            let whole = gatherer.unwritten(class);
            gatherer.put(whole, 0, given, size)
        }
    }

    fn passed(selector: &mut Selector<Self>, value: Value) -> Operand {
        let class = class_of(selector.dfg().value_type(value));
        match selector.target.shared[value] {
            true => Gatherer(selector).gather(value, class),
            false => Operand::Part(selector.register(value.into()), 0),
        }
    }

    fn is_built_in(func: &Function, inst: Inst) -> bool {
        Coordinate::read_by(func, inst).is_some()
    }
}

/// `size` bytes of a value from `start`, as a source operand of that width.
fn piece(selector: &mut Selector<Target>, value: Value, start: u32, size: u32) -> Operand {
    let is_inline =
        |&number: &i64| matches!(constants::Constant::of(number, 8, I64), constants::Constant::Inline(_));
    let known =
        bytes::known(selector.dfg(), value, start, size).filter(|number| size < 8 || is_inline(number));
    known.map(Operand::from).unwrap_or_else(|| {
        let mut gatherer = Gatherer(selector);
        gatherer.at(gatherer.locate(value, start, size, size.min(4)))
    })
}

impl rules::Context for Selector<'_, Target> {
    eyot_machine::machine_terms!();
    eyot_machine::gpu_terms!();
    table::instruction_terms!();

    fn source(&mut self, value: Value) -> Src {
        let size = self.dfg().value_type(value).bytes();
        piece(self, value, 0, if size == 1 { 4 } else { size })
    }

    fn word(&mut self, value: Value) -> Src {
        piece(self, value, 0, 4)
    }

    fn words_of_value(&mut self, value: Value) -> Words {
        [0, 4].map(|start| piece(self, value, start, 4))
    }

    fn lane_of(&mut self, value: Value, lane: u32) -> Src {
        let size = self.dfg().value_type(value).lane_type().bytes();
        piece(self, value, lane * size, size)
    }

    fn in_lanes(&mut self, value: Value) -> Src {
        let (size, mut gatherer) = (self.dfg().value_type(value).bytes(), Gatherer(self));
        let place = gatherer.locate(value, 0, size, 4);
        if gatherer.class(place.value) == PAIRS { Target::passed(self, value) } else { gatherer.at(place) }
    }

    fn whole(&mut self, value: Value) -> Src {
        Target::passed(self, value)
    }

    fn word_around(&mut self, value: Value) -> Src {
        let mut gatherer = Gatherer(self);
        let mut place = gatherer.field(value);
        place.start &= !3;
        gatherer.at(place)
    }

    fn byte_in_word(&mut self, value: Value) -> u32 {
        Gatherer(self).field(value).start & 3
    }

    fn constant_operand(&mut self, bits: u128) -> Src {
        (bits as i64).into()
    }

    fn literal(&mut self, operand: Src) -> Option<u32> {
        if let Operand::Immediate(number) = operand { Some(number as u32) } else { None }
    }

    fn words(&mut self, low: Src, high: Src) -> Words {
        [low, high]
    }

    fn each_word(&mut self, words: Words) -> (Src, Src) {
        words.into()
    }

    fn answer(&mut self) -> Src {
        self.target.answer.take().unwrap_or_else(|| Gatherer(self).unwritten(QUADS))
    }

    fn put(&mut self, to: Src, offset: u32, source: Src, size: u32) -> Src {
        Gatherer(self).put(to, offset, source, size)
    }

    fn view(&mut self, inst: Inst) -> Option<Value> {
        Some(self.dfg().first_result(inst)).filter(|&value| bytes::is_view(self.dfg(), value))
    }

    fn gathered(&mut self, value: Value) -> Src {
        let mut gatherer = Gatherer(self);
        gatherer.gather(value, gatherer.class(value))
    }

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
        offsets_from_pointer(self.target.has_only_global_pointers).contains(&offset)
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

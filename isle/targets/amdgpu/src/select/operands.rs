//! The primitives that read a value as an operand, and that assemble one in a register.

use eyot_ir::terms::*;
use eyot_machine::select::Selector;
use eyot_machine::select::terms::*;

use super::bytes;
use super::gather::Gatherer;
use crate::abi::Target;
use crate::constants;
use crate::registers::class_of;

pub fn settled(selector: &mut Selector<Target>, value: Value, given: Operand) -> Operand {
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

pub fn passed(selector: &mut Selector<Target>, value: Value) -> Operand {
    let class = class_of(selector.dfg().value_type(value));
    match selector.target.shared[value] {
        true => Gatherer(selector).gather(value, class),
        false => Operand::Part(selector.register(value.into()), 0),
    }
}

/// `size` bytes of a value from `start`, as a source operand of that width.
pub fn piece(selector: &mut Selector<Target>, value: Value, start: u32, size: u32) -> Operand {
    let is_inline =
        |&number: &i64| matches!(constants::Constant::of(number, 8, I64), constants::Constant::Inline(_));
    let known =
        bytes::known(selector.dfg(), value, start, size).filter(|number| size < 8 || is_inline(number));
    known.map(Operand::from).unwrap_or_else(|| {
        let mut gatherer = Gatherer(selector);
        gatherer.at(gatherer.locate(value, start, size, size.min(4)))
    })
}

macro_rules! operand_terms {
    () => {
        fn source(&mut self, value: Value) -> Src {
            let size = self.dfg().value_type(value).bytes();
            operands::piece(self, value, 0, if size == 1 { 4 } else { size })
        }

        fn word(&mut self, value: Value) -> Src {
            operands::piece(self, value, 0, 4)
        }

        fn words_of_value(&mut self, value: Value) -> Words {
            [0, 4].map(|start| operands::piece(self, value, start, 4))
        }

        fn lane_of(&mut self, value: Value, lane: u32) -> Src {
            let size = self.dfg().value_type(value).lane_type().bytes();
            operands::piece(self, value, lane * size, size)
        }

        fn in_lanes(&mut self, value: Value) -> Src {
            let (size, mut gatherer) = (self.dfg().value_type(value).bytes(), gather::Gatherer(self));
            let place = gatherer.locate(value, 0, size, 4);
            if gatherer.class(place.value) == registers::PAIRS {
                Target::passed(self, value)
            } else {
                gatherer.at(place)
            }
        }

        fn whole(&mut self, value: Value) -> Src {
            Target::passed(self, value)
        }

        fn word_around(&mut self, value: Value) -> Src {
            let mut gatherer = gather::Gatherer(self);
            let mut place = gatherer.field(value);
            place.start &= !3;
            gatherer.at(place)
        }

        fn byte_in_word(&mut self, value: Value) -> u32 {
            gather::Gatherer(self).field(value).start & 3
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
            self.target.answer.take().unwrap_or_else(|| gather::Gatherer(self).unwritten(registers::QUADS))
        }

        fn put(&mut self, to: Src, offset: u32, source: Src, size: u32) -> Src {
            gather::Gatherer(self).put(to, offset, source, size)
        }

        fn view(&mut self, inst: Inst) -> Option<Value> {
            Some(self.dfg().first_result(inst)).filter(|&value| bytes::is_view(self.dfg(), value))
        }

        fn gathered(&mut self, value: Value) -> Src {
            let mut gatherer = gather::Gatherer(self);
            gatherer.gather(value, gatherer.class(value))
        }
    };
}
pub(super) use operand_terms;

//! The primitives of `operands.isle`, `views.isle` and `gather.isle`.

/// The names that those rules use.
pub mod terms {
    pub use regalloc2::RegClass;

    pub use crate::registers::{PAIRS, QUADS, SINGLES};
    pub use crate::select::bytes::{Origin, Span};
    pub use crate::select::permute::Picks;
}

macro_rules! operand_terms {
    () => {
        fn constant_operand(&mut self, bits: u128) -> Src {
            (bits as i64).into()
        }
        fn literal(&mut self, operand: Src) -> Option<u32> {
            if let Operand::Immediate(number) = operand { Some(number as u32) } else { None }
        }
        fn wide_inline_constant(&mut self, number: i64) -> Option<()> {
            use crate::constants::Constant;
            matches!(Constant::of(number, 8, I64), Constant::Inline(_)).then_some(())
        }
        fn words(&mut self, low: Src, high: Src) -> Words {
            [low, high]
        }
        fn each_word(&mut self, words: Words) -> (Src, Src) {
            words.into()
        }

        fn class_of(&mut self, ty: Type) -> RegClass {
            registers::class_of(ty)
        }
        fn kept_in(&mut self, value: Value) -> RegClass {
            if self.target.shared[value] { PAIRS } else { registers::class_of(self.dfg().value_type(value)) }
        }
        fn register_part(&mut self, operand: Src) -> Option<(RegClass, u32)> {
            Some((operand.register()?.class(), operand.start()))
        }
        fn further(&mut self, operand: Src, bytes: u32) -> Src {
            registers::further(operand, bytes)
        }
        fn can_merge(&mut self, to: Src, offset: u32, source: Src, size: u32) -> bool {
            Selector::can_merge(self, registers::further(to, offset), source, size)
        }
        fn take_answer(&mut self) -> Option<Src> {
            self.target.answer.take()
        }

        fn byte_size(&mut self, value: Value) -> u32 {
            self.dfg().value_type(value).bytes()
        }
        fn constant_byte(&mut self, constant: Constant, index: u32) -> u32 {
            self.dfg().constants.get(constant).as_slice()[index as usize].into()
        }
        fn mask_lane(&mut self, mask: Immediate, lane: u32) -> u32 {
            self.dfg().immediates[mask].as_slice()[lane as usize].into()
        }
        fn span(&mut self, value: Value, start: u32, size: u32) -> Span {
            Span { value, start, size }
        }
        fn span_parts(&mut self, span: Span) -> (Value, u32, u32) {
            (span.value, span.start, span.size)
        }
        fn span_halves(&mut self, span: Span) -> (Span, Span) {
            let size = span.size / 2;
            (Span { size, ..span }, Span { start: span.start + size, size, ..span })
        }
        fn known(&mut self, span: Span) -> Option<i64> {
            span.known(self)
        }
        fn held(&mut self, span: Span) -> (Value, u32, bool) {
            span.held(self)
        }
        fn traced(&mut self, span: Span) -> Option<(Value, u32)> {
            bytes::run(&self.picks(span).0)
        }

        fn view(&mut self, inst: Inst) -> Option<Value> {
            let value = self.dfg().first_result(inst);
            bytes::step(self, value, 0).map(|_| value)
        }
        fn most_in_place(&mut self, class: RegClass, span: Span) -> Option<Span> {
            let holders = span.words_in_place(self);
            let size = |value| 4 * holders.iter().filter(|&&other| other == value).count() as u32;
            let suitable = holders.iter().rev().filter(|&&value| self.kept_in(value) == class);
            suitable.map(|&value| Span { value, start: 0, size: size(value) }).max_by_key(|own| own.size)
        }
        fn computed(&mut self, value: Value) -> Option<()> {
            let inst = self.dfg().value_def(value).inst()?;
            (eyot_ir::working::is_pure(&self.dfg().insts[inst]) && self.view(inst).is_none()).then_some(())
        }
        fn computed_into(&mut self, to: Src, offset: u32, value: Value) -> Src {
            let (size, inst) = (self.byte_size(value), self.dfg().value_def(value).unwrap_inst());
            self.target.answer.set((size == 8).then(|| registers::further(to, offset)));
            let result = Target::lower(self, inst).unwrap_or_else(|| self.part_operand(value.into(), 0));
            match self.take_answer() {
                None if size == 8 => Operand::Register(self.register(result)),
                _ => rules::constructor_put(self, to, offset, result, size),
            }
        }
        fn picks(&mut self, span: Span) -> Picks {
            let mut origins = span.origins(self);
            Picks(std::array::from_fn(|_| origins.next().unwrap_or(Origin::Undefined)))
        }
        fn from_two_words(&mut self, picks: Picks) -> Option<(Origin, Origin, u32)> {
            picks.in_two_words()
        }
        fn from_last_word(&mut self, picks: Picks) -> (Picks, Origin, u32) {
            picks.split_last()
        }
    };
}
pub(super) use operand_terms;

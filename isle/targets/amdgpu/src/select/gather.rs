//! Finds a register that already holds some bytes of a value, and materializes a view where none does.

use cranelift_codegen::ir::Value;
use cranelift_codegen::ir::types::{I16, I32, INVALID};
use eyot_ir::working::is_pure;
use eyot_machine::operand::Operand;
use eyot_machine::select::{Select, Selector};
use regalloc2::RegClass;
use smallvec::SmallVec;

use super::bytes::{self, Byte};
use crate::abi::Target;
use crate::registers::{PAIRS, QUADS, SINGLES, class_of, further};
use crate::table::*;

/// The selectors of `v_perm_b32` for a byte of zeros and for a byte of ones.
const ZEROS: u32 = 12;
const ONES: u32 = 13;

/// A byte offset in a value's register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub value: Value,
    pub start: u32,
    /// Whether nothing else needs the value, or any view on the way to it.
    is_alone: bool,
}

pub struct Gatherer<'a, 'b>(pub &'a mut Selector<'b, Target>);

impl Gatherer<'_, '_> {
    fn size(&self, value: Value) -> u32 {
        self.0.dfg().value_type(value).bytes()
    }

    pub fn class(&self, value: Value) -> RegClass {
        if self.0.target.shared[value] { PAIRS } else { class_of(self.0.dfg().value_type(value)) }
    }

    /// The earliest value that holds `size` bytes of this one contiguously, at a multiple of `alignment`.
    pub fn locate(&self, value: Value, start: u32, size: u32, alignment: u32) -> Place {
        let (dfg, shared) = (self.0.dfg(), &self.0.target.shared);
        let mut best = Place { value, start, is_alone: !shared[value] };
        let mut present = best;
        let end = (start + size).min(self.size(value));
        let mut bytes: SmallVec<[Byte; 16]> = (start..end).map(|index| Byte::Of(value, index)).collect();
        for _ in 0..bytes::DEPTH {
            for byte in &mut bytes {
                let Byte::Of(view, index) = *byte else { continue };
                let Some(earlier) = bytes::step(dfg, view, index) else { return best };
                *byte = earlier;
            }
            let Some((value, start)) = bytes::run(&bytes) else { break };
            let is_alone =
                !shared[value] && !bytes::repeats(dfg, present.value) && self.0.only_use(value).is_some();
            present = Place { value, start, is_alone: present.is_alone && is_alone };
            // An instruction cannot name the high half of an SGPR.
            let alignment = if shared[value] && alignment > 1 { size.max(4) } else { alignment };
            if start % alignment == 0 && (size <= 4 || start + size <= self.size(value)) {
                best = present;
            }
        }
        best
    }

    /// Where a value of 8 or 16 bits lies within a word.
    pub fn field(&self, value: Value) -> Place {
        self.locate(value, 0, self.size(value), self.size(value))
    }

    pub fn at(&mut self, Place { value, start, .. }: Place) -> Operand {
        Operand::Part(self.0.register(value.into()), start as u8)
    }

    pub fn unwritten(&mut self, class: RegClass) -> Operand {
        let instruction = match class {
            PAIRS => &UNWRITTEN_PAIR,
            SINGLES => &UNWRITTEN_WORD,
            QUADS => &UNWRITTEN_QUAD,
        };
        self.0.emit(instruction, INVALID, &[])[0]
    }

    /// Copies 16 or 32 bits of `source` to a new register of this class.
    pub fn moved(&mut self, class: RegClass, source: Operand, size: u32) -> Operand {
        let ty = if size == 2 { I16 } else { I32 };
        self.0.emit(if class == PAIRS { &S_MOV } else { &V_MOV }, ty, &[source])[0]
    }

    /// `to`, with `size` bytes from `offset` on replaced. Writing a low half may clobber the high half.
    pub fn put(&mut self, to: Operand, offset: u32, mut source: Operand, size: u32) -> Operand {
        let part = further(to, offset);
        let is_in_place = self.0.can_merge(part, source, size)
            || size == 2 && offset.is_multiple_of(4) && self.0.can_merge(part, source, 4);
        if !is_in_place && size == 8 {
            let low = self.put(to, offset, further(source, 0), 4);
            return self.put(low, offset + 4, further(source, 4), 4);
        }
        if !is_in_place {
            let class = self.0.register(to).class();
            source = self.moved(class, source, size);
        }
        further(self.0.merged(part, source), to.start())
    }

    /// Materializes a view in a register of its own class, or copies a uniform value to VGPRs.
    pub fn gather(&mut self, value: Value, class: RegClass) -> Operand {
        let words = self.size(value).div_ceil(4);
        let places: SmallVec<[Place; 4]> =
            (0..words).map(|word| self.locate(value, 4 * word, 4, 4)).collect();
        let is_in_place = |base: Value, word: u32| {
            (places[word as usize].value, places[word as usize].start) == (base, 4 * word)
        };
        // Start from another value's register if that has at least half of the words in place.
        let base = places.iter().map(|place| place.value).find(|&base| {
            base != value
                && self.class(base) == class
                && 2 * (0..words).filter(|&word| is_in_place(base, word)).count() as u32 >= words
        });
        let has_own_halves = self.has_fresh_half(value, 0);
        let mut whole = match base {
            Some(base) => Operand::Register(self.0.register(base.into())),
            None if words == 1 && !has_own_halves => return self.word(value, 0, class),
            None => self.unwritten(class),
        };
        let mut missing =
            (0..words).filter(|&word| base.is_none_or(|base| !is_in_place(base, word))).peekable();
        while let Some(word) = missing.next() {
            let start = 4 * word;
            if let Some(lane) =
                self.fresh(value, start, 8).filter(|&lane| word % 2 == 0 && self.size(lane) == 8)
            {
                missing.next();
                whole = self.put_lane(whole, start, lane, 8);
            } else if let Some(lane) = self.fresh(value, start, 4).filter(|&lane| self.size(lane) == 4) {
                whole = self.put_lane(whole, start, lane, 4);
            } else if self.has_fresh_half(value, start) {
                whole =
                    [start, start + 2].into_iter().fold(whole, |whole, at| self.put_half(whole, value, at));
            } else if (start..start + 4).any(|index| bytes::origin(self.0.dfg(), value, index) != Byte::Any) {
                let source = self.word(value, start, class);
                whole = self.put(whole, start, source, 4);
            }
        }
        whole
    }

    /// The value at these bytes, if it is pure and has no other use, so that it can be computed straight into them.
    fn fresh(&self, value: Value, start: u32, size: u32) -> Option<Value> {
        let (dfg, place) =
            (self.0.dfg(), (start < self.size(value)).then(|| self.locate(value, start, size, 1))?);
        let inst = dfg.value_def(place.value).inst()?;
        let is_computed = is_pure(&dfg.insts[inst]) && !bytes::is_view(dfg, place.value);
        (place.is_alone && place.start == 0 && is_computed).then_some(place.value)
    }

    fn fresh_half(&self, value: Value, start: u32) -> Option<Value> {
        self.fresh(value, start, 2).filter(|&lane| self.size(lane) == 2)
    }

    fn has_fresh_half(&self, value: Value, start: u32) -> bool {
        // A half that is not computed in place must be readable as it is.
        let is_ready = |at: u32| self.half(value, at).is_some();
        [start, start + 2].into_iter().all(|at| at < self.size(value) && is_ready(at))
            && [start, start + 2].into_iter().any(|at| self.fresh_half(value, at).is_some())
    }

    /// 16 bits of a view, as a constant or as a place in another value.
    fn half(&self, value: Value, start: u32) -> Option<Result<i64, Place>> {
        let place = self.locate(value, start, 2, 2);
        bytes::known(self.0.dfg(), value, start, 2).map(Ok).or((place.value != value).then_some(Err(place)))
    }

    fn put_half(&mut self, whole: Operand, value: Value, start: u32) -> Operand {
        if let Some(lane) = self.fresh_half(value, start) {
            return self.put_lane(whole, start, lane, 2);
        }
        let source =
            self.half(value, start).expect("it is ready").map_or_else(|place| self.at(place), Operand::from);
        self.put(whole, start, source, 2)
    }

    fn put_lane(&mut self, whole: Operand, start: u32, lane: Value, size: u32) -> Operand {
        let (target, inst) = (self.0.target, self.0.dfg().value_def(lane).unwrap_inst());
        target.answer.set((size == 8).then(|| further(whole, start)));
        let result =
            Target::lower(self.0, inst).unwrap_or_else(|| Operand::Register(self.0.register(lane.into())));
        match target.answer.take() {
            None if size == 8 => Operand::Register(self.0.register(result)),
            _ => self.put(whole, start, result, size),
        }
    }

    /// A word of a value, in a new register.
    fn word(&mut self, value: Value, start: u32, class: RegClass) -> Operand {
        let place = self.locate(value, start, 4, 4);
        let is_elsewhere = self.class(value) != class || place.value != value && !place.is_alone;
        let bytes = [0, 1, 2, 3].map(|index| bytes::origin(self.0.dfg(), value, start + index));
        let source = match (bytes::known(self.0.dfg(), value, start, 4), bytes::run(&bytes)) {
            (Some(number), _) => number.into(),
            (_, Some((value, start))) if start % 4 == 0 => self.at(Place { value, start, ..place }),
            _ if is_elsewhere => self.at(place),
            _ => return self.permuted(bytes),
        };
        self.moved(class, source, 4)
    }

    /// Each `v_perm_b32` brings in the bytes of one more word.
    fn permuted(&mut self, bytes: [Byte; 4]) -> Operand {
        let known = bytes.map(|byte| if let Byte::Known(byte) = byte { byte } else { 0 });
        let picks = [0, 1, 2, 3].map(|index| match bytes[index as usize] {
            Byte::Any | Byte::Known(0) => (None, ZEROS),
            Byte::Known(0xff) => (None, ONES),
            Byte::Known(_) => (Some(u32::from_le_bytes(known).into()), index),
            Byte::Of(value, at) => (Some(self.at(Place { value, start: at & !3, is_alone: false })), at & 3),
        });
        let mut words = SmallVec::<[Operand; 4]>::new();
        for word in picks.iter().filter_map(|pick| pick.0) {
            if !words.contains(&word) {
                words.push(word);
            }
        }
        let mut result = words[0];
        for (round, &word) in words[usize::from(words.len() > 1)..].iter().enumerate() {
            let selector = [0, 1, 2, 3].map(|index| match picks[index] {
                (Some(own), at) if own == word => 4 + at as u8,
                (Some(_), _) if round > 0 => index as u8,
                (_, at) => at as u8,
            });
            result = self.0.emit(&V_PERM, I32, &[word, result, u32::from_le_bytes(selector).into()])[0];
        }
        result
    }
}

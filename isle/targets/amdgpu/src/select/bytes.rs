//! Follows bytes through the views that `views.isle` defines.

use cranelift_codegen::ir::Value;
use eyot_machine::select::Selector;
use smallvec::SmallVec;

use super::rules;
use crate::abi::Target;

/// How many nested views a byte is followed through, which keeps the time linear.
const DEPTH: usize = 40;

/// Where a byte or a word comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Undefined,
    Known { bits: u32 },
    Of { value: Value, index: u32 },
}

/// Some bytes of a value.
#[derive(Clone, Copy)]
pub struct Span {
    pub value: Value,
    pub start: u32,
    pub size: u32,
}

type Origins = SmallVec<[Origin; 16]>;

fn byte(selector: &Selector<Target>, value: Value, index: u32) -> Origin {
    if index < selector.dfg().value_type(value).bytes() {
        Origin::Of { value, index }
    } else {
        Origin::Undefined
    }
}

/// Where a view takes one of its bytes from. Other values give `None`.
pub fn step(selector: &mut Selector<Target>, view: Value, index: u32) -> Option<Origin> {
    let size = selector.dfg().value_type(view).lane_type().bytes();
    match rules::constructor_byte_of(selector, view, index / size, index % size) {
        Origin::Of { value, index } => (value != view).then(|| byte(selector, value, index)),
        other => Some(other),
    }
}

/// The value that holds these bytes contiguously and in order, and their offset in it.
pub fn run(bytes: &[Origin]) -> Option<(Value, u32)> {
    let mut placed = (0..).zip(bytes).filter(|&(_, &byte)| byte != Origin::Undefined);
    let (position, &Origin::Of { value, index }) = placed.next()? else { return None };
    let start = index.checked_sub(position)?;
    placed
        .all(|(position, &byte)| byte == Origin::Of { value, index: start + position })
        .then_some((value, start))
}

impl Span {
    /// Where each byte comes from in the end.
    pub fn origins(self, selector: &mut Selector<Target>) -> impl DoubleEndedIterator<Item = Origin> {
        (self.start..self.start + self.size).map(move |index| {
            let own = byte(selector, self.value, index);
            let next = |&byte: &Origin| match byte {
                Origin::Of { value, index } => step(selector, value, index),
                _ => None,
            };
            std::iter::successors(Some(own), next).take(DEPTH).last().unwrap_or(own)
        })
    }

    pub fn known(self, selector: &mut Selector<Target>) -> Option<i64> {
        self.origins(selector).try_rfold(0, |number: i64, byte| match byte {
            Origin::Undefined => Some(number << 8),
            Origin::Known { bits } => Some(number << 8 | i64::from(bits)),
            Origin::Of { .. } => None,
        })
    }

    /// Follows the bytes for as long as they stay together. `views.isle` describes the result, as `held`.
    pub fn held(self, selector: &mut Selector<Target>) -> (Value, u32, bool) {
        let (dfg, shared, size) = (selector.dfg(), &selector.target.shared, self.size);
        let (mut view, mut is_alone) = (self.value, !shared[self.value]);
        let mut best = (view, self.start, is_alone);
        let mut bytes: Origins = (self.start..self.start + size).map(|at| byte(selector, view, at)).collect();
        for _ in 0..DEPTH {
            for byte in &mut bytes {
                let Origin::Of { value, index } = *byte else { continue };
                let Some(earlier) = step(selector, value, index) else { return best };
                *byte = earlier;
            }
            let Some((value, start)) = run(&bytes) else { break };
            is_alone &= !shared[value]
                && selector.only_use(value).is_some()
                && rules::constructor_repeats(selector, view).is_none();
            view = value;
            // An instruction cannot name the high half of an SGPR.
            let alignment = if shared[value] && size > 1 { size.max(4) } else { size.min(4) };
            if start % alignment == 0 && (size <= 4 || start + size <= dfg.value_type(value).bytes()) {
                best = (value, start, is_alone);
            }
        }
        best
    }

    /// For each word that another value holds at the same offset, that value.
    pub fn words_in_place(self, selector: &mut Selector<Target>) -> SmallVec<[Value; 4]> {
        let in_place = |start| {
            let (value, at, _) = Self { start, size: 4, ..self }.held(selector);
            (value != self.value && at == start).then_some(value)
        };
        (self.start..self.start + self.size).step_by(4).filter_map(in_place).collect()
    }
}

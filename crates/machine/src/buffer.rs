//! The bytes of a function, with gaps for the branches and padding whose sizes depend on the layout.

use std::ops::{Range, RangeInclusive};

use eyot_ir::{Error, ErrorKind, Result};

use crate::operand::Label;

/// The most bytes that a function's code and constants may have.
pub const CODE_LIMIT: u32 = 1 << 30;

/// After this many rounds of branch relaxation, all branches become long, which keeps the time linear.
const RELAXATION_ROUNDS: usize = 12;

/// A kind of label fixup: its range, and how to patch it. Distances count from the first byte that `patch` is given.
pub struct Reference {
    pub reach: RangeInclusive<i64>,
    pub patch: fn(bytes: &mut [u8], distance: i64),
}

/// A distance as 32 little-endian bits.
pub static DISTANCE: Reference = Reference {
    reach: -0x7fff_0000..=0x7fff_0000,
    patch: |bytes, distance| bytes[..4].copy_from_slice(&(distance as i32).to_le_bytes()),
};

/// One encoding of a branch, or of another instruction that names a label.
#[derive(Clone, Copy)]
pub struct Form {
    bytes: [u8; 24],
    length: u8,
    reference: &'static Reference,
}

impl Form {
    pub fn new(encoded: &[u8], reference: &'static Reference) -> Self {
        let mut bytes = [0; 24];
        bytes[..encoded.len()].copy_from_slice(encoded);
        Self { bytes, length: encoded.len() as u8, reference }
    }
}

/// A place in the buffer, whose offset is known after [`Buffer::finish`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    bytes: u32,
    gaps: u32,
}

enum Filling {
    /// `forms` is the part of [`Buffer::forms`] that the branch may still take, of which it takes the first.
    Branch {
        target: Label,
        forms: Range<usize>,
    },
    Align {
        alignment: u32,
        most_bytes: u32,
    },
    Padding(u32),
}

struct Gap {
    at: u32,
    filling: Filling,
    /// Where it lies in the finished code.
    placed: Range<u64>,
}

struct Fixup {
    start: Position,
    target: Label,
    addend: i64,
    reference: &'static Reference,
}

#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    gaps: Vec<Gap>,
    forms: Vec<Form>,
    fixups: Vec<Fixup>,
    labels: Vec<Position>,
    alignment: u32,
    /// The length of the prefix that cannot move, because a label, relocation or other record refers to it.
    pinned: usize,
}

impl Buffer {
    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.gaps.clear();
        self.forms.clear();
        self.fixups.clear();
        self.labels.clear();
        self.alignment = 1;
        self.pinned = 0;
    }

    #[inline]
    pub fn position(&self) -> Position {
        Position { bytes: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Stops the bytes so far, and the next `more`, from being moved.
    pub fn pin(&mut self, more: usize) {
        self.pinned = self.bytes.len() + more;
    }

    /// The trailing bytes that are not pinned, and so may move into a delay slot.
    pub fn loose(&self) -> &[u8] {
        self.bytes.get(self.pinned..).unwrap_or_default()
    }

    pub(crate) fn take_word(&mut self) -> [u8; 4] {
        let word = *self.loose().last_chunk().expect("the word is loose");
        self.bytes.truncate(self.bytes.len() - 4);
        word
    }

    /// Adds a fixup: the next bytes hold the distance to `target`, plus `addend`.
    pub fn refer(&mut self, target: Label, addend: i64, reference: &'static Reference) {
        self.pin(4);
        self.fixups.push(Fixup { start: self.position(), target, addend, reference });
    }

    /// Adds a branch, which takes the `short` form if the target is in its range.
    pub fn branch(&mut self, target: Label, short: Form, long: Form) {
        self.branch_among(target, &[short, long]);
    }

    /// Adds a branch, which takes the first of `forms` that has the target in its range. Each is longer than the last.
    pub fn branch_among(&mut self, target: Label, forms: &[Form]) {
        let first = self.forms.len();
        self.forms.extend_from_slice(forms);
        self.gap(Filling::Branch { target, forms: first..self.forms.len() });
    }

    pub(crate) fn bind(&mut self, label: Label) {
        let index = label.0 as usize;
        if self.labels.len() <= index {
            self.labels.resize(index + 1, Position::default());
        }
        self.labels[index] = self.position();
        self.pin(0);
    }

    pub(crate) fn align(&mut self, alignment: u32) {
        self.alignment = self.alignment.max(alignment);
        self.gap(Filling::Align { alignment, most_bytes: alignment });
    }

    /// Weakens the alignment at `start` if the code since then is shorter than it. The padding then only keeps that
    /// code within the smallest aligned window that can hold it. Returns the window's size and the maximum padding.
    pub(crate) fn align_only_to_fit(&mut self, start: Position) -> Option<(u32, u32)> {
        let (gap, later) = self.gaps[start.gaps as usize - 1..].split_first_mut()?;
        let longest = |gap: &Gap| match gap.filling {
            Filling::Branch { ref forms, .. } => self.forms[forms.end - 1].length.into(),
            Filling::Align { most_bytes: bytes, .. } | Filling::Padding(bytes) => u64::from(bytes),
        };
        let length =
            self.bytes.len() as u64 - u64::from(start.bytes) + later.iter().map(longest).sum::<u64>();
        let Filling::Align { alignment, most_bytes } = &mut gap.filling else { return None };
        let length = u32::try_from(length).ok().filter(|length| length < alignment)?;
        (*alignment, *most_bytes) = (length.next_power_of_two(), length - 1);
        Some((*alignment, *most_bytes))
    }

    pub(crate) fn pad(&mut self, bytes: u32) {
        self.gap(Filling::Padding(bytes));
    }

    pub(crate) fn alignment(&self) -> u32 {
        self.alignment
    }

    fn gap(&mut self, filling: Filling) {
        self.pin(0);
        self.gaps.push(Gap { at: self.bytes.len() as u32, filling, placed: 0..0 });
    }

    #[inline]
    pub(crate) fn offset(&self, position: Position) -> u32 {
        match position.gaps.checked_sub(1).map(|last| &self.gaps[last as usize]) {
            Some(gap) => (gap.placed.end as u32).wrapping_add(position.bytes - gap.at),
            None => position.bytes,
        }
    }

    pub(crate) fn label_offset(&self, label: Label) -> u32 {
        self.offset(self.labels[label.0 as usize])
    }

    /// Sizes the gaps and resolves the labels. `nops` fills padding with instructions that do nothing.
    pub(crate) fn finish(&mut self, nops: fn(&mut [u8])) -> Result<Vec<u8>> {
        let mut size = self.place()?;
        for round in 0.. {
            if !self.grow(round == RELAXATION_ROUNDS) {
                break;
            }
            size = self.place()?;
        }
        let (mut code, mut copied) = (Vec::with_capacity(size), 0);
        for gap in &self.gaps {
            code.extend_from_slice(&self.bytes[copied..gap.at as usize]);
            copied = gap.at as usize;
            let start = code.len();
            if let Filling::Branch { target, forms } = &gap.filling {
                let form = &self.forms[forms.start];
                code.extend_from_slice(&form.bytes[..form.length.into()]);
                self.patch(&mut code, start, *target, 0, form.reference)?;
            } else {
                code.resize(gap.placed.end as usize, 0);
                nops(&mut code[start..]);
            }
        }
        code.extend_from_slice(&self.bytes[copied..]);
        for fixup in &self.fixups {
            let start = self.offset(fixup.start) as usize;
            self.patch(&mut code, start, fixup.target, fixup.addend, fixup.reference)?;
        }
        Ok(code)
    }

    fn patch(
        &self,
        code: &mut [u8],
        start: usize,
        target: Label,
        addend: i64,
        reference: &Reference,
    ) -> Result<()> {
        let distance = i64::from(self.label_offset(target)) - start as i64 + addend;
        if !reference.reach.contains(&distance) {
            let message = format!("the function is too large for a reference to span {distance} bytes");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        (reference.patch)(&mut code[start..], distance);
        Ok(())
    }

    /// Places each gap at its present size, and returns the size of the code.
    fn place(&mut self) -> Result<usize> {
        let mut inserted = 0;
        for gap in &mut self.gaps {
            let start = u64::from(gap.at) + inserted;
            let size = match gap.filling {
                Filling::Branch { ref forms, .. } => self.forms[forms.start].length.into(),
                Filling::Align { alignment, most_bytes } => {
                    let bytes = start.next_multiple_of(alignment.into()) - start;
                    if bytes <= most_bytes.into() { bytes } else { 0 }
                }
                Filling::Padding(bytes) => bytes.into(),
            };
            gap.placed = start..start + size;
            inserted += size;
        }
        let size = self.bytes.len() as u64 + inserted;
        if size > CODE_LIMIT.into() {
            let message = format!("the function's code is larger than the limit of {} MiB", CODE_LIMIT >> 20);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(size as usize)
    }

    /// Relaxes the branches that are out of range, or with `all` every branch. Returns whether any changed.
    fn grow(&mut self, all: bool) -> bool {
        let mut changed = false;
        for index in 0..self.gaps.len() {
            let Gap { filling: Filling::Branch { target, ref forms }, ref placed, .. } = self.gaps[index]
            else {
                continue;
            };
            let distance = i64::from(self.label_offset(target)) - placed.start as i64;
            let reaches = |&form: &usize| !all && self.forms[form].reference.reach.contains(&distance);
            let chosen = forms.clone().find(reaches).unwrap_or(forms.end - 1);
            if chosen > forms.start {
                self.gaps[index].filling = Filling::Branch { target, forms: chosen..forms.end };
                changed = true;
            }
        }
        changed
    }
}

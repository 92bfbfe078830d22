//! Encodes a function's unwind steps as Windows's `.xdata` records, for both engines.
//!
//! A record has one code for each instruction of the prologue and of each epilogue. Where an instruction has no code, as
//! when the frame record moves, the function continues in a new *fragment*, whose record describes the frame that it
//! starts with. A function of 1 MiB or more needs fragments too.

mod codes;

use std::collections::HashMap;
use std::ops::Range;

use eyot_ir::Result;
use eyot_machine::code::UnwindStep;
use eyot_machine::unwind::{Steps, WindowsUnwind, prologue};

use self::codes::{Code, Frame};

/// A fragment is closed at the first chance after this many bytes. That keeps its length and its number of epilogues
/// within their fields.
const FRAGMENT_BYTES: u32 = (1 << 19) - 1024;
/// Likewise for the length of its prologue.
const PROLOGUE_CODES: usize = 256;

#[derive(Default)]
struct Fragment {
    start: u32,
    /// The frame at the start, and then the prologue's instructions. Both are in the order of execution.
    inherited: Vec<Code>,
    prologue: Vec<Code>,
    /// Where each epilogue starts, and its codes.
    epilogues: Vec<(u32, Vec<Code>)>,
}

#[derive(Default)]
struct Fragments {
    closed: Vec<WindowsUnwind>,
    open: Fragment,
}

pub(crate) fn encode(steps: &Steps, code: &[u8]) -> Result<Vec<WindowsUnwind>> {
    let mut fragments = Fragments::default();
    let (first, mut rest) = steps.split_at(prologue(steps).len());
    let body = fragments.describe_prologue(first, code);
    while let Some(last) = rest.iter().position(|&(_, step)| step == UnwindStep::Recall) {
        let extent = rest[0].0..rest[last].0;
        fragments.extend_to(extent.start, &body);
        fragments.describe_epilogue(&body, &rest[1..last], extent);
        rest = &rest[last + 1..];
    }
    fragments.extend_to(code.len() as u32, &body);
    fragments.split(code.len() as u32, Vec::new());
    Ok(fragments.closed)
}

/// The frame after each instruction in `extent`, with the offset of that instruction's end.
fn frames(mut frame: Frame, mut steps: &Steps, extent: Range<u32>) -> impl Iterator<Item = (u32, Frame)> {
    (extent.start + 4..=extent.end).step_by(4).map(move |end| {
        let done;
        (done, steps) = steps.split_at(steps.partition_point(|&(at, _)| at <= end));
        done.iter().for_each(|&(_, step)| frame.apply(step));
        (end, frame.clone())
    })
}

/// The one code that turns the `shorter` list into the `longer`, if one does.
fn difference(shorter: &[Code], longer: &[Code]) -> Option<Code> {
    match longer.strip_prefix(shorter)? {
        [] => Some(Code::Nop),
        &[code] => Some(code),
        _ => None,
    }
}

fn anchored(frame: &Frame) -> Vec<Code> {
    frame.codes().into_iter().chain(frame.anchor()).collect()
}

fn is_call(instruction: &[u8]) -> bool {
    let bits = instruction.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes));
    bits >> 26 == 0b10_0101 || bits & !0x3e0 == 0xd63f_0000
}

impl Fragments {
    /// Returns the frame of the body.
    fn describe_prologue(&mut self, steps: &Steps, code: &[u8]) -> Frame {
        let (mut frame, end) = (Frame::default(), steps.last().map_or(0, |&(at, _)| at));
        for (at, next) in frames(frame.clone(), steps, 0..end) {
            match difference(&frame.codes(), &next.codes()) {
                Some(code) if self.open.prologue.len() < PROLOGUE_CODES => self.open.prologue.push(code),
                _ => self.split(at, next.codes()),
            }
            frame = next;
        }
        // The anchor stands for the next instruction. It must already hold during a call, which may change SP.
        match frame.anchor() {
            Some(_) if is_call(&code[end as usize..]) => self.split(end, anchored(&frame)),
            anchor => self.open.prologue.extend(anchor),
        }
        frame
    }

    fn describe_epilogue(&mut self, body: &Frame, steps: &Steps, extent: Range<u32>) {
        // The body's codes hold until the first instruction that changes the frame. The last instruction has `End`.
        let Some(start) = steps.first().map(|&(at, _)| at - 4) else { return };
        let later: Vec<_> = frames(body.clone(), steps, start..extent.end - 4).collect();
        let from_sp =
            |frame: &Frame| frame.codes().into_iter().filter(|&code| code != Code::SetFp(0)).collect();
        let lists: Vec<Vec<_>> =
            [body].into_iter().chain(later.iter().map(|(_, frame)| frame)).map(from_sp).collect();
        let codes: Option<Vec<_>> = lists.windows(2).map(|pair| difference(&pair[1], &pair[0])).collect();
        if let Some(codes) = codes.filter(|_| lists.last().is_some_and(Vec::is_empty)) {
            return self.open.epilogues.push((start, codes));
        }
        for (at, frame) in &later {
            self.split(*at, anchored(frame));
        }
        self.split(extent.end, anchored(body));
    }

    /// Lets the body run on to `end`.
    fn extend_to(&mut self, end: u32, body: &Frame) {
        while end - self.open.start > FRAGMENT_BYTES {
            let epilogue_end = |(start, codes): &(u32, Vec<Code>)| start + 4 * (codes.len() as u32 + 1);
            let earliest = self.open.epilogues.last().map_or(0, epilogue_end);
            self.split(earliest.max(self.open.start + FRAGMENT_BYTES), anchored(body));
        }
    }

    /// Starts a new fragment.
    fn split(&mut self, start: u32, inherited: Vec<Code>) {
        let old = std::mem::replace(&mut self.open, Fragment { start, inherited, ..Fragment::default() });
        if old.start < start {
            self.closed.push(WindowsUnwind::new(old.start..start, old.record(start - old.start)));
        }
    }
}

impl Fragment {
    fn record(&self, length: u32) -> Vec<u8> {
        let mut codes = Vec::new();
        let own = self.prologue.iter().rev().chain((!self.inherited.is_empty()).then_some(&Code::EndOwn));
        own.chain(self.inherited.iter().rev()).chain([&Code::End]).for_each(|code| code.encode(&mut codes));
        let (mut scopes, mut indices) = (Vec::new(), HashMap::new());
        for (start, epilogue) in &self.epilogues {
            let index = *indices.entry(epilogue).or_insert_with(|| {
                let index = codes.len() as u32;
                epilogue.iter().chain([&Code::End]).for_each(|code| code.encode(&mut codes));
                index
            });
            scopes.push(index << 22 | ((start - self.start) / 4));
        }
        while !codes.len().is_multiple_of(4) {
            Code::Nop.encode(&mut codes);
        }
        let (count, words) = (scopes.len() as u32, codes.len() as u32 / 4);
        let header = match count.max(words) {
            ..32 => vec![words << 27 | count << 22 | (length / 4)],
            _ => vec![length / 4, words << 16 | count],
        };
        header.into_iter().chain(scopes).flat_map(u32::to_le_bytes).chain(codes).collect()
    }
}

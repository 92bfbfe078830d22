//! The unwind codes of Windows on AArch64, and those that describe a frame at one moment.

use std::collections::BTreeMap;

use eyot_machine::code::UnwindStep;

// DWARF's register numbers.
const FP: u16 = 29;
const LR: u16 = 30;
const D0: u16 = 64;

/// The most bytes that `alloc_l` can describe.
const MOST_ALLOCATED: u32 = (1 << 28) - 16;

/// Each code stands for one instruction of a prologue, or for its opposite in an epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    Nop,
    Sign,
    Allocate(u32),
    /// Pushes FP and LR.
    PushRecord,
    /// Pushes this register and the next.
    PushPair(u16),
    /// Pushes 16 bytes that start with this register.
    Push(u16),
    /// Stores this register at `SP + 8`.
    StoreHigh(u16),
    /// Sets FP to SP plus this offset. Unwinding recovers SP from FP.
    SetFp(u32),
    /// Ends the codes of this fragment's own prologue. Those that follow describe the frame that it starts with.
    EndOwn,
    End,
}

impl Code {
    pub fn encode(self, out: &mut Vec<u8>) {
        // Each form has the bits for X19 or for D8, and the position of the register's field.
        let saving = |register: u16, [general, float]: [u32; 2], position: u32| match register {
            D0.. => (float | u32::from(register - D0 - 8) << position | 1, 2),
            _ => (general | u32::from(register - 19) << position | 1, 2),
        };
        let (bits, length) = match self {
            Self::Nop => (0xe3, 1),
            Self::Sign => (0xfc, 1),
            Self::Allocate(bytes @ ..512) => (bytes / 16, 1),
            Self::Allocate(bytes @ ..0x8000) => (0xc000 | (bytes / 16), 2),
            Self::Allocate(bytes) => (0xe000_0000 | (bytes / 16), 4),
            Self::PushRecord => (0x81, 1),
            Self::PushPair(register) => saving(register, [0xcc00, 0xda00], 6),
            Self::Push(register) => saving(register, [0xd400, 0xde00], 5),
            Self::StoreHigh(register) => saving(register, [0xd000, 0xdc00], 6),
            Self::SetFp(0) => (0xe1, 1),
            Self::SetFp(offset) => (0xe200 | (offset / 8), 2),
            Self::EndOwn => (0xe5, 1),
            Self::End => (0xe4, 1),
        };
        out.extend(&bits.to_be_bytes()[4 - length..]);
    }
}

/// What the unwind steps so far say about the frame. A depth is a distance below the CFA.
#[derive(Clone, Default)]
pub struct Frame {
    is_signed: bool,
    is_based_on_fp: bool,
    /// The depth of FP, or else of SP.
    base_depth: u32,
    /// The register that is saved at each depth.
    saved: BTreeMap<u32, u16>,
}

impl Frame {
    pub fn apply(&mut self, step: UnwindStep) {
        match step {
            UnwindStep::Signed(_) => self.is_signed = true,
            UnwindStep::Authenticated => self.is_signed = false,
            UnwindStep::FrameAddress { register, offset } => {
                (self.is_based_on_fp, self.base_depth) = (register == FP, offset as u32)
            }
            UnwindStep::Saved { register, offset } => {
                // Only the frame record moves. Another register that is saved twice is padding.
                self.saved.retain(|_, saved| *saved != register || !matches!(register, FP | LR));
                self.saved.insert(offset.unsigned_abs(), register);
            }
            UnwindStep::Restored { register } => {
                if let Some((&depth, _)) = self.saved.iter().rfind(|(_, saved)| **saved == register) {
                    self.saved.remove(&depth);
                }
            }
            _ => {}
        }
    }

    fn saved_depth(&self) -> u32 {
        self.saved.last_key_value().map_or(0, |(depth, _)| depth.next_multiple_of(16))
    }

    /// The codes of a prologue that builds this frame. They hold if SP is where the last of them leaves it.
    pub fn codes(&self) -> Vec<Code> {
        let mut codes = Vec::from_iter(self.is_signed.then_some(Code::Sign));
        let mut reached = 0;
        for depth in self.saved.keys().map(|depth| depth.next_multiple_of(16)) {
            if depth > reached {
                allocate(&mut codes, depth - 16 - reached);
                self.push(&mut codes, depth);
                reached = depth;
            }
        }
        if !self.is_based_on_fp {
            allocate(&mut codes, self.base_depth.saturating_sub(reached));
        }
        codes
    }

    /// Describes the 16 bytes at `depth`.
    fn push(&self, codes: &mut Vec<Code>, depth: u32) {
        let is_kept = |register: &u16| matches!(register, 19..=LR) || (D0 + 8..D0 + 16).contains(register);
        match [depth, depth - 8].map(|depth| self.saved.get(&depth).copied().filter(is_kept)) {
            [Some(FP), Some(LR)] => codes.push(Code::PushRecord),
            [Some(low), Some(high)] if high == low + 1 => codes.push(Code::PushPair(low)),
            [low, high] => {
                codes.push(low.map_or(Code::Allocate(16), Code::Push));
                codes.extend(high.map(Code::StoreHigh));
            }
        }
        codes.extend((self.is_based_on_fp && depth == self.base_depth).then_some(Code::SetFp(0)));
    }

    /// The further code that makes [`codes`](Self::codes) hold wherever SP is, if they need one.
    pub fn anchor(&self) -> Option<Code> {
        let below = self.saved_depth().saturating_sub(self.base_depth);
        (self.is_based_on_fp && below > 0).then_some(Code::SetFp(below))
    }
}

fn allocate(codes: &mut Vec<Code>, bytes: u32) {
    let parts = (0..bytes).step_by(MOST_ALLOCATED as usize).map(|done| MOST_ALLOCATED.min(bytes - done));
    codes.extend(parts.map(Code::Allocate));
}

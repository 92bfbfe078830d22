//! A function's call frame information, from either engine.

use std::ops::Range;

use cranelift_codegen::gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, FrameDescriptionEntry,
};
use cranelift_codegen::gimli::{Encoding, Format, Register};
use cranelift_codegen::isa::unwind::systemv;

use crate::code::{Key, Unwind, UnwindStep};

/// The CIE, which functions can share, and the function's own FDE.
pub type FrameEntries = (CommonInformationEntry, FrameDescriptionEntry);

/// A function's unwind steps, each with its offset.
pub type Steps = [(u32, UnwindStep)];

#[derive(Clone, Debug)]
pub enum Description {
    Native { unwind: Unwind, address_size: u8 },
    Stock(CommonInformationEntry, systemv::UnwindInfo),
}

impl Description {
    /// The entries for `length` bytes of code at `address`.
    pub fn entries(&self, address: Address, length: u32) -> FrameEntries {
        match *self {
            Self::Stock(ref common, ref own) => (common.clone(), own.to_fde(address)),
            Self::Native { ref unwind, address_size } => {
                let encoding = Encoding { address_size, format: Format::Dwarf32, version: 1 };
                let common = CommonInformationEntry::new(encoding, 1, -4, Register(unwind.return_address));
                let mut own = FrameDescriptionEntry::new(address, length);
                for &(offset, step) in &unwind.steps {
                    own.add_instruction(offset, instruction(step));
                }
                (common, own)
            }
        }
    }

    /// Whether the CIE needs the augmentation `B`, which `gimli` cannot express.
    pub fn signs_with_b_key(&self) -> bool {
        self.steps().is_some_and(|steps| steps.iter().any(|&(_, step)| step == UnwindStep::Signed(Key::B)))
    }

    pub fn steps(&self) -> Option<&Steps> {
        if let Self::Native { unwind, .. } = self { Some(&unwind.steps) } else { None }
    }
}

/// The steps of the prologue: those before the first epilogue.
pub fn prologue(steps: &Steps) -> &Steps {
    steps.split(|&(_, step)| step == UnwindStep::Remember).next().unwrap_or_default()
}

/// An entry of a Windows function table (`.pdata`), with its unwind data (`.xdata`).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WindowsUnwind {
    /// The part of the function that the entry covers.
    pub code: Range<u32>,
    /// The `UNWIND_INFO` on x86-64, or the `.xdata` record on AArch64. It needs 4-byte alignment, and no relocation.
    pub data: Vec<u8>,
}

impl WindowsUnwind {
    #[doc(hidden)]
    pub fn new(code: Range<u32>, data: Vec<u8>) -> Self {
        Self { code, data }
    }
}

fn instruction(step: UnwindStep) -> CallFrameInstruction {
    match step {
        UnwindStep::FrameAddress { register, offset } => {
            CallFrameInstruction::Cfa(Register(register), offset)
        }
        UnwindStep::Saved { register, offset } => CallFrameInstruction::Offset(Register(register), offset),
        UnwindStep::Restored { register } => CallFrameInstruction::SameValue(Register(register)),
        UnwindStep::Moved { register, other } => {
            CallFrameInstruction::Register(Register(register), Register(other))
        }
        UnwindStep::Lost { register } => CallFrameInstruction::Undefined(Register(register)),
        // `DW_CFA_GNU_window_save` has the same opcode.
        UnwindStep::Signed(_) | UnwindStep::Authenticated | UnwindStep::WindowSaved => {
            CallFrameInstruction::NegateRaState
        }
        UnwindStep::Remember => CallFrameInstruction::RememberState,
        UnwindStep::Recall => CallFrameInstruction::RestoreState,
    }
}

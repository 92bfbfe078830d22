//! A function's DWARF call frame information, from either engine.

use cranelift_codegen::gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, FrameDescriptionEntry,
};
use cranelift_codegen::gimli::{Encoding, Format, Register};
use cranelift_codegen::isa::unwind::systemv;

use crate::code::{Unwind, UnwindStep};

/// The CIE, which functions can share, and the function's own FDE.
pub type FrameEntries = (CommonInformationEntry, FrameDescriptionEntry);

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

    pub fn steps(&self) -> Option<&[(u32, UnwindStep)]> {
        if let Self::Native { unwind, .. } = self { Some(&unwind.steps) } else { None }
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
        UnwindStep::Signed | UnwindStep::WindowSaved => CallFrameInstruction::NegateRaState,
        UnwindStep::Remember => CallFrameInstruction::RememberState,
        UnwindStep::Recall => CallFrameInstruction::RestoreState,
    }
}

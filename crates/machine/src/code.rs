//! A compiled function, and the tables that an embedder needs with it. Offsets count from the start of the code.

use std::ops::Range;

use cranelift_codegen::ValueLocRange;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExceptionTag, ExternalName, Signature, SourceLoc, TrapCode, Type, ValueLabel};

/// A compiled function.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// The instructions, and then the constants that they read.
    pub bytes: Vec<u8>,
    /// The alignment that `bytes` needs.
    pub alignment: u32,
    pub relocations: Vec<Relocation>,
    /// Relocations against this function's own code: each field's offset, its kind, and the offset that it refers to.
    pub own_addresses: Vec<(u32, RelocationKind, u32)>,
    /// The offsets in Wasm code that hold a type index, each with its signature.
    pub type_indices: Vec<(u32, Signature)>,
    pub traps: Vec<Trap>,
    pub source_locations: Vec<(Range<u32>, SourceLoc)>,
    /// Where the labelled values are, in no particular order.
    pub label_ranges: Vec<LabelRange>,
    pub call_sites: Vec<CallSite>,
    /// The calls to `patchable` functions, which an embedder may overwrite with no-ops.
    pub patchable_calls: Vec<Range<u32>>,
    pub unwind: Option<Unwind>,
    /// The resources that a launch must provide, if the function is a kernel for an AMD GPU.
    pub resources: Option<Resources>,
    /// The function as assembly, if that was asked for.
    pub listing: Option<Listing>,
}

/// Where a value label is during a range of the code.
#[derive(Clone, Copy, Debug)]
pub struct LabelRange {
    pub label: ValueLabel,
    pub range: ValueLocRange,
    /// The DWARF number of the range's register, if it is in one that has a number.
    pub dwarf_register: Option<u16>,
}

/// What each thread of a kernel needs.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub vector_registers: u32,
    pub stack_bytes: u32,
    /// The shared memory that comes before the launch's own.
    pub shared_bytes: u32,
    /// Whether the kernel makes calls, in which case its stack use is unbounded.
    pub calls: bool,
}

/// The relocation that goes with [`Code::type_indices`].
pub const WASM_TYPE_INDEX: u8 = 6;

/// A reference to a symbol, which the linker must patch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u32,
    pub kind: RelocationKind,
    pub target: ExternalName,
    pub addend: i64,
}

/// How a relocated field encodes an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    Cranelift(Reloc),
    /// An `r_type` of the target's ELF ABI that Cranelift has no name for.
    Elf(u32),
    /// An `IMAGE_REL_*` type of the target's COFF that Cranelift has no name for.
    Coff(u16),
    /// An `R_WASM_*` type of Wasm's object format.
    Wasm(u8),
    /// An identifier in PTX text.
    Ptx,
}

impl From<Reloc> for RelocationKind {
    fn from(kind: Reloc) -> Self {
        Self::Cranelift(kind)
    }
}

/// An instruction that may trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trap {
    pub offset: u32,
    pub code: TrapCode,
}

/// What a stack walk needs to know about a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallSite {
    /// Where the call returns to.
    pub return_address: u32,
    /// The distance from the stack pointer up to the frame pointer. It is `None` in a function that realigns its stack.
    /// The stock engine reports it only for a call with handlers or a stack map.
    pub frame_size: Option<u32>,
    /// The exception table of a `try_call`, in order.
    pub handlers: Vec<Handler>,
    /// The user's stack map: each value's type, and its offset from the stack pointer.
    pub stack_map: Vec<(Type, u32)>,
}

/// An entry of a `try_call`'s exception table.
///
/// To throw, restore the frame's stack and frame pointers, put the payloads in their registers, and jump to the
/// handler's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Handler {
    /// Catches one tag.
    Tag {
        /// The tag that it catches.
        tag: ExceptionTag,
        /// Where its code starts.
        offset: u32,
    },
    /// Catches any tag.
    Default {
        /// Where its code starts.
        offset: u32,
    },
    /// The context of the handlers that follow is at this offset from the stack pointer.
    ContextOnStack(u32),
    /// The context of the handlers that follow is in the integer register with this number.
    ContextInRegister(u8),
}

/// Call frame information in DWARF's terms, from which every format's tables are made. The steps assume no initial rules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unwind {
    /// The DWARF column of the return address.
    pub return_address: u16,
    /// Each step, with the code offset at which it takes effect.
    pub steps: Vec<(u32, UnwindStep)>,
}

/// A change to the rules that recover the caller's registers. Registers are given by DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindStep {
    /// The canonical frame address (CFA) is `register + offset`.
    FrameAddress { register: u16, offset: i32 },
    /// The caller's `register` is saved at this offset from the CFA.
    Saved { register: u16, offset: i32 },
    /// `register` holds the caller's value again.
    Restored { register: u16 },
    /// The caller's `register` is in `other`.
    Moved { register: u16, other: u16 },
    /// The caller's `register` is not recoverable. If it is the return address, unwinding ends here.
    Lost { register: u16 },
    /// AArch64's return address has been signed with this key, using the CFA as the modifier.
    Signed(Key),
    /// The return address has been authenticated, and is a plain address again.
    Authenticated,
    /// The function has moved to a new register window (`DW_CFA_GNU_window_save`).
    WindowSaved,
    /// An epilogue starts: save the rules for the code after it (`DW_CFA_remember_state`).
    Remember,
    /// Restore the saved rules (`DW_CFA_restore_state`).
    Recall,
}

/// One of AArch64's keys for signing instruction addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    A,
    B,
}

/// A function as assembly.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Labels, instructions and constants, a line each, without the function's own label.
    pub text: String,
    /// How many of the lines are instructions.
    pub instructions: usize,
}

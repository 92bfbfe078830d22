//! Calling conventions. A target assigns each argument and result a location, and the kit moves the values there.

use cranelift_codegen::ir::{ArgumentExtension, ArgumentPurpose, Signature, StackSlot, StackSlotData, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::{Error, ErrorKind, Result};
use regalloc2::{PReg, PRegSet, RegClass};
use smallvec::SmallVec;

use crate::allocatable::Allocatable;

/// The most bytes that a frame may have. The stack arguments of one signature have the same limit.
pub const FRAME_LIMIT: u32 = 1 << 29;

/// A target's registers and calling conventions.
pub trait Conventions {
    /// The type of an address.
    const POINTER: Type;
    /// The registers in which an exception handler receives its payloads.
    const EXCEPTION_PAYLOADS: &'static [PReg];
    /// The same, for a `system_v` callee: the registers that the system's personality routines set.
    const C_EXCEPTION_PAYLOADS: &'static [PReg] = Self::EXCEPTION_PAYLOADS;
    /// The register that holds an indirect tail call's target, which no epilogue clobbers. If it is `None`, the frame
    /// moves the target to a reserved register itself.
    const TAIL_CALL_TARGET: Option<PReg> = None;

    fn class_of(ty: Type) -> RegClass {
        if ty.is_int() { RegClass::Int } else { RegClass::Float }
    }

    fn registers(&self) -> &Allocatable;

    /// The same registers, in the order of preference for a function of this convention.
    fn registers_in(&self, _: CallConv) -> &Allocatable {
        self.registers()
    }

    /// Assigns a place to each piece of each parameter and result.
    fn assign(&self, signature: &Signature) -> Result<Assignment>;

    /// As `assign`, for the function being compiled and from the callee's point of view.
    fn assign_own(&self, signature: &Signature) -> Result<Assignment> {
        let mut assignment = self.assign(signature)?;
        Self::as_seen_by_callee(&mut assignment);
        Ok(assignment)
    }

    /// Renames the caller's registers to the callee's, on a machine with register windows.
    fn as_seen_by_callee(_: &mut Assignment) {}

    /// The registers that a call clobbers, if the low `vector_bytes` of each vector register are live. `catches` says
    /// that the call may return through an exception handler.
    fn clobbers(&self, callee: CallConv, catches: bool, _vector_bytes: u32) -> PRegSet {
        self.registers().clobbers(callee, catches)
    }

    /// How many low bytes of a callee-saved vector register this convention preserves.
    fn preserved_bytes(_: CallConv) -> u32 {
        16
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Register(PReg),
    /// The offset of the value, after any padding, in the stack arguments or in the return area.
    Stack(u32),
}

/// How one value of the working IR is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Direct {
        ty: Type,
        place: Place,
        extension: ArgumentExtension,
    },
    /// The value is at byte `start` of a register that also carries an earlier, `Direct` value.
    Part {
        ty: Type,
        register: PReg,
        start: u8,
    },
    /// The caller stores the value at offset `copy` among the stack arguments, and passes its address.
    Indirect {
        ty: Type,
        pointer: Place,
        copy: u32,
    },
    /// The value points to a struct, which is copied among the stack arguments.
    Struct {
        offset: u32,
        bytes: u32,
    },
}

/// A second location for an argument in a float or vector register, where a variadic C function would look for it.
#[derive(Clone, Debug)]
pub struct Duplicate {
    /// Its index among the parameters.
    pub parameter: usize,
    /// The offset of its slot from the stack arguments. The slots of register arguments may lie below those.
    pub offset: i32,
    /// The general registers that carry its first words, if any do.
    pub registers: SmallVec<[PReg; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct Assignment {
    pub parameters: Vec<Passing>,
    /// Each is [`Passing::Direct`] or [`Passing::Part`].
    pub results: Vec<Passing>,
    /// Where the address of the return area is passed, if some results are on the stack.
    pub return_area: Option<Place>,
    /// The index of a parameter that the callee also returns, and in which register.
    pub returned_parameter: Option<(usize, PReg)>,
    /// Extra copies of arguments. Only callers use these, since they cannot tell whether the callee is variadic.
    pub duplicates: Vec<Duplicate>,
    /// Also for variadic callees: a register, and the count of vector argument registers to pass in it.
    pub vector_count: Option<(PReg, u32)>,
    pub argument_bytes: u32,
    pub result_bytes: u32,
    /// The alignment that the stack arguments need.
    pub alignment: u32,
    /// Whether the callee pops the stack arguments.
    pub callee_pops: bool,
}

/// Refuses the uses of `sret` and `sarg` that no convention gives a meaning.
pub fn check_purposes(signature: &Signature) -> Result<()> {
    use ArgumentPurpose::{StructArgument, StructReturn};
    let mut purposes = signature.returns.iter().map(|result| result.purpose);
    let message = match purposes.find(|purpose| matches!(purpose, StructArgument(_) | StructReturn)) {
        Some(purpose) => format!("a result cannot be `{purpose}`"),
        None if signature.uses_special_param(StructReturn) && !signature.returns.is_empty() => {
            "a signature with `sret` cannot have results".to_owned()
        }
        None => return Ok(()),
    };
    Err(Error::new(ErrorKind::Invalid, message))
}

/// The error for a convention that a backend does not have.
pub fn no_convention(backend: &str, convention: CallConv) -> Error {
    let message = format!("the native {backend} backend does not have the `{convention}` convention");
    Error::new(ErrorKind::Unsupported, message)
}

/// The width in bytes of the widest of these values that is in a register.
pub fn widest_in_register(values: &[Passing]) -> u32 {
    let bytes = |passing: &Passing| match passing {
        Passing::Direct { ty, place: Place::Register(_), .. } => ty.bytes(),
        _ => 0,
    };
    values.iter().map(bytes).max().unwrap_or(0)
}

/// A slot of 16 bytes or more is aligned to 16 where the stack is. Cranelift's first slot always is, so front ends put
/// vectors and wide atomics there without asking.
pub fn slot_alignment(slot: &StackSlotData, stack_alignment: u32) -> u64 {
    let natural = if slot.size < 16 { 8 } else { stack_alignment.clamp(8, 16) };
    u64::from(natural).max(1 << slot.align_shift.min(32))
}

/// A bump allocator for a stack area, which starts at the area's lowest address.
#[derive(Default)]
pub struct StackArea {
    bytes: u32,
    alignment: u32,
}

impl StackArea {
    /// Allocates `bytes`, and returns their offset.
    pub fn take(&mut self, bytes: u64, alignment: u64) -> Result<u32> {
        let offset = u64::from(self.bytes).next_multiple_of(alignment);
        if offset + bytes > FRAME_LIMIT.into() || alignment > FRAME_LIMIT.into() {
            let message = format!("the stack frame is larger than the limit of {} MiB", FRAME_LIMIT >> 20);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.bytes = (offset + bytes) as u32;
        self.alignment = self.alignment.max(alignment as u32);
        Ok(offset as u32)
    }

    /// The offset of a stack slot. An error names the slot.
    pub fn take_slot(&mut self, slot: StackSlot, data: &StackSlotData, stack_alignment: u32) -> Result<u32> {
        self.take(data.size.into(), slot_alignment(data, stack_alignment)).map_err(|error| error.at(slot))
    }

    pub fn bytes(&self) -> u32 {
        self.bytes
    }

    /// The largest alignment of any part.
    pub fn alignment(&self) -> u32 {
        self.alignment.max(1)
    }
}

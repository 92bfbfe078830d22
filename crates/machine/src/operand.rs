//! The operands of machine instructions, on any target and at any stage.

use cranelift_codegen::ir::{ArgumentExtension, ExternalName, StackSlot, TrapCode, Value};
use regalloc2::{PReg, RegClass, VReg};

use crate::code::RelocationKind;

/// A place in the code or among its constants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// A [`SymbolUse`] of the function being compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol(pub(crate) u32);

/// A reference that the linker resolves.
#[derive(Clone, Debug)]
pub struct SymbolUse {
    pub name: ExternalName,
    pub kind: RelocationKind,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Virtual(VReg),
    /// Before allocation, a reserved register that the allocator is not told about.
    Physical(PReg),
}

/// A part of the frame, whose offset is known only after allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    Slot(StackSlot),
    Spills,
    /// The arguments of a call, and after them its results.
    Outgoing,
    /// This many bytes at the top of the incoming argument area, which a tail call reuses.
    Incoming(u32),
    ReturnAddress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Register(Register),
    Frame(Area),
    Label(Label),
    Symbol(Symbol),
}

/// `base + (index << shift) + offset`. Each target's rules build only the forms that it can encode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    pub index: Option<Register>,
    /// How a 32-bit index is extended to the width of a pointer.
    pub extension: ArgumentExtension,
    pub shift: u8,
    pub offset: i32,
    /// The trap code of a fault at this address.
    pub trap: Option<TrapCode>,
}

impl Address {
    pub fn new(base: Base, offset: i32) -> Self {
        Self { base, index: None, extension: ArgumentExtension::None, shift: 0, offset, trap: None }
    }

    pub fn at(register: PReg, offset: i32) -> Self {
        Self::new(Base::Register(Register::Physical(register)), offset)
    }

    pub(crate) fn registers(&mut self) -> impl Iterator<Item = &mut Register> {
        let base = if let Base::Register(register) = &mut self.base { Some(register) } else { None };
        base.into_iter().chain(&mut self.index)
    }
}

/// A test of the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The target's number for it. Flipping the lowest bit negates it.
    pub code: u8,
    /// Which of the function's flag-writing instructions it tests.
    pub(crate) writer: u32,
}

impl Condition {
    /// A test of whatever the flags hold, for code that is written after allocation.
    pub const fn new(code: u8) -> Self {
        Self { code, writer: 0 }
    }

    pub fn with_code(self, code: u8) -> Self {
        Self { code, ..self }
    }

    pub fn negated(self) -> Self {
        self.with_code(self.code ^ 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A CLIF value, only while a rule runs. The chosen row turns it into a register, an immediate or memory.
    Value(Value),
    Register(Register),
    /// A subregister that starts at this byte, on a target whose narrow registers are parts of its wide ones.
    Part(Register, u8),
    /// A shifted or extended register. The target defines the code for the shift.
    Shifted(Register, u16),
    Immediate(i64),
    Memory(Address),
    Condition(Condition),
    Label(Label),
    Symbol(Symbol),
    /// The trap code if the instruction faults.
    Trap(TrapCode),
}

impl Operand {
    pub const fn physical(register: PReg) -> Self {
        Self::Register(Register::Physical(register))
    }

    /// The register of a plain, partial or shifted register operand.
    #[inline]
    pub fn register(self) -> Option<Register> {
        match self {
            Self::Register(register) | Self::Part(register, _) | Self::Shifted(register, _) => Some(register),
            _ => None,
        }
    }

    /// The byte of its register at which it starts.
    #[inline]
    pub fn start(self) -> u32 {
        if let Self::Part(_, start) = self { start.into() } else { 0 }
    }
}

impl Register {
    #[inline]
    pub fn class(self) -> RegClass {
        match self {
            Self::Virtual(register) => register.class(),
            Self::Physical(register) => register.class(),
        }
    }

    /// Its number in an encoding.
    #[inline]
    pub fn number(self) -> u32 {
        let Self::Physical(register) = self else { unreachable!("registers have been allocated") };
        register.hw_enc() as u32
    }
}

/// Implements `From` for the `Operand` in scope, so that a generated constructor can convert its arguments.
#[macro_export]
macro_rules! operands_from {
    ($($source:ty => $convert:expr,)*) => {$(
        impl From<$source> for Operand {
            fn from(source: $source) -> Self {
                $convert(source)
            }
        }
    )*};
}

operands_from! {
    Value => Self::Value,
    VReg => |register| Self::Register(Register::Virtual(register)),
    PReg => Self::physical,
    i64 => Self::Immediate,
    i32 => |number: i32| Self::Immediate(number.into()),
    u32 => |number: u32| Self::Immediate(number.into()),
    u8 => |number: u8| Self::Immediate(number.into()),
    bool => |flag: bool| Self::Immediate(flag.into()),
    Address => Self::Memory,
    Condition => Self::Condition,
    Label => Self::Label,
    Symbol => Self::Symbol,
    TrapCode => Self::Trap,
}

//! The Rust form of an instruction table. `E` is the target's type for encodings. `K` is the type for kinds of operand,
//! which only a target without a register allocator replaces.

use std::fmt::Debug;

use cranelift_codegen::ir::Type;
use eyot_ir::{Error, ErrorKind};
use regalloc2::{PReg, RegClass};

use crate::operand::Operand;

/// The rows that share a constructor. The first that takes the type and the operands is used.
pub struct Instruction<E: 'static, K: 'static = Kind> {
    pub name: &'static str,
    pub rows: &'static [Row<E, K>],
    /// Whether its rows list lane types, and take any number of such lanes.
    pub takes_any_lanes: bool,
    pub writes_flags: bool,
    /// Whether the first two inputs commute.
    pub commutes: bool,
    /// Whether it calls the platform's library, and so needs a frame and clobbers what a C function may.
    pub calls: bool,
}

impl<E, K> Instruction<E, K> {
    /// The rows that take `ty`, in the order of the table.
    #[inline]
    pub fn rows_for(&self, ty: Type) -> impl DoubleEndedIterator<Item = &'static Row<E, K>> + use<E, K> {
        let ty = if self.takes_any_lanes { ty.lane_type() } else { ty };
        self.rows.iter().filter(move |row| row.types.contains(&ty))
    }

    pub fn no_row(&self, ty: Type, operands: &[impl Debug]) -> Error {
        Error::new(ErrorKind::Internal, format!("no form of `{}` takes {operands:?} at {ty:?}", self.name))
    }
}

impl<E> Instruction<E> {
    /// Whether one of its rows at this type has an immediate that can be `number`.
    pub fn takes_immediate(&self, ty: Type, number: i64) -> bool {
        self.rows_for(ty).flat_map(|row| row.slots).any(|slot| slot.kind.takes(&number.into()))
    }
}

pub struct Row<E, K: 'static = Kind> {
    pub types: &'static [Type],
    /// The operands, in the order of the syntax.
    pub slots: &'static [Slot<K>],
    /// The text after the last operand that is shown.
    pub end: &'static str,
    pub encoding: E,
}

pub struct Slot<K: 'static = Kind> {
    /// The text before the operand, or `None` if the syntax leaves the operand out.
    pub before: Option<&'static str>,
    pub kind: &'static K,
    pub role: Role,
}

/// The numbers are positions among the constructor's arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    In(usize),
    /// An input that is tied to a result.
    InOut(usize),
    Out,
    /// An early-clobber result: one that is written before all the inputs are read.
    Early,
}

/// What an operand may be.
pub struct Kind {
    pub accepts: Accepts,
    /// How many bytes of the register or memory the instruction touches, at its type. This decides which loads it can
    /// fold.
    pub bytes: fn(Type) -> u32,
    /// The encoding can name only the registers with numbers below this.
    pub nameable: u8,
    /// How the listing shows it. `None` leaves that to the target's `Encode::print`.
    pub show: Option<fn(Type, Operand) -> String>,
}

#[derive(Clone, Copy)]
pub enum Accepts {
    Register(RegClass),
    /// Only an [`Operand::Part`] that starts at this byte.
    Part(RegClass, u8),
    /// A register, an [`Operand::Shifted`], or an immediate that fits.
    Flexible(RegClass, fn(i64) -> bool),
    /// A register of any of these classes, or an immediate that fits. A result has the first class.
    Among(&'static [RegClass], fn(i64) -> bool),
    Fixed(PReg),
    RegisterOrMemory(RegClass),
    Memory,
    /// An address with no index, whose offset is a multiple of this.
    Displaced(i32),
    Immediate(fn(i64) -> bool),
    Condition,
    Label,
    Symbol,
    Trap,
}

impl Kind {
    pub const fn new(accepts: Accepts, bytes: fn(Type) -> u32) -> Self {
        Self { accepts, bytes, nameable: u8::MAX, show: None }
    }

    pub const fn shown(self, show: fn(Type, Operand) -> String) -> Self {
        Self { show: Some(show), ..self }
    }

    /// The same kind, for an encoding that can name only the registers below this number.
    pub const fn below(self, nameable: u8) -> Self {
        Self { nameable, ..self }
    }

    #[inline]
    pub fn class(&self) -> Option<RegClass> {
        match self.accepts {
            Accepts::Register(class) | Accepts::Part(class, _) | Accepts::RegisterOrMemory(class) => {
                Some(class)
            }
            Accepts::Flexible(class, _) => Some(class),
            Accepts::Among(classes, _) => classes.first().copied(),
            Accepts::Fixed(register) => Some(register.class()),
            _ => None,
        }
    }

    pub fn takes_memory(&self) -> bool {
        matches!(self.accepts, Accepts::Memory | Accepts::RegisterOrMemory(_))
    }

    /// Whether it takes this operand as it is.
    #[inline]
    pub fn takes(&self, operand: &Operand) -> bool {
        match (operand, self.accepts) {
            (&Operand::Immediate(number), Accepts::Among(_, fits)) => fits(number),
            (_, Accepts::Among(classes, _)) => {
                operand.register().is_some_and(|own| classes.contains(&own.class()))
            }
            (_, Accepts::Part(_, start)) => operand.start() == start.into(),
            (Operand::Register(register) | Operand::Part(register, _), _) => {
                self.class() == Some(register.class())
            }
            (Operand::Memory(address), Accepts::Displaced(step)) => {
                address.index.is_none() && address.offset % step == 0
            }
            (Operand::Memory(_), _) => self.takes_memory(),
            (&Operand::Immediate(number), Accepts::Immediate(fits) | Accepts::Flexible(_, fits)) => {
                fits(number)
            }
            (Operand::Shifted(..), Accepts::Flexible(..))
            | (Operand::Condition(_), Accepts::Condition)
            | (Operand::Label(_), Accepts::Label)
            | (Operand::Symbol(_), Accepts::Symbol)
            | (Operand::Trap(_), Accepts::Trap) => true,
            _ => false,
        }
    }
}

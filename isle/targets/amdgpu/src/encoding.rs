//! The encoding column of the instruction tables.

use eyot_machine::table::Instruction;

/// `vmcnt`, which counts loads into vector registers.
pub const VECTOR_COUNT: u8 = 1;
/// `lgkmcnt`, which counts scalar loads and flat ones.
pub const SCALAR_COUNT: u8 = 2;

pub type Other = &'static Instruction<Encoding>;

#[derive(Clone, Copy)]
pub struct Encoding {
    pub format: Format,
    pub opcode: u32,
    /// A field that the row's syntax fixes: the source of SOP1, or the immediate of SOPP.
    pub field: Option<u32>,
    pub effect: Effect,
    /// A bit for each source that is negated.
    pub negated: u32,
    pub clamps: bool,
    /// Whether the first two sources commute.
    pub commutes: bool,
    /// Whether its sources are integers even at a float type.
    pub is_on_bits: bool,
    /// Whether both halves of a packed operation read the low half of the first source.
    pub spreads_first: bool,
    /// The constant bus limit: how many SGPRs and literals it can read.
    pub bus: usize,
}

#[derive(Clone, Copy)]
pub enum Format {
    Sop1,
    Sop2,
    Sopc,
    Sopp,
    Smem,
    /// A VALU instruction. Rows give the VOP3 opcode, and VOP1, VOP2 or VOPC is used where the operands allow.
    Valu,
    /// VOP3 with a lane mask, such as a carry, as a second result.
    Carrying,
    Packed,
    /// `places` has a letter for each operand: the `d`estination, `a`ddress, `v`alue, `s`calar base or `o`ffset.
    Memory {
        segment: u32,
        is_coherent: bool,
        places: &'static str,
    },
    Fixed {
        bits: u32,
        bytes: usize,
    },
    Sequence(Sequence),
}

/// What the hazard tracker needs to know about an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Ordinary,
    /// Its result arrives when these counters are zero.
    Loads(u8),
    /// It waits until these counters are zero.
    Awaits(u8),
    /// It runs on the transcendental unit.
    Approximates,
    /// It may transfer control to code that does not know which results are outstanding.
    Leaves,
}

/// The flat, global and scratch forms of one access.
#[derive(Clone, Copy)]
pub struct Spaces {
    pub flat: Other,
    pub global: Other,
    pub scratch: Other,
}

#[derive(Clone, Copy)]
pub enum Sequence {
    Nothing,
    WithCarry(Other, Other),
    SymbolAddress,
    FrameAddress,
    Load(Spaces),
    Store,
    AtomicOrLoad(Other),
    StoreIfScratch,
    CopyToFrame,
    SendByMask,
    SendByTable,
    Abort,
}

const fn new(format: Format, opcode: u32) -> Encoding {
    Encoding {
        format,
        opcode,
        field: None,
        effect: Effect::Ordinary,
        negated: 0,
        clamps: false,
        commutes: false,
        is_on_bits: false,
        spreads_first: false,
        bus: 2,
    }
}

macro_rules! by_opcode {
    ($($name:ident: $format:ident),*) => {$(
        pub const fn $name(opcode: u32) -> Encoding {
            new(Format::$format, opcode)
        }
    )*};
}

by_opcode!(sop1: Sop1, sop2: Sop2, sopc: Sopc, sopp: Sopp, valu: Valu, carrying: Carrying, packed: Packed);

pub const fn smem(opcode: u32) -> Encoding {
    new(Format::Smem, opcode).then(Effect::Loads(SCALAR_COUNT))
}

const fn access(segment: u32, is_coherent: bool, opcode: u32, places: &'static str) -> Encoding {
    let counters = if segment == 0 { VECTOR_COUNT + SCALAR_COUNT } else { VECTOR_COUNT };
    new(Format::Memory { segment, is_coherent, places }, opcode).then(Effect::Loads(counters))
}

pub const fn flat(opcode: u32, places: &'static str) -> Encoding {
    access(0, false, opcode, places)
}

pub const fn coherent(opcode: u32, places: &'static str) -> Encoding {
    access(0, true, opcode, places)
}

pub const fn scratch(opcode: u32, places: &'static str) -> Encoding {
    access(1, false, opcode, places)
}

pub const fn global(opcode: u32, places: &'static str) -> Encoding {
    access(2, false, opcode, places)
}

pub const fn fixed_bits(bits: u32, bytes: usize) -> Encoding {
    new(Format::Fixed { bits, bytes }, 0)
}

pub const fn sequence(sequence: Sequence) -> Encoding {
    new(Format::Sequence(sequence), 0)
}

impl Encoding {
    pub const fn with(self, field: u32) -> Self {
        Self { field: Some(field), ..self }
    }

    pub const fn then(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub const fn negating(self, source: u32) -> Self {
        Self { negated: 1 << source, ..self }
    }

    pub const fn clamping(self) -> Self {
        Self { clamps: true, ..self }
    }

    pub const fn commuting(self) -> Self {
        Self { commutes: true, ..self }
    }

    pub const fn on_bits(self) -> Self {
        Self { is_on_bits: true, ..self }
    }

    pub const fn spreading_first(self) -> Self {
        Self { spreads_first: true, ..self }
    }

    pub const fn with_narrow_bus(self) -> Self {
        Self { bus: 1, ..self }
    }

    pub fn is_vector_arithmetic(&self) -> bool {
        matches!(self.format, Format::Valu | Format::Carrying | Format::Packed)
    }
}

//! The encoding column of the instruction tables.

use eyot_machine::table::Instruction;

pub type Other = &'static Instruction<Encoding>;

#[derive(Clone, Copy)]
pub struct Encoding {
    pub format: Format,
    pub opcode: u32,
    /// A field that the row's syntax fixes: the source of SOP1, the immediate of SOPP, or a mixed addend.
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
    /// VOP3P, with the row's number as the sources' signs or as their halves.
    Dotting,
    Mixed,
    /// `places` has a letter for each operand: the `d`estination, `a`ddress, `v`alue, `s`calar base or `o`ffset.
    Memory {
        segment: u32,
        is_coherent: bool,
        places: &'static str,
    },
    /// The letters are as above, with `s` for a second value.
    Lds {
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
    /// Its result, if it has one, arrives later.
    Joins(Queue),
    Awaits,
    /// It runs on the transcendental unit.
    Approximates,
    /// It may go to its label, or always does.
    Branches,
    Jumps,
    /// It may transfer control to code that does not know which results are outstanding.
    Leaves,
}

/// How an access is counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    /// Global and scratch loads complete in order, and `vmcnt` counts them.
    Vector,
    /// LDS accesses complete in order, and `lgkmcnt` counts them.
    Shared,
    /// It also counts scalar loads, which complete in any order.
    Scalar,
    /// Both count a flat access, which may overtake those of either.
    Flat,
}

#[derive(Clone, Copy)]
pub enum Sequence {
    Nothing,
    WithCarry(Other, Other),
    SymbolAddress,
    FrameAddress,
    /// The flat and the scratch form.
    Load(Other, Other),
    Store,
    AtomicOrLoad(Other),
    StoreIfScratch,
    CopyToFrame,
    Choose,
    BranchOnScalars,
    BranchOnMask,
    JumpByTable,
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

by_opcode!(sop1: Sop1, sop2: Sop2, sopc: Sopc, sopp: Sopp, valu: Valu, carrying: Carrying);
by_opcode!(packed: Packed, dotting: Dotting, mixed: Mixed);

pub const fn smem(opcode: u32) -> Encoding {
    new(Format::Smem, opcode).then(Effect::Joins(Queue::Scalar))
}

const fn access(segment: u32, is_coherent: bool, opcode: u32, places: &'static str) -> Encoding {
    let queue = if segment == 0 { Queue::Flat } else { Queue::Vector };
    new(Format::Memory { segment, is_coherent, places }, opcode).then(Effect::Joins(queue))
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

pub const fn lds(opcode: u32, places: &'static str) -> Encoding {
    new(Format::Lds { places }, opcode).then(Effect::Joins(Queue::Shared))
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
        matches!(
            self.format,
            Format::Valu | Format::Carrying | Format::Packed | Format::Dotting | Format::Mixed
        )
    }
}

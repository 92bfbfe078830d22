//! The notation of the tables' encoding column.
//!
//! An opcode is written as the manuals do, with its prefix and map: `0x66_0f38_00`. The letters before it say where
//! each operand goes, in order:
//!
//! | | |
//! | --- | --- |
//! | `r`, `m`, `v` | ModRM.reg, ModRM.r/m, VEX.vvvv |
//! | `o`, `c` | a register or a condition, added to the opcode |
//! | `i`, `s` | an immediate; a register in an immediate's high bits |
//! | `d`, `w`, `a` | a symbol's 32-bit distance, 32-bit offset or 64-bit address |
//!
//! After those, `/n` fills ModRM.reg with `n`, a digit is a fixed immediate, and `u` puts XMM15 in VEX.vvvv.
//! The operand size, VEX.L and VEX.W follow from the widths of the operands.

#[derive(Clone, Copy)]
pub enum Encoding {
    ModRm(ModRm),
    /// A jump to a label: the opcodes for an 8-bit and a 32-bit distance.
    Branch(u8, &'static [u8]),
    Bytes(&'static [u8]),
    Sequence(Sequence),
}

#[derive(Clone, Copy)]
pub struct ModRm {
    pub places: &'static [u8],
    /// 0, 0x66, 0xf3 or 0xf2.
    pub prefix: u8,
    /// As in VEX: 0 for none, then 0f, 0f38 and 0f3a.
    pub map: u8,
    pub opcode: u8,
    pub vex: bool,
    /// Whether the first operand's width decides the operand size.
    pub sized: bool,
    pub wide: bool,
    pub locked: bool,
}

/// `sequences.rs` explains each.
#[derive(Clone, Copy)]
pub enum Sequence {
    Zero,
    Sum,
    Rotate,
    AtomicUpdate,
    TlsAddress,
    VectorZero,
    VectorOnes,
    VectorMoveIf,
}

const fn parse(places: &'static str, code: u32, vex: bool) -> Encoding {
    let (map, prefix) = match code >> 8 {
        escape if escape & 0xffff == 0x0f38 => (2, escape >> 16),
        escape if escape & 0xffff == 0x0f3a => (3, escape >> 16),
        escape if escape & 0xff == 0x0f => (1, escape >> 8),
        prefix => (0, prefix),
    };
    let (places, prefix, opcode) = (places.as_bytes(), prefix as u8, code as u8);
    Encoding::ModRm(ModRm { places, prefix, map, opcode, vex, sized: !vex, wide: false, locked: false })
}

pub const fn op(places: &'static str, code: u32) -> Encoding {
    parse(places, code, false)
}

pub const fn vex(places: &'static str, code: u32) -> Encoding {
    parse(places, code, true)
}

pub const fn branch(short: u8, near: &'static [u8]) -> Encoding {
    Encoding::Branch(short, near)
}

pub const fn bytes(bytes: &'static [u8]) -> Encoding {
    Encoding::Bytes(bytes)
}

pub const fn sequence(sequence: Sequence) -> Encoding {
    Encoding::Sequence(sequence)
}

impl Encoding {
    const fn fields(self) -> ModRm {
        let Self::ModRm(fields) = self else { panic!("only `op` and `vex` take modifiers") };
        fields
    }

    /// Has one operand size, which needs no prefix.
    pub const fn plain(self) -> Self {
        Self::ModRm(ModRm { sized: false, ..self.fields() })
    }

    /// Sets W whatever the operands.
    pub const fn wide(self) -> Self {
        Self::ModRm(ModRm { wide: true, ..self.fields() })
    }

    pub const fn locked(self) -> Self {
        Self::ModRm(ModRm { locked: true, ..self.fields() })
    }
}

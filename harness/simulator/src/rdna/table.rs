//! The form of the instruction tables, and their index by encoding and opcode.

use std::sync::LazyLock;

use super::{float_rows, integer_rows, memory_rows, scalar_rows};
use crate::float::Format;
use crate::{Bias, ones};

/// The sources of a scalar instruction or of one lane. Integers are extended by their kind, and floats are bits.
#[derive(Clone, Copy)]
pub struct Inputs {
    pub a: i128,
    pub b: i128,
    pub c: i128,
    pub d: i128,
    /// SCC, or the lane's bit of a mask result.
    pub flag: bool,
    /// The formats of the first source and of the result.
    pub from: Format,
    pub to: Format,
    pub opcode: u16,
    /// The `neg` modifier, which the integer dot products read as "signed".
    pub neg: u8,
    pub lane: u32,
    pub exec: u32,
    /// The address of the next instruction.
    pub pc: u64,
    pub bias: Bias,
}

impl Inputs {
    /// Sets the flag, and passes `result` on.
    pub fn flagging(&mut self, flag: bool, result: i128) -> i128 {
        self.flag = flag;
        result
    }

    /// Flags a carry or borrow out of 32 bits.
    pub fn carrying(&mut self, total: i128) -> i128 {
        self.flagging(total >> 32 != 0, total)
    }

    /// Flags a result whose low `bits` bits are not zero.
    pub fn nonzero(&mut self, bits: u32, result: i128) -> i128 {
        self.flagging(result as u64 & ones(bits) != 0, result)
    }
}

pub type Formula = fn(&mut Inputs) -> i128;

#[derive(Clone, Copy)]
pub enum Action {
    Scalar(Formula),
    Wait,
    WaitVectorMemory,
    WaitScalarMemory,
    WaitIdle,
    WaitDependencies,
    Message,
    Trap,
    End,
    Nothing,
    Vector(Formula),
    /// A vector instruction that runs on the transcendental unit.
    Transcendental(Formula),
    /// Applies to each half.
    Packed(Formula),
    /// Takes each source as an f32 or as either f16.
    Mixed(Formula),
    ReadLane,
    ReadFirstLane,
    WriteLane,
    ScalarLoad,
    Load {
        bytes: usize,
        is_signed: bool,
    },
    Store {
        bytes: usize,
    },
    /// The formula takes the old value, the data and what to compare with.
    Atomic(Formula),
}

/// An opcode, the mnemonic, the operands, and what it does.
///
/// Operands before `=` are written. `w`, `u` and `U` are unsigned of 16, 32 and 64 bits; `s`, `i` and `I` signed; `h`,
/// `f` and `d` floats; `3`, `4`, `8` and `X` that many words, or 16. `m` is a lane mask, `v` is VCC and `x` is EXEC.
/// `S` is a scalar register that a vector instruction writes. `D` is the destination again, `K` the literal, and `j`
/// and `k` the signed and unsigned 16-bit immediate.
pub type Row = (u16, &'static str, &'static str, Action);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    /// Numbered as in VOP3, where VOPC starts at 0, VOP2 at 256 and VOP1 at 384.
    Valu,
    Vop3p,
    Flat,
    Buffer,
}

pub struct Entry {
    pub opcode: u16,
    pub name: String,
    pub outputs: &'static [u8],
    pub inputs: &'static [u8],
    pub action: Action,
}

impl Entry {
    pub fn new(opcode: u16, name: impl Into<String>, signature: &'static str, action: Action) -> Entry {
        let (outputs, inputs) = signature.split_once('=').unwrap_or(("", signature));
        Entry { opcode, name: name.into(), outputs: outputs.as_bytes(), inputs: inputs.as_bytes(), action }
    }
}

const OPCODES: usize = 1024;

static INDEX: LazyLock<Vec<Option<Box<Entry>>>> = LazyLock::new(|| {
    let tables = [
        (Family::Sop1, scalar_rows::SOP1),
        (Family::Sop2, scalar_rows::SOP2),
        (Family::Sopc, scalar_rows::SOPC),
        (Family::Sopk, scalar_rows::SOPK),
        (Family::Sopp, scalar_rows::SOPP),
        (Family::Smem, memory_rows::SMEM),
        (Family::Valu, integer_rows::VALU),
        (Family::Valu, float_rows::VALU),
        (Family::Vop3p, integer_rows::VOP3P),
        (Family::Vop3p, float_rows::VOP3P),
        (Family::Flat, memory_rows::FLAT),
        (Family::Buffer, memory_rows::BUFFER),
    ];
    let rows = tables.into_iter().flat_map(|(family, rows)| {
        rows.iter().map(move |&(opcode, name, signature, action)| {
            (family, Entry::new(opcode, name, signature, action))
        })
    });
    let mut index: Vec<_> = (0..OPCODES * (Family::Buffer as usize + 1)).map(|_| None).collect();
    for (family, entry) in rows.chain(comparisons().into_iter().map(|entry| (Family::Valu, entry))) {
        let position = family as usize * OPCODES + usize::from(entry.opcode);
        index[position] = Some(Box::new(entry));
    }
    index
});

pub fn find(family: Family, opcode: u16) -> Option<&'static Entry> {
    INDEX[family as usize * OPCODES + usize::from(opcode)].as_deref()
}

/// The low bits of a comparison's opcode say which of less, equal, greater and unordered satisfy it.
fn comparisons() -> Vec<Entry> {
    const FLOAT: &str = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt t";
    const INTEGER: &str = "f lt eq le gt ne ge t";
    let float: Formula = |x| {
        let ordering = x.value(x.a).partial_cmp(&x.value(x.b));
        (x.opcode >> ordering.map_or(3, |ordering| ordering as i8 + 1) & 1).into()
    };
    let integer: Formula = |x| ((x.opcode & 7) >> (x.a.cmp(&x.b) as i8 + 1) & 1).into();
    let class: Formula = |x| x.b >> x.class() & 1;
    let groups = [
        (0, "f16", FLOAT, ["m=hh", "x=hh"], float),
        (16, "f32", FLOAT, ["m=ff", "x=ff"], float),
        (32, "f64", FLOAT, ["m=dd", "x=dd"], float),
        (49, "i16", "lt eq le gt ne ge", ["m=ss", "x=ss"], integer),
        (57, "u16", "lt eq le gt ne ge", ["m=ww", "x=ww"], integer),
        (64, "i32", INTEGER, ["m=ii", "x=ii"], integer),
        (72, "u32", INTEGER, ["m=uu", "x=uu"], integer),
        (80, "i64", INTEGER, ["m=II", "x=II"], integer),
        (88, "u64", INTEGER, ["m=UU", "x=UU"], integer),
        (125, "f16", "class", ["m=hw", "x=hw"], class),
        (126, "f32", "class", ["m=fu", "x=fu"], class),
        (127, "f64", "class", ["m=du", "x=du"], class),
    ];
    let mut entries = Vec::new();
    for (first, ty, conditions, [to_mask, to_exec], formula) in groups {
        for (condition, opcode) in conditions.split(' ').zip(first..) {
            let action = Action::Vector(formula);
            entries.push(Entry::new(opcode, format!("v_cmp_{condition}_{ty}"), to_mask, action));
            entries.push(Entry::new(opcode + 128, format!("v_cmpx_{condition}_{ty}"), to_exec, action));
        }
    }
    entries
}

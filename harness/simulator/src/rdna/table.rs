//! The row format of the instruction tables.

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
    /// Sets the flag, and returns `result`.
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
    WaitStores,
    WaitIdle,
    WaitDependencies,
    Message,
    /// A message that returns a reply.
    Request,
    Barrier,
    /// Invalidates a vector cache.
    Invalidate,
    Halt,
    End,
    Nothing,
    Vector(Formula),
    /// A vector instruction that runs on the transcendental unit.
    Transcendental(Formula),
    /// Applies to each half.
    Packed(Formula),
    /// Reads each source as an f32, or as the f16 in either half of its register.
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
    /// Two loads or stores of `bytes` each, whose 8-bit offsets count units of `stride` bytes.
    LoadPair {
        bytes: usize,
        stride: u32,
    },
    StorePair {
        bytes: usize,
        stride: u32,
    },
    /// Each lane reads the data of the lane that its address selects.
    Permute,
    /// Each lane reads the address operand of the lane that the masks in the offset make of its own number.
    Swizzle,
    /// The formula takes the old value, the data and the compare value.
    Atomic(Formula),
}

/// An opcode, the mnemonic, the operands, and what it does.
///
/// Operands before `=` are outputs. `w`, `u` and `U` are unsigned integers of 16, 32 and 64 bits; `s`, `i` and `I`
/// signed ones; `h`, `f` and `d` floats; `3`, `4` and `8` that many words, and `X` 16 words. `m` is a lane mask, `v` is
/// VCC and `x` is EXEC. `S` is an SGPR that a vector instruction writes. `D` is the destination read as a source, `K`
/// the literal, and `j` and `k` the signed and unsigned 16-bit immediate.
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
    Ds,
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

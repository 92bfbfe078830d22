//! The forms of branches and jumps, from compressed ones to those that reach the whole function.

use eyot_machine::buffer::{Form, Reference};
use eyot_machine::operand::Label;
use eyot_risc::Risc;
use eyot_risc::operands::set_bits;

use crate::compress::{gather, popular};
use crate::encoding::{AUIPC, Assembler, Encoding, JAL, JALR};
use crate::extensions::Extension;
use crate::link::patch_pair;

// A branch's condition is its `funct3`.
pub const EQUAL: u8 = 0;
pub const NOT_EQUAL: u8 = 1;
pub const LESS: u8 = 4;
pub const GREATER_OR_EQUAL: u8 = 5;
pub const BELOW: u8 = 6;
pub const ABOVE_OR_EQUAL: u8 = 7;

const SCRATCH: u32 = Encoding::SCRATCH.hw_enc() as u32;
const FAR_JUMP: [u32; 2] = [AUIPC | SCRATCH << 7, JALR | SCRATCH << 15];

static COMPRESSED_BRANCH: Reference = Reference {
    reach: -256..=254,
    patch: |bytes, to| set_bits(bytes, gather(to, &[8, 4, 3]) << 10 | gather(to, &[7, 6, 2, 1, 5]) << 2),
};
static COMPRESSED_JUMP: Reference = Reference {
    reach: -2048..=2046,
    patch: |bytes, to| set_bits(bytes, gather(to, &[11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5]) << 2),
};
static BRANCH: Reference =
    Reference { reach: -4096..=4094, patch: |bytes, to| set_bits(bytes, branch_field(to)) };
static JUMP: Reference = Reference {
    reach: -1 << 20..=(1 << 20) - 2,
    patch: |bytes, to| {
        let to = to as u32;
        set_bits(bytes, (to >> 20 & 1) << 31 | (to >> 1 & 0x3ff) << 21 | (to >> 11 & 1) << 20 | to & 0xf_f000)
    },
};
static SECOND_JUMP: Reference =
    Reference { reach: 4 - (1 << 20)..=1 << 20, patch: |bytes, to| (JUMP.patch)(&mut bytes[4..], to - 4) };
/// An `auipc`, and the instruction after it.
pub static PAIR: Reference = Reference {
    reach: -0x7fff_0000..=0x7fff_0000,
    patch: |bytes, to| patch_pair(bytes, to).expect("the distance is within reach"),
};
static SECOND_PAIR: Reference =
    Reference { reach: -0x7ffe_0000..=0x7fff_0000, patch: |bytes, to| (PAIR.patch)(&mut bytes[4..], to - 4) };

fn branch_field(distance: i64) -> u32 {
    gather(distance, &[12, 10, 9, 8, 7, 6, 5]) << 25 | gather(distance, &[4, 3, 2, 1, 11]) << 7
}

fn form(words: &[u32], reference: &'static Reference) -> Form {
    eyot_risc::encoding::form(words, u32::to_le_bytes, reference)
}

/// A branch that is out of range becomes the inverted branch over a jump.
pub fn branch(assembler: &mut Assembler, bits: u32, target: Label) {
    let over = |bytes| bits ^ 1 << 12 | branch_field(bytes);
    let (code, x, y) = (bits >> 12 & 7, bits >> 15 & 31, bits >> 20 & 31);
    let tested = popular(x | y).filter(|_| code < 2 && (x == 0 || y == 0));
    let half = 0xc001 | code << 13 | tested.unwrap_or(0) << 7;
    let forms = [
        Form::new(&half.to_le_bytes()[..2], &COMPRESSED_BRANCH),
        form(&[bits], &BRANCH),
        form(&[over(8), JAL], &SECOND_JUMP),
        form(&[over(12), FAR_JUMP[0], FAR_JUMP[1]], &SECOND_PAIR),
    ];
    let compresses = tested.is_some() && assembler.state.extensions.has(Extension::Zca);
    assembler.buffer.branch_among(target, &forms[usize::from(!compresses)..]);
}

pub fn jump(assembler: &mut Assembler, target: Label) {
    let forms = [Form::new(&[0x01, 0xa0], &COMPRESSED_JUMP), form(&[JAL], &JUMP), form(&FAR_JUMP, &PAIR)];
    let compresses = assembler.state.extensions.has(Extension::Zca);
    assembler.buffer.branch_among(target, &forms[usize::from(!compresses)..]);
}

//! How regalloc2's three register classes map onto SGPRs and VGPRs, and the reserved registers.

use cranelift_codegen::ir::Type;
use eyot_machine::allocatable::Allocatable;
use eyot_machine::operand::{Operand, Register};
use regalloc2::{PReg, PRegSet, RegClass};

/// Aligned pairs of SGPRs.
pub const PAIRS: RegClass = RegClass::Int;
/// Single VGPRs. They take every third block of four, so that even a small VGPR budget has some of each class.
pub const SINGLES: RegClass = RegClass::Float;
/// The other aligned blocks of four VGPRs.
pub const QUADS: RegClass = RegClass::Vector;

/// The operand code of `v0`: its number in a source field.
pub const FIRST_VECTOR: u32 = 256;
/// A wave with at most this many VGPRs allows full occupancy.
const CHEAP_VECTORS: u32 = 96;

pub const fn pair(first: usize) -> PReg {
    PReg::new(first / 2, PAIRS)
}

pub const fn s(number: usize) -> Operand {
    Operand::Part(Register::Physical(pair(number)), number as u8 % 2 * 4)
}

/// One of the first four VGPRs, which are reserved.
const fn v(number: u8) -> Operand {
    Operand::Part(Register::Physical(PReg::new(0, QUADS)), 4 * number)
}

pub const VCC: PReg = pair(106);
pub const NULL: u32 = 124;
pub const MESSAGE: Operand = s(125);
pub const EXEC: Operand = s(126);

// A kernel starts with these, and no function changes them.
pub const DISPATCH_PACKET: Operand = s(0);
pub const KERNEL_PARAMETERS: Operand = s(2);
pub const STACK_LIMIT: Operand = s(12);
pub const FIRST_BLOCK_INDEX: usize = 13;
pub const THREAD_INDICES: Operand = v(0);

/// For each masked-off lane, the number of the block at which it resumes.
pub const NEXT: Operand = v(1);

// The state of `groups`: the lanes of the running group, the lanes that have not ended, the lanes yet to run in this
// round, and the polls since the wave was last converged.
pub const GROUP: Operand = s(102);
pub const LIVE_LANES: Operand = s(103);
pub const AWAITING_TURN: Operand = s(104);
pub const POLLS: Operand = s(105);

// Any instruction may clobber these. The first of each pair also names the pair.
pub const SCALAR_TEMPORARIES: [Operand; 2] = [s(4), s(5)];
pub const VECTOR_TEMPORARIES: [Operand; 2] = [v(2), v(3)];

pub const RETURN_ADDRESS: Operand = s(30);
/// Where a callee's frame may start.
pub const STACK_TOP: PReg = pair(32);
/// The frame of a function that calls, which starts with its callees' arguments.
pub const FRAME: PReg = pair(34);
/// In a non-leaf function, its caller's [`FRAME`], and the EXEC mask on entry.
pub const CALLER_FRAME: PReg = pair(36);
pub const CALLER_LANES: Operand = s(37);
/// In a leaf, its frame if that is realigned, and the EXEC mask on entry.
pub const LEAF_FRAME: PReg = pair(6);
pub const LEAF_LANES: Operand = s(7);

pub fn class_of(ty: Type) -> RegClass {
    if ty.bytes() <= 4 { SINGLES } else { QUADS }
}

/// The operand code of a register's first word.
pub fn code_of(register: PReg) -> u32 {
    let number = register.hw_enc() as u32;
    match register.class() {
        PAIRS => 2 * number,
        SINGLES => FIRST_VECTOR + 4 * (3 * (number / 4) + 1) + number % 4,
        QUADS => FIRST_VECTOR + 4 * number,
    }
}

/// The operand code of the word in which a register operand starts.
pub fn code(operand: Operand) -> Option<u32> {
    let Register::Physical(register) = operand.register()? else { unreachable!("registers are allocated") };
    Some(code_of(register) + operand.start() / 4)
}

pub fn is_in_lanes(operand: Operand) -> bool {
    operand.register().is_some_and(|register| register.class() != PAIRS)
}

/// The part of an operand that starts `bytes` further on.
pub fn further(operand: Operand, bytes: u32) -> Operand {
    match operand {
        Operand::Immediate(number) => (number >> (8 * bytes)).into(),
        _ => Operand::Part(operand.register().expect("a register"), (operand.start() + bytes) as u8),
    }
}

/// The allocatable VGPRs of a class, from the lowest.
pub fn vectors(class: RegClass) -> impl Iterator<Item = PReg> {
    let is_free = move |&number: &usize| class == SINGLES || number > 0 && (number % 3 != 1 || number >= 48);
    (0..64).filter(is_free).map(move |number| PReg::new(number, class))
}

pub fn allocatable() -> Allocatable {
    let pairs = [8..12, 16..30, 38..102, 106..108].into_iter().flatten().map(pair);
    let all: PRegSet = pairs.chain(vectors(SINGLES)).chain(vectors(QUADS)).collect();
    let is_preferred = |&register: &PReg| register != VCC && code_of(register) < FIRST_VECTOR + CHEAP_VECTORS;
    Allocatable::preferring(all.into_iter().filter(is_preferred).collect(), all, PRegSet::empty())
}

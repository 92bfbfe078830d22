//! A simulator of gfx1100 (RDNA3) machine code, in waves of 32 lanes.

mod access;
mod counters;
mod decode;
mod dispatch;
mod elf;
mod float_rows;
mod floats;
mod hazards;
mod index;
mod integer_rows;
mod memory_rows;
mod messages;
mod operand;
mod ordering;
mod scalar_rows;
mod table;
mod wave;

pub use decode::{Description, describe};
pub use dispatch::launch;
pub use elf::load;

const LANES: usize = 32;

/// The aperture of flat addresses that maps to a lane's scratch memory.
const PRIVATE_APERTURE: u64 = 0xffff_fe00_0000_0000;

/// `count` bits of `word`, from bit `low`.
fn field(word: u64, low: u32, count: u32) -> u16 {
    (word >> low & crate::ones(count)) as u16
}

/// The lanes that `mask` enables.
fn lanes(mask: u32) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

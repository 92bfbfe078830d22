//! Simulators of two GPUs, written from the vendors' manuals: [`ptx`] runs PTX text for sm_90, and [`rdna`] runs
//! gfx1100 machine code. They share nothing with Eyot's rules, and refuse what the manuals leave undefined.
//!
//! This crate is internal to Eyot and changes without notice.

mod barrier;
mod float;
mod memory;
pub mod ptx;
mod races;
pub mod rdna;
mod shared;
mod stop;

pub use memory::Memory;
pub use stop::{Racer, Stop};

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// How many blocks (workgroups) there are along each axis.
    pub grid: [u32; 3],
    /// How many threads (work-items) a block has along each axis.
    pub block: [u32; 3],
    /// The dynamic shared memory of each block.
    pub shared_bytes: u32,
}

impl Launch {
    fn threads_per_block(self) -> Result<u32, Stop> {
        let threads = self.block.iter().fold(1u32, |product, &size| product.saturating_mul(size));
        if !(1..=1024).contains(&threads) || self.grid.contains(&0) {
            return Err(Stop::BadInput(format!("{self:?} needs a block or more, of 1 to 1024 threads")));
        }
        Ok(threads)
    }
}

/// Choices for behaviour that the hardware leaves unspecified, and the step limit.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most instructions that a launch may execute, counted by thread in PTX and by wave on gfx1100.
    pub step_limit: u64,
    /// The direction of the error in gfx1100's approximate instructions.
    pub bias: Bias,
    /// Whether gfx1100's flat accesses complete in order. LLVM assumes so, and the manual does not promise it.
    pub is_flat_in_order: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options { step_limit: 1 << 30, bias: Bias::Nearest, is_flat_in_order: false }
    }
}

/// Where an approximate result lies within its documented error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bias {
    Nearest,
    /// Away from zero.
    Up,
    /// Toward zero.
    Down,
}

/// The most stack that one thread may use.
const STACK_LIMIT: usize = 16 << 20;

/// Every point within `size`, with the first axis changing fastest.
fn points(size: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..size[2]).flat_map(move |z| (0..size[1]).flat_map(move |y| (0..size[0]).map(move |x| [x, y, z])))
}

/// Pseudo-random bits (*junk*) that stand for an undefined value, different for each `seed`.
fn junk(seed: u64) -> u64 {
    (seed ^ 0xbad_c0de).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)
}

/// The contents of uninitialized stack memory.
const JUNK_BYTE: u8 = 0xa5;

/// Ones in the low `bits` bits.
fn ones(bits: u32) -> u64 {
    !u64::MAX.unbounded_shl(bits)
}

/// The low `bits` bits of `value`, from 1 to 64, as a signed number.
fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// The little-endian number in up to eight bytes.
fn from_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The little-endian number in up to 16 bytes.
#[inline]
fn from_wide_bytes(bytes: &[u8]) -> u128 {
    // The usual sizes take one load.
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]).into(),
        _ => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte)),
    }
}

/// Fills up to eight bytes with the low end of `value`.
fn to_bytes(bytes: &mut [u8], value: u64) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
}

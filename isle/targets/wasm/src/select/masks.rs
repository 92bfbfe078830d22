//! The byte masks of `i8x16.shuffle`.

use cranelift_codegen::ir::Type;
use eyot_machine::mask::{ANY, Mask, SECOND};

/// A mask of `count` bytes, in which byte `index` comes from `source(index)`.
fn of_bytes(count: u32, source: impl Fn(u32) -> u32) -> Mask {
    Mask(std::array::from_fn(|index| if (index as u32) < count { source(index as u32) as u8 } else { ANY }))
}

pub fn lanes_from(ty: Type, first: u32) -> Mask {
    of_bytes(ty.bytes(), |index| (first * ty.lane_type().bytes() + index) % 16)
}

pub fn joined(half: Type) -> Mask {
    of_bytes(2 * half.bytes(), |index| index % half.bytes() + index / half.bytes() * u32::from(SECOND))
}

pub fn alternate_lanes(ty: Type, first: u32) -> Mask {
    let size = ty.lane_type().bytes();
    of_bytes(16, |index| (index % 8 / size * 2 + first) * size + index % size + index / 8 * u32::from(SECOND))
}

pub fn through(outer: Mask, first: Mask, second: Mask, same_sources: bool) -> Mask {
    outer.map(|_, source| {
        let (inner, base) = if source < SECOND { (first, 0) } else { (second, SECOND) };
        let byte = Some(inner.0[usize::from(source - base)]).filter(|&byte| byte != ANY)?;
        Some(if same_sources { byte } else { byte + base })
    })
}

/// An undefined byte continues from the one before it, which keeps lanes whole so that engines match their patterns.
pub fn byte_indices(mask: Mask) -> u128 {
    let mut last = 15;
    u128::from_le_bytes(std::array::from_fn(|index| {
        last = match mask.0[index] {
            ANY => last & 16 | (last + 1) & 15,
            source => source % SECOND + source / SECOND * 16,
        };
        last
    }))
}

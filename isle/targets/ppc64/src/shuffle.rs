//! Shuffle masks in a vector register, whose bytes here count from CLIF's first lane.

use cranelift_codegen::ir::Type;
use eyot_machine::mask::{ANY, Mask, SECOND};
use eyot_risc::shuffle::bytes;

/// The byte at which a vector of this type starts.
fn origin(ty: Type) -> u8 {
    if ty.bytes() == 16 { 0 } else { 8 }
}

pub fn in_register(ty: Type, mask: Mask) -> Mask {
    let mut moved = mask.map(|_, source| Some(source + origin(ty)));
    moved.0.rotate_right(origin(ty).into());
    moved
}

/// The low bytes of a 128-bit shuffle, as a result of the narrow type `ty`.
pub fn as_narrow_result(ty: Type, mask: Mask) -> Mask {
    let mut moved = mask.map(|byte, source| (u32::from(byte) < ty.bytes()).then_some(source));
    moved.0.rotate_right(origin(ty).into());
    moved
}

pub fn inserting(start: u32, count: u32) -> Mask {
    Mask(std::array::from_fn(|byte| match (byte as u32).checked_sub(start) {
        Some(within) if within < count => SECOND + 8 + within as u8,
        _ if byte < 16 => byte as u8,
        _ => ANY,
    }))
}

/// The selector of `xxpermdi`, whose result has its low doubleword from the first source and its high one from the
/// second. A set bit picks that source's low doubleword.
pub fn doubleword_choice(mask: Mask, is_single: bool) -> Option<u32> {
    let span = if is_single { 16 } else { 32 };
    let source = |byte: u32, choice: u32| byte / 8 * 16 + (!choice >> (byte / 8) & 1) * 8 + byte % 8;
    (0..4).find(|&choice| bytes(mask, 16).all(|(byte, from)| source(byte, choice) % span == from))
}

/// The indices of `vperm`, which count from the left of the second source.
pub fn permutation(mask: Mask) -> [u8; 16] {
    let mut indices = [0; 16];
    bytes(mask, 16).for_each(|(byte, from)| indices[byte as usize] = 31 - from as u8);
    indices
}

/// The indices of `vbpermq`, which count bits from the left. One past the register gives zero.
pub fn sign_indices(ty: Type) -> [u8; 16] {
    let end_of = |lane: u32| u32::from(origin(ty)) + (lane + 1) * ty.lane_type().bytes();
    std::array::from_fn(|lane| {
        if lane < ty.lane_count() as usize { (128 - 8 * end_of(lane as u32)) as u8 } else { 128 }
    })
}

//! Reads a shuffle's mask a 32-bit register at a time.

use eyot_machine::mask::{ANY, Mask};
use smallvec::SmallVec;

fn bytes(mask: &Mask, register: u32) -> &[u8] {
    &mask.0[4 * register as usize..][..4]
}

/// The source registers that one result register reads, by their first bytes and in order of first use.
pub fn sources(mask: Mask, register: u32) -> SmallVec<[u8; 4]> {
    let mut sources = SmallVec::new();
    for start in bytes(&mask, register).iter().filter(|&&byte| byte != ANY).map(|byte| byte & !3) {
        if !sources.contains(&start) {
            sources.push(start);
        }
    }
    sources
}

/// The selector of the `prmt` that brings in source number `step`. Step 1 also puts the bytes of source 0 in place.
pub fn selector(mask: Mask, register: u32, step: u32) -> u32 {
    let sources = sources(mask, register);
    let digit = |(&byte, place): (&u8, u32)| {
        let chosen = match sources.iter().position(|&start| start == byte & !3) {
            Some(0) if step == 1 => u32::from(byte & 3),
            Some(source) if source == step as usize => 4 + u32::from(byte & 3),
            _ => place,
        };
        chosen << (4 * place)
    };
    bytes(&mask, register).iter().zip(0..).map(digit).sum()
}

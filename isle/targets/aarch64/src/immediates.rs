//! The immediates of instructions on general registers.

/// The fields `N`, `immr` and `imms` of a logical immediate: a rotated run of ones in a repeating element.
pub fn logical(number: i64, width: u32) -> Option<u32> {
    let bits = if width == 32 { (number as u32 as u64) * 0x1_0000_0001 } else { number as u64 };
    if bits == 0 || bits == u64::MAX {
        return None;
    }
    let size = [2, 4, 8, 16, 32, 64].into_iter().find(|&size| bits.rotate_right(size) == bits)?;
    let run_start = (bits & !bits.rotate_left(1)).trailing_zeros();
    let ones = bits.rotate_right(run_start).trailing_ones();
    let sizes = !(2 * size - 1) & 0x3f;
    (ones * 64 / size == bits.count_ones())
        .then_some(u32::from(size == 64) << 12 | ((size - run_start) % size) << 6 | sizes | (ones - 1))
}

/// The one halfword that is not zero, and which it is.
pub fn halfword(number: i64) -> Option<(u32, u32)> {
    let index = (0..4).find(|index| number & !(0xffff << (16 * index)) == 0)?;
    Some(((number >> (16 * index)) as u32 & 0xffff, index))
}

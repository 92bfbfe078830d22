//! A32's modified immediates.

/// The field for a byte that is rotated right by an even amount.
pub fn rotated(number: i64) -> Option<u32> {
    let byte = |half: u32| (number as u32).rotate_left(2 * half);
    (0..16).find(|&half| byte(half) < 256).map(|half| half << 8 | byte(half))
}

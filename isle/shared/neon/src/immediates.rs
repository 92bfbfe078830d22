//! NEON's modified immediates: the constants that one instruction can splat.

use cranelift_codegen::ir::Type;
use eyot_machine::operand::Operand;
use eyot_risc::operands::value;

/// The fields that encode a constant.
pub struct Fields {
    pub cmode: u32,
    pub byte: u32,
}

/// The one byte that is not zero, and how far it is shifted.
pub fn shifted_byte(bits: i64) -> Option<(u32, u32)> {
    [0, 8, 16, 24]
        .into_iter()
        .find(|shift| bits & !(0xff << shift) == 0)
        .map(|shift| ((bits >> shift) as u32, shift))
}

/// A bit for each byte, if each is all ones or zero.
pub fn byte_mask(bits: i64) -> Option<u32> {
    let step = |mask, byte: u8| matches!(byte, 0 | 0xff).then_some(mask << 1 | u32::from(byte & 1));
    bits.to_be_bytes().into_iter().try_fold(0, step)
}

pub fn each_lane(ty: Type, bits: i64) -> Fields {
    if ty.lane_type().is_float() { float(ty, bits) } else { integer(ty, bits) }
}

fn integer(ty: Type, bits: i64) -> Fields {
    let whole = |byte| Fields { cmode: 0b1110, byte };
    match (ty.lane_bits(), shifted_byte(bits)) {
        (8, _) => whole(bits as u32),
        (64, _) | (_, None) => whole(byte_mask(bits).expect("the row takes this constant")),
        (width, Some((byte, shift))) => {
            Fields { cmode: if width == 16 { 0b1000 } else { 0 } | (shift / 4), byte }
        }
    }
}

/// The 8-bit immediate for a float of this width: its sign, three bits of exponent and four of fraction.
pub fn float_byte(width: u32, bits: i64) -> Option<u32> {
    let (fraction, bias) = match width {
        16 => (10, 15),
        32 => (23, 127),
        _ => (52, 1023),
    };
    let magnitude = bits as u64 & u64::MAX >> (65 - width);
    let exponent = (magnitude >> fraction) as i32 - bias;
    let leading = (magnitude >> (fraction - 4)) as u32 & 15;
    let fits = magnitude.trailing_zeros() >= fraction - 4 && (-3..=4).contains(&exponent);
    fits.then_some(((bits >> (width - 1)) as u32 & 1) << 7 | ((exponent - 1) as u32 & 7) << 4 | leading)
}

fn float(ty: Type, bits: i64) -> Fields {
    Fields { cmode: 0b1111, byte: float_byte(ty.lane_bits(), bits).expect("the row takes this constant") }
}

pub fn show_float(ty: Type, operand: Operand) -> String {
    let byte = float(ty, value(operand)).byte;
    let exponent = ((byte >> 4 ^ 4) & 7) as i32 - 3;
    let sign = if byte & 0x80 == 0 { "" } else { "-" };
    format!("#{sign}{:?}", f64::from(16 + (byte & 15)) / 16.0 * 2f64.powi(exponent))
}

/// The field that holds both the width of a lane and how far it shifts.
pub fn shift_field(lane_bits: u32, amount: u32, is_left: bool) -> u32 {
    if is_left { lane_bits + amount } else { 2 * lane_bits - amount }
}

//! Values as run lines spell them. A value is held as its bytes, little-endian, lane 0 first.

use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64, Ieee128};
use cranelift_codegen::ir::{Type, types};

/// The type with this name, such as `i8` or `f16x4`.
pub fn parse_type(name: &str) -> Option<Type> {
    use types::*;
    let (lane, count) = name.split_once('x').unwrap_or((name, "1"));
    let lane =
        [I8, I16, I32, I64, I128, F16, F32, F64, F128].into_iter().find(|ty| ty.to_string() == lane)?;
    lane.by(count.parse().ok().filter(|&count| count <= 256)?)
}

/// As [`parse_type`], but also takes a dynamic vector, such as `f16x4xN`.
pub fn parse_any_type(name: &str) -> Option<Type> {
    name.strip_suffix("xN").map_or_else(|| parse_type(name), |base| made_dynamic(parse_type(base)?))
}

/// The dynamic vector with this base, if CLIF has one.
pub(super) fn made_dynamic(base: Type) -> Option<Type> {
    base.is_vector().then(|| base.vector_to_dynamic())?
}

/// Reads a scalar, a vector's lanes between brackets, or a vector as one hexadecimal number.
pub fn parse(text: &str, ty: Type) -> Result<Vec<u8>, String> {
    if !ty.is_vector() {
        return parse_scalar(text, ty);
    }
    let Some(lanes) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) else {
        return parse_hexadecimal(text, ty).ok_or_else(|| format!("`{text}` is not a value of type {ty}"));
    };
    let lanes: Vec<_> =
        lanes.split_whitespace().map(|lane| parse_scalar(lane, ty.lane_type())).collect::<Result<_, _>>()?;
    if lanes.len() != ty.lane_count() as usize {
        return Err(format!("`{text}` has {} lanes, and {ty} has {}", lanes.len(), ty.lane_count()));
    }
    Ok(lanes.concat())
}

fn parse_scalar(text: &str, ty: Type) -> Result<Vec<u8>, String> {
    let bits = match ty {
        types::F16 => text.parse::<Ieee16>().map(|float| float.bits().into()),
        types::F32 => text.parse::<Ieee32>().map(|float| float.bits().into()),
        types::F64 => text.parse::<Ieee64>().map(|float| float.bits().into()),
        types::F128 => text.parse::<Ieee128>().map(|float| float.bits()),
        _ => parse_integer(text, ty.bits()),
    };
    let bits =
        bits.map_err(|reason| format!("`{text}` is not a value of type {ty}: {}", reason.to_lowercase()))?;
    Ok(bits.to_le_bytes()[..ty.bytes() as usize].to_vec())
}

/// Accepts both the signed and the unsigned range, since CLIF's integers have no sign.
fn parse_integer(text: &str, width: u32) -> Result<u128, &'static str> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).replace('_', "");
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits.as_str(), 10), |digits| (digits, 16));
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err("expected an integer");
    }
    let is_negative = text.starts_with('-');
    let largest = if is_negative { 1 << (width - 1) } else { u128::MAX >> (128 - width) };
    match u128::from_str_radix(digits, radix) {
        Ok(magnitude) if magnitude <= largest => {
            Ok(if is_negative { magnitude.wrapping_neg() } else { magnitude })
        }
        _ => Err("out of range"),
    }
}

fn parse_hexadecimal(text: &str, ty: Type) -> Option<Vec<u8>> {
    let digits = text.strip_prefix("0x")?.chars().filter(|&digit| digit != '_');
    let digits: Vec<u8> = digits.map(|digit| Some(digit.to_digit(16)? as u8)).collect::<Option<_>>()?;
    let mut bytes: Vec<u8> =
        digits.rchunks(2).map(|pair| pair.iter().fold(0, |byte, digit| byte << 4 | digit)).collect();
    let size = ty.bytes() as usize;
    (1..=size).contains(&bytes.len()).then(|| {
        bytes.resize(size, 0);
        bytes
    })
}

/// Spells a value so that [`parse`] reads it back.
pub fn display(bytes: &[u8], ty: Type) -> String {
    if ty.is_vector() {
        let lanes = bytes.chunks(ty.lane_type().bytes() as usize).map(|lane| display(lane, ty.lane_type()));
        return format!("[{}]", lanes.collect::<Vec<_>>().join(" "));
    }
    let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
    let unused = 128 - ty.bits();
    match (ty, (bits << unused).cast_signed() >> unused) {
        (types::F16, _) => Ieee16::with_bits(bits as u16).to_string(),
        (types::F32, _) => Ieee32::with_bits(bits as u32).to_string(),
        (types::F64, _) => Ieee64::with_bits(bits as u64).to_string(),
        (types::F128, _) => Ieee128::with_bits(bits).to_string(),
        (_, small @ -9999..=9999) => small.to_string(),
        _ => format!("{bits:#x}"),
    }
}

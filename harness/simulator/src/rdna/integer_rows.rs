//! VALU instructions on integers and bits. A formula gives the exact result, which `clamp` may then saturate.

use super::table::Action::*;
use super::table::{Inputs, Row};
use crate::{ones, signed};

pub fn bit_field(value: i128, position: i128, width: i128, is_signed: bool) -> i128 {
    let (shifted, width) = ((value >> position) as u64, width.min(64) as u32);
    if is_signed && width > 0 { signed(shifted, width).into() } else { (shifted & ones(width)).into() }
}

/// How many of the top bits match the sign, or -1 if all do.
pub fn leading(value: i128, bits: u32) -> i128 {
    value.max(!value).checked_ilog2().map_or(-1, |top| (bits - 1 - top).into())
}

pub fn trailing(value: i128) -> i128 {
    if value == 0 { -1 } else { value.trailing_zeros().into() }
}

pub fn reverse(value: i128, bits: u32) -> i128 {
    value.reverse_bits() >> (128 - bits)
}

fn product24(x: &Inputs, is_signed: bool) -> i128 {
    bit_field(x.a, 0, 24, is_signed) * bit_field(x.b, 0, 24, is_signed)
}

fn median(x: &mut Inputs) -> i128 {
    x.c.clamp(x.a.min(x.b), x.a.max(x.b))
}

fn byte(value: i128, index: i128) -> i128 {
    value >> (8 * index) & 0xff
}

fn from_each_byte(byte_at: impl Fn(i128) -> i128) -> i128 {
    (0..4).map(|index| byte_at(index) << (8 * index)).sum()
}

fn permute(x: &mut Inputs) -> i128 {
    let both = x.a << 32 | x.b;
    from_each_byte(|index| match byte(x.c, index) {
        selector @ 0..8 => byte(both, selector),
        selector @ 8..12 => (both >> (16 * (selector - 8) + 15) & 1) * 0xff,
        12 => 0,
        _ => 0xff,
    })
}

/// The sum of `term` over the `width`-bit parts of the first two sources, plus the third source.
fn over_parts(x: &Inputs, width: i128, signs: u8, term: fn(i128, i128) -> i128) -> i128 {
    let part = |value, index, is_signed| bit_field(value, index * width, width, is_signed);
    x.c + (0..32 / width)
        .map(|i| term(part(x.a, i, signs & 1 != 0), part(x.b, i, signs & 2 != 0)))
        .sum::<i128>()
}

pub fn pack_clamped(low: i128, high: i128, least: i128) -> i128 {
    high.clamp(least, least + 0xffff) << 16 | low.clamp(least, least + 0xffff) & 0xffff
}

#[rustfmt::skip]
pub const VALU: &[Row] = &[
    (257, "v_cndmask_b32", "u=uum", Vector(|x| if x.c == 0 { x.a } else { x.b })),
    (265, "v_mul_i32_i24", "i=uu", Vector(|x| product24(x, true))),
    (266, "v_mul_hi_i32_i24", "i=uu", Vector(|x| product24(x, true) >> 32)),
    (267, "v_mul_u32_u24", "u=uu", Vector(|x| product24(x, false))),
    (268, "v_mul_hi_u32_u24", "u=uu", Vector(|x| product24(x, false) >> 32)),
    (273, "v_min_i32", "i=ii", Vector(|x| x.a.min(x.b))),
    (274, "v_max_i32", "i=ii", Vector(|x| x.a.max(x.b))),
    (275, "v_min_u32", "u=uu", Vector(|x| x.a.min(x.b))),
    (276, "v_max_u32", "u=uu", Vector(|x| x.a.max(x.b))),
    (280, "v_lshlrev_b32", "u=uu", Vector(|x| x.b << (x.a & 31))),
    (281, "v_lshrrev_b32", "u=uu", Vector(|x| x.b >> (x.a & 31))),
    (282, "v_ashrrev_i32", "i=ui", Vector(|x| x.b >> (x.a & 31))),
    (283, "v_and_b32", "u=uu", Vector(|x| x.a & x.b)),
    (284, "v_or_b32", "u=uu", Vector(|x| x.a | x.b)),
    (285, "v_xor_b32", "u=uu", Vector(|x| x.a ^ x.b)),
    (286, "v_xnor_b32", "u=uu", Vector(|x| !(x.a ^ x.b))),
    (288, "v_add_co_ci_u32", "um=uum", Vector(|x| x.carrying(x.a + x.b + x.c))),
    (289, "v_sub_co_ci_u32", "um=uum", Vector(|x| x.carrying(x.a - x.b - x.c))),
    (290, "v_subrev_co_ci_u32", "um=uum", Vector(|x| x.carrying(x.b - x.a - x.c))),
    (293, "v_add_nc_u32", "u=uu", Vector(|x| x.a + x.b)),
    (294, "v_sub_nc_u32", "u=uu", Vector(|x| x.a - x.b)),
    (295, "v_subrev_nc_u32", "u=uu", Vector(|x| x.b - x.a)),

    (384, "v_nop", "", Vector(|_| 0)),
    (385, "v_mov_b32", "u=u", Vector(|x| x.a)),
    (386, "v_readfirstlane_b32", "S=u", ReadFirstLane),
    (412, "v_mov_b16", "w=w", Vector(|x| x.a)),
    (439, "v_not_b32", "u=u", Vector(|x| !x.a)),
    (440, "v_bfrev_b32", "u=u", Vector(|x| reverse(x.a, 32))),
    (441, "v_clz_i32_u32", "i=u", Vector(|x| leading(x.a, 32))),
    (442, "v_ctz_i32_b32", "i=u", Vector(|x| trailing(x.a))),
    (443, "v_cls_i32", "i=i", Vector(|x| leading(x.a, 32))),
    (482, "v_sat_pk_u8_i16", "w=i", Vector(|x| (x.a >> 16).clamp(0, 255) << 8 | i128::from(x.a as i16).clamp(0, 255))),
    (489, "v_not_b16", "w=w", Vector(|x| !x.a)),
    (490, "v_cvt_i32_i16", "i=s", Vector(|x| x.a)),
    (491, "v_cvt_u32_u16", "u=w", Vector(|x| x.a)),

    (522, "v_mad_i32_i24", "i=uui", Vector(|x| product24(x, true) + x.c)),
    (523, "v_mad_u32_u24", "u=uuu", Vector(|x| product24(x, false) + x.c)),
    (528, "v_bfe_u32", "u=uuu", Vector(|x| bit_field(x.a, x.b & 31, x.c & 31, false))),
    (529, "v_bfe_i32", "i=iuu", Vector(|x| bit_field(x.a, x.b & 31, x.c & 31, true))),
    (530, "v_bfi_b32", "u=uuu", Vector(|x| x.a & x.b | !x.a & x.c)),
    (533, "v_lerp_u8", "u=uuu", Vector(|x| from_each_byte(|i| (byte(x.a, i) + byte(x.b, i) + (byte(x.c, i) & 1)) >> 1))),
    (534, "v_alignbit_b32", "u=uuw", Vector(|x| (x.a << 32 | x.b) >> (x.c & 31))),
    (535, "v_alignbyte_b32", "u=uuw", Vector(|x| (x.a << 32 | x.b) >> (8 * (x.c & 3)))),
    (538, "v_min3_i32", "i=iii", Vector(|x| x.a.min(x.b).min(x.c))),
    (539, "v_min3_u32", "u=uuu", Vector(|x| x.a.min(x.b).min(x.c))),
    (541, "v_max3_i32", "i=iii", Vector(|x| x.a.max(x.b).max(x.c))),
    (542, "v_max3_u32", "u=uuu", Vector(|x| x.a.max(x.b).max(x.c))),
    (544, "v_med3_i32", "i=iii", Vector(median)),
    (545, "v_med3_u32", "u=uuu", Vector(median)),
    (546, "v_sad_u8", "u=uuu", Vector(|x| over_parts(x, 8, 0, |a, b| (a - b).abs()))),
    (548, "v_sad_u16", "u=uuu", Vector(|x| over_parts(x, 16, 0, |a, b| (a - b).abs()))),
    (549, "v_sad_u32", "u=uuu", Vector(|x| (x.a - x.b).abs() + x.c)),
    (576, "v_xor3_b32", "u=uuu", Vector(|x| x.a ^ x.b ^ x.c)),
    (577, "v_mad_u16", "w=www", Vector(|x| x.a * x.b + x.c)),
    (580, "v_perm_b32", "u=uuu", Vector(permute)),
    (581, "v_xad_u32", "u=uuu", Vector(|x| (x.a ^ x.b) + x.c)),
    (582, "v_lshl_add_u32", "u=uuu", Vector(|x| (x.a << (x.b & 31)) + x.c)),
    (583, "v_add_lshl_u32", "u=uuu", Vector(|x| (x.a + x.b) << (x.c & 31))),
    (586, "v_min3_i16", "s=sss", Vector(|x| x.a.min(x.b).min(x.c))),
    (587, "v_min3_u16", "w=www", Vector(|x| x.a.min(x.b).min(x.c))),
    (589, "v_max3_i16", "s=sss", Vector(|x| x.a.max(x.b).max(x.c))),
    (590, "v_max3_u16", "w=www", Vector(|x| x.a.max(x.b).max(x.c))),
    (592, "v_med3_i16", "s=sss", Vector(median)),
    (593, "v_med3_u16", "w=www", Vector(median)),
    (595, "v_mad_i16", "s=sss", Vector(|x| x.a * x.b + x.c)),
    (597, "v_add3_u32", "u=uuu", Vector(|x| x.a + x.b + x.c)),
    (598, "v_lshl_or_b32", "u=uuu", Vector(|x| x.a << (x.b & 31) | x.c)),
    (599, "v_and_or_b32", "u=uuu", Vector(|x| x.a & x.b | x.c)),
    (600, "v_or3_b32", "u=uuu", Vector(|x| x.a | x.b | x.c)),
    (601, "v_mad_u32_u16", "u=wwu", Vector(|x| x.a * x.b + x.c)),
    (602, "v_mad_i32_i16", "i=ssi", Vector(|x| x.a * x.b + x.c)),
    (605, "v_cndmask_b16", "w=wwm", Vector(|x| if x.c == 0 { x.a } else { x.b })),
    (610, "v_maxmin_u32", "u=uuu", Vector(|x| x.a.max(x.b).min(x.c))),
    (611, "v_minmax_u32", "u=uuu", Vector(|x| x.a.min(x.b).max(x.c))),
    (612, "v_maxmin_i32", "i=iii", Vector(|x| x.a.max(x.b).min(x.c))),
    (613, "v_minmax_i32", "i=iii", Vector(|x| x.a.min(x.b).max(x.c))),
    (766, "v_mad_u64_u32", "Um=uuU", Vector(|x| x.flagging((x.a * x.b + x.c) >> 64 != 0, x.a * x.b + x.c))),
    (767, "v_mad_i64_i32", "Im=iiI", Vector(|x| x.flagging(x.a * x.b + x.c < 0, x.a * x.b + x.c))),
    (768, "v_add_co_u32", "um=uu", Vector(|x| x.carrying(x.a + x.b))),
    (769, "v_sub_co_u32", "um=uu", Vector(|x| x.carrying(x.a - x.b))),
    (770, "v_subrev_co_u32", "um=uu", Vector(|x| x.carrying(x.b - x.a))),
    (771, "v_add_nc_u16", "w=ww", Vector(|x| x.a + x.b)),
    (772, "v_sub_nc_u16", "w=ww", Vector(|x| x.a - x.b)),
    (773, "v_mul_lo_u16", "w=ww", Vector(|x| x.a * x.b)),
    (777, "v_max_u16", "w=ww", Vector(|x| x.a.max(x.b))),
    (778, "v_max_i16", "s=ss", Vector(|x| x.a.max(x.b))),
    (779, "v_min_u16", "w=ww", Vector(|x| x.a.min(x.b))),
    (780, "v_min_i16", "s=ss", Vector(|x| x.a.min(x.b))),
    (781, "v_add_nc_i16", "s=ss", Vector(|x| x.a + x.b)),
    (782, "v_sub_nc_i16", "s=ss", Vector(|x| x.a - x.b)),
    (797, "v_bfm_b32", "u=uu", Vector(|x| !(-1 << (x.a & 31)) << (x.b & 31))),
    (798, "v_bcnt_u32_b32", "u=uu", Vector(|x| i128::from(x.a.count_ones()) + x.b)),
    (799, "v_mbcnt_lo_u32_b32", "u=uu", Vector(|x| i128::from((x.a as u64 & ones(x.lane)).count_ones()) + x.b)),
    (800, "v_mbcnt_hi_u32_b32", "u=uu", Vector(|x| x.b)),
    (803, "v_cvt_pk_u16_u32", "u=uu", Vector(|x| pack_clamped(x.a, x.b, 0))),
    (804, "v_cvt_pk_i16_i32", "u=ii", Vector(|x| pack_clamped(x.a, x.b, -0x8000))),
    (805, "v_sub_nc_i32", "i=ii", Vector(|x| x.a - x.b)),
    (806, "v_add_nc_i32", "i=ii", Vector(|x| x.a + x.b)),
    (812, "v_mul_lo_u32", "u=uu", Vector(|x| x.a * x.b)),
    (813, "v_mul_hi_u32", "u=uu", Vector(|x| (x.a * x.b) >> 32)),
    (814, "v_mul_hi_i32", "i=ii", Vector(|x| (x.a * x.b) >> 32)),
    (824, "v_lshlrev_b16", "w=ww", Vector(|x| x.b << (x.a & 15))),
    (825, "v_lshrrev_b16", "w=ww", Vector(|x| x.b >> (x.a & 15))),
    (826, "v_ashrrev_i16", "s=ws", Vector(|x| x.b >> (x.a & 15))),
    (828, "v_lshlrev_b64", "U=uU", Vector(|x| x.b << (x.a & 63))),
    (829, "v_lshrrev_b64", "U=uU", Vector(|x| x.b >> (x.a & 63))),
    (830, "v_ashrrev_i64", "I=uI", Vector(|x| x.b >> (x.a & 63))),
    (864, "v_readlane_b32", "S=uu", ReadLane),
    (865, "v_writelane_b32", "u=uu", WriteLane),
    (866, "v_and_b16", "w=ww", Vector(|x| x.a & x.b)),
    (867, "v_or_b16", "w=ww", Vector(|x| x.a | x.b)),
    (868, "v_xor_b16", "w=ww", Vector(|x| x.a ^ x.b)),
];

#[rustfmt::skip]
pub const VOP3P: &[Row] = &[
    (0, "v_pk_mad_i16", "s=sss", Packed(|x| x.a * x.b + x.c)),
    (1, "v_pk_mul_lo_u16", "w=ww", Packed(|x| (x.a * x.b) & 0xffff)),
    (2, "v_pk_add_i16", "s=ss", Packed(|x| x.a + x.b)),
    (3, "v_pk_sub_i16", "s=ss", Packed(|x| x.a - x.b)),
    (4, "v_pk_lshlrev_b16", "w=ww", Packed(|x| x.b << (x.a & 15))),
    (5, "v_pk_lshrrev_b16", "w=ww", Packed(|x| x.b >> (x.a & 15))),
    (6, "v_pk_ashrrev_i16", "s=ws", Packed(|x| x.b >> (x.a & 15))),
    (7, "v_pk_max_i16", "s=ss", Packed(|x| x.a.max(x.b))),
    (8, "v_pk_min_i16", "s=ss", Packed(|x| x.a.min(x.b))),
    (9, "v_pk_mad_u16", "w=www", Packed(|x| x.a * x.b + x.c)),
    (10, "v_pk_add_u16", "w=ww", Packed(|x| x.a + x.b)),
    (11, "v_pk_sub_u16", "w=ww", Packed(|x| x.a - x.b)),
    (12, "v_pk_max_u16", "w=ww", Packed(|x| x.a.max(x.b))),
    (13, "v_pk_min_u16", "w=ww", Packed(|x| x.a.min(x.b))),
    (22, "v_dot4_i32_iu8", "i=uui", Vector(|x| over_parts(x, 8, x.neg, |a, b| a * b))),
    (23, "v_dot4_u32_u8", "u=uuu", Vector(|x| over_parts(x, 8, 0, |a, b| a * b))),
    (24, "v_dot8_i32_iu4", "i=uui", Vector(|x| over_parts(x, 4, x.neg, |a, b| a * b))),
    (25, "v_dot8_u32_u4", "u=uuu", Vector(|x| over_parts(x, 4, 0, |a, b| a * b))),
];

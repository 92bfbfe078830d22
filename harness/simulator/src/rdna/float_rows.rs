//! VALU instructions on floats. Rust's casts to integers saturate and give 0 for a NaN, as the hardware does.

use super::floats::convert;
use super::integer_rows::pack_clamped;
use super::table::Action::*;
use super::table::{Inputs, Row};
use crate::float::Arithmetic::{Add, Fma, Mul, Sub};
use crate::float::Format::{F16, F32};
use crate::float::{NEAREST, Round};

fn reciprocal_root(value: f64) -> f64 {
    value.sqrt().recip()
}

fn pack_toward_zero(x: &mut Inputs) -> i128 {
    convert(x.b, F32, F16, Round::TowardZero) << 16 | convert(x.a, F32, F16, Round::TowardZero)
}

/// The manual specifies that the sum is rounded to f32 first.
fn mix_to_half(x: &mut Inputs) -> i128 {
    convert(x.arithmetic(Fma), F32, F16, NEAREST)
}

#[rustfmt::skip]
pub const VALU: &[Row] = &[
    (259, "v_add_f32", "f=ff", Vector(|x| x.arithmetic(Add))),
    (260, "v_sub_f32", "f=ff", Vector(|x| x.arithmetic(Sub))),
    (261, "v_subrev_f32", "f=ff", Vector(|x| x.reversed().arithmetic(Sub))),
    (264, "v_mul_f32", "f=ff", Vector(|x| x.arithmetic(Mul))),
    (271, "v_min_f32", "f=ff", Vector(|x| x.min(x.a, x.b))),
    (272, "v_max_f32", "f=ff", Vector(|x| x.max(x.a, x.b))),
    (299, "v_fmac_f32", "f=ffD", Vector(|x| x.arithmetic(Fma))),
    (300, "v_fmamk_f32", "f=fKf", Vector(|x| x.arithmetic(Fma))),
    (301, "v_fmaak_f32", "f=ffK", Vector(|x| x.arithmetic(Fma))),
    (303, "v_cvt_pk_rtz_f16_f32", "u=ff", Vector(pack_toward_zero)),
    (306, "v_add_f16", "h=hh", Vector(|x| x.arithmetic(Add))),
    (307, "v_sub_f16", "h=hh", Vector(|x| x.arithmetic(Sub))),
    (308, "v_subrev_f16", "h=hh", Vector(|x| x.reversed().arithmetic(Sub))),
    (309, "v_mul_f16", "h=hh", Vector(|x| x.arithmetic(Mul))),
    (310, "v_fmac_f16", "h=hhD", Vector(|x| x.arithmetic(Fma))),
    (311, "v_fmamk_f16", "h=hKh", Vector(|x| x.arithmetic(Fma))),
    (312, "v_fmaak_f16", "h=hhK", Vector(|x| x.arithmetic(Fma))),
    (313, "v_max_f16", "h=hh", Vector(|x| x.max(x.a, x.b))),
    (314, "v_min_f16", "h=hh", Vector(|x| x.min(x.a, x.b))),
    (315, "v_ldexp_f16", "h=hs", Vector(|x| x.ldexp())),
    (316, "v_pk_fmac_f16", "h=hhD", Packed(|x| x.arithmetic(Fma))),

    (387, "v_cvt_i32_f64", "i=d", Vector(|x| (x.value(x.a) as i32).into())),
    (388, "v_cvt_f64_i32", "d=i", Vector(|x| x.float_of(x.a))),
    (389, "v_cvt_f32_i32", "f=i", Vector(|x| x.float_of(x.a))),
    (390, "v_cvt_f32_u32", "f=u", Vector(|x| x.float_of(x.a))),
    (391, "v_cvt_u32_f32", "u=f", Vector(|x| (x.value(x.a) as u32).into())),
    (392, "v_cvt_i32_f32", "i=f", Vector(|x| (x.value(x.a) as i32).into())),
    (394, "v_cvt_f16_f32", "h=f", Vector(|x| x.converted())),
    (395, "v_cvt_f32_f16", "f=h", Vector(|x| x.converted())),
    (396, "v_cvt_nearest_i32_f32", "i=f", Vector(|x| ((x.value(x.a) + 0.5).floor() as i32).into())),
    (397, "v_cvt_floor_i32_f32", "i=f", Vector(|x| (x.value(x.a).floor() as i32).into())),
    (399, "v_cvt_f32_f64", "f=d", Vector(|x| x.converted())),
    (400, "v_cvt_f64_f32", "d=f", Vector(|x| x.converted())),
    (401, "v_cvt_f32_ubyte0", "f=u", Vector(|x| x.float_of(x.a & 0xff))),
    (402, "v_cvt_f32_ubyte1", "f=u", Vector(|x| x.float_of(x.a >> 8 & 0xff))),
    (403, "v_cvt_f32_ubyte2", "f=u", Vector(|x| x.float_of(x.a >> 16 & 0xff))),
    (404, "v_cvt_f32_ubyte3", "f=u", Vector(|x| x.float_of(x.a >> 24))),
    (405, "v_cvt_u32_f64", "u=d", Vector(|x| (x.value(x.a) as u32).into())),
    (406, "v_cvt_f64_u32", "d=u", Vector(|x| x.float_of(x.a))),
    (407, "v_trunc_f64", "d=d", Vector(|x| x.unary(f64::trunc))),
    (408, "v_ceil_f64", "d=d", Vector(|x| x.unary(f64::ceil))),
    (409, "v_rndne_f64", "d=d", Vector(|x| x.unary(f64::round_ties_even))),
    (410, "v_floor_f64", "d=d", Vector(|x| x.unary(f64::floor))),
    (416, "v_fract_f32", "f=f", Vector(|x| x.fraction())),
    (417, "v_trunc_f32", "f=f", Vector(|x| x.unary(f64::trunc))),
    (418, "v_ceil_f32", "f=f", Vector(|x| x.unary(f64::ceil))),
    (419, "v_rndne_f32", "f=f", Vector(|x| x.unary(f64::round_ties_even))),
    (420, "v_floor_f32", "f=f", Vector(|x| x.unary(f64::floor))),
    (426, "v_rcp_f32", "f=f", Transcendental(|x| x.reciprocal())),
    (427, "v_rcp_iflag_f32", "f=f", Transcendental(|x| x.reciprocal())),
    (430, "v_rsq_f32", "f=f", Transcendental(|x| x.approximate(reciprocal_root))),
    (431, "v_rcp_f64", "d=d", Transcendental(|x| x.reciprocal())),
    (433, "v_rsq_f64", "d=d", Transcendental(|x| x.approximate(reciprocal_root))),
    (435, "v_sqrt_f32", "f=f", Transcendental(|x| x.approximate(f64::sqrt))),
    (436, "v_sqrt_f64", "d=d", Transcendental(|x| x.approximate(f64::sqrt))),
    (444, "v_frexp_exp_i32_f64", "i=d", Vector(|x| x.frexp_exponent().into())),
    (445, "v_frexp_mant_f64", "d=d", Vector(|x| x.frexp_mantissa())),
    (446, "v_fract_f64", "d=d", Vector(|x| x.fraction())),
    (447, "v_frexp_exp_i32_f32", "i=f", Vector(|x| x.frexp_exponent().into())),
    (448, "v_frexp_mant_f32", "f=f", Vector(|x| x.frexp_mantissa())),
    (464, "v_cvt_f16_u16", "h=w", Vector(|x| x.float_of(x.a))),
    (465, "v_cvt_f16_i16", "h=s", Vector(|x| x.float_of(x.a))),
    (466, "v_cvt_u16_f16", "w=h", Vector(|x| (x.value(x.a) as u16).into())),
    (467, "v_cvt_i16_f16", "s=h", Vector(|x| (x.value(x.a) as i16).into())),
    (468, "v_rcp_f16", "h=h", Transcendental(|x| x.reciprocal())),
    (469, "v_sqrt_f16", "h=h", Transcendental(|x| x.approximate(f64::sqrt))),
    (470, "v_rsq_f16", "h=h", Transcendental(|x| x.approximate(reciprocal_root))),
    (473, "v_frexp_mant_f16", "h=h", Vector(|x| x.frexp_mantissa())),
    (474, "v_frexp_exp_i16_f16", "s=h", Vector(|x| x.frexp_exponent().into())),
    (475, "v_floor_f16", "h=h", Vector(|x| x.unary(f64::floor))),
    (476, "v_ceil_f16", "h=h", Vector(|x| x.unary(f64::ceil))),
    (477, "v_trunc_f16", "h=h", Vector(|x| x.unary(f64::trunc))),
    (478, "v_rndne_f16", "h=h", Vector(|x| x.unary(f64::round_ties_even))),
    (479, "v_fract_f16", "h=h", Vector(|x| x.fraction())),

    (531, "v_fma_f32", "f=fff", Vector(|x| x.arithmetic(Fma))),
    (532, "v_fma_f64", "d=ddd", Vector(|x| x.arithmetic(Fma))),
    (537, "v_min3_f32", "f=fff", Vector(|x| x.min(x.min(x.a, x.b), x.c))),
    (540, "v_max3_f32", "f=fff", Vector(|x| x.max(x.max(x.a, x.b), x.c))),
    (543, "v_med3_f32", "f=fff", Vector(|x| x.median())),
    (551, "v_div_fixup_f32", "f=fff", Vector(|x| x.division_fixup())),
    (552, "v_div_fixup_f64", "d=ddd", Vector(|x| x.division_fixup())),
    (567, "v_div_fmas_f32", "f=fffv", Vector(|x| x.division_fma())),
    (568, "v_div_fmas_f64", "d=dddv", Vector(|x| x.division_fma())),
    (584, "v_fma_f16", "h=hhh", Vector(|x| x.arithmetic(Fma))),
    (585, "v_min3_f16", "h=hhh", Vector(|x| x.min(x.min(x.a, x.b), x.c))),
    (588, "v_max3_f16", "h=hhh", Vector(|x| x.max(x.max(x.a, x.b), x.c))),
    (591, "v_med3_f16", "h=hhh", Vector(|x| x.median())),
    (596, "v_div_fixup_f16", "h=hhh", Vector(|x| x.division_fixup())),
    (606, "v_maxmin_f32", "f=fff", Vector(|x| x.min(x.max(x.a, x.b), x.c))),
    (607, "v_minmax_f32", "f=fff", Vector(|x| x.max(x.min(x.a, x.b), x.c))),
    (608, "v_maxmin_f16", "h=hhh", Vector(|x| x.min(x.max(x.a, x.b), x.c))),
    (609, "v_minmax_f16", "h=hhh", Vector(|x| x.max(x.min(x.a, x.b), x.c))),
    (764, "v_div_scale_f32", "fm=fff", Vector(Inputs::division_scale)),
    (765, "v_div_scale_f64", "dm=ddd", Vector(Inputs::division_scale)),
    (774, "v_cvt_pk_i16_f32", "u=ff", Vector(|x| pack_clamped(x.value(x.a) as i128, x.value(x.b) as i128, -0x8000))),
    (775, "v_cvt_pk_u16_f32", "u=ff", Vector(|x| pack_clamped(x.value(x.a) as i128, x.value(x.b) as i128, 0))),
    (785, "v_pack_b32_f16", "u=hh", Vector(|x| x.b << 16 | x.a)),
    (796, "v_ldexp_f32", "f=fi", Vector(|x| x.ldexp())),
    (807, "v_add_f64", "d=dd", Vector(|x| x.arithmetic(Add))),
    (808, "v_mul_f64", "d=dd", Vector(|x| x.arithmetic(Mul))),
    (809, "v_min_f64", "d=dd", Vector(|x| x.min(x.a, x.b))),
    (810, "v_max_f64", "d=dd", Vector(|x| x.max(x.a, x.b))),
    (811, "v_ldexp_f64", "d=di", Vector(|x| x.ldexp())),
];

#[rustfmt::skip]
pub const VOP3P: &[Row] = &[
    (14, "v_pk_fma_f16", "h=hhh", Packed(|x| x.arithmetic(Fma))),
    (15, "v_pk_add_f16", "h=hh", Packed(|x| x.arithmetic(Add))),
    (16, "v_pk_mul_f16", "h=hh", Packed(|x| x.arithmetic(Mul))),
    (17, "v_pk_min_f16", "h=hh", Packed(|x| x.min(x.a, x.b))),
    (18, "v_pk_max_f16", "h=hh", Packed(|x| x.max(x.a, x.b))),
    (32, "v_fma_mix_f32", "f=fff", Mixed(|x| x.arithmetic(Fma))),
    (33, "v_fma_mixlo_f16", "h=fff", Mixed(mix_to_half)),
    (34, "v_fma_mixhi_f16", "h=fff", Mixed(mix_to_half)),
];

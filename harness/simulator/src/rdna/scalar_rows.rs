//! Scalar arithmetic and control flow.

use super::integer_rows::{bit_field, leading, reverse, trailing};
use super::table::Action::*;
use super::table::{Inputs, Row};

fn test(x: &mut Inputs, holds: bool) -> i128 {
    x.flagging(holds, 0)
}

fn overflowing(x: &mut Inputs, total: i128) -> i128 {
    x.flagging(i32::try_from(total).is_err(), total)
}

/// Sets EXEC, and returns what it was.
fn swap_exec(x: &mut Inputs, new: fn(u32, u32) -> u32) -> i128 {
    let old = x.exec;
    x.exec = new(x.a as u32, old);
    x.flagging(x.exec != 0, old.into())
}

/// Jumps to `target`, and returns the address of the next instruction.
fn jump(x: &mut Inputs, target: i128) -> i128 {
    std::mem::replace(&mut x.pc, target as u64).into()
}

fn branch(x: &mut Inputs, is_taken: bool) -> i128 {
    jump(x, i128::from(x.pc) + if is_taken { 4 * x.a } else { 0 })
}

fn extract(x: &mut Inputs, bits: u32, is_signed: bool) -> i128 {
    x.nonzero(bits, bit_field(x.a, x.b & i128::from(bits - 1), x.b >> 16 & 127, is_signed))
}

#[rustfmt::skip]
pub const SOP2: &[Row] = &[
    (0, "s_add_u32", "u=uu", Scalar(|x| x.carrying(x.a + x.b))),
    (1, "s_sub_u32", "u=uu", Scalar(|x| x.carrying(x.a - x.b))),
    (2, "s_add_i32", "i=ii", Scalar(|x| overflowing(x, x.a + x.b))),
    (3, "s_sub_i32", "i=ii", Scalar(|x| overflowing(x, x.a - x.b))),
    (4, "s_addc_u32", "u=uu", Scalar(|x| x.carrying(x.a + x.b + i128::from(x.flag)))),
    (5, "s_subb_u32", "u=uu", Scalar(|x| x.carrying(x.a - x.b - i128::from(x.flag)))),
    (6, "s_absdiff_i32", "i=ii", Scalar(|x| x.nonzero(32, ((x.a - x.b) as i32).wrapping_abs().into()))),
    (8, "s_lshl_b32", "u=uu", Scalar(|x| x.nonzero(32, x.a << (x.b & 31)))),
    (9, "s_lshl_b64", "U=Uu", Scalar(|x| x.nonzero(64, x.a << (x.b & 63)))),
    (10, "s_lshr_b32", "u=uu", Scalar(|x| x.nonzero(32, x.a >> (x.b & 31)))),
    (11, "s_lshr_b64", "U=Uu", Scalar(|x| x.nonzero(64, x.a >> (x.b & 63)))),
    (12, "s_ashr_i32", "i=iu", Scalar(|x| x.nonzero(32, x.a >> (x.b & 31)))),
    (13, "s_ashr_i64", "I=Iu", Scalar(|x| x.nonzero(64, x.a >> (x.b & 63)))),
    (14, "s_lshl1_add_u32", "u=uu", Scalar(|x| x.carrying(2 * x.a + x.b))),
    (15, "s_lshl2_add_u32", "u=uu", Scalar(|x| x.carrying(4 * x.a + x.b))),
    (16, "s_lshl3_add_u32", "u=uu", Scalar(|x| x.carrying(8 * x.a + x.b))),
    (17, "s_lshl4_add_u32", "u=uu", Scalar(|x| x.carrying(16 * x.a + x.b))),
    (18, "s_min_i32", "i=ii", Scalar(|x| x.flagging(x.a < x.b, x.a.min(x.b)))),
    (19, "s_min_u32", "u=uu", Scalar(|x| x.flagging(x.a < x.b, x.a.min(x.b)))),
    (20, "s_max_i32", "i=ii", Scalar(|x| x.flagging(x.a >= x.b, x.a.max(x.b)))),
    (21, "s_max_u32", "u=uu", Scalar(|x| x.flagging(x.a >= x.b, x.a.max(x.b)))),
    (22, "s_and_b32", "u=uu", Scalar(|x| x.nonzero(32, x.a & x.b))),
    (23, "s_and_b64", "U=UU", Scalar(|x| x.nonzero(64, x.a & x.b))),
    (24, "s_or_b32", "u=uu", Scalar(|x| x.nonzero(32, x.a | x.b))),
    (25, "s_or_b64", "U=UU", Scalar(|x| x.nonzero(64, x.a | x.b))),
    (26, "s_xor_b32", "u=uu", Scalar(|x| x.nonzero(32, x.a ^ x.b))),
    (27, "s_xor_b64", "U=UU", Scalar(|x| x.nonzero(64, x.a ^ x.b))),
    (28, "s_nand_b32", "u=uu", Scalar(|x| x.nonzero(32, !(x.a & x.b)))),
    (29, "s_nand_b64", "U=UU", Scalar(|x| x.nonzero(64, !(x.a & x.b)))),
    (30, "s_nor_b32", "u=uu", Scalar(|x| x.nonzero(32, !(x.a | x.b)))),
    (31, "s_nor_b64", "U=UU", Scalar(|x| x.nonzero(64, !(x.a | x.b)))),
    (32, "s_xnor_b32", "u=uu", Scalar(|x| x.nonzero(32, !(x.a ^ x.b)))),
    (33, "s_xnor_b64", "U=UU", Scalar(|x| x.nonzero(64, !(x.a ^ x.b)))),
    (34, "s_and_not1_b32", "u=uu", Scalar(|x| x.nonzero(32, x.a & !x.b))),
    (35, "s_and_not1_b64", "U=UU", Scalar(|x| x.nonzero(64, x.a & !x.b))),
    (36, "s_or_not1_b32", "u=uu", Scalar(|x| x.nonzero(32, x.a | !x.b))),
    (37, "s_or_not1_b64", "U=UU", Scalar(|x| x.nonzero(64, x.a | !x.b))),
    (38, "s_bfe_u32", "u=uu", Scalar(|x| extract(x, 32, false))),
    (39, "s_bfe_i32", "i=iu", Scalar(|x| extract(x, 32, true))),
    (40, "s_bfe_u64", "U=Uu", Scalar(|x| extract(x, 64, false))),
    (41, "s_bfe_i64", "I=Iu", Scalar(|x| extract(x, 64, true))),
    (42, "s_bfm_b32", "u=uu", Scalar(|x| !(-1 << (x.a & 31)) << (x.b & 31))),
    (43, "s_bfm_b64", "U=uu", Scalar(|x| !(-1 << (x.a & 63)) << (x.b & 63))),
    (44, "s_mul_i32", "i=ii", Scalar(|x| x.a * x.b)),
    (45, "s_mul_hi_u32", "u=uu", Scalar(|x| (x.a * x.b) >> 32)),
    (46, "s_mul_hi_i32", "i=ii", Scalar(|x| (x.a * x.b) >> 32)),
    (48, "s_cselect_b32", "u=uu", Scalar(|x| if x.flag { x.a } else { x.b })),
    (49, "s_cselect_b64", "U=UU", Scalar(|x| if x.flag { x.a } else { x.b })),
    (50, "s_pack_ll_b32_b16", "u=uu", Scalar(|x| x.b << 16 | x.a & 0xffff)),
    (51, "s_pack_lh_b32_b16", "u=uu", Scalar(|x| x.b & !0xffff | x.a & 0xffff)),
    (52, "s_pack_hh_b32_b16", "u=uu", Scalar(|x| x.b & !0xffff | x.a >> 16)),
    (53, "s_pack_hl_b32_b16", "u=uu", Scalar(|x| x.b << 16 | x.a >> 16)),
];

#[rustfmt::skip]
pub const SOP1: &[Row] = &[
    (0, "s_mov_b32", "u=u", Scalar(|x| x.a)),
    (1, "s_mov_b64", "U=U", Scalar(|x| x.a)),
    (2, "s_cmov_b32", "u=uD", Scalar(|x| if x.flag { x.a } else { x.b })),
    (3, "s_cmov_b64", "U=UD", Scalar(|x| if x.flag { x.a } else { x.b })),
    (4, "s_brev_b32", "u=u", Scalar(|x| reverse(x.a, 32))),
    (5, "s_brev_b64", "U=U", Scalar(|x| reverse(x.a, 64))),
    (8, "s_ctz_i32_b32", "i=u", Scalar(|x| trailing(x.a))),
    (9, "s_ctz_i32_b64", "i=U", Scalar(|x| trailing(x.a))),
    (10, "s_clz_i32_u32", "i=u", Scalar(|x| leading(x.a, 32))),
    (11, "s_clz_i32_u64", "i=U", Scalar(|x| leading(x.a, 64))),
    (12, "s_cls_i32", "i=i", Scalar(|x| leading(x.a, 32))),
    (13, "s_cls_i32_i64", "i=I", Scalar(|x| leading(x.a, 64))),
    (14, "s_sext_i32_i8", "i=u", Scalar(|x| (x.a as i8).into())),
    (15, "s_sext_i32_i16", "i=u", Scalar(|x| (x.a as i16).into())),
    (16, "s_bitset0_b32", "u=uD", Scalar(|x| x.b & !(1 << (x.a & 31)))),
    (17, "s_bitset0_b64", "U=uD", Scalar(|x| x.b & !(1 << (x.a & 63)))),
    (18, "s_bitset1_b32", "u=uD", Scalar(|x| x.b | 1 << (x.a & 31))),
    (19, "s_bitset1_b64", "U=uD", Scalar(|x| x.b | 1 << (x.a & 63))),
    (21, "s_abs_i32", "i=i", Scalar(|x| x.nonzero(32, x.a.abs()))),
    (22, "s_bcnt0_i32_b32", "i=u", Scalar(|x| x.nonzero(32, (32 - x.a.count_ones()).into()))),
    (23, "s_bcnt0_i32_b64", "i=U", Scalar(|x| x.nonzero(32, (64 - x.a.count_ones()).into()))),
    (24, "s_bcnt1_i32_b32", "i=u", Scalar(|x| x.nonzero(32, x.a.count_ones().into()))),
    (25, "s_bcnt1_i32_b64", "i=U", Scalar(|x| x.nonzero(32, x.a.count_ones().into()))),
    (30, "s_not_b32", "u=u", Scalar(|x| x.nonzero(32, !x.a))),
    (31, "s_not_b64", "U=U", Scalar(|x| x.nonzero(64, !x.a))),
    (32, "s_and_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| a & exec))),
    (34, "s_or_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| a | exec))),
    (36, "s_xor_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| a ^ exec))),
    (38, "s_nand_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| !(a & exec)))),
    (40, "s_nor_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| !(a | exec)))),
    (42, "s_xnor_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| !(a ^ exec)))),
    (44, "s_and_not0_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| !a & exec))),
    (46, "s_or_not0_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| !a | exec))),
    (48, "s_and_not1_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| a & !exec))),
    (50, "s_or_not1_saveexec_b32", "u=u", Scalar(|x| swap_exec(x, |a, exec| a | !exec))),
    (52, "s_and_not0_wrexec_b32", "u=u", Scalar(|x| !x.a & swap_exec(x, |a, exec| !a & exec))),
    (54, "s_and_not1_wrexec_b32", "u=u", Scalar(|x| x.a & !swap_exec(x, |a, exec| a & !exec))),
    (71, "s_getpc_b64", "U=", Scalar(|x| x.pc.into())),
    (72, "s_setpc_b64", "U", Scalar(|x| jump(x, x.a))),
    (73, "s_swappc_b64", "U=U", Scalar(|x| jump(x, x.a))),
    (76, "s_sendmsg_rtn_b32", "u=k", Request),
];

#[rustfmt::skip]
pub const SOPC: &[Row] = &[
    (0, "s_cmp_eq_i32", "ii", Scalar(|x| test(x, x.a == x.b))),
    (1, "s_cmp_lg_i32", "ii", Scalar(|x| test(x, x.a != x.b))),
    (2, "s_cmp_gt_i32", "ii", Scalar(|x| test(x, x.a > x.b))),
    (3, "s_cmp_ge_i32", "ii", Scalar(|x| test(x, x.a >= x.b))),
    (4, "s_cmp_lt_i32", "ii", Scalar(|x| test(x, x.a < x.b))),
    (5, "s_cmp_le_i32", "ii", Scalar(|x| test(x, x.a <= x.b))),
    (6, "s_cmp_eq_u32", "uu", Scalar(|x| test(x, x.a == x.b))),
    (7, "s_cmp_lg_u32", "uu", Scalar(|x| test(x, x.a != x.b))),
    (8, "s_cmp_gt_u32", "uu", Scalar(|x| test(x, x.a > x.b))),
    (9, "s_cmp_ge_u32", "uu", Scalar(|x| test(x, x.a >= x.b))),
    (10, "s_cmp_lt_u32", "uu", Scalar(|x| test(x, x.a < x.b))),
    (11, "s_cmp_le_u32", "uu", Scalar(|x| test(x, x.a <= x.b))),
    (12, "s_bitcmp0_b32", "uu", Scalar(|x| test(x, x.a >> (x.b & 31) & 1 == 0))),
    (13, "s_bitcmp1_b32", "uu", Scalar(|x| test(x, x.a >> (x.b & 31) & 1 == 1))),
    (14, "s_bitcmp0_b64", "Uu", Scalar(|x| test(x, x.a >> (x.b & 63) & 1 == 0))),
    (15, "s_bitcmp1_b64", "Uu", Scalar(|x| test(x, x.a >> (x.b & 63) & 1 == 1))),
    (16, "s_cmp_eq_u64", "UU", Scalar(|x| test(x, x.a == x.b))),
    (17, "s_cmp_lg_u64", "UU", Scalar(|x| test(x, x.a != x.b))),
];

#[rustfmt::skip]
pub const SOPK: &[Row] = &[
    (0, "s_movk_i32", "i=j", Scalar(|x| x.a)),
    (2, "s_cmovk_i32", "i=jD", Scalar(|x| if x.flag { x.a } else { x.b })),
    (3, "s_cmpk_eq_i32", "ij", Scalar(|x| test(x, x.a == x.b))),
    (4, "s_cmpk_lg_i32", "ij", Scalar(|x| test(x, x.a != x.b))),
    (5, "s_cmpk_gt_i32", "ij", Scalar(|x| test(x, x.a > x.b))),
    (6, "s_cmpk_ge_i32", "ij", Scalar(|x| test(x, x.a >= x.b))),
    (7, "s_cmpk_lt_i32", "ij", Scalar(|x| test(x, x.a < x.b))),
    (8, "s_cmpk_le_i32", "ij", Scalar(|x| test(x, x.a <= x.b))),
    (9, "s_cmpk_eq_u32", "uk", Scalar(|x| test(x, x.a == x.b))),
    (10, "s_cmpk_lg_u32", "uk", Scalar(|x| test(x, x.a != x.b))),
    (11, "s_cmpk_gt_u32", "uk", Scalar(|x| test(x, x.a > x.b))),
    (12, "s_cmpk_ge_u32", "uk", Scalar(|x| test(x, x.a >= x.b))),
    (13, "s_cmpk_lt_u32", "uk", Scalar(|x| test(x, x.a < x.b))),
    (14, "s_cmpk_le_u32", "uk", Scalar(|x| test(x, x.a <= x.b))),
    (15, "s_addk_i32", "i=jD", Scalar(|x| overflowing(x, x.a + x.b))),
    (16, "s_mulk_i32", "i=jD", Scalar(|x| x.a * x.b)),
    (20, "s_call_b64", "U=j", Scalar(|x| branch(x, true))),
    (24, "s_waitcnt_vscnt", "uk", WaitStores),
    (25, "s_waitcnt_vmcnt", "uk", WaitVectorMemory),
    (26, "s_waitcnt_expcnt", "uk", Nothing),
    (27, "s_waitcnt_lgkmcnt", "uk", WaitScalarMemory),
];

#[rustfmt::skip]
pub const SOPP: &[Row] = &[
    (0, "s_nop", "k", Nothing),
    (2, "s_sethalt", "k", Halt),
    (3, "s_sleep", "k", Nothing),
    (4, "s_set_inst_prefetch_distance", "k", Nothing),
    (5, "s_clause", "k", Nothing),
    (7, "s_delay_alu", "k", Nothing),
    (8, "s_waitcnt_depctr", "k", WaitDependencies),
    (9, "s_waitcnt", "k", Wait),
    (10, "s_wait_idle", "", WaitIdle),
    // Waves run privileged on gfx11, and a privileged wave does not enter the trap handler.
    (16, "s_trap", "k", Nothing),
    (32, "s_branch", "j", Scalar(|x| branch(x, true))),
    (33, "s_cbranch_scc0", "j", Scalar(|x| branch(x, !x.flag))),
    (34, "s_cbranch_scc1", "j", Scalar(|x| branch(x, x.flag))),
    (35, "s_cbranch_vccz", "jv", Scalar(|x| branch(x, x.b == 0))),
    (36, "s_cbranch_vccnz", "jv", Scalar(|x| branch(x, x.b != 0))),
    (37, "s_cbranch_execz", "j", Scalar(|x| branch(x, x.exec == 0))),
    (38, "s_cbranch_execnz", "j", Scalar(|x| branch(x, x.exec != 0))),
    (48, "s_endpgm", "", End),
    (53, "s_setprio", "k", Nothing),
    (54, "s_sendmsg", "k", Message),
    (61, "s_barrier", "", Barrier),
];

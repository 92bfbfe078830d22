//! Loads, stores and atomics. The signatures of flat and DS rows list only data operands, and their names omit the
//! `flat_`, `scratch_`, `global_` or `ds_` prefix.

use super::table::Action::{self, *};
use super::table::{Entry, Formula, Inputs, Row};

const fn load(bytes: usize) -> Action {
    Load { bytes, is_signed: false }
}

const fn load_signed(bytes: usize) -> Action {
    Load { bytes, is_signed: true }
}

fn compare_and_swap(x: &mut Inputs) -> i128 {
    if x.a == x.c { x.b } else { x.a }
}

fn increment(x: &mut Inputs) -> i128 {
    if x.a >= x.b { 0 } else { x.a + 1 }
}

fn decrement(x: &mut Inputs) -> i128 {
    if x.a == 0 || x.a > x.b { x.b } else { x.a - 1 }
}

pub const SMEM: &[Row] = &[
    (0, "s_load_b32", "u=Uu", ScalarLoad),
    (1, "s_load_b64", "U=Uu", ScalarLoad),
    (2, "s_load_b128", "4=Uu", ScalarLoad),
    (3, "s_load_b256", "8=Uu", ScalarLoad),
    (4, "s_load_b512", "X=Uu", ScalarLoad),
    (32, "s_gl1_inv", "", Nothing),
    (33, "s_dcache_inv", "", Nothing),
];

pub const BUFFER: &[Row] = &[(43, "buffer_gl0_inv", "", Invalidate), (44, "buffer_gl1_inv", "", Invalidate)];

pub const FLAT: &[Row] = &[
    (16, "load_u8", "u=", load(1)),
    (17, "load_i8", "u=", load_signed(1)),
    (18, "load_u16", "u=", load(2)),
    (19, "load_i16", "u=", load_signed(2)),
    (20, "load_b32", "u=", load(4)),
    (21, "load_b64", "U=", load(8)),
    (22, "load_b96", "3=", load(12)),
    (23, "load_b128", "4=", load(16)),
    (24, "store_b8", "w", Store { bytes: 1 }),
    (25, "store_b16", "w", Store { bytes: 2 }),
    (26, "store_b32", "u", Store { bytes: 4 }),
    (27, "store_b64", "U", Store { bytes: 8 }),
    (28, "store_b96", "3", Store { bytes: 12 }),
    (29, "store_b128", "4", Store { bytes: 16 }),
    (30, "load_d16_u8", "w=", load(1)),
    (31, "load_d16_i8", "w=", load_signed(1)),
    (32, "load_d16_b16", "w=", load(2)),
    (33, "load_d16_hi_u8", "w=", load(1)),
    (34, "load_d16_hi_i8", "w=", load_signed(1)),
    (35, "load_d16_hi_b16", "w=", load(2)),
    (36, "store_d16_hi_b8", "w", Store { bytes: 1 }),
    (37, "store_d16_hi_b16", "w", Store { bytes: 2 }),
    (51, "atomic_swap_b32", "u=u", Atomic(|x| x.b)),
    (52, "atomic_cmpswap_b32", "u=U", Atomic(compare_and_swap)),
    (53, "atomic_add_u32", "u=u", Atomic(|x| x.a + x.b)),
    (54, "atomic_sub_u32", "u=u", Atomic(|x| x.a - x.b)),
    (56, "atomic_min_i32", "i=i", Atomic(|x| x.a.min(x.b))),
    (57, "atomic_min_u32", "u=u", Atomic(|x| x.a.min(x.b))),
    (58, "atomic_max_i32", "i=i", Atomic(|x| x.a.max(x.b))),
    (59, "atomic_max_u32", "u=u", Atomic(|x| x.a.max(x.b))),
    (60, "atomic_and_b32", "u=u", Atomic(|x| x.a & x.b)),
    (61, "atomic_or_b32", "u=u", Atomic(|x| x.a | x.b)),
    (62, "atomic_xor_b32", "u=u", Atomic(|x| x.a ^ x.b)),
    (63, "atomic_inc_u32", "u=u", Atomic(increment)),
    (64, "atomic_dec_u32", "u=u", Atomic(decrement)),
    (65, "atomic_swap_b64", "U=U", Atomic(|x| x.b)),
    (66, "atomic_cmpswap_b64", "U=4", Atomic(compare_and_swap)),
    (67, "atomic_add_u64", "U=U", Atomic(|x| x.a + x.b)),
    (68, "atomic_sub_u64", "U=U", Atomic(|x| x.a - x.b)),
    (69, "atomic_min_i64", "I=I", Atomic(|x| x.a.min(x.b))),
    (70, "atomic_min_u64", "U=U", Atomic(|x| x.a.min(x.b))),
    (71, "atomic_max_i64", "I=I", Atomic(|x| x.a.max(x.b))),
    (72, "atomic_max_u64", "U=U", Atomic(|x| x.a.max(x.b))),
    (73, "atomic_and_b64", "U=U", Atomic(|x| x.a & x.b)),
    (74, "atomic_or_b64", "U=U", Atomic(|x| x.a | x.b)),
    (75, "atomic_xor_b64", "U=U", Atomic(|x| x.a ^ x.b)),
    (76, "atomic_inc_u64", "U=U", Atomic(increment)),
    (77, "atomic_dec_u64", "U=U", Atomic(decrement)),
];

pub const DS: &[Row] = &[
    (13, "store_b32", "u", Store { bytes: 4 }),
    (14, "store_2addr_b32", "uu", StorePair { bytes: 4, stride: 4 }),
    (15, "store_2addr_stride64_b32", "uu", StorePair { bytes: 4, stride: 256 }),
    (16, "cmpstore_b32", "uu", Atomic(compare_and_swap)),
    (30, "store_b8", "w", Store { bytes: 1 }),
    (31, "store_b16", "w", Store { bytes: 2 }),
    (45, "storexchg_rtn_b32", "u=u", Atomic(|x| x.b)),
    (48, "cmpstore_rtn_b32", "u=uu", Atomic(compare_and_swap)),
    (53, "swizzle_b32", "u=", Swizzle),
    (54, "load_b32", "u=", load(4)),
    (55, "load_2addr_b32", "U=", LoadPair { bytes: 4, stride: 4 }),
    (56, "load_2addr_stride64_b32", "U=", LoadPair { bytes: 4, stride: 256 }),
    (57, "load_i8", "u=", load_signed(1)),
    (58, "load_u8", "u=", load(1)),
    (59, "load_i16", "u=", load_signed(2)),
    (60, "load_u16", "u=", load(2)),
    (77, "store_b64", "U", Store { bytes: 8 }),
    (78, "store_2addr_b64", "UU", StorePair { bytes: 8, stride: 8 }),
    (79, "store_2addr_stride64_b64", "UU", StorePair { bytes: 8, stride: 512 }),
    (80, "cmpstore_b64", "UU", Atomic(compare_and_swap)),
    (109, "storexchg_rtn_b64", "U=U", Atomic(|x| x.b)),
    (112, "cmpstore_rtn_b64", "U=UU", Atomic(compare_and_swap)),
    (118, "load_b64", "U=", load(8)),
    (119, "load_2addr_b64", "4=", LoadPair { bytes: 8, stride: 8 }),
    (120, "load_2addr_stride64_b64", "4=", LoadPair { bytes: 8, stride: 512 }),
    (160, "store_b8_d16_hi", "w", Store { bytes: 1 }),
    (161, "store_b16_d16_hi", "w", Store { bytes: 2 }),
    (162, "load_u8_d16", "w=", load(1)),
    (163, "load_u8_d16_hi", "w=", load(1)),
    (164, "load_i8_d16", "w=", load_signed(1)),
    (165, "load_i8_d16_hi", "w=", load_signed(1)),
    (166, "load_u16_d16", "w=", load(2)),
    (167, "load_u16_d16_hi", "w=", load(2)),
    (179, "bpermute_b32", "u=u", Permute),
    (222, "store_b96", "3", Store { bytes: 12 }),
    (223, "store_b128", "4", Store { bytes: 16 }),
    (254, "load_b96", "3=", load(12)),
    (255, "load_b128", "4=", load(16)),
];

/// The DS atomics that have four forms. The opcode grows by 32 to return the old value, and by 64 for 64 bits.
pub fn ds_arithmetic() -> impl Iterator<Item = Entry> {
    let rows: [(u16, &str, char, Formula); 11] = [
        (0, "add", 'u', |x| x.a + x.b),
        (1, "sub", 'u', |x| x.a - x.b),
        (3, "inc", 'u', increment),
        (4, "dec", 'u', decrement),
        (5, "min", 'i', |x| x.a.min(x.b)),
        (6, "max", 'i', |x| x.a.max(x.b)),
        (7, "min", 'u', |x| x.a.min(x.b)),
        (8, "max", 'u', |x| x.a.max(x.b)),
        (9, "and", 'b', |x| x.a & x.b),
        (10, "or", 'b', |x| x.a | x.b),
        (11, "xor", 'b', |x| x.a ^ x.b),
    ];
    rows.into_iter().flat_map(|(opcode, name, class, formula)| {
        let signatures = if class == 'i' { ["i", "i=i", "I", "I=I"] } else { ["u", "u=u", "U", "U=U"] };
        signatures.into_iter().zip(0..).map(move |(signature, form)| {
            let (returns, bits) = (if form % 2 == 1 { "_rtn" } else { "" }, 32 << (form / 2));
            Entry::new(
                opcode + 32 * form,
                format!("{name}{returns}_{class}{bits}"),
                signature,
                Atomic(formula),
            )
        })
    })
}

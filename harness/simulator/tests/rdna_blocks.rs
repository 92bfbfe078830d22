//! gfx1100 code whose lanes and waves work together: the manual's corner cases, and code that the simulator must refuse.

mod common;

use common::assembly::{DESCRIPTOR, assemble};
use common::{Device, assert_only_wrong_stops, has_llvm, words};
use eyot_simulator::{Launch, Stop};

/// A whole wave and part of another.
const THREADS: u32 = 40;

const BARRIER: &str = "s_waitcnt 0; s_barrier";
const RELEASE: &str = "s_waitcnt 0; s_waitcnt_vscnt null, 0";
const ACQUIRE: &str = "s_waitcnt 0; buffer_gl1_inv; buffer_gl0_inv";

/// Runs `body` with 16 + 160 bytes of zeros in LDS, and returns each lane's v1. v14 is zero, v15 is the offset of a
/// word for the lane, and v[12:13] is its flat address in LDS. SCC holds in the first wave.
fn run(body: &str) -> Result<Vec<u32>, Stop> {
    let body = format!(
        "s_mov_b64 s[6:7], src_shared_base; v_mov_b32 v12, v15; v_mov_b32 v13, s7; v_mov_b32 v14, 0; \
        ds_store_2addr_b32 v15, v14, v14; {BARRIER}; v_readfirstlane_b32 s6, v0; s_cmp_eq_u32 s6, 0; {body}"
    );
    let object = assemble(&format!("{DESCRIPTOR}, group_segment_fixed_size 16"), &body);
    let launch = Launch { grid: [1; 3], block: [THREADS, 1, 1], shared_bytes: 4 * THREADS };
    Device::link(&object).launch("k", launch, &[0; 4 * THREADS as usize]).map(|data| words(&data))
}

#[track_caller]
fn assert_gives(body: &str, expected: impl Fn(u32) -> u32) {
    if has_llvm() {
        assert_eq!(run(body), Ok((0..THREADS).map(expected).collect()), "{body}");
    }
}

#[test]
fn results() {
    let cases = [
        ("s_load_b32 s6, s[0:1], 28; s_waitcnt 0; v_mov_b32 v1, s6", 176),
        ("ds_load_i16 v1, v15 offset:1", 0xffff_8180),
        ("ds_load_u16 v1, v15 offset:1", 0x8180),
        ("ds_load_u8 v1, v15 offset:1", 0x80),
        ("ds_load_i8_d16 v1, v15 offset:1", 0x8281_ff80),
        ("ds_load_u8_d16_hi v1, v15 offset:1", 0x0080_807f),
        ("ds_store_b8_d16_hi v15, v1; ds_load_b32 v1, v15", 0x8281_8081),
        ("ds_max_rtn_i32 v1, v15, v2", 0x8281_807f),
        ("ds_max_i32 v15, v2; ds_load_b32 v1, v15", 5),
        ("ds_min_u32 v15, v2; ds_load_b32 v1, v15", 5),
        ("ds_and_b32 v15, v2; ds_load_b32 v1, v15", 5),
        ("ds_inc_u32 v15, v2; ds_load_b32 v1, v15", 0),
        ("ds_cmpstore_b32 v15, v2, v1; ds_load_b32 v1, v15", 5),
        ("ds_cmpstore_b32 v15, v14, v2; ds_load_b32 v1, v15", 0x8281_807f),
        // PCIe is no limit in LDS.
        ("flat_atomic_xor_b32 v[12:13], v2; s_waitcnt 0; flat_load_b32 v1, v[12:13]", 0x8281_807a),
    ];
    for (code, expected) in cases {
        let fill = "v_mov_b32 v1, 0x8281807f; v_mov_b32 v2, 5; ds_store_b32 v15, v1; s_waitcnt 0";
        assert_gives(&format!("{fill}; {code}"), |_| expected);
    }
}

#[test]
fn a_permute_wraps_and_reads_zero_from_a_disabled_lane() {
    assert_gives("ds_bpermute_b32 v1, v15, v0 offset:5", |t| match t {
        31 | 39 => 0,
        _ => t + 1,
    });
    assert_gives("v_mov_b32 v1, v0; ds_bpermute_b32 v1, v14, v1 offset:136", |t| t / 32 * 32 + 2);
}

#[test]
fn refusals_name_their_cause() {
    let two = "ds_load_b32 v1, v15; ds_load_b32 v2, v15";
    let lgkmcnt = "before an s_waitcnt lgkmcnt";
    let cases = [
        ("", "ds_load_b32 v1, v15 offset:<17/16>", "4 bytes at offset 173 are outside the 176 bytes"),
        ("", "flat_load_b32 v1, v[12:13] offset:<17/16>", "are outside the 176 bytes"),
        ("", "ds_add_u32 v15, v1 offset:<2/4>", "not aligned to 4 bytes"),
        ("", "ds_add_u32 v15, v1 <gds/>", "unknown instruction"),
        (
            "s_mov_b32 s8, exec_lo",
            "s_mov_b32 exec_lo, <-1/s8>; v_mov_b32 v14, 0; ds_load_b32 v1, v14",
            "lane 8, which has no work-item",
        ),
        (two, "s_waitcnt lgkmcnt(<2/1>); v_mov_b32 v3, v1", lgkmcnt),
        (two, "s_load_b32 s8, s[0:1], 0; s_waitcnt lgkmcnt(<2/1>); v_mov_b32 v3, v1", lgkmcnt),
        (two, "flat_load_b32 v4, v[12:13]; s_waitcnt lgkmcnt(<2/1>); v_mov_b32 v3, v1", lgkmcnt),
        (two, "ds_store_b32 v15, v14; s_waitcnt lgkmcnt(<3/2>); v_mov_b32 v3, v1", lgkmcnt),
        (two, "<global_load_b32 v1, v15, s[4:5]/ds_load_b32 v1, v15>", lgkmcnt),
        (
            "global_load_b32 v1, v15, s[4:5]",
            "ds_load_b32 <v1/v2>, v15",
            "overwrites v1 before an s_waitcnt vmcnt",
        ),
        (
            "s_load_b32 s8, s[0:1], 0",
            "ds_load_b32 v1, v15; s_waitcnt lgkmcnt(<1/0>); s_mov_b32 s9, s8",
            lgkmcnt,
        ),
        ("ds_bpermute_b32 v1, v15, v0", "s_barrier; s_waitcnt lgkmcnt(<1/0>); v_mov_b32 v3, v1", lgkmcnt),
        (two, "s_waitcnt lgkmcnt(<1/0>); s_barrier", "`s_barrier` before an s_waitcnt lgkmcnt"),
        ("flat_store_b32 v[12:13], v0", "s_waitcnt lgkmcnt(<1/0>); s_barrier", "its LDS and flat accesses"),
        ("global_store_b32 v15, v0, s[4:5]", "s_waitcnt_vscnt null, <1/0>; s_barrier", "its global stores"),
        ("", "v_cmpx_ne_u32 <33/40>, v0; s_barrier", "wave 1 reaches `s_barrier` without the lanes 0x2"),
        (
            "",
            "s_cbranch_scc1 <1/0>; s_barrier",
            "wave 0 ends without reaching the barrier where wave 1 waits",
        ),
        ("", "s_cbranch_scc1 <2/0>; s_barrier; s_branch 1; s_barrier", "at another barrier"),
    ];
    for (setup, code, expected) in cases.into_iter().filter(|_| has_llvm()) {
        assert_only_wrong_stops(run, &format!("{setup}; {code}"), expected);
    }
}

#[test]
fn races() {
    let first_lane = "s_mov_b32 s8, exec_lo; v_cmpx_eq_u32 0, v0; v_mov_b32 v2, 1";
    let all_lanes = "s_mov_b32 exec_lo, s8";
    let until_set = "v_cmp_eq_u32 vcc_lo, 0, v3; s_cbranch_vccnz poll; ds_load_b32 v1, v14";
    let cases = [
        // Two lanes of one wave, in one instruction and in two.
        "v_and_b32 v2, <-8/-4>, v15; ds_store_b32 v2, v0".into(),
        "ds_store_b32 v15, v0; s_waitcnt 0; </s_barrier>; v_xor_b32 v2, 4, v15; ds_load_b32 v1, v2".into(),
        "ds_store_b32 v15, v0; s_waitcnt 0; flat_load_b32 v1, v[12:13] offset:<1/0>".into(),
        format!("</{RELEASE}>; v_mov_b32 v2, 1; ds_store_b32 v14, v2"),
        format!("{RELEASE}; <{ACQUIRE}/>; ds_store_b32 v14, v0"),
        format!("{first_lane}; ds_store_b32 v14, v2; {all_lanes}; </{BARRIER}>; ds_add_u32 v14, v0"),
        format!("ds_add_u32 v14, v0; ds_load_b32 v1, v14; </{ACQUIRE}>"),
        format!(
            "{first_lane}; ds_store_b32 v14, v2; </{RELEASE}>; global_store_b32 v14, v2, s[4:5] offset:156; {all_lanes}; \
            poll: global_load_b32 v3, v14, s[4:5] offset:156 glc; {ACQUIRE}; {until_set}; s_endpgm"
        ),
        format!(
            "{first_lane}; ds_store_b32 v14, v2; {RELEASE}; ds_store_b32 v14, v2 offset:4; {all_lanes}; \
            poll: ds_load_b32 v3, v14 offset:4; <s_waitcnt 0/{ACQUIRE}>; {until_set}"
        ),
    ];
    for code in cases.iter().filter(|_| has_llvm()) {
        assert_only_wrong_stops(run, code, "race on the byte");
    }
}

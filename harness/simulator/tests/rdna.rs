//! gfx1100 code that LLVM does not emit: the manual's corner cases, and code that the simulator must refuse.

mod common;

use common::assembly::{DESCRIPTOR, assemble};
use common::{CODE, DATA, Device, assert_only_wrong_stops, assert_stops, has_llvm, tool, words};
use eyot_simulator::{Bias, Launch, Memory, Options, Stop, rdna};

const DOORBELL: &str = "s_sendmsg_rtn_b32 s6, sendmsg(MSG_RTN_GET_DOORBELL)";

fn run(body: &str) -> Result<Vec<u32>, Stop> {
    Device::link(&assemble(DESCRIPTOR, body)).run("k", 1, 4, &[0; 16]).map(|data| words(&data))
}

#[test]
fn results() {
    let cases = [
        ("v_mov_b32 v1, 0x12345678; v_add_f16 v1.l, 1.0, 2.0", 0x1234_4200),
        ("v_mov_b32 v1, 0x3c005678; v_add_f16 v1.h, 1.0, v1.h", 0x4000_5678),
        ("v_pk_add_f16 v1, 1.0, 0", 0x0000_3c00),
        ("v_pk_add_f16 v1, 1.0, 2.0 op_sel_hi:[0,0] neg_hi:[0,1]", 0xbc00_4200),
        ("v_pk_sub_i16 v1, 0x80000001, 2 op_sel_hi:[1,0] clamp", 0x8000_ffff),
        ("v_sub_nc_u32 v1, 1, 2 clamp", 0),
        ("v_add_f32 v1, -|2.0|, 0.5", 0xbfc0_0000),
        ("v_mul_f32 v1, 2.0, 4.0 clamp", 0x3f80_0000),
        ("v_max_f32 v1, 0x7f800001, 1.0", 0x7fc0_0001),
        ("v_max_f32 v1, 0x7fc00001, 1.0", 0x3f80_0000),
        ("v_cvt_f32_f64 v1, 0x40090000", 0x4048_0000),
        ("v_cvt_pk_rtz_f16_f32 v1, 0x7f000000, 1.0", 0x3c00_7bff),
        (
            "v_mov_b32 v2, 0x40003c00; v_fma_mix_f32 v1, v2, -v2, 0.5 op_sel:[1,0,0] op_sel_hi:[1,1,0]",
            0xbfc0_0000,
        ),
        ("v_mov_b32 v2, 0x80017f02; v_perm_b32 v1, 7, v2, 0x0d0c0904", 0xff00_ff07),
        ("v_dot4_i32_iu8 v1, 0xff02, 0xff02, 1 neg_lo:[1,0,0]", -250i32 as u32),
        ("v_rcp_f32 v1, 1", 0x7f80_0000),
        ("v_mov_b32 v1, 1; v_mov_b32 v2, 2; v_dual_mov_b32 v2, v1 :: v_dual_mov_b32 v1, v2", 2),
        ("s_mov_b32 vcc_lo, -1; v_cmp_lt_u32 vcc_lo, 1, v0; v_mov_b32 v1, vcc_lo", 0b1100),
        ("v_cmpx_lt_u32 1, v0; v_readfirstlane_b32 s6, v15; s_mov_b32 exec_lo, 15; v_mov_b32 v1, s6", 8),
        ("v_writelane_b32 v2, 9, 20; v_readlane_b32 s6, v2, 20; v_mov_b32 v1, s6", 9),
        ("s_call_b64 s[6:7], 1; s_branch 2; v_mov_b32 v1, 5; s_setpc_b64 s[6:7]", 5),
        (
            "v_mov_b32 v1, -2; scratch_store_b32 off, v1, off offset:1; scratch_load_d16_hi_u8 v1, off, off offset:1",
            0xfe_fffe,
        ),
        ("s_load_b32 s6, s[0:1], 4; s_waitcnt lgkmcnt(0); v_mov_b32 v1, s6", 0x1_0004),
    ];
    for (code, expected) in cases.into_iter().filter(|_| has_llvm()) {
        assert_eq!(run(code), Ok(vec![expected; 4]), "{code}");
    }
}

#[test]
fn what_is_undefined_is_not_zero() {
    let overlap =
        "v_mov_b32 v2, 0; v_mov_b32 v3, 0; v_mad_u64_u32 v[3:4], null, 0, 0, v[2:3]; v_mov_b32 v1, v4";
    for code in
        ["", "v_mov_b32 v1, s20", "scratch_load_b32 v1, off, off", overlap].into_iter().filter(|_| has_llvm())
    {
        assert!(!run(code).unwrap().contains(&0), "{code}");
    }
}

#[test]
fn bias_moves_a_reciprocal() {
    if !has_llvm() {
        return;
    }
    let mut device = Device::link(&assemble(DESCRIPTOR, "v_rcp_f32 v1, 0x40400000"));
    for (bias, expected) in [(Bias::Up, 0x3eaa_aaab), (Bias::Down, 0x3eaa_aaaa)] {
        device.options.bias = bias;
        assert_eq!(words(&device.run("k", 1, 1, &[0; 4]).unwrap()), [expected]);
    }
}

/// Cases that the assembler refuses are written as `.long` words.
#[test]
fn refusals_name_their_cause() {
    let load = "global_load_b32 v1, v15, s[4:5]; global_load_b32 v2, v15, s[4:5]";
    let flat = "v_mov_b32 v2, s4; v_mov_b32 v3, s5; flat_load_b32 v1, v[2:3]";
    let scalar = "s_load_b32 s6, s[4:5], 0; s_load_b32 s7, s[4:5], 0";
    let four = "v_nop; v_nop; v_nop; v_nop";
    let cases = [
        (load, "s_waitcnt vmcnt(<1/0>); v_mov_b32 v3, v2", "`v_mov_b32` reads v2 before an s_waitcnt vmcnt"),
        (load, "s_waitcnt vmcnt(<2/1>); v_mov_b32 v1, 0", "overwrites v1 before an s_waitcnt vmcnt"),
        (flat, "s_waitcnt vmcnt(0) lgkmcnt(<1/0>); v_mov_b32 v3, v1", "reads v1 before an s_waitcnt lgkmcnt"),
        (flat, "s_waitcnt vmcnt(<1/0>) lgkmcnt(0); v_mov_b32 v3, v1", "reads v1 before an s_waitcnt vmcnt"),
        (
            flat,
            "global_load_b32 v4, v15, s[4:5]; s_waitcnt vmcnt(<1/0>) lgkmcnt(0); v_mov_b32 v3, v1",
            "vmcnt",
        ),
        (flat, "flat_load_b32 v4, v[2:3]; s_waitcnt vmcnt(0) lgkmcnt(<1/0>); v_mov_b32 v3, v1", "lgkmcnt"),
        (
            load,
            "v_mov_b32 v4, s4; v_mov_b32 v5, s5; flat_load_b32 v3, v[4:5]; s_waitcnt vmcnt(<1/0>); v_mov_b32 v2, 0",
            "vmcnt",
        ),
        (
            load,
            ".rept 70; global_load_b32 v3, v15, s[4:5]; .endr; s_waitcnt vmcnt(<63/62>); v_mov_b32 v2, 0",
            "vmcnt",
        ),
        (load, "s_branch 1; s_waitcnt 0; s_waitcnt vmcnt(<2/1>); v_mov_b32 v3, v1", "vmcnt"),
        (scalar, "s_waitcnt lgkmcnt(<1/0>); s_mov_b32 s8, s6", "reads s6 before an s_waitcnt lgkmcnt"),
        (
            "v_rcp_f32 v1, 1.0",
            "s_waitcnt_depctr <0x1fff/0xfff>; v_mov_b32 v2, v1",
            "reads v1 from a transcendental",
        ),
        ("v_rcp_f32 v1, 1.0", &format!("{four}; v_nop; <s_nop 0/v_nop>; v_mov_b32 v2, v1"), "va_vdst(0)"),
        ("", "v_mad_u64_u32 v[2:3], null, <v3/v4>, v5, 0", "writes v[2:3] over a source"),
        ("", "v_mad_i64_i32 v[2:3], null, v6, v7, <v[2:3]/v[4:5]>", "writes v[2:3] over a source"),
        ("", ".long 0xd5250001, <0x20020301/0x00020301>", "neg or abs on an integer"),
        (
            "s_mov_b64 s[6:7], src_private_base; v_mov_b32 v2, 0; v_mov_b32 v3, s7",
            "flat_atomic_add_<u64 v[2:3], v[4:5]/u32 v[2:3], v4>",
            "64-bit atomics do nothing",
        ),
        ("", ".long 0xd6550001, <0x00080200/0x00040200>", "`v_add3_u32` has 3 scalar sources"),
        ("", ".long 0xd73c0002, <0x00000400/0x00000481>", "the constant bus carries 1"),
        ("", ".long <0xbe880107/0xbe880106>", "`s_mov_b64` uses s[7:8], which is misaligned"),
        ("", ".long 0xca100101, <0x02000105/0x02000106>", "read v1 and v5 from one bank"),
        ("", "v_mov_b32 <v16/v14>, 0", "v16, which is beyond the wave's vector registers"),
        ("", "s_mov_b32 s6, <ttmp0/m0>", "which is reserved"),
        ("", "v_add_f32 v1, 1.0, 1.0 <mul:2/clamp>", "output modifier"),
        ("", "scratch_load_b32 v1, off, off offset:<13/12>", "stack overflow"),
        ("s_mov_b32 s6, 3; v_mov_b32 v2, <1/0>", "scratch_load_u8 v1, v2, s6", "swizzles wrongly"),
        ("", "global_atomic_add_u32 v15, v1, s[4:5] offset:<1/0>", "not aligned to 4 bytes"),
        ("", "s_load_b32 s6, s[4:5], <2/4>", "not aligned to 4 bytes"),
        ("", "global_load_u8 v1, v15, s[4:5] offset:<4/3>", "unmapped address 0x1ffffff10"),
        ("", "<v_sin_f32/v_mov_b32> v1, v1", "unknown instruction `7e026b01"),
        ("", "global_atomic_<or_b32/add_u32> v15, v1, s[4:5]", "PCIe does not carry it"),
        ("", "global_atomic_<sub_u32/swap_b32> v15, v1, s[4:5]", "PCIe does not carry it"),
        ("v_mov_b32 v4, 0", "global_atomic_<max_i64/swap_b64> v4, v[2:3], s[4:5]", "PCIe does not carry it"),
        ("", "s_sethalt <5/0>", "no interrupt hangs the launch"),
        (DOORBELL, "<s_nop/s_waitcnt> 0; s_mov_b32 m0, s6", "reads s6 before an s_waitcnt lgkmcnt"),
        (
            DOORBELL,
            "s_waitcnt 0; s_and_b32 s6, s6, <-1/0x3ff>; s_or_b32 m0, s6, 0x400; s_sendmsg 1",
            "does not abort this queue",
        ),
    ];
    for (setup, code, expected) in cases.into_iter().filter(|_| has_llvm()) {
        assert_only_wrong_stops(run, &format!("{setup}; {code}"), expected);
    }
}

#[test]
fn only_an_interrupt_and_a_halt_end_a_launch() {
    if !has_llvm() {
        return;
    }
    let interrupt =
        format!("{DOORBELL}; s_waitcnt 0; s_and_b32 s6, s6, 0x3ff; s_or_b32 m0, s6, 0x400; s_sendmsg 1");
    for code in ["s_trap 2", "s_trap 3", &interrupt] {
        assert_eq!(run(&format!("{code}; s_endpgm")), Ok(vec![0; 4]), "{code}");
    }
    for (wait, seen) in [("s_nop 0", 0), ("s_waitcnt_vscnt null, 0", 7)] {
        let body =
            format!("v_mov_b32 v1, 7; global_store_b32 v15, v1, s[4:5]; {wait}; {interrupt}; s_sethalt 5");
        let mut device = Device::link(&assemble(DESCRIPTOR, &body));
        assert_stops(device.run("k", 1, 1, &[0; 4]), "trap at");
        assert_eq!(words(device.memory.bytes(DATA, 4).unwrap()), [seen]);
    }
}

#[test]
fn descriptors_are_checked() {
    let cases = [
        ("wavefront_size32 1", "wavefront_size32 1, ieee_mode 0", "IEEE mode"),
        ("float_denorm_mode_32 3", "float_denorm_mode_32 0", "keep subnormals"),
        ("user_sgpr_count 13", "user_sgpr_count 4", "pad its user SGPRs"),
    ];
    for (old, new, expected) in cases.into_iter().filter(|_| has_llvm()) {
        assert_stops(
            Device::link(&assemble(&DESCRIPTOR.replace(old, new), "")).run("k", 1, 1, &[0; 4]),
            expected,
        );
    }
}

#[test]
fn three_dimensions() {
    if !has_llvm() {
        return;
    }
    let body = "v_mov_b32 v15, 0; v_mov_b32 v2, s13; v_lshl_or_b32 v2, s14, 4, v2; v_lshl_or_b32 v2, s15, 8, v2; \
        global_atomic_add_u32 v15, v0, s[4:5]; global_atomic_add_u32 v15, v2, s[4:5] offset:4; s_endpgm";
    let mut memory = Memory::new();
    let symbols =
        rdna::load(&mut memory, &tool("ld.lld-22 -shared", &assemble(DESCRIPTOR, body)), CODE).unwrap();
    memory.map(64, 8).unwrap();
    let launch = Launch { grid: [2, 3, 4], block: [5, 6, 7], shared_bytes: 0 };
    rdna::launch(&mut memory, symbols["k.kd"], launch, &64u64.to_le_bytes(), Options::default()).unwrap();
    // Each sum is the 5,040 threads times the mean of their indices, which is half of the greatest.
    let sums = [6 << 20 | 5 << 10 | 4, 0x321].map(|greatest: u32| greatest.wrapping_mul(5040 / 2));
    assert_eq!(words(memory.bytes(64, 8).unwrap()), sums);
}

#[test]
fn damaged_objects_and_random_code_never_panic() {
    if !has_llvm() {
        return;
    }
    let relocatable = assemble(&DESCRIPTOR.replace("vgpr 16", "vgpr 256"), ".fill 4, 4, 0xbf800000");
    assert_stops(
        rdna::load(&mut Memory::new(), &[&relocatable[..18], &[62], &relocatable[19..]].concat(), CODE),
        "not an object for AMDGPU",
    );
    let object = tool("ld.lld-22 -shared", &relocatable);
    let (launch, options) = (
        Launch { grid: [1; 3], block: [3, 1, 1], shared_bytes: 0 },
        Options { step_limit: 50, ..Options::default() },
    );
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(1), [0; 2]);
    for round in 0..200_000 {
        let (mut memory, mut object) = (Memory::new(), [&object, &relocatable][round / 10 % 2].clone());
        if round % 10 == 0 {
            let position = random.usize(..object.len());
            object[position] = random.u8(..);
        }
        let result = rdna::load(&mut memory, &object, CODE).and_then(|symbols| {
            let symbol = |name| symbols.get(name).copied().unwrap_or(0);
            if let Some(code) = memory.bytes_mut(symbol("k").wrapping_add(16), 8) {
                code.copy_from_slice(&common::random_instruction(&mut random)[..8]);
            }
            memory.map(0, 64)?;
            rdna::launch(&mut memory, symbol("k.kd"), launch, &[0; 8], options)
        });
        outcomes[usize::from(result.is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 5000), "{outcomes:?}");
}

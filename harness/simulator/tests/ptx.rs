//! PTX that LLVM does not emit: the manual's corner cases, and code that the simulator must refuse.

mod common;

use common::{CODE, Device, assert_stops};
use eyot_simulator::{Launch, Memory, Options, Stop, ptx};

const HEADER: &str = ".version 8.3\n.target sm_90\n.address_size 64\n";

/// `body` is on line 6. `%data` points to 32 bytes.
fn module(declarations: &str, body: &str) -> String {
    format!(
        "{HEADER}{declarations} .visible .entry k(.param .u64 p) {{ .reg .pred %p<2>; .reg .b16 %h<2>; .reg .b32 %r<4>;
        .reg .b64 %d<2>, %data; .reg .b128 %q<2>; .reg .f32 %f; .local .align 8 .b8 slot[8]; ld.param.u64 %data, [p];
        {body}\n}}"
    )
}

fn run(declarations: &str, body: &str) -> Result<u64, Stop> {
    let data = Device::from_ptx(&module(declarations, body))?.run("k", 1, 1, &[0; 32])?;
    Ok(u64::from_le_bytes(data[..8].try_into().unwrap()))
}

#[test]
fn results() {
    let cases = [
        ("shl.b32 %r0, 1, 33", 0),
        ("shr.s32 %r0, -8, 200", 0xffff_ffff),
        ("shf.l.clamp.b32 %r0, 0x12345678, 0, 40", 0x1234_5678),
        ("shf.r.wrap.b32 %r0, 0x12345678, 0xab, 40", 0xab12_3456),
        ("prmt.b32 %r0, 0x00008001, 0x7f, 0xc491", 0x007f_ff80),
        ("lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a),
        ("bfe.s32 %r0, 0x80000000, 28, 8", 0xffff_fff8),
        ("bfe.u32 %r0, -1, 260, 3", 7),
        ("bfi.b32 %r0, 0xff, 1, 28, 8", 0xf000_0001),
        ("bfind.s32 %r0, -5", 2),
        ("bfind.shiftamt.u64 %r0, 0", 0xffff_ffff),
        ("add.sat.s32 %r0, 0x7fffffff, 1", 0x7fff_ffff),
        ("add.u16x2 %r0, 0x0001ffff, 0x00010001", 0x0002_0000),
        ("min.s16x2 %r0, 0x8000007f, 0x0001ffff", 0x8000_ffff),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 1", 3),
        ("mad.lo.cc.u32 %r1, -1, 1, 1; madc.hi.u32 %r0, -1, -1, 0", 0xffff_ffff),
        ("dp4a.s32.u32 %r0, 0xff01, 0xff02, 1000", 747),
        ("dp2a.hi.u32.s32 %r0, 0x00020003, 0xff040000, 0", 10),
        ("cvt.pack.sat.s16.s32 %r0, 70000, -2", 0x7fff_fffe),
        ("cvt.pack.sat.u8.s32.b32 %r0, 300, -2, 0x1234", 0x1234_ff00),
        ("cvt.rn.f16x2.f32 %r0, 0f3f800000, 0fc0000000", 0x3c00_c000),
        ("cvt.rzi.s8.f32 %r0, 0fc3480000", 0xffff_ff80),
        ("cvt.rzi.s32.f32 %r0, 0f7fc00000", 0),
        ("cvt.rzi.u32.f64 %r0, 0d7ff8000000000000", 0x8000_0000),
        ("cvt.rzi.s64.f32 %d0, 0f7fc00000; mov.b64 {_, %r0}, %d0", 0x8000_0000),
        ("cvt.rp.f32.u64 %r0, 0x8000000000000001", 0x5f00_0001),
        ("cvt.sat.u8.s32 %r0, 256", 255),
        ("add.rm.f32 %r0, 0f3f800000, 0f80000001", 0x3f7f_ffff),
        ("add.f32 %r0, 0f7fc00001, 0f3f800000", 0x7fff_ffff),
        ("add.f64 %d0, 0d7ff0000000000123, 1.0; cvt.u32.u64 %r0, %d0", 0x123),
        ("neg.f32 %r0, 0f7fc00001", 0x7fff_ffff),
        ("min.f32 %r0, 0f7fc00000, 0f3f800000", 0x3f80_0000),
        ("min.NaN.f32 %r0, 0f7fc00000, 0f3f800000", 0x7fff_ffff),
        ("max.f32 %r0, 0f00000000, 0f80000000", 0),
        ("mov.b32 %r1, 0x7e003c00; set.eq.u32.f16x2 %r0, %r1, %r1", 0x0000_ffff),
        ("setp.lo.u32 %p0|%p1, 1, -1; setp.eq.and.b32 %p0, 1, 1, !%p1; selp.u32 %r0, 4, 5, %p0", 4),
        (
            "mov.u32 %r0, 1; t: .branchtargets a, b; brx.idx %r0, t; a: mov.u32 %r0, 7; b: add.u32 %r0, %r0, 1",
            2,
        ),
        ("st.local.u32 [slot+4], 9; cvta.local.u64 %d0, slot; ld.u32 %r0, [%d0+4]", 9),
        ("atom.cas.b16 %h0, [%data+2], 0, 3; red.add.u32 [%data], 4; ld.u32 %r0, [%data]", 0x3_0004),
        (
            "mov.b128 %q0, {0, 0}; mov.b128 %q1, {1, 6}; atom.cas.b128 %q0, [%data+16], %q0, %q1; ld.u32 %r0, [%data+24]",
            6,
        ),
    ];
    for (code, expected) in cases {
        assert_eq!(run("", &format!("{code}; st.u32 [%data], %r0;")), Ok(expected), "{code}");
    }
}

#[test]
fn what_is_undefined_is_not_zero() {
    for code in ["", "ld.local.u32 %r0, [slot];", "div.u32 %r0, 0, 0;"] {
        assert_ne!(run("", &format!("{code} st.u32 [%data], %r0;")).unwrap(), 0, "{code}");
    }
}

#[test]
fn register_parameters_and_several_results() {
    let swap = ".func (.reg .b32 x, .reg .b32 y) swap(.reg .b32 a, .reg .b32 b) { mov.b32 x, b; mov.b32 y, a; ret; }";
    let body = "mov.b32 %r0, 1; call (%r0, %r1), swap, (%r0, 2); st.v2.b32 [%data], {%r0, %r1};";
    assert_eq!(run(swap, body), Ok(1 << 32 | 2));
}

#[test]
fn large_frames_and_endless_recursion() {
    let large = ".func f() { .local .b8 big[6000000]; st.local.u8 [big+5999999], 1; }";
    assert_eq!(run(large, "call f; call f;"), Ok(0));
    assert_stops(run(".func f() { call f; }", "call f;"), "stack overflow");
}

#[test]
fn variables_hold_addresses() {
    let variables = ".func f() {} .global .u8 a[] = {1, 2}; .global .u64 b[3] = {generic(a)+1, f};
        .global .u8 c[1] = {0xFF00000000(a)};";
    let (mut memory, mut module) = (Memory::new(), ptx::Module::parse(&module(variables, "")).unwrap());
    module.load(&mut memory, CODE).unwrap();
    let [a, b, c, f] = ["a", "b", "c", "f"].map(|name| module.address(name).unwrap());
    assert_eq!(memory.bytes(b, 24).unwrap(), [a + 1, f, 0].map(u64::to_le_bytes).concat());
    assert_eq!(
        [memory.bytes(a, 2), memory.bytes(a, 3), memory.bytes(c, 1)],
        [Some(&[1, 2][..]), None, Some(&[7])]
    );
    let launch = Launch { grid: [1; 3], block: [1; 3], shared_bytes: 0 };
    assert_stops(module.launch(&mut memory, "k", launch, &[0; 4], Options::default()), "takes 8 bytes");
    assert_stops(module.launch(&mut memory, "f", launch, &[], Options::default()), "no kernel `f`");
    assert_stops(module.load(&mut memory, CODE), "overlap");
}

#[test]
fn refusals_name_their_cause_and_line() {
    let cases = [
        ("ld.u32 %r0, [%data+2];", "not aligned to 4 bytes at 6"),
        ("ld.v2.u64 {%d0, %d1}, [%data+8];", "not aligned to 16 bytes at 6"),
        ("st.local.v2.u32 [slot+4], {%r0, %r1};", "not aligned to 8 bytes at 6"),
        ("ld.u8 %r0, [%data+32];", "unmapped address 0x1ffffff20 at 6"),
        ("ld.local.u8 %r0, [slot+8];", "unmapped"),
        ("cvta.local.u64 %d0, slot; ld.global.u8 %r0, [%d0];", "unmapped"),
        (
            "cvta.local.u64 %d0, slot; atom.add.u32 %r0, [%d0], 1;",
            "an atomic cannot address local memory at 6",
        ),
        ("ld.param.u64 %d0, [p+4];", "outside `p`"),
        ("add.u32 %r0, %r0, %d0;", "the .b64 register `%d0` cannot be an operand of type .u32 at 6"),
        ("add.s32 %r0, %f, 1;", "the .f32 register `%f`"),
        ("add.f16 %h0, %h0, 0x3c00;", "the constant `0x3c00`"),
        ("mov.b32 %r4, 0;", "`%r4` is not a declared register at 6"),
        ("{ .reg .b32 inner; } mov.b32 inner, 0;", "`inner` is not a declared register"),
        ("bra nowhere;", "no label `nowhere` at 6"),
        ("t: .branchtargets a; a: brx.idx 1, t;", "past the last branch target at 6"),
        ("call f, (%d0);", "does not match the prototype of `f` at 6"),
        ("call f, (%r0);", "`f` is not a device function of this module at 6"),
        ("t: .callprototype _ (); call %data, (), t;", "unmapped"),
        ("sin.approx.f32 %f, %f;", "unknown instruction `sin.approx.f32` at 6"),
        ("cvt.f32.f64 %f, %d0;", "`cvt.f32.f64`"),
        ("cvt.rn.f64.f32 %d0, %f;", "`cvt.rn.f64.f32`"),
        ("add.b32 %r0, %r0, 1;", "`add.b32`"),
        ("add.u32 %r0, %r0;", "line 6: expected `,`, found `;`"),
        ("brkpt;", "trap at 6"),
    ];
    for (code, expected) in cases {
        assert_stops(run(".extern .func f(.param .b32 a);", code), expected);
    }
}

#[test]
fn only_a_device_function_may_align_a_parameter_beyond_16_bytes() {
    let declaration =
        |kind, alignment| format!("{kind} f(.param .u64 a, .param .align {alignment} .b8 b[32]) {{}}");
    assert_stops(run(&declaration(".entry", 32), ""), "its offset varies with the GPU");
    assert_eq!([run(&declaration(".entry", 16), ""), run(&declaration(".func", 32), "")], [Ok(0), Ok(0)]);
}

const SAMPLE: &str = "/* a\nb */ ld.u32 %r1, [%data]; // c
    { .param .b32 a; st.param.b32 [a], 3; call.uni (%r0), f, (a); } mov.b64 %d0, {%r0, %r1};
    setp.ne.s32 %p0, %r0, 0; @!%p0 bra end; cvt.rn.f32.s32 %f, %r0; atom.exch.b64 %d1, [%data], %d0; end: ret;";
const SAMPLE_DECLARATIONS: &str = ".global .align 8 .u64 v[2] = {1, generic(v)+8}; .func (.reg .b32 r) f(.param .b32 a) { ld.param.b32 r, [a]; }";

#[test]
fn text_as_windows_saves_it() {
    let text =
        format!("\u{feff}{}", module(SAMPLE_DECLARATIONS, SAMPLE).replace('\n', "\r\n").replace(' ', "\t"));
    assert_eq!(Device::from_ptx(&text).unwrap().run("k", 1, 1, &[0; 8]), Ok(vec![3, 0, 0, 0, 0, 0, 0, 0]));
}

#[test]
fn damaged_text_never_panics() {
    let text = module(SAMPLE_DECLARATIONS, SAMPLE);
    let pieces: Vec<_> = text.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let extras =
        ["b128 ", "pred ", "f16x2 ", "v4.", "s8 ", "0]", "99999999999 ", "-1 ", "é", "\"", "_,", "%q0,", "{"];
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(1), [0; 2]);
    for _ in 0..50_000 {
        let mut damaged = pieces.clone();
        for _ in 0..random.usize(1..4) {
            let choices = [pieces[random.usize(..pieces.len())], extras[random.usize(..extras.len())], ""];
            damaged[random.usize(..pieces.len())] = choices[random.usize(..3)];
        }
        let result = Device::from_ptx(&damaged.concat()).and_then(|mut device| {
            device.options.step_limit = 1000;
            device.run("k", 1, 2, &[0; 32])
        });
        outcomes[usize::from(result.is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 1000), "{outcomes:?}");
}

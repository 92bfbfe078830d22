//! On gfx1100, division and square roots are exact wherever the approximations behind them fall.

use eyot_harness::clif::ClifFile;
use eyot_harness::object;
use eyot_harness::unit::Unit;
use eyot_simulator::{Bias, Launch, Memory, Options, rdna};
use rustc_apfloat::ieee::{Double, Half};
use rustc_apfloat::{Float, FloatConvert};

const CASES: usize = 1 << 16;
const DATA: u64 = 1 << 40;

/// Runs `operation` of `v1` and `v2` on each pair. It gives the same as `expected`, unless that gives nothing for a NaN.
fn check(ty: &str, operation: &str, pairs: &[[u64; 2]], expected: impl Fn(u64, u64) -> Option<u64>) {
    let text = format!(
        "function %k(i64) {{
            fn0 = %eyot_thread_index_x() -> i32
            fn1 = %eyot_block_index_x() -> i32
        block0(v0: i64):
            v10 = call fn0()
            v11 = call fn1()
            v12 = iconst.i32 32
            v13 = imul v11, v12
            v14 = iadd v13, v10
            v15 = imul v14, v12
            v16 = uextend.i64 v15
            v17 = iadd v0, v16
            v1 = load.{ty} v17
            v2 = load.{ty} v17+8
            v3 = {operation}
            store v3, v17+16
            return
        }}"
    );
    let (target, file) = ("amdgcn gfx1100".parse().unwrap(), ClifFile::parse("k.clif", &text).unwrap());
    let unit = Unit::compile_kernel(&mut eyot::Compiler::new(&target), &file.functions[0]).unwrap();
    let object = object::write(&target, &[unit]).unwrap();
    let inputs: Vec<u8> = pairs.iter().flat_map(|&[x, y]| [x, y, 0, 0]).flat_map(u64::to_le_bytes).collect();
    for bias in [Bias::Down, Bias::Nearest, Bias::Up] {
        let mut memory = Memory::new();
        let descriptor = rdna::load(&mut memory, &object, 1 << 36).unwrap()["k.kd"];
        memory.map(DATA, inputs.len()).unwrap();
        memory.bytes_mut(DATA, inputs.len()).unwrap().copy_from_slice(&inputs);
        let shape = Launch { grid: [pairs.len() as u32 / 32, 1, 1], block: [32, 1, 1], shared_bytes: 0 };
        let options = Options { bias, ..Options::default() };
        rdna::launch(&mut memory, descriptor, shape, &DATA.to_le_bytes(), options).unwrap();
        let words = memory.bytes(DATA, inputs.len()).unwrap().as_chunks().0;
        for (&[x, y], words) in pairs.iter().zip(words.chunks(4)) {
            let result = u64::from_le_bytes(words[2]);
            assert_eq!(
                expected(x, y).unwrap_or(result),
                result,
                "{operation} of {x:#x} and {y:#x}, at {ty}, {bias:?}"
            );
        }
    }
}

/// Numbers of so many bits, many of which end in a long run of zeros or ones.
fn pairs(bits: u32) -> Vec<[u64; 2]> {
    let mut random = fastrand::Rng::with_seed(bits.into());
    let mut number = || {
        let (whole, run) = (random.u64(..) >> (64 - bits), (1 << random.u32(..bits)) - 1);
        [whole, (whole | run) ^ random.u64(..4), whole & !run | random.u64(..4)][random.usize(..3)]
    };
    (0..CASES).map(|_| [number(), number()]).collect()
}

#[test]
fn integer_division() {
    for (ty, bits) in [("i32", 32), ("i64", 64)] {
        let mut pairs = pairs(bits);
        for (index, [x, y]) in (0..).zip(&mut pairs) {
            *y = (*y >> (index % bits)).max(1);
            // A multiple of the divisor, and the number before one.
            *x = [*x, *x / *y * *y, (*x / *y * *y).saturating_sub(1)][index as usize % 3];
        }
        check(ty, "udiv v1, v2", &pairs, |x, y| Some(x / y));
        check(ty, "urem v1, v2", &pairs, |x, y| Some(x % y));
    }
}

/// An f64 has enough digits for either result to round a second time.
#[test]
fn halves() {
    let wide = |bits: u64| {
        let double: Double = Half::from_bits(bits.into()).convert(&mut false).value;
        f64::from_bits(double.to_bits() as u64)
    };
    let narrow = |number: f64| {
        let half: Half = Double::from_bits(number.to_bits().into()).convert(&mut false).value;
        (!half.is_nan()).then(|| half.to_bits() as u64)
    };
    let all: Vec<_> = (0..1 << 16).map(|bits| [bits, 0]).collect();
    check("f16", "sqrt v1", &all, |x, _| narrow(wide(x).sqrt()));
    check("f16", "fdiv v1, v2", &pairs(16), |x, y| narrow(wide(x) / wide(y)));
}

#[test]
fn singles() {
    let (float, bits) = (|x| f32::from_bits(x as u32), |x: f32| (!x.is_nan()).then(|| x.to_bits().into()));
    check("f32", "sqrt v1", &pairs(31), |x, _| bits(float(x).sqrt()));
    check("f32", "fdiv v1, v2", &pairs(32), |x, y| bits(float(x) / float(y)));
}

#[test]
fn doubles() {
    let (float, bits) = (f64::from_bits, |x: f64| (!x.is_nan()).then(|| x.to_bits()));
    check("f64", "sqrt v1", &pairs(63), |x, _| bits(float(x).sqrt()));
    check("f64", "fdiv v1, v2", &pairs(64), |x, y| bits(float(x) / float(y)));
}

//! LLVM's code for control flow, calls, private memory, atomics and division runs on both simulators.

mod common;

use common::{Device, Gpu, assert_stops, has_llvm, words};
use eyot_simulator::Bias;

/// As `programs.ll` assumes: a whole wave and part of another.
const THREADS: u32 = 40;
const BLOCKS: u32 = 2;

fn devices() -> impl Iterator<Item = Device> {
    [Gpu::Ptx, Gpu::Rdna]
        .into_iter()
        .filter(|_| has_llvm())
        .map(|gpu| Device::compile(gpu, include_str!("programs.ll")))
}

fn assert_each_thread(kernel: &str, expected: fn(u32) -> u32) {
    for mut device in devices() {
        let results = device.run(kernel, BLOCKS, THREADS, &[0; 4 * (BLOCKS * THREADS) as usize]).unwrap();
        assert_eq!(words(&results), (0..BLOCKS * THREADS).map(expected).collect::<Vec<_>>());
    }
}

#[test]
fn divergent_loops() {
    assert_each_thread("collatz", |index| {
        let next = |&n: &u32| (n != 1).then_some([n / 2, 3 * n + 1][n as usize % 2]);
        std::iter::successors(Some(index + 1), next).count() as u32 - 1
    });
}

#[test]
fn divergent_indirect_and_recursive_calls() {
    assert_each_thread("calls", |index| match index % 2 {
        0 => [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55][index as usize % 11],
        _ => (index % 11).pow(2),
    });
}

#[test]
fn private_memory() {
    assert_each_thread("private", |index| 7 * index);
}

#[test]
fn atomics() {
    for mut device in devices() {
        let sum = (0..80u64).sum::<u64>() << 28;
        let expected = [sum as u32, (sum >> 32) as u32, -79i32 as u32, (5 * 80 % 256) << 8, 0, 40];
        assert_eq!(words(&device.run("atomics", BLOCKS, THREADS, &[0; 24]).unwrap()), expected);
    }
}

#[test]
fn traps_faults_and_limits() {
    for mut device in devices() {
        assert_eq!(device.run("traps", 1, THREADS, &[0]), Ok(vec![0]));
        assert_stops(device.run("traps", BLOCKS, THREADS, &[0]), "trap at");
        assert_stops(device.run("collatz", 1, 2, &[0; 4]), "unmapped address 0x1ffffff04");
        assert_stops(device.run("collatz", 1, 1025, &[0]), "1 to 1024 threads");
        device.options.step_limit = 100;
        assert_stops(device.run("collatz", 1, THREADS, &[0; 160]), "step limit");
    }
}

/// A float with `fraction` bits of fraction, often with an extreme exponent or a run of equal bits.
fn awkward_float(random: &mut fastrand::Rng, bits: u32, fraction: u32) -> u64 {
    let top = (1 << (bits - 1 - fraction)) - 1;
    let exponent = [random.u64(..=top), random.u64(..3), top - random.u64(..4), top / 2 + random.u64(..3)];
    let sparse = random.u64(..) >> random.u32(..64) >> (64 - fraction);
    let digits = [random.u64(..), sparse, !sparse, sparse << random.u32(..fraction)][random.usize(..4)];
    random.u64(..2) << (bits - 1) | exponent[random.usize(..4)] << fraction | digits & !(!0 << fraction)
}

fn assert_divides(kernel: &str, operand: fn(&mut fastrand::Rng) -> u64, is_right: fn(u64, u64, u64) -> bool) {
    let mut random = fastrand::Rng::with_seed(1);
    for mut device in devices() {
        for bias in [Bias::Nearest, Bias::Up, Bias::Down] {
            device.options.bias = bias;
            let pairs: Vec<_> =
                (0..2500 * THREADS).map(|_| [operand(&mut random), operand(&mut random)]).collect();
            let data: Vec<_> = pairs.iter().flatten().flat_map(|operand| operand.to_le_bytes()).collect();
            let results = device.run(kernel, 2500, THREADS, &data).unwrap();
            for ([a, b], result) in pairs.into_iter().zip(results.chunks(16)) {
                let result = u64::from_le_bytes(result[..8].try_into().unwrap());
                assert!(is_right(a, b, result), "{bias:?}: {a:#x} / {b:#x} gives {result:#x}");
            }
        }
    }
}

#[test]
fn division_is_exact_under_every_bias() {
    assert_divides(
        "divide_i64",
        |random| random.u64(..) >> random.u32(..64),
        |a, b, result| result == a / (b | 1),
    );
    assert_divides(
        "divide_f32",
        |random| awkward_float(random, 32, 23),
        |a, b, result| {
            let [a, b, result] = [a, b, result].map(|bits| f32::from_bits(bits as u32));
            result.to_bits() == (a / b).to_bits() || (result.is_nan() && (a / b).is_nan())
        },
    );
    assert_divides(
        "divide_f64",
        |random| awkward_float(random, 64, 52),
        |a, b, result| {
            let quotient = f64::from_bits(a) / f64::from_bits(b);
            result == quotient.to_bits() || (f64::from_bits(result).is_nan() && quotient.is_nan())
        },
    );
}

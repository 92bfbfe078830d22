//! The benchmark's kernels give the same bits on the simulators as the same operations do on the CPU.

mod compile;

use std::array;

use anyhow::{Context, Result, ensure};
use compile::{GFX1100, SM_90};
use eyot_benches::build;
use eyot_harness::execute::Runner;
use eyot_harness::execute::gpu::{Ending, Launch};
use eyot_harness::testing::has_program;
use fastrand::Rng;

const WAVE: usize = 32;

/// A launch whose parameters are the address of the results, the address of each operand, and then the words.
struct Problem {
    kernel: &'static str,
    shape: Launch,
    operands: Vec<Vec<u8>>,
    words: Vec<u32>,
    expected: Vec<f32>,
}

/// A normal f16, as its bytes and its value.
fn half(random: &mut Rng) -> ([u8; 2], f32) {
    let (sign, exponent, fraction) = (random.u32(..2), random.u32(11..18), random.u32(..1024));
    let bits = (sign << 15 | exponent << 10 | fraction) as u16;
    (bits.to_le_bytes(), f32::from_bits(sign << 31 | (exponent + 127 - 15) << 23 | fraction << 13))
}

fn floats(count: usize, limit: f32, random: &mut Rng) -> Vec<f32> {
    (0..count).map(|_| (2.0 * random.f32() - 1.0) * limit).collect()
}

fn bytes(floats: &[f32]) -> Vec<u8> {
    floats.iter().flat_map(|float| float.to_le_bytes()).collect()
}

/// What each of `threads` gets by folding every `threads`-th item.
fn strided<T: Copy>(items: &[T], threads: usize, start: f32, fold: impl Fn(f32, T) -> f32) -> Vec<f32> {
    (0..threads)
        .map(|thread| items.iter().copied().skip(thread).step_by(threads).fold(start, &fold))
        .collect()
}

fn wave_sum(parts: &[f32]) -> f32 {
    let lanes: [f32; WAVE] = array::from_fn(|lane| parts.get(lane).copied().unwrap_or(0.0));
    [16, 8, 4, 2, 1].iter().fold(lanes, |lanes, mask| array::from_fn(|lane| lanes[lane] + lanes[lane ^ mask]))
        [0]
}

fn block_sum(parts: &[f32]) -> f32 {
    wave_sum(&parts.chunks(WAVE).map(wave_sum).collect::<Vec<_>>())
}

fn line_of_blocks(blocks: usize, threads: usize, shared_bytes: u32) -> Launch {
    Launch { grid: [blocks as u32, 1, 1], block: [threads as u32, 1, 1], shared_bytes }
}

fn gemm(m: usize, n: usize, k: usize, random: &mut Rng) -> Problem {
    let [(a_bytes, a), (b_bytes, b)]: [(Vec<_>, Vec<_>); 2] =
        [m, n].map(|rows| (0..rows * k).map(|_| half(random)).unzip());
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).fold(0.0, |sum, (a, b)| a.mul_add(*b, sum));
    Problem {
        kernel: "gemm_f16",
        shape: Launch { grid: [n as u32 / 64, m as u32 / 64, 1], block: [16, 16, 1], shared_bytes: 10240 },
        operands: vec![a_bytes.concat(), b_bytes.concat()],
        words: vec![n as u32, k as u32],
        expected: a.chunks(k).flat_map(|a| b.chunks(k).map(move |b| dot(a, b))).collect(),
    }
}

fn rms_norm(rows: usize, n: usize, threads: usize, random: &mut Rng) -> Problem {
    const EPSILON: f32 = 1e-5;
    let (x, weights) = (floats(rows * n, 3.0, random), floats(n, 2.0, random));
    let normalized = x.chunks(n).flat_map(|row| {
        let squares = block_sum(&strided(row, threads, 0.0, |sum, x| x.mul_add(x, sum)));
        let scale = 1.0 / (squares / n as f32 + EPSILON).sqrt();
        row.iter().zip(&weights).map(move |(x, weight)| x * scale * weight)
    });
    Problem {
        kernel: "rms_norm",
        shape: line_of_blocks(rows, threads, 128),
        operands: vec![bytes(&x), bytes(&weights)],
        words: vec![n as u32, EPSILON.to_bits()],
        expected: normalized.collect(),
    }
}

fn exponential(x: f32) -> f32 {
    // ln 2, as a part with few bits and a correction.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = x.max(-87.0);
    let t = (x * std::f32::consts::LOG2_E).round_ties_even();
    let r = LN_2.iter().fold(x, |r, part| t.mul_add(-part, r));
    let series =
        [120.0, 24.0, 6.0, 2.0, 1.0, 1.0].iter().fold(1.0 / 720.0, |sum: f32, d| sum.mul_add(r, 1.0 / d));
    series * f32::from_bits(((t as i32 + 127) as u32) << 23)
}

fn softmax(rows: usize, n: usize, threads: usize, random: &mut Rng) -> Problem {
    let x = floats(rows * n, 50.0, random);
    let shares = x.chunks(n).flat_map(|row| {
        let greatest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let powers: Vec<f32> = row.iter().map(|x| exponential(x - greatest)).collect();
        let scale = 1.0 / block_sum(&strided(&powers, threads, 0.0, |sum, power| sum + power));
        powers.into_iter().map(move |power| power * scale)
    });
    Problem {
        kernel: "softmax",
        shape: line_of_blocks(rows, threads, 256),
        operands: vec![bytes(&x)],
        words: vec![n as u32],
        expected: shares.collect(),
    }
}

fn matvec_q8(rows: usize, groups: usize, threads: usize, random: &mut Rng) -> Problem {
    let mut group = |_| {
        let ((scale_bytes, scale), numbers) = (half(random), [(); 32].map(|()| random.i8(..)));
        ([&scale_bytes[..], &[0xff; 14], &numbers.map(i8::cast_unsigned)].concat(), (scale, numbers))
    };
    let [(matrix_bytes, matrix), (vector_bytes, vector)]: [(Vec<_>, Vec<_>); 2] =
        [rows, 1].map(|rows| (0..rows * groups).map(&mut group).unzip());
    let products = matrix.chunks(groups).map(|row| {
        let pairs: Vec<_> = row.iter().zip(&vector).collect();
        wave_sum(&strided(&pairs, WAVE, 0.0, |sum, ((a_scale, a), (b_scale, b))| {
            let dot: i32 = a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
            (dot as f32).mul_add(a_scale * b_scale, sum)
        }))
    });
    Problem {
        kernel: "matvec_q8",
        shape: line_of_blocks((rows * WAVE).div_ceil(threads), threads, 0),
        operands: vec![matrix_bytes.concat(), vector_bytes.concat()],
        words: vec![rows as u32, groups as u32],
        expected: products.collect(),
    }
}

/// In each pair of sizes, one gives the threads different numbers of iterations, and one leaves some with none.
fn problems() -> Vec<Problem> {
    let random = &mut Rng::with_seed(0);
    let problems = vec![
        gemm(128, 192, 96, random),
        rms_norm(3, 1000, 128, random),
        rms_norm(2, 45, 96, random),
        softmax(3, 777, 160, random),
        softmax(2, 45, 96, random),
        matvec_q8(10, 75, 128, random),
        matvec_q8(5, 7, 64, random),
    ];
    assert!(compile::KERNELS.iter().all(|&kernel| problems.iter().any(|problem| problem.kernel == kernel)));
    problems
}

fn check(target: &str, object: &[u8]) -> Result<()> {
    let mut device = Runner::emulating(&target.parse()?)?.open()?;
    device.load(object).with_context(|| format!("on `{target}`"))?;
    for Problem { kernel, shape, operands, words, expected } in problems() {
        let results = device.allocate(4 * expected.len())?;
        let mut parameters = device.window(results).address.to_le_bytes().to_vec();
        for operand in operands {
            let region = device.allocate(operand.len())?;
            let window = device.window(region);
            window.bytes.copy_from_slice(&operand);
            parameters.extend(window.address.to_le_bytes());
        }
        parameters.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        let place = format!("`{kernel}` on `{target}`, with {words:?}");
        let ending = device.launch(kernel, shape, &parameters).context(place.clone())?;
        ensure!(ending == Ending::Finished, "{place}: {ending:?}");
        let results = device.window(results).bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word));
        for (index, (got, expected)) in results.zip(expected).enumerate() {
            ensure!(
                got.to_bits() == expected.to_bits(),
                "{place}: result {index} is {got:e}, not {expected:e}"
            );
        }
    }
    Ok(())
}

fn check_eyot(gpu: &str) -> Result<()> {
    ["none", "speed"].iter().try_for_each(|level| {
        let target = format!("{gpu} opt_level={level}");
        check(&target, &compile::with_eyot(&target)?)
    })
}

fn has_llvm() -> bool {
    ["opt-22", "llc-22", "ld.lld-22"].into_iter().all(has_program)
}

#[test]
fn the_series_approximates_the_exponential() {
    for x in (0..870).map(|tenths| tenths as f32 / -10.0) {
        assert!((exponential(x) / x.exp() - 1.0).abs() < 1e-6, "{x}");
    }
}

#[test]
fn eyot_on_sm_70() -> Result<()> {
    check_eyot("nvptx64 sm_70")
}

#[test]
fn eyot_on_sm_90() -> Result<()> {
    check_eyot(SM_90.target)
}

#[test]
fn eyot_on_gfx1100() -> Result<()> {
    check_eyot(GFX1100.target)
}

#[test]
fn llvm_on_sm_90() -> Result<()> {
    if has_llvm() { check(SM_90.target, &compile::with_llvm(&SM_90)?) } else { Ok(()) }
}

#[test]
fn llvm_on_gfx1100() -> Result<()> {
    if !has_llvm() {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let [object, linked] = ["gpu.o", "gpu.hsaco"].map(|name| folder.path().join(name));
    std::fs::write(&object, compile::with_llvm(&GFX1100)?)?;
    build("ld.lld-22 -shared", &[object], &linked)?;
    check(GFX1100.target, &std::fs::read(linked)?)
}

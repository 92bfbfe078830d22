//! LLVM's code for shared memory, barriers, shuffles, ballots and dot products runs on both simulators.

mod common;

use common::{Device, Gpu, assert_stops, has_llvm, words};
use eyot_simulator::{Launch, Racer, Stop};

/// As `blocks.ll` assumes.
const THREADS: u32 = 80;
const BLOCKS: u32 = 2;

/// Each simulator, with blocks of one dimension and of two.
fn for_each_launch(check: impl Fn(&mut Device, Launch)) {
    let gpus = [(Gpu::Ptx, include_str!("blocks_ptx.ll")), (Gpu::Rdna, include_str!("blocks_rdna.ll"))];
    for (gpu, intrinsics) in gpus.into_iter().filter(|_| has_llvm()) {
        let mut device = Device::compile(gpu, &[include_str!("blocks.ll"), intrinsics].concat());
        for block in [[THREADS, 1, 1], [10, 8, 1]] {
            println!("{gpu:?} {block:?}");
            check(&mut device, Launch { grid: [BLOCKS, 1, 1], block, shared_bytes: 4 * THREADS });
        }
    }
}

const ZEROS: &[u8] = &[0; 4 * (BLOCKS * THREADS) as usize];

/// `expected` takes the block and the thread.
fn assert_each_thread(kernel: &str, expected: impl Fn(u32, u32) -> u32) {
    let expected: Vec<_> =
        (0..BLOCKS * THREADS).map(|index| expected(index / THREADS, index % THREADS)).collect();
    for_each_launch(|device, launch| {
        assert_eq!(device.launch(kernel, launch, ZEROS).map(|data| words(&data)).as_ref(), Ok(&expected));
    });
}

#[test]
fn static_and_dynamic_memory() {
    assert_each_thread("reverse", |block, thread| 1000 * block + 79 - thread);
    for_each_launch(|device, launch| {
        let mut run = |shared_bytes| device.launch("reverse", Launch { shared_bytes, ..launch }, ZEROS);
        assert_stops(run(4 * THREADS - 1), "are outside the");
        assert_stops(run(1 << 18), "bytes of shared memory");
    });
}

#[test]
fn barriers_in_a_loop() {
    assert_each_thread("tree_sum", |_, _| (0..THREADS).sum());
}

#[test]
fn every_width() {
    assert_each_thread("widths", |_, thread| {
        let other = 79 - thread as i32;
        (7 + other - other + other - other + (-other << 16) + 5) as u32
    });
    assert_each_thread("two_addresses", |_, thread| 28_100 - (79 - thread));
}

#[test]
fn generic_addresses() {
    assert_each_thread("generic", |_, thread| 79 - thread + if thread % 2 == 0 { 1000 } else { 0 });
}

#[test]
fn atomics() {
    let sum = (0..80u64).sum::<u64>();
    let minimum = u64::from(-79i32 as u32);
    let cells =
        [80, sum, (sum << 28).wrapping_neg(), minimum, 79 << 28, !0, !0xffff, 5 * 80 % 256, 7, 7 * 79, 9, 1];
    let cells = words(&cells.map(u64::to_le_bytes).concat());
    assert_each_thread("atomics", |_, thread| cells[thread as usize % 24]);
}

#[test]
fn locks_and_flags_order_accesses() {
    assert_each_thread("locks", |_, _| (0..THREADS).sum::<u32>() + THREADS);
    assert_each_thread("flag", |_, thread| if thread < 64 { 42 } else { 0 });
}

#[test]
fn shuffles() {
    let sum_from = |first: u32| (first..first + 16).sum::<u32>();
    assert_each_thread("shuffles", |_, thread| sum_from(thread & !31) << 16 | sum_from(thread & !15));
}

#[test]
fn ballots() {
    assert_each_thread("ballots", |_, thread| {
        let voters = (0..THREADS).filter(|other| other / 32 == thread / 32 && other % 3 != 0);
        voters.map(|other| 1 << (other % 32)).sum::<u32>() + thread % 32
    });
}

#[test]
fn dot_products() {
    assert_each_thread("dots", |_, thread| {
        let [a, b] = [0x9e37_79b9, 0x85eb_ca6b].map(|factor| thread.wrapping_mul(factor).to_le_bytes());
        let widen = |byte: u8, is_signed| if is_signed { i32::from(byte as i8) } else { byte.into() };
        let dot =
            |form: u32| (0..4).map(|i| widen(a[i], form >= 2) * widen(b[i], form % 2 == 1)).sum::<i32>();
        (0..4).fold(0, |total, form| 3 * total + dot(form)) as u32
    });
}

#[test]
fn a_missing_barrier_is_a_race() {
    for_each_launch(|device, launch| {
        let result = device.launch("no_barrier", launch, ZEROS);
        let Err(Stop::Race { racers: [a, b], .. }) = result else { panic!("{result:?}") };
        assert_eq!(b, Racer { thread: 79 - a.thread, pc: b.pc, writes: !a.writes });
        assert_ne!(a.pc, b.pc);
    });
}

#[test]
fn a_barrier_needs_every_thread() {
    for_each_launch(|device, launch| {
        let mut run = |count: u32| device.launch("some_wait", launch, &count.to_le_bytes());
        assert_stops(run(64), "ends without reaching the barrier");
        assert_stops(run(79), "barrier");
        assert!(run(0).is_ok() && run(THREADS).is_ok());
    });
}

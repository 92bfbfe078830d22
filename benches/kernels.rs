//! Times Eyot's x86-64 code for whole kernels against that of `llc -O2`, on the same data in the same process. An
//! argument selects the kernels whose names contain it.

#![expect(unsafe_code, reason = "calls compiled code")]

use anyhow::{Result, ensure};
use cranelift_codegen::ir::Type;
use eyot_benches::{KERNEL_SIZES, KERNELS, NATIVE, is_chosen, libraries, operand, print_summary, timed};
use fastrand::Rng;
use libloading::Library;

/// A kernel takes the addresses of its result and two operands, and the numbers of rows and columns.
type Kernel = unsafe extern "C" fn(*mut u8, *const u8, *const u8, usize, usize);

const ROWS: usize = 32;
const COLUMNS: usize = 512;
/// No element of an operand or a result has more than four bytes.
const BYTES: usize = 4 * ROWS * COLUMNS;
const ROUNDS: usize = 1001;
const CALLS_PER_ROUND: usize = 4;

#[repr(align(4096))]
struct Memory([[u8; BYTES]; 3]);

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (sides, mut ratios) = (libraries("kernels", folder.path())?, Vec::new());
    println!("\nMicroseconds for {ROWS} by {COLUMNS} on {NATIVE}, the best of {ROUNDS} alternating rounds");
    println!("{:16}{:>8}{:>8}{:>8}", "kernel", "Eyot", "LLVM", "ratio");
    for (name, lanes) in KERNELS.into_iter().filter(|kernel| is_chosen(kernel.0)) {
        let [eyot, llvm] = race(&sides, name, lanes)?;
        println!("{name:16}{eyot:8.2}{llvm:8.2}{:8.3}", eyot / llvm);
        ratios.push((name, eyot / llvm));
    }
    print_summary("Eyot/LLVM", ratios);
    Ok(())
}

/// The microseconds that each side's kernel takes. Their results must be the same.
fn race(sides: &[Library; 2], name: &str, lanes: [Type; 2]) -> Result<[f64; 2]> {
    // Both sides use the same addresses, so that cache effects favour neither.
    let mut memory = Box::new(Memory([[0; BYTES]; 3]));
    let ([result, x, y], mut random) = (&mut memory.0, Rng::with_seed(1));
    for (bytes, lane) in [&mut *x, &mut *y].into_iter().zip(lanes) {
        bytes.copy_from_slice(&operand(lane, BYTES, KERNEL_SIZES, true, &mut random));
    }
    let (mut best, mut results) = ([f64::INFINITY; 2], [Vec::new(), Vec::new()]);
    for side in (0..2 * ROUNDS).map(|round| round % 2) {
        result.fill(0);
        // SAFETY: every kernel has this type, and touches at most `BYTES` at each address.
        let ((), seconds) = unsafe {
            let kernel: Kernel = *sides[side].get(name.as_bytes())?;
            let call = |_| kernel(result.as_mut_ptr(), x.as_ptr(), y.as_ptr(), ROWS, COLUMNS);
            timed(|| (0..CALLS_PER_ROUND).for_each(call))
        };
        best[side] = best[side].min(1e6 * seconds / CALLS_PER_ROUND as f64);
        result[..].clone_into(&mut results[side]);
    }
    ensure!(results[0] == results[1], "{name}: Eyot's results differ from LLVM's");
    ensure!(results[0].iter().any(|&byte| byte != 0), "{name}: there are no results");
    Ok(best)
}

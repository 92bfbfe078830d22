//! Times a JIT module from its builder to `free_memory`, beside `cranelift-jit`, in the ways that front ends use one.

#![expect(unsafe_code, reason = "unmaps code")]

use anyhow::Result;
use cranelift_codegen::ir::Function;
use eyot::cranelift_module::{Module, default_libcall_names};
use eyot_benches::{Shape, timed};

const ROUNDS: usize = 9;
const FUNCTIONS: usize = 256;

/// Defines a function that gives the seconds for `functions`, with `per_module` in a module and `per_batch` in a call to
/// `finalize_definitions`.
macro_rules! define_timing {
    ($name:ident, $($api:ident)::+) => {
        fn $name(functions: &[Function], level: &str, per_module: usize, per_batch: usize) -> Result<f64> {
            use $($api)::+::{JITBuilder, JITModule};
            let (result, seconds) = timed(|| -> Result<()> {
                for functions in functions.chunks(per_module) {
                    let builder = JITBuilder::with_flags(&[("opt_level", level)], default_libcall_names())?;
                    let mut module = JITModule::new(builder);
                    let mut context = module.make_context();
                    for batch in functions.chunks(per_batch) {
                        for function in batch {
                            context.func.clone_from(function);
                            let id = module.declare_anonymous_function(&function.signature)?;
                            module.define_function(id, &mut context)?;
                            module.clear_context(&mut context);
                        }
                        module.finalize_definitions()?;
                    }
                    // SAFETY: nothing has the code's address.
                    unsafe { module.free_memory() };
                }
                Ok(())
            });
            result.map(|()| seconds)
        }
    };
}

define_timing!(with_cranelift, cranelift_jit);
define_timing!(with_eyot, eyot::drop_in);

fn main() -> Result<()> {
    println!("\nMicroseconds for a function, with the verifier on, the best of {ROUNDS} alternating rounds");
    println!(
        "{:14}{:11}{:24}{:>10}{:>10}{:>8}",
        "instructions", "opt_level", "use", "Eyot", "Cranelift", "share"
    );
    let uses = [
        ("a module each", 1, 1),
        ("finalized one by one", FUNCTIONS, 1),
        ("one batch", FUNCTIONS, FUNCTIONS),
    ];
    for size in [10, 200] {
        let functions: Vec<_> =
            (0..FUNCTIONS as u64).map(|seed| Shape::ManyBlocks.function(size, seed)).collect();
        for level in ["none", "speed"] {
            for (name, per_module, per_batch) in uses {
                let mut best = [f64::INFINITY; 2];
                for _ in 0..ROUNDS {
                    for (best, time) in best.iter_mut().zip([with_eyot, with_cranelift]) {
                        *best = best.min(time(&functions, level, per_module, per_batch)?);
                    }
                }
                let [eyot, cranelift] = best.map(|seconds| seconds * 1e6 / FUNCTIONS as f64);
                println!("{size:<14}{level:11}{name:24}{eyot:10.1}{cranelift:10.1}{:8.2}", eyot / cranelift);
            }
        }
    }
    Ok(())
}

//! Measures the time that `Compiler::legalize` adds to Cranelift's own compile of functions that are already legal.

use anyhow::{Result, anyhow, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use eyot::{Compiler, Target};
use eyot_benches::{Shape, data, timed};
use eyot_harness::clif::{Choice, ClifFile};

const ROUNDS: usize = 7;

fn main() -> Result<()> {
    let generated =
        (0..40).map(|seed| [Shape::StraightLine, Shape::ManyBlocks][seed % 2].function(400, seed as u64));
    let generated: Vec<Function> = generated.collect();
    let operations = ClifFile::read(data("ops64.clif"))?.functions;

    println!("\nMilliseconds for legal functions on the stock engine, the best of {ROUNDS} rounds");
    println!(
        "{:18}{:10}{:10}{:>10}{:>10}{:>10}{:>8}",
        "target", "opt_level", "verifier", "functions", "compile", "legalize", "added"
    );
    for name in ["x86_64 x86-64-v3", "aarch64"] {
        for (level, verifier) in [("speed", "on"), ("speed", "off"), ("none", "off")] {
            let choice =
                Choice::of(&format!("{name} engine=stock opt_level={level} enable_verifier={verifier}"));
            let target = choice.resolve()?.target;
            let mut compiler = Compiler::new(&target);
            let mut is_legal = |original: &&Function| {
                let mut function = (*original).clone();
                compiler.legalize(&mut function).is_ok() && function == **original
            };
            ensure!(
                generated.iter().all(|function| is_legal(&function)),
                "legalizing changed a legal function"
            );
            let legal: Vec<&Function> = operations.iter().filter(is_legal).chain(&generated).collect();
            let [compile, legalize] = measure(&target, &legal)?.map(|seconds| seconds * 1e3);
            let (count, added) = (legal.len(), 100.0 * legalize / compile);
            println!("{name:18}{level:10}{verifier:10}{count:10}{compile:10.2}{legalize:10.2}{added:7.1}%");
        }
    }
    Ok(())
}

/// The total seconds to compile `functions`, and the total seconds to legalize each one just before its compile.
fn measure(target: &Target, functions: &[&Function]) -> Result<[f64; 2]> {
    let isa = target.stock_isa().expect("the engine is the stock one");
    let (mut compiler, mut context) = (Compiler::new(target), Context::new());
    let mut best = [f64::INFINITY; 2];
    for _ in 0..ROUNDS {
        let mut total = [0.0; 2];
        for function in functions {
            context.clear();
            context.func.clone_from(function);
            let (result, legalize) = timed(|| compiler.legalize(&mut context.func));
            result?;
            let (result, compile) = timed(|| context.compile(&**isa, &mut Default::default()).map(|_| ()));
            result.map_err(|error| anyhow!("{error:?}"))?;
            total = [total[0] + compile, total[1] + legalize];
        }
        best = [best[0].min(total[0]), best[1].min(total[1])];
    }
    Ok(best)
}

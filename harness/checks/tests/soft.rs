//! Software floating point and long division, whose rare paths need more inputs than the other tests give a case.

use anyhow::Result;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Endianness, InstBuilder, Value};
use eyot_checks::differential::Differential;
use eyot_checks::{Subject, targets};
use eyot_generator::{Case, Writer, cases};
use eyot_legalize::{Extras, Minimal};

fn cores(extras: Extras) -> Result<Vec<Subject>> {
    let table = |pointer| Minimal { pointer, byte_order: Endianness::Little, extras };
    [I32, I64].into_iter().map(|pointer| Subject::minimal(table(pointer), "opt_level=none")).collect()
}

/// The listed cases that have scalar operands and whose names pass `filter`.
fn scalar_cases(pointer: Type, filter: &str) -> Vec<Case> {
    let is_scalar = |case: &Case| case.operands.iter().all(|operand| !operand.ty.is_vector());
    let all = cases::operations(pointer).into_iter().chain(related_cases(pointer));
    all.filter(|case| is_scalar(case) && targets::passes(Some(filter), &case.name())).collect()
}

/// Operands that are computed from each other, so that a result is exact or all but so.
fn related_cases(pointer: Type) -> Vec<Case> {
    type Body = fn(&mut Writer, [Value; 2]) -> Value;
    let floats: [(&str, Body); 3] = [
        ("fma_cancelling", |writer, [x, y]| {
            let product = writer.at().ins().fmul(x, y);
            let negated = writer.at().ins().fneg(product);
            writer.at().ins().fma(x, y, negated)
        }),
        ("fdiv_product", |writer, [x, y]| {
            let product = writer.at().ins().fmul(x, y);
            writer.at().ins().fdiv(product, y)
        }),
        ("sqrt_square", |writer, [x, _]| {
            let square = writer.at().ins().fmul(x, x);
            writer.at().ins().sqrt(square)
        }),
    ];
    // The greatest remainder is the one that an estimate is most likely to overshoot.
    let ints: [(&str, Body); 1] = [("udiv_below_multiple", |writer, [x, y]| {
        let remainder = writer.at().ins().urem(x, y);
        let multiple = writer.at().ins().isub(x, remainder);
        let below = writer.at().ins().iadd_imm_s(multiple, -1);
        writer.at().ins().udiv(below, y)
    })];
    let case = |ty: Type, (name, body): (&str, Body)| {
        let mut writer = Writer::new(&format!("{name}_{ty}"), pointer);
        let operands = [ty; 2].map(|ty| writer.input(ty));
        let result = body(&mut writer, operands);
        writer.output(result);
        writer.finish()
    };
    let floats = [F16, F32, F64, F128].into_iter().flat_map(|ty| floats.map(|body| case(ty, body)));
    floats.chain([I32, I64, I128].into_iter().flat_map(|ty| ints.map(|body| case(ty, body)))).collect()
}

fn check(subjects: Vec<Subject>, random_inputs: usize, filter: &str) -> Result<()> {
    Differential { random_inputs, extremes: true, share: 1 }
        .run(subjects, |pointer| scalar_cases(pointer, filter))
}

#[test]
fn arithmetic() -> Result<()> {
    check(cores(Extras::None)?, 1000, "^fadd_,^fsub_,^fmul_,^fma_,^sqrt_")
}

#[test]
fn comparisons_and_conversions() -> Result<()> {
    check(cores(Extras::None)?, 300, "^fcmp_,^fcvt_to_,^fpromote_,^fdemote_,^ceil_,^floor_,^trunc_,^nearest_")
}

/// Few integers are near enough to a tie to show a lost sticky bit.
#[test]
fn conversions_from_integers() -> Result<()> {
    check(cores(Extras::None)?, 2000, "^fcvt_from_")
}

const DIVISIONS: &str = "^fdiv_,^udiv_,^sdiv_,^urem_,^srem_";

#[test]
fn division_without_a_divider() -> Result<()> {
    check(cores(Extras::None)?, 100, DIVISIONS)
}

#[test]
fn division_with_a_narrower_divider() -> Result<()> {
    check(cores(Extras::Divider)?, 1000, DIVISIONS)
}

#[test]
fn division_with_a_two_word_divider() -> Result<()> {
    check(vec![Subject::compiled("x86_64 x86-64-v3")?], 2000, DIVISIONS)
}

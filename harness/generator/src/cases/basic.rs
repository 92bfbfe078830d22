//! The lists that are short enough to run in full.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::types::{I8, I32};
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, Opcode, Type};

use super::{Source, single};
use crate::forms::{FORMS, Form, Immediate};
use crate::{Case, Dice, Writer, all_types, values};

/// Scalars, and vectors of up to 512 bits whose lanes have up to 64.
fn is_common(ty: Type) -> bool {
    !ty.is_vector() || ty.bits() <= 512 && ty.lane_bits() <= 64
}

/// The forms on common types, with one type of shift amount and one of `select` condition.
fn forms() -> impl Iterator<Item = &'static Form> {
    use Opcode::*;
    FORMS.iter().filter(|form| form.types().all(is_common)).filter(|form| match form.opcode {
        Ishl | Ushr | Sshr | Rotl | Rotr => form.operands[1] == I32,
        Select | SelectSpectreGuard => form.operands[0] == I8,
        _ => true,
    })
}

fn typical_immediate(form: &Form) -> Immediate {
    match form.format {
        Format::IntCompare => Immediate::Int(IntCC::SignedLessThan),
        Format::FloatCompare => Immediate::Float(FloatCC::LessThan),
        Format::BinaryImm8 | Format::TernaryImm8 => Immediate::Lane(1),
        Format::AtomicRmw => Immediate::Atomic(AtomicRmwOp::Add, None),
        _ => form.immediates(&mut Dice::seeded(0))[0],
    }
}

/// Every opcode at every common type, once. [`operations`](super::operations) adds the other types and immediates.
pub fn basic(pointer: Type) -> Vec<Case> {
    let operation = |form| {
        let immediate = typical_immediate(form);
        single(&format!("{form}{immediate}"), pointer, form, immediate, Source::Loaded)
    };
    let constant = |ty| {
        let name = format!("const_{ty}");
        let mut writer = Writer::new(&name, pointer);
        let value = writer.constant(ty, &values::constant(ty, &mut Dice::named(&name)));
        writer.output(value);
        writer.finish()
    };
    let mut fence = Writer::new("fence", pointer);
    fence.at().ins().fence();
    let constants = all_types().into_iter().filter(|&ty| is_common(ty)).map(constant);
    forms().map(operation).chain(constants).chain([fence.finish()]).collect()
}

/// The folds that Cranelift's optimizer panics on or gets wrong at some types.
pub fn folds(pointer: Type) -> Vec<Case> {
    use Opcode::*;
    let is_folded = |form: &&Form| {
        matches!(form.opcode, Bxor | Isub | Icmp | Fmax | SwidenLow | SwidenHigh | UwidenLow | UwidenHigh)
    };
    let sources = [
        (Source::Constants, "consts"),
        (Source::Zeros, "zeros"),
        (Source::SplatZeros, "splat_zeros"),
        (Source::Repeated, "same"),
    ];
    let cases = forms().filter(is_folded).flat_map(|form| {
        sources.map(|(source, suffix)| {
            single(&format!("{form}_{suffix}"), pointer, form, typical_immediate(form), source)
        })
    });
    cases.collect()
}

//! Everything that CLIF can do with a dynamic vector.

use cranelift_codegen::ir::{InstBuilder, Type};
use cranelift_codegen::isa::CallConv;

use super::{Source, reversing_call, single_in, swapping_loop};
use crate::dynamic::{base, conversions, forms, types};
use crate::{Case, Dice, Writer};

/// Each operation on each dynamic vector that exists at `scale`, and each such type in slots, loops and calls.
pub fn dynamic(pointer: Type, scale: u32) -> Vec<Case> {
    let start = |name: String| Writer::with_scale(&format!("dynamic_{name}"), pointer, scale);
    let mut cases = Vec::new();
    for it in forms(scale) {
        for immediate in it.immediates(&mut Dice::seeded(0)) {
            cases.push(single_in(
                start(format!("{}{immediate}", it.base)),
                &it.form,
                immediate,
                Source::Loaded,
            ));
        }
    }
    for ty in types(scale) {
        let name = base(ty);
        cases.push(parts(start(format!("extract_vector_{name}")), ty, scale));
        cases.push(slots(start(format!("slots_{name}")), ty));
        cases.push(swapping_loop(start(format!("loop_{name}")), ty));
        for call_conv in [CallConv::SystemV, CallConv::Tail] {
            cases.push(reversing_call(start(format!("call_{call_conv}_{name}")), ty, call_conv, 3));
        }
        for (opcode, to) in conversions(ty, scale) {
            let mut writer = start(format!("{opcode}_{}_{name}", base(to)));
            let x = writer.input(ty);
            let converted = writer.convert_dynamic(opcode, to, x);
            writer.output(converted);
            cases.push(writer.finish());
        }
    }
    cases
}

fn parts(mut writer: Writer, ty: Type, scale: u32) -> Case {
    let x = writer.input(ty);
    for index in 0..scale {
        let part = writer.at().ins().extract_vector(x, index as u8);
        writer.output(part);
    }
    let count = writer.scale_value(ty);
    writer.output(count);
    writer.finish()
}

/// A slot that is too small would overlap its neighbour.
fn slots(mut writer: Writer, ty: Type) -> Case {
    let values = [ty; 3].map(|ty| writer.input(ty));
    writer.through_slots(&values).into_iter().for_each(|value| writer.output(value));
    writer.finish()
}

//! Finds an instruction by its encoding and opcode.

use std::sync::LazyLock;

use super::table::{Action, Entry, Family, Formula};
use super::{float_rows, integer_rows, memory_rows, scalar_rows};

const OPCODES: usize = 1024;

static INDEX: LazyLock<Vec<Option<Box<Entry>>>> = LazyLock::new(|| {
    let tables = [
        (Family::Sop1, scalar_rows::SOP1),
        (Family::Sop2, scalar_rows::SOP2),
        (Family::Sopc, scalar_rows::SOPC),
        (Family::Sopk, scalar_rows::SOPK),
        (Family::Sopp, scalar_rows::SOPP),
        (Family::Smem, memory_rows::SMEM),
        (Family::Valu, integer_rows::VALU),
        (Family::Valu, float_rows::VALU),
        (Family::Vop3p, integer_rows::VOP3P),
        (Family::Vop3p, float_rows::VOP3P),
        (Family::Flat, memory_rows::FLAT),
        (Family::Ds, memory_rows::DS),
        (Family::Buffer, memory_rows::BUFFER),
    ];
    let rows = tables.into_iter().flat_map(|(family, rows)| {
        rows.iter().map(move |&(opcode, name, signature, action)| {
            (family, Entry::new(opcode, name, signature, action))
        })
    });
    let mut index: Vec<_> = (0..OPCODES * (Family::Buffer as usize + 1)).map(|_| None).collect();
    let comparisons = comparisons().into_iter().map(|entry| (Family::Valu, entry));
    let atomics = memory_rows::ds_arithmetic().map(|entry| (Family::Ds, entry));
    for (family, entry) in rows.chain(comparisons).chain(atomics) {
        let position = family as usize * OPCODES + usize::from(entry.opcode);
        index[position] = Some(Box::new(entry));
    }
    index
});

pub fn find(family: Family, opcode: u16) -> Option<&'static Entry> {
    INDEX[family as usize * OPCODES + usize::from(opcode)].as_deref()
}

/// The low bits of a comparison's opcode say which of less, equal, greater and unordered satisfy it.
fn comparisons() -> Vec<Entry> {
    const FLOAT: &str = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt t";
    const INTEGER: &str = "f lt eq le gt ne ge t";
    let float: Formula = |x| {
        let ordering = x.value(x.a).partial_cmp(&x.value(x.b));
        (x.opcode >> ordering.map_or(3, |ordering| ordering as i8 + 1) & 1).into()
    };
    let integer: Formula = |x| ((x.opcode & 7) >> (x.a.cmp(&x.b) as i8 + 1) & 1).into();
    let class: Formula = |x| x.b >> x.class() & 1;
    let groups = [
        (0, "f16", FLOAT, ["m=hh", "x=hh"], float),
        (16, "f32", FLOAT, ["m=ff", "x=ff"], float),
        (32, "f64", FLOAT, ["m=dd", "x=dd"], float),
        (49, "i16", "lt eq le gt ne ge", ["m=ss", "x=ss"], integer),
        (57, "u16", "lt eq le gt ne ge", ["m=ww", "x=ww"], integer),
        (64, "i32", INTEGER, ["m=ii", "x=ii"], integer),
        (72, "u32", INTEGER, ["m=uu", "x=uu"], integer),
        (80, "i64", INTEGER, ["m=II", "x=II"], integer),
        (88, "u64", INTEGER, ["m=UU", "x=UU"], integer),
        (125, "f16", "class", ["m=hw", "x=hw"], class),
        (126, "f32", "class", ["m=fu", "x=fu"], class),
        (127, "f64", "class", ["m=du", "x=du"], class),
    ];
    let mut entries = Vec::new();
    for (first, ty, conditions, [to_mask, to_exec], formula) in groups {
        for (condition, opcode) in conditions.split(' ').zip(first..) {
            let action = Action::Vector(formula);
            entries.push(Entry::new(opcode, format!("v_cmp_{condition}_{ty}"), to_mask, action));
            entries.push(Entry::new(opcode + 128, format!("v_cmpx_{condition}_{ty}"), to_exec, action));
        }
    }
    entries
}

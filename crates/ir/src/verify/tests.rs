use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AtomicRmwOp, Endianness, Function, Inst, InstructionData, Opcode, Type, Value};

use crate::policy::{Machine, NanResult, StrayNans, Threads};
use crate::working::{instructions, make_value};
use crate::{Action, Holding, Policy, Result};

/// A little-endian machine that holds scalars of up to 32 bits.
struct Narrow;

impl Policy for Narrow {
    fn machine(&self) -> Machine {
        Machine { pointer: I32, byte_order: Endianness::Little, threads: Threads::Shared }
    }
    fn holding(&self, ty: Type) -> Holding {
        if ty.bits() <= 32 && !ty.is_vector() { Holding::Register } else { Holding::Split }
    }
    fn action(&self, _: Opcode, _: Type, _: Type) -> Option<Action> {
        Some(Action::Legal)
    }
    fn has_int_condition(&self, _: IntCC, _: Type) -> bool {
        true
    }
    fn has_float_condition(&self, _: FloatCC, _: Type) -> bool {
        true
    }
    fn has_atomic_operation(&self, _: AtomicRmwOp, _: Type) -> bool {
        true
    }
    fn has_own_byte_order(&self, _: Opcode, _: Type) -> bool {
        true
    }
    fn has_other_byte_order(&self, _: Opcode, _: Type) -> bool {
        false
    }
    fn has_unaligned_access(&self, _: Type) -> bool {
        true
    }
    fn has_wide_division(&self, _: Type) -> bool {
        true
    }
    fn stray_nans(&self) -> StrayNans {
        StrayNans::None
    }
    fn nan_result(&self, _: Opcode, _: Type, _: Type) -> NanResult {
        NanResult::AsClif
    }
}

/// The reader does not verify, so it takes broken functions.
fn read(signature: &str, body: &str) -> Function {
    cranelift_reader::parse_functions(&format!("function %f{signature} {{\n{body}\n}}")).unwrap().remove(0)
}

#[track_caller]
fn expect(result: Result<()>, broken: Option<&str>) {
    match (result, broken) {
        (Ok(()), None) => {}
        (Err(error), Some(rule)) if error.to_string().contains(rule) => {}
        (result, _) => panic!("expected {broken:?}, and got {result:?}"),
    }
}

/// Verifies one operation of type `ty` on a parameter of type `from`.
fn operation(ty: Type, from: Type, data: impl Fn(&mut Function, Value) -> InstructionData) -> Result<()> {
    let mut func = read(&format!("({from})"), &format!("block0(v0: {from}):\nreturn"));
    let (data, end): (_, Option<Inst>) = (data(&mut func, Value::from_u32(0)), instructions(&func).next());
    let value = make_value(&mut func.dfg, data, ty);
    let inst = func.dfg.value_def(value).unwrap_inst();
    func.layout.insert_inst(inst, end.unwrap());
    super::working(&func)
}

#[test]
fn the_borrowed_opcodes_keep_their_types() {
    for (opcode, ty, from, broken) in [
        (Opcode::Sextend, I32X4, I16X4, None),
        (Opcode::Sextend, I32X4, I16X8, Some("widens each lane")),
        (Opcode::Fpromote, F32X4, I16X4, Some("widens each lane")),
        (Opcode::Fdemote, F16X4, F32X4, None),
        (Opcode::Ireduce, I64X2, I32X2, Some("narrows each lane")),
        (Opcode::Fneg, F16X4, F16X8, Some("has one type")),
    ] {
        expect(operation(ty, from, |_, arg| InstructionData::Unary { opcode, arg }), broken);
    }
    let vconcat = |_: &mut Function, x| InstructionData::Binary { opcode: Opcode::Iconcat, args: [x; 2] };
    expect(operation(F16X8, F16X4, vconcat), None);
    expect(operation(I16X8, F16X4, vconcat), Some("two halves"));
    let wide_udiv = |_: &mut Function, x| InstructionData::Ternary { opcode: Opcode::Udiv, args: [x; 3] };
    expect(operation(I64, I64, wide_udiv), None);
    expect(operation(I32X4, I32X4, wide_udiv), Some("scalar integer"));
    for (ty, imm, broken) in
        [(I8X4, 4, None), (I8X16, 0, None), (I8X4, 2, Some("multiple")), (I8X4, 8, Some("inside"))]
    {
        let subvector =
            |_: &mut Function, arg| InstructionData::BinaryImm8 { opcode: Opcode::ExtractVector, arg, imm };
        expect(operation(ty, I8X8, subvector), broken);
    }
    for (opcode, mask, broken) in [
        (Opcode::Shuffle, &[3, 0][..], None),
        (Opcode::Shuffle, &[4, 0], Some("one index")),
        (Opcode::Shuffle, &[0; 16], Some("one index")),
        (Opcode::Blendv, &[], Some("only a `shuffle`")),
    ] {
        let shuffle = |func: &mut Function, x| InstructionData::Shuffle {
            opcode,
            args: [x; 2],
            imm: func.dfg.immediates.push(mask.into()),
        };
        expect(operation(F64X2, F64X2, shuffle), broken);
    }
}

#[test]
fn functions_are_in_ssa_form() {
    for (body, broken) in [
        ("brif v0, block1, block2\nblock1:\nv1 = ineg v0\njump block2\nblock2:\nreturn v1", "dominates"),
        ("v1 = ineg.i32 v2\nv2 = ineg v0\nreturn v1", "dominates"),
        ("jump block1(v0)\nblock1(v1: i64):\nreturn v0", "match its destination"),
        ("return v0\nv1 = ineg v0", "only terminator"),
        ("return v0\nblock1:", "block1 is empty"),
    ] {
        expect(super::working(&read("(i32) -> i32", &format!("block0(v0: i32):\n{body}"))), Some(broken));
    }
}

#[test]
fn legalized_functions_have_only_what_registers_hold() {
    let wide_load = "v2 = atomic_load.i64 v0\nv3, v4 = isplit v2";
    for (body, broken) in [
        ("return v1, v0", None),
        (&format!("{wide_load}\nv5 = iconcat v3, v4\natomic_store v5, v0\nreturn v3, v4"), None),
        (&format!("{wide_load}\natomic_store v2, v0\nreturn v3, v4"), Some("a register holds")),
        ("v2 = uextend.i64 v0\nreturn v1, v0", Some("a register holds")),
        ("return v1", Some("its pieces")),
        ("v2 -> v0\nreturn v1, v2", Some("alias")),
        ("v2 = load.i32 big v0\nreturn v1, v2", Some("byte order")),
    ] {
        let func = read("(i64) -> i64", &format!("block0(v0: i32, v1: i32):\n{body}"));
        expect(super::legalized(&func, &Narrow), broken);
    }
}

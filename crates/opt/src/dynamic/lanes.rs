//! Vector operations that CLIF lacks, spelled lane by lane. Raising turns each back into one operation.

use std::cmp::Ordering;

use cranelift_codegen::ir::types::INVALID;
use cranelift_codegen::ir::{
    AbiParam, ExternalName, InstBuilderBase, InstructionData, Opcode, Signature, Type, Value, ValueList,
};
use cranelift_codegen::isa::CallConv;
use eyot_ir::working::import_symbol;

/// The lanes of a dynamic vector cannot be listed until the target is known, so its conversions are calls to these.
const INTRINSICS: [(Opcode, &str); 5] = [
    (Opcode::Sextend, "eyot_sextend"),
    (Opcode::Uextend, "eyot_uextend"),
    (Opcode::Ireduce, "eyot_ireduce"),
    (Opcode::Fpromote, "eyot_fpromote"),
    (Opcode::Fdemote, "eyot_fdemote"),
];

/// The conversion that a call to `name` stands for.
pub fn intrinsic(name: &ExternalName) -> Option<Opcode> {
    let ExternalName::TestCase(name) = name else { return None };
    INTRINSICS.iter().find(|intrinsic| intrinsic.1.as_bytes() == name.raw()).map(|intrinsic| intrinsic.0)
}

/// Why `opcode` cannot convert each lane of a `from` to that of a `to`.
pub fn mismatch(opcode: Opcode, from: Type, to: Type) -> Option<&'static str> {
    let both = |test: fn(Type) -> bool| test(from.lane_type()) && test(to.lane_type());
    let takes_floats = matches!(opcode, Opcode::Fpromote | Opcode::Fdemote);
    let narrows = matches!(opcode, Opcode::Ireduce | Opcode::Fdemote);
    let growth = to.lane_bits().cmp(&from.lane_bits());
    let faults = [
        (from.is_dynamic_vector() != to.is_dynamic_vector(), "only one of them is dynamic"),
        (takes_floats && !both(Type::is_float), "the lanes must be floats"),
        (!takes_floats && !both(Type::is_int), "the lanes must be integers"),
        (from.min_lane_count() != to.min_lane_count(), "the lane counts differ"),
        (narrows && growth != Ordering::Less, "the lanes must get narrower"),
        (!narrows && growth != Ordering::Greater, "the lanes must get wider"),
    ];
    faults.into_iter().find_map(|(found, reason)| found.then_some(reason))
}

/// Converts each lane of `x`, whose type has no [`mismatch`] with `to`.
pub fn convert<'f>(mut builder: impl InstBuilderBase<'f>, opcode: Opcode, to: Type, x: Value) -> Value {
    let from = builder.data_flow_graph().value_type(x);
    if from.is_dynamic_vector() {
        return call_intrinsic(builder, opcode, to, x);
    }
    if !from.is_vector() {
        return finish(builder, InstructionData::Unary { opcode, arg: x }, to);
    }
    let convert_lane = |imm| {
        let extract = InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg: x, imm };
        let arg = emit(&mut builder, extract, from);
        emit(&mut builder, InstructionData::Unary { opcode, arg }, to.lane_type())
    };
    let lanes: Vec<Value> = (0..=(from.lane_count() - 1) as u8).map(convert_lane).collect();
    assemble(builder, to, &lanes)
}

/// The vector with these lanes.
pub(super) fn assemble<'f>(mut builder: impl InstBuilderBase<'f>, ty: Type, lanes: &[Value]) -> Value {
    let mut last = InstructionData::Unary { opcode: Opcode::ScalarToVector, arg: lanes[0] };
    for (&lane, imm) in lanes[1..].iter().zip(1..=u8::MAX) {
        let args = [emit(&mut builder, last, ty), lane];
        last = InstructionData::TernaryImm8 { opcode: Opcode::Insertlane, args, imm };
    }
    finish(builder, last, ty)
}

fn call_intrinsic<'f>(mut builder: impl InstBuilderBase<'f>, opcode: Opcode, to: Type, x: Value) -> Value {
    let dfg = builder.data_flow_graph_mut();
    let (params, returns) = (vec![AbiParam::new(dfg.value_type(x))], vec![AbiParam::new(to)]);
    let name = INTRINSICS.iter().find(|intrinsic| intrinsic.0 == opcode).expect("a conversion").1;
    let func_ref = import_symbol(dfg, name, Signature { params, returns, call_conv: CallConv::SystemV });
    let args = ValueList::from_slice(&[x], &mut dfg.value_lists);
    finish(builder, InstructionData::Call { opcode: Opcode::Call, func_ref, args }, INVALID)
}

fn emit<'f>(builder: &mut impl InstBuilderBase<'f>, data: InstructionData, ty: Type) -> Value {
    let inst = builder.build_aux_inst(data, ty);
    builder.data_flow_graph().first_result(inst)
}

/// The last instruction goes through `build`, since it must take over the results of a replaced instruction.
fn finish<'f>(builder: impl InstBuilderBase<'f>, data: InstructionData, ty: Type) -> Value {
    let (inst, dfg) = builder.build(data, ty);
    dfg.first_result(inst)
}

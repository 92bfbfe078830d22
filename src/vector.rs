//! The vector conversions that CLIF lacks, emitted lane by lane.

use std::cmp::Ordering;

use cranelift_codegen::ir::{InstBuilderBase, InstructionData, Opcode, Type, Value};

use crate::error::{Error, ErrorKind, Result};

/// Adds conversions of whole vectors to `FunctionBuilder::ins` and `FuncCursor::ins`.
///
/// Each emits plain CLIF that converts one lane at a time, which Eyot recognises and compiles as one vector
/// operation. The result type `to` must have as many lanes as the operand; a scalar counts as one lane. After an
/// error the function is unchanged.
///
/// ```
/// use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
/// use eyot::VectorInstBuilder;
/// use eyot::cranelift_codegen::ir::{Function, types};
///
/// let (mut function, mut context) = (Function::new(), FunctionBuilderContext::new());
/// let mut builder = FunctionBuilder::new(&mut function, &mut context);
/// let block = builder.create_block();
/// let doubles = builder.append_block_param(block, types::F64X2);
/// builder.switch_to_block(block);
///
/// let halves = builder.ins().fp_round(types::F16X2, doubles)?;
/// assert_eq!(builder.func.dfg.value_type(halves), types::F16X2);
/// assert!(builder.ins().fp_round(types::F16X4, doubles).is_err());
/// # Ok::<(), eyot::Error>(())
/// ```
pub trait VectorInstBuilder<'f>: InstBuilderBase<'f> {
    /// Sign-extends each integer lane.
    fn vector_sextend(self, to: Type, x: Value) -> Result<Value> {
        convert(self, "vector_sextend", Opcode::Sextend, to, x)
    }

    /// Zero-extends each integer lane.
    fn vector_uextend(self, to: Type, x: Value) -> Result<Value> {
        convert(self, "vector_uextend", Opcode::Uextend, to, x)
    }

    /// Keeps the low bits of each integer lane.
    fn vector_ireduce(self, to: Type, x: Value) -> Result<Value> {
        convert(self, "vector_ireduce", Opcode::Ireduce, to, x)
    }

    /// Converts each float lane, exactly, to a wider format.
    fn fp_extend(self, to: Type, x: Value) -> Result<Value> {
        convert(self, "fp_extend", Opcode::Fpromote, to, x)
    }

    /// Rounds each float lane once, to nearest even, to a narrower format.
    fn fp_round(self, to: Type, x: Value) -> Result<Value> {
        convert(self, "fp_round", Opcode::Fdemote, to, x)
    }
}

impl<'f, T: InstBuilderBase<'f>> VectorInstBuilder<'f> for T {}

fn convert<'f>(
    mut builder: impl InstBuilderBase<'f>,
    name: &str,
    opcode: Opcode,
    to: Type,
    x: Value,
) -> Result<Value> {
    let from = builder.data_flow_graph().value_type(x);
    if let Some(reason) = mismatch(opcode, from, to) {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("`{name}` cannot convert {from} to {to}: {reason}"),
        )
        .at(x));
    }
    let mut emit = |data, ty| {
        let inst = builder.build_aux_inst(data, ty);
        builder.data_flow_graph().first_result(inst)
    };
    // The last instruction goes through `build`, since it must take over the results of a replaced instruction.
    let mut last = InstructionData::Unary { opcode, arg: x };
    if from.is_vector() {
        let mut convert_lane = |imm| {
            let lane = emit(InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg: x, imm }, from);
            emit(InstructionData::Unary { opcode, arg: lane }, to.lane_type())
        };
        let lanes: Vec<Value> = (0..=(from.lane_count() - 1) as u8).map(&mut convert_lane).collect();
        last = InstructionData::Unary { opcode: Opcode::ScalarToVector, arg: lanes[0] };
        for (&lane, imm) in lanes[1..].iter().zip(1..=u8::MAX) {
            last = InstructionData::TernaryImm8 {
                opcode: Opcode::Insertlane,
                args: [emit(last, to), lane],
                imm,
            };
        }
    }
    let (inst, dfg) = builder.build(last, to);
    Ok(dfg.first_result(inst))
}

fn mismatch(opcode: Opcode, from: Type, to: Type) -> Option<&'static str> {
    let both = |test: fn(Type) -> bool| test(from.lane_type()) && test(to.lane_type());
    let takes_floats = matches!(opcode, Opcode::Fpromote | Opcode::Fdemote);
    let narrows = matches!(opcode, Opcode::Ireduce | Opcode::Fdemote);
    let growth = to.lane_bits().cmp(&from.lane_bits());
    let faults = [
        (from.is_dynamic_vector() || to.is_dynamic_vector(), "dynamic vectors are not supported"),
        (takes_floats && !both(Type::is_float), "the lanes must be floats"),
        (!takes_floats && !both(Type::is_int), "the lanes must be integers"),
        (from.lane_count() != to.lane_count(), "the lane counts differ"),
        (narrows && growth != Ordering::Less, "the lanes must get narrower"),
        (!narrows && growth != Ordering::Greater, "the lanes must get wider"),
    ];
    faults.into_iter().find_map(|(found, reason)| found.then_some(reason))
}

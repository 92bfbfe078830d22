//! The vector conversions that CLIF lacks, emitted lane by lane.

use cranelift_codegen::ir::{InstBuilderBase, Opcode, Type, Value};
use eyot_opt::dynamic::{lanes, respelled};

use crate::error::{Error, ErrorKind, Result};

/// Adds conversions of whole vectors to `FunctionBuilder::ins` and `FuncCursor::ins`.
///
/// Each emits plain CLIF that converts one lane at a time, which Eyot recognises and compiles as one vector
/// operation. The result type `to` must have as many lanes as the operand; a scalar counts as one lane. After an
/// error the function is unchanged.
///
/// On dynamic vectors, each emits a call to a reserved import, such as `%eyot_sextend`, which needs no declaration in a
/// module. Eyot replaces it when it compiles or legalizes the function.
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
    builder: impl InstBuilderBase<'f>,
    name: &str,
    opcode: Opcode,
    to: Type,
    x: Value,
) -> Result<Value> {
    let from = builder.data_flow_graph().value_type(x);
    if let Some(reason) = lanes::mismatch(opcode, from, to) {
        let message = respelled(format!("`{name}` cannot convert {from} to {to}: {reason}"));
        return Err(Error::new(ErrorKind::Invalid, message).at(x));
    }
    Ok(lanes::convert(builder, opcode, to, x))
}

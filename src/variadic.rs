//! Calls to variadic functions.

use cranelift_codegen::ir::types::INVALID;
use cranelift_codegen::ir::{
    AbiParam, FuncRef, Inst, InstBuilder, InstBuilderBase, InstructionData, Opcode, SigRef, Value, ValueList,
};
use eyot_abi::variadic::{check_unnamed, import_marker};

use crate::error::{Error, ErrorKind, Result};

/// Adds calls to variadic C functions to `FunctionBuilder::ins` and `FuncCursor::ins`.
///
/// The callee's signature has only its named parameters, so one declaration serves every call. The arguments after
/// those are unnamed, and get C's default argument promotions: an `f32` is passed as a `double`. An unnamed `i8` or
/// `i16` has no sign to promote it by, so extend it to `i32` first, or use
/// [`unnamed_arguments`](Self::unnamed_arguments).
///
/// Each method emits a call to the reserved import `%eyot_variadic`, which needs no declaration in a module. Eyot
/// removes it when it compiles or legalizes the function. After an error the function is unchanged.
///
/// ```
/// use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
/// use eyot::cranelift_codegen::ir::{AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, Signature, types};
/// use eyot::{Compiler, Target, VariadicInstBuilder};
///
/// # if !cfg!(feature = "x86_64") { return Ok(()); }
/// let target: Target = "x86_64".parse()?;
/// let (mut function, mut context) = (Function::new(), FunctionBuilderContext::new());
/// function.signature.params = vec![AbiParam::new(types::I64), AbiParam::new(types::F64)];
/// let mut builder = FunctionBuilder::new(&mut function, &mut context);
///
/// // int printf(const char *, ...)
/// let mut signature = Signature::new(target.default_call_conv());
/// signature.params.push(AbiParam::new(types::I64));
/// signature.returns.push(AbiParam::new(types::I32));
/// let (name, signature) = (ExternalName::testcase("printf"), builder.import_signature(signature));
/// let printf = builder.import_function(ExtFuncData { name, signature, colocated: false, patchable: false });
///
/// let block = builder.create_block();
/// builder.append_block_params_for_function_params(block);
/// builder.switch_to_block(block);
/// let &[format, number] = builder.block_params(block) else { unreachable!() };
/// builder.ins().call_variadic(printf, &[format, number, number])?;
/// builder.ins().return_(&[]);
///
/// Compiler::new(&target).compile(&function)?;
/// # Ok::<(), eyot::Error>(())
/// ```
pub trait VariadicInstBuilder<'f>: InstBuilderBase<'f> {
    /// As `call`, with the named arguments followed by any number of unnamed ones.
    fn call_variadic(mut self, callee: FuncRef, args: &[Value]) -> Result<Inst> {
        let signature = self.data_flow_graph().ext_funcs[callee].signature;
        let named = mark(&mut self, signature, args)?;
        Ok(self.call(callee, named))
    }

    /// As `call_indirect`, with the named arguments followed by any number of unnamed ones.
    fn call_indirect_variadic(mut self, signature: SigRef, callee: Value, args: &[Value]) -> Result<Inst> {
        let named = mark(&mut self, signature, args)?;
        Ok(self.call_indirect(signature, callee, named))
    }

    /// Makes the next call in the block variadic, with these unnamed arguments. That call takes the named ones.
    ///
    /// Use this before a `try_call`, or to pass an `sarg` struct, or an integer with `sext` or `uext`.
    fn unnamed_arguments(mut self, args: &[(AbiParam, Value)]) -> Result<Inst> {
        let call = marker_call(&mut self, args)?;
        Ok(self.build(call, INVALID).0)
    }
}

impl<'f, T: InstBuilderBase<'f>> VariadicInstBuilder<'f> for T {}

/// Emits the marker with the arguments that `signature` does not name, and returns the others.
fn mark<'f, 'a>(
    builder: &mut impl InstBuilderBase<'f>,
    signature: SigRef,
    args: &'a [Value],
) -> Result<&'a [Value]> {
    let dfg = builder.data_flow_graph();
    let count = dfg.signatures[signature].params.len();
    let Some((named, unnamed)) = args.split_at_checked(count) else {
        let message = format!("a variadic call has {} of its {count} named arguments", args.len());
        return Err(Error::new(ErrorKind::Invalid, message).at(signature));
    };
    let unnamed: Vec<_> =
        unnamed.iter().map(|&value| (AbiParam::new(dfg.value_type(value)), value)).collect();
    let call = marker_call(builder, &unnamed)?;
    builder.build_aux_inst(call, INVALID);
    Ok(named)
}

fn marker_call<'f>(
    builder: &mut impl InstBuilderBase<'f>,
    args: &[(AbiParam, Value)],
) -> Result<InstructionData> {
    args.iter()
        .try_for_each(|&(param, value)| check_unnamed(param).map_err(|error| Error(error).at(value)))?;
    let (params, values): (_, Vec<Value>) = args.iter().copied().unzip();
    let dfg = builder.data_flow_graph_mut();
    let (func_ref, args) = (import_marker(dfg, params), ValueList::from_slice(&values, &mut dfg.value_lists));
    Ok(InstructionData::Call { opcode: Opcode::Call, func_ref, args })
}

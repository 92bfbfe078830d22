//! Signatures as Wasm types, by Clang's C ABI.

use cranelift_codegen::ir::{AbiParam, Signature, Type, types};
use eyot_ir::policy::pieces;
use eyot_ir::{Error, ErrorKind, Result};
use wasm_encoder::{FuncType, ValType};

use crate::legality::Legality;
use crate::width::Width;

/// The engines' limit on a function's parameters, and on its results.
const MOST_VALUES: usize = 1000;

pub fn held_as(ty: Type) -> ValType {
    match ty {
        types::I64 => ValType::I64,
        types::F32 => ValType::F32,
        types::F64 => ValType::F64,
        _ if ty.is_vector() => ValType::V128,
        _ => ValType::I32,
    }
}

/// The values that carry these parameters or results, each with its parameter's attributes.
pub fn flattened(declared: &[AbiParam]) -> impl Iterator<Item = AbiParam> {
    declared.iter().flat_map(|&param| {
        let types = pieces(&Legality::default(), param.value_type).into_iter();
        types.map(move |value_type| AbiParam { value_type, ..param })
    })
}

/// The size of the result, if it goes through a pointer that is passed first, as a C function's `__int128` does.
pub fn return_area(signature: &Signature) -> Option<u32> {
    match signature.returns[..] {
        [only] if flattened(&[only]).count() > 1 => Some(only.value_type.bytes()),
        _ => None,
    }
}

pub fn function_type(signature: &Signature, width: Width) -> FuncType {
    let types = |declared| flattened(declared).map(|piece| held_as(piece.value_type));
    let pointer = return_area(signature).map(|_| width.value_type());
    let results = types(&signature.returns).filter(|_| pointer.is_none());
    FuncType::new(pointer.into_iter().chain(types(&signature.params)), results)
}

/// What an exception carries: the number of a CLIF tag, and the two payloads.
pub fn exception_values(width: Width) -> [Type; 3] {
    [types::I32, width.pointer(), width.pointer()]
}

pub fn check(signature: &Signature, width: Width) -> Result<()> {
    eyot_machine::abi::check_purposes(signature)?;
    let ty = function_type(signature, width);
    let count = ty.params().len().max(ty.results().len());
    if count > MOST_VALUES {
        let message =
            format!("the signature passes {count} values one way, and Wasm's limit is {MOST_VALUES}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

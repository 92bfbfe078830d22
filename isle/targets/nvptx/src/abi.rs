//! Signatures as `.param` variables, by CUDA's ABI.

use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{AbiParam, Function, Signature, Type, types};
use eyot_ir::calls::struct_bytes;
use eyot_ir::policy::pieces;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::gpu::kernel_parameter_alignment;

use crate::legality::Legality;

/// The largest alignment that `ptxas` gives a device function's parameter.
const MOST_ALIGNMENT: u32 = 128;
/// An `sarg` is copied by straight-line code, so its size is limited.
const MOST_STRUCT_BYTES: u32 = 4096;
pub const STRUCT_ALIGNMENT: u32 = 8;

pub fn check(func: &Function) -> Result<()> {
    let callees = func.dfg.signatures.iter().map(|(name, signature)| (name.into(), signature));
    for (entity, signature) in callees.chain([(AnyEntity::Function, &func.signature)]) {
        if let Some(bytes) = signature.params.iter().filter_map(struct_bytes).find(|&n| n > MOST_STRUCT_BYTES)
        {
            let message =
                format!("an `sarg` has {bytes} bytes, and the limit for PTX is {MOST_STRUCT_BYTES}");
            return Err(Error::new(ErrorKind::Limit, message).at(entity));
        }
    }
    Ok(())
}

/// Whether a device function's parameter or single result of this type is extended to 32 bits.
pub fn is_extended(ty: Type) -> bool {
    matches!(ty, types::I8 | types::I16)
}

/// The types of the values that carry a parameter, each with its offset from `start`.
pub fn laid_out(ty: Type, start: u32) -> impl Iterator<Item = (Type, i32)> {
    let pieces = pieces(&Legality::default(), ty).into_iter().zip(0..);
    pieces.map(move |(piece, index)| (piece, (start + index * piece.bytes()) as i32))
}

/// Several results are one structure. This gives the offset of each, and its size and alignment.
pub fn result_layout(results: &[AbiParam]) -> (Vec<u32>, u32, u32) {
    let (mut end, mut most) = (0u32, 1);
    let offsets = results.iter().map(|result| {
        let size = result.value_type.bytes();
        let alignment = size.min(MOST_ALIGNMENT);
        (end, most) = (end.next_multiple_of(alignment) + size, most.max(alignment));
        end - size
    });
    (offsets.collect(), end.next_multiple_of(most), most)
}

fn array(name: &str, bytes: u32, alignment: u32) -> String {
    format!(".param .align {alignment} .b8 {name}[{}]", bytes.max(1))
}

pub fn declare(param: &AbiParam, name: &str, is_kernel: bool) -> String {
    let ty = param.value_type;
    match (struct_bytes(param), ty) {
        (Some(bytes), _) => array(name, bytes, STRUCT_ALIGNMENT),
        (_, types::I8 | types::I16) if is_kernel => format!(".param .u{} {name}", ty.bits()),
        (_, types::I8 | types::I16 | types::I32 | types::F32) => format!(".param .b32 {name}"),
        (_, types::I64 | types::F64) => format!(".param .b64 {name}"),
        _ if is_kernel => array(name, ty.bytes(), kernel_parameter_alignment(ty)),
        _ => array(name, ty.bytes(), ty.bytes().min(MOST_ALIGNMENT)),
    }
}

pub fn declare_results(results: &[AbiParam], name: &str) -> Option<String> {
    match results {
        [] => None,
        [only] => Some(declare(only, name, false)),
        _ => {
            let (_, bytes, alignment) = result_layout(results);
            Some(array(name, bytes, alignment))
        }
    }
}

/// The text before a function's name and the text after it.
pub fn header(signature: &Signature, is_kernel: bool) -> (String, String) {
    let (result, params) = lists(signature, is_kernel, "$result", |index| format!("$param{index}"));
    (format!("{} {result}", if is_kernel { ".entry" } else { ".func" }), params)
}

/// The `.callprototype` that an indirect call needs.
pub fn prototype(signature: &Signature) -> String {
    let (result, params) = lists(signature, false, "_", |_| "_".to_owned());
    format!(".callprototype {result}_ {params}")
}

fn lists(
    signature: &Signature,
    is_kernel: bool,
    result: &str,
    name: fn(usize) -> String,
) -> (String, String) {
    let result = declare_results(&signature.returns, result).map(|result| format!("({result}) "));
    let params = signature.params.iter().enumerate();
    let params: Vec<String> = params.map(|(index, param)| declare(param, &name(index), is_kernel)).collect();
    (result.unwrap_or_default(), format!("({})", params.join(", ")))
}

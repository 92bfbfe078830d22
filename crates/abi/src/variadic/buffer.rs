//! Wasm's variadic calls. The caller stores the unnamed arguments in a buffer, and passes its address last.

use std::collections::HashMap;

use cranelift_codegen::ir::{AbiParam, ExternalName, FuncRef, Function, Signature, Type, Value};
use eyot_ir::calls::struct_bytes;
use eyot_ir::working::instructions;
use eyot_ir::{Error, ErrorKind, Result};

use super::marker::{self, MARKER, Site, named_function};
use crate::memory::Writer;

/// The least size and alignment of an argument in the buffer.
const SLOT_BYTES: u32 = 4;

/// The signature that a variadic function with these named parameters has on Wasm.
pub fn with_buffer(named: &Signature, pointer: Type) -> Signature {
    let mut signature = named.clone();
    signature.params.push(AbiParam::new(pointer));
    signature
}

/// The functions that `func` calls directly as variadic, each with the signature that it has on Wasm.
pub fn buffered_callees(func: &Function, pointer: Type) -> HashMap<ExternalName, Signature> {
    callees(func, &marker::sites(func).unwrap_or_default(), pointer)
}

pub(super) fn callees(func: &Function, sites: &[Site], pointer: Type) -> HashMap<ExternalName, Signature> {
    let callee = |site: &Site| {
        let name = named_function(&func.dfg, site.call)?.name.clone();
        Some((name, with_buffer(&func.dfg.signatures[site.named], pointer)))
    };
    sites.iter().filter_map(callee).collect()
}

/// Adds the buffer to the other declarations of `callees`, since a Wasm function has one type.
pub(super) fn redeclare(
    func: &mut Function,
    callees: &HashMap<ExternalName, Signature>,
    pointer: Type,
) -> Result<()> {
    for inst in instructions(func).filter(|&inst| func.dfg.call_signature(inst).is_some()) {
        if let Some(callee) = named_function(&func.dfg, inst)
            && callees.get(&callee.name)
                == Some(&with_buffer(&func.dfg.signatures[callee.signature], pointer))
        {
            let message =
                format!("another call to this function is variadic, so on Wasm this needs %{MARKER} too");
            return Err(Error::new(ErrorKind::Unsupported, message).at(inst));
        }
    }
    for function in func.dfg.ext_funcs.keys().collect::<Vec<FuncRef>>() {
        let callee = &func.dfg.ext_funcs[function];
        let buffered = with_buffer(&func.dfg.signatures[callee.signature], pointer);
        if callees.get(&callee.name) == Some(&buffered) {
            func.dfg.ext_funcs[function].signature = func.import_signature(buffered);
        }
    }
    Ok(())
}

impl Writer<'_> {
    /// Returns the address of the buffer, which is null if there is nothing in it. Each value has its natural
    /// alignment, and a struct is the address of a copy.
    pub(super) fn fill_buffer(&mut self, params: &[AbiParam], values: &[Value]) -> Value {
        self.release_temporaries();
        let (mut placed, mut end, mut alignment) = (Vec::new(), 0_u32, SLOT_BYTES);
        for (param, &value) in params.iter().zip(values) {
            let stored = match struct_bytes(param) {
                Some(0) => continue,
                Some(bytes) => self.copy_of_struct(value, bytes),
                None => value,
            };
            let bytes = param.value_type.bytes().max(SLOT_BYTES);
            let offset = end.next_multiple_of(bytes);
            placed.push((stored, offset));
            (end, alignment) = (offset + bytes, alignment.max(bytes));
        }
        if placed.is_empty() {
            return self.number(0);
        }
        let buffer = self.aligned_temporary(end, alignment);
        placed.into_iter().for_each(|(value, offset)| self.store(value, buffer, offset));
        buffer
    }
}

//! Runs a case on `cranelift-interpreter`.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    AbiParam, Endianness, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Opcode, Signature,
    StackSlotData, StackSlotKind, UserFuncName, types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::interpreter::{Interpreter, InterpreterState};
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap};
use eyot_reference::Bytes;

use crate::Outcome;
use crate::trial::instructions;

/// The interpreter's addresses do not wrap, so the buffer starts this far into its slot, and offsets must be smaller.
const MAX_OFFSET: i32 = 1 << 16;

/// Whether the functions use only what the interpreter implements correctly.
pub fn is_sound_for(functions: &[Function]) -> bool {
    use Opcode::*;
    functions.iter().all(|function| {
        instructions(function).into_iter().all(|inst| {
            let data = &function.dfg.insts[inst];
            let is_missing = matches!(data.opcode(), TryCall | TryCallIndirect | SymbolValue | SequencePoint);
            let has_plain_types = function.dfg.inst_results(inst).iter().all(|&result| {
                matches!(function.dfg.value_type(result), types::I8 | types::I16 | types::I32 | types::I64)
            });
            !is_missing
                && has_plain_types
                && data.load_store_offset().is_none_or(|at| (0..MAX_OFFSET).contains(&at))
        })
    })
}

/// A function that copies its arguments to a buffer, calls `callee` on it, and returns the buffer's words. The buffer
/// is a stack slot, since the interpreter has no other memory.
fn wrapper(callee: &Function, words: usize) -> Function {
    let parameters = vec![AbiParam::new(types::I64); words];
    let signature =
        Signature { params: parameters.clone(), returns: parameters, call_conv: CallConv::SystemV };
    let mut function = Function::with_name_signature(UserFuncName::testcase("wrapper"), signature);
    let size = MAX_OFFSET as u32 + 8 * words as u32;
    let slot = function.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 4));
    let (name, signature) =
        (&callee.name.to_string()[1..], function.import_signature(callee.signature.clone()));
    let name = ExternalName::testcase(name);
    let callee = function.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
    let block = function.dfg.make_block();
    let mut cursor = FuncCursor::new(&mut function);
    cursor.insert_block(block);
    let base = cursor.ins().stack_addr(types::I64, slot, MAX_OFFSET);
    let (offsets, flags) = ((0..words as i32).map(|word| 8 * word), MemFlagsData::new());
    for offset in offsets.clone() {
        let word = cursor.func.dfg.append_block_param(block, types::I64);
        cursor.ins().store(flags, word, base, offset);
    }
    cursor.ins().call(callee, &[base]);
    let results: Vec<_> = offsets.map(|offset| cursor.ins().load(types::I64, flags, base, offset)).collect();
    cursor.ins().return_(&results);
    function
}

pub fn run(functions: &[Function], input: &[u8]) -> Outcome {
    let words: Vec<_> =
        input.as_chunks().0.iter().map(|&word| DataValue::I64(i64::from_le_bytes(word))).collect();
    let wrapper = wrapper(&functions[0], words.len());
    let mut store = FunctionStore::default();
    functions.iter().chain([&wrapper]).for_each(|function| store.add(function.name.to_string(), function));
    let mut state = InterpreterState::default().with_function_store(store);
    state.native_endianness = Endianness::Little;
    match Interpreter::new(state).call_by_name("%wrapper", &words) {
        Ok(ControlFlow::Return(words)) => {
            let mut output = vec![0; input.len()];
            words.iter().zip(output.chunks_mut(8)).for_each(|(word, bytes)| word.write_to_slice_le(bytes));
            Outcome::Returned(Bytes::exact(&output))
        }
        Ok(ControlFlow::Trap(CraneliftTrap::User(code))) => Outcome::Trapped(code, None),
        other => Outcome::Broke(format!("{other:?}")),
    }
}

//! The kernels around the functions under test. They are CLIF, so one version serves every GPU.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, UserFuncName, types,
};
use eyot::Target;
use eyot_machine::definition::{Definition, Kind};
use eyot_machine::gpu::TRAP_POINTER;

use crate::execute::memory::POINTER_CALL_BYTES;
use crate::execute::support::parse;

// No CLIF text can spell these names.
pub const PREPARE: &str = "(prepare)";
pub const CALL: &str = "(call)";

fn named(name: &str, text: &str, target: &Target) -> Function {
    let mut function = parse(text, target).remove(0);
    function.name = UserFuncName::testcase(name);
    function
}

/// Builds the setup kernel. Its parameters are the address that receives a trap's code, and an array that it fills with
/// the address of each function.
pub fn prepare(target: &Target, definitions: &[Definition]) -> Function {
    let text = format!(
        "function %f(i64, i64) {{
            gv0 = symbol %{TRAP_POINTER}
        block0(v0: i64, v1: i64):
            v2 = symbol_value.i64 gv0
            store notrap aligned v0, v2
            return
        }}"
    );
    let mut function = named(PREPARE, &text, target);
    let entry = function.layout.entry_block().expect("it has a block");
    let array = function.dfg.block_params(entry)[1];
    let mut cursor = FuncCursor::new(&mut function).at_last_inst(entry);
    for (index, definition) in definitions.iter().enumerate() {
        let Kind::Function { signature, .. } = &definition.kind else { continue };
        let (name, signature) =
            (ExternalName::testcase(&definition.name), cursor.func.import_signature(signature.clone()));
        let callee =
            cursor.func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
        let address = cursor.ins().func_addr(types::I64, callee);
        cursor.ins().store(MemFlagsData::trusted(), address, array, 8 * index as i32);
    }
    function
}

/// Builds the kernel that takes a trampoline and an array of frames. Each thread calls the trampoline with its own
/// frame.
pub fn call(target: &Target) -> Function {
    let text = format!(
        "function %f(i64, i64) {{
            sig0 = (i64) system_v
            fn0 = %eyot_thread_index_x() -> i32
        block0(v0: i64, v1: i64):
            v2 = call fn0()
            v3 = uextend.i64 v2
            v4 = iconst.i64 {POINTER_CALL_BYTES}
            v5 = imul v3, v4
            v6 = iadd v1, v5
            call_indirect sig0, v0(v6)
            return
        }}"
    );
    named(CALL, &text, target)
}

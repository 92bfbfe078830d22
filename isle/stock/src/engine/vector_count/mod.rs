//! Sets AL for a variadic call on x86-64, where it must hold the number of vector registers that have arguments.
//!
//! No CLIF argument goes in RAX, but `cmpxchg` loads into it. So the last instruction before the call is an
//! `atomic_cas` of a stack cell that holds the count. Nothing may need a scratch register after that:
//!
//! - The stack arguments are stored earlier, for a `memset` of no bytes, which ignores them and leaves them in place.
//!   That call also empties the caller-saved registers.
//! - The other operands wait in a stack slot until then, and are loaded straight into their registers. They are live
//!   across the `atomic_cas`, so none is in RAX.
//! - `successors` gives the code after a `try_call` blocks of its own.
//!
//! This is all plain CLIF, so it works in a user's own `Context::compile` too.

mod successors;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, ExtFuncData, ExternalName, Function, Inst, InstBuilder, InstructionData,
    LibCall, MemFlagsData, Opcode, SigRef, Signature, StackSlot, StackSlotData, StackSlotKind, Type, Value,
    ValueList,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::settings::RegallocAlgorithm;
use eyot_abi::variadic::Uncounted;
use eyot_ir::calls::{set_variable_args, struct_bytes};
use eyot_ir::{Error, ErrorKind, Result};

const GENERAL_REGISTERS: u32 = 6;
const VECTOR_REGISTERS: u32 = 8;
/// In each of the two classes.
const RESULT_REGISTERS: u32 = 2;
/// The room in the stack slot for each value that waits there.
const CELL_BYTES: u32 = 16;

type Argument = (AbiParam, Value);

/// The function must be legal already, so that each parameter's type shows where the backend will pass it.
pub(super) fn set(isa: &dyn TargetIsa, func: &mut Function, uncounted: &Uncounted) -> Result<()> {
    let (calls, mut slot) = (uncounted.calls(func), None);
    successors::set_apart(func, &calls);
    for call in calls {
        let signature = func.dfg.call_signature(call).expect("a call has a signature");
        if let Some(need) = unmet_need(isa, &func.dfg.signatures[signature]) {
            let message = format!("on the stock engine for x86-64, a variadic call needs {need}");
            return Err(Error::new(ErrorKind::Unsupported, message).at(call));
        }
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, CELL_BYTES.ilog2() as u8);
        let slot = *slot.get_or_insert_with(|| func.create_sized_stack_slot(empty));
        let mut cursor = FuncCursor::new(func).at_inst(call);
        cursor.use_srcloc(call);
        Sequence { cursor, slot, cells: 0 }.write(isa, call, signature);
    }
    Ok(())
}

fn unmet_need(isa: &dyn TargetIsa, callee: &Signature) -> Option<&'static str> {
    let general: u32 = callee.returns.iter().map(|result| general_registers(result.value_type)).sum();
    let vector = callee.returns.iter().filter(|result| !result.value_type.is_int()).count() as u32;
    let needs = [
        // Only this allocator is known to move nothing through RAX between the `atomic_cas` and the call.
        (
            isa.flags().regalloc_algorithm() == RegallocAlgorithm::Backtracking,
            "`regalloc_algorithm=backtracking`",
        ),
        (
            CallConv::for_libcall(isa.flags(), isa.default_call_conv()) == CallConv::SystemV,
            "libcalls to be `system_v` if it is",
        ),
        // The backend would put other results where the stack arguments are.
        (general.max(vector) <= RESULT_REGISTERS, "results that fit in C's result registers"),
    ];
    needs.into_iter().find_map(|(is_met, need)| (!is_met).then_some(need))
}

fn general_registers(ty: Type) -> u32 {
    if ty.is_int() { ty.bytes().div_ceil(8) } else { 0 }
}

struct Sequence<'a> {
    cursor: FuncCursor<'a>,
    slot: StackSlot,
    cells: u32,
}

impl Sequence<'_> {
    fn write(&mut self, isa: &dyn TargetIsa, call: Inst, signature: SigRef) {
        let dfg = &self.cursor.func.dfg;
        let given = dfg.signatures[signature].params.iter().copied();
        let (in_registers, for_memset) = split(given.zip(dfg.inst_variable_args(call).iter().copied()));
        let count = in_registers.iter().filter(|(param, _)| !param.value_type.is_int()).count();

        let (params, values): (Vec<AbiParam>, Vec<Value>) =
            in_registers.into_iter().map(|argument| self.extended(argument)).unzip();
        let callee = self.callee_address(call);
        let dfg = &mut self.cursor.func.dfg;
        dfg.signatures[signature].params = params;
        if let Some(callee) = callee {
            let args = ValueList::from_slice(&[callee], &mut dfg.value_lists);
            dfg.insts[call] = match dfg.insts[call].exception_table() {
                Some(exception) => {
                    InstructionData::TryCallIndirect { opcode: Opcode::TryCallIndirect, args, exception }
                }
                None => {
                    InstructionData::CallIndirect { opcode: Opcode::CallIndirect, args, sig_ref: signature }
                }
            };
        }
        set_variable_args(dfg, call, &values);

        // These include the callee's address, and the contexts in an exception table.
        let operands: Vec<Value> = dfg.inst_values(call).collect();
        let cells: Vec<_> = operands.into_iter().map(|value| self.park(value)).collect();
        let count = self.cursor.ins().iconst(I64, count as i64);
        let count = self.park(count);
        self.call_memset(isa, for_memset);
        let fetched: Vec<Value> = cells.into_iter().map(|cell| self.fetch(cell)).collect();
        let (same, cell) = (self.fetch(count), self.cursor.ins().stack_addr(I64, self.slot, count.1));
        self.cursor.ins().atomic_cas(MemFlagsData::trusted(), cell, same, same);
        self.cursor.func.dfg.overwrite_inst_values(call, fetched.into_iter());
    }

    /// The address, if the backend would call through a register. It does so for any callee that is not `colocated`.
    fn callee_address(&mut self, call: Inst) -> Option<Value> {
        let dfg = &self.cursor.func.dfg;
        match dfg.insts[call] {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                (!dfg.ext_funcs[func_ref].colocated).then(|| self.cursor.ins().func_addr(I64, func_ref))
            }
            _ => Some(dfg.inst_args(call)[0]),
        }
    }

    fn extended(&mut self, (param, value): Argument) -> Argument {
        let whole = AbiParam::new(I64);
        match param.extension {
            _ if param.value_type.bits() >= 64 => (param, value),
            ArgumentExtension::Sext => (whole, self.cursor.ins().sextend(I64, value)),
            ArgumentExtension::Uext => (whole, self.cursor.ins().uextend(I64, value)),
            ArgumentExtension::None => (param, value),
        }
    }

    fn park(&mut self, value: Value) -> (Type, i32) {
        let offset = (self.cells * CELL_BYTES) as i32;
        self.cells += 1;
        let size = &mut self.cursor.func.sized_stack_slots[self.slot].size;
        *size = (self.cells * CELL_BYTES).max(*size);
        let address = self.cursor.ins().stack_addr(I64, self.slot, offset);
        self.cursor.ins().store(MemFlagsData::trusted(), value, address, 0);
        (self.cursor.func.dfg.value_type(value), offset)
    }

    fn fetch(&mut self, (ty, offset): (Type, i32)) -> Value {
        let address = self.cursor.ins().stack_addr(I64, self.slot, offset);
        self.cursor.ins().load(ty, MemFlagsData::trusted(), address, 0)
    }

    fn call_memset(&mut self, isa: &dyn TargetIsa, ignored: Vec<Argument>) {
        let (address, zero) =
            (self.cursor.ins().stack_addr(I64, self.slot, 0), self.cursor.ins().iconst(I64, 0));
        let general = (0..GENERAL_REGISTERS).map(|index| if index == 0 { address } else { zero });
        let word = AbiParam::new(I64);
        let (params, args): (_, Vec<Value>) = general.map(|value| (word, value)).chain(ignored).unzip();
        let func = &mut self.cursor.func;
        let signature = func.import_signature(Signature { params, ..Signature::new(CallConv::SystemV) });
        let (name, colocated) =
            (ExternalName::LibCall(LibCall::Memset), isa.flags().use_colocated_libcalls());
        let memset = func.import_function(ExtFuncData { name, signature, colocated, patchable: false });
        self.cursor.ins().call(memset, &args);
    }
}

/// The arguments that go in registers, and those that `memset` takes once its general registers are full. To reach the
/// stack, a float must follow the floats in registers there too.
fn split(arguments: impl Iterator<Item = Argument>) -> (Vec<Argument>, Vec<Argument>) {
    let (mut in_registers, mut for_memset, mut general, mut vector) = (Vec::new(), Vec::new(), 0, 0);
    for argument @ (param, _) in arguments {
        let ty = param.value_type;
        let has_register = if struct_bytes(&param).is_some() {
            false
        } else if ty.is_int() {
            general += general_registers(ty);
            general <= GENERAL_REGISTERS
        } else {
            vector += 1;
            vector <= VECTOR_REGISTERS
        };
        in_registers.extend(has_register.then_some(argument));
        for_memset.extend((!has_register || !ty.is_int()).then_some(argument));
    }
    (in_registers, for_memset)
}

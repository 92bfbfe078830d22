//! Rewrites the signatures that a backend refuses, in the same way in caller and callee.
//!
//! Results that do not fit its registers go through memory, which the caller provides by a last parameter.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::INVALID;
use cranelift_codegen::ir::{
    AbiParam, BlockArg, Function, Inst, InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind,
    Value,
};
use cranelift_codegen::isa::CallConv;
use eyot_ir::policy::pieces;
use eyot_ir::stock::StockPolicy;
use eyot_ir::{Error, ErrorKind, Result};

use super::passing::Passing;
use crate::calls::{own_exception_table, set_variable_args};
use crate::tidy::instructions;

pub(super) fn adapt(func: &mut Function, policy: &dyn StockPolicy) -> Result<()> {
    let is_as_declared = |signature| Crossing::new(policy, signature).is_as_declared();
    if is_as_declared(&func.signature) && func.dfg.signatures.values().all(is_as_declared) {
        return Ok(());
    }
    // The verifier wants `preserve_all` of a patchable call, and what it calls may no longer keep to that.
    let is_replaced = policy.convention(CallConv::PreserveAll) != CallConv::PreserveAll;
    if let Some((name, _)) = func.dfg.ext_funcs.iter().find(|(_, callee)| callee.patchable && is_replaced) {
        let message = "a patchable call needs `preserve_all`, which Cranelift gets wrong on this target";
        return Err(Error::new(ErrorKind::Unsupported, message).at(name));
    }
    let (own, callees) = (func.signature.clone(), func.dfg.signatures.clone());
    let own = Crossing::new(policy, &own);
    func.signature = own.signature();
    for (name, callee) in &callees {
        func.dfg.signatures[name] = Crossing::new(policy, callee).signature();
    }
    let is_exit = |inst| func.dfg.insts[inst].opcode().is_return();
    let sites: Vec<Inst> =
        instructions(func).filter(|&inst| is_exit(inst) || func.dfg.call_signature(inst).is_some()).collect();
    let cursor = &mut FuncCursor::new(func);
    let own_area = own.enter(cursor);
    for inst in sites {
        cursor.goto_inst(inst);
        cursor.use_srcloc(inst);
        match cursor.func.dfg.call_signature(inst) {
            Some(callee) => Crossing::new(policy, &callees[callee]).call(cursor, inst, own_area),
            None => own.leave(cursor, inst, own_area),
        }
    }
    func.dfg.resolve_all_aliases();
    Ok(())
}

/// How the values of one signature cross a call.
struct Crossing<'a> {
    policy: &'a dyn StockPolicy,
    declared: &'a Signature,
    convention: CallConv,
    params: Passing<'a>,
    returns: Passing<'a>,
    returns_in_memory: bool,
}

impl<'a> Crossing<'a> {
    fn new(policy: &'a dyn StockPolicy, declared: &'a Signature) -> Self {
        let convention = policy.convention(declared.call_conv);
        let [params, returns] =
            [&declared.params, &declared.returns].map(|list| Passing::new(policy, convention, list));
        let registers = &mut returns.flattened().flat_map(|result| pieces(policy, result.value_type));
        let returns_in_memory = !policy.returns(convention, registers);
        Self { policy, declared, convention, params, returns, returns_in_memory }
    }

    fn is_as_declared(&self) -> bool {
        self.convention == self.declared.call_conv
            && !self.returns_in_memory
            && self.params.is_as_declared()
            && self.returns.is_as_declared()
    }

    fn signature(&self) -> Signature {
        let mut signature = Signature::new(self.convention);
        signature.params.extend(self.params.flattened());
        match self.returns_in_memory {
            true => signature.params.push(AbiParam::new(self.policy.machine().pointer)),
            false => signature.returns.extend(self.returns.flattened()),
        }
        signature
    }

    /// The offset of each result in memory, and then the size of them all.
    fn offsets(&self) -> impl Iterator<Item = i32> {
        let sizes = self.declared.returns.iter().map(|result| result.value_type.bytes().next_multiple_of(16));
        sizes.chain([0]).scan(0, |end, size| Some(std::mem::replace(end, *end + size as i32)))
    }

    /// Rewrites the entry block, and returns the address of the memory for results if there is any.
    fn enter(&self, cursor: &mut FuncCursor) -> Option<Value> {
        let entry = cursor.func.layout.entry_block().expect("`check` refuses a function without blocks");
        let dfg = &mut cursor.func.dfg;
        let old = dfg.detach_block_params(entry).as_slice(&dfg.value_lists).to_vec();
        let params = self.signature().params;
        let flat: Vec<Value> =
            params.iter().map(|param| dfg.append_block_param(entry, param.value_type)).collect();
        cursor.goto_first_insertion_point(entry);
        for (old, new) in old.into_iter().zip(self.params.join_all(cursor, &flat)) {
            cursor.func.dfg.change_to_alias(old, new);
        }
        flat.last().copied().filter(|_| self.returns_in_memory)
    }

    fn leave(&self, cursor: &mut FuncCursor, inst: Inst, area: Option<Value>) {
        let mut results = cursor.func.dfg.inst_args(inst).to_vec();
        if let Some(area) = area {
            for (result, offset) in results.drain(..).zip(self.offsets()) {
                cursor.ins().store(MemFlagsData::trusted(), result, area, offset);
            }
        }
        let flat = self.returns.split_all(cursor, &results);
        set_variable_args(&mut cursor.func.dfg, inst, &flat);
    }

    fn call(&self, cursor: &mut FuncCursor, inst: Inst, own_area: Option<Value>) {
        if self.is_as_declared() {
            return;
        }
        // A tail call has its caller's convention and results, so they go where the caller's do.
        let is_tail_call = cursor.func.dfg.insts[inst].opcode().is_return();
        let area =
            if is_tail_call { own_area } else { self.returns_in_memory.then(|| self.new_area(cursor)) };
        let args = cursor.func.dfg.inst_variable_args(inst).to_vec();
        let mut flat = self.params.split_all(cursor, &args);
        flat.extend(area);
        set_variable_args(&mut cursor.func.dfg, inst, &flat);
        if cursor.func.dfg.insts[inst].exception_table().is_some() {
            self.land(cursor, inst, area);
        } else if !is_tail_call {
            let old = cursor.func.dfg.inst_results(inst).to_vec();
            cursor.func.dfg.make_inst_results(inst, INVALID);
            let flat = cursor.func.dfg.inst_results(inst).to_vec();
            cursor.goto_after_inst(inst);
            for (old, new) in old.into_iter().zip(self.results(cursor, &flat, area)) {
                cursor.func.dfg.change_to_alias(old, new);
            }
        }
    }

    fn new_area(&self, cursor: &mut FuncCursor) -> Value {
        let size = self.offsets().last().unwrap_or(0) as u32;
        let slot =
            cursor.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 4));
        cursor.ins().stack_addr(self.policy.machine().pointer, slot, 0)
    }

    /// Has a `try_call` return to a new block, which gathers its results for the block that it returned to.
    fn land(&self, cursor: &mut FuncCursor, inst: Inst, area: Option<Value>) {
        let dfg = &mut cursor.func.dfg;
        let (landing, returns) = (dfg.make_block(), self.signature().returns);
        let flat: Vec<Value> =
            returns.iter().map(|result| dfg.append_block_param(landing, result.value_type)).collect();
        let forwarded: Vec<BlockArg> = (0..flat.len() as u32).map(BlockArg::TryCallRet).collect();
        let to_landing = dfg.block_call(landing, &forwarded);
        let table = own_exception_table(dfg, inst).expect("a `try_call` has a table");
        let destination = std::mem::replace(dfg.exception_tables[table].normal_return_mut(), to_landing);
        let caller = cursor.current_block().expect("the cursor is at the call");
        cursor.func.layout.insert_block_after(landing, caller);
        cursor.goto_bottom(landing);
        let results = self.results(cursor, &flat, area);
        let lists = &cursor.func.dfg.value_lists;
        let resolve = |arg| match arg {
            BlockArg::TryCallRet(index) => results[index as usize].into(),
            _ => arg,
        };
        let (block, args) =
            (destination.block(lists), destination.args(lists).map(resolve).collect::<Vec<_>>());
        cursor.ins().jump(block, &args);
    }

    fn results(&self, cursor: &mut FuncCursor, flat: &[Value], area: Option<Value>) -> Vec<Value> {
        let Some(area) = area else { return self.returns.join_all(cursor, flat) };
        let places = self.declared.returns.iter().zip(self.offsets());
        places
            .map(|(result, at)| cursor.ins().load(result.value_type, MemFlagsData::trusted(), area, at))
            .collect()
    }
}

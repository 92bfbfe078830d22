//! Rewrites signatures, identically in caller and callee, so that a backend's own calling convention
//! passes values as C does.
//!
//! A target states its rules as a [`CAbi`]. `plan` and `parameters` decide what a signature becomes, and `values` writes
//! the code that converts to and from it. On the stock engine the rewrite is idempotent. [`variadic`] comes first, and
//! turns variadic calls into ordinary ones.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod c;
mod memory;
mod parameters;
mod plan;
mod values;
pub mod variadic;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{F16, I64, INVALID};
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, BlockArg, Function, Inst, InstBuilder, Signature, Value,
};
use cranelift_codegen::isa::CallConv;
use eyot_ir::calls::{own_exception_table, set_variable_args, signatures};
use eyot_ir::stock::StockPolicy;
use eyot_ir::working::instructions;
use eyot_ir::{Error, ErrorKind, Policy, Result};

pub use crate::c::{CAbi, Pairs};
use crate::memory::Writer;
pub use crate::parameters::{Parameters, Passed};
use crate::plan::Plan;

/// The target and engine that signatures are rewritten for.
#[derive(Clone, Copy)]
pub(crate) struct Abi<'a> {
    pub policy: &'a dyn Policy,
    /// `None` for an interpreter's bytecode, which has no C ABI.
    pub c: Option<&'a dyn CAbi>,
    /// The restrictions of Cranelift's backend, or `None` on the native engine.
    pub stock: Option<&'a dyn StockPolicy>,
}

/// Rewrites the structs, vectors and wide integers in the signatures of a function that a native backend will compile.
pub fn for_native(func: &mut Function, policy: &dyn Policy, c: &dyn CAbi) -> Result<()> {
    let is_plain = |param: &AbiParam| {
        matches!(param.purpose, ArgumentPurpose::Normal | ArgumentPurpose::VMContext)
            && !param.value_type.is_vector()
            && param.value_type.bits() <= 64
            && param.value_type != F16
    };
    let is_as_declared = |signature: &Signature| {
        signature.call_conv != CallConv::AppleAarch64
            && !(signature.call_conv == CallConv::SystemV && c.rewrites_plain_scalars())
            && signature.params.iter().chain(&signature.returns).all(is_plain)
    };
    if c.is_backends_own() || signatures(func).all(|(_, signature)| is_as_declared(signature)) {
        return Ok(());
    }
    rewrite(func, Abi { policy, c: Some(c), stock: None })
}

/// Rewrites the signatures that one of Cranelift's backends refuses, or does not pass as C does.
pub fn for_stock(func: &mut Function, policy: &dyn StockPolicy, c: Option<&dyn CAbi>) -> Result<()> {
    // The verifier requires a patchable call to use `preserve_all`, so that convention cannot be replaced.
    let is_replaced = policy.convention(CallConv::PreserveAll) != CallConv::PreserveAll;
    if let Some((name, _)) = func.dfg.ext_funcs.iter().find(|(_, callee)| callee.patchable && is_replaced) {
        let message = "a patchable call needs `preserve_all`, which Cranelift gets wrong on this target";
        return Err(Error::new(ErrorKind::Unsupported, message).at(name));
    }
    rewrite(func, Abi { policy, c, stock: Some(policy) })
}

/// A marker signature, which a function declares once its vector parameters have been reordered. The
/// signatures themselves do not show that, and reordering twice would be wrong. The marker has no other
/// meaning on a target that reorders.
fn mark_of_reordering() -> Signature {
    let context = AbiParam::special(I64, ArgumentPurpose::VMContext);
    Signature { params: Vec::new(), returns: vec![context], call_conv: CallConv::AppleAarch64 }
}

fn rewrite(func: &mut Function, abi: Abi) -> Result<()> {
    if abi.c.is_some_and(|c| !c.vector_register_order().is_empty())
        && func.dfg.signatures.values().any(|it| *it == mark_of_reordering())
    {
        return Ok(());
    }
    let plan = |(entity, signature)| Plan::new(abi, signature).map_err(|error| error.at(entity));
    let plans: Vec<Plan> = signatures(func).map(plan).collect::<Result<_>>()?;
    if plans.iter().all(|plan| plan.is_as_declared) {
        return Ok(());
    }
    let (own, callees) = (&plans[0], &plans[1..]);
    func.signature = own.signature.clone();
    for (signature, plan) in func.dfg.signatures.values_mut().zip(callees) {
        *signature = plan.signature.clone();
    }
    if plans.iter().any(|plan| plan.reorders_vectors) {
        func.import_signature(mark_of_reordering());
    }
    let is_exit = |inst| func.dfg.insts[inst].opcode().is_return();
    let sites: Vec<Inst> =
        instructions(func).filter(|&inst| is_exit(inst) || func.dfg.call_signature(inst).is_some()).collect();
    let mut writer = Writer::new(FuncCursor::new(func), abi);
    let own_area = writer.enter(own);
    for inst in sites {
        writer.cursor.goto_inst(inst);
        writer.cursor.use_srcloc(inst);
        match writer.cursor.func.dfg.call_signature(inst) {
            Some(callee) => writer.call(&callees[callee.as_u32() as usize], inst, own_area),
            None => writer.leave(own, inst, own_area),
        }
    }
    eyot_ir::labels::resolve_all_aliases(&mut func.dfg);
    Ok(())
}

impl Writer<'_> {
    /// Rewrites the entry block, and returns the address of the return area if there is one.
    fn enter(&mut self, plan: &Plan) -> Option<Value> {
        if plan.is_as_declared {
            return None;
        }
        let entry = self.cursor.func.layout.entry_block().expect("`check` refuses a function without blocks");
        let dfg = &mut self.cursor.func.dfg;
        let old = dfg.detach_block_params(entry).as_slice(&dfg.value_lists).to_vec();
        let params = plan.signature.params.iter();
        let carriers: Vec<Value> =
            params.map(|param| dfg.append_block_param(entry, param.value_type)).collect();
        self.cursor.goto_first_insertion_point(entry);
        for (old, new) in old.into_iter().zip(self.receive_all(&plan.params, &carriers)) {
            self.cursor.func.dfg.change_to_alias(old, new);
        }
        plan.area.as_ref().map(|area| carriers[area.parameter])
    }

    fn leave(&mut self, plan: &Plan, inst: Inst, address: Option<Value>) {
        let results = self.cursor.func.dfg.inst_args(inst).to_vec();
        if let Some((area, address)) = plan.area.as_ref().zip(address) {
            for (&result, &(_, offset)) in results.iter().zip(&area.results) {
                self.store(result, address, offset);
            }
        }
        let carriers = self.send_all(&plan.results, &results, &plan.signature.returns);
        set_variable_args(&mut self.cursor.func.dfg, inst, &carriers);
    }

    fn call(&mut self, plan: &Plan, inst: Inst, own_area: Option<Value>) {
        if plan.is_as_declared {
            return;
        }
        self.release_temporaries();
        let args = self.cursor.func.dfg.inst_variable_args(inst).to_vec();
        let mut carriers = self.send_all(&plan.params, &args, &plan.signature.params);
        let is_tail_call = self.cursor.func.dfg.insts[inst].opcode().is_return();
        let address = plan.area.as_ref().map(|area| {
            // A tail call has its caller's convention and results, so it reuses the caller's return area.
            let inherited = own_area.filter(|_| is_tail_call);
            carriers[area.parameter] =
                inherited.unwrap_or_else(|| self.aligned_temporary(area.bytes, area.alignment));
            carriers[area.parameter]
        });
        set_variable_args(&mut self.cursor.func.dfg, inst, &carriers);
        if is_tail_call || plan.returns_as_declared() {
            return;
        }
        if self.cursor.func.dfg.insts[inst].exception_table().is_some() {
            return self.land(plan, inst, address);
        }
        let dfg = &mut self.cursor.func.dfg;
        let old = dfg.inst_results(inst).to_vec();
        dfg.make_inst_results(inst, INVALID);
        let carriers = dfg.inst_results(inst).to_vec();
        self.cursor.goto_after_inst(inst);
        for (old, new) in old.into_iter().zip(self.results(plan, &carriers, address)) {
            self.cursor.func.dfg.change_to_alias(old, new);
        }
    }

    /// Splits the normal edge of a `try_call`. The new block rebuilds the declared results and jumps to
    /// the original successor.
    fn land(&mut self, plan: &Plan, inst: Inst, address: Option<Value>) {
        let dfg = &mut self.cursor.func.dfg;
        let (landing, returns) = (dfg.make_block(), plan.signature.returns.iter());
        let carriers: Vec<Value> =
            returns.map(|result| dfg.append_block_param(landing, result.value_type)).collect();
        let forwarded: Vec<BlockArg> = (0..carriers.len() as u32).map(BlockArg::TryCallRet).collect();
        let to_landing = dfg.block_call(landing, &forwarded);
        let table = own_exception_table(dfg, inst).expect("a `try_call` has a table");
        let destination = std::mem::replace(dfg.exception_tables[table].normal_return_mut(), to_landing);
        let caller = self.cursor.current_block().expect("the cursor is at the call");
        self.cursor.func.layout.insert_block_after(landing, caller);
        self.cursor.goto_bottom(landing);
        let results = self.results(plan, &carriers, address);
        let lists = &self.cursor.func.dfg.value_lists;
        let resolve = |arg| match arg {
            BlockArg::TryCallRet(index) => results[index as usize].into(),
            _ => arg,
        };
        let (block, args) =
            (destination.block(lists), destination.args(lists).map(resolve).collect::<Vec<_>>());
        self.cursor.ins().jump(block, &args);
    }

    fn results(&mut self, plan: &Plan, carriers: &[Value], address: Option<Value>) -> Vec<Value> {
        match plan.area.as_ref().zip(address) {
            Some((area, address)) => {
                area.results.iter().map(|&(ty, offset)| self.load(ty, address, offset)).collect()
            }
            None => self.receive_all(&plan.results, carriers),
        }
    }
}

//! Rewrites each variadic call as an ordinary call whose arguments land where a variadic C function looks for them.
//!
//! `marker` finds the calls. The target's [`CAbi`] then fills in their [`Arguments`], unless it uses a `buffer`. This
//! runs before the rewrite of signatures, which treats the new calls like any others.

mod arguments;
mod buffer;
mod marker;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{F16, F32, F64, I8, I16, I32};
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, DataFlowGraph, ExceptionTableData, ExtFuncData, Function, Inst, InstBuilder,
    InstructionData, SigRef, Signature, Value,
};
use eyot_ir::calls::set_variable_args;
use eyot_ir::stock::StockPolicy;
use eyot_ir::{Error, ErrorKind, Policy, Result};

pub use self::arguments::Arguments;
pub use self::buffer::{buffered_callees, with_buffer};
use self::marker::Site;
pub use self::marker::{MARKER, check_unnamed, import_marker};
use crate::memory::Writer;
use crate::plan::{Convention, check_addresses};
use crate::{Abi, CAbi};

/// The rewritten calls that must still tell their callee [how many vector registers](CAbi::counts_vector_registers) they
/// use. Each has a signature of its own, by which it is found after other passes.
#[derive(Default)]
pub struct Uncounted(Vec<SigRef>);

impl Uncounted {
    pub fn calls(&self, func: &Function) -> Vec<Inst> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let is_listed = |signature| self.0.binary_search(&signature).is_ok();
        let all = eyot_ir::working::instructions(func);
        all.filter(|&inst| func.dfg.call_signature(inst).is_some_and(is_listed)).collect()
    }

    /// Marks the calls as variadic again, with every argument named, so that whichever engine compiles them counts.
    pub fn mark_again(&self, func: &mut Function) {
        for call in self.calls(func) {
            let marker = import_marker(&mut func.dfg, Vec::new());
            FuncCursor::new(func).at_inst(call).ins().call(marker, &[]);
        }
    }
}

/// Rewrites the variadic calls of a function that a native backend will compile.
pub fn for_native(func: &mut Function, policy: &dyn Policy, c: Option<&dyn CAbi>) -> Result<Uncounted> {
    rewrite(func, Abi { policy, c, stock: None })
}

/// Rewrites the variadic calls of a function that one of Cranelift's backends will compile.
pub fn for_stock(func: &mut Function, policy: &dyn StockPolicy, c: Option<&dyn CAbi>) -> Result<Uncounted> {
    rewrite(func, Abi { policy, c, stock: Some(policy) })
}

fn rewrite(func: &mut Function, abi: Abi) -> Result<Uncounted> {
    let (sites, mut uncounted) = (marker::sites(func)?, Uncounted::default());
    if sites.is_empty() {
        return Ok(uncounted);
    }
    let pointer = abi.policy.machine().pointer;
    let buffered =
        abi.c.is_some_and(CAbi::has_argument_buffer).then(|| buffer::callees(func, &sites, pointer));
    let mut writer = Writer::new(FuncCursor::new(func), abi);
    for site in &sites {
        let signatures = &writer.cursor.func.dfg.signatures;
        check_addresses(abi, &signatures[site.unnamed]).map_err(|error| error.at(site.marker))?;
        let named = signatures[site.named].clone();
        let convention = Convention { abi, call_conv: named.call_conv };
        let c = convention.c().ok_or_else(|| no_c_convention(convention).at(site.call))?;
        let signature = writer.variadic_call(site, convention, c, named).map_err(|it| it.at(site.call))?;
        uncounted.0.extend(c.counts_vector_registers().then_some(signature));
    }
    if let Some(callees) = buffered {
        buffer::redeclare(func, &callees, pointer)?;
    }
    marker::retire(func);
    eyot_ir::labels::resolve_all_aliases(&mut func.dfg);
    Ok(uncounted)
}

fn no_c_convention(Convention { abi, call_conv }: Convention) -> Error {
    let message = match abi.c {
        Some(_) => format!("a variadic call needs the target's C convention, and `{call_conv}` is not that"),
        None => "this target has no C ABI, and so no variadic calls".to_owned(),
    };
    Error::new(ErrorKind::Unsupported, message)
}

impl Writer<'_> {
    /// Moves the marker's arguments to the call, and returns the call's new signature.
    fn variadic_call(
        &mut self,
        &Site { marker, call, unnamed, .. }: &Site,
        convention: Convention,
        c: &dyn CAbi,
        named: Signature,
    ) -> Result<SigRef> {
        let func = &mut self.cursor.func;
        let given = func.dfg.signatures[unnamed].params.iter().copied();
        let given: Vec<(AbiParam, Value)> = given.zip(func.dfg.inst_args(marker).iter().copied()).collect();
        let mut args = func.dfg.inst_variable_args(call).to_vec();
        func.layout.remove_inst(marker);
        self.cursor.goto_inst(call);
        self.cursor.use_srcloc(call);
        let promotes_f16 = c.promotes_f16(named.call_conv);
        let (params, values): (Vec<AbiParam>, Vec<Value>) =
            given.into_iter().map(|(param, value)| self.promoted(param, value, promotes_f16)).unzip();

        if c.has_argument_buffer() {
            args.push(self.fill_buffer(&params, &values));
            let dfg = &mut self.cursor.func.dfg;
            set_variable_args(dfg, call, &args);
            return Ok(set_signature(dfg, call, with_buffer(&named, self.machine.pointer)));
        }
        let plan = Arguments::plan(convention, c, &named, &params)?;
        args.extend(values);
        let dfg = &mut self.cursor.func.dfg;
        set_variable_args(dfg, call, &args);
        let signature = set_signature(dfg, call, plan.signature.clone());
        self.call(&plan, call, None);
        Ok(signature)
    }

    /// C's default argument promotions. An `i32` without an extension is an `int`.
    fn promoted(&mut self, param: AbiParam, value: Value, promotes_f16: bool) -> (AbiParam, Value) {
        let (int, ins) = (AbiParam::new(I32).sext(), self.cursor.ins());
        match (param.value_type, param.extension) {
            (I8 | I16, ArgumentExtension::Uext) => (int, ins.uextend(I32, value)),
            (I8 | I16, _) => (int, ins.sextend(I32, value)),
            _ if param == AbiParam::new(I32) => (int, value),
            (ty, _) if ty == F32 || (ty == F16 && promotes_f16) => {
                (AbiParam::new(F64), ins.fpromote(F64, value))
            }
            _ => (param, value),
        }
    }
}

/// Gives one call a new signature, which no other call shares.
fn set_signature(dfg: &mut DataFlowGraph, call: Inst, signature: Signature) -> SigRef {
    use InstructionData::{Call, CallIndirect, TryCall, TryCallIndirect};
    let signature = dfg.signatures.push(signature);
    match &mut dfg.insts[call] {
        Call { func_ref, .. } | TryCall { func_ref, .. } => {
            *func_ref = dfg.ext_funcs.push(ExtFuncData { signature, ..dfg.ext_funcs[*func_ref].clone() })
        }
        CallIndirect { sig_ref, .. } => *sig_ref = signature,
        _ => {}
    }
    if let TryCall { exception, .. } | TryCallIndirect { exception, .. } = &mut dfg.insts[call] {
        let old = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
        *exception =
            dfg.exception_tables.push(ExceptionTableData::new(signature, *old.normal_return(), old.items()));
    }
    signature
}

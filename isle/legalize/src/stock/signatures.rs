//! Rewrites the signatures that one of Cranelift's backends refuses, or does not pass as C does.

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::CallConv;
use eyot_ir::stock::StockPolicy;
use eyot_ir::{Error, ErrorKind, Result};

use crate::conventions::{Abi, rewrite};

pub(super) fn adapt(func: &mut Function, policy: &dyn StockPolicy) -> Result<()> {
    // The verifier wants `preserve_all` of a patchable call, and what it calls may no longer keep to that.
    let is_replaced = policy.convention(CallConv::PreserveAll) != CallConv::PreserveAll;
    if let Some((name, _)) = func.dfg.ext_funcs.iter().find(|(_, callee)| callee.patchable && is_replaced) {
        let message = "a patchable call needs `preserve_all`, which Cranelift gets wrong on this target";
        return Err(Error::new(ErrorKind::Unsupported, message).at(name));
    }
    rewrite(func, Abi { policy, platform: policy.platform(), stock: Some(policy) })
}

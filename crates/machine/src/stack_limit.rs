//! A function's `stack_limit`, as steps that a prologue can take with one register.

use cranelift_codegen::ir::{ArgumentPurpose, Function, GlobalValue, GlobalValueData};
use eyot_ir::policy::pieces;
use eyot_ir::{Error, ErrorKind, Policy, Result};

use crate::abi::{Passing, Place};
use crate::layout::Needs;

/// How to compute the stack limit from `vmctx`, which is at `context`. Each step adds an offset, and then loads if its
/// flag is set.
#[derive(Clone)]
pub struct StackLimit<Context = Place> {
    pub context: Context,
    pub steps: Vec<(i32, bool)>,
}

fn refusal(limit: GlobalValue) -> Error {
    let message = "a stack limit must be `vmctx`, or loads and 32-bit offsets from it";
    Error::new(ErrorKind::Unsupported, message).at(limit)
}

impl StackLimit {
    pub fn of(Needs { func, assignment, .. }: &Needs, policy: &dyn Policy) -> Result<Option<Self>> {
        let Some(limit) = func.stack_limit else { return Ok(None) };
        let StackLimit { context, steps } = StackLimit::from_parameter(func, limit, policy)?;
        match assignment.parameters[context] {
            Passing::Direct { place, .. } => Ok(Some(Self { context: place, steps })),
            _ => Err(refusal(limit)),
        }
    }
}

impl StackLimit<usize> {
    /// The context is given as the index of a parameter of the entry block.
    pub fn from_parameter(func: &Function, limit: GlobalValue, policy: &dyn Policy) -> Result<Self> {
        let refused = || refusal(limit);
        let (mut value, mut steps) = (limit, Vec::new());
        while func.global_values[value] != GlobalValueData::VMContext {
            let (base, step) = match func.global_values[value] {
                _ if steps.len() == func.global_values.len() => return Err(refused()),
                GlobalValueData::Load { base, offset, .. } => (base, (offset.into(), true)),
                GlobalValueData::IAddImm { base, offset, .. } => {
                    (base, (offset.bits().try_into().map_err(|_| refused())?, false))
                }
                _ => return Err(refused()),
            };
            value = base;
            steps.push(step);
        }
        steps.reverse();
        let declared = func.signature.special_param_index(ArgumentPurpose::VMContext).ok_or_else(refused)?;
        let before = func.signature.params[..declared].iter();
        Ok(Self { context: before.map(|other| pieces(policy, other.value_type).len()).sum(), steps })
    }
}

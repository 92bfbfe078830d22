//! Rewrites CLIF into the operations that a target supports. `eyot-opt` orders and runs these passes.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod check;
mod decide;
mod nans;
mod rewriter;
mod steps;
mod tables;

use cranelift_codegen::Context;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, Opcode};
use eyot_ir::calls::declared_types;
use eyot_ir::working::instructions;
use eyot_ir::{Policy, Result};

pub use crate::check::{MAX_INSTRUCTIONS, check, check_size};
use crate::decide::Decider;
pub use crate::decide::Query;
use crate::rewriter::{Pass, Rewriter, Signatures};
pub use crate::steps::Step;
use crate::tables::Portable;
pub use crate::tables::{Extras, Minimal};

/// The symbol of the spin lock for atomic accesses that a target has no instruction for. The lock is a zero-initialized
/// 32-bit word, which whoever links the code must define as a weak symbol.
pub const ATOMIC_LOCK: &str = "eyot_atomic_lock";

/// Sparse legalization applies if at most one instruction in this many is illegal.
const SPARSE: usize = 8;

/// Whether the target has every type and operation in `func`.
pub fn is_legal(func: &Function, policy: &dyn Policy) -> bool {
    Decider::new(policy).is_legal_function(func)
}

/// The passes that apply the rewrite rules to the function in `context`.
pub struct Legalizer<'a> {
    pub context: &'a mut Context,
    pub policy: &'a dyn Policy,
    /// Where to record each decision, if anywhere.
    pub steps: Option<&'a mut Vec<Step>>,
}

/// The follow-up work that [`Legalizer::legalize_sparsely`] needs.
#[derive(Default)]
pub struct Outcome {
    pub has_illegal_views: bool,
    /// Whether GVN and LICM could improve the new instructions.
    pub has_redundancy: bool,
}

impl Legalizer<'_> {
    /// Recognizes vector idioms. The dominator tree must be valid, and the function must have no aliases. Returns the
    /// number of candidate instructions, each of which may have left dead code.
    pub fn raise(self, canonical_nans: bool) -> Result<usize> {
        use Opcode::{Band, Bitcast, Bnot, Bor, Bxor, Fdemote, Fpromote, Insertlane, Splat, Swizzle};
        let Context { func, domtree, .. } = self.context;
        let may_raise = |&inst: &Inst| match func.dfg.insts[inst].opcode() {
            Insertlane | Splat | Swizzle | Fdemote | Fpromote => true,
            Bitcast | Band | Bor | Bxor | Bnot => {
                func.dfg.inst_results(inst).iter().any(|&result| func.dfg.value_type(result).is_vector())
            }
            _ => false,
        };
        let is_placed = |&inst: &Inst| func.layout.inst_block(inst).is_some();
        let chosen: Vec<Inst> =
            (0..func.dfg.num_insts()).map(Inst::new).filter(may_raise).filter(is_placed).collect();
        if !chosen.is_empty() {
            Rewriter::new(func, self.policy, Pass::Raise { canonical_nans }, None)
                .only(&chosen)
                .run(domtree)?;
        }
        Ok(chosen.len())
    }

    /// Canonicalizes the NaN result of each float operation, for `enable_nan_canonicalization`.
    pub fn canonicalize_nans(mut self) -> Result<()> {
        self.rewrite(self.policy, Pass::CanonicalizeNans).map(drop)
    }

    /// On a target whose default NaN is not CLIF's canonical NaN, canonicalizes values where their bits are observable.
    /// If that changes the function, returns the index of the first new instruction.
    pub fn settle_nans(self) -> Result<Option<usize>> {
        nans::settle(self.context, self.policy)
    }

    /// Legalizes everything but views, and returns whether any illegal views remain. Unless `keeps_signatures` is set,
    /// the signatures list the pieces of each type that the target does not hold in a register.
    pub fn legalize(mut self, keeps_signatures: bool) -> Result<bool> {
        let declared = keeps_signatures.then(|| Signatures::of(&self.context.func));
        let has_illegal_views = self.rewrite(self.policy, Pass::Legalize)?;
        if let Some(declared) = declared {
            declared.restore(&mut self.context.func);
        }
        Ok(has_illegal_views)
    }

    /// Rewrites only the illegal instructions and their users, if they are few and the target holds all the function's
    /// types. Otherwise it does nothing and returns `None`. The dominator tree must be valid, and the function must
    /// have no aliases.
    pub fn legalize_sparsely(self) -> Result<Option<Outcome>> {
        let Context { func, domtree, .. } = self.context;
        // Recording steps needs the full pass, since the record lists the legal instructions too.
        let Some(illegal) = few_illegal_instructions(func, self.policy).filter(|_| self.steps.is_none())
        else {
            return Ok(None);
        };
        if illegal.is_empty() {
            return Ok(Some(Outcome::default()));
        }
        let first_new = func.dfg.num_insts();
        let are_narrow_accesses = illegal.iter().all(|&inst| is_narrow_access(func.dfg.insts[inst].opcode()));
        let has_illegal_views =
            Rewriter::new(func, self.policy, Pass::Legalize, None).only(&illegal).run(domtree)?;
        // Each narrow access becomes a plain access and a conversion, which leaves nothing for GVN or LICM.
        if are_narrow_accesses && func.dfg.num_insts() <= first_new + 2 * illegal.len() {
            return Ok(Some(Outcome::default()));
        }
        Ok(Some(Outcome { has_illegal_views, has_redundancy: true }))
    }

    /// Legalizes the `subvector`s, `vconcat`s and `bitcast`s that did not cancel.
    pub fn legalize_views(mut self) -> Result<()> {
        self.rewrite(self.policy, Pass::Finish).map(drop)
    }

    /// Rewrites the working IR's own operations as plain CLIF, and joins the pieces of parameters and results.
    pub fn spell_as_clif(mut self) -> Result<()> {
        let policy = self.policy;
        self.rewrite(&Portable(policy.machine()), Pass::Reassemble(policy)).map(drop)
    }

    fn rewrite(&mut self, policy: &dyn Policy, pass: Pass) -> Result<bool> {
        self.context.flowgraph();
        let Context { func, domtree, .. } = &mut *self.context;
        Rewriter::new(func, policy, pass, self.steps.as_deref_mut()).run(domtree)
    }
}

fn few_illegal_instructions(func: &Function, policy: &dyn Policy) -> Option<Vec<Inst>> {
    let target = Decider::new(policy);
    let holds_all = |&inst: &Inst| {
        let mut values = func.dfg.inst_args(inst).iter().chain(func.dfg.inst_results(inst));
        values.all(|&value| target.holds(func.dfg.value_type(value)))
    };
    if !declared_types(func).all(|ty| target.holds(ty)) {
        return None;
    }
    let illegal: Vec<Inst> = target.illegal_instructions(func).collect();
    let are_few = instructions(func).take(SPARSE * illegal.len()).count() == SPARSE * illegal.len();
    (are_few && illegal.iter().all(holds_all)).then_some(illegal)
}

fn is_narrow_access(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Uload8 | Sload8 | Uload16 | Sload16 | Uload32 | Sload32 | Istore8 | Istore16 | Istore32)
}

//! Rewrites CLIF into the operations that a target has.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod aliasing;
mod calls;
mod check;
mod conventions;
mod decide;
mod detours;
mod nans;
mod nesting;
mod rewriter;
mod shield;
mod steps;
mod stock;
mod strides;
mod tables;
mod tidy;

use std::mem;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{Flags, OptLevel};
use cranelift_codegen::{CodegenError, Context};
use eyot_ir::working::instructions;
use eyot_ir::{Error, ErrorKind, Policy, Result};

pub use crate::check::{MAX_INSTRUCTIONS, check, signatures};
pub use crate::conventions::pass_as_c_does;
use crate::decide::Decider;
use crate::rewriter::{Pass, Rewriter, Signatures};
pub use crate::steps::Step;
use crate::tables::Portable;
pub use crate::tables::{Extras, Minimal};

/// The 32-bit word, zero at first, that guards the atomic accesses which a target has no instruction for.
/// Whoever links legalized code defines it as a weak symbol.
pub const ATOMIC_LOCK: &str = "eyot_atomic_lock";

/// A function with at most one illegal instruction in this many is rewritten only there.
const FEW: usize = 8;

/// The legalizing pipelines, and the memory that they reuse from one function to the next.
///
/// Each takes a function that has passed Cranelift's verifier and [`check`].
pub struct Legalizer {
    /// Holds the function while it is worked on, with its analyses.
    context: Context,
    steps: Option<Vec<Step>>,
}

impl Default for Legalizer {
    fn default() -> Self {
        Self { context: Context::new(), steps: None }
    }
}

impl Legalizer {
    /// Optimizes and legalizes `func`, leaving the working IR that a native backend selects from.
    ///
    /// `stand_in` runs Cranelift's optimizer. It has `flags`, but with the verifier and NaN canonicalization off.
    pub fn for_selection(
        &mut self,
        func: &mut Function,
        policy: &dyn Policy,
        flags: &Flags,
        stand_in: &dyn TargetIsa,
    ) -> Result<()> {
        self.holding(func, |this| {
            this.optimize(policy, flags, stand_in)?;
            nans::settle(&mut this.context, policy, flags)?;
            match this.few_illegal_instructions(policy).filter(|_| this.steps.is_none()) {
                Some(illegal) => this.legalize_only(&illegal, policy, flags),
                None => this.legalize_for_native(policy, flags),
            }
        })
    }

    /// Has the loops of a function from [`for_selection`](Self::for_selection) step through memory by indices, which
    /// the target's 64-bit addresses can shift by up to `max_shift`.
    pub fn reduce_strides(&mut self, func: &mut Function, max_shift: u32) {
        self.holding(func, |this| strides::reduce(&mut this.context, max_shift));
    }

    /// As [`for_selection`](Self::for_selection), but spells the result out as plain CLIF.
    pub fn to_portable_clif(
        &mut self,
        func: &mut Function,
        policy: &dyn Policy,
        flags: &Flags,
        stand_in: &dyn TargetIsa,
    ) -> Result<()> {
        self.holding(func, |this| {
            this.optimize(policy, flags, stand_in)?;
            if this.steps.is_some() || !Decider::new(policy).is_legal_function(&this.context.func) {
                this.legalize_for_native(policy, flags)?;
            }
            this.rewrite(&Portable(policy.machine()), Pass::Reassemble(policy))?;
            this.tidy(None)
        })
    }

    /// Keeps each decision from now on, for [`take_steps`](Self::take_steps).
    pub fn record_steps(&mut self) {
        self.steps = Some(Vec::new());
    }

    /// The decisions since [`record_steps`](Self::record_steps), which this ends.
    pub fn take_steps(&mut self) -> Vec<Step> {
        self.steps.take().unwrap_or_default()
    }

    fn holding<T>(&mut self, func: &mut Function, work: impl FnOnce(&mut Self) -> T) -> T {
        mem::swap(func, &mut self.context.func);
        let result = work(self);
        mem::swap(func, &mut self.context.func);
        result
    }

    /// The steps of `Context::optimize`, with raising in their midst, where it needs no analyses of its own. It leaves the
    /// control-flow graph and the dominator tree up to date.
    fn optimize(&mut self, policy: &dyn Policy, flags: &Flags, stand_in: &dyn TargetIsa) -> Result<()> {
        detours::bypass(&mut self.context.func);
        self.context.flowgraph();
        self.context.eliminate_unreachable_code(stand_in).map_err(optimizer_failed)?;
        self.context.remove_constant_phis(stand_in).map_err(optimizer_failed)?;
        self.context.func.dfg.resolve_all_aliases();
        let raised = self.raise(policy, flags)?;
        let optimizes = flags.opt_level() != OptLevel::None
            && !(nesting::may_be_too_deep(&self.context.func)
                && nesting::too_deep(&mut self.context).is_some());
        // The optimizer drops dead code too, but works on it first.
        if raised > 0 && (!optimizes || FEW * FEW * raised > self.context.func.dfg.num_insts()) {
            tidy::remove_dead_code(&mut self.context.func);
        }
        if optimizes {
            let guards = aliasing::guard(&mut self.context.func)?;
            let hidden = shield::hide(&mut self.context.func, raised == 0);
            self.context.egraph_pass(stand_in, &mut ControlPlane::default()).map_err(optimizer_failed)?;
            hidden.reveal(&mut self.context.func);
            guards.remove(&mut self.context.func);
        }
        if flags.enable_nan_canonicalization() {
            self.rewrite(policy, Pass::CanonicalizeNans)?;
            self.context.flowgraph();
        }
        Ok(())
    }

    /// Takes a function with no aliases and with its dominator tree. Returns how many instructions it tried, each of
    /// which may have left dead code.
    fn raise(&mut self, policy: &dyn Policy, flags: &Flags) -> Result<usize> {
        use Opcode::{Fdemote, Fpromote, Insertlane, Splat, Swizzle};
        let Context { func, domtree, .. } = &mut self.context;
        let may_raise = |&inst: &Inst| {
            matches!(func.dfg.insts[inst].opcode(), Insertlane | Splat | Swizzle | Fdemote | Fpromote)
        };
        let is_placed = |&inst: &Inst| func.layout.inst_block(inst).is_some();
        let chosen: Vec<Inst> =
            (0..func.dfg.num_insts()).map(Inst::new).filter(may_raise).filter(is_placed).collect();
        if !chosen.is_empty() {
            let pass = Pass::Raise { canonical_nans: flags.enable_nan_canonicalization() };
            Rewriter::new(func, policy, pass, None).only(&chosen).run(domtree)?;
        }
        Ok(chosen.len())
    }

    /// The instructions that need rewriting, if they are few and the target holds all the function's types.
    fn few_illegal_instructions(&self, policy: &dyn Policy) -> Option<Vec<Inst>> {
        let (func, target) = (&self.context.func, Decider::new(policy));
        let holds_all = |&inst: &Inst| {
            let mut values = func.dfg.inst_args(inst).iter().chain(func.dfg.inst_results(inst));
            values.all(|&value| target.holds(func.dfg.value_type(value)))
        };
        if !check::declared_types(func).all(|ty| target.holds(ty)) {
            return None;
        }
        let illegal: Vec<Inst> = target.illegal_instructions(func).collect();
        let are_few = instructions(func).take(FEW * illegal.len()).count() == FEW * illegal.len();
        (are_few && illegal.iter().all(holds_all)).then_some(illegal)
    }

    fn legalize_only(&mut self, illegal: &[Inst], policy: &dyn Policy, flags: &Flags) -> Result<()> {
        if illegal.is_empty() {
            return Ok(());
        }
        let Context { func, domtree, .. } = &mut self.context;
        let (first_new, block_count) = (func.dfg.num_insts(), func.dfg.num_blocks());
        let are_narrow_accesses = illegal.iter().all(|&inst| is_narrow_access(func.dfg.insts[inst].opcode()));
        let left_views = Rewriter::new(func, policy, Pass::Legalize, None).only(illegal).run(domtree)?;
        // Each of those becomes an access and a conversion, which leaves nothing to merge or to hoist.
        if are_narrow_accesses && func.dfg.num_insts() <= first_new + 2 * illegal.len() {
            return check::legalized_size(func);
        }
        self.finish(left_views, policy)?;
        if self.context.func.dfg.num_blocks() > block_count {
            self.context.flowgraph();
        }
        // Few values have died, and selection passes over those.
        tidy::merge_and_hoist(&mut self.context, first_new, flags.enable_licm().then_some(first_new));
        check::legalized_size(&self.context.func)
    }

    /// A native backend goes by the signatures as they were declared.
    fn legalize_for_native(&mut self, policy: &dyn Policy, flags: &Flags) -> Result<()> {
        let declared = Signatures::of(&self.context.func);
        self.legalize(policy, flags)?;
        declared.restore(&mut self.context.func);
        Ok(())
    }

    fn legalize(&mut self, policy: &dyn Policy, flags: &Flags) -> Result<()> {
        let first_new = self.context.func.dfg.num_insts();
        let left_views = self.rewrite(policy, Pass::Legalize)?;
        self.finish(left_views, policy)?;
        self.tidy(flags.enable_licm().then_some(first_new))
    }

    fn finish(&mut self, left_views: bool, policy: &dyn Policy) -> Result<()> {
        if left_views {
            tidy::remove_dead_code(&mut self.context.func);
            self.rewrite(policy, Pass::Finish)?;
        }
        Ok(())
    }

    /// Returns whether the pass left views that the target does not have.
    fn rewrite(&mut self, policy: &dyn Policy, pass: Pass) -> Result<bool> {
        self.context.flowgraph();
        let Context { func, domtree, .. } = &mut self.context;
        Rewriter::new(func, policy, pass, self.steps.as_mut()).run(domtree)
    }

    fn tidy(&mut self, hoist_from: Option<usize>) -> Result<()> {
        tidy::remove_dead_code(&mut self.context.func);
        self.context.flowgraph();
        tidy::merge_and_hoist(&mut self.context, 0, hoist_from);
        check::legalized_size(&self.context.func)
    }
}

fn is_narrow_access(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Uload8 | Sload8 | Uload16 | Sload16 | Uload32 | Sload32 | Istore8 | Istore16 | Istore32)
}

fn optimizer_failed(error: CodegenError) -> Error {
    Error::new(ErrorKind::Internal, format!("Cranelift's optimizer failed: {error}"))
}

//! Rewrites CLIF into the operations that a target has.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod calls;
mod check;
mod decide;
mod rewriter;
mod shield;
mod steps;
mod stock;
mod strides;
mod tables;
mod tidy;

use std::mem;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{Flags, OptLevel};
use cranelift_codegen::{CodegenError, Context};
use eyot_ir::{Error, ErrorKind, Policy, Result};

pub use crate::check::{MAX_INSTRUCTIONS, check, signatures};
use crate::decide::Decider;
use crate::rewriter::{Pass, Rewriter, Signatures};
pub use crate::steps::Step;
use crate::tables::Portable;
pub use crate::tables::{Extras, Minimal};

/// The 32-bit word, zero at first, that guards the atomic accesses which a target has no instruction for.
/// Whoever links legalized code defines it as a weak symbol.
pub const ATOMIC_LOCK: &str = "eyot_atomic_lock";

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
            let declared = Signatures::of(&this.context.func);
            this.optimize_and_legalize(policy, flags, stand_in)?;
            declared.restore(&mut this.context.func);
            Ok(())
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
            let declared = Signatures::of(&this.context.func);
            this.optimize_and_legalize(policy, flags, stand_in)?;
            declared.restore(&mut this.context.func);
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

    fn optimize_and_legalize(
        &mut self,
        policy: &dyn Policy,
        flags: &Flags,
        stand_in: &dyn TargetIsa,
    ) -> Result<()> {
        self.raise(policy, flags)?;
        let hidden = (flags.opt_level() != OptLevel::None).then(|| shield::hide(&mut self.context.func));
        self.context.optimize(stand_in, &mut ControlPlane::default()).map_err(optimizer_failed)?;
        if let Some(hidden) = hidden {
            hidden.reveal(&mut self.context.func);
        }
        if flags.enable_nan_canonicalization() {
            self.rewrite(policy, Pass::CanonicalizeNans)?;
        }
        if self.steps.is_some() || !Decider::new(policy).is_legal_function(&self.context.func) {
            self.legalize(policy, flags)?;
        }
        Ok(())
    }

    fn raise(&mut self, policy: &dyn Policy, flags: &Flags) -> Result<()> {
        use Opcode::{Fdemote, Fpromote, Insertlane, Splat, Swizzle};
        let func = &self.context.func;
        let may_raise =
            |inst| matches!(func.dfg.insts[inst].opcode(), Insertlane | Splat | Swizzle | Fdemote | Fpromote);
        if tidy::instructions(func).any(may_raise) {
            self.rewrite(policy, Pass::Raise { canonical_nans: flags.enable_nan_canonicalization() })?;
            tidy::remove_dead_code(&mut self.context.func);
        }
        Ok(())
    }

    fn legalize(&mut self, policy: &dyn Policy, flags: &Flags) -> Result<()> {
        let first_new = self.context.func.dfg.num_insts();
        if self.rewrite(policy, Pass::Legalize)? {
            tidy::remove_dead_code(&mut self.context.func);
            self.rewrite(policy, Pass::Finish)?;
        }
        self.tidy(flags.enable_licm().then_some(first_new))
    }

    /// Returns whether the pass left views that the target does not have.
    fn rewrite(&mut self, policy: &dyn Policy, pass: Pass) -> Result<bool> {
        self.context.flowgraph();
        let Context { func, domtree, .. } = &mut self.context;
        Rewriter::new(func, policy, pass, self.steps.as_mut()).run(domtree)
    }

    fn tidy(&mut self, hoist_from: Option<usize>) -> Result<()> {
        tidy::run(&mut self.context, hoist_from);
        check::legalized_size(&self.context.func)
    }
}

fn optimizer_failed(error: CodegenError) -> Error {
    Error::new(ErrorKind::Internal, format!("Cranelift's optimizer failed: {error}"))
}

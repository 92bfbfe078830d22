//! Takes a function from CLIF to what a backend compiles. `passes.rs` lists the passes in their order.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod cranelift;
mod dead_code;
pub mod dynamic;
mod flow;
mod forwarding;
mod hoisting;
mod idioms;
mod induction;
mod labels;
mod passes;
mod schedule;
mod state;
mod strength_reduction;
mod value_numbering;
mod wide_parameters;

use std::mem;

use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::Flags;
use eyot_ir::stock::StockPolicy;
use eyot_ir::tuning::Tuning;
use eyot_ir::{Policy, Result};
use eyot_legalize::Step;

use crate::passes::Pass;
use crate::state::{Engine, State};

/// What the passes know of a native target.
pub struct NativeTarget<'a> {
    pub policy: &'a dyn Policy,
    pub flags: &'a Flags,
    /// The ISA that Cranelift's optimizer is shown. It has `flags`, with the verifier and NaN canonicalization off.
    pub stand_in: &'a dyn TargetIsa,
    /// `None` skips the passes that suit only a CPU.
    pub tuning: Option<Tuning>,
}

/// Runs the pass lists, and keeps its allocations from one function to the next.
///
/// Each method takes a function that has passed Cranelift's verifier, [`dynamic::fix`] and [`eyot_legalize::check`].
pub struct Pipeline {
    context: Context,
    steps: Option<Vec<Step>>,
    verifies: bool,
}

impl Pipeline {
    /// With `verifies`, the working IR's verifier runs after each pass, and a fault that it finds is an internal error.
    pub fn new(verifies: bool) -> Self {
        Self { context: Context::new(), steps: None, verifies }
    }

    /// Optimizes and legalizes `func`, leaving the working IR that a native backend selects from.
    pub fn for_selection(&mut self, func: &mut Function, target: &NativeTarget) -> Result<()> {
        self.run(func, target.policy, target.flags, Engine::Native(target), passes::FOR_SELECTION)
    }

    /// As [`for_selection`](Self::for_selection), but spells the result out as plain CLIF.
    pub fn to_portable_clif(&mut self, func: &mut Function, target: &NativeTarget) -> Result<()> {
        self.run(func, target.policy, target.flags, Engine::Native(target), passes::TO_PORTABLE_CLIF)
    }

    /// Rewrites `func` into plain CLIF that Cranelift's own pipeline compiles correctly, and changes nothing if it is that
    /// already. A type that the backend cannot hold appears in signatures as its pieces.
    pub fn for_stock(&mut self, func: &mut Function, policy: &dyn StockPolicy, flags: &Flags) -> Result<()> {
        if self.steps.is_some() || !eyot_legalize::is_legal(func, policy) {
            self.run(func, policy, flags, Engine::Stock(policy), passes::LEGALIZE_FOR_STOCK)?;
        }
        self.run(func, policy, flags, Engine::Stock(policy), passes::SHIELD_FOR_STOCK)
    }

    /// Records each of the legalizer's decisions from now on, for [`take_steps`](Self::take_steps).
    pub fn record_steps(&mut self) {
        self.steps = Some(Vec::new());
    }

    /// Ends the recording, and returns the decisions.
    pub fn take_steps(&mut self) -> Vec<Step> {
        self.steps.take().unwrap_or_default()
    }

    fn run(
        &mut self,
        func: &mut Function,
        policy: &dyn Policy,
        flags: &Flags,
        engine: Engine,
        passes: &[Pass],
    ) -> Result<()> {
        mem::swap(func, &mut self.context.func);
        let mut state = State::new(&mut self.context, policy, flags, engine, self.steps.as_mut());
        let result = passes.iter().try_for_each(|pass| {
            let has_run = (pass.run)(&mut state)?;
            if has_run && self.verifies { state.verify(pass.name) } else { Ok(()) }
        });
        mem::swap(func, &mut self.context.func);
        result
    }
}

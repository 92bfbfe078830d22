//! The function in the pipeline, and what each pass leaves for later ones.

use cranelift_codegen::Context;
use cranelift_codegen::settings::Flags;
use eyot_ir::stock::StockPolicy;
use eyot_ir::tuning::Tuning;
use eyot_ir::{Error, ErrorKind, Policy, Result, verify};
use eyot_legalize::{Legalizer, Step};

use crate::NativeTarget;
use crate::labels::{Assignments, Positions};
use crate::schedule::SourceOrder;

#[derive(Clone, Copy)]
pub(crate) enum Engine<'a> {
    Native(&'a NativeTarget<'a>),
    Stock(&'a dyn StockPolicy),
}

/// The instructions that await value numbering.
pub(crate) struct Unnumbered {
    /// Instructions from this number on may merge with earlier ones.
    pub merge_from: usize,
    /// Instructions from this number on may be hoisted.
    pub hoist_from: Option<usize>,
    /// The control-flow graph is up to date unless the function has more blocks than this.
    pub analyzed_blocks: usize,
}

pub(crate) struct State<'a> {
    pub context: &'a mut Context,
    pub policy: &'a dyn Policy,
    pub flags: &'a Flags,
    pub engine: Engine<'a>,
    pub steps: Option<&'a mut Vec<Step>>,
    /// Whether Cranelift's optimizer is to run in this pipeline.
    pub optimizes: bool,
    /// Whether raising may have introduced the working IR's own operations.
    pub is_raised: bool,
    pub is_legalized: bool,
    /// Whether legalizing rewrote the whole function, and not just a few instructions.
    pub is_rewritten: bool,
    pub has_illegal_views: bool,
    pub has_dead_code: bool,
    pub unnumbered: Option<Unnumbered>,
    pub source_order: SourceOrder,
    /// Where the value labels are assigned, until `positions` takes that over.
    pub assignments: Assignments,
    pub positions: Option<Positions>,
}

impl<'a> State<'a> {
    pub fn new(
        context: &'a mut Context,
        policy: &'a dyn Policy,
        flags: &'a Flags,
        engine: Engine<'a>,
        steps: Option<&'a mut Vec<Step>>,
    ) -> Self {
        Self {
            context,
            policy,
            flags,
            engine,
            steps,
            optimizes: false,
            is_raised: false,
            is_legalized: false,
            is_rewritten: false,
            has_illegal_views: false,
            has_dead_code: false,
            unnumbered: None,
            source_order: SourceOrder::default(),
            assignments: Assignments::default(),
            positions: None,
        }
    }

    /// The parameters of the passes for a CPU, if those are to run.
    pub fn tuning(&self) -> Option<&'a Tuning> {
        let Engine::Native(target) = self.engine else { return None };
        target.tuning.as_ref().filter(|_| self.optimizes)
    }

    pub fn legalizer(&mut self) -> Legalizer<'_> {
        Legalizer { context: self.context, policy: self.policy, steps: self.steps.as_deref_mut() }
    }

    /// Describes the instructions that will be built from now on.
    pub fn new_instructions(&self) -> Unnumbered {
        let dfg = &self.context.func.dfg;
        let hoist_from = self.flags.enable_licm().then_some(dfg.num_insts());
        Unnumbered { merge_from: dfg.num_insts(), hoist_from, analyzed_blocks: dfg.num_blocks() }
    }

    pub fn verify(&self, pass: &str) -> Result<()> {
        let func = &self.context.func;
        let result = if self.is_legalized && !self.has_illegal_views {
            verify::legalized(func, self.policy)
        } else {
            verify::working(func)
        };
        result.map_err(|error| Error::new(ErrorKind::Internal, format!("after the pass `{pass}`: {error}")))
    }
}

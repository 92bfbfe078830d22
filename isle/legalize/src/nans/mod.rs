//! Canonicalizes NaNs where their bits are observable, on a machine whose default NaN is not canonical.
//!
//! A value is *loose* if it may hold a non-canonical NaN, a *stray*. To *settle* a value is to canonicalize it.
//! Arithmetic and comparisons take loose values as they are, while a store or a call takes the settled value.
//!
//! `rules/nans.isle` has the patterns and the sequences. [`flow`] finds the loose values, [`demand`] finds the uses
//! that need a repair, and [`sites`] places each repair where it runs least often.

mod demand;
mod flow;
mod loops;
mod sites;

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Inst, Value};
use eyot_ir::policy::StrayNans;
use eyot_ir::{Policy, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::flow::Flow;
use self::loops::Loops;
use crate::rewriter::{Pass, Rewriter};

/// What an instruction does with NaNs. `rules/nans.isle` explains each role.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum NanRole {
    #[default]
    Opaque,
    Number,
    Blind,
    Stray,
    StrayWithSign,
    Propagates,
    Selects,
    Moves,
    CopiesSign,
}

/// How a value is transformed for one of its uses.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Repair {
    /// Canonicalize the value. If it holds the tag of one of the `tagged` values, restore that value instead.
    Settle { tagged: SmallVec<[Value; 2]> },
    /// Replace any NaN with the tag of this number.
    Tag { number: u32 },
}

/// For each placeholder in the function, the value that it repairs and how.
pub(crate) type Repairs = FxHashMap<Inst, (Value, Repair)>;

/// Takes an optimized function with no aliases, and leaves its control-flow graph and dominator tree up to date.
pub(crate) fn settle(context: &mut Context, policy: &dyn Policy) -> Result<Option<usize>> {
    if policy.stray_nans() == StrayNans::None {
        return Ok(None);
    }
    let roles =
        Rewriter::new(&mut context.func, policy, Pass::SettleNans(&Repairs::default()), None).nan_roles();
    let flow = Flow::of(&context.func, roles);
    if flow.is_all_settled() {
        return Ok(None);
    }
    let loops = Loops::of(context);
    let needs = demand::needs(context, &flow, &loops);
    let repairs = sites::add_placeholders(&mut context.func, &loops, needs);
    context.flowgraph();
    let placeholders: Vec<Inst> = repairs.keys().copied().collect();
    let first_new = context.func.dfg.num_insts();
    let Context { func, domtree, .. } = context;
    Rewriter::new(func, policy, Pass::SettleNans(&repairs), None).only(&placeholders).run(domtree)?;
    Ok(Some(first_new))
}

//! The passes, in their order. A pass's comment says what it needs from the ones before it.

use std::mem::take;

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::settings::OptLevel;
use eyot_ir::labels;
use eyot_ir::{Action, Result};
use eyot_legalize::{Outcome, check_size, is_legal};

use crate::cranelift::{self, aliasing, barriers, nesting};
use crate::flow::{empty_blocks, if_conversion, merging, threading};
use crate::idioms::{byte_swaps, wide_products};
use crate::labels::{Assignments, Positions};
use crate::schedule::{self, SourceOrder};
use crate::state::{Engine, State, Unnumbered};
use crate::{dead_code, forwarding, strength_reduction, value_numbering, wide_parameters};

pub(crate) struct Pass {
    pub name: &'static str,
    /// Returns false if it had nothing to do.
    pub run: fn(&mut State) -> Result<bool>,
}

macro_rules! passes {
    ($($pass:ident),* $(,)?) => { &[$(Pass { name: stringify!($pass), run: $pass }),*] };
}

pub(crate) const FOR_SELECTION: &[Pass] = passes![
    note_assignments,
    bypass_empty_blocks,
    simplify_cfg,
    simplify_branches,
    number_positions,
    recognize_idioms,
    raise,
    remove_dead_code,
    note_source_order,
    egraph,
    forward_stores,
    schedule,
    canonicalize_nans,
    settle_nans,
    number_values,
    legalize_sparsely,
    legalize,
    remove_dead_code,
    legalize_views,
    remove_dead_code,
    number_values,
    limit_size,
    reduce_strength,
    widen_parameters,
    place_assignments,
];

pub(crate) const TO_PORTABLE_CLIF: &[Pass] = passes![
    bypass_empty_blocks,
    simplify_cfg,
    raise,
    remove_dead_code,
    egraph,
    canonicalize_nans,
    skip_legalizing_if_legal,
    legalize,
    remove_dead_code,
    legalize_views,
    remove_dead_code,
    number_values,
    limit_size,
    spell_as_clif,
    remove_dead_code,
    number_values,
    limit_size,
];

/// Cranelift's optimizer runs after these, inside `Context::compile`.
pub(crate) const LEGALIZE_FOR_STOCK: &[Pass] = passes![
    analyze,
    raise,
    remove_dead_code,
    canonicalize_nans,
    legalize,
    remove_dead_code,
    legalize_views,
    remove_dead_code,
    number_values,
    limit_size,
];

/// These come last, since any cleanup would remove what they add.
pub(crate) const SHIELD_FOR_STOCK: &[Pass] = passes![guard_alias_analysis, insert_barriers];

/// Comes first, while each labelled value is defined where the front end put it. Only CPUs report value labels.
fn note_assignments(state: &mut State) -> Result<bool> {
    let func = &mut state.context.func;
    match state.engine {
        Engine::Native(target) if target.tuning.is_some() => state.assignments = Assignments::of(func),
        _ => func.dfg.values_labels = None,
    }
    Ok(false)
}

/// Follows the passes that merge or skip blocks.
fn number_positions(state: &mut State) -> Result<bool> {
    if !state.assignments.is_empty() {
        state.positions = Some(Positions::number(&mut state.context.func, take(&mut state.assignments)));
    }
    Ok(false)
}

/// Comes last, since it names the instructions that selection will see.
fn place_assignments(state: &mut State) -> Result<bool> {
    if let Some(positions) = state.positions.take() {
        positions.finish(state.context);
    }
    Ok(false)
}

/// Runs before [`simplify_cfg`], which removes the blocks that this leaves unreachable.
fn bypass_empty_blocks(state: &mut State) -> Result<bool> {
    empty_blocks::bypass(&mut state.context.func);
    Ok(true)
}

fn simplify_cfg(state: &mut State) -> Result<bool> {
    let Engine::Native(target) = state.engine else { return Ok(false) };
    let optimizes = state.flags.opt_level() != OptLevel::None;
    if optimizes && target.tuning.is_some() {
        merging::merge_blocks(&mut state.context.func, &mut state.assignments);
    }
    cranelift::simplify_cfg(state.context, target.stand_in)?;
    state.optimizes = optimizes && nesting::too_deep(state.context).is_none();
    Ok(true)
}

/// Jump threading comes first, since if-conversion would hide the constants that it follows. Both precede [`egraph`],
/// which simplifies what they leave.
fn simplify_branches(state: &mut State) -> Result<bool> {
    let (Engine::Native(target), Some(_)) = (state.engine, state.tuning()) else { return Ok(false) };
    let is_threaded = threading::thread(state.context, &mut state.assignments);
    let word = state.policy.machine().pointer;
    let is_converted = if_conversion::convert(&mut state.context.func, word, &mut state.assignments);
    if is_threaded || is_converted {
        merging::merge_blocks(&mut state.context.func, &mut state.assignments);
        cranelift::remove_unreachable(state.context, target.stand_in)?;
    }
    Ok(is_threaded || is_converted)
}

/// Precedes [`egraph`], which reassociates the idioms and removes what they leave dead.
fn recognize_idioms(state: &mut State) -> Result<bool> {
    if state.tuning().is_none() {
        return Ok(false);
    }
    let multiplies_words = state.policy.action(Opcode::Umulhi, I64, I64) == Some(Action::Legal);
    let func = &mut state.context.func;
    Ok(byte_swaps::recognize(func) | (multiplies_words && wide_products::recognize(func)))
}

fn note_source_order(state: &mut State) -> Result<bool> {
    if state.tuning().is_some() {
        state.source_order = SourceOrder::of(&state.context.func);
    }
    Ok(false)
}

/// Follows [`egraph`], which gives equal addresses one value.
fn forward_stores(state: &mut State) -> Result<bool> {
    let is_changed = state.tuning().is_some() && forwarding::forward(state.context);
    if is_changed {
        dead_code::remove(&mut state.context.func);
    }
    Ok(is_changed)
}

/// Precedes legalizing, which keeps the order but loses track of the front end's.
fn schedule(state: &mut State) -> Result<bool> {
    let Some(tuning) = state.tuning() else { return Ok(false) };
    state.context.compute_loop_analysis();
    schedule::schedule(state.context, &take(&mut state.source_order), state.policy, tuning.registers);
    Ok(true)
}

/// Stands in for [`simplify_cfg`] where Cranelift will do that later.
fn analyze(state: &mut State) -> Result<bool> {
    state.context.flowgraph();
    labels::resolve_all_aliases(&mut state.context.func.dfg);
    Ok(true)
}

/// Needs the dominator tree, and no aliases. It precedes [`egraph`], which would break up the idioms that it matches.
fn raise(state: &mut State) -> Result<bool> {
    /// The e-graph drops dead code too, but works on it first. That is cheaper than a pass of its own where at most one
    /// instruction in this many was raised.
    const SPARSE: usize = 64;
    let canonical_nans = state.flags.enable_nan_canonicalization();
    let tried = state.legalizer().raise(canonical_nans)?;
    state.is_raised = tried > 0;
    state.has_dead_code =
        tried > 0 && (!state.optimizes || SPARSE * tried > state.context.func.dfg.num_insts());
    Ok(state.is_raised)
}

fn remove_dead_code(state: &mut State) -> Result<bool> {
    let has_dead_code = take(&mut state.has_dead_code);
    if has_dead_code {
        dead_code::remove(&mut state.context.func);
    }
    Ok(has_dead_code)
}

/// Needs the control-flow graph and the dominator tree. It precedes legalizing, so that it sees each operation whole.
fn egraph(state: &mut State) -> Result<bool> {
    let (Engine::Native(target), true) = (state.engine, state.optimizes) else { return Ok(false) };
    cranelift::shielded_egraph(state.context, target.stand_in, !state.is_raised)?;
    Ok(true)
}

/// Precedes legalizing, since the tests that it adds may be illegal.
fn canonicalize_nans(state: &mut State) -> Result<bool> {
    if !state.flags.enable_nan_canonicalization() {
        return Ok(false);
    }
    state.legalizer().canonicalize_nans()?;
    if let Engine::Native(_) = state.engine {
        state.context.flowgraph();
    }
    Ok(true)
}

/// Follows [`egraph`], since it needs to see the final uses of each float.
fn settle_nans(state: &mut State) -> Result<bool> {
    if state.flags.enable_nan_canonicalization() {
        return Ok(false);
    }
    let Some(first_new) = state.legalizer().settle_nans()? else { return Ok(false) };
    let hoist_from = state.flags.enable_licm().then_some(first_new);
    state.unnumbered = Some(Unnumbered { merge_from: first_new, hoist_from, ..state.new_instructions() });
    Ok(true)
}

/// The fast path of [`legalize`], for a function with few illegal instructions. It needs the dominator tree.
fn legalize_sparsely(state: &mut State) -> Result<bool> {
    let unnumbered = state.new_instructions();
    let Some(Outcome { has_illegal_views, has_redundancy }) = state.legalizer().legalize_sparsely()? else {
        return Ok(false);
    };
    state.is_legalized = true;
    // Few values have died, and selection skips those. Only dead views have to go.
    (state.has_illegal_views, state.has_dead_code) = (has_illegal_views, has_illegal_views);
    state.unnumbered = has_redundancy.then_some(unnumbered);
    Ok(true)
}

fn skip_legalizing_if_legal(state: &mut State) -> Result<bool> {
    state.is_legalized = state.steps.is_none() && is_legal(&state.context.func, state.policy);
    Ok(false)
}

fn legalize(state: &mut State) -> Result<bool> {
    if state.is_legalized {
        return Ok(false);
    }
    state.unnumbered = Some(Unnumbered { merge_from: 0, analyzed_blocks: 0, ..state.new_instructions() });
    // A native backend's calling convention goes by the declared types.
    let keeps_signatures = matches!(state.engine, Engine::Native(_));
    state.has_illegal_views = state.legalizer().legalize(keeps_signatures)?;
    (state.is_legalized, state.is_rewritten, state.has_dead_code) = (true, true, true);
    Ok(true)
}

/// Follows [`remove_dead_code`], since most views cancel and are dead by then.
fn legalize_views(state: &mut State) -> Result<bool> {
    if !take(&mut state.has_illegal_views) {
        return Ok(false);
    }
    state.legalizer().legalize_views()?;
    state.has_dead_code = state.is_rewritten;
    Ok(true)
}

/// Value numbering and hoisting, of what the passes after [`egraph`] have built.
fn number_values(state: &mut State) -> Result<bool> {
    let Some(Unnumbered { merge_from, hoist_from, analyzed_blocks }) = state.unnumbered.take() else {
        return Ok(false);
    };
    if state.context.func.dfg.num_blocks() > analyzed_blocks {
        state.context.flowgraph();
    }
    value_numbering::merge_and_hoist(state.context, merge_from, hoist_from);
    Ok(true)
}

fn limit_size(state: &mut State) -> Result<bool> {
    check_size(&state.context.func).map(|()| false)
}

/// Follows legalizing, since splitting an access makes new addresses. What it builds is legal.
fn reduce_strength(state: &mut State) -> Result<bool> {
    let (Engine::Native(target), OptLevel::Speed) = (state.engine, state.flags.opt_level()) else {
        return Ok(false);
    };
    let Some(tuning) = &target.tuning else { return Ok(false) };
    strength_reduction::reduce(state.context, state.policy.machine().pointer, &tuning.loops);
    Ok(true)
}

/// Follows [`reduce_strength`], since it hides induction variables.
fn widen_parameters(state: &mut State) -> Result<bool> {
    let widens = state.tuning().is_some_and(|tuning| tuning.widens_parameters);
    if widens {
        wide_parameters::widen(&mut state.context.func);
    }
    Ok(widens)
}

fn spell_as_clif(state: &mut State) -> Result<bool> {
    state.legalizer().spell_as_clif()?;
    (state.is_legalized, state.has_dead_code) = (false, true);
    state.unnumbered = Some(Unnumbered { merge_from: 0, hoist_from: None, analyzed_blocks: 0 });
    Ok(true)
}

fn guard_alias_analysis(state: &mut State) -> Result<bool> {
    if state.flags.opt_level() == OptLevel::None {
        return Ok(false);
    }
    nesting::check(state.context)?;
    aliasing::guard(&mut state.context.func)?;
    Ok(true)
}

fn insert_barriers(state: &mut State) -> Result<bool> {
    let Engine::Stock(policy) = state.engine else { return Ok(false) };
    barriers::insert(&mut state.context.func, policy);
    Ok(true)
}

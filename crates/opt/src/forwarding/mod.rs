//! Store-to-load forwarding, redundant load elimination and dead store elimination, by base and offset.
//!
//! Cranelift's alias analysis forgets all of a region at each store to it. This pass forgets only what the store may
//! overlap. It follows what memory holds through each block and into the successors that have no other predecessor.
//!
//! No trap changes. A load is dropped only after an access to the same bytes has succeeded. A store is dropped only if
//! it cannot trap, and if nothing can trap or read it before it is overwritten.

mod place;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Opcode, Value};
use eyot_ir::labels;
use eyot_ir::working::is_pure;

use self::place::Place;
use crate::flow::{destinations, terminator};

/// How many places are remembered, which keeps the time linear.
const MOST_KNOWN: usize = 48;

#[derive(Clone, Copy)]
struct Known {
    place: Place,
    /// Its low bits are what the place holds.
    value: Value,
    is_writable: bool,
    /// The store that wrote it, while that could be dropped.
    unseen_store: Option<Inst>,
}

/// Returns whether it changed anything, in which case it leaves dead code.
pub(crate) fn forward(Context { func, cfg, .. }: &mut Context) -> bool {
    let has_one_predecessor = |block: Block| cfg.pred_iter(block).nth(1).is_none();
    let starts = func.layout.blocks().filter(|&block| cfg.pred_iter(block).take(2).count() != 1);
    let mut pending: Vec<(Block, Vec<Known>)> = starts.map(|block| (block, Vec::new())).collect();
    let (mut is_changed, mut successors) = (false, Vec::new());
    while let Some((block, mut known)) = pending.pop() {
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            is_changed |= !is_pure(&func.dfg.insts[inst]) && visit(func, &mut known, inst);
        }
        let calls = destinations(&func.dfg, terminator(func, block)).iter();
        successors.extend(
            calls.map(|call| call.block(&func.dfg.value_lists)).filter(|&own| has_one_predecessor(own)),
        );
        successors.sort_unstable();
        successors.dedup();
        let last = successors.pop();
        pending.extend(successors.drain(..).map(|successor| (successor, known.clone())));
        pending.extend(last.map(|successor| (successor, known)));
    }
    if is_changed {
        labels::resolve_all_aliases(&mut func.dfg);
    }
    is_changed
}

/// Returns whether it removed an access.
fn visit(func: &mut Function, known: &mut Vec<Known>, inst: Inst) -> bool {
    let opcode = func.dfg.insts[inst].opcode();
    let Some(place) = Place::of(func, inst) else {
        let only_leaves =
            matches!(opcode, Opcode::Jump | Opcode::Brif | Opcode::BrTable | Opcode::Trapz | Opcode::Trapnz);
        let only_computes =
            opcode.can_trap() && !opcode.can_load() && !opcode.can_store() && !opcode.is_call();
        if only_leaves || only_computes {
            reveal(known, |_| true)
        } else {
            known.clear()
        }
        return false;
    };
    let earlier = known.iter().find(|own| own.place.is_same(&place)).copied();
    if opcode.can_load() {
        if let Some(earlier) = earlier {
            replace_load(func, inst, place, earlier.value);
        } else {
            reveal(known, |other| !place.flags.notrap() || other.may_overlap(&place));
            let value = func.dfg.first_result(inst);
            remember(known, Known { place, value, is_writable: false, unseen_store: None });
        }
        return earlier.is_some();
    }
    let is_safe = place.flags.notrap() || earlier.is_some_and(|own| own.is_writable);
    let dead = earlier.and_then(|own| own.unseen_store);
    dead.into_iter().for_each(|store| func.layout.remove_inst(store));
    known.retain(|own| !own.place.may_overlap(&place) && !own.place.is_same(&place));
    reveal(known, |_| !is_safe);
    let value = func.dfg.inst_args(inst)[0];
    remember(known, Known { place, value, is_writable: true, unseen_store: is_safe.then_some(inst) });
    dead.is_some()
}

/// Keeps the stores to the places that something may now observe.
fn reveal(known: &mut [Known], is_observed: impl Fn(&Place) -> bool) {
    known
        .iter_mut()
        .filter(|own| own.unseen_store.is_some() && is_observed(&own.place))
        .for_each(|own| own.unseen_store = None);
}

fn remember(known: &mut Vec<Known>, new: Known) {
    if known.len() == MOST_KNOWN {
        known.remove(0);
    }
    known.push(new);
}

fn replace_load(func: &mut Function, load: Inst, place: Place, mut value: Value) {
    let (opcode, result) = (func.dfg.insts[load].opcode(), func.dfg.first_result(load));
    let mut cursor = FuncCursor::new(func).at_inst(load);
    cursor.use_srcloc(load);
    if cursor.func.dfg.value_type(value) != place.ty {
        value = cursor.ins().ireduce(place.ty, value);
    }
    let ty = cursor.func.dfg.value_type(result);
    match opcode {
        Opcode::Load => {}
        Opcode::Sload8 | Opcode::Sload16 | Opcode::Sload32 => value = cursor.ins().sextend(ty, value),
        _ => value = cursor.ins().uextend(ty, value),
    }
    func.layout.remove_inst(load);
    func.dfg.clear_results(load);
    func.dfg.change_to_alias(result, value);
}

//! Inserts a placeholder for each repair where it runs least often, and redirects the uses to it.

use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};
use eyot_ir::working::make_value;
use rustc_hash::{FxHashMap, FxHashSet};

use super::flow::Use;
use super::loops::{Loops, block_of, home};
use super::{Repair, Repairs};

/// A repair is hoisted out of at most this many loops, which keeps a deep nest from taking quadratic time.
const MAX_LOOPS_LEFT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Site {
    AfterDefinition,
    Before(Inst),
    /// On the edge to this destination of a `brif`.
    Edge(Inst, usize),
}

/// In `needs`, the uses of one instruction must be adjacent and in operand order.
pub(super) fn add_placeholders(func: &mut Function, loops: &Loops, needs: Vec<(Use, Repair)>) -> Repairs {
    let sites: Vec<Site> = needs.iter().map(|(used, _)| best_site(func, loops, used)).collect();
    let at_definition = needs.iter().zip(&sites).filter(|&(_, &site)| site == Site::AfterDefinition);
    let early: FxHashSet<(Value, &Repair)> =
        at_definition.map(|((used, repair), _)| (used.value, repair)).collect();

    let (mut made, mut unplaced, mut rewired) = (FxHashMap::default(), Vec::new(), Vec::new());
    for ((used, repair), &site) in needs.iter().zip(&sites) {
        let site = if early.contains(&(used.value, repair)) { Site::AfterDefinition } else { site };
        let stand_in = *made.entry((used.value, repair, site)).or_insert_with(|| {
            let ty = func.dfg.value_type(used.value);
            let stand_in = make_value(&mut func.dfg, InstructionData::NullAry { opcode: Opcode::Nop }, ty);
            unplaced.push((func.dfg.value_def(stand_in).unwrap_inst(), site, used, repair));
            stand_in
        });
        rewired.push((used, stand_in));
    }
    for of_one_user in rewired.chunk_by(|a, b| a.0.user == b.0.user) {
        let (mut slots, mut changes) = (0.., of_one_user.iter().peekable());
        func.dfg.map_inst_values(of_one_user[0].0.user, |value| {
            let slot = slots.next();
            changes.next_if(|(used, _)| Some(used.slot) == slot).map_or(value, |&(_, stand_in)| stand_in)
        });
    }

    let (mut repairs, mut edges) = (Repairs::default(), FxHashMap::default());
    for (placeholder, site, used, repair) in unplaced {
        let next = match site {
            Site::AfterDefinition => after_definition(func, used.value),
            Site::Before(inst) => inst,
            Site::Edge(branch, index) => {
                *edges.entry(site).or_insert_with(|| split_edge(func, branch, index))
            }
        };
        func.layout.insert_inst(placeholder, next);
        func.srclocs[placeholder] = func.srclocs[used.user];
        repairs.insert(placeholder, (used.value, repair.clone()));
    }
    repairs
}

/// A value is repaired where it is defined, unless it is needed only after its loop.
fn best_site(func: &Function, loops: &Loops, used: &Use) -> Site {
    if loops.left_by(func, used).is_none() {
        return Site::AfterDefinition;
    }
    let (home, around) = (home(func, used.value), loops.analysis.innermost_loop(block_of(func, used.user)));
    let nest = std::iter::successors(around, |&inner| loops.analysis.loop_parent(inner));
    let later_loop = nest.take(MAX_LOOPS_LEFT).take_while(|&outer| !loops.contains(outer, home)).last();
    let site = match (later_loop, used.edge) {
        (Some(later), _) => loops.entries[later].and_then(|branch| {
            let (dfg, header) = (&func.dfg, loops.analysis.loop_header(later));
            let calls = dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
            let mut entering =
                (0..calls.len().min(2)).filter(|&index| calls[index].block(&dfg.value_lists) == header);
            on_edge(func, branch, entering.next().filter(|_| entering.next().is_none())?)
        }),
        (None, Some((index, to))) if around.is_some_and(|around| !loops.contains(around, to)) => {
            on_edge(func, used.user, index)
        }
        // Several branches may share a jump table or an exception table, and so its block arguments.
        (None, Some(_)) if !matches!(func.dfg.insts[used.user].opcode(), Opcode::Jump | Opcode::Brif) => None,
        (None, _) => Some(Site::Before(used.user)),
    };
    site.unwrap_or(Site::AfterDefinition)
}

fn on_edge(func: &Function, branch: Inst, index: usize) -> Option<Site> {
    match func.dfg.insts[branch].opcode() {
        Opcode::Jump => Some(Site::Before(branch)),
        Opcode::Brif => Some(Site::Edge(branch, index)),
        _ => None,
    }
}

fn after_definition(func: &Function, value: Value) -> Inst {
    let next = match func.dfg.value_def(value).inst() {
        Some(inst) => func.layout.next_inst(inst),
        None => func.layout.first_inst(home(func, value)),
    };
    next.expect("a block ends in a terminator")
}

/// Splits an edge of a `brif`, and returns the new block's jump.
fn split_edge(func: &mut Function, branch: Inst, index: usize) -> Inst {
    let (from, dfg) = (block_of(func, branch), &mut func.stencil.dfg);
    let between = dfg.make_block();
    let detour = dfg.block_call(between, &[]);
    let calls = dfg.insts[branch].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
    let destination = std::mem::replace(&mut calls[index], detour);
    let (to, jump) = (
        destination.block(&dfg.value_lists),
        dfg.make_inst(InstructionData::Jump { opcode: Opcode::Jump, destination }),
    );
    func.layout.insert_block_after(between, from);
    func.layout.append_inst(jump, between);
    if func.layout.is_cold(from) || func.layout.is_cold(to) {
        func.layout.set_cold(between);
    }
    jump
}

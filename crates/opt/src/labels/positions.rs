//! Keeps the assignments in their order among a block's side effects, while passes replace and move its instructions.
//!
//! Every pass gives a new instruction the source location of the one that it replaces. So for the time being, each
//! instruction's location is its position in the function.

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Inst, InstructionData, RelSourceLoc, Value};
use eyot_ir::labels::{self, Assignment, number};
use eyot_ir::working::{instructions, is_pure};
use rustc_hash::FxHashMap;

use super::Assignments;

struct Original {
    inst: Inst,
    location: RelSourceLoc,
    /// The position of the first instruction of its block.
    block_start: u32,
}

pub(crate) struct Positions {
    assignments: Assignments,
    originals: Vec<Original>,
}

impl Positions {
    /// From here on, a pass may split a block or remove an unreachable one, but not merge or skip one.
    pub fn number(func: &mut Function, assignments: Assignments) -> Self {
        let (func, mut originals) = (&mut func.stencil, Vec::new());
        for block in func.layout.blocks() {
            let block_start = originals.len() as u32;
            for inst in func.layout.block_insts(block) {
                let position = RelSourceLoc::new(originals.len() as u32);
                let location = std::mem::replace(&mut func.srclocs[inst], position);
                originals.push(Original { inst, location, block_start });
            }
        }
        Self { assignments, originals }
    }

    /// Gives each assignment an instruction of the final function, and restores the source locations.
    pub fn finish(self, context: &mut Context) {
        context.flowgraph();
        let placed = self.place(context);
        let func = &mut context.func;
        for inst in instructions(func).collect::<Vec<_>>() {
            if let Some(position) = position(func, inst) {
                func.srclocs[inst] = self.originals[position as usize].location;
            }
        }
        labels::set_assignments(&mut func.dfg, placed);
    }

    fn assignments_at(&self, position: u32) -> &[u32] {
        self.assignments.before.get(&self.originals[position as usize].inst).map_or(&[], Vec::as_slice)
    }

    /// An assignment takes effect once its value has been defined, or else before the first instruction that came after
    /// it. It never passes a side effect.
    fn place(&self, Context { func, domtree, .. }: &Context) -> Vec<Assignment> {
        let mut values = vec![None; self.assignments.labels.len()];
        labels::starts(&func.dfg)
            .for_each(|(value, start)| values[number(start.from) as usize] = Some(value));
        let mut wanted = FxHashMap::<Value, Vec<u32>>::default();
        for position in 0..self.originals.len() as u32 {
            for value in self.assignments_at(position).iter().filter_map(|&own| values[own as usize]) {
                wanted.entry(value).or_default().push(position);
            }
        }
        // At the start of each original block, its first position that has not been reached.
        let mut progress: Vec<u32> = (0..self.originals.len() as u32).collect();
        let (mut placed, mut insts) = (Vec::new(), Vec::new());
        for &block in domtree.cfg_rpo() {
            let mut next_effect = None;
            for inst in func.layout.block_insts(block).rev() {
                next_effect = position(func, inst).filter(|_| keeps_order(func, inst)).or(next_effect);
                insts.extend(next_effect.map(|limit| (inst, limit)));
            }
            let mut defined = func.dfg.block_params(block);
            for (inst, limit) in insts.drain(..).rev() {
                let next = &mut progress[self.originals[limit as usize].block_start as usize];
                let is_open = |position: &u32| (*next..=limit).contains(position);
                let ready =
                    defined.iter().filter_map(|value| wanted.get(value)?.iter().copied().find(is_open));
                if let Some(reached) = ready.chain(position(func, inst).filter(is_open)).max() {
                    let due = (*next..=reached).flat_map(|position| self.assignments_at(position));
                    let latest: FxHashMap<_, _> = due
                        .map(|&own| (self.assignments.labels[own as usize], values[own as usize]))
                        .collect();
                    placed.extend(latest.into_iter().map(|(label, value)| Assignment {
                        before: inst,
                        label,
                        value,
                    }));
                    *next = reached + 1;
                }
                defined = func.dfg.inst_results(inst);
            }
        }
        placed
    }
}

fn position(func: &Function, inst: Inst) -> Option<u32> {
    Some(func.srclocs[inst]).filter(|location| !location.is_default()).map(number)
}

/// Whether no pass moves the instruction.
fn keeps_order(func: &Function, inst: Inst) -> bool {
    match func.dfg.insts[inst] {
        InstructionData::Load { flags, .. } => !func.dfg.mem_flags[flags].notrap(),
        ref data => !is_pure(data),
    }
}

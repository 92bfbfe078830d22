//! Finds the equalities that hold on every path to each block.

use super::effects::{Effect, Program};
use super::equalities::{Holder, Snapshot};
use crate::operand::Label;
use crate::order::Order;

/// How many holders all the blocks together may start with, and how many each may in any case. This and the next limit
/// keep time and memory linear. Beyond them locations are missing, but none is wrong.
const BUDGET: usize = 1 << 21;
const LEAST_HOLDERS: usize = 256;
/// After this many rounds, nothing is assumed at the start of a loop.
const ROUNDS: usize = 16;

pub(super) fn solve(program: &Program, order: &Order) -> Vec<Snapshot> {
    let count = program.blocks.len();
    let (limit, last_blocks) = ((BUDGET / count).max(LEAST_HOLDERS), last_blocks(program, order));
    let (mut starts, mut is_stale) = (vec![None; count], vec![false; count]);
    (starts[0], is_stale[0]) = (Some(Snapshot::default()), true);
    let (mut state, mut round) = (program.equalities(), 0);
    while is_stale.contains(&true) {
        if round == ROUNDS {
            for header in (0..count as u32).filter_map(|block| order.header_of(Label(block))) {
                (starts[header.0 as usize], is_stale[header.0 as usize]) = (Some(Snapshot::default()), true);
            }
        }
        for (index, block) in program.blocks.iter().enumerate() {
            let Some(start) = starts[index].as_ref().filter(|_| std::mem::take(&mut is_stale[index])) else {
                continue;
            };
            let label = Label(index as u32);
            state.restore(start);
            for &effect in &program.effects[block.effects.clone()] {
                program.apply(effect, label, &mut state);
                state.changed.clear();
            }
            let is_register = |name| name < program.first_variable;
            let is_wanted = |name| !is_register(name) || last_blocks[name as usize] >= label.0;
            let end = state.snapshot(limit, is_wanted, is_register);
            for next in order.successors(label).iter().map(|next| next.0 as usize) {
                is_stale[next] |= match &mut starts[next] {
                    Some(known) => known.intersect(&end),
                    unknown => unknown.replace(end.clone()).is_none(),
                };
            }
        }
        round += 1;
    }
    starts.into_iter().map(Option::unwrap_or_default).collect()
}

/// For each virtual register, the last block that may lead to an effect which names it.
fn last_blocks(program: &Program, order: &Order) -> Vec<u32> {
    let names = program.first_variable as usize;
    let (mut first_blocks, mut last_blocks) = (vec![u32::MAX; names], vec![0; names]);
    // The first and last block of each loop around the current block, outermost first.
    let mut loops = Vec::<(u32, u32)>::new();
    for (index, block) in (0..).zip(&program.blocks) {
        while loops.pop_if(|innermost| innermost.1 < index).is_some() {}
        loops.extend(order[Label(index)].loop_end.map(|end| (index, end.0)));
        let taken = program.effects[block.effects.clone()].iter().filter_map(|effect| match *effect {
            Effect::Take { name, .. } => Some(name),
            _ => None,
        });
        for name in taken.chain(block.passed.iter().flat_map(|&pair| <[Holder; 2]>::from(pair))) {
            let (first, last) = (&mut first_blocks[name as usize], &mut last_blocks[name as usize]);
            *first = index.min(*first);
            let entered_since = loops.get(loops.partition_point(|own| own.0 <= *first));
            *last = entered_since.map_or(index, |own| own.1).max(*last);
        }
    }
    last_blocks
}

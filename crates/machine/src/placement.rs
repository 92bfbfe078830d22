//! The order in which blocks are emitted.
//!
//! Blocks keep their order, except that the likely edges of a loop's body become fall-throughs, the moves of a loop's
//! exits go after the loop, and cold blocks go last. A loop whose latch ends in a jump is rotated, so that each iteration
//! takes one branch and not two.

use crate::operand::Label;
use crate::order::{Order, Origin, root};

/// A block follows a predecessor, ahead of its other ones, only if this much of its frequency comes from there.
const DOMINANT: f32 = 0.7;
/// A missed fall-through costs more after a block with one successor, since it adds an instruction.
const SAVES_JUMP: f32 = 2.5;
/// The estimates are rough, so they must be this much better to overrule the front end's order.
const KEEPS_ORDER: f32 = 2.0;
const NONE: u32 = u32::MAX;

/// Orders the blocks in `sequence`. `landing` gives the block that a branch to each block reaches.
pub(crate) fn arrange(order: &Order, landing: &[Label], sequence: &mut Vec<Label>) {
    let count = order.nodes.len();
    let (loops, keys, has_inner_loop) = loops_and_keys(order);
    sequence.sort_by_key(|block| (order[*block].cold, keys[block.0 as usize]));

    let mut edges = Vec::new();
    for (position, &from) in sequence.iter().enumerate().filter(|own| !order[*own.1].cold) {
        let successors = order.successors(from);
        for &successor in successors.iter().filter(|_| successors.len() <= 2) {
            let to = landing[successor.0 as usize];
            let flow = order[from].frequency * order.probability(from, successor);
            let is_next = sequence.get(position + 1) == Some(&to);
            let is_allowed = match order[to].loop_end {
                Some(_) => {
                    let is_simple =
                        !has_inner_loop[to.0 as usize] || matches!(order[from].origin, Origin::Edge { .. });
                    successors.len() == 1 && is_simple
                }
                None => is_next || flow >= DOMINANT * order[to].frequency,
            };
            if is_allowed
                && !order[to].cold
                && loops[from.0 as usize] == loops[to.0 as usize]
                && to != sequence[0]
            {
                let jump = if successors.len() == 1 { SAVES_JUMP } else { 1.0 };
                edges.push((flow * jump * if is_next { KEEPS_ORDER } else { 1.0 }, from.0, to.0));
            }
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));

    // Chains of fall-throughs. A chain's root in the union-find forest is its first block.
    let (mut next, mut chains) = (vec![NONE; count], (0..count as u32).collect::<Vec<_>>());
    for (_, from, to) in edges {
        if next[from as usize] == NONE && chains[to as usize] == to && root(&mut chains, from) != to {
            (next[from as usize], chains[to as usize]) = (to, from);
        }
    }
    // A chain goes where its earliest block was.
    let mut is_placed = vec![false; count];
    for block in std::mem::take(sequence) {
        let first = root(&mut chains, block.0);
        if !std::mem::replace(&mut is_placed[first as usize], true) {
            let links = std::iter::successors(Some(first), |&own| {
                Some(next[own as usize]).filter(|&own| own != NONE)
            });
            sequence.extend(links.map(Label));
        }
    }
}

/// For each block: the header of its innermost loop, a key that gives its default position, and whether it is a header
/// with a loop inside.
fn loops_and_keys(order: &Order) -> (Vec<u32>, Vec<(u32, u32)>, Vec<bool>) {
    let (mut loops, mut keys, mut has_inner_loop) = (Vec::new(), Vec::new(), vec![false; order.nodes.len()]);
    let mut open: Vec<(u32, u32)> = Vec::new();
    for (index, node) in (0..).zip(&order.nodes) {
        while open.pop_if(|innermost| innermost.1 < index).is_some() {}
        if let Some(Label(last)) = node.loop_end {
            open.last().into_iter().for_each(|outer| has_inner_loop[outer.0 as usize] = true);
            open.push((index, last));
        }
        let target = matches!(node.origin, Origin::Edge { .. }).then(|| order.successors(Label(index))[0].0);
        match (&open[..], target) {
            ([outer @ .., (header, last)], Some(target)) if !(*header..=*last).contains(&target) => {
                loops.push(outer.last().map_or(NONE, |outer| outer.0));
                // The exits of later blocks come first, so that the last block falls into its own.
                keys.push((*last, 1 + last - index));
            }
            _ => {
                loops.push(open.last().map_or(NONE, |innermost| innermost.0));
                keys.push((index, 0));
            }
        }
    }
    (loops, keys, has_inner_loop)
}

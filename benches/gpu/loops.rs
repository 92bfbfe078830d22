//! Finds the loops of machine code from its branches, wherever its blocks are placed.

use std::collections::BTreeSet;

use crate::listing::Instruction;

fn visit(code: &[Instruction], at: usize, seen: &mut [bool], postorder: &mut Vec<usize>) {
    if !std::mem::replace(&mut seen[at], true) {
        code[at].successors.iter().for_each(|&next| visit(code, next, seen, postorder));
        postorder.push(at);
    }
}

/// The instructions of each natural loop that contains no other, with the loops in the order that they run.
pub fn innermost(code: &[Instruction]) -> Vec<Vec<&Instruction>> {
    let mut postorder = Vec::new();
    visit(code, 0, &mut vec![false; code.len()], &mut postorder);
    let (mut rank, mut predecessors) = (vec![0; code.len()], vec![Vec::new(); code.len()]);
    for (position, &at) in postorder.iter().rev().enumerate() {
        rank[at] = position;
        code[at].successors.iter().for_each(|&next| predecessors[next].push(at));
    }
    let loop_of = |&header: &usize| {
        let latches = predecessors[header].iter().filter(|&&from| rank[from] >= rank[header]);
        let (mut pending, mut body) = (latches.copied().collect::<Vec<_>>(), BTreeSet::from([header]));
        let is_header = !pending.is_empty();
        while let Some(at) = pending.pop() {
            if body.insert(at) {
                pending.extend(&predecessors[at]);
            }
        }
        is_header.then_some(body)
    };
    let loops: Vec<_> = postorder.iter().rev().filter_map(loop_of).collect();
    let innermost =
        loops.iter().filter(|&outer| loops.iter().all(|inner| inner == outer || !inner.is_subset(outer)));
    innermost.map(|body| body.iter().map(|&at| &code[at]).collect()).collect()
}

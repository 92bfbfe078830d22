//! Places the block and loop scopes that a reducible graph's branches target.

use std::cmp::Reverse;
use std::ops::Range;

use crate::graph::{Graph, Node};
use crate::loops::Nest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Opens a scope that ends just before this node.
    Block(Node),
    /// Opens a scope whose first node is this one.
    Loop(Node),
    /// Closes the innermost scope.
    End,
    Node(Node),
}

pub(crate) fn place(graph: &Graph, nest: &Nest, needs_scope: impl Fn(Node, usize) -> bool) -> Vec<Step> {
    let count = nest.order.len();
    let mut first_branch = vec![None; count + 1];
    for (position, &node) in nest.order.iter().enumerate() {
        for (index, &successor) in graph.successors(node).iter().enumerate() {
            let target = nest.position[successor];
            if target > position + usize::from(!needs_scope(node, index)) {
                first_branch[target].get_or_insert(position);
            }
        }
    }

    let (mut openings, mut endings) = (Vec::new(), vec![0; count + 1]);
    let mut closed: Vec<Range<usize>> = Vec::new();
    let mut close = |mut start: usize, end: usize, opening: Step| {
        // Start a block early enough to enclose each scope that it would overlap. A loop needs no such move, since no
        // branch enters its middle.
        while let Some(inner) = closed.pop_if(|inner| inner.end > start) {
            start = start.min(inner.start);
        }
        closed.push(start..end);
        openings.push((Reverse(start), opening));
        endings[end] += 1;
    };
    let mut loops: Vec<Range<usize>> = Vec::new();
    for (position, branch) in first_branch.into_iter().enumerate() {
        while let Some(span) = loops.pop_if(|span| span.end == position) {
            close(span.start, position, Step::Loop(nest.order[span.start]));
        }
        let Some(&node) = nest.order.get(position) else { break };
        if let Some(start) = branch {
            close(start, position, Step::Block(node));
        }
        loops.extend(nest.extent[node].map(|extent| position..position + extent));
    }

    // Of the scopes that start together, the last to close is the first to open.
    openings.sort_by_key(|opening| opening.0);
    let mut steps = Vec::new();
    for (position, ends) in endings.into_iter().enumerate() {
        steps.extend(std::iter::repeat_n(Step::End, ends));
        while let Some((_, opening)) = openings.pop_if(|opening| opening.0.0 == position) {
            steps.push(opening);
        }
        steps.extend(nest.order.get(position).copied().map(Step::Node));
    }
    steps
}

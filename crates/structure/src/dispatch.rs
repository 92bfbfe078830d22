//! Makes a graph reducible: each cycle with several entries gets a single entry, which dispatches on a selector.

use std::mem::replace;

use crate::graph::{Graph, Node};

/// Each level of a loop nest searches all the nodes inside it. After the work of this many searches of the whole graph,
/// the rest of the nest becomes one dispatch, so that a deep nest does not take quadratic time.
const MOST_SEARCHES: usize = 64;

/// A node added to make the graph reducible. All added nodes share one selector variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    /// Sets the selector, and jumps to a `Dispatch`.
    Choose(usize),
    /// Goes to the successor whose index the selector holds.
    Dispatch,
}

pub(crate) fn make_reducible(graph: &mut Graph) -> Vec<Added> {
    let original = graph.clone();
    let (mut reachable, mut seen) = (Vec::new(), vec![false; original.node_count()]);
    original.search(0, &mut reachable, |node| !replace(&mut seen[node], true));
    let predecessors = original.reversed(reachable.iter().copied());

    let mut budget = MOST_SEARCHES * (original.node_count() + original.targets.len());
    let (mut added, mut regions) = (Vec::new(), vec![reachable]);
    // For each entry: its `Choose` nodes for edges from outside and from inside its cycle, and the cycle's number.
    let mut choices = vec![None; original.node_count()];
    let (mut cycle_of, mut number) = (vec![0; original.node_count()], 0);
    let mut is_open = vec![false; original.node_count()];
    while let Some(region) = regions.pop() {
        let edges: usize = region.iter().map(|&node| original.successors(node).len()).sum();
        budget = budget.saturating_sub(region.len() + edges);
        for cycle in cycles(&original, &predecessors, &region, &mut is_open) {
            number += 1;
            cycle.iter().for_each(|&node| cycle_of[node] = number);
            let is_entry = |&node: &Node| match predecessors.successors(node) {
                [_, _, ..] if budget == 0 => true,
                sources => sources.iter().any(|&source| cycle_of[source] != number),
            };
            let (entries, rest): (Vec<Node>, Vec<Node>) = cycle.iter().copied().partition(is_entry);
            if entries.len() > 1 {
                let dispatch = graph.push(entries.iter().copied());
                added.push(Added::Dispatch);
                for (index, &entry) in entries.iter().enumerate() {
                    choices[entry] = Some(([(); 2].map(|()| graph.push([dispatch])), number));
                    added.extend([Added::Choose(index); 2]);
                }
                for edge in cycle.iter().flat_map(|&node| original.edges(node)) {
                    if let Some(([_, inside], _)) = choices[original.targets[edge]].filter(|x| x.1 == number)
                    {
                        graph.targets[edge] = inside;
                    }
                }
            }
            regions.push(rest);
        }
    }
    for target in &mut graph.targets[..original.targets.len()] {
        if let Some(&Some(([outside, _], _))) = choices.get(*target) {
            *target = outside;
        }
    }
    added
}

/// Kosaraju's algorithm: the strongly connected components of `region` that have more than one node. `is_open` must be
/// all false.
fn cycles(graph: &Graph, predecessors: &Graph, region: &[Node], is_open: &mut [bool]) -> Vec<Vec<Node>> {
    let mut postorder = Vec::new();
    region.iter().for_each(|&node| is_open[node] = true);
    for &root in region {
        graph.search(root, &mut postorder, |node| replace(&mut is_open[node], false));
    }
    region.iter().for_each(|&node| is_open[node] = true);
    let part = |root: Node| {
        let mut part = Vec::new();
        predecessors.search(root, &mut part, |node| replace(&mut is_open[node], false));
        part
    };
    postorder.into_iter().rev().map(part).filter(|part| part.len() > 1).collect()
}

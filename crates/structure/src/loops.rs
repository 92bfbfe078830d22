//! Finds the loops of a reducible graph, and an order in which each loop's nodes are contiguous.

use crate::graph::{Graph, Node};

pub(crate) struct Nest {
    /// The reachable nodes. Each edge leads forward, or is a back edge to the header of an enclosing loop.
    pub order: Vec<Node>,
    pub position: Vec<usize>,
    /// For a loop's header, how many nodes the loop has.
    pub extent: Vec<Option<usize>>,
}

impl Nest {
    /// Tarjan's algorithm: collapses loops from the innermost out. Returns `None` if the graph is irreducible.
    pub fn of(graph: &Graph) -> Option<Self> {
        let count = graph.node_count();
        let (mut postorder, mut entered, mut clock) = (Vec::new(), vec![0; count], 0);
        graph.search(0, &mut postorder, |node| {
            clock += 1;
            let is_new = entered[node] == 0;
            if is_new {
                entered[node] = clock;
            }
            is_new
        });
        let mut finished = vec![0; count];
        postorder.iter().enumerate().for_each(|(time, &node)| finished[node] = time);
        let is_under =
            |node: Node, root: Node| entered[root] <= entered[node] && finished[node] <= finished[root];

        let predecessors = graph.reversed(postorder.iter().copied());
        let (mut parent, mut extent) = (vec![0; count], vec![None; count]);
        let (mut collapsed, mut pending): (Vec<Node>, Vec<Node>) = ((0..count).collect(), Vec::new());
        for &header in &postorder {
            pending.extend(predecessors.successors(header).iter().filter(|&&from| is_under(from, header)));
            let mut size = (!pending.is_empty()).then_some(1);
            while let Some(node) = pending.pop() {
                let node = outermost(&mut collapsed, node);
                if !is_under(node, header) {
                    return None;
                }
                if node != header {
                    (parent[node], collapsed[node]) = (header, header);
                    size = size.map(|size| size + extent[node].unwrap_or(1));
                    pending.extend(predecessors.successors(node));
                }
            }
            extent[header] = size;
        }

        // A node in no loop has the entry as its parent.
        let (mut order, mut position, mut next) = (vec![0; postorder.len()], vec![0; count], vec![1; count]);
        for &node in postorder.iter().rev().skip(1) {
            position[node] = next[parent[node]];
            next[parent[node]] += extent[node].unwrap_or(1);
            next[node] = position[node] + 1;
            order[position[node]] = node;
        }
        Some(Self { order, position, extent })
    }
}

/// The header of the outermost loop found so far around `node`, or else the node.
fn outermost(collapsed: &mut [Node], mut node: Node) -> Node {
    while collapsed[node] != node {
        collapsed[node] = collapsed[collapsed[node]];
        node = collapsed[node];
    }
    node
}

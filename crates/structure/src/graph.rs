//! Directed graphs, and the depth-first search that the other modules share.

use std::ops::Range;

/// A node's number. Node 0 is the entry, and no edge leads to it.
pub type Node = usize;

/// The successors of each node. A successor may appear several times.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    ends: Vec<usize>,
    pub(crate) targets: Vec<Node>,
}

impl Graph {
    /// Adds a node. Its successors may be added later.
    pub fn push(&mut self, successors: impl IntoIterator<Item = Node>) -> Node {
        self.targets.extend(successors);
        self.ends.push(self.targets.len());
        self.ends.len() - 1
    }

    pub fn node_count(&self) -> usize {
        self.ends.len()
    }

    pub fn successors(&self, node: Node) -> &[Node] {
        &self.targets[self.edges(node)]
    }

    pub(crate) fn edges(&self, node: Node) -> Range<usize> {
        node.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[node]
    }

    /// The graph of the edges that leave `sources`, each reversed.
    pub fn reversed(&self, sources: impl Iterator<Item = Node> + Clone) -> Self {
        let edges =
            || sources.clone().flat_map(|from| self.successors(from).iter().map(move |&to| (from, to)));
        let mut ends = vec![0; self.node_count()];
        edges().for_each(|(_, to)| ends[to] += 1);
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut targets = vec![0; total];
        for (from, to) in edges() {
            targets[ends[to]] = from;
            ends[to] += 1;
        }
        Self { ends, targets }
    }

    /// Appends the nodes of a depth-first search to `postorder`. `enter` says whether to visit a node, and must accept
    /// each node at most once.
    pub(crate) fn search(&self, root: Node, postorder: &mut Vec<Node>, mut enter: impl FnMut(Node) -> bool) {
        let mut stack = vec![(root, false)];
        while let Some((node, is_finished)) = stack.pop() {
            if is_finished {
                postorder.push(node);
            } else if enter(node) {
                stack.push((node, true));
                let first = stack.len();
                stack.extend(self.successors(node).iter().map(|&successor| (successor, false)));
                // The highest-numbered successor is searched first, and so comes last in reverse postorder.
                stack[first..].sort_unstable();
            }
        }
    }
}

//! Turns any control-flow graph into nested blocks and loops, for targets that have no `goto`.
//!
//! It knows nothing of CLIF or of a target, takes about linear time, and does not recurse.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod dispatch;
mod graph;
mod loops;
mod scopes;

pub use dispatch::Added;
pub use graph::{Graph, Node};
use loops::Nest;
pub use scopes::Step;

/// A graph as a sequence of nodes and scopes. Each edge falls through to the next node, or branches to the target of an
/// open scope.
pub struct Structure {
    /// The input graph, with the edges into each irreducible cycle redirected to [`added`](Self::added) nodes.
    pub graph: Graph,
    /// The nodes numbered after the given ones. A reducible graph has none.
    pub added: Vec<Added>,
    /// Every reachable node, with each loop's nodes contiguous. Lower numbers come first where there is a choice.
    pub steps: Vec<Step>,
}

impl Structure {
    /// `needs_scope` says whether a node's successor, by its index, needs a scope even if it comes next.
    pub fn of(mut graph: Graph, needs_scope: impl Fn(Node, usize) -> bool) -> Self {
        let (given, mut added) = (graph.node_count(), Vec::new());
        let nest = Nest::of(&graph).unwrap_or_else(|| {
            added = dispatch::make_reducible(&mut graph);
            Nest::of(&graph).expect("every cycle now has one entry")
        });
        let steps = scopes::place(&graph, &nest, |node, index| match node.checked_sub(given) {
            Some(number) => added[number] == Added::Dispatch,
            None => needs_scope(node, index),
        });
        Self { graph, added, steps }
    }
}

//! Every edge of a structured graph can be taken, and arrives where it did before.

use eyot_structure::{Added, Graph, Node, Step, Structure};

fn graph(successors: impl IntoIterator<Item = Vec<Node>>) -> Graph {
    let mut graph = Graph::default();
    successors.into_iter().for_each(|list| _ = graph.push(list));
    graph
}

/// Returns how many dispatches the graph needed.
fn check(given: &Graph) -> usize {
    let needs_scope = |node: Node, _| given.successors(node).len() > 2;
    let Structure { graph, added, steps } = Structure::of(given.clone(), needs_scope);
    let kind = |node: Node| node.checked_sub(given.node_count()).map(|number| added[number]);
    let mut next = vec![None; steps.len() + 1];
    for (index, step) in steps.iter().enumerate().rev() {
        next[index] = if let Step::Node(node) = *step { Some(node) } else { next[index + 1] };
    }
    assert_eq!(next[0], Some(0));

    let (mut scopes, mut open, mut placed) =
        (Vec::new(), vec![0; graph.node_count()], vec![0; graph.node_count()]);
    for (index, &step) in steps.iter().enumerate() {
        match step {
            Step::Block(node) | Step::Loop(node) => {
                assert!(step == Step::Block(node) || next[index] == Some(node));
                scopes.push((step, node));
                open[node] += 1;
            }
            Step::End => {
                let (opening, node) = scopes.pop().unwrap();
                assert!(opening == Step::Loop(node) || next[index] == Some(node));
                open[node] -= 1;
            }
            Step::Node(node) => {
                placed[node] += 1;
                let falls = kind(node).map_or_else(|| !needs_scope(node, 0), |kind| kind != Added::Dispatch);
                for (edge, &target) in graph.successors(node).iter().enumerate() {
                    assert!(open[target] > 0 || falls && next[index + 1] == Some(target), "{given:?}");
                    let arrives = match kind(target) {
                        Some(Added::Choose(choice)) => graph.successors(graph.successors(target)[0])[choice],
                        _ => target,
                    };
                    assert!(kind(node).is_some() || arrives == given.successors(node)[edge], "{given:?}");
                }
            }
        }
    }
    assert!(scopes.is_empty());
    for node in (0..graph.node_count()).filter(|&node| placed[node] > 0) {
        assert!(graph.successors(node).iter().all(|&target| placed[target] == 1), "{given:?}");
    }
    added.iter().filter(|&&added| added == Added::Dispatch).count()
}

/// Hecht and Ullman's test: removing self-loops and merging nodes into their only predecessors leaves one node.
fn is_reducible(graph: &Graph) -> bool {
    let (mut reached, mut edges) = (vec![0], Vec::new());
    while let Some(from) = reached.pop() {
        for &to in graph.successors(from) {
            reached.extend(edges.iter().all(|&(_, seen)| seen != to).then_some(to));
            edges.push((from, to));
        }
    }
    loop {
        edges.retain(|(from, to)| from != to);
        let is_only = |&&(from, to): &&(Node, Node)| edges.iter().all(|edge| edge.1 != to || edge.0 == from);
        let Some(&(from, to)) = edges.iter().find(is_only) else { return edges.is_empty() };
        let merged = |node| if node == to { from } else { node };
        edges = edges.iter().map(|edge| (merged(edge.0), merged(edge.1))).collect();
    }
}

#[test]
fn only_irreducible_graphs_get_a_dispatch() {
    let (mut random, mut irreducible) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..5_000 {
        let count = random.usize(2..16);
        let given =
            graph((0..count).map(|_| (0..random.usize(..4)).map(|_| random.usize(1..count)).collect()));
        let dispatches = check(&given);
        assert_eq!(dispatches == 0, is_reducible(&given), "{given:?}");
        irreducible += usize::from(dispatches > 0);
    }
    assert!((500..4_500).contains(&irreducible), "{irreducible}");
}

#[test]
fn deep_nests_need_no_stack() {
    const LAST: Node = 100_000;
    let rung = |node: Node| vec![(node + 1).min(LAST), (node - 1).max(1)];
    let ladder = |entries: Vec<Node>| graph([entries].into_iter().chain((1..=LAST).map(rung)));
    assert_eq!(check(&ladder(vec![1])), 0);
    assert!((1..100).contains(&check(&ladder(vec![1, LAST]))));
}

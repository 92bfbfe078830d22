//! The loops of a function, and an order of its blocks in which only a loop's own branches go backward.

use crate::kernels::program::Routine;

pub enum Part {
    Block(usize),
    /// The body starts with one of the entries.
    Loop {
        entries: Vec<usize>,
        body: Vec<Part>,
    },
}

impl Part {
    pub fn contains(&self, block: usize) -> bool {
        match self {
            Self::Block(own) => *own == block,
            Self::Loop { body, .. } => body.iter().any(|part| part.contains(block)),
        }
    }
}

pub fn of(routine: &Routine) -> Vec<Part> {
    let (blocks, mut predecessors) = (routine.reachable(), vec![Vec::new(); routine.blocks.len()]);
    for &block in &blocks {
        routine.blocks[block].targets.iter().for_each(|&target| predecessors[target].push(block));
    }
    let successors = routine.blocks.iter().map(|block| block.targets.clone()).collect();
    Graph { successors, predecessors }.parts(&blocks)
}

struct Graph {
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
}

/// Moves what `block` leads to from `unseen` to `postorder`.
fn visit(edges: &[Vec<usize>], block: usize, unseen: &mut [bool], postorder: &mut Vec<usize>) {
    if std::mem::take(&mut unseen[block]) {
        edges[block].iter().for_each(|&next| visit(edges, next, unseen, postorder));
        postorder.push(block);
    }
}

impl Graph {
    /// The strongly connected components among `blocks`, in topological order, by Kosaraju's algorithm.
    fn parts(&self, blocks: &[usize]) -> Vec<Part> {
        let mut members = vec![false; self.successors.len()];
        blocks.iter().for_each(|&block| members[block] = true);
        let (mut unseen, mut postorder) = (members.clone(), Vec::new());
        blocks.iter().for_each(|&block| visit(&self.successors, block, &mut unseen, &mut postorder));
        let parts = postorder.iter().rev().filter_map(|&first| {
            let mut component = Vec::new();
            visit(&self.predecessors, first, &mut members, &mut component);
            (!component.is_empty()).then(|| self.part(component))
        });
        parts.collect()
    }

    fn part(&self, mut component: Vec<usize>) -> Part {
        if let [block] = component[..]
            && !self.successors[block].contains(&block)
        {
            return Part::Block(block);
        }
        let is_entry = |&block: &usize| self.predecessors[block].iter().any(|from| !component.contains(from));
        let entries: Vec<usize> = component.iter().copied().filter(is_entry).collect();
        component.retain(|&block| block != entries[0]);
        let body = [Part::Block(entries[0])].into_iter().chain(self.parts(&component)).collect();
        Part::Loop { entries, body }
    }
}

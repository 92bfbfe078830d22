//! Makes each loop's blocks contiguous in a reverse postorder.

const NONE: u32 = u32::MAX;

/// The blocks are numbered in reverse postorder, and `edges` holds each edge as `(to, from)`, sorted. Returns a
/// topological order in which every loop is contiguous, or `None` if there is no loop or the graph is irreducible.
pub(super) fn contiguous(count: usize, edges: &[(u32, u32)]) -> Option<Vec<u32>> {
    edges.iter().find(|(to, from)| to < from)?;
    let predecessors = |block: u32| {
        let own = &edges[edges.partition_point(|edge| edge.0 < block)..];
        own.iter().take_while(move |edge| edge.0 == block).map(|edge| edge.1)
    };
    // The header of the loop around each block, and a union-find forest whose roots are the outermost so far.
    let (mut enclosing, mut outermost) = (vec![NONE; count], (0..count as u32).collect::<Vec<_>>());
    let mut pending = Vec::new();
    for &(header, latch) in edges.iter().rev().filter(|(to, from)| to < from) {
        pending.push(latch);
        while let Some(block) = pending.pop() {
            let block = root(&mut outermost, block);
            if block < header {
                return None;
            } else if block > header {
                (enclosing[block as usize], outermost[block as usize]) = (header, header);
                pending.extend(predecessors(block).filter(|&from| from < block));
            }
        }
    }
    let mut sizes = vec![1; count];
    for block in (0..count).rev().filter(|&block| enclosing[block] != NONE) {
        sizes[enclosing[block] as usize] += sizes[block];
    }
    let (mut order, mut next_inside, mut next_outside) = (vec![0; count], vec![0; count], 0);
    for block in 0..count {
        let next = next_inside.get_mut(enclosing[block] as usize).unwrap_or(&mut next_outside);
        let position: usize = *next;
        *next += sizes[block];
        (order[position], next_inside[block]) = (block as u32, position + 1);
    }
    Some(order)
}

/// The root of a union-find tree, with path halving.
pub(crate) fn root(parents: &mut [u32], mut member: u32) -> u32 {
    while parents[member as usize] != member {
        parents[member as usize] = parents[parents[member as usize] as usize];
        member = parents[member as usize];
    }
    member
}

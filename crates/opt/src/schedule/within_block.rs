//! List scheduling for register pressure, in the blocks that would otherwise spill.
//!
//! An instruction is issued as soon as it frees as many registers as it takes. Failing that, the next one of a base
//! order is. Both the optimizer's order and the front end's are tried as the base. Side effects keep their order.

use std::ops::Range;

use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, Value};
use eyot_ir::Policy;
use eyot_ir::policy::pieces;
use eyot_ir::tuning::Registers;
use eyot_ir::working::{defining_block, for_each_operand, is_pure, is_wide_udiv};

use smallvec::SmallVec;

use super::{SourceOrder, UseCounts, constant_source, is_constant};

/// A block with fewer instructions than this is left alone.
const FEWEST: usize = 20;
/// The registers that are assumed to hold values which the block does not mention, or temporaries.
const RESERVED: [i32; 2] = [2, 1];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Pure,
    /// A constant or a comparison, which selection makes anew at its use.
    Fused,
    /// A load that cannot trap, and so may sink as far as the next side effect.
    SafeLoad,
    Effect,
}

struct Node {
    inst: Inst,
    kind: Kind,
    /// Its distinct operands, as a span of `Graph::operands`.
    operands: Range<usize>,
    results: Range<usize>,
}

struct Item {
    value: Value,
    source: Option<usize>,
    /// The integer registers and the vector registers that it takes.
    size: [i32; 2],
    users: SmallVec<[usize; 2]>,
    /// The uses that are not in this block, counting the next iteration of a loop as one.
    other_uses: u32,
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    operands: Vec<usize>,
    items: Vec<Item>,
    item_of: SecondaryMap<Value, Option<u32>>,
}

pub(super) fn reorder(
    context: &mut Context,
    source: &SourceOrder,
    uses: &UseCounts,
    policy: &dyn Policy,
    registers: Registers,
) {
    let limits = [registers.integers as i32 - RESERVED[0], registers.vectors as i32 - RESERVED[1]];
    let mut graph = Graph::default();
    let layout = &context.func.layout;
    let long: Vec<Block> =
        layout.blocks().filter(|&block| layout.block_insts(block).nth(FEWEST).is_some()).collect();
    for block in long {
        graph.build(context, block, uses, policy);
        let present: Vec<usize> = (0..graph.nodes.len()).collect();
        let excess = graph.excess(&present, limits);
        if excess == 0 {
            continue;
        }
        let orders = [graph.source_order(source, block), present].map(|base| Issue::all(&graph, &base));
        let scored = orders.into_iter().map(|order| (graph.excess(&order, limits), order));
        if let Some((_, order)) = scored.min_by_key(|own| own.0).filter(|own| own.0 < excess) {
            for node in order {
                context.func.layout.remove_inst(graph.nodes[node].inst);
                context.func.layout.append_inst(graph.nodes[node].inst, block);
            }
        }
    }
}

impl Graph {
    fn build(
        &mut self,
        Context { func, loop_analysis: loops, .. }: &Context,
        block: Block,
        uses: &UseCounts,
        policy: &dyn Policy,
    ) {
        self.items.drain(..).for_each(|item| self.item_of[item.value] = None);
        self.nodes.clear();
        self.operands.clear();
        let dfg = &func.dfg;
        let item = |value, source: Option<usize>| {
            let ty = dfg.value_type(value);
            let is_invariant = source.is_none()
                && loops
                    .innermost_loop(block)
                    .zip(defining_block(func, value))
                    .is_some_and(|(own, home)| !loops.is_in_loop(home, own));
            let count =
                if constant_source(dfg, value).is_some() { 0 } else { pieces(policy, ty).len() as i32 };
            let size = if ty.is_int() { [count, 0] } else { [0, count] };
            Item {
                value,
                source,
                size,
                users: SmallVec::new(),
                other_uses: uses[value] + u32::from(is_invariant),
            }
        };
        for (node, inst) in func.layout.block_insts(block).enumerate() {
            let first_operand = self.operands.len();
            for_each_operand(dfg, inst, |value| {
                let index = *self.item_of[value].get_or_insert_with(|| {
                    self.items.push(item(value, None));
                    self.items.len() as u32 - 1
                }) as usize;
                let own = &mut self.items[index];
                own.other_uses = own.other_uses.saturating_sub(1);
                if own.users.last() != Some(&node) {
                    own.users.push(node);
                    self.operands.push(index);
                }
            });
            let first_result = self.items.len();
            for &result in dfg.inst_results(inst) {
                self.item_of[result] = Some(self.items.len() as u32);
                self.items.push(item(result, Some(node)));
            }
            let kind = match dfg.insts[inst] {
                InstructionData::Load { flags, .. } if dfg.mem_flags[flags].notrap() => Kind::SafeLoad,
                data if !is_pure(&data) || is_wide_udiv(&data) => Kind::Effect,
                data if is_constant(&data) => Kind::Fused,
                data if matches!(data.opcode(), Opcode::Icmp | Opcode::Fcmp)
                    && dfg.value_type(dfg.first_result(inst)).is_int() =>
                {
                    Kind::Fused
                }
                _ => Kind::Pure,
            };
            self.nodes.push(Node {
                inst,
                kind,
                operands: first_operand..self.operands.len(),
                results: first_result..self.items.len(),
            });
        }
    }

    fn operands(&self, node: usize) -> &[usize] {
        &self.operands[self.nodes[node].operands.clone()]
    }

    /// How issuing a node changes the live registers, given how many users each item has left.
    fn growth(&self, node: usize, left: &[usize]) -> [i32; 2] {
        let ended =
            self.operands(node).iter().filter(|&&item| left[item] == 1 && self.items[item].other_uses == 0);
        let begun = self.items[self.nodes[node].results.clone()]
            .iter()
            .filter(|item| item.other_uses > 0 || !item.users.is_empty());
        let changes =
            ended.map(|&item| self.items[item].size.map(|size| -size)).chain(begun.map(|item| item.size));
        changes.fold([0; 2], |sum, change| [sum[0] + change[0], sum[1] + change[1]])
    }

    /// The total by which the live registers exceed the limits, over all the instructions.
    fn excess(&self, order: &[usize], limits: [i32; 2]) -> u64 {
        let mut left: Vec<usize> = self.items.iter().map(|item| item.users.len()).collect();
        let entering = self.items.iter().filter(|item| item.source.is_none());
        let mut over = entering
            .fold(limits.map(|limit| -limit), |sum, item| [sum[0] + item.size[0], sum[1] + item.size[1]]);
        let mut total = 0;
        for &node in order {
            let growth = self.growth(node, &left);
            over = [over[0] + growth[0], over[1] + growth[1]];
            self.operands(node).iter().for_each(|&item| left[item] -= 1);
            total += (over[0].max(0) + over[1].max(0)) as u64;
        }
        total
    }

    /// The front end's order. An instruction that was not in the block goes just before its first user.
    fn source_order(&self, source: &SourceOrder, block: Block) -> Vec<usize> {
        let (mut keys, mut last_effect) = (Vec::<u32>::new(), 0);
        let is_effect = |node: &Node| matches!(node.kind, Kind::SafeLoad | Kind::Effect);
        for (index, node) in self.nodes.iter().enumerate() {
            let operands =
                self.operands(index).iter().filter_map(|&item| Some(keys[self.items[item].source?]));
            let own = source.within(node.inst, block).filter(|_| node.kind != Kind::Fused);
            let mut key = operands.chain(own).max().unwrap_or(0);
            if is_effect(node) {
                key = key.max(last_effect);
                last_effect = key;
            }
            keys.push(if index + 1 == self.nodes.len() { u32::MAX } else { key });
        }
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if node.kind == Kind::Fused
                || node.kind == Kind::Pure && source.within(node.inst, block).is_none()
            {
                let users = self.items[node.results.clone()].iter().flat_map(|item| &item.users);
                keys[index] = users.map(|&user| keys[user]).min().unwrap_or(u32::MAX);
            }
        }
        let mut order: Vec<usize> = (0..self.nodes.len()).collect();
        order.sort_by_key(|&node| keys[node]);
        order
    }
}

/// The state of one list schedule.
struct Issue<'a> {
    graph: &'a Graph,
    order: Vec<usize>,
    is_issued: Vec<bool>,
    /// How many users each item has left, and how many operands each node is waiting for.
    left: Vec<usize>,
    waiting: Vec<usize>,
    /// The nodes that may have become free to issue.
    candidates: Vec<usize>,
}

impl<'a> Issue<'a> {
    fn all(graph: &'a Graph, base: &[usize]) -> Vec<usize> {
        let count = graph.nodes.len();
        let is_awaited =
            |&&item: &&usize| graph.items[item].source.is_some() && graph.items[item].size != [0; 2];
        let mut issue = Self {
            graph,
            order: Vec::with_capacity(count),
            is_issued: vec![false; count],
            left: graph.items.iter().map(|item| item.users.len()).collect(),
            waiting: (0..count).map(|node| graph.operands(node).iter().filter(is_awaited).count()).collect(),
            candidates: Vec::new(),
        };
        let mut loads = Vec::new();
        for &node in base {
            match graph.nodes[node].kind {
                Kind::SafeLoad => loads.push(node),
                Kind::Effect => loads.drain(..).chain([node]).for_each(|own| issue.force(own)),
                Kind::Pure => issue.force(node),
                // A user brings it, unless it has none here.
                Kind::Fused if graph.items[graph.nodes[node].results.start].users.is_empty() => {
                    issue.force(node)
                }
                Kind::Fused => {}
            }
        }
        issue.order
    }

    /// Issues a node, and then whatever that makes free.
    fn force(&mut self, node: usize) {
        self.issue_with_operands(node);
        while let Some(next) = self.candidates.pop() {
            if self.graph.nodes[next].kind == Kind::Pure
                && self.waiting[next] == 0
                && !self.is_issued[next]
                && self.graph.growth(next, &self.left).iter().all(|&growth| growth <= 0)
            {
                self.issue_with_operands(next);
            }
        }
    }

    fn issue_with_operands(&mut self, node: usize) {
        let graph = self.graph;
        let mut path = SmallVec::<[(usize, usize); 8]>::from_slice(&[(node, 0)]);
        while let Some((node, position)) = path.pop() {
            match graph.operands(node).get(position) {
                _ if self.is_issued[node] => {}
                Some(&item) => path.extend(
                    [(node, position + 1)].into_iter().chain(graph.items[item].source.map(|own| (own, 0))),
                ),
                None => self.issue(node),
            }
        }
    }

    fn issue(&mut self, node: usize) {
        let graph = self.graph;
        self.is_issued[node] = true;
        self.order.push(node);
        for &item in graph.operands(node) {
            self.left[item] -= 1;
            if self.left[item] == 1 {
                self.candidates.extend(graph.items[item].users.iter().find(|&&user| !self.is_issued[user]));
            }
        }
        for item in graph.items[graph.nodes[node].results.clone()].iter().filter(|item| item.size != [0; 2]) {
            for &user in item.users.iter().rev() {
                self.waiting[user] -= 1;
                self.candidates.push(user);
            }
        }
    }
}

//! Divergence analysis: which branches all active lanes take together, and where lanes may be waiting.
//!
//! The two depend on each other, so one pass over the blocks computes both, until the loops have settled. The places
//! where lanes wait follow Moll and Hack, "Partial control-flow linearization" (2018).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, BlockCall, Function, Inst, InstructionData, Opcode, Value};
use eyot_ir::working::{defining_block, instructions, is_constant};

use super::arrange::Loops;
use super::path::{Demands, Entry, Visit};
use super::spaces::{Space, Spaces};
use super::{Intrinsic, may_poll};
use crate::operand::Label;
use crate::order::{Order, Origin, block_arguments};

/// After this many passes all loops are taken as divergent, which keeps the time linear.
const ROUNDS: usize = 12;

/// A place where lanes may wait: twice a block's label, or one more than that for the end of the loop that it closes.
type Stop = usize;

fn stop_at(label: Label) -> Stop {
    2 * label.0 as usize
}

pub(super) struct Analysis<'a> {
    func: &'a Function,
    order: &'a Order,
    loops: &'a Loops,
    spaces: &'a Spaces,
    demands: &'a Demands,
    /// Whether threads can order their accesses only with barriers, so that a load from one address gives one value.
    has_steady_memory: bool,
    divergent: EntitySet<Value>,
    /// The headers of the loops that lanes may leave in different iterations.
    divergent_loops: EntitySet<Block>,
    /// Whether the control flow is irreducible and divergent, so that lanes may reach any block at different times.
    is_tangled: bool,
    has_changed: bool,
    visits: Vec<Visit>,
    /// For each stop, other stops at which lanes may be waiting when the wave gets there.
    waiting: Vec<BinaryHeap<Reverse<Stop>>>,
    /// For each stop, the furthest target of the branches that had to wait for it.
    overtaken_to: Vec<Stop>,
}

/// A loop that the pass is in.
struct Open {
    header: Block,
    latch: Label,
    uniform_until: Label,
    overtaken_to: Stop,
}

impl<'a> Analysis<'a> {
    pub fn run(
        func: &'a Function,
        is_kernel: bool,
        order: &'a Order,
        loops: &'a Loops,
        spaces: &'a Spaces,
        demands: &'a Demands,
    ) -> Vec<Visit> {
        let (divergent, divergent_loops, visits, waiting, overtaken_to) = Default::default();
        let mut analysis = Self {
            func,
            order,
            loops,
            spaces,
            demands,
            has_steady_memory: is_kernel && !instructions(func).any(|inst| may_poll(func, inst)),
            divergent,
            divergent_loops,
            is_tangled: !loops.is_reducible && !demands.unskippable.is_empty(),
            has_changed: false,
            visits,
            waiting,
            overtaken_to,
        };
        func.layout
            .entry_block()
            .filter(|_| !is_kernel)
            .into_iter()
            .for_each(|entry| analysis.vary_parameters(entry));
        for round in 1.. {
            analysis.pass();
            if !std::mem::take(&mut analysis.has_changed) {
                break;
            }
            for own in loops.all.iter().filter(|_| round == ROUNDS) {
                analysis.divergent_loops.insert(own.header);
                analysis.vary_parameters(own.header);
            }
        }
        analysis.visits
    }

    fn label(&self, block: Block) -> Label {
        self.order.label_of(block).expect("every block is reachable")
    }

    fn vary_parameters(&mut self, block: Block) {
        self.divergent.extend(self.func.dfg.block_params(block).iter().copied());
    }

    fn is_uniform(&self, value: Value, at: Label) -> bool {
        let home = defining_block(self.func, value).map(|block| &self.visits[self.label(block).0 as usize]);
        is_constant(&self.func.dfg, value)
            || !self.divergent.contains(value) && home.is_some_and(|home| at.0 <= home.uniform_until.0)
    }

    fn start_pass(&mut self) -> Vec<Option<(Block, Label)>> {
        let count = self.order.nodes.len();
        self.visits = vec![Visit::default(); count];
        (self.waiting, self.overtaken_to) = (vec![BinaryHeap::new(); 2 * count], vec![0; 2 * count]);
        let mut starts = vec![None; count];
        for own in &self.loops.all {
            starts[self.label(own.header).0 as usize] = Some((own.header, self.label(own.latch)));
        }
        for block in self.func.layout.blocks().skip(1) {
            let label = self.label(block);
            let is_unskippable = self.demands.unskippable.contains(block)
                || self.is_tangled && starts[label.0 as usize].is_none();
            if is_unskippable || self.demands.gated.contains(block) {
                self.visits[label.0 as usize].entry = Entry::Gate;
            }
            self.waiting[0].extend(is_unskippable.then_some(Reverse(stop_at(label))));
        }
        starts
    }

    fn pass(&mut self) {
        let (starts, mut open) = (self.start_pass(), Vec::<Open>::new());
        // For each block, the nearest stop with waiting lanes, and the stop that the wave goes on to.
        let (mut nearest, mut onward) = (vec![None; 2 * starts.len()], vec![None; starts.len()]);
        let mut arrivals = vec![0; starts.len()];
        for (label, start) in (0..).map(Label).zip(starts) {
            let (index, stop) = (label.0 as usize, stop_at(label));
            let mut uniform_until = match open.last() {
                _ if self.is_tangled && index > 0 => label,
                own => own.map_or(Label(u32::MAX), |own| own.uniform_until),
            };
            if let Some((header, latch)) = start.filter(|_| self.loops.is_reducible) {
                if self.divergent_loops.contains(header) {
                    self.waiting[stop].push(Reverse(stop_at(latch) + 1));
                    uniform_until = latch;
                }
                open.push(Open { header, latch, uniform_until, overtaken_to: 0 });
            }
            nearest[stop] = self.reach(stop, open.last_mut());
            self.visits[index].uniform_until = uniform_until;
            onward[index] = self.visit(label, arrivals[index], nearest[stop]);
            self.order.successors(label).iter().for_each(|successor| arrivals[successor.0 as usize] += 1);
            if let Some(closed) = open.pop_if(|own| own.latch == label) {
                self.has_changed |= closed.overtaken_to > stop && self.divergent_loops.insert(closed.header);
                self.overtaken_to[stop + 1] = self.overtaken_to[stop + 1].max(closed.overtaken_to);
                nearest[stop + 1] = self.reach(stop + 1, open.last_mut());
            }
        }
        // The end of a loop has no code, and stands for the next stop after it.
        let mut blocks = vec![None; nearest.len()];
        for stop in (0..nearest.len()).rev() {
            blocks[stop] = if stop % 2 == 0 {
                Some(Label(stop as u32 / 2))
            } else {
                nearest[stop].and_then(|next| blocks[next])
            };
        }
        for (index, onward) in onward.into_iter().enumerate() {
            let is_gate = |to: &Label| self.visits[to.0 as usize].entry == Entry::Gate;
            let gate = self.order.successors(Label(index as u32)).first().copied().filter(is_gate);
            self.visits[index].onward = onward.and_then(|stop| blocks[stop]).or(gate);
            self.visits[index].waiting = nearest[2 * index].and_then(|stop| blocks[stop]);
        }
    }

    /// Returns the nearest later stop at which lanes may be waiting. The wave must go there, so that stop inherits the
    /// others.
    fn reach(&mut self, stop: Stop, innermost: Option<&mut Open>) -> Option<Stop> {
        innermost
            .into_iter()
            .for_each(|own| own.overtaken_to = own.overtaken_to.max(self.overtaken_to[stop]));
        let mut waiting = std::mem::take(&mut self.waiting[stop]);
        let Reverse(nearest) = std::iter::from_fn(|| waiting.pop()).find(|own| own.0 > stop)?;
        self.waiting[nearest].append(&mut waiting);
        Some(nearest)
    }

    /// Returns the stop that the wave goes on to, if the lanes may have to wait for their targets.
    fn visit(&mut self, label: Label, arrivals: u32, nearest: Option<Stop>) -> Option<Stop> {
        let (entry, successors) = (self.visits[label.0 as usize].entry, self.order.successors(label));
        let mut is_divergent = entry == Entry::Edge;
        match self.order[label].origin {
            Origin::Edge { destination, .. } => self.pass_arguments(label, destination),
            Origin::Block(block) => {
                if entry == Entry::Gate && arrivals > 1 {
                    self.vary_parameters(block);
                }
                for inst in self.func.layout.block_insts(block) {
                    match self.func.dfg.insts[inst] {
                        InstructionData::Jump { destination, .. } => self.pass_arguments(label, destination),
                        InstructionData::Brif { arg, .. } | InstructionData::BranchTable { arg, .. } => {
                            is_divergent = !self.is_uniform(arg, label);
                        }
                        _ if self.gives_uniform_results(inst, label) => {}
                        _ => self.divergent.extend(self.func.dfg.inst_results(inst).iter().copied()),
                    }
                }
            }
        }
        if is_divergent && !self.loops.is_reducible {
            self.has_changed |= !std::mem::replace(&mut self.is_tangled, true);
        }
        let targets = successors.iter().map(|&to| stop_at(to));
        let first = targets.clone().min().filter(|&first| first > stop_at(label))?;
        if !is_divergent && nearest.is_none_or(|nearest| first < nearest) {
            targets.for_each(|target| self.waiting[target].extend(nearest.map(Reverse)));
            return None;
        }
        for &to in successors {
            let is_edge = matches!(self.order[to].origin, Origin::Edge { .. });
            self.visits[to.0 as usize].entry = if is_edge { Entry::Edge } else { Entry::Gate };
        }
        let next = nearest.map_or(first, |nearest| nearest.min(first));
        if next < first {
            self.overtaken_to[next] = self.overtaken_to[next].max(first);
        }
        self.waiting[next].extend(targets.chain(nearest).map(Reverse));
        Some(next)
    }

    fn pass_arguments(&mut self, from: Label, destination: BlockCall) {
        let to = self.order.successors(from)[0];
        for (argument, parameter) in block_arguments(&self.func.dfg, destination) {
            if !argument.as_value().is_some_and(|value| self.is_uniform(value, Label(from.0.max(to.0)))) {
                self.has_changed |= self.divergent.insert(parameter) && to.0 <= from.0;
            }
        }
    }

    fn gives_uniform_results(&self, inst: Inst, at: Label) -> bool {
        let (data, operands) = (self.func.dfg.insts[inst], self.func.dfg.inst_args(inst));
        let is_uniform = |&operand: &Value| self.is_uniform(operand, at);
        match (Intrinsic::called_by(self.func, inst), data) {
            (Some(Intrinsic::ThreadIndex { .. } | Intrinsic::LaneIndex), _) => false,
            (Some(Intrinsic::Shuffle), _) => is_uniform(&operands[1]),
            // A lane whose partner is inactive gets an arbitrary value.
            (Some(Intrinsic::ShuffleXor), _) => false,
            (Some(_), _) => true,
            (_, InstructionData::Load { arg, .. }) => {
                self.has_steady_memory && self.spaces[arg] != Space::Generic && is_uniform(&arg)
            }
            _ => {
                let opcode = data.opcode();
                !opcode.is_call()
                    && !opcode.can_load()
                    && opcode != Opcode::StackAddr
                    && operands.iter().all(is_uniform)
            }
        }
    }
}

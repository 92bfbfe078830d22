//! Static estimates of branch probabilities and block frequencies.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, InstructionData, Opcode};

use super::{Order, Origin};
use crate::operand::Label;

const TRIP_COUNT: f32 = 10.0;
/// Weights of a branch's destinations, beside 1 for an ordinary one.
const COLD: f32 = 1.0 / 1024.0;
const LEAVES_LOOP: f32 = 1.0 / (TRIP_COUNT - 1.0);
const CALLS: f32 = 0.6;
const IS_EQUAL: f32 = 0.6;
/// Frequencies stay in this range, so that their sums and ratios are finite.
const RAREST: f32 = 1e-12;
const COMMONEST: f32 = 1e12;

struct OpenLoop {
    header: u32,
    last: u32,
    entries: f32,
    /// The frequency of all its exits, before they are scaled to match its entries.
    leaving: f32,
    first_exit: usize,
}

impl Order {
    pub(super) fn estimate_frequencies(&mut self, func: &Function) {
        self.find_loop_ends();
        let (mut open, mut exits) = (Vec::<OpenLoop>::new(), Vec::<(u32, f32)>::new());
        self.nodes[0].frequency = 1.0;
        for index in 0..self.nodes.len() as u32 {
            while let Some(done) = open.pop_if(|innermost| innermost.last < index) {
                for (target, raw) in exits.drain(done.first_exit..) {
                    let frequency = raw / done.leaving * done.entries;
                    if target >= index {
                        self.nodes[target as usize].frequency += frequency;
                    }
                    if let Some(outer) = open.last_mut().filter(|outer| !outer.contains(target)) {
                        outer.leaving += frequency;
                    }
                }
            }
            let node = &mut self.nodes[index as usize];
            let Origin::Block(block) = node.origin else { continue };
            node.frequency = node.frequency.clamp(RAREST, COMMONEST);
            if let Some(Label(last)) = node.loop_end {
                let (entries, first_exit) = (node.frequency, exits.len());
                open.push(OpenLoop { header: index, last, entries, leaving: 0.0, first_exit });
                node.frequency *= TRIP_COUNT;
            }
            let frequency = node.frequency;
            self.weigh_successors(func, block, open.last());
            for position in self.nodes[index as usize].successors.clone() {
                let successor = self.successors[position];
                let target = self.target_of(successor).0;
                let flow = frequency * self.probability(Label(index), successor);
                if target != successor.0 {
                    self.nodes[successor.0 as usize].frequency = flow;
                }
                match open.last_mut() {
                    Some(innermost) if !innermost.contains(target) => {
                        innermost.leaving += flow;
                        exits.push((target, flow));
                    }
                    _ if target > index => self.nodes[target as usize].frequency += flow,
                    _ => {}
                }
            }
        }
    }

    /// A loop extends to its last latch, and over any loop that starts inside it.
    fn find_loop_ends(&mut self) {
        for index in 0..self.nodes.len() as u32 {
            if let Some(header) = self.header_of(Label(index)) {
                self.nodes[header.0 as usize].loop_end = Some(Label(index));
            }
        }
        let mut later: Vec<(usize, Label)> = Vec::new();
        for (index, node) in self.nodes.iter_mut().enumerate().rev() {
            let Some(end) = &mut node.loop_end else { continue };
            while let Some((_, inner)) = later.pop_if(|inner| inner.0 <= end.0 as usize) {
                end.0 = end.0.max(inner.0);
            }
            later.push((index, *end));
        }
    }

    /// The block that a successor stands for, looking through an edge block.
    fn target_of(&self, successor: Label) -> Label {
        match self[successor].origin {
            Origin::Edge { .. } => self.successors(successor)[0],
            Origin::Block(_) => successor,
        }
    }

    fn weigh_successors(&mut self, func: &Function, block: Block, innermost: Option<&OpenLoop>) {
        let label = self.label[block];
        let positions = self[label].successors.clone();
        if positions.len() < 2 {
            return;
        }
        let if_equal = destination_if_equal(func, block).map(|index| self.destinations(label)[index]);
        let mut total = 0.0;
        for position in positions.clone() {
            let successor = self.successors[position];
            let (node, target) = (&self[successor], self.target_of(successor));
            let calls = matches!(node.origin, Origin::Block(own) if starts_with_call(func, own));
            let factors = [
                (node.cold, COLD),
                (innermost.is_some_and(|innermost| !innermost.contains(target.0)), LEAVES_LOOP),
                (calls, CALLS),
                (if_equal == Some(successor), IS_EQUAL),
            ];
            let weight: f32 = factors.iter().filter(|factor| factor.0).map(|factor| factor.1).product();
            self.nodes[successor.0 as usize].probability = weight;
            total += weight;
        }
        for position in positions {
            self.nodes[self.successors[position].0 as usize].probability /= total;
        }
    }
}

impl OpenLoop {
    fn contains(&self, block: u32) -> bool {
        (self.header..=self.last).contains(&block)
    }
}

/// Which destination of the block's `brif` is taken when two integers are equal.
fn destination_if_equal(func: &Function, block: Block) -> Option<usize> {
    let dfg = &func.dfg;
    let InstructionData::Brif { arg, .. } = dfg.insts[func.layout.last_inst(block)?] else { return None };
    match dfg.value_def(arg).inst().map(|inst| dfg.insts[inst]) {
        Some(InstructionData::IntCompare { cond: IntCC::Equal, .. }) => Some(0),
        Some(InstructionData::IntCompare { cond: IntCC::NotEqual, .. }) => Some(1),
        Some(InstructionData::Load { .. }) | None => Some(1),
        _ => None,
    }
}

fn starts_with_call(func: &Function, block: Block) -> bool {
    const REACH: usize = 16;
    let opcodes = func.layout.block_insts(block).take(REACH).map(|inst| func.dfg.insts[inst].opcode());
    opcodes.into_iter().any(Opcode::is_call)
}

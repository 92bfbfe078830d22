//! Where each virtual register is live, and how soon it is likely to be used.

use std::ops::Range;

use regalloc2::{OperandKind, OperandPos, RegClass, VReg};

use super::program::{Lists, Program};
use super::reset;
use crate::operand::Label;

/// The most variables that are tracked into one block, which keeps the time and the memory linear.
const MOST_LIVE: u32 = 128;
/// A use this many instructions away counts half as much as an immediate one.
const HALF_LIFE: u32 = 64;
const ONE: u32 = 1.0_f32.to_bits();
const STEP: u32 = (1 << (f32::MANTISSA_DIGITS - 1)) / HALF_LIFE;

/// About `2^(-distance / HALF_LIFE)`. It is linear between powers of two, and so the same on every host.
#[inline]
fn decay(distance: u32) -> f32 {
    f32::from_bits(ONE - distance.min(100 * HALF_LIFE) * STEP)
}

/// The inverse of [`decay`].
#[inline]
pub(super) fn distance(nearness: f32) -> u32 {
    ONE.saturating_sub(nearness.to_bits()) / STEP
}

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub class: RegClass,
    /// The instruction that defines it, or for a parameter the first of its block.
    pub inst: u32,
    pub block: u32,
    pub is_parameter: bool,
    pub is_used: bool,
    /// Whether it is rematerialized, and so never stored.
    pub is_constant: bool,
    /// Whether it is live into a block that does not list it. It is then stored at its definition, in a slot of its
    /// own.
    pub is_untracked: bool,
}

/// The expected [`decay`] of the distance to a variable's next use.
#[derive(Clone, Copy, Default)]
pub(super) struct Nearness {
    pub any: f32,
    /// Counts only the paths on which no call comes first.
    pub before_call: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Live {
    pub variable: u32,
    is_used_here: bool,
    pub nearness: Nearness,
}

#[derive(Default)]
pub(super) struct Liveness {
    pub variables: Vec<Variable>,
    /// The instructions that read each variable, in order. Passing it to a block does not count.
    pub uses: Lists<u32>,
    /// Each block's parameters, and then the other variables that are live into it.
    pub live_in: Lists<Live>,
    first_calls: Vec<u32>,
    /// The blocks that use each variable, apart from its own.
    exposures: Lists<u32>,
    pairs: Vec<(u32, u32)>,
    found: Vec<(u32, Live)>,
    live_out: LiveOut,
}

/// The variables that are live out of one block.
#[derive(Default)]
pub(super) struct LiveOut {
    generation: u32,
    entries: Vec<(u32, Nearness)>,
}

impl LiveOut {
    pub fn reset(&mut self, variables: usize) {
        self.generation = 0;
        reset(&mut self.entries, variables, Default::default());
    }

    pub fn gather(&mut self, program: &Program, live_in: &Lists<Live>, block: usize) {
        self.generation += 1;
        let (label, arguments) = (Label(block as u32), program.arguments(block));
        for &successor in program.order.successors(label) {
            let probability = program.order.probability(label, successor);
            for (index, live) in live_in.of(successor.0 as usize).iter().enumerate() {
                let variable =
                    arguments.get(index).map_or(live.variable as usize, |argument| argument.vreg());
                let (generation, sum) = &mut self.entries[variable];
                if std::mem::replace(generation, self.generation) != self.generation {
                    *sum = Nearness::default();
                }
                sum.any = (sum.any + probability * live.nearness.any).min(1.0);
                sum.before_call = (sum.before_call + probability * live.nearness.before_call).min(1.0);
            }
        }
    }

    #[inline]
    pub fn get(&self, variable: u32) -> Option<Nearness> {
        let (generation, nearness) = self.entries[variable as usize];
        (generation == self.generation).then_some(nearness)
    }
}

impl Liveness {
    pub fn compute(&mut self, program: &Program) {
        self.find_definitions(program);
        self.find_exposures(program);
        self.find_live_in(program);
        self.live_out.reset(self.variables.len());
        // The second sweep carries the uses in a loop around its back edge.
        for _ in 0..1 + usize::from(program.order.has_loops()) {
            (1..program.blocks.len()).rev().for_each(|block| self.propagate(program, block));
        }
    }

    /// The variable's uses among these instructions.
    #[inline]
    pub fn uses_within(&self, variable: u32, insts: Range<u32>) -> &[u32] {
        let uses = self.uses.of(variable as usize);
        let uses = &uses[uses.partition_point(|&inst| inst < insts.start)..];
        &uses[..uses.partition_point(|&inst| inst < insts.end)]
    }

    fn find_definitions(&mut self, program: &Program) {
        let blank = Variable {
            class: RegClass::Int,
            inst: 0,
            block: 0,
            is_parameter: false,
            is_used: false,
            is_constant: false,
            is_untracked: false,
        };
        reset(&mut self.variables, program.bytes.len(), blank);
        reset(&mut self.first_calls, program.blocks.len(), u32::MAX);
        self.pairs.clear();
        for block in 0..program.blocks.len() {
            let defined =
                |own: VReg, inst| Variable { class: own.class(), inst, block: block as u32, ..blank };
            for &parameter in program.parameters(block) {
                let variable = defined(parameter, program.extent(block).start);
                self.variables[parameter.vreg()] = Variable { is_parameter: true, ..variable };
            }
            for inst in program.extent(block) {
                let outline = &program.insts[inst as usize];
                if outline.clobbers != 0 {
                    self.first_calls[block] = self.first_calls[block].min(inst);
                }
                for operand in program.operands(inst as usize) {
                    let variable = &mut self.variables[operand.vreg().vreg()];
                    if operand.kind() == OperandKind::Def {
                        let is_constant = outline.traits.is_constant;
                        *variable = Variable { is_constant, ..defined(operand.vreg(), inst) };
                    } else {
                        // What must outlast a call that clobbers every register needs a real slot.
                        variable.is_constant &= operand.pos() == OperandPos::Early;
                        variable.is_used = true;
                        self.pairs.push((operand.vreg().vreg() as u32, inst));
                    }
                }
            }
            program.arguments(block).iter().for_each(|own| self.variables[own.vreg()].is_used = true);
        }
        self.uses.fill(self.variables.len(), &self.pairs);
    }

    fn find_exposures(&mut self, program: &Program) {
        self.pairs.clear();
        for block in 1..program.blocks.len() {
            let operands = program.blocks[block].insts.clone().flat_map(|inst| program.operands(inst));
            for own in operands.map(|operand| operand.vreg()).chain(program.arguments(block).iter().copied())
            {
                if self.variables[own.vreg()].block != block as u32 {
                    self.pairs.push((own.vreg() as u32, block as u32));
                }
            }
        }
        self.exposures.fill(self.variables.len(), &self.pairs);
    }

    /// Walks back from each variable's uses to its definition.
    fn find_live_in(&mut self, program: &Program) {
        let mut found = std::mem::take(&mut self.found);
        found.clear();
        for block in 0..program.blocks.len() {
            let parameters = program.parameters(block).iter();
            found.extend(
                parameters.map(|own| (block as u32, self.entering(program, own.vreg() as u32, block))),
            );
        }
        // Short lives go first, so that it is the long ones that a crowded block leaves out.
        self.pairs.clear();
        for (number, variable) in self.variables.iter().enumerate() {
            let last = self.exposures.of(number).last();
            self.pairs.extend(last.map(|last| (last - variable.block, number as u32)));
        }
        if self.pairs.len() > MOST_LIVE as usize {
            self.pairs.sort_unstable();
        }
        // For each block, the last variable that reached it, and how many have.
        let (mut visits, mut pending) = (vec![(u32::MAX, 0); program.blocks.len()], Vec::new());
        for &(_, variable) in &self.pairs {
            visits[self.variables[variable as usize].block as usize].0 = variable;
            pending.extend(self.exposures.of(variable as usize).iter().map(|&block| block as usize));
            while let Some(block) = pending.pop() {
                let (latest, count) = &mut visits[block];
                if std::mem::replace(latest, variable) == variable {
                    continue;
                } else if *count == MOST_LIVE {
                    self.variables[variable as usize].is_untracked = true;
                    continue;
                }
                *count += 1;
                found.push((block as u32, self.entering(program, variable, block)));
                pending.extend(program.predecessors(block));
            }
        }
        self.live_in.fill(program.blocks.len(), &found);
        self.found = found;
    }

    #[inline]
    fn entering(&self, program: &Program, variable: u32, block: usize) -> Live {
        let (extent, uses) = (program.extent(block), self.uses.of(variable as usize));
        let first =
            uses.get(uses.partition_point(|&inst| inst < extent.start)).filter(|&&inst| inst < extent.end);
        let nearness = first.map(|&first| {
            let any = decay(first - extent.start);
            Nearness { any, before_call: if first < self.first_calls[block] { any } else { 0.0 } }
        });
        Live { variable, is_used_here: first.is_some(), nearness: nearness.unwrap_or_default() }
    }

    fn propagate(&mut self, program: &Program, block: usize) {
        self.live_out.gather(program, &self.live_in, block);
        let across = decay(program.extent(block).len() as u32);
        let unless_call = if self.first_calls[block] == u32::MAX { across } else { 0.0 };
        // Arithmetic on subnormal numbers is slow.
        let flushed = |nearness: f32| if nearness < 1e-20 { 0.0 } else { nearness };
        let span = self.live_in.span(block);
        for live in self.live_in.items[span].iter_mut().filter(|live| !live.is_used_here) {
            let Nearness { any, before_call } = self.live_out.get(live.variable).unwrap_or_default();
            live.nearness =
                Nearness { any: flushed(any * across), before_call: flushed(before_call * unless_call) };
        }
    }
}

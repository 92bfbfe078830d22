//! Live ranges, and coalescing.
//!
//! A *web* is a set of variables that block arguments or tied operands connect, and that are never live together. They
//! share a spill slot, and try to share a register. Ranges count the gaps between instructions: gap `n` is just before
//! instruction `n`.

use std::ops::Range;

use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, PReg};
use smallvec::{SmallVec, smallvec};

use super::liveness::{LiveOut, Liveness};
use super::program::{Lists, Program};
use super::reset;
use crate::order::root;

/// Webs grow to at most this many ranges, which keeps merging linear.
const MOST_RANGES: usize = 2048;

type Ranges = SmallVec<[Range<u32>; 2]>;

/// A web has the number of one of its variables.
#[derive(Default)]
pub(super) struct Webs {
    pub of: Vec<u32>,
    /// Sorted, and empty for a number that is not a web's.
    pub ranges: Vec<Ranges>,
    /// The fixed register that the web's operands ask for most often, and how often.
    pub wishes: Vec<(Option<PReg>, f32)>,
    /// The most variables that are live at once in each block, by class. Only loops need this.
    pub pressure: Vec<[u32; 3]>,
    /// The instructions that read or write each web, with the running total of their frequencies.
    touches: Lists<(u32, f64)>,
    pairs: Vec<(u32, (u32, f64))>,
    /// How the numbers of other variables and of local constants change at each instruction, by class.
    changes: Vec<[[i32; 2]; 3]>,
    live_out: LiveOut,
}

impl Webs {
    pub fn coalesce(&mut self, program: &Program, liveness: &Liveness) {
        self.build_ranges(program, liveness);
        if program.order.has_loops() {
            self.measure_pressure(program, liveness);
        }
        self.of.clear();
        self.of.extend(0..liveness.variables.len() as u32);
        self.merge_arguments(program, liveness);
        self.merge_ties(program, liveness);
        for variable in 0..self.of.len() {
            self.of[variable] = root(&mut self.of, variable as u32);
        }
        self.weigh(program);
    }

    /// How often these instructions read or write the web.
    pub fn weight_within(&self, web: u32, insts: Range<u32>) -> f32 {
        let touches = self.touches.of(web as usize);
        let before =
            |end| touches[..touches.partition_point(|own| own.0 < end)].last().map_or(0.0, |own| own.1);
        (before(insts.end) - before(insts.start)) as f32
    }

    pub fn weight(&self, web: u32) -> f32 {
        self.touches.of(web as usize).last().map_or(0.0, |last| last.1 as f32)
    }

    /// The parts of the web's ranges among these gaps.
    pub fn ranges_within(&self, web: u32, gaps: Range<u32>) -> impl Iterator<Item = Range<u32>> {
        let ranges = &self.ranges[web as usize];
        let later = ranges[ranges.partition_point(|range| range.end <= gaps.start)..].iter();
        later
            .map(move |own| own.start.max(gaps.start)..own.end.min(gaps.end))
            .take_while(|own| !own.is_empty())
    }

    /// The rest of the web's range that has this gap.
    #[inline]
    pub fn range_from(&self, web: u32, gap: u32) -> Range<u32> {
        let ranges = &self.ranges[web as usize];
        let own =
            ranges.get(ranges.partition_point(|range| range.end <= gap)).filter(|range| range.start <= gap);
        gap..own.map_or(gap, |range| range.end)
    }

    fn build_ranges(&mut self, program: &Program, liveness: &Liveness) {
        reset(&mut self.ranges, liveness.variables.len(), Ranges::new());
        self.live_out.reset(liveness.variables.len());
        for block in 0..program.blocks.len() {
            self.live_out.gather(program, &liveness.live_in, block);
            let extent = program.extent(block);
            let mut add = |variable: u32, start: u32| {
                let end = match self.live_out.get(variable) {
                    Some(_) => extent.end,
                    None => {
                        liveness.uses_within(variable, extent.clone()).last().map_or(start, |last| last + 1)
                    }
                };
                let ranges = &mut self.ranges[variable as usize];
                match ranges.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ if start < end => ranges.push(start..end),
                    _ => {}
                }
            };
            liveness.live_in.of(block).iter().for_each(|live| add(live.variable, extent.start));
            for inst in extent.clone() {
                for operand in
                    program.operands(inst as usize).iter().filter(|own| own.kind() == OperandKind::Def)
                {
                    add(operand.vreg().vreg() as u32, inst + 1);
                }
            }
        }
    }

    fn measure_pressure(&mut self, program: &Program, liveness: &Liveness) {
        /// More constants than this would be rematerialized, and not crowd out a variable.
        const MOST_CONSTANTS: i32 = 3;
        reset(&mut self.changes, program.insts.len() + 1, [[0; 2]; 3]);
        for (variable, ranges) in liveness.variables.iter().zip(&self.ranges) {
            // A loop's header decides about the constants that come from outside.
            let end =
                if variable.is_constant { program.extent(variable.block as usize).end } else { u32::MAX };
            let (class, kind) = (variable.class as usize, usize::from(variable.is_constant));
            for range in ranges.iter().filter(|range| range.end <= end) {
                self.changes[range.start as usize][class][kind] += 1;
                self.changes[range.end as usize][class][kind] -= 1;
            }
        }
        let mut live = [[0; 2]; 3];
        self.pressure.clear();
        self.pressure.extend(program.blocks.iter().map(|block| {
            self.changes[block.insts.clone()].iter().fold([0; 3], |most, change| {
                live = [0, 1, 2].map(|class| [0, 1].map(|kind| live[class][kind] + change[class][kind]));
                [0, 1, 2].map(|class| {
                    most[class].max((live[class][0] + live[class][1].min(MOST_CONSTANTS)) as u32)
                })
            })
        }));
    }

    /// The hottest edges go first.
    fn merge_arguments(&mut self, program: &Program, liveness: &Liveness) {
        let mut blocks: Vec<_> =
            (0..program.blocks.len()).filter(|&own| !program.arguments(own).is_empty()).collect();
        blocks.sort_by(|&a, &b| program.frequency(b).total_cmp(&program.frequency(a)));
        for block in blocks {
            let parameters = program.parameters(program.graph.successors.of(block)[0].index());
            for (argument, parameter) in program.arguments(block).iter().zip(parameters) {
                self.merge(liveness, argument.vreg(), parameter.vreg());
            }
        }
    }

    /// Joins each result with an input that dies there, if the instruction ties them, or if the result is loop-carried:
    /// then the whole computation stays in one register, and the back edge needs no move.
    fn merge_ties(&mut self, program: &Program, liveness: &Liveness) {
        let (origins, mut is_carried) = self.find_origins(program, liveness);
        for (inst, outline) in program.insts.iter().enumerate().rev() {
            let operands = program.operands(inst);
            for result in operands.iter().filter(|own| own.kind() == OperandKind::Def) {
                let web = root(&mut self.of, result.vreg().vreg() as u32);
                let mut inputs: SmallVec<[usize; 4]> = match (result.constraint(), outline.traits.commutes) {
                    (OperandConstraint::Reuse(tied), Some([a, b])) if usize::from(a) == tied => {
                        smallvec![tied, b.into()]
                    }
                    (OperandConstraint::Reuse(tied), _) => smallvec![tied],
                    (OperandConstraint::Reg, _)
                        if is_carried[web as usize] && result.pos() == OperandPos::Late =>
                    {
                        let is_local = |own: &Operand| {
                            let [own, result] =
                                [own, result].map(|own| liveness.variables[own.vreg().vreg()]);
                            own.class == result.class && own.block == result.block
                        };
                        (0..operands.len())
                            .filter(|&own| {
                                operands[own].kind() == OperandKind::Use && is_local(&operands[own])
                            })
                            .collect()
                    }
                    _ => continue,
                };
                inputs.iter_mut().for_each(|input| *input = operands[*input].vreg().vreg());
                inputs.sort_by_key(|&input| {
                    origins[input].is_none_or(|origin| root(&mut self.of, origin) != web)
                });
                if inputs.into_iter().any(|input| self.merge(liveness, input, web as usize)) {
                    is_carried[root(&mut self.of, web) as usize] |= is_carried[web as usize];
                }
            }
        }
    }

    /// For each variable, the parameter of a loop's header that it is computed from through inputs that die. For each
    /// web, whether it has such a parameter.
    fn find_origins(&mut self, program: &Program, liveness: &Liveness) -> (Vec<Option<u32>>, Vec<bool>) {
        let (mut origins, mut is_carried) = (vec![None; self.of.len()], vec![false; self.of.len()]);
        for (block, node) in program.order.nodes.iter().enumerate().skip_while(|own| own.1.loop_end.is_none())
        {
            for parameter in program.parameters(block).iter().filter(|_| node.loop_end.is_some()) {
                origins[parameter.vreg()] = Some(parameter.vreg() as u32);
                is_carried[root(&mut self.of, parameter.vreg() as u32) as usize] = true;
            }
            for inst in program.extent(block) {
                let (mut origin, operands) = (None, program.operands(inst as usize));
                for input in
                    operands.iter().filter(|own| own.kind() == OperandKind::Use).map(|own| own.vreg().vreg())
                {
                    origin =
                        origin.or(origins[input].filter(|_| liveness.uses.of(input).last() == Some(&inst)));
                }
                for result in operands.iter().filter(|own| own.kind() == OperandKind::Def && origin.is_some())
                {
                    origins[result.vreg().vreg()] = origin;
                }
            }
        }
        (origins, is_carried)
    }

    /// Joins the webs of two variables unless they interfere, and returns whether they are now one.
    fn merge(&mut self, liveness: &Liveness, a: usize, b: usize) -> bool {
        let stays_apart =
            |own: usize| liveness.variables[own].is_constant || liveness.variables[own].is_untracked;
        let mut webs = [a, b].map(|variable| root(&mut self.of, variable as u32) as usize);
        webs.sort_by_key(|&web| self.ranges[web].len());
        let Ok([small, large]) = self.ranges.get_disjoint_mut(webs) else { return true };
        let next =
            |large: &Ranges, range: &Range<u32>| large.partition_point(|other| other.end <= range.start);
        let overlaps =
            |range: &Range<u32>| large.get(next(large, range)).is_some_and(|other| other.start < range.end);
        if stays_apart(a)
            || stays_apart(b)
            || small.len() + large.len() > MOST_RANGES
            || small.iter().any(overlaps)
        {
            return false;
        }
        for mut range in std::mem::take(small) {
            let index = next(large, &range);
            if large.get(index).is_some_and(|after| after.start == range.end) {
                range.end = large.remove(index).end;
            }
            match large[..index].last_mut() {
                Some(before) if before.end == range.start => before.end = range.end,
                _ => large.insert(index, range),
            }
        }
        self.of[webs[0]] = webs[1] as u32;
        true
    }

    fn weigh(&mut self, program: &Program) {
        reset(&mut self.wishes, self.of.len(), (None, 0.0));
        self.pairs.clear();
        for block in 0..program.blocks.len() {
            let frequency = program.frequency(block);
            let touch = |web, inst| (web, (inst, f64::from(frequency)));
            for inst in program.extent(block).filter(|&inst| !program.insts[inst as usize].traits.is_constant)
            {
                for operand in program.operands(inst as usize) {
                    let web = self.of[operand.vreg().vreg()];
                    self.pairs.push(touch(web, inst));
                    if let OperandConstraint::FixedReg(register) = operand.constraint()
                        && frequency > self.wishes[web as usize].1
                    {
                        self.wishes[web as usize] = (Some(register), frequency);
                    }
                }
            }
            // An argument from another web is a copy.
            let Some(target) = program.graph.successors.of(block).first() else { continue };
            for (argument, parameter) in
                program.arguments(block).iter().zip(program.parameters(target.index()))
            {
                let webs = [argument, parameter].map(|own| self.of[own.vreg()]);
                if webs[0] != webs[1] {
                    self.pairs.extend(webs.map(|web| touch(web, program.extent(block).end - 1)));
                }
            }
        }
        self.touches.fill(self.of.len(), &self.pairs);
        for web in 0..self.of.len() {
            for index in self.touches.span(web).skip(1) {
                self.touches.items[index].1 += self.touches.items[index - 1].1;
            }
        }
    }
}

//! Gives the webs that cross blocks or calls a *home*: a register that no other web with that home needs at the same
//! time. A home is only a preference, which keeps a web in one register on all paths where the pressure allows.

use std::ops::Range;

use regalloc2::{OperandConstraint, OperandKind, PReg, RegClass};

use super::masks::{Bank, MaskTree, Masks, bit, masks_of};
use super::program::Program;
use super::reset;
use super::webs::Webs;

/// A callee-saved register is first used for a web only if that saves this many loads and stores per invocation. It
/// costs two, but other webs are likely to use it too.
const WORTH_SAVING: f32 = 0.25;

#[derive(Default)]
pub(super) struct Homes {
    pub of: Vec<Option<PReg>>,
    /// The homes of the webs that each block writes.
    pub written: Vec<Masks>,
    /// The homes in each gap, by class.
    occupied: [MaskTree; 3],
    /// The registers that each instruction names for its operands, calls aside.
    fixed: [MaskTree; 3],
    /// What each call clobbers.
    clobbered: [MaskTree; 3],
    /// How many calls come before each instruction, and the total frequency of so many calls.
    calls_before: Vec<u32>,
    call_totals: Vec<f64>,
    /// Each call's clobbers, by the number that its instruction holds.
    pub clobbers: Vec<Masks>,
    classes: Vec<RegClass>,
}

/// The registers that something else wants during a range of gaps.
#[derive(Clone, Copy, Default)]
pub(super) struct Claims {
    pub homes: u64,
    pub fixed: u64,
    pub clobbered: u64,
}

/// The instructions that a value lives across, if it is live in these gaps.
fn crossed(gaps: &Range<u32>) -> Range<u32> {
    gaps.start..gaps.end.saturating_sub(1).max(gaps.start)
}

impl Homes {
    pub fn choose(&mut self, program: &Program, webs: &Webs, bank: &mut Bank) {
        self.find_claims(program, webs);
        reset(&mut self.of, webs.of.len(), None);
        let mut starts_block = vec![false; program.insts.len() + 1];
        program.blocks.iter().for_each(|block| starts_block[block.insts.end] = true);
        let mut blocks_before = vec![0_u32; starts_block.len()];
        (1..starts_block.len())
            .for_each(|gap| blocks_before[gap] = blocks_before[gap - 1] + u32::from(starts_block[gap]));

        let (mut across_calls, mut others) = (Vec::new(), Vec::new());
        for (web, ranges) in (0..).zip(&webs.ranges) {
            let (Some(first), Some(last)) = (ranges.first(), ranges.last()) else { continue };
            let calls = self.calls_crossed(ranges.iter().cloned());
            if calls > 0.0 {
                across_calls.push((webs.weight(web).min(2.0 * calls), web));
            } else if blocks_before[first.start as usize] != blocks_before[last.end as usize - 1] {
                others.push((webs.weight(web), web));
            }
        }
        let best_first = |a: &(f32, u32), b: &(f32, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        across_calls.sort_unstable_by(best_first);
        for (saving, web) in across_calls {
            let (class, claims) = (self.classes[web as usize] as usize, self.claims_on(webs, web));
            let usable = if saving < WORTH_SAVING { bank.paid[class] } else { bank.all[class] };
            if !self.settle(webs, web, usable & !claims.clobbered, claims, bank) {
                others.push((webs.weight(web), web));
            }
        }
        others.sort_unstable_by(best_first);
        for (weight, web) in others {
            let class = self.classes[web as usize] as usize;
            let usable = if weight < WORTH_SAVING { bank.paid[class] } else { bank.all[class] };
            self.settle(webs, web, usable, self.claims_on(webs, web), bank);
        }
        if program.order.has_loops() {
            self.find_written(program, webs);
        }
    }

    /// How often a value that is live in these gaps crosses a call.
    pub fn calls_crossed(&self, ranges: impl Iterator<Item = Range<u32>>) -> f32 {
        ranges.map(|gaps| self.call_frequency(crossed(&gaps))).sum()
    }

    /// How often these instructions make a call.
    #[inline]
    pub fn call_frequency(&self, insts: Range<u32>) -> f32 {
        let total = |inst: u32| self.call_totals[self.calls_before[inst as usize] as usize];
        (total(insts.end) - total(insts.start)) as f32
    }

    #[inline]
    pub fn claims(&self, class: RegClass, gaps: Range<u32>) -> Claims {
        let (class, insts) = (class as usize, crossed(&gaps));
        let calls = self.calls_before[insts.start as usize]..self.calls_before[insts.end as usize];
        let (fixed, clobbered) = (self.fixed[class].union(insts), self.clobbered[class].union(calls));
        Claims { homes: self.occupied[class].union(gaps), fixed, clobbered }
    }

    fn claims_on(&self, webs: &Webs, web: u32) -> Claims {
        webs.ranges[web as usize].iter().fold(Claims::default(), |all, range| {
            let Claims { homes, fixed, clobbered } = self.claims(self.classes[web as usize], range.clone());
            Claims {
                homes: all.homes | homes,
                fixed: all.fixed | fixed,
                clobbered: all.clobbered | clobbered,
            }
        })
    }

    fn settle(&mut self, webs: &Webs, web: u32, usable: u64, claims: Claims, bank: &mut Bank) -> bool {
        let (class, wish) = (self.classes[web as usize], webs.wishes[web as usize].0.map_or(0, bit));
        let Some(home) = bank.take(class, usable & !claims.homes, [!claims.fixed, wish]) else {
            return false;
        };
        self.of[web as usize] = Some(home);
        for range in &webs.ranges[web as usize] {
            self.occupied[class as usize].add(range.clone(), bit(home));
        }
        true
    }

    fn find_claims(&mut self, program: &Program, webs: &Webs) {
        for tree in self.occupied.iter_mut().chain(&mut self.fixed) {
            tree.reset(program.insts.len() + 1);
        }
        let calls = program.insts.iter().filter(|own| own.clobbers != 0).count();
        self.clobbered.iter_mut().for_each(|tree| tree.reset(calls));
        self.clobbers.clear();
        self.clobbers.extend(program.clobbers.iter().copied().map(masks_of));
        reset(&mut self.classes, webs.of.len(), RegClass::Int);
        program.block_registers.iter().for_each(|own| self.classes[own.vreg()] = own.class());
        reset(&mut self.call_totals, 1, 0.0);
        reset(&mut self.calls_before, 1, 0);
        for block in 0..program.blocks.len() {
            for inst in program.extent(block) {
                let clobbers = program.insts[inst as usize].clobbers;
                let mut masks = self.clobbers[clobbers as usize];
                for operand in program.operands(inst as usize) {
                    self.classes[operand.vreg().vreg()] = operand.class();
                    if let OperandConstraint::FixedReg(register) = operand.constraint() {
                        masks[register.class() as usize] |= bit(register);
                    }
                }
                let calls = self.call_totals.len() as u32 - 1;
                let (trees, at) =
                    if clobbers == 0 { (&mut self.fixed, inst) } else { (&mut self.clobbered, calls) };
                for (tree, mask) in trees.iter_mut().zip(masks).filter(|own| own.1 != 0 && inst > 0) {
                    tree.add(at..at + 1, mask);
                }
                if clobbers != 0 {
                    self.call_totals
                        .push(self.call_totals[calls as usize] + f64::from(program.frequency(block)));
                }
                self.calls_before.push(self.call_totals.len() as u32 - 1);
            }
        }
    }

    fn find_written(&mut self, program: &Program, webs: &Webs) {
        reset(&mut self.written, program.blocks.len(), Masks::default());
        for (block, written) in program.blocks.iter().zip(&mut self.written) {
            for operand in block.insts.clone().flat_map(|inst| program.operands(inst)) {
                if operand.kind() == OperandKind::Def {
                    written[operand.class() as usize] |=
                        self.of[webs.of[operand.vreg().vreg()] as usize].map_or(0, bit);
                }
            }
        }
    }
}

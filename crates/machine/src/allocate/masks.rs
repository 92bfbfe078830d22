//! Sets of registers of one class, as bit masks.

use std::ops::Range;

use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

use super::reset;

pub(super) const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

/// A mask for each class.
pub(super) type Masks = [u64; 3];

pub(super) fn masks_of(registers: PRegSet) -> Masks {
    let mut masks = Masks::default();
    registers.into_iter().for_each(|register| masks[register.class() as usize] |= bit(register));
    masks
}

#[inline]
pub(super) fn bit(register: PReg) -> u64 {
    1 << register.hw_enc()
}

#[inline]
pub(super) fn members(mut mask: u64, class: RegClass) -> impl Iterator<Item = PReg> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| PReg::new(mask.trailing_zeros() as usize, class));
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

/// The target's allocatable registers.
#[derive(Clone, Copy)]
pub(super) struct Bank {
    pub all: Masks,
    preferred: Masks,
    pub callee_saved: Masks,
    /// The registers that the prologue need not save, or will save anyway.
    pub paid: Masks,
}

impl Bank {
    pub fn new(environment: &MachineEnv, callee_saved: PRegSet) -> Self {
        let preferred =
            environment.preferred_regs_by_class.into_iter().fold(PRegSet::empty(), |all, set| all | set);
        let all = PRegSet::from(environment);
        let [all, preferred, callee_saved] = [all, preferred, all & callee_saved].map(masks_of);
        let paid = [0, 1, 2].map(|class| preferred[class] | all[class] & !callee_saved[class]);
        Self { all, preferred, callee_saved, paid }
    }

    /// Takes the cheapest of the `candidates` that meet the most `wishes`, of which the first matters most.
    #[inline]
    pub fn take<const N: usize>(
        &mut self,
        class: RegClass,
        candidates: u64,
        wishes: [u64; N],
    ) -> Option<PReg> {
        let own = class as usize;
        let cheap = [self.paid[own], self.preferred[own], !self.callee_saved[own]];
        let narrow = |left: u64, wish: u64| if left & wish == 0 { left } else { left & wish };
        let register = members(wishes.into_iter().chain(cheap).fold(candidates, narrow), class).next()?;
        self.paid[own] |= bit(register);
        Some(register)
    }
}

/// A mask for each position, as a segment tree, so that adding to a range or reading its union takes logarithmic time.
#[derive(Default)]
pub(super) struct MaskTree {
    /// What was added to the whole of each node, and to any part of it.
    nodes: Vec<(u64, u64)>,
    positions: usize,
}

impl MaskTree {
    pub fn reset(&mut self, positions: usize) {
        self.nodes.clear();
        self.positions = positions.next_power_of_two();
    }

    pub fn add(&mut self, range: Range<u32>, mask: u64) {
        if range.is_empty() {
            return;
        } else if self.nodes.is_empty() {
            reset(&mut self.nodes, 2 * self.positions, (0, 0));
        }
        let nodes = &mut self.nodes;
        visit(self.positions, range, |node, is_inside| {
            nodes[node].0 |= if is_inside { mask } else { 0 };
            nodes[node].1 |= mask;
        });
    }

    #[inline]
    pub fn union(&self, range: Range<u32>) -> u64 {
        let mut union = 0;
        if !range.is_empty() && !self.nodes.is_empty() {
            visit(self.positions, range, |node, is_inside| {
                union |= if is_inside { self.nodes[node].1 } else { self.nodes[node].0 };
            });
        }
        union
    }
}

/// Visits the nodes that tile the range, with `true`, and the ancestors of its two ends, with `false`.
#[inline]
fn visit(positions: usize, range: Range<u32>, mut each: impl FnMut(usize, bool)) {
    let (mut low, mut high) = (positions + range.start as usize, positions + range.end as usize);
    let (mut first, mut last) = (low / 2, (high - 1) / 2);
    while low < high {
        if low % 2 == 1 {
            each(low, true);
        }
        if high % 2 == 1 {
            each(high - 1, true);
        }
        (low, high) = (low.div_ceil(2), high / 2);
    }
    while first > 0 {
        each(first, false);
        if last != first {
            each(last, false);
        }
        (first, last) = (first / 2, last / 2);
    }
}

//! Decides where to set one mode register.
//!
//! A loop whose instructions agree on a mode gets it from its preheader. A data-flow pass then finds each block's mode
//! on entry. Where the mode does not suit an instruction, the new one suits as many of the next ones as it can.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Cause, Event};
use crate::operand::Label;
use crate::order::Order;

pub(super) struct Planner<'a> {
    pub order: &'a Order,
    pub landing: &'a [Label],
    /// The events of each block, if it is emitted.
    pub spans: &'a [Option<Range<usize>>],
    pub events: &'a mut [Event],
    pub register: u8,
}

/// What the events of a loop have in common.
#[derive(Clone, Copy)]
struct Agreement {
    modes: u32,
    tolerated: u32,
    is_demanded: bool,
}

impl Agreement {
    const ANY: Self = Self { modes: u32::MAX, tolerated: u32::MAX, is_demanded: false };

    fn and(self, other: Self) -> Self {
        Self {
            modes: self.modes & other.modes,
            tolerated: self.tolerated & other.tolerated,
            is_demanded: self.is_demanded || other.is_demanded,
        }
    }
}

impl<'a> Planner<'a> {
    pub fn run(mut self) {
        let wanted = self.choose_for_loops();
        for block in 0..self.spans.len() {
            if let [Label(header)] = *self.order.successors(Label(block as u32))
                && header as usize > block
            {
                self.demand_at_exit(block, wanted[header as usize]);
            }
        }
        self.propagate();
    }

    /// The indices of a block's events for this register.
    fn indices(&self, block: usize) -> impl DoubleEndedIterator<Item = usize> + use<'a, '_> {
        let span = self.spans[block].clone().unwrap_or_default();
        span.filter(|&index| self.events[index].demand.register == self.register)
    }

    /// Whether an event constrains the mode. An exit does only once it has been given a demand.
    fn matters(&self, index: usize) -> bool {
        self.events[index].cause != Cause::Exit || self.events[index].demand.modes != 0
    }

    /// The modes that suit the longest run at the start of these events. It is empty if a call or nothing comes first.
    fn run_of(&self, indices: impl Iterator<Item = usize>) -> u32 {
        let mut sets =
            indices.filter(|&index| self.matters(index)).map(|index| self.events[index].demand.modes);
        let first = sets.next().unwrap_or(0);
        let narrow =
            |common: u32, modes: u32| if common & modes == 0 { Err(common) } else { Ok(common & modes) };
        sets.try_fold(first, narrow).unwrap_or_else(|common| common)
    }

    /// For each loop's header, what its instructions and those of its inner loops agree on.
    fn agreements(&self) -> Vec<Agreement> {
        let mut agreements = vec![Agreement::ANY; self.spans.len()];
        // Going backwards, a header absorbs the entries of the later blocks and loops that lie within its own loop.
        let mut outermost = Vec::<usize>::new();
        for block in (0..self.spans.len()).rev() {
            let each = self.indices(block).filter(|&index| self.matters(index)).map(|index| {
                let Event { cause, demand, .. } = self.events[index];
                Agreement {
                    modes: demand.modes,
                    tolerated: demand.tolerated,
                    is_demanded: cause != Cause::Call,
                }
            });
            agreements[block] = each.fold(Agreement::ANY, Agreement::and);
            let last = self.order.nodes[block].loop_end.map_or(block, |last| last.0 as usize);
            while let Some(inner) = outermost.pop_if(|inner| *inner <= last) {
                agreements[block] = agreements[block].and(agreements[inner]);
            }
            outermost.push(block);
        }
        agreements
    }

    /// For each loop's header, the mode that its preheaders should set, as a set of one or none.
    fn choose_for_loops(&mut self) -> Vec<u32> {
        let (agreements, mut wanted) = (self.agreements(), vec![0; self.spans.len()]);
        let lowest = |modes: u32| modes & modes.wrapping_neg();
        let mut header = 0;
        while header < self.spans.len() {
            let Agreement { modes, tolerated, is_demanded } = agreements[header];
            let Some(last) = self.order.nodes[header].loop_end.map(|last| last.0 as usize) else {
                header += 1;
                continue;
            };
            if is_demanded && tolerated != 0 {
                wanted[header] = lowest(if modes != 0 { modes } else { tolerated });
                for index in (header..=last).flat_map(|block| self.indices(block)).collect::<Vec<_>>() {
                    let demand = &mut self.events[index].demand;
                    demand.modes = demand.tolerated & wanted[header];
                }
                header = last;
            } else if self
                .order
                .successors(Label(header as u32))
                .iter()
                .any(|next| self.lands_on(*next) == header)
            {
                // A single block that ends as it starts need not set the mode again.
                wanted[header] =
                    lowest(self.run_of(self.indices(header)) & self.run_of(self.indices(header).rev()));
                self.demand_at_exit(header, wanted[header]);
            }
            header += 1;
        }
        wanted
    }

    fn lands_on(&self, block: Label) -> usize {
        self.landing[block.0 as usize].0 as usize
    }

    fn demand_at_exit(&mut self, block: usize, modes: u32) {
        let exit = self.indices(block).rfind(|&index| self.events[index].cause == Cause::Exit);
        if let Some(exit) = exit.filter(|_| modes != 0) {
            self.events[exit].demand.modes = modes;
        }
    }

    /// A block's entry goes from unvisited to one mode to unknown, so each block is visited at most twice.
    fn propagate(&mut self) {
        let mut entries = vec![None; self.spans.len()];
        entries[0] = Some(None);
        let mut pending = BTreeSet::from([0]);
        while let Some(block) = pending.pop_first() {
            let exit = self.follow(block, entries[block].flatten());
            for &successor in self.order.successors(Label(block as u32)) {
                let successor = self.lands_on(successor);
                let joined = Some(exit.filter(|_| entries[successor].is_none_or(|entry| entry == exit)));
                if std::mem::replace(&mut entries[successor], joined) != joined {
                    pending.insert(successor);
                }
            }
        }
    }

    /// Plans a block that starts in `mode`, and returns the mode that it ends in.
    fn follow(&mut self, block: usize, mut mode: Option<u8>) -> Option<u8> {
        let indices: Vec<usize> = self.indices(block).collect();
        for (position, &index) in indices.iter().enumerate() {
            let (Event { cause, demand, .. }, before) = (self.events[index], mode);
            if cause == Cause::Call {
                mode = None;
            } else if self.matters(index) && mode.is_none_or(|mode| demand.modes >> mode & 1 == 0) {
                mode = Some(self.run_of(indices[position..].iter().copied()).trailing_zeros() as u8);
            }
            self.events[index] = Event { before, after: mode, ..self.events[index] };
        }
        mode
    }
}

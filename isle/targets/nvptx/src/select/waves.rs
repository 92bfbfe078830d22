//! The code of the [votes](crate::votes).

use eyot_ir::terms::*;
use eyot_machine::operand::Label;

use super::Selector;
use super::terms::rules::{self, Context};
use crate::body::Regs;
use crate::votes::Vote;

const WHOLE_WARP: u128 = u32::MAX as u128;

impl Selector<'_> {
    pub(super) fn label_of_vote(&self, vote: usize) -> Label {
        Label((self.order.nodes.len() + vote) as u32)
    }

    /// The lanes that run the block being selected.
    pub(super) fn members(&mut self) -> Regs {
        if self.votes.partial.contains(&self.label.0) { self.lanes } else { self.whole_warp() }
    }

    fn whole_warp(&mut self) -> Regs {
        self.entry_mask.unwrap_or_else(|| self.literal(I32, WHOLE_WARP))
    }

    pub(super) fn note_whole_warp(&mut self) {
        if self.votes.whole.contains(&self.label.0) {
            let all = self.whole_warp();
            self.assign(self.lanes[0], all[0]);
        }
    }

    /// Where a thread must branch to get to `target`.
    pub(super) fn set_out_for(&mut self, target: Label) -> Label {
        let Some(vote) = self.votes.first_between(self.label, target) else { return target };
        let number = self.literal(I32, target.0.into());
        self.assign(self.target_block[0], number[0]);
        self.label_of_vote(vote)
    }

    pub(super) fn vote(&mut self, index: usize) {
        let Vote { block, again, ref onward } = self.votes.all[index];
        let is_bound =
            |this: &mut Self, block: u32| rules::constructor_is_number(this, this.target_block, block);
        let (enters, all) = (is_bound(self, block.0), self.whole_warp());
        let lanes = self.p_ballot(enters, all);
        // A thread that passes on a uniform branch still needs the lanes that it is with.
        let own = self.p_select(I32, lanes, self.lanes, enters);
        self.assign(self.lanes[0], own[0]);
        self.branch_if(enters, block);
        if let Some(first) = again {
            let repeats = rules::constructor_is_nonzero(self, I32, lanes);
            self.branch_if(repeats, self.label_of_vote(first));
        }
        let mut onward = onward.iter().copied();
        let is_last = index + 1 == self.votes.all.len();
        let otherwise =
            if is_last { onward.next_back().map(Label) } else { Some(self.label_of_vote(index + 1)) };
        for target in onward {
            let arrives = is_bound(self, target);
            self.branch_if(arrives, Label(target));
        }
        self.go_to(otherwise.unwrap_or(block), None);
    }
}

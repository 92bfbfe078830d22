//! Adds the moves that take the registers from the end of a block to the start of its successor.

use super::Walk;
use super::file::Held;
use crate::allocate::masks::{Masks, bit};
use crate::allocate::moves::Location;

impl Walk<'_> {
    /// Every predecessor of `block` ends in a jump, so the moves go before that.
    pub(super) fn join(&mut self, block: usize) {
        let (program, liveness) = (self.program, self.liveness);
        self.out.file.clear();
        let mut busy = Masks::default();
        for &held in &self.out.snapshots[self.out.starts[block].clone()] {
            self.out.file.put(held);
            busy[held.register.class() as usize] |= bit(held.register);
        }
        let live_in = liveness.live_in.of(block);
        let wanted: Vec<Option<Held>> =
            live_in.iter().map(|live| self.out.file.find(live.variable)).collect();
        for predecessor in program.predecessors(block) {
            (self.block, self.inst) = (predecessor, program.extent(predecessor).end - 1);
            self.out.restore(predecessor);
            let arguments = program.arguments(predecessor);
            for (index, (live, &wanted)) in live_in.iter().zip(&wanted).enumerate() {
                if liveness.variables[live.variable as usize].is_used {
                    self.pass(
                        arguments.get(index).map_or(live.variable, |own| own.vreg() as u32),
                        live.variable,
                        wanted,
                    );
                }
            }
            self.resolve_parallel_move(busy);
        }
    }

    fn pass(&mut self, source: u32, target: u32, wanted: Option<Held>) {
        let class = self.class(target);
        if let Some(Held { register, .. }) = wanted {
            let from = self.source(source);
            self.out.parallel.add(class, from, Location::Register(register));
        }
        if wanted.is_some_and(|held| !held.is_clean) {
            return;
        }
        if self.web(source) != self.web(target) {
            let (from, to) = (self.source(source), self.backing(target));
            return self.out.parallel.add(class, from, to);
        }
        // The parameter takes over its argument's slot.
        if source != target {
            self.backing(source);
        }
        if let Some(held) = self.out.file.find(source) {
            self.write_back(held);
            self.out.file.put(Held { is_clean: true, ..held });
        }
    }
}

//! Turns a parallel move into a sequence.

use regalloc2::{PReg, RegClass};
use rustc_hash::FxHashMap;

use super::masks::{Masks, bit, members};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Location {
    Register(PReg),
    /// The spill slot of a web.
    Slot(u32),
    /// The result of this instruction, which can run anywhere.
    Constant(u32),
    /// A slot for the value that breaks a cycle, or for a register that is borrowed.
    Scratch {
        class: u8,
        is_borrowed: bool,
    },
}

#[derive(Default)]
pub(super) struct ParallelMove {
    /// Each move's class, source and destination.
    moves: Vec<(RegClass, Location, Location)>,
    /// How many pending moves read each destination, and the move that writes it.
    pending: FxHashMap<Location, (u32, usize)>,
}

impl ParallelMove {
    #[inline]
    pub fn add(&mut self, class: RegClass, from: Location, to: Location) {
        if from != to {
            self.moves.push((class, from, to));
        }
    }

    /// The registers of this class that the moves write.
    pub fn written(&self, class: RegClass) -> u64 {
        let each = self.moves.iter().map(|own| match own.2 {
            Location::Register(register) if register.class() == class => bit(register),
            _ => 0,
        });
        each.fold(0, |all, own| all | own)
    }

    /// Emits the moves as `(from, to)`, and forgets them. It may overwrite those `spare` registers that no move reads,
    /// and borrows one of `all` if it needs to.
    pub fn resolve(&mut self, mut spare: Masks, all: Masks, emit: impl FnMut(Location, Location)) {
        if self.moves.is_empty() {
            return;
        }
        // A destination is spare too until it is written, so the moves to slots go first.
        self.moves.sort_by_key(|own| matches!(own.2, Location::Register(_)));
        self.moves.iter().for_each(|own| set(&mut spare, own.2, true));
        self.moves.iter().for_each(|own| set(&mut spare, own.1, false));
        let mut copier = Copier { spare, all, emit };

        self.pending.extend(self.moves.iter().enumerate().map(|(index, own)| (own.2, (0, index))));
        for (_, from, _) in &self.moves {
            self.pending.get_mut(from).into_iter().for_each(|entry| entry.0 += 1);
        }
        for &(.., mut to) in &self.moves {
            while let Some(&(0, index)) = self.pending.get(&to) {
                let (class, from, _) = self.moves[index];
                self.pending.remove(&to);
                copier.copy(class, from, to);
                self.pending.get_mut(&from).into_iter().for_each(|entry| entry.0 -= 1);
                to = from;
            }
        }
        // Only cycles remain.
        for &(class, _, start) in &self.moves {
            if !self.pending.contains_key(&start) {
                continue;
            }
            let spare = copier.spare;
            let temporary =
                first(spare, class).unwrap_or(Location::Scratch { class: class as u8, is_borrowed: false });
            copier.copy(class, start, temporary);
            let mut to = start;
            while let Some((_, index)) = self.pending.remove(&to) {
                let from = self.moves[index].1;
                copier.copy(class, if from == start { temporary } else { from }, to);
                to = from;
            }
            copier.spare = spare;
        }
        self.moves.clear();
    }
}

struct Copier<F> {
    spare: Masks,
    all: Masks,
    emit: F,
}

impl<F: FnMut(Location, Location)> Copier<F> {
    /// A copy that names no register goes through one.
    fn copy(&mut self, class: RegClass, from: Location, to: Location) {
        set(&mut self.spare, to, false);
        if matches!((from, to), (Location::Register(_), _) | (_, Location::Register(_))) {
            return (self.emit)(from, to);
        }
        let (free, saved) =
            (first(self.spare, class), Location::Scratch { class: class as u8, is_borrowed: true });
        let shuttle = free.or(first(self.all, class)).expect("a class in use has registers");
        let steps = [(shuttle, saved), (from, shuttle), (shuttle, to), (saved, shuttle)];
        steps[if free.is_some() { 1..3 } else { 0..4 }].iter().for_each(|&(from, to)| (self.emit)(from, to));
    }
}

fn first(masks: Masks, class: RegClass) -> Option<Location> {
    members(masks[class as usize], class).next().map(Location::Register)
}

fn set(masks: &mut Masks, location: Location, is_member: bool) {
    if let Location::Register(register) = location {
        let mask = &mut masks[register.class() as usize];
        *mask = *mask & !bit(register) | if is_member { bit(register) } else { 0 };
    }
}

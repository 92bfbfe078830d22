//! Makes way for an instruction that names its own registers, as a call does.

use std::ops::Range;

use regalloc2::{Operand, OperandPos, PReg};
use smallvec::SmallVec;

use super::Walk;
use super::file::Held;
use super::instructions::{Locks, fixed, is_input, variable};
use crate::allocate::masks::bit;
use crate::allocate::moves::Location;

impl Walk<'_> {
    /// Moves inputs into their fixed registers, and other variables out of those and out of what is overwritten.
    pub(super) fn fill_fixed_registers(&mut self, span: Range<usize>, locks: &mut Locks) {
        let mut passed = SmallVec::<[Held; 8]>::new();
        for index in span.clone() {
            let operand = self.out.constraints[index];
            let Some(register) = fixed(operand) else { continue };
            let (class, variable) = (register.class(), variable(operand));
            self.out.locations[index] = Location::Register(register);
            self.bank.paid[class as usize] |= bit(register) & self.bank.all[class as usize];
            if !is_input(operand) {
                locks.written[class as usize] |= bit(register);
            } else if locks.read[class as usize] & bit(register) == 0 {
                let from = self.source(variable);
                self.out.parallel.add(class, from, Location::Register(register));
                let is_clean = self.out.file.find(variable).is_none_or(|held| held.is_clean);
                passed.push(Held { variable, register, is_clean });
            }
            if operand.pos() == OperandPos::Early {
                locks.read[class as usize] |= bit(register);
            }
        }

        let mut displaced = SmallVec::<[(u32, Held, bool, bool); 16]>::new();
        for register in self.out.file.registers() {
            let (held, class) = (self.out.file.at(register), register.class() as usize);
            let is_own = |own: &Held| own.register == register && own.variable == held.variable;
            let is_taken = locks.read[class] & bit(register) != 0 && !passed.iter().any(is_own);
            let is_passed = passed.iter().any(|own| own.variable == held.variable);
            if !is_taken && !is_passed && locks.written[class] & bit(register) == 0 {
                continue;
            }
            let reads =
                self.out.constraints[span.clone()].iter().filter(|&&own| variable(own) == held.variable);
            let is_read = reads.clone().any(|&own| fixed(own).is_none());
            let is_read_late = reads.clone().any(|own| own.pos() == OperandPos::Late);
            let survives = is_read_late || self.survives(held.variable);
            if !survives && !is_read {
                self.out.file.remove(register);
            } else if is_taken || survives && locks.written[class] & bit(register) != 0 {
                self.out.file.remove(register);
                displaced.push((self.remoteness(held.variable, false), held, survives, is_read));
            }
        }
        displaced.sort_by_key(|own| (self.home(own.1.variable).is_none(), own.0));
        let mut doomed = SmallVec::<[Held; 4]>::new();
        for (_, held, survives, is_read) in displaced {
            let refuge = survives.then(|| self.refuge(held, locks)).flatten();
            match refuge {
                Some(register) => self.relocate(held, register),
                None if is_read => doomed.push(held),
                None => self.write_back(held),
            }
        }
        // These have to last only until the instruction has read them.
        for held in doomed {
            let class = held.register.class();
            let free = self.free(class) & !locks.read[class as usize];
            match self.bank.take(class, free, [bit(held.register)]) {
                Some(register) => self.relocate(held, register),
                None => self.write_back(held),
            }
        }
        for held in passed {
            let class = held.register.class() as usize;
            let lasts = self.bank.all[class] & !locks.written[class] & bit(held.register) != 0;
            if lasts && !self.out.file.is_taken(held.register) && self.is_better_off_in(held) {
                self.out.file.place(held.variable).into_iter().for_each(|old| _ = self.out.file.remove(old));
                self.out.file.put(held);
            }
        }
        self.resolve_parallel_move([0, 1, 2].map(|class| self.out.file.taken[class] | locks.read[class]));
    }

    /// Whether a variable should stay in the fixed register that it was copied to: if it has no other, or if the next
    /// instruction wants it there too.
    fn is_better_off_in(&self, Held { variable: own, register, .. }: Held) -> bool {
        let is_last = self.inst + 1 == self.program.extent(self.block).end;
        let wants = |&operand: &Operand| variable(operand) == own && fixed(operand) == Some(register);
        let dies_next = self.out.live_out.get(own).is_none()
            && self.liveness.uses.of(own as usize).last() == Some(&(self.inst + 1));
        self.out.file.place(own).is_none()
            || !is_last && dies_next && self.program.operands(self.inst as usize + 1).iter().any(wants)
    }

    fn relocate(&mut self, held: Held, register: PReg) {
        self.out.parallel.add(
            register.class(),
            Location::Register(held.register),
            Location::Register(register),
        );
        self.out.file.put(Held { register, ..held });
    }

    /// A register that keeps a displaced variable past the instruction, if one is worth the move.
    fn refuge(&mut self, held: Held, locks: &Locks) -> Option<PReg> {
        let (class, variable) = (held.register.class(), held.variable);
        let safe = !(locks.read[class as usize] | locks.written[class as usize]);
        let free = self.free(class) & safe;
        if self.is_constant(variable) {
            None
        } else if self.program.insts[self.inst as usize].clobbers != 0 {
            let gaps = self.webs.range_from(self.web(variable), self.inst);
            let unclaimed = self.bank.paid[class as usize] & !self.homes.claims(class, gaps).homes;
            let wanted = if held.is_clean { 0 } else { unclaimed } | self.home(variable).map_or(0, bit);
            self.best_for(variable, self.inst, free & wanted, 0)
        } else if free != 0 {
            self.best_for(variable, self.inst, free, 0)
        } else {
            let inputs = self.program.operands(self.inst as usize).iter().filter(|own| own.class() == class);
            let inputs = inputs.filter_map(|&own| self.out.file.place(self::variable(own)));
            let others = safe
                & !inputs.fold(0, |all, register| all | bit(register))
                & !self.out.parallel.written(class);
            let (gain, register) = self.victim(class, others)?;
            (gain > self.evictability(held)).then(|| self.evict(register)).map(|()| register)
        }
    }
}

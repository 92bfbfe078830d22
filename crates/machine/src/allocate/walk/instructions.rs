//! Meets the constraints of one instruction.

use std::ops::Range;

use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, PReg};

use super::Walk;
use super::file::Held;
use crate::allocate::masks::{CLASSES, Masks, bit, members};
use crate::allocate::moves::Location;

/// A spilled input that may be a memory operand is reloaded anyway if it is used again within this many instructions.
const SOON: u32 = 24;

/// The registers that an instruction has spoken for.
#[derive(Default)]
pub(super) struct Locks {
    /// Its inputs and its early results.
    pub read: Masks,
    /// Its clobbers and its results.
    pub written: Masks,
}

#[inline]
pub(super) fn variable(operand: Operand) -> u32 {
    operand.vreg().vreg() as u32
}

#[inline]
pub(super) fn fixed(operand: Operand) -> Option<PReg> {
    if let OperandConstraint::FixedReg(register) = operand.constraint() { Some(register) } else { None }
}

#[inline]
pub(super) fn is_input(operand: Operand) -> bool {
    operand.kind() == OperandKind::Use
}

impl Walk<'_> {
    pub(super) fn instruction(&mut self) {
        let outline = &self.program.insts[self.inst as usize];
        let span = outline.constraints();
        if outline.traits.is_constant && self.is_constant(variable(self.out.constraints[span.start])) {
            self.out.constraints[span.start] = Operand::any_def(self.out.constraints[span.start].vreg());
            self.out.locations[span.start] = Location::Constant(self.inst);
            return;
        }
        if let Some(pair) = outline.traits.commutes {
            self.commute(span.clone(), pair.map(|position| span.start + usize::from(position)));
        }
        let mut locks = Locks { written: self.homes.clobbers[outline.clobbers as usize], ..Locks::default() };
        let is_special = outline.clobbers != 0
            || self.out.constraints[span.clone()].iter().any(|&own| fixed(own).is_some());
        if is_special {
            self.fill_fixed_registers(span.clone(), &mut locks);
        }
        self.load_inputs(span.clone(), &mut locks);
        let overwritten = locks.written;
        for index in span.clone() {
            let operand = self.out.constraints[index];
            if !is_input(operand) && operand.pos() == OperandPos::Early && fixed(operand).is_none() {
                let class = operand.class() as usize;
                let avoided = locks.read[class] | locks.written[class];
                let register = self.vacant_for(variable(operand), self.inst + 1, avoided, 0);
                self.define(index, register, &mut locks);
            }
        }
        self.release(span.clone(), OperandKind::Use);
        for class in CLASSES {
            let lost = overwritten[class as usize] & self.out.file.taken[class as usize];
            members(lost, class).for_each(|register| self.evict(register));
        }
        self.place_results(span.clone(), &mut locks);
        self.release(span, OperandKind::Def);
    }

    /// Frees the registers of the inputs or the results that are not needed again.
    #[inline]
    fn release(&mut self, span: Range<usize>, kind: OperandKind) {
        for index in span {
            let operand = self.out.constraints[index];
            if operand.kind() == kind
                && let Some(register) = self.out.file.place(variable(operand))
                && !self.survives(variable(operand))
            {
                self.out.file.remove(register);
            }
        }
    }

    /// Swaps two inputs if that saves a move or a reload.
    fn commute(&mut self, span: Range<usize>, [first, second]: [usize; 2]) {
        let operands = [first, second].map(|index| self.out.constraints[index]);
        let [a, b] = operands.map(variable);
        let straight = self.cost(span.clone(), first, a) + self.cost(span.clone(), second, b);
        if straight > 0 && self.cost(span.clone(), first, b) + self.cost(span, second, a) < straight {
            let with = |own: Operand, other: Operand| {
                Operand::new(other.vreg(), own.constraint(), own.kind(), own.pos())
            };
            self.out.constraints[first] = with(operands[0], operands[1]);
            self.out.constraints[second] = with(operands[1], operands[0]);
        }
    }

    /// What it costs to have `input` as operand `index`: 2 for each instruction, and 1 for a result away from its home.
    fn cost(&mut self, span: Range<usize>, index: usize, input: u32) -> u32 {
        let constraint = self.out.constraints[index].constraint();
        let Some(register) = self.out.file.place(input) else {
            return if constraint == OperandConstraint::Any && !self.is_constant(input) { 0 } else { 2 };
        };
        let tie = OperandConstraint::Reuse(index - span.start);
        match (constraint, self.out.constraints[span].iter().copied().find(|own| own.constraint() == tie)) {
            (OperandConstraint::FixedReg(fixed), _) => 2 * u32::from(fixed != register),
            (_, Some(_)) if self.survives(input) => 2,
            (_, Some(result)) => self.home(variable(result)).is_some_and(|home| home != register).into(),
            (_, None) => 0,
        }
    }

    fn load_inputs(&mut self, span: Range<usize>, locks: &mut Locks) {
        let mut is_complete = true;
        for index in span.clone() {
            let operand = self.out.constraints[index];
            if !is_input(operand) || fixed(operand).is_some() {
                continue;
            }
            let class = operand.class() as usize;
            match self.out.file.place(variable(operand)) {
                Some(register)
                    if operand.pos() == OperandPos::Late && locks.written[class] & bit(register) != 0 =>
                {
                    self.write_back(self.out.file.at(register));
                    self.out.locations[index] = self.backing(variable(operand));
                }
                Some(register) => {
                    self.out.locations[index] = Location::Register(register);
                    locks.read[class] |= bit(register);
                }
                None => is_complete = false,
            }
        }
        if !is_complete {
            self.reload_inputs(span.clone(), OperandConstraint::Reg, locks);
            self.reload_inputs(span, OperandConstraint::Any, locks);
        }
    }

    fn reload_inputs(&mut self, span: Range<usize>, constraint: OperandConstraint, locks: &mut Locks) {
        for index in span.clone() {
            let operand = self.out.constraints[index];
            if !is_input(operand) || operand.constraint() != constraint {
                continue;
            }
            let (class, input, is_late) =
                (operand.class(), variable(operand), operand.pos() == OperandPos::Late);
            let register = match self.out.file.place(input) {
                Some(register) if !is_late || locks.written[class as usize] & bit(register) == 0 => register,
                _ if is_late || constraint == OperandConstraint::Any && !self.is_worth_reloading(input) => {
                    self.out.locations[index] = self.backing(input);
                    continue;
                }
                _ => {
                    // An input that dies here goes where the result that is tied to it belongs.
                    let tie = OperandConstraint::Reuse(index - span.start);
                    let result = self.out.constraints[span.clone()]
                        .iter()
                        .copied()
                        .find(|own| own.constraint() == tie);
                    let (owner, gap) = match result {
                        Some(result) if !self.survives(input) => (variable(result), self.inst + 1),
                        _ => (input, self.inst),
                    };
                    let register = self.vacant_for(owner, gap, locks.read[class as usize], 0);
                    let from = self.backing(input);
                    self.emit(from, Location::Register(register));
                    self.out.file.put(Held { variable: input, register, is_clean: true });
                    register
                }
            };
            self.out.locations[index] = Location::Register(register);
            locks.read[class as usize] |= bit(register);
        }
    }

    fn is_worth_reloading(&mut self, input: u32) -> bool {
        let class = self.class(input);
        let has_room = (self.free(class) & self.bank.paid[class as usize]).count_ones() > 1;
        self.is_constant(input) || has_room && self.survives(input) && self.remoteness(input, true) < SOON
    }

    fn place_results(&mut self, span: Range<usize>, locks: &mut Locks) {
        let mut has_tie = false;
        for index in span.clone() {
            let operand = self.out.constraints[index];
            match operand.constraint() {
                OperandConstraint::FixedReg(register) if !is_input(operand) => {
                    self.define(index, register, locks)
                }
                OperandConstraint::Reuse(input) => {
                    self.tie(index, span.start + input, locks);
                    has_tie = true;
                }
                _ => {}
            }
        }
        for index in span {
            let operand = self.out.constraints[index];
            if !is_input(operand)
                && operand.pos() == OperandPos::Late
                && operand.constraint() == OperandConstraint::Reg
            {
                // An instruction with a tied operand may write its results before it has read its other inputs.
                let read = locks.read[operand.class() as usize];
                let avoided = locks.written[operand.class() as usize] | if has_tie { read } else { 0 };
                let register = self.vacant_for(variable(operand), self.inst + 1, avoided, read);
                self.define(index, register, locks);
            }
        }
    }

    /// Gives a result the register of its input, or of a copy of the input.
    fn tie(&mut self, index: usize, input_index: usize, locks: &mut Locks) {
        let Location::Register(own) = self.out.locations[input_index] else {
            unreachable!("a tied input is in a register")
        };
        let (class, result) = (own.class(), variable(self.out.constraints[index]));
        let is_usable = locks.written[class as usize] & bit(own) == 0;
        let avoided = locks.read[class as usize] | locks.written[class as usize];
        let is_full = self.free(class) & !avoided == 0;
        if is_usable && self.out.file.is_taken(own) {
            let held = self.out.file.at(own);
            if is_full
                && (held.is_clean
                    || self.victim(class, !avoided | bit(own)).is_some_and(|best| best.1 == own))
            {
                self.evict(own);
            } else if self.home(result) == Some(own) && self.home(held.variable) != Some(own) {
                let register = self.vacant_for(held.variable, self.inst, avoided, 0);
                self.emit(Location::Register(own), Location::Register(register));
                self.out.file.remove(own);
                self.out.file.put(Held { register, ..held });
            }
        }
        let mut register = own;
        if !is_usable || self.out.file.is_taken(own) {
            register = self.vacant_for(result, self.inst + 1, avoided, 0);
            self.emit(Location::Register(own), Location::Register(register));
            self.out.locations[input_index] = Location::Register(register);
        }
        self.define(index, register, locks);
    }

    #[inline]
    fn define(&mut self, index: usize, register: PReg, locks: &mut Locks) {
        let variable = variable(self.out.constraints[index]);
        self.out.locations[index] = Location::Register(register);
        self.out.file.put(Held { variable, register, is_clean: false });
        self.out.spills[variable as usize].source = Some(register);
        locks.written[register.class() as usize] |= bit(register);
    }
}

//! What the registers hold at one point.

use regalloc2::PReg;

use crate::allocate::masks::{CLASSES, Masks, bit, members};
use crate::allocate::reset;

#[derive(Clone, Copy)]
pub(super) struct Held {
    pub variable: u32,
    pub register: PReg,
    /// Whether the variable is in its slot too, or is a constant.
    pub is_clean: bool,
}

/// A variable is in at most one register.
#[derive(Default)]
pub(super) struct File {
    pub taken: Masks,
    /// By the register's index. Only those in `taken` mean anything.
    contents: Vec<Held>,
    places: Vec<Option<PReg>>,
}

impl File {
    pub fn reset(&mut self, variables: usize) {
        self.taken = Masks::default();
        self.contents
            .resize(PReg::NUM_INDEX, Held { variable: 0, register: PReg::invalid(), is_clean: false });
        reset(&mut self.places, variables, None);
    }

    pub fn clear(&mut self) {
        self.registers().for_each(|register| _ = self.remove(register));
    }

    pub fn registers(&self) -> impl Iterator<Item = PReg> + use<> {
        self.taken.into_iter().zip(CLASSES).flat_map(|(mask, class)| members(mask, class))
    }

    pub fn held(&self) -> impl Iterator<Item = Held> {
        self.registers().map(|register| self.at(register))
    }

    #[inline]
    pub fn is_taken(&self, register: PReg) -> bool {
        self.taken[register.class() as usize] & bit(register) != 0
    }

    #[inline]
    pub fn at(&self, register: PReg) -> Held {
        self.contents[register.index()]
    }

    #[inline]
    pub fn place(&self, variable: u32) -> Option<PReg> {
        self.places[variable as usize]
    }

    #[inline]
    pub fn find(&self, variable: u32) -> Option<Held> {
        self.place(variable).map(|register| self.at(register))
    }

    #[inline]
    pub fn put(&mut self, held: Held) {
        self.taken[held.register.class() as usize] |= bit(held.register);
        self.contents[held.register.index()] = held;
        self.places[held.variable as usize] = Some(held.register);
    }

    #[inline]
    pub fn remove(&mut self, register: PReg) -> Held {
        let held = self.at(register);
        self.taken[register.class() as usize] &= !bit(register);
        self.places[held.variable as usize] = None;
        held
    }
}

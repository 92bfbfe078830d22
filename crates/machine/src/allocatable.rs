//! The allocatable registers, and which of them are callee-saved.

use cranelift_codegen::isa::CallConv;
use eyot_ir::tuning::Registers;
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

use crate::usage::Usage;

pub struct Allocatable {
    /// The first has all the registers. The second has those that are left to a function which needs more of each: the
    /// lower half of the floats, which is all that some encodings can name, or every other vector register.
    environments: [MachineEnv; 2],
    /// The size of a vector register, if two neighbours can hold one wider value.
    paired_above: Option<u32>,
    pub all: PRegSet,
    kept: PRegSet,
}

impl Allocatable {
    /// `volatile` are the caller-saved registers, and `kept` the callee-saved ones.
    pub fn new(volatile: PRegSet, kept: PRegSet) -> Self {
        Self::preferring(volatile, volatile, kept)
    }

    /// As `new`, but the allocator prefers the registers in `free`, which cost nothing extra to use.
    pub fn preferring(free: PRegSet, volatile: PRegSet, kept: PRegSet) -> Self {
        let all = volatile | kept;
        let floats = all.into_iter().filter(|register| register.class() == RegClass::Float).count();
        let is_low = |register: PReg| register.class() != RegClass::Float || register.hw_enc() < floats / 2;
        let environments =
            [environment(free, all), environment(free, all.into_iter().filter(|&own| is_low(own)).collect())];
        Self { environments, paired_above: None, all, kept }
    }

    /// The same registers, but a function with a vector of more than `bytes` has each even one with its neighbour.
    pub fn pairing_vectors_above(mut self, bytes: u32) -> Self {
        let free = self.environments[0]
            .preferred_regs_by_class
            .into_iter()
            .fold(PRegSet::empty(), |all, set| all | set);
        let is_first =
            |register: &PReg| register.class() != RegClass::Vector || register.hw_enc().is_multiple_of(2);
        self.environments[1] = environment(free, self.all.into_iter().filter(is_first).collect());
        Self { paired_above: Some(bytes), ..self }
    }

    pub(crate) fn environment(&self, usage: &Usage) -> &MachineEnv {
        let is_confined = match self.paired_above {
            Some(bytes) => usage.widest(RegClass::Vector) > bytes,
            None => usage.nameable(RegClass::Float) < u8::MAX,
        };
        &self.environments[usize::from(is_confined)]
    }

    pub fn counts(&self) -> Registers {
        let count = |class| self.all.into_iter().filter(|register| register.class() == class).count() as u32;
        Registers {
            integers: count(RegClass::Int),
            vectors: count(RegClass::Float).max(count(RegClass::Vector)),
        }
    }

    pub(crate) fn callee_saved(&self) -> PRegSet {
        self.kept
    }

    pub fn preserved(&self, convention: CallConv) -> PRegSet {
        if convention == CallConv::PreserveAll { self.all } else { self.kept }
    }

    /// As in Cranelift, only the platform's conventions preserve any registers when the callee throws.
    pub fn clobbers(&self, callee: CallConv, catches: bool) -> PRegSet {
        match callee {
            CallConv::Tail | CallConv::PreserveAll if catches => self.all,
            _ => self.all & self.preserved(callee).invert(),
        }
    }
}

fn environment(free: PRegSet, all: PRegSet) -> MachineEnv {
    let by_class = |set: PRegSet| {
        [RegClass::Int, RegClass::Float, RegClass::Vector]
            .map(|class| set.into_iter().filter(|register| register.class() == class).collect())
    };
    MachineEnv {
        preferred_regs_by_class: by_class(all & free),
        non_preferred_regs_by_class: by_class(all & free.invert()),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

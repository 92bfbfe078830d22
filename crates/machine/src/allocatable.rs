//! The allocatable registers, and which of them are callee-saved.

use cranelift_codegen::isa::CallConv;
use eyot_ir::tuning::Registers;
use regalloc2::{MachineEnv, PRegSet, RegClass};

use crate::usage::Usage;

pub struct Allocatable {
    /// One environment has all the float registers. The other has the lower half, which is all that some encodings can
    /// name.
    environments: [MachineEnv; 2],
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
        let environments = [usize::MAX, floats / 2].map(|limit| {
            let by_class = |set: PRegSet| {
                let limits =
                    [(RegClass::Int, usize::MAX), (RegClass::Float, limit), (RegClass::Vector, usize::MAX)];
                limits.map(|(class, limit)| {
                    set.into_iter()
                        .filter(|register| register.class() == class && register.hw_enc() < limit)
                        .collect()
                })
            };
            MachineEnv {
                preferred_regs_by_class: by_class(free),
                non_preferred_regs_by_class: by_class(all & free.invert()),
                scratch_by_class: [None; 3],
                fixed_stack_slots: Vec::new(),
            }
        });
        Self { environments, all, kept }
    }

    pub(crate) fn environment(&self, usage: &Usage) -> &MachineEnv {
        &self.environments[usize::from(usage.nameable(RegClass::Float) < u8::MAX)]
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

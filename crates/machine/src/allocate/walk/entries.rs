//! Decides what the registers hold at the start of a block.

use std::ops::Range;

use regalloc2::PReg;

use super::Walk;
use super::file::Held;
use crate::allocate::liveness::Nearness;
use crate::allocate::masks::bit;

/// A variable that is live into a block where paths meet, and how it arrives from the predecessors so far.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub variable: u32,
    pub is_parameter: bool,
    pub nearness: Nearness,
    /// The register that most paths have it in, and that register's lead in the vote.
    pub register: Option<PReg>,
    lead: f32,
    /// The share of the paths that would have to load it, and of those that would have to store it.
    pub loads: f32,
    pub stores: f32,
    pub priority: f32,
}

impl Candidate {
    fn vote(&mut self, register: PReg, weight: f32) {
        self.lead += if self.register == Some(register) { weight } else { -weight };
        if self.lead <= 0.0 {
            (self.register, self.lead) = (Some(register), -self.lead);
        }
    }
}

impl Walk<'_> {
    /// Continues from the only predecessor. Nothing needs to know the result, so the span is empty.
    pub(super) fn inherit(&mut self) -> Range<usize> {
        let predecessor = self.program.predecessors(self.block).next();
        if let Some(predecessor) = predecessor.filter(|&own| own + 1 != self.block) {
            self.out.restore(predecessor);
        }
        for register in self.out.file.registers() {
            let variable = self.out.file.at(register).variable;
            // Only a `try_call` defines a variable at the end of a block, so none of this block's is here yet.
            if self.out.live_out.get(variable).is_none() && self.next_use(variable, self.inst).is_none() {
                self.out.file.remove(register);
            }
        }
        0..0
    }

    pub(super) fn merge(&mut self) -> Range<usize> {
        let mut candidates = std::mem::take(&mut self.out.candidates);
        self.survey(&mut candidates);
        self.out.file.clear();
        candidates.retain(|own| self.liveness.variables[own.variable as usize].is_used);
        match self.program.order.nodes[self.block].loop_end {
            Some(last) => self.enter_loop(&mut candidates, last.0 as usize),
            None => self.enter_join(&mut candidates),
        }
        self.out.candidates = candidates;
        self.out.snapshot()
    }

    fn survey(&mut self, candidates: &mut Vec<Candidate>) {
        let (program, block) = (self.program, self.block);
        candidates.clear();
        candidates.extend(self.liveness.live_in.of(block).iter().enumerate().map(|(index, live)| {
            Candidate {
                variable: live.variable,
                is_parameter: index < program.parameters(block).len(),
                nearness: live.nearness,
                register: None,
                lead: 0.0,
                loads: 0.0,
                stores: 0.0,
                priority: 0.0,
            }
        }));
        let earlier = || program.predecessors(block).filter(|&own| own < block);
        let total: f32 = earlier().map(|own| program.frequency(own)).sum();
        for predecessor in earlier() {
            self.out.restore(predecessor);
            let (share, arguments) =
                ((program.frequency(predecessor) / total).max(1e-6), program.arguments(predecessor));
            for (index, candidate) in candidates.iter_mut().enumerate() {
                let source = arguments.get(index).map_or(candidate.variable, |own| own.vreg() as u32);
                let (held, is_copy) =
                    (self.out.file.find(source), self.web(source) != self.web(candidate.variable));
                match held {
                    Some(Held { register, .. }) => {
                        let is_home = self.home(candidate.variable) == Some(register);
                        candidate.vote(register, if is_home { 2.0 * share } else { share });
                    }
                    // A copy goes through a register in any case.
                    None if is_copy => {}
                    None => candidate.loads += share,
                }
                if is_copy || held.is_some_and(|held| !held.is_clean) {
                    candidate.stores += share;
                }
            }
        }
    }

    /// Keeps a variable in a register if the reloads that this saves later outnumber those that it needs here.
    fn enter_join(&mut self, candidates: &mut Vec<Candidate>) {
        candidates.retain_mut(|own| {
            let callee_saved = self.bank.callee_saved[self.class(own.variable) as usize];
            let lasts = own.register.is_some_and(|register| callee_saved & bit(register) != 0);
            let nearness = if lasts { own.nearness.any } else { own.nearness.before_call };
            let stores = if own.is_parameter { own.stores } else { 0.0 };
            own.priority = own.nearness.any + stores - own.loads;
            own.loads == 0.0 || nearness * (1.0 + stores) > own.loads && own.register.is_some()
        });
        candidates.sort_by(|a, b| b.priority.total_cmp(&a.priority));
        let mut room = self.bank.all.map(u64::count_ones);
        candidates.retain(|own| {
            let room = &mut room[self.class(own.variable) as usize];
            room.checked_sub(1).map(|left| *room = left).is_some()
        });
        candidates.retain(|own| {
            let class = self.class(own.variable);
            let costly = if self.program.blocks[self.block].is_early {
                self.bank.callee_saved[class as usize]
            } else {
                0
            };
            let vacant = own.register.filter(|&register| self.free(class) & !costly & bit(register) != 0);
            vacant.map(|register| self.admit(own, register, own.stores == 0.0)).is_none()
        });
        for own in candidates {
            if let Some(register) =
                self.best_for(own.variable, self.inst, self.free(self.class(own.variable)), 0)
            {
                self.admit(own, register, own.stores == 0.0);
            }
        }
    }

    pub(super) fn admit(&mut self, candidate: &Candidate, register: PReg, is_clean: bool) {
        self.out.file.put(Held { variable: candidate.variable, register, is_clean });
        self.bank.paid[register.class() as usize] |= bit(register);
        if candidate.is_parameter && !is_clean {
            self.out.spills[candidate.variable as usize].source = Some(register);
        }
    }
}

//! Decides what the registers hold at a loop's header, and so on every iteration.

use std::ops::Range;

use regalloc2::PReg;

use super::Walk;
use super::entries::Candidate;
use crate::allocate::masks::{CLASSES, Masks, bit};

/// How many of a loop's blocks are examined, so that a deep nest does not take quadratic time.
const MOST_BLOCKS: usize = 2048;
/// A cost per iteration that is too small to matter.
const NEGLIGIBLE: f32 = 0.02;

pub(super) struct OpenLoop {
    last: usize,
    /// The registers of the header's variables.
    pub reserved: Masks,
    /// The homes that webs have outside the loop, where those differ.
    outer_homes: Vec<(u32, Option<PReg>)>,
}

/// What a loop's body does to the registers. Frequencies are per iteration.
struct Demand {
    /// How often a variable of each class is evicted, if it is the `n`th of those that the header has in registers.
    evictions: [[f32; 66]; 3],
    calls: f32,
    /// The homes of the webs that the body writes, other than the header's own.
    written: Masks,
}

impl Walk<'_> {
    pub(super) fn close_loops(&mut self) {
        while let Some(done) = self.loops.pop_if(|innermost| innermost.last < self.block) {
            done.outer_homes.into_iter().for_each(|(web, home)| self.homes.of[web as usize] = home);
        }
    }

    pub(super) fn enter_loop(&mut self, candidates: &mut [Candidate], last: usize) {
        let insts = self.inst..self.program.extent(last).end;
        for own in &mut *candidates {
            // Spilling a loop-carried variable puts a store and a load on the loop's critical path.
            let cost = match own.is_parameter {
                true => 1.5,
                false if self.is_constant(own.variable) => 0.5,
                false => 1.0,
            };
            own.priority =
                cost * self.webs.weight_within(self.web(own.variable), insts.clone()) / self.frequency();
        }
        candidates.sort_by(|a, b| b.priority.total_cmp(&a.priority));
        let demand = self.demand(candidates, last);
        let mut chosen = self.choose(candidates, &demand, insts.clone());

        let fixed = CLASSES.map(|class| self.homes.claims(class, insts.clone()).fixed);
        let lasting = if demand.calls > NEGLIGIBLE { self.bank.callee_saved } else { Masks::default() };
        // Each round settles for less: the variable's home, then the register that it arrives in, then any.
        for round in 0..3 {
            chosen.retain(|&(own, is_lasting)| {
                let class = self.class(own.variable);
                let [lasting, inner, fixed] =
                    [lasting, demand.written, fixed].map(|masks| masks[class as usize]);
                let (suitable, free) = (if is_lasting { lasting } else { !lasting }, self.free(class));
                let is_ideal = |&register: &PReg| free & suitable & !fixed & !inner & bit(register) != 0;
                let register = match round {
                    0 => self.home(own.variable).filter(is_ideal),
                    1 => own.register.filter(is_ideal),
                    _ => self.bank.take(class, free, [suitable, !fixed, !inner, own.register.map_or(0, bit)]),
                };
                register
                    .map(|register| self.admit(own, register, !own.is_parameter && own.stores == 0.0))
                    .is_none()
            });
        }
        let mut outer_homes = Vec::new();
        for held in self.out.file.held() {
            let web = self.webs.of[held.variable as usize];
            outer_homes.push((web, self.homes.of[web as usize].replace(held.register)));
        }
        self.loops.push(OpenLoop { last, reserved: self.out.file.taken, outer_homes });
    }

    /// The candidates that get a register, each with whether that should be callee-saved. The busiest go first.
    fn choose<'c>(
        &self,
        candidates: &'c [Candidate],
        demand: &Demand,
        insts: Range<u32>,
    ) -> Vec<(&'c Candidate, bool)> {
        let mut lasting_room =
            [0, 1, 2].map(|class| (self.bank.callee_saved[class] & !demand.written[class]).count_ones());
        let (mut counts, mut chosen) = ([0; 3], Vec::new());
        for own in candidates {
            let class = self.class(own.variable) as usize;
            let crowding = demand.evictions[class][counts[class] + 1];
            let is_wanted = match own.priority < NEGLIGIBLE {
                true => own.loads < 0.5 && own.register.is_some() && crowding < NEGLIGIBLE,
                false => own.priority.min(1.0) * own.nearness.any.sqrt() > crowding,
            };
            if !is_wanted {
                continue;
            }
            let calls = match own.is_parameter && demand.calls > NEGLIGIBLE {
                true => {
                    self.homes.calls_crossed(self.webs.ranges_within(self.web(own.variable), insts.clone()))
                        / self.frequency()
                }
                false => demand.calls,
            };
            let is_lasting = calls > NEGLIGIBLE && !self.is_constant(own.variable) && lasting_room[class] > 0;
            let outweighs_calls = calls <= NEGLIGIBLE
                || own.nearness.before_call > calls.min(1.0)
                || own.is_parameter && own.priority >= 3.0;
            if is_lasting || outweighs_calls {
                counts[class] += 1;
                lasting_room[class] -= u32::from(is_lasting);
                chosen.push((own, is_lasting));
            }
        }
        chosen
    }

    fn demand(&self, candidates: &[Candidate], last: usize) -> Demand {
        let mut entering = [0; 3];
        for own in candidates.iter().filter(|own| !self.is_constant(own.variable)) {
            entering[self.class(own.variable) as usize] += 1;
        }
        let calls = self.homes.call_frequency(self.inst..self.program.extent(last).end) / self.frequency();
        let mut demand = Demand { evictions: [[0.0; 66]; 3], calls, written: Masks::default() };
        let registers = self.bank.all.map(u64::count_ones);
        for block in (self.block..=last).take(MOST_BLOCKS) {
            let share = self.program.frequency(block) / self.frequency();
            for class in 0..3 {
                let temporaries = self.webs.pressure[block][class].saturating_sub(entering[class]);
                demand.evictions[class][(registers[class] + 1).saturating_sub(temporaries) as usize] += share;
                demand.written[class] |=
                    if share > NEGLIGIBLE { self.homes.written[block][class] } else { 0 };
            }
        }
        for own in candidates.iter().filter(|own| own.is_parameter) {
            demand.written[self.class(own.variable) as usize] &= !self.home(own.variable).map_or(0, bit);
        }
        for (evictions, registers) in demand.evictions.iter_mut().zip(registers) {
            (1..evictions.len())
                .for_each(|count| evictions[count] = (evictions[count] + evictions[count - 1]).min(0.9));
            evictions[registers as usize + 1] = f32::INFINITY;
        }
        demand
    }
}

//! Places the spill stores, gives the webs their slots, and writes the result in regalloc2's form.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use eyot_ir::{Error, ErrorKind, Result};
use regalloc2::{Allocation, Edit, Inst, Output, ProgPoint, SpillSlot};
use rustc_hash::FxHashMap;

use super::liveness::Liveness;
use super::masks::CLASSES;
use super::moves::Location;
use super::program::Program;
use super::walk::{Decisions, Move, Spilling};
use super::webs::Webs;
use super::{reset, slot_units};

#[derive(Default)]
pub(super) struct Slots {
    pub output: Output,
    /// How many bytes of each slot matter.
    pub bytes: Vec<u8>,
    moves: Vec<Move>,
    tenants: Vec<Tenant>,
}

/// A web's need of a slot.
#[derive(Clone, Copy)]
struct Tenant {
    first_gap: u32,
    last_gap: u32,
    bytes: u8,
    slot: u32,
}

impl Slots {
    pub fn place(
        &mut self,
        program: &Program,
        liveness: &Liveness,
        webs: &Webs,
        decisions: &Decisions,
    ) -> Result<()> {
        self.place_stores(program, liveness, webs, decisions);
        self.share_slots(program, liveness, webs, decisions);
        let mut scratch = FxHashMap::default();
        for location in self.moves.iter().map(|own| own.to) {
            if let Location::Scratch { class, .. } = location {
                let units = slot_units(program.usage, CLASSES[usize::from(class)]);
                scratch.entry(location).or_insert_with(|| new_slot(&mut self.bytes, units, u8::MAX));
            }
        }
        let count = self.bytes.len();
        if count + program.insts.len() >= SpillSlot::MAX {
            return Err(Error::new(
                ErrorKind::Limit,
                "the function has too many instructions and spill slots",
            ));
        }
        let stack = |slot| Allocation::stack(SpillSlot::new(slot));
        let allocation = |location| match location {
            Location::Register(register) => Allocation::reg(register),
            Location::Slot(web) => stack(self.tenants[web as usize].slot as usize),
            Location::Constant(inst) => stack(count + inst as usize),
            Location::Scratch { .. } => stack(scratch[&location] as usize),
        };
        let output = &mut self.output;
        output.num_spillslots = count;
        output.edits.clear();
        output.edits.extend(self.moves.iter().map(|own| {
            let edit = Edit::Move { from: allocation(own.from), to: allocation(own.to) };
            (ProgPoint::before(Inst(own.gap)), edit)
        }));
        output.allocs.clear();
        output.inst_alloc_offsets.clear();
        for inst in program.insts {
            output.inst_alloc_offsets.push(output.allocs.len() as u32);
            output.allocs.extend(decisions.locations[inst.constraints()].iter().copied().map(allocation));
        }
        Ok(())
    }

    /// Stores each spilled variable either once, at its definition, or wherever it is evicted, whichever is rarer.
    fn place_stores(&mut self, program: &Program, liveness: &Liveness, webs: &Webs, decisions: &Decisions) {
        let early_source = |variable: usize| {
            let (own, Spilling { source, evictions, is_read }) =
                (liveness.variables[variable], decisions.spills[variable]);
            // A store before an early exit would also cost that path a frame.
            let penalty = if program.blocks[own.block as usize].is_early { 2.0 } else { 1.0 };
            let cost = penalty * program.frequency(own.block as usize);
            source.filter(|_| is_read && (own.is_untracked || cost <= evictions))
        };
        self.moves.clear();
        for (number, variable) in liveness.variables.iter().enumerate() {
            let Some(register) = early_source(number) else { continue };
            let (from, to) = (Location::Register(register), Location::Slot(webs.of[number]));
            let store = |gap| Move { gap, from, to, evicted: None };
            if variable.is_parameter || program.insts[variable.inst as usize].ends.is_none() {
                self.moves.push(store(variable.inst + u32::from(!variable.is_parameter)));
            } else {
                // The result of a `try_call` arrives in its successors.
                for successor in program.graph.successors.of(variable.block as usize) {
                    let is_live = liveness
                        .live_in
                        .of(successor.index())
                        .iter()
                        .any(|own| own.variable as usize == number);
                    let start = program.extent(successor.index()).start;
                    self.moves.extend((is_live || variable.is_untracked).then(|| store(start)));
                }
            }
        }
        let is_needed = |variable: u32| {
            decisions.spills[variable as usize].is_read && early_source(variable as usize).is_none()
        };
        self.moves.extend(decisions.moves.iter().filter(|own| own.evicted.is_none_or(is_needed)));
        self.moves.sort_by_key(|own| own.gap);
    }

    /// Webs of one class and width share a slot if one ends before the other starts.
    fn share_slots(&mut self, program: &Program, liveness: &Liveness, webs: &Webs, decisions: &Decisions) {
        reset(
            &mut self.tenants,
            webs.of.len(),
            Tenant { first_gap: u32::MAX, last_gap: 0, bytes: 0, slot: 0 },
        );
        let mut cover = |web: u32, first: u32, last: u32| {
            let tenant = &mut self.tenants[web as usize];
            (tenant.first_gap, tenant.last_gap) = (tenant.first_gap.min(first), tenant.last_gap.max(last));
        };
        for own in &self.moves {
            if let Location::Slot(web) = own.to {
                cover(web, own.gap, own.gap);
            }
        }
        for (variable, &web) in webs.of.iter().enumerate().filter(|own| decisions.spills[own.0].is_read) {
            match &webs.ranges[web as usize][..] {
                [first, .., last] | [first @ last] if !liveness.variables[variable].is_untracked => {
                    cover(web, first.start, last.end - 1);
                }
                _ => cover(web, 0, u32::MAX - 1),
            }
        }
        for (&web, &bytes) in webs.of.iter().zip(program.bytes) {
            self.tenants[web as usize].bytes = self.tenants[web as usize].bytes.max(bytes);
        }
        let mut tenants: Vec<_> =
            (0..webs.of.len()).filter(|&web| self.tenants[web].first_gap != u32::MAX).collect();
        tenants.sort_by_key(|&web| self.tenants[web].first_gap);
        let mut pools = FxHashMap::<_, BinaryHeap<Reverse<(u32, u32)>>>::default();
        self.bytes.clear();
        for web in tenants {
            let (tenant, class) = (&mut self.tenants[web], liveness.variables[web].class);
            let pool = pools.entry((class as u8, tenant.bytes)).or_default();
            let vacant = pool.peek().filter(|own| own.0.0 < tenant.first_gap).map(|own| own.0.1);
            tenant.slot = match vacant.inspect(|_| _ = pool.pop()) {
                Some(slot) => slot,
                None => new_slot(&mut self.bytes, slot_units(program.usage, class), tenant.bytes),
            };
            pool.push(Reverse((tenant.last_gap, tenant.slot)));
        }
    }
}

/// Adds an aligned slot of `units` units, of which `bytes` bytes matter.
fn new_slot(slots: &mut Vec<u8>, units: usize, bytes: u8) -> u32 {
    let slot = slots.len().next_multiple_of(units);
    slots.resize(slot + units, bytes);
    slot as u32
}

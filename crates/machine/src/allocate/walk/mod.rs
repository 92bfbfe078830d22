//! Walks the blocks in order, and decides which variable each register holds at each instruction.
//!
//! When registers run out, it evicts the variable whose next use is furthest away. [`entries`] decides what the
//! registers hold where paths meet, and [`edges`] adds the moves that make each predecessor agree.

mod edges;
mod entries;
mod file;
mod fixed;
mod instructions;
mod loops;

use std::ops::Range;

use eyot_ir::{Error, ErrorKind, Result};
use regalloc2::{Operand, PReg, RegClass};

use self::file::{File, Held};
use self::loops::OpenLoop;
use super::homes::Homes;
use super::liveness::{LiveOut, Liveness, distance};
use super::masks::{Bank, Masks, bit, members};
use super::moves::{Location, ParallelMove};
use super::program::Program;
use super::reset;
use super::webs::Webs;

#[derive(Clone, Copy)]
pub(super) struct Move {
    pub gap: u32,
    pub from: Location,
    pub to: Location,
    /// The variable that this store evicts. The store is dropped if that variable is stored at its definition.
    pub evicted: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Spilling {
    /// The register in which the variable is defined, unless its slot has it from the start.
    pub source: Option<PReg>,
    /// The total frequency of the stores that evict it.
    pub evictions: f32,
    /// Whether anything relies on its slot.
    pub is_read: bool,
}

/// The outcome of the walk, and its buffers.
#[derive(Default)]
pub(super) struct Decisions {
    /// The program's constraints, with some inputs swapped, and with constants defined anywhere.
    pub constraints: Vec<Operand>,
    /// One for each constraint.
    pub locations: Vec<Location>,
    pub moves: Vec<Move>,
    pub spills: Vec<Spilling>,
    file: File,
    /// What the registers hold at the start and at the end of each block, as spans of `snapshots`.
    starts: Vec<Range<usize>>,
    ends: Vec<Range<usize>>,
    snapshots: Vec<Held>,
    /// How many of each variable's uses have been passed.
    passed: Vec<u32>,
    live_out: LiveOut,
    parallel: ParallelMove,
    candidates: Vec<entries::Candidate>,
}

struct Walk<'a> {
    program: Program<'a>,
    liveness: &'a Liveness,
    webs: &'a Webs,
    homes: &'a mut Homes,
    bank: Bank,
    out: &'a mut Decisions,
    block: usize,
    /// The instruction that moves go before.
    inst: u32,
    /// The block's next call, from `inst` on, or its end.
    next_call: u32,
    loops: Vec<OpenLoop>,
    is_stuck: bool,
}

impl Decisions {
    pub fn make(
        &mut self,
        program: Program,
        liveness: &Liveness,
        webs: &Webs,
        homes: &mut Homes,
        bank: Bank,
    ) -> Result<()> {
        let variables = liveness.variables.len();
        self.constraints.clear();
        self.constraints.extend_from_slice(program.constraints);
        reset(&mut self.locations, program.constraints.len(), Location::Constant(0));
        reset(&mut self.spills, variables, Spilling::default());
        reset(&mut self.passed, variables, 0);
        self.file.reset(variables);
        self.live_out.reset(variables);
        self.moves.clear();
        self.starts.clear();
        self.ends.clear();
        self.snapshots.clear();
        let (out, loops) = (self, Vec::new());
        let mut walk = Walk {
            program,
            liveness,
            webs,
            homes,
            bank,
            out,
            block: 0,
            inst: 0,
            next_call: 0,
            loops,
            is_stuck: false,
        };
        (0..program.blocks.len()).for_each(|block| walk.walk_block(block));
        (0..program.blocks.len())
            .filter(|&block| !program.inherits(block))
            .for_each(|block| walk.join(block));
        match walk.is_stuck {
            true => Err(Error::new(
                ErrorKind::Internal,
                "an instruction needs more registers than the target has",
            )),
            false => Ok(()),
        }
    }

    fn snapshot(&mut self) -> Range<usize> {
        let start = self.snapshots.len();
        self.snapshots.extend(self.file.held());
        start..self.snapshots.len()
    }

    /// Makes the registers hold what they did at the end of a block.
    fn restore(&mut self, block: usize) {
        self.file.clear();
        self.snapshots[self.ends[block].clone()].iter().for_each(|&held| self.file.put(held));
    }
}

impl Walk<'_> {
    fn walk_block(&mut self, block: usize) {
        let extent = self.program.extent(block);
        (self.block, self.inst) = (block, extent.start);
        self.close_loops();
        self.out.live_out.gather(&self.program, &self.liveness.live_in, block);
        let start = if self.program.inherits(block) { self.inherit() } else { self.merge() };
        self.out.starts.push(start);
        self.next_call = 0;
        for inst in extent.clone() {
            self.inst = inst;
            if self.next_call < inst.max(1) {
                let is_call = |&inst: &u32| self.program.insts[inst as usize].clobbers != 0;
                self.next_call = (inst..extent.end).find(is_call).unwrap_or(extent.end);
            }
            self.instruction();
        }
        let end = self.out.snapshot();
        self.out.ends.push(end);
    }

    #[inline]
    fn frequency(&self) -> f32 {
        self.program.frequency(self.block)
    }

    #[inline]
    fn web(&self, variable: u32) -> u32 {
        self.webs.of[variable as usize]
    }

    #[inline]
    fn home(&self, variable: u32) -> Option<PReg> {
        self.homes.of[self.web(variable) as usize]
    }

    #[inline]
    fn class(&self, variable: u32) -> RegClass {
        self.liveness.variables[variable as usize].class
    }

    #[inline]
    fn is_constant(&self, variable: u32) -> bool {
        self.liveness.variables[variable as usize].is_constant
    }

    /// The variable's first use in this block, from instruction `from` on.
    #[inline]
    fn next_use(&mut self, variable: u32, from: u32) -> Option<u32> {
        let (uses, passed) =
            (self.liveness.uses.of(variable as usize), &mut self.out.passed[variable as usize]);
        while uses.get(*passed as usize).is_some_and(|&inst| inst < self.inst) {
            *passed += 1;
        }
        let next = uses[*passed as usize..].iter().copied().find(|&inst| inst >= from);
        next.filter(|&inst| inst < self.program.extent(self.block).end)
    }

    /// Whether the variable is needed after the current instruction.
    #[inline]
    fn survives(&mut self, variable: u32) -> bool {
        self.out.live_out.get(variable).is_some() || self.next_use(variable, self.inst + 1).is_some()
    }

    /// How many instructions away the variable's next use is expected, after the current one. If `is_volatile`, a use
    /// beyond a call counts as very far, since the register is lost before it anyway.
    fn remoteness(&mut self, variable: u32, is_volatile: bool) -> u32 {
        const BEYOND_CALL: u32 = 2048;
        let end = self.program.extent(self.block).end;
        let (next, nearness) = (self.next_use(variable, self.inst + 1), self.out.live_out.get(variable));
        let nearness = nearness.unwrap_or_default();
        let position = next.unwrap_or_else(|| end + distance(nearness.any));
        let position = match next {
            _ if !is_volatile => position,
            _ if self.next_call < next.unwrap_or(end) => position + BEYOND_CALL,
            Some(_) => position,
            None => (end + distance(nearness.before_call)).min(position + BEYOND_CALL),
        };
        position - self.inst
    }

    /// How much it would gain to evict a variable from this register.
    fn evictability(&mut self, held: Held) -> u32 {
        let is_volatile = self.bank.callee_saved[held.register.class() as usize] & bit(held.register) == 0;
        let own = self.liveness.variables[held.variable as usize];
        // Evicting costs half as much if it needs no store, or if that store can go somewhere colder.
        let is_cheap = held.is_clean || 2.0 * self.program.frequency(own.block as usize) < self.frequency();
        self.remoteness(held.variable, is_volatile) << u32::from(is_cheap)
    }

    /// The best register to evict from, among `among`, and its [`evictability`](Self::evictability).
    fn victim(&mut self, class: RegClass, among: u64) -> Option<(u32, PReg)> {
        let taken = members(among & self.out.file.taken[class as usize], class);
        taken.map(|register| (self.evictability(self.out.file.at(register)), register)).max()
    }

    fn emit(&mut self, from: Location, to: Location) {
        self.out.moves.push(Move { gap: self.inst, from, to, evicted: None });
    }

    fn resolve_parallel_move(&mut self, busy: Masks) {
        let spare = [0, 1, 2].map(|class| self.bank.paid[class] & !busy[class]);
        let (gap, moves) = (self.inst, &mut self.out.moves);
        self.out
            .parallel
            .resolve(spare, self.bank.all, |from, to| moves.push(Move { gap, from, to, evicted: None }));
    }

    /// Where a variable is when no register has it.
    fn backing(&mut self, variable: u32) -> Location {
        if self.is_constant(variable) {
            return Location::Constant(self.liveness.variables[variable as usize].inst);
        }
        self.out.spills[variable as usize].is_read = true;
        Location::Slot(self.web(variable))
    }

    fn source(&mut self, variable: u32) -> Location {
        match self.out.file.place(variable) {
            Some(register) => Location::Register(register),
            None => self.backing(variable),
        }
    }

    /// Makes sure that the variable's slot has it, in case it is read from there.
    fn write_back(&mut self, Held { variable, register, is_clean }: Held) {
        if !is_clean {
            self.out.spills[variable as usize].evictions += self.frequency();
            let (from, to) = (Location::Register(register), Location::Slot(self.web(variable)));
            self.out.moves.push(Move { gap: self.inst, from, to, evicted: Some(variable) });
        }
    }

    fn evict(&mut self, register: PReg) {
        let held = self.out.file.remove(register);
        self.write_back(held);
    }

    #[inline]
    fn free(&self, class: RegClass) -> u64 {
        self.bank.all[class as usize] & !self.out.file.taken[class as usize]
    }

    /// The best of the registers `among` for a variable that lives from `gap` on. `hint` breaks ties.
    fn best_for(&mut self, variable: u32, gap: u32, mut among: u64, hint: u64) -> Option<PReg> {
        let (class, web) = (self.class(variable), self.web(variable));
        let volatile = among & !self.bank.callee_saved[class as usize];
        if self.program.blocks[self.block].is_early && volatile != 0 {
            among = volatile;
        }
        if let Some(home) = self.home(variable).filter(|&home| among & bit(home) != 0) {
            return Some(home);
        }
        let claims = self.homes.claims(class, self.webs.range_from(web, gap));
        let wish = self.webs.wishes[web as usize].0.map_or(0, bit);
        let reserved = self.loops.last().map_or(0, |innermost| innermost.reserved[class as usize]);
        let paid = self.bank.paid[class as usize];
        // A callee-saved register is worth its cost where the alternative is a move in a loop.
        let affordable = if self.frequency() > 2.0 { !0 } else { paid };
        let wishes =
            [affordable, !claims.homes, !claims.fixed, paid & !claims.clobbered, wish, !reserved, hint];
        self.bank.take(class, among, wishes)
    }

    /// Finds a register outside `avoided` for a variable, and evicts another if none is free.
    fn vacant_for(&mut self, variable: u32, gap: u32, avoided: u64, hint: u64) -> PReg {
        let class = self.class(variable);
        let free = self.free(class) & !avoided;
        // Cold code spills, so that the other paths need not save one more register.
        let is_costly =
            self.program.order.nodes[self.block].cold && free & self.bank.paid[class as usize] == 0;
        if (free == 0 || is_costly)
            && let Some((gain, best)) = self.victim(class, !avoided)
        {
            // Reclaiming its home saves the variable a move later.
            let home =
                self.home(variable).filter(|&home| avoided & bit(home) == 0 && self.out.file.is_taken(home));
            let register =
                home.filter(|&home| 2 * self.evictability(self.out.file.at(home)) >= gain).unwrap_or(best);
            self.evict(register);
            return register;
        }
        self.best_for(variable, gap, free, hint).unwrap_or_else(|| {
            self.is_stuck = true;
            PReg::new(0, class)
        })
    }
}

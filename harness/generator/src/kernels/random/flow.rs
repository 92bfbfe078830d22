//! Statements and control flow.
//!
//! Each construct fixes its [`Spread`] before its body is written, and may be left early only under control that
//! spreads no further. So a barrier or a call can be placed without knowing what follows it.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;

use super::{Context, Generator, INTEGERS, Spread};
use crate::kernels::program::{Expr, Kind, Op};

const MOST_DEPTH: u32 = 5;
const MOST_TRIPS: u32 = 100;
/// More than the polls after which a wave on AMDGPU splits.
const LONG_LOOP: u32 = 70;

/// A place that an early exit can go to.
#[derive(Clone, Copy)]
pub struct Scope {
    /// `None` returns from the function.
    target: Option<usize>,
    control: Spread,
}

impl Generator<'_, '_> {
    /// The rest of a function. Only in its last part may threads return at different times.
    pub(super) fn body(&mut self) {
        self.draft.scopes.push(Scope { target: None, control: self.context.control });
        self.statements();
        while self.draft.is_kernel && self.budget > 2 {
            self.statement();
        }
        if self.draft.is_kernel {
            self.observe_counters();
        }
        let control = self.spread().max(self.context.control);
        self.draft.scopes.push(Scope { target: None, control });
        self.within(Context { control, ..self.context }, |generator| {
            generator.statements();
            for variable in generator.draft.pool.clone() {
                generator.observe(generator.get(variable.index));
            }
            generator.leave();
        });
    }

    fn leave(&mut self) {
        let mut result = self.get(self.draft.digest);
        if self.draft.is_kernel {
            self.store_digest(std::mem::replace(&mut result, Expr::constant(Kind::Nothing, 0)));
        }
        self.end_block(result, &[]);
    }

    /// How widely a new condition differs.
    fn spread(&mut self) -> Spread {
        if self.dice.below(8) < self.features.divergence {
            return Spread::Lane;
        }
        let uniform = [Spread::Block, Spread::Wave, Spread::Block, Spread::Control];
        self.dice.pick(if self.features.divergence > 0 { &uniform } else { &uniform[..3] })
    }

    fn nested(&self, spread: Spread) -> Context {
        Context { control: self.context.control.max(spread), depth: self.context.depth + 1, ..self.context }
    }

    pub(super) fn statements(&mut self) {
        for _ in 0..=self.dice.below(3) {
            self.statement();
        }
    }

    fn statement(&mut self) {
        let (features, context) = (self.features, self.context);
        let may_nest = self.budget > 0 && context.depth < MOST_DEPTH;
        let may_loop = may_nest && 4 * context.trips <= MOST_TRIPS;
        let is_whole_block = context.may_cooperate && context.control == Spread::Block;
        self.budget = self.budget.saturating_sub(1);
        let may_vote = features.waves && context.may_cooperate;
        match self.dice.below(40) {
            4..=7 | 39 if may_nest => self.conditional(),
            8 if may_nest => self.table(),
            9..=12 | 38 if may_loop => self.counted_loop(),
            13 if may_nest => self.labelled_block(),
            14..=16 if context.depth > 0 => self.early_exit(),
            17 if may_nest => self.long_lives(),
            18 | 19 | 37 if may_nest && features.calls => self.call(),
            20 if may_loop && features.irreducible => self.irreducible_loop(),
            21 | 22 if may_nest && is_whole_block && !context.is_exchanging => self.exchange(),
            23 if is_whole_block => self.emit(Op::Barrier, []),
            24 | 25 if features.atomics => self.atomic(),
            26 | 27 if features.locks && context.trips <= 4 => self.critical_section(),
            28 | 29 if !context.is_exchanging => self.store(),
            2 | 3 | 30 if may_vote => self.vote(),
            31 => {
                let (kind, spread) = (self.data_kind(), self.spread());
                let value = self.value(kind, spread, 2);
                self.observe(value);
            }
            // Cooperation inside other constructs would otherwise be rare.
            32 | 33 if may_vote && context.control >= Spread::Control => self.vote(),
            32..=34 if is_whole_block && context.depth > 0 => self.emit(Op::Barrier, []),
            35 | 36 if features.locks && context.trips <= 4 && context.depth > 0 => self.critical_section(),
            _ => self.assignment(),
        }
    }

    fn vote(&mut self) {
        let result = self.wave_operation(Spread::Lane, 1);
        self.observe(result);
    }

    /// The least spread of a variable that is assigned here.
    fn assigned_spread(&self) -> Spread {
        self.context.control.min(Spread::Control)
    }

    fn assignment(&mut self) {
        let (least, depth) = (self.assigned_spread(), self.dice.below(3));
        match self.choose(|variable| variable.is_mutable && variable.spread >= least) {
            Some(variable) if !self.dice.one_in(4) => {
                let mut value = self.value(variable.kind, variable.spread, depth);
                if INTEGERS.contains(&variable.kind) && self.dice.one_in(2) {
                    let opcode = self.dice.pick(&[Opcode::Iadd, Opcode::Bxor, Opcode::Isub]);
                    value = self.get(variable.index).with(opcode, value);
                }
                self.set(variable.index, value);
            }
            _ => {
                let (kind, spread) = (self.data_kind(), self.spread());
                let value = self.value(kind, spread, depth);
                let variable = self.define(value);
                self.share(variable, spread.max(least), true);
            }
        }
    }

    /// Loads many values, and uses them only after other code: many loads in flight, or more values than registers.
    fn long_lives(&mut self) {
        let (spread, count) = (self.spread(), self.dice.pick(&[3, 3, 6, 6, 12, 20, 70]));
        let hold = |_| {
            let kind = if count > 20 { Kind::I64 } else { self.data_kind() };
            let mut value =
                if self.dice.one_in(3) { self.value(kind, spread, 1) } else { self.load(kind, spread) };
            if count > 20 {
                value = value.with(Opcode::Bxor, self.constant(kind));
            }
            self.define(value)
        };
        let held: Vec<usize> = (0..count).map(hold).collect();
        // A loop that carries them keeps an optimizer from moving them to their uses.
        let is_carried = self.dice.one_in(2) && 4 * self.context.trips <= MOST_TRIPS;
        if is_carried {
            self.loop_around(|generator| {
                for (&variable, &other) in held.iter().zip(held.iter().cycle().skip(1)) {
                    let (own, other) = (generator.get(variable), generator.get(other));
                    if own.kind == other.kind && own.kind != Kind::Vector {
                        generator.set(variable, own.with(Opcode::Iadd, other));
                    }
                }
                generator.statements();
            });
        } else {
            self.within(self.nested(Spread::Block), Self::statements);
        }
        held.into_iter().for_each(|variable| self.observe(self.get(variable)));
    }

    /// Ends the block with a condition, which may be of several that short-circuit.
    fn branch(&mut self, spread: Spread, yes: usize, no: usize) {
        let outer = self.context;
        for _ in 0..self.dice.pick(&[0, 0, 0, 0, 1, 1, 2]) {
            let (own, rest) = (self.spread().min(spread), self.new_block());
            let (condition, targets) = (self.condition(own, 1), self.dice.pick(&[[yes, rest], [rest, no]]));
            self.end_block(condition, &targets);
            self.enter(rest);
            self.context.control = self.context.control.max(own);
        }
        let condition = self.condition(spread, 1);
        self.end_block(condition, &[yes, no]);
        self.context = outer;
    }

    fn arm(&mut self, spread: Spread, block: usize, next: usize) {
        self.enter(block);
        if !self.dice.one_in(5) {
            self.within(self.nested(spread), Self::statements);
        }
        self.jump(next);
    }

    fn conditional(&mut self) {
        let (spread, [yes, no, join]) = (self.spread(), [(); 3].map(|()| self.new_block()));
        let has_else = self.dice.one_in(2);
        self.branch(spread, yes, if has_else { no } else { join });
        self.arm(spread, yes, join);
        if has_else {
            self.arm(spread, no, join);
        }
        self.enter(join);
    }

    /// A `br_table`, whose entries may repeat and whose arms may fall through.
    fn table(&mut self) {
        let spread = self.spread();
        let blocks: Vec<usize> = (0..3 + self.dice.below(2)).map(|_| self.new_block()).collect();
        let join = blocks[blocks.len() - 1];
        let mut targets = blocks.clone();
        for _ in 0..self.dice.below(4) {
            targets.insert(self.dice.below(4) as usize, self.dice.pick(&blocks));
        }
        let mask = self.dice.pick(&[3, 7, 0x8000_0003]);
        let index = self.value(Kind::I32, spread, 1).with_constant(Opcode::Band, mask);
        self.end_block(index, &targets);
        for pair in blocks.windows(2) {
            let next = if self.dice.one_in(4) { pair[1] } else { join };
            self.arm(spread, pair[0], next);
        }
        self.enter(join);
    }

    fn with_exits(&mut self, targets: &[usize], write: impl FnOnce(&mut Self)) {
        let (outer, control) = (self.draft.scopes.len(), self.context.control);
        self.draft.scopes.extend(targets.iter().map(|&target| Scope { target: Some(target), control }));
        write(self);
        self.draft.scopes.truncate(outer);
    }

    fn labelled_block(&mut self) {
        let (spread, end) = (self.spread(), self.new_block());
        self.within(self.nested(spread), |generator| {
            generator.with_exits(&[end], |generator| {
                generator.statements();
                generator.early_exit();
                generator.statements();
            });
        });
        self.jump(end);
        self.enter(end);
    }

    /// A conditional `break`, `continue` or `return`, through any number of levels.
    fn early_exit(&mut self) {
        // The threads of a wave part under `Control` just as under `Lane`.
        let least = self.assigned_spread();
        let open: Vec<Scope> =
            self.draft.scopes.iter().copied().filter(|scope| scope.control >= least).collect();
        if open.is_empty() {
            return self.assignment();
        }
        let scope = open[self.dice.below(open.len() as u32).max(self.dice.below(open.len() as u32)) as usize];
        let (spread, [leaving, staying]) =
            (self.spread().min(scope.control), [(); 2].map(|()| self.new_block()));
        self.branch(spread, leaving, staying);
        self.enter(leaving);
        if self.dice.one_in(2) {
            self.within(self.nested(spread), Self::statement);
        }
        match scope.target {
            Some(target) => self.jump(target),
            None => self.leave(),
        }
        self.enter(staying);
    }

    fn counted_loop(&mut self) {
        self.loop_around(|generator| {
            generator.statements();
            if generator.dice.one_in(3) {
                generator.early_exit();
                generator.statement();
            }
        });
    }

    /// Starts a counter, and returns it with its first value.
    fn counter(&mut self, control: Spread) -> (usize, u128) {
        let kind = self.dice.pick(&INTEGERS);
        let start = self.dice.pick(&[0, 0, 0, 0xffff_fffe, u128::MAX - 1, 0x1234_5678_7fff_ffff]);
        let counter = self.define(Expr::constant(kind, start));
        self.share(counter, control.min(Spread::Control), false);
        (counter, start)
    }

    /// Counts, and goes to `again` up to `most` times in all.
    fn count(
        &mut self,
        (counter, start): (usize, u128),
        spread: Spread,
        most: u32,
        [again, end]: [usize; 2],
    ) {
        self.set(counter, self.get(counter).with_constant(Opcode::Iadd, 1));
        let mut count = self.get(counter);
        if start != 0 {
            count = count.with_constant(Opcode::Isub, start);
        }
        let mut bound = Expr::constant(count.kind, most.into());
        if spread != Spread::Block || self.dice.one_in(2) {
            bound =
                bound.with(Opcode::Isub, self.value(count.kind, spread, 1).with_constant(Opcode::Band, 3));
        }
        match self.dice.below(3) {
            0 => self.end_block(count.compare(IntCC::UnsignedLessThanOrEqual, bound), &[again, end]),
            1 => self.end_block(count.compare(IntCC::SignedGreaterThan, bound), &[end, again]),
            _ => self.end_block(bound.compare(IntCC::SignedGreaterThanOrEqual, count), &[again, end]),
        }
    }

    fn loop_around(&mut self, write: impl FnOnce(&mut Self)) {
        let spread = self.spread();
        let most = if self.context.trips == 1 && self.dice.one_in(12) { LONG_LOOP } else { 3 };
        let context = Context { trips: self.context.trips * (most + 1), ..self.nested(spread) };
        // The count may be uniform where only the early exits are not.
        let bound = if self.dice.one_in(3) { Spread::Block } else { spread };
        let counter = self.counter(context.control);
        let [body, test, end] = [(); 3].map(|()| self.new_block());
        let order = self.dice.pick(&[[body, test], [test, body]]);
        let mut write = Some(write);
        self.jump(order[0]);
        self.within(context, |generator| {
            for block in order {
                generator.enter(block);
                if let Some(write) = write.take_if(|_| block == body) {
                    generator.with_exits(&[test, end], write);
                    generator.jump(test);
                } else {
                    generator.count(counter, bound, most, [body, end]);
                }
            }
        });
        self.enter(end);
    }

    /// A cycle of two parts, which is entered at either.
    fn irreducible_loop(&mut self) {
        let spread = self.spread();
        let context = Context { may_cooperate: false, trips: 4 * self.context.trips, ..self.nested(spread) };
        let counter = self.counter(context.control);
        let [first, second, end] = [(); 3].map(|()| self.new_block());
        self.branch(spread, first, second);
        self.within(context, |generator| {
            for (own, other) in [(first, second), (second, first)] {
                generator.enter(own);
                generator.with_exits(&[end], Self::statements);
                generator.count(counter, spread, 3, [other, end]);
            }
        });
        self.enter(end);
    }

    /// Two barriers, between which threads read what others wrote. Nothing leaves from there.
    fn exchange(&mut self) {
        self.store();
        self.emit(Op::Barrier, []);
        let scopes = std::mem::take(&mut self.draft.scopes);
        self.within(Context { is_exchanging: true, ..self.nested(Spread::Block) }, |generator| {
            let (kind, spread) = (generator.data_kind(), generator.spread());
            let value = generator.load(kind, spread);
            generator.observe(value);
            generator.statements();
        });
        self.draft.scopes = scopes;
        self.emit(Op::Barrier, []);
    }
}

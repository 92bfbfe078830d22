//! Expressions that differ between threads no more widely than they are asked to.

use cranelift_codegen::ir::Opcode::{self, *};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

use super::{Generator, INTEGERS, Spread};
use crate::kernels::program::{Coordinate, Expr, Kind, Op, WAVE};

const BINARY: [Opcode; 18] = [
    Iadd, Isub, Imul, Bxor, Band, Bor, Ishl, Ushr, Sshr, Rotl, Umin, Umax, Smin, Smax, Umulhi, Iadd, Imul,
    Bxor,
];
const UNARY: [Opcode; 5] = [Bnot, Ineg, Popcnt, Ctz, Clz];

impl Generator<'_, '_> {
    pub(super) fn data_kind(&mut self) -> Kind {
        if self.dice.one_in(8) { Kind::Vector } else { self.dice.pick(&INTEGERS) }
    }

    /// Often at the edge of what an instruction can hold.
    pub(super) fn number(&mut self, kind: Kind) -> u128 {
        kind.truncate(match self.dice.below(6) {
            0 => self.dice.below(8).into(),
            1 => (i128::from(self.dice.below(100)) - 20) as u128,
            2 => (1 << self.dice.below(kind.bits())) - u128::from(self.dice.below(2)),
            3 => self.dice.bits() as i32 as u128,
            _ => self.dice.bits(),
        })
    }

    pub(super) fn constant(&mut self, kind: Kind) -> Expr {
        Expr::constant(kind, self.number(kind))
    }

    pub(super) fn value(&mut self, kind: Kind, spread: Spread, depth: u32) -> Expr {
        if kind == Kind::Pointer {
            return if spread == Spread::Lane {
                self.own_cell(true, depth)
            } else {
                self.input(spread, depth)
            };
        }
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(kind, spread) };
        let may_cooperate = self.features.waves && self.context.may_cooperate;
        let value = match self.dice.below(16) {
            0 => self.leaf(kind, spread),
            1..=3 => self.load(kind, spread),
            4 => {
                let condition = self.condition(spread, depth);
                let [yes, no] = self.operands(kind, spread, depth);
                Op::Integer(Select).of(kind, [condition, yes, no])
            }
            5 | 6 if may_cooperate && spread >= Spread::Wave => self.wave_operation(spread, depth),
            7 if self.dice.one_in(2) => self.half_fma(spread, depth),
            8 if self.dice.one_in(2) => self.dot(spread, depth),
            _ if kind == Kind::Vector => self.dot(spread, depth),
            9 => Op::Integer(self.dice.pick(&UNARY)).of(kind, [self.value(kind, spread, depth)]),
            10 => self.condition(spread, depth),
            _ => Op::Integer(self.dice.pick(&BINARY)).of(kind, self.operands::<2>(kind, spread, depth)),
        };
        self.convert(value, kind, spread)
    }

    /// The first has the whole spread, and the others may be more uniform.
    fn operands<const N: usize>(&mut self, kind: Kind, spread: Spread, depth: u32) -> [Expr; N] {
        std::array::from_fn(|index| match self.dice.below(4) {
            1 if index > 0 => self.constant(kind),
            2 if index > 0 => self.value(kind, Spread::Block, depth),
            _ => self.value(kind, spread, depth),
        })
    }

    fn leaf(&mut self, kind: Kind, spread: Spread) -> Expr {
        let (choice, axis) = (self.dice.below(12), self.dice.below(3) as usize);
        let read = |coordinate| Op::Coordinate(coordinate, axis).of(Kind::I32, []);
        let value = match choice {
            11 => self.constant(kind),
            0..=2 if spread == Spread::Lane => {
                let scattered = self.get(self.draft.thread).with_constant(Imul, self.dice.bits());
                scattered.with_constant(Rotl, 16)
            }
            10 if spread == Spread::Lane => Op::LaneIndex.of(Kind::I32, []),
            9 if spread == Spread::Lane => read(Coordinate::ThreadIndex),
            9 => read(self.dice.pick(&[Coordinate::BlockIndex, Coordinate::BlockSize, Coordinate::GridSize])),
            8 if spread >= Spread::Wave => {
                self.get(self.draft.thread).with_constant(Ushr, WAVE.ilog2().into())
            }
            _ => {
                let exact = self.choose(|each| each.spread == spread && each.kind != Kind::Pointer);
                let variable = exact.filter(|_| choice < 7);
                let variable = variable
                    .or_else(|| self.choose(|each| each.spread <= spread && each.kind != Kind::Pointer));
                self.get(variable.map_or(self.draft.block, |variable| variable.index))
            }
        };
        self.convert(value, kind, spread)
    }

    fn convert(&mut self, value: Expr, kind: Kind, spread: Spread) -> Expr {
        if value.kind == kind {
            value
        } else if value.kind == Kind::Vector {
            Op::Extract(self.dice.below(128 / kind.bits()) as u8).of(kind, [value])
        } else if kind == Kind::Vector {
            let scattered = value.resize(Kind::I64, false).with_constant(Imul, 0x9e37_79b9_7f4a_7c15);
            Op::Pack.of(kind, [scattered, self.leaf(Kind::I64, spread)])
        } else {
            value.resize(kind, self.dice.one_in(2))
        }
    }

    /// An integer that is often zero and often not.
    pub(super) fn condition(&mut self, spread: Spread, depth: u32) -> Expr {
        let kind = self.dice.pick(&INTEGERS);
        match self.dice.below(8) {
            0 => self.value(kind, spread, depth).with_constant(Band, self.dice.pick(&[1, 2, 3, 4, 0x101])),
            1 if kind != Kind::I8 => {
                let operands = self.operands::<2>(kind, spread, depth);
                Op::CompareFloats(self.dice.pick(FloatCC::all())).of(Kind::I8, operands)
            }
            2 if spread >= Spread::Wave && self.features.waves && self.context.may_cooperate => self
                .ballot(depth.saturating_sub(1))
                .with_constant(Band, self.dice.pick(&[u128::MAX, 1, 0x8000_0010])),
            3 if spread == Spread::Lane => {
                let limit = Expr::constant(Kind::I32, self.dice.below(self.layout.threads).into());
                self.get(self.draft.thread).compare(self.dice.pick(IntCC::all()), limit)
            }
            4 | 5 => {
                let few = self.value(kind, spread, depth).with_constant(Band, 3);
                few.compare(
                    self.dice.pick(IntCC::all()),
                    Expr::constant(kind, 1 + u128::from(self.dice.below(2))),
                )
            }
            _ => {
                let [x, y] = self.operands(kind, spread, depth);
                x.compare(self.dice.pick(IntCC::all()), y)
            }
        }
    }

    fn ballot(&mut self, depth: u32) -> Expr {
        let vote = match self.dice.below(4) {
            0 => Expr::constant(Kind::I32, 1),
            1 => self.value(Kind::I32, Spread::Control, depth),
            _ => {
                // The condition has no ballot of its own, so that the nesting ends.
                let context = super::Context { may_cooperate: false, ..self.context };
                self.within(context, |generator| generator.condition(Spread::Lane, depth))
            }
        };
        Op::Ballot.of(Kind::I32, [vote.resize(Kind::I32, false)])
    }

    /// `spread` is at least `Wave`.
    pub(super) fn wave_operation(&mut self, spread: Spread, depth: u32) -> Expr {
        let choice = self.dice.below(5);
        if choice < 2 {
            return self.ballot(depth);
        }
        let moved = self.dice.pick(&[Spread::Lane, Spread::Lane, Spread::Lane, Spread::Control]);
        let value = self.value(Kind::I32, moved, depth);
        if choice == 2 {
            let present = Op::Ballot.of(Kind::I32, [Expr::constant(Kind::I32, 1)]);
            let first = Op::Integer(Ctz).of(Kind::I32, [present]);
            return Op::Shuffle { xor: false, guarded: false }.of(Kind::I32, [value, first]);
        }
        let lane = match self.dice.below(3) {
            0 => Expr::constant(
                Kind::I32,
                self.dice.pick(&[1, 2, 4, 8, 16, 0, 3, 7, 15, 21, 31, 32, 49, u128::MAX]),
            ),
            1 => self.value(Kind::I32, Spread::Block, depth),
            _ => self.value(Kind::I32, spread, depth),
        };
        let is_full = self.context.control <= Spread::Wave && self.layout.threads.is_multiple_of(WAVE as u32);
        let xor = spread == Spread::Lane && self.dice.one_in(2);
        Op::Shuffle { xor, guarded: !is_full }.of(Kind::I32, [value, lane])
    }

    fn half_fma(&mut self, spread: Spread, depth: u32) -> Expr {
        let [a, b, mut addend] = self.operands(Kind::I32, spread, depth);
        if !self.dice.one_in(4) {
            // An addend of moderate size neither hides the product nor vanishes in it.
            addend = addend.with_constant(Band, 0x83ff_ffff).with_constant(Bor, 0x3c00_0000);
        }
        Op::HalfFma([(); 2].map(|()| self.dice.below(2) as u8)).of(Kind::I32, [a, b, addend])
    }

    /// One in four extends its products the wrong way for a dot product, and must not become one.
    fn dot(&mut self, spread: Spread, depth: u32) -> Expr {
        let [a, b, is_near_miss] = [2, 2, 4].map(|times| self.dice.one_in(times));
        Op::Dot([a, b, (a || b) != is_near_miss])
            .of(Kind::Vector, self.operands::<3>(Kind::Vector, spread, depth))
    }
}

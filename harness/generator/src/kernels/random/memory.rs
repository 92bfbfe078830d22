//! Pointers, and accesses that do not race.
//!
//! A thread writes only to its own cells: one in global memory, one in shared memory, and its stack slots. A pointer
//! variable of spread `Lane` points to one of those, and any other to the input, which nothing writes.

use cranelift_codegen::ir::AtomicRmwOp::{self, Add, And, Or, Smax, Smin, Sub, Umax, Umin, Xor};
use cranelift_codegen::ir::Opcode;

use super::{GLOBAL, Generator, INTEGERS, NEAR_WRAP, Spread, WRAP};
use crate::Dice;
use crate::kernels::program::{Access, CELL, Expr, Kind, Lock, Op};

/// A cell has this many bytes of numbers, then a pointer, and then the thread's digest.
const DATA: u32 = 32;
const POINTER: i32 = 32;
const DIGEST: i32 = 40;

/// Both memories start with eight counters of eight bytes, and then four locks, each with its sum.
const LOCKS: u32 = 64;
const COUNTERS_END: u32 = 96;
/// In global memory, the input follows, and then the cells.
const INPUT: u32 = COUNTERS_END;
const GLOBAL_CELLS: u32 = INPUT + 256 + DATA;

#[derive(Clone, Copy)]
pub struct Layout {
    pub threads: u32,
    shared_cells: u32,
    /// The one way in which each counter is updated.
    counters: [(AtomicRmwOp, Kind); 8],
}

impl Layout {
    pub fn random(threads: u32, dice: &mut Dice) -> Self {
        let shared_cells = COUNTERS_END + if dice.one_in(16) { 1 << 15 } else { 0 };
        let counter =
            |()| (dice.pick(&[Add, Sub, And, Or, Xor, Umin, Umax, Smin, Smax]), dice.pick(&INTEGERS));
        Self { threads, shared_cells, counters: [(); 8].map(counter) }
    }

    pub fn shared_bytes(self) -> u32 {
        self.shared_cells + self.threads * CELL
    }

    pub fn global_memory(self, blocks: u32, dice: &mut Dice) -> Vec<u8> {
        let mut contents = Dice::seeded(dice.bits() as u64);
        let byte = |at| if (LOCKS..COUNTERS_END).contains(&at) { 0 } else { contents.below(256) as u8 };
        (0..GLOBAL_CELLS + blocks * self.threads * CELL).map(byte).collect()
    }
}

fn shared_memory() -> Expr {
    Op::SharedMemory.of(Kind::Pointer, [])
}

fn aligned_at(offset: i32) -> Access {
    Access { offset, aligned: true, notrap: false }
}

impl Generator<'_, '_> {
    pub(super) fn initialize_memory(&mut self) {
        let mut cells = Vec::new();
        if self.features.stack {
            cells.push(Op::StackSlot.of(Kind::Pointer, []));
        }
        if self.features.shared && self.draft.is_kernel {
            cells.push(self.shared_cell(self.get(self.draft.thread)));
        }
        for (cell, offset) in cells.iter().flat_map(|cell| [(cell, 0), (cell, 16)]) {
            let contents = Op::Load(aligned_at(offset)).of(Kind::Vector, [self.input(Spread::Lane, 0)]);
            self.emit(Op::Store(aligned_at(offset)), [cell.clone(), contents]);
        }
        if self.has_shared_counters() && self.draft.is_kernel {
            let [first, rest] = [(); 2].map(|()| self.new_block());
            self.end_block(self.get(self.draft.thread), &[rest, first]);
            self.enter(first);
            for offset in (0..COUNTERS_END).step_by(16) {
                let start = Expr::constant(Kind::Vector, if offset < LOCKS { self.dice.bits() } else { 0 });
                self.emit(Op::Store(aligned_at(offset as i32)), [shared_memory(), start]);
            }
            self.jump(rest);
            self.enter(rest);
            self.emit(Op::Barrier, []);
        }
    }

    fn has_shared_counters(&self) -> bool {
        self.features.shared && (self.features.atomics || self.features.locks)
    }

    /// The whole block must get here.
    pub(super) fn observe_counters(&mut self) {
        if self.has_shared_counters() {
            self.emit(Op::Barrier, []);
            let index = self.get(self.draft.thread).with_constant(Opcode::Urem, (COUNTERS_END / 8).into());
            let counter = shared_memory().plus(index.with_constant(Opcode::Imul, 8));
            self.observe(Op::Load(aligned_at(0)).of(Kind::I64, [counter]));
            self.emit(Op::Barrier, []);
        }
    }

    pub(super) fn store_digest(&mut self, digest: Expr) {
        let cell = self.global_cell(self.get(self.draft.thread));
        self.emit(Op::Store(aligned_at(DIGEST)), [cell, digest]);
    }

    /// Multiplies in 32 bits or in 64.
    fn element(&mut self, base: Expr, index: Expr, size: u32) -> Expr {
        let index = index.resize(self.dice.pick(&[Kind::I64, Kind::I32]), self.dice.one_in(3));
        base.plus(index.with_constant(Opcode::Imul, size.into()))
    }

    fn shared_cell(&mut self, thread: Expr) -> Expr {
        self.element(shared_memory().plus_constant(self.layout.shared_cells.into()), thread, CELL)
    }

    fn global_cell(&mut self, thread: Expr) -> Expr {
        let first = self.get(self.draft.block).with_constant(Opcode::Imul, self.layout.threads.into());
        self.element(
            self.get(GLOBAL).plus_constant(GLOBAL_CELLS.into()),
            first.with(Opcode::Iadd, thread),
            CELL,
        )
    }

    fn cell(&mut self, thread: Expr) -> Expr {
        if self.features.shared && !self.dice.one_in(3) {
            self.shared_cell(thread)
        } else {
            self.global_cell(thread)
        }
    }

    /// One of two pointers, by a way that hides which.
    fn either(&mut self, spread: Spread, [p, q]: [Expr; 2]) -> Expr {
        if self.dice.one_in(3) {
            return Op::Detour.of(Kind::Pointer, [p, q]);
        }
        let spread = self.dice.pick(&[spread, spread, Spread::Block]);
        Op::Integer(Opcode::Select).of(Kind::Pointer, [self.condition(spread, 0), p, q])
    }

    pub(super) fn own_cell(&mut self, may_be_stack: bool, depth: u32) -> Expr {
        let variable = self.choose(|each| each.kind == Kind::Pointer && each.spread == Spread::Lane);
        match (self.dice.below(6), variable) {
            (1 | 2, Some(variable)) if may_be_stack || !self.features.stack => self.get(variable.index),
            (3, _) if may_be_stack && self.features.stack => Op::StackSlot.of(Kind::Pointer, []),
            (4, _) if depth > 0 => {
                let cells = [(); 2].map(|()| self.own_cell(may_be_stack, depth - 1));
                self.either(Spread::Lane, cells)
            }
            _ => self.cell(self.get(self.draft.thread)),
        }
    }

    pub(super) fn input(&mut self, spread: Spread, depth: u32) -> Expr {
        let start = self.get(GLOBAL).plus_constant(INPUT.into());
        let variable =
            self.choose(|each| each.kind == Kind::Pointer && each.spread <= spread.min(Spread::Control));
        match (self.dice.below(6), variable) {
            (1 | 2, Some(variable)) => self.get(variable.index),
            (3, _) if depth > 0 => {
                let places = [(); 2].map(|()| self.input(spread, depth - 1));
                self.either(spread, places)
            }
            (4, _) => start.plus_constant((16 * self.dice.below(16)).into()),
            _ => {
                let index = self.value(Kind::I32, spread, 0).with_constant(Opcode::Band, 15);
                self.element(start, index, 16)
            }
        }
    }

    /// A place for a `kind` among the numbers at `cell`, reached in some roundabout way.
    fn address(&mut self, cell: Expr, kind: Kind, spread: Spread) -> (Expr, Access) {
        let (size, is_aligned) = (kind.bytes() as u32, !self.dice.one_in(4));
        let step = if is_aligned { size } else { 1 };
        // The index is below half of the bytes, and the offset takes the rest.
        let mask = (DATA / 2 - 1) / step * step;
        let offset = i64::from(self.dice.below((DATA - size - mask) / step + 1) * step);
        let spread = self.dice.pick(&[spread, Spread::Block]);
        let index = self.value(Kind::I32, spread, 0).with_constant(Opcode::Band, mask.into());
        let far: i64 = self.dice.pick(&[
            16,
            -16,
            2048,
            -2048,
            4096,
            -4112,
            65536,
            -65536,
            1 << 23,
            0x7fff_ff00,
            -1 << 31,
        ]);
        let (pointer, moved) = match self.dice.below(10) {
            0..=2 => (cell, 0),
            3 | 4 => (cell.plus(index), 0),
            5 => (cell.plus_constant(-far).plus(index), far),
            6 => (
                cell.plus(
                    index.with_constant(Opcode::Isub, far.max(-far / 2) as u128).resize(Kind::I64, true),
                ),
                far.max(-far / 2),
            ),
            7 => {
                let wrapped = index.with(Opcode::Iadd, self.get(WRAP));
                (cell.plus(wrapped.with_constant(Opcode::Iadd, NEAR_WRAP.wrapping_neg().into())), 0)
            }
            8 => {
                (cell.plus_constant(-i64::from(NEAR_WRAP)).plus(index.with(Opcode::Iadd, self.get(WRAP))), 0)
            }
            _ => (cell.plus(index.with_constant(Opcode::Iadd, far.unsigned_abs().into())), -far.abs()),
        };
        let aligned = is_aligned && !self.dice.one_in(6);
        (pointer, Access { offset: (offset + moved) as i32, aligned, notrap: self.dice.one_in(3) })
    }

    pub(super) fn load_through(&mut self, cell: Expr, kind: Kind, spread: Spread) -> Expr {
        let (pointer, access) = self.address(cell, kind, spread);
        Op::Load(access).of(kind, [pointer])
    }

    fn readable(&mut self, spread: Spread) -> Expr {
        if self.context.is_exchanging && !self.dice.one_in(4) {
            if self.has_shared_counters() && self.dice.one_in(4) {
                return shared_memory().plus_constant((DATA * self.dice.below(COUNTERS_END / DATA)).into());
            }
            let thread = self.value(Kind::I32, spread, 0).with_constant(Opcode::Iadd, 33);
            return self.cell(thread.with_constant(Opcode::Urem, self.layout.threads.into()));
        }
        if spread == Spread::Lane && !self.dice.one_in(3) {
            self.own_cell(true, 1)
        } else {
            self.input(spread, 1)
        }
    }

    pub(super) fn load(&mut self, kind: Kind, spread: Spread) -> Expr {
        let mut cell = self.readable(spread);
        if self.dice.one_in(8) {
            let other = self.readable(spread);
            cell = self.either(spread, [cell, other]);
        }
        self.load_through(cell, kind, spread)
    }

    pub(super) fn store(&mut self) {
        let mut cell = self.own_cell(true, 1);
        if self.dice.one_in(6) {
            let holder = self.own_cell(true, 0);
            self.emit(Op::Store(aligned_at(POINTER)), [holder.clone(), cell]);
            cell = Op::Load(aligned_at(POINTER)).of(Kind::Pointer, [holder]);
        }
        let (kind, spread) =
            (self.data_kind(), self.dice.pick(&[Spread::Lane, Spread::Lane, Spread::Control]));
        let ((pointer, access), value) =
            (self.address(cell, kind, Spread::Lane), self.value(kind, spread, 1));
        self.emit(Op::Store(access), [pointer, value]);
    }

    /// The start of the counters and locks that may be updated here.
    fn counters(&mut self) -> Expr {
        match self.dice.below(4) {
            _ if !self.features.shared || self.context.is_exchanging => self.get(GLOBAL),
            0 | 1 => shared_memory(),
            2 => self.get(GLOBAL),
            _ => self.either(Spread::Lane, [self.get(GLOBAL), shared_memory()]),
        }
    }

    pub(super) fn atomic(&mut self) {
        let spread = self.dice.pick(&[Spread::Lane, Spread::Lane, Spread::Block]);
        if self.context.is_exchanging || self.dice.one_in(2) {
            let index = self.dice.below(8);
            let (op, kind) = self.layout.counters[index as usize];
            let operands = [self.counters().plus_constant((8 * index).into()), self.value(kind, spread, 1)];
            return self.emit(Op::Atomic(op), operands);
        }
        // Only an update of the thread's own cell has a result that is independent of the order.
        let kind = self.dice.pick(&INTEGERS);
        let offset = self.dice.below(DATA / kind.bytes() as u32) * kind.bytes() as u32;
        let operands = [self.own_cell(false, 1).plus_constant(offset.into()), self.value(kind, spread, 1)];
        let old = Op::Atomic(self.dice.pick(AtomicRmwOp::all())).of(kind, operands);
        self.observe(old);
    }

    pub(super) fn critical_section(&mut self) {
        let spread = self.dice.pick(&[Spread::Block, Spread::Lane]);
        let (index, locks) = (self.value(Kind::I32, spread, 0), self.counters().plus_constant(LOCKS.into()));
        let operands = [
            self.element(locks, index.with_constant(Opcode::Band, 3), 8),
            self.value(Kind::I32, Spread::Lane, 0),
        ];
        let lock = self.dice.pick(&[Lock::CompareAndSwap, Lock::TestAndSet, Lock::InsideLoop]);
        // A long hold makes the lanes of other waves wait for long as well.
        let times = if self.context.trips == 1 && self.dice.one_in(6) { 70 } else { 1 + self.dice.below(2) };
        self.emit(Op::Locked(lock, times), operands);
    }
}

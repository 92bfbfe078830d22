//! Tests for alias analysis: stores and reloads of a few addresses, with or without alias regions, between atomics,
//! fences and calls, and on paths that never return.

use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, TrapCode, Value};
use cranelift_codegen::isa::CallConv;

use super::{Body, Style};
use crate::writer::{Place, Region};
use crate::{Dice, Writer};

/// Which accesses of a case name their alias region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    None,
    Some,
    All,
}

/// Sixteen bytes of the buffer that all the functions of a case use.
#[derive(Clone, Copy)]
pub struct Cell {
    offset: i32,
    /// The type of most accesses to the cell.
    ty: Type,
    region: Region,
}

impl Cell {
    pub fn new(writer: &mut Writer, dice: &mut Dice) -> Self {
        let ty = dice.pick(&[I32, I32, I64, I64, I8, I16, F32, F64, I32X4, I128, F16X4]);
        Self { offset: writer.reserve(16), ty, region: Region::any(dice) }
    }
}

impl Body<'_, '_> {
    pub(super) fn flags_in(&mut self, region: Region) -> MemFlagsData {
        let flags = if self.dice.one_in(2) { MemFlagsData::new().with_notrap() } else { MemFlagsData::new() };
        match self.style.naming {
            Naming::None => flags,
            Naming::Some if self.dice.one_in(3) => flags,
            _ => self.writer.in_region(flags, region),
        }
    }

    /// The cell's address, sometimes disguised so that no analysis can tell that it is the same address.
    fn place_of(&mut self, cell: Cell) -> Place {
        let (mut base, mut offset) = (self.writer.base, cell.offset);
        match self.dice.below(10) {
            8 => base = self.writer.disguised(base),
            9 => (base, offset) = (self.writer.at().ins().iadd_imm_s(base, i64::from(offset)), 0),
            _ => {}
        }
        Place { base, offset, flags: self.flags_in(cell.region) }
    }

    fn cell_type(&mut self, cell: Cell) -> Type {
        if self.dice.one_in(8) { self.dice.pick(&[I8, I16, I32, I64, F32, I64X2]) } else { cell.ty }
    }

    fn load_cell(&mut self, cell: Cell) {
        let (ty, Place { base, offset, flags }) = (self.cell_type(cell), self.place_of(cell));
        let loaded = match self.dice.below(12) {
            10 => self.writer.at().ins().uload8(I32, flags, base, offset),
            11 => self.writer.at().ins().sload16(I32, flags, base, offset),
            _ => self.writer.at().ins().load(ty, flags, base, offset),
        };
        self.visible.push(loaded);
    }

    /// An existing value or a constant. A new input would add a load, which could hide a fault by reading memory.
    fn value_at_hand(&mut self, ty: Type) -> Value {
        let existing = if self.dice.one_in(3) { None } else { self.existing(|other| other == ty) };
        existing.unwrap_or_else(|| self.constant(ty))
    }

    fn store_cell(&mut self, cell: Cell) {
        let ty = self.cell_type(cell);
        let (value, Place { base, offset, flags }) = (self.value_at_hand(ty), self.place_of(cell));
        match ty {
            I32 | I64 if self.dice.one_in(10) => self.writer.at().ins().istore8(flags, value, base, offset),
            _ => self.writer.at().ins().store(flags, value, base, offset),
        };
    }

    fn atomic_on_cell(&mut self, cell: Cell) {
        let ty = if matches!(cell.ty, I8 | I16 | I64) { cell.ty } else { I32 };
        let (Place { base, offset, flags }, x) = (self.place_of(cell), self.value_at_hand(ty));
        let address = self.writer.at().ins().iadd_imm_s(base, i64::from(offset));
        let old = match self.dice.below(4) {
            0 => {
                self.writer.at().ins().atomic_store(flags, x, address);
                return;
            }
            1 => self.writer.at().ins().atomic_load(ty, flags, address),
            2 => self.writer.at().ins().atomic_rmw(ty, flags, self.dice.pick(AtomicRmwOp::all()), address, x),
            _ => {
                let expected = self.value_at_hand(ty);
                self.writer.at().ins().atomic_cas(flags, address, expected, x)
            }
        };
        self.visible.push(old);
    }

    /// Calls a function that uses the cells, and that traps if it is given a `countdown` of zero.
    fn call_on_cells(&mut self, countdown: Option<Value>) {
        let style = Style { depth: self.style.depth + 1, ..self.style.clone() };
        let call_conv = self.dice.pick(&[CallConv::SystemV, CallConv::Tail]);
        let callee = self.writer.callee(call_conv, &[I32], &[], |writer, parameters| {
            let mut body = Body::new(writer, self.dice, style, &[]);
            body.cell_accesses();
            body.output_unused(0);
            if countdown.is_some() {
                body.writer.at().ins().trapz(parameters[0], TrapCode::unwrap_user(8));
            }
            body.writer.at().ins().return_(&[]);
        });
        let argument = countdown.unwrap_or_else(|| self.writer.uniform(I32, 0));
        self.writer.call(callee, &[argument]);
    }

    fn cell_access(&mut self, cell: Cell) {
        match self.dice.below(16) {
            0..=6 => self.store_cell(cell),
            7..=11 => self.load_cell(cell),
            12 | 13 => self.atomic_on_cell(cell),
            14 if self.style.depth < 2 => self.call_on_cells(None),
            _ => _ = self.writer.at().ins().fence(),
        }
    }

    /// A few accesses with nothing else between them, most of them to one cell.
    pub(super) fn cell_accesses(&mut self) {
        let (favourite, start) = (self.dice.pick(&self.style.cells), self.visible.len());
        for _ in 0..=self.dice.below(6) {
            let cell = if self.dice.one_in(3) { self.dice.pick(&self.style.cells) } else { favourite };
            self.cell_access(cell);
        }
        // A value that was stored back to a cell may be overwritten, so it still needs its own output.
        self.visible[start..].iter().for_each(|value| _ = self.used.remove(value));
    }

    /// A store, and a branch to a path that never returns. On the other path, the store is often overwritten.
    pub(super) fn branch_to_endless_path(&mut self) {
        let cell = self.dice.pick(&self.style.cells);
        let (choice, bits) = (self.writer.input(I32), self.dice.pick(&[1, 6]));
        let stays = self.writer.at().ins().band_imm_u(choice, bits);
        self.store_cell(cell);
        let (endless, onward) = (self.writer.new_block(&[]), self.writer.new_block(&[]));
        self.writer.at().ins().brif(stays, onward, &[], endless, &[]);
        self.writer.enter(endless);
        self.endless_loop(choice);
        self.writer.enter(onward);
        if !self.dice.one_in(4) {
            self.store_cell(cell);
        }
    }

    /// Ends the block with a loop that has no exit edge, and traps after a few trips.
    pub(super) fn endless_loop(&mut self, choice: Value) {
        let start = self.visible.len();
        if self.dice.one_in(2) {
            self.cell_accesses();
        }
        let (head, trips) =
            (self.writer.new_block(&[I32]), self.writer.uniform(I32, self.dice.below(4).into()));
        self.writer.at().ins().jump(head, &[trips.into()]);
        let countdown = self.writer.enter(head)[0];
        for _ in 0..self.dice.below(3) {
            if self.dice.one_in(3) { self.operation() } else { self.cell_accesses() }
        }
        self.output_unused(start);
        match self.dice.below(4) {
            0 => _ = self.writer.at().ins().trapz(countdown, TrapCode::unwrap_user(8)),
            1 => _ = self.writer.at().ins().udiv(choice, countdown),
            _ => self.call_on_cells(Some(countdown)),
        }
        let rest = self.writer.at().ins().iadd_imm_s(countdown, -1);
        if self.dice.one_in(3) {
            let (detour, parity) = (self.writer.new_block(&[]), self.writer.at().ins().bxor(choice, rest));
            let parity = self.writer.at().ins().band_imm_u(parity, 1);
            self.writer.at().ins().brif(parity, detour, &[], head, &[rest.into()]);
            self.writer.enter(detour);
            self.cell_accesses();
            self.output_unused(start);
        }
        self.writer.at().ins().jump(head, &[rest.into()]);
        self.visible.truncate(start);
    }
}

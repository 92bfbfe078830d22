//! The part of a prologue that guards against stack overflow: the stack limit's check, and probes.

use cranelift_codegen::ir::types::{I32, I64, INVALID};
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use eyot_machine::abi::Place;
use eyot_machine::operand::{Address, Base, Condition, Operand};
use eyot_machine::stack_limit::StackLimit;

use super::{Assembler, StackFrame};
use crate::registers::*;
use crate::table::*;

impl StackFrame {
    /// Traps if the frame, and the return address and RBP of a callee, would pass the limit.
    fn check_limit(&self, assembler: &mut Assembler, limit: &StackLimit) {
        let overflow = assembler.pool.trap(TrapCode::STACK_OVERFLOW, SourceLoc::default());
        let bytes = self.depth() + if self.calls { 16 } else { 0 };
        let mut value: Operand = match limit.context {
            Place::Register(register) => register.into(),
            Place::Stack(offset) => Address::at(RBP, 16 + offset as i32).into(),
        };
        for &(offset, loads) in &limit.steps {
            let base = match value {
                Operand::Register(register) => Base::Register(register),
                _ => {
                    assembler.emit(&MOV, I64, &[R11.into(), value]);
                    Address::at(R11, 0).base
                }
            };
            value = Address::new(base, offset).into();
            if !loads {
                assembler.emit(&LEA, I64, &[R11.into(), std::mem::replace(&mut value, R11.into())]);
            }
        }
        // No stack is in the first page, so subtracting less than that from RSP cannot wrap.
        if bytes < 4096 && !self.preserves_all {
            assembler.emit(&LEA, I64, &[R10.into(), Address::at(RSP, -bytes).into()]);
            assembler.emit(&CMP, I64, &[R10.into(), value]);
        } else {
            assembler.emit(&MOV, I64, &[R11.into(), value]);
            assembler.emit(&ADD, I64, &[R11.into(), bytes.into()]);
            assembler.emit(&JCC, INVALID, &[Condition::new(BELOW).into(), overflow.into()]);
            assembler.emit(&CMP, I64, &[RSP.into(), R11.into()]);
        }
        assembler.emit(&JCC, INVALID, &[Condition::new(BELOW).into(), overflow.into()]);
    }

    /// Writes to each page of the frame, from the top. RSP follows, as some systems require.
    fn probe(&self, assembler: &mut Assembler, page: i32) {
        let bytes = (self.depth() / page).max(1) * page;
        assembler.emit(&LEA, I64, &[R11.into(), Address::at(RSP, -bytes).into()]);
        let next = assembler.mark();
        assembler.emit(&SUB, I64, &[RSP.into(), page.into()]);
        assembler.emit(&MOV_TO, I32, &[Address::at(RSP, 0).into(), 0.into()]);
        assembler.emit(&CMP, I64, &[RSP.into(), R11.into()]);
        assembler.emit(&JCC, INVALID, &[Condition::new(NOT_EQUAL).into(), next.into()]);
        assembler.emit(&ADD, I64, &[RSP.into(), bytes.into()]);
    }

    pub(super) fn guard_stack(&self, assembler: &mut Assembler) {
        let keeps_scratch = self.preserves_all && (self.stack_limit.is_some() || self.probe_bytes.is_some());
        if keeps_scratch {
            assembler.emit(&PUSH, INVALID, &[R11.into()]);
        }
        if let Some(limit) = &self.stack_limit {
            self.check_limit(assembler, limit);
        }
        if let Some(page) = self.probe_bytes {
            self.probe(assembler, page);
        }
        if keeps_scratch {
            assembler.emit(&POP, INVALID, &[R11.into()]);
        }
    }
}

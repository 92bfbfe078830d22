//! Carries the assignments of value labels over to the machine code.

use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Type, Value};
use eyot_ir::labels;
use regalloc2::VReg;

use super::{Select, Selector};
use crate::vcode::LabelAssignment;

impl<T: Select> Selector<'_, T> {
    pub(super) fn gather_labels(&mut self) {
        self.state.labels.clear();
        for own in labels::assignments(self.dfg()) {
            self.state.labels.entry(own.before).or_default().push(own);
        }
    }

    /// Adds the assignments that precede `inst`, now that it has been selected.
    pub(super) fn assign_labels(&mut self, inst: Inst) {
        for own in self.state.labels.remove(&inst).unwrap_or_default() {
            let value = own.value.and_then(|value| self.labelled_register(value));
            self.code.labels.push(LabelAssignment {
                inst: self.code.insts.len() as u32,
                label: own.label,
                value,
            });
        }
    }

    /// Moves the assignments at the start of the entry block, where `selected` instructions followed, up to the start of
    /// the code.
    pub(super) fn assign_labels_on_entry(&mut self, selected: usize) {
        for own in self.code.labels.iter_mut().rev().take_while(|own| own.inst as usize == selected) {
            own.inst = self.code.insts.len() as u32;
        }
    }

    fn labelled_register(&self, value: Value) -> Option<(VReg, Type)> {
        let ty = self.dfg().value_type(value);
        let holder = match self.definition(value) {
            // The rules for its users often look through this.
            Some(&InstructionData::Unary { opcode: Opcode::Ireduce, arg })
                if ty.is_int() && !self.state.uses.is_demanded(value) =>
            {
                arg
            }
            _ => value,
        };
        (!(T::MARKS_CHANGE_FORM && self.is_marked(value))).then(|| (self.register_of(holder), ty))
    }
}

//! The traps and the undefined behaviour of an execution.

use cranelift_codegen::ir::TrapCode;

use crate::term::{Term, Terms};

pub struct Effects<'t> {
    /// The condition under which the current instruction runs, if nothing has trapped.
    pub path: Term<'t>,
    /// The code of the first trap, or zero.
    pub trap: Term<'t>,
    /// Each kind of undefined behaviour, with the condition under which it happens.
    pub faults: Vec<(&'static str, Term<'t>)>,
    has_trapped: Term<'t>,
    traps: Traps,
}

/// What it means if the code traps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traps {
    EndTheCall,
    /// The source never traps. Each trap is then refuted on its own, and one lane's formula leaves out the others'.
    AreFaults,
}

impl<'t> Effects<'t> {
    pub fn new(terms: &'t Terms, traps: Traps) -> Self {
        let (path, has_trapped) = (terms.truth(true), terms.truth(false));
        Self { path, trap: terms.constant(8, 0), faults: Vec::new(), has_trapped, traps }
    }

    /// The condition under which the current instruction runs.
    pub fn runs(&self) -> Term<'t> {
        self.path & !self.has_trapped
    }

    pub fn trap_if(&mut self, condition: Term<'t>, code: TrapCode) {
        if self.traps == Traps::AreFaults {
            return self.fault_if(condition, "a trap");
        }
        let traps = self.runs() & condition;
        self.trap = traps.select(self.trap.like(code.as_raw().get().into()), self.trap);
        self.has_trapped = self.has_trapped | traps;
    }

    pub fn fault_if(&mut self, condition: Term<'t>, kind: &'static str) {
        let happens = self.runs() & condition;
        if happens.value() != Some(0) {
            self.faults.push((kind, happens));
        }
    }
}

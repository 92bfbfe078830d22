//! A record of the legalizer's decisions, for `eyot explain`.

use std::fmt;

use cranelift_codegen::ir::Type;
use eyot_ir::Action;

/// One decision about one operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The number of rewrites between this operation and the one that the user wrote.
    pub depth: usize,
    pub operation: String,
    pub ty: Type,
    pub from: Type,
    pub action: Action,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:indent$}{}.{}", "", self.operation, self.ty, indent = 2 * self.depth)?;
        if self.from != self.ty {
            write!(f, " ({})", self.from)?;
        }
        match self.action {
            Action::Legal => write!(f, ": legal"),
            Action::Promote { lane } => write!(f, ": promote to {lane}"),
            Action::Widen { bits } => write!(f, ": widen to {bits} bits"),
            Action::Split => write!(f, ": split"),
            Action::Expand => write!(f, ": expand"),
            Action::Scalarize => write!(f, ": scalarize"),
        }
    }
}

//! Which calls are worth inlining.

use std::cmp::Reverse;

use cranelift_codegen::ir::UserExternalName;
use wasmtime::Inlining;

use super::summary::{Site, Summary};
use crate::in_wasmtime::trail::Inlinings;

/// Inlining nests loops no deeper than this, since the optimizer's time is cubic in their depth.
const DEEPEST_LOOP: usize = 12;

#[derive(Debug)]
pub(in crate::in_wasmtime) struct Policy {
    pub mode: Inlining,
    /// The size of a small callee. The limit at a call is a multiple of this.
    pub small: usize,
    /// The most that a small function may grow by.
    pub growth: usize,
}

impl Policy {
    /// Whether the mode lets the frame of `callee` vanish from backtraces.
    pub(super) fn allows(&self, within: &Inlinings, callee: &UserExternalName) -> bool {
        let is_foreign = within.caller.as_ref().is_some_and(|caller| caller.namespace != callee.namespace);
        match self.mode {
            Inlining::Yes => true,
            Inlining::InterModuleAndIntraGc => is_foreign || within.uses_gc,
            Inlining::InterModule => is_foreign,
            Inlining::Intrinsics | Inlining::No => false,
        }
    }

    /// The size that a function may reach. Long straight-line code, such as field arithmetic, has the most small calls.
    pub(super) fn largest(&self, size: usize) -> usize {
        size.saturating_add(self.growth.saturating_mul(size + 1000) / 1000)
    }

    /// `sites` is the number of calls to `callee` in the whole module or component.
    pub(super) fn wants(&self, site: &Site, callee: &Summary, sites: usize) -> bool {
        let factor = match (site.loop_depth, sites) {
            (0, 1) => 6,
            (0, _) => 2,
            (_, 1) => 20,
            (1, _) => 4,
            _ => 6,
        };
        !site.is_cold
            && callee.returns
            && callee.size <= self.small.saturating_mul(factor)
            && (callee.loop_depth == 0 || site.loop_depth + callee.loop_depth <= DEEPEST_LOOP)
    }
}

/// Calls with a lower rank get their share of the growth first.
pub(super) fn rank(site: &Site, callee: &Summary) -> impl Ord + use<> {
    (Reverse(site.loop_depth), callee.size)
}

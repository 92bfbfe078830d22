//! When a frame must touch the stack, so that no chain of frames steps over a guard page.
//!
//! A guard is found if no access is more than a page below the lowest one before it.

use cranelift_codegen::settings::Flags;

/// What GCC's callees on AArch64 and RISC-V assume that their caller has left untouched, at most.
const C_CALLER_GAP: i32 = 1024;

/// The stack probes that the flags ask for.
#[derive(Clone, Copy)]
pub struct Probes {
    /// The size of the guard.
    pub page: i32,
}

impl Probes {
    pub fn of(flags: &Flags) -> Option<Self> {
        flags.enable_probestack().then(|| Self { page: 1 << flags.probestack_size_log2() })
    }

    /// How far the stack pointer may be below the lowest touched byte at a call, where calls do not touch the stack.
    /// A leaf may take as much without a probe.
    pub fn gap(self) -> i32 {
        C_CALLER_GAP.min(self.page / 4)
    }

    /// How many bytes to probe a page at a time, if a frame reaches `depth` below a touched byte and needs that.
    pub fn span(self, depth: i32) -> Option<i32> {
        (depth > self.page).then(|| depth / self.page * self.page)
    }
}

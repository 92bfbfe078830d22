//! Stack probes: when a frame must touch the stack, so that no chain of frames skips a guard page.
//!
//! The guard page is always hit if no access is more than a page below the lowest earlier one.

use cranelift_codegen::settings::Flags;

/// The most unprobed stack that GCC's functions on AArch64 and RISC-V assume their caller has left.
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

    /// How much unprobed stack a caller may leave, on a machine whose calls do not touch the stack. A leaf may allocate
    /// as much without a probe.
    pub fn gap(self) -> i32 {
        C_CALLER_GAP.min(self.page / 4)
    }

    /// How many bytes the probe loop covers, for a frame that extends `depth` below a touched byte. `None` if it needs
    /// no loop.
    pub fn span(self, depth: i32) -> Option<i32> {
        (depth > self.page).then(|| depth / self.page * self.page)
    }
}

//! Memory from `cranelift-jit`, for the systems on which changing a page's permissions is all that it takes.

use std::io;
use std::ops::Range;

use cranelift_jit::{ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider};
use eyot_link::Part;

pub struct Arena(ArenaMemoryProvider);

impl Arena {
    pub fn reserve(bytes: usize) -> io::Result<Self> {
        ArenaMemoryProvider::new_with_size(bytes).map(Self).map_err(io::Error::other)
    }

    /// The address of writable memory, or `None` if the arena is full.
    pub fn allocate(&mut self, bytes: usize, part: Part) -> io::Result<Option<usize>> {
        let kind = match part {
            Part::Code => JITMemoryKind::Executable,
            Part::Constants => JITMemoryKind::ReadOnly,
            Part::Variables | Part::Zeros => JITMemoryKind::Writable,
        };
        Ok(self.0.allocate(bytes, 1, kind).ok().map(|start| start.expose_provenance()))
    }

    /// Runs `write`, and then gives the new code and constants their final permissions.
    pub fn fill(&mut self, write: impl FnOnce(), _: [Range<usize>; 2], uses_bti: bool) -> io::Result<()> {
        write();
        let protection = if uses_bti { BranchProtection::BTI } else { BranchProtection::None };
        JITMemoryProvider::finalize(&mut self.0, protection).map_err(io::Error::other)
    }

    /// # Safety
    ///
    /// The memory must not be used again.
    pub unsafe fn free(mut self) {
        // SAFETY: as the caller has promised.
        unsafe { JITMemoryProvider::free_memory(&mut self.0) };
    }
}

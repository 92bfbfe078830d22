//! Allocates and fills the memory for a JIT module's code and data.

#![expect(unsafe_code, reason = "maps code")]

use std::io;

use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::{ModuleError, ModuleResult};
use eyot_link::{Extent, Part};

use super::system::SystemMemory;

/// Providers align to a page at most, and no system has smaller pages than this.
const MOST_ALIGNMENT: u64 = 4096;

pub(super) struct Memory {
    provider: Box<dyn JITMemoryProvider + Send>,
    /// Whether the provider is the system's, whose memory is zeroed and outlives it.
    pub is_systems: bool,
}

impl Memory {
    pub fn new(provider: Option<Box<dyn JITMemoryProvider + Send>>) -> Self {
        Self {
            is_systems: provider.is_none(),
            provider: provider.unwrap_or_else(|| Box::new(SystemMemory::new())),
        }
    }

    /// Allocates each part, fills it with what `link` gives for those addresses, and sets its final permissions. Returns
    /// the addresses and the contents.
    pub fn load(
        &mut self,
        extents: [Extent; 4],
        uses_bti: bool,
        link: impl FnOnce([u64; 4]) -> ModuleResult<[Vec<u8>; 4]>,
    ) -> ModuleResult<([u64; 4], [Vec<u8>; 4])> {
        let loaded =
            self.allocate(extents).map_err(|err| ModuleError::Allocation { err }).and_then(|bases| {
                let parts = link(bases)?;
                for ((contents, base), extent) in
                    parts.iter().zip(bases).zip(extents).filter(|part| part.1.bytes > 0)
                {
                    let start = std::ptr::with_exposed_provenance_mut::<u8>(base as usize);
                    let zeros = if self.is_systems { 0 } else { extent.bytes as usize - contents.len() };
                    // SAFETY: the part was allocated with this size, is still writable, and has not been handed out.
                    unsafe {
                        start.copy_from_nonoverlapping(contents.as_ptr(), contents.len());
                        start.add(contents.len()).write_bytes(0, zeros);
                    }
                }
                Ok((bases, parts))
            });
        // Also after an error: on Apple Silicon, this thread can run no JIT code until then.
        let finalized =
            self.provider.finalize(if uses_bti { BranchProtection::BTI } else { BranchProtection::None });
        loaded.and_then(|loaded| finalized.map(|()| loaded))
    }

    fn allocate(&mut self, extents: [Extent; 4]) -> io::Result<[u64; 4]> {
        let mut bases = [0; 4];
        for part in [Part::Code, Part::Constants, Part::Variables, Part::Zeros] {
            let Extent { bytes, alignment } = extents[part as usize];
            let kind = match part {
                Part::Code => JITMemoryKind::Executable,
                Part::Constants => JITMemoryKind::ReadOnly,
                Part::Variables | Part::Zeros => JITMemoryKind::Writable,
            };
            if bytes > 0 {
                let padded = bytes + alignment.saturating_sub(MOST_ALIGNMENT);
                let padded = isize::try_from(padded).map_err(|_| io::ErrorKind::OutOfMemory)?;
                let start = self.provider.allocate(padded as usize, alignment.min(MOST_ALIGNMENT), kind)?;
                let start = start.expose_provenance() as u64;
                bases[part as usize] =
                    if alignment > MOST_ALIGNMENT { start.next_multiple_of(alignment) } else { start };
            }
        }
        Ok(bases)
    }

    /// # Safety
    ///
    /// The memory must not be used again.
    pub unsafe fn free(&mut self) {
        // SAFETY: as the caller has promised.
        unsafe { self.provider.free_memory() };
    }
}

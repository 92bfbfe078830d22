//! Allocates and protects the memory for a JIT module's code and data.

#![expect(unsafe_code, reason = "maps code")]

use std::ops::Range;

use cranelift_jit::{ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::{ModuleError, ModuleResult};
use eyot_link::{Extent, Part};

use crate::{Error, ErrorKind};

/// A whole module lies in one reserved address range, so that its 32-bit references are in range.
const RESERVED_BYTES: usize = if usize::BITS == 64 { 1 << 30 } else { 1 << 26 };

#[derive(Default)]
pub(super) struct Memory {
    arena: Option<ArenaMemoryProvider>,
    /// The address and size of each part that has been allocated and not yet published.
    open: [(usize, usize); 4],
}

impl Memory {
    /// Allocates zeroed memory for each part, and returns the addresses.
    pub fn allocate(&mut self, extents: [Extent; 4]) -> ModuleResult<[u64; 4]> {
        use JITMemoryKind::{Executable, ReadOnly, Writable};
        let arena = match &mut self.arena {
            Some(arena) => arena,
            empty => {
                let arena = ArenaMemoryProvider::new_with_size(RESERVED_BYTES);
                empty.insert(
                    arena.map_err(|error| ModuleError::Allocation { err: std::io::Error::other(error) })?,
                )
            }
        };
        let full = || {
            let message =
                format!("the module's code and data are past the limit of {} MiB", RESERVED_BYTES >> 20);
            Error::new(ErrorKind::Limit, message)
        };
        self.open = Default::default();
        for ((extent, kind), open) in
            extents.into_iter().zip([Executable, ReadOnly, Writable, Writable]).zip(&mut self.open)
        {
            if extent.bytes > 0 {
                // The arena aligns to a page at most.
                let padded = usize::try_from(extent.bytes + extent.alignment)
                    .ok()
                    .filter(|&bytes| bytes < RESERVED_BYTES);
                let start = padded.and_then(|bytes| arena.allocate(bytes, 1, kind).ok()).ok_or_else(full)?;
                *open = (
                    start.expose_provenance().next_multiple_of(extent.alignment as usize),
                    extent.bytes as usize,
                );
            }
        }
        Ok(self.open.map(|(address, _)| address as u64))
    }

    /// Fills the parts that were allocated last, and sets their final page permissions.
    pub fn publish(
        &mut self,
        parts: &[Vec<u8>; 4],
        uses_bti: bool,
        flush_caches: fn(Range<usize>) -> std::io::Result<()>,
    ) -> ModuleResult<()> {
        let (code, code_bytes) = self.open[Part::Code as usize];
        for (bytes, (address, size)) in
            parts.iter().zip(std::mem::take(&mut self.open)).filter(|(_, open)| open.1 > 0)
        {
            // SAFETY: the part was allocated with this size, is still writable, and has not been handed out.
            let part = unsafe {
                std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address), size)
            };
            part[..bytes.len()].copy_from_slice(bytes);
        }
        let protection = if uses_bti { BranchProtection::BTI } else { BranchProtection::None };
        self.arena.iter_mut().try_for_each(|arena| JITMemoryProvider::finalize(arena, protection))?;
        if code_bytes > 0 {
            flush_caches(code..code + code_bytes).map_err(|err| ModuleError::Allocation { err })?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The memory must not be used again.
    pub unsafe fn free(self) {
        if let Some(mut arena) = self.arena {
            // SAFETY: as the caller has promised.
            unsafe { JITMemoryProvider::free_memory(&mut arena) };
        }
    }
}

/// The address of a symbol in the program or a library that it has loaded.
#[cfg(unix)]
pub(super) fn process_symbol(name: &str) -> Option<*const u8> {
    let name = std::ffi::CString::new(name).ok()?;
    // SAFETY: the name is NUL-terminated, and `RTLD_DEFAULT` is a valid handle for the whole process.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address.cast_const().cast())
}

#[cfg(not(unix))]
pub(super) fn process_symbol(_: &str) -> Option<*const u8> {
    None
}

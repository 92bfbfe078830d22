//! Allocates and fills the memory for a JIT module's code and data.

#![expect(unsafe_code, reason = "maps code")]

use std::io;
use std::ops::Range;

use cranelift_module::{ModuleError, ModuleResult};
use eyot_link::{Extent, Part};

use super::system::Arena;
use crate::{Error, ErrorKind};

/// A whole module lies in one reserved address range, so that its 32-bit references are in range.
const RESERVED_BYTES: usize = if usize::BITS == 64 { 1 << 30 } else { 1 << 26 };

#[derive(Default)]
pub(super) struct Memory {
    arena: Option<Arena>,
    /// Each part that has been allocated and not yet published.
    open: [Range<usize>; 4],
}

fn unavailable(err: io::Error) -> ModuleError {
    ModuleError::Allocation { err }
}

impl Memory {
    /// Allocates zeroed memory for each part, and returns the addresses.
    pub fn allocate(&mut self, extents: [Extent; 4]) -> ModuleResult<[u64; 4]> {
        let arena = match &mut self.arena {
            Some(arena) => arena,
            empty => empty.insert(Arena::reserve(RESERVED_BYTES).map_err(unavailable)?),
        };
        let full = || {
            let message =
                format!("the module's code and data are past the limit of {} MiB", RESERVED_BYTES >> 20);
            Error::new(ErrorKind::Limit, message)
        };
        self.open = Default::default();
        for part in [Part::Code, Part::Constants, Part::Variables, Part::Zeros] {
            let Extent { bytes, alignment } = extents[part as usize];
            if bytes > 0 {
                // The arena aligns to a page at most.
                let padded = usize::try_from(bytes + alignment).ok().filter(|&bytes| bytes < RESERVED_BYTES);
                let start = arena.allocate(padded.ok_or_else(full)?, part).map_err(unavailable)?;
                let start = start.ok_or_else(full)?.next_multiple_of(alignment as usize);
                self.open[part as usize] = start..start + bytes as usize;
            }
        }
        Ok(self.open.each_ref().map(|part| part.start as u64))
    }

    /// Fills the parts that were allocated last, and sets their final page permissions.
    pub fn publish(
        &mut self,
        parts: &[Vec<u8>; 4],
        uses_bti: bool,
        flush_caches: fn(Range<usize>) -> io::Result<()>,
    ) -> ModuleResult<()> {
        let (open, arena) =
            (std::mem::take(&mut self.open), self.arena.as_mut().expect("the parts have been allocated"));
        let write = || {
            for (bytes, place) in parts.iter().zip(&open).filter(|(_, place)| !place.is_empty()) {
                let start = std::ptr::with_exposed_provenance_mut(place.start);
                // SAFETY: the part was allocated with this size, is still writable, and has not been handed out.
                let part = unsafe { std::slice::from_raw_parts_mut(start, place.len()) };
                part[..bytes.len()].copy_from_slice(bytes);
            }
        };
        let [code, constants, ..] = open.clone();
        arena.fill(write, [code.clone(), constants], uses_bti).map_err(unavailable)?;
        if code.is_empty() { Ok(()) } else { flush_caches(code).map_err(unavailable) }
    }

    /// # Safety
    ///
    /// The memory must not be used again.
    pub unsafe fn free(self) {
        if let Some(arena) = self.arena {
            // SAFETY: as the caller has promised.
            unsafe { arena.free() };
        }
    }
}

//! The memory that a call shares with its caller.

use std::ops::Range;

use anyhow::{Result, ensure};
use memmap2::MmapMut;
use region::Protection;

/// A multiple of every machine's page size.
pub(super) const PAGE: usize = 1 << 16;
/// The size of the largest buffer that a call can be given.
pub const MAX_BUFFER_BYTES: usize = 32 << 20;
/// The room for a call's arguments and results.
pub(super) const FRAME_BYTES: usize = 1 << 20;
/// The size of the frame of a call that passes one pointer.
pub(super) const POINTER_CALL_BYTES: usize = 16;
/// The window holds a page for the machine's own use, then the frame, then the buffer at the very end.
pub(super) const WINDOW_BYTES: usize = PAGE + FRAME_BYTES + MAX_BUFFER_BYTES;

pub(super) const STACK_BYTES: usize = 64 << 20;
/// The size of the guard region below the stack.
#[cfg(unix)]
pub(super) const STACK_GUARD_BYTES: usize = 32 << 20;
/// The most bytes of stack slots in a function. It ensures that a frame, spills included, cannot skip the guard region.
pub(super) const MAX_SLOT_BYTES: u64 = 24 << 20;

/// Memory that the harness shares with the code under test. An access past its end faults.
pub struct Window<'a> {
    pub bytes: &'a mut [u8],
    /// The window's address in the code's address space.
    pub address: u64,
}

impl Window<'_> {
    pub(super) fn frame_address(&self) -> u64 {
        self.address + PAGE as u64
    }

    pub(super) fn frame(&mut self) -> &mut [u8] {
        &mut self.bytes[PAGE..][..FRAME_BYTES]
    }

    /// Writes the frame of a call that passes one pointer. A GPU has one such frame for each thread.
    pub(super) fn put_pointer_call(&mut self, thread: usize, function: u64, pointer: u64) {
        let frame = [function, pointer].map(u64::to_le_bytes);
        self.frame().as_chunks_mut::<POINTER_CALL_BYTES>().0[thread].copy_from_slice(frame.as_flattened());
    }

    /// Copies `buffer` to the end of the window, and returns the address at which the code sees the copy.
    pub(super) fn put_buffer(&mut self, buffer: &[u8]) -> Result<u64> {
        ensure!(buffer.len() <= MAX_BUFFER_BYTES, "a buffer is limited to {MAX_BUFFER_BYTES} bytes");
        let start = WINDOW_BYTES - buffer.len();
        self.bytes[start..WINDOW_BYTES].copy_from_slice(buffer);
        Ok(self.address + start as u64)
    }

    pub(super) fn get_buffer(&self, buffer: &mut [u8]) {
        buffer.copy_from_slice(&self.bytes[WINDOW_BYTES - buffer.len()..WINDOW_BYTES]);
    }
}

/// Changes the protection of whole pages of `mapping`. The caller must then access them only as `access` allows.
#[expect(unsafe_code, reason = "maps code and guard pages")]
pub(super) fn protect(mapping: &mut MmapMut, pages: Range<usize>, access: Protection) -> Result<()> {
    let pages = &mut mapping[pages];
    // SAFETY: the pages lie in a mapping that the caller owns, and that nothing else refers to.
    Ok(unsafe { region::protect(pages.as_mut_ptr(), pages.len(), access) }?)
}

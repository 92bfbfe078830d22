//! Memory on macOS.
//!
//! The hardened runtime executes only pages that were mapped with `MAP_JIT`. On Apple Silicon their permissions cannot
//! change: each thread instead chooses between writing and executing all of them. So data has a mapping of its own.

use std::io;
use std::ops::Range;

use eyot_link::Part;
use libc::{MAP_ANON, MAP_JIT, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE, c_int};

use super::pages::Pages;

/// The reach of a 32-bit distance, less room for an addend.
const MOST_SPAN: usize = (1 << 31) - (1 << 24);

pub struct Arena {
    code: Mapping,
    data: Mapping,
}

struct Mapping(Pages);

impl Mapping {
    /// The kernel takes the first free range from `hint` on, and commits its pages as they are touched.
    fn new(hint: usize, bytes: usize, access: c_int, flags: c_int) -> io::Result<Self> {
        // SAFETY: without `MAP_FIXED`, this replaces no other mapping.
        match unsafe { libc::mmap(hint as _, bytes, access, MAP_PRIVATE | MAP_ANON | flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self(Pages::new(start.expose_provenance(), bytes))),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: an arena that has held code is dropped only by `free`.
        unsafe { libc::munmap(self.0.all.start as _, self.0.all.len()) };
    }
}

impl Arena {
    /// Half of the bytes are for code, and half for data.
    pub fn reserve(bytes: usize) -> io::Result<Self> {
        let code = Mapping::new(0, bytes / 2, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_JIT)?;
        let data = Mapping::new(code.0.all.end, bytes / 2, PROT_READ | PROT_WRITE, 0)?;
        if data.0.all.start.abs_diff(code.0.all.start) + bytes / 2 > MOST_SPAN {
            return Err(io::Error::other("there is no room for the module's data near its code"));
        }
        Ok(Self { code, data })
    }

    /// The address of memory for [`fill`](Self::fill) to write, or `None` if the arena is full.
    pub fn allocate(&mut self, bytes: usize, part: Part) -> io::Result<Option<usize>> {
        let Mapping(pages) = if part == Part::Code { &mut self.code } else { &mut self.data };
        Ok(pages.take(bytes).map(|taken| taken.start))
    }

    /// Runs `write`, and then gives the new code and constants their final permissions.
    pub fn fill(
        &mut self,
        write: impl FnOnce(),
        [code, constants]: [Range<usize>; 2],
        _: bool,
    ) -> io::Result<()> {
        if cfg!(target_arch = "aarch64") {
            // SAFETY: `write` runs no JIT code, and other threads are not affected.
            unsafe {
                libc::pthread_jit_write_protect_np(0);
                write();
                libc::pthread_jit_write_protect_np(1);
            }
        } else {
            write();
            protect(code, PROT_READ | PROT_EXEC)?;
        }
        protect(constants, PROT_READ)
    }

    /// # Safety
    ///
    /// The memory must not be used again.
    pub unsafe fn free(self) {}
}

fn protect(pages: Range<usize>, access: c_int) -> io::Result<()> {
    // SAFETY: the pages were allocated for one part, which has been written.
    match pages.is_empty() || unsafe { libc::mprotect(pages.start as _, pages.len(), access) } == 0 {
        true => Ok(()),
        false => Err(io::Error::last_os_error()),
    }
}

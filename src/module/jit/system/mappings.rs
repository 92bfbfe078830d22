//! Memory on Unix.
//!
//! Linux limits a process to about 65,000 mappings, and merges neighbours that have the same permissions. So data comes
//! from runs of pages that all modules share, one kind to a run, and the pages of code lie together between the runs.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

#[cfg(not(target_os = "macos"))]
use cranelift_jit::SystemMemoryProvider as CodeMemory;
use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::{ModuleError, ModuleResult};
use libc::{MAP_ANON, MAP_PRIVATE, PROT_READ, PROT_WRITE, c_int};

#[cfg(target_os = "macos")]
use super::macos::CodeMemory;

const PAGES_IN_A_RUN: usize = 64;

/// The unused pages of the latest run.
type Run = Mutex<Range<usize>>;

static CONSTANTS: Run = Mutex::new(0..0);
static VARIABLES: Run = Mutex::new(0..0);

pub struct SystemMemory {
    code: CodeMemory,
    pages: Vec<Range<usize>>,
    unprotected_constants: Vec<Range<usize>>,
    /// The rest of the last page of variables, which later batches can use.
    spare_variables: Range<usize>,
}

impl SystemMemory {
    pub fn new() -> Self {
        let (pages, unprotected_constants, spare_variables) = Default::default();
        Self { code: CodeMemory::new(), pages, unprotected_constants, spare_variables }
    }

    fn take(&mut self, run: &Run, bytes: usize) -> io::Result<Range<usize>> {
        // SAFETY: the call only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let bytes = bytes.checked_next_multiple_of(page).ok_or(io::ErrorKind::OutOfMemory)?;
        let pages = if bytes > page * PAGES_IN_A_RUN / 4 {
            map(bytes, PROT_READ | PROT_WRITE, 0)?
        } else {
            let mut run = run.lock().unwrap_or_else(PoisonError::into_inner);
            if run.len() < bytes {
                let rest =
                    std::mem::replace(&mut *run, map(page * PAGES_IN_A_RUN, PROT_READ | PROT_WRITE, 0)?);
                // SAFETY: these pages were never given out.
                unsafe { unmap(rest) };
            }
            run.start += bytes;
            run.start - bytes..run.start
        };
        self.pages.push(pages.clone());
        Ok(pages)
    }
}

impl JITMemoryProvider for SystemMemory {
    fn allocate(&mut self, bytes: usize, alignment: u64, kind: JITMemoryKind) -> io::Result<*mut u8> {
        let start = match kind {
            JITMemoryKind::Executable => return self.code.allocate(bytes, alignment, kind),
            JITMemoryKind::ReadOnly => {
                let pages = self.take(&CONSTANTS, bytes)?;
                self.unprotected_constants.push(pages.clone());
                pages.start
            }
            JITMemoryKind::Writable => {
                let mut room =
                    self.spare_variables.start.next_multiple_of(alignment as usize)..self.spare_variables.end;
                if room.len() < bytes {
                    room = self.take(&VARIABLES, bytes)?;
                }
                self.spare_variables = room.start + bytes..room.end;
                room.start
            }
        };
        Ok(std::ptr::with_exposed_provenance_mut(start))
    }

    fn finalize(&mut self, protection: BranchProtection) -> ModuleResult<()> {
        self.code.finalize(protection)?;
        let mut constants = std::mem::take(&mut self.unprotected_constants).into_iter();
        constants
            .try_for_each(|pages| protect(pages, PROT_READ))
            .map_err(|err| ModuleError::Allocation { err })
    }

    unsafe fn free_memory(&mut self) {
        // SAFETY: the caller has promised that nothing uses the memory.
        unsafe {
            self.code.free_memory();
            self.pages.drain(..).for_each(|pages| unmap(pages));
        }
    }
}

pub(super) fn map(bytes: usize, access: c_int, flags: c_int) -> io::Result<Range<usize>> {
    // SAFETY: without `MAP_FIXED`, this replaces no other mapping.
    match unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, MAP_PRIVATE | MAP_ANON | flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start.expose_provenance()..start.addr() + bytes),
    }
}

pub(super) fn protect(pages: Range<usize>, access: c_int) -> io::Result<()> {
    // SAFETY: the pages were mapped for one part of a batch, which has been written.
    match unsafe { libc::mprotect(pages.start as _, pages.len(), access) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// # Safety
///
/// The pages must not be used again.
pub(super) unsafe fn unmap(pages: Range<usize>) {
    if !pages.is_empty() {
        // SAFETY: as the caller has promised.
        unsafe { libc::munmap(pages.start as _, pages.len()) };
    }
}

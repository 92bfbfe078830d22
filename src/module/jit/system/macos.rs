//! Memory for code on macOS.
//!
//! The hardened runtime executes only pages that were mapped with `MAP_JIT`. On Apple Silicon their permissions cannot
//! change: each thread instead chooses between writing and executing all of them.

use std::io;
use std::ops::Range;

use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::{ModuleError, ModuleResult};
use libc::{MAP_JIT, PROT_EXEC, PROT_READ, PROT_WRITE};

use super::mappings::{map, protect, unmap};

pub struct CodeMemory {
    mappings: Vec<Range<usize>>,
    finalized: usize,
}

impl CodeMemory {
    pub fn new() -> Self {
        Self { mappings: Vec::new(), finalized: 0 }
    }
}

impl JITMemoryProvider for CodeMemory {
    fn allocate(&mut self, bytes: usize, _: u64, _: JITMemoryKind) -> io::Result<*mut u8> {
        let pages = map(bytes, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_JIT)?;
        self.mappings.push(pages.clone());
        if cfg!(target_arch = "aarch64") {
            // SAFETY: this thread runs no JIT code until `finalize`, and other threads are not affected.
            unsafe { libc::pthread_jit_write_protect_np(0) };
        }
        Ok(std::ptr::with_exposed_provenance_mut(pages.start))
    }

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        let new = &self.mappings[std::mem::replace(&mut self.finalized, self.mappings.len())..];
        if cfg!(target_arch = "aarch64") {
            // SAFETY: the code has been written.
            unsafe { libc::pthread_jit_write_protect_np(1) };
            return Ok(());
        }
        let protected = new.iter().try_for_each(|pages| protect(pages.clone(), PROT_READ | PROT_EXEC));
        protected.map_err(|err| ModuleError::Allocation { err })
    }

    unsafe fn free_memory(&mut self) {
        self.finalized = 0;
        // SAFETY: the caller has promised that nothing uses the memory.
        self.mappings.drain(..).for_each(|pages| unsafe { unmap(pages) });
    }
}

//! What the JIT needs from each operating system: memory, unwind tables and the process's symbols.
//!
//! `SystemMemory` is the default memory provider, whose allocations are zeroed. `UnwindTables` describe a batch of
//! functions to the system's unwinder until they are dropped, so that panics, exceptions and backtraces can pass through
//! them.

#![expect(unsafe_code, reason = "maps code, and describes it to the unwinder")]

#[cfg(not(windows))]
mod frames;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod mappings;
#[cfg(not(windows))]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(not(unix))]
pub(super) use cranelift_jit::SystemMemoryProvider as SystemMemory;

#[cfg(unix)]
pub(super) use self::mappings::SystemMemory;
#[cfg(not(windows))]
pub(super) use self::unix::{UnwindTables, process_symbol};
#[cfg(windows)]
pub(super) use self::windows::{UnwindTables, process_symbol};

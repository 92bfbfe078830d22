//! What the JIT needs from each operating system: memory, unwind tables and the process's symbols.
//!
//! An `Arena` reserves an address range, and gives out zeroed pages of it. `UnwindTables` describe a batch of functions
//! to the system's unwinder until they are dropped, so that panics, exceptions and backtraces can pass through them.

#![expect(unsafe_code, reason = "maps code, and describes it to the unwinder")]

#[cfg(not(any(windows, target_os = "macos")))]
mod cranelift;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(windows, target_os = "macos"))]
mod pages;
#[cfg(not(windows))]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(not(any(windows, target_os = "macos")))]
pub(super) use self::cranelift::Arena;
#[cfg(target_os = "macos")]
pub(super) use self::macos::Arena;
#[cfg(not(windows))]
pub(super) use self::unix::{UnwindTables, process_symbol};
#[cfg(windows)]
pub(super) use self::windows::{Arena, UnwindTables, process_symbol};

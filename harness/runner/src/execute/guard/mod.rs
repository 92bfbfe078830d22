//! Calls code in this process, and recovers from the faults that it raises.
//!
//! A handler of the system's records the fault, and resumes just after the call.

#![expect(unsafe_code, reason = "calls compiled code")]

use super::Fault;

/// A fault, and the address of the instruction that raised it.
pub(super) type Raised = (Fault, u64);

cfg_select! {
    all(any(target_os = "linux", target_os = "macos", windows), any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod switch;
        #[cfg_attr(unix, path = "unix.rs")]
        #[cfg_attr(windows, path = "windows.rs")]
        mod system;

        /// Whether this host recovers from faults. If not, its machine code does not run in process.
        pub(super) const CATCHES_FAULTS: bool = true;
        pub(super) use self::system::Guard;
    }
    _ => {
        pub(super) const CATCHES_FAULTS: bool = false;

        pub(super) struct Guard;

        impl Guard {
            pub fn new() -> anyhow::Result<Self> {
                Ok(Self)
            }

            /// # Safety
            ///
            /// `entry` must be a C function that takes `argument`.
            pub unsafe fn call(&mut self, entry: u64, argument: u64) -> Option<Raised> {
                // SAFETY: the caller vouches for the function's type.
                unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(entry as usize)(argument as usize) };
                None
            }
        }
    }
}

//! Tells the unwinder, debuggers and profilers of the functions that one call has finalized.

use eyot_link::{Layout, Linking, debug_image};

use super::system::UnwindTables;
use crate::{Error, Result};

cfg_select! {
    all(
        any(target_os = "linux", target_os = "freebsd", target_os = "android"),
        any(
            target_arch = "x86_64",
            target_arch = "aarch64",
            target_arch = "arm",
            all(target_arch = "powerpc64", target_endian = "little"),
            target_arch = "riscv64",
            target_arch = "s390x",
        ),
    ) => {
        #[path = "gdb.rs"]
        mod gdb;
        type Registration = gdb::Registration;
        const REGISTER: Option<fn(Vec<u8>) -> Registration> = Some(Registration::new);
    }
    _ => {
        type Registration = std::convert::Infallible;
        const REGISTER: Option<fn(Vec<u8>) -> Registration> = None;
    }
}

/// What has been registered for a batch, until it is dropped.
pub(super) struct Batch {
    _unwind_tables: UnwindTables,
    _for_debuggers: Option<Registration>,
}

impl Batch {
    /// The arguments after `linking` are as for [`UnwindTables::register`].
    pub fn register(
        linking: &Linking,
        layout: &Layout,
        code: u64,
        resident: u64,
        address_of: &dyn Fn(&str) -> Option<u64>,
    ) -> Result<Self> {
        let tables = UnwindTables::register(layout, code, resident, address_of)?;
        #[cfg(unix)]
        super::perf::record(layout, code);
        let for_debuggers = REGISTER
            .map(|register| debug_image::write(linking, layout, code, tables.eh_frame()).map(register));
        Ok(Self { _for_debuggers: for_debuggers.transpose().map_err(Error)?, _unwind_tables: tables })
    }
}

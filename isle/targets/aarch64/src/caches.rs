//! Makes new instructions visible to instruction fetch.

use std::io;
use std::ops::Range;

#[cfg(all(target_arch = "aarch64", target_vendor = "apple"))]
#[expect(unsafe_code, reason = "maps code")]
pub(crate) fn flush(code: Range<usize>) -> io::Result<()> {
    unsafe extern "C" {
        fn sys_icache_invalidate(start: usize, bytes: usize);
    }
    // SAFETY: the range is mapped, and the call changes no memory.
    unsafe { sys_icache_invalidate(code.start, code.len()) };
    Ok(())
}

#[cfg(all(target_arch = "aarch64", windows))]
#[expect(unsafe_code, reason = "maps code")]
pub(crate) fn flush(code: Range<usize>) -> io::Result<()> {
    use windows_sys::Win32::System::Diagnostics::Debug::FlushInstructionCache;
    use windows_sys::Win32::System::Threading::{FlushProcessWriteBuffers, GetCurrentProcess};

    // SAFETY: the range is mapped, and neither call changes memory. The second interrupts the other cores, which
    // discards what they have already fetched.
    unsafe {
        if FlushInstructionCache(GetCurrentProcess(), code.start as _, code.len()) == 0 {
            return Err(io::Error::last_os_error());
        }
        FlushProcessWriteBuffers();
    }
    Ok(())
}

/// The kernels of other systems maintain the caches when a page first becomes executable.
#[cfg(not(all(target_arch = "aarch64", any(target_vendor = "apple", windows))))]
pub(crate) fn flush(_: Range<usize>) -> io::Result<()> {
    Ok(())
}

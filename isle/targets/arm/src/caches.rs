//! Makes new instructions visible to instruction fetch, which `cranelift-jit` does not do on ARMv7.

use std::io;
use std::ops::Range;

/// Only the kernel can maintain the caches.
#[cfg(all(target_arch = "arm", any(target_os = "linux", target_os = "android")))]
#[expect(unsafe_code, reason = "maps code")]
pub(crate) fn flush(code: Range<usize>) -> io::Result<()> {
    const CACHEFLUSH: libc::c_long = 0xf_0002;
    // SAFETY: the call changes no memory, and checks the range itself.
    let result = unsafe { libc::syscall(CACHEFLUSH, code.start, code.end, 0) };
    // QEMU leaves the first argument as the result.
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(all(target_arch = "arm", not(any(target_os = "linux", target_os = "android"))))]
#[expect(unsafe_code, reason = "maps code")]
pub(crate) fn flush(code: Range<usize>) -> io::Result<()> {
    unsafe extern "C" {
        fn __clear_cache(start: usize, end: usize);
    }
    // SAFETY: the range is mapped, and the call changes no memory.
    unsafe { __clear_cache(code.start, code.end) };
    Ok(())
}

#[cfg(not(target_arch = "arm"))]
pub(crate) fn flush(_: Range<usize>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

//! Makes new instructions visible to instruction fetch.

use std::io;
use std::ops::Range;

/// `fence.i` reaches only the hart that runs it, and a thread may move, so the kernel has to do this.
#[cfg(all(target_arch = "riscv64", any(target_os = "linux", target_os = "android")))]
#[expect(unsafe_code, reason = "maps code")]
pub(crate) fn flush(code: Range<usize>) -> io::Result<()> {
    const RISCV_FLUSH_ICACHE: libc::c_long = 259;
    const ALL_THREADS: usize = 0;
    // SAFETY: the call changes no memory.
    let result = unsafe { libc::syscall(RISCV_FLUSH_ICACHE, code.start, code.end, ALL_THREADS) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Other systems have no such call, and synchronize the caches when a page becomes executable.
#[cfg(not(all(target_arch = "riscv64", any(target_os = "linux", target_os = "android"))))]
pub(crate) fn flush(_: Range<usize>) -> io::Result<()> {
    Ok(())
}

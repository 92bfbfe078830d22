//! Makes new instructions visible to instruction fetch, on the machines where `cranelift-jit` leaves that to chance.

use std::ops::Range;

/// Only the kernel can maintain ARMv7's caches.
#[cfg(all(target_arch = "arm", any(target_os = "linux", target_os = "android")))]
#[expect(unsafe_code, reason = "maps code")]
pub(super) fn flush(code: Range<usize>) -> std::io::Result<()> {
    const CACHEFLUSH: libc::c_long = 0xf_0002;
    // SAFETY: the call changes no memory, and checks the range itself.
    let result = unsafe { libc::syscall(CACHEFLUSH, code.start, code.end, 0) };
    // QEMU leaves the first argument as the result.
    if result == -1 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(all(target_arch = "arm", not(any(target_os = "linux", target_os = "android"))))]
#[expect(unsafe_code, reason = "maps code")]
pub(super) fn flush(code: Range<usize>) -> std::io::Result<()> {
    unsafe extern "C" {
        fn __clear_cache(start: usize, end: usize);
    }
    // SAFETY: the range is mapped, and the call changes no memory.
    unsafe { __clear_cache(code.start, code.end) };
    Ok(())
}

/// libgcc's `__clear_cache` does nothing on these two, and stable Rust has no assembly for SPARC.
#[cfg(any(all(target_arch = "powerpc64", target_endian = "little"), target_arch = "sparc64"))]
#[expect(unsafe_code, reason = "calls code")]
pub(super) fn flush(code: Range<usize>) -> std::io::Result<()> {
    #[cfg(target_arch = "powerpc64")]
    use eyot_link::flush::POWER as WORDS;
    #[cfg(target_arch = "sparc64")]
    use eyot_link::flush::SPARC as WORDS;

    #[unsafe(link_section = ".text.eyot_flush")]
    static ROUTINE: [u32; WORDS.len()] = WORDS;
    // SAFETY: the words are a C function of this type, in the program's own text. It only reads the mapped range.
    unsafe {
        std::mem::transmute::<*const u32, extern "C" fn(usize, usize)>(ROUTINE.as_ptr())(code.start, code.end)
    };
    Ok(())
}

#[cfg(not(any(
    target_arch = "arm",
    all(target_arch = "powerpc64", target_endian = "little"),
    target_arch = "sparc64"
)))]
pub(super) fn flush(_: Range<usize>) -> std::io::Result<()> {
    Ok(())
}

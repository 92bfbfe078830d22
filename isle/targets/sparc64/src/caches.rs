//! Makes new instructions visible to instruction fetch. libgcc's `__clear_cache` does nothing on SPARC, and
//! stable Rust has no inline assembly for it.

use std::io;
use std::ops::Range;

/// A C function of a start, aligned to 16 bytes, and a greater end. A `flush` covers a doubleword.
#[cfg_attr(
    target_arch = "sparc64",
    expect(unsafe_code, reason = "maps code"),
    unsafe(link_section = ".text.eyot_flush")
)]
static ROUTINE: [u32; 7] = [
    0x81da_0000, // 1: flush %o0
    0x9002_2008, //    add %o0, 8, %o0
    0x80a2_0009, //    cmp %o0, %o1
    0x0a6f_fffd, //    bcs %xcc, 1b
    0x0100_0000, //    nop
    0x81c3_e008, //    retl
    0x0100_0000, //    nop
];

#[expect(unsafe_code, reason = "calls code")]
pub(crate) fn flush(code: Range<usize>) -> io::Result<()> {
    if !cfg!(target_arch = "sparc64") {
        return Err(io::ErrorKind::Unsupported.into());
    }
    // SAFETY: the words are a C function of this type for this machine, in the program's own text. It writes no memory.
    unsafe {
        std::mem::transmute::<*const u32, extern "C" fn(usize, usize)>(ROUTINE.as_ptr())(code.start, code.end)
    };
    Ok(())
}

/// No emulator has an instruction cache to try the routine on.
#[test]
fn the_routine_is_what_its_comments_say() {
    let Some(llvm) = eyot_table_check::Llvm::find(&["--triple=sparcv9"]) else { return };
    let expected = "flush %o0; add %o0, 8, %o0; cmp %o0, %o1; bcs %xcc, .-12; nop; retl; nop";
    assert_eq!(llvm.disassemble(ROUTINE.map(u32::to_be_bytes).as_flattened()), expected);
}

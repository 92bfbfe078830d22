//! Makes new instructions visible to instruction fetch. libgcc's `__clear_cache` does nothing on POWER.

use std::io;
use std::ops::Range;

/// A C function of a start, aligned to 16 bytes, and a greater end. It steps by 32 bytes, the smallest cache block.
#[cfg_attr(
    all(target_arch = "powerpc64", target_endian = "little"),
    expect(unsafe_code, reason = "maps code"),
    unsafe(link_section = ".text.eyot_flush")
)]
static ROUTINE: [u32; 14] = [
    0x7863_06a4, //    clrrdi r3, r3, 5
    0x7c65_1b78, //    mr r5, r3
    0x7c00_286c, // 1: dcbst 0, r5
    0x38a5_0020, //    addi r5, r5, 32
    0x7c25_2040, //    cmpld r5, r4
    0x4180_fff4, //    blt 1b
    0x7c00_04ac, //    sync
    0x7c00_1fac, // 2: icbi 0, r3
    0x3863_0020, //    addi r3, r3, 32
    0x7c23_2040, //    cmpld r3, r4
    0x4180_fff4, //    blt 2b
    0x7c00_04ac, //    sync
    0x4c00_012c, //    isync
    0x4e80_0020, //    blr
];

#[expect(unsafe_code, reason = "calls code")]
pub(crate) fn flush(code: Range<usize>) -> io::Result<()> {
    if !cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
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
    let Some(llvm) = eyot_table_check::Llvm::find(&["--triple=powerpc64le"]) else { return };
    let expected = "rldicr 3, 3, 0, 58; mr 5, 3; dcbst 0, 5; addi 5, 5, 32; cmpld 5, 4; bt 0, .-12; sync; \
                    icbi 0, 3; addi 3, 3, 32; cmpld 3, 4; bt 0, .-12; sync; isync; blr";
    assert_eq!(llvm.disassemble(ROUTINE.map(u32::to_le_bytes).as_flattened()), expected);
}

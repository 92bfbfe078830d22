//! C functions of a start and an end, which make the instructions that have been stored between them visible to
//! instruction fetch. The start is aligned to 16 bytes, and the range is not empty.

/// It steps by 32 bytes, the smallest cache block.
pub const POWER: [u32; 14] = [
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

/// A `flush` covers a doubleword.
pub const SPARC: [u32; 7] = [
    0x81da_0000, // 1: flush %o0
    0x9002_2008, //    add %o0, 8, %o0
    0x80a2_0009, //    cmp %o0, %o1
    0x0a6f_fffd, //    bcs %xcc, 1b
    0x0100_0000, //    nop
    0x81c3_e008, //    retl
    0x0100_0000, //    nop
];

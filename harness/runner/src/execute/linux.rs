//! Linux on each architecture that runs under QEMU.

use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
use object::elf;

/// What differs between architectures on Linux.
pub(super) struct Linux {
    pub architecture: &'static str,
    pub machine: u16,
    /// The `e_flags` of an executable.
    pub elf_flags: u32,
    pub is_big_endian: bool,
    /// The bytes of a pointer. The mailbox and the requests have eight for each word anyway.
    pub pointer_bytes: usize,
    pub read: u64,
    pub write: u64,
    pub exit: u64,
    pub mmap: u64,
    pub pread: u64,
    pub prctl: u64,
    pub sigaction: u64,
    pub sigaltstack: u64,
    /// Whether `mmap` takes the address of its arguments.
    pub has_indirect_mmap: bool,
    /// `SA_SIGINFO`, `SA_ONSTACK` and any `SA_RESTORER`; and `SA_NODEFER`, since the handler never returns.
    pub handler_flags: u64,
    bus_error: u64,
    /// Where a signal's context holds the program counter.
    pub pc_offset: u64,
    /// Whether that counter is past an instruction that traps. Cranelift then marks the instruction's last byte.
    pub traps_after: bool,
    /// Whether `rt_sigaction` takes a restorer before the size of a mask.
    pub has_restorer_argument: bool,
    /// The code of `%syscall` and `%enter`.
    pub syscall: &'static [&'static [u8]],
    pub enter: &'static [&'static [u8]],
}

const HANDLER_FLAGS: u64 = 0x4 | 0x0800_0000 | 0x0400_0000 | 0x4000_0000;

const X86_64: Linux = Linux {
    architecture: "x86_64",
    machine: elf::EM_X86_64,
    elf_flags: 0,
    is_big_endian: false,
    pointer_bytes: 8,
    read: 0,
    write: 1,
    exit: 60,
    mmap: 9,
    pread: 17,
    prctl: 157,
    sigaction: 13,
    sigaltstack: 131,
    has_indirect_mmap: false,
    handler_flags: HANDLER_FLAGS,
    bus_error: 7,
    pc_offset: 168,
    traps_after: false,
    has_restorer_argument: false,
    syscall: &[
        b"\x48\x8b\x07",     // mov rax, [rdi]
        b"\x48\x8b\x77\x10", // mov rsi, [rdi + 16]
        b"\x48\x8b\x57\x18", // mov rdx, [rdi + 24]
        b"\x4c\x8b\x57\x20", // mov r10, [rdi + 32]
        b"\x4c\x8b\x47\x28", // mov r8, [rdi + 40]
        b"\x4c\x8b\x4f\x30", // mov r9, [rdi + 48]
        b"\x48\x8b\x7f\x08", // mov rdi, [rdi + 8]
        b"\x0f\x05",         // syscall
        b"\xc3",             // ret
    ],
    enter: &[
        b"\x48\x89\xfc", // mov rsp, rdi
        b"\xff\xd6",     // call rsi
    ],
};

const AARCH64: Linux = Linux {
    architecture: "aarch64",
    machine: elf::EM_AARCH64,
    elf_flags: 0,
    is_big_endian: false,
    pointer_bytes: 8,
    read: 63,
    write: 64,
    exit: 93,
    mmap: 222,
    pread: 67,
    prctl: 167,
    sigaction: 134,
    sigaltstack: 132,
    has_indirect_mmap: false,
    handler_flags: HANDLER_FLAGS,
    bus_error: 7,
    pc_offset: 440,
    traps_after: false,
    has_restorer_argument: false,
    syscall: &[
        b"\x08\x00\x40\xf9", // ldr x8, [x0]
        b"\x04\x94\x42\xa9", // ldp x4, x5, [x0, #40]
        b"\x02\x8c\x41\xa9", // ldp x2, x3, [x0, #24]
        b"\x00\x84\x40\xa9", // ldp x0, x1, [x0, #8]
        b"\x01\x00\x00\xd4", // svc #0
        b"\xc0\x03\x5f\xd6", // ret
    ],
    enter: &[
        b"\x1f\x00\x00\x91", // mov sp, x0
        b"\x20\x00\x1f\xd6", // br x1
    ],
};

const ARMV7: Linux = Linux {
    architecture: "armv7",
    machine: elf::EM_ARM,
    elf_flags: elf::EF_ARM_EABI_VER5,
    pointer_bytes: 4,
    mmap: 192,
    has_indirect_mmap: false,
    is_big_endian: false,
    pc_offset: 92,
    traps_after: false,
    syscall: &[
        b"\xb0\x40\x2d\xe9", // push {r4, r5, r7, lr}
        b"\x00\x70\x90\xe5", // ldr r7, [r0]
        b"\x10\x10\x90\xe5", // ldr r1, [r0, #16]
        b"\x18\x20\x90\xe5", // ldr r2, [r0, #24]
        b"\x20\x30\x90\xe5", // ldr r3, [r0, #32]
        b"\x28\x40\x90\xe5", // ldr r4, [r0, #40]
        b"\x30\x50\x90\xe5", // ldr r5, [r0, #48]
        b"\x08\x00\x90\xe5", // ldr r0, [r0, #8]
        b"\x00\x00\x00\xef", // svc #0
        b"\xb0\x80\xbd\xe8", // pop {r4, r5, r7, pc}
    ],
    enter: &[
        b"\x00\xd0\xa0\xe1", // mov sp, r0
        b"\x11\xff\x2f\xe1", // bx r1
    ],
    // The two have the same numbers for the other calls.
    ..S390X
};

const RISCV64: Linux = Linux {
    architecture: "riscv64",
    machine: elf::EM_RISCV,
    pc_offset: 176,
    syscall: &[
        b"\x83\x38\x05\x00", // ld a7, 0(a0)
        b"\x83\x35\x05\x01", // ld a1, 16(a0)
        b"\x03\x36\x85\x01", // ld a2, 24(a0)
        b"\x83\x36\x05\x02", // ld a3, 32(a0)
        b"\x03\x37\x85\x02", // ld a4, 40(a0)
        b"\x83\x37\x05\x03", // ld a5, 48(a0)
        b"\x03\x35\x85\x00", // ld a0, 8(a0)
        b"\x73\x00\x00\x00", // ecall
        b"\x67\x80\x00\x00", // ret
    ],
    enter: &[
        b"\x13\x01\x05\x00", // mv sp, a0
        b"\x67\x80\x05\x00", // jr a1
    ],
    ..AARCH64
};

const S390X: Linux = Linux {
    architecture: "s390x",
    machine: elf::EM_S390,
    elf_flags: 0,
    is_big_endian: true,
    pointer_bytes: 8,
    read: 3,
    write: 4,
    exit: 1,
    mmap: 90,
    pread: 180,
    prctl: 172,
    sigaction: 174,
    sigaltstack: 186,
    has_indirect_mmap: true,
    handler_flags: HANDLER_FLAGS,
    bus_error: 7,
    pc_offset: 48,
    traps_after: true,
    has_restorer_argument: false,
    syscall: &[
        b"\xeb\x15\x20\x00\x00\x04", // lmg %r1, %r5, 0(%r2)
        b"\x0a\x00",                 // svc 0
        b"\x07\xfe",                 // br %r14
    ],
    enter: &[
        b"\xb9\x04\x00\xf2", // lgr %r15, %r2
        b"\x07\xf3",         // br %r3
    ],
};

const POWERPC64LE: Linux = Linux {
    architecture: "powerpc64le",
    machine: elf::EM_PPC64,
    elf_flags: 2,
    is_big_endian: false,
    pread: 179,
    prctl: 171,
    sigaction: 173,
    sigaltstack: 185,
    has_indirect_mmap: false,
    pc_offset: 488,
    traps_after: false,
    syscall: &[
        b"\x00\x00\x03\xe8", // ld 0, 0(3)
        b"\x10\x00\x83\xe8", // ld 4, 16(3)
        b"\x18\x00\xa3\xe8", // ld 5, 24(3)
        b"\x20\x00\xc3\xe8", // ld 6, 32(3)
        b"\x28\x00\xe3\xe8", // ld 7, 40(3)
        b"\x30\x00\x03\xe9", // ld 8, 48(3)
        b"\x08\x00\x63\xe8", // ld 3, 8(3)
        b"\x02\x00\x00\x44", // sc
        b"\x20\x00\x80\x4e", // blr
    ],
    enter: &[
        b"\x78\x1b\x61\x7c", // mr 1, 3
        b"\x78\x23\x8c\x7c", // mr 12, 4
        b"\xa6\x03\x89\x7d", // mtctr 12
        b"\x20\x04\x80\x4e", // bctr
    ],
    ..S390X
};

const SPARC64: Linux = Linux {
    architecture: "sparc64",
    machine: elf::EM_SPARCV9,
    mmap: 71,
    pread: 67,
    prctl: 147,
    sigaction: 102,
    sigaltstack: 28,
    has_indirect_mmap: false,
    handler_flags: 0x200 | 0x1 | 0x20,
    bus_error: 10,
    pc_offset: 264,
    traps_after: false,
    has_restorer_argument: true,
    syscall: &[
        b"\xc2\x5a\x00\x00", // ldx [%o0], %g1
        b"\xd2\x5a\x20\x10", // ldx [%o0+16], %o1
        b"\xd4\x5a\x20\x18", // ldx [%o0+24], %o2
        b"\xd6\x5a\x20\x20", // ldx [%o0+32], %o3
        b"\xd8\x5a\x20\x28", // ldx [%o0+40], %o4
        b"\xda\x5a\x20\x30", // ldx [%o0+48], %o5
        b"\xd0\x5a\x20\x08", // ldx [%o0+8], %o0
        b"\x91\xd0\x20\x6d", // ta 0x6d
        b"\x81\xc3\xe0\x08", // retl
        b"\x01\x00\x00\x00", // nop
    ],
    enter: &[
        b"\x81\x58\x00\x00", // flushw
        b"\x81\xc2\x40\x00", // jmp %o1
        b"\x9c\x22\x27\xff", // sub %o0, 2047, %sp
    ],
    ..S390X
};

impl Linux {
    pub fn on(architecture: &str) -> Option<&'static Self> {
        let all = [&X86_64, &AARCH64, &ARMV7, &POWERPC64LE, &SPARC64, &RISCV64, &S390X];
        all.into_iter().find(|linux| linux.architecture == architecture)
    }

    /// Its number for each signal that code can raise, and this machine's.
    pub fn signals(&self) -> impl Iterator<Item = (u64, i32)> + use<> {
        [(4, SIGILL), (5, SIGTRAP), (self.bus_error, SIGBUS), (8, SIGFPE), (11, SIGSEGV)].into_iter()
    }

    pub fn word(&self, value: u64) -> [u8; 8] {
        if self.is_big_endian { value.to_be_bytes() } else { value.to_le_bytes() }
    }
}

//! Little-endian POWER.

use object::elf;

use super::{Execution, Linux, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "powerpc64le",
    execution: Execution::Qemu {
        program: "qemu-ppc64le",
        cpu: |target| Ok(if super::has(target, "power9") { "power9" } else { "power8" }.to_owned()),
        linux: &LINUX,
    },
    checked: &[
        "powerpc64le regalloc_checker",
        "powerpc64le power9 regalloc_checker",
        "powerpc64le power9 regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization is_pic",
    ],
    conformance: &["powerpc64le", "powerpc64le power9"],
    upstream: Some("pulley64"),
    action_pages: &[("powerpc64le", "powerpc64le"), ("powerpc64le-power9", "powerpc64le power9")],
};

static LINUX: Linux = Linux {
    machine: elf::EM_PPC64,
    elf_flags: 2,
    pread: 179,
    prctl: 171,
    sigaction: 173,
    sigaltstack: 185,
    pc_offset: 488,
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
    ..Linux::CLASSIC
};

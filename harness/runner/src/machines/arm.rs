//! ARMv7.

use object::elf;

use super::{Execution, Linux, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "armv7",
    execution: Execution::Qemu {
        program: "qemu-arm",
        cpu: |target| Ok(if super::has(target, "has_fp16") { "max" } else { "cortex-a15" }.to_owned()),
        linux: &LINUX,
    },
    checked: &[
        "armv7 regalloc_checker",
        "armv7 has_fp16 regalloc_checker",
        "armv7 regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization",
    ],
    conformance: &["armv7", "armv7 has_fp16"],
    upstream: Some("pulley32"),
    action_pages: &[("armv7", "armv7"), ("armv7-fp16", "armv7 has_fp16")],
};

static LINUX: Linux = Linux {
    machine: elf::EM_ARM,
    elf_flags: elf::EF_ARM_EABI_VER5,
    pointer_bytes: 4,
    mmap: 192,
    pc_offset: 92,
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
    ..Linux::CLASSIC
};

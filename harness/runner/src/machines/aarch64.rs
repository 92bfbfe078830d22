//! AArch64.

use eyot::Target;
use object::elf;

use super::{Execution, Linux, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "aarch64",
    execution: Execution::Qemu { program: "qemu-aarch64", cpu, linux: &LINUX },
    checked: &[
        "aarch64 regalloc_checker",
        "aarch64 has_fp16 has_lse use_csdb regalloc_checker",
        "aarch64 regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization",
        "aarch64 engine=stock",
        "aarch64 has_fp16 has_lse engine=stock",
        "aarch64-apple-darwin is_pic sign_return_address sign_return_address_with_bkey use_bti",
        "aarch64-pc-windows-msvc regalloc_checker",
        "aarch64 has_sve2 sve_bits=256 regalloc_checker qemu_cpu=sve-default-vector-length=64",
        "aarch64 has_sve sve_bits=512 regalloc_checker",
        "aarch64 has_sve regalloc_checker qemu_cpu=sve-default-vector-length=32",
    ],
    conformance: &[
        "aarch64",
        "aarch64 has_fp16",
        "aarch64 engine=stock",
        "aarch64 has_fp16 engine=stock",
        "aarch64-apple-darwin",
        "aarch64-pc-windows-msvc",
        "aarch64 has_sve sve_bits=256 qemu_cpu=sve-default-vector-length=64",
        "aarch64 has_sve2 sve_bits=512 qemu_cpu=sve-default-vector-length=256",
    ],
    upstream: Some("aarch64"),
    action_pages: &[
        ("aarch64", "aarch64"),
        ("aarch64-fp16", "aarch64 has_fp16"),
        ("aarch64-sve2", "aarch64 has_sve2 sve_bits=256"),
        ("stock-aarch64", "aarch64 engine=stock"),
    ],
};

fn cpu(target: &Target) -> Result<String, &'static str> {
    let extensions = || target.features().filter(|name| name.starts_with("has_"));
    if super::has(target, "has_sve") {
        let bits = target.features().find_map(|word| word.strip_prefix("sve_bits=")?.parse().ok());
        let bytes: u32 = bits.unwrap_or(128) / 8;
        // The A64FX has no SVE2.
        let suits_a64fx =
            bytes <= 64 && extensions().all(|name| matches!(name, "has_lse" | "has_fp16" | "has_sve"));
        return Ok(format!(
            "{},sve-default-vector-length={bytes}",
            if suits_a64fx { "a64fx" } else { "max" }
        ));
    }
    let cpu = if extensions().count() == 0 {
        "cortex-a72"
    } else if extensions().all(|name| matches!(name, "has_lse" | "has_fp16" | "has_dotprod")) {
        "neoverse-n1"
    } else {
        "max"
    };
    Ok(cpu.to_owned())
}

static LINUX: Linux = Linux {
    machine: elf::EM_AARCH64,
    pc_offset: 440,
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
    ..Linux::GENERIC
};

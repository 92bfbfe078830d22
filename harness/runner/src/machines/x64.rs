//! x86-64.

use eyot::{Engine, Target};
use object::elf;

use super::{Execution, Linux, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "x86_64",
    execution: Execution::Qemu { program: "qemu-x86_64", cpu, linux: &LINUX },
    checked: &[
        "x86_64 x86-64-v3 regalloc_checker",
        "x86_64 x86-64-v3 regalloc_checker regalloc_algorithm=single_pass",
        "x86_64 x86-64-v3 regalloc_checker enable_nan_canonicalization",
        "x86_64",
        "x86_64 enable_nan_canonicalization",
        "x86_64 has_sse3 has_ssse3 has_sse41",
        "x86_64 has_sse3 has_ssse3 has_sse41 has_sse42 has_avx",
        "x86_64 x86-64-v3 has_avx engine=stock",
        "x86_64-apple-darwin x86-64-v3 is_pic",
        "x86_64-pc-windows-msvc x86-64-v3 regalloc_checker",
        "x86_64-pc-windows-gnu x86-64-v3 is_pic",
    ],
    conformance: &[
        "x86_64 x86-64-v3",
        "x86_64 x86-64-v3 engine=stock",
        "x86_64",
        "x86_64-apple-darwin x86-64-v3",
        "x86_64-pc-windows-msvc x86-64-v3",
        "x86_64-pc-windows-gnu x86-64-v3",
        "x86_64-pc-windows-msvc",
    ],
    upstream: Some("x86_64"),
    action_pages: &[
        ("x86-64-v3", "x86_64 x86-64-v3"),
        ("stock-x86-64", "x86_64"),
        ("stock-x86-64-v3", "x86_64 x86-64-v3 has_avx engine=stock"),
    ],
};

fn cpu(target: &Target) -> Result<String, &'static str> {
    super::refuse(target, &["has_avx512", "has_avx_vnni"])?;
    let names = target.features().map(|name| match name.trim_start_matches("has_") {
        "sse41" => "sse4.1",
        "sse42" => "sse4.2",
        "cmpxchg16b" => "cx16",
        "lzcnt" => "abm",
        "avx" => "avx,+xsave",
        same => same,
    });
    let unnamed = (target.engine() == Engine::Native).then_some("f16c,+movbe");
    Ok(names.chain(unnamed).fold("qemu64".to_owned(), |cpu, name| format!("{cpu},+{name}")))
}

static LINUX: Linux = Linux {
    machine: elf::EM_X86_64,
    read: 0,
    write: 1,
    exit: 60,
    mmap: 9,
    pread: 17,
    prctl: 157,
    sigaction: 13,
    sigaltstack: 131,
    pc_offset: 168,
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
    ..Linux::GENERIC
};

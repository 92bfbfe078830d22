//! SPARC V9.

use eyot::Target;
use object::elf;

use super::{Execution, Linux, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "sparc64",
    execution: Execution::Qemu { program: "qemu-sparc64", cpu, linux: &LINUX },
    checked: &[
        "sparc64 regalloc_checker",
        "sparc64 has_vis3 has_fma regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization is_pic",
    ],
    conformance: &["sparc64"],
    upstream: Some("pulley64be"),
    action_pages: &[("sparc64", "sparc64")],
};

fn cpu(target: &Target) -> Result<String, &'static str> {
    let extensions = target.features().filter_map(|name| name.strip_prefix("has_"));
    let names = extensions.map(|name| if name == "fma" { "fmaf" } else { name });
    Ok(names.fold("TI-UltraSparc-II".to_owned(), |cpu, name| format!("{cpu},+{name}")))
}

static LINUX: Linux = Linux {
    machine: elf::EM_SPARCV9,
    is_big_endian: true,
    mmap: 71,
    pread: 67,
    prctl: 147,
    sigaction: 102,
    sigaltstack: 28,
    handler_flags: 0x200 | 0x1 | 0x20,
    bus_error: 10,
    pc_offset: 264,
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
    ..Linux::CLASSIC
};

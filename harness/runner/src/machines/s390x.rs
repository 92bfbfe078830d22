//! z/Architecture.

use eyot::Target;
use object::elf;

use super::{Execution, Linux, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "s390x",
    execution: Execution::Qemu { program: "qemu-s390x", cpu, linux: &LINUX },
    checked: &["s390x"],
    conformance: &["s390x"],
    upstream: None,
    action_pages: &[("stock-s390x", "s390x")],
};

fn cpu(target: &Target) -> Result<String, &'static str> {
    super::refuse(target, &["has_mie4", "has_vxrs_ext3"])?;
    let state = |name| if super::has(target, name) { "on" } else { "off" };
    Ok(format!("max,minste3={},vxeh2={}", state("has_mie3"), state("has_vxrs_ext2")))
}

static LINUX: Linux = Linux {
    machine: elf::EM_S390,
    is_big_endian: true,
    has_indirect_mmap: true,
    pc_offset: 48,
    traps_after: true,
    syscall: &[
        b"\xeb\x15\x20\x00\x00\x04", // lmg %r1, %r5, 0(%r2)
        b"\x0a\x00",                 // svc 0
        b"\x07\xfe",                 // br %r14
    ],
    enter: &[
        b"\xb9\x04\x00\xf2", // lgr %r15, %r2
        b"\x07\xf3",         // br %r3
    ],
    ..Linux::CLASSIC
};

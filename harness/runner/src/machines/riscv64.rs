//! RISC-V.

use eyot::Target;
use object::elf;

use super::{Execution, Linux, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "riscv64",
    execution: Execution::Qemu { program: "qemu-riscv64", cpu, linux: &LINUX },
    checked: &[
        "riscv64 has_v has_zfh has_zvfh has_c has_zcb has_zba has_zbb has_zbs regalloc_checker",
        "riscv64 regalloc_checker",
        "riscv64 has_v has_zvl256b has_zfhmin has_zicond has_zfa qemu_cpu=vlen=512 regalloc_algorithm=single_pass",
        "riscv64 has_v has_zvl1024b has_zvfh has_zfh has_zfa has_c enable_nan_canonicalization",
        "riscv64 has_v has_zvfh qemu_cpu=vlen=256 is_pic",
        "riscv64 engine=stock",
        "riscv64 has_v engine=stock qemu_cpu=vlen=256",
        "riscv64 has_v has_zfh has_zfhmin has_zvfh engine=stock",
    ],
    conformance: &[
        "riscv64",
        "riscv64 has_v has_zfh has_zvfh has_zbb has_c",
        "riscv64 has_v has_zfh has_zvfh has_zvl256b qemu_cpu=vlen=1024",
        "riscv64 engine=stock",
        "riscv64 has_v has_zfh has_zfhmin has_zvfh engine=stock",
    ],
    upstream: Some("riscv64"),
    action_pages: &[
        ("riscv64", "riscv64"),
        ("riscv64-v", "riscv64 has_v has_zbb"),
        ("riscv64-zvfh", "riscv64 has_v has_zbb has_zfh has_zvfh"),
        ("stock-riscv64", "riscv64 engine=stock"),
        ("stock-riscv64-v", "riscv64 has_v engine=stock"),
        ("stock-riscv64-zvfh", "riscv64 has_v has_zfh has_zfhmin has_zvfh engine=stock"),
    ],
};

fn cpu(target: &Target) -> Result<String, &'static str> {
    super::refuse(target, &["has_zvl2048b"])?;
    let has = |name: &str| super::has(target, &format!("has_{name}"));
    let mut cpu = "rv64".to_owned();
    for name in ["zfa", "zfhmin", "zfh", "zvfh", "zcb", "zbkb", "zba", "zbb", "zbc", "zbs", "zicond", "zvbb"]
    {
        // `fli.h` exists with Zfa and Zvfh, but QEMU also requires Zfh for it.
        let is_on = has(name) || (name == "zfh" && has("zfa") && has("zvfh"));
        cpu += &format!(",{name}={is_on}");
    }
    cpu += &format!(",c={}", has("zca") || has("zcb"));
    if has("v") || has("zvfh") || has("zvbb") {
        let length = [1024, 512, 256].into_iter().find(|bits| has(&format!("zvl{bits}b"))).unwrap_or(128);
        cpu += &format!(",v=true,vlen={length},vext_spec=v1.0");
        // A machine may fill agnostic elements with ones, and QEMU otherwise leaves them alone.
        cpu += ",rvv_ta_all_1s=true,rvv_ma_all_1s=true";
    }
    Ok(cpu)
}

static LINUX: Linux = Linux {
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
    ..Linux::GENERIC
};

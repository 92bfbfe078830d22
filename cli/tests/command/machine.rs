//! The machines that the tests compile for, and how to link and run a C program for each.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use eyot_harness::execute::Runner;
use eyot_harness::testing::{has_program, skip};

use crate::{Folder, NATIVE};

#[derive(Clone, Copy, PartialEq)]
pub struct Machine {
    pub target: &'static str,
    pub triple: &'static str,
    pub pointer: &'static str,
    pub cc: &'static str,
    pub cpu_flag: &'static str,
    /// QEMU and its CPU, unless this is the host.
    pub emulator: Option<(&'static str, &'static str)>,
}

pub const X86_64: Machine = Machine {
    target: NATIVE,
    triple: "x86_64-linux-gnu",
    pointer: "i64",
    cc: "cc",
    cpu_flag: "-march=x86-64-v3",
    emulator: None,
};

pub const AARCH64: Machine = Machine {
    target: "aarch64",
    triple: "aarch64-linux-gnu",
    pointer: "i64",
    cc: "aarch64-linux-gnu-gcc",
    cpu_flag: "-mcpu=cortex-a72",
    emulator: Some(("qemu-aarch64", "cortex-a72")),
};

pub const AARCH64_FP16: Machine = Machine {
    target: "aarch64 has_fp16 has_lse",
    cpu_flag: "-mcpu=neoverse-n1",
    emulator: Some(("qemu-aarch64", "neoverse-n1")),
    ..AARCH64
};

pub const ARMV7: Machine = Machine {
    target: "armv7",
    triple: "arm-linux-gnueabihf",
    pointer: "i32",
    cc: "arm-linux-gnueabihf-gcc",
    cpu_flag: "-mcpu=cortex-a15",
    emulator: Some(("qemu-arm", "cortex-a15")),
};

pub const ARMV7_FP16: Machine = Machine {
    target: "armv7 has_fp16",
    cpu_flag: "-march=armv8.2-a+fp16",
    emulator: Some(("qemu-arm", "max")),
    ..ARMV7
};

pub const POWER8: Machine = Machine {
    target: "powerpc64le",
    triple: "powerpc64le-linux-gnu",
    pointer: "i64",
    cc: "powerpc64le-linux-gnu-gcc",
    cpu_flag: "-mcpu=power8",
    emulator: Some(("qemu-ppc64le", "power8")),
};

pub const POWER9: Machine = Machine {
    target: "powerpc64le power9",
    cpu_flag: "-mcpu=power9",
    emulator: Some(("qemu-ppc64le", "power9")),
    ..POWER8
};

pub const SPARC64: Machine = Machine {
    target: "sparc64",
    triple: "sparc64-linux-gnu",
    pointer: "i64",
    cc: "sparc64-linux-gnu-gcc",
    cpu_flag: "-mcpu=ultrasparc",
    emulator: Some(("qemu-sparc64", "TI-UltraSparc-II")),
};

pub const RISCV64: Machine = Machine {
    target: "riscv64",
    triple: "riscv64-linux-gnu",
    pointer: "i64",
    cc: "riscv64-linux-gnu-gcc",
    cpu_flag: "-march=rv64gc",
    emulator: Some(("qemu-riscv64", "max")),
};

/// The emulator's vectors are longer than the code assumes.
pub const RISCV64_EXTENDED: Machine = Machine {
    target: "riscv64 has_c has_zcb has_zba has_zbb has_zbs has_zicond has_zfa has_zfh has_v has_zvfh",
    emulator: Some(("qemu-riscv64", "max,vlen=256")),
    ..RISCV64
};

/// This machine and the next have only the stock engine.
pub const X86_64_BASELINE: Machine = Machine { target: "x86_64", cpu_flag: "-march=x86-64", ..X86_64 };

pub const S390X: Machine = Machine {
    target: "s390x",
    triple: "s390x-linux-gnu",
    pointer: "i64",
    cc: "s390x-linux-gnu-gcc",
    cpu_flag: "-march=z14",
    emulator: Some(("qemu-s390x", "max")),
};

/// The machines whose native and stock backends have the same conventions.
pub const STOCK: [Machine; 2] = [X86_64, AARCH64];

/// One machine for each native architecture whose C compiler and CPU or emulator are available.
pub fn available() -> impl Iterator<Item = Machine> {
    [X86_64, AARCH64, ARMV7, POWER8, SPARC64, RISCV64].into_iter().filter(|machine| machine.is_available())
}

impl Machine {
    pub fn is_available(self) -> bool {
        let runs = self.emulator.map_or_else(host_has_level_3, |(qemu, _)| has_program(qemu));
        runs && has_program(self.cc)
    }

    /// Replaces `iptr` in `text` with the machine's pointer type.
    pub fn clif(self, text: &str) -> String {
        text.replace("iptr", self.pointer)
    }

    /// Runs the folder's `main`, and returns what it prints.
    pub fn run(self, folder: &Folder) -> String {
        self.run_program(folder, "./main", &[])
    }

    pub fn run_program(self, folder: &Folder, program: &str, arguments: &[&str]) -> String {
        match self.emulator {
            Some((qemu, cpu)) => folder.quietly(
                qemu,
                &[&["-cpu", cpu, "-L", &format!("/usr/{}", self.triple), program], arguments].concat(),
            ),
            None => folder.quietly(program, arguments),
        }
    }
}

fn host_has_level_3() -> bool {
    let has_cpu = Runner::find(&NATIVE.parse().unwrap()) == Ok(Runner::Host);
    if !has_cpu {
        skip("this CPU is below x86-64-v3");
    }
    has_cpu
}

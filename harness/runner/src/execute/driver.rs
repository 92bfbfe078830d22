//! Writes the static Linux executable that serves calls under QEMU. Its logic is in `driver.clif`.

use anyhow::{Context, Result, bail};
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::CallConv;
use eyot::{Compiler, Target};
use eyot_machine::definition::{Definition, Kind};
use object::elf;
use object::write::elf::{FileHeader, ProgramHeader, Writer};

use super::image::Layout;
use super::memory::{PAGE, STACK_BYTES, WINDOW_BYTES};
use super::support;
use crate::unit::Unit;

// The driver's address space. Nothing is mapped between the parts.
const TEXT: u64 = 0x0010_0000;
const REQUESTS: u64 = 0x0020_0000;
pub(super) const SIGNAL_STACK: u64 = REQUESTS + PAGE as u64;
pub(super) const SIGNAL_STACK_BYTES: u64 = 1 << 18;
pub(super) const CODE: u64 = 0x1000_0000;
pub(super) const CODE_BYTES: u64 = 0x1000_0000;
const STACK: u64 = 0x3000_0000;
pub(super) const WINDOW: u64 = 0x4000_0000;
/// Keeps the heap, which follows the last segment, away from the window's guard.
const LAST_PAGE: u64 = 0x5000_0000;

/// The words at the start of the window.
#[derive(Clone, Copy)]
pub(super) enum Mailbox {
    Function,
    Argument,
    Result,
    Signal,
    Pc,
    /// Seven words for `%syscall`.
    Request,
    /// A structure that the request points to.
    Structure = 16,
}

/// What differs between architectures on Linux.
pub(super) struct Linux {
    pub architecture: &'static str,
    machine: u16,
    pub is_big_endian: bool,
    /// The bytes of a pointer. The mailbox and the requests have eight for each word anyway.
    pub pointer_bytes: usize,
    read: u64,
    write: u64,
    exit: u64,
    mmap: u64,
    pub pread: u64,
    pub sigaction: u64,
    pub sigaltstack: u64,
    /// Whether `mmap` takes the address of its arguments.
    has_indirect_mmap: bool,
    /// Where a signal's context holds the program counter.
    pc_offset: u64,
    /// Whether that counter is past an instruction that traps. Cranelift then marks the instruction's last byte.
    pub traps_after: bool,
    /// The code of `%syscall` and `%enter`.
    syscall: &'static [&'static [u8]],
    enter: &'static [&'static [u8]],
}

const X86_64: Linux = Linux {
    architecture: "x86_64",
    machine: elf::EM_X86_64,
    is_big_endian: false,
    pointer_bytes: 8,
    read: 0,
    write: 1,
    exit: 60,
    mmap: 9,
    pread: 17,
    sigaction: 13,
    sigaltstack: 131,
    has_indirect_mmap: false,
    pc_offset: 168,
    traps_after: false,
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
    is_big_endian: false,
    pointer_bytes: 8,
    read: 63,
    write: 64,
    exit: 93,
    mmap: 222,
    pread: 67,
    sigaction: 134,
    sigaltstack: 132,
    has_indirect_mmap: false,
    pc_offset: 440,
    traps_after: false,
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
    is_big_endian: true,
    pointer_bytes: 8,
    read: 3,
    write: 4,
    exit: 1,
    mmap: 90,
    pread: 180,
    sigaction: 174,
    sigaltstack: 186,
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
};

/// The executable, and the addresses of the functions in it that the mailbox needs to name.
pub(super) struct Driver {
    pub linux: &'static Linux,
    pub executable: Vec<u8>,
    pub syscall: u64,
    pub on_signal: u64,
}

impl Linux {
    pub fn word(&self, value: u64) -> [u8; 8] {
        if self.is_big_endian { value.to_be_bytes() } else { value.to_le_bytes() }
    }
}

impl Driver {
    pub fn new(architecture: &str) -> Result<Self> {
        let Some(linux) = [&X86_64, &AARCH64, &ARMV7, &RISCV64, &S390X]
            .into_iter()
            .find(|l| l.architecture == architecture)
        else {
            bail!("there is no driver for {architecture}");
        };
        let (requests, text) = requests_and_text(linux);
        let stub = |name: &str, instructions: &[&[u8]]| {
            let kind = Kind::Function { signature: Signature::new(CallConv::SystemV), unwind: None };
            Definition::new(name, kind, instructions.concat(), 4)
        };
        let mut functions = vec![stub("syscall", linux.syscall), stub("enter", linux.enter)];
        let target: Target = architecture.parse()?;
        let mut compiler = Compiler::new(&target);
        for function in support::parse(&text, &target) {
            functions.push(
                Unit::compile(&mut compiler, &function).context("cannot compile the driver")?.definition,
            );
        }
        let symbols: Vec<String> = functions.iter().map(|function| function.name.clone()).collect();
        let layout =
            Layout::new(functions.into_iter().map(|function| (function, Vec::new())), linux.is_big_endian);
        let mut code = vec![0; layout.total_bytes];
        let image = layout.link(&mut code, TEXT)?;
        let address = |name: &str| {
            image.address_of(
                symbols.iter().position(|symbol| symbol == name).expect("a function of the driver"),
            )
        };
        let executable = executable(linux, address("start"), &code, &requests)?;
        Ok(Self { linux, executable, syscall: address("syscall"), on_signal: address("on_signal") })
    }
}

/// The system calls that the driver makes by itself, and its text with their addresses filled in.
fn requests_and_text(linux: &Linux) -> (Vec<u8>, String) {
    const READ_WRITE: u64 = 3;
    const SHARED_FIXED: u64 = 0x11;
    // The first eight words are the byte that is passed back and forth, and an indirect `mmap`'s arguments.
    let map_arguments = [WINDOW, WINDOW_BYTES as u64, READ_WRITE, SHARED_FIXED, 1, 0];
    let mut words = [&[0], &map_arguments[..], &[0]].concat();
    let mut text = include_str!("driver.clif").to_owned();
    let map_arguments = if linux.has_indirect_mmap { &[REQUESTS + 8][..] } else { &map_arguments };
    for (name, number, arguments) in [
        ("$MAP_WINDOW", linux.mmap, map_arguments),
        ("$SEND", linux.write, &[0, REQUESTS, 1]),
        ("$RECEIVE", linux.read, &[0, REQUESTS, 1]),
        ("$EXIT", linux.exit, &[0]),
    ] {
        text = text.replace(name, &(REQUESTS + 8 * words.len() as u64).to_string());
        words.push(number);
        words.extend(arguments);
    }
    // Some ABIs let a function write above its caller's stack pointer.
    let stack_top = STACK + STACK_BYTES as u64 - 256;
    for (name, value) in [("$MAILBOX", WINDOW), ("$STACK_TOP", stack_top), ("$PC_OFFSET", linux.pc_offset)] {
        text = text.replace(name, &value.to_string());
    }
    (words.into_iter().flat_map(|word| linux.word(word)).collect(), text)
}

fn executable(linux: &Linux, entry: u64, code: &[u8], requests: &[u8]) -> Result<Vec<u8>> {
    let (read_write, page) = (elf::PF_R | elf::PF_W, PAGE as u64);
    let segments: [(u64, &[u8], u64, u32); 6] = [
        (TEXT, code, code.len() as u64, elf::PF_R | elf::PF_X),
        (REQUESTS, requests, page + SIGNAL_STACK_BYTES, read_write),
        (CODE, &[], CODE_BYTES, read_write | elf::PF_X),
        (STACK, &[], STACK_BYTES as u64, read_write),
        (WINDOW, &[], WINDOW_BYTES as u64, read_write),
        (LAST_PAGE, &[], page, read_write),
    ];
    let mut bytes = Vec::new();
    let byte_order = if linux.is_big_endian { object::Endianness::Big } else { object::Endianness::Little };
    let mut writer = Writer::new(byte_order, linux.pointer_bytes == 8, &mut bytes);
    writer.reserve_file_header();
    writer.reserve_program_headers(segments.len() as u32);
    let offsets = segments.map(|(_, contents, ..)| writer.reserve(contents.len(), PAGE));
    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine: linux.machine,
        e_entry: entry,
        e_flags: if linux.machine == elf::EM_ARM { elf::EF_ARM_EABI_VER5 } else { 0 },
    })?;
    writer.write_align_program_headers();
    for ((address, contents, p_memsz, p_flags), offset) in segments.into_iter().zip(offsets) {
        writer.write_program_header(&ProgramHeader {
            p_type: elf::PT_LOAD,
            p_flags,
            p_offset: offset as u64,
            p_vaddr: address,
            p_paddr: address,
            p_filesz: contents.len() as u64,
            p_memsz,
            p_align: page,
        });
    }
    for ((_, contents, ..), offset) in segments.into_iter().zip(offsets) {
        writer.pad_until(offset);
        writer.write(contents);
    }
    Ok(bytes)
}

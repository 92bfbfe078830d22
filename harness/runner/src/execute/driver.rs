//! Writes the static Linux executable that serves calls under QEMU. Its logic is in `driver.clif`.

use anyhow::{Context, Result, bail};
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::CallConv;
use eyot::internals::description;
use eyot::{Compiler, Target};
use eyot_machine::definition::{Definition, Kind};
use object::elf;
use object::write::elf::{FileHeader, ProgramHeader, Writer};

use super::image::Layout;
use super::memory::{PAGE, STACK_BYTES, WINDOW_BYTES};
use super::support;
use crate::machines::{Execution, Linux, Machine};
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
/// Keeps the heap, which follows the last segment, away from the guard page after the window.
const LAST_PAGE: u64 = 0x5000_0000;

/// Indices of the 64-bit words at the start of the window, through which the harness and the driver communicate.
#[derive(Clone, Copy)]
pub(super) enum Mailbox {
    Function,
    Argument,
    Result,
    Signal,
    Pc,
    /// The number and six arguments for `%syscall`, or the six words for `%call_each`.
    Request,
    /// A structure that the request points to.
    Structure = 16,
}

/// The executable, and the addresses of the functions in it that the harness passes through the mailbox.
pub(super) struct Driver {
    pub linux: &'static Linux,
    pub executable: Vec<u8>,
    pub syscall: u64,
    pub call_each: u64,
    pub on_signal: u64,
}

impl Driver {
    pub fn new(architecture: &str) -> Result<Self> {
        let target: Target = architecture.parse()?;
        let Execution::Qemu { linux, .. } = Machine::of(&target).execution else {
            bail!("there is no driver for {architecture}")
        };
        let (requests, text) = requests_and_text(linux);
        let stub = |name: &str, instructions: &[&[u8]]| {
            let kind = Kind::function(Signature::new(CallConv::SystemV));
            Definition::new(name, kind, instructions.concat(), 4)
        };
        let mut functions = vec![stub("syscall", linux.syscall), stub("enter", linux.enter)];
        let mut compiler = Compiler::new(&target);
        for function in support::parse(&text, &target) {
            functions.push(
                Unit::compile(&mut compiler, &function).context("cannot compile the driver")?.definition,
            );
        }
        let symbols: Vec<String> = functions.iter().map(|function| function.name.clone()).collect();
        let layout = Layout::new(
            description(&target).linking().context("QEMU runs machine code")?,
            functions.into_iter().map(|function| (function, Vec::new())),
            linux.is_big_endian,
        );
        let mut code = vec![0; layout.total_bytes];
        let image = layout.link(&mut code, TEXT)?;
        let address = |name: &str| {
            image.address_of(
                symbols.iter().position(|symbol| symbol == name).expect("a function of the driver"),
            )
        };
        let executable = executable(linux, address("start"), &code, &requests)?;
        let [syscall, call_each, on_signal] = ["syscall", "call_each", "on_signal"].map(address);
        Ok(Self { linux, executable, syscall, call_each, on_signal })
    }
}

/// The requests for the driver's own system calls, and the driver's CLIF with their addresses filled in.
fn requests_and_text(linux: &Linux) -> (Vec<u8>, String) {
    const READ_WRITE: u64 = 3;
    const SHARED_FIXED: u64 = 0x11;
    // The first eight words hold the byte that synchronizes the processes, and an indirect `mmap`'s arguments.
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
        e_flags: linux.elf_flags,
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

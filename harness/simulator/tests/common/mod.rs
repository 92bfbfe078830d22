//! LLVM's tools, and kernels on either simulator behind one interface.

#![allow(dead_code, reason = "each test file uses a part")]

pub mod assembly;

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use eyot_simulator::{Launch, Memory, Options, Stop, ptx, rdna};

pub const CODE: u64 = 0x7_0000_0000;
/// Just below a multiple of 2^32, so that address arithmetic must carry into the high word.
pub const DATA: u64 = 0x1_ffff_ff00;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Prints a line that the test runner does not capture.
pub fn note(message: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{message}");
}

/// Whether LLVM is installed. Panics if it is missing and `CI` is set.
pub fn has_llvm() -> bool {
    let tools = ["llc-22", "llvm-mc-22", "ld.lld-22"];
    let missing = tools.iter().find(|tool| Command::new(tool).arg("--version").output().is_err());
    if let Some(tool) = missing {
        assert!(std::env::var_os("CI").is_none(), "nothing may be skipped when CI is set: no `{tool}`");
        note(format_args!("skipped: `{tool}` is not installed"));
    }
    missing.is_none()
}

pub fn try_tool(command: &str, input: &[u8]) -> Output {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let mut words = command.split(' ');
    Command::new(words.next().unwrap()).args(words).arg(file.path()).args(["-o", "-"]).output().unwrap()
}

/// The output of `command` for `input`.
pub fn tool(command: &str, input: &[u8]) -> Vec<u8> {
    let output = try_tool(command, input);
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gpu {
    Ptx,
    Rdna,
}

enum Code {
    Ptx(ptx::Module),
    Rdna(HashMap<String, u64>),
}

/// Loaded kernels, each of which takes the address of its data.
pub struct Device {
    pub memory: Memory,
    pub options: Options,
    code: Code,
}

impl Device {
    /// Compiles LLVM IR in which `KERNEL` is the calling convention of kernels, `@THREAD`, `@ROW` and `@BLOCK`
    /// give indices, `CAST` makes a pointer into the address space `STACK` generic, `SCOPE` is a block's scope, and
    /// `REGISTER` is the constraint for a thread's own register.
    pub fn compile(gpu: Gpu, ir: &str) -> Device {
        let spellings = [
            ("KERNEL", ["ptx_kernel", "amdgpu_kernel"]),
            ("THREAD", ["llvm.nvvm.read.ptx.sreg.tid.x", "llvm.amdgcn.workitem.id.x"]),
            ("BLOCK", ["llvm.nvvm.read.ptx.sreg.ctaid.x", "llvm.amdgcn.workgroup.id.x"]),
            ("ROW", ["llvm.nvvm.read.ptx.sreg.tid.y", "llvm.amdgcn.workitem.id.y"]),
            ("IS_SHARED", ["llvm.nvvm.isspacep.shared", "llvm.amdgcn.is.shared"]),
            ("SCOPE", ["block", "workgroup"]),
            ("REGISTER", ["r", "v"]),
            ("STACK", ["0", "5"]),
            ("CAST", ["bitcast", "addrspacecast"]),
        ];
        let ir = spellings
            .iter()
            .fold(ir.to_string(), |ir, (word, by_gpu)| ir.replace(word, by_gpu[gpu as usize]));
        let llc = |flags| tool(&format!("llc-22 -O2 {flags}"), ir.as_bytes());
        match gpu {
            Gpu::Ptx => {
                let text = llc("-mtriple=nvptx64-nvidia-cuda -mcpu=sm_90 -mattr=+ptx83");
                Device::from_ptx(&String::from_utf8(text).unwrap()).unwrap()
            }
            Gpu::Rdna => Device {
                options: Options { is_flat_in_order: true, ..Options::default() },
                ..Device::link(&llc("-mtriple=amdgcn-amd-amdhsa -mcpu=gfx1100 -filetype=obj"))
            },
        }
    }

    pub fn link(object: &[u8]) -> Device {
        let mut memory = Memory::new();
        let symbols = rdna::load(&mut memory, &tool("ld.lld-22 -shared", object), CODE).unwrap();
        Device { memory, options: Options::default(), code: Code::Rdna(symbols) }
    }

    pub fn from_ptx(text: &str) -> Result<Device, Stop> {
        let (mut memory, mut module) = (Memory::new(), ptx::Module::parse(text)?);
        module.load(&mut memory, CODE)?;
        Ok(Device { memory, options: Options::default(), code: Code::Ptx(module) })
    }

    /// Runs `kernel` on `data`, and returns the data afterwards.
    pub fn run(&mut self, kernel: &str, blocks: u32, threads: u32, data: &[u8]) -> Result<Vec<u8>, Stop> {
        self.launch(kernel, Launch { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0 }, data)
    }

    pub fn launch(&mut self, kernel: &str, launch: Launch, data: &[u8]) -> Result<Vec<u8>, Stop> {
        let memory = &mut self.memory;
        memory.unmap(DATA);
        memory.map(DATA, data.len())?;
        memory.bytes_mut(DATA, data.len()).unwrap().copy_from_slice(data);
        match &self.code {
            Code::Ptx(module) => module.launch(memory, kernel, launch, &DATA.to_le_bytes(), self.options)?,
            Code::Rdna(symbols) => {
                rdna::launch(
                    memory,
                    symbols[&format!("{kernel}.kd")],
                    launch,
                    &DATA.to_le_bytes(),
                    self.options,
                )?;
            }
        }
        Ok(memory.bytes(DATA, data.len()).unwrap().to_vec())
    }
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.chunks(4).map(|word| u32::from_le_bytes(word.try_into().unwrap())).collect()
}

/// Asserts that `result` is a stop whose message has `expected` in it.
#[track_caller]
pub fn assert_stops<T: std::fmt::Debug>(result: Result<T, Stop>, expected: &str) {
    let message = result.expect_err(expected).to_string();
    assert!(message.contains(expected), "`{message}` lacks `{expected}`");
}

/// `code` has `<wrong/right>` in one place. Asserts that only the wrong version stops, and with `expected`.
#[track_caller]
pub fn assert_only_wrong_stops<T: std::fmt::Debug>(
    run: impl Fn(&str) -> Result<T, Stop>,
    code: &str,
    expected: &str,
) {
    let [start, wrong, right, end] = code.split(['<', '/', '>']).collect::<Vec<_>>()[..] else {
        panic!("{code}")
    };
    println!("{code}");
    assert_stops(run(&[start, wrong, end].concat()), expected);
    run(&[start, right, end].concat()).unwrap();
}

/// Twelve bytes that start like some gfx1100 encoding. Reserved fields must be zero, so random bits are often cleared.
pub fn random_instruction(random: &mut fastrand::Rng) -> Vec<u8> {
    // The fixed bits, the opcode, and the operands that need few zeros.
    let encodings: [(u32, u32, u32); 16] = [
        (0x0000_0000, 0x7e00_0000, 0x01ff_ffff),
        (0x7e00_0000, 0x0000_fe00, 0x01fe_01ff),
        (0x7c00_0000, 0x01fe_0000, 0x0001_ffff),
        (0x8000_0000, 0x1f80_0000, 0x007f_ffff),
        (0xb000_0000, 0x0f80_0000, 0x007f_ffff),
        (0xbe80_0000, 0x0000_7f00, 0x007f_00ff),
        (0xbf00_0000, 0x001f_0000, 0x0000_ffff),
        (0xbf80_0000, 0x003f_0000, 0x0000_ffff),
        (0xc800_0000, 0x03fe_0000, 0x0001_ffff),
        (0xcc00_0000, 0x003f_0000, 0x0000_ffff),
        (0xd400_0000, 0x01ff_0000, 0x0000_ffff),
        (0xd600_0000, 0x017f_0000, 0x0000_ffff),
        (0xd800_0000, 0x03fc_0000, 0x0000_ffff),
        (0xdc00_0000, 0x01ff_0000, 0x0000_ffff),
        (0xe0a0_0000, 0x001c_0000, 0x0000_0000),
        (0xf400_0000, 0x009c_0000, 0x0000_1fff),
    ];
    let (fixed, opcode, operands) = encodings[random.usize(..encodings.len())];
    let first = fixed | random.u32(..) & (opcode | operands & [!0, !0xff00, 0][random.usize(..3)]);
    let second = random.u32(..) & [!0, 0x07ff_ffff, 0x3_ffff, 0x1ff, 0][random.usize(..5)];
    let no_scalar_address = if fixed == 0xdc00_0000 && random.bool() { 0x7c << 16 } else { 0 };
    [first, second | no_scalar_address, random.u32(..)].into_iter().flat_map(u32::to_le_bytes).collect()
}

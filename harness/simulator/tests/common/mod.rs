//! LLVM's tools, and kernels on either simulator behind one interface.

#![allow(dead_code, reason = "each test file uses a part")]

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use eyot_simulator::{Launch, Memory, Options, Stop, ptx, rdna};

pub const CODE: u64 = 0x7_0000_0000;
/// Just below a multiple of 2^32, so that addresses need their carries.
pub const DATA: u64 = 0x1_ffff_ff00;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Prints a line that the test runner does not capture.
pub fn note(message: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{message}");
}

/// Whether LLVM is installed. If `CI` is set, it has to be.
pub fn has_llvm() -> bool {
    let tools = ["llc-22", "llvm-mc-22", "ld.lld-22"];
    let missing = tools.iter().find(|tool| Command::new(tool).arg("--version").output().is_err());
    if let Some(tool) = missing {
        assert!(std::env::var_os("CI").is_none(), "nothing may be skipped when CI is set: no `{tool}`");
        note(format_args!("skipped: `{tool}` is not installed"));
    }
    missing.is_none()
}

/// What `command` makes of `input`.
pub fn tool(command: &str, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    let mut words = command.split(' ');
    let mut process = Command::new(words.next().unwrap());
    let output = process.args(words).args(["in", "-o", "out"]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(folder.path().join("out")).unwrap()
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
    /// Compiles LLVM IR in which `KERNEL` is the calling convention of kernels, and `@THREAD` and `@BLOCK` give
    /// indices.
    pub fn compile(gpu: Gpu, ir: &str) -> Device {
        let spell = |kernel, thread, block| {
            ir.replace("KERNEL", kernel).replace("THREAD", thread).replace("BLOCK", block).into_bytes()
        };
        match gpu {
            Gpu::Ptx => {
                let ir =
                    spell("ptx_kernel", "llvm.nvvm.read.ptx.sreg.tid.x", "llvm.nvvm.read.ptx.sreg.ctaid.x");
                let text = tool("llc-22 -O2 -mtriple=nvptx64-nvidia-cuda -mcpu=sm_90 -mattr=+ptx83", &ir);
                Device::from_ptx(&String::from_utf8(text).unwrap()).unwrap()
            }
            Gpu::Rdna => {
                let ir = spell("amdgpu_kernel", "llvm.amdgcn.workitem.id.x", "llvm.amdgcn.workgroup.id.x");
                Device::link(&tool("llc-22 -O2 -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1100 -filetype=obj", &ir))
            }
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

    /// Runs `kernel` on `data`, and returns what becomes of that.
    pub fn run(&mut self, kernel: &str, blocks: u32, threads: u32, data: &[u8]) -> Result<Vec<u8>, Stop> {
        let (memory, launch) = (&mut self.memory, Launch { grid: [blocks, 1, 1], block: [threads, 1, 1] });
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

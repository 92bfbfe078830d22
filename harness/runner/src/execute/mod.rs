//! Loads compiled functions and calls them.
//!
//! Compile a [`Program`], [`load`](Executor::load) it, and [`call`](Loaded::call) its functions as often as you like:
//!
//! ```
//! use eyot_harness::clif::ClifFile;
//! use eyot_harness::execute::{Argument, Executor, Outcome, Program};
//!
//! let text = "function %bump(i64, i8) -> i8 {
//!     block0(v0: i64, v1: i8):
//!         v2 = load.i8 v0
//!         store v1, v0
//!         return v2
//!     }";
//! let program = Program::compile(&"pulley64".parse()?, &ClifFile::parse("bump.clif", text)?.functions);
//! let mut executor = Executor::default();
//! let mut loaded = executor.load(&program)?;
//!
//! let mut buffer = [1, 2];
//! let outcome = loaded.call(0, &[Argument::Pointer(1), Argument::Bytes(&[7])], &mut buffer)?;
//! assert_eq!((outcome, buffer), (Outcome::Returned(vec![vec![2]]), [1, 7]));
//! # anyhow::Ok(())
//! ```

#[cfg(target_os = "linux")]
mod driver;
pub mod gpu;
mod guard;
mod host;
mod image;
mod memory;
mod program;
#[cfg(target_os = "linux")]
mod qemu;
mod runner;
mod support;
mod wasm;

use std::collections::hash_map::{Entry, HashMap};
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::ir::TrapCode;
use image::Image;
pub use memory::{MAX_BUFFER_BYTES, Window};
pub use program::Program;
pub use runner::{Runner, Unavailable};
use support::Frame;

/// An argument of a call.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A value of the parameter's type: little-endian on every target, lane 0 first.
    Bytes(&'a [u8]),
    /// The address of the call's buffer, plus this offset.
    Pointer(usize),
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The call returned these results, each encoded as in [`Argument::Bytes`].
    Returned(Vec<Vec<u8>>),
    /// The call trapped with this code.
    Trapped(TrapCode),
    /// The call faulted somewhere other than a trap site. The string describes the fault.
    Faulted(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Returned(results) => write!(f, "returned {results:02x?}"),
            Self::Trapped(code) => write!(f, "trapped with `{code}`"),
            Self::Faulted(description) => write!(f, "faulted: {description}"),
        }
    }
}

/// What a CPU reports, as a signal or an exception.
#[derive(Clone, Copy)]
pub enum Fault {
    Unmapped,
    Misaligned,
    Illegal,
    Arithmetic,
    Breakpoint,
}

/// How a machine stopped.
enum Exit {
    Returned,
    Raised {
        fault: Fault,
        pc: u64,
    },
    Trapped(TrapCode),
    Faulted(String),
    /// The machine died and was restarted, with no code loaded.
    #[cfg(target_os = "linux")]
    Lost(String),
}

/// Something that executes code.
trait Machine: Send {
    /// Links `program` at an address of the machine's choosing, and replaces the loaded code with it.
    fn load(&mut self, program: &Program) -> Result<Image>;
    fn window(&mut self) -> Window<'_>;
    /// Calls the function at `entry`, with the address of the window's frame as its one argument.
    fn call(&mut self, entry: u64) -> Result<Exit>;

    /// How many calls a batch can hold, each with a buffer of this size.
    fn batch_len(&self, _buffer_bytes: usize) -> usize {
        1
    }

    /// Calls `function` through the trampoline at `entry`, once for each buffer, with that buffer's address.
    fn call_batch(&mut self, _entry: u64, _function: u64, _buffers: &mut [Vec<u8>]) -> Result<Exit> {
        bail!("this machine makes one call at a time")
    }
}

/// Runs programs for any target. It starts one machine for each [`Runner`], and reuses that machine until dropped.
#[derive(Default)]
pub struct Executor {
    machines: HashMap<Runner, Box<dyn Machine>>,
}

impl Executor {
    /// Loads `program` so that it can be called. If nothing here runs its target, the error is an [`Unavailable`].
    pub fn load<'a>(&'a mut self, program: &'a Program) -> Result<Loaded<'a>> {
        self.load_on(Runner::find(program.target())?, program)
    }

    /// As [`load`](Self::load), on a runner that was found for a target of the program's architecture.
    pub fn load_on<'a>(&'a mut self, runner: Runner, program: &'a Program) -> Result<Loaded<'a>> {
        let machine = match self.machines.entry(runner) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let machine: Box<dyn Machine> = match entry.key() {
                    Runner::Host => Box::new(host::InProcess::new(false)?),
                    Runner::Pulley => Box::new(host::InProcess::new(true)?),
                    Runner::Wasmtime => Box::new(wasm::Wasmtime::new()?),
                    #[cfg(target_os = "linux")]
                    Runner::Qemu(emulator) => Box::new(qemu::Qemu::start(emulator)?),
                    gpu => Box::new(gpu::Gpu::new(gpu.open()?)?),
                };
                entry.insert(machine)
            }
        };
        let image = machine.load(program)?;
        Ok(Loaded { machine: &mut **machine, program, image })
    }
}

/// A program in a machine's memory.
pub struct Loaded<'a> {
    machine: &'a mut dyn Machine,
    program: &'a Program,
    image: Image,
}

impl Loaded<'_> {
    /// Calls the program's function number `index`.
    ///
    /// The code sees a copy of `buffer` that ends at a guard page, so the copy's address is as aligned as its length.
    /// However the call ends, the copy is written back to `buffer`.
    ///
    /// An error means that there was no call: the function has a [`failure`](Program::failure), the arguments do not
    /// match its signature, or the emulator is broken.
    pub fn call(&mut self, index: usize, arguments: &[Argument], buffer: &mut [u8]) -> Result<Outcome> {
        let entry = self.program.entry(index).map_err(Clone::clone)?;
        let Frame { params, results, .. } = &entry.frame;
        ensure!(
            arguments.len() == params.len(),
            "{} arguments for {} parameters",
            arguments.len(),
            params.len()
        );

        let mut window = self.machine.window();
        let buffer_address = window.put_buffer(buffer)?;
        let frame = window.frame();
        frame[..8].copy_from_slice(&self.image.address_of(entry.function).to_le_bytes());
        for (argument, place) in arguments.iter().zip(params) {
            let place = &mut frame[place.clone()];
            match *argument {
                Argument::Bytes(bytes) if bytes.len() == place.len() => place.copy_from_slice(bytes),
                Argument::Pointer(offset)
                    if place.len() == self.program.target().pointer_type().bytes() as usize =>
                {
                    place.copy_from_slice(&(buffer_address + offset as u64).to_le_bytes()[..place.len()]);
                }
                _ => bail!("{argument:?} does not fit a parameter of {} bytes", place.len()),
            }
        }

        let exit = self.machine.call(self.image.address_of(entry.trampoline))?;
        let mut window = self.machine.window();
        window.get_buffer(buffer);
        let results = results.iter().map(|place| window.frame()[place.clone()].to_vec()).collect();
        self.outcome(exit, results)
    }

    /// How many buffers of this size [`call_batch`](Self::call_batch) takes. It is 1 on a machine that has no batches.
    pub fn batch_len(&self, buffer_bytes: usize) -> usize {
        self.machine.batch_len(buffer_bytes)
    }

    /// Calls a function that takes one pointer and returns nothing, once for each buffer, as [`call`](Self::call) does.
    /// On a GPU the calls are the threads of one launch. If one call does not return, the others may not have finished.
    pub fn call_batch(&mut self, index: usize, buffers: &mut [Vec<u8>]) -> Result<Outcome> {
        let entry = self.program.entry(index).map_err(Clone::clone)?;
        let Frame { params, results, .. } = &entry.frame;
        let pointer_bytes = self.program.target().pointer_type().bytes() as usize;
        ensure!(
            matches!(&params[..], [only] if only.len() == pointer_bytes) && results.is_empty(),
            "the function must take one pointer and return nothing"
        );
        let bytes = buffers.first().context("a batch needs a buffer")?.len();
        ensure!(buffers.iter().all(|buffer| buffer.len() == bytes), "a batch's buffers must have one size");
        let most = self.batch_len(bytes);
        ensure!(most > 1 && buffers.len() <= most, "these buffers do not fit one batch");
        let [trampoline, function] =
            [entry.trampoline, entry.function].map(|number| self.image.address_of(number));
        let exit = self.machine.call_batch(trampoline, function, buffers)?;
        self.outcome(exit, Vec::new())
    }

    fn outcome(&mut self, exit: Exit, results: Vec<Vec<u8>>) -> Result<Outcome> {
        Ok(match exit {
            Exit::Returned => Outcome::Returned(results),
            Exit::Trapped(code) => Outcome::Trapped(code),
            Exit::Faulted(reason) => Outcome::Faulted(reason),
            Exit::Raised { fault, pc } => self.explain(fault, pc),
            #[cfg(target_os = "linux")]
            Exit::Lost(reason) => {
                self.image = self.machine.load(self.program)?;
                Outcome::Faulted(reason)
            }
        })
    }

    fn explain(&self, fault: Fault, pc: u64) -> Outcome {
        let what = match fault {
            Fault::Unmapped => "an access to unmapped memory, or a stack overflow",
            Fault::Misaligned => "a misaligned access",
            Fault::Illegal => "an illegal instruction",
            Fault::Arithmetic => "an arithmetic exception",
            Fault::Breakpoint => "a breakpoint",
        };
        let layout = self.program.layout().ok();
        let Some((name, traps, offset)) =
            layout.and_then(|layout| layout.function_at(pc.wrapping_sub(self.image.base)))
        else {
            return Outcome::Faulted(what.to_owned());
        };
        match traps.iter().find(|trap| trap.offset == offset) {
            Some(trap) => Outcome::Trapped(trap.code),
            None => Outcome::Faulted(format!("{what}, at %{name}+{offset:#x}")),
        }
    }
}

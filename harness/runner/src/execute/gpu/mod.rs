//! Calls functions on any GPU, from a kernel.

#[cfg_attr(not(target_os = "linux"), path = "no_cuda.rs")]
mod cuda;
mod device;
mod host_data;
mod kernels;
mod simulated;

use std::collections::HashSet;
use std::num::NonZeroU8;

use anyhow::{Result, bail, ensure};
use cranelift_codegen::ir::TrapCode;
use eyot::{Compiler, internals};

#[cfg(target_os = "linux")]
pub(super) use self::cuda::Cuda;
pub use self::cuda::enable_devices;
pub(super) use self::cuda::version_of_device;
pub use self::device::{Device, Ending, Launch, Region};
pub(super) use self::simulated::{PtxSimulator, RdnaSimulator};
use super::image::{DATA_SYMBOL_BYTES, Image};
use super::memory::{PAGE, POINTER_CALL_BYTES, WINDOW_BYTES, Window};
use super::{Exit, Machine, Program};
use crate::object::is_ptx;
use crate::unit::Unit;

/// The most threads in a block, and the largest buffer for each thread.
const MOST_LANES: usize = 256;
const LANE_BUFFER_BYTES: usize = 4 * PAGE;
/// What every GPU gives a block without being asked for more.
const SHARED_BYTES: u32 = 48 << 10;
const TABLE_BYTES: usize = 1 << 20;

/// Runs code on a device. Its `Image` holds function indices instead of addresses, which may change after a trap.
pub(super) struct Gpu {
    device: Box<dyn Device>,
    /// The window. Its first word receives a trap's code.
    main: Region,
    /// The array that the setup kernel fills with the address of each function.
    table: Region,
    lanes: Vec<Region>,
    /// The identifiers of a PTX program's data symbols, and at least as many regions to hold them.
    data_names: Vec<String>,
    data: Vec<Region>,
    object: Vec<u8>,
    addresses: Vec<u64>,
}

impl Gpu {
    pub fn new(mut device: Box<dyn Device>) -> Result<Self> {
        let (main, table) = (device.allocate(WINDOW_BYTES)?, device.allocate(TABLE_BYTES)?);
        let (lanes, data_names, data, object, addresses) = Default::default();
        Ok(Self { device, main, table, lanes, data_names, data, object, addresses })
    }

    fn launch(&mut self, kernel: &str, threads: usize, parameters: [u64; 2]) -> Result<Ending> {
        // The threads of a batch are unrelated calls, which must not share memory.
        let shared_bytes = if threads == 1 { SHARED_BYTES } else { 0 };
        let shape = Launch { grid: [1; 3], block: [threads as u32, 1, 1], shared_bytes };
        self.device.launch(kernel, shape, parameters.map(u64::to_le_bytes).as_flattened())
    }

    /// Loads the object, and runs the setup kernel to get the addresses of its functions.
    fn install(&mut self) -> Result<()> {
        self.device.recover()?;
        if self.data_names.is_empty() {
            self.device.load(&self.object)?;
        } else {
            let addresses = self.data.iter().map(|&region| self.device.window(region).address);
            let addresses = self.data_names.iter().cloned().zip(addresses).collect();
            self.device.load(host_data::redirect(str::from_utf8(&self.object)?, &addresses).as_bytes())?;
        }
        let parameters = [self.main, self.table].map(|region| self.device.window(region).address);
        let ending = self.launch(kernels::PREPARE, 1, parameters)?;
        ensure!(ending == Ending::Finished, "the program's first kernel did not finish: {ending:?}");
        let words = self.device.window(self.table).bytes.as_chunks().0.iter();
        self.addresses.iter_mut().zip(words).for_each(|(address, &word)| *address = u64::from_le_bytes(word));
        Ok(())
    }

    /// Calls `trampoline` on `threads` threads. Each thread's frame starts with its callee's index, which this replaces
    /// with an address.
    fn run(&mut self, trampoline: u64, threads: usize) -> Result<Exit> {
        let mut window = self.device.window(self.main);
        for frame in window.frame().chunks_mut(POINTER_CALL_BYTES).take(threads) {
            let callee = &mut frame.as_chunks_mut().0[0];
            *callee = self.addresses[u64::from_le_bytes(*callee) as usize].to_le_bytes();
        }
        let parameters = [self.addresses[trampoline as usize], window.frame_address()];
        let ending = self.launch(kernels::CALL, threads, parameters)?;
        let code = NonZeroU8::new(std::mem::take(&mut self.window().bytes[0]));
        if matches!(ending, Ending::Lost(_)) {
            self.install()?;
        }
        Ok(match (ending, code) {
            (Ending::Finished, _) => Exit::Returned,
            (_, Some(code)) => Exit::Trapped(TrapCode::from_raw(code)),
            (Ending::Stopped(reason) | Ending::Lost(reason), None) => Exit::Faulted(reason),
        })
    }
}

impl Machine for Gpu {
    fn load(&mut self, program: &Program) -> Result<Image> {
        let (target, mut definitions) = (program.target(), program.definitions()?.to_vec());
        if 8 * definitions.len() > TABLE_BYTES {
            bail!("the limit for running on a GPU is {} functions", TABLE_BYTES / 8);
        }
        // All trampolines have the same name, but the setup kernel needs a unique symbol for each.
        let mut names = HashSet::new();
        for (index, definition) in definitions.iter_mut().enumerate() {
            if !names.insert(definition.name.clone()) {
                definition.name += &format!("({index})");
            }
        }
        self.addresses = vec![0; definitions.len()];
        let data = definitions.iter().filter(|definition| is_ptx(target) && definition.data().is_some());
        self.data_names = data.map(|definition| eyot_nvptx::spelled(&definition.name)).collect();
        while self.data.len() < self.data_names.len() {
            self.data.push(self.device.allocate(DATA_SYMBOL_BYTES as usize)?);
        }
        self.data.iter().for_each(|&region| self.device.window(region).bytes.fill(0));
        let mut compiler = Compiler::new(target);
        for kernel in [kernels::prepare(target, &definitions), kernels::call(target)] {
            definitions.push(Unit::compile_kernel(&mut compiler, &kernel)?.definition);
        }
        self.object = internals::write_object(target, definitions)?;
        self.install()?;
        Ok(Image { base: 0, starts: (0..self.addresses.len() as u64).collect() })
    }

    fn window(&mut self) -> Window<'_> {
        self.device.window(self.main)
    }

    fn call(&mut self, entry: u64) -> Result<Exit> {
        self.run(entry, 1)
    }

    fn batch_len(&self, buffer_bytes: usize) -> usize {
        if buffer_bytes <= LANE_BUFFER_BYTES { MOST_LANES } else { 1 }
    }

    fn call_batch(&mut self, entry: u64, function: u64, buffers: &mut [Vec<u8>]) -> Result<Exit> {
        while self.lanes.len() < buffers.len() {
            self.lanes.push(self.device.allocate(LANE_BUFFER_BYTES)?);
        }
        for (lane, buffer) in buffers.iter().enumerate() {
            let (window, start) = (self.device.window(self.lanes[lane]), LANE_BUFFER_BYTES - buffer.len());
            window.bytes[start..].copy_from_slice(buffer);
            let address = window.address + start as u64;
            self.window().put_pointer_call(lane, function, address);
        }
        let exit = self.run(entry, buffers.len())?;
        for (buffer, &region) in buffers.iter_mut().zip(&self.lanes) {
            let start = LANE_BUFFER_BYTES - buffer.len();
            buffer.copy_from_slice(&self.device.window(region).bytes[start..]);
        }
        Ok(exit)
    }
}

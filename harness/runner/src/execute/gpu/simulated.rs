//! The simulators as devices.

use std::collections::HashMap;

use anyhow::{Context, Result};
use eyot_simulator::{Launch, Memory, Options, Stop, ptx, rdna};

use super::device::{Device, Ending, Region};
use crate::execute::Window;

/// The distance between regions. It exceeds any region's size, so unmapped memory follows each one.
const SPACING: u64 = 1 << 33;
const FIRST_REGION: u64 = 1 << 40;
const PROGRAM: u64 = 1 << 36;

/// A simulator's memory, and the size of each region in it.
#[derive(Default)]
struct Regions {
    memory: Memory,
    sizes: Vec<usize>,
}

impl Regions {
    fn address(Region(index): Region) -> u64 {
        FIRST_REGION + SPACING * index as u64
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region> {
        let region = Region(self.sizes.len());
        self.memory.map(Self::address(region), bytes)?;
        self.sizes.push(bytes);
        Ok(region)
    }

    fn window(&mut self, region: Region) -> Window<'_> {
        let address = Self::address(region);
        Window { bytes: self.memory.bytes_mut(address, self.sizes[region.0]).unwrap_or_default(), address }
    }

    /// Unmaps the previous program.
    fn make_room(&mut self) -> &mut Memory {
        self.memory.unmap_within(PROGRAM..FIRST_REGION);
        &mut self.memory
    }
}

fn ending(result: Result<(), Stop>) -> Result<Ending> {
    match result {
        Ok(()) => Ok(Ending::Finished),
        Err(stop @ Stop::BadInput(_)) => Err(stop.into()),
        Err(stop) => Ok(Ending::Stopped(stop.to_string())),
    }
}

#[derive(Default)]
pub struct PtxSimulator {
    regions: Regions,
    module: Option<ptx::Module>,
}

impl Device for PtxSimulator {
    fn load(&mut self, object: &[u8]) -> Result<()> {
        let module = self.module.insert(ptx::Module::parse(str::from_utf8(object)?)?);
        Ok(module.load(self.regions.make_room(), PROGRAM)?)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region> {
        self.regions.allocate(bytes)
    }

    fn window(&mut self, region: Region) -> Window<'_> {
        self.regions.window(region)
    }

    fn launch(&mut self, kernel: &str, shape: Launch, parameters: &[u8]) -> Result<Ending> {
        let (module, kernel) =
            (self.module.as_ref().context("no program is loaded")?, eyot_nvptx::spelled(kernel));
        ending(module.launch(&mut self.regions.memory, &kernel, shape, parameters, Options::default()))
    }
}

#[derive(Default)]
pub struct RdnaSimulator {
    regions: Regions,
    symbols: HashMap<String, u64>,
}

impl Device for RdnaSimulator {
    fn load(&mut self, object: &[u8]) -> Result<()> {
        self.symbols = rdna::load(self.regions.make_room(), object, PROGRAM)?;
        Ok(())
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region> {
        self.regions.allocate(bytes)
    }

    fn window(&mut self, region: Region) -> Window<'_> {
        self.regions.window(region)
    }

    fn launch(&mut self, kernel: &str, shape: Launch, parameters: &[u8]) -> Result<Ending> {
        let descriptor = self.symbols.get(&eyot_amdgpu::link::descriptor_name(kernel));
        let descriptor = *descriptor.with_context(|| format!("the program has no kernel `{kernel}`"))?;
        ending(rdna::launch(&mut self.regions.memory, descriptor, shape, parameters, Options::default()))
    }
}

//! GPUs, real and simulated.

use anyhow::Result;
pub use eyot_simulator::Launch;

use crate::execute::Window;

/// Memory that a [`Device`] has allocated, counted from its first.
#[derive(Clone, Copy)]
pub struct Region(pub(super) usize);

/// How a launch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// A thread trapped or faulted, as described.
    Stopped(String),
    /// The same, and the device has dropped its program. Regions keep their bytes, but not their addresses.
    Lost(String),
}

/// Something that loads a program and launches its kernels.
pub trait Device: Send {
    /// Readies a device that has been [lost](Ending::Lost), so that its regions have their new addresses.
    fn recover(&mut self) -> Result<()> {
        Ok(())
    }
    /// Replaces the loaded program with what `ObjectModule::finish` gave.
    fn load(&mut self, object: &[u8]) -> Result<()>;
    /// Zeros that the host and the code can both reach. On a simulator, nothing is mapped after them.
    fn allocate(&mut self, bytes: usize) -> Result<Region>;
    fn window(&mut self, region: Region) -> Window<'_>;
    /// Runs the kernel with this symbol to its end. `parameters` is laid out as `docs/gpu.md` says.
    fn launch(&mut self, kernel: &str, shape: Launch, parameters: &[u8]) -> Result<Ending>;
}

//! GPUs, real and simulated.

use anyhow::Result;
pub use eyot_simulator::Launch;

use crate::execute::Window;

/// The index of a block of memory that a [`Device`] has allocated.
#[derive(Clone, Copy)]
pub struct Region(pub(super) usize);

/// How a launch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// A thread trapped or faulted. The string gives the reason.
    Stopped(String),
    /// Like `Stopped`, but the device has also lost its program. Regions keep their bytes, but not their addresses.
    Lost(String),
}

/// A GPU or a simulator, which loads a program and launches its kernels.
pub trait Device: Send {
    /// Restarts a [lost](Ending::Lost) device, which gives its regions their new addresses.
    fn recover(&mut self) -> Result<()> {
        Ok(())
    }
    /// Replaces the loaded program with the output of `ObjectModule::finish`.
    fn load(&mut self, object: &[u8]) -> Result<()>;
    /// Allocates zeroed memory that the host and the device share. On a simulator, unmapped memory follows it.
    fn allocate(&mut self, bytes: usize) -> Result<Region>;
    fn window(&mut self, region: Region) -> Window<'_>;
    /// Runs the kernel with this symbol to its end. `parameters` is laid out as `docs/gpu.md` says.
    fn launch(&mut self, kernel: &str, shape: Launch, parameters: &[u8]) -> Result<Ending>;
}

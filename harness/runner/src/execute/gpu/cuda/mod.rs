//! An NVIDIA GPU. After a failed launch, a process can never use CUDA again, so a child process drives the device.

mod child;
mod driver;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, bail};
use memmap2::{MmapMut, MmapOptions};
use serde::{Deserialize, Serialize};

use super::device::{Device, Ending, Launch, Region};
use crate::execute::Window;
use crate::execute::memory::PAGE;

const CHILD_ARGUMENT: &str = "--drive-cuda-device";

static CAN_START_CHILD: AtomicBool = AtomicBool::new(false);

/// Lets this program run code on a real GPU. Call it first in `main`: the child process runs this same program, and
/// there the call never returns.
pub fn enable_devices() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == CHILD_ARGUMENT) {
        child::serve();
    }
    CAN_START_CHILD.store(true, Ordering::Relaxed);
}

/// The `sm_` version of this machine's first NVIDIA GPU, if it has one that this program can use.
pub fn version_of_device() -> Option<u32> {
    CAN_START_CHILD.load(Ordering::Relaxed).then(driver::version_of_device).flatten()
}

/// A part of the file that both processes map.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Extent {
    offset: u64,
    bytes: usize,
}

impl Extent {
    #[expect(unsafe_code, reason = "maps the memory that the code works on")]
    fn map(self, file: &File) -> io::Result<MmapMut> {
        // SAFETY: the file has no name, and the child and its device touch it only while the parent waits.
        unsafe { MmapOptions::new().offset(self.offset).len(self.bytes).map_mut(file) }
    }
}

#[derive(Serialize, Deserialize)]
enum Request {
    Share(Extent),
    Load(String),
    Launch { kernel: String, grid: [u32; 3], block: [u32; 3], shared_bytes: u32, parameters: Vec<u8> },
}

#[derive(Debug, Serialize, Deserialize)]
enum Reply {
    Done,
    SharedAt(u64),
    LaunchFailed(String),
    Error(String),
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    Ok(socket.write_all(&rmp_serde::to_vec(message)?)?)
}

/// Creates a memfd, because the driver cannot pin the pages of a file on disk.
#[expect(unsafe_code, reason = "makes the memory that the code works on")]
fn file_in_memory() -> io::Result<File> {
    use std::os::fd::FromRawFd;
    // SAFETY: the name is NUL-terminated, and nothing else owns the new descriptor.
    unsafe {
        match libc::memfd_create(c"eyot".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

struct Process {
    child: Child,
    socket: UnixStream,
}

impl Process {
    fn spawn(file: &File) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let child = Command::new(std::env::current_exe()?)
            .arg(CHILD_ARGUMENT)
            .stdin(file.try_clone()?)
            .stdout(OwnedFd::from(theirs))
            .spawn()
            .context("cannot start the process that drives the GPU")?;
        Ok(Self { child, socket })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These calls fail only if the process has already exited.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Host memory, which outlives a child process, and its device address in the current child.
struct Shared {
    extent: Extent,
    memory: MmapMut,
    address: u64,
}

pub struct Cuda {
    file: File,
    regions: Vec<Shared>,
    process: Option<Process>,
}

impl Cuda {
    pub fn open() -> Result<Self> {
        version_of_device().context("there is no NVIDIA driver with a device")?;
        Ok(Self { file: file_in_memory()?, regions: Vec::new(), process: None })
    }

    fn ask(&mut self, request: &Request) -> Result<Reply> {
        let process = self.take_process()?;
        let reply = Self::exchange(&process, request);
        // Any failure may have left the child unable to use CUDA.
        self.process = matches!(reply, Ok(Reply::Done | Reply::SharedAt(_))).then_some(process);
        reply
    }

    /// Starts a child if there is none.
    fn take_process(&mut self) -> Result<Process> {
        if let Some(process) = self.process.take() {
            return Ok(process);
        }
        let process = Process::spawn(&self.file)?;
        for region in &mut self.regions {
            region.address = address_in(Self::exchange(&process, &Request::Share(region.extent))?)?;
        }
        Ok(process)
    }

    fn exchange(Process { socket, .. }: &Process, request: &Request) -> Result<Reply> {
        let reply = send(socket, request).and_then(|()| Ok(rmp_serde::from_read(socket)?));
        match reply.context("the process that drives the GPU has ended")? {
            Reply::Error(message) => Err(anyhow!(message)),
            reply => Ok(reply),
        }
    }
}

fn address_in(reply: Reply) -> Result<u64> {
    let Reply::SharedAt(address) = reply else { bail!("{reply:?} is no address") };
    Ok(address)
}

impl Device for Cuda {
    fn recover(&mut self) -> Result<()> {
        self.process = Some(self.take_process()?);
        Ok(())
    }

    fn load(&mut self, object: &[u8]) -> Result<()> {
        self.ask(&Request::Load(str::from_utf8(object)?.to_owned())).map(drop)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region> {
        let extent = Extent { offset: self.file.metadata()?.len(), bytes };
        self.file.set_len(extent.offset + bytes.next_multiple_of(PAGE) as u64)?;
        let address = address_in(self.ask(&Request::Share(extent))?)?;
        self.regions.push(Shared { extent, memory: extent.map(&self.file)?, address });
        Ok(Region(self.regions.len() - 1))
    }

    fn window(&mut self, Region(index): Region) -> Window<'_> {
        let Shared { memory, address, .. } = &mut self.regions[index];
        Window { bytes: memory, address: *address }
    }

    fn launch(
        &mut self,
        kernel: &str,
        Launch { grid, block, shared_bytes }: Launch,
        parameters: &[u8],
    ) -> Result<Ending> {
        let (kernel, parameters) = (eyot_nvptx::spelled(kernel), parameters.to_vec());
        let Reply::LaunchFailed(reason) =
            self.ask(&Request::Launch { kernel, grid, block, shared_bytes, parameters })?
        else {
            return Ok(Ending::Finished);
        };
        Ok(Ending::Lost(reason))
    }
}

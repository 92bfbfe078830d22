//! Runs foreign code in one long-lived QEMU process, which shares the window with this one.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::{LazyLock, mpsc};

use anyhow::{Context, Result, bail, ensure};
use memmap2::{MmapMut, MmapOptions};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tempfile::TempDir;

use super::Program;
use super::driver::{self, Driver, Mailbox};
use super::image::Image;
use super::memory::{MAX_BUFFER_BYTES, WINDOW_BYTES, Window};
use super::runner::Emulator;
use super::{Exit, Fault, Machine};

/// These numbers are the same on every Linux architecture.
const PR_SET_PDEATHSIG: u64 = 1;
const SIGKILL: u64 = 9;

/// Where in the window a batch's inputs wait.
const QUEUE: usize = WINDOW_BYTES - MAX_BUFFER_BYTES;

/// The room for one input of a batch. The driver copies whole words.
fn slot_bytes(buffer_bytes: usize) -> usize {
    buffer_bytes.max(1).next_multiple_of(8)
}

pub(super) struct Qemu {
    emulator: Emulator,
    driver: Driver,
    /// Holds the window, followed by the code to load.
    file: File,
    window: MmapMut,
    process: Process,
    /// Holds the driver, QEMU's messages and any core file.
    folder: TempDir,
}

struct Process {
    child: Child,
    socket: UnixStream,
}

impl Drop for Process {
    fn drop(&mut self) {
        // These calls fail only if the process has already exited.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Process {
    fn spawn(emulator: &Emulator, folder: &TempDir, file: &File) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new(emulator.program);
        command
            .args(emulator.is_stepping.then_some("-one-insn-per-tb"))
            .args(["-cpu", &emulator.cpu, "./driver"])
            .current_dir(folder)
            .stdin(OwnedFd::from(theirs))
            .stdout(file.try_clone()?)
            .stderr(File::create(folder.path().join("messages"))?);
        let child = spawn_from_lasting_thread(command)
            .with_context(|| format!("cannot start {}", emulator.program))?;
        Ok(Self { child, socket })
    }
}

/// Spawns from a thread that lives as long as the process, because Linux sends the parent-death signal when the
/// spawning thread exits.
fn spawn_from_lasting_thread(mut command: Command) -> Result<Child> {
    static PARENT: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> =
        LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).build());
    // Use a channel, because with `install` a worker of another pool would steal work while it waits.
    let (sender, receiver) = mpsc::channel();
    PARENT.as_ref()?.spawn(move || _ = sender.send(command.spawn()));
    Ok(receiver.recv()??)
}

impl Qemu {
    #[expect(unsafe_code, reason = "maps the memory that the code works on")]
    pub fn start(emulator: &Emulator) -> Result<Self> {
        let driver = Driver::new(emulator.architecture)?;
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let path = folder.path().join("driver");
        File::options().write(true).create_new(true).mode(0o700).open(path)?.write_all(&driver.executable)?;
        let file = tempfile::tempfile_in(&folder)?;
        file.set_len(WINDOW_BYTES as u64)?;
        // SAFETY: the file has no name, and QEMU, its only other user, touches it only while this process waits.
        let window = unsafe { MmapOptions::new().len(WINDOW_BYTES).map_mut(&file)? };
        let process = Process::spawn(emulator, &folder, &file)?;
        let mut qemu = Self { emulator: emulator.clone(), driver, file, window, process, folder };
        qemu.set_up_signals()?;
        Ok(qemu)
    }

    fn set_up_signals(&mut self) -> Result<()> {
        if self.process.socket.read_exact(&mut [0]).is_err() {
            bail!(self.last_words());
        }
        let (linux, structure) = (self.driver.linux, Self::address(Mailbox::Structure));
        // The driver exits if its socket closes between calls. The parent-death signal also ends it during a call.
        self.syscall(&[linux.prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0], 0)?;
        self.put_structure(&[driver::SIGNAL_STACK, 0, driver::SIGNAL_STACK_BYTES]);
        self.syscall(&[linux.sigaltstack, structure, 0], 0)?;
        self.put_structure(&[self.driver.on_signal, linux.handler_flags, 0, 0, 0]);
        let mask_size = if linux.has_restorer_argument { &[0, 8][..] } else { &[8] };
        linux.signals().try_for_each(|(signal, _)| {
            self.syscall(&[&[linux.sigaction, signal, structure, 0], mask_size].concat(), 0)
        })
    }

    fn address(place: Mailbox) -> u64 {
        driver::WINDOW + 8 * place as u64
    }

    fn put(&mut self, place: Mailbox, words: &[u64]) {
        let (slots, _) = self.window[8 * place as usize..].as_chunks_mut();
        slots.iter_mut().zip(words).for_each(|(slot, &word)| *slot = self.driver.linux.word(word));
    }

    /// Writes a structure of pointer-sized fields. Truncation works because the only 32-bit machine is little-endian.
    fn put_structure(&mut self, fields: &[u64]) {
        let linux = self.driver.linux;
        let slots = self.window[8 * Mailbox::Structure as usize..].chunks_mut(linux.pointer_bytes);
        slots.zip(fields).for_each(|(slot, &field)| slot.copy_from_slice(&linux.word(field)[..slot.len()]));
    }

    fn get(&self, place: Mailbox) -> u64 {
        let word = self.window.as_chunks().0[place as usize];
        if self.driver.linux.is_big_endian { u64::from_be_bytes(word) } else { u64::from_le_bytes(word) }
    }

    /// Asks the driver to call `function(argument)`, and waits for it. Fails if QEMU exits.
    fn exchange(&mut self, function: u64, argument: u64) -> std::io::Result<()> {
        self.put(Mailbox::Function, &[function]);
        self.put(Mailbox::Argument, &[argument]);
        self.put(Mailbox::Signal, &[0]);
        self.process.socket.write_all(&[0])?;
        self.process.socket.read_exact(&mut [0])
    }

    /// Calls the code under test, and restarts QEMU if that kills it.
    fn run(&mut self, function: u64, argument: u64) -> Result<Exit> {
        if self.exchange(function, argument).is_err() {
            let reason = self.last_words();
            self.process = Process::spawn(&self.emulator, &self.folder, &self.file)?;
            self.set_up_signals()?;
            return Ok(Exit::Lost(reason));
        }
        let raised = self.get(Mailbox::Signal);
        Ok(match self.driver.linux.signals().find(|signal| signal.0 == raised) {
            None => Exit::Returned,
            Some((_, fault)) => {
                let is_past =
                    self.driver.linux.traps_after && matches!(fault, Fault::Illegal | Fault::Arithmetic);
                Exit::Raised { fault, pc: self.get(Mailbox::Pc).wrapping_sub(is_past.into()) }
            }
        })
    }

    fn syscall(&mut self, request: &[u64], expected: u64) -> Result<()> {
        self.put(Mailbox::Request, request);
        if self.exchange(self.driver.syscall, Self::address(Mailbox::Request)).is_err() {
            bail!(self.last_words());
        }
        let result = self.get(Mailbox::Result);
        ensure!(result == expected, "under QEMU, system call {} gave {}", request[0], result.cast_signed());
        Ok(())
    }

    fn last_words(&mut self) -> String {
        let status =
            self.process.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let messages = fs::read_to_string(self.folder.path().join("messages")).unwrap_or_default();
        let first = messages.lines().next().unwrap_or("no message");
        format!("{} ended ({status}): {first}", self.emulator.program)
    }
}

impl Machine for Qemu {
    fn load(&mut self, program: &Program) -> Result<Image> {
        let layout = program.layout()?;
        let size = layout.total_bytes as u64;
        ensure!(
            size <= driver::CODE_BYTES,
            "the code is past the limit of {} bytes under QEMU",
            driver::CODE_BYTES
        );
        let mut bytes = vec![0; layout.total_bytes];
        let image = layout.link(&mut bytes, driver::CODE)?;
        self.file.write_all_at(&bytes, WINDOW_BYTES as u64)?;
        // The driver reads the code itself, so QEMU sees the change and drops its translations of the old code. On a
        // 32-bit machine, the 64-bit offset is passed in an aligned register pair.
        let (linux, offset) = (self.driver.linux, WINDOW_BYTES as u64);
        let offset = if linux.pointer_bytes == 4 { &[0, offset, 0][..] } else { &[offset] };
        self.syscall(&[&[linux.pread, 1, driver::CODE, size], offset].concat(), size)?;
        Ok(image)
    }

    fn window(&mut self) -> Window<'_> {
        Window { bytes: &mut self.window, address: driver::WINDOW }
    }

    fn call(&mut self, entry: u64) -> Result<Exit> {
        let frame = self.window().frame_address();
        self.run(entry, frame)
    }

    fn batch_len(&self, buffer_bytes: usize) -> usize {
        // One slot is the buffer itself.
        (MAX_BUFFER_BYTES / slot_bytes(buffer_bytes)).saturating_sub(1).max(1)
    }

    /// The driver makes the calls in turn, because a round trip to QEMU costs more than most calls do.
    fn call_batch(&mut self, entry: u64, function: u64, buffers: &mut [Vec<u8>]) -> Result<Exit> {
        let (len, slot) = (buffers[0].len(), slot_bytes(buffers[0].len()));
        let queue = QUEUE..QUEUE + buffers.len() * slot;
        for (place, buffer) in self.window[queue.clone()].chunks_mut(slot).zip(&*buffers) {
            place[slot - len..].copy_from_slice(buffer);
        }
        let address = |offset: usize| driver::WINDOW + offset as u64;
        let mut window = self.window();
        window.put_pointer_call(0, function, address(WINDOW_BYTES - len));
        let [buffer, start, end] = [WINDOW_BYTES - slot, queue.start, queue.end].map(address);
        let request = [entry, window.frame_address(), buffer, slot as u64, start, end];
        self.put(Mailbox::Request, &request);

        let exit = self.run(self.driver.call_each, Self::address(Mailbox::Request))?;
        for (place, buffer) in self.window[queue].chunks(slot).zip(buffers) {
            buffer.copy_from_slice(&place[slot - len..]);
        }
        Ok(exit)
    }
}

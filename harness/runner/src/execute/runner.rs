//! Finds what can run a target's code on this machine.

use std::collections::HashMap;
use std::fmt;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use anyhow::{Result, bail};
use eyot::internals::description;
use eyot::{Engine, Target};

use super::gpu::{Device, PtxSimulator, RdnaSimulator};
use super::{gpu, guard};
use crate::machines::{Execution, Machine};

/// Earlier versions miscompute or abort on vector conversions.
const OLDEST_QEMU: u32 = 10;

/// What runs a target's code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Runner {
    /// This machine's CPU, in this process.
    Host,
    /// Pulley's interpreter, in this process.
    Pulley,
    /// Wasmtime, in this process.
    Wasmtime,
    /// QEMU's user mode.
    Qemu(Emulator),
    /// Eyot's own simulators, in this process.
    PtxSimulator,
    RdnaSimulator,
    /// The first NVIDIA GPU, through its driver.
    Cuda,
}

/// A QEMU program, and the CPU that it emulates.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Emulator {
    pub(super) architecture: &'static str,
    pub(super) program: &'static str,
    pub(super) cpu: String,
    /// Whether QEMU translates one instruction at a time. That is slow, but avoids the bugs in its optimizer.
    pub(super) is_stepping: bool,
}

/// Why nothing here runs a target's code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unavailable {
    /// A program is missing or too old, and the text says what to install.
    NotInstalled(String),
    /// The code needs a different host.
    OtherMachine(String),
}

impl Runner {
    /// What runs code for `target`: the host if it has every feature, or else an emulator.
    pub fn find(target: &Target) -> Result<Self, Unavailable> {
        let (architecture, bits) = (target.triple().architecture, target.pointer_type().bits());
        match Machine::of(target).execution {
            Execution::Ptx if gpu::version_of_device() >= Some(eyot_nvptx::version(target.features())) => {
                Ok(Self::Cuda)
            }
            Execution::Pulley if bits != usize::BITS => Err(Unavailable::OtherMachine(format!(
                "Pulley's interpreter runs {architecture} only on a {bits}-bit host"
            ))),
            Execution::Qemu { .. } if runs_on_host(target) => Ok(Self::Host),
            _ => Self::emulating(target),
        }
    }

    /// As [`find`](Self::find), but any `properties` are added to QEMU's `-cpu`, and override those that it has.
    pub fn with_qemu_cpu(target: &Target, properties: &[String]) -> Result<Self, Unavailable> {
        if properties.is_empty() {
            return Self::find(target);
        }
        match Self::emulating(target)? {
            Self::Qemu(emulator) => {
                let cpu = format!("{},{}", emulator.cpu, properties.join(","));
                Ok(Self::Qemu(Emulator { cpu, ..emulator }))
            }
            other => Err(Unavailable::OtherMachine(format!("`qemu_cpu` is for QEMU, and not for {other}"))),
        }
    }

    /// The emulator for `target`, whether or not the host could run its code.
    pub fn emulating(target: &Target) -> Result<Self, Unavailable> {
        let machine = Machine::of(target);
        Ok(match machine.execution {
            Execution::Qemu { program, .. } if !cfg!(target_os = "linux") => {
                return Err(Unavailable::OtherMachine(format!(
                    "the code needs `{program}`, which runs only on Linux"
                )));
            }
            Execution::Qemu { program, cpu, .. } => {
                let cpu = cpu(target).map_err(|feature| {
                    Unavailable::OtherMachine(format!(
                        "the code needs `{feature}`, which neither this CPU nor QEMU has"
                    ))
                })?;
                check_installed(program)?;
                Self::Qemu(Emulator { architecture: machine.name, program, cpu, is_stepping: false })
            }
            Execution::Wasmtime => Self::Wasmtime,
            Execution::Pulley => Self::Pulley,
            Execution::Ptx => Self::PtxSimulator,
            Execution::Rdna => Self::RdnaSimulator,
        })
    }

    /// Opens this runner's GPU or simulator.
    pub fn open(&self) -> Result<Box<dyn Device>> {
        Ok(match self {
            Self::PtxSimulator => Box::new(PtxSimulator::default()),
            Self::RdnaSimulator => Box::new(RdnaSimulator::default()),
            #[cfg(target_os = "linux")]
            Self::Cuda => Box::new(gpu::Cuda::open()?),
            _ => bail!("{self} is not a GPU"),
        })
    }

    /// The runner whose results are authoritative. For QEMU that is the slower `-one-insn-per-tb` mode, because QEMU
    /// 10.0's optimizer miscomputes some vector instructions whose operands it knows from earlier instructions.
    pub fn careful(self) -> Self {
        match self {
            Self::Qemu(emulator) => Self::Qemu(Emulator { is_stepping: true, ..emulator }),
            exact => exact,
        }
    }
}

fn runs_on_host(target: &Target) -> bool {
    static HOST: LazyLock<Option<Target>> = LazyLock::new(|| Target::host().ok()?.finish().ok());
    let Some(host) = HOST.as_ref().filter(|_| guard::CATCHES_FAULTS) else { return false };
    let features: Vec<_> = host.features().chain((description(host).host.added_features)()).collect();
    host.triple().architecture == target.triple().architecture
        && target.features().all(|name| features.contains(&name) || !(name.starts_with("has_") || name.contains('=')))
        // A native backend also uses features that have no flag.
        && (target.engine() == Engine::Stock || host.engine() == Engine::Native)
}

fn check_installed(program: &'static str) -> Result<(), Unavailable> {
    static CHECKED: LazyLock<Mutex<HashMap<&str, Result<(), Unavailable>>>> = LazyLock::new(Mutex::default);
    let mut checked = CHECKED.lock().expect("checking does not panic");
    checked.entry(program).or_insert_with_key(|program| check_version(program)).clone()
}

fn check_version(program: &str) -> Result<(), Unavailable> {
    let advise = |problem: String| {
        Unavailable::NotInstalled(format!(
            "{problem}: install QEMU {OLDEST_QEMU} or later for user mode (the `qemu-user` package; on Debian 12, \
             from bookworm-backports)"
        ))
    };
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output();
    let output = output.map_err(|_| advise(format!("`{program}` is not on the PATH")))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text.split_whitespace().skip_while(|&word| word != "version").nth(1).unwrap_or("unknown");
    match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
        Some(major) if major >= OLDEST_QEMU => Ok(()),
        _ => Err(advise(format!("`{program}` is version {version}"))),
    }
}

impl fmt::Display for Runner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host => f.write_str("this CPU"),
            Self::Pulley => f.write_str("Pulley's interpreter"),
            Self::Wasmtime => f.write_str("Wasmtime"),
            Self::Qemu(emulator) => f.write_str(emulator.program),
            Self::PtxSimulator => f.write_str("Eyot's PTX simulator, not hardware"),
            Self::RdnaSimulator => f.write_str("Eyot's gfx1100 simulator, not hardware"),
            Self::Cuda => f.write_str("this machine's NVIDIA GPU"),
        }
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::NotInstalled(reason) | Self::OtherMachine(reason)) = self;
        f.write_str(reason)
    }
}

impl std::error::Error for Unavailable {}

//! Finds what can run a target's code on this machine.

use std::collections::HashMap;
use std::fmt;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use anyhow::{Result, bail};
use eyot::{Engine, Target};
use target_lexicon::Architecture;

use super::gpu::{Cuda, Device, PtxSimulator, RdnaSimulator};
use super::program::is_pulley;
use super::{gpu, guard};
use crate::object::{is_ptx, is_wasm};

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
    pub(super) cpu: String,
    /// Whether it translates each instruction alone, which is slow and leaves its optimizer nothing to get wrong.
    pub(super) is_stepping: bool,
}

/// Why nothing here runs a target's code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unavailable {
    /// A program is missing or too old, and the text says what to install.
    NotInstalled(String),
    /// It takes another machine.
    OtherMachine(String),
}

impl Runner {
    /// What runs code for `target`: the host if it has every feature, or else an emulator.
    pub fn find(target: &Target) -> Result<Self, Unavailable> {
        let architecture = target.triple().architecture;
        if is_wasm(target) {
            return Ok(Self::Wasmtime);
        }
        if is_ptx(target) && gpu::version_of_device() >= Some(eyot_nvptx::version(target.features())) {
            return Ok(Self::Cuda);
        }
        if is_pulley(target) {
            let bits = target.pointer_type().bits();
            let reason = format!("Pulley's interpreter runs {architecture} only on a {bits}-bit host");
            return if bits == usize::BITS {
                Ok(Self::Pulley)
            } else {
                Err(Unavailable::OtherMachine(reason))
            };
        }
        if runs_on_host(target) { Ok(Self::Host) } else { Self::emulating(target) }
    }

    /// The emulator for `target`, whether or not the host could run its code.
    pub fn emulating(target: &Target) -> Result<Self, Unavailable> {
        let features: Vec<&str> = target.features().collect();
        let is_emulated = |name: &&&str| {
            let beyond_qemu = ["has_avx512", "has_avx_vnni", "has_mie4", "has_vxrs_ext3", "has_zvl2048b"];
            !beyond_qemu.iter().any(|prefix| name.starts_with(prefix))
        };
        if let Some(feature) = features.iter().find(|name| !is_emulated(name)) {
            let reason = format!("the code needs `{feature}`, which neither this CPU nor QEMU has");
            return Err(Unavailable::OtherMachine(reason));
        }
        let (architecture, cpu) = match target.triple().architecture {
            Architecture::X86_64 => ("x86_64", x86_64_cpu(&features, target.engine())),
            Architecture::Aarch64(_) => ("aarch64", aarch64_cpu(&features).to_owned()),
            Architecture::Arm(_) => {
                ("armv7", if features.contains(&"has_fp16") { "max" } else { "cortex-a15" }.to_owned())
            }
            Architecture::Powerpc64le => {
                ("powerpc64le", if features.contains(&"power9") { "power9" } else { "power8" }.to_owned())
            }
            Architecture::Sparc64 | Architecture::Sparcv9 => ("sparc64", sparc64_cpu(&features)),
            Architecture::Riscv64(_) => ("riscv64", riscv64_cpu(&features)),
            Architecture::S390x => ("s390x", s390x_cpu(&features)),
            Architecture::Nvptx64 => return Ok(Self::PtxSimulator),
            Architecture::AmdGcn => return Ok(Self::RdnaSimulator),
            other => return Err(Unavailable::OtherMachine(format!("nothing here runs {other}"))),
        };
        let emulator = Emulator { architecture, cpu, is_stepping: false };
        check_installed(emulator.program())?;
        Ok(Self::Qemu(emulator))
    }

    /// Opens the GPU that this is.
    pub fn open(&self) -> Result<Box<dyn Device>> {
        Ok(match self {
            Self::PtxSimulator => Box::new(PtxSimulator::default()),
            Self::RdnaSimulator => Box::new(RdnaSimulator::default()),
            Self::Cuda => Box::new(Cuda::open()?),
            _ => bail!("{self} is not a GPU"),
        })
    }

    /// The runner that has the last word, which for QEMU is a slower one. The optimizer of QEMU 10.0 miscomputes some
    /// vector instructions whose operands it knows from the instructions before them.
    pub fn careful(self) -> Self {
        match self {
            Self::Qemu(emulator) => Self::Qemu(Emulator { is_stepping: true, ..emulator }),
            exact => exact,
        }
    }
}

impl Emulator {
    pub(super) fn program(&self) -> String {
        format!("qemu-{}", self.architecture.trim_end_matches("v7").replace("powerpc", "ppc"))
    }
}

fn runs_on_host(target: &Target) -> bool {
    static HOST: LazyLock<Option<Target>> = LazyLock::new(|| Target::host().ok()?.finish().ok());
    let Some(host) = HOST.as_ref().filter(|_| guard::CATCHES_SIGNALS) else { return false };
    let features: Vec<_> = host.features().collect();
    host.triple().architecture == target.triple().architecture
        && target.features().all(|name| features.contains(&name))
        // A native backend also uses features that have no flag.
        && (target.engine() == Engine::Stock || host.engine() == Engine::Native)
}

// Each CPU has as few features beyond the target's as QEMU allows, so that a stray instruction faults.

fn x86_64_cpu(features: &[&str], engine: Engine) -> String {
    let names = features.iter().map(|name| match name.trim_start_matches("has_") {
        "sse41" => "sse4.1",
        "sse42" => "sse4.2",
        "cmpxchg16b" => "cx16",
        "lzcnt" => "abm",
        "avx" => "avx,+xsave",
        same => same,
    });
    let unnamed = (engine == Engine::Native).then_some("f16c,+movbe");
    names.chain(unnamed).fold("qemu64".to_owned(), |cpu, name| format!("{cpu},+{name}"))
}

fn aarch64_cpu(features: &[&str]) -> &'static str {
    let extensions = || features.iter().filter(|name| name.starts_with("has_"));
    if extensions().count() == 0 {
        "cortex-a72"
    } else if extensions().all(|&name| matches!(name, "has_lse" | "has_fp16" | "has_dotprod")) {
        "neoverse-n1"
    } else {
        "max"
    }
}

fn sparc64_cpu(features: &[&str]) -> String {
    let extensions = features.iter().filter_map(|name| name.strip_prefix("has_"));
    let names = extensions.map(|name| if name == "fma" { "fmaf" } else { name });
    names.fold("TI-UltraSparc-II".to_owned(), |cpu, name| format!("{cpu},+{name}"))
}

fn riscv64_cpu(features: &[&str]) -> String {
    let has = |name: &str| features.contains(&format!("has_{name}").as_str());
    let mut cpu = "rv64".to_owned();
    for name in ["zfa", "zfhmin", "zfh", "zvfh", "zcb", "zbkb", "zba", "zbb", "zbc", "zbs", "zicond", "zvbb"]
    {
        // Zfa and Zvfh together have `fli.h`, but QEMU asks for Zfh.
        let is_on = has(name) || (name == "zfh" && has("zfa") && has("zvfh"));
        cpu += &format!(",{name}={is_on}");
    }
    if has("v") || has("zvfh") || has("zvbb") {
        let length = [1024, 512, 256].into_iter().find(|bits| has(&format!("zvl{bits}b"))).unwrap_or(128);
        cpu += &format!(",v=true,vlen={length},vext_spec=v1.0");
    }
    cpu
}

fn s390x_cpu(features: &[&str]) -> String {
    let state = |name| if features.contains(&name) { "on" } else { "off" };
    format!("max,minste3={},vxeh2={}", state("has_mie3"), state("has_vxrs_ext2"))
}

fn check_installed(program: String) -> Result<(), Unavailable> {
    static CHECKED: LazyLock<Mutex<HashMap<String, Result<(), Unavailable>>>> = LazyLock::new(Mutex::default);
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
            Self::Qemu(emulator) => f.write_str(&emulator.program()),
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

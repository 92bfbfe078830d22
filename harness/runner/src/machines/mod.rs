//! The harness's one list of targets: how each is run, and in which configurations the tests check it.

mod aarch64;
mod amdgpu;
mod arm;
mod linux;
mod nvptx;
mod ppc64;
mod pulley;
mod riscv64;
mod s390x;
mod sparc64;
mod wasm;
mod x64;

use eyot::Target;
use eyot::internals::description;

pub use self::linux::Linux;

pub static MACHINES: &[&Machine] = &[
    &x64::MACHINE,
    &aarch64::MACHINE,
    &arm::MACHINE,
    &ppc64::MACHINE,
    &sparc64::MACHINE,
    &wasm::MACHINE,
    &nvptx::MACHINE,
    &amdgpu::MACHINE,
    &riscv64::MACHINE,
    &s390x::MACHINE,
    &pulley::MACHINE,
];

/// How a target is run and tested. Each configuration is spelled as in a `.clif` file's `target` line.
///
/// The word `qemu_cpu=NAME=VALUE` sets a property of QEMU's CPU, so that one target can run on several CPUs.
pub struct Machine {
    /// One of the names in the target's `Description`.
    pub name: &'static str,
    pub execution: Execution,
    /// The configurations of the differential tests, the sweeps and the fuzzers. The first is checked the most.
    pub checked: &'static [&'static str],
    /// The configurations that run `filetests/conformance`. The native ones also run Cranelift's run tests.
    pub conformance: &'static [&'static str],
    /// The `target` name that selects Cranelift's run tests for this machine, if it has a native backend.
    pub upstream: Option<&'static str>,
    /// Each of its pages in `docs/actions`, and the configuration that the page shows.
    pub action_pages: &'static [(&'static str, &'static str)],
}

/// What runs a machine's code, unless the host can.
pub enum Execution {
    Qemu {
        program: &'static str,
        /// Returns QEMU's `-cpu` for a target, or the name of a feature that QEMU lacks. The CPU has as few extra
        /// features as QEMU allows, so that an instruction which the target lacks faults.
        cpu: fn(&Target) -> Result<String, &'static str>,
        linux: &'static Linux,
    },
    Wasmtime,
    Pulley,
    /// An NVIDIA GPU if there is one, and otherwise the PTX simulator.
    Ptx,
    /// The gfx1100 simulator.
    Rdna,
}

impl Machine {
    pub fn of(target: &Target) -> &'static Self {
        let names = description(target).names;
        MACHINES.iter().find(|machine| names.contains(&machine.name)).expect("the harness lists every target")
    }
}

fn has(target: &Target, feature: &str) -> bool {
    target.features().any(|name| name == feature)
}

/// Fails with the first of the target's features that starts with one of `prefixes`.
fn refuse(target: &Target, prefixes: &[&str]) -> Result<(), &'static str> {
    target.features().find(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))).map_or(Ok(()), Err)
}

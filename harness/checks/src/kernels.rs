//! Runs random cooperative kernels on the GPU simulators, and compares global memory with the generator's oracle.

use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, fmt, fs};

use anyhow::{Context, Result};
use eyot::Target;
use eyot_generator::kernels::{Expected, Kernel};
use eyot_harness::clif::function_text;
use eyot_harness::object::{self, is_gpu, is_ptx};
use eyot_harness::testing::in_repository;
use eyot_harness::unit::Unit;
use eyot_simulator::{Launch, Memory, Options, Stop, ptx, rdna};

use crate::{Subject, targets};

const CODE: u64 = 0x7_0000_0000;
/// Just below a multiple of 2^32, so that address arithmetic must carry into the high word.
const DATA: u64 = 0x1_ffff_ff00;
/// No generated kernel does more.
const MOST_WORK: u64 = 1 << 28;
/// A launch that takes more instructions than this for each of the oracle's operations has hung.
const STEPS_PER_WORK: u64 = 200;

/// Every checked configuration of a GPU that `EYOT_TARGET` keeps.
pub fn subjects() -> Result<Vec<Subject>> {
    let mut subjects = targets::compiled()?;
    subjects.retain(|subject| subject.target().is_some_and(is_gpu));
    targets::runnable(subjects, env::var("EYOT_TARGET").ok().as_deref())
}

/// How a subject fails.
enum Fault {
    Panicked,
    Refused(String),
    Stopped(Stop),
    Differs { offset: usize, expected: String, got: String },
}

impl Fault {
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Stopped(a), Self::Stopped(b)) => discriminant(a) == discriminant(b),
            _ => discriminant(self) == discriminant(other),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Panicked => write!(f, "a panic"),
            Self::Refused(reason) => write!(f, "refused: {}", reason.lines().next().unwrap_or_default()),
            Self::Stopped(stop) => write!(f, "stopped: {stop}"),
            Self::Differs { offset, expected, got } => {
                write!(f, "i64 at +{offset}: expected {expected}, got {got}")
            }
        }
    }
}

/// The kernel as PTX text or as an object.
pub fn compile(target: &Target, kernel: &Kernel) -> Result<Vec<u8>> {
    let units = Unit::compile_with_kernels(target, &kernel.functions(), false, &[Kernel::NAME.to_owned()]);
    object::write(target, &units.into_iter().collect::<Result<Vec<_>, _>>()?)
}

fn shape(kernel: &Kernel) -> Launch {
    Launch { grid: kernel.grid, block: kernel.block, shared_bytes: kernel.shared_bytes }
}

fn simulate(target: &Target, code: &[u8], kernel: &Kernel, step_limit: u64) -> Result<Vec<u8>, Stop> {
    let (mut memory, len) = (Memory::new(), kernel.memory.len());
    memory.map(DATA, len)?;
    memory.bytes_mut(DATA, len).expect("it is mapped").copy_from_slice(&kernel.memory);
    let (parameters, options) = (kernel.parameters(DATA), Options { step_limit, ..Options::default() });
    if is_ptx(target) {
        let mut module = ptx::Module::parse(&String::from_utf8_lossy(code))?;
        module.load(&mut memory, CODE)?;
        module.launch(&mut memory, Kernel::NAME, shape(kernel), &parameters, options)?;
    } else {
        let descriptor = rdna::load(&mut memory, code, CODE)?[&format!("{}.kd", Kernel::NAME)];
        rdna::launch(&mut memory, descriptor, shape(kernel), &parameters, options)?;
    }
    Ok(memory.bytes(DATA, len).expect("it is mapped").to_vec())
}

/// A little-endian number, with `??` for an unknown byte.
fn hexadecimal(bytes: impl DoubleEndedIterator<Item = Option<u8>>) -> String {
    let digits = bytes.rev().map(|byte| byte.map_or("??".to_owned(), |byte| format!("{byte:02x}")));
    format!("0x{}", digits.collect::<String>())
}

fn fault(target: &Target, kernel: &Kernel, expected: &Expected) -> Option<Fault> {
    let run = || {
        let code = compile(target, kernel).map_err(|error| Fault::Refused(format!("{error:#}")))?;
        simulate(target, &code, kernel, STEPS_PER_WORK * (expected.work + 1000)).map_err(Fault::Stopped)
    };
    let memory = match catch_unwind(AssertUnwindSafe(run)).unwrap_or(Err(Fault::Panicked)) {
        Ok(memory) => memory,
        Err(fault) => return Some(fault),
    };
    let wrong =
        memory.iter().zip(&expected.memory).position(|(&got, byte)| byte.is_some_and(|byte| byte != got))?;
    let offset = wrong / 8 * 8;
    Some(Fault::Differs {
        offset,
        expected: hexadecimal(expected.memory[offset..][..8].iter().copied()),
        got: hexadecimal(memory[offset..][..8].iter().copied().map(Some)),
    })
}

/// A kernel with what it must do.
pub struct KernelTrial {
    kernel: Kernel,
    expected: Expected,
}

impl KernelTrial {
    pub fn new(kernel: Kernel) -> Self {
        let expected =
            kernel.evaluate(MOST_WORK).unwrap_or_else(|why| panic!("the generator is at fault: {why:?}"));
        Self { kernel, expected }
    }

    /// Describes how the subject fails, if it does.
    pub fn check(&self, subject: &Subject) -> Option<String> {
        fault(subject.target().expect("it is compiled"), &self.kernel, &self.expected)
            .map(|fault| fault.to_string())
    }

    /// Shrinks a kernel that fails, and writes its CLIF, its launch and its memory. Returns the path and the fault.
    pub fn reduce_and_save(&self, subject: &Subject, name: &str) -> Result<String> {
        let target = subject.target().expect("it is compiled");
        let fault_of =
            |kernel: &Kernel| fault(target, kernel, &kernel.evaluate(2 * self.expected.work).ok()?);
        let original = fault_of(&self.kernel).context("the fault does not repeat")?;
        let kernel =
            self.kernel.shrink(|smaller| fault_of(smaller).is_some_and(|fault| fault.is_like(&original)));
        let fault = fault_of(&kernel).context("the fault does not repeat")?;

        let folder = in_repository("target/findings");
        let file = format!("{name}-{}", subject.name().replace([' ', '='], "-"));
        let [clif, memory] = ["clif", "bin"].map(|extension| format!("{file}.{extension}"));
        let parameters: String = kernel.parameters(DATA).iter().map(|byte| format!(" {byte:02x}")).collect();
        let text = format!(
            "; {fault}\n; {:?}\n; Parameters:{parameters}\n; The first is the address of the bytes in {memory}.\n\
             ; eyot compile {clif} --target '{}' --kernel {} --emit asm\n\n{}",
            shape(&kernel),
            subject.name(),
            Kernel::NAME,
            kernel.functions().iter().map(function_text).collect::<Vec<_>>().join("\n"),
        );
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(memory), &kernel.memory))
            .and_then(|()| fs::write(folder.join(&clif), text))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(format!("{}: {fault}", folder.join(clif).display()))
    }
}

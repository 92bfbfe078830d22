//! A simulator of PTX for sm_90 with 64-bit addresses.

mod block;
mod body;
mod declaration;
mod declare;
mod execute;
mod meaning;
mod operands;
mod program;
mod semantics;
mod table;
mod tokens;
mod types;

use rustc_hash::FxHashMap;

use crate::shared::{SHARED_WINDOW, SharedMemory};
use crate::{Launch, Memory, Options, Stop, points, to_bytes};
use execute::Thread;
use program::{Function, Patch, Symbol};

/// The address of the first function. Nothing is mapped there.
const FUNCTIONS: u64 = 0xffff_fd00_0000_0000;
/// The window of generic addresses that maps to a thread's local memory.
const LOCAL_WINDOW: u64 = 0xffff_fe00_0000_0000;

/// The first address of the shared state space that a block may use. It is not zero, and not aligned beyond 16 bytes.
const SHARED_START: u32 = 1040;
/// The most shared memory that a block may have on sm_90.
const SHARED_LIMIT: u32 = 227 << 10;

fn is_local(address: u64) -> bool {
    address >> 32 == LOCAL_WINDOW >> 32
}

/// A parsed and checked module.
#[derive(Default)]
pub struct Module {
    symbols: FxHashMap<String, Symbol>,
    functions: Vec<Function>,
    forms: Vec<table::Form>,
    /// Each variable's offset from `base`, size and initial bytes.
    variables: Vec<(u64, usize, Vec<u8>)>,
    patches: Vec<Patch>,
    base: Option<u64>,
    /// The size of the static shared variables of all functions. The dynamic shared memory follows them.
    static_shared_bytes: u32,
    dynamic_shared_alignment: u32,
}

impl Module {
    /// An instruction that the simulator does not know is an error only once it is executed.
    pub fn parse(text: &str) -> Result<Module, Stop> {
        declare::module(text)
    }

    /// Maps the module's variables from `base` upward, each as a region of its own.
    pub fn load(&mut self, memory: &mut Memory, base: u64) -> Result<(), Stop> {
        self.base = Some(base);
        for (offset, size, contents) in &self.variables {
            memory.map_with(base.wrapping_add(*offset), *size, contents)?;
        }
        for patch in &self.patches {
            let value = self.resolve(patch.symbol).wrapping_add(patch.addend) >> patch.shift;
            if let Some(bytes) = memory.bytes_mut(base.wrapping_add(patch.offset), patch.size) {
                to_bytes(bytes, value);
            }
        }
        Ok(())
    }

    /// The address of a function, or of a global variable once the module is loaded.
    pub fn address(&self, name: &str) -> Option<u64> {
        let symbol = *self.symbols.get(name)?;
        match symbol {
            Symbol::Variable(_) if self.base.is_none() => None,
            Symbol::Shared(_) | Symbol::DynamicShared => None,
            _ => Some(self.resolve(symbol)),
        }
    }

    /// Runs `kernel`. `arguments` holds each parameter at its declared alignment.
    pub fn launch(
        &self,
        memory: &mut Memory,
        kernel: &str,
        launch: Launch,
        arguments: &[u8],
        options: Options,
    ) -> Result<(), Stop> {
        let function = match self.symbols.get(kernel) {
            Some(&Symbol::Function(index)) => Some(&self.functions[index as usize]),
            _ => None,
        };
        let Some(function) = function.filter(|function| function.is_kernel) else {
            return Err(Stop::BadInput(format!("the module has no kernel `{kernel}`")));
        };
        if self.base.is_none() && !self.variables.is_empty() {
            return Err(Stop::BadInput("the module's variables are not loaded".into()));
        }
        let mut shared = self.shared_memory(launch)?;
        let mut steps_left = options.step_limit;
        for block in points(launch.grid) {
            let threads = points(launch.block).zip(0..).map(|(thread, index)| {
                Thread::new(self, function, index, [thread, launch.block, block, launch.grid], arguments)
            });
            block::run(threads.collect::<Result<_, _>>()?, memory, &mut shared, &mut steps_left)?;
        }
        Ok(())
    }

    fn shared_memory(&self, launch: Launch) -> Result<SharedMemory, Stop> {
        if launch.shared_bytes > SHARED_LIMIT {
            return Err(Stop::BadInput(format!(
                "{launch:?} has more than {SHARED_LIMIT} bytes of shared memory"
            )));
        }
        let dynamic = self.resolve(Symbol::DynamicShared);
        let start = if self.static_shared_bytes == 0 { dynamic } else { SHARED_START.into() };
        let size = match launch.shared_bytes {
            0 => self.static_shared_bytes as usize,
            bytes => (dynamic - start) as usize + bytes as usize,
        };
        Ok(SharedMemory::new(SHARED_WINDOW + start, size, launch.threads_per_block()?))
    }

    fn resolve(&self, symbol: Symbol) -> u64 {
        match symbol {
            Symbol::Function(index) => FUNCTIONS + 16 * u64::from(index),
            Symbol::Variable(offset) => self.base.unwrap_or(0).wrapping_add(offset.into()),
            Symbol::Shared(address) => address.into(),
            Symbol::DynamicShared => {
                let end = SHARED_START + self.static_shared_bytes;
                end.next_multiple_of(self.dynamic_shared_alignment.max(1)).into()
            }
            Symbol::External => 0,
        }
    }
}

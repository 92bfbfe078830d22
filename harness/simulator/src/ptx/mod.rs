//! A simulator of PTX for sm_90 with 64-bit addresses.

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

use crate::{Launch, Memory, Options, Stop, points, to_bytes};
use execute::Thread;
use program::{Function, Patch, Symbol};

/// The address of the first function. Nothing is mapped there.
const FUNCTIONS: u64 = 0xffff_fd00_0000_0000;
/// The window of generic addresses that maps to a thread's local memory.
const LOCAL_WINDOW: u64 = 0xffff_fe00_0000_0000;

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

    /// The address of a function, or of a variable once the module is loaded.
    pub fn address(&self, name: &str) -> Option<u64> {
        let symbol = *self.symbols.get(name)?;
        (self.base.is_some() || !matches!(symbol, Symbol::Variable(_))).then(|| self.resolve(symbol))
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
        launch.threads_per_block()?;
        let mut steps_left = options.step_limit;
        for block in points(launch.grid) {
            let mut threads = points(launch.block)
                .map(|thread| {
                    Thread::new(self, function, [thread, launch.block, block, launch.grid], arguments)
                })
                .collect::<Result<Vec<_>, _>>()?;
            // Time slices of varying length expose races, and let a thread release a lock that others spin on.
            let mut turn = 0;
            while !threads.is_empty() {
                for thread in &mut threads {
                    turn = (turn + 37) % 101;
                    steps_left =
                        steps_left.checked_sub(thread.run(memory, turn + 1)?).ok_or(Stop::StepLimit)?;
                }
                threads.retain(|thread| !thread.has_exited);
            }
        }
        Ok(())
    }

    fn resolve(&self, symbol: Symbol) -> u64 {
        match symbol {
            Symbol::Function(index) => FUNCTIONS + 16 * u64::from(index),
            Symbol::Variable(offset) => self.base.unwrap_or(0).wrapping_add(offset.into()),
            Symbol::External => 0,
        }
    }
}

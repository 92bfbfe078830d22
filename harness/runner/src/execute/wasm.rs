//! Runs Wasm in an embedded Wasmtime.

use std::borrow::Cow;
use std::num::NonZeroU8;

use anyhow::{Context, Result};
use cranelift_codegen::ir::TrapCode;
use eyot_machine::definition::{Definition, Visibility};
use eyot_wasm::{STACK_POINTER, TABLE, TRAP_CODE, Width, link};
use wasmtime::{Config, Engine, Global, Instance, Memory, Module, OptLevel, Store, Table, Trap, Val};

use super::image::Image;
use super::memory::{PAGE, STACK_BYTES, WINDOW_BYTES, Window};
use super::{Exit, Machine, Program};

/// How much of the thread's stack Wasm frames may use. The stack is grown if it has less to spare.
const CALL_STACK_BYTES: usize = 8 << 20;
const HOST_STACK_BYTES: usize = 1 << 20;
/// The linear memory to reserve, data included. If a memory outgrows this, Wasmtime writes to all of its pages.
const MEMORY_BYTES: u64 = 2 * (STACK_BYTES + WINDOW_BYTES) as u64;
/// The unused bytes below a `wasm64` program's stack and window, so that a truncated address shows.
const GAP_BYTES: u64 = 1 << 32;

/// A new stack has enough to spare that a nested use does not map another.
fn with_large_stack<T>(work: impl FnOnce() -> T) -> T {
    let needed = CALL_STACK_BYTES + HOST_STACK_BYTES;
    stacker::maybe_grow(needed, needed + HOST_STACK_BYTES, work)
}

pub(super) struct Wasmtime {
    engine32: Engine,
    engine64: Engine,
    loaded: Option<Loaded>,
}

struct Loaded {
    width: Width,
    store: Store<()>,
    memory: Memory,
    table: Option<Table>,
    /// The globals to reset after a trap, and the stack pointer's initial value. A module has only those that it uses.
    stack_pointer: Option<(Global, Val)>,
    trap_code: Option<Global>,
}

impl Wasmtime {
    pub fn new() -> Result<Self> {
        let mut config = Config::new();
        // A thread that waits for a parallel compile may steal a task that needs this same machine.
        config.parallel_compilation(false).wasm_exceptions(true).cranelift_opt_level(OptLevel::None);
        config.max_wasm_stack(CALL_STACK_BYTES).async_stack_size(CALL_STACK_BYTES + HOST_STACK_BYTES);
        // Explicit bounds checks need neither gigabytes of address space nor the signals that native code uses.
        config.signals_based_traps(false).memory_guard_size(0).memory_reservation(MEMORY_BYTES);
        config.memory_reservation_for_growth(WINDOW_BYTES as u64).memory_init_cow(false);
        let engine32 = Engine::new(&config)?;
        let engine64 = Engine::new(config.memory_reservation(GAP_BYTES + MEMORY_BYTES))?;
        Ok(Self { engine32, engine64, loaded: None })
    }

    fn loaded(&mut self) -> &mut Loaded {
        self.loaded.as_mut().expect("a program has been loaded")
    }
}

impl Machine for Wasmtime {
    fn load(&mut self, program: &Program) -> Result<Image> {
        self.loaded = None;
        let definitions = program.definitions()?;
        let (width, mut linked) = (Width::of(program.target().triple()), Cow::Borrowed(definitions));
        let engine = match width {
            Width::Bits32 => &self.engine32,
            Width::Bits64 => {
                linked.to_mut().push(Definition::zeros("(gap)", Visibility::Local, GAP_BYTES, 1));
                &self.engine64
            }
        };
        let bytes = link::module(
            &linked,
            &link::Memory { width, stack_bytes: STACK_BYTES as u32, is_shared: false },
        )?;
        let mut store = Store::new(engine, ());
        let instance = Instance::new(&mut store, &Module::from_binary(engine, &bytes)?, &[])?;
        let memory = instance.get_memory(&mut store, "memory").context("the module has no memory")?;
        memory.grow(&mut store, (WINDOW_BYTES / PAGE) as u64)?;
        let stack_pointer = instance.get_global(&mut store, STACK_POINTER);
        self.loaded = Some(Loaded {
            width,
            memory,
            table: instance.get_table(&mut store, TABLE),
            stack_pointer: stack_pointer.map(|global| (global, global.get(&mut store))),
            trap_code: instance.get_global(&mut store, TRAP_CODE),
            store,
        });
        Ok(Image { base: 0, starts: (1..=definitions.len() as u64).collect() })
    }

    fn window(&mut self) -> Window<'_> {
        let Loaded { store, memory, .. } = self.loaded();
        let start = memory.data_size(&*store) - WINDOW_BYTES;
        Window { bytes: &mut memory.data_mut(store)[start..], address: start as u64 }
    }

    fn call(&mut self, entry: u64) -> Result<Exit> {
        let frame = self.window().frame_address();
        let Loaded { width, store, table, stack_pointer, trap_code, .. } = self.loaded();
        let element = table.and_then(|table| table.get(&mut *store, entry));
        let function =
            element.and_then(|element| element.unwrap_func().copied()).context("no such function")?;
        let call = || match width {
            Width::Bits32 => function.typed::<u32, ()>(&*store)?.call(&mut *store, frame as u32),
            Width::Bits64 => function.typed::<u64, ()>(&*store)?.call(&mut *store, frame),
        };
        let Err(error) = with_large_stack(call) else {
            return Ok(Exit::Returned);
        };

        if let Some((global, first)) = *stack_pointer {
            global.set(&mut *store, first)?;
        }
        if let Some(global) = trap_code
            && let Some(code) = NonZeroU8::new(global.get(&mut *store).unwrap_i32() as u8)
        {
            global.set(&mut *store, Val::I32(0))?;
            return Ok(Exit::Trapped(TrapCode::from_raw(code)));
        }
        Ok(match error.downcast_ref::<Trap>() {
            Some(Trap::MemoryOutOfBounds) => Exit::Trapped(TrapCode::HEAP_OUT_OF_BOUNDS),
            Some(Trap::IntegerDivisionByZero) => Exit::Trapped(TrapCode::INTEGER_DIVISION_BY_ZERO),
            Some(Trap::IntegerOverflow) => Exit::Trapped(TrapCode::INTEGER_OVERFLOW),
            Some(Trap::StackOverflow) => Exit::Trapped(TrapCode::STACK_OVERFLOW),
            Some(trap) => Exit::Faulted(trap.to_string()),
            None if store.take_pending_exception().is_some() => {
                Exit::Faulted("an exception that nothing caught".to_owned())
            }
            None => Exit::Faulted(format!("{error:#}")),
        })
    }

    fn batch_len(&self, _buffer_bytes: usize) -> usize {
        usize::MAX
    }

    /// The calls share one stack, because mapping it costs more than most calls do.
    fn call_batch(&mut self, entry: u64, function: u64, buffers: &mut [Vec<u8>]) -> Result<Exit> {
        with_large_stack(|| {
            for buffer in buffers {
                let mut window = self.window();
                let address = window.put_buffer(buffer)?;
                window.put_pointer_call(0, function, address);
                match self.call(entry)? {
                    Exit::Returned => self.window().get_buffer(buffer),
                    stop => return Ok(stop),
                }
            }
            Ok(Exit::Returned)
        })
    }
}

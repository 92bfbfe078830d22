//! The CLIF that Wasmtime generates for a program, and the two compilers that are compared on it.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context as _, Result, anyhow, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use eyot::{Compiler, Engine, Target, WasmtimeEngine};
use log::{Level, LevelFilter, Log, Metadata, Record};

const TRANSLATOR: &str = "wasmtime_internal_cranelift::translate::func_translator";
const TRANSLATED: &str = "translated Wasm to CLIF:\n";

/// A logger that collects each function's CLIF as Wasmtime logs it, before any optimization.
struct Listener;

static HEARD: Mutex<Vec<String>> = Mutex::new(Vec::new());

impl Log for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() == Level::Trace && metadata.target() == TRANSLATOR
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata())
            && let Some(text) = record.args().to_string().strip_prefix(TRANSLATED)
        {
            HEARD.lock().expect("nothing panics with the lock").push(text.to_owned());
        }
    }

    fn flush(&self) {}
}

/// Wasmtime's own flags and this machine's features.
pub struct Setup(Target);

/// A compiler, with the allocations that it reuses from one function to the next.
pub enum Side {
    Eyot(Box<Compiler>),
    Stock(Target, Box<Context>),
}

impl Setup {
    pub fn new() -> Result<Self> {
        WasmtimeEngine::wrap_logger(Listener, LevelFilter::Trace)?;
        Ok(Self(WasmtimeEngine::new(&wasmtime::Config::new())?.target().clone()))
    }

    pub fn functions(&self, wasm: &Path) -> Result<Vec<Function>> {
        let take = || std::mem::take(&mut *HEARD.lock().expect("nothing panics with the lock"));
        take();
        log::set_max_level(LevelFilter::Trace);
        let mut hasty = wasmtime::Config::new();
        hasty.cranelift_regalloc_algorithm(wasmtime::RegallocAlgorithm::SinglePass);
        wasmtime::Engine::new(&hasty)?.precompile_module(&fs::read(wasm)?)?;
        log::set_max_level(LevelFilter::Off);
        let mut texts = take();
        ensure!(!texts.is_empty(), "Wasmtime logged no function");
        // Wasmtime's threads finish in any order.
        texts.sort();
        Ok(cranelift_reader::parse_functions(&texts.concat())?)
    }

    /// New compilers, Eyot's first.
    pub fn sides(&self, opt_level: &str) -> Result<[Side; 2]> {
        let mut builder = Target::lookup(self.0.triple().clone())?;
        for flag in self.0.flags().iter() {
            builder.set(flag.name, &flag.value_string())?;
        }
        for feature in self.0.features() {
            builder.enable(feature)?;
        }
        builder.set("opt_level", opt_level)?;
        let native = builder.engine(Engine::Native).finish()?;
        let stock = builder.engine(Engine::Stock).finish()?;
        Ok([Side::Eyot(Compiler::new(&native).into()), Side::Stock(stock, Context::new().into())])
    }
}

impl Side {
    /// The stock side runs none of Eyot's code: Cranelift compiles in place, as it does for Wasmtime.
    pub fn compile(&mut self, function: Function) -> Result<()> {
        match self {
            Self::Eyot(compiler) => _ = compiler.compile(&function)?,
            Self::Stock(target, context) => {
                context.clear();
                context.func = function;
                let isa = target.stock_isa().context("the engine is the stock one")?;
                context.compile(&**isa, &mut Default::default()).map_err(|error| anyhow!("{error:?}"))?;
            }
        }
        Ok(())
    }
}

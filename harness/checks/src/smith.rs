//! Runs modules from `wasm-smith` on stock Wasmtime and on Eyot's code, and compares what they do.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use arbitrary::Unstructured;
use eyot::WasmtimeEngine;
use eyot_generator::Dice;
use wasmtime::{
    Config, Engine, Extern, Inlining, Instance, Module, OptLevel, Store, StoreLimits, StoreLimitsBuilder,
    Trap, Val, ValType, WasmBacktrace,
};

const FUEL: u64 = 20_000;
const MEMORY_BYTES: usize = 4 << 16;
const CALLS_OF_EACH: usize = 3;

/// Stock and Eyot engines with the same settings: optimizing or not, with guard pages or explicit bounds checks.
/// Only Eyot's engine ever inlines.
static ENGINES: LazyLock<[(Engine, WasmtimeEngine); 5]> = LazyLock::new(|| {
    let choices = [
        (OptLevel::Speed, true, Inlining::No),
        (OptLevel::None, true, Inlining::No),
        (OptLevel::Speed, false, Inlining::No),
        (OptLevel::Speed, true, Inlining::Yes),
        (OptLevel::None, false, Inlining::Yes),
    ];
    choices.map(|(level, has_guards, inlining)| {
        let mut config = Config::new();
        config.cranelift_opt_level(level).consume_fuel(true).parallel_compilation(false);
        config.wasm_wide_arithmetic(true).relaxed_simd_deterministic(true);
        if !has_guards {
            config.memory_reservation(1 << 16).memory_reservation_for_growth(1 << 16).memory_guard_size(0);
        }
        (
            Engine::new(&config).expect("valid settings"),
            WasmtimeEngine::new(config.compiler_inlining(inlining)).unwrap_or_else(|error| panic!("{error}")),
        )
    })
});

/// The module that `bytes` describe.
pub fn generate(bytes: &mut Unstructured) -> arbitrary::Result<Vec<u8>> {
    // With every feature enabled, few of the instructions would be arithmetic.
    let has_references = bytes.ratio(1, 3)?;
    let config = wasm_smith::Config {
        canonicalize_nans: true,
        export_everything: true,
        disallow_traps: bytes.ratio(1, 2)?,
        simd_enabled: bytes.ratio(2, 3)?,
        gc_enabled: has_references,
        reference_types_enabled: has_references,
        exceptions_enabled: has_references,
        threads_enabled: false,
        wide_arithmetic_enabled: true,
        max_imports: 0,
        min_types: 1,
        max_types: 8,
        min_funcs: 1,
        max_funcs: 6,
        max_instructions: 400,
        min_memories: 1,
        max_memories: 2,
        max_memory32_bytes: MEMORY_BYTES as u64,
        max_memory64_bytes: MEMORY_BYTES as u128,
        max_table_elements: 100,
        max_globals: 8,
        max_tags: 3,
        max_element_segments: 2,
        max_data_segments: 2,
        ..wasm_smith::Config::default()
    };
    Ok(wasm_smith::Module::new(config, bytes)?.to_bytes())
}

/// Panics if the two engines differ on the module generated from `bytes`. Returns how many steps they agreed on.
pub fn compare(bytes: &[u8]) -> usize {
    let mut bytes = Unstructured::new(bytes);
    let (Ok((stock, eyot)), Ok(seed), Ok(wasm)) =
        (bytes.choose(&*ENGINES), bytes.arbitrary(), generate(&mut bytes))
    else {
        return 0;
    };
    let Ok(theirs) = Module::from_binary(stock, &wasm) else { return 0 };
    let text = || wasmprinter::print_bytes(&wasm).unwrap_or_default();
    let ours = eyot.compile(&wasm).unwrap_or_else(|error| panic!("{}\n{error}", text()));
    let has_frames = eyot.wasmtime().get_compiler_inlining() == Inlining::No;
    let (expected, found) = (observe(&theirs, seed, has_frames), observe(&ours, seed, has_frames));
    for (expected, found) in expected.iter().zip(&found) {
        assert!(expected == found, "{}\nstock: {expected}\nEyot:  {found}", text());
    }
    expected.len().min(found.len())
}

/// The state after instantiation and after each call, up to a stack overflow, whose depth depends on the compiler.
fn observe(module: &Module, seed: u64, has_frames: bool) -> Vec<String> {
    let limits = StoreLimitsBuilder::new().memory_size(2 * MEMORY_BYTES).table_elements(1000).build();
    let (mut store, mut dice) = (Store::new(module.engine(), limits), Dice::seeded(seed));
    store.limiter(|limits| limits);
    store.set_fuel(FUEL).expect("the engine consumes fuel");
    let instance = match Instance::new(&mut store, module, &[]) {
        Ok(instance) => instance,
        Err(error) => return Vec::from_iter(describe_failure(&error, has_frames)),
    };
    let exports: Vec<Extern> = instance.exports(&mut store).map(|export| export.into_extern()).collect();
    let mut steps = vec![format!("instantiated: {}", state(&mut store, &exports))];
    for (number, export) in exports.iter().enumerate().flat_map(|export| [export; CALLS_OF_EACH]) {
        let Extern::Func(function) = export else { continue };
        let ty = function.ty(&store);
        let Some(arguments) = ty.params().map(|ty| argument(&ty, &mut dice)).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let mut results = vec![Val::I32(0); ty.results().len()];
        store.set_fuel(FUEL).expect("the engine consumes fuel");
        let outcome = match function.call(&mut store, &arguments, &mut results) {
            Ok(()) => Some(format!("{}, with {:?} fuel", show(&results), store.get_fuel().ok())),
            Err(error) => describe_failure(&error, has_frames),
        };
        let Some(outcome) = outcome else { break };
        _ = store.take_pending_exception();
        steps.push(format!(
            "export {number} of {} gave {outcome}: {}",
            show(&arguments),
            state(&mut store, &exports)
        ));
    }
    steps
}

fn describe_failure(error: &wasmtime::Error, has_frames: bool) -> Option<String> {
    let frames =
        error.downcast_ref::<WasmBacktrace>().filter(|_| has_frames).map_or(&[][..], WasmBacktrace::frames);
    let functions: Vec<u32> = frames.iter().map(|frame| frame.func_index()).collect();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => None,
        trap => Some(format!("{trap:?} in {functions:?}")),
    }
}

fn argument(ty: &ValType, dice: &mut Dice) -> Option<Val> {
    let bits = dice.bits() >> (if dice.below(2) == 0 { 0 } else { 112 + dice.below(16) });
    match ty {
        ValType::I32 => Some(Val::I32(bits as i32)),
        ValType::I64 => Some(Val::I64(bits as i64)),
        ValType::F32 => Some(Val::F32(bits as u32)),
        ValType::F64 => Some(Val::F64(bits as u64)),
        ValType::V128 => Some(Val::V128(bits.into())),
        ValType::Ref(_) => ty.default_value(),
    }
}

fn show(values: &[Val]) -> String {
    let show = |value: &Val| match value.ref_() {
        Some(reference) => (if reference.is_null() { "null" } else { "reference" }).to_owned(),
        None => format!("{value:x?}"),
    };
    format!("[{}]", values.iter().map(show).collect::<Vec<_>>().join(", "))
}

fn state(store: &mut Store<StoreLimits>, exports: &[Extern]) -> String {
    let (mut globals, mut memories) = (Vec::new(), DefaultHasher::new());
    for export in exports {
        match export {
            Extern::Global(global) => globals.push(global.get(&mut *store)),
            Extern::Memory(memory) => memory.data(&*store).hash(&mut memories),
            _ => {}
        }
    }
    format!("globals {}, memory {:#x}", show(&globals), memories.finish())
}

//! Eyot's reader of the CLIF that Wasmtime logs, beside Cranelift's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Once;

use arbitrary::Unstructured;
use cranelift_codegen::ir::{Function, InstructionData};
use eyot::internals::read_logged_clif;
use eyot::{ErrorKind, WasmtimeEngine};
use eyot_checks::differential::setting;
use eyot_checks::smith;
use log::{LevelFilter, Log, Metadata, Record};
use rayon::prelude::*;
use wasmtime::{Collector, Config, Engine, Inlining};

use crate::runtime::for_aarch64;
use crate::{random_bytes, specification};

const COMPILER: &str = "wasmtime_internal_cranelift::compiler";
const TRANSLATOR: &str = "wasmtime_internal_cranelift::translate::func_translator";
const TRANSLATED: &str = "translated Wasm to CLIF:\n";

type Hook = Box<dyn FnMut(&str)>;

thread_local! {
    /// What to do with each function that this thread translates.
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
}

struct Listener;

impl Log for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == TRANSLATOR
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata())
            && let Some(mut hook) = HOOK.take()
        {
            record.args().to_string().strip_prefix(TRANSLATED).into_iter().for_each(&mut hook);
            HOOK.set(Some(hook));
        }
    }

    fn flush(&self) {}
}

fn with_hook<T>(hook: impl FnMut(&str) + 'static, work: impl FnOnce() -> T) -> T {
    static WRAP: Once = Once::new();
    WRAP.call_once(|| WasmtimeEngine::wrap_logger(Listener, LevelFilter::Trace).unwrap());
    HOOK.set(Some(Box::new(hook)));
    let result = work();
    HOOK.set(None);
    result
}

/// Merges each block's equal constants and movable read-only loads, as Eyot's reader does for some.
fn merge_repeats(function: &mut Function) {
    for block in function.layout.blocks().collect::<Vec<_>>() {
        let mut known = HashMap::new();
        for inst in function.layout.block_insts(block).collect::<Vec<_>>() {
            let dfg = &mut function.stencil.dfg;
            let mut data = dfg.insts[inst];
            match &mut data {
                InstructionData::UnaryImm { .. } => {}
                InstructionData::Load { flags, arg, .. }
                    if dfg.mem_flags[*flags].readonly() && dfg.mem_flags[*flags].can_move() =>
                {
                    *arg = dfg.resolve_aliases(*arg);
                }
                _ => continue,
            }
            let result = dfg.first_result(inst);
            let first = *known.entry((data, dfg.value_type(result))).or_insert(result);
            if first != result {
                dfg.clear_results(inst);
                dfg.change_to_alias(result, first);
                function.layout.remove_inst(inst);
            }
        }
    }
}

/// The function's text, with no aliases or repeats, and with its values numbered in order of appearance.
fn canonical(function: &mut Function) -> String {
    merge_repeats(function);
    function.dfg.resolve_all_aliases();
    let (text, mut numbers) = (function.to_string(), HashMap::new());
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let mut canonical = String::new();
    for piece in text.split_inclusive(is_separator) {
        let (word, next) = (piece.trim_end_matches(is_separator), numbers.len());
        match word.strip_prefix('v').and_then(|digits| digits.parse::<u32>().ok()) {
            Some(old) => {
                canonical += &format!("v{}{}", numbers.entry(old).or_insert(next), &piece[word.len()..])
            }
            None => canonical += piece,
        }
    }
    canonical
}

fn compare(clif: &str, ours: &mut Function) {
    read_logged_clif(clif, ours).unwrap_or_else(|error| panic!("{clif}\n{error}"));
    let mut theirs = cranelift_reader::parse_functions(clif).unwrap().remove(0);
    assert_eq!(ours.params.user_named_funcs(), theirs.params.user_named_funcs());
    assert_eq!(canonical(ours), canonical(&mut theirs));
}

/// An engine that translates all functions on the caller's thread, before it compiles any.
fn translator(mut config: Config) -> Engine {
    Engine::new(config.parallel_compilation(false).compiler_inlining(Inlining::Intrinsics)).unwrap()
}

/// Compares the readers on each function of a module, and returns how many it has.
fn compare_all(engine: &Engine, wasm: &[u8]) -> usize {
    /// Unwinding at the last function saves the time of compiling them.
    struct Done;
    let payloads = wasmparser::Parser::new(0).parse_all(wasm).map_while(Result::ok);
    let count =
        payloads.filter(|payload| matches!(payload, wasmparser::Payload::CodeSectionEntry(_))).count();
    let (mut left, mut reused) = (count, Function::new());
    let hook = move |clif: &str| {
        compare(clif, &mut reused);
        left -= 1;
        if left == 0 {
            std::panic::resume_unwind(Box::new(Done));
        }
    };
    let translate = std::panic::AssertUnwindSafe(|| count > 0 && engine.precompile_module(wasm).is_ok());
    match with_hook(hook, || std::panic::catch_unwind(translate)) {
        Ok(_) => 0,
        Err(panic) if panic.is::<Done>() => count,
        Err(panic) => std::panic::resume_unwind(panic),
    }
}

#[test]
fn the_readers_agree_on_the_specification() {
    let engine = translator(specification::config());
    let modules =
        specification::files().into_par_iter().flat_map_iter(|(_, file)| specification::modules(&file));
    assert!(modules.map(|wasm| compare_all(&engine, &wasm)).sum::<usize>() > 0);
}

#[test]
fn the_readers_agree_on_random_modules() {
    let mut configs = [(); 3].map(|()| specification::config());
    configs[1].consume_fuel(true).collector(Collector::DeferredReferenceCounting);
    configs[2].epoch_interruption(true).signals_based_traps(false);
    let (engines, count) = (configs.map(translator), setting("EYOT_CASES", 60));
    let compare = |seed| {
        let wasm = smith::generate(&mut Unstructured::new(&random_bytes(seed))).unwrap();
        compare_all(&engines[seed % engines.len()], &wasm)
    };
    assert!((0..count).into_par_iter().map(compare).sum::<usize>() >= count);
}

const FORWARD: &str = "function u0:0(i64 vmctx) -> i32 tail {

block0(v0: i64):
    jump block2

block1 cold:
    v3 = iadd.i32 v7, v9
    return v3

block2:
    v9 = iconst.i32 -1
    v7 -> v9
    jump block1
}
";

#[test]
fn a_value_may_be_used_above_its_definition() {
    compare(FORWARD, &mut Function::new());
}

#[test]
fn other_text_is_an_error_that_names_its_line() {
    for (good, bad, line) in [
        ("iadd.i32", "iadd", 7),
        ("v7, v9", "v7, v9, v9", 7),
        ("v3 = ", "v3, v4 = ", 7),
        ("return v3", "return_call fn0(v3)", 8),
        ("block2:", "block1:", 10),
        ("iconst.i32 -1", "iconst.i32 é", 11),
        ("v7 -> v9", "v3 -> v9", 12),
        ("v7 -> v9", "v8 -> v9", 14),
    ] {
        let error = read_logged_clif(&FORWARD.replace(good, bad), &mut Function::new()).unwrap_err();
        assert!(error.to_string().contains(&format!("line {line} ")), "{bad}: {error}");
    }
    for length in 0..FORWARD.len() - 1 {
        assert!(read_logged_clif(&FORWARD[..length], &mut Function::new()).is_err());
    }
}

#[test]
fn an_unreadable_function_fails_its_module() {
    let garble = |clif: &str| {
        let key = "DefinedWasmFunction(StaticModuleIndex(0), DefinedFuncIndex(0))";
        log::trace!(target: COMPILER, "compiling Wasm function: {key} = \"wasm[0]::function[0]\"");
        log::trace!(target: TRANSLATOR, "translated Wasm to CLIF:\n{}", clif.replace("return", "leave"));
    };
    for inlining in [Inlining::No, Inlining::Yes] {
        let engine = WasmtimeEngine::new(for_aarch64().compiler_inlining(inlining)).unwrap();
        let build = |engine: &Engine, wasm: &[u8]| with_hook(garble, || engine.precompile_module(wasm));
        let error = engine.compile_with("(module (func))", |_, _| {}, build).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(message.starts_with("in wasm[0]::function[0]: ") && message.contains("leave`"), "{message}");
    }
}

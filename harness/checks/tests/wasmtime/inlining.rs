//! `Config::compiler_inlining`.

use eyot::WasmtimeEngine;
use eyot_harness::testing::host_is_native;
use rayon::prelude::*;
use wasmtime::component::{self, Component};
use wasmtime::{Collector, Config, Engine, Inlining, Module, Store, Trap, WasmBacktrace};

use crate::runtime::{Outcome, for_aarch64, run};

const MODES: [Inlining; 5] = [
    Inlining::Yes,
    Inlining::InterModuleAndIntraGc,
    Inlining::InterModule,
    Inlining::Intrinsics,
    Inlining::No,
];

fn engine(config: &Config, mode: Inlining) -> WasmtimeEngine {
    WasmtimeEngine::new(config.clone().compiler_inlining(mode)).unwrap()
}

/// The outcomes with inlining, which must be those of stock Wasmtime without it, less some frames.
fn outcomes<const N: usize>(config: &Config, wat: &str, arguments: [i64; N]) -> [Outcome; N] {
    let stock = Module::new(&Engine::new(config).unwrap(), wat).unwrap();
    let [inlined, plain] =
        [Inlining::Yes, Inlining::No].map(|mode| engine(config, mode).compile(wat).unwrap());
    assert_ne!(inlined.text(), plain.text());
    arguments.map(|argument| {
        let [mut expected, found] = [&stock, &inlined].map(|module| run(module, argument));
        if let (Err((_, all)), Err((_, kept))) = (&mut expected.0, &found.0) {
            all.retain(|frame| kept.contains(frame));
        }
        assert_eq!(found, expected, "for {argument}");
        found
    })
}

#[test]
fn a_trap_in_an_inlined_function_is_at_its_call() {
    let wat = r#"(module (memory 1)
      (func $load (param i64) (result i64) (i64.load (i32.wrap_i64 (local.get 0))))
      (func $divide (param i64) (result i64) (i64.div_u (call $load (local.get 0)) (local.get 0)))
      (func (export "run") (param i64) (result i64)
        (i64.add (call $divide (local.get 0)) (call $divide (i64.sub (local.get 0) (i64.const 1))))))"#;
    for has_signals in [true, false].into_iter().filter(|_| host_is_native()) {
        let failures = outcomes(Config::new().signals_based_traps(has_signals), wat, [0, 1, 65536]);
        let [first, second, third] = failures.map(|outcome| outcome.0.unwrap_err());
        assert_eq!([first.0, third.0], [Some(Trap::IntegerDivisionByZero), Some(Trap::MemoryOutOfBounds)]);
        assert!(first.1.len() == 1 && first.1 < second.1 && first.1 == third.1);
    }
}

#[test]
fn fuel_exceptions_tail_calls_and_references_cross_inlined_calls() {
    let wat = r#"(module (import "host" "collect" (func $collect))
      (type $box (struct (field i64))) (tag $odd (param i64)) (tag $big (param i64))
      (func $check (param i64) (result i64) (local (ref null $box))
        (local.set 1 (struct.new $box (local.get 0)))
        (call $collect)
        (if (i64.gt_u (local.get 0) (i64.const 100)) (then (throw $big (local.get 0))))
        (if (i32.wrap_i64 (i64.and (local.get 0) (i64.const 1))) (then (throw $odd (local.get 0))))
        (struct.get $box 0 (local.get 1)))
      (func $forward (param i64) (result i64) (return_call $check (local.get 0)))
      (func $absorb (param i64) (result i64)
        (i64.mul (i64.const 10) (block (result i64) (return (try_table (result i64) (catch $odd 0) (call $forward (local.get 0)))))))
      (func $count (param i64) (result i64)
        (if (result i64) (i64.eqz (local.get 0)) (then (i64.const 0)) (else (return_call $less (local.get 0)))))
      (func $less (param i64) (result i64) (return_call $count (i64.sub (local.get 0) (i64.const 1))))
      (func (export "run") (param i64) (result i64) (local (ref null $box))
        (local.set 1 (struct.new $box (i64.const 1000)))
        (block (result i64) (try_table (result i64) (catch $big 0) (loop (result i64) (call $absorb (local.get 0)))))
        (i64.add (call $count (local.get 0)))
        (i64.add (struct.get $box 0 (local.get 1)))))"#;
    for collector in
        [Collector::Copying, Collector::DeferredReferenceCounting].into_iter().filter(|_| host_is_native())
    {
        let results =
            outcomes(Config::new().collector(collector), wat, [2, 3, 900_000]).map(|outcome| outcome.0);
        assert_eq!(results, [1002, 1030, 901_000].map(Ok));
        _ = outcomes(Config::new().collector(collector).consume_fuel(true), wat, [2, 3, 101]);
    }
}

#[test]
fn a_long_block_takes_all_its_small_callees() {
    let wat = format!(
        r#"(module (func $step (param i64) (result i64) (i64.div_u (i64.const -1) (local.get 0)))
      (func (export "run") (param i64) (result i64) local.get 0 {}))"#,
        "call $step i64.const 3 i64.xor ".repeat(400)
    );
    if host_is_native() {
        let [(fine, _), (trapped, _)] = outcomes(&Config::new(), &wat, [12345, 0]);
        assert!(fine.is_ok() && trapped.unwrap_err().1.len() == 1);
    }
}

#[test]
fn recursion_through_an_inlined_call_meets_the_stack_limit() {
    let wat = r#"(module (func $step (param i64) (result i64) (i64.add (call $run (local.get 0)) (local.get 0)))
      (func $run (export "run") (param i64) (result i64) (i64.xor (call $step (local.get 0)) (i64.const 1))))"#;
    for has_signals in [true, false].into_iter().filter(|_| host_is_native()) {
        let module =
            engine(Config::new().signals_based_traps(has_signals), Inlining::Yes).compile(wat).unwrap();
        assert_eq!(run(&module, 1).0.unwrap_err().0, Some(Trap::StackOverflow));
    }
}

/// A module whose functions each call two earlier ones, and whose sizes make Eyot and Wasmtime disagree on many calls.
fn tangle(seed: u64) -> String {
    const COUNT: u64 = 12;
    let mut dice = eyot_generator::Dice::seeded(seed);
    let function = |index: u64| {
        let steps = [0, 0, 0, 2, 30, 150, 420][dice.below(7) as usize];
        let mix =
            format!("i64.const {} i64.add i64.const 7 i64.rotl ", 1000 * seed + index).repeat(steps + 1);
        let mut call =
            || if index < 3 { String::new() } else { format!("call {} ", dice.below(index as u32)) };
        format!("(func (param i64) (result i64) local.get 0 {} {mix} {})", call(), call())
    };
    let functions: String = (0..COUNT).map(function).collect();
    let calls: String = (COUNT - 4..COUNT).map(|index| format!("call {index} ")).collect();
    format!(r#"(module {functions} (func (export "run") (param i64) (result i64) local.get 0 {calls}))"#)
}

#[test]
fn modules_that_compile_at_once_keep_their_own_callees() {
    if !host_is_native() {
        return;
    }
    let stock = Engine::new(Config::new().compiler_inlining(Inlining::Yes)).unwrap();
    let [parallel, serial] = [true, false]
        .map(|is_parallel| engine(Config::new().parallel_compilation(is_parallel), Inlining::Yes));
    (0..8).into_par_iter().map(tangle).for_each(|wat| {
        let [expected, direct] =
            [&stock, parallel.wasmtime()].map(|engine| Module::new(engine, &wat).unwrap());
        assert_eq!(run(&direct, 5), run(&expected, 5));
        for engine in [&parallel, &serial] {
            assert!(engine.compile(&wat).unwrap().text() == direct.text());
        }
    });
}

#[test]
fn a_module_that_fails_leaves_nothing_to_the_next() {
    let returns = |number| format!("(func (param i64) (result i64) (i64.const {number}))");
    let invalid = format!("(module {} {} (func i32.add))", returns(1), returns(2));
    // The import gives this function the symbol of the second one above, and the key of the first.
    let valid = format!(r#"(module (import "host" "tick" (func)) {} (export "run" (func 1)))"#, returns(3));
    if !host_is_native() {
        return;
    }
    let engines =
        [Inlining::Yes, Inlining::No].map(|mode| engine(Config::new().parallel_compilation(false), mode));
    for next in engines.iter().cycle().take(20) {
        assert!(Module::new(engines[0].wasmtime(), &invalid).is_err());
        assert_eq!(run(&Module::new(next.wasmtime(), &valid).unwrap(), 0).0, Ok(3));
    }
}

#[test]
fn growth_is_bounded_by_the_threshold() {
    let double = |index| {
        format!(
            "(func (param i32) (result i32) (loop (result i32) (call {index} (call {index} (local.get 0)))))"
        )
    };
    let leaf = "(func (param i32) (result i32) (i32.load (local.get 0)))";
    let wat = format!("(module (memory 1) {leaf} {})", (0..40).map(double).collect::<String>());
    let length = |threshold: &str| {
        let mut config = for_aarch64();
        #[expect(unsafe_code, reason = "Wasmtime takes flags for the code that it calls only on trust")]
        // SAFETY: this flag changes only which calls are inlined, and nothing is run.
        unsafe {
            config.cranelift_flag_set("wasmtime_inlining_sum_size_threshold", threshold)
        };
        engine(&config, Inlining::Yes).precompile(&wat).unwrap().len()
    };
    let (none, some) = (length("0"), length("2000"));
    assert!(none < some && some < none + 40 * 2000, "{none} {some}");
}

#[test]
fn each_mode_keeps_the_frames_that_it_promises() {
    let wat = |table: &str| {
        format!(
            r#"(component
          (core module $library {table}
            (func $innermost (param i32) (result i32) (i32.div_u (i32.const 84) (local.get 0)))
            (func $exported (export "divide") (param i32) (result i32) (call $innermost (local.get 0))))
          (core module $program (import "library" "divide" (func $divide (param i32) (result i32)))
            (func $outermost (export "run") (param i32) (result i32) (call $divide (local.get 0))))
          (core instance $library (instantiate $library))
          (core instance $program (instantiate $program (with "library" (instance $library))))
          (func (export "run") (param "x" u32) (result u32) (canon lift (core func $program "run"))))"#
        )
    };
    let frames = |mode, wat: &str| {
        let engine = engine(&Config::new(), mode);
        let built = engine.compile_with(wat, |_, _| {}, Component::from_binary).unwrap();
        let mut store = Store::new(engine.wasmtime(), ());
        let instance = component::Linker::new(engine.wasmtime()).instantiate(&mut store, &built).unwrap();
        let run = instance.get_typed_func::<(u32,), (u32,)>(&mut store, "run").unwrap();
        assert_eq!(run.call(&mut store, (2,)).unwrap(), (42,));
        let error = run.call(&mut store, (0,)).unwrap_err();
        let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames().iter();
        frames.map(|frame| frame.func_name().unwrap()).collect::<Vec<_>>().join(" ")
    };
    if host_is_native() {
        let (some, all) = ("innermost outermost", "innermost exported outermost");
        assert_eq!(MODES.map(|mode| frames(mode, &wat(""))), ["outermost", some, some, all, all]);
        // Only a table of references makes Wasmtime count a module as using GC.
        let with_gc = wat("(table 1 anyref)");
        assert_eq!(MODES.map(|mode| frames(mode, &with_gc)), ["outermost", "outermost", some, all, all]);
    }
}

/// A worker that waited for Eyot's threads inside Cranelift could steal another compilation, on which Cranelift panics.
#[test]
fn inlining_never_runs_the_callers_other_tasks() {
    thread_local!(static IS_COMPILING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let (engine, modules) = (engine(&for_aarch64(), Inlining::Yes), [0, 1, 2].map(tangle));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    pool.scope_fifo(|scope| {
        for wat in modules.iter().cycle().take(24) {
            scope.spawn_fifo(|_| {
                assert!(!IS_COMPILING.replace(true));
                engine.wasmtime().precompile_module(wat.as_bytes()).unwrap();
                IS_COMPILING.set(false);
            });
        }
    });
}

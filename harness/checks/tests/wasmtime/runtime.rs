//! What Wasmtime's runtime asks of compiled code, beyond the specification.

use std::sync::{Arc, Mutex};

use eyot::{ErrorKind, WasmtimeEngine};
use eyot_harness::testing::host_is_native;
use wasmtime::{Caller, Collector, Config, Engine, Linker, Module, Store, Trap, WasmBacktrace};

/// What `run` returns or how it traps, with the offset of each frame, and the fuel that is left.
pub type Outcome = (Result<i64, (Option<Trap>, Vec<Option<usize>>)>, Option<u64>);

pub fn run(module: &Module, argument: i64) -> Outcome {
    let (mut store, mut linker) = (Store::new(module.engine(), ()), Linker::new(module.engine()));
    linker.func_wrap("host", "collect", |mut caller: Caller<()>| caller.gc(None)).unwrap();
    linker.func_wrap("host", "tick", |caller: Caller<()>| caller.engine().increment_epoch()).unwrap();
    linker.func_wrap("host", "depth", || native_depth() as i64).unwrap();
    store.set_epoch_deadline(3);
    _ = store.set_fuel(100_000);
    let instance = linker.instantiate(&mut store, module).unwrap();
    let result =
        instance.get_typed_func(&mut store, "run").unwrap().call(&mut store, argument).map_err(|error| {
            let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
            (error.downcast_ref().copied(), frames.iter().map(|frame| frame.module_offset()).collect())
        });
    (result, store.get_fuel().ok())
}

/// How many frames the system's unwinder finds.
fn native_depth() -> usize {
    format!("{:#}", std::backtrace::Backtrace::force_capture()).matches(" 0x").count()
}

/// The outcome for each argument, which must be the same as with Wasmtime's own code.
fn outcomes<const N: usize>(config: &Config, wat: &str, arguments: [i64; N]) -> [Outcome; N] {
    let stock = Module::new(&Engine::new(config).unwrap(), wat).unwrap();
    let eyot = WasmtimeEngine::new(config).unwrap().compile(wat).unwrap();
    assert_ne!(stock.text(), eyot.text());
    arguments.map(|argument| {
        let [expected, found] = [&stock, &eyot].map(|module| run(module, argument));
        assert_eq!(found, expected, "for {argument}");
        found
    })
}

fn trap_of(outcome: Outcome) -> Option<Trap> {
    outcome.0.unwrap_err().0
}

#[test]
fn traps_have_their_codes_and_backtraces() {
    let wat = r#"(module (memory 1) (table 1 funcref)
      (func $fail (param i32) (result i32)
        (block (block (block (block (block (block (br_table 0 1 2 3 4 5 (local.get 0)))
          unreachable)
          (return (i32.load offset=65535 (local.get 0))))
          (return (i32.div_u (local.get 0) (i32.sub (local.get 0) (i32.const 2)))))
          (return (i32.trunc_f32_s (f32.reinterpret_i32 (i32.sub (i32.const 0) (local.get 0))))))
          (return (call_indirect (result i32) (i32.const 0))))
        (i32.div_s (i32.const 0x80000000) (i32.sub (i32.const 4) (local.get 0))))
      (func (export "run") (param i64) (result i64) (i64.extend_i32_u (call $fail (i32.wrap_i64 (local.get 0))))))"#;
    if !host_is_native() {
        return;
    }
    for has_signals in [true, false] {
        let traps =
            outcomes(Config::new().signals_based_traps(has_signals), wat, [0, 1, 2, 3, 4, 5]).map(trap_of);
        use Trap::*;
        let expected = [
            UnreachableCodeReached,
            MemoryOutOfBounds,
            IntegerDivisionByZero,
            BadConversionToInteger,
            IndirectCallToNull,
            IntegerOverflow,
        ];
        assert_eq!(traps, expected.map(Some));
    }
}

#[test]
fn fuel_epochs_and_the_stack_limit_stop_a_program() {
    let counting = r#"(module (import "host" "tick" (func $tick))
      (func (export "run") (param i64) (result i64)
        (loop (call $tick) (br_if 0 (i64.ne (local.tee 0 (i64.sub (local.get 0) (i64.const 1))) (i64.const 0))))
        (i64.const 1)))"#;
    let recursive = r#"(module (func $run (export "run") (param i64) (result i64) (i64.add (call $run (local.get 0)) (local.get 0))))"#;
    if !host_is_native() {
        return;
    }
    let [short, long] = outcomes(Config::new().consume_fuel(true), counting, [10, 0]);
    assert_eq!((short.0, trap_of(long)), (Ok(1), Some(Trap::OutOfFuel)));
    let [short, long] = outcomes(Config::new().epoch_interruption(true), counting, [2, 0]);
    assert_eq!((short.0, trap_of(long)), (Ok(1), Some(Trap::Interrupt)));
    let module = WasmtimeEngine::new(&Config::new()).unwrap().compile(recursive).unwrap();
    assert_eq!(trap_of(run(&module, 1)), Some(Trap::StackOverflow));
}

#[test]
fn tail_calls_exceptions_and_the_unwinder_cross_frames_with_stack_arguments() {
    let (many, values) = ("i64 ".repeat(12), "(local.get 0) ".repeat(11));
    let wat = format!(
        r#"(module (import "host" "depth" (func $depth (result i64))) (tag $done (param i64))
      (func $narrow (param i64) (result i64) (return_call $wide {values} (call $thrice (local.get 0))))
      (func $thrice (param i64) (result i64)
        (if (i64.eq (local.get 0) (i64.const 1)) (then (throw $done (call $depth))))
        (i64.mul (local.get 0) (i64.const 3)))
      (func $wide (param {many}) (result i64) (return_call $narrow (i64.sub (i64.div_u (local.get 11) (i64.const 3)) (i64.const 1))))
      (func (export "run") (param i64) (result i64)
        (i64.add (local.get 0) (block (result i64) (try_table (result i64) (catch $done 0) (call $wide {values} (local.get 0)))))))"#
    );
    if !host_is_native() {
        return;
    }
    // On RISC-V, the unwinder never gets out of stock Cranelift's frames here.
    let [(result, _)] = if cfg!(target_arch = "riscv64") {
        [run(&WasmtimeEngine::new(&Config::new()).unwrap().compile(&wat).unwrap(), 900_000)]
    } else {
        outcomes(&Config::new(), &wat, [900_000])
    };
    assert!(result.unwrap() > 900_005);
}

#[test]
fn references_on_the_stack_survive_collections() {
    let wat = r#"(module (import "host" "collect" (func $collect)) (type $box (struct (field i64)))
      (func $run (export "run") (param i64) (result i64) (local (ref null $box) (ref null $box))
        (if (i64.eqz (local.get 0)) (then (return (i64.const 0))))
        (local.set 1 (struct.new $box (local.get 0)))
        (drop (struct.new $box (i64.const -1)))
        (local.set 2 (struct.new $box (i64.const 1000)))
        (call $collect)
        (call $run (i64.sub (local.get 0) (i64.const 1)))
        (i64.add (struct.get $box 0 (local.get 1)))
        (i64.add (struct.get $box 0 (local.get 2)))))"#;
    for collector in
        [Collector::Copying, Collector::DeferredReferenceCounting].into_iter().filter(|_| host_is_native())
    {
        assert_eq!(outcomes(Config::new().collector(collector), wat, [20])[0].0, Ok(20_210));
    }
}

pub fn for_aarch64() -> Config {
    let mut config = Config::new();
    config.target("aarch64-unknown-linux-gnu").unwrap();
    config
}

#[test]
fn modules_compile_in_parallel_and_at_once_to_the_same_bytes() {
    let function = |n| {
        format!("(func (param i32) (result i32) (call {} (i32.mul (local.get 0) (i32.const {n}))))", n / 2)
    };
    let wat = format!("(module {})", (0..100).map(function).collect::<String>());
    let serial =
        WasmtimeEngine::new(for_aarch64().parallel_compilation(false)).unwrap().precompile(&wat).unwrap();
    let engine = WasmtimeEngine::new(&for_aarch64()).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let reports = Arc::new(Mutex::new(Vec::new()));
                let heard = reports.clone();
                let progress = move |done, total| heard.lock().unwrap().push((done, total));
                assert!(engine.compile_with(&wat, progress, Engine::precompile_module).unwrap() == serial);
                let mut reports = reports.lock().unwrap();
                reports.sort_unstable();
                assert!(reports.iter().copied().eq((1..=100).map(|done| (done, 100))));
            });
        }
    });
}

#[test]
fn nothing_falls_back_to_cranelift() {
    for (config, reason) in [
        (for_aarch64().debug_info(true), "`debug_info`"),
        (Config::new().target("s390x-unknown-linux-gnu").unwrap(), "its target is s390x"),
        (Config::new().target("x86_64-unknown-linux-gnu").unwrap(), "x86-64-v3"),
    ] {
        let error = WasmtimeEngine::new(config).unwrap_err();
        assert!(error.kind() == ErrorKind::Settings && error.to_string().contains(reason), "{error}");
    }
    let engine = WasmtimeEngine::new(&for_aarch64()).unwrap();
    assert_eq!(engine.precompile("(module (func i32.add))").unwrap_err().kind(), ErrorKind::Invalid);
    let elsewhere = engine.compile_with(
        "(module (func))",
        |_, _| {},
        |_, wasm| Engine::default().precompile_module(wasm),
    );
    assert!(elsewhere.unwrap_err().to_string().contains("0 of the 1 functions"));
}

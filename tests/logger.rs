//! The logger on which `WasmtimeEngine` depends. A process has only one logger, so this file has only one test.

#![cfg(all(feature = "wasmtime", feature = "aarch64"))]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use eyot::WasmtimeEngine;
use eyot::wasmtime::Config;
use log::{LevelFilter, Log, Metadata, Record};

static MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl Log for Recorder {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        MESSAGES.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
fn it_passes_messages_on_and_notices_when_its_own_stop() {
    let engine = WasmtimeEngine::new(Config::new().target("aarch64-unknown-linux-gnu").unwrap()).unwrap();
    WasmtimeEngine::wrap_logger(Recorder, LevelFilter::Warn).unwrap();
    assert!(WasmtimeEngine::wrap_logger(Recorder, LevelFilter::Warn).is_err());
    let wasm = wat::parse_str("(module (func))").unwrap();
    log::warn!("heard");
    log::info!("unheard");
    engine.precompile(&wasm).unwrap();
    assert_eq!(*MESSAGES.lock().unwrap(), ["heard"]);

    log::set_max_level(LevelFilter::Info);
    assert!(engine.precompile(&wasm).unwrap_err().to_string().contains("`log::max_level` is INFO"));
    assert!(catch_unwind(AssertUnwindSafe(|| engine.wasmtime().precompile_module(&wasm))).is_err());
}

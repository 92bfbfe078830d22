//! The global logger, which tracks from Wasmtime's trace messages which function each thread is compiling.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::sync::OnceLock;

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::{Error, Result};

const SOURCES: [&str; 2] =
    ["wasmtime_internal_cranelift::compiler", "wasmtime_internal_cranelift::translate::func_translator"];
const STARTED: &str = "compiling Wasm function: ";
const TRANSLATED: &str = "translated Wasm to CLIF:\n";
const FINISHING: &str = "finish compiling ";

/// What Wasmtime is about to look up in its cache.
pub(super) enum Request {
    /// A Wasm function's symbol, and its CLIF if that was logged under the same symbol.
    Function(String, Option<String>),
    /// A trampoline, or other code of Wasmtime's own.
    Support,
}

#[derive(Default)]
struct Trail {
    symbol: String,
    clif: Option<String>,
    request: Option<Request>,
}

thread_local! {
    static TRAIL: RefCell<Trail> = RefCell::default();
}

struct Logger;

static WRAPPED: OnceLock<(Box<dyn Log>, LevelFilter)> = OnceLock::new();

pub(super) fn install() -> Result<()> {
    static IS_INSTALLED: OnceLock<bool> = OnceLock::new();
    if log::STATIC_MAX_LEVEL < LevelFilter::Trace {
        return Err(Error::settings(
            "a `max_level` feature of the `log` crate removes the messages that Eyot reads",
        ));
    }
    if !IS_INSTALLED.get_or_init(|| log::set_logger(&Logger).is_ok()) {
        return Err(Error::settings(
            "another logger is installed: pass it to `WasmtimeEngine::wrap_logger` instead",
        ));
    }
    log::set_max_level(LevelFilter::Trace);
    Ok(())
}

pub(super) fn wrap(logger: Box<dyn Log>, level: LevelFilter) -> Result<()> {
    install()?;
    WRAPPED.set((logger, level)).map_err(|_| Error::settings("a logger has been wrapped already"))
}

/// The request that this thread has announced since the last call.
pub(super) fn take_request() -> Option<Request> {
    TRAIL.with_borrow_mut(|trail| trail.request.take())
}

fn wrapped(metadata: &Metadata) -> Option<&'static dyn Log> {
    WRAPPED.get().filter(|(_, level)| metadata.level() <= *level).map(|(logger, _)| &**logger)
}

fn is_followed(metadata: &Metadata) -> bool {
    metadata.level() == Level::Trace && SOURCES.contains(&metadata.target())
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        is_followed(metadata) || wrapped(metadata).is_some_and(|logger| logger.enabled(metadata))
    }

    fn log(&self, record: &Record) {
        let mut message = Message(String::new());
        if is_followed(record.metadata()) && message.write_fmt(*record.args()).is_ok() {
            TRAIL.with_borrow_mut(|trail| trail.follow(message.0));
        }
        if let Some(logger) = wrapped(record.metadata()) {
            logger.log(record);
        }
    }

    fn flush(&self) {
        WRAPPED.get().into_iter().for_each(|(logger, _)| logger.flush());
    }
}

/// A buffer that stops formatting early if the text cannot be one of the three tracked messages.
struct Message(String);

impl Write for Message {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let is_first = self.0.is_empty();
        self.0.push_str(text);
        let may_be = |start: &&str| text.starts_with(start) || start.starts_with(text);
        if !is_first || [STARTED, TRANSLATED, FINISHING].iter().any(may_be) {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

impl Trail {
    fn follow(&mut self, mut message: String) {
        if let Some((_, symbol)) = message.strip_prefix(STARTED).and_then(|rest| rest.split_once(" = ")) {
            (self.symbol, self.clif) = (symbol.to_owned(), None);
        } else if message.starts_with(TRANSLATED) {
            message.drain(..TRANSLATED.len());
            self.clif = Some(message);
        } else if let Some(symbol) = message.strip_prefix(FINISHING) {
            let clif = self.clif.take().filter(|_| self.symbol == symbol);
            let kind = symbol.strip_prefix("\"wasm[").and_then(|rest| rest.split_once("]::"));
            self.request =
                Some(match clif.is_some() || kind.is_some_and(|(_, kind)| kind.starts_with("function[")) {
                    true => Request::Function(symbol.trim_matches('"').to_owned(), clif),
                    false => Request::Support,
                });
        }
    }
}

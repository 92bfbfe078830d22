//! The global logger, which passes Wasmtime's trace messages to the [`trail`].

use std::cell::Cell;
use std::fmt::{self, Write};
use std::sync::OnceLock;

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::trail::{self, Event};
use crate::{Error, Result};

/// The most that a thread's buffer keeps from one message to the next.
const KEPT_BYTES: usize = 1 << 20;

thread_local! {
    static BUFFER: Cell<String> = const { Cell::new(String::new()) };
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

fn wrapped(metadata: &Metadata) -> Option<&'static dyn Log> {
    WRAPPED.get().filter(|(_, level)| metadata.level() <= *level).map(|(logger, _)| &**logger)
}

fn events(metadata: &Metadata) -> &'static [(&'static str, Event)] {
    if metadata.level() == Level::Trace { Event::of(metadata.target()) } else { &[] }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        !events(metadata).is_empty() || wrapped(metadata).is_some_and(|logger| logger.enabled(metadata))
    }

    fn log(&self, record: &Record) {
        let events = events(record.metadata());
        if !events.is_empty() {
            follow(events, record.args());
        }
        if let Some(logger) = wrapped(record.metadata()) {
            logger.log(record);
        }
    }

    fn flush(&self) {
        WRAPPED.get().into_iter().for_each(|(logger, _)| logger.flush());
    }
}

#[inline(never)]
fn follow(events: &[(&str, Event)], message: &fmt::Arguments) {
    let mut opening = Opening(String::new());
    _ = opening.write_fmt(*message);
    let Some(&(start, event)) = events.iter().find(|(start, _)| opening.0.starts_with(start)) else { return };
    let mut text = Unpadded(BUFFER.take());
    if text.write_fmt(*message).is_ok() {
        trail::follow(event, &text.0[start.len()..]);
    }
    text.0.clear();
    text.0.shrink_to(KEPT_BYTES);
    BUFFER.set(text.0);
}

/// Keeps the first piece of a message, which is the literal text before any argument, and stops the formatting.
struct Opening(String);

impl Write for Opening {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        Err(fmt::Error)
    }
}

/// Drops the padding that aligns instructions, which would be half of the text. No other space comes as a `char`.
struct Unpadded(String);

impl Write for Unpadded {
    /// Most pieces are empty or a single byte, for which a call to copy memory would be the main cost.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match *text.as_bytes() {
            [] => {}
            [byte @ ..0x80] => self.0.push(byte.into()),
            _ => self.0.push_str(text),
        }
        Ok(())
    }

    fn write_char(&mut self, character: char) -> fmt::Result {
        #[inline(never)]
        fn push(text: &mut String, character: char) -> fmt::Result {
            text.write_char(character)
        }
        if character == ' ' { Ok(()) } else { push(&mut self.0, character) }
    }
}

//! Follows, from Wasmtime's trace messages, what each thread has translated and is about to compile.

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::take;

use cranelift_codegen::ir::UserExternalName;

/// The messages that matter.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Translating,
    Translated,
    InliningInto,
    ConsideringCall,
    ConsideringCaller,
    Inlined,
    Finishing,
}

impl Event {
    /// The events that a log target reports, after the text that their messages start with.
    pub fn of(target: &str) -> &'static [(&'static str, Self)] {
        match target {
            "wasmtime_internal_cranelift::compiler" => {
                &[("compiling Wasm function: ", Self::Translating), ("finish compiling ", Self::Finishing)]
            }
            "wasmtime_internal_cranelift::translate::func_translator" => {
                &[("translated Wasm to CLIF:\n", Self::Translated)]
            }
            "wasmtime::compile" => &[
                ("processing inlining for ", Self::InliningInto),
                ("  --> considering call to ", Self::ConsideringCall),
                ("considering inlining:", Self::ConsideringCaller),
                ("  --> inlining: ", Self::Inlined),
            ],
            _ => &[],
        }
    }
}

/// A Wasm function before inlining.
pub(super) struct Body {
    pub symbol: String,
    pub clif: String,
}

/// What Wasmtime inlined into one function. An intrinsic has no name, since its body is not logged.
#[derive(Default)]
pub(super) struct Inlinings {
    pub caller: Option<UserExternalName>,
    pub uses_gc: bool,
    pub callees: Vec<Option<UserExternalName>>,
}

/// What a thread did since it last finished a function. Without inlining, it translated one function at most. With
/// inlining, it has handled the whole module or component before it finishes the first.
///
/// `bodies` may also hold leftovers, from a failed compilation or from another engine.
#[derive(Default)]
pub(super) struct Work {
    pub bodies: HashMap<UserExternalName, Body>,
    latest: Option<UserExternalName>,
    /// In Wasmtime's order, which puts callees first.
    pub inlinings: Vec<Inlinings>,
}

impl Work {
    /// The body that was translated last, if it has this symbol. A leftover may have the symbol too.
    pub fn latest(&self, symbol: &str) -> Option<&Body> {
        self.bodies.get(self.latest.as_ref()?).filter(|body| body.symbol == symbol)
    }
}

/// What Wasmtime is about to look up in its cache.
pub(super) struct Request {
    /// `None` for a trampoline, or other code of Wasmtime's own.
    pub symbol: Option<String>,
    pub work: Work,
}

#[derive(Default)]
struct Trail {
    translating: Option<(UserExternalName, String)>,
    callee: Option<UserExternalName>,
    work: Work,
    request: Option<Request>,
}

thread_local! {
    static TRAIL: RefCell<Trail> = RefCell::default();
}

/// The request that this thread has announced since the last call. This forgets everything else that it logged.
pub(super) fn take_request() -> Option<Request> {
    TRAIL.take().request
}

/// `rest` is the message without its fixed start.
pub(super) fn follow(event: Event, rest: &str) {
    TRAIL.with_borrow_mut(|trail| trail.follow(event, rest));
}

impl Trail {
    fn follow(&mut self, event: Event, rest: &str) {
        match (event, self.work.inlinings.last_mut()) {
            (Event::Translating, _) => {
                self.work.inlinings.clear();
                self.translating =
                    rest.split_once(" = ").and_then(|(key, symbol)| Some((name(key)?, unquote(symbol))));
            }
            (Event::Translated, _) => {
                if let Some((name, symbol)) = self.translating.take() {
                    self.work.latest = Some(name.clone());
                    self.work.bodies.insert(name, Body { symbol, clif: rest.to_owned() });
                }
            }
            (Event::InliningInto, _) => {
                self.work.inlinings.push(Inlinings { caller: name(rest), ..Inlinings::default() });
            }
            (Event::ConsideringCall, _) => self.callee = name(rest),
            (Event::ConsideringCaller, Some(current)) => {
                let caller_on = rest.split_once("needs_gc_heap = ");
                current.uses_gc = caller_on.is_some_and(|(_, rest)| rest.starts_with("true"));
            }
            (Event::Inlined, Some(current)) => current.callees.push(self.callee.take()),
            (Event::ConsideringCaller | Event::Inlined, None) => {}
            (Event::Finishing, _) => {
                let (symbol, work) = (unquote(rest), take(&mut self.work));
                let kind = symbol.strip_prefix("wasm[").and_then(|rest| rest.split_once("]::"));
                let is_function = kind.is_some_and(|(_, kind)| kind.starts_with("function["))
                    || work.latest(&symbol).is_some();
                self.request = Some(Request { symbol: is_function.then_some(symbol), work });
            }
        }
    }
}

fn unquote(symbol: &str) -> String {
    symbol.trim_matches('"').to_owned()
}

/// The name by which CLIF calls the Wasm function with this key: its module's index, and its own.
fn name(key: &str) -> Option<UserExternalName> {
    let numbers = key.strip_prefix("DefinedWasmFunction(StaticModuleIndex(")?.strip_suffix("))")?;
    let (module, function) = numbers.split_once("), DefinedFuncIndex(")?;
    Some(UserExternalName::new(module.parse().ok()?, function.parse().ok()?))
}

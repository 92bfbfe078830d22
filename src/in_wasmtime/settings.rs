//! Reads a Wasmtime engine's settings, and rejects those that Eyot cannot work with.

use object::{Object, ObjectSection};
use serde::Deserialize;
use wasmtime::{Inlining, Strategy};
use wasmtime_environ::Tunables;

use super::inlining::Policy;
use crate::target::list;
use crate::{Engine, Error, Result, Target};

const EMPTY_MODULE: &[u8] = b"\0asm\x01\0\0\0";

#[derive(Debug)]
pub(super) struct Settings {
    pub target: Target,
    pub inlining: Option<Policy>,
    pub is_parallel: bool,
}

/// The start of the section in which a compiled module records its engine's settings. No method returns all the flags.
#[derive(Deserialize)]
struct Record {
    format: u8,
    _version: String,
    triple: String,
    shared_flags: Vec<(String, Flag)>,
    own_flags: Vec<(String, Flag)>,
    tunables: Tunables,
}

#[derive(Deserialize)]
enum Flag {
    Choice(String),
    Number(u8),
    Switch(bool),
}

pub(super) fn of(engine: &wasmtime::Engine) -> Result<Settings> {
    let obstacles = [
        (engine.get_strategy() == Some(Strategy::Winch), "Winch makes no CLIF"),
        (engine.get_debug_info(), "`debug_info` needs the places of variables, which Eyot does not track"),
        (engine.get_guest_debug(), "`guest_debug` needs debug tags, which Eyot does not keep"),
    ];
    let refusal = |reason: &str| Error::settings(format!("Eyot cannot compile for this Wasmtime: {reason}"));
    if let Some((_, reason)) = obstacles.into_iter().find(|obstacle| obstacle.0) {
        return Err(refusal(reason));
    }
    let compiled = engine.precompile_module(EMPTY_MODULE).map_err(|error| refusal(&format!("{error:#}")))?;
    let record =
        read(&compiled).ok_or_else(|| refusal("it does not record its settings as version 48 does"))?;
    let Tunables { inlining, inlining_small_callee_size, inlining_sum_size_threshold, .. } = record.tunables;
    Ok(Settings {
        target: record.target().map_err(|error| refusal(&error.to_string()))?,
        inlining: (inlining != Inlining::No).then_some(Policy {
            mode: inlining,
            small: inlining_small_callee_size as usize,
            growth: inlining_sum_size_threshold as usize,
        }),
        is_parallel: engine.get_parallel_compilation(),
    })
}

fn read(compiled: &[u8]) -> Option<Record> {
    let file = object::File::parse(compiled).ok()?;
    let (record, _): (Record, _) =
        postcard::take_from_bytes(file.section_by_name(".wasmtime.engine")?.data().ok()?).ok()?;
    (record.format == 0).then_some(record)
}

impl Record {
    fn target(&self) -> Result<Target> {
        let mut builder = Target::lookup_by_name(&self.triple)?;
        for (name, flag) in &self.shared_flags {
            match flag {
                Flag::Choice(choice) => builder.set(name, choice)?,
                Flag::Number(number) => builder.set(name, &number.to_string())?,
                Flag::Switch(is_on) => builder.set(name, &is_on.to_string())?,
            };
        }
        for (name, _) in self.own_flags.iter().filter(|(_, flag)| matches!(flag, Flag::Switch(true))) {
            builder.enable(name)?;
        }
        let found = builder.finish()?;
        if found.description.wasmtime.is_none() {
            let served = list::descriptions().filter(|description| description.wasmtime.is_some());
            let names = served.map(|description| description.names[0]).collect::<Vec<_>>().join(" or ");
            return Err(Error::settings(format!(
                "its target is {}, and not {names}",
                found.triple().architecture
            )));
        }
        let target = builder.engine(Engine::Native).finish()?;
        if target.flags().enable_incremental_compilation_cache_checks() {
            return Err(Error::settings(
                "`enable_incremental_compilation_cache_checks` expects Cranelift's own code",
            ));
        }
        Ok(target)
    }
}

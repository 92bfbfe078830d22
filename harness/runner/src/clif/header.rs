//! A file's header: the lines before its first function. Together with the command line, they choose the targets.
//!
//! Cranelift's reader knows only its own targets, so the header is removed before it runs.

use std::path::Path;

use anyhow::{Result, anyhow};
use eyot::{Engine, Target, TargetBuilder};

use crate::execute::{Runner, Unavailable};

/// An error's line number and message. The file's name is added later.
pub(super) type Fault = (usize, String);

/// Part of a line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Counted from 1.
    pub number: usize,
    pub text: String,
}

/// The target and settings that a command line or a test combines with a file's header.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// Replaces the file's `target` lines.
    pub target: Option<String>,
    /// Settings that the file may override.
    pub defaults: Vec<String>,
    /// Settings that override the file's own.
    pub settings: Vec<String>,
    pub engine: Option<Engine>,
    /// Whether the code will run here. If so, a Wasm target enables Wasmtime's features by default.
    pub is_for_running: bool,
}

/// A target, and the text that named it.
#[derive(Clone, Debug)]
pub struct NamedTarget {
    pub name: String,
    pub target: Target,
    /// The properties of QEMU's CPU that the words `qemu_cpu=NAME=VALUE` give, such as a longer vector length.
    pub qemu_cpu: Vec<String>,
}

impl NamedTarget {
    /// What runs the target's code.
    pub fn runner(&self) -> Result<Runner, Unavailable> {
        Runner::with_qemu_cpu(&self.target, &self.qemu_cpu)
    }
}

#[derive(Clone, Default)]
pub(super) struct Header {
    pub(super) tests: Vec<Line>,
    pub(super) comments: Vec<Line>,
    sets: Vec<Line>,
    targets: Vec<Line>,
}

impl Header {
    /// Removes the header from `text`. The remaining lines keep their numbers.
    pub(super) fn split(text: &str) -> Result<(Self, String), Fault> {
        let (mut header, mut body) = (Self::default(), String::with_capacity(text.len()));
        let mut rest = text;
        for (line, number) in text.split_inclusive('\n').zip(1..) {
            let mut words = line.split(';').next().unwrap_or_default().split_whitespace();
            let keyword = words.next();
            let entry = Line { number, text: words.collect::<Vec<_>>().join(" ") };
            match keyword {
                None => body.push_str(line.trim_end_matches('\n')),
                Some(word @ ("test" | "set" | "target")) if entry.text.is_empty() => {
                    return Err((number, format!("`{word}` needs something after it")));
                }
                Some("test") => header.tests.push(entry),
                Some("set") => header.sets.push(entry),
                Some("target") => header.targets.push(entry),
                // Cranelift's `feature` lines are about how Cranelift itself was built.
                Some("feature") => {}
                Some(_) => break,
            }
            body.push('\n');
            rest = &rest[line.len()..];
        }
        if let (Some(set), Some(target)) = (header.sets.last(), header.targets.last())
            && set.number > target.number
        {
            return Err((set.number, "`set` applies only to the `target` lines below it".to_owned()));
        }
        body.push_str(rest);
        Ok((header, body))
    }

    pub(super) fn targets(&self, choice: &Choice, path: &Path) -> Vec<Result<NamedTarget>> {
        if choice.target.is_some() || self.targets.is_empty() {
            return vec![build(choice, None, &self.sets, path)];
        }
        let sets_above =
            |line: &Line| &self.sets[..self.sets.partition_point(|set| set.number < line.number)];
        self.targets.iter().map(|line| build(choice, Some(line), sets_above(line), path)).collect()
    }
}

impl Choice {
    /// Chooses `target`, which is spelled as in a file's `target` line.
    pub fn of(target: &str) -> Self {
        Self { target: Some(target.to_owned()), ..Self::default() }
    }

    /// The same choice with one more setting that overrides the file's.
    pub fn with(mut self, setting: &str) -> Self {
        self.settings.push(setting.to_owned());
        self
    }

    /// Builds the chosen target without a file's header.
    pub fn resolve(&self) -> Result<NamedTarget> {
        build(self, None, &[], Path::new(""))
    }
}

fn build(choice: &Choice, line: Option<&Line>, sets: &[Line], path: &Path) -> Result<NamedTarget> {
    let located = |line: Option<&Line>, error: eyot::Error| match line {
        Some(line) => anyhow!("{}:{}: {error}", path.display(), line.number),
        None => error.into(),
    };
    let text = line.map(|line| line.text.as_str()).or(choice.target.as_deref());
    let mut words = text.unwrap_or_default().split_whitespace();
    let triple = text.map(|_| words.next().unwrap_or_default());
    let mut builder =
        triple.map_or_else(Target::host, Target::lookup_by_name).map_err(|e| located(line, e))?;

    if choice.is_for_running && triple.is_some_and(|triple| triple.starts_with("wasm32")) {
        builder.enable("has_tail_call")?.enable("has_exceptions")?;
    }
    let from_sets = sets.iter().flat_map(|set| set.text.split(' ').map(move |word| (Some(set), word)));
    let settings = (choice.defaults.iter().map(|word| (None, word.as_str())))
        .chain(from_sets)
        .chain(words.map(|word| (line, word)))
        .chain(choice.settings.iter().map(|word| (None, word.as_str())));
    let mut qemu_cpu = Vec::new();
    for (line, setting) in settings {
        match setting.strip_prefix("qemu_cpu=") {
            Some(property) => qemu_cpu.push(property.to_owned()),
            None => apply(&mut builder, setting).map_err(|error| located(line, error))?,
        }
    }
    if let Some(engine) = choice.engine {
        builder.engine(engine);
    }
    let target = builder.finish().map_err(|error| located(line, error))?;

    Ok(NamedTarget { name: text.unwrap_or("the host").to_owned(), target, qemu_cpu })
}

/// Applies a flag or `engine=…`, so that a file can choose its engine like a flag.
fn apply(builder: &mut TargetBuilder, setting: &str) -> eyot::Result<()> {
    match setting.strip_prefix("engine=") {
        Some(engine) => builder.engine(engine.parse()?),
        None => builder.apply(setting)?,
    };
    Ok(())
}

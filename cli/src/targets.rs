//! `eyot targets`.

use std::fmt::Write;

use anyhow::Result;
use eyot::cranelift_codegen::isa;
use eyot::cranelift_codegen::settings::SettingKind;
use eyot::internals::{Flags, descriptions};
use eyot::{Engine, Target};
use eyot_harness::execute::Runner;

pub fn table() -> Result<String> {
    let mut text = format!("{:32}{:15}{}\n", "TARGET", "ENGINES", "RUNS HERE ON");
    for name in descriptions().flat_map(|description| description.variants) {
        let target: Target = name.parse()?;
        let engines = match (target.engine(), isa::lookup(target.triple().clone())) {
            (Engine::Stock, _) => "stock",
            (_, Ok(_)) => "native, stock",
            _ => "native",
        };
        let runner =
            Runner::find(&target).map_or_else(|why| format!("nothing: {why}"), |runner| runner.to_string());
        writeln!(text, "{name:32}{engines:15}{runner}")?;
    }
    if let Ok(host) = Target::host().and_then(|builder| builder.finish()) {
        writeln!(text, "\nHost: {}, {} engine", host.triple(), host.engine())?;
        text += &wrapped(host.features());
    }
    // Bytecode has no CPU features.
    for description in descriptions().filter(|description| !description.host.is_interpreted) {
        let architecture = description.names[0];
        let [features, presets] = match description.flags {
            Flags::Own(flags) => [wrapped(flags.iter().map(|flag| flag.0)), String::new()],
            Flags::Cranelift { .. } => {
                let settings = isa::lookup_by_name(architecture)?;
                [SettingKind::Bool, SettingKind::Preset].map(|kind| {
                    wrapped(
                        settings.iter().filter(|setting| setting.kind == kind).map(|setting| setting.name),
                    )
                })
            }
        };
        let added = description.added_flags.iter().flat_map(|flag| match flag.words {
            [] => std::slice::from_ref(&flag.name),
            words => words,
        });
        let features = features + &wrapped(added.copied());
        for (heading, names) in [("features", features), ("presets", presets)] {
            if !names.is_empty() {
                write!(text, "\n{architecture} {heading}:\n{names}")?;
            }
        }
    }
    Ok(text)
}

/// Joins `words` into indented lines of about 80 columns.
fn wrapped(words: impl Iterator<Item = &'static str>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 80 => *line += &format!(" {word}"),
            _ => lines.push(format!("  {word}")),
        }
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}

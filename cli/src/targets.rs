//! `eyot targets`.

use std::fmt::Write;

use anyhow::Result;
use eyot::cranelift_codegen::isa;
use eyot::cranelift_codegen::settings::SettingKind;
use eyot::{Engine, Target};
use eyot_harness::execute::Runner;

/// Each architecture, and the sets of its features that change the code most.
const TARGETS: [&str; 21] = [
    "x86_64 x86-64-v3",
    "x86_64",
    "aarch64",
    "aarch64 has_fp16",
    "armv7",
    "armv7 has_fp16",
    "armv7 flush_subnormals",
    "powerpc64le",
    "powerpc64le power9",
    "sparc64",
    "sparc64 has_vis3 has_fma",
    "wasm32",
    "wasm32 has_atomics",
    "nvptx64 sm_90",
    "amdgcn gfx1100",
    "riscv64",
    "riscv64 has_v has_zfh has_zvfh",
    "s390x",
    "s390x z15",
    "pulley32",
    "pulley64",
];

pub fn table() -> Result<String> {
    let mut text = format!("{:32}{:15}{}\n", "TARGET", "ENGINES", "RUNS HERE ON");
    for name in TARGETS {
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
    for architecture in ["x86_64", "aarch64", "riscv64", "s390x"] {
        let settings = isa::lookup_by_name(architecture)?;
        for (heading, kind) in [("features", SettingKind::Bool), ("presets", SettingKind::Preset)] {
            let names =
                wrapped(settings.iter().filter(|setting| setting.kind == kind).map(|setting| setting.name));
            if !names.is_empty() {
                write!(text, "\n{architecture} {heading}:\n{names}")?;
            }
        }
    }
    text += "\narmv7 features:\n  has_fp16 flush_subnormals\n";
    text += "\npowerpc64le features:\n  power9\n\nsparc64 features:\n  has_vis3 has_fma machine_nans\n";
    text += "\nnvptx64 features:\n  sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120 machine_nans\n";
    text += "\namdgcn features:\n  gfx1100\n";
    Ok(text + "\nwasm32 features:\n  has_tail_call has_exceptions has_atomics relocatable\n")
}

/// Indented lines of a terminal's width.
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

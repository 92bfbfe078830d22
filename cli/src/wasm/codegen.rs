//! The option `-C`, spelled as on the `wasmtime` command.

use eyot::WasmtimeEngine;
use wasmtime::{Config, Inlining};

#[derive(clap::Args)]
#[group(id = "codegen")]
pub struct Options {
    /// Inline calls, with inlining[=y|n|gc|inter-module|intrinsics]. Backtraces then omit the inlined functions
    #[arg(short = 'C', long = "codegen", value_name = "KEY[=VAL]", value_delimiter = ',', value_parser = inlining)]
    inlining: Vec<Inlining>,
}

impl Options {
    pub fn engine(&self, mut config: Config) -> eyot::Result<WasmtimeEngine> {
        if let Some(&inlining) = self.inlining.last() {
            config.compiler_inlining(inlining);
        }
        WasmtimeEngine::new(&config)
    }
}

fn inlining(option: &str) -> Result<Inlining, String> {
    match option.split_once('=').unwrap_or((option, "y")) {
        ("inlining", value) => value.parse().map_err(|error| format!("{error}")),
        _ => Err("the only key is `inlining`".to_owned()),
    }
}

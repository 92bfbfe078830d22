//! `eyot wasm run`, which follows the conventions of `wasmtime run`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use wasmtime::{Config, Func, Linker, Module, Store, Trap, Val, ValType};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

/// The exit status after a trap: 128 + SIGABRT, as if the process had aborted.
const TRAPPED: u8 = 134;

#[derive(clap::Args)]
pub struct Options {
    /// Call this export with the arguments and print its results, instead of `_start`
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// Let the module use a folder, under its own name or another
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    folders: Vec<String>,
    /// Give the module an environment variable, with its value here or another
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    #[command(flatten)]
    codegen: super::codegen::Options,
    /// The module, and then its own arguments
    #[arg(required = true, trailing_var_arg = true, value_names = ["MODULE", "ARG"], num_args = 1..)]
    command: Vec<String>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let path = Path::new(&options.command[0]);
    let engine = options.codegen.engine(Config::new())?;
    let mut store = Store::new(engine.wasmtime(), system(options, path)?);
    let module = super::compile(&engine, path, Module::from_binary)?;
    let Err(error) = start(options, &mut store, &module) else { return Ok(ExitCode::SUCCESS) };
    if let Some(&I32Exit(status)) = error.downcast_ref() {
        return Ok(ExitCode::from(status as u8));
    }
    crate::complain(&format!("{}: {error:#}", path.display()));
    Ok(if error.is::<Trap>() { ExitCode::from(TRAPPED) } else { ExitCode::FAILURE })
}

fn system(options: &Options, path: &Path) -> Result<WasiP1Ctx> {
    let mut builder = WasiCtxBuilder::new();
    builder.inherit_stdio().allow_blocking_current_thread(true);
    builder.arg(path.file_name().unwrap_or_default().to_string_lossy()).args(&options.command[1..]);
    for variable in &options.variables {
        match variable.split_once('=') {
            Some((name, value)) => _ = builder.env(name, value),
            None => std::env::var(variable).into_iter().for_each(|value| _ = builder.env(variable, value)),
        }
    }
    for folder in &options.folders {
        let (host, guest) = folder.split_once("::").unwrap_or((folder, folder));
        let opened = builder.preopened_dir(host, guest, FsPerms::ReadWrite);
        opened.map_err(anyhow::Error::from).with_context(|| format!("cannot open the folder {host}"))?;
    }
    Ok(builder.build_p1())
}

fn start(options: &Options, store: &mut Store<WasiP1Ctx>, module: &Module) -> wasmtime::Result<()> {
    let mut linker = Linker::new(module.engine());
    wasmtime_wasi::p1::add_to_linker_sync(&mut linker, |system| system)?;
    let instance = linker.instantiate(&mut *store, module)?;
    if let Some(initialize) = instance.get_func(&mut *store, "_initialize") {
        initialize.typed::<(), ()>(&*store)?.call(&mut *store, ())?;
    }
    let function = match &options.invoke {
        Some(name) => instance
            .get_func(&mut *store, name)
            .ok_or_else(|| wasmtime::format_err!("it exports no function `{name}`"))?,
        None => match ["", "_start"].into_iter().find_map(|name| instance.get_func(&mut *store, name)) {
            Some(function) => function,
            None => return Ok(()),
        },
    };
    let arguments =
        arguments(function, store, &options.command[1..]).map_err(wasmtime::Error::from_anyhow)?;
    let mut results = vec![Val::I32(0); function.ty(&*store).results().len()];
    function.call(store, &arguments, &mut results)?;
    crate::print(results.iter().map(|result| show(result) + "\n").collect::<String>())
        .map_err(wasmtime::Error::from_anyhow)
}

fn arguments(function: Func, store: &Store<WasiP1Ctx>, words: &[String]) -> Result<Vec<Val>> {
    let ty = function.ty(store);
    let (needed, given) = (ty.params().len(), words.len());
    ensure!(given >= needed, "the function takes {needed} arguments, and was given {given}");
    let parse = |(ty, word): (ValType, &String)| {
        parse(&ty, word).with_context(|| format!("cannot pass `{word}` as {ty}"))
    };
    ty.params().zip(words).map(parse).collect()
}

/// An integer may be signed or unsigned, and decimal or hexadecimal.
fn parse(ty: &ValType, word: &str) -> Result<Val> {
    let integer = |bits: u32| {
        let number = match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
            Some(digits) => i128::from_str_radix(digits, 16)?,
            None => word.parse()?,
        };
        ensure!((-1 << (bits - 1)..1 << bits).contains(&number), "it is out of range");
        Ok(number)
    };
    Ok(match ty {
        ValType::I32 => Val::I32(integer(32)? as i32),
        ValType::I64 => Val::I64(integer(64)? as i64),
        ValType::F32 => word.parse::<f32>()?.into(),
        ValType::F64 => word.parse::<f64>()?.into(),
        _ => bail!("only numbers can be passed"),
    })
}

fn show(value: &Val) -> String {
    let reference = |name: &str, is_null: bool| format!("<{}{name}ref>", if is_null { "null " } else { "" });
    match value {
        Val::I32(number) => number.to_string(),
        Val::I64(number) => number.to_string(),
        Val::F32(bits) => f32::from_bits(*bits).to_string(),
        Val::F64(bits) => f64::from_bits(*bits).to_string(),
        Val::V128(bits) => bits.as_u128().to_string(),
        Val::FuncRef(target) => reference("func", target.is_none()),
        Val::ExternRef(target) => reference("extern", target.is_none()),
        Val::AnyRef(target) => reference("any", target.is_none()),
        Val::ExnRef(target) => reference("exn", target.is_none()),
        Val::ContRef(target) => reference("cont", target.is_none()),
    }
}

//! `eyot compile`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use eyot::target_lexicon::BinaryFormat;
use eyot::{SourceLine, internals};
use eyot_harness::clif::{Choice, ClifFile};
use eyot_harness::unit::{Unit, symbol_of};
use eyot_harness::{assembly, object, text};

use crate::output::Output;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Emit {
    /// An object file
    Obj,
    /// An assembly listing
    Asm,
    /// Legalized CLIF
    Clif,
}

pub fn compile(
    path: &Path,
    mut choice: Choice,
    kernels: &[String],
    emit: Option<Emit>,
    has_lines: bool,
    output: Option<&Path>,
) -> Result<()> {
    let emit = emit.unwrap_or(if output.is_some() { Emit::Obj } else { Emit::Asm });
    ensure!(!has_lines || emit == Emit::Obj, "-g writes line tables only into an object: add -o FILE");
    let file = ClifFile::read(path)?;
    let output = Output::new(output, path)?;
    let mut targets = file.targets(&choice);
    let count = targets.len();
    let mut target = targets.swap_remove(0)?;
    if emit == Emit::Obj && !object::is_ptx(&target.target) {
        output.check_takes_binary("an object")?;
    }
    if count > 1 {
        let (path, name) = (path.display(), &target.name);
        crate::complain(&format!(
            "{path}: compiling for `{name}`, the first of {count} targets; --target chooses another"
        ));
    }
    // Default to PIC, except on Windows, whose loader relocates code, and for Wasm, which is seldom linked dynamically.
    if emit != Emit::Clif
        && !matches!(target.target.triple().binary_format, BinaryFormat::Coff | BinaryFormat::Wasm)
    {
        choice.defaults.push("is_pic".to_owned());
        target = file.targets(&choice).swap_remove(0)?;
    }

    let mut file = file.for_target(&target.target)?;
    if has_lines {
        file.to_mut().locate_instructions();
    }
    let kernels: Vec<String> = kernels.iter().map(|name| name.trim_start_matches('%').to_owned()).collect();
    for name in &kernels {
        let is_defined = file.functions.iter().any(|function| symbol_of(&function.name) == *name);
        ensure!(is_defined, "{}: --kernel names %{name}, which the file does not define", path.display());
    }
    let units = |listing| {
        text::all_or_errors(
            &file,
            Unit::compile_with_kernels(&target.target, &file.functions, listing, &kernels),
        )
    };
    // CLIF cannot mark a kernel, but a function that is not a valid kernel must still be an error.
    if emit == Emit::Clif && !kernels.is_empty() {
        object::write(&target.target, &units(false)?).with_context(|| path.display().to_string())?;
    }
    let contents = match emit {
        Emit::Obj => {
            let mut units = units(false)?;
            if has_lines {
                add_lines(&mut units, &file).with_context(|| path.display().to_string())?;
            }
            object::write(&target.target, &units).with_context(|| path.display().to_string())?
        }
        Emit::Asm => assembly::write(&target.target, &units(true)?)
            .with_context(|| path.display().to_string())?
            .into_bytes(),
        Emit::Clif => text::legalized_clif(&file, &target.target)?.into_bytes(),
    };
    output.write(&contents)
}

/// Gives each unit a line table, from source locations that are lines of `file`.
fn add_lines(units: &mut [Unit], file: &ClifFile) -> Result<()> {
    let path: Arc<str> = std::path::absolute(file.path())?.to_string_lossy().into();
    for (unit, source) in units.iter_mut().zip(&file.sources) {
        unit.definition.lines = internals::lines(&unit.code, |location| {
            let line = if location.is_default() { source.first_line as u32 } else { location.bits() };
            Some(SourceLine { file: path.clone(), line, column: 0 })
        })?;
    }
    Ok(())
}

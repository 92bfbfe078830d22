//! `.clif` files: Cranelift's text format, with its `test`, `set` and `target` lines and its run lines.

mod dynamic;
mod header;
mod print;
mod run_line;
mod screen;
mod tokens;
pub mod value;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use cranelift_codegen::entity::packed_option::ReservedValue;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, Inst, Signature, SourceLoc};
use cranelift_codegen::isa::CallConv;
use cranelift_reader::{ParseOptions, SourceMap};
pub use dynamic::takes;
use eyot::Target;
use eyot::internals::dynamic::fixed_signature;
use eyot::internals::vector_scale;
use header::Fault;
pub use header::{Choice, Line, NamedTarget};
pub use print::function_text;
pub use run_line::{Expectation, RunLine};

use crate::unit::symbol_of;

/// A parsed file.
#[derive(Clone)]
pub struct ClifFile {
    path: PathBuf,
    text: String,
    call_conv: CallConv,
    /// The scale at which run lines spell dynamic vectors.
    vector_scale: u32,
    header: header::Header,
    /// The functions, in the file's order.
    pub functions: Vec<Function>,
    /// Where each function is in the text.
    pub sources: Vec<Source>,
}

/// A function's position and comments in the text.
#[derive(Clone)]
pub struct Source {
    /// The line of `function`.
    pub first_line: usize,
    /// The line of the closing brace.
    pub last_line: usize,
    /// The comments from `first_line` up to the next function, each from its `;`.
    pub comments: Vec<Line>,
    map: std::sync::Arc<SourceMap>,
}

impl ClifFile {
    /// Reads and parses a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(path, &if text.contains('\n') { text } else { text.replace('\r', "\n") })
    }

    /// Parses `text`, which messages will call `path`. A function that names no calling convention has `system_v`.
    pub fn parse(path: impl AsRef<Path>, text: &str) -> Result<Self> {
        Self::parse_with(path.as_ref(), text, CallConv::SystemV)
    }

    /// The file with `target`'s C convention on every signature that names no calling convention, and with its
    /// scale for the run lines.
    pub fn for_target(&self, target: &Target) -> Result<Cow<'_, Self>> {
        let mut file = match target.default_call_conv() {
            same if same == self.call_conv => Cow::Borrowed(self),
            other => Cow::Owned(Self::parse_with(&self.path, &self.text, other)?),
        };
        if file.vector_scale != vector_scale(target) {
            file.to_mut().vector_scale = vector_scale(target);
        }
        Ok(file)
    }

    fn parse_with(path: &Path, text: &str, call_conv: CallConv) -> Result<Self> {
        let (header, functions, sources) = parse_parts(text.trim_start_matches('\u{feff}'), call_conv)
            .map_err(|(line, message)| anyhow!("{}:{line}: {message}", path.display()))?;
        if functions.is_empty() {
            bail!("{}: the file has no function", path.display());
        }
        Ok(Self {
            path: path.to_owned(),
            text: text.to_owned(),
            call_conv,
            vector_scale: 1,
            header,
            functions,
            sources,
        })
    }

    /// Gives each instruction its line in the file as its source location, in place of any that it has.
    pub fn locate_instructions(&mut self) {
        for (function, source) in self.functions.iter_mut().zip(&self.sources) {
            function.collect_debug_info();
            let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
            for inst in insts.collect::<Vec<_>>() {
                let line = source.map.location(inst.into()).map_or(source.first_line, |own| own.line_number);
                function.set_srcloc(inst, SourceLoc::new(line as u32));
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The text, exactly as it was read.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The arguments of each `test` line.
    pub fn tests(&self) -> &[Line] {
        &self.header.tests
    }

    /// The comments above the first function.
    pub fn preamble(&self) -> &[Line] {
        &self.header.comments
    }

    /// The targets to use: those that the file names, unless `choice` replaces them, or else the host.
    pub fn targets(&self, choice: &Choice) -> Vec<Result<NamedTarget>> {
        self.header.targets(choice, &self.path)
    }

    /// The signature of function `index`, with the fixed vectors that its run lines spell. If the scale gives one too many
    /// lanes, the function does not compile, and this is its signature at scale 1.
    pub fn run_signature(&self, index: usize) -> Signature {
        let at = |scale| fixed_signature(&self.functions[index].signature, scale);
        at(self.vector_scale).or_else(|_| at(1)).expect("a base is a vector")
    }

    /// The run lines under function `index`, each with its line.
    pub fn run_lines(&self, index: usize) -> impl Iterator<Item = (&Line, Result<RunLine, String>)> {
        let signature = self.run_signature(index);
        let comments = self.sources[index].comments.iter();
        comments.filter_map(move |comment| Some((comment, RunLine::parse(&comment.text, &signature)?)))
    }

    /// Prefixes `message` with the file's name and `line`.
    pub fn at_line(&self, line: usize, message: impl Display) -> String {
        format!("{}:{line}: {message}", self.path.display())
    }

    /// Prefixes `message` with the location of `entity` in function `index`. If that is an instruction, quotes it too.
    pub fn at_entity(&self, index: usize, entity: Option<AnyEntity>, message: impl Display) -> String {
        let (name, source) = (&self.functions[index].name, &self.sources[index]);
        let Some(location) = entity.and_then(|entity| source.map.location(entity)) else {
            return self.at_line(source.first_line, format_args!("in {name}: {message}"));
        };
        let line = location.line_number;
        let place = match entity {
            Some(AnyEntity::Inst(_)) => {
                let text = self.text.lines().nth(line - 1).and_then(|text| text.split(';').next());
                let words: Vec<_> = text.unwrap_or_default().split_whitespace().take(24).collect();
                format!("`{}`", words.join(" "))
            }
            _ => entity.map(|entity| entity.to_string()).unwrap_or_default(),
        };
        self.at_line(line, format_args!("in {name}, at {place}: {message}"))
    }
}

fn parse_parts(
    text: &str,
    call_conv: CallConv,
) -> Result<(header::Header, Vec<Function>, Vec<Source>), Fault> {
    let (mut header, body) = header::Header::split(text)?;
    let screened = screen::screen(&body)?;
    let options = ParseOptions { default_calling_convention: call_conv, ..ParseOptions::default() };
    let parsed = cranelift_reader::parse_test(&screened.text, options)
        .map_err(|error| (error.location.line_number, error.message))?;

    let (mut functions, mut sources) = (Vec::new(), Vec::<Source>::new());
    let mut first_lines = HashMap::new();
    let ends = screened.closing_lines.into_iter().zip(screened.erased);
    for ((mut function, details), (last_line, erased)) in parsed.functions.into_iter().zip(ends) {
        let first_line = details.location.line_number;
        let symbol = symbol_of(&function.name);
        if symbol.is_empty() {
            return Err((first_line, "the function has no name".to_owned()));
        }
        if let Some(earlier) = first_lines.insert(symbol, first_line) {
            return Err((first_line, format!("{} is defined twice, first on line {earlier}", function.name)));
        }
        fill_callee_gaps(&mut function);
        if let Some(erased) = erased {
            let line =
                |inst: Inst| details.map.location(inst.into()).map_or(first_line, |own| own.line_number);
            erased.restore(&mut function).map_err(|(inst, message)| (line(inst), message))?;
        }
        functions.push(function);
        sources.push(Source { first_line, last_line, comments: Vec::new(), map: details.map.into() });
    }
    for comment in screened.comments {
        match sources.partition_point(|source| source.first_line <= comment.number).checked_sub(1) {
            Some(index) => sources[index].comments.push(comment),
            None if RunLine::is_one(&comment.text) => {
                return Err((comment.number, "a run line must follow the function that it calls".to_owned()));
            }
            None => header.comments.push(comment),
        }
    }
    Ok((header, functions, sources))
}

/// Gives a signature to the placeholder callees that the reader creates where the text skips a `fn` number.
fn fill_callee_gaps(function: &mut Function) {
    let dfg = &mut function.dfg;
    let mut filler = None;
    for callee in dfg.ext_funcs.values_mut().filter(|callee| callee.signature.is_reserved_value()) {
        callee.signature =
            *filler.get_or_insert_with(|| dfg.signatures.push(Signature::new(CallConv::SystemV)));
    }
}

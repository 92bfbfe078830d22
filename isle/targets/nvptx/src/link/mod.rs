//! Joins functions and data into the text of a module.

mod data;
mod lines;

use std::fmt::Write;

use cranelift_codegen::ir::Signature;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::code::RelocationKind;
use eyot_machine::definition::{Definition, Kind, Referent, Visibility};
use eyot_machine::gpu::{SHARED_ARRAY, TRAP_POINTER};
use indexmap::IndexMap;

use crate::abi;
use crate::names::{identifier_len, spelled};

/// The kind of a symbol, which PTX requires to be declared before any use.
#[derive(PartialEq, Eq)]
enum Shape {
    /// The declaration's text before and after the function's name.
    Function((String, String)),
    Data,
}

impl Shape {
    fn of(signature: &Signature, is_kernel: bool) -> Self {
        Self::Function(abi::header(signature, is_kernel))
    }
}

/// The directives that start a module for this `sm_` version. They ask for as old a PTX version, and so
/// driver, as possible.
pub(crate) fn preamble(version: u32) -> String {
    let isa = match version {
        ..=80 => "7.0",
        81..=89 => "7.8",
        90 => "8.0",
        _ => "8.7",
    };
    format!(".version {isa}\n.target sm_{version}\n.address_size 64\n")
}

/// Writes a module of these definitions. Any other symbol that they refer to is declared `.extern`.
pub fn write(definitions: &[Definition], features: &[&str]) -> Result<Vec<u8>> {
    let mut text = preamble(crate::version(features.iter().copied())) + "\n";
    for (name, (shape, definition)) in symbols(definitions)? {
        let (linkage, spelling) = (definition.map_or(".extern ", linkage), spelled(name));
        _ = match (shape, definition) {
            (_, Some(Definition { is_kernel: true, .. })) | (Shape::Data, Some(_)) => continue,
            (Shape::Function((before, after)), _) => writeln!(text, "{linkage}{before}{spelling}{after};"),
            _ if name == TRAP_POINTER => writeln!(text, ".weak .global .align 8 .u64 {spelling};"),
            _ if name == SHARED_ARRAY => writeln!(text, ".extern .shared .align 16 .b8 {spelling}[];"),
            _ => writeln!(text, "{linkage}.global .b8 {spelling}[];"),
        };
    }
    data::write(definitions, &mut text)?;
    let files = lines::declare_files(definitions, &mut text);

    let mut bytes = text.into_bytes();
    for function in definitions.iter().filter(|definition| definition.data().is_none()) {
        // Each edit has the range of the text that it replaces.
        let mut edits: Vec<_> =
            lines::directives(function, &files).map(|(at, directive)| (at..at, directive)).collect();
        for reference in &function.references {
            if reference.kind != RelocationKind::Ptx {
                return Err(refusal(&function.name, format!("PTX has no relocation {:?}", reference.kind)));
            }
            let (start, name) =
                (reference.offset as usize, reference.referent.name().unwrap_or(&function.name));
            edits.push((start..start + identifier_len(&function.bytes[start..]), spelled(name)));
        }
        edits.sort_by_key(|edit| edit.0.start);
        bytes.extend(format!("\n{}", linkage(function)).bytes());
        let mut copied = 0;
        for (range, new) in edits {
            bytes.extend(&function.bytes[copied..range.start]);
            bytes.extend(new.bytes());
            copied = range.end;
        }
        bytes.extend(&function.bytes[copied..]);
    }
    Ok(bytes)
}

fn linkage(definition: &Definition) -> &'static str {
    match definition.visibility {
        Visibility::Local => "",
        Visibility::Hidden | Visibility::Exported => ".visible ",
        Visibility::Weak => ".weak ",
    }
}

/// Every symbol that is defined or used. All uses of a symbol must agree on its kind and signature.
fn symbols(definitions: &[Definition]) -> Result<IndexMap<&str, (Shape, Option<&Definition>)>> {
    let mut symbols = IndexMap::new();
    for definition in definitions {
        let shape = match &definition.kind {
            Kind::Function { signature, .. } => Shape::of(signature, definition.is_kernel),
            Kind::Data(_) => Shape::Data,
        };
        symbols.insert(definition.name.as_str(), (shape, Some(definition)));
    }
    for Definition { name: user, references, .. } in definitions {
        for reference in references {
            let (name, shape) = match (&reference.referent, &reference.signature) {
                (Referent::Function(name), Some(signature)) => (name, Shape::of(signature, false)),
                (Referent::Data(name), _) => (name, Shape::Data),
                (Referent::Offset(0), _) if reference.kind == RelocationKind::Ptx => continue,
                (other, _) => {
                    let name = other.name().map_or("an offset in code".to_owned(), |name| format!("%{name}"));
                    return Err(refusal(
                        user,
                        format!("PTX takes the address of {name} only as a declared function or data"),
                    ));
                }
            };
            let problem = match (symbols.get(name.as_str()), &shape) {
                (None, Shape::Function(_)) if name == TRAP_POINTER || name == SHARED_ARRAY => {
                    "is data, and is used as a function"
                }
                (None, _) => {
                    symbols.insert(name, (shape, None));
                    continue;
                }
                (Some((known, _)), _) if *known == shape => continue,
                (Some((Shape::Data, _)), _) => "is data, and is used as a function",
                (_, Shape::Data) => "is a function, and is used as data",
                _ => "has two signatures, and a PTX function has one",
            };
            return Err(refusal(user, format!("%{name} {problem}")));
        }
    }
    Ok(symbols)
}

fn refusal(place: &str, problem: String) -> Error {
    Error::new(ErrorKind::Unsupported, format!("in %{place}: {problem}"))
}

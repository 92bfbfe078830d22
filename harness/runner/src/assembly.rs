//! Compiled functions as one file of assembly.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use anyhow::Result;
use eyot::internals::{Assembly, description, join_waves};
use eyot::{ATOMIC_LOCK_SYMBOL, CompiledFunction, Engine, Target};
use eyot_link::Linking;
use eyot_machine::definition::{Definition, Reference, Visibility};
use eyot_machine::listing::{pointer_name, quoted, symbol_text};
use target_lexicon::BinaryFormat;

use crate::object;
use crate::unit::Unit;

/// Joins the listings of `units`, which must have been compiled with listings on. The native engine's text is valid
/// input for an assembler.
pub fn write(target: &Target, units: &[Unit]) -> Result<String> {
    let (directives, trailer) = match description(target).assembly {
        Assembly::Gnu { directives, trailer } => (directives, trailer),
        Assembly::Output => return Ok(String::from_utf8(object::write(target, units)?)?),
        Assembly::Wat => return wasmprinter::print_bytes(object::write(target, units)?),
    };
    if target.engine() == Engine::Stock {
        let function = |unit: &Unit| format!("{}:\n{}", unit.symbol, unit.code.listing().unwrap_or_default());
        return Ok(Vec::from_iter(units.iter().map(function)).join("\n"));
    }
    let (format, linking) = (target.triple().binary_format, description(target).linking());
    let features = Vec::from_iter(target.features());
    let mut text: String = directives(&features).iter().map(|line| format!("    {line}\n")).collect();
    if !matches!(format, BinaryFormat::Macho | BinaryFormat::Coff) {
        write_notes(&mut text, linking.and_then(|linking| (linking.gnu_property)(&features)))?;
    }
    text += "    .text\n";
    let mut definitions = Vec::from_iter(units.iter().map(|unit| unit.definition.clone()));
    let revised: HashMap<_, _> = join_waves(target, &mut definitions)?.into_iter().collect();
    for (index, definition) in definitions.iter().enumerate() {
        write_function(
            &mut text,
            format,
            definition,
            revised.get(&index).unwrap_or_else(|| &units[index].code),
        )?;
    }
    text += &trailer(&definitions)?;
    let references = || definitions.iter().flat_map(|definition| &definition.references);
    if references().any(|reference| reference.referent.name() == Some(ATOMIC_LOCK_SYMBOL)) {
        let lock = ATOMIC_LOCK_SYMBOL;
        writeln!(text, "\n    .bss\n    .weak {lock}\n    .balign 4\n{lock}:\n    .zero 4")?;
    }
    if let Some(linking) = linking.filter(|_| format == BinaryFormat::Coff) {
        write_pointers(&mut text, linking, references())?;
    }
    Ok(text)
}

fn write_notes(text: &mut String, property: Option<(u32, u32)>) -> std::fmt::Result {
    if let Some((kind, value)) = property {
        writeln!(text, "    .section .note.gnu.property, \"a\", %note\n    .balign 8")?;
        writeln!(text, "    .long 4, 16, 5\n    .asciz \"GNU\"\n    .long {kind:#x}, 4, {value}, 0")?;
    }
    writeln!(text, "    .section .note.GNU-stack, \"\", %progbits")
}

fn write_function(
    text: &mut String,
    format: BinaryFormat,
    definition: &Definition,
    code: &CompiledFunction,
) -> std::fmt::Result {
    let name = symbol_text(format, &definition.name);
    let (kind, size) = match format {
        BinaryFormat::Macho => Default::default(),
        BinaryFormat::Coff => {
            (format!("    .def {name}\n    .scl 2\n    .type 32\n    .endef\n"), String::new())
        }
        _ => (format!("    .type {name}, %function\n"), format!("    .size {name}, . - {name}\n")),
    };
    let (alignment, listing) = (code.alignment(), code.listing().unwrap_or_default());
    let export = if definition.visibility == Visibility::Local {
        String::new()
    } else {
        format!("    .globl {name}\n")
    };
    write!(text, "\n{export}{kind}    .balign {alignment}\n{name}:\n{listing}{size}")
}

/// The pointers that stand in for GOT entries on COFF.
fn write_pointers<'a>(
    text: &mut String,
    linking: &Linking,
    references: impl Iterator<Item = &'a Reference>,
) -> std::fmt::Result {
    let indirect = references.filter(|it| (linking.relocation)(it.kind).is_some_and(|row| row.uses_got()));
    let names = BTreeSet::from_iter(indirect.filter_map(|reference| reference.referent.name()));
    if !names.is_empty() {
        writeln!(text, "\n    .section .rdata, \"dr\"\n    .balign 8")?;
    }
    names
        .into_iter()
        .try_for_each(|name| writeln!(text, "{}:\n    .quad {}", quoted(&pointer_name(name)), quoted(name)))
}

//! Data as `.global` variables.

use std::collections::HashMap;
use std::fmt::Write;

use eyot_ir::Result;
use eyot_ir::working::from_bytes;
use eyot_machine::definition::{Definition, Reference, Referent};

use super::{linkage, refusal};
use crate::names::spelled;

const PER_LINE: usize = 16;

/// Writes the variables in dependency order, since PTX has no forward declaration for a variable that it defines.
pub fn write(definitions: &[Definition], text: &mut String) -> Result<()> {
    let data = || definitions.iter().filter(|definition| definition.data().is_some());
    let named: HashMap<&str, &Definition> = data().map(|datum| (datum.name.as_str(), datum)).collect();
    let mut is_written: HashMap<&str, bool> = HashMap::new();
    // A depth-first search. Each entry's flag says whether its dependencies have been written.
    let mut pending: Vec<(&Definition, bool)> = data().rev().map(|datum| (datum, false)).collect();
    while let Some((datum @ Definition { name, references, .. }, is_ready)) = pending.pop() {
        if is_ready {
            variable(datum, text)?;
            is_written.insert(name, true);
        } else if !is_written.contains_key(name.as_str()) {
            is_written.insert(name, false);
            pending.push((datum, true));
            for &other in references.iter().filter_map(|reference| named.get(reference.referent.name()?)) {
                if is_written.get(other.name.as_str()) == Some(&false) {
                    let problem =
                        format!("the address of %{} closes a circle, which PTX data cannot hold", other.name);
                    return Err(refusal(name, problem));
                }
                pending.push((other, false));
            }
        }
    }
    Ok(())
}

fn variable(datum: &Definition, text: &mut String) -> Result<()> {
    // PTX can initialize only a whole 64-bit element with an address.
    let unit = if datum.references.is_empty() { 1 } else { 8 };
    let addresses =
        datum.references.iter().map(|reference| Ok((reference.offset as usize / 8, address(reference)?)));
    let addresses: HashMap<usize, String> =
        addresses.collect::<Result<_, String>>().map_err(|problem| refusal(&datum.name, problem))?;
    let (alignment, count) = (datum.alignment.max(unit), datum.size.div_ceil(unit).max(1));
    let (linkage, name) = (linkage(datum), spelled(&datum.name));
    _ = write!(text, "{linkage}.global .align {alignment} .u{} {name}[{count}]", 8 * unit);
    for (index, bytes) in datum.bytes.chunks(unit as usize).enumerate() {
        *text += if index == 0 { " = {" } else { "," };
        *text += if index % PER_LINE == 0 { "\n    " } else { " " };
        _ = match addresses.get(&index) {
            Some(address) => text.write_str(address),
            None => write!(text, "{}", from_bytes(bytes)),
        };
    }
    *text += if datum.bytes.is_empty() { ";\n" } else { "\n};\n" };
    Ok(())
}

fn address(&Reference { offset, ref referent, addend, .. }: &Reference) -> Result<String, String> {
    let name = referent.name().unwrap_or_default();
    match referent {
        _ if offset % 8 != 0 => {
            Err(format!("the address at offset {offset} is not aligned to 8 bytes, as PTX needs"))
        }
        Referent::Function(_) => Ok(spelled(name)),
        _ if addend == 0 => Ok(format!("generic({})", spelled(name))),
        _ => Ok(format!("generic({})+{addend}", spelled(name))),
    }
}

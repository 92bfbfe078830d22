//! Links compiled functions into one block of memory: the code first, then the data from the next page boundary.

use std::collections::HashSet;

use anyhow::Result;
use eyot::Trap;
use eyot_link::{Linking, Part};
use eyot_machine::definition::{Definition, Referent, Visibility};
use eyot_machine::gpu::{SHARED_ARRAY, TRAP_POINTER};

use super::memory::PAGE;

/// The size of the zeroed memory that each data symbol gets, since CLIF cannot define data.
pub(super) const DATA_SYMBOL_BYTES: u64 = 4096;

/// Appends a zeroed definition for each undefined data symbol that `functions` use.
pub(super) fn with_data(linking: Option<&Linking>, mut functions: Vec<Definition>) -> Vec<Definition> {
    let mut defined: HashSet<&str> = functions.iter().map(|function| function.name.as_str()).collect();
    let used = functions.iter().flat_map(|function| &function.references).filter_map(|reference| {
        match &reference.referent {
            Referent::Data(name) | Referent::ThreadLocal(name)
                if !eyot_wasm::is_supplied(reference)
                    && !linking.is_some_and(|linking| linking.is_got_base(name))
                    && ![TRAP_POINTER, SHARED_ARRAY].contains(&name.as_str()) =>
            {
                Some(name.as_str())
            }
            _ => None,
        }
    });
    let missing = used.filter(|name| defined.insert(name));
    let data: Vec<_> =
        missing.map(|name| Definition::zeros(name, Visibility::Local, DATA_SYMBOL_BYTES, 64)).collect();
    functions.extend(data);
    functions
}

/// The positions of the code and data, as offsets from a page-aligned base.
pub(super) struct Layout {
    parts: eyot_link::Layout,
    starts: [u64; 4],
    /// The traps of each function.
    traps: Vec<Vec<Trap>>,
    pub code_bytes: usize,
    pub total_bytes: usize,
}

/// A layout that has been linked at a base address.
pub(super) struct Image {
    pub base: u64,
    pub starts: Vec<u64>,
}

impl Image {
    pub fn address_of(&self, function: usize) -> u64 {
        self.base + self.starts[function]
    }
}

impl Layout {
    /// If two functions have the same name, references resolve to the first.
    pub fn new(
        linking: &'static Linking,
        functions: impl IntoIterator<Item = (Definition, Vec<Trap>)>,
        is_big_endian: bool,
    ) -> Self {
        let (functions, traps) = functions.into_iter().unzip();
        let parts = eyot_link::Layout::new(linking, with_data(Some(linking), functions), is_big_endian);
        let code_bytes = parts.extents()[Part::Code as usize].bytes.next_multiple_of(PAGE as u64);
        let (mut starts, mut end) = ([0; 4], code_bytes);
        for (start, extent) in starts.iter_mut().zip(parts.extents()).skip(1) {
            *start = end.next_multiple_of(extent.alignment);
            end = *start + extent.bytes;
        }
        Self { parts, starts, traps, code_bytes: code_bytes as usize, total_bytes: end as usize }
    }

    /// The name and traps of the function that holds the byte at `offset`, and the byte's offset in it.
    pub fn function_at(&self, offset: u64) -> Option<(&str, &[Trap], u32)> {
        self.parts.placed().zip(&self.traps).find_map(|((function, _, start), traps)| {
            let within = offset.checked_sub(start).filter(|&within| within < function.size)?;
            Some((function.name.as_str(), traps.as_slice(), within as u32))
        })
    }

    /// Writes the linked code and data into `memory`, which must be zeroed. The code will see it at address `base`.
    pub fn link(&self, memory: &mut [u8], base: u64) -> Result<Image> {
        let parts = self.parts.link(self.starts.map(|start| base + start), &|_| None)?;
        for (bytes, start) in parts.iter().zip(self.starts) {
            memory[start as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(Image {
            base,
            starts: self.parts.placed().take(self.traps.len()).map(|(.., start)| start).collect(),
        })
    }
}

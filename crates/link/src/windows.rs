//! Windows's function tables, for objects and for code in memory.

use std::collections::HashMap;

use eyot_ir::Result;
use eyot_machine::definition::Definition;
use eyot_machine::unwind::{Steps, WindowsUnwind};

/// How a machine's unwind tables look on Windows.
pub struct WindowsTables {
    /// Encodes the unwind steps of a function, given its code.
    pub encode: fn(&Steps, &[u8]) -> Result<Vec<WindowsUnwind>>,
    /// Whether an entry of the function table has the end of its code, after the start.
    pub has_end_address: bool,
    /// The bits of the unwind data's first word that say that a handler follows the data.
    pub handler_bits: u32,
}

/// The contents of `.pdata` and `.xdata`.
#[derive(Default)]
pub struct FunctionTable {
    pub entries: u32,
    pub words: Vec<TableWord>,
    pub data: Vec<u8>,
}

/// A 32-bit field of the function table: an address in the code or in the unwind data.
pub struct TableWord {
    pub is_in_code: bool,
    pub offset: u64,
}

impl WindowsTables {
    /// The table of `functions`, which are sorted by their offsets in the code.
    pub(crate) fn function_table<'a>(
        &self,
        functions: impl Iterator<Item = (&'a Definition, u64)>,
    ) -> FunctionTable {
        let (mut entries, mut words, mut data) = (0, Vec::new(), Vec::new());
        let mut shared = HashMap::new();
        for (function, start) in functions {
            for entry in function.windows_unwind() {
                let bounds =
                    [entry.code.start].into_iter().chain(self.has_end_address.then_some(entry.code.end));
                words.extend(
                    bounds.map(|bound| TableWord { is_in_code: true, offset: start + u64::from(bound) }),
                );
                let offset = *shared.entry(&entry.data).or_insert_with(|| {
                    data.extend(&entry.data);
                    (data.len() - entry.data.len()) as u64
                });
                words.push(TableWord { is_in_code: false, offset });
                entries += 1;
            }
        }
        FunctionTable { entries, words, data }
    }
}

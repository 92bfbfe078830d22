//! Line tables, as the directives `.file` and `.loc`.

use std::fmt::Write;

use eyot_machine::definition::{Definition, SourceLine};
use indexmap::IndexSet;

/// Declares each source file, and returns them in the order of their numbers, which start at 1.
pub(super) fn declare_files<'a>(definitions: &'a [Definition], text: &mut String) -> IndexSet<&'a str> {
    let rows = definitions.iter().flat_map(|function| &function.lines);
    let files: IndexSet<_> = rows.map(|(_, position)| &*position.file).collect();
    for (file, number) in files.iter().zip(1..) {
        // PTX is ASCII, so other bytes have octal escapes, as in LLVM's output.
        let escaped = file.bytes().map(|byte| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        });
        _ = writeln!(text, ".file {number} \"{}\"", escaped.collect::<String>());
    }
    files
}

/// The directives to insert into a function's text, with their offsets. The first row is for its header, which takes none.
pub(super) fn directives(
    function: &Definition,
    files: &IndexSet<&str>,
) -> impl Iterator<Item = (usize, String)> {
    function.lines.iter().skip(1).map(|(offset, SourceLine { file, line, column })| {
        let number = 1 + files.get_index_of(&**file).expect("every file is declared");
        (*offset as usize, format!("    .loc {number} {line} {column}\n"))
    })
}

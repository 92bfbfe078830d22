//! Reads a Wasm function's CLIF, exactly as Cranelift prints it, in one pass.
//!
//! `cranelift-reader` accepts any spacing and keeps a source map, and takes about half as long as compiling does. This
//! reader knows only what Wasmtime's translator builds. It numbers values densely, resolves their aliases, and merges a
//! block's repeated constants.

mod body;
mod preamble;
mod text;

use cranelift_codegen::ir::Function;

use self::text::Text;
use crate::{Error, ErrorKind, Result};

/// Replaces `function`, whose allocations it reuses, with the one in `clif`.
pub(crate) fn read(clif: &str, function: &mut Function) -> Result<()> {
    function.clear();
    // `Function::clear` leaves these.
    function.dfg.exception_tables.clear();
    let mut text = Text::new(clif);
    preamble::read(&mut text, function).and_then(|()| body::read(&mut text, function)).ok_or_else(|| {
        let (number, line) = text.line();
        Error::new(ErrorKind::Unsupported, format!("cannot read line {number} of its CLIF: `{line}`"))
    })
}

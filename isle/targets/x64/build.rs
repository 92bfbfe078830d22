use eyot_isle_build::{Dialect, Result, Rules, compile_legality};

fn main() -> Result<()> {
    if !cfg!(feature = "native") {
        return Ok(());
    }
    compile_legality(&[])?;
    Rules::new(Dialect::Select)?
        .instructions(&["operands", "integer", "vector"])?
        .wide_operations()
        .dot_products()
        .compile_selection()
}

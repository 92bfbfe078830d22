use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    if !cfg!(feature = "native") {
        return Ok(());
    }
    Rules::new(Dialect::Legality)?.path("rules/legality.isle")?.compile("legality.rs")?;
    let tables = ["instructions/operands.table", "instructions/integer.table", "instructions/vector.table"];
    Rules::new(Dialect::Select)?
        .instructions(&tables, "table.rs")?
        .wide_operations()
        .path("rules/select")?
        .compile("select.rs")
}

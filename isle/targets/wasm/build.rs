use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    Rules::new(Dialect::Legality)?.path("rules/legality.isle")?.compile("legality.rs")?;
    let tables = [
        "instructions/operands.table",
        "instructions/control.table",
        "instructions/memory.table",
        "instructions/arithmetic.table",
        "instructions/conversion.table",
    ];
    Rules::new(Dialect::Select)?.tables(&tables, "table.rs")?.path("rules/select")?.compile("select.rs")
}

use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    Rules::new(Dialect::Legality)?.path("rules/legality.isle")?.compile("legality.rs")?;
    let tables = [
        "instructions/operands.table",
        "instructions/integer.table",
        "instructions/float.table",
        "instructions/memory.table",
        "instructions/control.table",
    ];
    Rules::new(Dialect::Select)?.gpu().tables(&tables, "table.rs")?.path("rules/select")?.compile("select.rs")
}

use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    Rules::new(Dialect::Legality)?.path("rules/legality.isle")?.compile("legality.rs")?;
    let tables = [
        "instructions/operands.table",
        "instructions/scalar.table",
        "instructions/integer.table",
        "instructions/float.table",
        "instructions/memory.table",
    ];
    let select = Rules::new(Dialect::Select)?.kit().gpu().tables(&tables, "table.rs")?;
    select.path("rules/select")?.compile("select.rs")
}

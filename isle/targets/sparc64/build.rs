use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    let legality = Rules::new(Dialect::Legality)?.shared_paths("eyot-risc", &["rules/legality.isle"])?;
    legality.path("rules/legality.isle")?.compile("legality.rs")?;
    let tables = ["instructions/operands.table", "instructions/integer.table", "instructions/float.table"];
    let select = Rules::new(Dialect::Select)?.instructions(&tables, "table.rs")?;
    select
        .shared_paths("eyot-risc", &["rules/common", "rules/reversed.isle"])?
        .path("rules/select")?
        .compile("select.rs")
}

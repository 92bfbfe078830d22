use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    let with = |rules: Rules, path| rules.shared_path("eyot-neon", path)?.path(path);
    with(Rules::new(Dialect::Legality)?, "rules/legality.isle")?.compile("legality.rs")?;
    let tables = ["instructions/operands.table", "instructions/integer.table", "instructions/vector.table"];
    with(Rules::new(Dialect::Select)?.instructions(&tables, "table.rs")?, "rules/select")?
        .compile("select.rs")
}

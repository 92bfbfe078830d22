use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    if !cfg!(feature = "native") {
        return Ok(());
    }
    let legality = Rules::new(Dialect::Legality)?.shared_paths("eyot-risc", &["rules/legality.isle"])?;
    let with = |rules: Rules, path| rules.shared_paths("eyot-neon", &[path])?.path(path);
    with(legality, "rules/legality.isle")?.compile("legality.rs")?;
    let tables = ["instructions/operands.table", "instructions/integer.table", "instructions/vector.table"];
    let select = Rules::new(Dialect::Select)?.instructions(&tables, "table.rs")?.wide_operations();
    with(select.shared_paths("eyot-risc", &["rules/common", "rules/simd"])?, "rules/select")?
        .compile("select.rs")
}

use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    let legality = Rules::new(Dialect::Legality)?.shared_paths("eyot-risc", &["rules/legality.isle"])?;
    legality.path("rules/legality.isle")?.compile("legality.rs")?;
    let tables = ["operands", "integer", "float", "vector"].map(|name| format!("instructions/{name}.table"));
    let select =
        Rules::new(Dialect::Select)?.instructions(&tables.each_ref().map(String::as_str), "table.rs")?;
    let shared = ["rules/common", "rules/simd", "rules/reversed.isle"];
    select.wide_operations().shared_paths("eyot-risc", &shared)?.path("rules/select")?.compile("select.rs")
}

use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    Rules::new(Dialect::Rewrite)?.path("rules")?.compile("rewrites.rs")?;
    Rules::new(Dialect::Legality)?
        .path("tables/minimal.isle")?
        .path("tables/sparse.isle")?
        .compile("minimal.rs")?;
    Rules::new(Dialect::Legality)?.path("tables/portable.isle")?.compile("portable.rs")
}

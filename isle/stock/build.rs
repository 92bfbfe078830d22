use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    Rules::new(Dialect::Legality)?.path("rules")?.compile("stock.rs")
}

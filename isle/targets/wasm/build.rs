use eyot_isle_build::{Dialect, Result, Rules, compile_legality};

fn main() -> Result<()> {
    compile_legality(&[])?;
    Rules::new(Dialect::Select)?
        .tables(&["operands", "control", "memory", "arithmetic", "conversion"])?
        .compile_selection()
}

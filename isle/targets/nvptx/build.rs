use eyot_isle_build::{Dialect, Result, Rules, compile_legality};

fn main() -> Result<()> {
    compile_legality(&[])?;
    Rules::new(Dialect::Select)?
        .gpu()
        .tables(&["operands", "integer", "float", "memory", "control"])?
        .compile_selection()
}

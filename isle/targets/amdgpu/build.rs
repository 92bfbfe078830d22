use eyot_isle_build::{Dialect, Result, Rules, compile_legality};

fn main() -> Result<()> {
    compile_legality(&[])?;
    Rules::new(Dialect::Select)?
        .kit()
        .gpu()
        .tables(&["operands", "scalar", "integer", "float", "memory"])?
        .compile_selection()
}

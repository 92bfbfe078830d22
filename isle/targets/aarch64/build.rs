use eyot_isle_build::{Dialect, Result, Rules, compile_legality};

fn main() -> Result<()> {
    if !cfg!(feature = "native") {
        return Ok(());
    }
    compile_legality(&["eyot-risc", "eyot-neon"])?;
    Rules::new(Dialect::Select)?
        .instructions(&["operands", "integer", "vector", "sve"])?
        .wide_operations()
        .dot_products()
        .shared_paths("eyot-risc", &["rules/common", "rules/simd", "rules/counters.isle"])?
        .shared_paths("eyot-neon", &["rules/select"])?
        .compile_selection()
}

use eyot_isle_build::{Dialect, Result, Rules, compile_legality};

fn main() -> Result<()> {
    compile_legality(&["eyot-risc"])?;
    Rules::new(Dialect::Select)?
        .instructions(&["operands", "integer", "float", "vector"])?
        .wide_operations()
        .dot_products()
        .shared_paths(
            "eyot-risc",
            &["rules/common", "rules/simd", "rules/counters.isle", "rules/reversed.isle"],
        )?
        .compile_selection()
}

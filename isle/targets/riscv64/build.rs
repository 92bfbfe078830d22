use eyot_isle_build::{Dialect, Result, Rules};

fn main() -> Result<()> {
    if !cfg!(feature = "native") {
        return Ok(());
    }
    Rules::new(Dialect::Legality)?
        .shared_paths("eyot-risc", &["rules/legality.isle"])?
        .path("rules/extensions.isle")?
        .path("rules/legality.isle")?
        .compile("legality.rs")?;
    // The other shared rules need flags or an index register.
    let common = ["operands", "integer", "memory", "frame"].map(|name| format!("rules/common/{name}.isle"));
    Rules::new(Dialect::Select)?
        .kit()
        .branches()
        .tables(&["operands", "integer", "float", "vector"])?
        .shared_paths("eyot-risc", &common.each_ref().map(String::as_str))?
        .shared_paths("eyot-risc", &["rules/simd/shuffle.isle"])?
        .path("rules/extensions.isle")?
        .compile_selection()
}

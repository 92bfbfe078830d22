//! Recognizes scalar operations that Wasm and portable C have to spell out. Each has too many spellings for patterns,
//! and so an analysis of its own.

pub(crate) mod byte_swaps;
pub(crate) mod wide_products;

//! WebAssembly.

use super::{Execution, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "wasm32",
    execution: Execution::Wasmtime,
    checked: &[
        "wasm32 has_tail_call has_exceptions",
        "wasm32 has_tail_call has_exceptions has_atomics is_pic enable_nan_canonicalization",
    ],
    conformance: &["wasm32 has_tail_call"],
    upstream: Some("pulley32"),
    action_pages: &[("wasm32", "wasm32 has_atomics")],
};

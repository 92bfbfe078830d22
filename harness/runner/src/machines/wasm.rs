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

pub(super) static MACHINE64: Machine = Machine {
    name: "wasm64",
    execution: Execution::Wasmtime,
    checked: &[
        "wasm64 has_tail_call has_exceptions has_atomics",
        "wasm64 has_tail_call has_exceptions is_pic",
    ],
    conformance: &["wasm64 has_tail_call"],
    upstream: Some("pulley64"),
    action_pages: &[("wasm64", "wasm64 has_atomics")],
};

//! NVIDIA GPUs.

use super::{Execution, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "nvptx64",
    execution: Execution::Ptx,
    checked: &["nvptx64 sm_90", "nvptx64 sm_70 enable_nan_canonicalization"],
    conformance: &["nvptx64 sm_90", "nvptx64 sm_70"],
    upstream: Some("pulley64"),
    action_pages: &[("nvptx64", "nvptx64 sm_90")],
};

//! AMD GPUs.

use super::{Execution, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "amdgcn",
    execution: Execution::Rdna,
    checked: &[
        "amdgcn gfx1100 regalloc_checker",
        "amdgcn gfx1100 regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization is_pic",
    ],
    conformance: &["amdgcn gfx1100"],
    upstream: Some("pulley64"),
    action_pages: &[("amdgcn", "amdgcn gfx1100")],
};

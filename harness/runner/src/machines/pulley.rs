//! Pulley.

use super::{Execution, Machine};

pub(super) static MACHINE: Machine = Machine {
    name: "pulley64",
    execution: Execution::Pulley,
    checked: &["pulley64", "pulley64be"],
    conformance: &["pulley64"],
    upstream: None,
    action_pages: &[("stock-pulley", "pulley64")],
};

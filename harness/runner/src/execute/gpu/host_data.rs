//! Moves a PTX program's data symbols to host memory, since device memory is lost after a trap.

use std::collections::HashMap;

/// Replaces each `cvta.global` of a symbol in `addresses` with a move of the given address.
pub fn redirect(text: &str, addresses: &HashMap<String, u64>) -> String {
    let redirected = |line: &str| {
        let operands = line.trim_start().strip_prefix("cvta.global.u64 ")?.strip_suffix(';')?;
        let (register, symbol) = operands.split_once(", ")?;
        Some(format!("    mov.u64 {register}, {:#x};", addresses.get(symbol)?))
    };
    text.lines().map(|line| redirected(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}

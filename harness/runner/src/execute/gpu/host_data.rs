//! Moves a PTX program's data symbols to the host's memory, since a trap loses the device's own.

use std::collections::HashMap;

/// Makes each instruction that takes the address of one of these identifiers give that number instead.
pub fn redirect(text: &str, addresses: &HashMap<String, u64>) -> String {
    let redirected = |line: &str| {
        let operands = line.trim_start().strip_prefix("cvta.global.u64 ")?.strip_suffix(';')?;
        let (register, symbol) = operands.split_once(", ")?;
        Some(format!("    mov.u64 {register}, {:#x};", addresses.get(symbol)?))
    };
    text.lines().map(|line| redirected(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}

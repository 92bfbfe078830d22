//! Symbols as PTX identifiers. The backend's own names start with `$`, as none of these does.

use std::fmt::Write;

/// Identifiers that `ptxas` reserves.
const RESERVED: [&str; 5] = ["_", "A7", "WARP_SZ", "function_name", "inlined_at"];

/// The identifier of a symbol. One that is no plain identifier gets `_$` in front, and `$` and two hexadecimal
/// digits for each byte that is not a letter, a digit or `_`. So distinct symbols stay distinct.
pub fn spelled(symbol: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let starts_well = symbol.bytes().next().is_some_and(|first| !first.is_ascii_digit());
    if starts_well && symbol.bytes().all(is_plain) && !RESERVED.contains(&symbol) {
        return symbol.to_owned();
    }
    let mut text = "_$".to_owned();
    for byte in symbol.bytes() {
        _ = if is_plain(byte) { text.write_char(byte.into()) } else { write!(text, "${byte:02x}") };
    }
    text
}

/// The length of the identifier that starts `text`.
pub fn identifier_len(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(byte)).count()
}

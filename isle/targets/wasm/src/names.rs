//! The symbols that generated code refers to implicitly, and the relocations of Wasm's object format.

use eyot_machine::code::RelocationKind;
use eyot_machine::definition::Reference;

use crate::width::Width;

/// The global that holds the lowest used address of the shadow stack.
pub const STACK_POINTER: &str = "__stack_pointer";
/// The global that code sets to a CLIF trap code's number before it traps.
pub const TRAP_CODE: &str = "eyot_trap_code";
/// The table that a function's address is an index into.
pub const TABLE: &str = "__indirect_function_table";
pub const THREAD_BASE: &str = "__tls_base";
pub const PINNED: &str = "eyot_pinned_register";
pub const GLOBALS: [&str; 4] = [STACK_POINTER, THREAD_BASE, TRAP_CODE, PINNED];

/// The lowest address that the shadow stack may use.
pub const STACK_FLOOR: &str = "__stack_low";
/// The tag of every exception. It carries the number of a CLIF tag, and the two payloads.
pub const EXCEPTION: &str = "eyot_exception";
/// A call to this name throws.
pub const THROW: &str = "eyot_throw";

// Relocations go by their numbers in `wasm32`, except in compiled code and in an object.
pub const FUNCTION_INDEX: u8 = 0;
pub const TABLE_INDEX: u8 = 1;
pub const MEMORY_ADDRESS: u8 = 4;
pub const STORED_TABLE_INDEX: u8 = 2;
pub const STORED_ADDRESS: u8 = 5;
pub const GLOBAL_INDEX: u8 = 7;
pub const FUNCTION_OFFSET: u8 = 8;
pub const SECTION_OFFSET: u8 = 9;
pub const TAG_INDEX: u8 = 10;
pub const THREAD_OFFSET: u8 = 21;

/// The relocations whose field holds an address, each with its counterpart in `wasm64`.
const WIDE: [(u8, u8); 6] = [
    (MEMORY_ADDRESS, 15),
    (STORED_ADDRESS, 16),
    (TABLE_INDEX, 18),
    (STORED_TABLE_INDEX, 19),
    (FUNCTION_OFFSET, 22),
    (THREAD_OFFSET, 25),
];

/// The `R_WASM_*` type of a relocation at this width.
pub fn relocation_type(kind: u8, width: Width) -> u8 {
    WIDE.iter().find(|pair| pair.0 == kind).map_or(kind, |&(narrow, wide)| width.choose(narrow, wide))
}

/// The inverse of [`relocation_type`].
pub fn relocation_kind(number: u8) -> u8 {
    WIDE.iter().find(|pair| pair.1 == number).map_or(number, |pair| pair.0)
}

/// The size of the LEB128 field in code that a relocation of this `R_WASM_*` type patches.
pub fn field_bytes(number: u8) -> usize {
    if relocation_kind(number) == number { 5 } else { 10 }
}

/// Whether a user's function or data cannot have this name.
pub fn is_reserved(name: &str) -> bool {
    GLOBALS.contains(&name) || [TABLE, EXCEPTION, THROW].contains(&name)
}

/// Writes a number as LEB128, padded to fill `field`.
pub fn pad(field: &mut [u8], number: i64) {
    let last = field.len() - 1;
    for (index, byte) in field.iter_mut().enumerate() {
        *byte = (number >> (7 * index)) as u8 & 0x7f | if index < last { 0x80 } else { 0 };
    }
}

/// Whether the linker supplies what a reference names.
pub fn is_supplied(reference: &Reference) -> bool {
    matches!(reference.kind, RelocationKind::Wasm(_))
        && reference.referent.name().is_some_and(|name| is_reserved(name) || name == STACK_FLOOR)
}

//! Encodes rows, and prints them as the text format has them.

use std::fmt::Write;
use std::num::NonZeroU8;

use cranelift_codegen::ir::{Function, SourceLoc, TrapCode};
use eyot_ir::working::sign_extend;
use eyot_machine::code::{Code, Listing, Relocation, RelocationKind, Trap, WASM_TYPE_INDEX};
use eyot_machine::listing::{quoted, symbol_of_external};
use eyot_machine::table::Role;
use wasm_encoder::{Encode, ValType};

use crate::abi::function_type;
use crate::body::{Body, Operand, Referent};
use crate::names::{field_bytes, pad, relocation_type};
use crate::table::{Kind, Row, W_END};

/// Deeper scopes are not indented further, so that a listing stays in proportion to its code.
const DEEPEST_INDENT: usize = 20;

pub struct Writer<'a> {
    func: &'a Function,
    body: &'a Body,
    code: Code,
    depth: u32,
    /// The current source location, and where it began.
    location: (SourceLoc, u32),
}

impl<'a> Writer<'a> {
    pub fn new(func: &'a Function, body: &'a Body, locals: &[(u32, ValType)], listing: bool) -> Self {
        let mut code = Code { alignment: 1, listing: listing.then(Listing::default), ..Code::default() };
        let groups = locals.iter().filter(|group| group.0 > 0);
        groups.clone().count().encode(&mut code.bytes);
        for (count, ty) in groups.clone() {
            count.encode(&mut code.bytes);
            ty.encode(&mut code.bytes);
        }
        let types = groups.flat_map(|&(count, ty)| std::iter::repeat_n(ty, count as usize));
        if let Some(listing) = &mut code.listing
            && let Some(text) = declaration("local", types)
        {
            listing.text = format!("    {text}\n");
        }
        Self { func, body, code, depth: 0, location: (SourceLoc::default(), 0) }
    }

    /// How many scopes are open.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    pub fn locate(&mut self, location: SourceLoc) {
        let ((old, start), end) = (self.location, self.offset());
        if location != old {
            self.code
                .source_locations
                .extend((start < end && !old.is_default()).then_some((start..end, old)));
            self.location = (location, end);
        }
    }

    /// `operands` are in the order of the row's constructor. Those on the stack may be left out at the end.
    pub fn put(&mut self, row: &Row, operands: &[Operand]) {
        let (encoding, start) = (row.encoding, self.offset());
        self.code.bytes.push(encoding.prefix.unwrap_or(encoding.opcode as u8));
        if encoding.prefix.is_some() {
            encoding.opcode.encode(&mut self.code.bytes);
        }
        self.code.bytes.extend(encoding.before);
        encoding.traps.iter().for_each(|&code| self.trap(start, code));
        let mut text = self.code.listing.is_some().then(String::new);
        for slot in row.slots {
            let (Role::In(index), false) = (slot.role, matches!(slot.kind, Kind::Stack(_))) else { continue };
            self.encode(slot.kind, &operands[index..], start);
            if let (Some(text), Some(before)) = (&mut text, slot.before) {
                *text += before;
                *text += &self.show(slot.kind, &operands[index..]);
            }
        }
        self.code.bytes.extend(encoding.after);

        let outer = self.depth;
        self.depth = outer.strict_add_signed(encoding.nesting);
        if let (Some(listing), Some(text)) = (&mut self.code.listing, text) {
            let indent = 4 + 2 * DEEPEST_INDENT.min(outer.min(self.depth) as usize);
            _ = writeln!(listing.text, "{:indent$}{}", "", (text + row.end).trim_end());
            listing.instructions += 1;
        }
    }

    pub fn finish(mut self) -> Code {
        self.code.bytes.push(W_END.rows[0].encoding.opcode as u8);
        self.code
    }

    fn offset(&self) -> u32 {
        self.code.bytes.len() as u32
    }

    fn trap(&mut self, offset: u32, code: TrapCode) {
        self.code.traps.push(Trap { offset, code });
    }

    fn encode(&mut self, kind: &Kind, operands: &[Operand], start: u32) {
        let (offset, bytes) = (self.offset(), &mut self.code.bytes);
        match (kind, operands[0]) {
            (_, Operand::Symbol(symbol)) => {
                let number = match &self.body.symbols[symbol] {
                    Referent::Type(signature) => {
                        self.code.type_indices.push((offset, signature.clone()));
                        WASM_TYPE_INDEX
                    }
                    Referent::Name(name, kind) => {
                        let number = relocation_type(*kind, self.body.width);
                        let (kind, target) = (RelocationKind::Wasm(number), name.clone());
                        self.code.relocations.push(Relocation { offset, kind, target, addend: 0 });
                        number
                    }
                };
                bytes.resize(bytes.len() + field_bytes(number), 0);
                pad(&mut bytes[offset as usize..], 0);
            }
            (Kind::Memory(size), Operand::Address(address)) => {
                (if address.is_aligned { size.ilog2() } else { 0 }).encode(bytes);
                address.offset.encode(bytes);
                address.trap.into_iter().for_each(|code| self.trap(start, code));
            }
            (Kind::Fault, Operand::Bits(number)) => {
                NonZeroU8::new(number as u8)
                    .into_iter()
                    .for_each(|code| self.trap(start, TrapCode::from_raw(code)));
            }
            (Kind::Indices, _) => {
                (operands.len() - 1).encode(bytes);
                numbers(operands).for_each(|label| label.encode(bytes));
            }
            (Kind::Signed(width), Operand::Bits(bits)) => (sign_extend(bits, *width) as i64).encode(bytes),
            (Kind::Float(width), Operand::Bits(bits)) => {
                bytes.extend(&bits.to_le_bytes()[..*width as usize / 8])
            }
            (Kind::Vector | Kind::ByteIndices, Operand::Bits(bits)) => bytes.extend(bits.to_le_bytes()),
            (Kind::Lane | Kind::Index | Kind::Type, Operand::Bits(bits)) => (bits as u32).encode(bytes),
            _ => unreachable!("a constructor's types fit its row"),
        }
    }

    fn show(&self, kind: &Kind, operands: &[Operand]) -> String {
        let spaced = |words: &mut dyn Iterator<Item = String>| words.collect::<Vec<_>>().join(" ");
        match (kind, operands[0]) {
            (_, Operand::Symbol(symbol)) => match &self.body.symbols[symbol] {
                Referent::Name(name, _) => identifier(&symbol_of_external(name, self.func)),
                Referent::Type(signature) => {
                    let ty = function_type(signature, self.body.width);
                    let lists = [("param", ty.params()), ("result", ty.results())].into_iter();
                    spaced(&mut lists.filter_map(|(word, types)| declaration(word, types.iter().copied())))
                }
            },
            (Kind::Memory(size), Operand::Address(address)) => {
                let offset =
                    if address.offset > 0 { format!(" offset={}", address.offset) } else { String::new() };
                offset + if address.is_aligned || *size == 1 { "" } else { " align=1" }
            }
            (Kind::Indices, _) => spaced(&mut numbers(operands).map(|label| label.to_string())),
            (Kind::Signed(width), Operand::Bits(bits)) => sign_extend(bits, *width).to_string(),
            (Kind::Float(width), Operand::Bits(bits)) => float(*width, bits as u64),
            (Kind::Vector, Operand::Bits(bits)) => {
                let mut words = (0..4).map(|word| format!("{:#010x}", (bits >> (32 * word)) as u32));
                format!("i32x4 {}", spaced(&mut words))
            }
            (Kind::ByteIndices, Operand::Bits(bits)) => {
                spaced(&mut bits.to_le_bytes().iter().map(u8::to_string))
            }
            (Kind::Type, Operand::Bits(index)) => format!("(type {index})"),
            (_, Operand::Bits(number)) => number.to_string(),
            _ => unreachable!("a constructor's types fit its row"),
        }
    }
}

fn numbers(operands: &[Operand]) -> impl Iterator<Item = u32> {
    operands
        .iter()
        .filter_map(|operand| if let Operand::Bits(bits) = *operand { Some(bits as u32) } else { None })
}

fn declaration(word: &str, types: impl Iterator<Item = ValType>) -> Option<String> {
    let names: String = types.map(|ty| format!(" {ty:?}").to_lowercase()).collect();
    (!names.is_empty()).then(|| format!("({word}{names})"))
}

fn identifier(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:.".contains(&byte));
    format!("${}", if is_plain { name.to_owned() } else { quoted(name) })
}

fn float(width: u32, bits: u64) -> String {
    let (value, fraction) = match width {
        32 => (f64::from(f32::from_bits(bits as u32)), bits & 0x7f_ffff),
        _ => (f64::from_bits(bits), bits & 0xf_ffff_ffff_ffff),
    };
    let sign = if bits >> (width - 1) == 1 { "-" } else { "" };
    if value.is_nan() { format!("{sign}nan:{fraction:#x}") } else { format!("{value:?}") }
}

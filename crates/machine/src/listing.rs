//! The text of a function as assembly, and the names in it.

use std::fmt::Write;
use std::ops::Range;

use cranelift_codegen::ir::{ExternalName, Function, KnownSymbol, LibCall};
use rustc_hash::FxHashMap;
use target_lexicon::BinaryFormat;

use crate::code::Listing;
use crate::operand::{Label, SymbolUse};

/// Collects the lines of a listing. Labels are numbered as they are first used, and unused ones are left out.
pub struct Lister<'a> {
    func: &'a Function,
    format: BinaryFormat,
    numbers: FxHashMap<u32, usize>,
    /// Each label, and how much of the text precedes it.
    bound: Vec<(Label, usize)>,
    /// Where the operand of the last `.p2align` is in the text.
    aligned: Range<usize>,
    listing: Listing,
}

impl<'a> Lister<'a> {
    pub fn new(func: &'a Function, format: BinaryFormat) -> Self {
        Self {
            func,
            format,
            numbers: FxHashMap::default(),
            bound: Vec::new(),
            aligned: 0..0,
            listing: Listing::default(),
        }
    }

    /// The object format, which decides how symbols and relocations are spelled.
    pub fn format(&self) -> BinaryFormat {
        self.format
    }

    /// A name that no other function's labels have.
    pub fn label(&mut self, label: Label) -> String {
        let next = self.numbers.len();
        let number = *self.numbers.entry(label.0).or_insert(next);
        let mut name = if self.format == BinaryFormat::Macho { "L" } else { ".L" }.to_owned();
        for byte in self.func.name.to_string().trim_start_matches('%').bytes() {
            match byte {
                b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => name.push(byte.into()),
                _ => _ = write!(name, ".{byte:02x}"),
            }
        }
        format!("{name}.{number}")
    }

    /// A name that no label has.
    pub fn fresh_label(&mut self) -> String {
        self.label(Label(u32::MAX - self.numbers.len() as u32))
    }

    pub fn symbol(&self, name: &ExternalName) -> String {
        symbol_text(self.format, &symbol_of_external(name, self.func))
    }

    /// The pointer that stands in for a symbol's GOT entry on COFF.
    pub fn pointer_to(&self, name: &ExternalName) -> String {
        quoted(&pointer_name(&symbol_of_external(name, self.func)))
    }

    pub fn symbol_with_offset(&self, symbol: &SymbolUse) -> String {
        let name = self.symbol(&symbol.name);
        if symbol.offset == 0 { name } else { format!("{name}{:+}", symbol.offset) }
    }

    pub(crate) fn bind(&mut self, label: Label) {
        self.bound.push((label, self.listing.text.len()));
    }

    pub(crate) fn instruction(&mut self, text: &str) {
        self.directive(text);
        self.listing.instructions += 1;
    }

    /// Removes the last line, which is an instruction.
    pub(crate) fn withdraw(&mut self) -> String {
        let text = &mut self.listing.text;
        self.listing.instructions -= 1;
        text.split_off(text.trim_end().rfind('\n').map_or(0, |end| end + 1)).trim().to_owned()
    }

    /// The function's own name.
    pub fn function(&self) -> String {
        quoted(self.func.name.to_string().trim_start_matches('%'))
    }

    pub fn directive(&mut self, text: &str) {
        _ = writeln!(self.listing.text, "    {text}");
    }

    pub(crate) fn align(&mut self, alignment: u32) {
        let power = alignment.ilog2().to_string();
        self.directive(&format!(".p2align {power}"));
        let end = self.listing.text.trim_end().len();
        self.aligned = end - power.len()..end;
    }

    /// Rewrites the last `.p2align` with a new alignment and a limit on its padding.
    pub(crate) fn realign(&mut self, alignment: u32, most_bytes: u32) {
        let (old, new) = (&self.aligned, format!("{},, {most_bytes}", alignment.ilog2()));
        self.listing.text.replace_range(old.clone(), &new);
        for (_, at) in self.bound.iter_mut().rev().take_while(|(_, at)| *at > old.end) {
            *at += new.len() - old.len();
        }
    }

    pub(crate) fn finish(mut self) -> Listing {
        let (mut text, mut copied) = (String::new(), 0);
        for (label, at) in std::mem::take(&mut self.bound) {
            if self.numbers.contains_key(&label.0) {
                let name = self.label(label);
                _ = writeln!(text, "{}{name}:", &self.listing.text[copied..at]);
                copied = at;
            }
        }
        Listing { text: text + &self.listing.text[copied..], ..self.listing }
    }
}

/// The linker's name for what `func` calls `name`.
pub fn symbol_of_external(name: &ExternalName, func: &Function) -> String {
    match name {
        ExternalName::LibCall(libcall) => symbol_of_libcall(*libcall).to_owned(),
        ExternalName::KnownSymbol(KnownSymbol::ElfGlobalOffsetTable) => "_GLOBAL_OFFSET_TABLE_".to_owned(),
        ExternalName::KnownSymbol(KnownSymbol::CoffTlsIndex) => "_tls_index".to_owned(),
        ExternalName::TestCase(name) => String::from_utf8_lossy(name.raw()).into_owned(),
        ExternalName::User(_) => name.display(Some(&func.params)).to_string(),
    }
}

/// The symbol that Cranelift's own modules give a library call.
pub fn symbol_of_libcall(libcall: LibCall) -> &'static str {
    use LibCall::*;
    match libcall {
        Probestack => "__cranelift_probestack",
        CeilF32 => "ceilf",
        CeilF64 => "ceil",
        FloorF32 => "floorf",
        FloorF64 => "floor",
        TruncF32 => "truncf",
        TruncF64 => "trunc",
        NearestF32 => "nearbyintf",
        NearestF64 => "nearbyint",
        FmaF32 => "fmaf",
        FmaF64 => "fma",
        Memcpy => "memcpy",
        Memset => "memset",
        Memmove => "memmove",
        Memcmp => "memcmp",
        ElfTlsGetAddr => "__tls_get_addr",
        ElfTlsGetOffset => "__tls_get_offset",
        X86Pshufb => "__cranelift_x86_pshufb",
    }
}

/// COFF has no GOT, so an object holds its own pointer to each symbol that would have an entry.
pub fn pointer_name(symbol: &str) -> String {
    format!(".refptr.{symbol}")
}

/// A symbol as assembly for this object format spells it.
pub fn symbol_text(format: BinaryFormat, symbol: &str) -> String {
    quoted(&format!("{}{symbol}", if format == BinaryFormat::Macho { "_" } else { "" }))
}

/// A symbol in quotes, so that an assembler reads it as one name whatever it holds.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.as_bytes().escape_ascii())
}

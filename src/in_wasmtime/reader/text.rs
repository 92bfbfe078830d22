//! A position in printed CLIF, and the tokens that can be read there. `None` means that the text holds something else.

use std::str::FromStr;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::{DataFlowGraph, MemFlags, MemFlagsData, SigRef, Type, types};

pub(super) struct Text<'a> {
    all: &'a str,
    rest: &'a [u8],
}

impl<'a> Text<'a> {
    pub fn new(all: &'a str) -> Self {
        Self { all, rest: all.as_bytes() }
    }

    fn position(&self) -> usize {
        self.all.len() - self.rest.len()
    }

    /// The current line's number and text.
    pub fn line(&self) -> (usize, &'a str) {
        let index = self.all.as_bytes()[..self.position()].iter().filter(|&&byte| byte == b'\n').count();
        (index + 1, self.all.lines().nth(index).unwrap_or_default().trim())
    }

    /// Whether `prefix` comes next, and then a digit.
    #[inline]
    pub fn is_at_numbered(&self, prefix: &str) -> bool {
        matches!(self.rest.strip_prefix(prefix.as_bytes()), Some([b'0'..=b'9', ..]))
    }

    #[inline]
    pub fn accept(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.accept(prefix).then_some(())
    }

    #[inline]
    pub fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) {
        while let [first, rest @ ..] = self.rest
            && is_skipped(*first)
        {
            self.rest = rest;
        }
    }

    /// `is_part` must give the same answer for every byte outside ASCII.
    #[inline]
    pub fn take_while(&mut self, is_part: impl Fn(u8) -> bool) -> &'a str {
        let start = self.position();
        self.skip_while(is_part);
        &self.all[start..self.position()]
    }

    /// The rest of the line before any comment, without passing it.
    #[inline]
    pub fn statement_if_it_starts_with(&self, starts: &[&str]) -> Option<&'a [u8]> {
        starts.iter().find(|start| self.rest.starts_with(start.as_bytes()))?;
        self.rest.split(|&byte| byte == b'\n' || byte == b';').next()
    }

    pub fn skip(&mut self, bytes: usize) {
        self.rest = &self.rest[bytes..];
    }

    /// Passes the end of the line, and any comment before it.
    #[inline]
    pub fn end_line(&mut self) -> Option<()> {
        self.skip_while(|byte| byte == b' ');
        if self.accept(";") {
            self.skip_while(|byte| byte != b'\n');
        }
        self.expect("\n")
    }

    #[inline]
    pub fn word(&mut self) -> &'a str {
        self.take_while(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    }

    /// A number, condition or other operand that ends at a comma or at white space.
    #[inline]
    pub fn parse<T: FromStr>(&mut self) -> Option<T> {
        self.take_while(|byte| byte > b' ' && byte != b',').parse().ok()
    }

    #[inline]
    pub fn number(&mut self, radix: u32) -> Option<u32> {
        let (length, mut number) = (self.rest.len(), 0u32);
        while let [first, rest @ ..] = self.rest
            && let Some(digit) = char::from(*first).to_digit(radix)
        {
            (number, self.rest) = (number.checked_mul(radix)?.checked_add(digit)?, rest);
        }
        (self.rest.len() < length).then_some(number)
    }

    #[inline]
    pub fn numbered(&mut self, prefix: &str) -> Option<u32> {
        self.expect(prefix)?;
        self.number(10)
    }

    /// An entity, of which `declared` exist.
    pub fn entity<T: EntityRef>(&mut self, prefix: &str, declared: usize) -> Option<T> {
        let index = self.numbered(prefix)? as usize;
        (index < declared).then(|| T::new(index))
    }

    pub fn signature_name(&mut self, dfg: &DataFlowGraph) -> Option<SigRef> {
        self.entity("sig", dfg.signatures.len())
    }

    pub fn offset(&mut self) -> Option<Offset32> {
        if matches!(self.rest, [b'+' | b'-', ..]) { self.parse() } else { Some(Offset32::new(0)) }
    }

    pub fn ty(&mut self) -> Option<Type> {
        let lane = if self.accept("i") {
            Type::int(self.number(10)?.try_into().ok()?)?
        } else if self.accept("f32") {
            types::F32
        } else {
            self.expect("f64").map(|()| types::F64)?
        };
        if self.accept("x") { lane.by(self.number(10)?) } else { Some(lane) }
    }

    /// Reads the flags of a memory access, up to its first value or global value.
    pub fn flags(&mut self, dfg: &mut DataFlowGraph) -> Option<MemFlags> {
        let mut flags = MemFlagsData::new();
        while !self.is_at_numbered("v") && !self.is_at_numbered("gv") {
            if self.is_at_numbered("region") {
                flags.set_alias_region(Some(self.entity("region", dfg.alias_regions.len())?));
            } else if flags.set_by_name(self.word()) != Ok(true) {
                return None;
            }
            self.expect(" ")?;
        }
        dfg.mem_flags.insert(flags).ok()
    }
}

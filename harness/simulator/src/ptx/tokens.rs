//! Splits PTX text into words and punctuation.

use std::fmt::Display;

use super::types::{Class, Type};
use crate::float::{Format, NEAREST};
use crate::{Stop, ones};

#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    /// The token under the cursor, which is empty at the end.
    pub next: &'a str,
    /// The line of the token last taken.
    pub line: u32,
    next_line: u32,
    rest: &'a str,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.')
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens =
            Tokens { next: "", line: 1, next_line: 1, rest: text.trim_start_matches('\u{feff}') };
        tokens.take();
        tokens
    }

    pub fn take(&mut self) -> &'a str {
        self.line = self.next_line;
        loop {
            let rest = self.rest;
            let blank = match rest.as_bytes() {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
                [b'/', b'*', ..] => rest[2..].find("*/").map_or(0, |end| end + 4),
                _ => 0,
            };
            if blank == 0 {
                break;
            }
            self.next_line += rest[..blank].bytes().filter(|&byte| byte == b'\n').count() as u32;
            self.rest = &rest[blank..];
        }
        let length = match self.rest.bytes().position(|byte| !is_word_byte(byte)).unwrap_or(self.rest.len()) {
            0 if self.rest.starts_with('"') => self.rest[1..].find('"').map_or(1, |end| end + 2),
            0 => self.rest.chars().next().map_or(0, char::len_utf8),
            length => length,
        };
        let (next, rest) = self.rest.split_at(length);
        self.rest = rest;
        std::mem::replace(&mut self.next, next)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.next == token && !self.take().is_empty()
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Stop> {
        if self.eat(token) { Ok(()) } else { self.expected(format_args!("`{token}`")) }
    }

    pub fn expected<T>(&self, what: impl Display) -> Result<T, Stop> {
        let found = if self.next.is_empty() { "the end".into() } else { format!("`{}`", self.next) };
        Err(Stop::BadInput(format!("line {}: expected {what}, found {found}", self.next_line)))
    }

    pub fn broken<T>(&self, rule: impl Display) -> Result<T, Stop> {
        Err(Stop::Rule { rule: rule.to_string(), pc: self.line.into() })
    }

    pub fn skip_statement(&mut self) -> Result<(), Stop> {
        while !matches!(self.next, ";" | "") {
            self.take();
        }
        self.expect(";")
    }

    pub fn skip_line(&mut self) {
        while self.next_line == self.line && !self.take().is_empty() {}
    }

    pub fn name(&mut self) -> Result<&'a str, Stop> {
        match self.next.as_bytes() {
            [b'a'..=b'z' | b'A'..=b'Z', rest @ ..] | [b'_' | b'$' | b'%', rest @ ..]
                if !rest.contains(&b'.') && !rest.contains(&b'%') =>
            {
                Ok(self.take())
            }
            _ => self.expected("a name"),
        }
    }

    pub fn is_at_number(&self) -> bool {
        self.next.starts_with(|first: char| first.is_ascii_digit() || first == '-')
    }

    pub fn integer(&mut self) -> Result<u64, Stop> {
        let is_negative = self.eat("-");
        let digits = self.next.strip_suffix('U').unwrap_or(self.next);
        let value = match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
            [b'0', b'b' | b'B', ..] => u64::from_str_radix(&digits[2..], 2),
            [b'0', ..] => u64::from_str_radix(digits, 8),
            _ => digits.parse(),
        };
        let Ok(value) = value else { return self.expected("an integer") };
        self.take();
        Ok(if is_negative { value.wrapping_neg() } else { value })
    }

    /// A size, a count or an alignment.
    pub fn count(&mut self) -> Result<u32, Stop> {
        let value = self.integer()?;
        if value > 1 << 30 { self.broken(format_args!("{value} is too large")) } else { Ok(value as u32) }
    }

    /// The optional offset after an address, or zero.
    pub fn offset(&mut self) -> Result<u64, Stop> {
        if self.eat("+") || self.next == "-" { self.integer() } else { Ok(0) }
    }

    /// The bits of a constant of the type `ty`.
    pub fn constant(&mut self, ty: Type) -> Result<u64, Stop> {
        let start = *self;
        let is_negative = self.eat("-");
        let text = self.take();
        let float = match (text.as_bytes(), text.len()) {
            ([b'0', b'f' | b'F', ..], 10) => u64::from_str_radix(&text[2..], 16).ok().zip(Some(Format::F32)),
            ([b'0', b'd' | b'D', ..], 18) => u64::from_str_radix(&text[2..], 16).ok().zip(Some(Format::F64)),
            _ if text.contains('.') => text.parse().ok().map(|value: f64| (value.to_bits(), Format::F64)),
            _ => None,
        };
        let is_wide_float = ty.is_float() && ty.lane().bits > 16;
        match float {
            None if !ty.is_float() && ty.bits <= 64 => {
                *self = start;
                let value = self.integer()?;
                Ok(if ty == Type::PREDICATE { (value != 0).into() } else { value & ones(ty.bits) })
            }
            Some((bits, format)) if is_wide_float || ty == Type::new(Class::Bits, format.bits()) => {
                let to = ty.format();
                let bits = if to == format { bits } else { to.round(format.value(bits), NEAREST) };
                Ok(if is_negative { bits ^ to.sign() } else { bits })
            }
            _ => self.broken(format_args!("the constant `{text}` cannot be an operand of type {ty}")),
        }
    }
}

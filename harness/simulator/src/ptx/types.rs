//! PTX's fundamental types.

use std::fmt;

use crate::float::Format;
use crate::{ones, signed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
    Predicate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    /// The total width, which covers both lanes of a packed type.
    pub bits: u32,
    pub is_packed: bool,
}

impl Type {
    pub const PREDICATE: Type = Type::new(Class::Predicate, 1);
    pub const B32: Type = Type::new(Class::Bits, 32);
    pub const U32: Type = Type::new(Class::Unsigned, 32);
    pub const U64: Type = Type::new(Class::Unsigned, 64);

    pub const fn new(class: Class, bits: u32) -> Type {
        Type { class, bits, is_packed: false }
    }

    pub fn parse(name: &str) -> Option<Type> {
        let class = match name.get(..1)? {
            "b" => Class::Bits,
            "u" => Class::Unsigned,
            "s" => Class::Signed,
            "f" => Class::Float,
            _ => return (name == "pred").then_some(Type::PREDICATE),
        };
        match &name[1..] {
            "16x2" if class != Class::Bits => Some(Type { class, bits: 32, is_packed: true }),
            "8" if class != Class::Float => Some(Type::new(class, 8)),
            "128" if class == Class::Bits => Some(Type::new(class, 128)),
            bits @ ("16" | "32" | "64") => Some(Type::new(class, bits.parse().ok()?)),
            _ => None,
        }
    }

    pub fn lane(self) -> Type {
        if self.is_packed { Type::new(self.class, 16) } else { self }
    }

    pub fn format(self) -> Format {
        Format::of_width(self.lane().bits)
    }

    pub fn is_float(self) -> bool {
        self.class == Class::Float
    }

    /// The low bits of `x`, sign- or zero-extended as this type requires.
    pub fn integer(self, x: u64) -> i128 {
        if self.class == Class::Signed { signed(x, self.bits).into() } else { (x & ones(self.bits)).into() }
    }

    pub fn clamp(self, value: i128) -> i128 {
        let least = if self.class == Class::Signed { -1 << (self.bits - 1) } else { 0 };
        value.clamp(least, least + i128::from(ones(self.bits)))
    }

    /// Whether a register of the type `register` can be an operand of this type. Loads, stores and conversions
    /// allow a wider one.
    pub fn accepts(self, register: Type, may_be_wider: bool) -> bool {
        let is_untyped = self.class == Class::Bits || register.class == Class::Bits;
        let is_wider = register.bits > self.bits && self.bits > 1 && register.bits <= 64 && !self.is_float();
        (is_untyped || (self.is_float() == register.is_float() && self.is_packed == register.is_packed))
            && (register.bits == self.bits || (may_be_wider && is_wider))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match ["b", "u", "s", "f"].get(self.class as usize) {
            Some(letter) => {
                write!(f, ".{letter}{}{}", self.lane().bits, if self.is_packed { "x2" } else { "" })
            }
            None => write!(f, ".pred"),
        }
    }
}

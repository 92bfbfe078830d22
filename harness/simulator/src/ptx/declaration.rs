//! Reads the declaration of one variable.

use super::tokens::Tokens;
use super::types::Type;
use crate::Stop;

/// What the declaration of a variable or a parameter says after its state space.
pub struct Declaration<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub alignment: u32,
    /// Zero for an array whose length is left to its initializer.
    pub size: u32,
}

impl<'a> Declaration<'a> {
    pub fn read(tokens: &mut Tokens<'a>) -> Result<Self, Stop> {
        let (mut ty, mut alignment) = (None, None);
        while let Some(word) = tokens.next.strip_prefix('.') {
            match word {
                "align" | "ptr" | "global" => {}
                _ if ty.is_none() && Type::parse(word).is_some() => ty = Type::parse(word),
                _ => return tokens.expected("a type"),
            }
            if tokens.take() == ".align" {
                let bytes = tokens.count()?;
                if !bytes.is_power_of_two() {
                    return tokens.broken(format_args!("the alignment {bytes} is not a power of two"));
                }
                // After the type, `.align` describes what a pointer points to, and not the variable.
                alignment = alignment.or(ty.is_none().then_some(bytes));
            }
        }
        let Some(ty) = ty else { return tokens.expected("a type") };
        let (name, element) = (tokens.name()?, ty.bits.div_ceil(8));
        let mut size = element;
        while tokens.eat("[") {
            size = size.saturating_mul(if tokens.next == "]" { 0 } else { tokens.count()? });
            tokens.expect("]")?;
        }
        if size > 1 << 30 {
            return tokens.broken(format_args!("`{name}` is too large"));
        }
        Ok(Declaration { name, ty, alignment: alignment.unwrap_or(element), size })
    }
}

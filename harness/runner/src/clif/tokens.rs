//! Splits CLIF into the same tokens as Cranelift's lexer, which is private.

use std::ops::Range;

/// A word, number, name, string or comment, or one other character.
#[derive(Clone, Copy, Default)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub offset: usize,
    pub line: usize,
    /// The prefix and number of an entity's name, such as `v12` or `block3`.
    pub entity: Option<(&'a str, u32)>,
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.text.len()
    }
}

pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut offset, mut line) = (0, 1);
    std::iter::from_fn(move || {
        while let Some(&blank @ (b' ' | b'\t'..=b'\r')) = text.as_bytes().get(offset) {
            offset += 1;
            line += usize::from(blank == b'\n');
        }
        let rest = &text[offset..];
        let first = rest.chars().next()?;
        let text = &rest[..length(rest, first)];
        let token = Token { text, offset, line, entity: entity(text) };
        offset += text.len();
        if first == '"' {
            line += text.matches('\n').count();
        }
        Some(token)
    })
}

fn entity(text: &str) -> Option<(&str, u32)> {
    let (kind, digits) =
        text.split_at(text.len() - text.bytes().rev().take_while(u8::is_ascii_digit).count());
    if digits.len() > 1 && digits.starts_with('0') { None } else { Some((kind, digits.parse().ok()?)) }
}

/// The length of the token at the start of `text`.
fn length(text: &str, first: char) -> usize {
    let run_from = |start: usize, belongs: fn(u8) -> bool| {
        start + text.as_bytes()[start..].iter().take_while(|&&byte| belongs(byte)).count()
    };
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let in_number = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
    match first {
        ';' => run_from(1, |byte| byte != b'\n'),
        '"' => text.len().min(run_from(1, |byte| byte != b'"') + 1),
        '@' | '#' => run_from(1, |byte| byte.is_ascii_hexdigit()),
        '0'..='9' => run_from(1, in_number),
        'a'..='z' | 'A'..='Z' | '%' => run_from(1, in_word),
        _ => first.len_utf8(),
    }
}

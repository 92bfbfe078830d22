//! Splits CLIF into tokens where Cranelift's lexer does, which is private.

/// A word, number, name, string or comment, or one other character.
#[derive(Clone, Copy, Default)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub offset: usize,
    pub line: usize,
}

impl<'a> Token<'a> {
    /// The two parts of a word such as `v12` or `block3`.
    pub fn entity(&self) -> Option<(&'a str, u32)> {
        let kind = self.text.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = &self.text[kind.len()..];
        if digits.len() > 1 && digits.starts_with('0') { None } else { Some((kind, digits.parse().ok()?)) }
    }
}

pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut offset, mut line) = (0, 1);
    std::iter::from_fn(move || {
        loop {
            let rest = &text[offset..];
            let first = rest.chars().next()?;
            let token = Token { text: &rest[..length(rest, first)], offset, line };
            offset += token.text.len();
            if matches!(first, '\n' | '"') {
                line += token.text.matches('\n').count();
            }
            if !matches!(first, ' ' | '\t'..='\r') {
                return Some(token);
            }
        }
    })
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

//! Refuses the text on which Cranelift's reader or verifier would panic or run out of memory.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use super::dynamic::{self, Erased};
use super::tokens::{Token, tokens};
use super::{Fault, Line, value};

/// The highest number of a value, block or other entity. Cranelift packs some of them into 24 bits.
const HIGHEST_NUMBER: u32 = 8_000_000;
/// How many entity numbers a file may skip in total. The reader allocates an entry for each skipped number.
const SKIPPED_NUMBERS: usize = 4_000_000;
/// The most parameters, arguments or results in one list. Cranelift counts them in 16 bits.
const LONGEST_LIST: usize = 16_000;
/// The most combinations of memory flags in a function. Cranelift counts these in 16 bits too.
const MOST_ACCESS_FLAGS: usize = 60_000;

/// The entities whose numbers must be limited: the reader either allocates up to the number or packs it into fewer bits.
const NUMBERED: [&str; 12] =
    ["v", "block", "ss", "dss", "dt", "gv", "sig", "fn", "const", "region", "ret", "exn"];
/// The entities that Cranelift may look up without checking that they exist.
const DECLARED: [&str; 6] = ["block", "ss", "dt", "gv", "sig", "region"];

/// Text that is safe to parse, with the details that Cranelift's reader does not report.
pub(super) struct Screened<'a> {
    pub text: Cow<'a, str>,
    pub comments: Vec<Line>,
    /// The line of each function's closing brace.
    pub closing_lines: Vec<usize>,
    /// What each function needs to get its dynamic vectors back.
    pub erased: Vec<Option<Erased>>,
}

/// Part of the text, and what replaces it.
pub(super) type Edit = (Range<usize>, String);

pub(super) fn screen(text: &str) -> Result<Screened<'_>, Fault> {
    let mut screened =
        Screened { text: text.into(), comments: Vec::new(), closing_lines: Vec::new(), erased: Vec::new() };
    let mut allowance = text.len() + SKIPPED_NUMBERS;
    let mut function = Vec::new();
    let mut edits = Vec::new();
    let mut tokens = tokens(text).peekable();
    while let Some(token) = tokens.next() {
        if token.text.starts_with(';') {
            screened.comments.push(Line { number: token.line, text: token.text.trim_end().to_owned() });
        } else {
            function.push(token);
        }
        if token.text == "}" || tokens.peek().is_none() {
            check_tokens(&function)?;
            check_numbers(&function, &mut allowance)?;
            if token.text == "}" {
                check_declarations(&function)?;
                check_access_flags(&function)?;
                edits.extend(missing_constants(&function));
                screened.erased.push(dynamic::erase(&function, &mut edits)?);
                screened.closing_lines.push(token.line);
            } else if let Some(first) = function.first().filter(|first| first.text == "function") {
                return Err((first.line, "the file ends before this function's closing `}`".to_owned()));
            }
            function.clear();
        }
    }
    if !edits.is_empty() {
        screened.text = edited(text, edits).into();
    }
    Ok(screened)
}

fn edited(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
    for (range, replacement) in edits {
        result.extend([&text[copied..range.start], &replacement]);
        copied = range.end;
    }
    result + &text[copied..]
}

fn check_tokens(tokens: &[Token]) -> Result<(), Fault> {
    let mut list_length = 0;
    for (index, token) in tokens.iter().enumerate() {
        let fault = |message: String| Err((token.line, message));
        let text = token.text;
        match token.entity {
            Some(("userextname", _)) => return fault(format!("`{text}` names nothing: write it as `u0:1`")),
            Some(("tag", u32::MAX)) => return fault(format!("`{text}` is past the highest tag")),
            _ => {}
        }
        match text {
            "," if list_length >= LONGEST_LIST => {
                return fault(format!("a list is past the limit of {LONGEST_LIST} items"));
            }
            // A jump table is the one list that may be longer.
            "," if tokens
                .get(index + 1)
                .and_then(|next| next.entity)
                .is_some_and(|(kind, _)| kind == "block") => {}
            "," => list_length += 1,
            ")" | "]" | "=" | ":" => list_length = 0,
            _ if text.starts_with(|c: char| !c.is_ascii_graphic()) => {
                return fault(format!("unexpected character `{}`", text.escape_default()));
            }
            _ => {}
        }
        if token.line != tokens[index.saturating_sub(1)].line && tokens[index - 1].text != "," && text != ","
        {
            list_length = 0;
        }
        if let Some(digits) = text.strip_prefix("0x")
            && let [.., before, dot_or_equals, ty] = &tokens[..index]
            && (before.text == "vconst" || dot_or_equals.text == "=")
            && let Some(ty) = value::parse_type(ty.text)
            && digits.bytes().filter(|&byte| byte != b'_').count() > 2 * ty.bytes() as usize
        {
            return fault(format!("the constant {text} is too long for {ty}"));
        }
    }
    Ok(())
}

fn check_numbers(tokens: &[Token], allowance: &mut usize) -> Result<(), Fault> {
    let mut highest = [0; NUMBERED.len()];
    for token in tokens {
        let Some((kind, number)) = token.entity else { continue };
        let Some(slot) = NUMBERED.iter().position(|&name| name == kind) else { continue };
        let growth = number.saturating_sub(highest[slot]) as usize;
        if number > HIGHEST_NUMBER || growth > *allowance {
            let message = format!(
                "`{}` is numbered too high: numbers stop at {HIGHEST_NUMBER}, and a file may skip \
                 {SKIPPED_NUMBERS} of them in all",
                token.text
            );
            return Err((token.line, message));
        }
        *allowance -= growth;
        highest[slot] = highest[slot].max(number);
    }
    Ok(())
}

/// Whether the entity at the start of `tokens` is being declared, given the token before it.
fn is_declaration(before: &str, tokens: &[Token]) -> bool {
    let text = |index: usize| tokens.get(index).map(|token| token.text);
    if !tokens[0].text.starts_with("block") {
        return text(1) == Some("=") && before != "=";
    }
    // A block's header is the only place where a colon follows its name or its first parameter.
    match text(1) {
        Some(":" | "cold") => true,
        Some("(") => text(3) == Some(":") || (text(2) == Some(")") && text(3) == Some("cold")),
        _ => false,
    }
}

fn check_declarations(tokens: &[Token]) -> Result<(), Fault> {
    let mut declared = HashSet::new();
    let mut uses = Vec::new();
    let mut signatures = 0;
    for (index, token) in tokens.iter().enumerate().skip(1) {
        let Some(entity @ (kind, number)) = token.entity else { continue };
        if is_declaration(tokens[index - 1].text, &tokens[index..]) {
            if kind == "sig" {
                signatures = signatures.max(number + 1);
            } else if kind == "fn" && spells_out_signature(&tokens[index + 1..]) {
                declared.insert(("sig", signatures));
                signatures += 1;
            }
            if DECLARED.contains(&kind) {
                declared.insert(entity);
            }
        } else if DECLARED.contains(&kind) {
            uses.push((entity, token));
        }
    }
    match uses.into_iter().find(|(entity, _)| !declared.contains(entity)) {
        Some((_, token)) => Err((token.line, format!("`{}` is not defined", token.text))),
        None => Ok(()),
    }
}

/// Whether a `fn` declaration has an inline signature, which takes the next `sig` number.
fn spells_out_signature(declaration: &[Token]) -> bool {
    let is_signature = |token: &&Token| token.text == "(" || matches!(token.entity, Some(("sig", _)));
    declaration.iter().take(8).find(is_signature).is_some_and(|token| token.text == "(")
}

fn check_access_flags(tokens: &[Token]) -> Result<(), Fault> {
    // Without alias regions there are too few combinations to matter.
    let is_region = |token: &Token| matches!(token.entity, Some(("region", _)));
    let is_operand = |token: &Token| matches!(token.entity, Some(("v" | "gv", _)));
    let mut combinations = HashSet::new();
    for words in tokens.split(is_operand).filter(|words| words.iter().any(is_region)) {
        combinations.insert(words.iter().map(|word| word.text).collect::<Vec<_>>());
        if combinations.len() > MOST_ACCESS_FLAGS {
            return Err((
                words[0].line,
                format!("a function is past the limit of {MOST_ACCESS_FLAGS} kinds of access"),
            ));
        }
    }
    Ok(())
}

/// Declarations for the `const` numbers that a function skips. Cranelift
/// numbers a new constant by counting the existing ones, and panics if that number is taken.
fn missing_constants(tokens: &[Token]) -> Option<Edit> {
    let declarations = tokens.windows(2).filter(|pair| pair[1].text == "=").filter_map(|pair| pair[0].entity);
    let declared: HashSet<u32> =
        declarations.filter(|(kind, _)| *kind == "const").map(|(_, number)| number).collect();
    let missing = (0..*declared.iter().max()?).filter(|number| !declared.contains(number));
    let text: String = missing.map(|number| format!(" const{number} = 0x00 ")).collect();
    let brace = tokens.iter().find(|token| token.text == "{")?;
    (!text.is_empty()).then_some((brace.offset + 1..brace.offset + 1, text))
}

//! `; run:` and `; print:` lines. Cranelift's own parser stops at 128 bits, and panics on a constant that is too long.

use cranelift_codegen::ir::{AbiParam, Signature};

use super::value;

/// A call of the function above, and what to do with its results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunLine {
    /// The bytes of each argument.
    pub arguments: Vec<Vec<u8>>,
    pub expectation: Expectation,
}

/// The check that a run line makes. Results are compared bit for bit, so a NaN equals only the same NaN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expectation {
    Equal(Vec<Vec<u8>>),
    Different(Vec<Vec<u8>>),
    Print,
}

impl RunLine {
    /// Whether a comment is meant as a run line, well formed or not.
    pub fn is_one(comment: &str) -> bool {
        split_command(comment).is_some()
    }

    /// Parses a comment under a function with `signature`. Returns `None` if it is not a run line.
    pub fn parse(comment: &str, signature: &Signature) -> Option<Result<Self, String>> {
        let (command, rest) = split_command(comment)?;
        Some(if rest.is_empty() {
            Self::bare(command, signature)
        } else {
            Self::call(command, rest, signature)
        })
    }

    fn bare(command: &str, signature: &Signature) -> Result<Self, String> {
        let expectation = match (command, &signature.returns[..]) {
            _ if !signature.params.is_empty() => {
                return Err(format!("a bare `{command}` needs a function without parameters"));
            }
            ("print", _) => Expectation::Print,
            (_, [result]) if result.value_type.is_int() => {
                Expectation::Different(vec![vec![0; result.value_type.bytes() as usize]])
            }
            _ => return Err("a bare `run` needs a function that returns one integer".to_owned()),
        };
        Ok(Self { arguments: Vec::new(), expectation })
    }

    fn call(command: &str, text: &str, signature: &Signature) -> Result<Self, String> {
        let malformed = || {
            let results = if command == "run" { " == results" } else { "" };
            format!("expected `{command}: %name(arguments){results}`")
        };
        let (_name, text) = (text.strip_prefix(':').and_then(|text| text.trim_start().strip_prefix('%')))
            .and_then(|text| text.split_once('('))
            .ok_or_else(malformed)?;
        let (arguments, text) = text.split_once(')').ok_or_else(malformed)?;
        let arguments = parse_list(arguments, &signature.params, "arguments")?;
        let text = text.trim();
        let expectation = match (command, text.split_at_checked(2)) {
            ("print", _) if text.is_empty() => Expectation::Print,
            ("run", Some(("==", results))) => Expectation::Equal(parse_results(results.trim(), signature)?),
            ("run", Some(("!=", results))) => {
                Expectation::Different(parse_results(results.trim(), signature)?)
            }
            _ => return Err(malformed()),
        };
        Ok(Self { arguments, expectation })
    }
}

/// The command of a run line, and what follows it up to any further comment.
fn split_command(comment: &str) -> Option<(&'static str, &str)> {
    let text = comment.trim_start_matches([';', ' ', '\t']).split(';').next()?;
    let (command, rest) =
        ["run", "print"].into_iter().find_map(|name| Some((name, text.strip_prefix(name)?.trim())))?;
    (rest.is_empty() || rest.starts_with([':', '%'])).then_some((command, rest))
}

fn parse_results(text: &str, signature: &Signature) -> Result<Vec<Vec<u8>>, String> {
    let list = match (signature.returns.len(), text.strip_prefix('[').and_then(|text| text.strip_suffix(']')))
    {
        (1, _) => text,
        (_, Some(list)) => list,
        (count, None) => {
            return Err(format!("the function has {count} results, so they go between `[` and `]`"));
        }
    };
    parse_list(list, &signature.returns, "results")
}

fn parse_list(text: &str, params: &[AbiParam], noun: &str) -> Result<Vec<Vec<u8>>, String> {
    let items: Vec<_> = if text.trim().is_empty() { Vec::new() } else { text.split(',').collect() };
    if items.len() != params.len() {
        return Err(format!(
            "wrong number of {noun}: the function has {}, and this line {}",
            params.len(),
            items.len()
        ));
    }
    items.iter().zip(params).map(|(item, param)| value::parse(item.trim(), param.value_type)).collect()
}

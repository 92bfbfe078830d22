//! Writes a finding out as a file for `eyot test`.

use std::fmt::Write;
use std::fs;

use eyot_harness::clif::function_text;
use eyot_harness::testing::in_repository;
use eyot_reference::Bytes;

use crate::trial::{Finding, Outcome, Trial, evaluate};

const WORD: usize = 4;

/// Saves a finding in a file named after its case and subject, and returns the path or an error message.
pub fn save(subject: &str, header: &str, trial: &Trial, finding: &Finding) -> String {
    let folder = in_repository("target/findings");
    let path = folder.join(format!("{}-{}.clif", trial.case.name(), subject.replace([' ', '='], "-")));
    match fs::create_dir_all(&folder).and_then(|()| fs::write(&path, text(header, trial, finding))) {
        Ok(()) => path.display().to_string(),
        Err(error) => format!("cannot write {}: {error}", path.display()),
    }
}

/// A filetest that starts with `header` and fails as `trial` did.
pub fn text(header: &str, trial: &Trial, finding: &Finding) -> String {
    let mut text = format!("; {}\n{header}\n", trial.describe(finding));
    for function in &trial.case.functions {
        text += &function_text(function);
        text.push('\n');
    }
    let (call, actual) = match finding {
        Finding::Differs { call, actual } => (trial.calls.get(*call), Some(actual)),
        Finding::Refused(_) => (trial.calls.first(), None),
    };
    let Some(call) = call else { return text };
    let at = actual.and_then(|actual| call.expected.first_wrong_byte(actual)).unwrap_or(0) / WORD * WORD;
    let word = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..at + WORD].try_into().expect("a word"));
    let (name, pointer, len) = (trial.case.name(), trial.model.pointer, trial.case.len);
    let call_conv = trial.case.functions[0].signature.call_conv;
    _ = writeln!(text, "function %check() -> i32 {{\n    ss0 = explicit_slot {len}, align = 16");
    _ = writeln!(
        text,
        "    fn0 = colocated %{name}({pointer}) {call_conv}\nblock0:\n    v0 = stack_addr.{pointer} ss0"
    );
    for (offset, value) in needed_words(trial, &call.input, at).into_iter().zip(4..) {
        _ = writeln!(text, "    v{value} = iconst.i32 {:#x}", word(&call.input, offset));
        _ = writeln!(text, "    store little v{value}, v0+{offset}");
    }
    let (free, line) = match &call.expected {
        Outcome::Returned(bytes) => {
            (word(&bytes.free, at), format!("; run: %check() == {:#x}", word(&bytes.bits, at)))
        }
        other => (0, format!("; This must end with {other}.\n; print: %check()")),
    };
    _ = writeln!(
        text,
        "    call fn0(v0)\n    v1 = load.i32 little v0+{at}\n    v2 = iconst.i32 {:#x}",
        !free
    );
    text + &format!("    v3 = band v1, v2\n    return v3\n}}\n{line}\n")
}

/// The offsets of the words of `input` on which the result word at `at` depends. The others can stay uninitialized.
fn needed_words(trial: &Trial, input: &[u8], at: usize) -> Vec<usize> {
    let result = |input: &Bytes| {
        let output = evaluate(&trial.case.functions, trial.model.config(), input.clone());
        output.map(|bytes| [bytes.bits, bytes.free].map(|bytes| bytes[at..at + WORD].to_vec()))
    };
    let mut input = Bytes::exact(input);
    let wanted = result(&input);
    let is_needed = |&offset: &usize| {
        let mut without = input.clone();
        without.bits[offset..offset + WORD].fill(0);
        without.free[offset..offset + WORD].fill(u8::MAX);
        let is_needed = result(&without) != wanted;
        if !is_needed {
            input = without;
        }
        is_needed
    };
    (0..trial.case.len).step_by(WORD).filter(is_needed).collect()
}

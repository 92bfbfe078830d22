//! `precise-output`: each function's whole output, kept in the comment that starts with `; Output:` under it.

use crate::clif::{ClifFile, Line, RunLine};

const MARKER: &str = "; Output:";

/// The marker under function `index` and the comment lines right after it, if it has one.
fn expected(file: &ClifFile, index: usize) -> &[Line] {
    let source = &file.sources[index];
    let is_marker = |comment: &Line| comment.number > source.last_line && comment.text == MARKER;
    let comments =
        &source.comments[source.comments.iter().position(is_marker).unwrap_or(source.comments.len())..];
    let belongs = |&(offset, comment): &(usize, &Line)| {
        comment.number == comments[0].number + offset && !RunLine::is_one(&comment.text)
    };
    &comments[..comments.iter().enumerate().take_while(belongs).count()]
}

fn as_comments(output: &str) -> Vec<String> {
    let lines = output.lines().map(|line| format!("; {line}").trim_end().to_owned());
    [MARKER.to_owned()].into_iter().chain(lines).collect()
}

/// An error for each function whose output is not the expected one.
pub(super) fn differences(file: &ClifFile, outputs: &[String]) -> Vec<String> {
    let difference = |(index, output): (usize, &String)| {
        let (expected, actual) = (expected(file, index), as_comments(output));
        let words = |line: &str| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let same =
            expected.iter().zip(&actual).take_while(|(old, new)| words(&old.text) == words(new)).count();
        let line =
            expected.get(same).or(expected.last()).map_or(file.sources[index].last_line, |line| line.number);
        let name = &file.functions[index].name;
        let message = format!(
            "the output of {name} differs from here on; `--bless` accepts it:\n{}",
            actual.join("\n")
        );
        (same < expected.len().max(actual.len())).then(|| file.at_line(line, message))
    };
    outputs.iter().enumerate().filter_map(difference).collect()
}

/// The file's text with `outputs` as the expected output, or `None` if nothing changes.
pub(super) fn blessed(file: &ClifFile, outputs: &[String]) -> Option<String> {
    let newline = if file.text().contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = file.text().lines().map(str::to_owned).collect();
    for (index, output) in outputs.iter().enumerate().rev() {
        let mut comments = as_comments(output);
        let place = match expected(file, index) {
            [] => {
                let after = file.sources[index].last_line;
                // A comment right under the function must not become part of the output.
                if lines.get(after).is_some_and(|line| line.trim_start().starts_with(';')) {
                    comments.push(String::new());
                }
                after..after
            }
            old => old[0].number - 1..old[old.len() - 1].number,
        };
        lines.splice(place, comments);
    }
    Some(lines.join(newline) + newline).filter(|text| text != file.text())
}

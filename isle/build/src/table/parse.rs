//! Reads an instruction table.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

#[derive(Default)]
pub(crate) struct Table {
    type_sets: BTreeMap<String, Vec<String>>,
    shapes: BTreeMap<String, String>,
    pub(super) kinds: Vec<Kind>,
    pub(super) instructions: Vec<Instruction>,
}

/// What an operand may be.
pub(super) struct Kind {
    pub name: String,
    pub isle_type: String,
    pub rust: String,
}

/// The rows that share a constructor. The last is the most general, and gives the constructor its signature.
pub(super) struct Instruction {
    pub name: String,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
}

pub(super) struct Row {
    /// Empty if the instruction takes no type.
    pub types: Vec<String>,
    pub slots: Vec<Slot>,
    /// The text after the last operand that is shown.
    pub end: String,
    pub encoding: String,
}

pub(super) struct Slot {
    /// The text before the operand, or `None` if the syntax leaves the operand out.
    pub before: Option<String>,
    pub kind: usize,
    pub role: &'static str,
    /// Which of the constructor's arguments it is.
    pub input: Option<usize>,
}

const NOTES: [&str; 4] = ["flags", "compares", "commutes", "calls"];

/// The end of a type such as `i8xN`, which stands for any number of those lanes.
pub(super) const ANY_LANES: &str = "XN";

impl Row {
    pub fn takes_any_lanes(&self) -> bool {
        self.types.iter().any(|ty| ty.ends_with(ANY_LANES))
    }

    pub fn inputs(&self) -> Vec<&Slot> {
        let mut inputs: Vec<_> = self.slots.iter().filter(|slot| slot.input.is_some()).collect();
        inputs.sort_by_key(|slot| slot.input);
        inputs
    }

    pub fn results(&self) -> Vec<&Slot> {
        self.slots.iter().filter(|slot| matches!(slot.role, "Out" | "InOut" | "Early")).collect()
    }

    fn signature(&self) -> (bool, bool, usize, usize) {
        (self.types.is_empty(), self.takes_any_lanes(), self.inputs().len(), self.results().len())
    }
}

impl Table {
    /// Adds the lines of one file, which may use what earlier files declared.
    pub fn read(&mut self, file: &str, text: &str) -> Result<()> {
        for (index, line) in text.lines().enumerate() {
            let line = line.split(";;").next().unwrap_or_default().trim();
            if !line.is_empty() {
                self.line(line).with_context(|| format!("{file}:{}", index + 1))?;
            }
        }
        Ok(())
    }

    fn line(&mut self, line: &str) -> Result<()> {
        let (head, body) = line.split_once(" = ").unwrap_or_default();
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            ["types", name] => {
                self.type_sets.insert(name.to_owned(), self.types(body));
            }
            ["shape", name] => {
                self.shapes.insert(format!("@{name}"), body.trim().to_owned());
            }
            ["operand", name, isle_type] => self.kinds.push(Kind {
                name: name.to_owned(),
                isle_type: isle_type.to_owned(),
                rust: body.trim().to_owned(),
            }),
            _ => self.row(line)?,
        }
        Ok(())
    }

    fn types(&self, list: &str) -> Vec<String> {
        list.split_whitespace()
            .flat_map(|name| self.type_sets.get(name).cloned().unwrap_or_else(|| vec![name.to_uppercase()]))
            .collect()
    }

    fn row(&mut self, line: &str) -> Result<()> {
        let columns: Vec<_> = line.split('|').map(str::trim).collect();
        let [name, types, syntax, encoding, ref notes @ ..] = columns[..] else {
            bail!("a row is `constructor | types | syntax | encoding | notes`");
        };
        // In reverse order a name comes before its prefixes.
        let syntax =
            self.shapes.iter().rev().fold(syntax.to_owned(), |text, (name, shape)| text.replace(name, shape));
        let (slots, end) = self.slots(&syntax)?;
        let row = Row { types: self.types(types), slots, end, encoding: encoding.to_owned() };
        ensure!(
            row.inputs().iter().enumerate().all(|(index, slot)| slot.input == Some(index)),
            "the inputs are not numbered from 0 without gaps"
        );
        ensure!(row.results().len() <= 3, "an instruction has at most three results");
        let notes: Vec<_> =
            notes.iter().flat_map(|notes| notes.split_whitespace()).map(str::to_owned).collect();
        if let Some(note) = notes.iter().find(|note| !NOTES.contains(&note.as_str())) {
            bail!("`{note}` is not one of {NOTES:?}");
        }
        if name.is_empty() {
            let instruction = self.instructions.last_mut().context("the first row needs a constructor")?;
            ensure!(notes.is_empty(), "notes go on the first row of `{}`", instruction.name);
            ensure!(
                instruction.rows[0].signature() == row.signature(),
                "the rows of `{}` differ in their inputs or results",
                instruction.name
            );
            instruction.rows.push(row);
        } else {
            ensure!(self.instructions.iter().all(|other| other.name != name), "`{name}` is declared twice");
            self.instructions.push(Instruction { name: name.to_owned(), rows: vec![row], notes });
        }
        Ok(())
    }

    /// The operands in `<>`, and the text after the last one before any `;`.
    fn slots(&self, syntax: &str) -> Result<(Vec<Slot>, String)> {
        let (shown, hidden) = syntax.split_once(';').unwrap_or((syntax, ""));
        let (mut slots, mut end) = (Vec::<Slot>::new(), String::new());
        for (mut text, is_shown) in [(shown, true), (hidden, false)] {
            while let Some((before, rest)) = text.split_once('<') {
                let (operand, rest) = rest.split_once('>').context("an operand lacks its `>`")?;
                let inputs = slots.iter().filter(|slot| slot.input.is_some()).count();
                slots.push(self.slot(operand, is_shown.then(|| before.to_owned()), inputs)?);
                text = rest;
            }
            if is_shown {
                end = text.trim_end().to_owned();
            }
        }
        Ok((slots, end))
    }

    fn slot(&self, operand: &str, before: Option<String>, next_input: usize) -> Result<Slot> {
        let (operand, input) = match operand.split_once(" #") {
            Some((operand, input)) => (operand, input.parse()?),
            None => (operand, next_input),
        };
        let (role, kind) = operand.split_once(' ').unwrap_or(("in", operand));
        let (role, input) = match role {
            "in" => ("In", Some(input)),
            "inout" => ("InOut", Some(input)),
            "out" => ("Out", None),
            "early" => ("Early", None),
            _ => bail!("`{role}` is not `out`, `inout` or `early`"),
        };
        let kind = (self.kinds.iter().position(|known| known.name == kind))
            .with_context(|| format!("no operand kind is called `{kind}`"))?;
        Ok(Slot { before, kind, role, input })
    }
}

#[cfg(test)]
mod tests {
    use super::Table;

    fn error(rows: &str) -> String {
        let text = format!("operand R Gpr = register()\n{rows}");
        format!("{:#}", Table::default().read("t", &text).unwrap_err())
    }

    #[test]
    fn faulty_rows_are_named_by_line() {
        assert_eq!(error("add | i32 | add <Q> | e"), "t:2: no operand kind is called `Q`");
        assert_eq!(error("a | | a <R> | e\na | | b <R> | e"), "t:3: `a` is declared twice");
        assert_eq!(
            error("a | | a <R> | e\n | | a <out R> | e"),
            "t:3: the rows of `a` differ in their inputs or results"
        );
        assert_eq!(error("a | | a <R #1> | e"), "t:2: the inputs are not numbered from 0 without gaps");
    }
}

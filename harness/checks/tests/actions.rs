//! `docs/actions/` shows what the rules do. `EYOT_BLESS=1` rewrites it.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use anyhow::{Result, ensure};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::instructions::ResolvedConstraint;
use cranelift_codegen::ir::{Opcode, Type, types};
use eyot::internals::with_steps;
use eyot::{Compiler, Target};
use eyot_checks::is_refused;
use eyot_generator::forms::{FLOATS, FORMS, Form, INTS, Immediate};
use eyot_generator::{Case, Dice, cases};
use eyot_harness::clif::Choice;
use eyot_harness::machines::MACHINES;
use eyot_ir::Action;
use eyot_legalize::Step;
use rayon::prelude::*;

const MOST_BITS: u32 = 512;

/// The row that a form goes in, and the type that gives its place there. Each amount and condition has one type only.
fn place(form: &Form) -> Option<(String, Type)> {
    use Opcode::*;
    let (name, first) = (form.opcode.to_string(), form.operands.first().copied());
    let has_free_operand = !form.accesses_memory()
        && matches!(
            form.opcode.constraints().value_argument_constraint(0, form.control),
            ResolvedConstraint::Free(_)
        );
    match form.opcode {
        _ if form.widest() > MOST_BITS => None,
        Ishl | Ushr | Sshr | Rotl | Rotr => (form.operands[1] == types::I32).then_some((name, form.control)),
        Select | SelectSpectreGuard | Bmask => (first? == types::I8).then_some((name, form.control)),
        VhighBits => (form.control == types::I32).then_some((name, first?)),
        _ if form.control.is_invalid() || form.opcode.can_load() => Some((name, form.results[0])),
        _ if has_free_operand => Some((format!("{name} from {}", first?.lane_type()), form.control)),
        _ => Some((name, form.control)),
    }
}

fn letter(target: &Target, form: &Form, cases: &HashMap<String, Case>) -> Result<char> {
    let immediate = match form.opcode {
        Opcode::Fcmp => Immediate::Float(FloatCC::Equal),
        _ => form.immediates(&mut Dice::seeded(0))[0],
    };
    let mut function = cases[&format!("{form}{immediate}")].functions[0].clone();
    if is_refused(target, &function) {
        return Ok('!');
    }
    let (steps, ()) = with_steps(&mut Compiler::new(target), |compiler| compiler.legalize(&mut function))?;
    let name = form.opcode.to_string();
    // A shuffle may first be folded to another, which lies deeper.
    let is_own = |step: &&Step| step.operation == name && (step.depth == 0 || form.opcode == Opcode::Shuffle);
    Ok(match steps.iter().find(is_own).map(|step| step.action) {
        Some(Action::Legal) => 'L',
        Some(Action::Promote { .. }) => 'p',
        Some(Action::Widen { .. }) => 'w',
        Some(Action::Split) => 's',
        Some(Action::Expand) => 'e',
        Some(Action::Scalarize) => 'x',
        None => '=',
    })
}

fn page(line: &str) -> Result<String> {
    let target = Choice::of(&format!("{line} opt_level=none")).resolve()?.target;
    let cases =
        &cases::operations(target.pointer_type()).into_iter().map(|case| (case.name(), case)).collect();
    let lanes: Vec<Type> = INTS.into_iter().chain(FLOATS).collect();
    let mut names: Vec<String> = Vec::new();
    let mut letters = HashMap::new();
    for form in FORMS.iter() {
        let Some((name, ty)) = place(form) else { continue };
        if !names.contains(&name) {
            names.push(name.clone());
        }
        letters.insert((name, ty), letter(&target, form, cases)?);
    }
    let mut rows: Vec<(Vec<String>, String)> = Vec::new();
    for name in names {
        let cell = |lane: &Type| {
            let types = (0..7).filter_map(|log2| lane.by(1 << log2)).filter(|ty| ty.bits() <= MOST_BITS);
            let cell: String = types.map(|ty| letters.get(&(name.clone(), ty)).unwrap_or(&'.')).collect();
            if cell.chars().all(|letter| letter == '.') { " |".to_owned() } else { format!(" `{cell}` |") }
        };
        let cells: String = lanes.iter().map(cell).collect();
        match rows.iter_mut().find(|(_, other)| *other == cells) {
            Some((alike, _)) => alike.push(name),
            None => rows.push((vec![name], cells)),
        }
    }
    let mut text = format!(
        "# Actions on `{line}`\n\nGenerated from the rules. [Actions](../actions.md) has the key.\n\n"
    );
    let heads: String = lanes.iter().map(|lane| format!(" {lane} |")).collect();
    writeln!(text, "| Operation |{heads}\n|{}", " --- |".repeat(lanes.len() + 1))?;
    for (names, cells) in rows {
        writeln!(text, "| {} |{cells}", names.join(", "))?;
    }
    Ok(text)
}

#[test]
fn the_pages_show_the_rules() -> Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let index = fs::read_to_string(docs.join("actions.md"))?;
    let pages: Vec<_> = MACHINES.iter().flat_map(|machine| machine.action_pages).collect();
    pages.par_iter().try_for_each(|(name, line)| {
        let (file, text) = (format!("actions/{name}.md"), page(line)?);
        if env::var_os("EYOT_BLESS").is_some() {
            fs::write(docs.join(&file), &text)?;
        }
        let is_current = fs::read_to_string(docs.join(&file)).is_ok_and(|old| old.lines().eq(text.lines()));
        ensure!(is_current, "docs/{file} is stale: run this test with EYOT_BLESS=1");
        ensure!(index.contains(&file), "docs/actions.md has no link to {file}");
        Ok(())
    })
}

//! Alternatives in patterns, which ISLE lacks and which tables of opcodes and types need.
//!
//! `(any $F32 $F64)` matches either pattern, and `(ops iadd isub)` either opcode. A rule with alternatives becomes
//! one rule for each, so that ISLE's overlap check stays exact. An extractor without arguments whose body has
//! alternatives names a group, and needs no `decl`.

use std::collections::HashMap;

use cranelift_isle::ast::{Def, Ident, Pattern, Rule};
use cranelift_isle::lexer::Pos;

type Groups = HashMap<String, Pattern>;

pub fn expand(definitions: Vec<Def>) -> Vec<Def> {
    let mut groups = Groups::new();
    for definition in &definitions {
        if let Def::Extractor(extractor) = definition
            && extractor.args.is_empty()
            && choices(&extractor.template, &groups).len() > 1
        {
            groups.insert(extractor.term.0.clone(), extractor.template.clone());
        }
    }
    let mut expanded = Vec::new();
    for definition in definitions {
        match definition {
            Def::Rule(rule) => expanded.extend(
                choices(&rule.pattern, &groups)
                    .into_iter()
                    .map(|pattern| Def::Rule(Rule { pattern, ..rule.clone() })),
            ),
            Def::Extractor(extractor) if groups.contains_key(&extractor.term.0) => {}
            other => expanded.push(other),
        }
    }
    expanded
}

/// The plain patterns that `pattern` stands for.
fn choices(pattern: &Pattern, groups: &Groups) -> Vec<Pattern> {
    match pattern {
        Pattern::Term { sym, args, pos } => match sym.0.as_str() {
            "any" => args.iter().flat_map(|choice| choices(choice, groups)).collect(),
            "ops" => args.iter().flat_map(|name| choices(&opcode(name), groups)).collect(),
            name if groups.contains_key(name) => choices(&groups[name], groups),
            _ => combinations(args, groups)
                .map(|args| Pattern::Term { sym: sym.clone(), args, pos: *pos })
                .collect(),
        },
        Pattern::And { subpats, pos } => {
            combinations(subpats, groups).map(|subpats| Pattern::And { subpats, pos: *pos }).collect()
        }
        Pattern::BindPattern { var, subpat, pos } => choices(subpat, groups)
            .into_iter()
            .map(|choice| Pattern::BindPattern { var: var.clone(), subpat: Box::new(choice), pos: *pos })
            .collect(),
        Pattern::ConstPrim { val, pos } => vec![with_shape(pattern, &val.0, *pos)],
        _ => vec![pattern.clone()],
    }
}

/// Adds to a type constant the shape that it implies, or the overlap check would think that `$I8` may be a `(vector)`.
fn with_shape(constant: &Pattern, name: &str, pos: Pos) -> Pattern {
    if !name.starts_with(['I', 'F']) || !name[1..].starts_with(|c: char| c.is_ascii_digit()) {
        return constant.clone();
    }
    let args = [name.starts_with('F'), name.contains('X')].map(|val| Pattern::ConstBool { val, pos }).into();
    let shape = Pattern::Term { sym: Ident("shape".to_owned(), pos), args, pos };
    Pattern::And { subpats: vec![constant.clone(), shape], pos }
}

fn combinations(patterns: &[Pattern], groups: &Groups) -> impl Iterator<Item = Vec<Pattern>> + use<> {
    let mut rows = vec![Vec::new()];
    for pattern in patterns {
        let choices = choices(pattern, groups);
        rows = rows
            .iter()
            .flat_map(|row| {
                choices.iter().map(move |choice| [&row[..], std::slice::from_ref(choice)].concat())
            })
            .collect();
    }
    rows.into_iter()
}

/// Reads `fcvt_to_sint` as `(Opcode.FcvtToSint)`, and leaves a group as it is.
fn opcode(name: &Pattern) -> Pattern {
    let Pattern::Var { var, pos } = name else { return name.clone() };
    let variant: String = var.0.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    Pattern::Term { sym: Ident(format!("Opcode.{variant}"), var.1), args: Vec::new(), pos: *pos }
}

//! Callers and callees in CLIF.

use super::signature::{STRUCTS, Signature, Values, bytes};

/// A value is named for its offset. `v1` and `v2` are the buffers.
pub fn names(values: &Values) -> String {
    values.iter().map(|(_, at)| format!("v{}", at + 8)).collect::<Vec<_>>().join(", ")
}

pub fn loads(values: &Values) -> String {
    let load = |&(ty, at): &(&str, usize)| match STRUCTS.contains(&ty) {
        true => format!("v{0} = iconst.i64 {at}\nv{1} = iadd v1, v{0}\n", at + 9, at + 8),
        false => format!("v{} = load.{ty} aligned v1+{at}\n", at + 8),
    };
    values.iter().map(load).collect()
}

pub fn stores(values: &Values) -> String {
    let word = |at: usize, offset: usize| {
        format!("v{0} = load.i64 v{1}+{offset}\nstore v{0}, v2+{2}\n", at + offset + 9, at + 8, at + offset)
    };
    let store = |&(ty, at): &(&str, usize)| match STRUCTS.contains(&ty) {
        true => (0..bytes(ty)).step_by(8).map(|offset| word(at, offset)).collect(),
        false => format!("store aligned v{}, v2+{at}\n", at + 8),
    };
    values.iter().map(store).collect()
}

pub const GLOBALS: &str = "gv0 = symbol %given\ngv1 = symbol %seen\n";
pub const BUFFERS: &str = "v1 = symbol_value.iptr gv0\nv2 = symbol_value.iptr gv1\n";

pub fn clif_caller(index: usize, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [ballast, _], .. } = signature;
    let assigned = if results.is_empty() { String::new() } else { names(results) + " = " };
    let call = format!("{assigned}call fn0({})\n", names(parameters));
    let body = loads(ballast) + &loads(parameters) + &call + &stores(results) + &stores(ballast);
    let callee = format!("fn0 = %callee{index}{}\n", signature.clif());
    format!("function %caller{index}() system_v {{\n{GLOBALS}{callee}block0:\n{BUFFERS}{body}return\n}}\n")
}

pub fn block_header(parameters: &Values) -> String {
    let typed = |&(ty, at): &(&str, usize)| {
        format!("v{}: {}", at + 8, if STRUCTS.contains(&ty) { "i64" } else { ty })
    };
    format!("block0({}):\n", parameters.iter().map(typed).collect::<Vec<_>>().join(", "))
}

pub fn clif_callee(name: &str, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [_, ballast], .. } = signature;
    let body = loads(ballast) + &stores(parameters) + &stores(ballast) + &loads(results);
    let (header, results) = (block_header(parameters), names(results));
    format!("function %{name}{} {{\n{GLOBALS}{header}{BUFFERS}{body}return {results}\n}}\n", signature.clif())
}

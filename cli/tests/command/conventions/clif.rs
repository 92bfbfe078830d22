//! Callers and callees in CLIF.

use super::signature::{STRUCTS, Signature, Value, Values, bytes, clif_types};

/// Each value is named after its offset in the buffers. `v1` and `v2` are the buffers' addresses.
pub fn names(values: &[Value]) -> String {
    values.iter().map(|(_, at)| format!("v{}", at + 8)).collect::<Vec<_>>().join(", ")
}

pub fn loads(values: &Values) -> String {
    let load = |&(ty, at): &(&str, usize)| match STRUCTS.contains(&ty) {
        true => format!("v{0} = iconst.iptr {at}\nv{1} = iadd v1, v{0}\n", at + 9, at + 8),
        false => format!("v{} = load.{ty} aligned v1+{at}\n", at + 8),
    };
    values.iter().map(load).collect()
}

/// Copies a struct to `seen`, then clobbers it. That changes `given` unless the struct was passed as a copy.
fn store_struct(at: usize, bytes: usize) -> String {
    let words = (0..bytes / 8).map(|index| ("i64", 8 * index));
    let copy = |(ty, offset): (&str, usize)| {
        format!("v{0} = load.{ty} v{1}+{offset}\nstore v{0}, v2+{2}\n", at + offset + 9, at + 8, at + offset)
    };
    let copied: String = words.chain((bytes / 8 * 8..bytes).map(|offset| ("i8", offset))).map(copy).collect();
    format!("{copied}v{0} = bnot v{1}\nstore v{0}, v{2}\n", at + 7, at + 9, at + 8)
}

pub fn stores(values: &Values) -> String {
    let store = |&(ty, at): &(&str, usize)| match STRUCTS.contains(&ty) {
        true => store_struct(at, bytes(ty)),
        false => format!("store aligned v{}, v2+{at}\n", at + 8),
    };
    values.iter().map(store).collect()
}

pub const GLOBALS: &str = "gv0 = symbol %given\ngv1 = symbol %seen\n";
pub const BUFFERS: &str = "v1 = symbol_value.iptr gv0\nv2 = symbol_value.iptr gv1\n";

pub fn clif_caller(index: usize, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [ballast, _], .. } = signature;
    let assigned = if results.is_empty() { String::new() } else { names(results) + " = " };
    let named = signature.named.filter(|_| signature.is_marked);
    let (declared, unnamed) = parameters.split_at(named.unwrap_or(parameters.len()));
    let arguments = names(declared);
    let mut call = match index % 3 {
        1 => format!("v3 = func_addr.iptr fn0\n{assigned}call_indirect sig0, v3({arguments})\n"),
        2 if matches!(signature.convention, "system_v" | "apple_aarch64") => {
            let returned: Vec<_> = (0..results.len()).map(|index| format!("ret{index}")).collect();
            let header = block_header(results).replace("block0", "block1");
            format!("try_call fn0({arguments}), sig0, block1({}), []\n{header}", returned.join(", "))
        }
        _ => format!("{assigned}call fn0({arguments})\n"),
    };
    let mut callee = format!("sig0 = {}\nfn0 = %callee{index} sig0\n", signature.clif_with(declared));
    if signature.is_marked {
        callee += &format!("fn1 = %eyot_variadic({})\n", clif_types(unnamed));
        call = format!("call fn1({})\n{call}", names(unnamed));
    }
    let body = loads(ballast) + &loads(parameters) + &call + &stores(results) + &stores(ballast);
    format!("function %caller{index}() {{\n{GLOBALS}{callee}block0:\n{BUFFERS}{body}return\n}}\n")
}

pub fn block_header(parameters: &Values) -> String {
    let typed = |&(ty, at): &(&str, usize)| {
        format!("v{}: {}", at + 8, if STRUCTS.contains(&ty) { "iptr" } else { ty })
    };
    format!("block0({}):\n", parameters.iter().map(typed).collect::<Vec<_>>().join(", "))
}

pub fn clif_callee(name: &str, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [_, ballast], .. } = signature;
    let body = loads(ballast) + &stores(parameters) + &stores(ballast) + &loads(results);
    let (header, results) = (block_header(parameters), names(results));
    format!("function %{name}{} {{\n{GLOBALS}{header}{BUFFERS}{body}return {results}\n}}\n", signature.clif())
}

//! A file's functions as text: assembly, or legalized CLIF.

use std::fmt::Write;

use anyhow::{Result, bail};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{ExtFuncData, ExternalName, Function, InstBuilder, UserFuncName};
use cranelift_codegen::settings::{self, Flags};
use eyot::internals::{Assembly, description};
use eyot::{ATOMIC_LOCK_SYMBOL, Compiler, Engine, Target};
use eyot_machine::definition::Referent;
use rayon::prelude::*;

use crate::clif::{ClifFile, function_text};
use crate::object;
use crate::unit::{Failure, Unit, symbol_of, verify_anyway};

/// The results for all the functions of `file`, or an error with a line for each one that failed.
pub fn all_or_errors<T>(file: &ClifFile, results: Vec<Result<T, Failure>>) -> Result<Vec<T>> {
    let describe = |(index, result): (usize, &Result<T, Failure>)| {
        result.as_ref().err().map(|failure| file.at_entity(index, failure.entity, failure))
    };
    let errors: Vec<String> = results.iter().enumerate().filter_map(describe).collect();
    if !errors.is_empty() {
        bail!(errors.join("\n"));
    }
    Ok(results.into_iter().flatten().collect())
}

/// Legalizes each function, in parallel.
pub fn legalize_all(target: &Target, functions: &[Function]) -> Vec<Result<Function, Failure>> {
    let legalize = |compiler: &mut Compiler, function: &Function| {
        verify_anyway(target, function)?;
        let mut function = function.clone();
        eyot::internals::legalize_for_text(compiler, &mut function)?;
        Ok(function)
    };
    functions.par_iter().map_init(|| Compiler::new(target), legalize).collect()
}

/// The legalized text of `file`. It names its target and keeps the run lines, so it runs like the original.
pub fn legalized_clif(file: &ClifFile, target: &Target) -> Result<String> {
    let functions = all_or_errors(file, legalize_all(target, &file.functions))?;
    let has_run_lines = (0..functions.len()).any(|index| file.run_lines(index).next().is_some());
    let mut text = format!("{}{}", if has_run_lines { "test run\n" } else { "" }, header(target)?);
    for (index, function) in functions.iter().enumerate() {
        write!(text, "\n{}", function_text(function))?;
        let original = &file.functions[index];
        if function.signature != original.signature && file.run_lines(index).next().is_some() {
            let wrapper = function_text(&wrapper_for_run_lines(file, original));
            write!(text, "\n; Takes the types of the run lines, so it is left as it is.\n{wrapper}")?;
        }
        for (line, _) in file.run_lines(index) {
            writeln!(text, "{}", line.text)?;
        }
    }
    Ok(text)
}

/// The lines that choose `target`, both in Eyot and in Cranelift's own tools, whose defaults differ.
pub fn header(target: &Target) -> Result<String> {
    let mut builder = Target::lookup(target.triple().clone())?;
    let defaults = [builder.finish()?.flags().clone(), Flags::new(settings::builder())];
    let mut text = String::new();
    for flag in target.flags().iter() {
        let differs =
            |default: settings::Value| default.name == flag.name && default.to_string() != flag.to_string();
        if defaults.iter().flat_map(Flags::iter).any(differs) {
            writeln!(text, "set {}={}", flag.name, flag.value_string())?;
        }
    }
    write!(text, "target {}", target.triple())?;
    for feature in target.features() {
        builder.enable(feature)?;
        write!(text, " {feature}")?;
    }
    if builder.finish()?.engine() != target.engine() {
        write!(text, " engine={}", target.engine())?;
    }
    Ok(text + "\n")
}

/// A wrapper that calls `original` with its signature from before legalization. Compiling the wrapper flattens that
/// call in the same way as `original`'s own signature.
fn wrapper_for_run_lines(file: &ClifFile, original: &Function) -> Function {
    let mut name = format!("run_{}", symbol_of(&original.name).replace(':', "_"));
    while file.functions.iter().any(|function| symbol_of(&function.name) == name) {
        name.push('_');
    }
    let mut wrapper = Function::with_name_signature(UserFuncName::testcase(name), original.signature.clone());
    let name = match &original.name {
        UserFuncName::User(name) => ExternalName::user(wrapper.declare_imported_user_function(name.clone())),
        UserFuncName::Testcase(name) => ExternalName::TestCase(name.clone()),
    };
    let signature = wrapper.import_signature(original.signature.clone());
    let callee = wrapper.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
    let block = wrapper.dfg.make_block();
    let params = original.signature.params.iter();
    let arguments: Vec<_> =
        params.map(|param| wrapper.dfg.append_block_param(block, param.value_type)).collect();
    let mut cursor = FuncCursor::new(&mut wrapper);
    cursor.insert_block(block);
    let call = cursor.ins().call(callee, &arguments);
    let results = cursor.func.dfg.inst_results(call).to_vec();
    cursor.ins().return_(&results);
    wrapper
}

/// Joins the listings of `units`, which must have been compiled with listings on. The native engine's text is valid
/// input for an assembler.
pub fn assembly(target: &Target, units: &[Unit]) -> Result<String> {
    let (directives, trailer) = match description(target).assembly {
        Assembly::Gnu { directives, trailer } => (directives, trailer),
        Assembly::Output => return Ok(String::from_utf8(object::write(target, units)?)?),
        Assembly::Wat => return wasmprinter::print_bytes(object::write(target, units)?),
    };
    let is_native = target.engine() == Engine::Native;
    let mut text = String::new();
    if is_native {
        text.extend(
            directives(&Vec::from_iter(target.features())).iter().map(|line| format!("    {line}\n")),
        );
        text.push_str("    .section .note.GNU-stack, \"\", %progbits\n    .text\n");
    }
    for unit in units {
        let (symbol, listing) = (&unit.symbol, unit.code.listing().unwrap_or_default());
        text.push_str(if text.is_empty() { "" } else { "\n" });
        // The quotes keep a name such as `rax` or `1` from being read as something else.
        text += &if is_native {
            let alignment = unit.code.alignment();
            format!(
                "    .globl \"{symbol}\"\n    .type \"{symbol}\", %function\n    .balign {alignment}\n\
                 \"{symbol}\":\n{listing}    .size \"{symbol}\", . - \"{symbol}\"\n"
            )
        } else {
            format!("{symbol}:\n{listing}")
        };
    }
    text += &trailer(&Vec::from_iter(units.iter().map(|unit| unit.definition.clone())))?;
    let lock = Referent::Data(ATOMIC_LOCK_SYMBOL.to_owned());
    if is_native
        && units
            .iter()
            .flat_map(|unit| &unit.definition.references)
            .any(|reference| reference.referent == lock)
    {
        text += &format!(
            "\n    .bss\n    .weak {ATOMIC_LOCK_SYMBOL}\n    .balign 4\n{ATOMIC_LOCK_SYMBOL}:\n    .zero 4\n"
        );
    }
    Ok(text)
}

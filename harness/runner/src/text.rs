//! A file's functions as legalized CLIF.

use std::fmt::Write;

use anyhow::{Result, bail};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{ExtFuncData, ExternalName, Function, InstBuilder, Signature, UserFuncName};
use cranelift_codegen::settings::{self, Flags};
use eyot::{Compiler, Target};
use rayon::prelude::*;

use crate::clif::{ClifFile, function_text};
use crate::unit::{Failure, symbol_of, verify_anyway};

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
        let original = file.run_signature(index);
        if function.signature != original && file.run_lines(index).next().is_some() {
            let wrapper = function_text(&wrapper_for_run_lines(file, &function.name, original));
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
    let baseline = builder.finish()?;
    let defaults = [baseline.flags().clone(), Flags::new(settings::builder())];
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
        builder.apply(feature)?;
        write!(text, " {feature}")?;
    }
    for feature in baseline.features().filter(|&name| target.features().all(|own| own != name)) {
        builder.set(feature, "false")?;
        write!(text, " {feature}=false")?;
    }
    if builder.finish()?.engine() != target.engine() {
        write!(text, " engine={}", target.engine())?;
    }
    Ok(text + "\n")
}

/// A wrapper that calls `callee` with its signature from before legalization. Compiling the wrapper flattens that
/// call in the same way as `callee`'s own signature.
fn wrapper_for_run_lines(file: &ClifFile, callee: &UserFuncName, original: Signature) -> Function {
    let mut name = format!("run_{}", symbol_of(callee).replace(':', "_"));
    while file.functions.iter().any(|function| symbol_of(&function.name) == name) {
        name.push('_');
    }
    let mut wrapper = Function::with_name_signature(UserFuncName::testcase(name), original.clone());
    let name = match callee {
        UserFuncName::User(name) => ExternalName::user(wrapper.declare_imported_user_function(name.clone())),
        UserFuncName::Testcase(name) => ExternalName::TestCase(name.clone()),
    };
    let signature = wrapper.import_signature(original.clone());
    let callee = wrapper.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
    let block = wrapper.dfg.make_block();
    let params = original.params.iter();
    let arguments: Vec<_> =
        params.map(|param| wrapper.dfg.append_block_param(block, param.value_type)).collect();
    let mut cursor = FuncCursor::new(&mut wrapper);
    cursor.insert_block(block);
    let call = cursor.ins().call(callee, &arguments);
    let results = cursor.func.dfg.inst_results(call).to_vec();
    cursor.ins().return_(&results);
    wrapper
}

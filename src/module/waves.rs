//! Compiles a GPU's functions again once their callees are known. `eyot_machine::gpu::revise_callers` says why.

use std::collections::HashMap;

use cranelift_codegen::ir::{ExternalName, SourceLoc, UserFuncName};
use eyot_machine::definition::{Definition, SourceLine, Visibility};
use eyot_machine::gpu::{Revision, revise_callers};
use eyot_machine::listing::symbol_of_external;

use crate::target::Backend;
use crate::{CompiledFunction, Compiler, Error, Result, Target};

/// Replaces and appends definitions, and returns the index and the code of each of those.
pub(crate) fn join_waves(
    target: &Target,
    definitions: &mut Vec<Definition>,
    listing: bool,
) -> Result<Vec<(usize, CompiledFunction)>> {
    let Backend::Native { backend, .. } = &target.backend else { return Ok(Vec::new()) };
    if definitions.iter().all(|definition| definition.source.is_none()) {
        return Ok(Vec::new());
    }
    let mut compiler = Compiler::new(target);
    compiler.set_listing(listing);
    let mut revised = Vec::new();
    let revisions = revise_callers(definitions, backend.needs_member_mask()).map_err(Error)?;
    for Revision { name, mut function, origin } in revisions {
        function.name = UserFuncName::testcase(&name);
        let old = origin.map(|index| &definitions[index]);
        let compile =
            if old.is_some_and(|old| old.is_kernel) { Compiler::compile_kernel } else { Compiler::compile };
        let code = compile(&mut compiler, &function).map_err(|error| error.within(&format!("%{name}")))?;

        let referents = old.iter().flat_map(|old| &old.references).map(|reference| &reference.referent);
        let referents: HashMap<_, _> = referents.filter_map(|own| Some((own.name()?, own))).collect();
        let declared = |name: &ExternalName| {
            referents.get(&*symbol_of_external(name, &function)).map(|&own| own.clone())
        };
        let positions = old.map(positions_in).unwrap_or_default();
        let replaced = origin.filter(|&index| definitions[index].name == name);
        let definition = Definition {
            visibility: replaced.map_or(Visibility::Local, |index| definitions[index].visibility),
            lines: code.lines(|location| positions.get(&location).map(|&line| line.clone()))?,
            ..code.definition(target, name, &function, &declared)
        };
        revised.push((replaced, definition, code));
    }
    let place = |(replaced, definition, code)| {
        match replaced {
            Some(index) => definitions[index] = definition,
            None => definitions.push(definition),
        }
        (replaced.unwrap_or(definitions.len() - 1), code)
    };
    Ok(revised.into_iter().map(place).collect())
}

/// What each source location means, by the definition's line table.
fn positions_in(definition: &Definition) -> HashMap<SourceLoc, &SourceLine> {
    let (lines, runs) = (&definition.lines, definition.source.iter().flat_map(|source| &source.locations));
    let at = |offset: u32| lines[..lines.partition_point(|row| row.0 <= offset)].last().map(|row| &row.1);
    let start = lines.first().map(|row| (SourceLoc::default(), &row.1));
    runs.filter_map(|(run, location)| Some((*location, at(run.start)?))).chain(start).collect()
}

//! Turns a compiled function into a definition: names for its relocation targets, and lines for its source locations.

use std::collections::HashMap;
use std::sync::Arc;

use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, SourceLoc};
use eyot_machine::code::RelocationKind as Kind;
use eyot_machine::definition::{self, Definition, Reference, Referent, Source, SourceLine};
use eyot_machine::listing::symbol_of_external;

use crate::compiled::{CompiledFunction, Relocation, RelocationKind, RelocationTarget};
use crate::{Error, ErrorKind, Result, Target};

impl CompiledFunction {
    /// `function` is the source of this code. `declared` resolves the names that a module knows.
    pub(crate) fn definition(
        &self,
        target: &Target,
        name: String,
        function: &Function,
        declared: &dyn Fn(&ExternalName) -> Option<Referent>,
    ) -> Definition {
        let fixed = |signature: &_| target.fixed_signature(signature).expect("the function has compiled");
        let kind = definition::Kind::Function {
            signature: fixed(&function.signature),
            unwind: self.unwind.clone(),
            windows_unwind: self.windows_unwind.clone(),
        };
        let callees = function.dfg.ext_funcs.values().map(|callee| (&callee.name, callee.signature));
        let callees: HashMap<_, _> = callees.collect();
        // On Wasm, the type of a variadic function has a parameter that its declaration lacks.
        let variadic = eyot_abi::variadic::buffered_callees(function, target.pointer_type());
        let reference = |&Relocation { offset, kind, target: ref to, addend }: &Relocation| {
            let kind = match kind {
                RelocationKind::Cranelift(kind) => Kind::Cranelift(kind),
                RelocationKind::Elf(r_type) => Kind::Elf(r_type),
                RelocationKind::Coff(number) => Kind::Coff(number),
                RelocationKind::Wasm(r_type) => Kind::Wasm(r_type),
                RelocationKind::Ptx => Kind::Ptx,
            };
            let (referent, signature) = match to {
                RelocationTarget::Offset(offset) => (Referent::Offset(*offset), None),
                RelocationTarget::Signature(signature) => (Referent::Type, Some(&**signature)),
                RelocationTarget::Name(name) => {
                    let signature = callees.get(name).map(|&signature| &function.dfg.signatures[signature]);
                    let signature = variadic.get(name).or(signature);
                    let is_tls = target.relocation(kind).is_some_and(|row| row.is_thread_local());
                    (
                        declared(name).unwrap_or_else(|| by_use(name, function, is_tls, signature.is_some())),
                        signature,
                    )
                }
            };
            let signature =
                signature.filter(|_| matches!(kind, Kind::Wasm(_) | Kind::Ptx)).map(|it| Box::new(fixed(it)));
            Reference { offset, kind, referent, addend, signature }
        };
        let references = self.relocations.iter().map(reference).collect();
        Definition {
            references,
            is_kernel: self.is_kernel,
            resources: self.resources,
            source: target.is_gpu().then(|| Arc::new(self.source(target, function, declared))),
            ..Definition::new(name, kind, self.bytes.clone(), self.alignment.into())
        }
    }

    fn source(
        &self,
        target: &Target,
        original: &Function,
        declared: &dyn Fn(&ExternalName) -> Option<Referent>,
    ) -> Source {
        let mut function = original.clone();
        target.fix_vectors(&mut function).expect("the function has compiled");
        let FunctionStencil { dfg, global_values, .. } = &mut function.stencil;
        let symbols = global_values.values_mut().filter_map(|value| match value {
            GlobalValueData::Symbol { name, .. } => Some(name),
            _ => None,
        });
        for name in dfg.ext_funcs.values_mut().map(|callee| &mut callee.name).chain(symbols) {
            let symbol = declared(name).and_then(|referent| referent.name().map(str::to_owned));
            *name = ExternalName::testcase(symbol.unwrap_or_else(|| symbol_of_external(name, original)));
        }
        Source { function, locations: self.source_locations.clone() }
    }

    /// The rows of the function's line table. Code that has no position belongs to the row before it.
    pub(crate) fn lines(
        &self,
        mut position: impl FnMut(SourceLoc) -> Option<SourceLine>,
    ) -> Result<Vec<(u32, SourceLine)>> {
        let start = position(SourceLoc::default());
        let runs = self.source_locations.iter().filter(|(run, _)| !run.is_empty());
        let mut rows: Vec<_> =
            runs.filter_map(|(run, location)| Some((run.start, position(*location)?))).collect();
        rows.dedup_by(|later, earlier| later.1 == earlier.1);
        // A debugger takes the second row as the end of the prologue.
        if let Some(start) = start.or_else(|| Some(rows.first()?.1.clone())) {
            rows.insert(0, (0, start));
        }
        match rows.iter().map(|row| &row.1.file).find(|file| file.is_empty() || file.contains('\0')) {
            Some(file) => {
                Err(Error::new(ErrorKind::Invalid, format!("{file:?} cannot be a source file's name")))
            }
            None => Ok(rows),
        }
    }
}

/// Infers the kind of an undeclared symbol from how it is used.
fn by_use(name: &ExternalName, function: &Function, is_tls: bool, is_callee: bool) -> Referent {
    let symbol = symbol_of_external(name, function);
    match name {
        ExternalName::LibCall(_) => Referent::Function(symbol),
        ExternalName::KnownSymbol(_) => Referent::Data(symbol),
        _ if is_tls => Referent::ThreadLocal(symbol),
        _ if is_callee => Referent::Function(symbol),
        _ => Referent::Data(symbol),
    }
}

//! Resolves a compiled function's relocation targets to symbol names.

use std::collections::HashMap;

use cranelift_codegen::ir::{ExternalName, Function, UserExternalName};
use eyot_machine::code::RelocationKind as Kind;
use eyot_machine::definition::{self, Definition, Reference, Referent};
use eyot_machine::listing::symbol_of_external;

use crate::Target;
use crate::compiled::{CompiledFunction, Relocation, RelocationKind, RelocationTarget};

impl CompiledFunction {
    /// `function` is the source of this code. `declared` resolves the user names that have a declaration.
    pub(crate) fn definition(
        &self,
        target: &Target,
        name: String,
        function: &Function,
        declared: &dyn Fn(&UserExternalName) -> Option<Referent>,
    ) -> Definition {
        let kind = definition::Kind::Function {
            signature: function.signature.clone(),
            unwind: self.unwind.clone(),
            windows_unwind: self.windows_unwind.clone(),
        };
        let callees = function.dfg.ext_funcs.values().map(|callee| (&callee.name, callee.signature));
        let callees: HashMap<_, _> = callees.collect();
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
                    let known = if let ExternalName::User(user) = *name {
                        declared(&function.params.user_named_funcs()[user])
                    } else {
                        None
                    };
                    let is_tls = target.relocation(kind).is_some_and(|row| row.is_thread_local());
                    (known.unwrap_or_else(|| by_use(name, function, is_tls, signature.is_some())), signature)
                }
            };
            let signature =
                signature.filter(|_| matches!(kind, Kind::Wasm(_) | Kind::Ptx)).cloned().map(Box::new);
            Reference { offset, kind, referent, addend, signature }
        };
        let references = self.relocations.iter().map(reference).collect();
        Definition {
            references,
            is_kernel: self.is_kernel,
            resources: self.resources,
            ..Definition::new(name, kind, self.bytes.clone(), self.alignment.into())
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

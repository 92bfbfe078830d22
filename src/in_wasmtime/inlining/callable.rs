//! The functions that a function's code can call.

use cranelift_codegen::entity::{EntityRef, PrimaryMap};
use cranelift_codegen::ir::{Function, UserExternalName, UserExternalNameRef};
use indexmap::IndexSet;

/// A copy of the table of names in Wasmtime's version of a function. A relocation in a cache entry is an index into it.
///
/// The table starts as the function's own names. Each call that Wasmtime inlines appends the callee's table, less the
/// names that are there already.
pub(in crate::in_wasmtime) struct Callable {
    names: IndexSet<UserExternalName>,
    /// False if Wasmtime's table may go on, because it inlined a function whose names are unknown.
    is_whole: bool,
}

/// Wasmtime's index for each of a function's names, if it has one.
pub(in crate::in_wasmtime) type Renumbering = PrimaryMap<UserExternalNameRef, Option<UserExternalNameRef>>;

impl Callable {
    /// `function` is as it was logged. `inlined` has the table of each callee that Wasmtime inlined, where it is known.
    pub(super) fn new<'a>(function: &Function, inlined: impl Iterator<Item = Option<&'a Self>>) -> Self {
        let mut names: IndexSet<_> = function.params.user_named_funcs().values().cloned().collect();
        for callee in inlined {
            names.extend(callee.into_iter().flat_map(|callee| callee.names.iter().cloned()));
            if !callee.is_some_and(|callee| callee.is_whole) {
                return Self { names, is_whole: false };
            }
        }
        Self { names, is_whole: true }
    }

    pub(super) fn contains(&self, name: &UserExternalName) -> bool {
        self.names.contains(name)
    }

    pub fn renumbering(&self, function: &Function) -> Renumbering {
        let names = function.params.user_named_funcs().values();
        names.map(|name| self.names.get_index_of(name).map(UserExternalNameRef::new)).collect()
    }
}

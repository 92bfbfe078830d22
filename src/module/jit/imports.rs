//! Finds the addresses of the symbols that a JIT module does not define.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::atomic::AtomicU32;

use cranelift_codegen::isa::CallConv;
use cranelift_module::Linkage;
use target_lexicon::HOST;

use super::system;
use crate::module::contents::Contents;
use crate::{ATOMIC_LOCK_SYMBOL, Error, ErrorKind, Result, Target};

/// The spin lock for atomic accesses, which all the modules of a process share.
static ATOMIC_LOCK: AtomicU32 = AtomicU32::new(0);

pub(crate) type Lookup = Box<dyn Fn(&str) -> Option<*const u8> + Send>;

#[derive(Default)]
pub(super) struct Imports {
    /// The address of each import that the user supplied or a lookup found.
    pub symbols: HashMap<String, usize>,
    pub lookups: Vec<Lookup>,
}

impl Imports {
    /// The address that the user gives for a name.
    pub fn supplied(&self, name: &str) -> Option<usize> {
        let looked_up = || self.lookups.iter().rev().find_map(|lookup| lookup(name));
        self.symbols.get(name).copied().or_else(|| Some(looked_up()?.expose_provenance()))
    }

    pub fn find(&self, name: &str, contents: &Contents) -> Result<usize> {
        let own = || (name == ATOMIC_LOCK_SYMBOL).then(|| ATOMIC_LOCK.as_ptr().expose_provenance());
        let linkage = contents.lacks(name);
        let in_process = || {
            process_symbol(contents.target(), name)
                .filter(|_| !linkage.is_some_and(Linkage::requires_definition))
        };
        let absent = || (linkage == Some(Linkage::Preemptible)).then_some(0);
        self.supplied(name).or_else(own).or_else(in_process).or_else(absent).ok_or_else(|| {
            Error::new(
                ErrorKind::Invalid,
                format!("cannot find the import %{name}: give its address with `symbol`"),
            )
        })
    }
}

/// Windows and the other systems call C differently, so the process's functions are of no use to code for the other.
fn process_symbol(target: &Target, name: &str) -> Option<usize> {
    let is_foreign = target.triple().architecture == HOST.architecture
        && (target.default_call_conv() == CallConv::WindowsFastcall) != cfg!(windows);
    Some(system::process_symbol(&CString::new(name).ok().filter(|_| !is_foreign)?)?.expose_provenance())
}

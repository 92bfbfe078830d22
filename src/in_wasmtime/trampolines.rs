//! A real cache for the code that Cranelift still compiles. Trampolines with the same signature differ only in the name
//! of their callee, which is no part of a cache key, and a module has one for each function in a table.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// These bound the memory of an engine that compiles many modules.
const MOST_ENTRIES: usize = 1024;
const LARGEST_ENTRY: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Trampolines(Mutex<HashMap<Vec<u8>, Vec<u8>>>);

impl Trampolines {
    fn entries(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.entries().get(key).cloned()
    }

    pub fn insert(&self, key: &[u8], entry: Vec<u8>) {
        if entry.len() <= LARGEST_ENTRY {
            let mut entries = self.entries();
            if entries.len() == MOST_ENTRIES {
                entries.clear();
            }
            entries.insert(key.to_vec(), entry);
        }
    }
}

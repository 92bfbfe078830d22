//! The loops as shared libraries for x86-64.

#![expect(unsafe_code, reason = "calls compiled code")]

use std::path::Path;

use anyhow::Result;
use eyot_benches::{libraries, timed};
use libloading::Library;

use crate::{CALLS_PER_ROUND, MEMORY_BYTES, OFFSETS, Side};

type Loop = unsafe extern "C" fn(*mut u8, *const u8, *const u8, *const u8, usize);

#[repr(align(4096))]
struct Memory([u8; MEMORY_BYTES]);

pub struct Loaded(Library, Box<Memory>);

pub fn sides(folder: &Path) -> Result<[Loaded; 2]> {
    Ok(libraries("loops", folder)?.map(|library| Loaded(library, Box::new(Memory([0; MEMORY_BYTES])))))
}

impl Side for Loaded {
    fn memory(&mut self) -> &mut [u8] {
        &mut self.1.0
    }

    fn round(&mut self, name: &str, iterations: usize) -> Result<f64> {
        let start = self.memory().as_mut_ptr();
        let [results, x, y, z] = OFFSETS.map(|offset| start.wrapping_add(offset));
        // SAFETY: every loop has this type, and touches `iterations` elements at each address.
        unsafe {
            let function: Loop = *self.0.get(name.as_bytes())?;
            Ok(timed(|| (0..CALLS_PER_ROUND).for_each(|_| function(results, x, y, z, iterations))).1)
        }
    }
}

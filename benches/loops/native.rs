//! The loops as shared libraries for x86-64.

#![expect(unsafe_code, reason = "calls compiled code")]

use std::path::Path;

use anyhow::{Result, ensure};
use eyot_benches::{NATIVE, build, data, timed};
use eyot_harness::clif::{Choice, ClifFile};
use eyot_harness::execute::Runner;
use libloading::Library;

use crate::{CALLS_PER_ROUND, MEMORY_BYTES, OFFSETS, Side};

type Loop = unsafe extern "C" fn(*mut u8, *const u8, *const u8, *const u8, usize);

#[repr(align(4096))]
struct Memory([u8; MEMORY_BYTES]);

pub struct Loaded(Library, Box<Memory>);

pub fn sides(folder: &Path) -> Result<[Loaded; 2]> {
    let target = Choice::of(NATIVE).with("is_pic").resolve()?.target;
    ensure!(Runner::find(&target) == Ok(Runner::Host), "the race needs a Linux host with x86-64-v3");
    let [eyot, llvm] = ["eyot.o", "llvm.o"].map(|name| folder.join(name));
    std::fs::write(&eyot, crate::compile(&target, &ClifFile::read(data("loops.clif"))?)?)?;
    build("llc-22 -O2 -mcpu=x86-64-v3 -relocation-model=pic -filetype=obj", &[data("loops.ll")], &llvm)?;
    Ok([load(&eyot)?, load(&llvm)?])
}

fn load(object: &Path) -> Result<Loaded> {
    let library = object.with_extension("so");
    build("cc -shared -Wl,-z,noexecstack -lm", &[object], &library)?;
    // SAFETY: the library was just built from the loops, and has no initializers of its own.
    Ok(Loaded(unsafe { Library::new(library)? }, Box::new(Memory([0; MEMORY_BYTES]))))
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

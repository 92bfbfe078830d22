//! The same functions from Eyot and from LLVM, as shared libraries for x86-64.

#![expect(unsafe_code, reason = "maps compiled code")]

use std::path::Path;

use anyhow::{Result, ensure};
use eyot_harness::clif::{Choice, ClifFile};
use eyot_harness::execute::Runner;
use libloading::Library;

use crate::{LLC, NATIVE, build, compile, data};

/// Eyot's library of `data/{stem}.clif`, and LLVM's of `data/{stem}.ll`.
pub fn libraries(stem: &str, folder: &Path) -> Result<[Library; 2]> {
    let target = Choice::of(NATIVE).with("is_pic").resolve()?.target;
    ensure!(Runner::find(&target) == Ok(Runner::Host), "the race needs a Linux host with x86-64-v3");
    let [eyot, llvm] = ["eyot.o", "llvm.o"].map(|name| folder.join(name));
    std::fs::write(&eyot, compile(&target, &ClifFile::read(data(stem).with_extension("clif"))?)?)?;
    build(LLC, &[data(stem).with_extension("ll")], &llvm)?;
    Ok([load(&eyot)?, load(&llvm)?])
}

fn load(object: &Path) -> Result<Library> {
    let library = object.with_extension("so");
    build("cc -shared -Wl,-z,noexecstack -lm", &[object], &library)?;
    // SAFETY: the library was just built from a benchmark's functions, and has no initializers of its own.
    Ok(unsafe { Library::new(library)? })
}

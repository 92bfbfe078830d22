//! The AMDGPU backend, for gfx1100 in waves of 32 lanes. `docs/amdgpu.md` describes its conventions.
//!
//! How values are held:
//!
//! - One of up to 32 bits is in a vector register, with junk above its width. A wider one is in four, or their first two.
//! - A *shared* one, which is the same in all lanes, is in a pair of scalar registers, or its first.
//! - The lanes of a vector lie as they do in memory.
//!
//! A function passes through `flow`, and then the machine kit in lockstep. [`link`] makes the code object.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod backend;
mod constants;
mod elf;
mod encode;
mod encoding;
mod flow;
mod frame;
mod groups;
mod hazards;
mod legality;
pub mod link;
mod print;
mod registers;
mod scalar_spills;
mod select;
mod sequences;
mod sources;
mod table;
#[cfg(test)]
mod table_test;
mod traps;

use eyot_machine::gpu;
use eyot_target::{Architecture, Assembly, Description, Flags, Native, Output};

pub static DESCRIPTION: Description = Description {
    variants: &["amdgcn gfx1100"],
    flags: Flags::Own(&[("gfx1100", true)]),
    native: Some(Native { serves: |_| Ok(()), new: backend::new }),
    assembly: Assembly::Gnu {
        directives: |_| {
            vec![".amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"", ".amdhsa_code_object_version 5"]
        },
        trailer: |definitions| {
            gpu::check_definitions(definitions)?;
            link::assembly(definitions)
        },
    },
    ..Description::new(&["amdgcn"], |machine| machine == Architecture::AmdGcn, Output::Own(elf::write))
};

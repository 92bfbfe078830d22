//! The AMDGPU backend, for gfx1100 in waves of 32 lanes. `docs/amdgpu.md` describes its conventions.
//!
//! How values are held:
//!
//! - A value of up to 32 bits is in one VGPR, with undefined upper bits. A wider value is in a group of four VGPRs, or
//!   in the first two of them.
//! - A *shared* value, which is a wave-uniform one that scalar instructions compute, is in a pair of SGPRs, or in the first
//!   of the pair.
//! - The lanes of a CLIF vector are laid out as they are in memory.
//!
//! A function passes through `flow`, and then through the machine kit in its lockstep mode. [`link`]
//! builds the code object.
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
mod loads;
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

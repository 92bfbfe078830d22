//! The NVPTX backend, which writes PTX text. `docs/nvptx.md` describes its conventions.
//!
//! How values are held:
//!
//! - Registers have a width and no type. `i16` and `f16` are in 16-bit registers.
//! - `i8` and `i8x2` are in 32-bit registers, with undefined upper bits.
//! - A vector of up to 128 bits is a list of registers. A lane of 32 or 64 bits has its own register. Narrower lanes
//!   are packed into 32-bit registers, with the first lane lowest.
//!
//! A function passes through `select` and `writer`. `ptxas` allocates the registers. [`link`] joins functions and
//! data into a module.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod backend;
mod body;
mod class;
mod legality;
pub mod link;
mod names;
mod select;
mod table;
#[cfg(test)]
mod table_test;
mod votes;
mod writer;

use eyot_machine::gpu;
use eyot_target::{Architecture, Assembly, Description, Flags, Native, Output};

pub use crate::names::spelled;

pub static DESCRIPTION: Description = Description {
    variants: &["nvptx64 sm_90"],
    flags: Flags::Own(&[
        ("sm_70", false),
        ("sm_75", false),
        ("sm_80", false),
        ("sm_86", false),
        ("sm_89", false),
        ("sm_90", false),
        ("sm_100", false),
        ("sm_120", false),
        ("machine_nans", false),
    ]),
    native: Some(Native { serves: |_| Ok(()), new: backend::new }),
    assembly: Assembly::Output,
    ..Description::new(
        &["nvptx64"],
        |machine| machine == Architecture::Nvptx64,
        Output::Own(|file| {
            gpu::check_definitions(&file.definitions)?;
            link::write(&file.definitions, file.features)
        }),
    )
};

/// The highest `sm_` version among these features. The default is sm_70, the first with a scoped memory model.
pub fn version<'a>(features: impl IntoIterator<Item = &'a str>) -> u32 {
    features.into_iter().filter_map(|name| name.strip_prefix("sm_")?.parse().ok()).max().unwrap_or(70)
}

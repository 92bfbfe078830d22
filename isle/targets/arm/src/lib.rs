//! The ARMv7 backend: A32 with VFPv4, NEON and hardware division. `docs/arm.md` describes its conventions and flags,
//! and `eyot-neon` has most of its rules.
//!
//! How values are held:
//!
//! - `i8` to `i32` are in general registers, with undefined upper bits.
//! - Each float, and each vector of up to 128 bits, is in the low bytes of its own Q register, with undefined upper bits.
//! - IP is a scratch register: it is never allocated, and any instruction may clobber it.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod backend;
mod c_abi;
mod caches;
mod encode;
mod encoding;
mod immediates;
mod legality;
mod link;
mod print;
mod registers;
mod select;
mod sequences;
mod table;
#[cfg(test)]
mod table_test;

use eyot_target::target_lexicon::{ArmArchitecture, Environment};
use eyot_target::{Architecture, Assembly, Description, Flags, Host, Native, Output, Triple};

pub static DESCRIPTION: Description = Description {
    variants: &["armv7", "armv7 has_fp16", "armv7 flush_subnormals"],
    flags: Flags::Own(&[("has_fp16", false), ("flush_subnormals", false)]),
    hard_float_triple,
    c_abi: Some(|_| &c_abi::Aapcs),
    native: Some(Native { serves: |settings| settings.require_elf(), new: backend::new }),
    assembly: Assembly::gnu(directives),
    host: Host { flush_caches: caches::flush, ..Host::DEFAULT },
    ..Description::new(
        &["armv7"],
        |machine| matches!(machine, Architecture::Arm(ArmArchitecture::Armv7 | ArmArchitecture::Armv7a)),
        Output::Object(&link::LINKING),
    )
};

fn hard_float_triple(triple: &Triple) -> Option<&'static str> {
    use Environment::{Eabihf, Gnueabihf, Musleabihf, Uclibceabihf, Unknown};
    let is_hard = matches!(triple.environment, Unknown | Eabihf | Gnueabihf | Musleabihf | Uclibceabihf);
    (!is_hard).then_some("armv7-unknown-linux-gnueabihf")
}

fn directives(features: &[&str]) -> Vec<&'static str> {
    let cpu: &[&str] = match features.contains(&"has_fp16") {
        true => &[".arch armv8.2-a", ".fpu neon-fp-armv8", ".arch_extension fp16"],
        false => &[".cpu cortex-a15", ".fpu neon-vfpv4"],
    };
    [&[".syntax unified"], cpu, &[".arm", ".eabi_attribute Tag_ABI_VFP_args, 1"]].concat()
}

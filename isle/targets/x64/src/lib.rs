//! The x86-64-v3 backend. `docs/x86-64.md` describes its conventions and flags.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with undefined upper bits.
//! - Floats, and vectors of up to 256 bits, are in the low bytes of vector registers, with undefined upper bits.
//! - All vector instructions are VEX-encoded, so no memory operand needs alignment.
//!
//! Without the feature `native`, the crate has only the [`DESCRIPTION`], which the stock engine needs too.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

#[cfg(feature = "native")]
mod abi;
#[cfg(feature = "native")]
mod backend;
mod c_abi;
#[cfg(feature = "native")]
mod encode;
#[cfg(feature = "native")]
mod encoding;
#[cfg(feature = "native")]
mod frame;
#[cfg(feature = "native")]
mod legality;
mod link;
#[cfg(feature = "native")]
mod print;
#[cfg(feature = "native")]
mod registers;
#[cfg(feature = "native")]
mod select;
#[cfg(feature = "native")]
mod sequences;
#[cfg(feature = "native")]
mod settings;
#[cfg(feature = "native")]
mod shuffle;
#[cfg(feature = "native")]
mod table;
#[cfg(all(test, feature = "native"))]
mod table_test;
mod windows_unwind;

use cranelift_codegen::binemit::Reloc;
use eyot_target::target_lexicon::{BinaryFormat, OperatingSystem};
use eyot_target::{Architecture, Assembly, Description, Flags, Host, Output, Triple, Wasmtime};
use regalloc2::{PReg, RegClass};

pub static DESCRIPTION: Description = Description {
    variants: &["x86_64 x86-64-v3", "x86_64"],
    flags: Flags::Cranelift { defaults: baseline, implied: IMPLIED },
    hard_float_triple,
    c_abi: Some(c_abi::of),
    #[cfg(feature = "native")]
    native: Some(eyot_target::Native { serves: settings::serves, new: backend::new }),
    assembly: Assembly::gnu(|_| vec![".intel_syntax noprefix"]),
    host: Host { detects_features: true, has_unnamed_features, ..Host::DEFAULT },
    wasmtime: Some(Wasmtime {
        call: (Reloc::X86CallPCRel4, -4),
        frame_pointer: 6,
        return_address: 16,
        vector_flag: None,
        register: |number| PReg::new(general_register(number).into(), RegClass::Int),
    }),
    ..Description::new(&["x86_64"], |machine| machine == Architecture::X86_64, Output::Object(&link::LINKING))
};

/// The hardware's number for the general register that has this number in DWARF.
fn general_register(number: u16) -> u8 {
    [0, 2, 1, 3, 6, 7, 5, 4].get(usize::from(number)).copied().unwrap_or(number as u8)
}

/// Every x86-64 Mac has at least a Penryn.
fn baseline(triple: &Triple) -> &'static [&'static str] {
    match triple.operating_system.is_like_darwin() {
        true => &["has_cmpxchg16b", "has_sse3", "has_ssse3", "has_sse41"],
        false => &["has_cmpxchg16b"],
    }
}

const IMPLIED: &[(&[&str], &[&str])] = &[
    (&["has_avx"], &["sse42"]),
    (&["has_avx2", "has_fma", "x86-64-v3"], &["sse42", "has_avx"]),
    (&["x86-64-v4"], &["has_avx", "has_avx512f"]),
    // Cranelift's presets for these CPUs leave out AVX and AVX2.
    (&["alderlake", "raptorlake", "meteorlake", "sierraforest", "grandridge", "knl", "knm"], &["haswell"]),
    (&["bdver4", "znver1", "znver2", "znver3", "znver4"], &["haswell"]),
];

fn hard_float_triple(triple: &Triple) -> Option<&'static str> {
    match triple.operating_system {
        OperatingSystem::Uefi => Some("x86_64-pc-windows-msvc"),
        // Rust's target of this name disables SSE. The `-elf` triple is the C target, which enables it.
        OperatingSystem::None_ if triple.binary_format != BinaryFormat::Elf => {
            Some("x86_64-unknown-none-elf")
        }
        _ => None,
    }
}

fn has_unnamed_features() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("f16c") && is_x86_feature_detected!("movbe");
    #[cfg(not(target_arch = "x86_64"))]
    return false;
}

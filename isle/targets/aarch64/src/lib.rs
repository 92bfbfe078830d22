//! The AArch64 backend. `docs/arm.md` describes its conventions and flags, and `eyot-neon` has most of its rules.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with undefined upper bits.
//! - Floats, and vectors of up to 128 bits, are in the low bytes of vector registers, with undefined upper bits. An
//!   operation on up to 64 bits uses the D form of its instruction.
//! - With SVE, wider vectors are in the low bytes of Z registers, up to `sve_bits` or 512 bits. `sve.rs` explains the
//!   predicates.
//! - X16 and X17 are scratch registers: they are never allocated, and any instruction may clobber them.
//!
//! Without the feature `native`, the crate has only the [`DESCRIPTION`], which the stock engine needs too.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

#[cfg(feature = "native")]
mod abi;
#[cfg(feature = "native")]
mod backend;
mod c_abi;
mod caches;
#[cfg(feature = "native")]
mod encode;
#[cfg(feature = "native")]
mod encoding;
mod features;
#[cfg(feature = "native")]
mod immediates;
#[cfg(feature = "native")]
mod legality;
mod link;
#[cfg(feature = "native")]
mod print;
#[cfg(feature = "native")]
mod protection;
#[cfg(feature = "native")]
mod registers;
#[cfg(feature = "native")]
mod select;
#[cfg(feature = "native")]
mod sequences;
#[cfg(feature = "native")]
mod sve;
#[cfg(feature = "native")]
mod table;
#[cfg(all(test, feature = "native"))]
mod table_test;
mod windows_unwind;

use cranelift_codegen::binemit::Reloc;
use eyot_target::target_lexicon::{Aarch64Architecture, OperatingSystem};
use eyot_target::{Architecture, Assembly, Description, Flags, Host, Output, Triple, Wasmtime};
use regalloc2::{PReg, RegClass};

pub static DESCRIPTION: Description = Description {
    variants: &["aarch64", "aarch64 has_fp16", "aarch64 has_sve2 sve_bits=256"],
    flags: Flags::Cranelift { defaults: baseline, implied: IMPLIED },
    vector_scale: |features| features::sve_bits(features) / 128,
    added_flags: features::ADDED_FLAGS,
    c_abi: Some(|_| &c_abi::Aapcs64::GCC),
    #[cfg(feature = "native")]
    native: Some(eyot_target::Native {
        serves: |settings| settings.require_known_format(),
        new: backend::new,
    }),
    assembly: Assembly::gnu(directives),
    host: Host {
        detects_features: true,
        added_features: features::of_host,
        flush_caches: caches::flush,
        ..Host::DEFAULT
    },
    wasmtime: Some(Wasmtime {
        call: (Reloc::Arm64Call, 0),
        frame_pointer: 29,
        return_address: 30,
        vector_flag: None,
        register: |number| match usize::from(number) {
            number @ 64.. => PReg::new(number - 64, RegClass::Float),
            number => PReg::new(number, RegClass::Int),
        },
    }),
    ..Description::new(
        &["aarch64"],
        |machine| machine == Architecture::Aarch64(Aarch64Architecture::Aarch64),
        Output::Object(&link::LINKING),
    )
};

const IMPLIED: &[(&[&str], &[&str])] =
    &[(&["has_sve2"], &["has_sve", "has_fp16"]), (&["has_sve"], &["has_fp16"])];

/// Every AArch64 Mac has at least an M1. Apple's other systems also run on older CPUs.
fn baseline(triple: &Triple) -> &'static [&'static str] {
    match triple.operating_system {
        OperatingSystem::Darwin(_) | OperatingSystem::MacOSX(_) => {
            &["has_lse", "has_fp16", "has_dotprod", "has_pauth"]
        }
        _ => &[],
    }
}

fn directives(features: &[&str]) -> Vec<&'static str> {
    // GNU's assembler takes the dot products and SVE only from ARMv8.2 on. `.arch` resets the extensions, so it comes first.
    let needs_v8_2 = features.iter().any(|name| matches!(*name, "has_dotprod" | "has_i8mm" | "has_sve"));
    let extensions = [
        ("has_fp16", ".arch_extension fp16"),
        ("has_lse", ".arch_extension lse"),
        ("has_dotprod", ".arch_extension dotprod"),
        ("has_i8mm", ".arch_extension i8mm"),
        ("has_sve", ".arch_extension sve"),
        ("has_sve2", ".arch_extension sve2"),
    ];
    let extensions =
        extensions.into_iter().filter_map(|(name, line)| features.contains(&name).then_some(line));
    needs_v8_2.then_some(".arch armv8.2-a").into_iter().chain(extensions).collect()
}

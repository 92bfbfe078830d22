//! The RISC-V backend. `docs/riscv.md` describes its conventions and flags.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with undefined upper bits. Most `i32`s are known to be sign-extended.
//! - `f16`, `f32` and `f64` are NaN-boxed in float registers. An `f128` is held as two `i64`.
//! - With V, a vector is in the first elements of a register, or of a group of two if it is longer than the guaranteed
//!   length. On a longer machine the same elements are all in the first register, so no code names the second.
//! - `t5`, `t6` and `v0` are never allocated. Any instruction may clobber the first two, and `v0` holds the mask.
//!
//! Without the feature `native`, the crate has only the [`DESCRIPTION`], which the stock engine needs too.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

#[cfg(feature = "native")]
mod abi;
#[cfg(feature = "native")]
mod backend;
#[cfg(feature = "native")]
mod branches;
mod c_abi;
mod caches;
#[cfg(feature = "native")]
mod compress;
#[cfg(feature = "native")]
mod configuration;
#[cfg(feature = "native")]
mod constants;
#[cfg(feature = "native")]
mod encode;
#[cfg(feature = "native")]
mod encoding;
#[cfg(feature = "native")]
mod extended;
#[cfg(feature = "native")]
mod extensions;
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
mod table;
#[cfg(all(test, feature = "native"))]
mod table_test;
#[cfg(feature = "native")]
mod vector_memory;

use cranelift_codegen::binemit::Reloc;
use eyot_target::target_lexicon::Riscv64Architecture::{Riscv64, Riscv64imac};
use eyot_target::{Architecture, Assembly, Description, Flags, Host, Output, Triple, Wasmtime};
use regalloc2::{PReg, RegClass};

pub static DESCRIPTION: Description = Description {
    variants: &["riscv64", "riscv64 has_c has_zba has_zbb has_zbs", "riscv64 has_v has_zfh has_zvfh"],
    flags: Flags::Cranelift { defaults: baseline, implied: &[(&["has_zfh", "has_zvfh"], &["has_zfhmin"])] },
    vector_scale,
    hard_float_triple: |triple| {
        (triple.architecture == Architecture::Riscv64(Riscv64imac)).then_some("riscv64gc")
    },
    c_abi: Some(|_| &c_abi::Lp64d),
    #[cfg(feature = "native")]
    native: Some(eyot_target::Native {
        serves: |settings| settings.require_elf().and_then(|()| settings.check_flags()),
        new: backend::new,
    }),
    assembly: Assembly::gnu(directives),
    host: Host { flush_caches: caches::flush, ..Host::DEFAULT },
    wasmtime: Some(Wasmtime {
        call: (Reloc::RiscvCallPlt, 0),
        frame_pointer: 8,
        return_address: 1,
        vector_flag: Some("has_v"),
        register: |number| match usize::from(number) {
            number @ 32.. => PReg::new(number - 32, RegClass::Float),
            number => PReg::new(number, RegClass::Int),
        },
    }),
    ..Description::new(
        &["riscv64"],
        |machine| matches!(machine, Architecture::Riscv64(_)),
        Output::Object(&link::LINKING),
    )
};

/// `riscv64gc` and the profiles have the compressed instructions. Plain `riscv64` is RV64G, as in Cranelift.
fn baseline(triple: &Triple) -> &'static [&'static str] {
    if triple.architecture == Architecture::Riscv64(Riscv64) { &[] } else { &["has_zca", "has_zcd"] }
}

/// V alone guarantees 128 bits.
fn vector_scale(features: &[&str]) -> u32 {
    let lengths =
        features.iter().filter_map(|name| name.strip_prefix("has_zvl")?.strip_suffix('b')?.parse().ok());
    lengths.filter(|_| features.contains(&"has_v")).fold(128, u32::max) / 128
}

fn directives(features: &[&str]) -> Vec<&'static str> {
    let has = |name| features.contains(&name);
    let extensions = [
        ("has_zba", ".option arch, +zba"),
        ("has_zbb", ".option arch, +zbb"),
        ("has_zbs", ".option arch, +zbs"),
        ("has_zicond", ".option arch, +zicond"),
        ("has_zfa", ".option arch, +zfa"),
        ("has_zfhmin", ".option arch, +zfhmin"),
        ("has_zfh", ".option arch, +zfh"),
        ("has_v", ".option arch, +v"),
        ("has_zvfh", ".option arch, +zvfh"),
    ];
    let compression = match (has("has_zca"), has("has_zcd")) {
        (true, true) => Some(".option arch, +c"),
        (true, false) => Some(".option arch, +zca"),
        (false, _) => None,
    };
    // A linker that relaxed the code would move it from under its jump tables and unwind tables.
    [".option norelax", ".option arch, rv64g"]
        .into_iter()
        .chain(compression)
        .chain((has("has_zca") && has("has_zcb")).then_some(".option arch, +zcb"))
        .chain(extensions.into_iter().filter_map(|(name, line)| has(name).then_some(line)))
        .collect()
}

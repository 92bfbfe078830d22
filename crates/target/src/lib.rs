//! The record in which a target describes itself. The library, the linkers and the command know a target only by it.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use cranelift_codegen::binemit::Reloc;
use eyot_abi::CAbi;
use eyot_ir::Result;
use eyot_link::Linking;
pub use eyot_link::object::Contents;
use eyot_machine::backend::{Backend, Settings};
use eyot_machine::definition::Definition;
use regalloc2::PReg;
pub use target_lexicon::{self, Architecture, Triple};

/// An architecture, on either engine.
pub struct Description {
    /// What users write to choose it.
    pub names: &'static [&'static str],
    /// Whether a triple's architecture is this one.
    pub is_for: fn(Architecture) -> bool,
    /// What `eyot targets` lists: each name, and the sets of flags that change the code most.
    pub variants: &'static [&'static str],
    pub flags: Flags,
    /// The flags that Eyot adds to Cranelift's.
    pub added_flags: &'static [AddedFlag],
    /// The vector length that these features guarantee, in units of 128 bits. It is the scale of CLIF's dynamic vectors.
    pub vector_scale: fn(&[&str]) -> u32,
    /// For a soft-float triple, which Eyot refuses, the hard-float one to suggest.
    pub hard_float_triple: fn(&Triple) -> Option<&'static str>,
    /// `None` if the backend's own convention is all there is.
    pub c_abi: Option<fn(&Triple) -> &'static dyn CAbi>,
    pub native: Option<Native>,
    pub output: Output,
    pub assembly: Assembly,
    pub host: Host,
    /// `None` if Wasmtime cannot run the native backend's code.
    pub wasmtime: Option<Wasmtime>,
}

/// Where an architecture's own flags are defined.
pub enum Flags {
    /// In Cranelift, which has a backend for it.
    Cranelift {
        /// The flags that Eyot turns on for a triple, and Cranelift does not.
        defaults: fn(&Triple) -> &'static [&'static str],
        /// Flags and presets, and the flags that every CPU with one of them also has.
        implied: &'static [(&'static [&'static str], &'static [&'static str])],
    },
    /// Here, each with its default.
    Own(&'static [(&'static str, bool)]),
}

/// A flag that Cranelift lacks, of an architecture that it has a backend for.
pub struct AddedFlag {
    pub name: &'static str,
    /// `NAME=VALUE` for each value, starting with the default. Any other is listed in this form among a target's
    /// features. A switch has no words, and is off by default.
    pub words: &'static [&'static str],
}

impl AddedFlag {
    pub const fn switch(name: &'static str) -> Self {
        Self { name, words: &[] }
    }
}

/// Eyot's own backend for an architecture.
pub struct Native {
    /// Says why the backend is not for this triple and CPU, if it is not. The stock engine then takes over, if it can.
    pub serves: fn(&Settings) -> Result<()>,
    pub new: fn(&Settings) -> Result<Arc<dyn Backend>>,
}

/// The file that a module becomes.
pub enum Output {
    /// A relocatable object, whose code can also be linked in memory.
    Object(&'static Linking),
    /// A format that the target writes itself.
    Own(fn(Contents) -> Result<Vec<u8>>),
}

/// How the native backend's listings become a file that an assembler takes.
pub enum Assembly {
    /// In the GNU assembler's syntax.
    Gnu {
        /// The directives that start the file, for these CPU features.
        directives: fn(&[&str]) -> Vec<&'static str>,
        /// What follows the functions.
        trailer: fn(&[Definition]) -> Result<String>,
    },
    /// The output file is text already.
    Output,
    /// The output file is WebAssembly, to be printed in its text format.
    Wat,
}

/// What the JIT needs to run the code in this process.
pub struct Host {
    /// Whether the code is bytecode, which runs on any host of its pointer width and byte order.
    pub is_interpreted: bool,
    /// Whether Cranelift detects all the host's `has_*` flags, so that a target's can be checked against them.
    pub detects_features: bool,
    /// The added switches that this CPU has, and the words of the other added flags that it satisfies.
    pub added_features: fn() -> Vec<&'static str>,
    /// Whether this CPU has the features that the native backend assumes and that have no flag.
    pub has_unnamed_features: fn() -> bool,
    /// Makes instructions that were stored at these addresses visible to fetch, once they are executable.
    pub flush_caches: fn(Range<usize>) -> io::Result<()>,
}

/// What Wasmtime expects of compiled code.
pub struct Wasmtime {
    /// The one relocation that it resolves, a direct call, and that call's addend.
    pub call: (Reloc, i64),
    /// The DWARF number of the frame pointer.
    pub frame_pointer: u16,
    /// The DWARF number of the return address.
    pub return_address: u16,
    /// Cranelift's register for the DWARF number of a callee-saved one.
    pub register: fn(u16) -> PReg,
    /// The flag without which Cranelift, which compiles Wasmtime's trampolines, cannot pass a `v128`.
    pub vector_flag: Option<&'static str>,
}

impl Description {
    /// An architecture that has only one of Cranelift's backends. Other descriptions override fields of this.
    pub const fn new(
        names: &'static [&'static str],
        is_for: fn(Architecture) -> bool,
        output: Output,
    ) -> Self {
        Self {
            names,
            is_for,
            variants: names,
            flags: Flags::Cranelift { defaults: |_| &[], implied: &[] },
            added_flags: &[],
            vector_scale: |_| 1,
            hard_float_triple: |_| None,
            c_abi: None,
            native: None,
            output,
            assembly: Assembly::gnu(|_| Vec::new()),
            host: Host::DEFAULT,
            wasmtime: None,
        }
    }

    pub fn c_abi(&self, triple: &Triple) -> Option<&'static dyn CAbi> {
        self.c_abi.map(|of| of(triple))
    }

    pub fn linking(&self) -> Option<&'static Linking> {
        if let Output::Object(linking) = self.output { Some(linking) } else { None }
    }

    pub fn write(&self, contents: Contents) -> Result<Vec<u8>> {
        match self.output {
            Output::Object(linking) => eyot_link::object::write(linking, &contents),
            Output::Own(write) => write(contents),
        }
    }
}

impl Assembly {
    /// The GNU syntax, with nothing after the functions.
    pub const fn gnu(directives: fn(&[&str]) -> Vec<&'static str>) -> Self {
        Self::Gnu { directives, trailer: |_| Ok(String::new()) }
    }
}

impl Host {
    pub const DEFAULT: Self = Self {
        is_interpreted: false,
        detects_features: false,
        added_features: Vec::new,
        has_unnamed_features: || true,
        flush_caches: |_| Ok(()),
    };
}

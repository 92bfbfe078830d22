//! Named functions and data: the input of every linker.

use std::ops::Range;
use std::sync::Arc;

use cranelift_codegen::ir::{Function, Signature, SourceLoc};

use crate::code::{RelocationKind, Resources};
use crate::unwind::{Description, WindowsUnwind};

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub visibility: Visibility,
    pub kind: Kind,
    /// Whether it is a function that a host launches on a GPU.
    pub is_kernel: bool,
    /// As in [`Code`](crate::code::Code).
    pub resources: Option<Resources>,
    /// The initial bytes, which zeros extend to `size`. Every reference lies within `bytes`.
    pub bytes: Vec<u8>,
    pub size: u64,
    pub alignment: u64,
    pub references: Vec<Reference>,
    pub personality: Option<Personality>,
    /// A function's line table: each row's offset in the code, in ascending order, and its position.
    pub lines: Vec<(u32, SourceLine)>,
    /// Only a GPU's function has one.
    pub source: Option<Arc<Source>>,
}

/// What it takes to compile a function again.
#[derive(Debug)]
pub struct Source {
    /// It names each symbol as `ExternalName::TestCase`, and has no dynamic vectors.
    pub function: Function,
    /// The source locations of the definition's bytes.
    pub locations: Vec<(Range<u32>, SourceLoc)>,
}

/// The symbols that a function's unwind entry names for exception handling.
#[derive(Clone, Debug)]
pub struct Personality {
    pub routine: String,
    /// The language-specific data area (LSDA).
    pub table: Option<String>,
}

/// A position in a source file, for a debugger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file's path. A debugger resolves a relative one against its own working directory.
    pub file: Arc<str>,
    /// The line, counted from 1.
    pub line: u32,
    /// The column, counted from 1, or 0 if it is unknown.
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Local,
    /// Visible to the objects that it is statically linked with, but not exported.
    Hidden,
    Exported,
    /// Exported, unless another object defines the name.
    Weak,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Function { signature: Signature, unwind: Option<Description>, windows_unwind: Vec<WindowsUnwind> },
    Data(Data),
}

#[derive(Clone, Debug, Default)]
pub struct Data {
    pub is_writable: bool,
    pub is_thread_local: bool,
    /// Whether the linker must keep the data even if nothing refers to it.
    pub is_retained: bool,
    pub section: Option<String>,
}

/// A relocation whose target has a name.
#[derive(Clone, Debug)]
pub struct Reference {
    pub offset: u32,
    pub kind: RelocationKind,
    pub referent: Referent,
    pub addend: i64,
    /// For Wasm and PTX, the signature that a function or a type was declared with.
    pub signature: Option<Box<Signature>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Referent {
    Function(String),
    Data(String),
    ThreadLocal(String),
    /// An offset in the same definition.
    Offset(u32),
    /// The Wasm type of the reference's signature.
    Type,
}

impl Kind {
    /// A function that has no unwind information.
    pub fn function(signature: Signature) -> Self {
        Self::Function { signature, unwind: None, windows_unwind: Vec::new() }
    }
}

impl Definition {
    /// An exported definition of these bytes, with no references.
    pub fn new(name: impl Into<String>, kind: Kind, bytes: Vec<u8>, alignment: u64) -> Self {
        Self {
            name: name.into(),
            visibility: Visibility::Exported,
            kind,
            is_kernel: false,
            resources: None,
            size: bytes.len() as u64,
            bytes,
            alignment,
            references: Vec::new(),
            personality: None,
            lines: Vec::new(),
            source: None,
        }
    }

    /// Writable data that starts as zero.
    pub fn zeros(name: impl Into<String>, visibility: Visibility, size: u64, alignment: u64) -> Self {
        let kind = Kind::Data(Data { is_writable: true, ..Data::default() });
        Self { visibility, size, ..Self::new(name, kind, Vec::new(), alignment) }
    }

    /// The symbols that the references and the unwind entry name, with repeats.
    pub fn names_used(&self) -> impl Iterator<Item = &str> {
        let unwinding = self.personality.iter().flat_map(|own| [Some(&*own.routine), own.table.as_deref()]);
        self.references.iter().map(|reference| reference.referent.name()).chain(unwinding).flatten()
    }

    pub fn data(&self) -> Option<&Data> {
        if let Kind::Data(data) = &self.kind { Some(data) } else { None }
    }

    pub fn unwind(&self) -> Option<&Description> {
        if let Kind::Function { unwind, .. } = &self.kind { unwind.as_ref() } else { None }
    }

    pub fn windows_unwind(&self) -> &[WindowsUnwind] {
        if let Kind::Function { windows_unwind, .. } = &self.kind { windows_unwind } else { &[] }
    }

    /// The bytes, padded with zeros to `size`.
    pub fn contents(&self) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        bytes.resize(self.size as usize, 0);
        bytes
    }
}

impl Referent {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Function(name) | Self::Data(name) | Self::ThreadLocal(name) => Some(name),
            Self::Offset(_) | Self::Type => None,
        }
    }
}

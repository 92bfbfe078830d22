//! The library's error.

use std::fmt;

use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::verifier::VerifierErrors;
pub use eyot_ir::ErrorKind;

/// The result of anything in Eyot that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a target could not be set up, or a function could not be built or compiled.
///
/// ```
/// use eyot::{Compiler, ErrorKind};
///
/// # if !cfg!(feature = "x86_64") { return Ok(()); }
/// let text = "function %mixed(i32, i64) -> i32 {
///     block0(v0: i32, v1: i64):
///         v2 = iadd v0, v1
///         return v2
///     }";
/// let function = cranelift_reader::parse_functions(text)?.remove(0);
/// let error = Compiler::new(&"x86_64".parse()?).compile(&function).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Invalid);
/// assert_eq!(error.entity().unwrap().to_string(), "inst0");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub(crate) eyot_ir::Error);

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(eyot_ir::Error::new(kind, message))
    }

    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Settings, message)
    }

    /// The same error, with `place` prefixed to its message.
    #[cfg(any(feature = "__modules", feature = "wasmtime"))]
    pub(crate) fn within(self, place: &str) -> Self {
        let error = Self::new(self.kind(), format!("in {place}: {self}"));
        self.entity().into_iter().fold(error, Self::at)
    }

    pub(crate) fn at(self, entity: impl Into<AnyEntity>) -> Self {
        Self(self.0.at(entity))
    }

    /// The verifier's first error, since the later ones tend to follow from it.
    pub(crate) fn invalid(errors: &VerifierErrors) -> Self {
        let first = &errors.0[0];
        Self::new(ErrorKind::Invalid, eyot_opt::dynamic::respelled(&first.message)).at(first.location)
    }

    /// The category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// The instruction, block or other entity at fault, in the function as it was given.
    pub fn entity(&self) -> Option<AnyEntity> {
        self.0.entity()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

//! The error type that all compiler stages share.

use std::fmt;

use cranelift_codegen::ir::entities::AnyEntity;

/// The result type that all compiler stages share.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An unknown target or flag, or a flag that the engine cannot honour.
    Settings,
    /// The function is not valid CLIF.
    Invalid,
    /// The function is valid, but asks for something that Eyot or the target does not have.
    Unsupported,
    /// The function exceeds one of the documented limits.
    Limit,
    /// A bug in Eyot itself.
    Internal,
}

/// Why a target could not be set up, or a function could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    entity: Option<AnyEntity>,
}

impl Error {
    /// An error that names no entity.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), entity: None }
    }

    /// An error of kind [`ErrorKind::Settings`].
    pub fn settings(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Settings, message)
    }

    /// The error for a function whose table of memory flags is full.
    pub fn too_many_memory_flags() -> Self {
        Self::new(ErrorKind::Limit, "the function has too many distinct memory flags")
    }

    /// Names the entity at fault.
    pub fn at(self, entity: impl Into<AnyEntity>) -> Self {
        Self { entity: Some(entity.into()), ..self }
    }

    /// The category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The instruction, block or other entity at fault, in the function as it was given.
    pub fn entity(&self) -> Option<AnyEntity> {
        self.entity
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

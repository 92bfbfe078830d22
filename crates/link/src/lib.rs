//! Links compiled functions and data: into an [`object`] file, or by a [`Layout`] into memory. A target's [`Linking`]
//! supplies everything that depends on the machine.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

pub mod debug_image;
pub mod dwarf;
pub mod eh_frame;
mod layout;
mod linking;
pub mod object;
mod relocated;
pub mod relocation;
mod windows;

use eyot_ir::{Error, ErrorKind};
pub use layout::{Extent, Layout, Part};
pub use linking::{Linking, LocalEntry};
pub use windows::{FunctionTable, WindowsTables};

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// Prefixes an error with the name of the definition that it concerns.
fn within(name: &str) -> impl Fn(Error) -> Error {
    move |error| Error::new(error.kind(), format!("in %{name}: {error}"))
}

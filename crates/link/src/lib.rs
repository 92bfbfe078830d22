//! Links compiled functions and data: into an [`object`] file, or by a [`Layout`] into memory.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

pub mod flush;
mod layout;
pub mod object;
mod patch;
mod power;
mod recipes;
mod veneer;

use eyot_ir::{Error, ErrorKind};
pub use layout::{Extent, Layout, Part, is_table_base};
pub use patch::{is_thread_local, patched_bytes};

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// Says which definition an error is about.
fn within(name: &str) -> impl Fn(Error) -> Error {
    move |error| Error::new(error.kind(), format!("in %{name}: {error}"))
}

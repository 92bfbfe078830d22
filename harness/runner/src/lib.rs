//! Reads, compiles, links and runs CLIF files, for the `eyot` command and Eyot's own tests.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`clif`] | reads and writes `.clif` files |
//! | [`unit`](mod@unit) | compiles functions, and names the symbols that they refer to |
//! | [`object`], [`text`] | write a file's functions as an object, as assembly or as legalized CLIF |
//! | [`machines`] | lists the targets, with how each is run and tested |
//! | [`execute`] | loads compiled functions and calls them: in process, under QEMU or in Pulley's interpreter |
//! | [`run`], [`filetest`] | carry out a file's run lines and its `test` commands |
//!
//! This crate is internal to `eyot`: its interface changes without notice.

pub mod assembly;
pub mod clif;
pub mod execute;
pub mod filetest;
pub mod machines;
pub mod object;
pub mod output;
pub mod run;
pub mod testing;
pub mod text;
pub mod unit;

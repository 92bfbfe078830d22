//! Tests of the harness itself.

mod execute;
mod objects;
mod reader;

//! Tests of the harness itself.

mod approximations;
mod execute;
mod objects;
mod platforms;
mod reader;

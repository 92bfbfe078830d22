//! The architectures that only Cranelift has a backend for.

pub mod pulley;
pub mod s390x;

//! The architectures that only Cranelift has a backend for.

pub mod pulley;
pub mod riscv64;
pub mod s390x;

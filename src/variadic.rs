//! Calls to variadic functions.

//! An empty library, since a Cargo manifest needs a target.

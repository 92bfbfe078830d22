//! A manifest needs a target.

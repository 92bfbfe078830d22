//! Internal to Eyot: proves with an SMT solver that legalized code computes what its source does.
//!
//! A [`survey`] legalizes each case of the [`catalog`] for each [`table`], and [`execute`]s the source and the result on
//! [`term`]s. Each way in which they could differ is a [`goal`], which a [`strategy`] has the [`solver`] refute.

pub mod catalog;
pub mod counterexample;
pub mod execute;
pub mod goal;
mod memory;
pub mod page;
pub mod report;
pub mod semantics;
pub mod solver;
pub mod strategy;
pub mod survey;
pub mod table;
pub mod term;

//! Internal to Eyot: generates valid CLIF functions and their inputs.
//!
//! Most of it makes a [`Case`]: a function of one pointer that loads its operands from a buffer and stores its
//! results there. [`cases`] lists small ones systematically, and [`random`] makes large ones from [`Dice`].
//! [`kernels`] makes whole GPU launches.

mod case;
pub mod cases;
mod dice;
mod dynamic;
pub mod forms;
pub mod kernels;
mod offsets;
pub mod random;
mod shapes;
mod values;
mod writer;

pub use case::{Case, Operand, colocate_callees};
pub use dice::Dice;
pub use forms::all_types;
pub use offsets::DATA_SYMBOL;
pub use writer::Writer;

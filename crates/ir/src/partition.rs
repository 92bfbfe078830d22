//! Disjoint sets of values, as a union-find forest.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Value;
use cranelift_codegen::packed_option::PackedOption;

/// Each value starts in a set of its own.
#[derive(Default)]
pub struct Partition(SecondaryMap<Value, PackedOption<Value>>);

impl Partition {
    pub fn root(&mut self, mut value: Value) -> Value {
        while let Some(parent) = self.0[value].expand() {
            self.0[value] = self.0[parent].expand().unwrap_or(parent).into();
            value = parent;
        }
        value
    }

    pub fn join(&mut self, x: Value, y: Value) {
        let (x, y) = (self.root(x), self.root(y));
        if x != y {
            self.0[x.max(y)] = x.min(y).into();
        }
    }
}

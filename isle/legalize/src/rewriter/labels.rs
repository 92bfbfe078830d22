//! Moves value labels to the values that a pass has replaced theirs with.

use cranelift_codegen::ir::{Endianness, InstructionData, Value};
use eyot_ir::labels::redirect;
use rustc_hash::FxHashMap;

use super::Rewriter;

impl Rewriter<'_> {
    pub(super) fn move_labels(&mut self) {
        let Some(table) = &self.dfg().values_labels else { return };
        let successor = |&value: &Value| {
            let chain = std::iter::successors(Some(value), |&own| {
                self.replacements[own].expand().filter(|&new| new != own).or_else(|| self.unwrapped(own))
            });
            Some((value, chain.last()?))
        };
        let moved: FxHashMap<Value, Value> = table.keys().filter_map(successor).collect();
        redirect(&mut self.func.dfg, |_, value| moved.get(&value).copied().unwrap_or(value));
    }

    /// The one value inside a wrapper, if it starts with the same bytes in memory.
    fn unwrapped(&self, value: Value) -> Option<Value> {
        let dfg = self.dfg();
        let inst = dfg.value_is_real(value).then(|| dfg.value_def(value).inst())??;
        let is_in_order =
            self.target.machine.byte_order == Endianness::Little || !dfg.value_type(value).is_vector();
        match dfg.insts[inst] {
            InstructionData::LoadNoOffset { arg, .. } | InstructionData::BinaryImm8 { arg, .. } => {
                (is_in_order && self.is_wrapper(inst)).then_some(arg)
            }
            _ => None,
        }
    }
}

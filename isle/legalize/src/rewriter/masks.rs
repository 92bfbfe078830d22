//! The masks of `shuffle`s: a byte for each lane, which indexes the lanes of the first operand and then the second.

use cranelift_codegen::ir::{ConstantData, Immediate};

use super::Rewriter;

impl Rewriter<'_> {
    /// Interns the mask, so that GVN can merge equal shuffles.
    pub(super) fn make_mask(&mut self, indices: impl IntoIterator<Item = u32>) -> Immediate {
        let mask: ConstantData = indices.into_iter().map(|index| index as u8).collect();
        *self.masks.entry(mask).or_insert_with_key(|mask| self.func.dfg.immediates.push(mask.clone()))
    }

    pub(super) fn read_mask(&self, mask: Immediate) -> Vec<u32> {
        self.dfg().immediates[mask].iter().map(|&index| index.into()).collect()
    }

    /// Each lane of one half of the result, with the operand that it reads and its index there.
    pub(super) fn read_half(
        &self,
        mask: Immediate,
        half: u32,
    ) -> impl Iterator<Item = (u32, u32, u32)> + use<> {
        let mask = self.read_mask(mask);
        let count = mask.len() as u32;
        (0..count / 2).map(move |lane| {
            let index = mask[(half * count / 2 + lane) as usize];
            (lane, index / count, index % count)
        })
    }
}

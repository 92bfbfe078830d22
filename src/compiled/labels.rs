//! Where a function's labelled values are, for debug information.

use std::ops::Range;

use cranelift_codegen::LabelValueLoc;
use cranelift_codegen::ir::ValueLabel;
use eyot_machine::code::LabelRange;
use target_lexicon::Architecture;

use super::CompiledFunction;
use crate::Target;

/// How far s390x's CFA is above the caller's stack pointer, from which Cranelift counts its offsets.
const S390X_SAVE_AREA: i64 = 160;

/// Where the value of a label is, during a range of the code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueLocation {
    /// The label that the front end passed to `FunctionBuilder::set_val_label`.
    pub label: ValueLabel,
    /// The place has the value whenever an instruction that starts in this range is about to run.
    pub code: Range<u32>,
    /// Where the value is.
    pub place: ValuePlace,
}

/// A place that holds a value, in DWARF's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValuePlace {
    /// The register with this DWARF number. A narrow value is in its low bits, and the other bits are undefined.
    Register(u16),
    /// The memory at this offset from the canonical frame address (CFA).
    CfaOffset(i64),
}

impl CompiledFunction {
    /// Where the labelled values are, if the front end called `Function::collect_debug_info`. The locations are sorted
    /// by their start, and then by label.
    ///
    /// As in Cranelift, a label has a value from that value's definition until the next definition of a value with the
    /// same label. It has no location while that value is optimized out, or is split over several registers.
    ///
    /// WebAssembly and the GPUs report no locations. The stock engine reports Cranelift's, which follow a label in the
    /// order of the code, and so may give another of its values after a branch or when optimizing. It reports none with
    /// `regalloc_algorithm=single_pass`, and no registers for Pulley.
    pub fn value_locations(&self) -> &[ValueLocation] {
        &self.value_locations
    }

    /// The same locations as `CompiledCode::value_labels_ranges` has them. A register is left out if the target's ISA
    /// would give it another DWARF number, as a stand-in may.
    #[cfg(feature = "__modules")]
    pub(crate) fn cranelift_value_labels(&self, target: &Target) -> cranelift_codegen::ValueLabelsRanges {
        let is_named = |own: &&LabelRange| match own.range.loc {
            // Cranelift's x86-64 and AArch64 backends panic on the class of vectors, which they do not use.
            LabelValueLoc::Reg(register) => {
                register.class() != cranelift_codegen::RegClass::Vector
                    && target.isa().map_regalloc_reg_to_dwarf(register).ok() == own.dwarf_register
            }
            LabelValueLoc::CFAOffset(_) => true,
        };
        let mut all = cranelift_codegen::ValueLabelsRanges::default();
        self.label_ranges
            .iter()
            .filter(is_named)
            .for_each(|own| all.entry(own.label).or_default().push(own.range));
        all
    }

    pub(super) fn locate_values(&mut self, target: &Target) {
        self.label_ranges.sort_by_key(|own| (own.range.start, own.label.as_u32()));
        let bias = if target.triple().architecture == Architecture::S390x { S390X_SAVE_AREA } else { 0 };
        let location = |&LabelRange { label, range, dwarf_register }: &LabelRange| {
            let place = match range.loc {
                LabelValueLoc::Reg(_) => ValuePlace::Register(dwarf_register?),
                LabelValueLoc::CFAOffset(offset) => ValuePlace::CfaOffset(offset - bias),
            };
            Some(ValueLocation { label, code: range.start..range.end, place })
        };
        self.value_locations = self.label_ranges.iter().filter_map(location).collect();
    }
}

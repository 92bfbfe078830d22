//! Runs the rules of `rules/nans.isle` for [`crate::nans`].

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, Value};
use eyot_ir::working::instructions;

use super::{Rewriter, rules};
use crate::nans::{NanRole, Repair};

impl Rewriter<'_> {
    pub fn nan_roles(mut self) -> SecondaryMap<Value, NanRole> {
        let results: Vec<Value> = instructions(self.func).filter_map(|inst| self.only_result(inst)).collect();
        results.into_iter().map(|value| (value, rules::constructor_nan_role(&mut self, value))).collect()
    }

    pub(super) fn repair(&mut self, placeholder: Inst, value: Value, repair: &Repair) {
        let repaired = match repair {
            Repair::Tag { number } => rules::constructor_tag(self, value, *number),
            Repair::Settle { tagged } => {
                let strays = self.target.policy.stray_nans();
                let settled = rules::constructor_settle(self, &strays, value);
                (0..).zip(tagged).fold(settled, |otherwise, (number, &original)| {
                    rules::constructor_untag(self, value, number, original, otherwise)
                })
            }
        };
        self.replace(placeholder, [Some(repaired), None]);
    }
}

//! The pipeline that ends in plain CLIF for Cranelift's own optimizer and backends.

mod barriers;
mod signatures;

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::{Flags, OptLevel};
use eyot_ir::stock::StockPolicy;
use eyot_ir::{Error, ErrorKind, Result};

use crate::decide::Decider;
use crate::nesting::{self, MAX_LOOP_DEPTH};
use crate::rewriter::Pass;
use crate::tidy::remove_dead_code;
use crate::{Legalizer, aliasing};

impl Legalizer {
    /// Rewrites `func` into plain CLIF that Cranelift's own pipeline gets right, and leaves it alone if it is that
    /// already. A type that the backend cannot pass appears in signatures as its pieces.
    pub fn for_stock(&mut self, func: &mut Function, policy: &dyn StockPolicy, flags: &Flags) -> Result<()> {
        signatures::adapt(func, policy)?;
        if self.steps.is_some() || !Decider::new(policy).is_legal_function(func) {
            self.holding(func, |this| {
                this.context.flowgraph();
                this.context.func.dfg.resolve_all_aliases();
                if this.raise(policy, flags)? > 0 {
                    remove_dead_code(&mut this.context.func);
                }
                if flags.enable_nan_canonicalization() {
                    this.rewrite(policy, Pass::CanonicalizeNans)?;
                }
                this.legalize(policy, flags)
            })?;
        }
        if flags.opt_level() != OptLevel::None {
            self.check_nesting(func)?;
            aliasing::guard(func)?;
        }
        barriers::insert(func, policy);
        Ok(())
    }

    /// Here the ISA's flags decide whether the optimizer runs, so a function cannot go around it.
    fn check_nesting(&mut self, func: &mut Function) -> Result<()> {
        if !nesting::may_be_too_deep(func) {
            return Ok(());
        }
        let too_deep = self.holding(func, |this| {
            this.context.flowgraph();
            nesting::too_deep(&mut this.context)
        });
        let Some(head) = too_deep else { return Ok(()) };
        let message = format!(
            "loops nest more than {MAX_LOOP_DEPTH} deep, the limit of Cranelift's optimizer: set `opt_level=none`"
        );
        Err(Error::new(ErrorKind::Limit, message).at(head))
    }
}

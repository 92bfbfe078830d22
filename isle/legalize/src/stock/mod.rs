//! The pipeline that ends in plain CLIF for Cranelift's own optimizer and backends.

mod barriers;
mod passing;
mod signatures;

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::Flags;
use eyot_ir::Result;
use eyot_ir::stock::StockPolicy;

use crate::Legalizer;
use crate::decide::Decider;
use crate::rewriter::Pass;
use crate::tidy::remove_dead_code;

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
        barriers::insert(func, policy);
        Ok(())
    }
}

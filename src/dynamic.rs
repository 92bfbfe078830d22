//! What a target makes of dynamic vectors.

use cranelift_codegen::ir::{Function, Signature};
use eyot_opt::dynamic;

use crate::target::Target;
use crate::{Error, Result};

impl Target {
    /// How many of its base vector a dynamic vector holds.
    pub(crate) fn vector_scale(&self) -> u32 {
        (self.description.vector_scale)(&self.features)
    }

    /// Rewrites the dynamic vectors of a verified function as fixed ones.
    pub(crate) fn fix_vectors(&self, function: &mut Function) -> Result<()> {
        dynamic::fix(function, self.vector_scale(), self.isa().endianness()).map_err(Error)
    }

    /// `signature` with the fixed vectors that its dynamic ones are passed as.
    pub(crate) fn fixed_signature(&self, signature: &Signature) -> Result<Signature> {
        dynamic::fixed_signature(signature, self.vector_scale()).map_err(Error)
    }
}

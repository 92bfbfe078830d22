//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use cranelift_codegen::ir::Type;
use eyot_ir::tuning::{AddressingModes, Displacement, LoopAddressing, Tuning};
use eyot_ir::{Error, Policy, Result};
use eyot_machine::abi::Conventions;
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_neon::frame::LinkFrame;

use crate::abi::Target;
use crate::features;

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    let (has_sve, bits) = (settings.has("has_sve"), features::sve_bits(settings.features));
    if bits > 128 && !has_sve {
        return Err(Error::settings(format!("`sve_bits={bits}` needs `has_sve` or `has_sve2`")));
    }
    if has_sve && settings.triple.operating_system.is_like_darwin() {
        return Err(Error::settings(format!(
            "Apple's CPUs have no SVE, so {} cannot have `has_sve`",
            settings.triple
        )));
    }
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &self.legality
    }

    fn tuning(&self) -> Option<Tuning> {
        let modes = if self.legality.sve_bits > 128 { modes_with_sve } else { modes };
        let loops =
            LoopAddressing { modes, reach: 1024, post_increments: true, registers: 20, product_registers: 4 };
        Some(Tuning { registers: self.registers().counts(), loops, widens_parameters: false })
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, |needs, target| LinkFrame::new(needs, target, target.protection))
    }
}

/// An index may be scaled by the size of the access, but scaling by 2 or 16 takes Arm's cores an extra micro-operation.
fn modes(ty: Type) -> AddressingModes {
    let index_shifts: &[u32] = match ty.bytes() {
        4 => &[0, 2],
        8 => &[0, 3],
        _ => &[0],
    };
    AddressingModes { index_shifts, displacement: Displacement::WithoutIndex }
}

/// SVE's displacements count whole registers, whose size is unknown.
fn modes_with_sve(ty: Type) -> AddressingModes {
    match ty.bytes() {
        ..=16 => modes(ty),
        _ => AddressingModes { index_shifts: &[0], displacement: Displacement::Never },
    }
}

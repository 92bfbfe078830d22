//! Drops the `uext` and `sext` attributes that Cranelift's backends mishandle.

use cranelift_codegen::ir::{ArgumentExtension, ArgumentPurpose, Function, Signature};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use target_lexicon::Architecture;

/// The number of integer argument registers on AArch64.
const AARCH64_REGISTERS: u32 = 8;

pub(super) fn drop_meaningless(isa: &dyn TargetIsa, func: &mut Function) {
    let stencil = &mut func.stencil;
    for signature in stencil.dfg.signatures.values_mut().chain([&mut stencil.signature]) {
        // The verifier checks only a function's own signature, and the backends extend a float as an integer.
        for value in signature.params.iter_mut().chain(&mut signature.returns) {
            if !value.value_type.is_int() {
                value.extension = ArgumentExtension::None;
            }
        }
        if signature.call_conv == CallConv::AppleAarch64
            && matches!(isa.triple().architecture, Architecture::Aarch64(_))
        {
            drop_on_packed_stack(signature);
        }
    }
}

/// Apple's ABI packs stack arguments at their natural sizes. Cranelift still stores eight bytes for an extended
/// argument, which may overrun the argument area into the frame.
fn drop_on_packed_stack(signature: &mut Signature) {
    let mut used = 0;
    for param in &mut signature.params {
        let ty = param.value_type;
        if ty.is_int() && used >= AARCH64_REGISTERS {
            param.extension = ArgumentExtension::None;
        }
        let is_in_integers = ty.is_int() || (ty.lane_type().is_int() && ty.lane_bits() == 128);
        if is_in_integers && param.purpose != ArgumentPurpose::StructReturn {
            used += ty.bits().div_ceil(64);
        }
    }
}

//! Spills SGPRs to scratch memory. Each lane of the group stores a copy, so the group can split at any time.

use cranelift_codegen::ir::types::{I32, I64};
use eyot_machine::operand::{Address, Operand};

use crate::registers::{EXEC, GROUP, SCALAR_TEMPORARIES, VCC, VECTOR_TEMPORARIES};
use crate::sequences::Out;
use crate::table::*;

/// The test of `v_cmp_ne_u32`.
const LANES_DIFFER: Operand = Operand::Immediate(13);

/// Sets EXEC to the whole group around an access, which may clobber only the first temporary SGPR.
pub fn with_group(out: Out, access: impl FnOnce(Out)) {
    let [_, lanes] = SCALAR_TEMPORARIES;
    out.emit(&S_MOV, I32, &[lanes, EXEC]);
    out.emit(&S_MOV, I32, &[EXEC, GROUP]);
    access(out);
    out.emit(&S_MOV, I32, &[EXEC, lanes]);
}

/// Splits the SGPRs into batches that fit the temporary VGPRs, each with its address.
fn batches(scalars: &[Operand], place: Address) -> impl Iterator<Item = (&[Operand], Operand)> {
    let places = (place.offset..).step_by(8).map(move |offset| Address { offset, ..place }.into());
    scalars.chunks(2).zip(places)
}

/// Stores a copy for each active lane. Of the `masks` among the SGPRs a lane stores only its own bit, so that groups can
/// rejoin. Those clobber VCC.
pub fn store(out: Out, scalars: &[Operand], masks: &[Operand], place: Address) {
    for (batch, place) in batches(scalars, place) {
        for (&scalar, vector) in batch.iter().zip(VECTOR_TEMPORARIES) {
            if masks.contains(&scalar) {
                out.emit(&S_MOV, I32, &[VCC.into(), scalar]);
                out.emit(&V_CNDMASK, I32, &[vector, 0.into(), 1.into(), VCC.into()]);
            } else {
                out.emit(&V_MOV, I32, &[vector, scalar]);
            }
        }
        out.emit(&WRITE, [I32, I64][batch.len() - 1], &[place, VECTOR_TEMPORARIES[0]]);
    }
}

/// Reloads the copy of the first active lane, and each active lane's bit of the `masks`.
pub fn load(out: Out, scalars: &[Operand], masks: &[Operand], place: Address) {
    for (batch, place) in batches(scalars, place) {
        out.emit(&READ, [I32, I64][batch.len() - 1], &[VECTOR_TEMPORARIES[0], place]);
        for (&scalar, vector) in batch.iter().zip(VECTOR_TEMPORARIES) {
            if masks.contains(&scalar) {
                out.emit(&V_CMP, I32, &[LANES_DIFFER, VCC.into(), 0.into(), vector]);
                out.emit(&S_MOV, I32, &[scalar, VCC.into()]);
            } else {
                out.emit(&V_READFIRSTLANE, I32, &[scalar, vector]);
            }
        }
    }
}

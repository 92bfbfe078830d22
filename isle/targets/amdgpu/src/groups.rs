//! Forward progress within a wave: lanes that spin on another thread yield to the other lanes, which may be that
//! thread.
//!
//! A wave starts as one *group*. When a loop has polled for long, its lanes are suspended as a new group, and the rest
//! continue as if the loop had no active lanes. Groups take turns, and never reconverge.
//!
//! VGPRs and the stack are per lane, so a suspended group saves only the SGPRs. Its lanes keep their frame's address in
//! [`NEXT`], and their resume address in the temporary VGPRs.

use cranelift_codegen::ir::types::{I32, INVALID};
use eyot_machine::operand::{Address, Label, Operand};

use crate::registers::*;
use crate::scalar_spills;
use crate::sequences::{Out, label_address};
use crate::table::*;

/// The polls before a wave splits. It is more than its 32 lanes need to get through a loop one at a time.
const PATIENCE: u32 = 64;
/// The polls of each turn after that.
const TURN: u32 = 8;

pub fn start(out: Out) {
    for lanes in [LIVE_LANES, AWAITING_TURN] {
        out.emit(&S_MOV, I32, &[lanes, EXEC]);
    }
    out.emit(&S_MOV, I32, &[POLLS, 0.into()]);
}

pub fn count_poll(out: Out) {
    out.emit(&S_ADD, I32, &[POLLS, POLLS, 1.into()]);
}

/// The bytes that [`yield_if_stuck`] needs to save this many SGPRs.
pub fn bytes_for(scalars: usize) -> u32 {
    4 * (1 + scalars as u32)
}

/// Suspends the active lanes if they have kept others waiting too long. The rest of their group continues at `past`.
pub fn yield_if_stuck(out: Out, scalars: &[Operand], frame: Operand, place: Address, past: Label) {
    let ([low, high], [resume, go_on]) = (SCALAR_TEMPORARIES, [(); 2].map(|()| out.pool.label()));
    out.emit(&S_CMP_EQ, I32, &[EXEC, LIVE_LANES]);
    out.emit(&S_CSELECT, I32, &[POLLS, 0.into(), POLLS]);
    out.emit(&S_CMP_ABOVE, I32, &[PATIENCE.into(), POLLS]);
    out.emit(&S_CBRANCH_SCC, INVALID, &[go_on.into()]);

    out.emit(&S_MOV, I32, &[POLLS, (PATIENCE - TURN).into()]);
    scalar_spills::store(out, &[&[EXEC], scalars].concat(), place);
    label_address(out, resume.into());
    for (vector, scalar) in [NEXT].into_iter().chain(VECTOR_TEMPORARIES).zip([frame, low, high]) {
        out.emit(&V_MOV, I32, &[vector, scalar]);
    }
    out.emit(&S_AND_NOT, I32, &[AWAITING_TURN, AWAITING_TURN, EXEC]);
    out.emit(&S_AND_NOT, I32, &[GROUP, GROUP, EXEC]);
    out.emit(&S_CBRANCH_SCC, INVALID, &[past.into()]);
    resume_next(out);

    out.bind(resume);
    out.emit(&V_READFIRSTLANE, I32, &[frame, NEXT]);
    scalar_spills::load(out, &[&[GROUP], scalars].concat(), place);
    out.emit(&S_MOV, I32, &[EXEC, GROUP]);
    out.bind(go_on);
}

/// Ends the group, and with the last one the wave.
pub fn end(out: Out) {
    let others = out.pool.label();
    out.emit(&S_AND_NOT, I32, &[LIVE_LANES, LIVE_LANES, GROUP]);
    out.emit(&S_CBRANCH_SCC, INVALID, &[others.into()]);
    out.emit(&S_ENDPGM, INVALID, &[]);
    out.bind(others);
    resume_next(out);
}

/// Resumes the group of the lowest lane that awaits its turn, with only that lane active. All live lanes are suspended.
fn resume_next(out: Out) {
    let [low, _] = SCALAR_TEMPORARIES;
    out.emit(&S_AND, I32, &[AWAITING_TURN, AWAITING_TURN, LIVE_LANES]);
    out.emit(&S_CSELECT, I32, &[AWAITING_TURN, AWAITING_TURN, LIVE_LANES]);
    out.emit(&S_SUB, I32, &[low, 0.into(), AWAITING_TURN]);
    out.emit(&S_AND, I32, &[EXEC, low, AWAITING_TURN]);
    for (scalar, vector) in SCALAR_TEMPORARIES.into_iter().zip(VECTOR_TEMPORARIES) {
        out.emit(&V_READFIRSTLANE, I32, &[scalar, vector]);
    }
    out.emit(&S_SETPC, INVALID, &[low]);
}

//! Forward progress within a wave: lanes that spin on another thread yield to the other lanes, which may be that
//! thread.
//!
//! A wave starts as one *group*. When a loop has polled for long, its lanes are suspended as a new group, and the rest
//! continue as if the loop had no active lanes. Groups take turns, and rejoin only for a barrier or a wave
//! operation.
//!
//! VGPRs and the stack are per lane, so a suspended group saves only the SGPRs. Its lanes keep their frame's address in
//! [`NEXT`], and their resume address in the temporary VGPRs.

use cranelift_codegen::ir::types::{I32, INVALID};
use eyot_machine::operand::{Address, Label, Operand};

use crate::registers::*;
use crate::scalar_spills;
use crate::sequences::{ABOVE, EQUAL, Out, label_address};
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

/// Where a function keeps the state of a suspended group.
#[derive(Clone)]
pub struct Shelf {
    /// The SGPRs that may be live, except `frame`, which is the base of `place`.
    pub scalars: Vec<Operand>,
    pub frame: Operand,
    pub place: Address,
}

/// The lane masks in which each lane of a group that rejoins must keep its own bit.
const MASKS: [Operand; 2] = [CALLER_LANES, LEAF_LANES];

impl Shelf {
    /// Its size for this many SGPRs: those and the group's mask, and then each lane's target and bits.
    pub fn bytes(scalars: usize) -> u32 {
        4 * (scalars + 2 + MASKS.len()) as u32
    }

    fn target(&self) -> Address {
        Address { offset: self.place.offset + 4 * (1 + self.scalars.len() as i32), ..self.place }
    }

    fn bits(&self) -> Address {
        Address { offset: self.target().offset + 4, ..self.place }
    }

    /// Suspends the active lanes. The rest of their group continues at `past`, and they at `resume`, which this binds.
    fn suspend(&self, out: Out, past: Option<Label>, resume: Label) {
        let [low, high] = SCALAR_TEMPORARIES;
        scalar_spills::store(out, &[&[EXEC], &self.scalars[..]].concat(), &[], self.place);
        label_address(out, resume.into());
        for (vector, scalar) in [NEXT].into_iter().chain(VECTOR_TEMPORARIES).zip([self.frame, low, high]) {
            out.emit(&V_MOV, I32, &[vector, scalar]);
        }
        out.emit(&S_AND_NOT, I32, &[AWAITING_TURN, AWAITING_TURN, EXEC]);
        if let Some(past) = past {
            out.emit(&S_AND_NOT, I32, &[GROUP, GROUP, EXEC]);
            out.emit(&S_MOV, I32, &[EXEC, 0.into()]);
            out.emit(&S_CBRANCH_SCC1, INVALID, &[past.into()]);
        }
        resume_next(out);

        out.bind(resume);
        out.emit(&V_READFIRSTLANE, I32, &[self.frame, NEXT]);
        scalar_spills::load(out, &[&[GROUP], &self.scalars[..]].concat(), &[], self.place);
        out.emit(&S_MOV, I32, &[EXEC, GROUP]);
    }

    /// Suspends the active lanes if they have kept others waiting too long.
    pub fn yield_if_stuck(&self, out: Out, past: Label) {
        let [resume, go_on] = [(); 2].map(|()| out.pool.label());
        out.emit(&S_CMP, I32, &[EQUAL, EXEC, LIVE_LANES]);
        out.emit(&S_CSELECT, I32, &[POLLS, 0.into(), POLLS]);
        out.emit(&S_CMP, I32, &[ABOVE, PATIENCE.into(), POLLS]);
        out.emit(&S_CBRANCH_SCC1, INVALID, &[go_on.into()]);
        out.emit(&S_MOV, I32, &[POLLS, (PATIENCE - TURN).into()]);
        self.suspend(out, Some(past), resume);
        out.bind(go_on);
    }

    /// Suspends the group until all the others are suspended here too, and then makes them one. They have the same
    /// values in SGPRs, so those of the last to arrive serve all.
    pub fn rejoin(&self, out: Out, finishing: Option<Label>) {
        let ([split, whole], shelf) = ([(); 2].map(|()| out.pool.label()), self.clone());
        out.emit(&S_CMP, I32, &[EQUAL, GROUP, LIVE_LANES]);
        out.emit(&S_CBRANCH_SCC0, INVALID, &[split.into()]);
        out.bind(whole);
        out.defer(move |out| {
            let ([low, high], [resume_address, _]) = (SCALAR_TEMPORARIES, VECTOR_TEMPORARIES);
            let [again, resume, complete] = [(); 3].map(|()| out.pool.label());
            let keeping_vcc = |out: Out, access: fn(Out, &[Operand], &[Operand], Address)| {
                out.emit(&S_MOV, I32, &[high, VCC.into()]);
                access(out, &MASKS, &MASKS, shelf.bits());
                out.emit(&S_MOV, I32, &[VCC.into(), high]);
            };
            out.bind(split);
            out.emit(&S_MOV, I32, &[EXEC, GROUP]);
            // A group that has only its end ahead must get there, since the others may be waiting for it in a callee.
            if let Some(finishing) = finishing {
                out.emit(&V_CMPX_ABOVE, I32, &[finishing.0.into(), NEXT]);
                out.emit(&S_CBRANCH_EXECZ, INVALID, &[whole.into()]);
                out.emit(&S_MOV, I32, &[EXEC, GROUP]);
            }
            out.emit(&WRITE, I32, &[shelf.target().into(), NEXT]);
            keeping_vcc(out, scalar_spills::store);

            out.bind(again);
            label_address(out, resume.into());
            out.emit(&S_AND_NOT, I32, &[EXEC, LIVE_LANES, GROUP]);
            out.emit(&V_CMPX_EQ, I32, &[low, resume_address]);
            out.emit(&S_OR, I32, &[EXEC, EXEC, GROUP]);
            out.emit(&S_CMP, I32, &[EQUAL, EXEC, LIVE_LANES]);
            out.emit(&S_CBRANCH_SCC1, INVALID, &[complete.into()]);
            out.emit(&S_MOV, I32, &[EXEC, GROUP]);
            shelf.suspend(out, None, resume);
            out.emit(&S_BRANCH, INVALID, &[again.into()]);

            out.bind(complete);
            out.emit(&S_MOV, I32, &[GROUP, EXEC]);
            out.emit(&S_MOV, I32, &[POLLS, 0.into()]);
            out.emit(&READ, I32, &[NEXT, shelf.target().into()]);
            keeping_vcc(out, scalar_spills::load);
            out.emit(&S_BRANCH, INVALID, &[whole.into()]);
        });
    }
}

/// Ends the group, and with the last one the wave.
pub fn end(out: Out) {
    let others = out.pool.label();
    out.emit(&S_AND_NOT, I32, &[LIVE_LANES, LIVE_LANES, GROUP]);
    out.emit(&S_CBRANCH_SCC1, INVALID, &[others.into()]);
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

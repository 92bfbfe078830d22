//! Mode registers: machine state that instructions depend on without naming it, such as RISC-V's vector length.
//!
//! Spills and pseudo-instructions depend on modes too, so the demands are known only once the code has been emitted. A
//! function that makes any is therefore emitted twice. The first time only records them, [`plan`] decides where to set
//! each register, and the second time follows that plan. A call leaves every mode unknown.

mod plan;

use std::ops::Range;

use crate::assembler::{Assembler, Encode};
use crate::operand::Label;
use crate::order::Order;

/// What an instruction needs of a mode register. Each set has a bit for each mode, and a lower one is preferred.
#[derive(Clone, Copy)]
pub struct Demand {
    pub register: u8,
    pub modes: u32,
    /// These modes, and those in which the instruction works at some cost. A loop uses one if it then needs no other.
    pub tolerated: u32,
}

impl Demand {
    pub fn new(register: u8, modes: u32) -> Self {
        Self { register, modes, tolerated: modes }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Instruction,
    /// The end of a block, where the plan may set a mode for a loop that follows.
    Exit,
    Call,
}

#[derive(Clone, Copy)]
struct Event {
    cause: Cause,
    demand: Demand,
    /// What the plan has in the register before and after.
    before: Option<u8>,
    after: Option<u8>,
}

#[derive(Default)]
pub(crate) struct Modes {
    events: Vec<Event>,
    /// Each block that was emitted, and its events.
    blocks: Vec<(Label, Range<usize>)>,
    are_needed: bool,
    /// Once there is a plan, the index of the next event.
    next: Option<usize>,
}

impl Modes {
    pub fn are_needed(&self) -> bool {
        self.are_needed
    }

    pub fn planned(mut self, order: &Order, landing: &[Label], registers: u8) -> Self {
        let mut spans = vec![None; order.nodes.len()];
        self.blocks.drain(..).for_each(|(block, span)| spans[block.0 as usize] = Some(span));
        for register in 0..registers {
            plan::Planner { order, landing, spans: &spans, events: &mut self.events, register }.run();
        }
        Self { next: Some(0), ..self }
    }
}

impl<E: Encode> Assembler<'_, E> {
    /// Makes a mode register suit the next instruction, and returns its mode. It emits nothing if the mode suits already.
    ///
    /// The calls for a function must not depend on what they return.
    pub fn require(&mut self, demand: Demand) -> u8 {
        self.modes.are_needed = true;
        self.pass(Cause::Instruction, demand).unwrap_or(demand.modes.trailing_zeros() as u8)
    }

    #[inline]
    pub(crate) fn start_block(&mut self, block: Label) {
        if E::MODE_REGISTERS > 0 && self.modes.next.is_none() {
            let start = self.modes.events.len();
            self.modes.blocks.push((block, start..start));
        }
    }

    /// Marks the place before a block's terminator.
    #[inline]
    pub(crate) fn end_block(&mut self) {
        (0..E::MODE_REGISTERS).for_each(|register| _ = self.pass(Cause::Exit, Demand::new(register, 0)));
    }

    #[inline]
    pub(crate) fn forget_modes(&mut self) {
        (0..E::MODE_REGISTERS).for_each(|register| _ = self.pass(Cause::Call, Demand::new(register, 0)));
    }

    /// Records an event, or follows the plan for it and returns the mode.
    fn pass(&mut self, cause: Cause, demand: Demand) -> Option<u8> {
        let Modes { events, blocks, next, .. } = &mut self.modes;
        let Some(next) = next else {
            events.push(Event { cause, demand, before: None, after: None });
            blocks.last_mut()?.1.end = events.len();
            return None;
        };
        let Event { before, after, .. } = events[*next];
        *next += 1;
        if let Some(mode) = after.filter(|_| after != before) {
            E::set_mode(self, demand.register, mode, before);
        }
        after
    }
}

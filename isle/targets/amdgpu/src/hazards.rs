//! Inserts the waits that the hardware does not interlock: for loads, and for transcendental results.

use std::collections::HashMap;

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::INVALID;
use eyot_machine::operand::{Label, Operand};
use eyot_machine::table::{Role, Row};
use smallvec::SmallVec;

use crate::encoding::{Effect, Encoding};
use crate::loads::{Counts, Outstanding, Words};
use crate::print::number;
use crate::registers::code;
use crate::sequences::Out;
use crate::table::*;

/// A transcendental result is safe to read after more than this many VALU instructions, or transcendental ones.
const VECTOR_WINDOW: u8 = 5;
const TRANSCENDENTAL_WINDOW: u8 = 1;

struct Approximation {
    result: Words,
    vectors_since: u8,
    transcendentals_since: u8,
}

/// The outstanding results. Loads stay outstanding across branches, and approximations do not.
#[derive(Default)]
pub struct UnderWay {
    loads: Outstanding,
    approximations: SmallVec<[Approximation; 2]>,
    labels: HashMap<Label, Arrival>,
    /// For each loop's header, the loads that were outstanding at its latch and that its code did not allow for.
    carried: HashMap<Label, Outstanding>,
}

/// The loads that may be outstanding at a label.
enum Arrival {
    /// Those of the branches so far.
    Open(Outstanding),
    /// The label starts a loop, and nothing else may be outstanding when the wave enters that.
    Entry(Outstanding),
    /// Its code has been emitted for these.
    Bound(Outstanding),
}

impl UnderWay {
    /// Keeps the waits for earlier loads out of the loops with these headers.
    pub fn expect_loops(&mut self, headers: impl Iterator<Item = Label>) {
        for header in headers {
            self.labels.insert(header, Arrival::Entry(self.carried.remove(&header).unwrap_or_default()));
        }
    }

    /// A loop can keep loads in flight from one iteration to the next only if its header knows of them.
    pub fn for_second_pass(&mut self) -> Option<Self> {
        let carried = std::mem::take(&mut self.carried);
        (!carried.is_empty()).then(|| Self { carried, ..Self::default() })
    }
}

fn wait_until(out: Out, counts: Counts) {
    if counts != Counts::NO_WAIT {
        out.emit(&S_WAITCNT, INVALID, &[counts.bits().into()]);
    }
}

/// Takes the outstanding loads to a label, after waiting for those that its code cannot allow for.
fn go_to(out: Out, label: Label) {
    let UnderWay { loads, labels, carried, .. } = &mut out.state.under_way;
    let counts = match labels.entry(label).or_insert(Arrival::Open(Outstanding::default())) {
        Arrival::Open(arrived) => return arrived.merge(loads),
        Arrival::Entry(assumed) => loads.wait_to_fit(assumed),
        Arrival::Bound(assumed) => {
            let counts = loads.wait_to_fit(assumed);
            if counts != Counts::NO_WAIT {
                carried.entry(label).or_default().merge(loads);
            }
            counts
        }
    };
    wait_until(out, counts);
}

pub fn arrive(out: Out, label: Label) {
    go_to(out, label);
    let UnderWay { loads, labels, .. } = &mut out.state.under_way;
    if let Some(Arrival::Open(arrived) | Arrival::Entry(arrived)) = labels.remove(&label) {
        *loads = arrived;
    }
    labels.insert(label, Arrival::Bound(loads.clone()));
}

/// Emits the waits that the row needs, and records the results that it leaves outstanding.
pub fn wait(assembler: Out, row: &Row<Encoding>, ty: Type, operands: &[Operand]) {
    let Encoding { effect, .. } = row.encoding;
    let is_vector = row.encoding.is_vector_arithmetic();
    let words = |is_read: bool| {
        let slots = row
            .slots
            .iter()
            .zip(operands)
            .filter(move |(slot, _)| matches!(slot.role, Role::In(_)) == is_read);
        slots.filter_map(|(slot, &operand)| {
            code(operand).map(|first| first..first + (slot.kind.bytes)(ty).div_ceil(4))
        })
    };
    let overlaps =
        |is_read, other: &Words| words(is_read).any(|own| own.start < other.end && other.start < own.end);

    let is_needed = |load: &Words| effect == Effect::Leaves || overlaps(true, load) || overlaps(false, load);
    wait_until(assembler, assembler.state.under_way.loads.wait_for(is_needed));
    let transfers = matches!(effect, Effect::Branches | Effect::Jumps | Effect::Leaves);
    if let (true, &[Operand::Label(label), ..]) = (transfers, operands) {
        go_to(assembler, label);
    }
    let is_needed = |own: &Approximation| transfers || is_vector && overlaps(true, &own.result);
    if assembler.state.under_way.approximations.iter().any(is_needed) {
        assembler.state.under_way.approximations.clear();
        assembler.emit(&S_WAIT_FOR_RESULTS, INVALID, &[]);
    }

    let UnderWay { loads, approximations, .. } = &mut assembler.state.under_way;
    approximations.retain(|own| {
        own.vectors_since += u8::from(is_vector);
        own.transcendentals_since += u8::from(effect == Effect::Approximates);
        own.vectors_since <= VECTOR_WINDOW && own.transcendentals_since <= TRANSCENDENTAL_WINDOW
    });
    match (effect, words(false).next()) {
        (Effect::Joins(queue), result) => loads.issue(queue, result),
        (Effect::Awaits, _) => loads.retire(Counts::of(number(operands[0]))),
        (Effect::Jumps, _) => *loads = Outstanding::default(),
        (Effect::Approximates, Some(result)) => {
            approximations.push(Approximation { result, vectors_since: 0, transcendentals_since: 0 });
        }
        _ => {}
    }
}

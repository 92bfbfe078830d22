//! Inserts the waits that the hardware does not interlock: for loads, and for transcendental results.

use std::ops::Range;

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::INVALID;
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::Operand;
use eyot_machine::table::{Role, Row};
use smallvec::SmallVec;

use crate::encoding::{Effect, Encoding, SCALAR_COUNT, VECTOR_COUNT};
use crate::registers::code;
use crate::table::*;

/// A transcendental result is safe to read after more than this many VALU instructions, or transcendental ones.
const VECTOR_WINDOW: u8 = 5;
const TRANSCENDENTAL_WINDOW: u8 = 1;

/// A range of registers, by their operand codes.
type Words = Range<u32>;

struct Approximation {
    result: Words,
    vectors_since: u8,
    transcendentals_since: u8,
}

/// The outstanding results. There are none at a taken branch, except one to a trap.
#[derive(Default)]
pub struct UnderWay {
    /// Each load's registers and counters.
    loads: Vec<(Words, u8)>,
    approximations: SmallVec<[Approximation; 2]>,
}

/// Emits the waits that the row needs, and records the results that it leaves outstanding.
pub fn wait(assembler: &mut Assembler<Encoding>, row: &Row<Encoding>, ty: Type, operands: &[Operand]) {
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

    let needed = assembler.state.under_way.loads.iter();
    let needed =
        needed.filter(|(load, _)| effect == Effect::Leaves || overlaps(true, load) || overlaps(false, load));
    match needed.fold(0, |all, (_, counters)| all | counters) {
        0 => {}
        VECTOR_COUNT => assembler.emit(&S_WAIT_FOR_VECTOR_LOADS, INVALID, &[]),
        SCALAR_COUNT => assembler.emit(&S_WAIT_FOR_SCALAR_LOADS, INVALID, &[]),
        _ => assembler.emit(&S_WAIT_FOR_LOADS, INVALID, &[]),
    }
    let is_needed =
        |own: &Approximation| effect == Effect::Leaves || is_vector && overlaps(true, &own.result);
    if assembler.state.under_way.approximations.iter().any(is_needed) {
        assembler.state.under_way.approximations.clear();
        assembler.emit(&S_WAIT_FOR_RESULTS, INVALID, &[]);
    }

    let UnderWay { loads, approximations } = &mut assembler.state.under_way;
    approximations.retain(|own| {
        own.vectors_since += u8::from(is_vector);
        own.transcendentals_since += u8::from(effect == Effect::Approximates);
        own.vectors_since <= VECTOR_WINDOW && own.transcendentals_since <= TRANSCENDENTAL_WINDOW
    });
    match (effect, words(false).next()) {
        (Effect::Loads(counters), Some(result)) => loads.push((result, counters)),
        (Effect::Awaits(done), _) => loads.retain_mut(|(_, counters)| {
            *counters &= !done;
            *counters != 0
        }),
        (Effect::Approximates, Some(result)) => {
            approximations.push(Approximation { result, vectors_since: 0, transcendentals_since: 0 });
        }
        _ => {}
    }
}

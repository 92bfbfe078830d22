//! The ways in which legalized code could differ from its source. Each is a condition that must be unsatisfiable.

use anyhow::Result;
use cranelift_codegen::ir::{Function, InstructionData, Opcode};
use eyot_checks::Model;
use eyot_generator::{Case, Operand};
use eyot_ir::working::instructions;

use crate::execute::{End, Start, execute};
use crate::memory::Object;
use crate::semantics::{Nans, Traps, decode, to_bytes, to_lanes};
use crate::table::Table;
use crate::term::{FloatOp, Op, Term, Terms};

/// A case, and what a table has made of it.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub case: &'a Case,
    pub table: &'a Table,
    pub legalized: &'a Function,
    /// How many bytes past an aligned address the buffer starts.
    pub skew: usize,
}

pub struct Goal<'t> {
    pub violation: Term<'t>,
    pub kind: Kind<'t>,
}

pub enum Kind<'t> {
    /// The legalized code leaves `actual` in this lane of the buffer, and the source does not allow it.
    Result {
        lane: Operand,
        actual: Term<'t>,
    },
    /// It traps with the code `actual`, or returns if that is zero, and the source does otherwise.
    Ending {
        actual: Term<'t>,
    },
    Fault(&'static str),
}

/// A buffer with a variable for each lane of an operand, and for each other byte.
pub fn start<'t>(terms: &'t Terms, case: &Case, model: Model, skew: usize) -> Start<'t> {
    let mut bytes: Vec<Term> =
        (0..(skew + case.len).next_multiple_of(16)).map(|_| terms.variable(8)).collect();
    for &Operand { offset, ty } in &case.operands {
        let lanes: Vec<Term> = (0..ty.lane_count()).map(|_| terms.operand(ty.lane_type())).collect();
        bytes[skew + offset..][..ty.bytes() as usize].copy_from_slice(&to_bytes(&lanes, model.byte_order));
    }
    let buffer = Object::new(terms, model.pointer.bits(), bytes);
    Start { argument: buffer.address(skew), buffer, byte_order: model.byte_order }
}

/// How a source can end: once with every unspecified bit of a NaN clear, and once with every such bit set. It allows
/// either value of a bit in which the two differ.
pub fn allowed<'t>(source: &Function, start: &Start<'t>, canonicalizes: bool) -> Result<[End<'t>; 2]> {
    let other = if canonicalizes { Nans::Least } else { Nans::Greatest };
    Ok([
        execute(source, start, Nans::Least, Traps::EndTheCall)?,
        execute(source, start, other, Traps::EndTheCall)?,
    ])
}

impl Claim<'_> {
    /// The start of the call, and the goals that simplification does not settle.
    pub fn goals<'t>(&self, terms: &'t Terms) -> Result<(Start<'t>, Vec<Goal<'t>>)> {
        let (source, model) = (&self.case.functions[0], self.table.subject.model());
        let start = start(terms, self.case, model, self.skew);
        let [least, greatest] = allowed(source, &start, self.table.canonicalizes())?;
        let traps = if least.effects.trap.value() == Some(0) { Traps::AreFaults } else { Traps::EndTheCall };
        let actual = execute(self.legalized, &start, self.table.nans(), traps)?;

        let faults = least.effects.faults.iter().chain(&actual.effects.faults);
        let mut goals: Vec<Goal> =
            faults.map(|&(kind, violation)| Goal { violation, kind: Kind::Fault(kind) }).collect();
        let trap = actual.effects.trap;
        goals.push(Goal { violation: !trap.equals(least.effects.trap), kind: Kind::Ending { actual: trap } });
        // A narrow atomic access may work on the word around it.
        let unit = if has_atomic_access(source) { 4 } else { 1 };
        let units = least.buffer.touched.chunks(unit).zip(actual.buffer.touched.chunks(unit));
        let strays =
            units.map(|(own, used)| terms.any(used.iter().copied()) & !terms.any(own.iter().copied()));
        goals.push(Goal { violation: terms.any(strays), kind: Kind::Fault("an access to other bytes") });
        for lane in self.lanes(start.buffer.bytes.len()) {
            let read = |end: &End<'t>| {
                to_lanes(
                    &end.buffer.bytes[lane.offset..][..lane.ty.bytes() as usize],
                    lane.ty,
                    model.byte_order,
                )[0]
            };
            let (actual, violation) = (read(&actual), differs(read(&actual), read(&least), read(&greatest)));
            goals.push(Goal { violation, kind: Kind::Result { lane, actual } });
        }
        goals.retain(|goal| goal.violation.value() != Some(0));
        Ok((start, goals))
    }

    /// Cuts the memory around the buffer into the lanes of the source's results, and single bytes.
    fn lanes(&self, len: usize) -> Vec<Operand> {
        let source = &self.case.functions[0];
        let base = source.layout.entry_block().map(|entry| source.dfg.block_params(entry)[0]);
        let mut types = vec![cranelift_codegen::ir::types::I8; len];
        for inst in instructions(source) {
            if let InstructionData::Store { opcode: Opcode::Store, args: [value, address], offset, .. } =
                source.dfg.insts[inst]
                && Some(address) == base
            {
                let ty = source.dfg.value_type(value);
                types[self.skew + i32::from(offset) as usize..][..ty.bytes() as usize].fill(ty.lane_type());
            }
        }
        let at = |offset: usize| Some(Operand { offset, ty: *types.get(offset)? });
        std::iter::successors(at(0), |lane| at(lane.offset + lane.ty.bytes() as usize)).collect()
    }
}

pub fn has_atomic_access(function: &Function) -> bool {
    use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, AtomicStore};
    instructions(function).any(|inst| {
        matches!(function.dfg.insts[inst].opcode(), AtomicCas | AtomicLoad | AtomicRmw | AtomicStore)
    })
}

/// Whether `actual` is wrong in a bit on which `least` and `greatest` agree.
fn differs<'t>(actual: Term<'t>, least: Term<'t>, greatest: Term<'t>) -> Term<'t> {
    let in_bits = |actual: Term<'t>, least, greatest| !((actual ^ least) & !(least ^ greatest)).is_zero();
    match (least.matching(Op::Encode), greatest.matching(Op::Encode)) {
        _ if actual == least => actual.terms().truth(false),
        // Comparing as floats says the same, and spares the solver the encoding.
        (Some([float, least]), Some([same, greatest])) if float == same => {
            match actual.matching(Op::Encode) {
                Some([other, nan]) if other == float => {
                    float.test(FloatOp::IsNan) & in_bits(nan, least, greatest)
                }
                _ => float
                    .test(FloatOp::IsNan)
                    .select(in_bits(actual, least, greatest), !decode(actual).equals(float)),
            }
        }
        _ => in_bits(actual, least, greatest),
    }
}

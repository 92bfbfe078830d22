//! Reads a chain of `insertlane`s as a list of lanes, for the rules in `raise.isle` to match.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{DataFlowGraph, Function};
use eyot_ir::terms::*;
use eyot_ir::working::{definition, for_each_operand, from_bytes, instructions, uniform_bits};

/// Bounds the recursion of the rules, which recurse once for each conversion of a lane.
const MAX_CONVERSIONS: u32 = 4;

/// Where one lane comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Constant(u128),
    Of { vector: Value, index: u32 },
    Scalar(Value),
}

/// A run of lanes in [`LaneLists`].
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    start: usize,
    pub count: u32,
    /// The number of `insertlane`s that built these lanes.
    pub inserts: u32,
    /// How many conversions were looked through to find them.
    depth: u32,
}

#[derive(Default)]
pub(super) struct LaneLists {
    /// The values that have a use other than as the vector operand of an `insertlane`.
    chain_ends: EntitySet<Value>,
    lanes: Vec<Lane>,
}

impl LaneLists {
    pub fn of(func: &Function) -> Self {
        let mut chain_ends = EntitySet::with_capacity(func.dfg.num_values());
        for inst in instructions(func) {
            let mut continues_chain = func.dfg.insts[inst].opcode() == Opcode::Insertlane;
            for_each_operand(&func.dfg, inst, |value| {
                if !std::mem::take(&mut continues_chain) {
                    chain_ends.insert(value);
                }
            });
        }
        Self { chain_ends, lanes: Vec::new() }
    }

    pub fn get(&self, lanes: Lanes) -> &[Lane] {
        &self.lanes[lanes.start..][..lanes.count as usize]
    }

    /// The lanes of `vector`, if it ends a chain. This invalidates all earlier lists.
    pub fn read_chain(&mut self, dfg: &DataFlowGraph, vector: Value) -> Option<Lanes> {
        if !self.chain_ends.contains(vector) {
            return None;
        }
        let count = dfg.value_type(vector).lane_count();
        let mut inserted = vec![None; count as usize];
        let (mut base, mut inserts) = (vector, 0);
        // The bound keeps a long chain with many ends from taking quadratic time.
        while inserts < 2 * count
            && let Some(InstructionData::TernaryImm8 { args: [rest, scalar], imm, .. }) =
                definition(dfg, base)
        {
            inserted[usize::from(imm)].get_or_insert(scalar);
            (base, inserts) = (rest, inserts + 1);
        }
        self.lanes.clear();
        self.lanes.extend((0..count).zip(inserted).map(|(index, scalar)| match scalar {
            Some(scalar) => scalar_lane(dfg, scalar),
            None => vector_lane(dfg, base, index),
        }));
        Some(Lanes { start: 0, count, inserts, depth: 0 })
    }

    /// If every lane is the result of the same conversion, returns its opcode, its operand type and the operands.
    pub fn conversion(&mut self, dfg: &DataFlowGraph, lanes: Lanes) -> Option<(Opcode, Type, Lanes)> {
        use Opcode::*;
        let read = |lane: Lane| {
            let Lane::Scalar(scalar) = lane else { return None };
            let InstructionData::Unary { opcode, arg } = definition(dfg, scalar)? else { return None };
            let is_conversion = matches!(
                opcode,
                Sextend
                    | Uextend
                    | Ireduce
                    | Fpromote
                    | Fdemote
                    | FcvtToSintSat
                    | FcvtToUintSat
                    | FcvtFromSint
                    | FcvtFromUint
            );
            is_conversion.then(|| ((opcode, dfg.value_type(arg)), scalar_lane(dfg, arg)))
        };
        let kind = read(self.get(lanes)[0]).filter(|_| lanes.depth < MAX_CONVERSIONS)?.0;
        let operands = self.get(lanes).iter().map(|&lane| Some(read(lane).filter(|read| read.0 == kind)?.1));
        let operands: Vec<Lane> = operands.collect::<Option<_>>()?;
        let start = self.lanes.len();
        self.lanes.extend(operands);
        Some((kind.0, kind.1, Lanes { start, depth: lanes.depth + 1, ..lanes }))
    }
}

impl Lanes {
    pub fn halves(self) -> (Self, Self) {
        let half = Self { count: self.count / 2, ..self };
        (half, Self { start: self.start + half.count as usize, ..half })
    }
}

/// The most frequent key that `eligible` returns for these lanes.
pub(super) fn commonest<T: Copy + PartialEq>(
    lanes: &[Lane],
    eligible: impl Fn(Lane) -> Option<T>,
) -> Option<T> {
    let mut counts: Vec<(T, usize)> = Vec::new();
    for key in lanes.iter().filter_map(|&lane| eligible(lane)) {
        match counts.iter_mut().find(|(known, _)| *known == key) {
            Some((_, count)) => *count += 1,
            None => counts.push((key, 1)),
        }
    }
    counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(key, _)| key)
}

fn scalar_lane(dfg: &DataFlowGraph, scalar: Value) -> Lane {
    match definition(dfg, scalar) {
        Some(InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg, imm }) => {
            Lane::Of { vector: arg, index: imm.into() }
        }
        _ => uniform_bits(dfg, scalar).map_or(Lane::Scalar(scalar), Lane::Constant),
    }
}

fn vector_lane(dfg: &DataFlowGraph, vector: Value, index: u32) -> Lane {
    match definition(dfg, vector) {
        Some(InstructionData::Unary { opcode: Opcode::ScalarToVector, .. }) if index > 0 => Lane::Constant(0),
        Some(InstructionData::Unary { opcode: Opcode::Splat | Opcode::ScalarToVector, arg }) => {
            scalar_lane(dfg, arg)
        }
        Some(InstructionData::UnaryConst { constant_handle, .. }) => {
            let size = dfg.value_type(vector).lane_type().bytes() as usize;
            Lane::Constant(from_bytes(
                &dfg.constants.get(constant_handle).as_slice()[index as usize * size..][..size],
            ))
        }
        _ => Lane::Of { vector, index },
    }
}

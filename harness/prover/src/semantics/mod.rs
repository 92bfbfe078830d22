//! The instructions of CLIF and of the working IR whose results depend on their operands alone.
//!
//! A value is a list of lanes, each a bit-vector. The same definitions serve the source and the legalized code.

mod effects;
mod float;
pub mod integer;
mod nans;

use anyhow::{Result, bail};
use cranelift_codegen::ir::{DataFlowGraph, Endianness, Inst, InstructionData, Opcode, Type};
use eyot_ir::working::{from_bytes, uniform_bits};

pub use self::effects::{Effects, Traps};
pub use self::float::decode;
pub use self::nans::Nans;
use crate::term::{Term, Terms};

pub type Lanes<'t> = Vec<Term<'t>>;

/// The bytes of a value in memory.
pub fn to_bytes<'t>(lanes: &[Term<'t>], order: Endianness) -> Vec<Term<'t>> {
    lanes.iter().flat_map(|lane| in_order(lane.parts(8).collect(), order)).collect()
}

/// The value of type `ty` that has these bytes in memory.
pub fn to_lanes<'t>(bytes: &[Term<'t>], ty: Type, order: Endianness) -> Lanes<'t> {
    let lanes = bytes.chunks(ty.lane_type().bytes() as usize);
    lanes.map(|lane| lane[0].terms().concat(in_order(lane.to_vec(), order))).collect()
}

fn in_order(mut bytes: Vec<Term>, order: Endianness) -> Vec<Term> {
    if order == Endianness::Big {
        bytes.reverse();
    }
    bytes
}

pub struct Semantics<'t, 'a> {
    pub terms: &'t Terms,
    pub nans: Nans<'a>,
    pub effects: Effects<'t>,
}

impl<'t> Semantics<'t, '_> {
    /// The results of `inst`.
    pub fn compute(
        &mut self,
        dfg: &DataFlowGraph,
        inst: Inst,
        operands: &[&[Term<'t>]],
    ) -> Result<Vec<Lanes<'t>>> {
        let opcode = dfg.insts[inst].opcode();
        let scalars = || operands.iter().map(|operand| operand[0]).collect::<Vec<_>>();
        match *dfg.inst_results(inst) {
            [result] => Ok(vec![self.single(dfg, inst, operands, dfg.value_type(result))?]),
            [half, _] if opcode == Opcode::Isplit => {
                Ok(operands[0][0].parts(dfg.value_type(half).bits()).map(|half| vec![half]).collect())
            }
            [_, _] if let Some((result, flag)) = integer::overflowing(opcode, &scalars()) => {
                Ok(vec![vec![result], vec![flag.resize(8)]])
            }
            _ => bail!("the prover has no definition of `{opcode}`"),
        }
    }

    fn single(
        &mut self,
        dfg: &DataFlowGraph,
        inst: Inst,
        operands: &[&[Term<'t>]],
        ty: Type,
    ) -> Result<Lanes<'t>> {
        use InstructionData as Data;
        let (terms, width, count) = (self.terms, ty.lane_bits(), ty.lane_count() as usize);
        let truth = |holds: Term<'t>| holds.extend(ty.is_vector(), width);
        let pairs = || operands[0].iter().copied().zip(operands[1].iter().copied());
        Ok(match dfg.insts[inst] {
            Data::UnaryConst { constant_handle, .. } => {
                let lanes = dfg.constants.get(constant_handle).as_slice().chunks(width as usize / 8);
                lanes.map(|lane| terms.constant(width, from_bytes(lane))).collect()
            }
            data if operands.is_empty() => match uniform_bits(dfg, dfg.first_result(inst)) {
                Some(bits) => vec![terms.constant(width, bits)],
                None => bail!("the prover has no definition of `{}`", data.opcode()),
            },
            Data::IntCompare { cond, .. } => {
                pairs().map(|(x, y)| truth(integer::compare(cond, x, y))).collect()
            }
            Data::FloatCompare { cond, .. } => {
                pairs().map(|(x, y)| truth(float::compare(cond, x, y))).collect()
            }
            // `extractlane` and `subvector`. A lane past the end is undefined.
            Data::BinaryImm8 { imm, .. } => {
                let lane = |index| operands[0].get(usize::from(imm) + index).copied();
                (0..count).map(|index| lane(index).unwrap_or_else(|| terms.variable(width))).collect()
            }
            Data::TernaryImm8 { imm, .. } => {
                let mut lanes = operands[0].to_vec();
                lanes[usize::from(imm)] = operands[1][0];
                lanes
            }
            Data::Shuffle { imm, .. } => {
                let both = operands.concat();
                dfg.immediates[imm].iter().map(|&index| both[usize::from(index)]).collect()
            }
            Data::LoadNoOffset { flags, .. } => {
                let order = dfg.mem_flags[flags].endianness(Endianness::Little);
                to_lanes(&to_bytes(operands[0], order), ty, order)
            }
            Data::IntAddTrap { code, .. } => {
                let (x, y) = (operands[0][0], operands[1][0]);
                let (sum, carries) =
                    integer::overflowing(Opcode::UaddOverflow, &[x, y]).expect("it has a flag");
                self.effects.trap_if(carries, code);
                vec![sum]
            }
            data => match self.across_lanes(data.opcode(), operands, ty) {
                Some(lanes) => lanes,
                None => (0..count)
                    .map(|lane| self.lanewise(data.opcode(), operands, lane, ty))
                    .collect::<Result<_>>()?,
            },
        })
    }

    /// The result of an operation that moves data between lanes, or `None` if `opcode` is lane-wise.
    fn across_lanes(&self, opcode: Opcode, operands: &[&[Term<'t>]], ty: Type) -> Option<Lanes<'t>> {
        use Opcode::*;
        let (terms, width, count) = (self.terms, ty.lane_bits(), ty.lane_count() as usize);
        let (x, zero) = (operands[0], terms.constant(width, 0));
        let padded = |mut lanes: Lanes<'t>| {
            lanes.resize(count, zero);
            lanes
        };
        let widened =
            |lanes: &[Term<'t>], is_signed| lanes.iter().map(|x| x.extend(is_signed, width)).collect();
        let reformatted = |opcode| {
            let reformat = |&x| float::operation(opcode, &[x], width, self.nans).expect("a float operation");
            x[..2].iter().map(reformat).collect()
        };
        Some(match opcode {
            Splat => vec![x[0]; count],
            ScalarToVector => padded(x.to_vec()),
            Iconcat if ty.is_vector() => operands.concat(),
            Swizzle => operands[1].iter().map(|&index| look_up(x, index)).collect(),
            X86Pshufb => operands[1].iter().map(|&index| look_up(x, index & index.like(0x8f))).collect(),
            VanyTrue => vec![terms.any(x.iter().map(|lane| !lane.is_zero())).resize(width)],
            VallTrue => vec![(!terms.any(x.iter().map(|lane| lane.is_zero()))).resize(width)],
            VhighBits => vec![terms.concat(x.iter().map(|lane| lane.sign())).resize(width)],
            UwidenLow | SwidenLow => widened(&x[..count], opcode == SwidenLow),
            UwidenHigh | SwidenHigh => widened(&x[count..], opcode == SwidenHigh),
            Snarrow | Unarrow | Uunarrow => {
                let exact =
                    operands.concat().into_iter().map(|x| x.extend(opcode != Uunarrow, x.width() + 1));
                exact.map(|x| integer::saturate(x, opcode == Snarrow, width)).collect()
            }
            IaddPairwise => operands.concat().chunks(2).map(|pair| pair[0] + pair[1]).collect(),
            X86Pmaddubsw => {
                let product =
                    |(x, y): (&Term<'t>, &Term<'t>)| (x.sign_extend(16) * y.resize(16)).sign_extend(17);
                let products: Lanes = x.iter().zip(operands[1]).map(product).collect();
                products.chunks(2).map(|pair| integer::saturate(pair[0] + pair[1], true, width)).collect()
            }
            FvpromoteLow => reformatted(Fpromote),
            Fvdemote => padded(reformatted(Fdemote)),
            _ => return None,
        })
    }

    /// One lane of a result of type `ty`. A scalar operand, such as a shift amount, serves every lane.
    fn lanewise(
        &mut self,
        opcode: Opcode,
        operands: &[&[Term<'t>]],
        lane: usize,
        ty: Type,
    ) -> Result<Term<'t>> {
        use Opcode::*;
        let width = ty.lane_bits();
        let lanes: Lanes = operands.iter().map(|operand| operand[lane % operand.len()]).collect();
        Ok(match (opcode, &lanes[..]) {
            (Select | SelectSpectreGuard, &[condition, x, y]) => condition.is_zero().select(y, x),
            (Bmask, &[x]) => (!x.is_zero()).sign_extend(width),
            (Uextend | Ireduce | Sextend, &[x]) => x.extend(opcode == Sextend, width),
            (Iconcat, &[low, high]) => self.terms.concat([low, high]),
            (Ishl | Ushr | Sshr | Rotl | Rotr, &[x, amount]) => integer::shift(opcode, x, amount),
            (Udiv | Sdiv | Urem | Srem, &[x, y]) => integer::divide(opcode, x, y, &mut self.effects),
            (Udiv, &[high, low, divisor]) => integer::divide_wide([high, low, divisor], &mut self.effects),
            (FcvtToUint | FcvtToSint | FcvtToUintSat | FcvtToSintSat | X86Cvtt2dq, &[x]) => {
                float::to_integer(opcode, x, width, &mut self.effects)
            }
            _ if let Some(result) = integer::plain(opcode, &lanes) => result,
            _ if ty.lane_type().is_float()
                && let Some(result) = float::operation(opcode, &lanes, width, self.nans) =>
            {
                result
            }
            _ => bail!("the prover has no definition of `{opcode}`"),
        })
    }
}

/// The entry of `table` at `index`, or zero past its end.
pub fn look_up<'t>(table: &[Term<'t>], index: Term<'t>) -> Term<'t> {
    let entry = |other, (&entry, at)| index.equals(index.like(at)).select(entry, other);
    table.iter().zip(0..).fold(table[0].like(0), entry)
}

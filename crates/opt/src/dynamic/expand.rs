//! The instructions that need more than new types.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{
    DynamicStackSlot, Endianness, Function, Inst, InstBuilder, InstructionData, Opcode, Signature, StackSlot,
    Type, Value,
};
use cranelift_codegen::isa::CallConv;
use eyot_ir::working::instructions;
use eyot_ir::{Error, Result};

use super::{invalid, is_scale, lanes};

/// Lists the instructions to expand, and refuses those that have no meaning. It needs the dynamic types.
pub(super) fn find(func: &Function, scale: u32) -> Result<Vec<Inst>> {
    let mut found = Vec::new();
    for inst in instructions(func) {
        if needs_expanding(func, inst, scale).map_err(|problem| invalid(problem).at(inst))? {
            found.push(inst);
        }
    }
    Ok(found)
}

fn needs_expanding(func: &Function, inst: Inst, scale: u32) -> Result<bool, String> {
    use InstructionData as Data;
    use Opcode::*;
    let dfg = &func.dfg;
    let (data, first) = (dfg.insts[inst], |values: &[Value]| values.first().map(|&x| dfg.value_type(x)));
    let [from, to] =
        [dfg.inst_args(inst), dfg.inst_results(inst)].map(|list| first(list).unwrap_or_default());
    match data {
        Data::DynamicStackAddr { .. } => Ok(true),
        Data::UnaryGlobalValue { opcode: SymbolValue, global_value } => {
            Ok(is_scale(&func.global_values[global_value]))
        }
        Data::Call { func_ref, .. } | Data::TryCall { func_ref, .. } | Data::FuncAddr { func_ref, .. } => {
            let Some(conversion) = lanes::intrinsic(&dfg.ext_funcs[func_ref].name) else { return Ok(false) };
            if data.opcode() != Call || dfg.inst_args(inst).len() != 1 || dfg.inst_results(inst).len() != 1 {
                return Err(format!("%eyot_{conversion} is used with `call`, one argument and one result"));
            }
            let mismatch = lanes::mismatch(conversion, from, to);
            mismatch.map_or(Ok(true), |reason| {
                Err(format!("%eyot_{conversion} cannot convert {from} to {to}: {reason}"))
            })
        }
        _ if !from.is_dynamic_vector() => Ok(false),
        Data::BinaryImm8 { opcode: ExtractVector, imm, .. } if u32::from(imm) >= scale => {
            Err(format!("the index {imm} is past the end of {from}, since this target's scale is {scale}"))
        }
        Data::IntCompare { opcode, .. } | Data::FloatCompare { opcode, .. } => Err(format!(
            "`{opcode}` has no meaning on {from}, since CLIF makes its result one i8 and not a mask"
        )),
        Data::LoadNoOffset { opcode: Bitcast, .. } if from.min_bits() != to.min_bits() => {
            Err(format!("`bitcast` cannot convert {from} to {to}: their sizes differ"))
        }
        Data::LoadNoOffset { opcode: Bitcast, .. } => Ok(from.min_lane_count() != to.min_lane_count()),
        _ => Ok(data.opcode() == ExtractVector || is_too_long(data.opcode(), from, scale)),
    }
}

/// Whether `opcode` is one of those that CLIF has only on short vectors, and `ty` outgrows them at this scale.
fn is_too_long(opcode: Opcode, ty: Type, scale: u32) -> bool {
    use Opcode::*;
    let allowed = opcode.constraints().ctrl_typeset().zip(ty.lane_type().by(ty.min_lane_count() * scale));
    matches!(
        opcode,
        SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | Snarrow | Unarrow | Uunarrow | IaddPairwise
    ) && allowed.is_some_and(|(allowed, fixed)| !allowed.contains(fixed))
}

pub(super) struct Expander<'a> {
    pub func: &'a mut Function,
    pub scale: u32,
    pub byte_order: Endianness,
    pub slots: PrimaryMap<DynamicStackSlot, StackSlot>,
}

impl Expander<'_> {
    /// Expands what [`find`] listed, once its types are fixed.
    pub fn expand(mut self, insts: &[Inst]) -> Result<()> {
        for &inst in insts {
            match self.func.dfg.insts[inst].opcode() {
                Opcode::Bitcast => self.give_byte_order(inst)?,
                _ => self.replace(inst),
            }
        }
        // CLIF cannot drop a declaration, and some backends refuse one name with two signatures.
        let (dfg, mut empty) = (&mut self.func.dfg, None);
        for callee in dfg.ext_funcs.values_mut().filter(|callee| lanes::intrinsic(&callee.name).is_some()) {
            callee.signature =
                *empty.get_or_insert_with(|| dfg.signatures.push(Signature::new(CallConv::SystemV)));
        }
        Ok(())
    }

    /// The verifier asks for a byte order only on fixed vectors. The default is the target's, as in memory.
    fn give_byte_order(&mut self, inst: Inst) -> Result<()> {
        let dfg = &mut self.func.dfg;
        if let InstructionData::LoadNoOffset { flags, .. } = &mut dfg.insts[inst] {
            let old = dfg.mem_flags[*flags];
            let new = old.with_endianness(old.endianness(self.byte_order));
            *flags = dfg.mem_flags.insert(new).map_err(|_| Error::too_many_memory_flags())?;
        }
        Ok(())
    }

    fn replace(&mut self, inst: Inst) {
        let (data, old) = (self.func.dfg.insts[inst], self.func.dfg.first_result(inst));
        let (ty, operands) = (self.func.dfg.value_type(old), self.func.dfg.inst_args(inst).to_vec());
        let cursor = &mut FuncCursor::new(self.func).at_inst(inst);
        cursor.use_srcloc(inst);
        let new = match data {
            InstructionData::DynamicStackAddr { dynamic_stack_slot, .. } => {
                cursor.ins().stack_addr(ty, self.slots[dynamic_stack_slot], 0)
            }
            InstructionData::UnaryGlobalValue { .. } => cursor.ins().iconst(ty, i64::from(self.scale)),
            InstructionData::Call { func_ref, .. } => {
                let opcode =
                    lanes::intrinsic(&cursor.func.dfg.ext_funcs[func_ref].name).expect("a conversion");
                lanes::convert(cursor.ins(), opcode, ty, operands[0])
            }
            InstructionData::BinaryImm8 { arg, .. } if self.scale == 1 => arg,
            InstructionData::BinaryImm8 { imm, .. } => {
                gather(cursor, ty, &operands, u32::from(imm) * ty.lane_count(), 1)
            }
            _ => long_operation(cursor, data.opcode(), ty, &operands),
        };
        cursor.func.dfg.clear_results(inst);
        cursor.func.dfg.change_to_alias(old, new);
        cursor.remove_inst();
    }
}

/// An operation that [`is_too_long`], with a result of type `ty`.
fn long_operation(cursor: &mut FuncCursor, opcode: Opcode, ty: Type, operands: &[Value]) -> Value {
    use Opcode::*;
    match opcode {
        IaddPairwise => {
            let [even, odd] = [0, 1].map(|first| gather(cursor, ty, operands, first, 2));
            cursor.ins().iadd(even, odd)
        }
        Snarrow | Unarrow | Uunarrow => {
            let half = ty.lane_type().by(ty.lane_count() / 2).expect("a long vector has halves");
            let halves = [operands[0], operands[1]].map(|x| {
                let clamped = clamp(cursor, opcode, x, ty.lane_bits());
                lanes::convert(cursor.ins(), Ireduce, half, clamped)
            });
            gather(cursor, ty, &halves, 0, 1)
        }
        _ => {
            let first = if matches!(opcode, SwidenHigh | UwidenHigh) { ty.lane_count() } else { 0 };
            let half = gather(cursor, ty.half_width().expect("the lanes were widened"), operands, first, 1);
            let extend = if matches!(opcode, SwidenLow | SwidenHigh) { Sextend } else { Uextend };
            lanes::convert(cursor.ins(), extend, ty, half)
        }
    }
}

/// Clamps the lanes of `x` to the range of `bits` bits that the narrowing `opcode` saturates to.
fn clamp(cursor: &mut FuncCursor, opcode: Opcode, x: Value, bits: u32) -> Value {
    let ty = cursor.func.dfg.value_type(x);
    let uniform = |cursor: &mut FuncCursor, number: i64| {
        let lane = cursor.ins().iconst(ty.lane_type(), number);
        cursor.ins().splat(ty, lane)
    };
    let least = if opcode == Opcode::Snarrow { -1 << (bits - 1) } else { 0 };
    let most = uniform(cursor, least + (1 << bits) - 1);
    if opcode == Opcode::Uunarrow {
        return cursor.ins().umin(x, most);
    }
    let (capped, least) = (cursor.ins().smin(x, most), uniform(cursor, least));
    cursor.ins().smax(capped, least)
}

/// A `ty` of every `step`th lane of the concatenated `sources`, from lane `first`.
fn gather(cursor: &mut FuncCursor, ty: Type, sources: &[Value], first: u32, step: u32) -> Value {
    let count = cursor.func.dfg.value_type(sources[0]).lane_count();
    let indices = (0..ty.lane_count()).map(|lane| first + lane * step);
    let extract =
        |index: u32| cursor.ins().extractlane(sources[(index / count) as usize], (index % count) as u8);
    let extracted: Vec<Value> = indices.map(extract).collect();
    lanes::assemble(cursor.ins(), ty, &extracted)
}

//! Hides from Cranelift's optimizer the instructions that it mishandles.
//!
//! The optimizer's rules are sound for the types that Wasm has. At other types they may panic, fold wrongly or build
//! invalid instructions, and none knows the working IR. So each such instruction is replaced by a *disguise*: an opaque
//! instruction that no rule matches. GVN, LICM and dead code elimination still apply to the disguises.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::types::{F32, F64, I8, I8X16, I16, I32, I64, INVALID};
use cranelift_codegen::ir::{DataFlowGraph, Function, Immediate, Inst, InstructionData, Opcode, Type, Value};
use eyot_ir::working::{instructions, is_pure, make_value};
use rustc_hash::FxHashMap;

/// The original instructions behind the disguises.
#[derive(Default)]
pub(crate) struct Hidden {
    /// The original for each tag, without its operands. Any other tag marks a helper that bundles two operands.
    originals: FxHashMap<Immediate, InstructionData>,
}

/// A disguise has the format of a `shuffle`, whose immediate serves as a tag. Its opcode has no optimizer rules, and
/// takes its controlling type from its result, so the result keeps its type when the optimizer copies the instruction.
fn disguise(args: [Value; 2], tag: Immediate) -> InstructionData {
    InstructionData::Shuffle { opcode: Opcode::Blendv, args, imm: tag }
}

fn undisguise(data: InstructionData) -> Option<([Value; 2], Immediate)> {
    match data {
        InstructionData::Shuffle { opcode: Opcode::Blendv, args, imm } => Some((args, imm)),
        _ => None,
    }
}

/// `is_plain` means that the function has no working-IR operations, so its types alone can show that it is safe.
pub(crate) fn hide(func: &mut Function, is_plain: bool) -> Hidden {
    let mut types = (0..func.dfg.num_values()).map(|value| func.dfg.value_type(Value::new(value)));
    if is_plain && types.all(|ty| ty == INVALID || is_wasm_like(ty)) {
        return Hidden::default();
    }
    let exposed: Vec<Inst> = instructions(func).filter(|&inst| needs_hiding(&func.dfg, inst)).collect();
    let mut tags = FxHashMap::default();
    let mut tag = |dfg: &mut DataFlowGraph, original: Option<InstructionData>| {
        *tags.entry(original).or_insert_with(|| dfg.immediates.push(Default::default()))
    };
    for inst in exposed {
        let mut original = func.dfg.insts[inst];
        let args = match *func.dfg.inst_args(inst) {
            [a] => [a, a],
            [a, b] => [a, b],
            [a, b, c] => {
                let pair = disguise([a, b], tag(&mut func.dfg, None));
                let pair = make_value(&mut func.dfg, pair, I8);
                let definition = func.dfg.value_def(pair).unwrap_inst();
                func.layout.insert_inst(definition, inst);
                [pair, c]
            }
            _ => continue,
        };
        original.arguments_mut(&mut func.dfg.value_lists).fill(Value::new(0));
        func.dfg.insts[inst] = disguise(args, tag(&mut func.dfg, Some(original)));
    }
    Hidden { originals: tags.into_iter().filter_map(|(original, tag)| Some((tag, original?))).collect() }
}

impl Hidden {
    pub fn reveal(self, func: &mut Function) {
        if self.originals.is_empty() {
            return;
        }
        for inst in instructions(func).collect::<Vec<_>>() {
            let Some(([a, b], tag)) = undisguise(func.dfg.insts[inst]) else { continue };
            let Some(mut original) = self.originals.get(&tag).copied() else {
                func.layout.remove_inst(inst);
                continue;
            };
            let args = if original.arguments(&func.dfg.value_lists).len() == 3 {
                let pair = func.dfg.inst_args(func.dfg.value_def(a).unwrap_inst());
                [pair[0], pair[1], b]
            } else {
                [a, b, b]
            };
            original
                .arguments_mut(&mut func.dfg.value_lists)
                .iter_mut()
                .zip(args)
                .for_each(|(slot, arg)| *slot = arg);
            func.dfg.insts[inst] = original;
        }
    }
}

fn needs_hiding(dfg: &DataFlowGraph, inst: Inst) -> bool {
    use Opcode::*;
    let (data, &[result]) = (&dfg.insts[inst], dfg.inst_results(inst)) else { return false };
    let ty = dfg.value_type(result);
    let is_working_ir = match data.opcode() {
        Sextend | Uextend | Ireduce | Fpromote | Fdemote | Iconcat | ExtractVector => ty.is_vector(),
        Shuffle => ty != I8X16,
        _ => false,
    };
    is_pure(data)
        && (is_working_ir
            || !is_wasm_like(ty)
            || dfg.inst_args(inst).iter().any(|&arg| !is_wasm_like(dfg.value_type(arg))))
}

fn is_wasm_like(ty: Type) -> bool {
    matches!(ty, I32 | I64)
        || [I8, I16, I32, I64, F32, F64].contains(&ty.lane_type()) && (!ty.is_vector() || ty.bits() == 128)
}

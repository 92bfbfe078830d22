//! Inserts optimization barriers, in plain CLIF, around the operations that Cranelift's optimizer mishandles.
//!
//! On the stock engine, that optimizer runs on Eyot's output. Each of its rules matches on the definitions of an
//! instruction's operands or on their equality, and none matches a `bitcast`. So a `bitcast` to a value's own type is a
//! barrier, and it generates no code. Eyot omits a barrier where no optimizer rule can match.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Endianness, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value, ValueDef,
};
use eyot_ir::stock::{Barrier, StockPolicy};
use eyot_ir::working::instructions;
use eyot_legalize::Query;
use rustc_hash::FxHashMap;

pub(crate) fn insert(func: &mut Function, policy: &dyn StockPolicy) {
    let barrier = |inst| {
        let Query { opcode, ty, from } = Query::of(&func.dfg, inst)?;
        Some((inst, policy.barrier(opcode, ty, from)?))
    };
    let wanted: Vec<(Inst, Barrier)> = instructions(func).filter_map(barrier).collect();
    if wanted.is_empty() {
        return;
    }
    let sight = Sight::of(func);
    for (inst, barrier) in wanted {
        let cursor = &mut FuncCursor::new(func).at_inst(inst);
        cursor.use_srcloc(inst);
        match barrier {
            Barrier::FirstOperand => hide_first_operand(cursor, &sight, inst),
            Barrier::Operands => {
                hide_first_operand(cursor, &sight, inst);
                hide_second_operand(cursor, &sight, inst);
            }
            Barrier::Result => hide_result(cursor, &sight, inst),
            Barrier::JunkAboveSecond => clear_above_second_operand(cursor, &sight, inst),
        }
    }
}

fn hide_first_operand(cursor: &mut FuncCursor, sight: &Sight, inst: Inst) {
    if sight.origin(cursor.func, cursor.func.dfg.inst_args(inst)[0]).is_none() {
        hide_operand(cursor, inst, 0, None);
    }
}

/// GVN never merges casts with different byte-order flags, so those flags keep equal operands distinct.
fn hide_second_operand(cursor: &mut FuncCursor, sight: &Sight, inst: Inst) {
    let [first, second] =
        [0, 1].map(|index| sight.origin(cursor.func, cursor.func.dfg.inst_args(inst)[index]));
    if second.is_none() || second == first {
        hide_operand(cursor, inst, 1, (first == Some(Origin::Cast(None))).then_some(Endianness::Little));
    }
}

fn hide_operand(cursor: &mut FuncCursor, inst: Inst, index: usize, order: Option<Endianness>) {
    let operand = cursor.func.dfg.inst_args(inst)[index];
    let flags = order.map_or(MemFlagsData::new(), |order| MemFlagsData::new().with_endianness(order));
    let ty = cursor.func.dfg.value_type(operand);
    let hidden = cursor.ins().bitcast(ty, flags, operand);
    cursor.func.dfg.inst_args_mut(inst)[index] = hidden;
}

/// Zeroes the operand's undefined upper bits. They are zero already after this same sequence, and after a plain load
/// that the optimizer cannot forward a value to.
fn clear_above_second_operand(cursor: &mut FuncCursor, sight: &Sight, inst: Inst) {
    let dfg = &cursor.func.dfg;
    let operand = dfg.inst_args(inst)[1];
    let source = |value| dfg.value_def(dfg.resolve_aliases(value)).inst();
    let sources = std::iter::successors(source(operand), |&inst| source(*dfg.inst_args(inst).first()?));
    let opcodes = sources.take(3).map(|inst| dfg.insts[inst].opcode());
    let is_clear = opcodes.eq([Opcode::Ireduce, Opcode::Bitcast, Opcode::Uextend])
        || source(operand).is_some_and(|load| {
            dfg.insts[load].opcode() == Opcode::Load && sight.is_lone_access(cursor.func, load)
        });
    if !is_clear {
        let wide = cursor.ins().uextend(I64, operand);
        let hidden = cursor.ins().bitcast(I64, MemFlagsData::new(), wide);
        cursor.func.dfg.inst_args_mut(inst)[1] = cursor.ins().ireduce(I32, hidden);
    }
}

fn hide_result(cursor: &mut FuncCursor, sight: &Sight, inst: Inst) {
    let result = cursor.func.dfg.first_result(inst);
    if sight.examined.contains(result) {
        let ty = cursor.func.dfg.value_type(result);
        let hidden = cursor.func.dfg.replace_result(result, ty);
        cursor.goto_after_inst(inst);
        cursor.ins().with_result(result).bitcast(ty, MemFlagsData::new(), hidden);
    }
}

/// The source of a value that no optimizer rule can look through. GVN never merges values with different origins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// A function parameter, a call's result, or a load that the optimizer cannot forward a value to.
    Outside(Value),
    Cast(Option<Endianness>),
    Constant(cranelift_codegen::ir::Constant),
    Other(Opcode),
}

/// Which values and accesses the optimizer's rules can match.
struct Sight {
    /// The number of accesses at each offset and type. Store-to-load forwarding needs two accesses that share both.
    accesses: FxHashMap<(i32, Type), u32>,
    /// The values that may become an operand of an instruction that the optimizer has rules for.
    examined: EntitySet<Value>,
}

impl Sight {
    fn of(func: &Function) -> Self {
        let mut sight = Self { accesses: FxHashMap::default(), examined: EntitySet::new() };
        for place in instructions(func).filter_map(|inst| place(func, inst)) {
            *sight.accesses.entry(place).or_default() += 1;
        }
        for inst in instructions(func) {
            let opcode = func.dfg.insts[inst].opcode();
            let is_blind = opcode.is_return() || is_opaque(opcode) || sight.is_lone_access(func, inst);
            for value in func.dfg.inst_values(inst).filter(|_| !is_blind) {
                sight.examined.insert(func.dfg.resolve_aliases(value));
            }
        }
        sight
    }

    fn is_lone_access(&self, func: &Function, inst: Inst) -> bool {
        place(func, inst).is_some_and(|place| self.accesses[&place] == 1)
    }

    fn origin(&self, func: &Function, value: Value) -> Option<Origin> {
        let value = func.dfg.resolve_aliases(value);
        let inst = match func.dfg.value_def(value) {
            // The optimizer replaces a parameter of any other block if every predecessor passes the same value.
            ValueDef::Param(block, _) => {
                return (func.layout.entry_block() == Some(block)).then_some(Origin::Outside(value));
            }
            definition => definition.inst()?,
        };
        match func.dfg.insts[inst] {
            InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, flags, .. } => {
                Some(Origin::Cast(func.dfg.mem_flags[flags].explicit_endianness()))
            }
            InstructionData::UnaryConst { opcode: Opcode::Vconst, constant_handle } => {
                Some(Origin::Constant(constant_handle))
            }
            data if data.opcode().is_call() || self.is_lone_access(func, inst) => {
                Some(Origin::Outside(value))
            }
            data => is_opaque(data.opcode()).then_some(Origin::Other(data.opcode())),
        }
    }
}

/// Whether no rule of the optimizer mentions this opcode. The list need not be complete.
fn is_opaque(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Bitcast | Call | Shuffle | Swizzle | Insertlane | Extractlane | Snarrow | Unarrow | Uunarrow
    )
}

/// The offset of a load or store, and the type of its value.
fn place(func: &Function, inst: Inst) -> Option<(i32, Type)> {
    let data = &func.dfg.insts[inst];
    let offset = match data.opcode() {
        Opcode::AtomicLoad | Opcode::AtomicStore => 0,
        _ => data.load_store_offset()?,
    };
    let value =
        if data.opcode().can_store() { func.dfg.inst_args(inst)[0] } else { func.dfg.first_result(inst) };
    Some((offset, func.dfg.value_type(value)))
}

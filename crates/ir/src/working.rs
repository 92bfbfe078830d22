//! The working IR: CLIF, and the few operations that it lacks.
//!
//! A Cranelift `Function` holds the extra operations under borrowed opcodes. Only Cranelift's verifier and optimizer
//! reject them, so the pipeline hides them from those two, and [`verify`](crate::verify) checks the invariants below.
//!
//! | Operation | Held as | Meaning |
//! | --- | --- | --- |
//! | `sextend`, `uextend`, `ireduce`, `fpromote`, `fdemote` | themselves | lane by lane, on vectors too |
//! | any lane-wise operation | itself | at any lane count, one included |
//! | `vconcat low, high` | `iconcat` with a vector result | the lanes of two vectors of one type |
//! | `subvector x, first` | `extract_vector` | `x` from lane `first`, a multiple of the result's lane count. Lanes beyond `x` are undefined |
//! | `shuffle x, y, mask` | itself, at any type | one mask byte for each lane, an index into the lanes of `x` and then `y` |
//! | `wide_udiv high, low, divisor` | `udiv` with three operands | the quotient of a two-word number; `high < divisor`, so it never traps |
//!
//! A native backend may also assume these invariants of a legalized function:
//!
//! - Every value has a type that the target holds in a register, and none is an alias.
//! - Signatures are as the user declared them, since an ABI depends on the declared type. In the entry block, calls and
//!   returns, each declared parameter appears as its [`pieces`](crate::policy::pieces).
//! - The one exception is an atomic access that is legal at a type that the target splits. Its operands are then
//!   `iconcat`s, and its result is used only by an `isplit` right after it.
//! - A `bitcast` has little-endian lane order, and an access has the native byte order, unless the target declares
//!   support for the other order.
//! - On a CPU, the value labels are [`assignments`](crate::labels::assignments). Other targets have none.

use std::fmt;
use std::slice::from_ref;

use cranelift_codegen::ir::{
    Block, BlockCall, DataFlowGraph, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstructionData,
    Opcode, Signature, Type, Value, ValueDef,
};

/// A vector with half the lanes, or an integer of half the width.
pub fn half(ty: Type) -> Type {
    if ty.is_vector() { resized(ty, ty.bits() / 2) } else { int_type(ty.bits() / 2) }
}

/// The type that is `bits` wide and has the lane type of `ty`.
pub fn resized(ty: Type, bits: u32) -> Type {
    with_lanes(ty, bits / ty.lane_bits())
}

/// The type with `count` lanes of the lane type of `ty`. It is a scalar if `count` is 1.
pub fn with_lanes(ty: Type, count: u32) -> Type {
    ty.lane_type().by(count).unwrap_or_else(|| panic!("no type has {count} lanes of {}", ty.lane_type()))
}

/// The integer type of this width.
pub fn int_type(bits: u32) -> Type {
    Type::int(bits as u16).unwrap_or_else(|| panic!("no integer has {bits} bits"))
}

/// A mask of the lowest `count` bits.
pub fn low_bits(count: u32) -> u128 {
    u128::MAX.checked_shr(128 - count).unwrap_or(0)
}

/// Reads the low `width` bits of `bits` as a signed number.
pub fn sign_extend(bits: u128, width: u32) -> i128 {
    (bits << (128 - width)).cast_signed() >> (128 - width)
}

/// Reads `bytes` as a little-endian number.
pub fn from_bytes(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

/// The bits of a scalar constant, or of each lane of a vector constant whose lanes are equal.
#[inline]
pub fn uniform_bits(dfg: &DataFlowGraph, value: Value) -> Option<u128> {
    let ty = dfg.value_type(value);
    match dfg.insts[dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm { imm, .. } => Some(imm.bits() as u128 & low_bits(ty.bits())),
        InstructionData::UnaryIeee16 { imm, .. } => Some(imm.bits().into()),
        InstructionData::UnaryIeee32 { imm, .. } => Some(imm.bits().into()),
        InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits().into()),
        InstructionData::UnaryConst { constant_handle, .. } => {
            let mut lanes =
                dfg.constants.get(constant_handle).as_slice().chunks(ty.lane_type().bytes() as usize);
            let first = lanes.next()?;
            lanes.all(|lane| lane == first).then(|| from_bytes(first))
        }
        // CLIF has no `iconst.i128`, so this is how such a constant is held.
        InstructionData::Binary { opcode: Opcode::Iconcat, args: [low, high] } if ty.is_int() => {
            Some(uniform_bits(dfg, low)? | uniform_bits(dfg, high)? << (ty.bits() / 2))
        }
        _ => None,
    }
}

pub fn is_constant(dfg: &DataFlowGraph, value: Value) -> bool {
    use Opcode::{F16const, F32const, F64const, F128const, Iconst, Vconst};
    let opcode = definition(dfg, value).map(|data| data.opcode());
    matches!(opcode, Some(Iconst | F16const | F32const | F64const | F128const | Vconst))
}

/// Creates an instruction with one result of type `ty`, whether or not CLIF allows that type there.
pub fn make_value(dfg: &mut DataFlowGraph, data: InstructionData, ty: Type) -> Value {
    // Cranelift derives a result's type from the opcode. This opcode accepts any controlling type as its result type.
    let inst = dfg.make_inst(InstructionData::NullAry { opcode: Opcode::GetPinnedReg });
    dfg.make_inst_results(inst, ty);
    dfg.insts[inst] = data;
    dfg.first_result(inst)
}

/// The instruction that defines a value, or `None` for a block parameter.
#[inline]
pub fn definition(dfg: &DataFlowGraph, value: Value) -> Option<InstructionData> {
    Some(dfg.insts[dfg.value_def(value).inst()?])
}

/// The block that defines a value, or `None` if its instruction is not in the layout.
#[inline]
pub fn defining_block(func: &Function, value: Value) -> Option<Block> {
    match func.dfg.value_def(value) {
        ValueDef::Param(block, _) => Some(block),
        definition => func.layout.inst_block(definition.inst()?),
    }
}

/// Declares a callee by its symbol.
pub fn import_symbol(dfg: &mut DataFlowGraph, symbol: &str, signature: Signature) -> FuncRef {
    let (name, signature) = (ExternalName::testcase(symbol), dfg.signatures.push(signature));
    dfg.ext_funcs.push(ExtFuncData { name, signature, colocated: false, patchable: false })
}

/// The function's instructions, in layout order.
pub fn instructions(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}

/// Visits the same values as `DataFlowGraph::inst_values`, several times faster for the common instructions.
#[inline]
pub fn for_each_operand(dfg: &DataFlowGraph, inst: Inst, mut visit: impl FnMut(Value)) {
    use InstructionData::*;
    let (operands, calls): (&[Value], &[BlockCall]) = match &dfg.insts[inst] {
        UnaryImm { .. } => return,
        Unary { arg, .. } | Load { arg, .. } => (from_ref(arg), &[]),
        Binary { args, .. } | IntCompare { args, .. } | Store { args, .. } => (args, &[]),
        Jump { destination, .. } => (&[], from_ref(destination)),
        Brif { arg, blocks, .. } => (from_ref(arg), blocks),
        _ => return dfg.inst_values(inst).for_each(visit),
    };
    operands.iter().for_each(|&operand| visit(operand));
    for call in calls {
        call.args(&dfg.value_lists).filter_map(|argument| argument.as_value()).for_each(&mut visit);
    }
}

/// Whether an instruction has no side effects, and so can be removed, duplicated or moved.
#[inline]
pub fn is_pure(data: &InstructionData) -> bool {
    use InstructionData::{IntCompare, Load, Store, UnaryImm};
    let opcode = match *data {
        UnaryImm { .. } | IntCompare { .. } => return true,
        Load { .. } | Store { .. } => return false,
        _ => data.opcode(),
    };
    let has_effect = opcode.can_load()
        || opcode.can_store()
        || opcode.can_trap()
        || opcode.is_call()
        || opcode.is_terminator()
        || opcode.other_side_effects();
    !has_effect || is_wide_udiv(data)
}

/// Whether this is the working IR's `wide_udiv`. It is pure, but faults if moved above the test that guards it.
pub fn is_wide_udiv(data: &InstructionData) -> bool {
    matches!(data, InstructionData::Ternary { opcode: Opcode::Udiv, .. })
}

/// The working IR's name for an instruction's operation, which differs from the opcode's name if that is borrowed.
pub fn operation_name(dfg: &DataFlowGraph, inst: Inst) -> impl fmt::Display + use<> {
    match dfg.insts[inst].opcode() {
        Opcode::ExtractVector => "subvector".to_owned(),
        Opcode::Iconcat if dfg.value_type(dfg.first_result(inst)).is_vector() => "vconcat".to_owned(),
        _ if is_wide_udiv(&dfg.insts[inst]) => "wide_udiv".to_owned(),
        opcode => opcode.to_string(),
    }
}

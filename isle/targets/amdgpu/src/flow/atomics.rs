//! The hardware ignores a 64-bit atomic update of scratch memory. Scratch is private to a thread, so a plain load and
//! store replace the update.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AtomicRmwOp, Function, Inst, InstBuilder, MemFlagsData, Opcode, StackSlotData, StackSlotKind, Value,
};

pub fn wide_updates(func: &Function) -> Vec<Inst> {
    let is_wide_update = |&inst: &Inst| {
        matches!(func.dfg.insts[inst].opcode(), Opcode::AtomicRmw | Opcode::AtomicCas)
            && func.dfg.ctrl_typevar(inst) == I64
    };
    super::instructions(func).filter(is_wide_update).collect()
}

/// Branches around the atomic instruction, to plain accesses, in the lanes whose address is in scratch.
pub fn spare_the_stack(func: &mut Function, inst: Inst) {
    let slot = func.sized_stack_slots.keys().next();
    let slot = slot.unwrap_or_else(|| {
        func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 0))
    });
    let [private, public, after] = [(); 3].map(|()| func.dfg.make_block());
    let (operands, result) = (func.dfg.inst_args(inst).to_vec(), func.dfg.first_result(inst));
    let (before, next) =
        func.layout.inst_block(inst).zip(func.layout.next_inst(inst)).expect("it ends no block");
    func.layout.split_block(after, next);
    func.layout.split_block(public, inst);
    func.layout.insert_block(private, after);
    let fetched = func.dfg.replace_result(result, I64);
    func.dfg.attach_block_param(after, result);

    let mut cursor = FuncCursor::new(func).at_bottom(before);
    let (on_stack, high_word) = (cursor.ins().stack_addr(I64, slot, 0), cursor.ins().iconst(I64, 32));
    let [ours, theirs] = [on_stack, operands[0]].map(|address| cursor.ins().ushr(address, high_word));
    let is_private = cursor.ins().icmp(IntCC::Equal, ours, theirs);
    cursor.ins().brif(is_private, private, &[], public, &[]);

    cursor.goto_bottom(public);
    cursor.ins().jump(after, &[fetched.into()]);

    cursor.goto_bottom(private);
    let old = cursor.ins().load(I64, MemFlagsData::trusted(), operands[0], 0);
    let new = updated(&mut cursor, inst, old, &operands[1..]);
    cursor.ins().store(MemFlagsData::trusted(), new, operands[0], 0);
    cursor.ins().jump(after, &[old.into()]);
}

fn updated(cursor: &mut FuncCursor, inst: Inst, old: Value, operands: &[Value]) -> Value {
    match cursor.func.dfg.insts[inst].atomic_rmw_op() {
        Some(AtomicRmwOp::Add) => cursor.ins().iadd(old, operands[0]),
        Some(AtomicRmwOp::Sub) => cursor.ins().isub(old, operands[0]),
        Some(AtomicRmwOp::Xchg) => operands[0],
        Some(_) => unreachable!("the legalizer has made it a loop"),
        None => {
            let differs = cursor.ins().icmp(IntCC::NotEqual, old, operands[0]);
            cursor.ins().select(differs, old, operands[1])
        }
    }
}

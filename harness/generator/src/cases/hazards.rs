//! Cases for the mistakes that are common in backends.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    Endianness, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlotData, StackSlotKind,
    UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;

use super::{Source, conversions, single};
use crate::forms::{FORMS, Form};
use crate::writer::Place;
use crate::{Case, Dice, Writer, all_types, offsets};

fn with_some_immediate(form: &Form, suffix: &str, pointer: Type, source: Source) -> Case {
    let mut dice = Dice::named(&form.to_string());
    let immediates = form.immediates(&mut dice);
    let immediate = dice.pick(&immediates);
    single(&format!("{form}{immediate}{suffix}"), pointer, form, immediate, source)
}

/// Each operation with one narrow operand at the end of the buffer, where a load that is too wide hits the guard page.
pub fn buffer_ends(pointer: Type) -> Vec<Case> {
    let forms = FORMS.iter().filter(|form| form.widest() <= 256 && !form.is_atomic());
    let plain = forms.map(|form| with_some_immediate(form, "", pointer, Source::Loaded));
    let mut cases = Vec::new();
    for case in plain.chain(conversions(pointer)) {
        let narrow = (0..case.operands.len()).filter(|&index| case.operands[index].ty.bytes() <= 16);
        cases.extend(narrow.map(|index| with_operand_last(case.clone(), index)));
    }
    cases
}

fn with_operand_last(mut case: Case, index: usize) -> Case {
    let name = format!("{}_last{index}", case.name());
    case.len += 16;
    let (operand, function) = (&mut case.operands[index], &mut case.functions[0]);
    let (old, new) = (operand.offset as i32, case.len - operand.ty.bytes() as usize);
    operand.offset = new;
    function.name = UserFuncName::testcase(name);
    let entry = function.layout.entry_block().expect("a block");
    for inst in function.layout.block_insts(entry).collect::<Vec<_>>() {
        if let InstructionData::Load { offset, .. } | InstructionData::Store { offset, .. } =
            &mut function.dfg.insts[inst]
            && i32::from(*offset) == old
        {
            *offset = (new as i32).into();
        }
    }
    case
}

/// Each operation on operands narrower than a register, with noise in the undefined upper bits ("junk").
pub fn junk(pointer: Type) -> Vec<Case> {
    let has_room =
        |form: &&Form| form.widest() <= 256 && form.operands.iter().any(|&ty| ty != I64 && ty.bits() < 128);
    let mut cases = Vec::new();
    for form in FORMS.iter().filter(has_room) {
        // Each comparison and atomic operation extends its operands in its own way.
        if form.control.is_int() && matches!(form.opcode, Opcode::Icmp | Opcode::AtomicRmw) {
            let case = |immediate| {
                single(&format!("{form}{immediate}_junk"), pointer, form, immediate, Source::AmidJunk)
            };
            cases.extend(form.immediates(&mut Dice::seeded(0)).into_iter().map(case));
        } else {
            cases.push(with_some_immediate(form, "_junk", pointer, Source::AmidJunk));
        }
    }
    cases
}

pub(super) fn amid_junk(writer: &mut Writer, ty: Type) -> Value {
    if ty == I64 || ty.bits() >= 128 {
        return writer.input(ty);
    }
    let (base, offset) = (writer.base, writer.reserve(16));
    writer.declare(offset, ty);
    let little = MemFlagsData::new().with_endianness(Endianness::Little);
    if ty.is_int() {
        let wide = writer.at().ins().load(I64, little, base, offset);
        return writer.at().ins().ireduce(ty, wide);
    }
    // An extracted float lane stays in its vector register, whereas an integer lane would move out of it.
    let lane = [F16, F32, F64][ty.bytes().ilog2() as usize - 1];
    let wide = writer.at().ins().load(lane.by(16 / lane.bytes()).expect("a vector"), little, base, offset);
    let low = writer.at().ins().extractlane(wide, 0);
    if ty == lane { low } else { writer.at().ins().bitcast(ty, little, low) }
}

/// More values than there are registers, live across a call whose callee needs as many. Every bit must survive the
/// spills and the callee-saved registers' save and restore, even in a signalling NaN.
pub fn spills(pointer: Type) -> Vec<Case> {
    use CallConv::*;
    let inputs = |writer: &mut Writer, ty: Type| {
        let values: Vec<Value> = (0..34 * 128 / ty.bits().max(128)).map(|_| writer.input(ty)).collect();
        // A load cannot sink past a store, so all the values are live here.
        writer.output(values[0]);
        values
    };
    let mut cases = Vec::new();
    for ty in all_types().into_iter().filter(|ty| ty.bits() <= 256) {
        for call_conv in [SystemV, Tail, Fast, WindowsFastcall, PreserveAll] {
            let mut writer = Writer::new(&format!("spill_{call_conv}_{ty}"), pointer);
            let callee = writer.callee(call_conv, &[ty], &[], |callee, parameters| {
                inputs(callee, ty).iter().chain(parameters).for_each(|&value| callee.output(value));
                callee.at().ins().return_(&[]);
            });
            let values = inputs(&mut writer, ty);
            writer.call(callee, &values[..1]);
            values.into_iter().for_each(|value| writer.output(value));
            cases.push(writer.finish());
        }
    }
    cases
}

/// Branches, constants and stack slots beyond the reach of the short encodings.
pub fn distances(pointer: Type) -> Vec<Case> {
    let branches = [12, 400, 4_000].map(|length| far_branches(pointer, length));
    branches
        .into_iter()
        .chain([120, 2_040, 4_090, 32_760, 70_000, 300_000].map(|gap| far_slots(pointer, gap)))
        .collect()
}

/// A loop that runs twice, with a branch over a body of `length` steps.
fn far_branches(pointer: Type, length: u32) -> Case {
    let mut writer = Writer::new(&format!("far_branch_{length}"), pointer);
    let (head, body) = (writer.new_block(&[I32]), writer.new_block(&[]));
    let (tail, exit) = (writer.new_block(&[]), writer.new_block(&[]));
    let (base, cell, choice) = (writer.base, writer.reserve(4), writer.input(I32));
    let first = writer.uniform(I32, 2);
    writer.at().ins().jump(head, &[first.into()]);
    let bit = writer.enter(head)[0];
    let is_set = writer.at().ins().band(choice, bit);
    writer.at().ins().brif(is_set, body, &[], tail, &[]);

    writer.enter(body);
    let (vector, constant) = (writer.input(I32X4), writer.constant(I32X4, &[3, 1, 4, 0x1592_6535]));
    let sum = writer.at().ins().iadd(vector, constant);
    writer.output(sum);
    let mut value = writer.at().ins().load(I32, MemFlagsData::new(), base, cell);
    for step in 0..length {
        value = writer.at().ins().bxor_imm_u(value, i64::from(step.wrapping_mul(0x9e37_79b9)));
        value = writer.at().ins().iadd(value, choice);
    }
    writer.at().ins().store(MemFlagsData::new(), value, base, cell);
    writer.at().ins().jump(tail, &[]);

    writer.enter(tail);
    let next = writer.at().ins().ushr_imm_u(bit, 1);
    writer.at().ins().brif(next, head, &[next.into()], exit, &[]);
    writer.enter(exit);
    writer.finish()
}

/// Values at both ends of a slot of about `gap` bytes, and arguments on the stack beyond it.
fn far_slots(pointer: Type, gap: i32) -> Case {
    let mut writer = Writer::new(&format!("far_slot_{gap}"), pointer);
    let types = [I8, I64, F32, F64, I32X4].repeat(5);
    let callee = writer.callee(CallConv::SystemV, &types, &[], |callee, parameters| {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, gap as u32 + 16 * 25, 4);
        let slot = callee.function.create_sized_stack_slot(data);
        let offset =
            |index: usize| 16 * index as i32 + if index.is_multiple_of(2) { 0 } else { gap / 32 * 32 };
        for (index, &value) in parameters.iter().enumerate() {
            callee.at().ins().stack_store(pointer, value, slot, offset(index));
        }
        // Without the fence, the optimizer forwards each store to its load.
        callee.at().ins().fence();
        for (index, &ty) in types.iter().enumerate() {
            let value = callee.at().ins().stack_load(pointer, ty, slot, offset(index));
            callee.output(value);
        }
        callee.at().ins().return_(&[]);
    });
    let arguments: Vec<Value> = types.iter().map(|&ty| writer.input(ty)).collect();
    writer.call(callee, &arguments);
    writer.finish()
}

/// Each kind of load and store at extreme offsets, from a register, a sum and a stack slot; and symbols with such offsets.
pub fn offsets(pointer: Type) -> Vec<Case> {
    let forms =
        FORMS.iter().filter(|form| form.accesses_memory() && !form.is_atomic() && form.widest() <= 512);
    let mut cases: Vec<Case> = forms.map(|form| far_accesses(pointer, form)).collect();
    for index in 0..8 {
        let (mut writer, mut dice) =
            (Writer::new(&format!("far_symbol{index}"), pointer), Dice::seeded(index));
        for _ in 0..6 {
            writer.far_from_symbol(MemFlagsData::new(), &mut dice).into_iter().for_each(|x| writer.output(x));
        }
        cases.push(writer.finish());
    }
    cases
}

fn far_accesses(pointer: Type, form: &Form) -> Case {
    let name = format!("{form}_far");
    let (mut writer, mut dice) = (Writer::new(&name, pointer), Dice::named(&name));
    let (stored, flags) = (form.stored_type(), MemFlagsData::new());
    let (bytes, immediates) = (stored.bytes(), form.immediates(&mut dice));
    let slot = writer.function.create_sized_stack_slot(StackSlotData::new(
        StackSlotKind::ExplicitSlot,
        16 + bytes,
        4,
    ));
    for round in 0..9 {
        // In the first rounds, the access straddles the largest offset.
        let offset =
            if round < 3 { i32::MAX - (bytes as i32 - 1) / 2 } else { offsets::extreme(bytes, &mut dice) };
        let (near, far);
        if round % 3 == 0 {
            near = writer.outside_slot(slot, 16, 0, flags);
            far = writer.outside_slot(slot, 16, offset, flags);
            let contents = writer.input(stored);
            writer.at().ins().store(flags, contents, near.base, near.offset);
        } else {
            near = Place { base: writer.base, offset: writer.reserve(bytes), flags };
            let sum = writer.rebased(near, offset);
            far = if round % 3 == 1 { sum } else { Place { base: writer.disguised(sum.base), ..sum } };
        }
        let operands: Vec<Value> = form.operands.iter().map(|&ty| writer.input(ty)).collect();
        let mut results = writer.access(form, dice.pick(&immediates), &operands, far);
        results.push(writer.at().ins().load(stored, flags, near.base, near.offset));
        results.into_iter().for_each(|result| writer.output(result));
    }
    writer.finish()
}

/// Each float or vector operation in a loop of two iterations, where a backend may hoist its constants into registers.
pub fn loops(pointer: Type) -> Vec<Case> {
    let has_lanes = |form: &Form| form.operands.iter().any(|ty| !ty.is_int());
    let is_chosen = |form: &&Form| form.widest() <= 256 && (has_lanes(form) || form.control.is_float());
    let forms = FORMS.iter().filter(is_chosen);
    forms.map(|form| run_twice(with_some_immediate(form, "_looped", pointer, Source::Loaded))).collect()
}

/// Makes the only block of a case the body of a loop.
fn run_twice(mut case: Case) -> Case {
    let function = &mut case.functions[0];
    let entry = function.layout.entry_block().expect("a function has a block");
    let [first, last] =
        [function.layout.first_inst(entry), function.layout.last_inst(entry)].map(Option::unwrap);
    let [body, exit] = [first, last].map(|start| {
        let block = function.dfg.make_block();
        function.layout.split_block(block, start);
        block
    });
    let trips = function.dfg.append_block_param(body, I32);
    let mut cursor = FuncCursor::new(function).at_bottom(entry);
    let two = cursor.ins().iconst(I32, 2);
    cursor.ins().jump(body, &[two.into()]);
    cursor.goto_bottom(body);
    let left = cursor.ins().iadd_imm_s(trips, -1);
    cursor.ins().brif(left, body, &[left.into()], exit, &[]);
    case
}

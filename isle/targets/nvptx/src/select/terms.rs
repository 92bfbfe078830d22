//! The primitives of the selection rules.

use cranelift_codegen::ir::ExternalName;
use eyot_ir::terms::*;
use eyot_ir::working::{from_bytes, low_bits, uniform_bits};
use eyot_machine::gpu::{Intrinsic, SHARED_ARRAY, Space, TRAP_POINTER};
use eyot_machine::mask::{Mask, SECOND};
use eyot_machine::operand::Label;
use eyot_machine::select::symbols::name_and_offset;

use super::{Selector, shuffle};
use crate::body::{Address, Base, Regs, Test, Text, VarData};
use crate::class::{Class, register_count};
use crate::table;

eyot_ir::include_rules!(pub(super) mod rules = "select.rs");

type Reg = Regs;

/// `operands.isle` explains each.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Making {
    Truth,
    Mask,
    Packing,
    SettledHalf,
}

impl Selector<'_> {
    fn global(&mut self, name: ExternalName) -> Address {
        Address { base: Base::Global(self.body.symbols.push(name)), offset: 0 }
    }
}

impl rules::Context for Selector<'_> {
    eyot_ir::type_terms!();
    eyot_ir::value_terms!();
    eyot_ir::select_terms!();
    eyot_machine::gpu_terms!();
    table::instruction_terms!();

    fn only_use(&mut self, value: Value) -> Option<Value> {
        self.uses.is_only_use(value, self.root).then_some(value)
    }

    fn sole_load(&mut self, value: Value) -> Option<Value> {
        self.uses.is_sole_load(self.dfg(), value, self.root).then_some(value)
    }

    fn at_least(&mut self, version: u32) -> bool {
        self.target.version >= version
    }

    fn held(&mut self, value: Value) -> Regs {
        self.held[value]
    }

    fn literal(&mut self, ty: Type, bits: u128) -> Regs {
        let class = Class::of(ty);
        let part = |index: usize| {
            let literal = Some((bits >> (index as u32 * class.bits()) & low_bits(class.bits())) as u64);
            *self
                .literals
                .entry(VarData { class, literal })
                .or_insert_with_key(|&data| self.body.vars.push(data))
        };
        (0..register_count(ty)).map(part).collect()
    }

    fn constant_bits(&mut self, inst: Inst) -> u128 {
        let dfg = self.dfg();
        match dfg.insts[inst] {
            InstructionData::UnaryConst { constant_handle, .. } => {
                from_bytes(dfg.constants.get(constant_handle).as_slice())
            }
            _ => uniform_bits(dfg, dfg.first_result(inst)).expect("it is a scalar constant"),
        }
    }

    fn register_width(&mut self, ty: Type) -> u32 {
        Class::of(ty).bits()
    }

    fn register_count(&mut self, ty: Type) -> u32 {
        register_count(ty) as u32
    }

    fn cycled(&mut self, regs: Regs, first: u32, count: u32) -> Regs {
        regs.iter().copied().cycle().skip(first as usize).take(count as usize).collect()
    }

    fn joined(&mut self, low: Regs, high: Regs) -> Regs {
        low.iter().chain(&*high).copied().collect()
    }

    fn replaced(&mut self, regs: Regs, place: u32, new: Regs) -> Regs {
        regs.iter().zip(0..).map(|(&old, index)| if index == place { new[0] } else { old }).collect()
    }

    fn made(&mut self, making: &Making, source: Regs, result: Regs) -> Regs {
        self.sources.insert((*making, result), source);
        result
    }

    fn source(&mut self, making: &Making, result: Regs) -> Option<Regs> {
        self.sources.get(&(*making, result)).copied()
    }

    fn shuffle_mask(&mut self, ty: Type, x: Value, y: Value, lanes: Immediate) -> Mask {
        Mask::of_lanes(ty, self.dfg().immediates[lanes].as_slice(), x == y)
    }

    fn shuffle_source(&mut self, mask: Mask, register: u32, step: u32, x: Regs, y: Regs) -> Option<Regs> {
        let start = *shuffle::sources(mask, register).get(step as usize)?;
        Some(if start < SECOND { x } else { y }[usize::from(start % SECOND / 4)].into())
    }

    fn first_source(&mut self, mask: Mask, register: u32, x: Regs, y: Regs) -> Regs {
        self.shuffle_source(mask, register, 0, x, y).unwrap_or(x[0].into())
    }

    fn shuffle_selector(&mut self, mask: Mask, register: u32, step: u32) -> u32 {
        shuffle::selector(mask, register, step)
    }

    fn int_test(&mut self, condition: &IntCC) -> Test {
        match condition {
            IntCC::Equal => "eq.b",
            IntCC::NotEqual => "ne.b",
            IntCC::SignedLessThan => "lt.s",
            IntCC::SignedLessThanOrEqual => "le.s",
            IntCC::SignedGreaterThan => "gt.s",
            IntCC::SignedGreaterThanOrEqual => "ge.s",
            IntCC::UnsignedLessThan => "lt.u",
            IntCC::UnsignedLessThanOrEqual => "le.u",
            IntCC::UnsignedGreaterThan => "gt.u",
            IntCC::UnsignedGreaterThanOrEqual => "ge.u",
        }
    }

    fn float_test(&mut self, condition: &FloatCC) -> Test {
        match condition {
            FloatCC::Ordered => "num",
            FloatCC::Unordered => "nan",
            FloatCC::Equal => "eq",
            FloatCC::NotEqual => "neu",
            FloatCC::OrderedNotEqual => "ne",
            FloatCC::UnorderedOrEqual => "equ",
            FloatCC::LessThan => "lt",
            FloatCC::LessThanOrEqual => "le",
            FloatCC::GreaterThan => "gt",
            FloatCC::GreaterThanOrEqual => "ge",
            FloatCC::UnorderedOrLessThan => "ltu",
            FloatCC::UnorderedOrLessThanOrEqual => "leu",
            FloatCC::UnorderedOrGreaterThan => "gtu",
            FloatCC::UnorderedOrGreaterThanOrEqual => "geu",
        }
    }

    fn trap_label(&mut self, code: &TrapCode) -> Label {
        let label = self.label_of_trap(*code);
        self.named(label)
    }

    fn trap_pointer(&mut self) -> Address {
        self.global(ExternalName::testcase(TRAP_POINTER))
    }

    fn shared_symbol(&mut self) -> Address {
        Address {
            base: Base::Shared(self.body.symbols.push(ExternalName::testcase(SHARED_ARRAY))),
            offset: 0,
        }
    }

    fn members(&mut self) -> Regs {
        Selector::members(self)
    }

    fn enter_with(&mut self, mask: Regs) {
        self.entry_mask = Some(mask);
        self.note_whole_warp();
    }

    fn same_registers(&mut self, regs: Regs) -> Regs {
        regs
    }

    fn result_of(&mut self, inst: Inst) -> Value {
        self.dfg().first_result(inst)
    }

    fn signedness(&mut self, is_signed: bool) -> Test {
        if is_signed { "s" } else { "u" }
    }

    fn pointer_to(&mut self, pointer: Value) -> Space {
        self.spaces[pointer]
    }

    fn at(&mut self, space: &Space, pointer: Regs, offset: i32) -> Address {
        Address { base: Base::Register(self.in_register(pointer)[0], *space), offset }
    }

    fn in_slot(&mut self, slot: StackSlot, offset: i32) -> Address {
        Address { base: Base::Slot(slot), offset }
    }

    fn function_symbol(&mut self, function: FuncRef) -> Address {
        self.global(self.dfg().ext_funcs[function].name.clone())
    }

    fn data_symbol(&mut self, global: GlobalValue) -> Address {
        self.global(name_and_offset(self.func, global).0.clone())
    }

    fn symbol_offset(&mut self, global: GlobalValue) -> i64 {
        name_and_offset(self.func, global).1
    }
}

//! The Rust side of the prelude in `machine/`. A module that includes selection rules imports all of this one.

use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::{Block, InstructionData, MemFlags, Opcode, TrapCode, Value, ValueDef};
use eyot_ir::ErrorKind;
use eyot_ir::working::for_each_operand;

pub use super::symbols::{External, Reach};
use super::{Select, Selector};
use crate::abi::FRAME_LIMIT;
pub use crate::mask::Mask;
pub use crate::operand::{Address, Area, Base, Condition, Label, Operand, Symbol, SymbolUse};

pub type Reg = Operand;
pub type Gpr = Operand;
pub type Pair = [Operand; 2];
pub type Flags = Condition;
pub type Fault = TrapCode;

/// How many earlier instructions are searched for a `twin`.
const TWIN_DISTANCE: usize = 12;

pub fn add_offset(offset: i32, addend: i64) -> Option<i32> {
    let sum = addend.checked_add(offset.into())?;
    (sum.unsigned_abs() < FRAME_LIMIT.into()).then_some(sum as i32)
}

impl<T: Select> Selector<'_, T> {
    pub fn result(&self, index: u32) -> Value {
        self.dfg().inst_results(self.root)[index as usize]
    }

    pub fn first_use(&self, value: Value) -> Option<Value> {
        self.state.uses.is_first_use(value, self.root).then_some(value)
    }

    /// As `first_use`, but the root may use the value several times, also through a comparison that only the root uses.
    pub fn is_first_read_by_root(&self, value: Value) -> bool {
        let (dfg, uses, mut reads) = (self.dfg(), &self.state.uses, 0);
        if !uses.source(value).is_some_and(|inst| uses.in_same_block(inst, self.root)) {
            return false;
        }
        for_each_operand(dfg, self.root, |operand| reads += u32::from(operand == value));
        let condition = dfg.inst_args(self.root).first().and_then(|&condition| self.only_use(condition));
        if let Some(InstructionData::IntCompare { args, .. }) = condition.and_then(|own| self.definition(own))
        {
            reads += args.iter().filter(|&&operand| operand == value).count() as u32;
        }
        uses.remaining(value) == reads
    }

    pub fn is_unused(&self, value: Value) -> bool {
        !self.state.uses.is_demanded(value)
    }

    /// Whether a value is a parameter of the root's block, which is not the entry, and nothing after the root reads it.
    pub fn is_spent_parameter(&self, value: Value) -> bool {
        let own = self.func.layout.inst_block(self.root).filter(|_| self.block != Label(0));
        matches!(self.dfg().value_def(value), ValueDef::Param(block, _) if Some(block) == own)
            && self.is_unused(value)
    }

    pub fn only_use(&self, value: Value) -> Option<Value> {
        self.state.uses.is_only_use(value, self.root).then_some(value)
    }

    /// The nearest instruction with this opcode and these first operands, if the root may define its result.
    pub fn twin(&self, opcode: Opcode, operands: &[Value]) -> Option<Value> {
        let (dfg, uses) = (self.dfg(), &self.state.uses);
        let earlier =
            std::iter::successors(Some(self.root), |&inst| self.func.layout.prev_inst(inst)).skip(1);
        let is_twin =
            |&inst: &_| dfg.insts[inst].opcode() == opcode && dfg.inst_args(inst).starts_with(operands);
        let value = dfg.first_result(earlier.take(TWIN_DISTANCE).find(is_twin)?);
        (uses.remaining(value) == 0 && uses.is_needed(dfg.value_def(value).inst()?)).then_some(value)
    }

    pub fn is_pooled(&self, value: Value) -> bool {
        !self.dfg().value_type(value).is_int() && self.constant_bytes(value).is_some()
    }

    pub fn register_address(&mut self, base: Operand, offset: i32) -> Address {
        Address::new(Base::Register(self.register(base)), offset)
    }

    pub fn is_same_access(&self, loaded: Value, flags: MemFlags, pointer: Value, offset: Offset32) -> bool {
        let dfg = self.dfg();
        let load = dfg.value_def(loaded).inst().map(|load| dfg.insts[load]);
        let Some(InstructionData::Load { arg, flags: own_flags, offset: own_offset, .. }) = load else {
            return false;
        };
        (arg, own_offset, dfg.mem_flags[own_flags].trap_code())
            == (pointer, offset, dfg.mem_flags[flags].trap_code())
    }

    pub fn taken(&self) -> Label {
        self.order.destinations(self.block)[0]
    }

    /// The machine block that is being selected.
    pub fn label(&self) -> Label {
        self.block
    }

    pub fn not_taken(&self) -> Label {
        self.order.destinations(self.block)[1]
    }

    pub fn trap_label(&mut self, code: TrapCode) -> Label {
        let location = self.location();
        self.pool.trap(code, location)
    }

    pub fn table_label(&mut self) -> Label {
        let label = self.pool.label();
        self.pool.tables.push((label, self.block));
        label
    }

    pub fn handler_label(&mut self, block: Block, index: i64) -> Label {
        let label = self.order.label_of(block);
        label.and_then(|label| self.order.destinations(label).get(index as usize).copied()).unwrap_or_else(
            || {
                self.fail(ErrorKind::Invalid, format!("{block} has no reachable handler {index}"));
                self.block
            },
        )
    }

    pub fn keep_frame_pointer(&mut self) {
        self.code.usage.needs_frame_pointer = true;
    }
}

/// The methods behind the selection preludes, including `machine/`, for a [`Selector`].
#[macro_export]
macro_rules! machine_terms {
    () => {
        eyot_ir::type_terms!();
        eyot_ir::value_terms!();
        eyot_ir::select_terms!();

        $crate::machine_terms! {
            @forward
            define(value: Value, register: Reg) -> Unit;
            result(index: u32) -> Value;
            only_use(value: Value) -> Option<Value>;
            first_use(value: Value) -> Option<Value>;
            register_address(base: Reg, offset: i32) -> Address;
            with_trap(address: Address, flags: MemFlags) -> Address;
            sole_load(value: Value) -> Option<Value>;
            lanes_in_memory(value: Value) -> Option<Value>;
            lane_address(value: Value, lane: u32) -> Address;
            is_same_access(loaded: Value, flags: MemFlags, pointer: Value, offset: Offset32) -> bool;
            constant_address(value: Value, bytes: u32) -> Address;
            flags_of(result: Reg) -> Flags;
            taken() -> Label;
            keep_frame_pointer() -> Unit;
            merged(part: Reg, result: Reg) -> Reg;
            load_below(upper: Inst) -> Option<Value>;
            store_below(upper: Inst) -> Option<Inst>;
            last_access(pointer: Value) -> Option<Inst>;
            last_result() -> Reg;
            absorb_inst(inst: Inst) -> Unit;
            reach(external: External) -> Reach;
        }

        fn offset_to_add(&mut self, external: External, reach: &Reach) -> i64 {
            $crate::select::Selector::offset_to_add(self, external, *reach)
        }

        fn first_read_here(&mut self, value: Value) -> Option<Value> {
            self.is_first_read_by_root(value).then_some(value)
        }
        fn value_operand(&mut self, value: Value) -> Reg {
            value.into()
        }
        fn same_operand(&mut self, operand: Operand) -> Operand {
            operand
        }
        fn immediate_operand(&mut self, number: i64) -> Operand {
            number.into()
        }
        fn part_operand(&mut self, whole: Reg, start: u32) -> Reg {
            Operand::Part(self.register(whole), (whole.start() + start) as u8)
        }
        fn displaced(&mut self, address: Address, bytes: u32) -> Address {
            Address { offset: address.offset + bytes as i32, ..address }
        }
        fn is_unsigned_form(&mut self, unsigned: &IntCC, order: &IntCC) -> bool {
            *unsigned == order.unsigned() && !matches!(order, IntCC::Equal | IntCC::NotEqual)
        }
        fn operation_number(&mut self, operation: &AtomicRmwOp) -> u8 {
            AtomicRmwOp::all().iter().take_while(|&other| other != operation).count() as u8
        }
        fn external_function(&mut self, function: FuncRef) -> External {
            External::Function(function)
        }
        fn external_global(&mut self, global: GlobalValue) -> External {
            External::Global(global)
        }
        fn symbol(&mut self, external: External, reach: &Reach) -> Symbol {
            $crate::select::Selector::symbol(self, external, *reach)
        }
        fn tls_index(&mut self) -> Option<Symbol> {
            $crate::select::Selector::tls_index(self)
        }
        fn shuffle_mask(&mut self, ty: Type, x: Value, y: Value, lanes: Immediate) -> Mask {
            Mask::of_lanes(ty, self.dfg().immediates[lanes].as_slice(), x == y)
        }
        fn is_empty(&mut self, mask: Mask) -> bool {
            mask.is_empty()
        }
        fn swapped(&mut self, mask: Mask) -> Mask {
            mask.swapped()
        }
        fn of_first(&mut self, mask: Mask) -> Mask {
            mask.first()
        }
        fn rotation_mask(&mut self, ty: Type, bytes: u32) -> Mask {
            Mask::rotating_lanes(ty, bytes)
        }
        fn twin(&mut self, opcode: &Opcode, x: Value, y: Value) -> Option<Value> {
            $crate::select::Selector::twin(self, *opcode, &[x, y])
        }
        fn is_reversed(&mut self, flags: MemFlags) -> bool {
            $crate::select::Selector::is_reversed(self, flags)
        }
        fn cannot_trap(&mut self, flags: MemFlags) -> bool {
            self.dfg().mem_flags[flags].notrap()
        }
        fn pair(&mut self, first: Reg, second: Reg) -> Pair {
            [first, second]
        }
        fn first(&mut self, pair: Pair) -> Reg {
            pair[0]
        }
        fn second(&mut self, pair: Pair) -> Reg {
            pair[1]
        }
        fn with_index(&mut self, address: Address, index: Reg, shift: u8) -> Address {
            Address { index: Some(self.register(index)), shift, ..address }
        }
        fn slot_address(&mut self, slot: StackSlot, offset: i32) -> Address {
            Address::new(Base::Frame(Area::Slot(slot)), offset)
        }
        fn label_address(&mut self, label: Label) -> Address {
            Address::new(Base::Label(label), 0)
        }
        fn return_address_slot(&mut self) -> Address {
            Address::new(Base::Frame(Area::ReturnAddress), 0)
        }
        fn add_offset(&mut self, offset: i32, addend: i64) -> Option<i32> {
            add_offset(offset, addend)
        }
        fn sink(&mut self, value: Value) -> Address {
            $crate::select::Selector::lane_address(self, value, 0)
        }
        fn pooled(&mut self, value: Value) -> Option<Value> {
            self.is_pooled(value).then_some(value)
        }
        fn repeated_address(&mut self, ty: Type, bits: u128, bytes: u32) -> Address {
            $crate::select::Selector::repeated_address(self, ty.lane_type().bytes(), bits, bytes)
        }
        fn when(&mut self, flags: Flags, code: u8) -> Condition {
            flags.with_code(code)
        }
        fn negated(&mut self, condition: Condition) -> Condition {
            condition.negated()
        }
        fn trap_label(&mut self, code: &TrapCode) -> Label {
            $crate::select::Selector::trap_label(self, *code)
        }
        fn fault(&mut self, code: &TrapCode) -> Fault {
            *code
        }
        fn table_label(&mut self, _: JumpTable) -> Label {
            $crate::select::Selector::table_label(self)
        }
        fn table_size(&mut self, table: JumpTable) -> i64 {
            self.dfg().jump_tables[table].as_slice().len() as i64
        }
        fn handler_label(&mut self, block: &Block, index: Imm64) -> Label {
            $crate::select::Selector::handler_label(self, *block, index.bits())
        }
    };
    (@forward $($name:ident($($parameter:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $name(&mut self, $($parameter: $ty),*) -> $result {
            $crate::select::Selector::$name(self, $($parameter),*)
        }
    )*};
}

/// The methods of [`Select`] that forward to the rules in module `$rules`, and to the target's field `flags`.
#[macro_export]
macro_rules! select_with_rules {
    ($rules:ident) => {
        fn flags(&self) -> &cranelift_codegen::settings::Flags {
            &self.flags
        }

        $crate::select_with_rules! {
            $rules:
            lower = constructor_lower(inst: Inst) -> Option<Reg>;
            lower_effect = constructor_lower_effect(inst: Inst) -> Option<Unit>;
            address = constructor_address(pointer: Value, offset: i32) -> Address;
            load_value = constructor_load_value(ty: Type, address: Address) -> Reg;
            store_value = constructor_store_value(ty: Type, address: Address, value: Reg) -> Unit;
            address_value = constructor_address_value(address: Address) -> Reg;
            extend_value = constructor_extend_value(signed: bool, value: Value) -> Reg;
            copy_bytes = constructor_copy_bytes(to: Address, from: Reg, bytes: u32) -> Unit;
            function_address = constructor_function_address(function: FuncRef) -> Reg;
        }
    };
    ($rules:ident: $($name:ident = $term:ident($($parameter:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $name(selector: &mut $crate::select::Selector<Self>, $($parameter: $ty),*) -> $result {
            $rules::$term(selector, $($parameter),*)
        }
    )*};
}

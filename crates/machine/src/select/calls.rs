//! Moves arguments and results to where a target's [`Assignment`] puts them.

use std::sync::Arc;

use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{
    ArgumentExtension, DataFlowGraph, ExceptionTableItem, FuncRef, Inst, SigRef, Type, Value,
};
use cranelift_codegen::isa::CallConv;
use regalloc2::{Operand as Constraint, OperandConstraint, OperandKind, OperandPos, PReg, VReg};
use smallvec::SmallVec;

use super::{Select, Selector};
use crate::abi::{Assignment, Duplicate, Passing, Place, check_purposes};
use crate::operand::{Address, Area, Base, Operand, Register};
use crate::vcode::{Action, Call};

/// The parts of any call instruction. A direct call has a `function`, and an indirect one a `pointer`.
pub struct Invocation<'a> {
    pub signature: SigRef,
    pub function: Option<FuncRef>,
    pub pointer: Option<Value>,
    pub arguments: &'a [Value],
}

impl<'a> Invocation<'a> {
    pub fn of(dfg: &'a DataFlowGraph, inst: Inst) -> Self {
        let (signature, function, arguments) =
            match dfg.insts[inst].analyze_call(&dfg.value_lists, &dfg.exception_tables) {
                CallInfo::Direct(function, arguments) | CallInfo::DirectWithSig(function, _, arguments) => {
                    (dfg.ext_funcs[function].signature, Some(function), arguments)
                }
                CallInfo::Indirect(signature, arguments) => (signature, None, arguments),
                CallInfo::NotACall => unreachable!("the opcode is a call"),
            };
        Self { signature, function, pointer: function.is_none().then(|| dfg.inst_args(inst)[0]), arguments }
    }
}

type Constraints = SmallVec<[Constraint; 16]>;

/// The virtual registers that a call defines, each with the physical register that its value arrives in.
pub(super) type Outcome = SmallVec<[(PReg, VReg); 4]>;

/// The virtual register for `fixed`. If there is none yet, `fresh` becomes it.
fn held_in(outcome: &mut Outcome, fixed: PReg, fresh: VReg) -> VReg {
    outcome.iter().find(|known| known.0 == fixed).map(|known| known.1).unwrap_or_else(|| {
        outcome.push((fixed, fresh));
        fresh
    })
}

fn definitions(outcome: &Outcome) -> impl Iterator<Item = Constraint> {
    outcome.iter().map(|&(fixed, register)| Constraint::reg_fixed_def(register, fixed))
}

fn in_area(area: Area, offset: u32) -> Address {
    Address::new(Base::Frame(area), offset as i32)
}

impl<T: Select> Selector<'_, T> {
    pub(super) fn receive_arguments(&mut self, parameters: &[Value]) {
        let assignment = self.assignment;
        let incoming = Area::Incoming(assignment.argument_bytes);
        let mut defined = Outcome::new();
        let mut receive = |selector: &mut Self, ty: Type, place| match place {
            Place::Register(fixed) => held_in(&mut defined, fixed, selector.new_register(ty)).into(),
            Place::Stack(offset) => T::load_value(selector, ty, in_area(incoming, offset)),
        };
        if let Some(place) = assignment.return_area {
            let pointer = receive(self, T::POINTER, place);
            self.code.aliases[self.return_area.vreg()] = Some(self.virtual_register(pointer));
        }
        for (&parameter, &passing) in parameters.iter().zip(&assignment.parameters) {
            if !self.state.uses.is_demanded(parameter) {
                continue;
            }
            let register = match passing {
                Passing::Direct { ty, place, .. } => receive(self, ty, place),
                Passing::Part { ty, register, start } => {
                    let whole = receive(self, ty, Place::Register(register));
                    self.unpack(ty, whole, start)
                }
                Passing::Indirect { ty, pointer, .. } => {
                    let pointer = receive(self, T::POINTER, pointer);
                    let address = self.register_address(pointer, 0);
                    T::load_value(self, ty, address)
                }
                Passing::Struct { offset, .. } => T::address_value(self, in_area(incoming, offset)),
            };
            self.define(parameter, register);
        }
        self.ready(Action::Entry, definitions(&defined));
        self.state.pending.rotate_right(1);
    }

    pub(super) fn return_values(&mut self, values: &[Value]) {
        let assignment = self.assignment;
        let mut constraints = Constraints::new();
        let area = Address::new(Base::Register(Register::Virtual(self.return_area)), 0);
        for (&value, &passing) in values.iter().zip(&assignment.results) {
            self.pass(value, passing, area, &mut constraints);
        }
        if let (Some((index, fixed)), Some(entry)) =
            (assignment.returned_parameter, self.func.layout.entry_block())
        {
            let parameter = self.dfg().block_params(entry)[index];
            constraints.push(Constraint::reg_fixed_use(self.virtual_register(parameter.into()), fixed));
        }
        self.ready(Action::Return, constraints);
    }

    pub(super) fn call(&mut self, inst: Inst) {
        let dfg = self.dfg();
        let Invocation { signature, function, pointer: indirect, arguments } = Invocation::of(dfg, inst);
        let mut callee = self.callee(signature);
        let is_tail = dfg.insts[inst].opcode().is_return();
        if is_tail {
            self.code.usage.has_tail_calls = true;
            T::as_seen_by_callee(Arc::make_mut(&mut callee));
        }
        let mut constraints = self.pass_arguments(&callee, arguments, is_tail);

        let symbol = function.and_then(|function| self.direct_callee(function, is_tail));
        let pointer =
            function.filter(|_| symbol.is_none()).map(|function| T::function_address(self, function));
        if let Some(pointer) = pointer.or(indirect.map(Operand::from)) {
            let pointer = self.virtual_register(pointer);
            let constraint = match T::TAIL_CALL_TARGET {
                Some(fixed) if is_tail => Constraint::reg_fixed_use(pointer, fixed),
                _ => Constraint::reg_use(pointer),
            };
            constraints.insert(0, constraint);
        }
        let call = Call {
            symbol,
            popped_bytes: if callee.callee_pops { callee.argument_bytes } else { 0 },
            callee: callee.clone(),
            inst,
            convention: dfg.signatures[signature].call_conv,
            patchable: function.is_some_and(|function| dfg.ext_funcs[function].patchable),
        };
        if is_tail {
            self.ready(Action::TailCall(call.into()), constraints);
        } else {
            self.finish_call(call, &callee, constraints);
        }
    }

    fn finish_call(&mut self, call: Call, callee: &Assignment, mut constraints: Constraints) {
        let dfg = self.dfg();
        let (table, results) = (dfg.insts[call.inst].exception_table(), dfg.inst_results(call.inst));
        self.code.usage.calls = true;
        self.code.usage.catches |= table.is_some();
        let mut outcome = self.state.try_calls.remove(&call.inst).unwrap_or_default();
        for (&result, &passing) in results.iter().zip(&callee.results) {
            if let Passing::Direct { ty, place: Place::Register(fixed), .. } = passing {
                self.code.usage.touch(fixed.class(), ty.bytes());
                outcome.push((fixed, self.register_of(result)));
            }
        }
        // An unwinder sets the payloads' registers whether or not the handler reads them.
        for &fixed in table.map_or(&[][..], |_| Self::payloads(call.convention)) {
            held_in(&mut outcome, fixed, self.new_register(T::POINTER));
        }
        constraints.extend(definitions(&outcome));
        for item in table.into_iter().flat_map(|table| dfg.exception_tables[table].items()) {
            if let ExceptionTableItem::Context(context) = item {
                let context = self.virtual_register(context.into());
                constraints.push(Constraint::new(
                    context,
                    OperandConstraint::Any,
                    OperandKind::Use,
                    OperandPos::Late,
                ));
            }
        }
        self.ready(Action::Call(call.into()), constraints);
        for (&result, &passing) in results.iter().zip(&callee.results) {
            let register = match passing {
                _ if !self.state.uses.is_demanded(result) => continue,
                Passing::Direct { ty, place: Place::Stack(offset), .. } => {
                    T::load_value(self, ty, in_area(Area::Outgoing, callee.argument_bytes + offset))
                }
                Passing::Part { ty, register, start } => {
                    let whole =
                        outcome.iter().find(|known| known.0 == register).expect("an earlier result").1;
                    self.unpack(ty, whole.into(), start)
                }
                _ => continue,
            };
            self.define(result, register);
        }
    }

    fn pass_arguments(&mut self, callee: &Assignment, arguments: &[Value], is_tail: bool) -> Constraints {
        let mut constraints = Constraints::new();
        let mut outgoing_bytes = callee.argument_bytes + callee.result_bytes;
        let mut area = in_area(Area::Outgoing, 0);
        let mut staged = SmallVec::<[_; 2]>::new();
        if is_tail {
            // A struct may lie in the area that the new arguments overwrite, so each is first copied to the outgoing
            // area.
            for (&value, &passing) in arguments.iter().zip(&callee.parameters) {
                if let Passing::Struct { offset, bytes } = passing {
                    self.pass(value, passing, area, &mut constraints);
                    staged.push((offset, bytes));
                }
            }
            outgoing_bytes = if staged.is_empty() { 0 } else { callee.argument_bytes };
            area = in_area(Area::Incoming(callee.argument_bytes), 0);
            self.code.usage.tail_call_bytes = self.code.usage.tail_call_bytes.max(callee.argument_bytes);
        }
        for (&value, &passing) in arguments.iter().zip(&callee.parameters) {
            if !(is_tail && matches!(passing, Passing::Struct { .. })) {
                self.pass(value, passing, area, &mut constraints);
            }
        }
        for (offset, bytes) in staged {
            let copy = T::address_value(self, in_area(Area::Outgoing, offset));
            T::copy_bytes(self, Address { offset: offset as i32, ..area }, copy, bytes);
        }
        self.serve_variadic_callee(callee, arguments, &mut constraints);
        if let Some(place) = callee.return_area {
            let pointer = if is_tail {
                self.return_area.into()
            } else {
                T::address_value(self, in_area(Area::Outgoing, callee.argument_bytes))
            };
            self.put(pointer, T::POINTER, place, area, &mut constraints);
        }
        let usage = &mut self.code.usage;
        if outgoing_bytes > 0 {
            usage.outgoing_bytes = usage.outgoing_bytes.max(outgoing_bytes);
            usage.outgoing_alignment = usage.outgoing_alignment.max(callee.alignment);
        }
        constraints
    }

    /// A signature does not say whether its function is variadic, so every call suits both kinds, like a call without a
    /// prototype in C.
    fn serve_variadic_callee(
        &mut self,
        callee: &Assignment,
        arguments: &[Value],
        constraints: &mut Constraints,
    ) {
        let slot = |offset| Address::new(Base::Frame(Area::Outgoing), offset);
        for &Duplicate { parameter, offset, ref registers } in &callee.duplicates {
            let value = arguments[parameter];
            let (ty, register) = (self.dfg().value_type(value), self.passed(value).into());
            T::store_value(self, ty, slot(offset), register);
            for (offset, &fixed) in (offset..).step_by(T::POINTER.bytes() as usize).zip(registers) {
                let word = T::load_value(self, T::POINTER, slot(offset));
                self.put(word, T::POINTER, Place::Register(fixed), slot(0), constraints);
            }
        }
        if let Some((fixed, count)) = callee.vector_count {
            let count = T::count_value(self, count);
            self.put(count, T::POINTER, Place::Register(fixed), slot(0), constraints);
        }
    }

    fn pass(&mut self, value: Value, passing: Passing, area: Address, constraints: &mut Constraints) {
        // Force the value into a register. A folded load could read what an earlier argument's store has overwritten.
        let register = self.passed(value).into();
        let at = |offset: u32| Address { offset: offset as i32, ..area };
        match passing {
            Passing::Direct { ty, place, extension } => {
                if extension == ArgumentExtension::None || !ty.is_int() || ty.bits() >= T::POINTER.bits() {
                    self.put(register, ty, place, area, constraints);
                } else {
                    let extended = T::extend_value(self, extension == ArgumentExtension::Sext, value);
                    let place = match place {
                        Place::Stack(offset) if !self.target.is_little_endian() => {
                            Place::Stack(offset + ty.bytes() - T::POINTER.bytes())
                        }
                        _ => place,
                    };
                    self.put(extended, T::POINTER, place, area, constraints);
                }
            }
            Passing::Part { ty, register: fixed, start } => {
                let is_whole =
                    |other: &&mut Constraint| other.constraint() == OperandConstraint::FixedReg(fixed);
                let whole = constraints.iter_mut().find(is_whole).expect("an earlier value");
                let packed =
                    T::write_part(self, ty, Operand::Part(Register::Virtual(whole.vreg()), start), register);
                *whole = Constraint::reg_fixed_use(self.virtual_register(packed), fixed);
            }
            Passing::Indirect { ty, pointer, copy } => {
                T::store_value(self, ty, at(copy), register);
                let address = T::address_value(self, at(copy));
                self.put(address, T::POINTER, pointer, area, constraints);
            }
            Passing::Struct { offset, bytes } => T::copy_bytes(self, at(offset), register, bytes),
        }
    }

    fn put(&mut self, value: Operand, ty: Type, place: Place, area: Address, constraints: &mut Constraints) {
        match place {
            Place::Register(fixed) => {
                self.code.usage.touch(fixed.class(), ty.bytes());
                constraints.push(Constraint::reg_fixed_use(self.virtual_register(value), fixed));
            }
            Place::Stack(offset) => {
                T::store_value(self, ty, Address { offset: offset as i32, ..area }, value)
            }
        }
    }

    /// A result of the `try_call` that this edge leaves.
    pub(super) fn try_call_result(&mut self, index: usize) -> VReg {
        let signature = self.dfg().call_signature(self.root).expect("only a call has results on an edge");
        let callee = self.callee(signature);
        match callee.results.get(index) {
            Some(&Passing::Direct { ty, place: Place::Register(fixed), .. }) => self.left_in(fixed, ty),
            Some(&Passing::Direct { ty, place: Place::Stack(offset), .. }) => {
                let loaded = T::load_value(self, ty, in_area(Area::Outgoing, callee.argument_bytes + offset));
                self.virtual_register(loaded)
            }
            Some(&Passing::Part { ty, register, start }) => {
                let whole = self.left_in(register, ty);
                let part = self.unpack(ty, whole.into(), start);
                self.virtual_register(part)
            }
            // The signature had an error, which has been reported, so any register will do.
            _ => self.return_area,
        }
    }

    pub(super) fn try_call_payload(&mut self, index: usize) -> VReg {
        let signature = self.dfg().call_signature(self.root).expect("only a call has payloads on an edge");
        self.left_in(Self::payloads(self.dfg().signatures[signature].call_conv)[index], T::POINTER)
    }

    fn payloads(convention: CallConv) -> &'static [PReg] {
        if convention == CallConv::SystemV { T::C_EXCEPTION_PAYLOADS } else { T::EXCEPTION_PAYLOADS }
    }

    /// The value that the `try_call` leaves in a register, on its normal or its exceptional path.
    fn left_in(&mut self, fixed: PReg, ty: Type) -> VReg {
        let fresh = self.new_register(ty);
        held_in(self.state.try_calls.entry(self.root).or_default(), fixed, fresh)
    }

    fn unpack(&mut self, ty: Type, whole: Operand, start: u8) -> Operand {
        let part = Operand::Part(self.register(whole), start);
        T::read_part(self, ty, part)
    }

    fn new_register(&mut self, ty: Type) -> VReg {
        self.code.usage.touch(T::class_of(ty), ty.bytes());
        self.code.register(T::class_of(ty))
    }

    fn callee(&mut self, signature: SigRef) -> Arc<Assignment> {
        let known = &mut self.state.callees[signature.as_u32() as usize];
        let assign = || {
            let signature = &self.func.dfg.signatures[signature];
            Arc::new(check_purposes(signature).and_then(|()| self.target.assign(signature)).unwrap_or_else(
                |error| {
                    self.error.get_or_insert(error);
                    Assignment::default()
                },
            ))
        };
        known.get_or_insert_with(assign).clone()
    }
}

//! Instruction selection: runs a target's rules over a function, last instruction first.
//!
//! Going backwards, every use of a value is seen before its definition. A pure instruction that no selected one reads
//! is skipped, which is how a pattern folds it.

mod calls;
mod forms;
mod invariants;
mod labels;
mod loads;
mod pairs;
pub mod symbols;
pub mod terms;

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, FuncRef, Function, Inst, InstructionData, Opcode, SourceLoc,
    Type, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use eyot_ir::working::operation_name;
use eyot_ir::{Error, ErrorKind, Result};
use regalloc2::{OperandKind, RegClass, VReg};
use target_lexicon::BinaryFormat;

pub use self::calls::Invocation;
use self::forms::{Overwriting, Request};
use self::invariants::TightLoop;
use self::symbols::Reach;
use crate::abi::{Assignment, Conventions};
use crate::assembler::Encode;
use crate::code::RelocationKind;
use crate::operand::{Address, Label, Operand, Register};
use crate::order::{Order, Origin, block_arguments};
use crate::uses::Uses;
use crate::vcode::{Action, Ending, MachineInst, Pool, Traits, VCode, WHOLE};

/// A target's rules. `select_with_rules!` implements those that `machine/core.isle` explains.
pub trait Select: Conventions + Sized {
    type Encoding: Encode;

    /// How position-dependent code addresses a symbol that is not `colocated`.
    const FAR_REACH: Reach = Reach::Far;

    /// How many vector registers a loop may use. Constants stay in those that its values leave free.
    const LOOP_VECTORS: usize = 0;

    /// Whether a [marked](Self::mark_values) value is held in a form that a debugger would misread.
    const MARKS_CHANGE_FORM: bool = true;

    fn lower(selector: &mut Selector<Self>, inst: Inst) -> Option<Operand>;
    fn lower_effect(selector: &mut Selector<Self>, inst: Inst) -> Option<()>;
    fn address(selector: &mut Selector<Self>, pointer: Value, offset: i32) -> Address;
    fn load_value(selector: &mut Selector<Self>, ty: Type, address: Address) -> Operand;
    fn store_value(selector: &mut Selector<Self>, ty: Type, address: Address, value: Operand);
    fn address_value(selector: &mut Selector<Self>, address: Address) -> Operand;
    fn extend_value(selector: &mut Selector<Self>, signed: bool, value: Value) -> Operand;
    fn copy_bytes(selector: &mut Selector<Self>, to: Address, from: Operand, bytes: u32);
    fn function_address(selector: &mut Selector<Self>, function: FuncRef) -> Operand;

    /// Extracts the value in an [`Operand::Part`], for a target whose conventions pass values in subregisters.
    fn read_part(_: &mut Selector<Self>, _: Type, part: Operand) -> Operand {
        unreachable!("no convention passes a value in {part:?}")
    }

    /// Inserts a value into that part of a register, and returns the whole register.
    fn write_part(_: &mut Selector<Self>, _: Type, part: Operand, _: Operand) -> Operand {
        unreachable!("no convention passes a value in {part:?}")
    }

    /// Puts a number in a general register, for a target whose conventions pass a count of arguments.
    fn count_value(_: &mut Selector<Self>, count: u32) -> Operand {
        unreachable!("no convention passes the count {count}")
    }

    /// Whether the value is wave-uniform, and so lives in a scalar register (class `Int`) whatever its type.
    fn is_shared(&self, _: Value) -> bool {
        false
    }

    /// Converts a rule's result for a value to a whole register of the value's class.
    fn settled(_: &mut Selector<Self>, _: Value, given: Operand) -> Operand {
        given
    }

    /// The value in the register class of its type, as calls and block parameters expect it.
    fn passed(_: &mut Selector<Self>, value: Value) -> Operand {
        value.into()
    }

    /// The target's own analysis of a function, which its rules read with [`Selector::is_marked`].
    fn mark_values(&self, _: &Function, _marked: &mut EntitySet<Value>) {}

    /// Whether the rules select this call themselves.
    fn is_built_in(_: &Function, _: Inst) -> bool {
        false
    }

    fn flags(&self) -> &Flags;

    fn format(&self) -> BinaryFormat {
        BinaryFormat::Elf
    }

    /// The first relocation of the sequence that addresses a symbol in this way.
    fn relocation(&self, reach: Reach, is_function: bool) -> RelocationKind;

    /// Whether a tail call may name a `colocated` function, or has to go through a register.
    fn has_direct_tail_calls(&self) -> bool {
        true
    }

    /// Whether the target is little-endian.
    fn is_little_endian(&self) -> bool {
        true
    }
}

/// An instruction that a rule has emitted, before its row is chosen, or one of the kit's own.
enum Pending<E: 'static> {
    Request(Request<E>),
    Ready(Action<E>, std::ops::Range<usize>),
}

/// The selector's buffers, which are reused from one function to the next.
pub(crate) struct State<E: 'static> {
    uses: Uses,
    marked: EntitySet<Value>,
    pending: Vec<Pending<E>>,
    /// The inputs of the pending requests.
    inputs: Vec<Operand>,
    /// The assignments of the signatures that have been called.
    callees: Vec<Option<std::sync::Arc<Assignment>>>,
    /// For each `try_call`, the registers of its results and of its exception's payloads.
    try_calls: rustc_hash::FxHashMap<Inst, calls::Outcome>,
    /// The assignments of value labels that precede each instruction.
    labels: rustc_hash::FxHashMap<Inst, Vec<eyot_ir::labels::Assignment>>,
}

impl<E> Default for State<E> {
    fn default() -> Self {
        let (uses, marked, pending, inputs, callees, try_calls, labels) = Default::default();
        Self { uses, marked, pending, inputs, callees, try_calls, labels }
    }
}

/// The context of a target's rules.
pub struct Selector<'a, T: Select> {
    pub target: &'a T,
    pub func: &'a Function,
    pub pool: &'a mut Pool,
    assignment: &'a Assignment,
    order: &'a Order,
    state: &'a mut State<T::Encoding>,
    code: &'a mut VCode<T::Encoding>,
    /// The instruction being selected, and its machine block.
    root: Inst,
    block: Label,
    /// How many instructions have written the flags, and the first result of the last.
    flag_writers: u32,
    flag_writer_result: Option<Operand>,
    /// Whether the root has already stored, called or trapped, after which no load can be folded into it.
    had_effect: bool,
    /// The loop whose constants are kept in registers. It is set from the loop's block until its preheader is selected.
    tight_loop: Option<TightLoop>,
    /// The load that is folded into the instruction being built, if it can trap.
    trapping_load: Option<Inst>,
    /// The register that the rule is overwriting part by part.
    overwriting: Option<Overwriting>,
    /// The address of the caller's return area.
    return_area: VReg,
    error: Option<Error>,
}

impl<'a, T: Select> Selector<'a, T> {
    pub(crate) fn run(
        target: &'a T,
        func: &'a Function,
        assignment: &'a Assignment,
        order: &'a Order,
        state: &'a mut State<T::Encoding>,
        code: &'a mut VCode<T::Encoding>,
        pool: &'a mut Pool,
    ) -> Result<()> {
        code.reset(pool, order.nodes.len(), func.dfg.num_values());
        state.uses.count(func, order);
        state.marked.clear();
        target.mark_values(func, &mut state.marked);
        state.callees.clear();
        state.callees.resize(func.dfg.signatures.len(), None);
        state.try_calls.clear();
        let return_area = code.register(T::class_of(T::POINTER));
        let mut selector = Self {
            target,
            func,
            pool,
            assignment,
            order,
            state,
            code,
            root: Inst::from_u32(0),
            block: Label(0),
            flag_writers: 0,
            flag_writer_result: None,
            had_effect: false,
            tight_loop: None,
            trapping_load: None,
            overwriting: None,
            return_area,
            error: None,
        };
        selector.gather_labels();
        for index in (0..order.nodes.len()).rev() {
            selector.select_block(index)?;
        }
        selector.add_clobbers();
        // The use counts cover every value that the optimizer created, and would add to peak memory during allocation.
        selector.state.uses = Uses::default();
        selector.code.finish();
        Ok(())
    }

    pub fn dfg(&self) -> &'a DataFlowGraph {
        &self.func.dfg
    }

    pub fn is_marked(&self, value: Value) -> bool {
        self.state.marked.contains(value)
    }

    /// Makes the function fail to compile, at the instruction being selected.
    pub fn fail(&mut self, kind: ErrorKind, message: impl Into<String>) {
        self.error.get_or_insert_with(|| Error::new(kind, message));
    }

    fn select_block(&mut self, index: usize) -> Result<()> {
        self.block = Label(index as u32);
        let start = self.code.insts.len();
        self.load_kept_constants();
        match self.order.nodes[index].origin {
            Origin::Edge { branch, destination } => {
                self.root = branch;
                self.jump(destination);
                self.flush(false)?;
            }
            Origin::Block(block) => {
                self.tight_loop = self.as_tight_loop(block);
                for inst in self.func.layout.block_insts(block).rev() {
                    self.root = inst;
                    if self.state.uses.is_needed(inst) {
                        self.select_inst(inst);
                        self.flush(true)?;
                    } else {
                        self.state.uses.release(self.dfg(), inst);
                    }
                    if !self.state.labels.is_empty() {
                        self.assign_labels(inst);
                    }
                }
                self.take_parameters(block);
                if self.block == Label(0) {
                    let selected = self.code.insts.len();
                    self.flush(false)?;
                    // Receiving the arguments belongs to the prologue, and not to the first instruction's line.
                    self.code.insts[selected..]
                        .iter_mut()
                        .for_each(|own| own.location = SourceLoc::default());
                    self.assign_labels_on_entry(selected);
                }
            }
        }
        let exits = self.order.successors(self.block).is_empty();
        self.code.insts[start].ends = Some(if exits { Ending::Exit } else { Ending::Branch });
        self.code.blocks[index].insts = start..self.code.insts.len();
        Ok(())
    }

    fn select_inst(&mut self, inst: Inst) {
        let dfg = self.dfg();
        let selected = match (dfg.insts[inst], dfg.inst_results(inst)) {
            (InstructionData::Jump { destination, .. }, _) => return self.jump(destination),
            (data, _) if data.opcode() == Opcode::Return => return self.return_values(dfg.inst_args(inst)),
            (data, _) if data.opcode() == Opcode::StackSwitch => {
                return self.fail(ErrorKind::Unsupported, "`stack_switch` is not supported");
            }
            (data, _) if data.opcode().is_call() && !T::is_built_in(self.func, inst) => {
                return self.call(inst);
            }
            (_, &[result]) => T::lower(self, inst).map(|register| self.define(result, register)),
            _ => None,
        };
        if selected.or_else(|| T::lower_effect(self, inst)).is_none() {
            let types = dfg.inst_results(inst).iter().chain(dfg.inst_args(inst));
            let types: Vec<_> = types.map(|&value| dfg.value_type(value).to_string()).collect();
            let message = format!("no rule selects `{}` of {}", operation_name(dfg, inst), types.join(", "));
            self.fail(ErrorKind::Internal, message);
        }
    }

    fn take_parameters(&mut self, block: Block) {
        let parameters = self.dfg().block_params(block);
        if self.block == Label(0) {
            return self.receive_arguments(parameters);
        }
        let start = self.code.block_registers.len();
        for &parameter in parameters {
            self.code.block_registers.push(self.register_of(parameter));
        }
        self.code.blocks[self.block.0 as usize].parameters = start..self.code.block_registers.len();
    }

    fn jump(&mut self, destination: BlockCall) {
        let start = self.code.block_registers.len();
        for (argument, parameter) in block_arguments(self.dfg(), destination) {
            let register = match argument {
                BlockArg::Value(value) if self.target.is_shared(parameter) => {
                    self.virtual_register(value.into())
                }
                BlockArg::Value(value) => self.passed(value),
                BlockArg::TryCallRet(index) => self.try_call_result(index as usize),
                BlockArg::TryCallExn(index) => self.try_call_payload(index as usize),
            };
            for own in [register, self.register_of(parameter)] {
                self.code.read(own, self.dfg().value_type(parameter).bytes());
            }
            self.code.block_registers.push(register);
        }
        self.code.blocks[self.block.0 as usize].arguments = start..self.code.block_registers.len();
        self.ready(Action::Jump, []);
    }

    /// Adds an instruction of the kit's own.
    fn ready(
        &mut self,
        action: Action<T::Encoding>,
        constraints: impl IntoIterator<Item = regalloc2::Operand>,
    ) {
        let start = self.code.constraints.len();
        for constraint in constraints {
            if constraint.kind() == OperandKind::Use {
                self.code.read(constraint.vreg(), WHOLE);
            }
            self.code.constraints.push(constraint);
        }
        self.state.pending.push(Pending::Ready(action, start..self.code.constraints.len()));
    }

    /// Turns the pending requests into instructions. With `is_done`, it also releases the root's operands.
    fn flush(&mut self, is_done: bool) -> Result<()> {
        self.claim_inputs();
        if is_done {
            self.state.uses.release(self.dfg(), self.root);
        }
        let mut pending = std::mem::take(&mut self.state.pending);
        let first = self.code.insts.len();
        (self.had_effect, self.overwriting) = (false, None);
        let live_flags = self.live_flags(&pending);
        for (index, item) in pending.drain(..).enumerate() {
            let mut traits = Traits { flags_are_live: live_flags.contains(&index), ..Traits::default() };
            let (has_effect, origin) = match &item {
                Pending::Request(request) => (request.has_effect(), request.origin),
                Pending::Ready(..) => (true, None),
            };
            let (action, constraints) = match item {
                Pending::Ready(action, constraints) => (action, constraints),
                Pending::Request(request) => {
                    let start = self.code.constraints.len();
                    let Some(action) = self.fulfil(&request, &mut traits) else { continue };
                    (action, start..self.code.constraints.len())
                }
            };
            self.had_effect |= has_effect;
            // A trap in a folded load is reported at the load's source location.
            let location = self.func.srcloc(self.trapping_load.take().or(origin).unwrap_or(self.root));
            self.code.insts.push(MachineInst::new(action, constraints, traits, location));
        }
        if !std::mem::replace(&mut self.state.pending, pending).is_empty() {
            self.fail(ErrorKind::Internal, "an address rule emitted an instruction");
        }
        self.state.inputs.clear();
        self.code.insts[first..].reverse();
        self.error.take().map_or(Ok(()), |error| Err(error.at(self.root)))
    }

    /// What a call clobbers can depend on how wide the function's registers are, so this comes last.
    fn add_clobbers(&mut self) {
        for inst in &mut self.code.insts {
            let (convention, catches) = match inst.action {
                Action::Call(ref call) => (call.convention, inst.ends.is_some()),
                Action::Row { calls: true, .. } => (CallConv::SystemV, false),
                _ => continue,
            };
            let lost = |bytes| self.target.clobbers(convention, catches, bytes);
            self.code.usage.lost.union_from(lost(T::preserved_bytes(self.func.signature.call_conv)));
            let widest = [RegClass::Float, RegClass::Vector].map(|class| self.code.usage.widest(class));
            let mut clobbers = lost(widest[0].max(widest[1]));
            for constraint in &self.code.constraints[inst.constraints()] {
                if let (OperandKind::Def, regalloc2::OperandConstraint::FixedReg(register)) =
                    (constraint.kind(), constraint.constraint())
                {
                    clobbers.remove(register);
                }
            }
            // Most calls are alike, and only the first set stands for none.
            let known = self.code.clobbers.iter().skip(1).take(8).position(|&own| own == clobbers);
            inst.clobbers = known.map_or(self.code.clobbers.len(), |position| position + 1) as u32;
            self.code.clobbers.extend(known.is_none().then_some(clobbers));
        }
    }

    fn location(&self) -> SourceLoc {
        self.func.srcloc(self.root)
    }

    fn register_of(&self, value: Value) -> VReg {
        let class = if self.target.is_shared(value) {
            RegClass::Int
        } else {
            T::class_of(self.dfg().value_type(value))
        };
        VReg::new(value.as_u32() as usize, class)
    }

    fn passed(&mut self, value: Value) -> VReg {
        let operand = T::passed(self, value);
        self.virtual_register(operand)
    }

    /// The register that holds an operand. For a CLIF value, this marks the value as needed in a register.
    pub fn register(&mut self, operand: Operand) -> Register {
        match operand {
            Operand::Register(register) | Operand::Part(register, _) => register,
            Operand::Value(value) => {
                if !self.state.uses.demand(self.dfg(), value, self.root) {
                    self.fail(
                        ErrorKind::Internal,
                        format!("{value} is needed, but a rule absorbed its load"),
                    );
                }
                Register::Virtual(self.register_of(value))
            }
            _ => unreachable!("ISLE's types keep {operand:?} from where a register goes"),
        }
    }

    fn virtual_register(&mut self, operand: Operand) -> VReg {
        match self.register(operand) {
            Register::Virtual(register) => register,
            Register::Physical(register) => unreachable!("{register} is copied before it is a value"),
        }
    }

    /// Makes `register` hold `value`. The instruction that defines `value` is then not selected.
    pub fn define(&mut self, value: Value, register: Operand) {
        let register = T::settled(self, value, register);
        let (own, register) = (self.register_of(value), self.virtual_register(register));
        if own.class() != register.class() {
            self.fail(ErrorKind::Internal, format!("a rule puts {value} in the wrong class of register"));
        }
        self.code.aliases[own.vreg()] = Some(register);
        self.attribute(register, value);
        self.state.uses.adopt(value);
    }
}

//! Applies a target's legality rules to choose the action for an instruction.

use std::cell::Cell;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    DataFlowGraph, Endianness, Function, Inst, InstructionData, MemFlagsData, Opcode, Type, Value,
};
use eyot_ir::calls::declared_types;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::working::{instructions, is_wide_udiv, resized, with_lanes};
use eyot_ir::{Action, Holding, Policy};

/// An opcode and the two types that [`Policy::action`] is asked about.
#[derive(Clone, Copy)]
pub struct Query {
    pub opcode: Opcode,
    pub ty: Type,
    pub from: Type,
}

impl Query {
    /// The legality query for an instruction, or `None` if the instruction is legal on every target.
    pub fn of(dfg: &DataFlowGraph, inst: Inst) -> Option<Self> {
        use Opcode::*;
        let opcode = dfg.insts[inst].opcode();
        let operand = |index: usize| dfg.value_type(dfg.inst_args(inst)[index]);
        let result = || dfg.value_type(dfg.first_result(inst));
        let (ty, from) = match opcode {
            Jump
            | BrTable
            | Return
            | Trap
            | Debugtrap
            | Nop
            | Fence
            | SequencePoint
            | FuncAddr
            | StackAddr
            | SymbolValue
            | TlsValue
            | GetPinnedReg
            | SetPinnedReg
            | GetFramePointer
            | GetStackPointer
            | GetReturnAddress
            | GetExceptionHandlerAddress => return None,
            _ if opcode.is_call() => return None,
            Ishl | Ushr | Sshr | Rotl | Rotr => (result(), operand(1)),
            Icmp | Fcmp | Brif | Trapz | Trapnz | Store | Istore8 | Istore16 | Istore32 | AtomicStore => {
                (operand(0), operand(0))
            }
            _ if opcode.can_load() || dfg.inst_args(inst).is_empty() => (result(), result()),
            _ => (result(), operand(0)),
        };
        Some(Self { opcode, ty, from })
    }

    /// The same operation, scaled so that its widest vector has `lanes` lanes.
    pub(crate) fn scaled(self, widest: Type, lanes: u32) -> Self {
        let scale = |ty: Type| match ty.is_vector() {
            true => with_lanes(ty, (ty.lane_count() * lanes / widest.lane_count()).clamp(1, 256)),
            false => ty,
        };
        Self { ty: scale(self.ty), from: scale(self.from), ..self }
    }

    /// Whether this is a *view*: a `subvector`, `vconcat` or `bitcast`, which reinterprets bits without changing them.
    pub(crate) fn is_view(self) -> bool {
        matches!(self.opcode, Opcode::ExtractVector | Opcode::Bitcast)
            || self.opcode == Opcode::Iconcat && self.from.is_vector()
    }

    pub(crate) fn widest(self) -> Type {
        if self.from.is_vector() && (self.from.bits() > self.ty.bits() || !self.ty.is_vector()) {
            self.from
        } else {
            self.ty
        }
    }
}

/// A non-zero cache key for the legality of an instruction in one of the most common formats. It packs the opcode, two
/// types that determine the others, and the condition or memory flags.
fn likeness(dfg: &DataFlowGraph, inst: Inst) -> Option<u64> {
    use InstructionData::*;
    let (opcode, values, variant) = match dfg.insts[inst] {
        Jump { opcode, .. } => return Some(1 << 63 | opcode as u64),
        UnaryImm { opcode, .. } => (opcode, [dfg.first_result(inst); 2], 0),
        Brif { opcode, arg, .. } => (opcode, [arg; 2], 0),
        Unary { opcode: opcode @ (Opcode::Uextend | Opcode::Ireduce), arg } => {
            (opcode, [dfg.first_result(inst), arg], 0)
        }
        Binary { opcode, args } => (opcode, args, 0),
        IntCompare { opcode, args, cond } => (opcode, args, cond as u16),
        Load { opcode, arg, flags, .. } => (opcode, [dfg.first_result(inst), arg], flags.index() as u16),
        Store { opcode, args, flags, .. } => (opcode, args, flags.index() as u16),
        _ => return None,
    };
    let [first, second] = values.map(|value| dfg.value_type(value).index() as u64);
    Some(1 << 63 | u64::from(variant) << 40 | first << 24 | second << 8 | opcode as u64)
}

/// A target's legality rules, with a cache of how each type is held.
pub(crate) struct Decider<'a> {
    pub policy: &'a dyn Policy,
    pub machine: Machine,
    holdings: [Cell<Option<Holding>>; 256],
}

impl<'a> Decider<'a> {
    pub fn new(policy: &'a dyn Policy) -> Self {
        Self { policy, machine: policy.machine(), holdings: [const { Cell::new(None) }; 256] }
    }

    pub fn holding(&self, ty: Type) -> Holding {
        let known = &self.holdings[ty.index()];
        known.get().unwrap_or_else(|| {
            let holding = self.policy.holding(ty);
            known.set(Some(holding));
            holding
        })
    }

    pub fn holds(&self, ty: Type) -> bool {
        self.holding(ty) == Holding::Register
    }

    pub fn is_legal_function(&self, func: &Function) -> bool {
        declared_types(func).all(|ty| self.holds(ty)) && self.illegal_instructions(func).next().is_none()
    }

    pub fn illegal_instructions(&self, func: &Function) -> impl Iterator<Item = Inst> {
        // A direct-mapped cache of legal instructions: most have the same key as an earlier one.
        let mut known_legal = [0; 256];
        instructions(func).filter(move |&inst| {
            let likeness = likeness(&func.dfg, inst);
            let known =
                &mut known_legal[(likeness.unwrap_or(0).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
            if likeness == Some(*known) {
                return false;
            }
            let is_legal = self.is_legal_instruction(&func.dfg, inst);
            *known = likeness.filter(|_| is_legal).unwrap_or(*known);
            !is_legal
        })
    }

    fn is_legal_instruction(&self, dfg: &DataFlowGraph, inst: Inst) -> bool {
        match Query::of(dfg, inst) {
            Some(query) => self.decide(dfg, inst, query) == Some(Action::Legal),
            None => {
                !self.is_needless(dfg.insts[inst].opcode())
                    && self.holds_address_of(dfg, inst)
                    && self.misfit_address(dfg, inst).is_none()
            }
        }
    }

    /// For an instruction with no legality query, whether any address that it produces fits in a register.
    pub fn holds_address_of(&self, dfg: &DataFlowGraph, inst: Inst) -> bool {
        dfg.insts[inst].opcode().is_call()
            || dfg.inst_results(inst).iter().all(|&result| self.holds(dfg.value_type(result)))
    }

    /// The address that a call or `set_pinned_reg` takes, if it is narrower than a pointer or wider than a register.
    pub fn misfit_address(&self, dfg: &DataFlowGraph, inst: Inst) -> Option<Value> {
        let opcode = dfg.insts[inst].opcode();
        let takes_address = opcode.is_call() || opcode == Opcode::SetPinnedReg;
        let &address = dfg.inst_fixed_args(inst).first().filter(|_| takes_address)?;
        let ty = dfg.value_type(address);
        (ty.bits() < self.machine.pointer.bits() || !self.holds(ty)).then_some(address)
    }

    /// Without threads, a `fence` has nothing to order.
    pub fn is_needless(&self, opcode: Opcode) -> bool {
        opcode == Opcode::Fence && self.machine.threads == Threads::Single
    }

    /// What to do with an instruction, or `None` if the target leaves that to the legalizer.
    pub fn decide(&self, dfg: &DataFlowGraph, inst: Inst, query: Query) -> Option<Action> {
        let data = &dfg.insts[inst];
        if is_wide_udiv(data) {
            return Some(if self.policy.has_wide_division(query.ty) {
                Action::Legal
            } else {
                Action::Expand
            });
        }
        let values = dfg.inst_fixed_args(inst).iter().chain(dfg.inst_results(inst));
        let action = self.action_for(query, values.map(|&value| dfg.value_type(value)))?;
        Some(if action == Action::Legal && !self.has_variant(dfg, data, query) {
            Action::Expand
        } else {
            action
        })
    }

    /// Whether the operation is legal without any rewrite.
    pub fn is_legal(&self, query: Query) -> bool {
        self.action(query) == Some(Action::Legal)
    }

    /// Whether the operation is legal, or is a vector operation that becomes legal by splitting or widening.
    pub fn supports(&self, mut query: Query) -> bool {
        // Eight halvings reduce any vector to two lanes. The bound stops rules that alternately widen and split.
        for _ in 0..10 {
            let widest = query.widest();
            query = match self.action(query) {
                Some(Action::Legal) => return true,
                Some(Action::Split) if widest.lane_count() > 2 => {
                    query.scaled(widest, widest.lane_count() / 2)
                }
                Some(Action::Widen { bits }) if widest.bits() < bits => {
                    query.scaled(widest, resized(widest, bits).lane_count())
                }
                _ => return false,
            };
        }
        false
    }

    fn action(&self, query: Query) -> Option<Action> {
        self.action_for(query, [query.ty, query.from].into_iter())
    }

    /// A type that is not held in a register determines the action, with vectors taking priority over scalars.
    /// Otherwise the target's rules decide.
    fn action_for(&self, query: Query, types: impl Iterator<Item = Type>) -> Option<Action> {
        use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, AtomicStore};
        if matches!(query.opcode, AtomicCas | AtomicLoad | AtomicRmw | AtomicStore) {
            return self.policy.action(query.opcode, query.ty, query.from);
        }
        let urgency = |&(ty, holding): &(Type, Holding)| match holding {
            Holding::Register => 0,
            Holding::Split if ty.is_vector() => 5,
            Holding::Bits if ty.is_vector() => 4,
            Holding::Widen { .. } => 3,
            Holding::Bits => 2,
            Holding::Split => 1,
        };
        match types.map(|ty| (ty, self.holding(ty))).max_by_key(urgency)?.1 {
            Holding::Register => self.policy.action(query.opcode, query.ty, query.from),
            Holding::Split => Some(Action::Split),
            // Widening does not apply to a narrow vector if the operation's widest vector is wide enough already.
            Holding::Widen { bits } if query.widest().bits() >= bits && !query.is_view() => None,
            Holding::Widen { bits } => Some(Action::Widen { bits }),
            Holding::Bits => None,
        }
    }

    /// Whether a load or store may be at an address that the target cannot access in one piece.
    pub fn may_be_misaligned(&self, ty: Type, flags: MemFlagsData) -> bool {
        !flags.aligned() && !self.policy.has_unaligned_access(ty)
    }

    /// Whether the target has the instruction's condition, atomic operation, alignment and byte order.
    fn has_variant(&self, dfg: &DataFlowGraph, data: &InstructionData, query: Query) -> bool {
        if let Some(condition) = data.cond_code() {
            return self.policy.has_int_condition(condition, query.ty);
        }
        if let Some(condition) = data.fp_cond_code() {
            return self.policy.has_float_condition(condition, query.ty);
        }
        if data
            .atomic_rmw_op()
            .is_some_and(|operation| !self.policy.has_atomic_operation(operation, query.ty))
        {
            return false;
        }
        if matches!(query.opcode, Opcode::Load | Opcode::Store)
            && data.memflags_data(dfg).is_some_and(|flags| self.may_be_misaligned(query.ty, flags))
        {
            return false;
        }
        let usual =
            if query.opcode == Opcode::Bitcast { Endianness::Little } else { self.machine.byte_order };
        data.memflags_data(dfg).is_none_or(|flags| match flags.endianness(usual) == usual {
            true => self.policy.has_own_byte_order(query.opcode, query.ty),
            false => self.policy.has_other_byte_order(query.opcode, query.ty),
        })
    }
}

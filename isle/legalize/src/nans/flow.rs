//! A data-flow analysis that finds the loose floats: those that may hold a non-canonical NaN.

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use eyot_ir::working::instructions;
use smallvec::SmallVec;

use super::NanRole;

/// One operand of one instruction.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub value: Value,
    pub user: Inst,
    /// The operand's index in the user's `inst_values`.
    pub slot: usize,
    /// For a block argument, the index of the branch destination that receives it, and that block.
    pub edge: Option<(usize, Block)>,
    pub effect: Effect,
}

/// What an instruction does with a NaN in this operand.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    Seen,
    Ignored,
    /// A non-canonical operand may make this arithmetic result non-canonical.
    Infects(Value),
    /// The operand's bits flow into this *carrier*: a block parameter, or the result of a select, a lane
    /// move or a sign operation.
    Enters(Value),
}

pub(super) struct Flow {
    /// Every block parameter outside the entry block starts as `Selects`.
    pub roles: SecondaryMap<Value, NanRole>,
    /// Every use of a float value.
    pub uses: Vec<Use>,
    inputs: SecondaryMap<Value, SmallVec<[u32; 2]>>,
    /// The values that may hold a non-canonical NaN before any repair.
    loose: EntitySet<Value>,
}

impl Flow {
    pub fn of(func: &Function, mut roles: SecondaryMap<Value, NanRole>) -> Self {
        for &param in func.layout.blocks().skip(1).flat_map(|block| func.dfg.block_params(block)) {
            roles[param] = NanRole::Selects;
        }
        let mut flow = Self { roles, uses: Vec::new(), inputs: SecondaryMap::new(), loose: EntitySet::new() };
        instructions(func).for_each(|inst| flow.read(func, inst));
        flow.spread();
        flow
    }

    fn read(&mut self, func: &Function, user: Inst) {
        let (dfg, mut next_slot) = (&func.dfg, 0);
        let mut note = |this: &mut Self, value, edge, effect| {
            if dfg.value_type(value).lane_type().is_float() {
                if let Effect::Enters(carrier) = effect {
                    this.inputs[carrier].push(this.uses.len() as u32);
                }
                this.uses.push(Use { value, user, slot: next_slot, edge, effect });
            }
            next_slot += 1;
        };
        for (index, &value) in dfg.inst_args(user).iter().enumerate() {
            let effect = dfg.inst_results(user).first().map(|&result| self.effect(result, index, value));
            note(self, value, None, effect.unwrap_or(Effect::Seen));
        }
        let calls = dfg.insts[user].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        for (index, call) in calls.iter().enumerate() {
            let block = call.block(&dfg.value_lists);
            for (argument, &param) in call.args(&dfg.value_lists).zip(dfg.block_params(block)) {
                match argument.as_value() {
                    Some(value) => note(self, value, Some((index, block)), Effect::Enters(param)),
                    // A `try_call`'s result cannot be tagged, so the parameter that receives it is never deferred.
                    None => self.roles[param] = NanRole::Moves,
                }
            }
        }
    }

    fn effect(&self, result: Value, index: usize, operand: Value) -> Effect {
        use NanRole::*;
        match (self.roles[result], index) {
            (Blind | Stray, _) => Effect::Ignored,
            // Only a carrier can hold a NaN that has been negated.
            (StrayWithSign, _) if !self.is_carrier(operand) => Effect::Ignored,
            (Propagates, _) => Effect::Infects(result),
            (Selects, 1..) | (Moves, _) | (CopiesSign, 0) => Effect::Enters(result),
            _ => Effect::Seen,
        }
    }

    fn spread(&mut self) {
        let mut successors = SecondaryMap::<Value, SmallVec<[Value; 2]>>::new();
        for used in &self.uses {
            if let Effect::Infects(result) | Effect::Enters(result) = used.effect {
                successors[used.value].push(result);
            }
        }
        let strays =
            self.roles.iter().filter(|(_, role)| matches!(role, NanRole::Stray | NanRole::StrayWithSign));
        let mut pending: Vec<Value> = strays.map(|(value, _)| value).collect();
        while let Some(value) = pending.pop() {
            if self.loose.insert(value) {
                pending.extend(&successors[value]);
            }
        }
    }

    pub fn is_all_settled(&self) -> bool {
        self.loose.is_empty()
    }

    pub fn is_loose(&self, value: Value) -> bool {
        self.loose.contains(value)
    }

    pub fn is_loose_carrier(&self, value: Value) -> bool {
        self.is_loose(value) && self.is_carrier(value)
    }

    fn is_carrier(&self, value: Value) -> bool {
        matches!(self.roles[value], NanRole::Selects | NanRole::Moves | NanRole::CopiesSign)
    }

    /// The uses that enter a carrier.
    pub fn inputs(&self, carrier: Value) -> impl Iterator<Item = &Use> {
        self.inputs[carrier].iter().map(|&index| &self.uses[index as usize])
    }
}

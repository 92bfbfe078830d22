//! Applies the rules in `rules/` to a function.
//!
//! A pass empties each block and refills it. Every instruction that a rule builds goes through [`Rewriter::emit`], so
//! it has been legalized by the time that the rule continues.
//!
//! A value of a type that the target does not hold is a *wrapper* around values that it does hold: an `iconcat` or
//! `vconcat` of halves, a `subvector` of a wider vector, or a `bitcast` of an integer. Wrappers never enter the
//! layout. The rules that use such a value look through its wrapper.

mod boundary;
mod labels;
mod lanes;
mod masks;
mod nans;
mod primitives;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntitySet, PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{ConstantData, DataFlowGraph, Endianness, Function, RelSourceLoc, Signature};
use cranelift_codegen::packed_option::PackedOption;
use eyot_ir::terms::*;
use eyot_ir::working::{self, for_each_operand, instructions, operation_name, resized};
use eyot_ir::{Error, ErrorKind, Policy, Result};
use rustc_hash::FxHashMap;

pub(crate) use self::boundary::Signatures;
use self::lanes::{LaneLists, Lanes};
use crate::check::{MAX_INSTRUCTIONS, grows_too_large};
use crate::decide::{Decider, Query};
use crate::nans::{NanRole, Repairs};
use crate::steps::Step;

eyot_ir::include_rules!(mod rules = "rewrites.rs");

/// Rewrites nest deeper than this only if a target's rules form a cycle.
const MAX_DEPTH: usize = 64;

/// The limit on instructions built. Most are folded or rewritten at once, so it is well above `MAX_INSTRUCTIONS`.
const MAX_BUILT: usize = 8 * MAX_INSTRUCTIONS;

/// The values that replace the results of a rewritten instruction.
type Results = [Option<Value>; 2];

#[derive(Clone, Copy)]
pub(crate) enum Pass<'a> {
    /// Recognises idioms.
    Raise { canonical_nans: bool },
    /// Follows each arithmetic instruction with a test for NaN.
    CanonicalizeNans,
    /// Replaces each placeholder by its repair.
    SettleNans(&'a Repairs),
    /// Legalizes all but *views*: the `subvector`s, `vconcat`s and `bitcast`s between registers. Most views cancel each
    /// other, which they could no longer do once rewritten.
    Legalize,
    /// Legalizes the views that are left.
    Finish,
    /// Like `Finish`, and also rejoins the parameters and results that this policy split into pieces.
    Reassemble(&'a dyn Policy),
}

pub(crate) struct Rewriter<'a> {
    func: &'a mut Function,
    target: Decider<'a>,
    pass: Pass<'a>,
    steps: Option<&'a mut Vec<Step>>,
    /// If set, the pass visits only these instructions and those with a replaced operand.
    chosen: Option<EntitySet<Inst>>,
    /// The block that instructions are appended to.
    block: Block,
    /// The next new block is inserted after this one.
    last_block: Block,
    location: RelSourceLoc,
    replacements: SecondaryMap<Value, PackedOption<Value>>,
    depth: usize,
    /// One slot for each recursion depth, since a rewrite's scratch memory stays live across the rewrites nested in it.
    scratch_slots: FxHashMap<usize, StackSlot>,
    masks: FxHashMap<ConstantData, Immediate>,
    lock: Option<GlobalValue>,
    lane_lists: LaneLists,
    /// The signatures of callees, before this pass changed them.
    declared: PrimaryMap<SigRef, Signature>,
    left_views: bool,
    error: Option<Error>,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        func: &'a mut Function,
        policy: &'a dyn Policy,
        pass: Pass<'a>,
        steps: Option<&'a mut Vec<Step>>,
    ) -> Self {
        let entry = func.layout.entry_block().expect("`check` refuses a function without blocks");
        Self {
            target: Decider::new(policy),
            pass,
            steps: steps.filter(|_| matches!(pass, Pass::Legalize | Pass::Finish)),
            chosen: None,
            block: entry,
            last_block: entry,
            location: RelSourceLoc::default(),
            replacements: SecondaryMap::new(),
            depth: 0,
            scratch_slots: FxHashMap::default(),
            masks: FxHashMap::default(),
            lock: None,
            lane_lists: LaneLists::default(),
            declared: PrimaryMap::new(),
            left_views: false,
            error: None,
            func,
        }
    }

    /// Restricts the pass to `chosen` and to the instructions with a replaced operand. The function must have no
    /// aliases. For legalization, the target must also hold all the function's types in registers.
    pub fn only(mut self, chosen: &[Inst]) -> Self {
        self.chosen
            .insert(EntitySet::with_capacity(self.func.dfg.num_insts()))
            .extend(chosen.iter().copied());
        self
    }

    /// Runs the pass, and returns whether any illegal views remain.
    pub fn run(mut self, domtree: &DominatorTree) -> Result<bool> {
        for block in
            self.func.layout.blocks().filter(|&block| !domtree.is_reachable(block)).collect::<Vec<_>>()
        {
            self.func.layout.remove_block_and_insts(block);
        }
        if self.chosen.is_none() {
            eyot_ir::labels::resolve_all_aliases(&mut self.func.dfg);
        }
        match self.pass {
            Pass::Raise { .. } => self.lane_lists = LaneLists::of(self.func),
            Pass::Legalize if self.chosen.is_none() => self.flatten_signatures(),
            _ => {}
        }
        let mut insts = Vec::new();
        let mut moved_terminators = FxHashMap::default();
        // Reverse postorder visits a definition before its uses.
        for &block in domtree.cfg_rpo() {
            let mut next = self.func.layout.first_inst(block);
            while let Some(inst) = next.filter(|&inst| self.stays(inst)) {
                next = self.func.layout.next_inst(inst);
            }
            if next.is_none() {
                continue;
            }
            insts.extend(std::iter::successors(next, |&inst| self.func.layout.next_inst(inst)));
            insts.iter().for_each(|&inst| self.func.layout.remove_inst(inst));
            (self.block, self.last_block, self.location) = (block, block, RelSourceLoc::default());
            self.rewrite_params(block);
            for inst in insts.drain(..) {
                if self.stays(inst) {
                    self.func.layout.append_inst(inst, self.block)
                } else {
                    self.visit(inst)
                }
                if let Some(error) = self.error {
                    return Err(error);
                }
            }
            if self.block != block {
                moved_terminators.insert(block, self.block);
            }
        }
        self.follow_try_calls(&moved_terminators);
        self.move_labels();
        Ok(self.left_views)
    }

    fn stays(&self, inst: Inst) -> bool {
        let mut stays = self.chosen.as_ref().is_some_and(|chosen| !chosen.contains(inst));
        if stays {
            for_each_operand(self.dfg(), inst, |value| stays &= self.replacements[value].is_none());
        }
        stays
    }

    /// `get_exception_handler_address` names the block that a `try_call` terminates, which a rewrite may have changed.
    fn follow_try_calls(&mut self, moved: &FxHashMap<Block, Block>) {
        if moved.is_empty() || self.func.dfg.exception_tables.is_empty() {
            return;
        }
        for inst in instructions(self.func).collect::<Vec<_>>() {
            if let InstructionData::ExceptionHandlerAddress { block, .. } = &mut self.func.dfg.insts[inst] {
                *block = moved.get(block).copied().unwrap_or(*block);
            }
        }
    }

    /// Handles an instruction that was there before the pass.
    fn visit(&mut self, inst: Inst) {
        self.location = self.func.srclocs[inst];
        let replacements = &self.replacements;
        self.func.dfg.map_inst_values(inst, |value| replacements[value].expand().unwrap_or(value));
        let opcode = self.dfg().insts[inst].opcode();
        let result = self.only_result(inst);
        match self.pass {
            Pass::Raise { .. } => match result.and_then(|value| rules::constructor_raise(self, value)) {
                Some(value) => self.replace(inst, [Some(value), None]),
                None => self.place(inst),
            },
            Pass::CanonicalizeNans => {
                self.place(inst);
                if let Some(value) = result.and_then(|value| rules::constructor_canonicalize_nan(self, value))
                {
                    self.replace(inst, [Some(value), None]);
                }
            }
            Pass::SettleNans(repairs) => match repairs.get(&inst) {
                Some((value, repair)) => self.repair(inst, *value, repair),
                None => self.place(inst),
            },
            _ if self.target.is_needless(opcode) => {}
            _ if opcode.is_call() || opcode.is_terminator() => self.cross_boundary(inst),
            _ => self.emit(inst),
        }
    }

    /// Appends `inst`, or its rewritten form, to the current block.
    fn emit(&mut self, inst: Inst) {
        if self.error.is_some() || self.is_wrapper(inst) {
            return;
        }
        let Some(query) = Query::of(self.dfg(), inst) else { return self.place_unasked(inst) };
        if self.func.dfg.num_insts() > MAX_BUILT {
            return self.error = Some(grows_too_large());
        }
        if self.depth == MAX_DEPTH {
            return self.fail(ErrorKind::Internal, "the target's rules go round in a circle at", inst, query);
        }
        self.depth += 1;
        let folded = self.only_result(inst).and_then(|value| rules::constructor_fold(self, value));
        match folded {
            Some(value) => self.replace(inst, [Some(value), None]),
            None if self.is_legalizing() => self.legalize(inst, query),
            None => self.place(inst),
        }
        self.depth -= 1;
    }

    fn is_legalizing(&self) -> bool {
        !matches!(self.pass, Pass::Raise { .. } | Pass::CanonicalizeNans | Pass::SettleNans(_))
    }

    fn legalize(&mut self, inst: Inst, query: Query) {
        let action = self
            .target
            .decide(self.dfg(), inst, query)
            .unwrap_or_else(|| rules::constructor_default_action(self, &query.opcode, query.ty, query.from));
        if action != Action::Legal && matches!(self.pass, Pass::Legalize) && self.is_view(query) {
            self.left_views = true;
            return self.place(inst);
        }
        let step = self.record(inst, query, action);
        if action == Action::Legal {
            return self.place_legal(inst, query);
        }
        // If the action does not apply to the operation, fall back to a more general one.
        for action in [action, Action::Expand, Action::Scalarize] {
            let results = match self.only_result(inst) {
                Some(value) => {
                    rules::constructor_rewrite(self, &action, value).map(|value| [Some(value), None])
                }
                None => rules::constructor_rewrite_inst(self, &action, inst),
            };
            if let Some(results) = results {
                if let (Some(steps), Some(step)) = (&mut self.steps, step) {
                    steps[step].action = action;
                }
                return self.replace(inst, results);
            }
        }
        self.fail(ErrorKind::Unsupported, "the target has no way to compute", inst, query);
    }

    /// Records a decision for `eyot explain`, and returns its index if it was recorded.
    fn record(&mut self, inst: Inst, query: Query, action: Action) -> Option<usize> {
        let is_repeat = matches!(self.pass, Pass::Finish) && self.depth == 1 && action == Action::Legal;
        let steps = self.steps.as_mut().filter(|_| !is_repeat)?;
        let operation = operation_name(&self.func.dfg, inst).to_string();
        steps.push(Step { depth: self.depth - 1, operation, ty: query.ty, from: query.from, action });
        Some(steps.len() - 1)
    }

    fn fail(&mut self, kind: ErrorKind, problem: &str, inst: Inst, Query { ty, from, .. }: Query) {
        let operand = if from == ty { String::new() } else { format!(" of {from}") };
        let message = format!("{problem} `{}.{ty}`{operand}", operation_name(self.dfg(), inst));
        self.error.get_or_insert(Error::new(kind, message));
    }

    fn is_wrapper(&self, inst: Inst) -> bool {
        let dfg = self.dfg();
        let Some(ty) =
            self.only_result(inst).filter(|_| self.is_legalizing()).map(|value| dfg.value_type(value))
        else {
            return false;
        };
        match (self.target.holding(ty), dfg.insts[inst]) {
            (Holding::Split, InstructionData::Binary { opcode: Opcode::Iconcat, .. }) => true,
            (
                Holding::Widen { bits },
                InstructionData::BinaryImm8 { opcode: Opcode::ExtractVector, arg, imm: 0 },
            ) => dfg.value_type(arg) == resized(ty, bits),
            (Holding::Bits, InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, flags }) => {
                dfg.value_type(arg) == ty.as_int()
                    && dfg.mem_flags[flags].explicit_endianness() != Some(Endianness::Big)
            }
            _ => false,
        }
    }

    fn is_view(&self, query: Query) -> bool {
        query.is_view() && self.target.holds(query.ty) && self.target.holds(query.from)
    }

    fn place(&mut self, inst: Inst) {
        self.func.layout.append_inst(inst, self.block);
        if !self.location.is_default() {
            self.func.srclocs[inst] = self.location;
        }
    }

    /// Places an instruction that has no legality query. CLIF allows some addresses to be `i32` or `i64` on any target,
    /// so this converts them to or from the pointer type where needed.
    fn place_unasked(&mut self, inst: Inst) {
        if !self.is_legalizing() {
            return self.place(inst);
        }
        if let Some(arg) = self.target.misfit_address(self.dfg(), inst) {
            self.func.dfg.inst_args_mut(inst)[0] = match self.dfg().value_type(arg) {
                I64 => rules::constructor_low(self, arg),
                _ => self.build(I64, InstructionData::Unary { opcode: Opcode::Uextend, arg }),
            };
        }
        if self.target.holds_address_of(self.dfg(), inst) {
            return self.place(inst);
        }
        let arg = self.build(self.target.machine.pointer, self.dfg().insts[inst]);
        let wide = self.build(I64, InstructionData::Unary { opcode: Opcode::Uextend, arg });
        self.replace(inst, [Some(wide), None]);
    }

    /// An atomic access can be legal at a type that is split. It then keeps its wrappers, for instruction
    /// selection to match.
    fn place_legal(&mut self, inst: Inst, query: Query) {
        if self.target.holds(query.ty) {
            return self.place(inst);
        }
        for index in 0..self.dfg().inst_args(inst).len() {
            let arg = self.dfg().inst_args(inst)[index];
            if self.dfg().value_type(arg) == query.ty {
                let wrapper = self.dfg().insts[self.dfg().value_def(arg).unwrap_inst()];
                let copy = working::make_value(&mut self.func.dfg, wrapper, query.ty);
                self.place(self.dfg().value_def(copy).unwrap_inst());
                self.func.dfg.inst_args_mut(inst)[index] = copy;
            }
        }
        self.place(inst);
        if let Some(arg) = self.only_result(inst) {
            let split = self.func.dfg.make_inst(InstructionData::Unary { opcode: Opcode::Isplit, arg });
            self.func.dfg.make_inst_results(split, query.ty);
            self.place(split);
            let halves = self.dfg().inst_results(split);
            let value = self.build(
                query.ty,
                InstructionData::Binary { opcode: Opcode::Iconcat, args: [halves[0], halves[1]] },
            );
            self.replace(inst, [Some(value), None]);
        }
    }

    /// Builds and emits an instruction with one result.
    fn build(&mut self, ty: Type, data: InstructionData) -> Value {
        let value = working::make_value(&mut self.func.dfg, data, ty);
        self.emit(self.dfg().value_def(value).unwrap_inst());
        self.resolve(value)
    }

    /// Builds and emits an instruction with no result or with two.
    fn build_inst(&mut self, data: InstructionData) -> Inst {
        let dfg = &mut self.func.dfg;
        let ty = data.typevar_operand(&dfg.value_lists).map_or(INVALID, |operand| dfg.value_type(operand));
        let inst = dfg.make_inst(data);
        dfg.make_inst_results(inst, ty);
        self.emit(inst);
        inst
    }

    fn replace(&mut self, inst: Inst, results: Results) {
        for (&old, new) in self.func.dfg.inst_results(inst).iter().zip(results.into_iter().flatten()) {
            let dfg = &self.func.dfg;
            debug_assert!(
                self.error.is_some() || dfg.value_type(old) == dfg.value_type(new),
                "a rule for {:?} gave {} for {}",
                dfg.insts[inst],
                dfg.value_type(new),
                dfg.value_type(old),
            );
            self.replacements[old] = new.into();
        }
    }

    fn resolve(&self, value: Value) -> Value {
        self.replacements[value].expand().unwrap_or(value)
    }

    fn only_result(&self, inst: Inst) -> Option<Value> {
        match *self.dfg().inst_results(inst) {
            [value] => Some(value),
            _ => None,
        }
    }

    fn dfg(&self) -> &DataFlowGraph {
        &self.func.dfg
    }
}

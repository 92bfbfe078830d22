//! Runs the selection rules, first instruction first, so that each finds the registers of its operands.

mod branches;
mod calls;
mod shuffle;
mod terms;
mod waves;

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{DataFlowGraph, Function, SourceLoc};
use eyot_ir::terms::*;
use eyot_ir::working::operation_name;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::abi::StackArea;
use eyot_machine::gpu::{Spaces, is_real_call};
use eyot_machine::operand::Label;
use eyot_machine::order::{Order, Origin};
use eyot_machine::table::Role;
use eyot_machine::uses::Uses;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::terms::Making;
use self::terms::rules::{self, Context};
use crate::body::{Block, Body, Operand, Regs, Var, VarData};
use crate::class::{Class, register_count};
use crate::legality::Legality;
use crate::table::{Effect, Instruction, Row};
use crate::votes::Votes;

type Operands = SmallVec<[Operand; 5]>;

pub struct Selector<'a> {
    target: Legality,
    func: &'a Function,
    order: &'a Order,
    uses: &'a Uses,
    spaces: &'a Spaces,
    votes: &'a Votes,
    /// The registers of the votes: the block that the thread is bound for, and the lanes that run the present one.
    target_block: Regs,
    lanes: Regs,
    entry_mask: Option<Regs>,
    body: Body,
    held: SecondaryMap<Value, Regs>,
    literals: FxHashMap<VarData, Var>,
    sources: FxHashMap<(Making, Regs), Regs>,
    /// The results of this block's pure operations, for local value numbering.
    computed: FxHashMap<(*const Row, Type, Operands), Regs>,
    /// The trap codes in use. Each gets a block, with a label after those of the function and its votes.
    traps: IndexSet<TrapCode>,
    /// The block and the instruction being selected.
    label: Label,
    root: Inst,
    location: SourceLoc,
    error: Option<Error>,
}

impl<'a> Selector<'a> {
    pub fn run(
        target: Legality,
        func: &'a Function,
        order: &'a Order,
        uses: &'a Uses,
        spaces: &'a Spaces,
        votes: &'a Votes,
    ) -> Result<Body> {
        check_frame(func)?;
        let (held, literals, sources, computed, traps, label, location, error) = Default::default();
        let (mut body, root) = (Body::default(), Inst::new(0));
        let [target_block, lanes] = [(); 2].map(|()| body.registers(Class::B32, 1));
        let mut selector = Self {
            target,
            func,
            order,
            uses,
            spaces,
            votes,
            target_block,
            lanes,
            entry_mask: None,
            label,
            body,
            held,
            literals,
            sources,
            computed,
            traps,
            root,
            location,
            error,
        };
        for &param in func.layout.blocks().skip(1).flat_map(|block| func.dfg.block_params(block)) {
            let ty = func.dfg.value_type(param);
            selector.held[param] = selector.body.registers(Class::of(ty), register_count(ty));
        }

        let labels = (0..order.nodes.len() as u32).map(Label);
        let selected: Vec<Label> = labels.filter(|&label| selector.past_empty_edge(label) == label).collect();
        let is_cold = |label: Label| order[label].cold;
        let (mut layout, mut next) = (selected.clone(), vec![None; order.nodes.len()]);
        layout.sort_by_key(|&label| is_cold(label));
        layout.windows(2).for_each(|pair| next[pair[0].0 as usize] = Some(pair[1]));
        for label in selected {
            selector.block(label, None, |this| this.node(label, next[label.0 as usize]));
        }
        selector.body.blocks.sort_by_key(|block| is_cold(block.label));

        selector.location = SourceLoc::default();
        for vote in 0..votes.all.len() {
            selector.block(selector.label_of_vote(vote), None, |this| this.vote(vote));
        }
        for code in selector.traps.clone() {
            let (label, number) = (selector.label_of_trap(code), code.as_raw().get().into());
            selector.block(label, Some(code), |this| rules::constructor_stop(this, number));
        }
        selector.error.map_or(Ok(selector.body), Err)
    }

    fn dfg(&self) -> &'a DataFlowGraph {
        &self.func.dfg
    }

    fn block(&mut self, label: Label, trap: Option<TrapCode>, fill: impl FnOnce(&mut Self)) {
        let start = self.body.ops.len();
        // Use a new map, since clearing one takes time in proportion to the largest block so far.
        (self.computed, self.label) = (FxHashMap::default(), label);
        self.note_whole_warp();
        fill(self);
        self.body.blocks.push(Block { label, ops: start..self.body.ops.len(), trap });
    }

    /// `next` is the block that follows in the text.
    fn node(&mut self, label: Label, next: Option<Label>) {
        match self.order[label].origin {
            Origin::Edge { branch, destination } => {
                self.location = self.func.srcloc(branch);
                self.jump(destination, self.order.successors(label)[0], next);
            }
            Origin::Block(block) => {
                if label.0 == 0 {
                    self.receive_parameters(block);
                }
                for inst in self.func.layout.block_insts(block) {
                    (self.root, self.location) = (inst, self.func.srcloc(inst));
                    match self.dfg().insts[inst].opcode() {
                        opcode if opcode.is_branch() => self.branch(label, next),
                        _ if is_real_call(self.func, inst) => self.call(),
                        Opcode::Return => self.return_values(),
                        _ => self.instruction(),
                    }
                }
            }
        }
    }

    fn instruction(&mut self) {
        let selected = match *self.dfg().inst_results(self.root) {
            [result] => rules::constructor_lower(self, self.root).map(|regs| self.held[result] = regs),
            _ => rules::constructor_lower_effect(self, self.root),
        };
        if selected.is_none() {
            self.fail(format!("no rule selects `{}`", operation_name(self.dfg(), self.root)));
        }
    }

    /// Adds the first row of `instruction` that takes the type and the inputs, and returns its result.
    fn emit(&mut self, instruction: &'static Instruction, ty: Type, inputs: &[Operand]) -> [Regs; 1] {
        let Some(row) = instruction.rows_for(ty).find(|row| self.takes(row, ty, inputs)) else {
            self.error.get_or_insert(instruction.no_row(ty, inputs));
            return [self.body.registers(Class::of(ty), 1)];
        };
        let key = (row.encoding.effect == Effect::None).then(|| (std::ptr::from_ref(row), ty, inputs.into()));
        if let Some(&earlier) = key.as_ref().and_then(|key| self.computed.get(key)) {
            return [earlier];
        }
        let (mut operands, mut result) = (Operands::new(), Regs::default());
        for slot in row.slots {
            let operand = match (slot.role, slot.kind.registers(ty)) {
                (Role::In(input) | Role::InOut(input), _) => match inputs[input] {
                    Operand::Regs(regs) if !slot.kind.takes_literal(ty) => self.in_register(regs).into(),
                    other => other,
                },
                (_, registers) => {
                    let (class, count) = registers.expect("a result is in registers");
                    self.body.registers(class, count).into()
                }
            };
            if let (Role::Out | Role::InOut(_), Operand::Regs(regs)) = (slot.role, operand) {
                result = regs;
            }
            operands.push(operand);
        }
        self.body.add(row, ty, &operands, self.location);
        self.computed.extend(key.map(|key| (key, result)));
        [result]
    }

    fn takes(&self, row: &Row, ty: Type, inputs: &[Operand]) -> bool {
        let fits = |input: usize, (class, count): (Class, usize)| {
            let vars = inputs[input].vars();
            vars.len() == count && vars.iter().all(|&var| self.body.vars[var].class == class)
        };
        row.encoding.since <= self.target.version
            && row.slots.iter().all(|slot| match (slot.role, slot.kind.registers(ty)) {
                (Role::In(input) | Role::InOut(input), Some(registers)) => fits(input, registers),
                _ => true,
            })
    }

    fn in_register(&mut self, regs: Regs) -> Regs {
        match self.body.vars[regs[0]] {
            VarData { class, literal: Some(_) } => self.p_move(bits_type(class), regs),
            _ => regs,
        }
    }

    fn label_of_trap(&mut self, code: TrapCode) -> Label {
        let index = self.traps.insert_full(code).0;
        self.label_of_vote(self.votes.all.len() + index)
    }

    /// Makes the function fail to compile, because of a bug in the rules.
    fn fail(&mut self, message: String) {
        self.error.get_or_insert(Error::new(ErrorKind::Internal, message));
    }
}

/// The integer type that fills a register.
fn bits_type(class: Class) -> Type {
    eyot_ir::working::int_type(class.bits())
}

/// Checks the stack slots against the frame limit that all backends share.
fn check_frame(func: &Function) -> Result<()> {
    let mut area = StackArea::default();
    func.sized_stack_slots.iter().try_for_each(|(slot, data)| area.take_slot(slot, data, 16).map(drop))
}

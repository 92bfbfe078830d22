//! Runs the selection rules, last instruction first, so that what no selected instruction reads is never selected.

mod calls;
mod exceptions;
mod frame;
mod masks;
mod terms;

use std::collections::HashMap;
use std::ops::Range;

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{BlockArg, DataFlowGraph, Function};
use eyot_ir::terms::*;
use eyot_ir::working::operation_name;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::operand::Label;
use eyot_machine::order::{Order, Origin, block_arguments};
use eyot_machine::table::Role;
use eyot_machine::uses::Uses;
use wasm_encoder::ValType;

use self::frame::Frame;
use self::terms::rules;
use crate::abi::held_as;
use crate::body::{Action, Block, Body, Exit, Op, Operand, Var};
use crate::legality::Legality;
use crate::table::{Effect, Instruction, Kind};

/// What a user has asked of the target.
pub struct Options {
    pub legality: Legality,
    pub has_tail_call: bool,
    pub has_exceptions: bool,
    pub is_pic: bool,
}

pub struct Selector<'a> {
    options: &'a Options,
    func: &'a Function,
    order: &'a Order,
    uses: &'a mut Uses,
    /// Its blocks and operations are last to first until the end. A CLIF value is the variable of the same number.
    body: Body,
    aliases: SecondaryMap<Var, Option<Var>>,
    frame: Frame,
    /// For a narrow value that the ABI has extended, whether it is sign-extended.
    extensions: SecondaryMap<Value, Option<bool>>,
    /// The variables for the results and payloads that each `try_call` passes to its destinations.
    outcomes: HashMap<(Inst, BlockArg), Var>,
    /// A vector local that is never set, for lanes whose value is undefined.
    junk: Option<Var>,
    /// The instruction being selected.
    root: Inst,
    error: Option<Error>,
}

impl<'a> Selector<'a> {
    pub fn run(
        options: &'a Options,
        func: &'a Function,
        order: &'a Order,
        uses: &'a mut Uses,
    ) -> Result<Body> {
        calls::check_signatures(func, options.legality.width)?;
        uses.count(func, order);
        let mut body = Body { width: options.legality.width, ..Body::default() };
        for value in (0..func.dfg.num_values()).map(Value::new) {
            let is_valid = func.dfg.value_is_valid(value);
            body.types.push(if is_valid { held_as(func.dfg.value_type(value)) } else { ValType::I32 });
        }
        let frame = Frame::plan(func, &mut body)?;
        let (extensions, root) = (calls::extensions(func), Inst::new(0));
        let (aliases, outcomes, junk, error) = Default::default();
        let mut selector = Self {
            options,
            func,
            order,
            uses,
            body,
            aliases,
            frame,
            extensions,
            outcomes,
            junk,
            root,
            error,
        };
        for index in (0..order.nodes.len()).rev() {
            selector.block(index)?;
        }
        Ok(selector.finish())
    }

    fn dfg(&self) -> &'a DataFlowGraph {
        &self.func.dfg
    }

    fn block(&mut self, index: usize) -> Result<()> {
        let (start, mut exit, mut parameters) = (self.body.ops.len(), Exit::Jump, Vec::new());
        match self.order.nodes[index].origin {
            Origin::Edge { branch, destination } => self.select(branch, |this| this.jump(destination))?,
            Origin::Block(block) => {
                for inst in self.func.layout.block_insts(block).rev() {
                    if self.dfg().insts[inst].opcode().is_terminator() {
                        exit = self.select(inst, |this| this.terminator(index))?;
                    } else if self.uses.is_needed(inst) {
                        self.select(inst, Self::instruction)?;
                    }
                    self.uses.release(self.dfg(), inst);
                }
                parameters.extend(self.dfg().block_params(block).iter().map(|&value| var_of(value)));
            }
        }
        if index == 0 {
            self.select(self.root, Self::enter)?;
            parameters.splice(..0, self.frame.return_area);
            self.body.arity = parameters.len();
            parameters.extend(self.junk);
        }
        let parameters = self.defined(parameters);
        self.body.blocks.push(Block { parameters, ops: start..self.body.ops.len(), exit });
        Ok(())
    }

    fn select<T>(&mut self, root: Inst, work: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let start = self.body.ops.len();
        self.root = root;
        let result = work(self);
        self.body.ops[start..].reverse();
        self.error.take().map_or(Ok(result), Err)
    }

    fn instruction(&mut self) {
        let (dfg, inst) = (self.dfg(), self.root);
        let opcode = dfg.insts[inst].opcode();
        let selected = match dfg.inst_results(inst) {
            _ if opcode.is_call() => return self.call(),
            &[result] => rules::constructor_lower(self, inst).map(|var| self.alias(var_of(result), var)),
            _ => rules::constructor_lower_effect(self, inst),
        };
        if matches!(opcode, Opcode::GetReturnAddress | Opcode::GetExceptionHandlerAddress) {
            self.fail(ErrorKind::Unsupported, format!("Wasm cannot express `{opcode}`"));
        } else if selected.is_none() {
            self.fail(ErrorKind::Internal, format!("no rule selects `{}`", operation_name(dfg, inst)));
        }
    }

    fn terminator(&mut self, block: usize) -> Exit {
        match self.dfg().insts[self.root] {
            InstructionData::Jump { destination, .. } => self.jump(destination),
            InstructionData::Brif { arg, .. } => {
                // The branch is to whichever destination is less likely to come next.
                let place = |&label: &Label| match self.order[label].origin {
                    Origin::Edge { .. } => self.order.successors(label)[0].0,
                    Origin::Block(_) => label.0,
                };
                let distance = |label| place(label).wrapping_sub(block as u32 + 1);
                let destinations = self.order.destinations(Label(block as u32));
                let taken = usize::from(distance(&destinations[0]) < distance(&destinations[1]));
                let condition = rules::constructor_is(self, taken == 0, arg);
                self.leave_on_stack([condition]);
                return Exit::Branch(taken);
            }
            InstructionData::BranchTable { arg, .. } => {
                let index = rules::constructor_operand(self, arg);
                self.leave_on_stack([index]);
                return Exit::Table;
            }
            data if data.opcode() == Opcode::Return => {
                self.return_values();
                return Exit::Return;
            }
            data if data.exception_table().is_some() => self.call(),
            _ => {
                self.instruction();
                return Exit::Gone;
            }
        }
        Exit::Jump
    }

    fn jump(&mut self, destination: BlockCall) {
        let dfg = self.dfg();
        let pairs = || block_arguments(dfg, destination);
        let arguments = pairs().map(|(argument, parameter)| match argument {
            BlockArg::Value(value) => rules::constructor_operand(self, value).into(),
            _ => {
                let fresh = || self.body.types.push(held_as(dfg.value_type(parameter)));
                Operand::Var(*self.outcomes.entry((self.root, argument)).or_insert_with(fresh))
            }
        });
        let arguments: Vec<Operand> = arguments.collect();
        self.add(Action::Move, Effect::Barrier, arguments, pairs().map(|(_, parameter)| var_of(parameter)));
    }

    fn leave_on_stack(&mut self, vars: impl IntoIterator<Item = Var>) {
        self.add(Action::Boundary, Effect::Barrier, vars.into_iter().map(Operand::Var), []);
    }

    /// Adds the row of `instruction` for `ty`, and returns its result if it has one.
    fn emit(&mut self, instruction: &'static Instruction, ty: Type, operands: &[Operand]) -> [Var; 1] {
        let Some(row) = instruction.rows_for(ty).next() else {
            self.fail(ErrorKind::Internal, format!("no form of `{}` takes {ty}", instruction.name));
            return [self.frame.base];
        };
        let result = row.slots.iter().find_map(|slot| match slot.kind {
            Kind::Stack(type_of) if slot.role == Role::Out => Some(self.body.types.push(type_of(ty))),
            _ => None,
        });
        let trap = if let Some(Operand::Address(address)) = operands.first() { address.trap } else { None };
        let effect = row.encoding.effect.max(if trap.is_some() { Effect::Traps } else { Effect::Pure });
        // An engine reports every failed access as out of bounds, so any other trap code is put in a global around it.
        let unusual = trap.filter(|&code| code != TrapCode::HEAP_OUT_OF_BOUNDS);
        if let Some(code) = unusual {
            rules::constructor_announce(self, code.as_raw().get().into());
        }
        self.add(Action::Instruction(row), effect, operands.iter().copied(), result);
        if unusual.is_some() {
            rules::constructor_announce(self, 0);
        }
        [result.unwrap_or(self.frame.base)]
    }

    fn add(
        &mut self,
        action: Action,
        effect: Effect,
        operands: impl IntoIterator<Item = Operand>,
        results: impl IntoIterator<Item = Var>,
    ) {
        let start = self.body.operands.len();
        self.body.operands.extend(operands);
        let (operands, results) = (start..self.body.operands.len(), self.defined(results));
        let location = self.func.srcloc(self.root);
        self.body.ops.push(Op { action, effect, operands, results, location });
    }

    fn defined(&mut self, vars: impl IntoIterator<Item = Var>) -> Range<usize> {
        let start = self.body.defined.len();
        self.body.defined.extend(vars);
        start..self.body.defined.len()
    }

    fn alias(&mut self, name: Var, var: Var) {
        self.aliases[name] = Some(var);
    }

    /// Makes the function fail to compile.
    fn fail(&mut self, kind: ErrorKind, message: impl Into<String>) {
        let error = Error::new(kind, message);
        self.error.get_or_insert(if kind == ErrorKind::Internal { error } else { error.at(self.root) });
    }

    fn finish(self) -> Body {
        let Self { mut body, mut aliases, .. } = self;
        for var in body.operands.iter_mut().filter_map(Operand::var_mut) {
            // Path halving keeps a long chain of casts from taking quadratic time.
            while let Some(next) = aliases[*var] {
                let further = aliases[next].unwrap_or(next);
                aliases[std::mem::replace(var, further)] = Some(further);
            }
        }
        body.ops.reverse();
        body.blocks.reverse();
        for Block { ops, .. } in &mut body.blocks {
            *ops = body.ops.len() - ops.end..body.ops.len() - ops.start;
        }
        body
    }
}

fn var_of(value: Value) -> Var {
    Var::new(value.index())
}

//! Stackification: orders each block's operations so that values stay on the operand stack, and drops dead ones.
//!
//! A block is scheduled from its end. An operand's definition sinks to its first use, unless an effect is in the way.

use std::ops::Range;

use cranelift_codegen::entity::SecondaryMap;

use crate::body::{Action, Body, Var};
use crate::table::Effect;

#[derive(Clone, Copy)]
pub enum Token {
    /// The operation with this index.
    Op(usize),
    Get(Var),
    Set(Var),
    Tee(Var),
    Drop,
    /// Pushes an argument for the next block, and pops it into its parameter. Both vanish if the two share a local.
    Send(Var, Var),
    Receive(Var, Var),
    /// Pops an argument that had no local into its parameter.
    Pass(Var),
}

pub struct Tokens {
    all: Vec<Token>,
    blocks: Vec<Range<usize>>,
}

impl Tokens {
    pub fn of(&self, block: usize) -> &[Token] {
        &self.all[self.blocks[block].clone()]
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    /// The uses by operations that have not been placed yet, which all come earlier.
    uses: u32,
    needs_local: bool,
    /// The operation whose only result it is.
    definition: Option<u32>,
}

struct Scheduler<'a> {
    body: &'a Body,
    vars: SecondaryMap<Var, State>,
    is_placed: Vec<bool>,
    /// The first operation of the block.
    start: usize,
    /// For each level of effect, the block's operations with at least that level. Placed ones are removed lazily.
    effects: [Vec<usize>; 5],
    /// The operands still to be pushed, of which the last comes first. Tokens are in reverse too.
    pending: Vec<Var>,
    tokens: Vec<Token>,
}

pub fn schedule(body: &Body) -> Tokens {
    let mut vars = SecondaryMap::<Var, State>::with_capacity(body.types.len());
    for (op, index) in body.ops.iter().zip(0..) {
        body.inputs(op).for_each(|var| vars[var].uses += 1);
        if let (Action::Instruction(_), &[result]) = (op.action, body.results(op)) {
            vars[result].definition = Some(index);
        }
    }
    let (is_placed, (effects, pending, tokens)) = (vec![false; body.ops.len()], Default::default());
    let mut scheduler = Scheduler { body, vars, is_placed, start: 0, effects, pending, tokens };
    let spans: Vec<_> = body.blocks.iter().rev().map(|block| scheduler.block(block.ops.clone())).collect();
    let mut all = scheduler.tokens;
    all.reverse();
    let blocks = spans.iter().rev().map(|span| all.len() - span.end..all.len() - span.start).collect();
    Tokens { all, blocks }
}

impl Scheduler<'_> {
    fn block(&mut self, ops: Range<usize>) -> Range<usize> {
        let first = self.tokens.len();
        self.start = ops.start;
        self.effects.iter_mut().for_each(Vec::clear);
        for index in ops.clone() {
            let levels = &mut self.effects[..=self.body.ops[index].effect as usize];
            levels.iter_mut().skip(1).for_each(|level| level.push(index));
        }
        for index in ops.rev() {
            if !std::mem::replace(&mut self.is_placed[index], true) {
                self.root(index);
                self.push_operands();
            }
        }
        first..self.tokens.len()
    }

    /// Places an operation whose results no other takes from the stack.
    fn root(&mut self, index: usize) {
        let (body, op) = (self.body, &self.body.ops[index]);
        if let Action::Move = op.action {
            return self.pass_arguments(index);
        }
        if op.effect <= Effect::Reads && body.results(op).iter().all(|&var| !self.vars[var].needs_local) {
            return body.inputs(op).for_each(|var| self.vars[var].uses -= 1);
        }
        let keep = |&var: &Var| if self.vars[var].needs_local { Token::Set(var) } else { Token::Drop };
        self.tokens.extend(body.results(op).iter().map(keep));
        self.tokens.push(Token::Op(index));
        self.pending.extend(body.inputs(op));
    }

    fn push_operands(&mut self) {
        while let Some(var) = self.pending.pop() {
            self.vars[var].uses -= 1;
            let State { uses, needs_local, .. } = self.vars[var];
            match self.movable_definition(var).filter(|_| uses == 0) {
                Some(index) => {
                    self.is_placed[index] = true;
                    self.tokens.extend(needs_local.then_some(Token::Tee(var)));
                    self.tokens.push(Token::Op(index));
                    self.pending.extend(self.body.inputs(&self.body.ops[index]));
                }
                None => {
                    self.vars[var].needs_local = true;
                    self.tokens.push(Token::Get(var));
                }
            }
        }
    }

    /// The stack makes the moves parallel: every argument is pushed before any parameter is set.
    fn pass_arguments(&mut self, index: usize) {
        let (body, op) = (self.body, &self.body.ops[index]);
        let (mut computed, mut copied) = (Vec::new(), Vec::new());
        for (argument, &parameter) in body.inputs(op).zip(body.results(op)) {
            let (from, to) = (self.vars[argument], self.vars[parameter]);
            if to.uses == 0 && !to.needs_local {
                self.vars[argument].uses -= 1;
                continue;
            }
            self.vars[parameter].needs_local = true;
            if from.uses == 1 && !from.needs_local && self.movable_definition(argument).is_some() {
                computed.push((argument, parameter));
            } else {
                self.vars[argument] = State { uses: from.uses - 1, needs_local: true, ..from };
                copied.push((argument, parameter));
            }
        }
        self.tokens.extend(computed.iter().map(|&(_, to)| Token::Pass(to)));
        self.tokens.extend(copied.iter().map(|&(from, to)| Token::Receive(from, to)));
        self.tokens.extend(copied.iter().rev().map(|&(from, to)| Token::Send(from, to)));
        self.pending.extend(computed.iter().map(|&(from, _)| from));
    }

    /// The operation that defines `var`, if it can move past all the others that have not been placed.
    fn movable_definition(&mut self, var: Var) -> Option<usize> {
        let index = self.vars[var].definition? as usize;
        let obstacle = match self.body.ops[index].effect {
            Effect::Pure => Effect::Barrier,
            Effect::Reads => Effect::Writes,
            Effect::Traps => Effect::Traps,
            Effect::Writes | Effect::Barrier => Effect::Reads,
        };
        let obstacles = &mut self.effects[obstacle as usize];
        while obstacles.pop_if(|last| self.is_placed[*last]).is_some() {}
        (index >= self.start && obstacles.last().is_none_or(|&last| last <= index)).then_some(index)
    }
}

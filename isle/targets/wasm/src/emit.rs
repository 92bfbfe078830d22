//! Lays a function's blocks out as nested scopes, and writes them.

use cranelift_codegen::ir::{Function, SourceLoc};
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::code::Code;
use eyot_machine::operand::Label;
use eyot_machine::order::{Order, Origin};
use eyot_structure::{Added, Graph, Node, Step, Structure};
use smallvec::SmallVec;

use crate::body::{Action, Body, Exit, Operand};
use crate::locals::Locals;
use crate::stack::{Token, Tokens};
use crate::table::*;
use crate::writer::Writer;

/// The engines' limits on one function.
const MOST_LOCALS: u32 = 50_000;
const MOST_BYTES: usize = 7_654_321;

struct Emitter<'a> {
    body: &'a Body,
    tokens: &'a Tokens,
    locals: &'a Locals,
    structure: &'a Structure,
    writer: Writer<'a>,
    /// For each node, the nesting depth of the latest `block` or `loop` whose label leads to it.
    depths: Vec<u32>,
    /// The local that selects a dispatch node's successor, for irreducible control flow.
    selector: u32,
}

pub fn emit(
    func: &Function,
    body: &Body,
    order: &Order,
    tokens: &Tokens,
    locals: &Locals,
    listing: bool,
) -> Result<Code> {
    let needs_scope = |block: Node, index: usize| match body.blocks[block].exit {
        Exit::Jump => index + 1 < order.destinations(Label(block as u32)).len(),
        exit => exit == Exit::Table,
    };
    let structure = &Structure::of(without_empty_blocks(body, order, tokens, locals), needs_scope);
    let mut declared = locals.declared;
    let selector = locals.parameters + declared.iter().map(|group| group.0).sum::<u32>();
    declared[4].0 += u32::from(!structure.added.is_empty());
    if selector >= MOST_LOCALS {
        return Err(past_limit(format!("needs {selector} locals, and Wasm's limit is {MOST_LOCALS}")));
    }

    let writer = Writer::new(func, body, &declared, listing);
    let depths = vec![0; structure.graph.node_count()];
    let mut emitter = Emitter { body, tokens, locals, structure, writer, depths, selector };
    emitter.steps();
    let code = emitter.writer.finish();
    match code.bytes.len() {
        ..=MOST_BYTES => Ok(code),
        bytes => Err(past_limit(format!("takes {bytes} bytes, and Wasm's limit is {MOST_BYTES}"))),
    }
}

fn past_limit(problem: String) -> Error {
    Error::new(ErrorKind::Limit, format!("the function {problem}"))
}

fn vanishes(token: Token, locals: &Locals) -> bool {
    matches!(token, Token::Send(from, to) | Token::Receive(from, to) if locals.of(from) == locals.of(to))
}

/// The control-flow graph with empty blocks skipped. A backward jump is skipped only in an edge block, so that a loop
/// of empty blocks does not vanish.
fn without_empty_blocks(body: &Body, order: &Order, tokens: &Tokens, locals: &Locals) -> Graph {
    let destinations = |block| order.destinations(Label(block as u32)).iter().map(|label| label.0 as usize);
    let mut landing: Vec<Node> = (0..body.blocks.len()).collect();
    for block in (1..body.blocks.len()).rev() {
        let is_empty = tokens.of(block).iter().all(|&token| vanishes(token, locals));
        if let (Exit::Jump, true, Some(target)) =
            (body.blocks[block].exit, is_empty, destinations(block).next())
            && (target > block || matches!(order.nodes[block].origin, Origin::Edge { .. }))
        {
            landing[block] = landing[target];
        }
    }
    let mut graph = Graph::default();
    for block in 0..body.blocks.len() {
        graph.push(destinations(block).map(|target| landing[target]));
    }
    graph
}

impl Emitter<'_> {
    fn steps(&mut self) {
        let steps = &self.structure.steps;
        let node_of = |step: &Step| if let Step::Node(node) = *step { Some(node) } else { None };
        for (index, &step) in steps.iter().enumerate() {
            match step {
                Step::Block(node) | Step::Loop(node) => {
                    self.depths[node] = self.writer.depth();
                    self.put(if step == Step::Loop(node) { &W_LOOP } else { &W_BLOCK }, []);
                }
                Step::End => self.put(&W_END, []),
                Step::Node(node) => {
                    let next = steps[index + 1..].iter().find_map(node_of);
                    self.node(node, next, index + 1 == steps.len());
                }
            }
        }
        // Control never gets here, but validation does not know that.
        if steps.last() == Some(&Step::End) {
            self.put(&W_UNREACHABLE, [0]);
        }
    }

    fn node(&mut self, node: Node, next: Option<Node>, ends_function: bool) {
        let successors = self.structure.graph.successors(node);
        let exit = match node.checked_sub(self.body.blocks.len()).map(|index| self.structure.added[index]) {
            None => {
                self.tokens.of(node).iter().for_each(|&token| self.token(token, successors));
                self.body.blocks[node].exit
            }
            Some(Added::Choose(index)) => {
                self.put(&W_CONST, [index as u32]);
                self.put(&W_LOCAL_SET, [self.selector]);
                Exit::Jump
            }
            Some(Added::Dispatch) => {
                self.put(&W_LOCAL_GET, [self.selector]);
                return self.table(successors.iter());
            }
        };
        match exit {
            Exit::Jump => self.jump(successors[successors.len() - 1], next),
            Exit::Branch(taken) => self.branch(successors[taken], successors[1 - taken], next),
            Exit::Table => self.table(successors[1..].iter().chain(&successors[..1])),
            Exit::Return if !ends_function => self.put(&W_RETURN, []),
            Exit::Return | Exit::Gone => {}
        }
        self.writer.locate(SourceLoc::default());
    }

    fn token(&mut self, token: Token, successors: &[Node]) {
        let (instruction, var) = match token {
            _ if vanishes(token, self.locals) => return,
            Token::Get(var) | Token::Send(var, _) => (&W_LOCAL_GET, var),
            Token::Set(var) | Token::Pass(var) | Token::Receive(_, var) => (&W_LOCAL_SET, var),
            Token::Tee(var) => (&W_LOCAL_TEE, var),
            Token::Drop => return self.put(&W_DROP, []),
            Token::Op(index) => {
                let op = &self.body.ops[index];
                self.writer.locate(op.location);
                return match (op.action, &self.body.operands[op.operands.clone()]) {
                    (Action::Instruction(row), &[Operand::Destination(index), ..]) => {
                        self.writer.put(row, &[self.label(successors[index]).into()])
                    }
                    (Action::Instruction(row), operands) => self.writer.put(row, operands),
                    _ => {}
                };
            }
        };
        self.put(instruction, [self.locals.of(var)]);
    }

    fn jump(&mut self, target: Node, next: Option<Node>) {
        if next != Some(target) {
            self.put(&W_BR, [self.label(target)]);
        }
    }

    fn branch(&mut self, taken: Node, other: Node, next: Option<Node>) {
        if taken == other {
            self.put(&W_DROP, []);
            self.jump(other, next);
        } else if next == Some(taken) {
            self.put(&W_EQZ, []);
            self.put(&W_BR_IF, [self.label(other)]);
        } else {
            self.put(&W_BR_IF, [self.label(taken)]);
            self.jump(other, next);
        }
    }

    fn table<'a>(&mut self, targets: impl Iterator<Item = &'a Node>) {
        let labels: Vec<u32> = targets.map(|&target| self.label(target)).collect();
        self.put(&W_BR_TABLE, labels);
    }

    fn label(&self, target: Node) -> u32 {
        self.writer.depth() - 1 - self.depths[target]
    }

    /// An instruction's first row is the one for `i32`, if it takes a type.
    fn put(&mut self, instruction: &'static Instruction, numbers: impl IntoIterator<Item = u32>) {
        let operands: SmallVec<[Operand; 1]> = numbers.into_iter().map(Operand::from).collect();
        self.writer.put(&instruction.rows[0], &operands);
    }
}

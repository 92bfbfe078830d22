//! Executes a function symbolically, along all its paths at once.
//!
//! Blocks run in reverse postorder, each under the condition that control reaches it, so the two sides of a branch have
//! merged before the code after them runs. A loop is unrolled.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, BlockCall, Endianness, Function, Inst, InstructionData, Opcode, Value};
use eyot_generator::forms::stored_type;

use crate::memory::{Memory, Object};
use crate::semantics::{Effects, Lanes, Nans, Semantics, Traps, integer, to_bytes, to_lanes};
use crate::term::Term;

/// How often a block may run. Long division runs its loop once for each bit.
const MOST_RUNS: usize = 256;
/// How often a block may run under a new condition. That a loop needs no more is one of the things to prove.
const MOST_PATHS: usize = 6;

/// The state in which a function is called.
#[derive(Clone)]
pub struct Start<'t> {
    pub buffer: Object<'t>,
    /// The function's one argument, an address in the buffer.
    pub argument: Term<'t>,
    pub byte_order: Endianness,
}

/// The state in which a function has returned or trapped.
pub struct End<'t> {
    pub buffer: Object<'t>,
    pub effects: Effects<'t>,
}

pub fn execute<'t>(function: &Function, start: &Start<'t>, nans: Nans, traps: Traps) -> Result<End<'t>> {
    let (terms, pointer_bits) = (start.argument.terms(), start.argument.width());
    let object = |bytes| Object::new(terms, pointer_bits, bytes);
    let slots =
        function.sized_stack_slots.values().map(|slot| (0..slot.size).map(|_| terms.variable(8)).collect());
    let lock = object(vec![terms.constant(8, 0); 4]);
    let objects = [start.buffer.clone(), lock].into_iter().chain(slots.map(object)).collect();
    let tree = DominatorTree::with_function(function, &ControlFlowGraph::with_function(function));
    let mut execution = Execution {
        function,
        byte_order: start.byte_order,
        semantics: Semantics { terms, nans, effects: Effects::new(terms, traps) },
        memory: Memory { objects },
        values: SecondaryMap::new(),
        order: tree.cfg_rpo().copied().zip(0..).collect(),
        waiting: BTreeMap::new(),
        paths: SecondaryMap::new(),
        has_returned: terms.truth(false),
    };
    let entry = function.layout.entry_block().context("the function has no blocks")?;
    execution
        .run(entry, vec![Edge { condition: terms.truth(true), arguments: vec![vec![start.argument]] }])?;
    while let Some(((_, block), edges)) = execution.waiting.pop_first() {
        execution.run(block, edges)?;
    }
    let Execution { memory: Memory { mut objects }, semantics: Semantics { mut effects, .. }, .. } =
        execution;
    effects.path = terms.truth(true);
    effects.fault_if(!terms.concat(objects[LOCK].bytes.clone()).is_zero(), "a return with the lock taken");
    Ok(End { buffer: objects.swap_remove(BUFFER), effects })
}

/// The indices of the objects in memory.
const BUFFER: usize = 0;
const LOCK: usize = 1;
const FIRST_SLOT: usize = 2;

struct Edge<'t> {
    condition: Term<'t>,
    arguments: Vec<Lanes<'t>>,
}

struct Execution<'t, 'a> {
    function: &'a Function,
    byte_order: Endianness,
    semantics: Semantics<'t, 'a>,
    memory: Memory<'t>,
    values: SecondaryMap<Value, Lanes<'t>>,
    /// Each block's place in reverse postorder.
    order: SecondaryMap<Block, usize>,
    /// The edges into the blocks that have yet to run.
    waiting: BTreeMap<(usize, Block), Vec<Edge<'t>>>,
    /// The condition of each run of each block so far.
    paths: SecondaryMap<Block, Vec<Term<'t>>>,
    has_returned: Term<'t>,
}

impl<'t> Execution<'t, '_> {
    fn run(&mut self, block: Block, mut edges: Vec<Edge<'t>>) -> Result<()> {
        let (function, terms) = (self.function, self.semantics.terms);
        // If nothing else waits, every path that goes on has come here. Saying so keeps the lanes' formulas apart.
        let path = if self.waiting.is_empty() {
            !self.has_returned
        } else {
            terms.any(edges.iter().map(|edge| edge.condition))
        };
        self.semantics.effects.path = path;
        let paths = &mut self.paths[block];
        paths.push(path);
        if paths.len() > MOST_RUNS || paths.chunk_by(PartialEq::eq).count() > MOST_PATHS {
            self.semantics.effects.fault_if(terms.truth(true), "a loop that does not end");
            return Ok(());
        }
        let last = edges.pop().expect("a waiting block has an edge");
        for (index, &parameter) in function.dfg.block_params(block).iter().enumerate() {
            let merge =
                |other: Lanes<'t>, edge: &Edge<'t>| select(edge.condition, &edge.arguments[index], &other);
            self.define(block, parameter, edges.iter().rfold(last.arguments[index].clone(), merge));
        }
        for inst in function.layout.block_insts(block) {
            let results =
                self.step(inst).with_context(|| format!("at `{}`", function.dfg.display_inst(inst)))?;
            for (&value, lanes) in function.dfg.inst_results(inst).iter().zip(results) {
                self.define(block, value, lanes);
            }
        }
        Ok(())
    }

    /// A path that has left a loop keeps the values of its last iteration.
    fn define(&mut self, block: Block, value: Value, lanes: Lanes<'t>) {
        let path = self.semantics.effects.path;
        let is_for_all = self.paths[block].iter().all(|&earlier| earlier == path);
        self.values[value] = if is_for_all { lanes } else { select(path, &lanes, &self.values[value]) };
    }

    fn get(&self, value: Value) -> &[Term<'t>] {
        &self.values[self.function.dfg.resolve_aliases(value)]
    }

    fn branch(&mut self, call: BlockCall, condition: Term<'t>) {
        let condition = self.semantics.effects.path & condition;
        if condition.value() != Some(0) {
            let pool = &self.function.dfg.value_lists;
            let arguments = call.args(pool).filter_map(|argument| argument.as_value());
            let edge =
                Edge { condition, arguments: arguments.map(|value| self.get(value).to_vec()).collect() };
            self.waiting.entry((self.order[call.block(pool)], call.block(pool))).or_default().push(edge);
        }
    }

    fn step(&mut self, inst: Inst) -> Result<Vec<Lanes<'t>>> {
        use InstructionData as Data;
        let (dfg, always) = (&self.function.dfg, self.semantics.terms.truth(true));
        let opcode = dfg.insts[inst].opcode();
        let address =
            |address: Term<'t>| Ok(vec![vec![address.resize(dfg.value_type(dfg.first_result(inst)).bits())]]);
        match dfg.insts[inst] {
            Data::Jump { destination, .. } => self.branch(destination, always),
            Data::Brif { arg, blocks: [taken, untaken], .. } => {
                let is_zero = self.get(arg)[0].is_zero();
                self.branch(taken, !is_zero);
                self.branch(untaken, is_zero);
            }
            Data::Trap { code, .. } => self.semantics.effects.trap_if(always, code),
            Data::CondTrap { arg, code, .. } => {
                let is_zero = self.get(arg)[0].is_zero();
                self.semantics
                    .effects
                    .trap_if(if opcode == Opcode::Trapz { is_zero } else { !is_zero }, code);
            }
            Data::StackAddr { stack_slot, offset, .. } => {
                let start = self.memory.objects[FIRST_SLOT + stack_slot.index()].address(0);
                return address(start + start.like(i64::from(offset) as u128));
            }
            Data::UnaryGlobalValue { global_value, .. } => {
                let symbol =
                    self.function.global_values[global_value].symbol_name().display(None).to_string();
                ensure!(
                    symbol == format!("%{}", eyot_legalize::ATOMIC_LOCK),
                    "the prover does not know {symbol}"
                );
                return address(self.memory.objects[LOCK].address(0));
            }
            _ if opcode == Opcode::Return => {
                self.has_returned = self.has_returned | self.semantics.effects.path
            }
            _ if matches!(opcode, Opcode::Nop | Opcode::Fence | Opcode::SequencePoint) => {}
            _ if opcode.is_call() || opcode.is_terminator() => bail!("the prover does not follow `{opcode}`"),
            _ if opcode.can_load() || opcode.can_store() => return self.access(inst),
            _ => {
                let operand = |&value| &self.values[dfg.resolve_aliases(value)][..];
                let operands: Vec<_> = dfg.inst_args(inst).iter().map(operand).collect();
                return self.semantics.compute(dfg, inst, &operands);
            }
        }
        Ok(Vec::new())
    }

    /// A load, a store or an atomic access, with no other thread.
    fn access(&mut self, inst: Inst) -> Result<Vec<Lanes<'t>>> {
        use Opcode::*;
        let dfg = &self.function.dfg;
        let (data, args) = (&dfg.insts[inst], dfg.inst_args(inst));
        let opcode = data.opcode();
        let (base, value) =
            if opcode.can_load() { (args[0], dfg.first_result(inst)) } else { (args[1], args[0]) };
        let (ty, flags) = (dfg.value_type(value), data.memflags_data(dfg).expect("an access has flags"));
        let (stored, order) = (stored_type(opcode, ty), flags.endianness(self.byte_order));
        let operands: Vec<Lanes> = args.iter().map(|&arg| self.get(arg).to_vec()).collect();
        let base = self.get(base)[0];
        let address = base + base.like(data.load_store_offset().unwrap_or(0) as u128);
        let effects = &mut self.semantics.effects;
        let is_atomic = matches!(opcode, AtomicLoad | AtomicStore | AtomicRmw | AtomicCas);
        if flags.aligned() || is_atomic {
            // No machine needs more than 16-byte alignment.
            let remainder = address & address.like((stored.bytes().min(16) - 1).into());
            effects.fault_if(!remainder.is_zero(), "a misaligned access that must be aligned");
        }
        if !opcode.can_load() {
            let lanes: Lanes = operands[0].iter().map(|lane| lane.resize(stored.lane_bits())).collect();
            self.memory.write(address, &to_bytes(&lanes, order), effects)?;
            return Ok(Vec::new());
        }
        let old = to_lanes(&self.memory.read(address, stored.bytes() as usize, effects)?, stored, order);
        let new = match *data {
            InstructionData::AtomicRmw { op, .. } => Some(integer::modify(op, old[0], operands[1][0])),
            InstructionData::AtomicCas { .. } => {
                Some(old[0].equals(operands[1][0]).select(operands[2][0], old[0]))
            }
            _ => None,
        };
        if let Some(new) = new {
            self.memory.write(address, &to_bytes(&[new], order), effects)?;
        }
        let is_signed = matches!(opcode, Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2);
        Ok(vec![old.iter().map(|lane| lane.extend(is_signed, ty.lane_bits())).collect()])
    }
}

fn select<'t>(condition: Term<'t>, yes: &[Term<'t>], no: &[Term<'t>]) -> Lanes<'t> {
    yes.iter().zip(no).map(|(&yes, &no)| condition.select(yes, no)).collect()
}

//! Emits the [path of a wave](crate::gpu::path) on a SIMT machine, whose lanes execute together under an execution mask.
//!
//! Register class `Int` is the scalar one. No block runs without an active lane, except short ones that then do nothing
//! and the code that returns. The target may suspend lanes, at a gate or in a callee, and go on without them.

use cranelift_codegen::ir::{Block, Function};
use eyot_ir::Result;
use regalloc2::{Allocation, Edit, Inst, ProgPoint, RegClass};

use crate::Scratch;
use crate::allocate::GateMove;
use crate::assembler::Assembler;
use crate::code::Code;
use crate::emit::{Emitter, Frame, Needs};
use crate::gpu::path::{Entry, Path};
use crate::operand::Label;
use crate::pipeline;
use crate::select::Select;
use crate::vcode::Action;

/// A block of this many instructions, with its jump, is not worth a branch to skip it.
const SHORT_BLOCK: usize = 5;

/// How a machine sets its execution mask. The rule for a divergent branch records each lane's target itself, as the
/// number of the block's label.
pub trait Lanes: Frame {
    /// Activates every lane that entered the function and is not suspended.
    fn enable_all(&self, assembler: &mut Assembler<Self::Encoding>);
    /// Masks off the lanes whose target is not `block`.
    fn keep_bound_for(assembler: &mut Assembler<Self::Encoding>, block: Label);
    fn send(assembler: &mut Assembler<Self::Encoding>, block: Label);
    fn jump_if_idle(assembler: &mut Assembler<Self::Encoding>, target: Label);
    fn jump_if_active(assembler: &mut Assembler<Self::Encoding>, target: Label);
    fn does_nothing_if_idle(encoding: &Self::Encoding) -> bool;
    /// Whether the gate of this block waits for the suspended lanes, and takes them back.
    fn rejoins_at(&self, block: Block) -> bool;
    /// Does that, unless every lane is bound for `finishing` or a later block. It preserves the lanes' targets, but not the
    /// mask.
    fn rejoin(&self, assembler: &mut Assembler<Self::Encoding>, finishing: Option<Label>);
    /// Whether the gate of this block may suspend its active lanes.
    fn yields_at(&self, block: Block) -> bool;
    /// If it does, the wave continues at `past` with no active lanes.
    fn offer_to_yield(&self, assembler: &mut Assembler<Self::Encoding>, block: Block, past: Label);
    /// Whether the wave may go on when all the lanes that entered the function are suspended. It then returns.
    fn may_lose_all_lanes(&self) -> bool;
}

pub fn compile<T: Select, F: Lanes<Encoding = T::Encoding>>(
    target: &T,
    func: &Function,
    path: &Path,
    scratch: &mut Scratch<T::Encoding>,
    listing: bool,
    plan_frame: impl FnOnce(Needs) -> Result<F>,
) -> Result<Code> {
    pipeline::compile(target, func, Some(path), scratch, listing, plan_frame, |emitter| {
        let (end, sources) = (emitter.assembler.pool.label(), sources_of(emitter, path));
        Walk { emitter, path, sources, end, detours: Vec::new() }.run()
    })
}

/// Where the wave goes after a block whose lanes record their targets, past any edges that have no code.
fn onward_from<F: Frame>(emitter: &Emitter<F>, path: &Path, block: Label) -> Option<Label> {
    std::iter::successors(path[block].onward, |&edge| path[edge].onward)
        .find(|&own| emitter.landing(own) == own)
}

/// For each block, the first and the last from which lanes or the wave get to it. One that is skipped to has its own
/// label among those.
fn sources_of<F: Frame>(emitter: &Emitter<F>, path: &Path) -> Vec<Option<(Label, Label)>> {
    let mut sources = vec![None; path.order.nodes.len()];
    let mut add = |to: Label, from: Label| sources[to.0 as usize].get_or_insert((from, from)).1 = from;
    for &block in &emitter.layout.sequence {
        path[block]
            .waiting
            .filter(|_| path[block].entry == Entry::Gate)
            .into_iter()
            .for_each(|to| add(to, to));
        let targets = path.order.successors(block).iter().map(|&to| emitter.landing(to));
        targets.chain(onward_from(emitter, path, block)).for_each(|to| add(to, block));
    }
    sources
}

struct Walk<'a, 'b, F: Lanes> {
    emitter: &'a mut Emitter<'b, F>,
    path: &'a Path,
    sources: Vec<Option<(Label, Label)>>,
    /// The code that returns.
    end: Label,
    /// The skips that move scalar registers: each one's label, moves and target.
    detours: Vec<(Label, &'b [GateMove], Label)>,
}

impl<'b, F: Lanes> Walk<'_, 'b, F> {
    fn run(&mut self) {
        let (function, sequence) = (self.emitter.function, &self.emitter.layout.sequence);
        for (index, &block) in sequence.iter().enumerate() {
            let next = sequence.get(index + 1).copied();
            self.emitter.assembler.bind(block);
            if self.path[block].entry == Entry::Direct || self.enter(block, sequence[index - 1], next) {
                self.emit_block(block, next);
            }
        }
        let returns = function.code.insts.last().is_some_and(|last| matches!(last.action, Action::Return));
        if !returns {
            self.emitter.assembler.bind(self.end);
            if self.emitter.frame.may_lose_all_lanes() {
                self.emitter.frame.leave(&mut self.emitter.assembler);
            }
        }
        for (label, moves, target) in std::mem::take(&mut self.detours) {
            self.emitter.assembler.bind(label);
            moves.iter().for_each(|own| self.emitter.emit_move(own.to, own.from));
            F::jump(&mut self.emitter.assembler, target);
        }
    }

    fn block_of(&self, label: Label) -> Option<Block> {
        self.path.order[label].origin.block()
    }

    /// Whether the lanes that are bound for `block` can only be among those that have just run `previous`.
    fn follows(&self, block: Label, previous: Label) -> bool {
        self.sources[block.0 as usize] == Some((previous, previous))
            && !self.block_of(block).is_some_and(|own| self.emitter.frame.rejoins_at(own))
    }

    /// Sets the mask for a block, and skips it if it has no lanes. Returns false if that code stands for the block too.
    fn enter(&mut self, label: Label, previous: Label, next: Option<Label>) -> bool {
        let (visit, function, follows) =
            (self.path[label], self.emitter.function, self.follows(label, previous));
        let (block, has_parted) = (self.block_of(label), self.path.diverges(previous));
        let Emitter { frame, assembler, .. } = &mut *self.emitter;
        if block.is_some_and(|block| frame.rejoins_at(block)) {
            frame.rejoin(assembler, self.path.finishing.filter(|_| !self.path.admits_all(label)));
        }
        if !follows {
            frame.enable_all(assembler);
        }
        if (!follows || has_parted) && !self.path.admits_all(label) {
            F::keep_bound_for(assembler, label);
        }
        let Some(block) = block else { return true };

        let calls = |own: Label| {
            function.code.insts[function.code.blocks[own.0 as usize].insts.clone()]
                .iter()
                .any(|own| own.action.calls())
        };
        let has_lanes =
            follows && !has_parted && self.path[previous].entry != Entry::Edge && !calls(previous);
        let may_be_idle = !has_lanes && (visit.waiting.is_some() || frame.may_lose_all_lanes());
        let (yields, past) = (frame.yields_at(block), self.move_scalars(label));
        let header = self.path.order.header_of(label).filter(|_| function.only_jumps(label.0 as usize));
        if let Some(header) = header.filter(|_| may_be_idle && !yields) {
            F::jump_if_active(&mut self.emitter.assembler, header);
            self.go_to(past, next);
            return false;
        }
        if may_be_idle && (yields || !self.may_run_idle(label, past)) {
            F::jump_if_idle(&mut self.emitter.assembler, past);
        }
        if yields {
            self.emitter.frame.offer_to_yield(&mut self.emitter.assembler, block, past);
        }
        true
    }

    /// Whether running a block with no lanes does the same as skipping it to `past`, and is about as quick.
    fn may_run_idle(&self, block: Label, past: Label) -> bool {
        let function = self.emitter.function;
        let insts = function.code.blocks[block.0 as usize].insts.clone();
        let is_harmless = |inst: usize| match function.code.insts[inst].action {
            Action::Row { row, .. } => F::does_nothing_if_idle(&row.encoding),
            Action::Jump => true,
            _ => false,
        };
        let mut moves =
            function.edits_from(insts.start).iter().take_while(|edit| edit.0.inst().index() < insts.end);
        let is_in_lanes = |own: &Allocation| own.as_reg().is_some_and(|own| own.class() != RegClass::Int);
        self.path[block].onward == Some(past)
            && !self.path.diverges(block)
            && insts.len() <= SHORT_BLOCK
            && insts.clone().all(is_harmless)
            && moves.all(|(_, Edit::Move { from, to })| is_in_lanes(from) && is_in_lanes(to))
    }

    /// Emits the moves of a gate, and returns where the wave goes to skip its block.
    fn move_scalars(&mut self, block: Label) -> Label {
        let all: &'b [GateMove] = self.emitter.function.assigned.gate_moves;
        let before = |block: u32, is_on_skip| {
            all.partition_point(|own| (own.block.0, own.is_on_skip) < (block, is_on_skip))
        };
        let [start, middle, end] =
            [before(block.0, false), before(block.0, true), before(block.0 + 1, false)];
        all[start..middle].iter().for_each(|own| self.emitter.emit_move(own.to, own.from));
        let target = self.path[block].waiting.unwrap_or(self.end);
        if middle == end {
            return target;
        }
        let detour = self.emitter.assembler.pool.label();
        self.detours.push((detour, &all[middle..end], target));
        detour
    }

    fn go_to(&mut self, target: Label, next: Option<Label>) {
        if Some(target) != next {
            F::jump(&mut self.emitter.assembler, target);
        }
    }

    fn emit_block(&mut self, block: Label, next: Option<Label>) {
        let (function, onward) = (self.emitter.function, onward_from(self.emitter, self.path, block));
        let insts = function.code.blocks[block.0 as usize].insts.clone();
        let (mut edits, mut target) = (function.edits_from(insts.start).iter().peekable(), None);
        for index in insts {
            let (inst, point) = (&function.code.insts[index], ProgPoint::before(Inst::new(index)));
            self.emitter.assembler.locate(inst.location);
            while let Some(&(_, Edit::Move { from, to })) = edits.next_if(|edit| edit.0 <= point) {
                self.emitter.emit_move(to, from);
            }
            if matches!(inst.action, Action::Return) {
                self.emitter.assembler.bind(self.end);
            }
            let allocations = function.assigned.output.inst_allocs(Inst::new(index));
            target = self.emitter.emit_inst(inst, allocations, block, next.filter(|_| onward.is_none()));
        }
        let Some(onward) = onward else {
            return target.into_iter().for_each(|own| self.go_to(own, next));
        };
        if let Some(target) = target.filter(|_| !self.path.diverges(block)) {
            let is_implied =
                Some(target) == next && self.follows(target, block) || self.path.admits_all(target);
            if target != onward || !is_implied {
                F::send(&mut self.emitter.assembler, target);
            }
        }
        self.go_to(onward, next);
    }
}

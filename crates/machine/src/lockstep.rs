//! Divergent control flow for a SIMT machine, where the lanes of a wave execute together under an execution mask.
//!
//! The wave runs the blocks in layout order. A lane that leaves a block records its next block, and is masked off until
//! the wave gets there. The wave branches back only from a loop's latch, and only if some lane is active in it. The
//! target may suspend those lanes there and go on without them, so a call may return with no active lanes.
//!
//! The target lays the function out so that:
//!
//! - a loop header has two predecessors: a preheader just before it, and its latch;
//! - only their two jumps pass wave-uniform values, which are those in register class `Int`;
//! - at most one block returns, and it is the last.

use cranelift_codegen::ir::{Block, Function};
use eyot_ir::Result;
use regalloc2::{Edit, Inst, Output, ProgPoint, RegClass};

use crate::Scratch;
use crate::assembler::Assembler;
use crate::code::Code;
use crate::emit::{Emitter, Frame, Needs, class_of_move};
use crate::operand::Label;
use crate::order::Origin;
use crate::pipeline;
use crate::select::Select;
use crate::vcode::Action;

/// How a machine sets its execution mask. The rule for a conditional branch records each lane's next block itself, as
/// the number of the block's label.
pub trait Lanes: Frame {
    /// Activates every lane that entered the function and is not suspended.
    fn enable_all(&self, assembler: &mut Assembler<Self::Encoding>);
    /// Masks off the lanes whose next block is not `block`.
    fn keep_bound_for(assembler: &mut Assembler<Self::Encoding>, block: Label);
    fn send(assembler: &mut Assembler<Self::Encoding>, block: Label);
    fn jump_if_idle(assembler: &mut Assembler<Self::Encoding>, target: Label);
    /// Starts a latch that has active lanes. If it suspends them, the wave continues at `past`.
    fn before_repeating(&self, assembler: &mut Assembler<Self::Encoding>, latch: Block, past: Label);
    /// Ends a function that has no return. The wave gets here only if every lane that entered is suspended.
    fn run_off_end(&self, assembler: &mut Assembler<Self::Encoding>);
}

/// Compiles `func` for a target whose [`Select::IS_LOCKSTEP`] is set.
pub fn compile<T: Select, F: Lanes<Encoding = T::Encoding>>(
    target: &T,
    func: &Function,
    scratch: &mut Scratch<T::Encoding>,
    listing: bool,
    plan_frame: impl FnOnce(Needs, &Output) -> Result<F>,
) -> Result<Code> {
    pipeline::compile(target, func, scratch, listing, plan_frame, |emitter| {
        Walk { emitter, skip: None, has_lanes: true }.run()
    })
}

struct Walk<'a, 'b, F: Lanes> {
    emitter: &'a mut Emitter<'b, F>,
    /// The end of the code that the wave is skipping if no lane is active.
    skip: Option<Label>,
    /// Whether some lane is known to be active.
    has_lanes: bool,
}

impl<F: Lanes> Walk<'_, '_, F> {
    fn run(&mut self) {
        let (function, layout) = (self.emitter.function, self.emitter.layout);
        // The first and the last predecessor of each block.
        let mut sources = vec![None; function.order.nodes.len()];
        for &block in &layout.sequence {
            for &successor in function.order.successors(block) {
                sources[self.emitter.landing(successor).0 as usize].get_or_insert((block, block)).1 = block;
            }
        }
        let follows = |block: Label, previous| {
            layout.is_loop_head[block.0 as usize] || sources[block.0 as usize] == Some((previous, previous))
        };
        let mut has_fallen = true;
        for (index, &block) in layout.sequence.iter().enumerate() {
            let last = &function.code.insts[function.code.blocks[block.0 as usize].insts.end - 1];
            let header = function.order.header_of(block);
            if matches!(last.action, Action::Return) && index > 0 {
                self.end_skip();
                self.emitter.frame.enable_all(&mut self.emitter.assembler);
                self.has_lanes = true;
            } else if !has_fallen {
                self.end_skip();
                if !follows(block, layout.sequence[index - 1]) {
                    self.emitter.frame.enable_all(&mut self.emitter.assembler);
                }
                F::keep_bound_for(&mut self.emitter.assembler, block);
                self.has_lanes = false;
            }
            if let (Some(_), Origin::Block(latch)) = (header, function.order[block].origin) {
                self.end_skip();
                let past = self.skip_if_idle();
                self.emitter.frame.before_repeating(&mut self.emitter.assembler, latch, past);
            } else if layout.is_loop_head[block.0 as usize] {
                self.start_skip();
                self.emitter.assembler.bind(block);
            }
            let onward = self.emit_block(block, header.is_some());
            has_fallen =
                onward.is_some_and(|to| layout.sequence.get(index + 1) == Some(&to) && follows(to, block));
            match (header, onward) {
                (Some(header), _) => F::jump(&mut self.emitter.assembler, header),
                (None, Some(target)) if !has_fallen => F::send(&mut self.emitter.assembler, target),
                _ => {}
            }
        }
        self.end_skip();
        if !function.code.insts.last().is_some_and(|last| matches!(last.action, Action::Return)) {
            self.emitter.frame.run_off_end(&mut self.emitter.assembler);
        }
    }

    /// Returns where the wave goes if no lane is active.
    fn skip_if_idle(&mut self) -> Label {
        let end = *self.skip.get_or_insert_with(|| self.emitter.assembler.pool.label());
        F::jump_if_idle(&mut self.emitter.assembler, end);
        self.has_lanes = true;
        end
    }

    fn start_skip(&mut self) {
        if !self.has_lanes {
            self.skip_if_idle();
        }
    }

    fn end_skip(&mut self) {
        if let Some(end) = self.skip.take() {
            self.emitter.assembler.bind(end);
            self.has_lanes = false;
        }
    }

    /// Returns the block's target if it ends in an unconditional jump.
    fn emit_block(&mut self, block: Label, is_latch: bool) -> Option<Label> {
        let function = self.emitter.function;
        let insts = function.code.blocks[block.0 as usize].insts.clone();
        let mut edits = function.edits_from(insts.start).iter().peekable();
        for index in insts {
            let (inst, point) = (&function.code.insts[index], ProgPoint::before(Inst::new(index)));
            self.emitter.assembler.locate(inst.location);
            while let Some(&(_, Edit::Move { from, to })) = edits.next_if(|edit| edit.0 <= point) {
                // Later blocks rely on this scalar move, so it runs even if no lane is active here.
                if class_of_move(to, from) == RegClass::Int && !is_latch {
                    self.end_skip();
                }
                self.emitter.emit_move(to, from);
            }
            match inst.action {
                Action::Jump => return Some(self.emitter.landing(function.order.successors(block)[0])),
                Action::Return => self.end_skip(),
                _ => self.start_skip(),
            }
            self.emitter.emit_inst(inst, function.assigned.output.inst_allocs(Inst::new(index)), block, None);
            self.has_lanes &= !matches!(inst.action, Action::Call(_));
        }
        None
    }
}

//! Block layout and stack layout, after register allocation.

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::Flags;
use eyot_ir::Result;
use regalloc2::{Edit, Inst, OperandKind, PRegSet, ProgPoint, RegClass};

use crate::abi::{Assignment, StackArea};
use crate::allocate::{Assigned, SPILL_UNIT};
use crate::early_exits::EarlyExits;
use crate::gpu::path::Path;
use crate::operand::Label;
use crate::order::{Order, Origin};
use crate::placement;
use crate::usage::Usage;
use crate::vcode::{Action, Call, VCode};

/// What a target's frame has to provide.
pub struct Needs<'a> {
    pub func: &'a Function,
    pub assignment: &'a Assignment,
    pub usage: Usage,
    /// The outgoing arguments, spills and stack slots, which go at the stack pointer.
    pub locals: StackArea,
    /// The registers that the function or its callees write.
    pub written: PRegSet,
    /// Those that the function writes itself.
    pub defined: PRegSet,
}

/// The stack area that holds a function's incoming arguments, and that its tail calls reuse for theirs.
#[derive(Clone, Copy)]
pub struct Incoming {
    /// How far the prologue extends the area downward, so that any tail call's arguments fit.
    pub growth: i32,
    /// The size of the area once it has grown.
    pub bytes: i32,
    /// How much of it a return pops: all if the convention is callee-pop, and otherwise nothing.
    pub popped: i32,
}

impl Incoming {
    /// How much of the area a tail call pops. Its callee pops the rest.
    pub fn popped_before(self, call: &Call) -> i32 {
        self.bytes - call.popped_bytes as i32
    }
}

impl Needs<'_> {
    pub fn incoming(&self) -> Incoming {
        let own = self.assignment.argument_bytes as i32;
        let bytes = own.max(self.usage.tail_call_bytes as i32);
        Incoming { growth: bytes - own, bytes, popped: if self.assignment.callee_pops { bytes } else { 0 } }
    }

    /// The alignment that the prologue must give the stack pointer, if the locals need more than the ABI guarantees.
    pub fn realignment(&self, stack_alignment: u32) -> Option<u32> {
        Some(self.locals.alignment()).filter(|&alignment| alignment > stack_alignment)
    }

    /// Whether the body needs a frame pointer. A target's prologue may have further reasons for one.
    pub fn wants_frame_pointer(&self, flags: &Flags) -> bool {
        flags.preserve_frame_pointers()
            || self.usage.needs_frame_pointer
            || self.usage.calls
            || self.incoming().growth > 0
    }
}

/// Where the parts of [`Needs::locals`] are, and the order of the blocks.
#[derive(Default)]
pub(crate) struct Layout {
    pub spills: u32,
    pub slots: Vec<u32>,
    /// For each block, where a branch to it lands once empty blocks are skipped.
    pub landing: Vec<Label>,
    pub sequence: Vec<Label>,
    pub is_loop_head: Vec<bool>,
    pub is_handler: Vec<bool>,
    pub early: EarlyExits,
}

/// A function after register allocation.
pub(crate) struct Allocated<'a, E: 'static> {
    pub func: &'a Function,
    pub code: &'a VCode<E>,
    pub order: &'a Order,
    pub assigned: Assigned<'a>,
    /// The wave's path, on a lockstep machine.
    pub path: Option<&'a Path>,
    /// Whether the blocks that enter loops stay even if they are empty, since they may have to set a mode.
    pub keeps_preheaders: bool,
}

impl<'a, E> Allocated<'a, E> {
    /// The allocator's moves from this instruction on.
    pub fn edits_from(&self, inst: usize) -> &'a [(ProgPoint, Edit)] {
        let point = ProgPoint::before(Inst::new(inst));
        &self.assigned.output.edits[self.assigned.output.edits.partition_point(|edit| edit.0 < point)..]
    }

    /// Whether the instruction makes a constant that is rematerialized where it is needed.
    pub fn is_deferred(&self, inst: usize) -> bool {
        self.code.insts[inst].traits.is_constant
            && self.assigned.output.inst_allocs(Inst::new(inst))[0].is_stack()
    }

    fn defined(&self) -> PRegSet {
        let mut written = PRegSet::empty();
        for (index, inst) in self.code.insts.iter().enumerate() {
            if matches!(inst.action, Action::Entry) {
                continue;
            }
            let constraints = &self.code.constraints[inst.constraints()];
            for (constraint, allocation) in
                constraints.iter().zip(self.assigned.output.inst_allocs(Inst::new(index)))
            {
                if let (OperandKind::Def, Some(register)) = (constraint.kind(), allocation.as_reg()) {
                    written.add(register);
                }
            }
        }
        written.union_from(self.assigned.gate_moves.iter().filter_map(|own| own.to.as_reg()).collect());
        written
            | self.assigned.output.edits.iter().filter_map(|(_, Edit::Move { to, .. })| to.as_reg()).collect()
    }

    pub fn only_jumps(&self, block: usize) -> bool {
        let insts = &self.code.blocks[block].insts;
        matches!(self.code.insts[insts.end - 1].action, Action::Jump)
            && (insts.start..insts.end - 1).all(|inst| self.is_deferred(inst))
            && self.edits_from(insts.start).first().is_none_or(|edit| edit.0.inst().index() >= insts.end)
    }
}

impl Layout {
    pub fn plan<'a, E>(
        &mut self,
        function: &Allocated<'a, E>,
        assignment: &'a Assignment,
        stack_alignment: u32,
    ) -> Result<Needs<'a>> {
        self.early = EarlyExits::default();
        self.order_blocks(function);
        self.find_handlers(function);
        let (func, usage) = (function.func, function.code.usage);
        let mut locals = StackArea::default();
        locals.take(usage.outgoing_bytes.into(), usage.outgoing_alignment.max(1).into())?;
        let spill_bytes = function.assigned.output.num_spillslots as u64 * u64::from(SPILL_UNIT);
        let widest = [RegClass::Float, RegClass::Vector].map(|class| usage.widest(class)).into_iter().max();
        let spill_alignment =
            if spill_bytes == 0 { 1 } else { widest.unwrap_or(0).clamp(SPILL_UNIT, stack_alignment) };
        self.spills = locals.take(spill_bytes, spill_alignment.into())?;
        self.slots.clear();
        for (slot, data) in func.sized_stack_slots.iter() {
            self.slots.push(locals.take_slot(slot, data, stack_alignment)?);
        }
        let defined = function.defined();
        Ok(Needs { func, assignment, usage, locals, written: defined | usage.lost, defined })
    }

    /// Takes the early exits out of the sequence, and returns whether there are any.
    pub fn set_early_exits_apart<E>(&mut self, function: &Allocated<E>, reserved: PRegSet) -> bool {
        self.early = EarlyExits::find_allocated(function, reserved);
        let EarlyExits { tests, body, exits } = &self.early;
        let first_blocks = || tests.iter().chain([body]).copied();
        let apart = || first_blocks().chain(exits.iter().map(|exit| exit[0]));
        if !exits.is_empty() {
            // Each has one predecessor, so nothing else lands on it or passes through it.
            apart().for_each(|block| self.landing[block.0 as usize] = block);
            self.sequence.retain(|&block| apart().all(|own| own != block));
            self.sequence.splice(..0, first_blocks());
        }
        !exits.is_empty()
    }

    fn find_handlers<E>(&mut self, Allocated { code, order, .. }: &Allocated<E>) {
        self.is_handler.clear();
        self.is_handler.resize(code.blocks.len(), false);
        for (number, block) in (0..).zip(&code.blocks).filter(|_| code.usage.catches) {
            if let (Action::Call(_), [handlers @ .., _]) =
                (&code.insts[block.insts.end - 1].action, order.destinations(Label(number)))
            {
                handlers
                    .iter()
                    .for_each(|label| self.is_handler[self.landing[label.0 as usize].0 as usize] = true);
            }
        }
    }

    fn order_blocks<E>(&mut self, function: &Allocated<E>) {
        let (order, count) = (function.order, function.code.blocks.len());
        self.landing.clear();
        self.landing.extend((0..count as u32).map(Label));
        if let Some(path) = function.path {
            return self.order_for_wave(function, path);
        }
        // A backward jump is skipped only in an edge block, so that a loop of empty blocks does not vanish.
        for edges in [false, true] {
            for block in (0..count).rev() {
                if matches!(order.nodes[block].origin, Origin::Edge { .. }) == edges
                    && function.only_jumps(block)
                {
                    let target = order.successors(Label(block as u32))[0].0 as usize;
                    let is_kept =
                        function.keeps_preheaders && target > block && order.nodes[target].loop_end.is_some();
                    if !is_kept && (edges || target > block) {
                        self.landing[block] = self.landing[target];
                    }
                }
            }
        }
        self.list_blocks();
        placement::arrange(order, &self.landing, &mut self.sequence);
        self.find_loop_heads(order);
    }

    fn list_blocks(&mut self) {
        self.sequence.clear();
        let blocks = (0..).map(Label).zip(&self.landing);
        self.sequence.extend(blocks.filter(|&(block, &landing)| block == landing).map(|own| own.0));
    }

    /// Keeps the order, and each loop's header, so that a loop of empty blocks does not vanish.
    fn order_for_wave<E>(&mut self, function: &Allocated<E>, path: &Path) {
        self.is_loop_head.clear();
        self.is_loop_head.resize(self.landing.len(), false);
        for (index, label) in (0..self.landing.len()).map(|index| (index, Label(index as u32))).rev() {
            path.order
                .header_of(label)
                .into_iter()
                .for_each(|header| self.is_loop_head[header.0 as usize] = true);
            if !self.is_loop_head[index] && function.only_jumps(index) && path.may_bypass(label) {
                self.landing[index] = self.landing[path.order.successors(label)[0].0 as usize];
            }
        }
        self.list_blocks();
    }

    /// The blocks that are reached mostly by backward branches, and seldom through their padding.
    fn find_loop_heads(&mut self, order: &Order) {
        const OFTEN: f32 = 0.25;
        let mut positions = vec![usize::MAX; order.nodes.len()];
        self.sequence.iter().enumerate().for_each(|(position, block)| positions[block.0 as usize] = position);
        // How often each block is reached from a later one, and from the one before it.
        let mut flows = vec![(None, 0.0); order.nodes.len()];
        for (position, &block) in self.sequence.iter().enumerate().filter(|own| !order[*own.1].cold) {
            for &successor in order.successors(block) {
                let target = self.landing[successor.0 as usize].0 as usize;
                let flow = order[block].frequency * order.probability(block, successor);
                if positions[target] <= position {
                    *flows[target].0.get_or_insert(0.0) += flow;
                } else if positions[target] == position + 1 {
                    flows[target].1 += flow;
                }
            }
        }
        self.is_loop_head.clear();
        self.is_loop_head.extend(flows.iter().zip(&order.nodes).map(|(&(backward, falling), node)| {
            backward.is_some_and(|backward| backward >= OFTEN * node.frequency)
                && falling <= OFTEN * node.frequency
        }));
    }
}

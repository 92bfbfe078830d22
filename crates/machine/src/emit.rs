//! Emits an allocated function: its blocks, its traps and its data.

use cranelift_codegen::ir::{ExceptionTableItem, SourceLoc, TrapCode, Type};
use cranelift_codegen::settings::Flags;
use eyot_ir::{Error, ErrorKind};
use regalloc2::{Allocation, Edit, Inst, PReg, PRegSet, ProgPoint, RegClass};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::allocate::SPILL_UNIT;
use crate::assembler::{Assembler, Encode};
use crate::buffer::{Buffer, DISTANCE, Position, Reference};
use crate::code::{CallSite, Code, Handler, UnwindStep};
use crate::layout::{Allocated, Layout};
pub use crate::layout::{Incoming, Needs};
use crate::locations::{Emitted, Step};
use crate::operand::{Address, Area, Base, Label, Operand, Register};
use crate::table::{Role, Row};
use crate::vcode::{Action, Call, MachineInst};

/// A function's frame, and the code that a target writes by hand because it depends on the allocation.
pub trait Frame: Sized {
    type Encoding: Encode;

    const FUNCTION_ALIGNMENT: u32;
    const LOOP_ALIGNMENT: u32;
    /// For a single-block loop, whose speed can depend on how many cache lines it spans.
    const TIGHT_LOOP_ALIGNMENT: u32 = Self::LOOP_ALIGNMENT;
    const STACK_ALIGNMENT: u32;
    /// A 32-bit entry of a jump table.
    const TABLE_ENTRY: &'static Reference = &DISTANCE;

    /// Whether [`bare`](Self::bare) is implemented.
    const SHRINK_WRAPS: bool = false;

    /// The address of the first byte of [`Needs::locals`].
    fn locals(&self) -> Address;
    /// The address just past the incoming stack arguments.
    fn incoming_end(&self) -> Address;
    fn return_address(&self) -> Address;
    /// How far the frame pointer is above the stack pointer, if that is fixed.
    fn size(&self) -> Option<u32>;

    /// The register that the code uses for an allocated one. They differ in a leaf without a register window.
    fn renamed(&self, register: PReg) -> PReg {
        register
    }

    /// The DWARF number of a register, if a debugger would find a whole value of this type there.
    fn dwarf_register(_: PReg, _: Type) -> Option<u16> {
        None
    }
    /// Where a value of this type would be, from the CFA, if it were spilled to the first byte of [`Needs::locals`]. It is
    /// `None` if that distance varies, or if a spill does not store the type as memory has it.
    fn spill_origin(&self, _: Type) -> Option<i32> {
        None
    }
    /// Whether each register argument stays in one register, under one name, throughout [`enter`](Self::enter).
    fn keeps_arguments(&self) -> bool {
        true
    }

    fn enter(&self, assembler: &mut Assembler<Self::Encoding>);
    /// The part of the frame that early exits run in, if the rest is worth putting off, and the registers that must not
    /// be written before the rest is built.
    fn bare(&self) -> Option<(Self, PRegSet)> {
        None
    }
    /// Builds the rest of the frame, after the bare one has been entered.
    fn complete(&self, _: &mut Assembler<Self::Encoding>) {}
    /// Tells unwinders that the code from here on has only the bare frame.
    fn describe_bare(&self, _: &mut Assembler<Self::Encoding>) {}
    /// Emits the start of a block that an indirect jump may reach: a landing pad, or the target of a jump table.
    fn admit_indirect_jump(&self, _: &mut Assembler<Self::Encoding>) {}
    /// Emits the start of a landing pad. Ordinary control flow may reach the block too.
    fn land(&self, _: &mut Assembler<Self::Encoding>) {}
    fn leave(&self, assembler: &mut Assembler<Self::Encoding>);
    /// Returns where the call instruction starts and ends.
    fn call(&self, assembler: &mut Assembler<Self::Encoding>, call: &Call, callee: Operand) -> [Position; 2];
    fn tail_call(&self, assembler: &mut Assembler<Self::Encoding>, call: &Call, callee: Operand);
    /// Emits a move, a spill or a reload. It must preserve the flags.
    fn copy(&self, assembler: &mut Assembler<Self::Encoding>, class: RegClass, to: Operand, from: Operand);
    /// Emits a spill or a reload of a value of which only the first `bytes` bytes are read.
    fn copy_part(
        &self,
        assembler: &mut Assembler<Self::Encoding>,
        class: RegClass,
        _bytes: u32,
        to: Operand,
        from: Operand,
    ) {
        self.copy(assembler, class, to, from);
    }
    fn jump(assembler: &mut Assembler<Self::Encoding>, target: Label);
    fn trap(assembler: &mut Assembler<Self::Encoding>, code: TrapCode);
}

pub(crate) struct Emitter<'a, F: Frame> {
    pub function: &'a Allocated<'a, F::Encoding>,
    pub layout: &'a Layout,
    pub frame: F,
    /// The frame of the early exits, if there are any.
    pub bare: Option<F>,
    pub assembler: Assembler<'a, F::Encoding>,
    /// Each call's start and end, whether it is patchable, and its site. A handler's offset is still a label's number.
    pub calls: Vec<([Position; 2], bool, CallSite)>,
    /// What has been emitted, if the function has value labels.
    pub log: Option<Vec<Emitted>>,
}

impl<F: Frame> Emitter<'_, F> {
    pub fn emit_blocks(&mut self, flags: &Flags) {
        let sequence = &self.layout.sequence;
        let dispatches = self.assembler.pool.tables.iter().map(|&(_, block)| block);
        let targets = dispatches.flat_map(|block| self.function.order.destinations(block));
        let in_tables: FxHashSet<u32> = targets.map(|&target| self.landing(target).0).collect();
        for (index, &block) in sequence.iter().enumerate() {
            let is_loop = self.layout.is_loop_head[block.0 as usize];
            let successors = self.function.order.successors(block);
            let is_tight = is_loop && successors.iter().any(|&next| self.landing(next) == block);
            if is_loop {
                self.assembler.align(if is_tight { F::TIGHT_LOOP_ALIGNMENT } else { F::LOOP_ALIGNMENT });
            }
            let start = self.assembler.buffer.position();
            self.assembler.bind(block);
            let is_handler = self.layout.is_handler[block.0 as usize];
            if is_handler || in_tables.contains(&block.0) {
                let first = self.function.code.blocks[block.0 as usize].insts.start;
                self.assembler.locate(self.function.code.insts[first].location);
                self.frame.admit_indirect_jump(&mut self.assembler);
            }
            if is_handler {
                self.frame.land(&mut self.assembler);
            }
            if self.bare.is_some() && block == self.layout.early.body {
                self.assembler.locate(SourceLoc::default());
                self.frame.complete(&mut self.assembler);
            }
            let Some(padding) = flags.bb_padding_log2_minus_one().checked_sub(1) else {
                self.emit_block(block, sequence.get(index + 1).copied());
                // An outer loop would execute the padding on every iteration.
                if is_tight {
                    self.assembler.align_only_to_fit(start);
                }
                continue;
            };
            self.emit_block(block, None);
            let bytes = 1 << padding.min(31);
            self.assembler.buffer.pad(bytes);
            self.assembler.list(|lister| lister.directive(&format!(".space {bytes}")));
        }
        self.emit_early_exits();
    }

    /// Each exit has its own copy of its blocks.
    fn emit_early_exits(&mut self) {
        let Some(bare) = self.bare.take() else { return };
        self.assembler.unwind(UnwindStep::Remember);
        self.frame.describe_bare(&mut self.assembler);
        let whole = std::mem::replace(&mut self.frame, bare);
        for exit in &self.layout.early.exits {
            self.assembler.bind(exit[0]);
            for (index, &block) in exit.iter().enumerate() {
                self.emit_block(block, exit.get(index + 1).map(|&next| self.landing(next)));
            }
        }
        self.frame = whole;
        self.assembler.unwind(UnwindStep::Recall);
    }

    /// Emits the out-of-line traps and the data.
    pub fn emit_rest(&mut self) {
        self.assembler.emit_deferred();
        for index in (0..self.assembler.pool.traps.len()).rev() {
            let (label, code, location) = self.assembler.pool.traps[index];
            self.assembler.bind(label);
            self.assembler.locate(location);
            F::trap(&mut self.assembler, code);
        }
        self.assembler.locate(SourceLoc::default());
        self.emit_data();
    }

    fn emit_block(&mut self, block: Label, next: Option<Label>) {
        let function = self.function;
        let insts = function.code.blocks[block.0 as usize].insts.clone();
        let mut edits = function.edits_from(insts.start).iter().peekable();
        self.record(Step::Block(block), insts.start);
        self.assembler.start_block(block);
        for index in insts.filter(|&index| !function.is_deferred(index)) {
            let inst = &function.code.insts[index];
            self.assembler.flags_are_live = inst.traits.flags_are_live;
            // An edit after one instruction is emitted before the next.
            let point = ProgPoint::before(Inst::new(index));
            while let Some((_, Edit::Move { from, to })) = edits.next_if(|edit| edit.0 <= point) {
                // A rematerialized constant is the only code that its line has.
                let constant =
                    function.assigned.constant_in(*from).map(|own| function.code.insts[own].location);
                self.assembler.locate(constant.filter(|own| !own.is_default()).unwrap_or(inst.location));
                self.emit_move(*to, *from);
                self.record(Step::Move { to: *to, from: *from }, index);
            }
            self.assembler.locate(inst.location);
            if inst.ends.is_some() {
                self.assembler.end_block();
            }
            let onward =
                self.emit_inst(inst, function.assigned.output.inst_allocs(Inst::new(index)), block, next);
            if inst.action.calls() {
                self.assembler.forget_modes();
            }
            if let Some(target) = onward.filter(|&target| Some(target) != next) {
                F::jump(&mut self.assembler, target);
            }
            self.record(Step::Inst, index);
        }
    }

    #[inline]
    fn record(&mut self, step: Step, inst: usize) {
        if let Some(log) = &mut self.log {
            let end = self.assembler.buffer.position();
            log.push(Emitted { step, inst, first_end: self.assembler.first_end.take().unwrap_or(end), end });
        }
    }

    pub fn emit_move(&mut self, to: Allocation, from: Allocation) {
        let Allocated { code, assigned, .. } = self.function;
        if let Some(constant) = assigned.constant_in(from) {
            let Action::Row { row, ty, operands, .. } = code.insts[constant].action else {
                unreachable!("only a row makes a constant")
            };
            let mut operands = self.operands(row, operands, &[to]);
            return self.assembler.emit_in_place(row, ty, &mut operands);
        }
        let bytes = to.as_stack().or(from.as_stack()).and_then(|slot| assigned.slot_bytes.get(slot.index()));
        let (class, to, from) = (class_of_move(to, from), self.operand(to), self.operand(from));
        match bytes {
            Some(&bytes) => self.frame.copy_part(&mut self.assembler, class, bytes.into(), to, from),
            None => self.frame.copy(&mut self.assembler, class, to, from),
        }
    }

    /// Returns the block that control must go to next, if the instruction is a terminator that does not jump there
    /// itself.
    pub fn emit_inst(
        &mut self,
        inst: &MachineInst<F::Encoding>,
        allocations: &[Allocation],
        block: Label,
        next: Option<Label>,
    ) -> Option<Label> {
        let last = self.function.order.destinations(block).last().filter(|_| inst.ends.is_some());
        let last = last.map(|&label| self.landing(label));
        let callee = |call: &Call| call.symbol.map_or_else(|| register(allocations[0]).into(), Operand::from);
        match &inst.action {
            Action::Row { row, ty, operands, .. } => {
                let mut operands = self.operands(row, *operands, allocations);
                return self.emit_row(row, *ty, &mut operands, last, next);
            }
            Action::Entry | Action::Jump => {}
            Action::Return => self.frame.leave(&mut self.assembler),
            Action::TailCall(call) => self.frame.tail_call(&mut self.assembler, call, callee(call)),
            Action::Call(call) => {
                let extent = self.frame.call(&mut self.assembler, call, callee(call));
                self.calls.push((extent, call.patchable, self.call_site(call, allocations, block)));
            }
        }
        last
    }

    /// `otherwise` is where a conditional branch goes when it is not taken.
    fn emit_row(
        &mut self,
        row: &Row<F::Encoding>,
        ty: Type,
        operands: &mut [Operand],
        otherwise: Option<Label>,
        next: Option<Label>,
    ) -> Option<Label> {
        let taken = operands.iter().find_map(|&operand| match operand {
            Operand::Label(label) => Some(label),
            _ => None,
        });
        let mut onward = taken.and(otherwise);
        if let Some(otherwise) = onward.filter(|_| taken == next) {
            for operand in &mut *operands {
                match operand {
                    Operand::Label(label) => *label = otherwise,
                    Operand::Condition(condition) => *condition = condition.negated(),
                    _ => {}
                }
            }
            onward = None;
        }
        self.assembler.emit_in_place(row, ty, operands);
        onward
    }

    /// A row's operands, from number `first`, without virtual registers, frame areas or the labels of empty blocks. It
    /// consumes the allocations in the order in which the selector listed the constraints.
    fn operands(
        &mut self,
        row: &Row<F::Encoding>,
        first: u32,
        allocations: &[Allocation],
    ) -> SmallVec<[Operand; 6]> {
        let mut operands =
            SmallVec::from_slice(&self.function.code.operands[first as usize..][..row.slots.len()]);
        let mut allocations = allocations.iter().copied();
        for (slot, operand) in row.slots.iter().zip(&mut operands) {
            let mut next =
                || allocations.nth(matches!(slot.role, Role::InOut(_)).into()).expect("an allocation");
            let mut replace = |place: &mut Register| {
                if let Register::Virtual(_) = place {
                    *place = Register::Physical(self.frame.renamed(register(next())));
                }
            };
            match operand {
                Operand::Register(Register::Virtual(_)) => *operand = self.operand(next()),
                Operand::Part(place, _) | Operand::Shifted(place, _) => replace(place),
                Operand::Memory(address) => {
                    address.registers().for_each(replace);
                    *address = self.placed(*address);
                }
                Operand::Label(label) => *label = self.landing(*label),
                _ => {}
            }
        }
        operands
    }

    pub fn landing(&self, label: Label) -> Label {
        self.layout.landing.get(label.0 as usize).copied().unwrap_or(label)
    }

    fn placed(&mut self, address: Address) -> Address {
        let (start, offset) = match address.base {
            Base::Frame(Area::Slot(slot)) => {
                (self.frame.locals(), self.layout.slots[slot.as_u32() as usize].into())
            }
            Base::Frame(Area::Spills) => (self.frame.locals(), self.layout.spills.into()),
            Base::Frame(Area::Outgoing) => (self.frame.locals(), 0),
            Base::Frame(Area::Incoming(bytes)) => (self.frame.incoming_end(), -i64::from(bytes)),
            Base::Frame(Area::ReturnAddress) => (self.frame.return_address(), 0),
            Base::Label(label) => return Address { base: Base::Label(self.landing(label)), ..address },
            _ => return address,
        };
        let offset = i32::try_from(offset + i64::from(start.offset) + i64::from(address.offset));
        if offset.is_err() {
            self.assembler
                .fail(Error::new(ErrorKind::Limit, "an offset into the stack frame exceeds 32 bits"));
        }
        Address { base: start.base, offset: offset.unwrap_or(0), ..address }
    }

    fn operand(&mut self, allocation: Allocation) -> Operand {
        match allocation.as_stack() {
            Some(slot) => {
                let offset = slot.index() as u32 * SPILL_UNIT;
                self.placed(Address::new(Base::Frame(Area::Spills), offset as i32)).into()
            }
            None => self.frame.renamed(register(allocation)).into(),
        }
    }

    fn call_site(&self, call: &Call, allocations: &[Allocation], block: Label) -> CallSite {
        let dfg = &self.function.func.dfg;
        let from_locals = |offset: u32| offset.wrapping_add_signed(self.frame.locals().offset);
        let entries = dfg.user_stack_map_entries(call.inst).unwrap_or_default().iter();
        let stack_map = entries.map(|entry| {
            (
                entry.ty,
                from_locals(self.layout.slots[entry.slot.as_u32() as usize].wrapping_add(entry.offset)),
            )
        });
        let mut site =
            CallSite { frame_size: self.frame.size(), stack_map: stack_map.collect(), ..CallSite::default() };
        let Some(table) = dfg.insts[call.inst].exception_table() else { return site };
        let items = || dfg.exception_tables[table].items();
        let contexts = items().filter(|item| matches!(item, ExceptionTableItem::Context(_))).count();
        let mut contexts = allocations[allocations.len() - contexts..].iter();
        let mut handlers = self.function.order.destinations(block).iter().map(|&label| self.landing(label).0);
        let handler = |item| {
            Some(match item {
                ExceptionTableItem::Tag(tag, _) => Handler::Tag { tag, offset: handlers.next()? },
                ExceptionTableItem::Default(_) => Handler::Default { offset: handlers.next()? },
                ExceptionTableItem::Context(_) => {
                    let context = *contexts.next()?;
                    match context.as_stack() {
                        Some(slot) => Handler::ContextOnStack(from_locals(
                            self.layout.spills + slot.index() as u32 * SPILL_UNIT,
                        )),
                        None => Handler::ContextInRegister(register(context).hw_enc() as u8),
                    }
                }
            })
        };
        site.handlers.extend(items().filter_map(handler));
        site
    }

    /// The constants and jump tables. The largest come first, so that one alignment serves all.
    fn emit_data(&mut self) {
        let pool = &mut *self.assembler.pool;
        let mut constants: Vec<_> = pool.constants.drain().collect();
        constants.sort_unstable_by_key(|(bytes, label)| (std::cmp::Reverse(bytes.len()), label.0));
        if let Some((largest, _)) = constants.first() {
            self.assembler.align(largest.len() as u32);
        }
        for (bytes, label) in constants {
            self.assembler.bind(label);
            self.assembler.data(&bytes);
        }
        let mut addresses: Vec<_> = self.assembler.pool.addresses.drain().map(|entry| entry.1).collect();
        addresses.sort_unstable_by_key(|(label, _)| label.0);
        if !addresses.is_empty() {
            self.assembler.align(8);
        }
        for (label, symbol) in addresses {
            self.assembler.bind(label);
            self.assembler.relocated(symbol, 8, |name| format!(".quad {name}"));
        }
        while let Some((table, block)) = self.assembler.pool.tables.pop() {
            self.assembler.align(4);
            self.assembler.bind(table);
            let (default, others) = self.function.order.destinations(block).split_first().expect("a default");
            for (index, &target) in others.iter().chain([default]).enumerate() {
                let target = self.landing(target);
                // The lanes of a divergent branch record the numbers of their targets.
                if self.function.path.is_some_and(|path| path.diverges(block)) {
                    self.assembler.data(&target.0.to_le_bytes());
                    continue;
                }
                self.assembler.buffer.refer(target, 4 * index as i64, F::TABLE_ENTRY);
                self.assembler.buffer.put(&[0; 4]);
                self.assembler.list(|lister| {
                    let text = format!(".long {} - {}", lister.label(target), lister.label(table));
                    lister.directive(&text);
                });
            }
        }
    }
}

/// Gives `code` its call sites, now that offsets are known.
pub(crate) fn add_calls(code: &mut Code, calls: Vec<([Position; 2], bool, CallSite)>, buffer: &Buffer) {
    for (extent, patchable, mut site) in calls {
        let [start, end] = extent.map(|position| buffer.offset(position));
        site.return_address = end;
        for handler in &mut site.handlers {
            if let Handler::Tag { offset, .. } | Handler::Default { offset } = handler {
                *offset = buffer.label_offset(Label(*offset));
            }
        }
        code.call_sites.push(site);
        code.patchable_calls.extend(patchable.then_some(start..end));
    }
}

fn class_of_move(to: Allocation, from: Allocation) -> RegClass {
    from.as_reg().or(to.as_reg()).expect("a move has a register").class()
}

fn register(allocation: Allocation) -> PReg {
    allocation.as_reg().expect("the constraint asked for a register")
}

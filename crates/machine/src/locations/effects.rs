//! The emitted code, as its effects on what the registers, the spill slots and the labels hold.

use std::ops::Range;

use cranelift_codegen::ir::{Type, ValueLabel};
use regalloc2::{Allocation, Inst, OperandKind, PReg, SpillSlot, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::equalities::{Equalities, Holder, Snapshot};
use super::{Emitted, Step};
use crate::buffer::Buffer;
use crate::layout::Allocated;
use crate::operand::Label;
use crate::vcode::{Action, Ending};

#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// What is known now holds from this offset in the code.
    Reach(u32),
    Forget(Holder),
    ForgetAll,
    /// A holder takes the value of a virtual register.
    Take {
        holder: Holder,
        name: Holder,
    },
    /// A move that keeps only so many bytes.
    Copy {
        to: Holder,
        from: Holder,
        bytes: u8,
    },
    /// A jump assigns its block's [`passed`](Block::passed) values.
    Pass,
}

#[derive(Clone, Default)]
pub(super) struct Block {
    pub effects: Range<usize>,
    /// Each parameter of its successor, with its argument.
    pub passed: Vec<(Holder, Holder)>,
}

/// The holders are the registers, the spill slots, the virtual registers and the variables, in that order.
pub(super) struct Program {
    pub effects: Vec<Effect>,
    pub blocks: Vec<Block>,
    /// The effects of each block that was emitted, in the order of the code. An early exit repeats blocks.
    pub emitted: Vec<(Label, Range<usize>)>,
    pub first_name: Holder,
    pub first_variable: Holder,
    /// A label at one type, since the type decides how a place is described.
    pub variables: Vec<(ValueLabel, Type)>,
    /// For each holder, how many bytes of it a label needs.
    widths: Vec<u8>,
}

impl Program {
    /// What the entry block starts with holds from the offset `start`.
    pub fn new<E>(function: &Allocated<E>, log: &[Emitted], mut start: u32, buffer: &Buffer) -> Self {
        let mut writer = Writer::new(function);
        for steps in log.chunk_by(|_, next| !matches!(next.step, Step::Block(_))) {
            let Step::Block(block) = steps[0].step else { unreachable!("the log starts with a block") };
            let first = writer.start_block(block);
            for &Emitted { step, inst, first_end, end } in steps {
                let is_entry = matches!(function.code.insts[inst].action, Action::Entry);
                let [first_end, end] = [first_end, end].map(|own| buffer.offset(own));
                writer.assign_labels(inst);
                writer.push(Effect::Reach(start));
                match step {
                    // The arguments are there before the prologue.
                    Step::Block(_) if is_entry => continue,
                    Step::Inst if is_entry => {
                        writer.inst(inst, start, start);
                        writer.push(Effect::Reach(start));
                    }
                    Step::Block(_) => {}
                    Step::Move { to, from } => writer.copy(to, from, first_end.max(start)),
                    Step::Inst => writer.inst(inst, start, first_end.max(start)),
                }
                start = end;
            }
            writer.push(Effect::Reach(start));
            let effects = writer.end_block(block, first);
            writer.program.emitted.push((block, effects));
        }
        // The blocks that only jump were not emitted.
        for (block, own) in (0..).map(Label).zip(&function.code.blocks) {
            if writer.program.blocks[block.0 as usize].effects.is_empty() {
                let first = writer.start_block(block);
                writer.assign_labels(own.insts.end - 1);
                writer.end_block(block, first);
            }
        }
        writer.program
    }

    pub fn equalities(&self) -> Equalities {
        Equalities::new(self.first_name, self.widths.len())
    }

    pub fn apply(&self, effect: Effect, block: Label, state: &mut Equalities) {
        match effect {
            Effect::Reach(_) => {}
            Effect::Forget(holder) => state.set(holder, None),
            Effect::ForgetAll => state.restore(&Snapshot::default()),
            Effect::Take { holder, name } => {
                let class = state.intern(name);
                state.set(holder, Some(class));
            }
            Effect::Copy { to, from, bytes } => {
                let fits = |&name: &Holder| self.widths[name as usize] <= bytes;
                let is_whole =
                    bytes == u8::MAX || state.class_of(from).is_some_and(|own| own.names.iter().all(fits));
                state.set(to, state.number_of(from).filter(|_| is_whole));
            }
            Effect::Pass => {
                let passed = &self.blocks[block.0 as usize].passed;
                let classes: Vec<u32> = passed.iter().map(|&(_, argument)| state.intern(argument)).collect();
                passed
                    .iter()
                    .zip(classes)
                    .for_each(|(&(parameter, _), class)| state.set(parameter, Some(class)));
            }
        }
    }
}

fn holder_of(place: Allocation) -> Holder {
    match place.as_reg() {
        Some(register) => register.index() as Holder,
        None => (PReg::NUM_INDEX + place.index()) as Holder,
    }
}

pub(super) fn place_of(holder: Holder) -> Allocation {
    match (holder as usize).checked_sub(PReg::NUM_INDEX) {
        Some(slot) => Allocation::stack(SpillSlot::new(slot)),
        None => Allocation::reg(PReg::from_index(holder as usize)),
    }
}

struct Writer<'a, E: 'static> {
    function: &'a Allocated<'a, E>,
    program: Program,
    variables: FxHashMap<ValueLabel, SmallVec<[(Type, Holder); 1]>>,
    /// For each virtual register, whether a label or a block parameter takes its value.
    is_followed: Vec<bool>,
    next_assignment: usize,
}

impl<'a, E> Writer<'a, E> {
    fn new(function: &'a Allocated<'a, E>) -> Self {
        let code = function.code;
        let first_name = (PReg::NUM_INDEX + function.assigned.output.num_spillslots) as Holder;
        let first_variable = first_name + code.bytes.len() as Holder;
        let (effects, emitted, variables) = Default::default();
        let (blocks, widths) = (vec![Block::default(); code.blocks.len()], vec![0; first_variable as usize]);
        let mut program = Program { effects, blocks, emitted, first_name, first_variable, variables, widths };
        let mut variables = FxHashMap::<_, SmallVec<_>>::default();
        let mut is_followed = vec![false; code.bytes.len()];
        code.block_registers.iter().for_each(|own| is_followed[own.vreg()] = true);
        for (label, (register, ty)) in code.labels.iter().filter_map(|own| Some((own.label, own.value?))) {
            is_followed[register.vreg()] = true;
            let width = &mut program.widths[first_name as usize + register.vreg()];
            *width = (ty.bytes() as u8).max(*width);
            let known = variables.entry(label).or_default();
            if known.iter().all(|&(own, _)| own != ty) {
                known.push((ty, program.widths.len() as Holder));
                program.widths.push(ty.bytes() as u8);
                program.variables.push((label, ty));
            }
        }
        Self { function, program, variables, is_followed, next_assignment: 0 }
    }

    fn push(&mut self, effect: Effect) {
        self.program.effects.push(effect);
    }

    fn name(&self, register: VReg) -> Holder {
        self.program.first_name + register.vreg() as Holder
    }

    fn start_block(&mut self, block: Label) -> usize {
        let code = self.function.code;
        let first = code.blocks[block.0 as usize].insts.start;
        self.next_assignment = code.labels.partition_point(|own| (own.inst as usize) < first);
        self.program.effects.len()
    }

    fn end_block(&mut self, block: Label, first: usize) -> Range<usize> {
        let Allocated { code, order, .. } = self.function;
        let registers =
            |span: &Range<usize>| code.block_registers[span.clone()].iter().map(|&own| self.name(own));
        let passed = order.successors(block).first().map_or_else(Vec::new, |next| {
            let parameters = registers(&code.blocks[next.0 as usize].parameters);
            parameters.zip(registers(&code.blocks[block.0 as usize].arguments)).collect()
        });
        self.push(Effect::Pass);
        let effects = first..self.program.effects.len();
        self.program.blocks[block.0 as usize] = Block { effects: effects.clone(), passed };
        effects
    }

    /// Adds the assignments up to those before `inst`.
    fn assign_labels(&mut self, inst: usize) {
        let labels = &self.function.code.labels;
        while let Some(own) = labels.get(self.next_assignment).filter(|own| own.inst as usize <= inst) {
            self.next_assignment += 1;
            for &(ty, holder) in self.variables.get(&own.label).into_iter().flatten() {
                let effect = match own.value.filter(|value| value.1 == ty) {
                    Some((register, _)) => Effect::Take { holder, name: self.name(register) },
                    None => Effect::Forget(holder),
                };
                self.program.effects.push(effect);
            }
        }
    }

    fn define(&mut self, place: Allocation, register: VReg) {
        if self.is_followed[register.vreg()] {
            self.push(Effect::Take { holder: holder_of(place), name: self.name(register) });
        }
    }

    fn copy(&mut self, to: Allocation, from: Allocation, first_end: u32) {
        let Allocated { code, assigned, .. } = self.function;
        if to == from {
            return;
        }
        self.push(Effect::Forget(holder_of(to)));
        self.push(Effect::Reach(first_end));
        match assigned.constant_in(from) {
            Some(constant) => {
                self.define(to, code.constraints[code.insts[constant].constraints().start].vreg())
            }
            None => {
                let bytes = to.as_stack().and_then(|slot| assigned.slot_bytes.get(slot.index()).copied());
                self.push(Effect::Copy {
                    to: holder_of(to),
                    from: holder_of(from),
                    bytes: bytes.unwrap_or(u8::MAX),
                });
            }
        }
    }

    /// An instruction may be a sequence, which writes its results at any point after its start.
    fn inst(&mut self, index: usize, start: u32, first_end: u32) {
        let Allocated { code, assigned, .. } = self.function;
        let inst = &code.insts[index];
        let operands =
            code.constraints[inst.constraints()].iter().zip(assigned.output.inst_allocs(Inst::new(index)));
        let results = operands.filter(|(operand, _)| operand.kind() == OperandKind::Def);
        let clobbered = code.clobbers[inst.clobbers as usize].into_iter().map(Allocation::reg);
        for place in clobbered.chain(results.clone().map(|(_, &place)| place)) {
            self.push(Effect::Forget(holder_of(place)));
        }
        // A debugger reads a caller's variables at the address of its call, while the callee runs.
        if inst.clobbers != 0 {
            self.push(Effect::Reach(start));
        }
        if inst.ends == Some(Ending::Exit) {
            self.push(Effect::ForgetAll);
        }
        self.push(Effect::Reach(first_end));
        results.for_each(|(operand, &place)| self.define(place, operand.vreg()));
    }
}

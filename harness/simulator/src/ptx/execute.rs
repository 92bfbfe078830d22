//! Runs one thread.

use super::block::{Request, State, WARP};
use super::meaning::{Action, Formula, Inputs, Meaning, Space};
use super::program::{Function, Instruction, Operand, fits};
use super::semantics::convert;
use super::{FUNCTIONS, LOCAL_WINDOW, Module, is_local};
use crate::barrier::Barrier;
use crate::races::{Access, Effect, Kind};
use crate::shared::{SHARED_WINDOW, SharedMemory, is_shared};
use crate::{JUNK_BYTE, Memory, STACK_LIMIT, Stop, from_bytes, from_wide_bytes, junk, ones, to_bytes};

/// The gap between frames, in bytes. Gaps count against the stack limit, so any endless recursion overflows.
const FRAME_GAP: usize = 64;
const REGISTER_LIMIT: usize = 1 << 22;

#[derive(Clone, Copy)]
struct Frame<'a> {
    function: &'a Function,
    /// The index of the next instruction.
    next: usize,
    first_register: usize,
    /// The local-memory address of the frame's variables.
    base: usize,
}

pub struct Thread<'a> {
    module: &'a Module,
    special: [[u32; 3]; 4],
    frame: Frame<'a>,
    callers: Vec<Frame<'a>>,
    registers: Vec<u64>,
    local: Vec<u8>,
    carry: i128,
    /// The line of the current instruction.
    pub pc: u64,
    /// The position in the block, with the first axis changing fastest.
    pub index: u32,
    pub state: State,
}

impl<'a> Thread<'a> {
    pub fn new(
        module: &'a Module,
        kernel: &'a Function,
        index: u32,
        special: [[u32; 3]; 4],
        arguments: &[u8],
    ) -> Result<Self, Stop> {
        let mut thread = Thread {
            module,
            special,
            frame: Frame { function: kernel, next: 0, first_register: 0, base: 0 },
            callers: Vec::new(),
            registers: Vec::new(),
            local: Vec::new(),
            carry: 1,
            pc: 0,
            index,
            state: State::Running,
        };
        thread.enter(kernel)?;
        let size = match kernel.parameters.last() {
            Some(Operand::Frame { offset, size }) => (offset + size) as usize,
            _ => 0,
        };
        let Some(arguments) = arguments.get(..size) else {
            let (name, given) = (&kernel.name, arguments.len());
            return Err(Stop::BadInput(format!("`{name}` takes {size} bytes of arguments, not {given}")));
        };
        thread.local[thread.frame.base..][..size].copy_from_slice(arguments);
        Ok(thread)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running)
    }

    pub fn lane(&self) -> u32 {
        self.index % WARP
    }

    pub fn is_among(&self, members: u32) -> bool {
        members >> self.lane() & 1 != 0
    }

    /// Completes the collective instruction that the thread waits at.
    pub fn resume(&mut self, results: [u32; 2]) {
        let function = self.frame.function;
        let (destinations, _) = function.operands(&function.code[self.frame.next - 1]);
        destinations.iter().zip(results).for_each(|(&to, result)| self.write(to, result.into()));
        self.state = State::Running;
    }

    /// Executes up to `steps` instructions, and returns how many it did.
    pub fn run(&mut self, memory: &mut Memory, shared: &mut SharedMemory, steps: u64) -> Result<u64, Stop> {
        for step in 0..steps {
            if !self.is_running() {
                return Ok(step);
            }
            let Some(instruction) = self.frame.function.code.get(self.frame.next) else {
                self.leave();
                continue;
            };
            self.frame.next += 1;
            let holds = |(slot, expected)| {
                (self.registers[self.frame.first_register + slot as usize] != 0) == expected
            };
            if instruction.guard.is_none_or(holds) {
                self.pc = instruction.line.into();
                self.execute(instruction, memory, shared)?;
            }
        }
        Ok(steps)
    }

    pub fn broken<T>(&self, rule: String) -> Result<T, Stop> {
        Err(Stop::Rule { rule, pc: self.pc })
    }

    fn read(&self, operand: Operand) -> u64 {
        let first = self.frame.first_register;
        match operand {
            Operand::Register { slot, .. } => self.registers[first + slot as usize],
            Operand::Negated { slot } => self.registers[first + slot as usize] ^ 1,
            Operand::Constant(value) => value,
            Operand::Symbol(symbol) => self.module.resolve(symbol),
            Operand::Frame { offset, .. } => self.frame.base as u64 + u64::from(offset),
            Operand::Special { register, axis } => self.special[register as usize][axis as usize].into(),
            Operand::Lane => self.lane().into(),
            Operand::Sink => 0,
        }
    }

    fn write(&mut self, operand: Operand, value: u64) {
        if let Operand::Register { slot, bits } = operand {
            self.registers[self.frame.first_register + slot as usize] = value & ones(bits);
        }
    }

    /// Concatenates the operands into `bits` bits, with the first one lowest.
    fn join(&self, operands: &[Operand], bits: u32) -> u128 {
        let width = bits / operands.len() as u32;
        operands
            .iter()
            .rev()
            .fold(0, |all, &operand| all << width | u128::from(self.read(operand) & ones(width)))
    }

    fn split(&mut self, operands: &[Operand], bits: u32, value: u128) {
        for (index, &operand) in operands.iter().enumerate() {
            self.write(operand, (value >> (index * bits as usize / operands.len())) as u64);
        }
    }

    fn inputs<'m>(&self, sources: &[Operand], meaning: &'m Meaning) -> Inputs<'m> {
        let mut values = [0; 4];
        for (value, &source) in values.iter_mut().zip(sources) {
            *value = self.read(source);
        }
        Inputs { values, ty: meaning.ty.lane(), meaning, carry: self.carry }
    }

    fn execute(
        &mut self,
        instruction: &Instruction,
        memory: &mut Memory,
        shared: &mut SharedMemory,
    ) -> Result<(), Stop> {
        let form = &self.module.forms[instruction.form as usize];
        let meaning @ &Meaning { ty, .. } = &form.meaning;
        let (destinations, sources) = self.frame.function.operands(instruction);
        match meaning.action {
            Action::Compute(formula) => {
                let mut inputs = self.inputs(sources, meaning);
                let result = if ty.is_packed { by_lane(&inputs, formula) } else { formula(&mut inputs) };
                self.carry = inputs.carry;
                self.write(destinations[0], result as u64);
            }
            Action::ConvertPair => {
                let [high, low] = [0, 1].map(|index| convert(&mut self.inputs(&sources[index..], meaning)));
                self.write(destinations[0], (high << 16 | low) as u64);
            }
            Action::Compare => self.compare(destinations, sources, meaning),
            Action::Move => {
                let value = match *sources {
                    [
                        base @ (Operand::Symbol(_)
                        | Operand::Frame { .. }
                        | Operand::Special { .. }
                        | Operand::Lane),
                        offset,
                    ] => self.read(base).wrapping_add(self.read(offset)).into(),
                    _ => self.join(sources, ty.bits),
                };
                self.split(destinations, ty.bits, value);
            }
            Action::Load => {
                let loaded = self.access(memory, shared, sources, meaning, |old| old)?;
                for (&destination, index) in destinations.iter().zip(0..) {
                    let value = (loaded >> (index * ty.bits.min(64))) as u64;
                    self.write(destination, if ty.bits < 64 { ty.integer(value) as u64 } else { value });
                }
            }
            Action::Store => {
                let value = self.join(&sources[2..], ty.bits * meaning.lanes);
                self.access(memory, shared, sources, meaning, |_| value)?;
            }
            Action::Atomic(formula) => {
                let mut inputs = self.inputs(&sources[1..], meaning);
                let old = self.access(memory, shared, sources, meaning, |old| {
                    inputs.values[0] = old as u64;
                    formula(&mut inputs) as u128
                })?;
                self.split(destinations, ty.bits, old);
            }
            Action::Exchange => {
                let (expected, new) = sources[2..].split_at(sources.len() - 2 - destinations.len());
                let expected = (!expected.is_empty()).then(|| self.join(expected, ty.bits));
                let new = self.join(new, ty.bits);
                let exchange = |old| if expected.is_none_or(|expected| expected == old) { new } else { old };
                let old = self.access(memory, shared, sources, meaning, exchange)?;
                self.split(destinations, ty.bits, old);
            }
            Action::Barrier => match self.read(sources[0]) {
                0 => {
                    let position = std::ptr::from_ref(instruction).addr();
                    self.state = State::AtBarrier(Barrier { pc: self.pc, position });
                }
                number => {
                    return Err(Stop::Unknown {
                        instruction: format!("{} {number}", form.text),
                        pc: self.pc,
                    });
                }
            },
            Action::Collective(collective) => {
                let values = self.inputs(sources, meaning).values.map(|value| value as u32);
                let ([sources @ .., _], members) = (values, values[sources.len() - 1]);
                if !self.is_among(members) {
                    let (index, name) = (self.index, &form.text);
                    return self
                        .broken(format!("thread {index} is not in the mask {members:#x} of its `{name}`"));
                }
                self.state = State::InWarp(Request { form: instruction.form, collective, members, sources });
            }
            Action::Branch => self.frame.next = self.read(sources[0]) as usize,
            Action::BranchIndexed => {
                let index = self.read(sources[0]);
                let Some(&target) = sources[1..].get(index as usize) else {
                    return self.broken(format!("the index {index} is past the last branch target"));
                };
                self.frame.next = self.read(target) as usize;
            }
            Action::Call => self.call(destinations, self.read(sources[0]), &sources[1..])?,
            Action::Return => self.leave(),
            Action::Exit => self.state = State::Exited,
            Action::Trap => return Err(Stop::Trap { pc: self.pc }),
            Action::Nothing => {}
            Action::Unknown => return Err(Stop::Unknown { instruction: form.text.clone(), pc: self.pc }),
        }
        Ok(())
    }

    /// `set` and `setp`. A second predicate gets the upper lane's result for a packed type, or else the complement.
    fn compare(&mut self, destinations: &[Operand], sources: &[Operand], meaning: &Meaning) {
        let Meaning { ty, from, .. } = *meaning;
        let inputs = Inputs { ty: from.lane(), ..self.inputs(sources, meaning) };
        let answers = if from.is_packed {
            [0, 1].map(|index| lane(&inputs, index).satisfies_condition())
        } else {
            let answer = inputs.satisfies_condition();
            [answer, !answer]
        };
        let answers =
            answers.map(|answer| meaning.combine.map_or(answer, |op| op(answer, inputs.values[2] != 0)));
        if meaning.signature.starts_with('P') {
            destinations
                .iter()
                .zip(answers)
                .for_each(|(&predicate, answer)| self.write(predicate, answer.into()));
        } else {
            let truth = if ty.is_float() { ty.format().one() } else { u64::MAX };
            let [low, high] = answers.map(|answer| if answer { truth } else { 0 });
            self.write(destinations[0], if from.is_packed { high << 16 | low & 0xffff } else { low });
        }
    }

    /// Passes the value in memory through `update`, and returns what it was. Its address is the sum of the first two
    /// sources.
    fn access(
        &mut self,
        memory: &mut Memory,
        shared: &mut SharedMemory,
        sources: &[Operand],
        meaning: &Meaning,
        update: impl FnOnce(u128) -> u128,
    ) -> Result<u128, Stop> {
        let (mut address, pc) = (self.read(sources[0]).wrapping_add(self.read(sources[1])), self.pc);
        let size = (meaning.ty.bits / 8 * meaning.lanes) as usize;
        if address & (size as u64 - 1) != 0 {
            return Err(Stop::Misaligned { address, alignment: size as u64, pc });
        }
        let local = match meaning.space {
            Space::Local | Space::Parameter => Some(address),
            Space::Generic if is_local(address) => Some(address - LOCAL_WINDOW),
            Space::Generic | Space::Global | Space::Shared => None,
        };
        let bytes = match (local, meaning.space) {
            (Some(_), _) if !matches!(meaning.action, Action::Load | Action::Store) => {
                return self.broken("an atomic cannot address local memory".into());
            }
            (Some(offset), _) if offset < FRAME_GAP as u64 => None,
            (Some(offset), _) => self.local.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size)),
            (None, Space::Shared) => {
                let bits = if sources[0].size() == Some(4) { 32 } else { 64 };
                address = SHARED_WINDOW.wrapping_add(address & ones(bits));
                Some(shared.bytes_mut(address, size, pc)?)
            }
            (None, Space::Generic) if is_shared(address) => Some(shared.bytes_mut(address, size, pc)?),
            (None, _) => memory.bytes_mut(address, size),
        };
        let Some(bytes) = bytes else { return Err(Stop::Fault { address, pc }) };
        let old = from_wide_bytes(bytes);
        let new = update(old);
        if new != old {
            bytes.copy_from_slice(&new.to_le_bytes()[..size]);
        }
        if local.is_none() {
            let effect = match (meaning.action, meaning.is_strong) {
                (Action::Load, false) => Effect::Transfer(Kind::Load),
                (Action::Load, true) => Effect::Transfer(Kind::AtomicLoad),
                (Action::Store, false) => Effect::Transfer(Kind::Store),
                (Action::Store, true) => Effect::Transfer(Kind::AtomicStore),
                _ => Effect::Update { flipped: old ^ new, compares: meaning.signature == "t=att" },
            };
            shared.note(Access { thread: self.index, pc, address, size, effect })?;
        }
        Ok(old)
    }

    fn enter(&mut self, function: &'a Function) -> Result<(), Stop> {
        // An odd multiple of the alignment gives no more alignment than was declared.
        let alignment = function.frame_alignment as usize;
        let base = (self.local.len() + FRAME_GAP).next_multiple_of(alignment) | alignment;
        let (end, first_register) = (base + function.frame_size as usize, self.registers.len());
        if end > STACK_LIMIT || first_register > REGISTER_LIMIT {
            return Err(Stop::StackOverflow { pc: self.pc });
        }
        self.local.resize(end, JUNK_BYTE);
        let seeds = first_register as u64 + u64::from(self.special[0][0])..;
        self.registers
            .extend(function.registers.iter().zip(seeds).map(|(&bits, seed)| junk(seed) & ones(bits.into())));
        self.frame = Frame { function, next: 0, first_register, base };
        Ok(())
    }

    fn call(&mut self, results: &[Operand], address: u64, arguments: &[Operand]) -> Result<(), Stop> {
        let offset = address.wrapping_sub(FUNCTIONS);
        let Some(callee) =
            self.module.functions.get((offset / 16) as usize).filter(|_| offset.is_multiple_of(16))
        else {
            return Err(Stop::Fault { address, pc: self.pc });
        };
        if !callee.is_defined || callee.is_kernel {
            return self.broken(format!("`{}` is not a device function of this module", callee.name));
        }
        if !fits(results, &callee.results) || !fits(arguments, &callee.parameters) {
            return self.broken(format!("the call does not match the parameters of `{}`", callee.name));
        }
        let caller = self.frame;
        self.callers.push(caller);
        self.enter(callee)?;
        self.pass(caller, arguments, &callee.parameters);
        Ok(())
    }

    fn leave(&mut self) {
        let Some(caller) = self.callers.pop() else {
            self.state = State::Exited;
            return;
        };
        let callee = std::mem::replace(&mut self.frame, caller);
        let (results, _) = caller.function.operands(&caller.function.code[caller.next - 1]);
        self.pass(callee, &callee.function.results, results);
        self.registers.truncate(callee.first_register);
        self.local.truncate(caller.base + caller.function.frame_size as usize);
        // The carry flag is not preserved across a call, so clobber it.
        self.carry ^= 1;
    }

    /// Copies arguments or results from the frame `from` into the current one.
    fn pass(&mut self, from: Frame, sources: &[Operand], destinations: &[Operand]) {
        for (&source, &destination) in sources.iter().zip(destinations) {
            for start in (0..destination.size().unwrap_or(0) as usize).step_by(8) {
                let part = |base: usize, offset: u32, size: u32| {
                    base + offset as usize + start..base + offset as usize + (size as usize).min(start + 8)
                };
                let value = match source {
                    Operand::Frame { offset, size } => from_bytes(&self.local[part(from.base, offset, size)]),
                    Operand::Register { slot, .. } => {
                        self.registers[from.first_register + slot as usize + start / 8]
                    }
                    constant => self.read(constant),
                };
                match destination {
                    Operand::Frame { offset, size } => {
                        to_bytes(&mut self.local[part(self.frame.base, offset, size)], value)
                    }
                    Operand::Register { slot, bits } => {
                        self.write(Operand::Register { slot: slot + start as u32 / 8, bits }, value);
                    }
                    _ => {}
                }
            }
        }
    }
}

fn lane<'m>(inputs: &Inputs<'m>, index: u32) -> Inputs<'m> {
    Inputs { values: inputs.values.map(|value| value >> (16 * index) & 0xffff), ..*inputs }
}

fn by_lane(inputs: &Inputs, formula: Formula) -> i128 {
    formula(&mut lane(inputs, 1)) << 16 | formula(&mut lane(inputs, 0)) & 0xffff
}

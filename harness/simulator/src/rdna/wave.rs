//! The registers of one wave, and the instructions that work on them.

use super::counters::Counters;
use super::decode::{Instruction, Modifiers, Operation};
use super::floats::convert;
use super::hazards::{Hazards, check_form};
use super::operand::{Class, EXEC, Half, Operand, SCC, VGPR};
use super::ordering::Fence;
use super::table::{Action, Formula, Inputs};
use super::{LANES, field, lanes};
use crate::barrier::Barrier;
use crate::float::{Format, NEAREST};
use crate::shared::SharedMemory;
use crate::{Bias, Memory, Options, Stop, from_bytes, junk, ones};

pub struct Wave {
    /// The position in the workgroup.
    pub index: u32,
    /// The lanes that have a work-item.
    pub launched: u32,
    /// The SGPRs, indexed by operand code, so VCC, M0 and EXEC are included.
    pub scalars: [u32; 128],
    pub vectors: Vec<[u32; LANES]>,
    pub scratch: [Vec<u8>; LANES],
    pub scratch_limit: usize,
    /// The address of the current instruction.
    pub pc: u64,
    next_pc: u64,
    scc: bool,
    hazards: Hazards,
    pub counters: Counters,
    pub fence: Fence,
    /// The barrier that the wave waits at.
    pub barrier: Option<Barrier>,
    bias: Bias,
    /// The latest store, unless a wait has covered it: each lane's address and size, and the bytes that it overwrote.
    pub store_under_way: Vec<(u64, usize, [u8; 16])>,
    /// Whether the wave has asked the host to abort the queue.
    pub has_interrupted: bool,
    pub has_ended: bool,
}

/// A vector instruction's result in each lane, and its mask result.
type Results = ([u64; LANES], u32);

impl Wave {
    pub fn new(
        entry: u64,
        index: u32,
        active: usize,
        vector_registers: usize,
        scratch_limit: usize,
        options: Options,
    ) -> Wave {
        let launched = ones(active as u32) as u32;
        let mut scalars = std::array::from_fn(|index| junk(index as u64) as u32);
        scalars[usize::from(EXEC)..].copy_from_slice(&[launched, 0]);
        let register = |index| std::array::from_fn(|lane| junk((128 + LANES * index + lane) as u64) as u32);
        Wave {
            index,
            launched,
            scalars,
            vectors: (0..vector_registers).map(register).collect(),
            scratch: Default::default(),
            scratch_limit,
            pc: entry,
            next_pc: entry,
            scc: true,
            hazards: Hazards::default(),
            counters: Counters::new(options.is_flat_in_order),
            fence: Fence::None,
            barrier: None,
            bias: options.bias,
            store_under_way: Vec::new(),
            has_interrupted: false,
            has_ended: false,
        }
    }

    /// Executes up to `steps` instructions, and returns how many it did.
    pub fn run(&mut self, memory: &mut Memory, shared: &mut SharedMemory, steps: u64) -> Result<u64, Stop> {
        for step in 0..steps {
            if self.has_ended || self.barrier.is_some() {
                return Ok(step);
            }
            let instruction = self.fetch(memory)?;
            let checked = check_form(&instruction, self.vectors.len())
                .and_then(|()| self.hazards.issue(&instruction, &self.counters));
            checked.map_err(|rule| Stop::Rule { rule, pc: self.pc })?;
            self.execute(&instruction, memory, shared)?;
            self.counters.issue(&instruction.first);
        }
        Ok(steps)
    }

    fn fetch(&mut self, memory: &Memory) -> Result<Instruction, Stop> {
        let (address, pc) = (self.next_pc, self.pc);
        if !address.is_multiple_of(4) {
            return Err(Stop::Misaligned { address, alignment: 4, pc });
        }
        let code = [12, 8, 4].into_iter().find_map(|size| memory.bytes(address, size));
        let code = code.ok_or(Stop::Fault { address, pc })?;
        let Some(instruction) = Instruction::decode(code) else {
            let words: Vec<_> =
                code.chunks(4).take(2).map(|word| format!("{:08x}", from_bytes(word))).collect();
            return Err(Stop::Unknown { instruction: words.join(" "), pc: address });
        };
        (self.pc, self.next_pc) = (address, address + instruction.size as u64);
        Ok(instruction)
    }

    /// The work-item of `lane`, by its index in the workgroup.
    pub fn thread(&self, lane: usize) -> Option<u32> {
        (self.launched >> lane & 1 != 0).then_some(self.index * LANES as u32 + lane as u32)
    }

    pub fn exec(&self) -> u32 {
        self.scalars[usize::from(EXEC)]
    }

    /// The register or pair of a scalar operand, or the value of a constant.
    pub fn scalar(&self, operand: Operand, literal: u32) -> u64 {
        if operand.is_scalar() {
            let words = &self.scalars[usize::from(operand.code)..][..operand.words().into()];
            words.iter().rev().fold(0, |all, &word| all << 32 | u64::from(word))
        } else if operand.code == SCC {
            self.scc.into()
        } else {
            operand.constant(literal).unwrap_or(0)
        }
    }

    pub fn set_scalar(&mut self, operand: Operand, value: u64) {
        if operand.is_scalar() {
            let words = &mut self.scalars[usize::from(operand.code)..][..operand.words().into()];
            words.copy_from_slice(&[value as u32, (value >> 32) as u32][..words.len()]);
        }
    }

    /// One lane of a vector operand of any width.
    pub fn lane(&self, operand: Operand, lane: usize) -> u128 {
        let registers = &self.vectors[usize::from(operand.code - VGPR)..][..operand.words().into()];
        let all = registers.iter().rev().fold(0, |all, register| all << 32 | u128::from(register[lane]));
        if operand.half == Half::High { all >> 16 } else { all }
    }

    /// A 16-bit result keeps the other half of its register.
    pub fn set_lane(&mut self, operand: Operand, lane: usize, value: u128) {
        let registers = &mut self.vectors[usize::from(operand.code - VGPR)..][..operand.words().into()];
        for (index, register) in registers.iter_mut().enumerate() {
            let word = (value >> (32 * index)) as u32;
            register[lane] = match (operand.kind.bits, operand.half) {
                (16, Half::Low) => register[lane] & 0xffff_0000 | word & 0xffff,
                (16, Half::High) => register[lane] & 0xffff | word << 16,
                _ => word,
            };
        }
    }

    /// Every lane of an operand of up to 64 bits. The bits above the operand's width are undefined.
    pub fn read(&self, operand: Operand, literal: u32) -> [u64; LANES] {
        let shift = if operand.half == Half::High { 16 } else { 0 };
        if !operand.is_vector() {
            let value = self.scalar(operand, literal) >> shift;
            let is_mask = operand.kind.class == Class::Mask;
            return if is_mask { std::array::from_fn(|lane| value >> lane & 1) } else { [value; LANES] };
        }
        let first = usize::from(operand.code - VGPR);
        let (low, high) = (&self.vectors[first], &self.vectors[first + usize::from(operand.words()) - 1]);
        std::array::from_fn(|lane| (u64::from(high[lane]) << 32 | u64::from(low[lane])) >> shift)
    }

    /// The `Inputs` of a formula for `operation`, with the sources left zero.
    pub fn context(&self, operation: &Operation) -> Inputs {
        Inputs {
            a: 0,
            b: 0,
            c: 0,
            d: 0,
            flag: self.scc,
            from: operation.inputs[0].kind.format(),
            to: operation.outputs[0].kind.format(),
            opcode: operation.entry.opcode,
            neg: operation.modifiers.packed_neg[0],
            lane: 0,
            exec: self.exec(),
            pc: self.next_pc,
            bias: self.bias,
        }
    }

    fn execute(
        &mut self,
        instruction: &Instruction,
        memory: &mut Memory,
        shared: &mut SharedMemory,
    ) -> Result<(), Stop> {
        let operation @ &Operation { entry, outputs: [output, _], inputs, literal, .. } = &instruction.first;
        let source = |index: usize| self.scalar(inputs[index], literal);
        match entry.action {
            Action::Scalar(formula) => {
                let [a, b] = [0, 1].map(|index| inputs[index].kind.extend(source(index)));
                let mut x = Inputs { a, b, ..self.context(operation) };
                let result = formula(&mut x);
                (self.scc, self.scalars[usize::from(EXEC)], self.next_pc) = (x.flag, x.exec, x.pc);
                self.set_scalar(output, result as u64);
            }
            Action::Wait => {
                self.counters.wait_for_vmcnt(field(literal.into(), 10, 6).into());
                self.wait_for_lgkmcnt(field(literal.into(), 4, 6).into());
            }
            Action::WaitVectorMemory => self.counters.wait_for_vmcnt(source(0) + source(1)),
            Action::WaitScalarMemory => self.wait_for_lgkmcnt(source(0) + source(1)),
            Action::WaitStores if source(0) + source(1) == 0 => self.wait_for_stores(),
            Action::WaitIdle => {
                self.counters.wait_for_vmcnt(0);
                self.wait_for_lgkmcnt(0);
                self.wait_for_stores();
                self.hazards.wait_for_vector_results();
            }
            Action::Barrier => self.arrive_at_barrier()?,
            Action::Invalidate => self.invalidate(shared),
            Action::WaitDependencies if field(literal.into(), 12, 4) == 0 => {
                self.hazards.wait_for_vector_results()
            }
            Action::WaitDependencies | Action::WaitStores | Action::Nothing => {}
            Action::Message | Action::Request => self.send(operation, memory)?,
            Action::Halt if literal & 1 == 0 => {}
            Action::Halt => return Err(self.halt()),
            Action::End => self.has_ended = true,
            Action::Vector(_) | Action::Transcendental(_) | Action::Packed(_) | Action::Mixed(_) => {
                // Both halves of a dual instruction read before either writes.
                let second = instruction.second.as_ref().map(|second| (second, self.compute(second)));
                self.commit(operation, &self.compute(operation));
                if let Some((second, results)) = &second {
                    self.commit(second, results);
                }
            }
            Action::ReadLane => {
                self.set_scalar(output, self.lane(inputs[0], source(1) as usize % LANES) as u64)
            }
            Action::ReadFirstLane => {
                self.set_scalar(output, self.lane(inputs[0], lanes(self.exec()).next().unwrap_or(0)) as u64);
            }
            Action::WriteLane => self.set_lane(output, source(1) as usize % LANES, source(0).into()),
            Action::ScalarLoad => self.scalar_load(operation, memory)?,
            Action::Swizzle if literal >> 15 != 0 => {
                return Err(Stop::Unknown {
                    instruction: format!("ds_swizzle_b32 offset:{literal}"),
                    pc: self.pc,
                });
            }
            Action::Permute | Action::Swizzle => {
                let [first, second] = [0, 2].map(|index| self.read(inputs[index], 0));
                for lane in lanes(self.exec()) {
                    let (from, data) = match operation.entry.action {
                        Action::Permute => ((first[lane] as u32).wrapping_add(literal) / 4, second),
                        _ => ((lane as u32 & literal | literal >> 5) ^ literal >> 10, first),
                    };
                    let from = from as usize % LANES;
                    let is_enabled = self.exec() >> from & 1 != 0;
                    self.set_lane(output, lane, if is_enabled { data[from].into() } else { 0 });
                }
            }
            Action::Load { .. }
            | Action::Store { .. }
            | Action::LoadPair { .. }
            | Action::StorePair { .. }
            | Action::Atomic(_) => self.access(operation, memory, shared)?,
        }
        Ok(())
    }

    fn compute(&self, operation: &Operation) -> Results {
        let Modifiers { neg, abs, clamp, packed_neg, packed_select, .. } = operation.modifiers;
        let mut raw = operation.inputs.map(|input| self.read(input, operation.literal));
        // LLVM lets the result overlap the addend's high word when it needs only the sum's low word, so corrupt only
        // the high word.
        if operation.is_wide_multiply() && operation.inputs[2].overlaps(operation.outputs[0]) {
            raw[2] = raw[2].map(|addend| addend ^ junk(addend) << 32);
        }
        let mut x = self.context(operation);
        // Source `index` of `lane`, with the modifiers that have its bit set.
        let source = |index: usize, lane: usize, neg: u8, select: u8| {
            let kind = operation.inputs[index].kind;
            let sign = |modifier: u8| u64::from(modifier >> index & 1) << (kind.bits - 1);
            kind.extend((raw[index][lane] >> (16 * (select >> index & 1))) & !sign(abs) ^ sign(neg))
        };
        let finish = |formula: Formula, x: &mut Inputs| {
            let (result, kind) = (formula(x), operation.outputs[0].kind);
            (if clamp { kind.clamp(result) } else { result }) as u64
        };
        let (mut values, mut mask) = ([0; LANES], 0);
        for lane in lanes(x.exec) {
            let sources = |neg, select| [0, 1, 2, 3].map(|index| source(index, lane, neg, select));
            x.lane = lane as u32;
            values[lane] = match operation.entry.action {
                Action::Packed(formula) => (0..2).fold(0, |both, half| {
                    [x.a, x.b, x.c, x.d] = sources(packed_neg[half], packed_select[half]);
                    both | (finish(formula, &mut x) & 0xffff) << (16 * half)
                }),
                Action::Mixed(formula) => {
                    let widen = |i: usize| {
                        convert(
                            source(i, lane, neg, 0),
                            operation.inputs[i].kind.format(),
                            Format::F32,
                            NEAREST,
                        )
                    };
                    ([x.a, x.b, x.c], x.from) = ([0, 1, 2].map(widen), Format::F32);
                    finish(formula, &mut x)
                }
                Action::Vector(formula) | Action::Transcendental(formula) => {
                    [x.a, x.b, x.c, x.d] = sources(neg, 0);
                    finish(formula, &mut x)
                }
                _ => 0,
            };
            let bit = if operation.outputs[0].is_vector() { x.flag } else { values[lane] != 0 };
            mask |= u32::from(bit) << lane;
        }
        (values, mask)
    }

    fn commit(&mut self, operation: &Operation, (values, mask): &Results) {
        for output in operation.outputs {
            if output.is_vector() {
                lanes(self.exec()).for_each(|lane| self.set_lane(output, lane, values[lane].into()));
            } else {
                self.set_scalar(output, (*mask).into());
            }
        }
    }
}

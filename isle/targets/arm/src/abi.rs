//! The calling conventions, which all pass values as the VFP variant of the AAPCS does.

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Signature, Type};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use eyot_ir::Result;
use eyot_ir::policy::pieces;
use eyot_machine::abi::{Assignment, Conventions, Passing, Place, StackArea, no_convention};
use eyot_machine::allocatable::Allocatable;
use eyot_machine::backend::Settings;
use eyot_risc::operands::{v, x};
use regalloc2::PReg;

use crate::legality::Legality;
use crate::registers::PINNED;

pub struct Target {
    pub flags: Flags,
    pub legality: Legality,
    pub flushes: bool,
    pub registers: Allocatable,
}

impl Target {
    pub fn new(settings: &Settings) -> Self {
        let flags = settings.flags.clone();
        let volatile = (0..4).map(x).chain((0..4).chain(8..16).map(v)).collect();
        let general = (4..11).map(x).filter(|&register| register != PINNED || !flags.enable_pinned_reg());
        Self {
            registers: Allocatable::new(volatile, general.chain((4..8).map(v)).collect()),
            legality: Legality { has_fp16: settings.has("has_fp16") },
            flushes: settings.has("flush_subnormals"),
            flags,
        }
    }
}

impl Conventions for Target {
    const POINTER: Type = I32;
    const EXCEPTION_PAYLOADS: &'static [PReg] = &[x(0), x(1)];

    fn registers(&self) -> &Allocatable {
        &self.registers
    }

    fn assign(&self, signature: &Signature) -> Result<Assignment> {
        let convention = signature.call_conv;
        if matches!(convention, CallConv::Winch | CallConv::Probestack | CallConv::AppleAarch64) {
            return Err(no_convention("ARMv7", convention));
        }
        let (mut results, mut parameters) = (Places::default(), Places::default());
        signature.returns.iter().try_for_each(|result| results.assign(self.legality, result))?;
        let result_bytes = results.stack.bytes().next_multiple_of(8);
        let return_area = (result_bytes > 0).then_some(Place::Register(x(0)));
        parameters.next_integer = return_area.is_some().into();
        signature.params.iter().try_for_each(|parameter| parameters.assign(self.legality, parameter))?;
        Ok(Assignment {
            argument_bytes: parameters.stack.bytes().next_multiple_of(8),
            parameters: parameters.passed,
            results: results.passed,
            return_area,
            result_bytes,
            alignment: 8,
            callee_pops: convention == CallConv::Tail,
            ..Assignment::default()
        })
    }
}

/// Assigns argument registers, and then stack slots.
#[derive(Default)]
struct Places {
    next_integer: usize,
    /// A bit for each of S0 to S15 that is taken.
    taken: u16,
    stack: StackArea,
    passed: Vec<Passing>,
}

impl Places {
    fn assign(&mut self, legality: Legality, value: &AbiParam) -> Result<()> {
        let AbiParam { value_type: whole, extension, purpose } = *value;
        if let ArgumentPurpose::StructArgument(bytes) = purpose {
            let offset = self.stack.take(u64::from(bytes).next_multiple_of(4), 4)?;
            self.passed.push(Passing::Struct { offset, bytes });
            return Ok(());
        }
        let pieces = pieces(&legality, whole);
        if pieces[0].is_int() {
            // A multi-word integer starts at an even register or stack slot. As in LLVM, it may continue on the stack.
            let mut alignment = pieces.len().min(2);
            for ty in pieces {
                let number = self.next_integer.next_multiple_of(alignment);
                let place = match number {
                    0..4 => Place::Register(x(number)),
                    _ => Place::Stack(self.stack.take(4, 4 * alignment as u64)?),
                };
                (self.next_integer, alignment) = (number + 1, 1);
                self.passed.push(Passing::Direct { ty, place, extension });
            }
            return Ok(());
        }
        for ty in pieces {
            let bytes = ty.bytes().max(4);
            let passing = match self.back_fill(bytes as usize / 4) {
                Some(slot) if slot % 4 == 0 => {
                    Passing::Direct { ty, place: Place::Register(v(slot / 4)), extension }
                }
                Some(slot) => Passing::Part { ty, register: v(slot / 4), start: slot as u8 % 4 * 4 },
                None => {
                    let place = Place::Stack(self.stack.take(bytes.into(), bytes.min(8).into())?);
                    Passing::Direct { ty, place, extension }
                }
            };
            self.passed.push(passing);
        }
        Ok(())
    }

    /// The lowest aligned run of `count` free S registers. Once a value has gone on the stack, back-filling stops.
    fn back_fill(&mut self, count: usize) -> Option<usize> {
        let run = |slot: usize| ((1 << count) - 1) << slot;
        let slot = (0..16).step_by(count).find(|&slot| self.taken & run(slot) == 0);
        self.taken |= slot.map_or(u16::MAX, run);
        slot
    }
}

//! The calling conventions: where arguments and results go, and which registers are callee-saved.

use cranelift_codegen::ir::types::{I64, I128};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, ArgumentPurpose, Signature, Type};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use eyot_ir::Result;
use eyot_ir::policy::pieces;
use eyot_machine::abi::{Assignment, Conventions, Passing, Place, StackArea, no_convention};
use eyot_machine::allocatable::Allocatable;
use eyot_machine::backend::Settings;
use eyot_risc::operands::{v, x};
use eyot_target::target_lexicon::BinaryFormat;
use regalloc2::{PReg, PRegSet};

use crate::features;
use crate::legality::Legality;
use crate::protection::BranchProtection;
use crate::registers::PINNED;

/// Holds the address of results that go in memory.
const RESULT_ADDRESS: Place = Place::Register(x(8));

pub struct Target {
    pub flags: Flags,
    pub legality: Legality,
    pub format: BinaryFormat,
    pub has_dotprod: bool,
    pub has_i8mm: bool,
    pub uses_csdb: bool,
    pub protection: BranchProtection,
    pub registers: Allocatable,
}

impl Target {
    pub fn new(settings: &Settings) -> Self {
        let flags = settings.flags.clone();
        let is_free = |&register: &PReg| register != PINNED || !flags.enable_pinned_reg();
        let volatile = (0..16).map(x).chain((0..8).chain(16..32).map(v)).collect();
        let kept = (19..29).map(x).filter(is_free).chain((8..16).map(v)).collect();
        let has_sve = settings.has("has_sve");
        Self {
            flags,
            legality: Legality {
                has_fp16: settings.has("has_fp16") || has_sve,
                has_lse: settings.has("has_lse"),
                has_sve2: settings.has("has_sve2") && has_sve,
                sve_bits: if has_sve { features::sve_bits(settings.features) } else { 0 },
            },
            format: settings.triple.binary_format,
            has_dotprod: settings.has("has_dotprod"),
            has_i8mm: settings.has("has_i8mm"),
            uses_csdb: settings.has("use_csdb"),
            protection: BranchProtection::new(settings),
            registers: Allocatable::new(volatile, kept),
        }
    }
}

impl Conventions for Target {
    const POINTER: Type = I64;
    const EXCEPTION_PAYLOADS: &'static [PReg] = &[x(0), x(1)];

    fn registers(&self) -> &Allocatable {
        &self.registers
    }

    fn assign(&self, signature: &Signature) -> Result<Assignment> {
        let convention = signature.call_conv;
        if matches!(convention, CallConv::Winch | CallConv::Probestack) {
            return Err(no_convention("AArch64", convention));
        }
        let mut assignment =
            Assignment { callee_pops: convention == CallConv::Tail, alignment: 16, ..Assignment::default() };
        let mut results = Places::new(self.legality, convention);
        for result in &signature.returns {
            results.assign(result, &mut assignment.results)?;
        }
        assignment.result_bytes = results.stack.bytes().next_multiple_of(16);
        assignment.return_area = (assignment.result_bytes > 0).then_some(RESULT_ADDRESS);

        let mut places = Places::new(self.legality, convention);
        for parameter in &signature.params {
            places.assign_parameter(parameter, &mut assignment.parameters)?;
        }
        assignment.argument_bytes = places.stack.bytes().next_multiple_of(16);
        Ok(assignment)
    }

    fn clobbers(&self, callee: CallConv, catches: bool, vector_bytes: u32) -> PRegSet {
        let clobbers = self.registers.clobbers(callee, catches);
        if vector_bytes > Self::preserved_bytes(callee) {
            clobbers | (0..32).map(v).collect()
        } else {
            clobbers
        }
    }

    fn preserved_bytes(convention: CallConv) -> u32 {
        if convention == CallConv::PreserveAll { 16 } else { 8 }
    }
}

/// Assigns argument registers, and then stack slots.
struct Places {
    legality: Legality,
    convention: CallConv,
    next_integer: usize,
    next_vector: usize,
    stack: StackArea,
}

impl Places {
    fn new(legality: Legality, convention: CallConv) -> Self {
        // Cranelift's `tail` leaves the first two registers alone.
        let next_integer = if convention == CallConv::Tail { 2 } else { 0 };
        Self { legality, convention, next_integer, next_vector: 0, stack: StackArea::default() }
    }

    fn next(&mut self, ty: Type) -> Result<Place> {
        let (next, register): (_, fn(usize) -> PReg) =
            if ty.is_int() { (&mut self.next_integer, x) } else { (&mut self.next_vector, v) };
        if *next < 8 {
            *next += 1;
            return Ok(Place::Register(register(*next - 1)));
        }
        let bytes = ty.bytes().max(if self.convention == CallConv::AppleAarch64 { 1 } else { 8 }).into();
        self.stack.take(bytes, bytes).map(Place::Stack)
    }

    fn assign(&mut self, value: &AbiParam, passed: &mut Vec<Passing>) -> Result<()> {
        let AbiParam { value_type: whole, extension, .. } = *value;
        let in_memory = whole == I128 && self.next_integer > 6;
        if whole == I128 && !in_memory && self.convention != CallConv::AppleAarch64 {
            self.next_integer = self.next_integer.next_multiple_of(2);
        }
        let start = in_memory.then(|| self.stack.take(whole.bytes().into(), 16)).transpose()?;
        for (index, ty) in (0..).zip(pieces(&self.legality, whole)) {
            let place = match start {
                Some(start) => Place::Stack(start + index * ty.bytes()),
                // An extended integer takes a whole 64-bit register or slot.
                None => {
                    self.next(if ty.is_int() && extension != ArgumentExtension::None { I64 } else { ty })?
                }
            };
            passed.push(Passing::Direct { ty, place, extension });
        }
        Ok(())
    }

    fn assign_parameter(&mut self, parameter: &AbiParam, passed: &mut Vec<Passing>) -> Result<()> {
        let AbiParam { value_type: ty, extension, purpose } = *parameter;
        match purpose {
            ArgumentPurpose::StructArgument(bytes) => {
                let offset = self.stack.take(u64::from(bytes).next_multiple_of(8), 8)?;
                passed.push(Passing::Struct { offset, bytes });
            }
            ArgumentPurpose::StructReturn => {
                passed.push(Passing::Direct { ty, place: RESULT_ADDRESS, extension })
            }
            _ => self.assign(parameter, passed)?,
        }
        Ok(())
    }
}

//! The calling conventions: where arguments and results go, and which registers are callee-saved.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Signature, Type};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use eyot_ir::Result;
use eyot_ir::policy::pieces;
use eyot_machine::abi::{Assignment, Conventions, Passing, Place, StackArea, no_convention};
use eyot_machine::allocatable::Allocatable;
use eyot_machine::backend::Settings;
use eyot_risc::operands::{q, v, x};
use regalloc2::{PReg, PRegSet, RegClass};

use crate::extensions::{Extension, Extensions};
use crate::registers::PINNED;

/// The number of `a0` and of `fa0`.
const FIRST_ARGUMENT: usize = 10;
/// C preserves `fs1`, but Cranelift's code does not. So it is never allocated, and a C function saves it for its caller if
/// it calls into another convention.
pub const FS1: PReg = v(9);

pub struct Target {
    pub flags: Flags,
    pub extensions: Extensions,
    registers: Allocatable,
}

impl Target {
    pub fn new(settings: &Settings) -> Self {
        let (flags, extensions) = (settings.flags.clone(), Extensions::new(settings));
        let vectors: PRegSet = (1..32).map(q).filter(|_| extensions.has(Extension::V)).collect();
        let integers = (5..8).chain(10..18).chain(28..30).map(x);
        let volatile: PRegSet = integers.chain((0..8).chain(10..18).chain(28..32).map(v)).collect();
        let is_free = |&register: &PReg| register != PINNED || !flags.enable_pinned_reg();
        let kept = (9..10).chain(18..28).map(x).filter(is_free).chain((8..9).chain(18..28).map(v)).collect();
        // Most compressed instructions can name only registers 8 to 15.
        let compressible: PRegSet = (10..16).flat_map(|number| [x(number), v(number)]).collect();
        let registers = Allocatable::preferring(compressible | vectors, volatile | vectors, kept)
            .pairing_vectors_above(extensions.register_bytes);
        Self { flags, extensions, registers }
    }

    fn places(&self, registers: usize) -> Places {
        let end = FIRST_ARGUMENT + registers;
        Places { extensions: self.extensions, next: [FIRST_ARGUMENT; 2], end, stack: StackArea::default() }
    }
}

impl Conventions for Target {
    const POINTER: Type = I64;
    const EXCEPTION_PAYLOADS: &'static [PReg] = &[x(FIRST_ARGUMENT), x(FIRST_ARGUMENT + 1)];

    fn class_of(ty: Type) -> RegClass {
        match ty {
            _ if ty.is_int() => RegClass::Int,
            _ if ty.is_float() => RegClass::Float,
            _ => RegClass::Vector,
        }
    }

    fn registers(&self) -> &Allocatable {
        &self.registers
    }

    fn assign(&self, signature: &Signature) -> Result<Assignment> {
        let convention = signature.call_conv;
        if matches!(convention, CallConv::Winch | CallConv::Probestack) {
            return Err(no_convention("RISC-V", convention));
        }
        let (mut results, mut places) = (self.places(2), self.places(8));
        let mut assignment =
            Assignment { callee_pops: convention == CallConv::Tail, alignment: 16, ..Assignment::default() };
        signature.returns.iter().try_for_each(|result| results.assign(result, &mut assignment.results))?;
        assignment.result_bytes = results.stack.bytes().next_multiple_of(16);
        assignment.return_area = (assignment.result_bytes > 0).then(|| places.next(I64)).transpose()?;
        signature.params.iter().try_for_each(|param| places.assign(param, &mut assignment.parameters))?;
        assignment.argument_bytes = places.stack.bytes().next_multiple_of(16);
        Ok(assignment)
    }

    fn clobbers(&self, callee: CallConv, catches: bool, vector_bytes: u32) -> PRegSet {
        let mut clobbers = self.registers.clobbers(callee, catches);
        if !matches!(callee, CallConv::SystemV | CallConv::PreserveAll) {
            clobbers.add(FS1);
        }
        let is_cut =
            |own: &PReg| own.class() == RegClass::Vector && vector_bytes > Self::preserved_bytes(callee);
        clobbers | self.registers.all.into_iter().filter(is_cut).collect()
    }
}

/// Assigns argument registers, and then stack slots. Vectors always go on the stack, as in Cranelift.
struct Places {
    extensions: Extensions,
    /// The next general register, and the next float one.
    next: [usize; 2],
    end: usize,
    stack: StackArea,
}

impl Places {
    fn next(&mut self, ty: Type) -> Result<Place> {
        let class = Target::class_of(ty);
        if let Some(next) = self.next.get_mut(class as usize).filter(|next| **next < self.end) {
            *next += 1;
            return Ok(Place::Register(PReg::new(*next - 1, class)));
        }
        let bytes = u64::from(ty.bytes().max(8));
        self.stack.take(bytes, bytes.min(16)).map(Place::Stack)
    }

    fn assign(&mut self, value: &AbiParam, passed: &mut Vec<Passing>) -> Result<()> {
        if let ArgumentPurpose::StructArgument(bytes) = value.purpose {
            let offset = self.stack.take(u64::from(bytes).next_multiple_of(8), 8)?;
            passed.push(Passing::Struct { offset, bytes });
            return Ok(());
        }
        for ty in pieces(&self.extensions, value.value_type) {
            passed.push(Passing::Direct { ty, place: self.next(ty)?, extension: value.extension });
        }
        Ok(())
    }
}

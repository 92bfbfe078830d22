//! The calling conventions: where arguments and results go, and which registers are callee-saved.

use cranelift_codegen::ir::types::{F64, I64, I128};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Signature, Type};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use eyot_ir::policy::pieces;
use eyot_ir::{Holding, Policy, Result};
use eyot_machine::abi::{Assignment, Conventions, Duplicate, Passing, Place, StackArea, no_convention};
use eyot_machine::allocatable::Allocatable;
use eyot_machine::backend::Settings;
use eyot_target::target_lexicon::BinaryFormat;
use regalloc2::{PReg, PRegSet};

use crate::legality::Legality;
use crate::registers::*;

pub const STACK_ALIGNMENT: u32 = 16;

/// The shadow space, where a `windows_fastcall` callee may store its register arguments.
const SHADOW_BYTES: u64 = 32;

pub struct Target {
    pub flags: Flags,
    pub format: BinaryFormat,
    pub has_avx_vnni: bool,
    registers: Allocatable,
    /// For `windows_fastcall`, in which fewer registers are free to use.
    fastcall_registers: Allocatable,
}

impl Target {
    pub fn new(settings: &Settings) -> Self {
        let flags = settings.flags.clone();
        let general: PRegSet = [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11].into_iter().collect();
        let is_free = |&register: &PReg| register != PINNED || !flags.enable_pinned_reg();
        let kept: PRegSet = [RBX, gpr(12), gpr(13), gpr(14), PINNED].into_iter().filter(is_free).collect();
        // The first eight vector registers have shorter encodings.
        let (short, volatile) = (general | xmm_range(0..8), general | xmm_range(0..16));
        let [registers, fastcall_registers] = [PRegSet::empty(), kept_only_by_windows()]
            .map(|more| Allocatable::preferring(short & more.invert(), volatile, kept | more));
        let (format, has_avx_vnni) = (settings.triple.binary_format, settings.has("has_avx_vnni"));
        Self { flags, format, has_avx_vnni, registers, fastcall_registers }
    }

    /// The callee-saved registers of a convention. Of a vector register, only the low 128 bits are saved.
    pub fn preserved(&self, convention: CallConv) -> PRegSet {
        let preserved = self.registers.preserved(convention);
        match convention {
            CallConv::WindowsFastcall => preserved | kept_only_by_windows(),
            _ => preserved,
        }
    }

    fn assign_results(&self, signature: &Signature, assignment: &mut Assignment) -> Result<()> {
        let (integers, vectors): (&[_], _) = match signature.call_conv {
            CallConv::Tail => (&[RAX, RCX, RDX, RSI, RDI, R8, R9, R10], 8),
            CallConv::WindowsFastcall => (&[RAX, RDX], 1),
            _ if self.flags.enable_llvm_abi_extensions() => (&[RAX, RDX, RCX], 2),
            _ => (&[RAX, RDX], 2),
        };
        // Clang returns a wide vector in up to four registers. Where C uses memory, `c_abi` has already arranged that.
        let is_c = matches!(signature.call_conv, CallConv::SystemV | CallConv::WindowsFastcall);
        let is_one_vector = matches!(signature.returns[..], [only] if only.value_type.is_vector());
        let mut places = Places::new(integers, if is_c && is_one_vector { 4 } else { vectors }, false);
        for result in &signature.returns {
            for ty in pieces(&Legality, result.value_type) {
                assignment.results.push(Passing::Direct {
                    ty,
                    place: places.next(ty)?,
                    extension: result.extension,
                });
            }
        }
        assignment.result_bytes = places.stack.bytes().next_multiple_of(STACK_ALIGNMENT);
        Ok(())
    }
}

fn kept_only_by_windows() -> PRegSet {
    xmm_range(6..16).with(RSI).with(RDI)
}

impl Conventions for Target {
    const POINTER: Type = I64;
    const EXCEPTION_PAYLOADS: &'static [PReg] = &[RAX, RDX];
    const TAIL_CALL_TARGET: Option<PReg> = Some(R11);

    fn registers(&self) -> &Allocatable {
        &self.registers
    }

    fn registers_in(&self, own: CallConv) -> &Allocatable {
        if own == CallConv::WindowsFastcall { &self.fastcall_registers } else { &self.registers }
    }

    fn assign(&self, signature: &Signature) -> Result<Assignment> {
        let convention = signature.call_conv;
        let mut places = match convention {
            CallConv::SystemV | CallConv::Fast | CallConv::Tail | CallConv::PreserveAll => {
                Places::new(&[RDI, RSI, RDX, RCX, R8, R9], 8, false)
            }
            CallConv::WindowsFastcall => Places::new(&[RCX, RDX, R8, R9], 4, true),
            CallConv::Winch | CallConv::Probestack | CallConv::AppleAarch64 => {
                return Err(no_convention("x86-64", convention));
            }
        };
        if places.by_position {
            places.stack.take(SHADOW_BYTES, 8)?;
        }
        let mut assignment =
            Assignment { callee_pops: convention == CallConv::Tail, ..Assignment::default() };
        self.assign_results(signature, &mut assignment)?;
        if assignment.result_bytes > 0 {
            assignment.return_area = Some(places.next(I64)?);
        }
        // Apple aligns no vector more strictly than the CPU's widest register.
        let most_alignment = if self.format == BinaryFormat::Macho { 32 } else { 64 };
        for parameter in &signature.params {
            if parameter.purpose == ArgumentPurpose::StructReturn {
                assignment.returned_parameter = Some((assignment.parameters.len(), RAX));
            }
            places.assign_parameter(parameter, convention, most_alignment, &mut assignment.parameters)?;
        }
        for passing in &mut assignment.parameters {
            if let Passing::Indirect { ty, copy, .. } = passing {
                *copy = places.stack.take(ty.bytes().into(), ty.bytes().into())?;
            }
        }
        match convention {
            CallConv::SystemV => {
                assignment.vector_count = Some((RAX, places.next_vector.min(places.vectors) as u32))
            }
            CallConv::WindowsFastcall => assignment.duplicates = places.duplicates(&assignment.parameters),
            _ => {}
        }
        assignment.argument_bytes = places.stack.bytes().next_multiple_of(STACK_ALIGNMENT);
        // A tail call may move the arguments by any multiple of 16 bytes, so they can promise no more.
        assignment.alignment =
            if assignment.callee_pops { STACK_ALIGNMENT } else { places.stack.alignment() };
        Ok(assignment)
    }

    fn clobbers(&self, callee: CallConv, catches: bool, vector_bytes: u32) -> PRegSet {
        if catches && callee != CallConv::SystemV {
            return self.registers.all;
        }
        let clobbers = self.registers.all & self.preserved(callee).invert();
        if vector_bytes > 16 { clobbers | xmm_range(0..16) } else { clobbers }
    }
}

/// Assigns argument registers, and then stack slots.
struct Places {
    integers: &'static [PReg],
    vectors: usize,
    /// Whether a value uses up its register in both classes, as on Windows.
    by_position: bool,
    next_integer: usize,
    next_vector: usize,
    stack: StackArea,
}

impl Places {
    fn new(integers: &'static [PReg], vectors: usize, by_position: bool) -> Self {
        Self { integers, vectors, by_position, next_integer: 0, next_vector: 0, stack: StackArea::default() }
    }

    fn next(&mut self, ty: Type) -> Result<Place> {
        let register = if ty.is_int() {
            self.integers.get(self.next_integer).copied()
        } else {
            (self.next_vector < self.vectors).then(|| xmm(self.next_vector))
        };
        self.next_integer += usize::from(ty.is_int() || self.by_position);
        self.next_vector += usize::from(!ty.is_int() || self.by_position);
        let bytes = ty.bytes().max(8).into();
        Ok(match register {
            Some(register) => Place::Register(register),
            None => Place::Stack(self.stack.take(bytes, bytes)?),
        })
    }

    /// On Windows, a variadic function takes a double from the general register of its position.
    fn duplicates(&self, parameters: &[Passing]) -> Vec<Duplicate> {
        let duplicate = |(parameter, passing): (usize, &Passing)| match *passing {
            Passing::Direct { ty: F64, place: Place::Register(register), .. } => {
                let position = register.hw_enc();
                let registers = self.integers[position..=position].into();
                Some(Duplicate { parameter, offset: 8 * position as i32, registers })
            }
            _ => None,
        };
        parameters.iter().enumerate().filter_map(duplicate).collect()
    }

    fn assign_parameter(
        &mut self,
        parameter: &AbiParam,
        convention: CallConv,
        most_alignment: u32,
        passed: &mut Vec<Passing>,
    ) -> Result<()> {
        let AbiParam { value_type: whole, extension, purpose } = *parameter;
        if let ArgumentPurpose::StructArgument(bytes) = purpose {
            let offset = self.stack.take(u64::from(bytes).next_multiple_of(8), 8)?;
            passed.push(Passing::Struct { offset, bytes });
            return Ok(());
        }
        // C never splits a value: one that does not fit the registers goes wholly on the stack.
        let is_too_wide = match whole {
            I128 => self.next_integer + 2 > self.integers.len(),
            _ => whole.is_vector() && Legality.holding(whole) != Holding::Register,
        };
        let mut in_memory = None;
        if convention == CallConv::SystemV && is_too_wide {
            in_memory =
                Some(self.stack.take(whole.bytes().into(), whole.bytes().min(most_alignment).into())?);
            // Cranelift gives up the last register too.
            self.next_integer += usize::from(whole == I128);
        }
        for (index, ty) in pieces(&Legality, whole).into_iter().enumerate() {
            passed.push(match in_memory {
                Some(start) => {
                    Passing::Direct { ty, place: Place::Stack(start + index as u32 * ty.bytes()), extension }
                }
                None if self.by_position && ty.bits() >= 128 => {
                    Passing::Indirect { ty, pointer: self.next(I64)?, copy: 0 }
                }
                None => Passing::Direct { ty, place: self.next(ty)?, extension },
            });
        }
        Ok(())
    }
}

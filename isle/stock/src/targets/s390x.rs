//! z/Architecture, with the ELF ABI and its vector extension.

use cranelift_codegen::binemit::Reloc::*;
use cranelift_codegen::ir::types::{F128, I8X16};
use cranelift_codegen::ir::{AbiParam, Type};
use eyot_abi::variadic::Arguments;
use eyot_abi::{CAbi, Parameters, Passed};
use eyot_ir::{Policy, Result};
use eyot_link::Linking;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Import, Relocation, signed};
use eyot_machine::code::RelocationKind::{self, Cranelift};
use eyot_target::{Architecture, Description, Output};
use object::elf::*;

pub static DESCRIPTION: Description = Description {
    variants: &["s390x", "s390x z15"],
    c_abi: Some(|_| &ElfAbi),
    ..Description::new(&["s390x"], |machine| machine == Architecture::S390x, Output::Object(&LINKING))
};

struct ElfAbi;

impl CAbi for ElfAbi {
    fn argument_registers(&self) -> u32 {
        5
    }

    fn stack_alignment(&self) -> u32 {
        8
    }

    /// The backend passes a 128-bit scalar by address.
    fn general_registers(&self, ty: Type) -> u32 {
        u32::from(ty.is_int() || ty == F128)
    }

    fn has_implicit_sret(&self, ty: Type) -> bool {
        !ty.is_vector() && ty.bits() == 128
    }

    fn vector_carrier(&self, _: &dyn Policy, ty: Type, _: bool) -> Option<Type> {
        (ty.bytes() <= 16).then_some(ty)
    }

    /// Numbered from V24. Cranelift assigns these registers consecutively.
    fn vector_register_order(&self) -> &'static [usize] {
        &[0, 2, 4, 6, 1, 3, 5, 7]
    }

    fn pass_struct(&self, list: &mut Parameters, _: AbiParam, bytes: u32) -> Passed {
        list.as_scalar_or_by_address(bytes)
    }

    /// A vector goes on the stack, so the vector registers are filled first.
    fn pass_unnamed(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        if declared.value_type.is_vector() && declared.value_type.bytes() <= 16 {
            list.pad(I8X16, (self.vector_register_order().len() as u32).saturating_sub(list.vectors()));
        }
        Ok(list.as_fixed(declared))
    }
}

static LINKING: Linking = Linking::elf(object::Architecture::S390x, relocation);

/// `lgrl %r1, .+8; br %r1`
const VENEER: &[u8] = b"\xc4\x18\0\0\0\x04\x07\xf1";

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let halfwords = Relocation::new(Symbol, Place, Word(|distance| signed(distance >> 1, 32)));
    Some(match kind {
        Cranelift(S390xPCRel32Dbl) => {
            halfwords.direct().import(Import::ThroughPlt(S390xPLTRel32Dbl)).elf(R_390_PC32DBL)
        }
        Cranelift(S390xPLTRel32Dbl) => halfwords.veneer(VENEER).elf(R_390_PLT32DBL),
        Cranelift(S390xTlsGd64) => Relocation::new(TlsEntry, Zero, DoubleWord).elf(R_390_TLS_GD64),
        Cranelift(S390xTlsGdCall) => Relocation::new(TlsSymbol, Zero, Marker).elf(R_390_TLS_GDCALL),
        _ => return Relocation::absolute(kind),
    })
}

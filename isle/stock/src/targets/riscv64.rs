//! RISC-V, with the LP64D ABI.

use cranelift_codegen::binemit::Reloc::*;
use cranelift_codegen::ir::types::{F16, F128, I32, I64, I128};
use cranelift_codegen::ir::{AbiParam, Type};
use eyot_abi::variadic::Arguments;
use eyot_abi::{CAbi, Parameters, Passed};
use eyot_ir::{Policy, Result};
use eyot_link::Linking;
use eyot_link::object::elf_header;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Relocation, set_bits, signed};
use eyot_machine::code::RelocationKind::{self, Cranelift};
use eyot_target::{Architecture, Description, Flags, Output};
use object::elf::*;
use target_lexicon::Riscv64Architecture::Riscv64imac;

pub static DESCRIPTION: Description = Description {
    variants: &["riscv64", "riscv64 has_v has_zfh has_zvfh"],
    flags: Flags::Cranelift { defaults: |_| &[], implied: &[(&["has_zfh", "has_zvfh"], &["has_zfhmin"])] },
    hard_float_triple: |triple| {
        (triple.architecture == Architecture::Riscv64(Riscv64imac)).then_some("riscv64gc")
    },
    c_abi: Some(|_| &Lp64d),
    ..Description::new(
        &["riscv64"],
        |machine| matches!(machine, Architecture::Riscv64(_)),
        Output::Object(&LINKING),
    )
};

const FLOAT_ARGUMENT_REGISTERS: u32 = 8;

struct Lp64d;

impl CAbi for Lp64d {
    fn general_registers(&self, ty: Type) -> u32 {
        if ty.is_int() || ty == F128 { ty.bytes().div_ceil(8) } else { 0 }
    }

    /// Every 32-bit integer is sign-extended, an unsigned one too.
    fn extended(&self, param: AbiParam) -> AbiParam {
        if param.value_type == I32 { param.sext() } else { param }
    }

    fn vector_carrier(&self, _: &dyn Policy, ty: Type, _: bool) -> Option<Type> {
        Type::int(ty.bits() as u16)
    }

    fn pass_value(&self, list: &mut Parameters, declared: AbiParam) -> Option<Passed> {
        let ty = declared.value_type;
        if matches!(ty, I128 | F128) {
            if list.free_registers() == 0 {
                list.align_stack(16);
            }
            return Some(list.whole(declared));
        }
        // Once the float registers run out, a float is passed as an integer. Cranelift cannot always
        // store an f16 on the stack.
        let overflows = ty.is_float() && list.floats() >= FLOAT_ARGUMENT_REGISTERS;
        (overflows && (list.free_registers() > 0 || ty == F16)).then(|| list.as_integer(ty))
    }

    /// No float register is used, and a value that is aligned to 16 bytes starts at an even register.
    fn pass_unnamed(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        let ty = declared.value_type;
        if ty.bytes() == 16 {
            list.pad(I64, list.free_registers() % 2);
        }
        Ok(if ty.is_float() { list.as_integer(ty) } else { list.as_fixed(declared) })
    }
}

static LINKING: Linking = Linking {
    header: |_, features| {
        elf_header(EF_RISCV_FLOAT_ABI_DOUBLE | if features.contains(&"has_zca") { EF_RISCV_RVC } else { 0 })
    },
    eh_frame_relocation: Some(R_RISCV_32_PCREL),
    ..Linking::elf(object::Architecture::Riscv64, relocation)
};

/// `auipc t6, 0; ld t6, 16(t6); jr t6; nop`
const VENEER: &[u8] = b"\x97\x0f\0\0\x83\xbf\x0f\x01\x67\x80\x0f\0\x13\0\0\0";

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let auipc = |subject| Relocation::new(subject, HighPart, Bits(high_20));
    Some(match kind {
        Cranelift(RiscvCallPlt) => {
            Relocation::new(Symbol, Place, Bytes(8, patch_call)).veneer(VENEER).elf(R_RISCV_CALL_PLT)
        }
        Cranelift(RiscvPCRelHi20) => auipc(Symbol).direct().elf(R_RISCV_PCREL_HI20),
        Cranelift(RiscvGotHi20) => auipc(GotEntry).elf(R_RISCV_GOT_HI20),
        Cranelift(RiscvTlsGdHi20) => auipc(TlsEntry).elf(R_RISCV_TLS_GD_HI20),
        Cranelift(RiscvPCRelLo12I) => {
            Relocation::new(Symbol, LowPart, Bits(low_12)).elf(R_RISCV_PCREL_LO12_I)
        }
        _ => return Relocation::absolute(kind),
    })
}

/// Adjusted for the sign extension of the low 12 bits.
fn high_20(distance: i64) -> Result<u32> {
    Ok(signed((distance + 0x800) >> 12, 20)? << 12)
}

fn low_12(distance: i64) -> Result<u32> {
    Ok((distance as u32) << 20)
}

/// An `auipc` and a `jalr`.
fn patch_call(code: &mut [u8], distance: i64) -> Result<()> {
    set_bits(code, high_20(distance)?.to_le_bytes());
    set_bits(&mut code[4..], low_12(distance)?.to_le_bytes());
    Ok(())
}

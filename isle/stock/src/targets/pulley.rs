//! Pulley, the bytecode of Wasmtime's interpreter.

use cranelift_codegen::binemit::Reloc::{PulleyCallIndirectHost, PulleyPcRel};
use eyot_ir::Result;
use eyot_link::Linking;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Import, Relocation, signed};
use eyot_machine::code::RelocationKind::{self, Cranelift};
use eyot_target::Architecture::{Pulley32, Pulley32be, Pulley64, Pulley64be};
use eyot_target::{Description, Host, Output};
use object::FileFlags;

pub static DESCRIPTION: Description = Description {
    host: Host { is_interpreted: true, ..Host::DEFAULT },
    ..Description::new(
        &["pulley32", "pulley64"],
        |machine| matches!(machine, Pulley32 | Pulley32be | Pulley64 | Pulley64be),
        Output::Object(&LINKING),
    )
};

/// ELF has no machine number for Pulley. Wasmtime borrows RISC-V's, and marks the header in this way.
static LINKING: Linking = Linking {
    header: |triple, _| {
        let e_flags = if matches!(triple.architecture, Pulley32 | Pulley32be) { 1 << 2 } else { 1 << 3 };
        FileFlags::Elf { os_abi: 200, abi_version: 0, e_flags }
    },
    ..Linking::elf(object::Architecture::Riscv64, relocation)
};

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let field = match kind {
        Cranelift(PulleyPcRel) => Bytes(4, add_offset),
        Cranelift(PulleyCallIndirectHost) => LinkerOnly,
        _ => return Relocation::absolute(kind),
    };
    Some(
        Relocation::new(Symbol, Place, field)
            .import(Import::Refused("a Pulley object cannot import functions")),
    )
}

/// A Pulley offset is relative to the instruction's start, so the field initially holds its own distance from there.
fn add_offset(code: &mut [u8], distance: i64) -> Result<()> {
    let offset = i32::from_le_bytes(std::array::from_fn(|index| code[index]));
    code[..4].copy_from_slice(&signed(distance + i64::from(offset), 32)?.to_le_bytes());
    Ok(())
}

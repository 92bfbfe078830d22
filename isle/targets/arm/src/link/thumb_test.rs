//! A32 code that is linked in memory, with callees in either instruction set.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::CallConv;
use eyot_link::{Layout, Part};
use eyot_machine::code::RelocationKind;
use eyot_machine::definition::{Definition, Kind, Reference, Referent};

const CODE: u32 = 0x10_0000;
const LOAD_PC_FROM_NEXT_WORD: u32 = 0xe51f_f004;

/// Where a branch to `callee` ends up, with the low bit set if that is in Thumb state.
fn destination(kind: RelocationKind, callee: u32) -> u32 {
    let function = Kind::function(Signature::new(CallConv::SystemV));
    let mut caller = Definition::new("caller", function, vec![0; 4], 4);
    let referent = Referent::Function("callee".to_owned());
    caller.references.push(Reference { offset: 0, kind, referent, addend: -8, signature: None });
    let parts = Layout::new(&super::LINKING, vec![caller], false)
        .link([CODE.into(), 0, 0, 0], &|_| Some(callee.into()))
        .unwrap();
    let words = parts[Part::Code as usize].as_chunks().0;
    let word =
        |address: u32| words.get((address - CODE) as usize / 4).map(|&bytes| u32::from_le_bytes(bytes));

    let target = (CODE + 8).wrapping_add_signed((word(CODE).unwrap() << 8).cast_signed() >> 6);
    if word(target) == Some(LOAD_PC_FROM_NEXT_WORD) { word(target + 4).unwrap() } else { target }
}

#[test]
fn a_branch_keeps_its_callees_instruction_set() {
    for kind in [Reloc::Arm32Call.into(), RelocationKind::Elf(object::elf::R_ARM_JUMP24)] {
        for callee in [CODE + 0x1000, CODE + 0x1001, CODE + 0x1003, 0x7000_0000, 0x7000_0001] {
            assert_eq!(destination(kind, callee), callee, "{kind:?}");
        }
    }
}

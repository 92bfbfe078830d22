//! Pseudo-instructions, which expand to other rows after register allocation.

use crate::elf::GOTPCREL32_LO;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I32, I64, INVALID};
use eyot_ir::working::int_type;
use eyot_machine::assembler::Assembler;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::operand::{Address, Base, Operand, Symbol};

use crate::encoding::{Encoding, Other, Sequence};
use crate::print::number;
use crate::registers::{EXEC, NEXT, SCALAR_TEMPORARIES, VECTOR_TEMPORARIES, further, is_in_lanes};
use crate::table::*;
use crate::traps;

/// The bound on a flat access's immediate offset. The hardware picks the address space before it adds the offset, so
/// the stack starts this far into scratch, and so does shared memory in LDS if a flat access may reach it.
pub const FLAT_REACH: i32 = 512;
const REACH: i32 = 4096;

/// The tests of `s_cmp` that sequences use.
pub const EQUAL: Operand = Operand::Immediate(0);
pub const ABOVE: Operand = Operand::Immediate(8);

pub type Out<'a, 'b> = &'a mut Assembler<'b, Encoding>;

pub fn emit(out: Out, sequence: Sequence, ty: Type, operands: &[Operand]) {
    let [scalar, scalar_high] = SCALAR_TEMPORARIES;
    match (sequence, operands) {
        (Sequence::Nothing, _) => {}
        (Sequence::WithCarry(low, high), &[to, x0, y0, x1, y1]) => {
            out.emit(low, I32, &[to, x0, y0]);
            out.emit(high, I32, &[further(to, 4), x1, y1]);
        }
        (Sequence::SymbolAddress, &[to, Operand::Symbol(symbol)]) => symbol_address(out, to, symbol),
        (Sequence::FrameAddress, &[to, Operand::Memory(address)]) => {
            out.emit(&S_PRIVATE_BASE, INVALID, &[scalar]);
            out.emit(&V_ADD, I32, &[to, base_of(address), address.offset.into()]);
            out.emit(&V_MOV, I32, &[further(to, 4), scalar_high]);
        }
        (Sequence::Load(flat, scratch), &[to, Operand::Memory(address)]) => {
            let [base, offset] = reach(out, address);
            out.emit(if is_in_lanes(base) { flat } else { scratch }, ty, &[to, base, offset]);
        }
        (Sequence::Store, &[Operand::Memory(address), value]) => match reach(out, address) {
            [base, offset] if is_in_lanes(base) => out.emit(&FLAT_STORE, ty, &[base, value, offset]),
            [base, offset] => out.emit(&SCRATCH_STORE, ty, &[value, base, offset]),
        },
        (Sequence::AtomicOrLoad(atomic), &[old, pointer, _]) => {
            in_scratch_lanes(out, pointer, &FLAT_LOAD, ty, &[old, pointer, 0.into()]);
            out.emit(&S_XOR, I32, &[EXEC, EXEC, scalar]);
            out.emit(atomic, ty, operands);
            out.emit(&S_MOV, I32, &[EXEC, scalar]);
        }
        (Sequence::StoreIfScratch, &[pointer, value]) => {
            in_scratch_lanes(out, pointer, &FLAT_STORE, ty, &[pointer, value, 0.into()]);
            out.emit(&S_MOV, I32, &[EXEC, scalar]);
        }
        (Sequence::CopyToFrame, &[count, Operand::Memory(to), from, bytes]) => {
            copy_to_frame(out, count, to, from, number(bytes));
        }
        (Sequence::Choose, &[to, test, x, y, chosen, otherwise]) => {
            out.emit(&S_CMP, ty, &[test, x, y]);
            out.emit(&S_CSELECT, I32, &[to, chosen, otherwise]);
        }
        (Sequence::BranchOnScalars, &[test, x, y, Operand::Condition(outcome), target]) => {
            out.emit(&S_CMP, ty, &[test, x, y]);
            out.emit([&S_CBRANCH_SCC1, &S_CBRANCH_SCC0][usize::from(outcome.code)], INVALID, &[target]);
        }
        (Sequence::BranchOnMask, &[mask, Operand::Condition(outcome), target]) => {
            out.emit(
                [&S_CBRANCH_VCCNZ, &S_CBRANCH_VCCZ][usize::from(outcome.code)],
                INVALID,
                &[target, mask],
            );
        }
        // The table follows the code, so each distance is negative.
        (Sequence::JumpByTable, &[distance, entry, table]) => {
            label_address(out, table);
            out.emit(&S_LOAD_INDEXED, I32, &[distance, scalar, entry]);
            out.emit(&S_ADD, I32, &[scalar, scalar, distance]);
            out.emit(&S_ADDC, I32, &[scalar_high, scalar_high, (-1).into()]);
            out.emit(&S_SETPC, INVALID, &[scalar]);
        }
        (Sequence::SendByMask, &[mask, Operand::Label(taken), Operand::Label(otherwise)]) => {
            out.emit(&V_CNDMASK, I32, &[NEXT, otherwise.0.into(), taken.0.into(), mask]);
        }
        (Sequence::SendByTable, &[entry, table]) => {
            label_address(out, table);
            out.emit(&GLOBAL_LOAD_INDEXED, I32, &[NEXT, entry, scalar, 0.into()]);
        }
        (Sequence::Abort, _) => traps::abort(out),
        _ => unreachable!("the table gives each sequence its operands"),
    }
}

/// Puts the address of a later label in the temporary SGPRs.
pub fn label_address(out: Out, label: Operand) {
    let [low, high] = SCALAR_TEMPORARIES;
    out.emit(&S_GETPC, INVALID, &[low]);
    out.emit(&S_ADD_DISTANCE, INVALID, &[low, low, label]);
    out.emit(&S_ADDC, I32, &[high, high, 0.into()]);
}

/// The high half's relocation type is the low half's plus one.
pub fn symbol_address(out: Out, to: Operand, symbol: Symbol) {
    let Elf(r_type) = out.pool[symbol].kind else { unreachable!("the backend has only its own relocations") };
    let (high, high_half) = (further(to, 4), out.rekind(symbol, Elf(r_type + 1)));
    out.emit(&S_GETPC, INVALID, &[to]);
    out.emit(&S_ADD_DISTANCE, INVALID, &[to, to, symbol.into()]);
    out.emit(&S_ADDC_DISTANCE, INVALID, &[high, high, high_half.into()]);
    if r_type == GOTPCREL32_LO {
        out.emit(&S_LOAD, I64, &[to, to, 0.into()]);
    }
}

/// A VGPR base is a flat address, and an SGPR base is an offset into scratch.
fn base_of(address: Address) -> Operand {
    let Base::Register(base) = address.base else { unreachable!("the frame has been placed") };
    Operand::Register(base)
}

/// Legalizes an address to a base and an immediate offset. Of the temporary SGPRs it clobbers only the first.
fn reach(out: Out, address: Address) -> [Operand; 2] {
    let (base, offset) = (base_of(address), address.offset);
    let held = 0..if is_in_lanes(base) { FLAT_REACH } else { REACH };
    if held.contains(&offset) {
        return [base, offset.into()];
    }
    if is_in_lanes(base) {
        return [advanced(out, base, offset.into(), (offset >> 31).into()), 0.into()];
    }
    out.emit(&S_ADD, I32, &[SCALAR_TEMPORARIES[0], base, offset.into()]);
    [SCALAR_TEMPORARIES[0], 0.into()]
}

fn advanced(out: Out, pointer: Operand, by_low: Operand, by_high: Operand) -> Operand {
    let ([low, high], [carry, _]) = (VECTOR_TEMPORARIES, SCALAR_TEMPORARIES);
    out.emit(&V_ADD_CO, I32, &[low, carry, pointer, by_low]);
    out.emit(&V_ADD_CI, I32, &[high, further(pointer, 4), by_high, carry]);
    low
}

/// Narrows the EXEC mask to the lanes whose `pointer` is in scratch, and makes an access in those. The first temporary
/// SGPR then holds the earlier mask.
fn in_scratch_lanes(out: Out, pointer: Operand, access: Other, ty: Type, operands: &[Operand]) {
    let ([lanes, aperture], done) = (SCALAR_TEMPORARIES, out.pool.label());
    out.emit(&S_PRIVATE_BASE, INVALID, &[lanes]);
    out.emit(&S_MOV, I32, &[lanes, EXEC]);
    out.emit(&V_CMPX_EQ, I32, &[aperture, further(pointer, 4)]);
    out.emit(&S_CBRANCH_EXECZ, INVALID, &[done.into()]);
    out.emit(access, ty, operands);
    out.bind(done);
}

fn copy_to_frame(out: Out, count: Operand, to: Address, from: Operand, bytes: u32) {
    if bytes == 0 {
        return;
    }
    let (ty, place, again) =
        (int_type(8 << bytes.trailing_zeros().min(3)), SCALAR_TEMPORARIES[0], out.pool.label());
    out.emit(&S_MOV, I32, &[count, 0.into()]);
    out.bind(again);
    let data = advanced(out, from, count, 0.into());
    out.emit(&FLAT_LOAD, ty, &[data, data, 0.into()]);
    out.emit(&S_ADD, I32, &[place, base_of(to), to.offset.into()]);
    out.emit(&S_ADD, I32, &[place, place, count]);
    out.emit(&SCRATCH_STORE, ty, &[data, place, 0.into()]);
    out.emit(&S_ADD, I32, &[count, count, ty.bytes().into()]);
    out.emit(&S_CMP, I32, &[ABOVE, bytes.into(), count]);
    out.emit(&S_CBRANCH_SCC1, INVALID, &[again.into()]);
}

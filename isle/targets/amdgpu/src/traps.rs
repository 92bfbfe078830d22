//! Traps, which abort the kernel launch.

use crate::elf::GOTPCREL32_LO;
use cranelift_codegen::ir::types::{I32, I64, INVALID};
use cranelift_codegen::ir::{ExternalName, TrapCode};
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::gpu::TRAP_POINTER;
use eyot_machine::operand::SymbolUse;

use crate::registers::{MESSAGE, SCALAR_TEMPORARIES, VECTOR_TEMPORARIES};
use crate::sequences::{EQUAL, Out, symbol_address};
use crate::table::*;

/// An interrupt's payload names a queue by its doorbell, and has a bit that asks the driver to abort that queue.
const DOORBELL_BITS: u32 = 0x3ff;
const ABORT_QUEUE: u32 = 1 << 10;

pub fn trap(out: Out, code: TrapCode) {
    let ([zero, number], [pointer, _]) = (VECTOR_TEMPORARIES, SCALAR_TEMPORARIES);
    out.emit(&V_MOV, I32, &[number, code.as_raw().get().into()]);
    if let Some(last_steps) = out.state.last_steps_of_trap {
        return out.emit(&S_BRANCH, INVALID, &[last_steps.into()]);
    }
    let (last_steps, stop) = (out.pool.label(), out.pool.label());
    out.state.last_steps_of_trap = Some(last_steps);
    out.bind(last_steps);
    let (name, kind) = (ExternalName::testcase(TRAP_POINTER), Elf(GOTPCREL32_LO));
    let symbol = out.pool.symbol(SymbolUse { name, kind, offset: 0 });
    symbol_address(out, pointer, symbol);
    out.emit(&S_LOAD, I64, &[pointer, pointer, 0.into()]);
    out.emit(&S_CMP, I64, &[EQUAL, pointer, 0.into()]);
    out.emit(&S_CBRANCH_SCC1, INVALID, &[stop.into()]);
    out.emit(&V_MOV, I32, &[zero, 0.into()]);
    out.emit(&GLOBAL_STORE_INDEXED, I32, &[zero, number, pointer, 0.into()]);
    out.bind(stop);
    abort(out);
}

/// `s_trap` does nothing in a privileged wave, which on gfx11 is the usual kind. So the wave interrupts the host itself,
/// as the trap handler would, and halts so that the launch cannot complete in the meantime.
pub fn abort(out: Out) {
    let ([doorbell, _], halt) = (SCALAR_TEMPORARIES, out.pool.label());
    out.emit(&S_WAIT_FOR_STORES, INVALID, &[]);
    out.emit(&S_TRAP, INVALID, &[]);
    out.emit(&S_GET_DOORBELL, INVALID, &[doorbell]);
    out.emit(&S_AND, I32, &[doorbell, doorbell, DOORBELL_BITS.into()]);
    out.emit(&S_OR, I32, &[MESSAGE, doorbell, ABORT_QUEUE.into()]);
    out.emit(&S_INTERRUPT, INVALID, &[]);
    out.bind(halt);
    out.emit(&S_HALT, INVALID, &[]);
    out.emit(&S_BRANCH, INVALID, &[halt.into()]);
}

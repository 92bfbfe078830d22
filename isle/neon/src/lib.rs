//! What the AArch64 and ARMv7 backends share: the rules in `rules/`, which name only instructions that both tables
//! declare, and the frames, conditions and immediates of both. `docs/arm.md` is the guide.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

pub mod allocatable;
pub mod conditions;
pub mod encoding;
pub mod frame;
pub mod immediates;
pub mod loops;
pub mod operands;
pub mod shuffle;
pub mod terms;

use cranelift_codegen::ir::Type;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::table::Instruction;
use regalloc2::{PReg, PRegSet};

use crate::frame::Group;

/// What the shared code needs to know of either machine. Its `Encoding` implements this.
pub trait Arm: Encode {
    const WORD: Type;
    const STACK_ALIGNMENT: u32;
    const LOOP_ALIGNMENT: u32;
    const SP: PReg;
    const FP: PReg;
    const LR: PReg;
    /// Never allocated. An access may use it to reach its address.
    const SCRATCH: PReg;
    /// Never allocated, and kept by an epilogue and by an access to a register's own address.
    const SPARE: PReg;
    const COMMON: Common<Self>;

    /// Shares these registers out among the instructions that push them.
    fn groups(saved: PRegSet, vector_bytes: u32) -> Vec<Group>;
    fn push(assembler: &mut Assembler<Self>, group: &Group);
    fn pop(assembler: &mut Assembler<Self>, group: &Group);

    /// The DWARF numbers of a register's parts, in memory order.
    fn dwarf_numbers(register: PReg) -> std::ops::Range<u16>;
}

macro_rules! common_instructions {
    ($($field:ident = $table:ident)*) => {
        /// The instructions that both tables declare and that shared Rust emits.
        pub struct Common<E: 'static> {
            $(pub $field: &'static Instruction<E>,)*
        }

        /// A [`Common`] of the table that is in scope.
        #[macro_export]
        macro_rules! common {
            () => { $crate::Common { $($field: &$table,)* } };
        }
    };
}

common_instructions! {
    mov = MOV mov_constant = MOV_CONSTANT lea = LEA ldr = LDR str = STR vmov = VMOV vload = VLOAD vstore = VSTORE
    add = ADD sub = SUB subs = SUBS cmp = CMP and = AND_BITS orr = ORR eor = EOR mvn = MVN lsl = LSL lsr = LSR
    b = B b_if = B_IF bl = BL ret = RET udf = UDF
    load_exclusive = LOAD_EXCLUSIVE store_exclusive = STORE_EXCLUSIVE
    load_exclusive_pair = LOAD_EXCLUSIVE_PAIR store_exclusive_pair = STORE_EXCLUSIVE_PAIR
}

//! What the load-store backends share: the rules in `rules/`, which name only instructions that all their tables
//! declare, and the sequences that are emitted from Rust. `docs/machine-kit.md` is the guide.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

pub mod encoding;
pub mod exclusive;
pub mod loops;
pub mod operands;
pub mod shuffle;
pub mod slots;
pub mod stack;
pub mod terms;

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::INVALID;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::operand::{Address, Label, Operand};
use eyot_machine::table::Instruction;
use regalloc2::PReg;

/// What the shared code needs to know of a machine. Its `Encoding` implements this.
pub trait Risc: Encode {
    const WORD: Type;
    const SP: PReg;
    const FP: PReg;
    /// How far the top of the stack is above the address in SP.
    const STACK_BIAS: i32 = 0;
    /// A reserved register. A load or store may clobber it to form an out-of-range address.
    const SCRATCH: PReg;
    /// A reserved register that survives an epilogue, and an access whose address is a plain register.
    const SPARE: PReg;
    /// The codes of two conditions on words, for [`branch_if`](Self::branch_if).
    const NOT_EQUAL: u8;
    const BELOW: u8;
    const COMMON: Common<Self>;

    /// Puts `base + offset` in a register.
    fn set(assembler: &mut Assembler<Self>, register: PReg, base: PReg, offset: i32) {
        assembler.emit(Self::COMMON.lea, INVALID, &[register.into(), Address::at(base, offset).into()]);
    }

    /// Computes `address - offset` into the scratch register, and returns the same location as `SCRATCH + offset`.
    fn through_scratch(assembler: &mut Assembler<Self>, address: Address, offset: i32) -> Address {
        let rest = Address { offset: address.offset - offset, trap: None, ..address };
        assembler.emit(Self::COMMON.lea, INVALID, &[Self::SCRATCH.into(), rest.into()]);
        Address { trap: address.trap, ..Address::at(Self::SCRATCH, offset) }
    }

    fn branch_if(assembler: &mut Assembler<Self>, code: u8, ty: Type, compared: [Operand; 2], target: Label);
}

/// Implements [`Risc::branch_if`] with the `cmp` and `b_if` of the table in scope.
#[macro_export]
macro_rules! branches_on_flags {
    () => {
        fn branch_if(
            assembler: &mut eyot_machine::assembler::Assembler<Self>,
            code: u8,
            ty: Type,
            compared: [eyot_machine::operand::Operand; 2],
            target: eyot_machine::operand::Label,
        ) {
            let condition = eyot_machine::operand::Condition::new(code);
            assembler.emit(&CMP, ty, &compared);
            assembler.emit(&B_IF, cranelift_codegen::ir::types::INVALID, &[condition.into(), target.into()]);
        }
    };
}

/// Emits a move, a load or a store, according to which operand is in memory.
pub fn transfer<E: Encode>(
    assembler: &mut Assembler<E>,
    [mov, load, store]: [&Instruction<E>; 3],
    ty: Type,
    to: Operand,
    from: Operand,
) {
    match (to, from) {
        (Operand::Memory(_), _) => assembler.emit(store, ty, &[from, to]),
        (_, Operand::Memory(_)) => assembler.emit(load, ty, &[to, from]),
        _ => assembler.emit(mov, ty, &[to, from]),
    }
}

/// Declares a struct of instructions that several tables have, and a macro that fills it from the table in scope.
#[macro_export]
macro_rules! instruction_set {
    ($(#[$doc:meta])* $path:ident::$name:ident, $fill:ident: $($field:ident = $table:ident)*) => {
        $(#[$doc])*
        pub struct $name<E: 'static> {
            $(pub $field: &'static Instruction<E>,)*
        }

        #[macro_export]
        macro_rules! $fill {
            () => { $path::$name { $($field: &$table,)* } };
        }
    };
}

instruction_set! {
    /// The instructions that shared Rust emits.
    eyot_risc::Common, common:
    mov = MOV mov_constant = MOV_CONSTANT lea = LEA ldr = LDR str = STR add = ADD sub = SUB
    and = AND_BITS orr = ORR eor = EOR mvn = MVN lsl = LSL lsr = LSR b = B udf = UDF
}

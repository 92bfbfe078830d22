//! What the AArch64 and ARMv7 backends share: the rules in `rules/`, which name only instructions that both tables
//! declare, and the frames, conditions and immediates of both. `docs/arm.md` is the guide.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

pub mod conditions;
pub mod frame;
pub mod immediates;
pub mod operands;
pub mod shuffle;
pub mod terms;

use cranelift_codegen::ir::Type;
use eyot_machine::assembler::Assembler;
use eyot_machine::table::Instruction;
use eyot_risc::Risc;
use regalloc2::{PReg, PRegSet};
use target_lexicon::BinaryFormat;

/// What the shared code needs to know of either machine. Its `Encoding` implements this.
pub trait Arm: Risc {
    const STACK_ALIGNMENT: u32;
    const LOOP_ALIGNMENT: u32;
    const LR: PReg;
    const FRAMING: Framing<Self>;

    /// Splits the saved registers into groups that one instruction can push, and the format's unwind tables describe.
    fn groups(saved: PRegSet, vector_bytes: u32, format: BinaryFormat) -> Vec<Group>;
    fn push(assembler: &mut Assembler<Self>, group: &Group);
    fn pop(assembler: &mut Assembler<Self>, group: &Group);

    /// Sets up the [`prerequisites`](eyot_machine::assembler::Encode::prerequisites) of a function's instructions, and
    /// those of its moves and spills, which have the type `widest`.
    fn enter_body(_: &mut Assembler<Self>, _prerequisites: u8, _widest: Type) {}
    /// Sets them up again after a call.
    fn resume_body(_: &mut Assembler<Self>) {}

    /// The DWARF numbers of a register's parts, in memory order.
    fn dwarf_numbers(register: PReg) -> std::ops::Range<u16>;
}

/// How a frame protects its return address and the targets of indirect branches. By default it does neither.
pub trait Protection<A: Arm> {
    /// Whether a function signs its return address, given whether it saves that address on the stack.
    fn signs(&self, _is_saved: bool) -> bool {
        false
    }

    /// Emits a function's first instruction, if it needs one.
    fn enter(&self, _: &mut Assembler<A>, _signs: bool) {}

    /// Authenticates the return address in LR, when SP is `depth` below its value on entry. It keeps `SPARE` if asked.
    fn authenticate(&self, _: &mut Assembler<A>, _depth: i32, _keeps_spare: bool) {}

    fn admit_indirect_jump(&self, _: &mut Assembler<A>) {}
}

pub struct Unprotected;

impl<A: Arm> Protection<A> for Unprotected {}

/// Registers that one instruction pushes, the first at the lowest address. `ty` is the part of each that is saved.
pub struct Group {
    pub registers: Vec<PReg>,
    pub ty: Type,
}

impl Group {
    fn bytes(&self) -> i32 {
        self.registers.len() as i32 * self.ty.bytes() as i32
    }
}

eyot_risc::instruction_set! {
    /// The further instructions that frames need.
    eyot_neon::Framing, framing: vmov = VMOV vload = VLOAD vstore = VSTORE bl = BL ret = RET
}

/// Implements `Exclusive` for the `Encoding` whose table is in scope.
#[macro_export]
macro_rules! exclusive_accesses {
    () => {
        impl eyot_risc::exclusive::Exclusive for Encoding {
            const LOAD: &'static Instruction<Self> = &LOAD_EXCLUSIVE;
            const LOAD_PAIR: &'static Instruction<Self> = &LOAD_EXCLUSIVE_PAIR;

            fn store_or_retry(assembler: &mut Assembler<Self>, ty: Type, operands: &[Operand], retry: Label) {
                let store = if operands.len() == 2 { &STORE_EXCLUSIVE } else { &STORE_EXCLUSIVE_PAIR };
                assembler.emit(store, ty, &[&[Self::SPARE.into()], operands].concat());
                eyot_risc::loops::unless_equal(assembler, I32, Self::SPARE.into(), 0.into(), retry);
            }
        }
    };
}

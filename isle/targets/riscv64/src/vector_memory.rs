//! Vector loads and stores.
//!
//! An access moves `vl` elements of a width that it names itself, so it suits several configurations. But a machine may
//! fault on an element that is not aligned, as the SpacemiT X60 and the T-Head C908 do, so the width may not exceed the
//! address's alignment.

use cranelift_codegen::ir::types::{I64, INVALID};
use eyot_ir::working::int_type;
use eyot_machine::modes::Demand;
use eyot_machine::operand::{Address, Base, Operand, Register};
use eyot_machine::table::Instruction;
use eyot_risc::Risc;
use eyot_risc::loops::unless_equal;

use crate::configuration::{SHAPE, Shape};
use crate::encoding::{Assembler, Encoding};
use crate::registers::{SPARE, ZERO};
use crate::table::*;

const WIDEST_ELEMENT: u32 = 8;

#[derive(Clone, Copy)]
pub struct Access {
    pub instruction: &'static Instruction<Encoding>,
    pub register: Operand,
    pub address: Address,
    pub bytes: u32,
}

impl Access {
    /// `alignment` is what the access's flags promise.
    pub fn emit(self, assembler: &mut Assembler, alignment: u32) {
        let alignment = alignment.max(self.known_alignment());
        let extensions = assembler.state.extensions;
        let up_to = |widest: u32| {
            Shape::all(extensions, |own| (own.lanes..=own.lanes * widest).contains(&self.bytes))
        };
        let demand = Demand { register: SHAPE, modes: up_to(alignment), tolerated: up_to(WIDEST_ELEMENT) };
        let shape = Shape::of_mode(assembler.require(demand));
        let element = self.bytes / shape.lanes;
        if element <= alignment {
            return self.in_elements_of(assembler, element);
        }
        // Only a loop that needs no other configuration gets here. It tests the address, and moves bytes out of line.
        let (misaligned, done) = (assembler.pool.label(), assembler.pool.label());
        let address = match self.address {
            Address { base: Base::Register(_), offset: 0, .. } => self.address,
            other => Encoding::through_scratch(assembler, other, 0),
        };
        let Base::Register(base) = address.base else { unreachable!("the address is in a register") };
        assembler.emit(&AND_BITS, I64, &[SPARE, Operand::Register(base), (element - 1).into()]);
        unless_equal(assembler, I64, SPARE, ZERO, misaligned);
        Self { address, ..self }.in_elements_of(assembler, element);
        assembler.bind(done);
        assembler.defer(move |assembler| {
            assembler.bind(misaligned);
            Shape::of_bytes(self.bytes).set(assembler, None);
            self.in_elements_of(assembler, 1);
            shape.set(assembler, None);
            assembler.emit(&B, INVALID, &[done.into()]);
        });
    }

    /// Emits the access in the present configuration.
    pub fn in_elements_of(self, assembler: &mut Assembler, bytes: u32) {
        assembler.emit(self.instruction, int_type(8 * bytes), &[self.register, self.address.into()]);
    }

    /// The frame is aligned, and so is each constant.
    fn known_alignment(self) -> u32 {
        match self.address.base {
            Base::Register(Register::Physical(Encoding::SP | Encoding::FP)) | Base::Label(_) => {
                1 << (self.address.offset | WIDEST_ELEMENT as i32).trailing_zeros()
            }
            _ => 1,
        }
    }
}

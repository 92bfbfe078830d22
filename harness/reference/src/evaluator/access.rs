//! Loads, stores and atomic accesses.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstructionData, Opcode, Type, types};

use super::Evaluator;
use super::frame::Frame;
use crate::datum::ones;
use crate::{Datum, Lane, Stop, integer};

/// The type in memory of an access that loads or stores a `ty`.
fn stored_type(opcode: Opcode, ty: Type) -> Type {
    use Opcode::*;
    match opcode {
        Uload8 | Sload8 | Istore8 => types::I8,
        Uload16 | Sload16 | Istore16 => types::I16,
        Uload32 | Sload32 | Istore32 => types::I32,
        Uload8x8 | Sload8x8 => types::I8X8,
        Uload16x4 | Sload16x4 => types::I16X4,
        Uload32x2 | Sload32x2 => types::I32X2,
        _ => ty,
    }
}

impl Evaluator<'_> {
    pub(super) fn access(&mut self, frame: &mut Frame) -> Result<(), Stop> {
        use Opcode::*;
        let dfg = &frame.function.dfg;
        let data = &dfg.insts[frame.inst];
        let (opcode, operands) = (data.opcode(), dfg.inst_args(frame.inst));
        let (pointer, value) = match opcode.can_load() {
            true => (operands[0], dfg.first_result(frame.inst)),
            false => (operands[1], operands[0]),
        };
        let ty = frame.type_of(value);
        let stored = stored_type(opcode, ty);
        let (size, width) = (u64::from(stored.bytes()), stored.lane_bits());
        let flags = data.memflags_data(dfg).expect("an access has flags");
        let order = flags.endianness(self.config.byte_order);

        let base = frame.get(pointer).scalar().require()?;
        let offset = data.load_store_offset().unwrap_or(0);
        let address = (base.wrapping_add_signed(offset.into()) & ones(self.config.pointer.bits())) as u64;
        let Some((bytes, at)) = self.memory.locate(address, size) else {
            let undefined = || Stop::Undefined("a notrap access out of bounds".into());
            return Err(flags.trap_code().map_or_else(undefined, Stop::Trap));
        };
        // No machine requires more than 16-byte alignment, and no stack slot guarantees more by default.
        if flags.aligned() && !address.is_multiple_of(size.min(16)) {
            return Err(Stop::Undefined("an aligned access that is not".into()));
        }

        if !opcode.can_load() {
            let lanes = frame.get(value).lanes();
            bytes.write(at, &Datum::from_fn(stored, |i| lanes[i]), order);
            return Ok(());
        }
        let old = bytes.read(at, stored, order);
        let operand = |index: usize| frame.get(operands[index]).scalar();
        let new = match *data {
            InstructionData::AtomicRmw { op, .. } => {
                Some(integer::modify(op, old.scalar(), operand(1), width))
            }
            InstructionData::AtomicCas { .. } => {
                let is_expected = integer::compare(IntCC::Equal, old.scalar(), operand(1), width);
                Some(Lane::choose(is_expected, operand(2), old.scalar()))
            }
            _ => None,
        };
        if let Some(new) = new {
            bytes.write(at, &Datum::filled(ty, new), order);
        }
        frame.set_result(match opcode {
            Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2 => {
                Datum::from_fn(ty, |i| integer::sign_extend(old.lanes()[i], width))
            }
            _ => Datum::from_fn(ty, |i| old.lanes()[i]),
        });
        Ok(())
    }
}

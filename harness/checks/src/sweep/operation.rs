//! The operations that are swept, and the loops that apply them.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{BlockArg, InstBuilder, MemFlagsData, Opcode, Type};
use eyot_generator::{Case, Writer};

/// How many inputs a kernel processes in one call: every 16-bit value.
pub const BLOCK: usize = 1 << 16;

/// An operation on scalars.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub opcode: Opcode,
    pub from: Type,
    pub to: Type,
}

impl Operation {
    pub fn arity(self) -> usize {
        self.opcode.constraints().num_fixed_value_arguments()
    }

    /// Where the results start in a kernel's buffer. The arrays of operands come before them, with no gaps.
    pub fn results_offset(self) -> usize {
        self.arity() * BLOCK * self.from.bytes() as usize
    }

    pub fn results_len(self) -> usize {
        BLOCK * self.to.bytes() as usize
    }

    pub fn name(self, lanes: u32) -> String {
        let [from, to] = self.types(lanes);
        format!("{}_{to}_{from}", self.opcode)
    }

    fn types(self, lanes: u32) -> [Type; 2] {
        [self.from, self.to].map(|lane| lane.by(lanes).expect("few lanes"))
    }

    /// A loop that applies the operation to a block of inputs, `lanes` at a time.
    pub fn kernel(self, lanes: u32, pointer: Type) -> Case {
        let [from, to] = self.types(lanes);
        let mut writer = Writer::new(&self.name(lanes), pointer);
        writer.reserve((self.results_offset() + self.results_len()) as u32);
        let (body, exit) = (writer.new_block(&[pointer; 2]), writer.new_block(&[]));
        let base = writer.base;
        let end = writer.at().ins().iadd_imm_u(base, BLOCK as i64 * i64::from(self.from.bytes()));
        let results = writer.at().ins().iadd_imm_u(base, self.results_offset() as i64);
        writer.at().ins().jump(body, &[base, results].map(BlockArg::Value));

        let [source, destination] = writer.enter(body)[..] else { unreachable!() };
        let flags = MemFlagsData::new().with_notrap();
        let x = writer.at().ins().load(from, flags, source, 0);
        let result = if self.arity() == 2 {
            let y = writer.at().ins().load(from, flags, source, self.results_offset() as i32 / 2);
            writer.binary(self.opcode, x, y)
        } else if lanes > 1 && matches!(self.opcode, Opcode::Fpromote | Opcode::Fdemote) {
            let zero = writer.uniform(to, 0);
            writer.convert_lanes(self.opcode, x, 0, zero, &(0..lanes as u8).collect::<Vec<_>>())
        } else {
            writer.unary(self.opcode, to, x)
        };
        writer.at().ins().store(flags, result, destination, 0);
        let next = [(source, from), (destination, to)]
            .map(|(at, ty)| writer.at().ins().iadd_imm_u(at, i64::from(ty.bytes())));
        let has_more = writer.at().ins().icmp(IntCC::NotEqual, next[0], end);
        writer.at().ins().brif(has_more, body, &next.map(BlockArg::Value), exit, &[]);
        writer.enter(exit);
        writer.finish()
    }
}

/// The operations with 2^32 inputs.
pub fn host_operations() -> Vec<Operation> {
    use Opcode::*;
    let mut operations = vec![Operation { opcode: Fdemote, from: F32, to: F16 }];
    for opcode in [FcvtToSintSat, FcvtToUintSat] {
        operations.extend([I8, I16, I32, I64, I128].map(|to| Operation { opcode, from: F32, to }));
    }
    operations.extend([Fadd, Fsub, Fmul, Fdiv, Fmin, Fmax].map(|opcode| Operation {
        opcode,
        from: F16,
        to: F16,
    }));
    operations
}

//! Operations on every input that they have.

mod half;
mod host;
mod oracle;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, InstBuilder, MemFlagsData, Opcode, Type};
use eyot_generator::{Case, Writer};
use indicatif::{ProgressBar, ProgressStyle};

pub use half::sweep_half;
pub use host::sweep_host;

/// How many inputs one call to a kernel takes: all those of 16 bits.
const BLOCK: usize = 1 << 16;

/// Which part of a sweep to run. The filters are those of [`crate::targets::passes`].
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub target: Option<String>,
    pub case: Option<String>,
}

/// How a sweep went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// Kernels that gave the right result for every input, counted once for each subject.
    pub passed: usize,
    pub failed: usize,
    /// Results compared.
    pub results: u64,
}

/// An operation on scalars.
#[derive(Clone, Copy, Debug)]
struct Operation {
    opcode: Opcode,
    from: Type,
    to: Type,
}

impl Operation {
    fn arity(self) -> usize {
        self.opcode.constraints().num_fixed_value_arguments()
    }

    /// Where the results start in a kernel's buffer. The arrays of operands come before them, with no gaps.
    fn results_offset(self) -> usize {
        self.arity() * BLOCK * self.from.bytes() as usize
    }

    fn results_len(self) -> usize {
        BLOCK * self.to.bytes() as usize
    }

    fn name(self, lanes: u32) -> String {
        let [from, to] = self.types(lanes);
        format!("{}_{to}_{from}", self.opcode)
    }

    fn types(self, lanes: u32) -> [Type; 2] {
        [self.from, self.to].map(|lane| lane.by(lanes).expect("few lanes"))
    }

    /// A loop that applies the operation to a block of inputs, `lanes` at a time.
    fn kernel(self, lanes: u32, pointer: Type) -> Case {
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

/// It shows only on a terminal.
fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left  {msg:32}")
        .expect("a valid template");
    ProgressBar::new(steps as u64).with_style(style)
}

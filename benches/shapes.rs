//! Functions with a given number of instructions, the same on every run.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AbiParam, BlockArg, Function, InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_codegen::isa::CallConv;
use fastrand::Rng;

/// How many values are live at a time: a few more than x86-64 has registers for.
const LIVE: usize = 18;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Integer arithmetic, loads and stores in one block.
    StraightLine,
    /// The same, in a chain of small diamonds and loops.
    ManyBlocks,
    /// A chain of `if`s that each load and add.
    ConditionalSums,
    /// Arithmetic on `f16x8`, with loads and stores, in one block.
    F16Vectors,
}

impl Shape {
    /// A function of one pointer, with `instructions` instructions or a few more.
    pub fn function(self, instructions: usize, seed: u64) -> Function {
        let mut function = Function::new();
        function.signature.call_conv = CallConv::SystemV;
        function.signature.params.push(AbiParam::new(types::I64));
        let entry = function.dfg.make_block();
        let memory = function.dfg.append_block_param(entry, types::I64);
        let ty = if matches!(self, Self::F16Vectors) { types::F16X8 } else { types::I64 };
        let cursor = FuncCursor::new(&mut function);
        let mut builder = Builder { cursor, memory, ty, live: Vec::new(), random: Rng::with_seed(seed) };
        builder.cursor.insert_block(entry);
        builder.live = (0..LIVE).map(|_| builder.load()).collect();
        while builder.cursor.func.dfg.num_insts() + LIVE < instructions {
            let slot = builder.random.usize(..LIVE);
            let old = builder.live[slot];
            builder.live[slot] = match (self, builder.random.u8(..8)) {
                (Self::ConditionalSums, _) => builder.add_if(old),
                (_, 0) => {
                    builder.store(old);
                    builder.load()
                }
                (Self::ManyBlocks, 1..=3) => builder.diamond(old),
                (Self::ManyBlocks, 4) => builder.repeat(old),
                _ => builder.operate(old),
            };
        }
        for value in builder.live.clone() {
            builder.store(value);
        }
        builder.cursor.ins().return_(&[]);
        function
    }
}

/// Each method that takes a value uses it, so that no instruction is dead.
struct Builder<'a> {
    cursor: FuncCursor<'a>,
    memory: Value,
    ty: Type,
    live: Vec<Value>,
    random: Rng,
}

impl Builder<'_> {
    fn any(&mut self) -> Value {
        self.live[self.random.usize(..LIVE)]
    }

    fn load(&mut self) -> Value {
        self.cursor.ins().load(self.ty, MemFlagsData::trusted(), self.memory, 16 * self.random.i32(0..4096))
    }

    fn store(&mut self, value: Value) {
        self.cursor.ins().store(MemFlagsData::trusted(), value, self.memory, 16 * self.random.i32(0..4096));
    }

    fn operate(&mut self, x: Value) -> Value {
        let y = loop {
            match self.any() {
                other if other != x => break other,
                _ => {}
            }
        };
        let build = self.cursor.ins();
        match (self.ty.is_vector(), self.random.u8(..5)) {
            (true, 0) => build.fadd(x, y),
            (true, 1) => build.fsub(x, y),
            (true, 2) => build.fmul(x, y),
            (true, 3) => build.fdiv(x, y),
            (true, _) => build.fmin(x, y),
            (false, 0) => build.iadd(x, y),
            (false, 1) => build.isub(x, y),
            (false, 2) => build.imul(x, y),
            (false, 3) => build.bxor(x, y),
            (false, _) => build.rotl(x, y),
        }
    }

    fn condition(&mut self, x: Value) -> Value {
        let y = self.any();
        self.cursor.ins().icmp(IntCC::UnsignedLessThan, x, y)
    }

    fn diamond(&mut self, x: Value) -> Value {
        let [left, right, join] = [(); 3].map(|()| self.cursor.func.dfg.make_block());
        let condition = self.condition(x);
        self.cursor.ins().brif(condition, left, &[], right, &[]);
        for block in [left, right] {
            self.cursor.insert_block(block);
            let result = self.operate(x);
            self.cursor.ins().jump(join, &[BlockArg::Value(result)]);
        }
        self.cursor.insert_block(join);
        self.cursor.func.dfg.append_block_param(join, self.ty)
    }

    fn add_if(&mut self, x: Value) -> Value {
        let [body, join] = [(); 2].map(|()| self.cursor.func.dfg.make_block());
        let condition = self.condition(x);
        self.cursor.ins().brif(condition, body, &[], join, &[BlockArg::Value(x)]);
        self.cursor.insert_block(body);
        let loaded = self.load();
        let sum = self.cursor.ins().iadd(x, loaded);
        self.cursor.ins().jump(join, &[BlockArg::Value(sum)]);
        self.cursor.insert_block(join);
        self.cursor.func.dfg.append_block_param(join, self.ty)
    }

    fn repeat(&mut self, x: Value) -> Value {
        let [body, exit] = [(); 2].map(|()| self.cursor.func.dfg.make_block());
        self.cursor.ins().jump(body, &[BlockArg::Value(x)]);
        self.cursor.insert_block(body);
        let carried = self.cursor.func.dfg.append_block_param(body, self.ty);
        let next = self.operate(carried);
        let condition = self.condition(next);
        self.cursor.ins().brif(condition, body, &[BlockArg::Value(next)], exit, &[]);
        self.cursor.insert_block(exit);
        next
    }
}

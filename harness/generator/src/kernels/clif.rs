//! Translates a kernel to CLIF, as a simple front end would.

use std::collections::HashMap;

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F16, F16X2, F32, F64, I8, I8X16, I16, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{
    self, AbiParam, AtomicRmwOp, Endianness, ExtFuncData, ExternalName, FuncRef, Function, InstBuilder,
    JumpTableData, MemFlagsData, Opcode, Signature, StackSlot, StackSlotData, StackSlotKind, Type,
    UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use super::program::{Access, Block, CELL, Coordinate, Expr, Kernel, Kind, Lock, Op};

fn type_of(kind: Kind) -> Type {
    match kind {
        Kind::Vector => I8X16,
        _ => Type::int(kind.bits() as u16).unwrap_or_default(),
    }
}

fn name_of(routine: usize) -> String {
    if routine == 0 { Kernel::NAME.to_owned() } else { format!("callee{routine}") }
}

fn signature(parameters: impl Iterator<Item = Type>, result: Kind) -> Signature {
    let returns = (result != Kind::Nothing).then(|| AbiParam::new(type_of(result)));
    Signature {
        params: parameters.map(AbiParam::new).collect(),
        returns: returns.into_iter().collect(),
        call_conv: CallConv::Fast,
    }
}

fn flags(access: Access) -> MemFlagsData {
    let flags = if access.aligned { MemFlagsData::new().with_aligned() } else { MemFlagsData::new() };
    if access.notrap { flags.with_notrap() } else { flags }
}

impl Kernel {
    /// The kernel and the functions that it calls.
    pub fn functions(&self) -> Vec<Function> {
        self.called_from(0).into_iter().map(|routine| self.function(routine)).collect()
    }

    fn function(&self, index: usize) -> Function {
        let routine = &self.routines[index];
        let types = routine.variables.iter().map(|&kind| type_of(kind));
        let result = if index == 0 { Kind::Nothing } else { Kind::I64 };
        let signature = signature(types.clone().take(routine.parameters), result);
        let mut function = Function::with_name_signature(UserFuncName::testcase(name_of(index)), signature);
        let mut context = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(&mut function, &mut context);
        let variables = types.map(|ty| builder.declare_var(ty)).collect();
        let mut order = routine.reachable();
        order[1..].sort_by_key(|&block| routine.blocks[block].place);
        let labels = order.iter().map(|&block| (block, builder.create_block())).collect();
        let mut writer = Writer { builder, variables, labels, imports: HashMap::new(), slot: None };
        writer.builder.append_block_params_for_function_params(writer.labels[&0]);
        for block in order {
            writer.builder.switch_to_block(writer.labels[&block]);
            if block == 0 {
                let parameters = writer.builder.block_params(writer.labels[&0]).to_vec();
                for (&variable, value) in writer.variables.iter().zip(parameters) {
                    writer.builder.def_var(variable, value);
                }
            }
            writer.block(&routine.blocks[block]);
        }
        writer.builder.seal_all_blocks();
        function.dfg.resolve_all_aliases();
        function
    }
}

struct Writer<'a> {
    builder: FunctionBuilder<'a>,
    variables: Vec<Variable>,
    labels: HashMap<usize, ir::Block>,
    imports: HashMap<String, FuncRef>,
    slot: Option<StackSlot>,
}

impl Writer<'_> {
    fn block(&mut self, block: &Block) {
        block.statements.iter().for_each(|statement| _ = self.expr(statement));
        let exit = self.expr(&block.exit);
        let targets: Vec<_> = block.targets.iter().map(|target| self.labels[target]).collect();
        match (&targets[..], exit) {
            ([], _) => self.builder.ins().return_(exit.as_slice()),
            (&[target], _) => self.builder.ins().jump(target, &[]),
            (&[yes, no], Some(condition)) => self.builder.ins().brif(condition, yes, &[], no, &[]),
            ([.., _], Some(index)) => {
                let calls: Vec<_> =
                    targets.iter().map(|&to| self.builder.func.dfg.block_call(to, &[])).collect();
                let (&default, cases) = calls.split_last().expect("there are several");
                let table = self.builder.create_jump_table(JumpTableData::new(default, cases));
                self.builder.ins().br_table(index, table)
            }
            (_, None) => unreachable!("a branch has a condition"),
        };
    }

    fn import(&mut self, name: &str, arguments: &[Value], result: Kind) -> FuncRef {
        let function = &mut *self.builder.func;
        *self.imports.entry(name.to_owned()).or_insert_with(|| {
            let signature = signature(arguments.iter().map(|&value| function.dfg.value_type(value)), result);
            let (name, signature) = (ExternalName::testcase(name), function.import_signature(signature));
            function.import_function(ExtFuncData { name, signature, colocated: false, patchable: false })
        })
    }

    fn call(&mut self, name: &str, arguments: &[Value], result: Kind) -> Option<Value> {
        let callee = self.import(name, arguments, result);
        let call = self.builder.ins().call(callee, arguments);
        self.builder.inst_results(call).first().copied()
    }

    fn call_indirectly(&mut self, name: &str, arguments: &[Value], result: Kind) -> Option<Value> {
        let callee = self.import(name, arguments, result);
        let (signature, pointer) =
            (self.builder.func.dfg.ext_funcs[callee].signature, self.builder.ins().func_addr(I64, callee));
        let call = self.builder.ins().call_indirect(signature, pointer, arguments);
        self.builder.inst_results(call).first().copied()
    }

    fn cast(&mut self, ty: Type, value: Value) -> Value {
        self.builder.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn expr(&mut self, expr: &Expr) -> Option<Value> {
        let x: Vec<Value> = expr.operands.iter().filter_map(|operand| self.expr(operand)).collect();
        let (kind, ty) = (expr.kind, type_of(expr.kind));
        match expr.op {
            Op::Constant(_) if kind == Kind::Nothing => {}
            Op::Set(variable) => self.builder.def_var(self.variables[variable], x[0]),
            Op::Store(access) => _ = self.builder.ins().store(flags(access), x[1], x[0], access.offset),
            Op::Locked(lock, times) => self.locked(lock, times, x[0], x[1]),
            Op::Atomic(op) => {
                let ty = type_of(expr.operands[1].kind);
                let old = self.builder.ins().atomic_rmw(ty, MemFlagsData::new(), op, x[0], x[1]);
                return (kind != Kind::Nothing).then_some(old);
            }
            Op::Coordinate(coordinate, axis) => {
                let name = match coordinate {
                    Coordinate::ThreadIndex => "thread_index",
                    Coordinate::BlockIndex => "block_index",
                    Coordinate::BlockSize => "block_size",
                    Coordinate::GridSize => "grid_size",
                };
                return self.call(&format!("eyot_{name}_{}", ["x", "y", "z"][axis]), &x, kind);
            }
            Op::LaneIndex => return self.call("eyot_lane_index", &x, kind),
            Op::SharedMemory => return self.call("eyot_shared_memory", &x, kind),
            Op::Barrier => return self.call("eyot_barrier", &x, kind),
            Op::Ballot => return self.call("eyot_ballot", &x, kind),
            Op::Shuffle { xor, guarded } => return self.shuffle(xor, guarded, &x),
            Op::Call { callee, is_indirect: false } => return self.call(&name_of(callee), &x, kind),
            Op::Call { callee, is_indirect: true } => {
                return self.call_indirectly(&name_of(callee), &x, kind);
            }
            op => return Some(self.value(op, ty, &x)),
        }
        None
    }

    fn value(&mut self, op: Op, ty: Type, x: &[Value]) -> Value {
        let from = x.first().map_or(ty, |&first| self.builder.func.dfg.value_type(first));
        match op {
            Op::Constant(bits) if ty.is_vector() => {
                let constant = self.builder.func.dfg.constants.insert(bits.to_le_bytes()[..].into());
                self.builder.ins().vconst(ty, constant)
            }
            Op::Constant(bits) => self.builder.ins().iconst(ty, bits as i64),
            Op::Get(variable) => self.builder.use_var(self.variables[variable]),
            Op::StackSlot => {
                let data = StackSlotData::new(StackSlotKind::ExplicitSlot, CELL, 4);
                let slot = *self.slot.get_or_insert_with(|| self.builder.create_sized_stack_slot(data));
                self.builder.ins().stack_addr(ty, slot, 0)
            }
            Op::Integer(Opcode::Select) => self.builder.ins().select(x[0], x[1], x[2]),
            Op::Integer(opcode) => self.instruction(opcode, ty, x),
            Op::Resize { .. } if ty.bits() < from.bits() => self.builder.ins().ireduce(ty, x[0]),
            Op::Resize { signed: true } => self.builder.ins().sextend(ty, x[0]),
            Op::Resize { signed: false } => self.builder.ins().uextend(ty, x[0]),
            Op::Compare(condition) => self.builder.ins().icmp(condition, x[0], x[1]),
            Op::CompareFloats(condition) => {
                let float = [F16, F32, F64][from.bytes().ilog2() as usize - 1];
                let [a, b] = [x[0], x[1]].map(|bits| self.cast(float, bits));
                self.builder.ins().fcmp(condition, a, b)
            }
            Op::HalfFma(lanes) => self.half_fma(lanes, x),
            Op::Pack => {
                let low = self.builder.ins().splat(I64X2, x[0]);
                let both = self.builder.ins().insertlane(low, x[1], 1);
                self.cast(ty, both)
            }
            Op::Extract(lane) => {
                let vector = ty.by(16 / ty.bytes()).expect("a vector type");
                let lanes = if ty == I8 { x[0] } else { self.cast(vector, x[0]) };
                self.builder.ins().extractlane(lanes, lane)
            }
            Op::Dot(signed) => self.dot(signed, x),
            Op::Detour => {
                let distance = self.builder.ins().isub(x[1], x[0]);
                self.builder.ins().iadd(x[0], distance)
            }
            Op::Load(access) => self.builder.ins().load(ty, flags(access), x[0], access.offset),
            _ => unreachable!("`expr` translates {op:?}"),
        }
    }

    /// An instruction of one or two operands, whose controlling type is `ty`.
    fn instruction(&mut self, opcode: Opcode, ty: Type, x: &[Value]) -> Value {
        let (inst, dfg) = match *x {
            [x] => self.builder.ins().Unary(opcode, ty, x),
            _ => self.builder.ins().Binary(opcode, ty, x[0], x[1]),
        };
        dfg.first_result(inst)
    }

    fn half_fma(&mut self, lanes: [u8; 2], x: &[Value]) -> Value {
        let [a, b] = [0, 1].map(|index| {
            let halves = self.cast(F16X2, x[index]);
            let half = self.builder.ins().extractlane(halves, lanes[index]);
            self.builder.ins().fpromote(F32, half)
        });
        let addend = self.cast(F32, x[2]);
        let sum = self.builder.ins().fma(a, b, addend);
        let is_nan = self.builder.ins().fcmp(FloatCC::Unordered, sum, sum);
        let (zero, bits) = (self.builder.ins().iconst(I32, 0), self.cast(I32, sum));
        self.builder.ins().select(is_nan, zero, bits)
    }

    fn widen(&mut self, signed: bool, lane: Type, vector: Value) -> [Value; 2] {
        let opcodes = match signed {
            true => [Opcode::SwidenLow, Opcode::SwidenHigh],
            false => [Opcode::UwidenLow, Opcode::UwidenHigh],
        };
        let ty = lane.by(16 / lane.bytes()).expect("a vector type");
        opcodes.map(|opcode| self.instruction(opcode, ty, &[vector]))
    }

    fn dot(&mut self, signed: [bool; 3], x: &[Value]) -> Value {
        let [a, b] = [0, 1].map(|index| self.widen(signed[index], I8, x[index]));
        let [low, high] = [0, 1].map(|half| {
            let products = self.builder.ins().imul(a[half], b[half]);
            let [low, high] = self.widen(signed[2], I16, products);
            self.builder.ins().iadd_pairwise(low, high)
        });
        let (dots, addend) = (self.builder.ins().iadd_pairwise(low, high), self.cast(I32X4, x[2]));
        let sums = self.builder.ins().iadd(dots, addend);
        self.cast(I8X16, sums)
    }

    fn shuffle(&mut self, xor: bool, guarded: bool, x: &[Value]) -> Option<Value> {
        let moved = self.call(if xor { "eyot_shuffle_xor" } else { "eyot_shuffle" }, x, Kind::I32)?;
        if !guarded {
            return Some(moved);
        }
        let mut source = x[1];
        if xor {
            let lane = self.call("eyot_lane_index", &[], Kind::I32)?;
            source = self.builder.ins().bxor(lane, source);
        }
        let [zero, one] = [0, 1].map(|value| self.builder.ins().iconst(I32, value));
        let present = self.call("eyot_ballot", &[one], Kind::I32)?;
        let shifted = self.builder.ins().ushr(present, source);
        let is_present = self.builder.ins().band(shifted, one);
        Some(self.builder.ins().select(is_present, moved, zero))
    }

    fn locked(&mut self, lock: Lock, times: u32, address: Value, value: Value) {
        let (builder, flags) = (&mut self.builder, MemFlagsData::new().with_aligned());
        let [acquire, failed, critical, release, done] = [(); 5].map(|()| builder.create_block());
        let [zero, one, times] = [0, 1, times].map(|value| builder.ins().iconst(I32, i64::from(value)));
        builder.ins().jump(acquire, &[]);

        builder.switch_to_block(acquire);
        let was_held = match lock {
            Lock::TestAndSet => builder.ins().atomic_rmw(I32, flags, AtomicRmwOp::Xchg, address, one),
            _ => builder.ins().atomic_cas(flags, address, zero, one),
        };
        builder.ins().brif(was_held, failed, &[], critical, &[times.into()]);

        let left = builder.append_block_param(critical, I32);
        builder.switch_to_block(critical);
        let old = builder.ins().load(I32, flags, address, 4);
        let new = builder.ins().iadd(old, value);
        builder.ins().store(flags, new, address, 4);
        let left = builder.ins().isub(left, one);
        builder.ins().brif(left, critical, &[left.into()], release, &[]);

        builder.switch_to_block(release);
        builder.ins().atomic_store(flags, zero, address);
        builder.ins().jump(if lock == Lock::InsideLoop { failed } else { done }, &[]);

        builder.switch_to_block(failed);
        match lock {
            Lock::CompareAndSwap => builder.ins().jump(acquire, &[]),
            Lock::TestAndSet => {
                let is_held = builder.ins().atomic_load(I32, flags, address);
                builder.ins().brif(is_held, failed, &[], acquire, &[])
            }
            Lock::InsideLoop => builder.ins().brif(was_held, acquire, &[], done, &[]),
        };
        builder.switch_to_block(done);
    }
}

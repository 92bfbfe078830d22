//! Random programs over labelled variables, as a front end would build them, and what their variables hold.

use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use eyot::Target;
use eyot::cranelift_codegen::entity::EntityRef;
use eyot::cranelift_codegen::ir::types::{F64, I16, I32, I64};
use eyot::cranelift_codegen::ir::{
    AbiParam, Function, InstBuilder, MemFlagsData, SigRef, Signature, SourceLoc, Type, UserFuncName, Value,
    ValueLabel,
};

pub const MOST_VARIABLES: usize = 40;

pub fn type_of(variable: usize) -> Type {
    [I64, I64, I32, F64, I64, I16][variable % 6]
}

#[derive(Clone, Copy)]
enum Expression {
    Constant(u64),
    Product(usize, usize, u64),
    Sum(usize, usize),
    Shifted(usize),
    Quotient(usize),
    /// Adds zero, so the optimizer replaces it with an older value.
    Same(usize),
    /// Stores and loads, so the optimizer forwards it.
    Reloaded(usize),
}

enum Statement {
    Set(usize, Expression),
    Call,
    If(usize, [Vec<Statement>; 2]),
    /// As `If`, through a flag that another branch sets to constants, which invites jump threading.
    IfFlag(usize, usize, [Vec<Statement>; 2]),
    Repeat(Vec<Statement>),
}

/// A function of two integers, a function to call, and some memory. It returns a digest of its variables.
pub struct Program {
    pub variables: usize,
    body: Vec<Statement>,
    labels_uses: bool,
}

struct Dice(u64);

impl Dice {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        self.0 ^ self.0 >> 29
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.bits() >> 33) as usize % limit
    }

    fn statements(&mut self, variables: usize, count: usize, depth: usize) -> Vec<Statement> {
        (0..count).map(|_| self.statement(variables, depth)).collect()
    }

    fn statement(&mut self, variables: usize, depth: usize) -> Statement {
        let [to, x, y] = [(); 3].map(|()| self.below(variables));
        let body = |dice: &mut Self| {
            let count = [0, 1, 1, 5][dice.below(4)];
            dice.statements(variables, count, depth - 1)
        };
        match self.below(if depth == 0 { 12 } else { 17 }) {
            0..3 => Statement::Call,
            3 => Statement::Set(to, Expression::Constant(self.bits())),
            4 | 5 => Statement::Set(to, Expression::Product(x, y, self.bits() | 1)),
            6 | 7 => Statement::Set(to, Expression::Sum(x, y)),
            8 => Statement::Set(to, Expression::Shifted(x)),
            9 => Statement::Set(to, Expression::Quotient(x)),
            10 => Statement::Set(to, Expression::Same(x)),
            11 => Statement::Set(to, Expression::Reloaded(x)),
            12 | 13 => Statement::If(x, [body(self), body(self)]),
            14 => Statement::IfFlag(x, to - to % 6, [body(self), body(self)]),
            _ => Statement::Repeat(self.statements(variables, 4, depth - 1)),
        }
    }
}

const TRIPS: i64 = 3;
const TESTED_BIT: u64 = 1 << 9;

impl Program {
    pub fn random(seed: u64, has_branches: bool) -> Self {
        let (mut dice, variables) = (Dice(seed), [MOST_VARIABLES, 5, 14][seed as usize % 3]);
        let start = |to: usize| Statement::Set(to, Expression::Product(to - 1, to - 2, dice.bits() | 1));
        let mut body: Vec<_> = (2..variables).map(start).collect();
        body.extend(dice.statements(variables, 24, if has_branches { 3 } else { 0 }));
        body.push(Statement::Call);
        Self { variables, body, labels_uses: seed.is_multiple_of(2) }
    }

    pub fn function(&self, target: &Target) -> Function {
        let callee = Signature::new(target.default_call_conv());
        let params = [I64, I64, target.pointer_type(), target.pointer_type()].map(AbiParam::new).into();
        let signature = Signature { params, returns: vec![AbiParam::new(I64)], ..callee.clone() };
        let mut function = Function::with_name_signature(UserFuncName::testcase("f"), signature);
        function.collect_debug_info();
        let mut context = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(&mut function, &mut context);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let &[first, second, pointer, memory] = builder.block_params(entry) else { unreachable!() };
        (0..self.variables).for_each(|variable| _ = builder.declare_var(type_of(variable)));
        let callee = (builder.import_signature(callee), pointer);
        let mut writer = Writer { builder, callee, memory, line: 0, labels_uses: self.labels_uses };
        writer.write(0, first);
        writer.write(1, second);
        writer.statements(&self.body);
        // The rest die early.
        let digest = (0..self.variables * 3 / 4).fold(first, |digest, variable| {
            let value = writer.read(variable);
            writer.builder.ins().bxor(digest, value)
        });
        writer.builder.ins().return_(&[digest]);
        writer.builder.seal_all_blocks();
        writer.builder.finalize(target.frontend_config());
        function
    }
}

struct Writer<'a> {
    builder: FunctionBuilder<'a>,
    callee: (SigRef, Value),
    memory: Value,
    line: u32,
    labels_uses: bool,
}

impl Writer<'_> {
    fn constant(&mut self, bits: u64) -> Value {
        self.builder.ins().iconst(I64, bits as i64)
    }

    fn read(&mut self, variable: usize) -> Value {
        let value = self.builder.use_var(Variable::new(variable));
        if self.labels_uses {
            self.builder.set_val_label(value, ValueLabel::new(variable));
        }
        match type_of(variable) {
            I64 => value,
            F64 => self.builder.ins().bitcast(I64, MemFlagsData::new(), value),
            _ => self.builder.ins().uextend(I64, value),
        }
    }

    fn write(&mut self, variable: usize, bits: Value) {
        let value = match type_of(variable) {
            I64 => bits,
            F64 => self.builder.ins().bitcast(F64, MemFlagsData::new(), bits),
            ty => self.builder.ins().ireduce(ty, bits),
        };
        self.builder.set_val_label(value, ValueLabel::new(variable));
        self.builder.def_var(Variable::new(variable), value);
    }

    fn test(&mut self, variable: usize) -> Value {
        let (value, bit) = (self.read(variable), self.constant(TESTED_BIT));
        self.builder.ins().band(value, bit)
    }

    fn expression(&mut self, expression: Expression) -> Value {
        match expression {
            Expression::Constant(bits) => self.constant(bits),
            Expression::Product(x, y, factor) => {
                let (x, y, factor) = (self.read(x), self.read(y), self.constant(factor));
                let product = self.builder.ins().imul(x, factor);
                self.builder.ins().bxor(product, y)
            }
            Expression::Sum(x, y) => {
                let (x, y) = (self.read(x), self.read(y));
                self.builder.ins().iadd(x, y)
            }
            Expression::Shifted(x) => {
                let (x, eight) = (self.read(x), self.constant(8));
                self.builder.ins().imul(x, eight)
            }
            Expression::Quotient(x) => {
                let (x, seven) = (self.read(x), self.constant(7));
                self.builder.ins().udiv(x, seven)
            }
            Expression::Same(x) => {
                let (x, zero) = (self.read(x), self.constant(0));
                self.builder.ins().iadd(x, zero)
            }
            Expression::Reloaded(x) => {
                let x = self.read(x);
                self.builder.ins().store(MemFlagsData::new(), x, self.memory, 0);
                self.builder.ins().load(I64, MemFlagsData::new(), self.memory, 0)
            }
        }
    }

    fn branch(&mut self, condition: Value, sides: &[Vec<Statement>; 2]) {
        let [taken, otherwise, join] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().brif(condition, taken, &[], otherwise, &[]);
        for (block, side) in [taken, otherwise].into_iter().zip(sides) {
            self.builder.switch_to_block(block);
            self.statements(side);
            self.builder.ins().jump(join, &[]);
        }
        self.builder.switch_to_block(join);
    }

    fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            self.line += 1;
            self.builder.set_srcloc(SourceLoc::new(self.line));
            match *statement {
                Statement::Set(variable, expression) => {
                    let value = self.expression(expression);
                    self.write(variable, value);
                }
                Statement::Call => _ = self.builder.ins().call_indirect(self.callee.0, self.callee.1, &[]),
                Statement::If(variable, ref sides) => {
                    let condition = self.test(variable);
                    self.branch(condition, sides);
                }
                Statement::IfFlag(variable, flag, ref sides) => {
                    let (condition, next) = (self.test(variable), self.builder.create_block());
                    let [set, clear] = [TESTED_BIT, 0].map(|bits| [self.constant(bits).into()]);
                    self.builder.ins().brif(condition, next, &set, next, &clear);
                    let value = self.builder.append_block_param(next, I64);
                    self.builder.switch_to_block(next);
                    self.write(flag, value);
                    self.branch(value, sides);
                }
                Statement::Repeat(ref body) => {
                    let ([header, exit], trips) =
                        ([(); 2].map(|()| self.builder.create_block()), self.constant(TRIPS as u64));
                    self.builder.ins().jump(header, &[trips.into()]);
                    let left = self.builder.append_block_param(header, I64);
                    self.builder.switch_to_block(header);
                    self.statements(body);
                    let one = self.constant(1);
                    let left = self.builder.ins().isub(left, one);
                    self.builder.ins().brif(left, header, &[left.into()], exit, &[]);
                    self.builder.switch_to_block(exit);
                }
            }
        }
    }
}

/// For each stretch of a run that ends at a call or at the return, the values that each variable has in turn.
#[cfg(all(feature = "jit", target_arch = "x86_64", target_os = "linux"))]
pub struct History(pub Vec<Vec<Vec<u64>>>);

#[cfg(all(feature = "jit", target_arch = "x86_64", target_os = "linux"))]
impl History {
    pub fn of(program: &Program, arguments: [u64; 2]) -> Self {
        let mut history = Self(vec![vec![Vec::new(); program.variables]]);
        (0..).zip(arguments).for_each(|(variable, bits)| history.write(variable, bits));
        history.run(&program.body);
        history
    }

    fn read(&self, variable: usize) -> u64 {
        *self.0.last().unwrap()[variable].last().unwrap()
    }

    fn write(&mut self, variable: usize, bits: u64) {
        self.0.last_mut().unwrap()[variable].push(bits & u64::MAX >> (64 - type_of(variable).bits()));
    }

    fn run(&mut self, statements: &[Statement]) {
        for statement in statements {
            match *statement {
                Statement::Set(variable, expression) => {
                    let bits = match expression {
                        Expression::Constant(bits) => bits,
                        Expression::Product(x, y, factor) => self.read(x).wrapping_mul(factor) ^ self.read(y),
                        Expression::Sum(x, y) => self.read(x).wrapping_add(self.read(y)),
                        Expression::Shifted(x) => self.read(x) << 3,
                        Expression::Quotient(x) => self.read(x) / 7,
                        Expression::Same(x) | Expression::Reloaded(x) => self.read(x),
                    };
                    self.write(variable, bits);
                }
                Statement::Call => {
                    self.0.push((0..self.0[0].len()).map(|own| vec![self.read(own)]).collect())
                }
                Statement::If(variable, ref sides) => {
                    self.run(&sides[usize::from(self.read(variable) & TESTED_BIT == 0)])
                }
                Statement::IfFlag(variable, flag, ref sides) => {
                    self.write(flag, self.read(variable) & TESTED_BIT);
                    self.run(&sides[usize::from(self.read(flag) == 0)]);
                }
                Statement::Repeat(ref body) => (0..TRIPS).for_each(|_| self.run(body)),
            }
        }
    }
}

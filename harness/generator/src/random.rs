//! Large random cases. They always return or trap, and all their accesses are in bounds.

mod aliases;
mod dynamic;
mod flow;
mod idioms;
mod memory;
mod scalar_code;
mod wasm_vectors;

use std::collections::HashSet;
use std::sync::LazyLock;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Value};

use self::aliases::{Cell, Naming};
use crate::forms::{FLOATS, FORMS, Form, INTS};
use crate::shapes::Shape;
use crate::{Case, Dice, Writer, all_types, values};

/// Whether a form is central to Eyot, and so weighted up: extends, narrows, conversions and f16 arithmetic.
fn is_central(form: &Form) -> bool {
    use Opcode::*;
    let is_half = form.operands.first().is_some_and(|ty| ty.lane_type() == F16) && form.opcode != Bitcast;
    let is_widening =
        matches!(form.opcode, SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | Sextend | Uextend);
    let is_narrowing = matches!(form.opcode, Snarrow | Unarrow | Uunarrow | Ireduce | IaddPairwise);
    let is_rounding = matches!(form.opcode, Fpromote | Fdemote | Fvdemote | FvpromoteLow);
    is_half || is_widening || is_narrowing || is_rounding || form.opcode.to_string().starts_with("fcvt")
}

/// The forms with an operand of type `ty`, grouped by opcode so that an opcode with many forms is not picked more often.
struct Consumers {
    ty: Type,
    groups: Vec<Vec<&'static Form>>,
}

static CONSUMERS: LazyLock<Vec<Consumers>> = LazyLock::new(|| {
    let consumers = |ty| {
        let forms: Vec<_> =
            FORMS.iter().filter(|form| form.operands.contains(&ty) && !form.accesses_memory()).collect();
        let groups = forms.chunk_by(|x, y| x.opcode == y.opcode);
        let weighted =
            groups.flat_map(|group| vec![group.to_vec(); if is_central(group[0]) { 3 } else { 1 }]);
        Consumers { ty, groups: weighted.collect() }
    };
    all_types().into_iter().map(consumers).collect()
});

/// The features that a target refuses, which its cases must avoid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lacks {
    pub tail_calls: bool,
    pub exceptions: bool,
}

/// A random case for addresses of type `pointer`.
pub fn case(name: &str, pointer: Type, dice: &mut Dice) -> Case {
    case_without(Lacks::default(), name, pointer, dice)
}

/// Like [`case`], but avoids the features in `lacks`.
pub fn case_without(lacks: Lacks, name: &str, pointer: Type, dice: &mut Dice) -> Case {
    write_case(Writer::new(name, pointer), lacks, Vec::new(), dice)
}

/// Like [`case_without`], but with dynamic vectors of this scale among its operations, blocks and calls.
pub fn dynamic_case(lacks: Lacks, name: &str, pointer: Type, scale: u32, dice: &mut Dice) -> Case {
    let all = crate::dynamic::types(scale);
    let dynamic_types = (0..=dice.below(3)).map(|_| dice.pick(&all)).collect();
    write_case(Writer::with_scale(name, pointer, scale), lacks, dynamic_types, dice)
}

fn write_case(mut writer: Writer, lacks: Lacks, dynamic_types: Vec<Type>, dice: &mut Dice) -> Case {
    let widest = dice.pick(&[128, 128, 256, 256, 256, 64, 512, 2048]);
    let fitting: Vec<Type> = all_types().into_iter().filter(|ty| ty.bits() <= widest).collect();
    let favourites = (0..=dice.below(5)).map(|_| match dice.below(5) {
        0 => dice.pick(&INTS),
        1 => dice.pick(&FLOATS),
        2 => dice.pick(&[F16X2, F16X4, F16X8, F32X4, I16X8, I8X16, I32X4]),
        _ => dice.pick(&fitting),
    });
    let favourites = favourites.collect();
    let naming = dice.pick(&[Naming::None, Naming::None, Naming::Some, Naming::All]);
    writer.names_regions = naming == Naming::All || (naming == Naming::Some && dice.one_in(2));
    let cells = (0..dice.pick(&[0, 0, 0, 1, 2, 4])).map(|_| Cell::new(&mut writer, dice)).collect();
    let style = Style { favourites, dynamic_types, widest: widest.max(128), naming, cells, depth: 0, lacks };
    Body::new(&mut writer, dice, style, &[]).write();
    writer.into_case()
}

/// What the functions of one case have in common.
#[derive(Clone)]
struct Style {
    /// Most values have one of these few types, so that results find users and register pressure is high.
    favourites: Vec<Type>,
    /// The same for dynamic vectors. It is empty if the case has none.
    dynamic_types: Vec<Type>,
    widest: u32,
    naming: Naming,
    /// If there are any cells, half of the statements access them.
    cells: Vec<Cell>,
    /// The call depth of this function.
    depth: u32,
    lacks: Lacks,
}

/// Writes one function.
struct Body<'a, 'bytes> {
    writer: &'a mut Writer,
    dice: &'a mut Dice<'bytes>,
    style: Style,
    /// The values that dominate the current point, oldest first.
    visible: Vec<Value>,
    used: HashSet<Value>,
    areas: Vec<memory::Area>,
}

impl<'a, 'bytes> Body<'a, 'bytes> {
    fn new(writer: &'a mut Writer, dice: &'a mut Dice<'bytes>, style: Style, parameters: &[Value]) -> Self {
        Self { writer, dice, style, visible: parameters.to_vec(), used: HashSet::new(), areas: Vec::new() }
    }

    fn any_type(&mut self) -> Type {
        match self.dice.below(6) {
            5 => self.dice.pick(&[I32, I64, I8, F32, F64, F16]),
            _ => self.dice.pick(&self.style.favourites),
        }
    }

    fn any_types(&mut self, most: u32) -> Vec<Type> {
        (0..self.dice.below(most + 1)).map(|_| self.any_type()).collect()
    }

    /// Types for parameters or results, which may be dynamic vectors.
    fn passed_types(&mut self, most: u32) -> Vec<Type> {
        let types = self.any_types(most).into_iter();
        types
            .map(|ty| if self.turns_dynamic() { self.dice.pick(&self.style.dynamic_types) } else { ty })
            .collect()
    }

    fn turns_dynamic(&mut self) -> bool {
        !self.style.dynamic_types.is_empty() && self.dice.one_in(3)
    }

    /// As [`Self::any_existing`], but never a dynamic vector.
    fn existing(&mut self, wanted: impl Fn(Type) -> bool) -> Option<Value> {
        self.any_existing(|ty| !ty.is_dynamic_vector() && wanted(ty))
    }

    /// One of the visible values whose type is `wanted`, most often a recent one.
    fn any_existing(&mut self, wanted: impl Fn(Type) -> bool) -> Option<Value> {
        let matching: Vec<Value> =
            self.visible.iter().copied().filter(|&x| wanted(self.writer.type_of(x))).collect();
        let reach = self.dice.pick(&[1, 3, matching.len(), matching.len()]).min(matching.len());
        let value = (reach > 0).then(|| self.dice.pick(&matching[matching.len() - reach..]))?;
        self.used.insert(value);
        Some(value)
    }

    fn constant(&mut self, ty: Type) -> Value {
        if ty.is_vector() && self.dice.one_in(4) {
            let lane = self.constant(ty.lane_type());
            return self.writer.at().ins().splat(ty, lane);
        }
        self.writer.constant(ty, &values::constant(ty, self.dice))
    }

    /// Loads a new input. Nothing writes to inputs, so the load may carry any flag that lets it be moved or folded.
    fn input(&mut self, ty: Type) -> Value {
        let notrap = MemFlagsData::new().with_notrap();
        let flags =
            self.dice.pick(&[notrap, notrap, MemFlagsData::new(), notrap.with_readonly().with_can_move()]);
        let is_aligned = ty.bytes() <= 16 && self.dice.one_in(2);
        self.writer.input_with(ty, if is_aligned { flags.with_aligned() } else { flags })
    }

    /// A value of `ty`: an earlier one, a constant or a new input.
    fn value(&mut self, ty: Type) -> Value {
        if ty.is_dynamic_vector() {
            return self.dynamic_value(ty);
        }
        let choice = self.dice.below(8);
        if let Some(value) = (choice < 5).then(|| self.existing(|other| other == ty)).flatten() {
            return value;
        }
        let shape = (ty.is_vector() && self.dice.one_in(3)).then(|| self.dice.pick(&Shape::ALL));
        let value = match shape.filter(|shape| shape.fits(ty)) {
            Some(shape) => shape.write(self.writer, ty, self.dice),
            None if choice % 3 == 2 => self.constant(ty),
            None => self.input(ty),
        };
        self.visible.push(value);
        self.used.insert(value);
        value
    }

    fn values(&mut self, types: &[Type]) -> Vec<Value> {
        types.iter().map(|&ty| self.value(ty)).collect()
    }

    /// A scalar integer to use as a condition.
    fn condition(&mut self) -> Value {
        let scalar = self.existing(|ty| !ty.is_vector()).unwrap_or_else(|| self.writer.input(I32));
        let ty = self.writer.type_of(scalar);
        if ty.is_int() && self.dice.one_in(4) {
            return scalar;
        }
        let other = self.value(ty);
        self.compare(scalar, other)
    }

    fn compare(&mut self, x: Value, y: Value) -> Value {
        match self.writer.type_of(x).lane_type().is_float() {
            true => self.writer.at().ins().fcmp(self.dice.pick(FloatCC::all()), x, y),
            false => self.writer.at().ins().icmp(self.dice.pick(IntCC::all()), x, y),
        }
    }

    /// Selects `x` where the comparison result `truth` is true, and `y` elsewhere.
    fn blend(&mut self, truth: Value, x: Value, y: Value) -> Value {
        let ty = self.writer.type_of(x);
        if !ty.is_vector() {
            return self.writer.at().ins().select(truth, x, y);
        }
        let mask = self.writer.at().ins().bitcast(ty, MemFlagsData::new(), truth);
        self.writer.at().ins().bitselect(mask, x, y)
    }

    fn statement(&mut self) {
        if self.turns_dynamic() {
            return self.dynamic_statement();
        }
        if !self.style.cells.is_empty() && self.dice.one_in(2) {
            return if self.dice.one_in(10) { self.branch_to_endless_path() } else { self.cell_accesses() };
        }
        match self.dice.below(32) {
            0..=17 => self.operation(),
            18..=19 => self.scalar_code(),
            20..=25 => self.idiom(),
            26..=29 => self.access(),
            30 if self.style.depth < 2 => self.call(),
            _ if self.dice.one_in(4) => self.rare_trap(),
            _ if self.dice.one_in(6) => self.symbol(),
            _ => {
                let ty = self.any_type();
                let value = self.value(ty);
                self.writer.output(value);
            }
        }
    }

    /// Any operation that takes one of the visible values.
    fn operation(&mut self) {
        let has_consumers = |ty| CONSUMERS.iter().any(|consumers| consumers.ty == ty);
        let existing = if self.dice.one_in(3) { None } else { self.existing(has_consumers) };
        let subject = existing.unwrap_or_else(|| {
            let ty = self.any_type();
            self.value(ty)
        });
        let ty = self.writer.type_of(subject);
        let consumers = CONSUMERS.iter().find(|consumers| consumers.ty == ty).expect("every type is listed");
        let group = self.dice.pick_ref(&consumers.groups);
        let form = self.dice.pick(group);
        if form.widest() > self.style.widest {
            return self.writer.output(subject);
        }
        let positions: Vec<usize> =
            (0..form.operands.len()).filter(|&index| form.operands[index] == ty).collect();
        let position = self.dice.pick(&positions);
        let mut operands: Vec<Value> = (form.operands.iter().enumerate())
            .map(|(index, &ty)| if index == position { subject } else { self.value(ty) })
            .collect();
        if form.opcode.can_trap() && !self.dice.one_in(16) {
            self.avoid_trap(form.opcode, &mut operands);
        }
        let immediates = form.immediates(self.dice);
        for result in self.writer.operation(form, self.dice.pick(&immediates), &operands) {
            self.define(result);
        }
    }

    /// Makes a result visible. Sometimes replaces its NaNs first, since their unspecified bits would hide later faults.
    fn define(&mut self, mut value: Value) {
        let ty = self.writer.type_of(value);
        if ty.lane_type().is_float() && self.dice.one_in(3) {
            let is_nan = self.writer.at().ins().fcmp(FloatCC::Unordered, value, value);
            let replacement = self.constant(ty);
            value = self.blend(is_nan, replacement, value);
        }
        self.visible.push(value);
    }

    fn avoid_trap(&mut self, opcode: Opcode, operands: &mut [Value]) {
        let last = operands[operands.len() - 1];
        let ty = self.writer.type_of(last);
        match opcode {
            Opcode::UaddOverflowTrap => {
                let one = self.writer.uniform(ty, 1);
                operands.iter_mut().for_each(|operand| *operand = self.writer.at().ins().ushr(*operand, one));
            }
            Opcode::FcvtToSint | Opcode::FcvtToUint => {
                let magnitude = self.writer.at().ins().fabs(last);
                let limit = self.writer.uniform(ty, values::power_of_two(ty, 6));
                let is_small = self.writer.at().ins().fcmp(FloatCC::LessThan, magnitude, limit);
                let small = if opcode == Opcode::FcvtToSint { last } else { magnitude };
                operands[0] = self.blend(is_small, small, limit);
            }
            _ if self.dice.one_in(2) => {
                let divisor = values::lane(ty, self.dice);
                operands[1] = self.writer.uniform(ty, divisor.max(1));
            }
            _ => {
                let three = self.writer.uniform(ty, 3);
                operands[1] = self.writer.at().ins().select(last, last, three);
            }
        }
    }

    /// Stores the unused values from index `start` on, so that they stay live and are checked.
    fn output_unused(&mut self, start: usize) {
        for &value in &self.visible[start..] {
            if self.used.insert(value) && !self.dice.one_in(16) {
                self.writer.output(value);
            }
        }
    }
}

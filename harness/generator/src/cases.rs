//! Small cases, enumerated systematically. Each case's name says what it tests.

mod basic;
mod dynamic;
pub mod hazards;
pub mod walks;

use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, TrapCode, Value};
use cranelift_codegen::isa::CallConv;

pub use self::basic::{basic, folds};
pub use self::dynamic::dynamic;
use crate::forms::{FLOATS, FORMS, Form, INTS, Immediate};
use crate::shapes::Shape;
use crate::writer::{Place, block_arguments};
use crate::{Case, Dice, Writer, all_types, values};

/// Where the operands of a case come from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Loaded,
    /// This operand is a constant, and the others are loaded.
    Constant(usize),
    Constants,
    Zeros,
    /// Each vector is a `splat` of the constant zero.
    SplatZeros,
    /// Operands of the same type are the same value.
    Repeated,
    /// Each operand is the low part of a wider value, so its register has undefined upper bits ("junk").
    AmidJunk,
    /// The given operand has this shape. With `None`, every operand that fits the shape has it.
    Shaped(Shape, Option<usize>),
}

fn single(name: &str, pointer: Type, form: &Form, immediate: Immediate, source: Source) -> Case {
    single_in(Writer::new(name, pointer), form, immediate, source)
}

fn single_in(mut writer: Writer, form: &Form, immediate: Immediate, source: Source) -> Case {
    let mut dice = Dice::named(&writer.name());
    let place = form.accesses_memory().then(|| {
        let stored = writer.fixed(form.stored_type());
        let misalignment =
            if form.is_atomic() { dice.below(16) & !(stored.bytes() - 1) } else { dice.below(16) };
        let offset = writer.reserve(stored.bytes() + misalignment) + misalignment as i32;
        writer.declare(offset, stored);
        Place { base: writer.base, offset, flags: MemFlagsData::new() }
    });
    let mut operands: Vec<Value> = Vec::new();
    for (index, &ty) in form.operands.iter().enumerate() {
        let earlier = operands.iter().copied().find(|&earlier| writer.type_of(earlier) == ty);
        operands.push(match (source, earlier) {
            (Source::Repeated, Some(earlier)) => earlier,
            _ if source == Source::Constants || source == Source::Constant(index) => {
                writer.constant(ty, &values::constant(ty, &mut dice))
            }
            (Source::SplatZeros, _) if ty.is_vector() => {
                let lane = writer.uniform(ty.lane_type(), 0);
                writer.at().ins().splat(ty, lane)
            }
            (Source::Zeros | Source::SplatZeros, _) => writer.uniform(ty, 0),
            (Source::AmidJunk, _) => hazards::amid_junk(&mut writer, ty),
            (Source::Shaped(shape, which), _)
                if shape.fits(ty) && which.is_none_or(|which| which == index) =>
            {
                shape.write(&mut writer, ty, &mut dice)
            }
            _ => writer.input(ty),
        });
    }
    let results = match place {
        Some(place) => writer.access(form, immediate, &operands, place),
        None => writer.operation(form, immediate, &operands),
    };
    results.into_iter().for_each(|result| writer.output(result));
    writer.finish()
}

/// Every opcode at every type, with every condition code, atomic operation and byte order, on loaded operands.
pub fn operations(pointer: Type) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut dice = Dice::seeded(0);
    for form in FORMS.iter() {
        for immediate in form.immediates(&mut dice) {
            cases.push(single(&format!("{form}{immediate}"), pointer, form, immediate, Source::Loaded));
        }
        for index in (0..200).filter(|_| form.opcode == Opcode::Shuffle) {
            let mask = form.immediates(&mut dice)[0];
            let source = if index % 4 == 0 { Source::Repeated } else { Source::Loaded };
            cases.push(single(&format!("shuffle_mask{index}"), pointer, form, mask, source));
        }
    }
    for ty in all_types() {
        let mut writer = Writer::new(&format!("const_{ty}"), pointer);
        for _ in 0..8 {
            let constant = writer.constant(ty, &values::constant(ty, &mut dice));
            writer.output(constant);
        }
        cases.push(writer.finish());
    }
    cases
}

/// The same forms with constant and repeated operands, which the optimizer folds and the backends encode as immediates.
pub fn constants(pointer: Type) -> Vec<Case> {
    let mut cases = Vec::new();
    for form in FORMS.iter().filter(|form| form.widest() <= 256 && !form.operands.is_empty()) {
        let mut sources = vec![(Source::Constants, "consts".to_owned())];
        if let [.., x, y] = form.operands[..] {
            sources.extend(
                (0..form.operands.len()).map(|index| (Source::Constant(index), format!("const{index}"))),
            );
            sources.extend((x == y).then(|| (Source::Repeated, "same".to_owned())));
        }
        for (source, suffix) in sources {
            let mut dice = Dice::named(&format!("{form}_{suffix}"));
            let immediates = form.immediates(&mut dice);
            let immediate = dice.pick(&immediates);
            cases.push(single(&format!("{form}{immediate}_{suffix}"), pointer, form, immediate, source));
        }
    }
    cases
}

/// The vector forms with splatted and shuffled operands, which backends fuse into by-element instructions.
pub fn shapes(pointer: Type) -> Vec<Case> {
    let mut cases = Vec::new();
    for (form, shape) in FORMS
        .iter()
        .filter(|form| form.widest() <= 256)
        .flat_map(|form| Shape::ALL.map(|shape| (form, shape)))
    {
        let fitting: Vec<usize> =
            (0..form.operands.len()).filter(|&index| shape.fits(form.operands[index])).collect();
        for which in fitting.iter().copied().map(Some).chain((fitting.len() > 1).then_some(None)) {
            let suffix = which.map_or(format!("{shape}s"), |index| format!("{shape}{index}"));
            let mut dice = Dice::named(&format!("{form}_{suffix}"));
            let immediates = form.immediates(&mut dice);
            let immediate = dice.pick(&immediates);
            let name = format!("{form}{immediate}_{suffix}");
            cases.push(single(&name, pointer, form, immediate, Source::Shaped(shape, which)));
        }
    }
    cases
}

/// The scalar opcodes that turn a `from` into a `to` without trapping.
pub(crate) fn conversion_opcodes(from: Type, to: Type) -> &'static [Opcode] {
    use Opcode::*;
    match (from.is_float(), to.is_float()) {
        _ if from == to => &[],
        (true, false) => &[FcvtToSintSat, FcvtToUintSat],
        (false, true) => &[FcvtFromSint, FcvtFromUint],
        (true, true) if from.bits() < to.bits() => &[Fpromote],
        (true, true) => &[Fdemote],
        (false, false) if from.bits() < to.bits() => &[Sextend, Uextend],
        (false, false) => &[Ireduce],
    }
}

/// Vector conversions spelled lane by lane: of whole vectors, and of upper halves in reverse order.
pub fn conversions(pointer: Type) -> Vec<Case> {
    let vectors: Vec<Type> =
        all_types().into_iter().filter(|ty| ty.is_vector() && ty.bits() <= 512).collect();
    let mut cases = Vec::new();
    for (&from, &to) in vectors.iter().flat_map(|from| vectors.iter().map(move |to| (from, to))) {
        let count = to.lane_count();
        let is_upper = from.lane_count() == 2 * count;
        if from.lane_count() != count && (!is_upper || from.bits().max(to.bits()) > 256) {
            continue;
        }
        for &opcode in conversion_opcodes(from.lane_type(), to.lane_type()) {
            let mut writer = Writer::new(&format!("lanes_{opcode}_{to}_{from}"), pointer);
            let source = writer.input(from);
            let mut lanes: Vec<u8> = (0..count as u8).collect();
            let (first, start) = if is_upper {
                lanes.reverse();
                (count as u8, writer.input(to))
            } else {
                (0, writer.uniform(to, 0))
            };
            let result = writer.convert_lanes(opcode, source, first, start, &lanes);
            writer.output(result);
            cases.push(writer.finish());
        }
    }
    cases
}

/// Each type as a block parameter, an argument and a result, and each condition as a branch, a trap and a select.
pub fn control(pointer: Type) -> Vec<Case> {
    let mut cases = Vec::new();
    for ty in all_types() {
        cases.push(swapping_loop(Writer::new(&format!("loop_{ty}"), pointer), ty));
        // Ten arguments of one type exceed every convention's argument registers.
        let many = if ty.bits() <= 256 { 10 } else { 2 };
        for (call_conv, count) in [(CallConv::SystemV, 1), (CallConv::SystemV, many), (CallConv::Tail, many)]
        {
            let writer = Writer::new(&format!("call_{call_conv}_{ty}_{count}"), pointer);
            cases.push(reversing_call(writer, ty, call_conv, count));
        }
    }
    for ty in INTS {
        cases.extend(decisions(pointer, &ty.to_string(), |writer| writer.input(ty)));
    }
    let comparisons =
        FORMS.iter().filter(|form| matches!(form.format, Format::IntCompare | Format::FloatCompare));
    for form in comparisons.filter(|form| !form.control.is_vector()) {
        for immediate in form.immediates(&mut Dice::seeded(0)) {
            cases.extend(decisions(pointer, &format!("{form}{immediate}"), |writer| {
                let operands = [form.control; 2].map(|ty| writer.input(ty));
                writer.operation(form, immediate, &operands)[0]
            }));
        }
    }
    cases
}

/// A loop whose back edge swaps two block parameters, which needs a correct parallel move.
fn swapping_loop(mut writer: Writer, ty: Type) -> Case {
    let [x, y, count] = [ty, ty, I32].map(|ty| writer.input(ty));
    let count = writer.at().ins().band_imm_u(count, 3);
    let (body, exit) = (writer.new_block(&[ty, ty, I32]), writer.new_block(&[ty]));
    writer.at().ins().jump(body, &block_arguments(&[x, y, count]));
    let [x, y, count] = writer.enter(body)[..] else { unreachable!() };
    let rest = writer.at().ins().iadd_imm_s(count, -1);
    writer.at().ins().brif(count, body, &block_arguments(&[y, x, rest]), exit, &block_arguments(&[x]));
    let result = writer.enter(exit)[0];
    writer.output(result);
    writer.output(y);
    writer.finish()
}

/// A call that returns its arguments in reverse, while the first stays live across it.
fn reversing_call(mut writer: Writer, ty: Type, call_conv: CallConv, count: usize) -> Case {
    let types = vec![ty; count];
    let callee = writer.callee(call_conv, &types, &types, |callee, parameters| {
        callee.at().ins().return_(&parameters.iter().rev().copied().collect::<Vec<_>>());
    });
    let arguments: Vec<Value> = types.iter().map(|&ty| writer.input(ty)).collect();
    let results = writer.call(callee, &arguments);
    results.into_iter().chain([arguments[0]]).for_each(|result| writer.output(result));
    writer.finish()
}

fn decisions(pointer: Type, name: &str, condition: impl Fn(&mut Writer) -> Value) -> [Case; 4] {
    let case = |user: &str, body: &dyn Fn(&mut Writer, Value)| {
        let mut writer = Writer::new(&format!("{user}_on_{name}"), pointer);
        let condition = condition(&mut writer);
        body(&mut writer, condition);
        writer.finish()
    };
    let code = TrapCode::unwrap_user(3);
    [
        case("trapz", &|writer, condition| _ = writer.at().ins().trapz(condition, code)),
        case("trapnz", &|writer, condition| _ = writer.at().ins().trapnz(condition, code)),
        case("select", &|writer, condition| {
            for ty in INTS.into_iter().chain(FLOATS).chain([I32X4]) {
                let [x, y] = [ty; 2].map(|ty| writer.input(ty));
                let selected = writer.at().ins().select(condition, x, y);
                writer.output(selected);
            }
        }),
        case("brif", &|writer, condition| {
            let (taken, exit) = (writer.new_block(&[]), writer.new_block(&[]));
            writer.at().ins().brif(condition, taken, &[], exit, &[]);
            writer.enter(taken);
            let marker = writer.uniform(I32, 1);
            writer.output(marker);
            writer.at().ins().jump(exit, &[]);
            writer.enter(exit);
        }),
    ]
}

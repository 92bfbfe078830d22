//! The functions whose legalization is proved.

use anyhow::Result;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, Opcode, Value};
use eyot_generator::forms::{FLOATS, FORMS, INTS};
use eyot_generator::{Case, Writer, cases};
use eyot_harness::clif::ClifFile;
use eyot_harness::testing::in_repository;

use crate::goal::has_atomic_access;
use crate::strategy::Reach;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// One operation on loaded operands.
    Operation,
    /// A vector conversion that is written lane by lane.
    Raised,
    /// A conversion of a conversion.
    Fold,
    /// One operation with a constant or a repeated operand.
    Constant,
    /// A branch, a trap or a block parameter.
    Control,
    /// A function from a `.clif` file.
    Idiom,
}

pub struct Entry {
    pub family: Family,
    pub case: Case,
}

/// Every case, for each width of pointer.
pub fn catalog() -> Result<Vec<Entry>> {
    Ok([with_pointer(I64)?, with_pointer(I32)?].into_iter().flatten().collect())
}

fn with_pointer(pointer: Type) -> Result<Vec<Entry>> {
    // The prover follows no calls, and only a backend cares that a condition is an `fcmp`.
    let is_wanted = |case: &Case| case.functions.len() == 1 && !case.name().contains("_on_fcmp");
    let families = [
        (Family::Operation, cases::operations(pointer)),
        (Family::Raised, cases::conversions(pointer)),
        (Family::Fold, format_folds(pointer).into_iter().chain(extension_folds(pointer)).collect()),
        (Family::Constant, cases::constants(pointer).into_iter().filter(has_folds).collect()),
        (Family::Control, cases::control(pointer).into_iter().filter(is_wanted).collect()),
        (Family::Idiom, idioms(pointer)?),
    ];
    Ok(families
        .into_iter()
        .flat_map(|(family, cases)| cases.into_iter().map(move |case| Entry { family, case }))
        .collect())
}

impl Entry {
    /// The opcode that the case's name starts with, or else that name up to its first type.
    pub fn operation(&self) -> String {
        let name = self.case.name();
        let name = name.trim_start_matches("lanes_");
        match opcode(name) {
            Some(opcode) => opcode.to_string(),
            None if self.family == Family::Idiom => "idiom".to_owned(),
            None => {
                name.split('_').take_while(|word| lane_type(word).is_none()).collect::<Vec<_>>().join("_")
            }
        }
    }

    /// The lane types in the case's name.
    pub fn lane_types(&self) -> Vec<Type> {
        self.case.name().split('_').filter_map(lane_type).collect()
    }

    /// How far the solver can be expected to get.
    pub fn reach(&self) -> Reach {
        use Opcode::*;
        let width = self.lane_types().iter().map(|ty| ty.bits()).max().unwrap_or(0);
        let is_narrow = width <= 16;
        match opcode(&self.case.name()) {
            Some(Fadd | Fsub) if width <= 32 => Reach::Within,
            Some(Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Udiv | Sdiv | Urem | Srem) if !is_narrow => {
                Reach::Beyond
            }
            Some(Imul | Umulhi | Smulhi | UmulOverflow | SmulOverflow | SqmulRoundSat | X86Pmulhrsw)
                if !is_narrow =>
            {
                Reach::Beyond
            }
            Some(Fmul | Fdiv | Fma | Udiv | Sdiv | Urem | Srem) => Reach::Doubtful,
            _ => Reach::Within,
        }
    }

    /// The distances from an aligned address at which to put the buffer, so that an access takes each alignment.
    pub fn skews(&self) -> impl Iterator<Item = usize> + use<> {
        let is_access =
            opcode(&self.case.name()).is_some_and(|opcode| opcode.can_load() || opcode.can_store());
        let step = match self.case.operands.first() {
            Some(accessed) if has_atomic_access(&self.case.functions[0]) => accessed.ty.bytes() as usize,
            _ => 1,
        };
        (0..if is_access && self.family == Family::Operation { 16 } else { 1 }).step_by(step)
    }
}

/// The longest opcode that `name` starts with.
fn opcode(name: &str) -> Option<Opcode> {
    let ends = name.match_indices('_').map(|(end, _)| end).chain([name.len()]);
    ends.filter_map(|end| name[..end].parse().ok()).next_back()
}

fn lane_type(word: &str) -> Option<Type> {
    let lane = word.split('x').next()?;
    INTS.into_iter().chain(FLOATS).find(|ty| ty.to_string() == lane)
}

/// Whether a rule treats a constant or a repeated operand of the case's operation differently from any other.
fn has_folds(case: &Case) -> bool {
    use Opcode::*;
    matches!(
        opcode(&case.name()),
        Some(
            Iadd | Isub
                | Band
                | Bor
                | Bxor
                | Ishl
                | Ushr
                | Sshr
                | Rotl
                | Rotr
                | Icmp
                | Select
                | Bitcast
                | Uextend
                | Sextend
                | Ireduce
                | Fpromote
                | Splat
                | Extractlane
                | Insertlane
                | Swizzle
                | SwidenLow
                | SwidenHigh
                | UwidenLow
                | UwidenHigh
        )
    )
}

/// The lane counts at which the folds are proved.
const COUNTS: [u32; 4] = [1, 2, 4, 8];

/// Converts `x` to lanes of type `lane`, as a front end does.
fn convert(writer: &mut Writer, opcode: Opcode, lane: Type, count: u32, x: Value) -> Value {
    if count == 1 {
        return writer.unary(opcode, lane, x);
    }
    let start = writer.uniform(lane.by(count).expect("a vector"), 0);
    writer.convert_lanes(opcode, x, 0, start, &(0..count as u8).collect::<Vec<_>>())
}

/// A change of format after an `fpromote`, directly or across a sign operation.
fn format_folds(pointer: Type) -> Vec<Case> {
    use Opcode::{Fabs, Fcopysign, Fdemote, Fneg, Fpromote};
    let promotions = FLOATS.into_iter().flat_map(|from| FLOATS.map(|wide| (from, wide)));
    let mut cases = Vec::new();
    for (from, wide) in promotions.filter(|(from, wide)| from.bits() < wide.bits()) {
        let signs = FLOATS
            .into_iter()
            .filter(|sign| sign.bits() < wide.bits())
            .map(|sign| (Some(Fcopysign), Some(sign)));
        for (between, sign) in [(None, None), (Some(Fneg), None), (Some(Fabs), None)].into_iter().chain(signs)
        {
            for (to, count) in
                FLOATS.into_iter().filter(|&to| to != wide).flat_map(|to| COUNTS.map(|count| (to, count)))
            {
                let vector = |lane: Type| lane.by(count).expect("a vector");
                if vector(wide).bits().max(vector(to).bits()) > 512 {
                    continue;
                }
                let opcode = if to.bits() < wide.bits() { Fdemote } else { Fpromote };
                let middle = between.map_or(String::new(), |between| format!("_{between}"));
                let types: String =
                    [to, wide, from].into_iter().chain(sign).map(|ty| format!("_{}", vector(ty))).collect();
                let mut writer = Writer::new(&format!("fold_{opcode}{middle}_fpromote{types}"), pointer);
                let mut promoted = |from| {
                    let x = writer.input(vector(from));
                    convert(&mut writer, Fpromote, wide, count, x)
                };
                let x = match (promoted(from), between, sign.map(promoted)) {
                    (x, _, Some(sign)) => writer.at().ins().fcopysign(x, sign),
                    (x, Some(between), None) => writer.unary(between, vector(wide), x),
                    (x, None, None) => x,
                };
                let result = convert(&mut writer, opcode, to, count, x);
                writer.output(result);
                cases.push(writer.finish());
            }
        }
    }
    cases
}

/// A conversion to a float, or a truncation, of an integer that has just been extended.
fn extension_folds(pointer: Type) -> Vec<Case> {
    use Opcode::{FcvtFromSint, FcvtFromUint, Ireduce, Sextend, Uextend};
    let is_wanted = |opcode, to: Type, wide: Type| match opcode {
        FcvtFromSint | FcvtFromUint => {
            to.is_vector() && to.bits() <= 256 && to.lane_bits() == wide.lane_bits()
        }
        _ => opcode == Ireduce,
    };
    let mut cases = Vec::new();
    for form in FORMS.iter().filter(|form| form.operands.len() == 1) {
        let (opcode, to, wide) = (form.opcode, form.control, form.operands[0]);
        let narrower =
            INTS.into_iter().filter(|from| is_wanted(opcode, to, wide) && from.bits() < wide.lane_bits());
        for (from, extend) in narrower.flat_map(|from| [(from, Sextend), (from, Uextend)]) {
            let from = from.by(wide.lane_count()).expect("a vector");
            let mut writer = Writer::new(&format!("fold_{opcode}_{extend}_{to}_{wide}_{from}"), pointer);
            let x = writer.input(from);
            let extended = convert(&mut writer, extend, wide.lane_type(), wide.lane_count(), x);
            let result = writer.unary(opcode, to, extended);
            writer.output(result);
            cases.push(writer.finish());
        }
    }
    cases
}

const IDIOMS: [&str; 6] = [
    "filetests/legalize/building.clif",
    "filetests/legalize/byte_casts.clif",
    "filetests/legalize/format_folds.clif",
    "filetests/legalize/raise.clif",
    "filetests/legalize/wide_lanes.clif",
    "harness/prover/idioms.clif",
];

/// The functions of [`IDIOMS`], made to load their parameters and store their results.
fn idioms(pointer: Type) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for path in IDIOMS {
        let functions = ClifFile::read(in_repository(path))?.functions.into_iter();
        // Their stack addresses have 64 bits.
        let fitting = functions.filter(|function| pointer == I64 || function.sized_stack_slots.is_empty());
        cases.extend(fitting.map(|function| Case::wrap(function, pointer)));
    }
    Ok(cases)
}

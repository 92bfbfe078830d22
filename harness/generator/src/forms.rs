//! Every opcode at every type, derived from Cranelift's own type constraints.

use std::fmt;
use std::sync::LazyLock;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::{InstructionFormat as Format, ResolvedConstraint};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AtomicRmwOp, Endianness, Opcode};

use crate::{Dice, values};

pub const INTS: [Type; 5] = [I8, I16, I32, I64, I128];
pub const FLOATS: [Type; 4] = [F16, F32, F64, F128];

/// Every scalar and every vector of up to 512 bits, and a few beyond that, up to the most lanes that CLIF has.
pub fn all_types() -> Vec<Type> {
    let lanes = INTS.into_iter().chain(FLOATS);
    let common = lanes.flat_map(|lane| (0..7).filter_map(move |log2| lane.by(1 << log2)));
    let wide = [(I8, 256), (I32, 32), (F16, 64), (F32, 32), (I128, 8)].map(|(lane, count)| lane.by(count));
    common.filter(|ty| ty.bits() <= 512).chain(wide.into_iter().flatten()).collect()
}

/// An opcode with its types chosen.
#[derive(Clone, Debug)]
pub struct Form {
    pub opcode: Opcode,
    pub format: Format,
    /// The controlling type, if the opcode has one.
    pub control: Type,
    /// The operand types, without the address of a memory access.
    pub operands: Vec<Type>,
    pub results: Vec<Type>,
}

/// What an instruction holds besides its opcode, operands and offset.
#[derive(Clone, Copy, Debug)]
pub enum Immediate {
    None,
    Int(IntCC),
    Float(FloatCC),
    Lane(u8),
    Mask([u8; 16]),
    Order(Endianness),
    Atomic(AtomicRmwOp, Option<Endianness>),
}

/// Every form that computes a value from operands or accesses memory.
pub static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| {
    let types = all_types();
    Opcode::all().iter().flat_map(|&opcode| forms_of(opcode, &types)).collect()
});

fn forms_of(opcode: Opcode, types: &[Type]) -> Vec<Form> {
    let format = opcode.format();
    let address = match format {
        _ if matches!(opcode, Opcode::StackSwitch | Opcode::ExtractVector | Opcode::SetPinnedReg) => {
            return Vec::new();
        }
        Format::Unary | Format::Binary | Format::Ternary | Format::BinaryImm8 | Format::TernaryImm8 => None,
        Format::IntCompare | Format::FloatCompare | Format::IntAddTrap | Format::Shuffle => None,
        Format::LoadNoOffset if opcode == Opcode::Bitcast => None,
        Format::Load | Format::LoadNoOffset | Format::AtomicRmw | Format::AtomicCas => Some(0),
        Format::Store | Format::StoreNoOffset => Some(1),
        _ => return Vec::new(),
    };
    let constraints = opcode.constraints();
    let controls = match constraints.ctrl_typeset() {
        // The controlling type of a vector extending load is its address type, which the writer supplies.
        _ if address == Some(0) && constraints.result_type(0, I64).is_vector() => vec![INVALID],
        Some(set) => types.iter().copied().filter(|&ty| set.contains(ty)).collect(),
        None => vec![INVALID],
    };
    let mut forms = Vec::new();
    for control in controls {
        let results =
            (0..constraints.num_fixed_results()).map(|n| constraints.result_type(n, control)).collect();
        let mut partial = vec![Form { opcode, format, control, operands: Vec::new(), results }];
        for index in (0..constraints.num_fixed_value_arguments()).filter(|&index| Some(index) != address) {
            let choices = match constraints.value_argument_constraint(index, control) {
                ResolvedConstraint::Bound(ty) => vec![ty],
                ResolvedConstraint::Free(set) => {
                    types.iter().copied().filter(|&ty| set.contains(ty)).collect()
                }
            };
            let extended =
                |form: &Form, ty| Form { operands: [&form.operands[..], &[ty]].concat(), ..form.clone() };
            partial =
                partial.iter().flat_map(|form| choices.iter().map(move |&ty| extended(form, ty))).collect();
        }
        forms.extend(partial.into_iter().filter(Form::has_meaning));
    }
    forms
}

/// The type in memory of an access that loads or stores a `ty`.
pub fn stored_type(opcode: Opcode, ty: Type) -> Type {
    use Opcode::*;
    match opcode {
        Uload8 | Sload8 | Istore8 => I8,
        Uload16 | Sload16 | Istore16 => I16,
        Uload32 | Sload32 | Istore32 => I32,
        Uload8x8 | Sload8x8 => I8X8,
        Uload16x4 | Sload16x4 => I16X4,
        Uload32x2 | Sload32x2 => I32X2,
        _ => ty,
    }
}

impl Form {
    /// Filters out what the type constraints allow but is invalid: bitcasts that the verifier refuses, and conversions
    /// that Eyot refuses.
    fn has_meaning(&self) -> bool {
        use Opcode::*;
        match self.opcode {
            Bitcast => self.operands[0].bits() == self.control.bits(),
            FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat | X86Cvtt2dq => {
                self.operands[0].lane_count() == self.control.lane_count()
            }
            _ => true,
        }
    }

    pub fn accesses_memory(&self) -> bool {
        self.opcode.can_load() || self.opcode.can_store()
    }

    pub fn is_atomic(&self) -> bool {
        self.accesses_memory() && !matches!(self.format, Format::Load | Format::Store)
    }

    /// The type of what a memory access reads or writes.
    pub fn stored_type(&self) -> Type {
        stored_type(self.opcode, self.control)
    }

    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.results.iter().chain(&self.operands).copied()
    }

    pub fn widest(&self) -> u32 {
        self.types().map(|ty| ty.bits()).max().unwrap_or(0)
    }

    /// Every immediate, except that masks are drawn at random and only some lanes of a long vector are listed.
    pub fn immediates(&self, dice: &mut Dice) -> Vec<Immediate> {
        let orders = [None, Some(Endianness::Little), Some(Endianness::Big)];
        let ordered = orders.map(|order| order.map_or(Immediate::None, Immediate::Order));
        match self.format {
            Format::IntCompare => IntCC::all().iter().copied().map(Immediate::Int).collect(),
            Format::FloatCompare => FloatCC::all().iter().copied().map(Immediate::Float).collect(),
            Format::BinaryImm8 | Format::TernaryImm8 => {
                let count = self.control.lane_count();
                let is_at_a_seam =
                    |lane: &u32| [0, 1, count / 4, count / 2 - 1, count / 2, count - 1].contains(lane);
                let lanes = (0..count).filter(|lane| count <= 16 || is_at_a_seam(lane));
                lanes.map(|lane| Immediate::Lane(lane as u8)).collect()
            }
            Format::Shuffle => vec![Immediate::Mask(values::shuffle_mask(dice))],
            Format::AtomicRmw => AtomicRmwOp::all()
                .iter()
                .flat_map(|&op| orders.map(|order| Immediate::Atomic(op, order)))
                .collect(),
            Format::LoadNoOffset if self.opcode == Opcode::Bitcast => {
                let changes_lanes = self.operands[0].lane_count() != self.control.lane_count();
                if changes_lanes { ordered[1..].to_vec() } else { vec![Immediate::None] }
            }
            _ if self.accesses_memory() => ordered.to_vec(),
            _ => vec![Immediate::None],
        }
    }
}

/// The opcode, then each type that distinguishes this form from the opcode's other forms.
impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.opcode)?;
        if self.control.is_invalid() {
            return Ok(());
        }
        write!(f, "_{}", self.control)?;
        let constraints = self.opcode.constraints();
        for (index, ty) in self.operands.iter().enumerate().filter(|_| !self.accesses_memory()) {
            if let ResolvedConstraint::Free(_) = constraints.value_argument_constraint(index, self.control) {
                write!(f, "_{ty}")?;
            }
        }
        Ok(())
    }
}

impl Immediate {
    pub fn order(self) -> Option<Endianness> {
        match self {
            Self::Order(order) => Some(order),
            Self::Atomic(_, order) => order,
            _ => None,
        }
    }
}

/// The suffix of a case's name.
impl fmt::Display for Immediate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None | Self::Mask(_) | Self::Order(_) => {}
            Self::Int(condition) => write!(f, "_{condition}")?,
            Self::Float(condition) => write!(f, "_{condition}")?,
            Self::Lane(lane) => write!(f, "_lane{lane}")?,
            Self::Atomic(operation, _) => write!(f, "_{operation}")?,
        }
        match self.order() {
            None => Ok(()),
            Some(Endianness::Little) => f.write_str("_little"),
            Some(Endianness::Big) => f.write_str("_big"),
        }
    }
}

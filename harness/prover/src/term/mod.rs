//! Terms over SMT-LIB's bit-vectors and floats. A condition is a bit-vector of one bit.
//!
//! Terms are hash-consed, so equal terms are the same term, and [simplified](simplify) as they are built.

mod formula;
mod simplify;
mod smtlib;

use std::cell::RefCell;
use std::{fmt, ops};

use cranelift_codegen::ir::Type;
use eyot_ir::working::low_bits;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use self::formula::Formula;

/// An IEEE 754 binary format, by the widths of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub exponent: u32,
    pub fraction: u32,
}

impl Format {
    /// The format of CLIF's float of this width.
    pub fn of(width: u32) -> Self {
        let exponent = match width {
            16 => 5,
            32 => 8,
            64 => 11,
            128 => 15,
            _ => unreachable!("no float has {width} bits"),
        };
        Self { exponent, fraction: width - 1 - exponent }
    }

    pub fn width(self) -> u32 {
        1 + self.exponent + self.fraction
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sort {
    Bits(u32),
    Float(Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(u128),
    /// `operand` is the type of the variable if it is a lane of an operand.
    Variable {
        index: u32,
        operand: Option<Type>,
    },
    Not,
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    Udiv,
    Urem,
    Sdiv,
    Srem,
    Shl,
    Ushr,
    Sshr,
    Equal,
    Below,
    Less,
    Select,
    /// Any number of parts, the lowest first.
    Concat,
    Extract {
        low: u32,
    },
    SignExtend,
    /// A function of two integers, of which nothing is known. There is one for each width of them and of the result.
    Uninterpreted,
    /// The float with these bits.
    Decode,
    /// The bits of a float, or the second argument if the float is SMT-LIB's one NaN. That must then be a NaN's bits.
    Encode,
    Float(FloatOp),
}

/// The operations of SMT-LIB's floating-point theory. Those that round do so to nearest even, unless they say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Fma,
    Sqrt,
    Ceil,
    Floor,
    Trunc,
    Nearest,
    Reformat,
    FromSigned,
    FromUnsigned,
    /// Rounds toward zero, and is unspecified out of range, as is `ToUnsigned`.
    ToSigned,
    ToUnsigned,
    IsNan,
    IsInfinite,
    IsZero,
    IsNegative,
    Equal,
    Less,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Node {
    op: Op,
    sort: Sort,
    args: SmallVec<[u32; 4]>,
}

/// The owner of a set of terms.
#[derive(Default)]
pub struct Terms {
    nodes: RefCell<Vec<Node>>,
    ids: RefCell<FxHashMap<Node, u32>>,
    is_verbatim: bool,
}

#[derive(Clone, Copy)]
pub struct Term<'t> {
    terms: &'t Terms,
    id: u32,
}

type Args<'t> = SmallVec<[Term<'t>; 4]>;

impl Terms {
    /// Terms that are not simplified, against which the simplifier can be checked.
    pub fn verbatim() -> Self {
        Self { is_verbatim: true, ..Self::default() }
    }

    pub fn make<'t>(&'t self, op: Op, sort: Sort, args: &[Term<'t>]) -> Term<'t> {
        let simpler = if self.is_verbatim { None } else { simplify::simplify(op, sort, args) };
        simpler.unwrap_or_else(|| self.intern(op, sort, args))
    }

    fn intern(&self, op: Op, sort: Sort, args: &[Term]) -> Term<'_> {
        let node = Node { op, sort, args: args.iter().map(|arg| arg.id).collect() };
        let id = *self.ids.borrow_mut().entry(node).or_insert_with_key(|node| {
            let mut nodes = self.nodes.borrow_mut();
            nodes.push(node.clone());
            nodes.len() as u32 - 1
        });
        Term { terms: self, id }
    }

    /// A constant with the low bits of `bits`, extended with zeros if it is wider than those.
    pub fn constant(&self, width: u32, bits: u128) -> Term<'_> {
        self.intern(Op::Constant(bits & low_bits(width.min(128))), Sort::Bits(width), &[])
    }

    pub fn truth(&self, holds: bool) -> Term<'_> {
        self.constant(1, holds.into())
    }

    pub fn variable(&self, width: u32) -> Term<'_> {
        self.new_variable(Sort::Bits(width), None)
    }

    /// A variable for one lane of an operand.
    pub fn operand(&self, lane: Type) -> Term<'_> {
        self.new_variable(Sort::Bits(lane.bits()), Some(lane))
    }

    fn new_variable(&self, sort: Sort, operand: Option<Type>) -> Term<'_> {
        let index = self.nodes.borrow().len() as u32;
        self.intern(Op::Variable { index, operand }, sort, &[])
    }

    /// Joins `parts`, the lowest first.
    pub fn concat<'t>(&'t self, parts: impl IntoIterator<Item = Term<'t>>) -> Term<'t> {
        let parts: Args = parts.into_iter().collect();
        self.make(Op::Concat, Sort::Bits(parts.iter().map(|part| part.width()).sum()), &parts)
    }

    /// Whether any of `conditions` holds.
    pub fn any<'t>(&'t self, conditions: impl IntoIterator<Item = Term<'t>>) -> Term<'t> {
        conditions.into_iter().fold(self.truth(false), |any, condition| any | condition)
    }
}

impl<'t> Term<'t> {
    pub fn terms(self) -> &'t Terms {
        self.terms
    }

    pub fn op(self) -> Op {
        self.terms.nodes.borrow()[self.id as usize].op
    }

    pub fn sort(self) -> Sort {
        self.terms.nodes.borrow()[self.id as usize].sort
    }

    pub fn args(self) -> Args<'t> {
        self.terms.nodes.borrow()[self.id as usize].args.iter().map(|&id| Self { id, ..self }).collect()
    }

    /// The arguments, if the term is an `op`.
    pub fn matching<const N: usize>(self, op: Op) -> Option<[Self; N]> {
        (self.op() == op).then(|| self.args()[..].try_into().ok())?
    }

    pub fn width(self) -> u32 {
        match self.sort() {
            Sort::Bits(width) => width,
            Sort::Float(format) => format.width(),
        }
    }

    /// The value of a constant.
    pub fn value(self) -> Option<u128> {
        if let Op::Constant(bits) = self.op() { Some(bits) } else { None }
    }

    /// A constant as wide as this term.
    pub fn like(self, bits: u128) -> Self {
        self.terms.constant(self.width(), bits)
    }

    /// An operation whose result has the sort of its operands.
    pub fn binary(self, op: Op, other: Self) -> Self {
        debug_assert_eq!(self.sort(), other.sort(), "the operands of {op:?}");
        self.terms.make(op, self.sort(), &[self, other])
    }

    fn compare(self, op: Op, other: Self) -> Self {
        debug_assert_eq!(self.sort(), other.sort(), "the operands of {op:?}");
        self.terms.make(op, Sort::Bits(1), &[self, other])
    }

    /// SMT-LIB's `=`, under which NaN equals itself and the two zeros differ.
    pub fn equals(self, other: Self) -> Self {
        self.compare(Op::Equal, other)
    }

    /// Compares as unsigned integers.
    pub fn is_below(self, other: Self) -> Self {
        self.compare(Op::Below, other)
    }

    /// Compares as signed integers.
    pub fn is_less(self, other: Self) -> Self {
        self.compare(Op::Less, other)
    }

    pub fn is_zero(self) -> Self {
        self.equals(self.like(0))
    }

    /// `yes` if this condition holds, and otherwise `no`.
    pub fn select(self, yes: Self, no: Self) -> Self {
        debug_assert_eq!((self.sort(), yes.sort()), (Sort::Bits(1), no.sort()));
        self.terms.make(Op::Select, yes.sort(), &[self, yes, no])
    }

    /// `width` bits, from bit `low` up.
    pub fn extract(self, low: u32, width: u32) -> Self {
        debug_assert!(width > 0 && low + width <= self.width());
        self.terms.make(Op::Extract { low }, Sort::Bits(width), &[self])
    }

    pub fn sign(self) -> Self {
        self.extract(self.width() - 1, 1)
    }

    /// The term in parts of `width` bits, the lowest first.
    pub fn parts(self, width: u32) -> impl DoubleEndedIterator<Item = Self> {
        (0..self.width() / width).map(move |index| self.extract(index * width, width))
    }

    /// Truncates, or extends with zeros.
    pub fn resize(self, width: u32) -> Self {
        match width.checked_sub(self.width()) {
            None | Some(0) => self.extract(0, width),
            Some(added) => self.terms.concat([self, self.terms.constant(added, 0)]),
        }
    }

    pub fn sign_extend(self, width: u32) -> Self {
        self.terms.make(Op::SignExtend, Sort::Bits(width), &[self])
    }

    pub fn extend(self, is_signed: bool, width: u32) -> Self {
        if is_signed { self.sign_extend(width) } else { self.resize(width) }
    }

    pub fn decode(self, format: Format) -> Self {
        self.terms.make(Op::Decode, Sort::Float(format), &[self])
    }

    pub fn encode(self, nan: Self) -> Self {
        self.terms.make(Op::Encode, nan.sort(), &[self, nan])
    }

    /// A float operation with one operand.
    pub fn float(self, op: FloatOp, result: Sort) -> Self {
        self.terms.make(Op::Float(op), result, &[self])
    }

    /// Tests a float's class or sign.
    pub fn test(self, op: FloatOp) -> Self {
        self.float(op, Sort::Bits(1))
    }

    /// Compares two floats.
    pub fn relates(self, op: FloatOp, other: Self) -> Self {
        self.compare(Op::Float(op), other)
    }
}

impl<'other> PartialEq<Term<'other>> for Term<'_> {
    fn eq(&self, other: &Term<'other>) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}{:?}", self.op(), self.args())
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.terms.make(Op::Not, self.sort(), &[self])
    }
}

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.like(0) - self
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl ops::$name for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Add add Add, Sub sub Sub, Mul mul Mul);
operators!(Shl shl Shl, Shr shr Ushr);

//! Writes a formula as an SMT-LIB script that asserts it. Its variables are `v0`, `v1` and so on.

use std::collections::BTreeSet;
use std::fmt;

use super::{FloatOp, Format, Formula, Node, Op, Sort};

impl fmt::Display for Sort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bits(width) => write!(f, "(_ BitVec {width})"),
            Self::Float(format) => write!(f, "(_ FloatingPoint {format})"),
        }
    }
}

/// SMT-LIB's two indices of a format, of which the second counts the implicit bit.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.exponent, self.fraction + 1)
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "(set-logic QF_UFBVFP)")?;
        let mut functions = BTreeSet::new();
        for (id, node) in self.nodes.iter().enumerate() {
            let sort = node.sort;
            let arg = |index: usize| node.args[index];
            let term = match node.op {
                Op::Constant(bits) => format!("(_ bv{bits} {})", width(sort)),
                Op::Variable { index, .. } => {
                    writeln!(f, "(declare-const v{index} {sort})")?;
                    format!("v{index}")
                }
                // SMT-LIB has no function from a float to its bits, but any float but NaN has exactly one encoding.
                Op::Encode => {
                    let (float, format) = (arg(0), format(self.argument_sort(node)));
                    writeln!(
                        f,
                        "(declare-const e{id} {sort})\n(assert (= ((_ to_fp {format}) e{id}) t{float}))"
                    )?;
                    format!("(ite (fp.isNaN t{float}) t{} e{id})", arg(1))
                }
                Op::Uninterpreted => {
                    let digit = self.argument_sort(node);
                    let name = format!("f{}_{}", width(digit), width(sort));
                    if functions.insert(name.clone()) {
                        writeln!(f, "(declare-fun {name} ({digit} {digit}) {sort})")?;
                    }
                    format!("({name} t{} t{})", arg(0), arg(1))
                }
                Op::Select => format!("(ite (= t{} #b1) t{} t{})", arg(0), arg(1), arg(2)),
                _ => self.application(node),
            };
            writeln!(f, "(define-fun t{id} () {sort} {term})")?;
        }
        writeln!(f, "(assert (= t{} #b1))", self.nodes.len() - 1)
    }
}

impl Formula {
    fn argument_sort(&self, node: &Node) -> Sort {
        self.nodes[node.args[0] as usize].sort
    }

    fn application(&self, node: &Node) -> String {
        let mut args: Vec<String> = node.args.iter().map(|arg| format!("t{arg}")).collect();
        if node.op == Op::Concat {
            args.reverse();
        }
        let (function, args) = (function(node.op, node.sort, self.argument_sort(node)), args.join(" "));
        match node.op {
            Op::Concat if node.args.len() == 1 => args,
            _ if is_predicate(node.op) => format!("(ite ({function} {args}) #b1 #b0)"),
            _ => format!("({function} {args})"),
        }
    }
}

fn width(sort: Sort) -> u32 {
    let Sort::Bits(width) = sort else { unreachable!("{sort} is not a bit-vector") };
    width
}

fn format(sort: Sort) -> Format {
    let Sort::Float(format) = sort else { unreachable!("{sort} is not a float") };
    format
}

fn is_predicate(op: Op) -> bool {
    use FloatOp::*;
    matches!(
        op,
        Op::Equal | Op::Below | Op::Less | Op::Float(IsNan | IsInfinite | IsZero | IsNegative | Equal | Less)
    )
}

/// The function that gives a `result` from a first argument of sort `from`, with its rounding mode if it takes one.
fn function(op: Op, result: Sort, from: Sort) -> String {
    let name = match op {
        Op::Extract { low } => return format!("(_ extract {} {low})", low + width(result) - 1),
        Op::SignExtend => return format!("(_ sign_extend {})", width(result) - width(from)),
        Op::Decode => return format!("(_ to_fp {})", format(result)),
        Op::Float(op) => return float_function(op, result),
        Op::Not => "bvnot",
        Op::And => "bvand",
        Op::Or => "bvor",
        Op::Xor => "bvxor",
        Op::Add => "bvadd",
        Op::Sub => "bvsub",
        Op::Mul => "bvmul",
        Op::Udiv => "bvudiv",
        Op::Urem => "bvurem",
        Op::Sdiv => "bvsdiv",
        Op::Srem => "bvsrem",
        Op::Shl => "bvshl",
        Op::Ushr => "bvlshr",
        Op::Sshr => "bvashr",
        Op::Equal => "=",
        Op::Below => "bvult",
        Op::Less => "bvslt",
        Op::Concat => "concat",
        Op::Constant(_) | Op::Variable { .. } | Op::Encode | Op::Uninterpreted | Op::Select => {
            unreachable!("{op:?} is not one function")
        }
    };
    name.to_owned()
}

fn float_function(op: FloatOp, result: Sort) -> String {
    let name = match op {
        FloatOp::Reformat | FloatOp::FromSigned => return format!("(_ to_fp {}) RNE", format(result)),
        FloatOp::FromUnsigned => return format!("(_ to_fp_unsigned {}) RNE", format(result)),
        FloatOp::ToSigned => return format!("(_ fp.to_sbv {}) RTZ", width(result)),
        FloatOp::ToUnsigned => return format!("(_ fp.to_ubv {}) RTZ", width(result)),
        FloatOp::Add => "fp.add RNE",
        FloatOp::Sub => "fp.sub RNE",
        FloatOp::Mul => "fp.mul RNE",
        FloatOp::Div => "fp.div RNE",
        FloatOp::Fma => "fp.fma RNE",
        FloatOp::Sqrt => "fp.sqrt RNE",
        FloatOp::Ceil => "fp.roundToIntegral RTP",
        FloatOp::Floor => "fp.roundToIntegral RTN",
        FloatOp::Trunc => "fp.roundToIntegral RTZ",
        FloatOp::Nearest => "fp.roundToIntegral RNE",
        FloatOp::IsNan => "fp.isNaN",
        FloatOp::IsInfinite => "fp.isInfinite",
        FloatOp::IsZero => "fp.isZero",
        FloatOp::IsNegative => "fp.isNegative",
        FloatOp::Equal => "fp.eq",
        FloatOp::Less => "fp.lt",
    };
    name.to_owned()
}

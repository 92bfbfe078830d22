//! The bits of a NaN result, on which SMT-LIB is silent.

use cranelift_codegen::ir::{Opcode, Type, types};
use eyot_ir::Policy;
use eyot_ir::policy::NanResult;
use eyot_ir::working::low_bits;

use crate::term::{FloatOp, Format, Op, Term};

/// Which NaN arithmetic gives. CLIF allows a quiet one of either sign, which is canonical if the NaN operands were.
#[derive(Clone, Copy)]
pub enum Nans<'a> {
    /// Each bit that CLIF leaves open is clear, as under `enable_nan_canonicalization`.
    Least,
    /// Each such bit is set.
    Greatest,
    /// Each such bit is a variable.
    Any,
    /// As `Any`, but an operation for which the policy says so may give a positive NaN that is not canonical.
    Strays { policy: &'a dyn Policy, only_if_invalid: bool },
}

impl Nans<'_> {
    /// The result of `opcode`, as a float of `width` bits, if that is a NaN.
    pub(super) fn result<'t>(self, opcode: Opcode, operands: &[Term<'t>], width: u32) -> Term<'t> {
        let (terms, format) = (operands[0].terms(), Format::of(width));
        let open = |width| match self {
            Self::Least => terms.constant(width, 0),
            Self::Greatest => !terms.constant(width, 0),
            Self::Any | Self::Strays { .. } => terms.variable(width),
        };
        let (mut sign, payload) = (open(1), open(format.fraction - 1));
        let mut has_payload = terms.any(operands.iter().copied().map(is_nan_with_payload));
        if let Self::Strays { policy, only_if_invalid } = self {
            let has_nan_operand = terms.any(operands.iter().copied().map(is_nan));
            let is_stray = match policy.nan_result(opcode, float_type(width), float_type(operands[0].width()))
            {
                NanResult::Stray if only_if_invalid => !has_nan_operand,
                NanResult::Stray => terms.truth(true),
                NanResult::StrayWithSign => {
                    sign = sign & operands[0].sign();
                    terms.variable(1)
                }
                NanResult::AsClif | NanResult::Canonical | NanResult::Propagated => terms.truth(false),
            };
            (sign, has_payload) = (sign & !is_stray, has_payload | is_stray);
        }
        let quiet = !terms.constant(format.exponent + 1, 0);
        terms.concat([has_payload.select(payload, payload.like(0)), quiet, sign])
    }
}

fn float_type(width: u32) -> Type {
    let floats = [types::F16, types::F32, types::F64, types::F128];
    floats.into_iter().find(|ty| ty.bits() == width).expect("the width of a float")
}

fn is_nan(bits: Term) -> Term {
    super::float::decode(bits).test(FloatOp::IsNan)
}

/// Whether `bits` is any NaN but the two canonical ones.
fn is_nan_with_payload(bits: Term) -> Term {
    let format = Format::of(bits.width());
    // This spares the solver the encoding of an intermediate result.
    let nan = bits.matching(Op::Encode).map_or(bits, |[_, nan]| nan);
    let fraction = nan.extract(0, format.fraction);
    is_nan(bits) & !fraction.equals(fraction.like(!low_bits(format.fraction - 1)))
}

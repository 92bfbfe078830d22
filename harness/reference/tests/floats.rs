//! Checks the evaluator's floats against the host's, and which bits it leaves unspecified.

use cranelift_codegen::ir::{Function, TrapCode, Type, types};
use eyot_reference::{Config, Datum, Evaluator, Lane, Nans, Stop};

fn function(types: &[Type], result: Type, body: &str) -> Function {
    let signature: Vec<_> = types.iter().map(Type::to_string).collect();
    let parameters: Vec<_> = types.iter().enumerate().map(|(index, ty)| format!("v{index}: {ty}")).collect();
    let (signature, parameters) = (signature.join(", "), parameters.join(", "));
    let text =
        format!("function %f({signature}) -> {result} {{\nblock0({parameters}):\n{body}\nreturn v9\n}}");
    cranelift_reader::parse_functions(&text).unwrap().remove(0)
}

fn evaluate(function: &Function, nans: Nans, operands: &[u128]) -> Result<Lane, Stop> {
    let parameters = function.signature.params.iter().zip(operands);
    let arguments: Vec<_> =
        parameters.map(|(parameter, &bits)| Datum::from_bits(parameter.value_type, bits)).collect();
    Ok(Evaluator::new([function], Config { nans, ..Config::default() }).call(0, &arguments)?[0].lanes()[0])
}

macro_rules! against_the_host {
    ($test:ident, $float:ty, $bits:ty, $ty:expr) => {
        #[test]
        fn $test() {
            let operations: [(&str, fn($float, $float, $float) -> $float); 12] = [
                ("v9 = fadd v0, v1", |x, y, _| x + y),
                ("v9 = fmul v0, v1", |x, y, _| x * y),
                ("v9 = fdiv v0, v1", |x, y, _| x / y),
                ("v9 = fma v0, v1, v2", |x, y, z| x.mul_add(y, z)),
                ("v3 = fmul v0, v1\nv4 = fneg v3\nv9 = fma v0, v1, v4", |x, y, _| x.mul_add(y, -(x * y))),
                ("v9 = sqrt v0", |x, _, _| x.sqrt()),
                ("v9 = ceil v0", |x, _, _| x.ceil()),
                ("v9 = floor v0", |x, _, _| x.floor()),
                ("v9 = trunc v0", |x, _, _| x.trunc()),
                ("v9 = nearest v0", |x, _, _| x.round_ties_even()),
                (&format!("v3 = fcvt_to_sint_sat.i128 v0\nv9 = fcvt_from_sint.{} v3", $ty), |x, _, _| {
                    x as i128 as _
                }),
                (&format!("v3 = fcvt_to_uint_sat.i32 v0\nv9 = fcvt_from_uint.{} v3", $ty), |x, _, _| {
                    x as u32 as _
                }),
            ];
            let mut rng = fastrand::Rng::with_seed(1);
            let (fraction, bias) = (<$float>::MANTISSA_DIGITS - 1, <$float>::MAX_EXP as $bits - 1);
            for (body, host) in operations {
                let function = function(&[$ty; 3], $ty, body);
                for _ in 0..30_000 {
                    // Short fractions make ties, and exponents near the ends make subnormals and overflows.
                    let [x, y, z] = [(); 3].map(|()| {
                        let centre = [0, 0, bias / 2 - 20, bias - 20, bias, 2 * bias - 20][rng.usize(..6)];
                        let spread = [1, 40, 140][rng.usize(..3)];
                        let exponent = (centre + rng.u8(..spread) as $bits).min(2 * bias + 1);
                        let digits = (rng.u64(..) as $bits) << rng.u32(..fraction)
                            >> rng.u32(..2) * rng.u32(..fraction);
                        (rng.bool() as $bits) << (<$bits>::BITS - 1)
                            | exponent << fraction
                            | digits % (1 << fraction)
                    });
                    let expected =
                        host(<$float>::from_bits(x), <$float>::from_bits(y), <$float>::from_bits(z));
                    let actual = evaluate(&function, Nans::Canonical, &[x, y, z].map(u128::from)).unwrap();
                    let expected = if expected.is_nan() { <$float>::NAN } else { expected };
                    assert_eq!(
                        actual,
                        Lane::exact(expected.to_bits().into()),
                        "{body} on {x:#x}, {y:#x}, {z:#x}"
                    );
                }
            }
        }
    };
}

against_the_host!(singles_match_the_host, f32, u32, types::F32);
against_the_host!(doubles_match_the_host, f64, u64, types::F64);

#[test]
fn half_precision_fma_rounds_once() {
    let fused = function(&[types::F16; 3], types::F16, "v9 = fma v0, v1, v2");
    // An f128 holds the product and the sum exactly.
    let promotions = "v3 = fpromote.f128 v0\nv4 = fpromote.f128 v1\nv5 = fpromote.f128 v2";
    let body = format!("{promotions}\nv6 = fmul v3, v4\nv7 = fadd v6, v5\nv9 = fdemote.f16 v7");
    let exact = function(&[types::F16; 3], types::F16, &body);
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..200_000 {
        let operands = [(); 3].map(|()| rng.u128(..) & [0xffff, 0x87ff, 0xfe01, 0x9c03][rng.usize(..4)]);
        assert_eq!(
            evaluate(&fused, Nans::Any, &operands),
            evaluate(&exact, Nans::Any, &operands),
            "{operands:x?}"
        );
    }
}

const ONE: u128 = 0x3c00;
const QUIET: u128 = 0x7e00;
const SIGNALLING: u128 = 0x7c01;

#[test]
fn arithmetic_leaves_open_only_what_clif_does() {
    let add = function(&[types::F16; 2], types::F16, "v9 = fadd v0, v1");
    assert_eq!(evaluate(&add, Nans::Any, &[ONE, QUIET]), Ok(Lane { bits: QUIET, free: 0x8000 }));
    assert_eq!(evaluate(&add, Nans::Any, &[0x7c00, 0xfc00]), Ok(Lane { bits: QUIET, free: 0x8000 }));
    assert_eq!(evaluate(&add, Nans::Any, &[QUIET, SIGNALLING]), Ok(Lane { bits: QUIET, free: 0x81ff }));
    assert_eq!(evaluate(&add, Nans::Canonical, &[ONE, SIGNALLING]), Ok(Lane::exact(QUIET)));
    assert_eq!(evaluate(&add, Nans::Propagated, &[ONE, SIGNALLING]), Ok(Lane::exact(0x7e01)));
    let negate = function(&[types::F16], types::F16, "v9 = fneg v0");
    assert_eq!(evaluate(&negate, Nans::Any, &[SIGNALLING]), Ok(Lane::exact(0xfc01)));
}

#[test]
fn a_trap_on_the_sign_of_a_nan_is_unspecified() {
    let body = "v1 = sqrt v0\nv2 = bitcast.i16 v1\nv3 = iconst.i16 15\nv9 = ushr v2, v3\ntrapz v9, user1";
    let function = function(&[types::F16], types::I16, body);
    assert_eq!(evaluate(&function, Nans::Any, &[QUIET]), Err(Stop::Unspecified));
    assert_eq!(evaluate(&function, Nans::Any, &[ONE]), Err(Stop::Trap(TrapCode::unwrap_user(1))));
    assert_eq!(evaluate(&function, Nans::Any, &[0x8000]), Ok(Lane::exact(1)));
}

#[test]
fn conversions_trap_with_their_codes() {
    let convert = function(&[types::F16], types::I8, "v9 = fcvt_to_uint.i8 v0");
    assert_eq!(evaluate(&convert, Nans::Any, &[QUIET]), Err(Stop::Trap(TrapCode::BAD_CONVERSION_TO_INTEGER)));
    assert_eq!(evaluate(&convert, Nans::Any, &[0xbc00]), Err(Stop::Trap(TrapCode::INTEGER_OVERFLOW)));
    assert_eq!(evaluate(&convert, Nans::Any, &[0xbbff]), Ok(Lane::exact(0)));
}

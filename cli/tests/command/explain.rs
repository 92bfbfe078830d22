//! `eyot explain`.

use crate::{Folder, NATIVE};

fn explain(arguments: &[&str]) -> crate::Output {
    Folder::with(&[]).eyot(&[&["explain", "--target", NATIVE], arguments].concat())
}

#[test]
fn it_shows_the_steps_and_the_instructions() {
    let text = explain(&["fadd", "f16x4"]).stdout;
    assert!(text.contains("fadd.f16x4: promote to f32"), "{text}");
    assert_eq!(text.matches("vcvtph2ps").count(), 2, "{text}");
    assert!(text.lines().last().unwrap().starts_with("5 instructions in "), "{text}");
}

#[test]
fn it_works_out_the_signature() {
    for (arguments, signature) in [
        (&["fp_extend", "f32x4", "f16x4"][..], "(f16x4) -> f32x4"),
        (&["fcvt_to_sint_sat", "i8x8", "f32x8"], "(f32x8) -> i8x8"),
        (&["swiden_low", "i8x16"], "(i8x16) -> i16x8"),
        (&["swiden_low", "i16x8", "i8x16"], "(i8x16) -> i16x8"),
        (&["fcmp lt", "f16"], "(f16, f16) -> i8"),
        (&["ishl", "i8x16", "i64"], "(i8x16, i64) -> i8x16"),
        (&["atomic_rmw nand", "i16"], "(i64, i16) -> i16"),
        (&["uload8x8", "i16x8"], "(i64) -> i16x8"),
        (&["store", "f16x2"], "(f16x2, i64) system_v"),
    ] {
        let output = explain(arguments);
        assert!(
            output.stdout.contains(&format!("Code for {signature}")),
            "{}{}",
            output.stdout,
            output.stderr
        );
    }
}

#[test]
fn it_says_what_is_wrong_with_a_question() {
    for (arguments, expected) in [
        (&["fluff", "i8"][..], "unknown opcode `fluff`"),
        (&["iadd", "i7"], "unknown type `i7`"),
        (&["iadd", "f32"], "`iadd` does not take the type f32"),
        (&["iadd", "i8", "i16"], "`iadd` has the signature (i8, i8) -> i8 system_v, with no i16"),
        (&["fpromote", "f32"], "`fpromote` takes two types"),
        (&["fcmp less", "f32"], "`fcmp` does not take `less`"),
        (&["iconst", "i8"], "`iconst` depends on more than types"),
    ] {
        let output = explain(arguments);
        assert!(output.code == 1 && output.stderr.starts_with(expected), "{}", output.stderr);
    }
}

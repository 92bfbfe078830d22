//! `eyot run`.

use crate::{Folder, HALVE};

pub const DIVIDE: &str = "function %divide(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    v2 = udiv v0, v1
    return v2
}
; run: %divide(1, 0) == 0
; run: %divide(6, 2) == 4
; run: %any_name(6, 2) == 3
; run: %divide(6) == 3
";

#[test]
fn a_bad_line_fails_alone() {
    let output = Folder::with(&[("a.clif", DIVIDE)]).eyot(&["run", "a.clif", "--target", "pulley64"]);
    assert_eq!((output.code, output.stdout.as_str()), (1, "1 passed, 3 failed\n"));
    let expected = "\
        a.clif:6: %divide(1, 0) trapped with `int_divz` (on pulley64)\n\
        a.clif:7: %divide(6, 2) returned 3, and not 4 (on pulley64)\n\
        a.clif:9: wrong number of arguments: the function has 2, and this line 1\n";
    assert_eq!(output.stderr, expected);
}

#[test]
fn the_host_is_the_default_target() {
    let text =
        format!("{HALVE}; print: %halve(0x3.0)\n; run: %halve(-Inf) == -Inf\n; run: %halve(0.0) != -0.0\n");
    let output = Folder::with(&[("a.clif", &text)]).quietly("eyot", &["run", "a.clif"]);
    assert_eq!(output, "%halve(0x1.800p1) -> 0x1.800p0\n2 passed, 0 failed\n");
}

#[test]
fn a_bare_run_wants_a_result_that_is_not_zero() {
    let returning = |value| {
        format!("function %f{value}() -> i64 {{\nblock0:\nv0 = iconst.i64 {value}\nreturn v0\n}}\n; run\n")
    };
    let output = Folder::with(&[("a.clif", &(returning(256) + &returning(0)))]).eyot(&["run", "a.clif"]);
    assert_eq!(output.stdout, "1 passed, 1 failed\n");
    assert!(
        output.stderr.starts_with("a.clif:12: %f0() returned 0, which it should not"),
        "{}",
        output.stderr
    );
}

#[test]
fn the_lines_of_a_function_that_does_not_compile_fail() {
    let line = "; run: %halve(0x2.0) == 0x1.0\n";
    let broken = HALVE.replace("f16const", "f64const").replace("%halve", "%broken");
    let folder =
        Folder::with(&[("a.clif", &format!("{broken}{line}{line}{HALVE}{line}")), ("none.clif", HALVE)]);
    let output = folder.eyot(&["run", "a.clif", "none.clif"]);
    assert_eq!((output.code, output.stdout.as_str()), (1, "1 passed, 2 failed\n"));
    assert!(output.stderr.starts_with("a.clif:4: in %broken, at `v2 = fmul v0, v1`: "), "{}", output.stderr);
    assert!(output.stderr.ends_with("none.clif: the file has no run lines\n"));
}

#[test]
fn lines_may_end_in_bare_carriage_returns() {
    let text =
        format!("; A comment.\n{}; run: %halve(0x1.0p1) == 0x1.0p0\n", crate::HALVE).replace('\n', "\r");
    let folder = Folder::with(&[("a.clif", &text)]);
    assert_eq!(folder.quietly("eyot", &["run", "a.clif", "--target", "pulley64"]), "1 passed, 0 failed\n");
}

/// The frames are small because Wine gives the handler of an overflow only what is left of the guard page.
#[test]
fn the_host_recovers_from_traps_faults_and_stack_overflows() {
    let text = format!(
        "{DIVIDE}function %peek(i64) -> i64 {{\nblock0(v0: i64):\nv1 = load.i64 v0\nreturn v1\n}}\n; run: %peek(8) == 0
        function %endless(i64) -> i64 {{
            ss0 = explicit_slot 32
            fn0 = colocated %endless(i64) -> i64
        block0(v0: i64):\nv1 = stack_addr.i64 ss0\nv2 = call fn0(v1)\nreturn v2\n}}
        ; run: %endless(0) == 0
        ; run: %endless(1) == 0
        {HALVE}; run: %halve(0x2.0) == 0x1.0"
    );
    let output = Folder::with(&[("a.clif", &text)]).eyot(&["run", "a.clif"]);
    assert_eq!(output.stdout, "2 passed, 6 failed\n", "{}", output.stderr);
    for ending in
        ["%divide(1, 0) trapped with `int_divz`", "%peek(8) trapped with `heap_oob`", "%endless(1) faulted"]
    {
        assert!(output.stderr.contains(ending), "{}", output.stderr);
    }
}

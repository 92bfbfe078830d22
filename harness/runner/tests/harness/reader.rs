//! Reading CLIF: what is accepted, and how the rest is refused.

use cranelift_codegen::ir::types;
use eyot::{Engine, Target};
use eyot_harness::clif::{Choice, ClifFile, Expectation, function_text, value};
use eyot_harness::text::legalize_all;

fn parse(text: &str) -> Result<ClifFile, String> {
    ClifFile::parse("a.clif", text).map_err(|error| error.to_string())
}

/// A function whose `preamble` is on line 2, and whose `body` is on line 4.
fn function(preamble: &str, body: &str) -> String {
    format!("function %f(i32) -> i32 {{\n{preamble}\nblock0(v0: i32):\n{body}\nreturn v0\n}}\n")
}

#[test]
fn refuses_what_cranelift_would_panic_on() {
    let many = vec!["i8"; 70_000].join(", ");
    for (preamble, body, expected) in [
        ("", "v4000000000 = iconst.i8 0", "a.clif:4: `v4000000000` is numbered too high"),
        ("ss4000000000 = explicit_slot 4", "", "a.clif:2: `ss4000000000` is numbered too high"),
        ("", "jump block7", "a.clif:4: `block7` is not defined"),
        ("gv0 = load.i64 notrap aligned gv5", "", "a.clif:2: `gv5` is not defined"),
        ("stack_limit = gv0", "", "a.clif:2: `gv0` is not defined"),
        ("fn0 = %g()", "try_call fn0(), sig1, block0, []", "a.clif:4: `sig1` is not defined"),
        ("fn0 = userextname3()", "", "a.clif:2: `userextname3` names nothing"),
        ("", "v1 = vconst.i8x2 0x010203", "a.clif:4: the constant 0x010203 is too long for i8x2"),
        ("const0 = i8x2 0x010203", "", "a.clif:2: the constant 0x010203 is too long for i8x2"),
        ("gv0 = dyn_scale_target_const.i8", "", "a.clif:2: `dyn_scale_target_const` takes a fixed vector"),
        (
            "gv0 = vmctx dt0 = i32*gv0",
            "",
            "a.clif:2: a dynamic vector's base is a vector of at most 256 bits",
        ),
        ("sig0 = (i64x8xN)", "", "a.clif:2: a dynamic vector's base is a vector of at most 256 bits"),
        ("gv0 = vmctx dt4000000000 = i8x8*gv0", "", "a.clif:2: `dt4000000000` is numbered too high"),
        ("dss0 = explicit_dynamic_slot dt1", "", "a.clif:2: `dt1` is not defined"),
        (
            "gv0 = vmctx dt0 = i8x8*gv0 dss0 = explicit_slot dt0",
            "",
            "a.clif:2: `dss0` must be an `explicit_dyn",
        ),
        ("", "v1 = splat.dt0 v0", "a.clif:4: `dt0` is not defined"),
        ("", "v1 = vconst.i8x2xN 0x010203", "a.clif:4: `vconst` does not take the type i8x2xN"),
        (
            "",
            "v1 = splat.i32x2xN v0 v2 = swiden_low v1",
            "a.clif:4: `swiden_low` does not take the type i32x2xN",
        ),
        (
            "",
            "v1 = splat.i32x2xN v0 v2 = uwiden_low.i32x4 v1",
            "a.clif:4: `uwiden_low` does not take the type",
        ),
        (
            "",
            "v1 = splat.i32x4 v0 v2 = extract_vector v1, 0",
            "a.clif:4: `extract_vector` does not take the type",
        ),
        (&format!("sig0 = ({many})"), "", "a.clif:2: a list is past the limit of 16000 items"),
        ("", "v1 =\u{a0}iconst.i8 0", "a.clif:4: unexpected character `\\u{a0}`"),
    ] {
        let error = parse(&function(preamble, body)).err().unwrap();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn refuses_a_file_that_makes_no_sense() {
    let f = function("", "");
    let sparse = |name| function("", "v3000000 = iconst.i8 0").replace("%f", name);
    for (text, expected) in [
        ("; nothing\ntest run\n", "a.clif: the file has no function"),
        (&format!("{f}{f}"), "a.clif:7: %f is defined twice, first on line 1"),
        (&f[..f.len() - 3], "a.clif:1: the file ends before this function's closing `}`"),
        (&format!("; run: %f(1) == 1\n{f}"), "a.clif:1: a run line must follow the function that it calls"),
        (
            &format!("target x86_64\nset is_pic\n{f}"),
            "a.clif:2: `set` applies only to the `target` lines below",
        ),
        (&(sparse("%a") + &sparse("%b")), "a.clif:10: `v3000000` is numbered too high"),
    ] {
        let error = parse(text).err().unwrap();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn numbers_may_have_gaps() {
    let text = function(
        "const1 = 0x0102\nfn2 = %g()",
        "v9 = vconst.i8x2 [3 4]\nv7 = vconst.i8x2 const1\ncall fn2()",
    );
    let file = parse(&text).unwrap();
    let target: Target = "x86_64 x86-64-v3".parse().unwrap();
    assert!(legalize_all(&target, &file.functions)[0].is_ok());
    assert!(function_text(&file.functions[0]).contains("const1 = 0x0102"));
}

#[test]
fn a_set_line_reaches_the_targets_below_it() {
    let header =
        "target x86_64 haswell\nset opt_level=none\ntarget x86_64 haswell engine=stock\ntarget mips64\n";
    let file = parse(&(header.to_owned() + &function("", ""))).unwrap();
    let describe = |choice: &Choice| -> Vec<_> {
        let describe = |target: Target| (target.engine(), target.flags().opt_level().to_string());
        let targets = file.targets(choice).into_iter();
        targets
            .map(|named| named.map(|named| describe(named.target)).map_err(|error| error.to_string()))
            .collect()
    };
    let named = describe(&Choice::default());
    assert_eq!(
        named[..2],
        [Ok((Engine::Native, "speed".to_owned())), Ok((Engine::Stock, "none".to_owned()))]
    );
    assert!(named[2].as_ref().unwrap_err().starts_with("a.clif:4: there is no backend for mips64"));
    assert_eq!(describe(&Choice::of("s390x")), [Ok((Engine::Stock, "none".to_owned()))]);
    assert_eq!(
        describe(&Choice::of("s390x").with("opt_level=speed")),
        [Ok((Engine::Stock, "speed".to_owned()))]
    );
}

#[test]
fn run_lines_are_checked_against_the_signature() {
    let line = |text: &str| {
        let file = parse(&format!("{}{text}", function("", ""))).unwrap();
        file.run_lines(0).next().map(|(_, line)| line)
    };
    let parsed = line(";;\trun : %any(-0x2) != 4294967295 ; a note").unwrap().unwrap();
    assert_eq!(parsed.arguments, [[0xfe, 0xff, 0xff, 0xff]]);
    assert_eq!(parsed.expectation, Expectation::Different(vec![vec![0xff; 4]]));
    assert_eq!(line("; run the function with care"), None);
    for (text, expected) in [
        ("; run: %f(1, 2) == 3", "wrong number of arguments: the function has 1, and this line 2"),
        ("; run: %f(1) == 3, 4", "wrong number of results: the function has 1, and this line 2"),
        ("; run: %f(0x1.0) == 3", "`0x1.0` is not a value of type i32: expected an integer"),
        ("; run: %f(4294967296) == 3", "`4294967296` is not a value of type i32: out of range"),
        ("; run: %f(1)", "expected `run: %name(arguments) == results`"),
        ("; run %f(1) == 1", "expected `run: %name(arguments) == results`"),
        ("; run", "a bare `run` needs a function without parameters"),
    ] {
        assert_eq!(line(text), Some(Err(expected.to_owned())));
    }
}

#[test]
fn values_read_back() {
    let wide = types::I128.by(2).unwrap();
    for (ty, text) in [(types::I8, "-128"), (types::F16X2, "[-sNaN:0x1 0x0.004p-14]"), (wide, "[-1 0x10000]")]
    {
        assert_eq!(value::display(&value::parse(text, ty).unwrap(), ty), text);
    }
    assert_eq!(value::parse("0x102", types::I8X4), Ok(vec![2, 1, 0, 0]));
    assert!(value::parse("0x0102030405", types::I8X4).is_err());
    assert!(value::parse("[1 2 3]", types::I8X4).is_err());
}

const VARIED: &str = "function %f(i64 vmctx, i32) -> i32, f16 tail {
    ss0 = explicit_slot 16, align = 8
    region0 = 3 \"heap\"
    gv0 = vmctx
    gv1 = load.i64 notrap aligned gv0+8
    gv2 = symbol colocated u1:2+4
    sig0 = (i32) -> i32 tail
    fn0 = colocated %g sig0
    const0 = i32x8 [1 2 3 4 5 6 7 -8]
    stack_limit = gv1
block0(v0: i64, v1: i32):
    v2 = vconst.i32x8 const0
    v3 = extractlane v2, 7
    v4 = atomic_rmw.i32 notrap big xor v0, v3
    v5 = atomic_cas aligned region0 v0, v3, v4
    v6 -> v5
    v7 = f16const -0x1.8p3
    v8 = vconst.i8x16 0x0102
    v9 = shuffle v8, v8, 0x00
    v12 = stack_addr.i64 ss0+4
    v13 = symbol_value.i64 gv2
    v14 = call fn0(v6), stack_map=[i32 @ ss0+0]
    try_call fn0(v6), sig0, block1(ret0), [ tag1: block2(exn0), default: block2(exn0) ]
block1(v10: i32):
    @0a br_table v10, block3, [block3, block1(v1)]
block2(v11: i64) cold:
    trap user1
block3:
    return v1, v7
}
";

#[test]
fn printed_functions_parse_again() {
    let original = parse(VARIED).unwrap().functions.remove(0);
    let text = function_text(&original);
    assert!(
        text.contains("atomic_rmw.i32 notrap big xor v0") && text.contains("atomic_cas aligned region0 v0"),
        "{text}"
    );
    let again = parse(&text).unwrap().functions.remove(0);
    assert!(again.dfg.constants == original.dfg.constants);
    assert_eq!(function_text(&again), text);
}

/// Each piece of a file is dropped, doubled or replaced by another, and whatever parses is legalized.
#[test]
fn damaged_text_is_an_error_and_never_a_panic() {
    let pieces: Vec<&str> =
        VARIED.split_inclusive([' ', '\n', '(', ')', ',', '.']).filter(|&piece| piece != " ").collect();
    let target: Target = "x86_64 x86-64-v3".parse().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..3000 {
        let mut damaged = pieces.clone();
        for _ in 0..random.usize(1..3) {
            let (place, other) = (random.usize(..damaged.len()), pieces[random.usize(..pieces.len())]);
            match random.u8(..3) {
                0 => _ = damaged.remove(place),
                1 => damaged.insert(place, other),
                _ => damaged[place] = other,
            }
        }
        match parse(&damaged.concat()) {
            Ok(file) if legalize_all(&target, &file.functions)[0].is_ok() => accepted += 1,
            _ => refused += 1,
        }
    }
    assert!(accepted > 10 && refused > 10, "{accepted} accepted, {refused} refused");
}

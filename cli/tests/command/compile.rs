//! `eyot compile`.

use std::fs;
use std::process::Stdio;

use eyot_harness::testing::{has_program, in_repository};

use crate::{Folder, HALVE, NATIVE, finish};

#[test]
fn without_an_output_file_it_lists_assembly() {
    let folder = Folder::with(&[("a.clif", &format!("target {NATIVE}\n{HALVE}"))]);
    let listing = folder.quietly("eyot", &["compile", "a.clif"]);
    assert!(listing.contains("\"halve\":") && listing.contains("vcvtps2ph"), "{listing}");
    assert!(!folder.quietly("eyot", &["compile", "a.clif", "--target", "x86_64"]).contains("vcvtps2ph"));
}

#[test]
fn a_listing_assembles_whatever_the_names_are() {
    if !has_program("llvm-mc-22") {
        return;
    }
    let kernel = fs::read_to_string(in_repository("examples/f16_kernel.clif")).unwrap();
    let text =
        kernel.replace("%dot(", "%rax(").replace("%axpy", "%1").replace("function %neuron", "function u0:7");
    let folder = Folder::with(&[("a.clif", &text)]);
    folder.quietly("eyot", &["compile", "a.clif", "--target", NATIVE, "--emit", "asm", "-o", "a.s"]);
    folder.quietly("llvm-mc-22", &["-triple=x86_64", "-filetype=obj", "a.s", "-o", "a.o"]);
    let symbols = folder.quietly("llvm-nm-22", &["--extern-only", "--just-symbol-name", "a.o"]);
    assert_eq!(symbols, "1\ndot8\nrax\nu0:7\n");
}

#[test]
fn legalized_clif_runs_as_the_original_does() {
    let text = "function %scale(f16x16, i128) -> f16x16, i128 {
        block0(v0: f16x16, v1: i128):
            v2 = vconst.i32x8 [1 2 3 4 5 6 7 8]
            v3 = bitcast.f16x16 little v2
            v4 = fadd v0, v3
            v5 = imul v1, v1
            return v4, v5
        }
        ; run: %scale(0x00, -3) == [0x0000000800000007000000060000000500000004000000030000000200000001, 9]";
    let folder = Folder::with(&[("a.clif", text)]);
    for target in [NATIVE, "pulley64"] {
        if eyot_harness::testing::can_run(&target.parse().unwrap()) {
            folder.quietly(
                "eyot",
                &["compile", "a.clif", "--target", target, "--emit", "clif", "-o", "b.clif"],
            );
            assert!(!folder.read("b.clif").contains("fadd v0"));
            assert_eq!(folder.quietly("eyot", &["run", "b.clif"]), "1 passed, 0 failed\n");
        }
    }
}

#[test]
fn errors_name_the_place_and_leave_the_output_alone() {
    let ill_typed = HALVE.replace("f16const", "f32const");
    let folder = Folder::with(&[("bad.clif", &ill_typed), ("a.clif", HALVE), ("out", "old")]);
    for (arguments, expected) in [
        (&["bad.clif"][..], "bad.clif:4: in %halve, at `v2 = fmul v0, v1`: "),
        (&["bad.clif", "--set", "enable_verifier=false"], "bad.clif:4: in %halve, at `v2 = fmul v0, v1`: "),
        (&["absent.clif"], "cannot read absent.clif: "),
        (&["a.clif", "--target", "z80"], "unknown target `z80`"),
        (&["a.clif", "--target", "mips64"], "there is no backend for mips64"),
        (&["a.clif", "--target", "s390x", "--set", "warp"], "s390x has no flag `warp`"),
        (
            &["a.clif", "--target", "x86_64", "--engine", "native"],
            "the native engine needs `x86_64 x86-64-v3`",
        ),
    ] {
        let output = folder.eyot(&[&["compile", "-o", "out"], arguments].concat());
        assert!(output.code == 1 && output.stderr.starts_with(expected), "{}", output.stderr);
        assert_eq!(folder.read("out"), "old");
    }
    assert_eq!(
        (folder.eyot(&["compile", "a.clif", "-o", "./a.clif"]).code, folder.read("a.clif").as_str()),
        (1, HALVE)
    );
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);
    assert!(folder.eyot(&["compile", "a.clif", "-o", "no/out"]).stderr.starts_with("cannot write no/out: "));
}

#[test]
fn the_bytes_do_not_depend_on_threads_or_line_endings() {
    let text = fs::read_to_string(in_repository("benches/data/loops.clif")).unwrap();
    let saved = format!("\u{feff}{}", text.replace("    ", "\t").replace('\n', "\r\n"));
    let folder = Folder::with(&[("a.clif", &text), ("b.clif", &saved)]);
    let object = |file, threads| {
        let mut command = folder.command("eyot", &["compile", file, "--target", NATIVE, "--emit", "obj"]);
        command.env("RAYON_NUM_THREADS", threads).output().unwrap().stdout
    };
    let first = object("a.clif", "1");
    assert!(
        first.starts_with(b"\x7fELF") && first == object("a.clif", "7") && first == object("b.clif", "2")
    );
}

/// Each command that takes `-o`, applied to the files from `sources`.
const PRODUCTS: [&[&str]; 5] = [
    &["compile", "a.clif"],
    &["compile", "a.clif", "--emit", "obj"],
    &["compile", "a.clif", "--emit", "asm"],
    &["compile", "a.clif", "--emit", "clif"],
    &["wasm", "compile", "a.wat", "--target", NATIVE],
];

fn sources() -> Folder {
    Folder::with(&[("a.clif", HALVE), ("a.wat", "(module (func (export \"f\")))")])
}

#[test]
fn a_dash_is_standard_output() {
    let folder = sources();
    for arguments in PRODUCTS {
        let piped = folder.command("eyot", arguments).args(["-o", "-"]).output().unwrap();
        assert!(piped.status.success() && !folder.path("-").exists(), "{arguments:?}");
        folder.quietly("eyot", &[arguments, &["-o", "./-"]].concat());
        assert!(piped.stdout == fs::read(folder.path("-")).unwrap(), "{arguments:?}");
        fs::remove_file(folder.path("-")).unwrap();
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = sources();
    let named = PRODUCTS.map(|arguments| [arguments, &["-o", "-"]].concat());
    let mut others = vec![vec!["compile", "a.clif"], vec!["--help"]];
    others.extend(cfg!(unix).then(|| vec!["compile", "a.clif", "-o", "/dev/stdout"]));
    for arguments in named.iter().chain(&others) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = finish(folder.command("eyot", arguments).stdout(Stdio::from(writer)));
        assert_eq!((output.code, output.stderr.as_str()), (0, ""), "{arguments:?}");
    }
}

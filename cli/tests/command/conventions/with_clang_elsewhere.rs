//! Calls to and from the code that Clang compiles for macOS and Windows, in linked images.

use super::c::{c_callee, c_caller, c_main, c_prelude};
use super::clif::{clif_callee, clif_caller};
use super::each;
use super::signature::{STRUCTS, Signature, signatures};
use super::with_c::{SCALARS, VECTORS, assorted};
use crate::Folder;
use crate::platforms::{APPLE_ARM, APPLE_X64, GNU_X64, MSVC_ARM, MSVC_X64, Platform};

/// None of these systems has a C type for `f128`, except MinGW.
pub const ORDINARY: &[&str] = SCALARS.split_at(7).0;
const NARROW: [&str; 7] = ["f16", "i8", "i16", "i8x4", "f16x2", "f16x4", "i8x2"];
const WIDE_LANES: [&str; 4] = ["i128x2", "i128x4", "f128x2", "f128x4"];

fn agrees(platform: Platform, engines: &[&str], types: &[&[&'static str]], hard_cases: &[&'static str]) {
    let all = assorted(types, hard_cases, &["f16", "f32"])
        .into_iter()
        .chain(signatures("", &[], 1).into_iter().step_by(5));
    signatures_agree(platform, engines, all.collect());
}

/// A variadic function is tested only as a C callee.
pub fn signatures_agree(platform: Platform, engines: &[&str], all: Vec<Signature>) {
    if !platform.is_available() {
        return;
    }
    let signatures =
        Vec::from_iter(all.into_iter().map(|it| Signature { convention: platform.convention(), ..it }));
    let callees = each(&signatures, |index, signature| clif_callee(&format!("callee{index}"), signature));
    let folder = Folder::with(&[]);
    platform.compile_c(&folder, "main", &c_main(&signatures));
    let sides = [
        (each(&signatures, clif_caller), each(&signatures, c_callee)),
        (callees, each(&signatures, c_caller)),
    ];
    for (clif, c) in sides.into_iter().take(if signatures[0].named.is_some() { 1 } else { 2 }) {
        std::fs::write(folder.path("a.clif"), clif.replace("iptr", "i64")).unwrap();
        platform.compile_c(&folder, "other", &(c_prelude(&signatures) + &c));
        for engine in engines {
            let target = format!("{} regalloc_checker opt_level=none", platform.target);
            folder.quietly(
                "eyot",
                &["compile", "a.clif", "--target", &target, "--engine", engine, "-o", "a.o"],
            );
            let output = platform.link_and_run(&folder, &["main.o", "other.o", "a.o"]);
            assert!(output == "done\n", "{target} on the {engine} engine:\n{output}");
        }
    }
}

#[test]
fn apple_aarch64() {
    agrees(
        APPLE_ARM,
        &["native", "stock"],
        &[ORDINARY, &NARROW, &VECTORS, &WIDE_LANES[..2], &STRUCTS],
        &["i8", "i128", "sarg(12)"],
    );
}

#[test]
fn windows_aarch64() {
    agrees(
        MSVC_ARM,
        &["native", "stock"],
        &[ORDINARY, &NARROW, &VECTORS, &WIDE_LANES[..2], &STRUCTS],
        &["i128", "sarg(12)"],
    );
}

/// An `sarg` is always on the stack here, which matches C only for structs of more than 16 bytes.
#[test]
fn apple_x86_64() {
    agrees(
        APPLE_X64,
        &["native"],
        &[ORDINARY, &NARROW, &VECTORS, &WIDE_LANES[..2], &STRUCTS[9..]],
        &["i128", "i128x2"],
    );
    let baseline = Platform { target: "x86_64-apple-darwin", clang: &APPLE_X64.clang[..1], ..APPLE_X64 };
    agrees(
        baseline,
        &["stock"],
        &[ORDINARY, &NARROW, &VECTORS[..7], &WIDE_LANES[..2], &STRUCTS[9..]],
        &["i128"],
    );
}

#[test]
fn windows_x86_64() {
    agrees(
        MSVC_X64,
        &["native"],
        &[ORDINARY, &NARROW, &VECTORS, &WIDE_LANES[..2], &STRUCTS],
        &["i128", "i128x2"],
    );
    agrees(GNU_X64, &["native"], &[&SCALARS, &NARROW, &VECTORS, &WIDE_LANES, &STRUCTS], &["f128"]);
    let baseline = Platform { target: "x86_64-pc-windows-gnu", clang: &GNU_X64.clang[..1], ..GNU_X64 };
    agrees(baseline, &["stock"], &[&SCALARS, &NARROW, &VECTORS[..6], &WIDE_LANES[..2], &STRUCTS], &["i128"]);
}

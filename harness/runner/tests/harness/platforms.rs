//! Code for macOS and Windows is as short as that for Linux on the same CPU.

use eyot::internals::listed_instructions;
use eyot_harness::clif::ClifFile;
use eyot_harness::testing::{in_repository, note};
use eyot_harness::unit::Unit;

/// The instructions of all the operations, in the target's own calling convention.
fn instructions(target: &str) -> usize {
    let text =
        std::fs::read_to_string(in_repository("benches/data/ops64.clif")).unwrap().replace(" system_v", "");
    let (file, target) = (ClifFile::parse("ops64.clif", &text).unwrap(), target.parse().unwrap());
    let units = Unit::compile_all(&target, &file.for_target(&target).unwrap().functions, true);
    units.into_iter().map(|unit| listed_instructions(&unit.unwrap().code).unwrap()).sum()
}

#[test]
fn each_system_is_within_5_percent_of_linux() {
    for (linux, others) in [
        ("x86_64 x86-64-v3", &["x86_64-apple-darwin x86-64-v3", "x86_64-pc-windows-msvc x86-64-v3"][..]),
        ("aarch64 has_fp16 has_lse", &["aarch64-apple-darwin"]),
        ("aarch64", &["aarch64-pc-windows-msvc"]),
    ] {
        let on_linux = instructions(linux);
        for (other, count) in others.iter().map(|other| (other, instructions(other))) {
            note(format_args!("{other}: {count} instructions, and {on_linux} on Linux"));
            assert!(100 * count <= 105 * on_linux, "{other}");
        }
    }
}

//! Code with SVE calls C and code without SVE, on a machine whose vectors are longer than it asked for.

use super::signature::signatures;
use super::with_c::{compile_c, engines_agree_with_c};
use super::{compile, folder_with_both_sides, link_and_run};
use crate::Folder;
use crate::machine::{AARCH64, Machine};

const SVE_256: Machine = Machine {
    target: "aarch64 has_sve sve_bits=256 opt_level=speed",
    cpu_flag: "-march=armv8.2-a+sve",
    emulator: Some(("qemu-aarch64", "max,sve-default-vector-length=128")),
    ..AARCH64
};
const SVE_512: Machine = Machine { target: "aarch64 has_sve2 sve_bits=512", ..SVE_256 };

const TYPES: [&str; 6] = ["f16", "f32x2", "f32x8", "i8x32", "i64x8", "f16x32"];

#[test]
fn sve_agrees_with_clang() {
    let engines = [(SVE_256, "native"), (SVE_512, "native")];
    engines_agree_with_c(&engines, "clang-22", &signatures("system_v", &TYPES, 1));
}

#[test]
fn wide_vectors_are_passed_as_without_sve() {
    if !SVE_256.is_available() {
        return;
    }
    for (machine, convention) in [(SVE_256, "fast"), (SVE_512, "tail"), (SVE_256, "system_v")] {
        let folder = folder_with_both_sides(machine, &signatures(convention, &TYPES, 6));
        for name in ["callers", "callees"] {
            compile(machine, &folder, name, "native");
            compile(AARCH64, &folder, name, "stock");
        }
        link_and_run(machine, &folder, &["stock-callers.o", "native-callees.o"]);
        link_and_run(machine, &folder, &["native-callers.o", "stock-callees.o"]);
    }
}

/// The callee clears every predicate and Z register. Its compiler restores D8 to D15, as the AAPCS64 requires.
#[test]
fn a_callee_may_clobber_predicates_and_upper_lanes() {
    let clif = "function %square(i64) system_v {
            fn0 = %clobber() system_v
        block0(v0: i64):
            v1 = load.i32x16 v0
            v2 = load.i64x2 v0+64
            v3 = imul v1, v1
            call fn0()
            v4 = iadd v3, v1
            store v4, v0
            v5 = imul v2, v2
            store v5, v0+64
            return
        }";
    let predicates: String = (0..16).map(|number| format!("pfalse p{number}.b;")).collect();
    let vectors: String = (0..32).map(|number| format!("dup z{number}.b, #0;")).collect();
    let main = format!(
        r#"#include <stdio.h>
        struct {{ int lanes[16]; long pair[2], after[32]; }} data = {{ .pair = {{ 5, -7 }}, .after = {{ 1 }} }};
        void square(void *);
        void clobber(void) {{
            __asm__ volatile("{predicates}{vectors}" ::: "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15");
        }}
        int main(void) {{
            for (int i = 0; i < 16; i++) data.lanes[i] = i;
            square(&data);
            int right = data.pair[0] == 25 && data.pair[1] == 49 && data.after[0] == 1;
            for (int i = 0; i < 16; i++) right &= data.lanes[i] == i * i + i;
            puts(right ? "done" : "wrong");
        }}"#
    );
    if !SVE_256.is_available() {
        return;
    }
    let folder = Folder::with(&[("square.clif", clif)]);
    compile_c(SVE_256, SVE_256.cc, &folder, "main", &main);
    for machine in [SVE_256, SVE_512] {
        compile(machine, &folder, "square", "native");
        link_and_run(machine, &folder, &["native-square.o"]);
    }
}

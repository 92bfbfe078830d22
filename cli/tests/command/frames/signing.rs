//! AArch64's branch protection, on a CPU that enforces it.

use std::os::unix::process::ExitStatusExt;

use eyot_harness::testing::has_program;

use super::{CATCHER, LEAVER, busy, run};
use crate::machine::{AARCH64, Machine};
use crate::{Folder, finish};

/// Without SVE, a signal handler can change the vector registers through the usual context.
pub const PROTECTING: Machine =
    Machine { emulator: Some(("qemu-aarch64", "max,sve=off,sme=off")), ..AARCH64 };

/// Each calling convention signs differently. `grows` moves its frame record, and `faults` has no frame record unless
/// it must sign.
fn chain() -> String {
    let (twelve, copies) = (["i64"; 12].join(", "), ["v0"; 12].join(", "));
    let parameters: Vec<_> = (0..12).map(|n| format!("v{n}: i64")).collect();
    format!(
        "function %faults(i64) tail {{\nblock0(v0: i64):\nstore v0, v0\nreturn\n}}
        function %wide({twelve}) tail {{\nblock0({}):\nreturn\n}}
        function %grows(i64) tail {{
            ss0 = explicit_slot 5000
            fn0 = colocated %faults(i64) tail
            fn1 = colocated %wide({twelve}) tail
        block0(v0: i64):\ncall fn0(v0)\nreturn_call fn1({copies})\n}}
        function %apple(i64) apple_aarch64 {{
            fn0 = colocated %grows(i64) tail
        block0(v0: i64):\ncall fn0(v0)\nreturn\n}}
        function %outer(i64) system_v {{
            fn0 = colocated %apple(i64) apple_aarch64
        block0(v0: i64):\ncall fn0(v0)\nreturn\n}}",
        parameters.join(", "),
    )
}

const TRACER: &str = r#"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>
void faults(long), grows(long), apple(long), outer(long);
int main(void);
#define SHOW(name) if (_Unwind_GetRegionStart(context) == (unsigned long)name) printf(#name " ");
static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *unused) {
    SHOW(faults) SHOW(grows) SHOW(apple) SHOW(outer) SHOW(main)
    return _URC_NO_REASON;
}
static void trace(int signal) { _Unwind_Backtrace(visit, 0), exit(0); }
int main(void) {
    signal(SIGSEGV, trace);
    outer(0);
    return 1;
}
"#;

#[test]
fn libgcc_unwinds_through_signed_frames() {
    if !AARCH64.is_available() {
        return;
    }
    for target in [
        "aarch64 use_bti",
        "aarch64 sign_return_address",
        "aarch64 sign_return_address sign_return_address_all has_pauth",
        "aarch64 sign_return_address sign_return_address_with_bkey",
        "aarch64 sign_return_address sign_return_address_with_bkey sign_return_address_all has_pauth",
    ] {
        for engine in ["native", "stock"] {
            let (machine, engine) = (Machine { target, ..PROTECTING }, format!("engine={engine}"));
            assert_eq!(
                run(machine, &chain(), TRACER, &[&engine]),
                "faults grows apple outer main ",
                "{target} {engine}"
            );
            assert_eq!(run(machine, &busy(), LEAVER, &[&engine]), "11 22 0.5 0.25\n", "{target} {engine}");
        }
    }
}

/// Each function is reached by one kind of indirect branch.
const BRANCHES: &str = "
function %dispatch(i32, i64) -> i64 {
    sig0 = () -> i64 tail
    fn0 = %forward sig0
block0(v0: i32, v1: i64):
    br_table v0, block1, [block2, block3]
block1:
    v2 = get_return_address.i64
    return v2
block2:
    v3 = call fn0()
    return v3
block3:
    return v1
}

function %forward() -> i64 tail {
    fn0 = %leaf() -> i64 tail
block0:
    return_call fn0()
}

function %leaf() -> i64 tail {
block0:
    v0 = iconst.i64 7
    return v0
}";

const BRANCHER: &str = r#"
#include <stdio.h>
long dispatch(int, long), catch(long, long);
asm(".globl throw; throw: mov sp, x2; mov x29, x3; mov x0, x5; mov x1, #7; br x4");
int main(void) {
    long (*volatile pointer)(int, long) = dispatch;
    unsigned long distance = pointer(2, 0) - (long)main;
    printf("%ld %ld %d %ld\n", pointer(0, 0), pointer(1, 5), distance < 1000, catch(6, 100));
}
"#;

#[test]
fn a_library_has_the_notes_and_landing_pads_that_bti_needs() {
    if !PROTECTING.is_available() || !has_program("llvm-readelf-22") {
        return;
    }
    let folder = Folder::with(&[("a.clif", &(PROTECTING.clif(CATCHER) + BRANCHES)), ("main.c", BRANCHER)]);
    let link = |options: &[&str]| {
        let library = ["-shared", "-nostdlib", "-Wl,-z,now", "a.o", "-o", "liba.so"];
        finish(&mut folder.command(PROTECTING.cc, &[&library, options].concat()));
        folder.quietly(PROTECTING.cc, &["main.c", "./liba.so", "-o", "main"]);
    };
    let compile = |flags: &str, output: &[&str]| {
        let target = format!("aarch64 preserve_frame_pointers {flags}");
        folder.quietly("eyot", &[&["compile", "a.clif", "--target", &target], output].concat());
    };
    for (flags, note) in [("use_bti", "BTI\n"), ("use_bti sign_return_address", "BTI, PAC\n")] {
        for is_assembled in [false, true] {
            if is_assembled {
                compile(flags, &["--emit", "asm", "-o", "a.s"]);
                folder.quietly("llvm-mc-22", &["--triple=aarch64", "--filetype=obj", "a.s", "-o", "a.o"]);
            } else {
                compile(flags, &["-o", "a.o"]);
            }
            link(&[]);
            assert!(folder.quietly("llvm-readelf-22", &["--notes", "liba.so"]).contains(note), "{flags}");
            assert_eq!(PROTECTING.run(&folder), "7 5 1 142\n", "{flags}");
        }
    }
    compile("use_bti engine=stock", &["-o", "a.o"]);
    assert!(!folder.quietly("llvm-readelf-22", &["--notes", "a.o"]).contains("BTI"));
    // This shows that QEMU checks the landing pads.
    compile("", &["-o", "a.o"]);
    link(&["-Wl,-z,force-bti"]);
    let mut unprotected =
        folder.command("qemu-aarch64", &["-cpu", "max", "-L", "/usr/aarch64-linux-gnu", "./main"]);
    assert_eq!(unprotected.output().unwrap().status.signal(), Some(4));
}

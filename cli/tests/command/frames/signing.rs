//! libgcc unwinds through AArch64 functions that sign their return address.

use super::{LEAVER, busy, run};
use crate::machine::{AARCH64, Machine};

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
        let machine = Machine { target, emulator: Some(("qemu-aarch64", "max")), ..AARCH64 };
        assert_eq!(run(machine, &chain(), TRACER, &[]), "faults grows apple outer main ", "{target}");
        assert_eq!(run(machine, &busy(), LEAVER, &[]), "11 22 0.5 0.25\n", "{target}");
    }
}

//! A C++ program from MinGW's GCC, under Wine.

use std::fs;

use eyot::cranelift_codegen::Context;
use eyot::cranelift_module::{DataDescription, Linkage, Module};
use eyot::{ObjectModule, Target};
use eyot_harness::clif::ClifFile;

use super::*;

/// `deep` touches only the far end of its frame, which faults unless the prologue has probed each page. It adds its
/// argument to a thread-local total, and passes that to a DLL and then to a function that may throw.
const FUNCTIONS: &str = "
function u0:0(i32) -> i32 {
    ss0 = explicit_slot 200000
    gv0 = symbol colocated tls u1:0
    gv1 = symbol u1:1
    fn0 = u0:2(i32, i64) -> i32
    fn1 = colocated u0:1(i32, i32, f64, f64, f64, f64, f64, f64, f64, f64) -> i32 tail
block0(v0: i32):
    v1 = stack_addr.i64 ss0
    store v0, v1
    v2 = tls_value.i64 gv0
    v3 = load.i32 v2
    v4 = iadd v3, v0
    store v4, v2
    v5 = call fn0(v4, v1)
    v10 = fcvt_from_sint.f64 v5
    v6 = call fn1(v5, v5, v10, v10, v10, v10, v10, v10, v10, v10)
    v7 = symbol_value.i64 gv1
    v8 = load.i32 v7
    v9 = iadd v6, v8
    return v9
}

function u0:1(i32, i32, f64, f64, f64, f64, f64, f64, f64, f64) -> i32 tail {
    fn0 = u0:3(i32) -> i32
block0(v0: i32, v1: i32, v2: f64, v3: f64, v4: f64, v5: f64, v6: f64, v7: f64, v8: f64, v9: f64):
    v10 = call fn0(v0)
    return v10
}";

const LIBRARY: &str = "
__declspec(dllexport) int library_data = 50000;
__declspec(dllexport) int from_library(int total, int *argument) { return 10 * total + *argument; }";

/// `catching` keeps its values in callee-saved registers, in which `deep` passes the arguments of a `tail` function.
const MAIN: &str = r#"
#include <cstdio>
#include <windows.h>
extern "C" int deep(int);
extern "C" int may_throw(int number) {
    if (number < 0) throw number;
    return number;
}
static volatile double x = 0.5, y = 0.25;
static volatile int a = 11, b = 22, c = 33;
static void catching(void) {
    double kept_x = x, kept_y = y;
    int kept_a = a, kept_b = b, kept_c = c;
    try {
        deep(-1000);
    } catch (int number) {
        printf("caught %d with %g %g %d %d %d\n", number, kept_x, kept_y, kept_a, kept_b, kept_c);
    }
}
static DWORD WINAPI other_thread(void *) { return printf("%d\n", deep(3)); }
int main() {
    printf("%d\n", deep(1));
    printf("%d\n", deep(2));
    WaitForSingleObject(CreateThread(0, 0, other_thread, 0, 0, 0), INFINITE);
    catching();
}"#;

fn object(target: &Target) -> Vec<u8> {
    let file = ClifFile::parse("a.clif", FUNCTIONS).unwrap();
    let functions = &file.for_target(target).unwrap().functions;
    let mut module = ObjectModule::new(target);
    let callee = |function: usize| functions[function].dfg.signatures.values().next().unwrap();
    let declared = [
        ("deep", Linkage::Export, &functions[0].signature),
        ("inner", Linkage::Local, &functions[1].signature),
        ("from_library", Linkage::Import, callee(0)),
        ("may_throw", Linkage::Import, callee(1)),
    ];
    let ids =
        declared.map(|(name, linkage, signature)| module.declare_function(name, linkage, signature).unwrap());
    let total = module.declare_data("total", Linkage::Local, true, true).unwrap();
    module.declare_data("library_data", Linkage::Import, true, false).unwrap();
    let mut description = DataDescription::new();
    description.define(100_u32.to_le_bytes().into());
    module.define_data(total, &description).unwrap();
    for (id, function) in ids.into_iter().zip(functions) {
        module.define_function(id, &mut Context::for_function(function.clone())).unwrap();
    }
    module.finish().unwrap()
}

#[test]
fn a_program_has_a_large_frame_threads_a_dll_and_an_exception() {
    if !GNU_X64.is_available() {
        return;
    }
    let (folder, compiler) =
        (Folder::with(&[("library.c", LIBRARY), ("main.cc", MAIN)]), "x86_64-w64-mingw32-g++");
    folder.quietly(MINGW, &["-shared", "library.c", "-o", "library.dll"]);
    folder.quietly(compiler, &["-O2", "-c", "main.cc"]);
    for flags in ["x86-64-v3", "x86-64-v3 is_pic", ""] {
        fs::write(folder.path("a.o"), object(&format!("x86_64-pc-windows-gnu {flags}").parse().unwrap()))
            .unwrap();
        folder.quietly(
            compiler,
            &["-static-libgcc", "-static-libstdc++", "main.o", "a.o", "library.dll", "-o", "main.exe"],
        );
        assert_eq!(
            under_wine(&folder),
            "51011\n51032\n51033\ncaught -9970 with 0.5 0.25 11 22 33\n",
            "{flags}"
        );
    }
}

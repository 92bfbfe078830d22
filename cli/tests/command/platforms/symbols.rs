//! Each kind of symbol, from an object, from assembly and from `ObjectModule`.

use std::fs;

use eyot::cranelift_module::Module;
use eyot::{Engine, ObjectModule, Target};

use super::*;
use crate::modules::{HOST, fill};

/// Each digit of the result comes from one kind of reference.
const ENTRY: &str = "
function %entry(i32) -> i32 {
    gv0 = symbol %words+4
    gv1 = symbol colocated %near_words+70000
    gv2 = symbol colocated %near_end-8
    gv3 = symbol tls %per_thread+9000
    fn0 = %from_library(i32) -> i32
    fn1 = colocated %rax(i32) -> i32
    sig2 = (i32) -> i32
block0(v0: i32):
    v1 = symbol_value.i64 gv0
    v2 = load.i32 v1
    v3 = symbol_value.i64 gv1
    v4 = load.i32 v3
    v5 = symbol_value.i64 gv2
    v6 = load.i32 v5
    v7 = tls_value.i64 gv3
    v8 = load.i32 v7
    v9 = call fn0(v0)
    v10 = func_addr.i64 fn1
    v11 = call_indirect sig2, v10(v9)
    v12 = iadd v2, v4
    v13 = iadd v6, v8
    v14 = iadd v12, v13
    v15 = iadd v14, v11
    return v15
}

function %rax(i32) -> i32 {
    fn0 = colocated %from_library(i32) -> i32
block0(v0: i32):
    v2 = iconst.i32 1
    br_table v2, block1, [block1, block2]
block1:
    trap user1
block2:
    v3 = call fn0(v0)
    return v3
}";

/// The padding puts `per_thread` past the first 4 KiB of the thread's block.
const MAIN: &str = "
int words[] = {0, 20}, near_words[20000] = {[17500] = 300};
__asm__(\".data\\n.p2align 2\\n.long 4000, 0\\n.globl \" PREFIX \"near_end\\n\" PREFIX \"near_end: .long 0\");
_Thread_local int padding[3000] = {1}, per_thread[3000] = {1};
int entry(int), puts(const char *);
int main(void) {
    per_thread[2250] = 50000;
    puts(entry(1) == 1254321 && padding[0] ? \"yes\" : \"no\");
    return 0;
}";

const LIBRARY: &str = "
#ifdef _WIN32
__declspec(dllexport)
#endif
int from_library(int x) { return x + 600000; }";

#[test]
fn objects_and_assembly_reach_each_kind_of_symbol() {
    for platform in PLATFORMS.into_iter().filter(|platform| platform.is_available()) {
        let folder = Folder::with(&[("a.clif", ENTRY)]);
        let prefix = if platform.is_apple() { "_" } else { "" };
        platform.compile_c(&folder, "main", &format!("#define PREFIX \"{prefix}\"\n{MAIN}"));
        platform.compile_c(&folder, "library", LIBRARY);
        let library = platform.link_library(&folder, &["library.o"]);
        for flags in if platform.is_apple() { &[""][..] } else { &["", "is_pic"] } {
            let target = format!("{} {flags}", platform.target);
            let compile = |more: &[&str]| {
                folder.quietly("eyot", &[&["compile", "a.clif", "--target", &target], more].concat())
            };
            compile(&["-o", "native.o"]);
            compile(&["--emit", "asm", "-o", "a.s"]);
            folder.quietly("clang-22", &[platform.clang[0], "-c", "a.s", "-o", "assembled.o"]);
            let mut objects = vec!["native.o", "assembled.o"];
            // Cranelift has no thread-local data on Windows on Arm.
            if platform != MSVC_ARM {
                compile(&["--engine", "stock", "-o", "stock.o"]);
                objects.push("stock.o");
            }
            for object in objects {
                assert_eq!(
                    platform.link_and_run(&folder, &["main.o", object, library]),
                    "yes\n",
                    "{target} {object}"
                );
            }
        }
    }
}

#[test]
fn a_module_links_with_c() {
    let main = format!(
        "{HOST} int puts(const char *); int main(void) {{ return puts(twice_over() ? \"yes\" : \"no\"), 0; }}"
    );
    for platform in PLATFORMS.into_iter().filter(|platform| platform.is_available()) {
        let folder = Folder::with(&[]);
        platform.compile_c(&folder, "main", &main);
        for flags in ["", "is_pic"] {
            let target: Target = format!("{} {flags}", platform.target).parse().unwrap();
            let mut module = ObjectModule::new(&target);
            assert_eq!(
                (target.engine(), module.isa().flags().is_pic()),
                (Engine::Native, platform.is_apple() || !flags.is_empty())
            );
            fill(&mut module).unwrap();
            fs::write(folder.path("a.o"), module.finish().unwrap()).unwrap();
            assert_eq!(
                platform.link_and_run(&folder, &["main.o", "a.o"]),
                "yes\n",
                "{} {flags}",
                platform.target
            );
        }
    }
}

#[test]
fn listings_of_every_operation_assemble() {
    if !has_program("clang-22") {
        return;
    }
    let operations =
        fs::read_to_string(eyot_harness::testing::in_repository("benches/data/ops64.clif")).unwrap();
    for platform in [APPLE_ARM, APPLE_X64, MSVC_X64, MSVC_ARM] {
        let folder = Folder::with(&[("a.clif", &operations.replace(" system_v", ""))]);
        let target = format!("{} enable_verifier=false", platform.target);
        folder.quietly("eyot", &["compile", "a.clif", "--target", &target, "--emit", "asm", "-o", "a.s"]);
        folder.quietly("clang-22", &[platform.clang[0], "-c", "a.s"]);
    }
}

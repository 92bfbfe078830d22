//! A personality routine and its table, with which the system's unwinder runs a function's handler.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![expect(unsafe_code, reason = "calls compiled code")]

use std::fs;
use std::sync::atomic::{AtomicI32, Ordering};

use eyot::cranelift_codegen::gimli::leb128;
use eyot::cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module};
use eyot::{CompiledFunction, Handler, ObjectModule};
use eyot_harness::clif::Choice;
use eyot_harness::testing::has_program;

use crate::modules::{define, jit_modules, parse};
use crate::platforms::{GNU_X64, under_wine};
use crate::{Folder, NATIVE, machine};

/// If `work` unwinds, `guarded` gives its argument to `clean_up`, and lets the unwinding go on. CLIF has no
/// `try_call` of a function with Windows's convention, so the call goes through a second function.
const GUARDED: &str = "
function u0:0(i32) {
    sig0 = (i32) system_v
    fn0 = colocated u0:5 sig0
    fn1 = u0:2(i32)
    fn2 = u0:3(iptr)
block0(v0: i32):
    try_call fn0(v0), sig0, block1, [default: block2(exn0)]
block1:
    return
block2(v1: iptr):
    call fn1(v0)
    call fn2(v1)
    trap user1
}
function u0:5(i32) system_v {
    fn0 = u0:1(i32)
block0(v0: i32):
    call fn0(v0)
    return
}";

const PERSONALITY: &str = "__gcc_personality_v0";

/// Defines `guarded`, and declares its routine and its table.
fn define_guarded(module: &mut dyn Module, personality: &str) -> (FuncId, FuncId, DataId) {
    let functions = parse(GUARDED, module);
    let signature = &functions[0].signature;
    let guarded = module.declare_function("guarded", Linkage::Export, signature).unwrap();
    let [.., routine] = ["work", "clean_up", "_Unwind_Resume", personality]
        .map(|name| module.declare_function(name, Linkage::Import, signature).unwrap());
    let relay = module.declare_anonymous_function(&functions[1].signature).unwrap();
    define(module, guarded, &functions[0]).unwrap();
    define(module, relay, &functions[1]).unwrap();
    (guarded, routine, module.declare_anonymous_data(false, false).unwrap())
}

/// A table in GCC's format, which has a cleanup for each call with a handler.
fn table(code: &CompiledFunction) -> DataDescription {
    const OMITTED: u8 = 0xff;
    const ULEB128: u8 = 1;
    let mut sites = Vec::new();
    for site in code.call_sites() {
        let pad = if let [Handler::Default { offset }] = site.handlers[..] { offset } else { 0 };
        // The routine looks up the byte before the return address.
        for number in [site.return_address - 1, 1, pad, 0] {
            leb128::write::unsigned(&mut sites, number.into()).unwrap();
        }
    }
    let mut description = DataDescription::new();
    description.define([&[OMITTED, OMITTED, ULEB128, sites.len() as u8], &sites[..]].concat().into());
    description
}

fn object(target: &str, personality: &str, has_sections: bool) -> Vec<u8> {
    let mut module = ObjectModule::new(&Choice::of(target).resolve().unwrap().target);
    module.per_function_section(has_sections).per_data_object_section(has_sections);
    let (guarded, routine, data) = define_guarded(&mut module, personality);
    module.define_data(data, &table(module.compiled_function(guarded).unwrap())).unwrap();
    module.set_personality(guarded, routine, Some(data)).unwrap();
    module.finish().unwrap()
}

const EXITING: &str = r#"
#include <pthread.h>
#include <stdio.h>
void guarded(int);
void work(int number) { if (number) pthread_exit(0); }
void clean_up(int number) { printf("cleaned %d\n", number); }
static void leave(int *number) { printf("left %d\n", *number); }
static void *run(void *unused) {
    int number __attribute__((cleanup(leave))) = 7;
    guarded(0);
    guarded(42);
    return 0;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, run, 0);
    return pthread_join(thread, 0);
}"#;

#[test]
fn a_thread_that_exits_runs_the_handler() {
    let folder = Folder::with(&[("main.c", EXITING)]);
    let stock =
        [machine::X86_64_BASELINE, machine::Machine { target: "riscv64 engine=stock", ..machine::RISCV64 }]
            .into_iter()
            .filter(|own| own.is_available());
    for machine in machine::available().chain(stock) {
        for has_sections in [false, true] {
            fs::write(
                folder.path("a.o"),
                object(&format!("{} is_pic", machine.target), PERSONALITY, has_sections),
            )
            .unwrap();
            folder.quietly(machine.cc, &["-shared", "-Wl,-z,text,--gc-sections", "a.o", "-o", "liba.so"]);
            folder.quietly(machine.cc, &["-fexceptions", "-pthread", "main.c", "./liba.so", "-o", "main"]);
            assert_eq!(machine.run(&folder), "cleaned 42\nleft 7\n", "{}", machine.target);
        }
    }
}

const THROWING: &str = r#"
#include <cstdio>
extern "C" void guarded(int);
extern "C" void work(int number) { if (number) throw number; }
extern "C" void clean_up(int number) { printf("cleaned %d\n", number); }
int main() {
    try { guarded(0); guarded(42); } catch (int number) { printf("caught %d\n", number); }
}"#;

#[test]
fn an_exception_on_windows_runs_the_handler() {
    if !GNU_X64.is_available() {
        return;
    }
    let folder = Folder::with(&[("main.cc", THROWING)]);
    for has_sections in [false, true] {
        fs::write(folder.path("a.o"), object(GNU_X64.target, "__gxx_personality_seh0", has_sections))
            .unwrap();
        let arguments = ["-static", "-Wl,--gc-sections", "main.cc", "a.o", "-o", "main.exe"];
        folder.quietly("x86_64-w64-mingw32-g++", &arguments);
        assert_eq!(under_wine(&folder), "cleaned 42\ncaught 42\n");
    }
}

#[test]
fn llvm_finds_the_routine_in_mach_o_and_coff() {
    if !["ld64.lld-22", "llvm-objdump-22", "llvm-readobj-22"].into_iter().all(has_program) {
        return;
    }
    let folder = Folder::with(&[]);
    for (target, machine) in [("x86_64-apple-darwin x86-64-v3", "x86_64"), ("aarch64-apple-darwin", "arm64")]
    {
        fs::write(folder.path("a.o"), object(target, PERSONALITY, false)).unwrap();
        let options = "-dylib -platform_version macos 11.0 11.0 -undefined dynamic_lookup a.o -o out -arch";
        folder.quietly("ld64.lld-22", &options.split(' ').chain([machine]).collect::<Vec<_>>());
        let dump =
            folder.quietly("llvm-objdump-22", &["--macho", "--dwarf=frames", "--bind", "--syms", "out"]);
        let address = |label: &str, column: fn(&str) -> Option<&str>| {
            let number = dump.lines().find(|line| line.contains(label)).and_then(column).expect(&dump);
            u64::from_str_radix(number.trim_start_matches("0x"), 16).expect(&dump)
        };
        let last: fn(&str) -> Option<&str> = |line| line.split(' ').next_back();
        assert_eq!(address("LSDA Address", last), address(".Ldata0", |line| line.split(' ').next()));
        let bound = format!("flat-namespace   _{PERSONALITY}");
        assert_eq!(
            address("Personality Address", last),
            address(&bound, |line| line.split_whitespace().nth(2))
        );
    }
    for target in ["x86_64-pc-windows-msvc x86-64-v3", "aarch64-pc-windows-msvc"] {
        fs::write(folder.path("a.o"), object(target, "own_handler", false)).unwrap();
        let dump = folder.quietly("llvm-readobj-22", &["--unwind", "a.o"]);
        assert_eq!(dump.matches(": own_handler").count(), 1, "{dump}");
    }
}

#[test]
fn a_panic_runs_the_handler_of_jit_code() {
    static CLEANED: AtomicI32 = AtomicI32::new(0);
    extern "C-unwind" fn work(number: i32) {
        std::panic::resume_unwind(Box::new(number));
    }
    extern "C" fn clean_up(number: i32) {
        CLEANED.store(number, Ordering::Relaxed);
    }
    for (number, mut module) in (1..).zip(jit_modules()) {
        let (guarded, routine, data) = define_guarded(&mut module, PERSONALITY);
        module.define_data(data, &table(module.compiled_function(guarded).unwrap())).unwrap();
        module.set_personality(guarded, routine, Some(data)).unwrap();
        module.symbols([("work", work as *const u8), ("clean_up", clean_up as *const u8)]);
        module.finalize_definitions().unwrap();
        let code = module.get_finalized_function(guarded).unwrap();
        // SAFETY: the function has this signature.
        let guarded = unsafe { std::mem::transmute::<*const u8, extern "C-unwind" fn(i32)>(code) };
        assert_eq!(std::panic::catch_unwind(|| guarded(number)).unwrap_err().downcast_ref(), Some(&number));
        assert_eq!(CLEANED.load(Ordering::Relaxed), number);
    }
}

#[test]
fn a_personality_needs_an_unwind_entry_and_a_defined_table() {
    let refusal = |flags: &str, linkage| {
        let mut module = ObjectModule::new(&format!("{NATIVE} {flags}").parse().unwrap());
        let (guarded, routine, _) = define_guarded(&mut module, PERSONALITY);
        let data = module.declare_data("table", linkage, false, false).unwrap();
        let attached = module.set_personality(guarded, routine, Some(data));
        attached.err().or_else(|| module.finish().err()).unwrap().to_string()
    };
    assert!(refusal("unwind_info=false", Linkage::Local).contains("in %guarded: it has no unwind entry"));
    assert!(
        refusal("", Linkage::Import).contains("in %guarded: a language-specific table cannot be imported")
    );
    assert!(
        refusal("", Linkage::Local)
            .contains("in %guarded: %table is not an import, and has not been defined")
    );
}

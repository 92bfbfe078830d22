//! Calls between native code, C and Cranelift's own code, with generated signatures.
//!
//! A caller reads its arguments from `given`, and a callee writes them to `seen`; results go the same way. Both also
//! copy more values than there are registers, the caller across its call. C then compares the two buffers.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fmt::Write;

use eyot_harness::testing::has_program;

use crate::Folder;
use crate::machine::{
    AARCH64, AARCH64_FP16, ARMV7, ARMV7_FP16, Machine, POWER8, POWER9, SPARC64, STOCK, X86_64,
};

const SIGNATURES: usize = 40;
const SLOT_BYTES: usize = 64;
const STRUCTS: [&str; 2] = ["sarg(40)", "sarg(400)"];
const COMMON: [&str; 8] = ["i8", "i16", "i32", "i64", "f32", "f64", "i32x4", "f64x2"];

/// How many values of each type fill the registers.
const BALLAST_COUNT: usize = 16;

/// Each value's type and offset in the buffers.
type Values = Vec<(&'static str, usize)>;

struct Signature {
    convention: &'static str,
    parameters: Values,
    results: Values,
    /// The ballast of the caller and of the callee.
    ballast: [Values; 2],
}

fn bytes(ty: &str) -> usize {
    match ty.strip_prefix("sarg(") {
        Some(size) => size.trim_end_matches(')').parse().unwrap(),
        None => ty[1..].split('x').map(|number| number.parse::<usize>().unwrap()).product::<usize>() / 8,
    }
}

fn signatures(convention: &'static str, extra: &[&'static str], most_results: usize) -> Vec<Signature> {
    signatures_of(convention, &[&COMMON, extra].concat(), most_results)
}

fn signatures_of(convention: &'static str, types: &[&'static str], most_results: usize) -> Vec<Signature> {
    let mut random = fastrand::Rng::with_seed(1);
    let filling = ["i64", if types.contains(&"i32x4") { "i32x4" } else { "f64" }];
    let signature = |index| {
        let mut end = 0;
        let mut place = |ty| {
            let offset = end;
            end += bytes(ty).next_multiple_of(SLOT_BYTES);
            (ty, offset)
        };
        let parameters =
            (0..index * 30 / SIGNATURES).map(|_| place(*random.choice(types).unwrap())).collect();
        let returned: Vec<_> = types.iter().filter(|ty| !STRUCTS.contains(ty) && bytes(ty) <= 32).collect();
        let count = random.usize(..=most_results);
        let results = (0..count).map(|_| place(**random.choice(&returned).unwrap())).collect();
        let ballast = [(); 2].map(|()| filling.repeat(BALLAST_COUNT).into_iter().map(&mut place).collect());
        Signature { convention, parameters, results, ballast }
    };
    (0..SIGNATURES).map(signature).collect()
}

impl Signature {
    fn clif(&self) -> String {
        let list = |values: &Values| {
            let name = |&(ty, _): &(&str, _)| {
                if STRUCTS.contains(&ty) { format!("i64 {ty}") } else { ty.to_owned() }
            };
            values.iter().map(name).collect::<Vec<_>>().join(", ")
        };
        let arrow = if self.results.is_empty() { "" } else { "->" };
        format!("({}) {arrow} {} {}", list(&self.parameters), list(&self.results), self.convention)
    }

    fn c(&self, index: usize) -> String {
        let parameters: Vec<_> =
            self.parameters.iter().map(|&(ty, at)| format!("{} v{at}", c_type(ty))).collect();
        let result = self.results.first().map_or("void".to_owned(), |&(ty, _)| c_type(ty));
        let abi = if self.convention == "system_v" { "" } else { "ms_abi" };
        format!("__attribute__(({abi})) {result} callee{index}({})", parameters.join(", "))
    }
}

/// A value is named for its offset. `v1` and `v2` are the buffers.
fn names(values: &Values) -> String {
    values.iter().map(|(_, at)| format!("v{}", at + 8)).collect::<Vec<_>>().join(", ")
}

fn loads(values: &Values) -> String {
    let load = |&(ty, at): &(&str, usize)| match STRUCTS.contains(&ty) {
        true => format!("v{0} = iconst.i64 {at}\nv{1} = iadd v1, v{0}\n", at + 9, at + 8),
        false => format!("v{} = load.{ty} aligned v1+{at}\n", at + 8),
    };
    values.iter().map(load).collect()
}

fn stores(values: &Values) -> String {
    let word = |at: usize, offset: usize| {
        format!("v{0} = load.i64 v{1}+{offset}\nstore v{0}, v2+{2}\n", at + offset + 9, at + 8, at + offset)
    };
    let store = |&(ty, at): &(&str, usize)| match STRUCTS.contains(&ty) {
        true => (0..bytes(ty)).step_by(8).map(|offset| word(at, offset)).collect(),
        false => format!("store aligned v{}, v2+{at}\n", at + 8),
    };
    values.iter().map(store).collect()
}

const GLOBALS: &str = "gv0 = symbol %given\ngv1 = symbol %seen\n";
const BUFFERS: &str = "v1 = symbol_value.iptr gv0\nv2 = symbol_value.iptr gv1\n";

fn clif_caller(index: usize, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [ballast, _], .. } = signature;
    let assigned = if results.is_empty() { String::new() } else { names(results) + " = " };
    let call = format!("{assigned}call fn0({})\n", names(parameters));
    let body = loads(ballast) + &loads(parameters) + &call + &stores(results) + &stores(ballast);
    let callee = format!("fn0 = %callee{index}{}\n", signature.clif());
    format!("function %caller{index}() system_v {{\n{GLOBALS}{callee}block0:\n{BUFFERS}{body}return\n}}\n")
}

fn block_header(parameters: &Values) -> String {
    let typed = |&(ty, at): &(&str, usize)| {
        format!("v{}: {}", at + 8, if STRUCTS.contains(&ty) { "i64" } else { ty })
    };
    format!("block0({}):\n", parameters.iter().map(typed).collect::<Vec<_>>().join(", "))
}

fn clif_callee(name: &str, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [_, ballast], .. } = signature;
    let body = loads(ballast) + &stores(parameters) + &stores(ballast) + &loads(results);
    let (header, results) = (block_header(parameters), names(results));
    format!("function %{name}{} {{\n{GLOBALS}{header}{BUFFERS}{body}return {results}\n}}\n", signature.clif())
}

fn c_type(ty: &str) -> String {
    ty.replace(['(', ')'], "")
}

fn c_prelude() -> String {
    let mut text = "typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
        typedef float f32; typedef double f64;
        #if defined __powerpc__ || defined __sparc__
        typedef short f16;
        #else
        typedef _Float16 f16;
        #endif
        #if defined __x86_64__ || defined __powerpc__
        typedef __int128 i128; typedef __float128 f128;
        #elif defined __aarch64__ || defined __sparc__
        typedef __int128 i128; typedef long double f128;
        #endif
        typedef struct { long words[5]; } sarg40; typedef struct { long words[50]; } sarg400;
        extern unsigned char given[], seen[];\n"
        .to_owned();
    for ty in ["i32x4", "f64x2", "f32x2", "f16x4", "i8x8", "f16x8", "f32x8", "i8x32", "f32x16"] {
        let lane = ty.split('x').next().unwrap();
        writeln!(text, "typedef {lane} {ty} __attribute__((vector_size({})));", bytes(ty)).unwrap();
    }
    text
}

fn c_loads(values: &Values) -> String {
    values.iter().map(|&(ty, at)| format!("{0} v{at} = *({0} *)(given + {at});\n", c_type(ty))).collect()
}

fn c_stores(values: &Values) -> String {
    values.iter().map(|&(ty, at)| format!("*({} *)(seen + {at}) = v{at};\n", c_type(ty))).collect()
}

fn c_caller(index: usize, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [ballast, _], .. } = signature;
    let assigned = results.first().map_or(String::new(), |&(ty, at)| format!("{ty} v{at} = "));
    let arguments: Vec<_> = parameters.iter().map(|(_, at)| format!("v{at}")).collect();
    let call = format!("{assigned}callee{index}({});\n", arguments.join(", "));
    let body = c_loads(ballast) + &c_loads(parameters) + &call + &c_stores(results) + &c_stores(ballast);
    format!("{};\nvoid caller{index}(void) {{\n{body}}}\n", signature.c(index))
}

fn c_callee(index: usize, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [_, ballast], .. } = signature;
    let body = c_loads(ballast) + &c_stores(parameters) + &c_stores(ballast) + &c_loads(results);
    let result = results.first().map_or(String::new(), |(_, at)| format!("v{at}"));
    format!("{} {{\n{body}return {result};\n}}\n", signature.c(index))
}

fn c_main(signatures: &[Signature]) -> String {
    let mut text = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>
        _Alignas(64) unsigned char given[32768], seen[32768];
        static void run(void (*caller)(void)) {
            for (size_t i = 0; i < sizeof given; i++) seen[i] = ~(given[i] = rand());
            caller();
        }
        static void check(const char *what, int at, int bytes) {
            if (memcmp(given + at, seen + at, bytes)) printf(\"%s: the value at %d differs\\n\", what, at);
        }
        int main(void) {\n"
        .to_owned();
    for (index, signature) in signatures.iter().enumerate() {
        writeln!(text, "void caller{index}(void); run(caller{index});").unwrap();
        writeln!(text, "const char *name{index} = \"{}\";", signature.clif()).unwrap();
        let values = [&signature.parameters, &signature.results].into_iter().chain(&signature.ballast);
        for &(ty, at) in values.flatten() {
            writeln!(text, "check(name{index}, {at}, {});", bytes(ty)).unwrap();
        }
    }
    text + "puts(\"done\");\n}\n"
}

fn each(signatures: &[Signature], write: impl Fn(usize, &Signature) -> String) -> String {
    signatures.iter().enumerate().map(|(index, signature)| write(index, signature)).collect()
}

fn folder_with_both_sides(machine: Machine, signatures: &[Signature]) -> Folder {
    let folder = Folder::with(&[
        ("main.c", &c_main(signatures)),
        ("callers.clif", &machine.clif(&each(signatures, clif_caller))),
        (
            "callees.clif",
            &machine.clif(&each(signatures, |index, signature| {
                clif_callee(&format!("callee{index}"), signature)
            })),
        ),
    ]);
    folder.quietly(machine.cc, &["-c", "main.c"]);
    folder
}

/// Compiles `NAME.clif` to `ENGINE-NAME.o`.
fn compile(machine: Machine, folder: &Folder, name: &str, engine: &str) {
    let (source, object) = (format!("{name}.clif"), format!("{engine}-{name}.o"));
    let mut arguments =
        vec!["compile", &source, "--target", machine.target, "--engine", engine, "-o", &object];
    for flag in ["is_pic", "regalloc_checker", "preserve_frame_pointers", "enable_llvm_abi_extensions"] {
        arguments.extend(["--set", flag]);
    }
    arguments.extend(["--set", "enable_multi_ret_implicit_sret", "--set", "opt_level=none"]);
    folder.quietly("eyot", &arguments);
}

fn link_and_run(machine: Machine, folder: &Folder, objects: &[&str]) {
    folder.quietly(machine.cc, &[&["main.o", "-o", "main"], objects].concat());
    assert_eq!(machine.run(folder), "done\n", "{objects:?}");
}

fn agrees_with_c(machine: Machine, compiler: &str, signatures: &[Signature]) {
    if !machine.is_available() || !has_program(compiler) {
        return;
    }
    let folder = folder_with_both_sides(machine, signatures);
    for (name, source) in [("callers", each(signatures, c_caller)), ("callees", each(signatures, c_callee))] {
        let file = format!("{name}.c");
        std::fs::write(folder.path(&file), c_prelude() + &source).unwrap();
        let triple = format!("--target={}", machine.triple);
        let mut options = vec![&triple, "-O1", machine.cpu_flag, "-fPIC", "-Wno-psabi", "-c", &file];
        options.extend((machine.triple == POWER8.triple).then_some("-mfloat128"));
        folder.quietly(compiler, &options[usize::from(compiler == machine.cc)..]);
        compile(machine, &folder, name, "native");
    }
    link_and_run(machine, &folder, &["callers.o", "native-callees.o"]);
    link_and_run(machine, &folder, &["native-callers.o", "callees.o"]);
}

fn agrees_with_cranelift(signatures: &[Signature]) {
    STOCK.into_iter().for_each(|machine| agrees_with_cranelift_on(machine, signatures));
}

fn agrees_with_cranelift_on(machine: Machine, signatures: &[Signature]) {
    if !machine.is_available() {
        return;
    }
    let folder = folder_with_both_sides(machine, signatures);
    for engine in ["native", "stock"] {
        compile(machine, &folder, "callers", engine);
        compile(machine, &folder, "callees", engine);
    }
    link_and_run(machine, &folder, &["stock-callers.o", "native-callees.o"]);
    link_and_run(machine, &folder, &["native-callers.o", "stock-callees.o"]);
}

const SYSTEM_V: [&str; 10] =
    ["i128", "f16", "f128", "f32x2", "f16x8", "f32x8", "i8x32", "f32x16", STRUCTS[0], STRUCTS[1]];

#[test]
fn system_v_agrees_with_clang() {
    agrees_with_c(X86_64, "clang-22", &signatures("system_v", &SYSTEM_V, 1));
}

#[test]
fn system_v_agrees_with_the_system_c_compiler() {
    agrees_with_c(X86_64, "cc", &signatures("system_v", &SYSTEM_V, 1));
}

#[test]
fn aapcs64_agrees_with_clang() {
    let types = ["i128", "f16", "f128", "f32x2", "f16x4", "i8x8", "f16x8", "f32x8", "f32x16"];
    for machine in [AARCH64, AARCH64_FP16] {
        agrees_with_c(machine, "clang-22", &signatures("system_v", &types, 1));
    }
}

/// Many narrow floats leave many gaps to fill.
#[test]
fn aapcs_vfp_agrees_with_clang() {
    let types = ["f16", "f32", "f32", "f32x2", "f16x4", "i8x8", "f16x8"];
    for machine in [ARMV7, ARMV7_FP16] {
        agrees_with_c(machine, "clang-22", &signatures("system_v", &types, 1));
    }
}

#[test]
fn elfv2_agrees_with_gcc_and_clang() {
    let types = ["i128", "f128", "f32", "f64", "i32x4", "f16x8"];
    for (machine, compiler) in [(POWER8, POWER8.cc), (POWER9, POWER9.cc), (POWER9, "clang-22")] {
        agrees_with_c(machine, compiler, &signatures("system_v", &types, 1));
    }
}

/// The ABI has no vectors, and the two compilers differ on them.
#[test]
fn sparc_v9_agrees_with_gcc_and_clang() {
    let types = ["i8", "i16", "i32", "i64", "i128", "f16", "f32", "f32", "f64", "f128"];
    for compiler in [SPARC64.cc, "clang-22"] {
        agrees_with_c(SPARC64, compiler, &signatures_of("system_v", &types, 1));
    }
}

/// C reads each as a `long`, since these ABIs let it rely on all 64 bits, in a register or on the stack.
#[test]
fn extended_values_fill_their_slots() {
    let types = ["i8 sext", "i8 uext", "i16 sext", "i16 uext", "i32 sext", "i32 uext"].repeat(2).join(", ");
    let clif = format!(
        "function %pass(i64) -> i32 sext {{
            fn0 = %show({types})
        block0(v0: i64):
            v1 = ireduce.i8 v0
            v2 = ireduce.i16 v0
            v3 = ireduce.i32 v0
            call fn0(v1, v1, v2, v2, v3, v3, v1, v1, v2, v2, v3, v3)
            return v3
        }}"
    );
    let list = |prefix: &str| (0..12).map(|n| format!("{prefix}x{n}")).collect::<Vec<_>>().join(", ");
    let (parameters, arguments, format) = (list("long "), list(""), "%ld ".repeat(12));
    let c = format!(
        "#include <stdio.h>
        long pass(long);
        void show({parameters}) {{ printf(\"{format}\", {arguments}); }}
        int main(void) {{ printf(\"%ld\", pass(0x5fffffffe)); }}"
    );
    for machine in [POWER8, SPARC64].into_iter().filter(|machine| machine.is_available()) {
        let folder = Folder::with(&[("a.clif", &clif), ("main.c", &c)]);
        compile(machine, &folder, "a", "native");
        folder.quietly(machine.cc, &["main.c", "native-a.o", "-o", "main"]);
        assert_eq!(machine.run(&folder), "-2 254 -2 65534 -2 4294967294 ".repeat(2) + "-2");
    }
}

#[test]
fn windows_fastcall_agrees_with_clang() {
    agrees_with_c(X86_64, "clang-22", &signatures("windows_fastcall", &["f32x8"], 1));
}

#[test]
fn system_v_agrees_with_cranelift() {
    agrees_with_cranelift_on(X86_64, &signatures("system_v", &["f16", "f128", STRUCTS[0]], 12));
    agrees_with_cranelift_on(AARCH64, &signatures("system_v", &["f16", "f128"], 12));
}

#[test]
fn fast_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("fast", &["i128", "f16", "f128"], 12));
}

#[test]
fn tail_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("tail", &["i128", "f16", "f128"], 30));
}

#[test]
fn windows_fastcall_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("windows_fastcall", &["i128", "f16", "f128"], 6));
}

#[test]
fn preserve_all_agrees_with_cranelift() {
    agrees_with_cranelift(&signatures("preserve_all", &["i128", "f16", "f128"], 0));
}

#[test]
fn tail_calls_grow_and_shrink_the_arguments_between_engines() {
    STOCK.into_iter().for_each(tail_calls_between_engines);
}

/// The function in the middle takes the arguments of the callee and some more, or only a few of them.
fn tail_calls_between_engines(machine: Machine) {
    if !machine.is_available() {
        return;
    }
    let mut outer = signatures("tail", &["i128"], 20);
    let (mut middles, mut callees) = (String::new(), String::new());
    for (index, (outer, mut inner)) in outer.iter_mut().zip(signatures("tail", &["i128"], 20)).enumerate() {
        let shorter = if index % 2 == 0 { &mut *outer } else { &mut inner };
        let dropped = shorter.parameters.split_off(shorter.parameters.len() / 4);
        let fix = if index % 2 == 0 { loads(&dropped) } else { stores(&dropped) };
        let (header, arguments) = (block_header(&outer.parameters), names(&inner.parameters));
        let declared = format!("{GLOBALS}fn0 = %inner{index}{}\n", inner.clif());
        let body = format!("{declared}{header}{BUFFERS}{fix}return_call fn0({arguments})\n");
        middles += &format!("function %callee{index}{} {{\n{body}}}\n", outer.clif());
        callees += &clif_callee(&format!("inner{index}"), &inner);
    }
    let folder = Folder::with(&[
        ("main.c", &c_main(&signatures("tail", &["i128"], 20))),
        ("ends.clif", &machine.clif(&(each(&outer, clif_caller) + &callees))),
        ("middles.clif", &machine.clif(&middles)),
    ]);
    folder.quietly(machine.cc, &["-c", "main.c"]);
    for engine in ["native", "stock"] {
        compile(machine, &folder, "ends", engine);
        compile(machine, &folder, "middles", engine);
    }
    link_and_run(machine, &folder, &["stock-ends.o", "native-middles.o"]);
    link_and_run(machine, &folder, &["native-ends.o", "stock-middles.o"]);
}

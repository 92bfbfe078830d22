//! Wasm from `eyot compile`: in Node, and linked with C by `wasm-ld`.

use std::fmt::Write;
use std::fs;

use eyot::cranelift_codegen::ir::{AbiParam, Function};
use eyot_harness::clif::{ClifFile, Expectation, function_text};
use eyot_harness::filetest::find_files;
use eyot_harness::testing::{has_program, in_repository};

use crate::Folder;

/// The bytes reserved for each argument and result, enough for the widest vector in the files.
const SLOT: usize = 64;

/// Makes the calls in `calls.txt`. Each line has a function's name, the initial memory and the expected memory.
const CHECKER: &str = "
const fs = require('fs');
const { exports: wasm } = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync('out.wasm')));
wasm.memory.grow(1);
let passed = 0;
for (const call of fs.readFileSync('calls.txt', 'utf8').trim().split('\\n')) {
    const [name, before, after] = call.split(' ');
    const memory = Buffer.from(wasm.memory.buffer, wasm.__heap_base.value, before.length / 2);
    memory.write(before, 'hex');
    wasm[name](memory.byteOffset);
    if (memory.toString('hex') === after) passed++; else console.error(call, memory.toString('hex'));
}
console.log(passed);";

/// JavaScript cannot pass a vector, so this calls `function` on values in memory.
fn through_memory(function: &Function) -> String {
    let (name, signature) = (&function.name, &function.signature);
    let values = |first: usize, list: &[AbiParam]| (first..first + list.len()).map(|index| index + 1);
    let listed = |first, list| values(first, list).map(|n| format!("v{n}")).collect::<Vec<_>>().join(", ");
    let mut text = format!("function {name}_at(i32) {{\nfn0 = {name}{signature}\nblock0(v0: i32):\n");
    for (n, param) in values(0, &signature.params).zip(&signature.params) {
        writeln!(text, "v{n} = load.{} v0+{}", param.value_type, SLOT * (n - 1)).unwrap();
    }
    let count = signature.params.len();
    writeln!(text, "{} = call fn0({})", listed(count, &signature.returns), listed(0, &signature.params))
        .unwrap();
    for n in values(count, &signature.returns) {
        writeln!(text, "store v{n}, v0+{}", SLOT * (n - 1)).unwrap();
    }
    text + "return\n}\n"
}

fn in_slots(values: &[Vec<u8>]) -> String {
    let bytes = values.iter().flat_map(|value| (0..SLOT).map(|index| value.get(index).unwrap_or(&0)));
    bytes.map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn the_conformance_values_hold_in_node() {
    if !has_program("node") {
        return;
    }
    for path in find_files(&[in_repository("filetests/conformance")]).unwrap() {
        let (file, mut text, mut calls) = (ClifFile::read(&path).unwrap(), String::new(), String::new());
        for (index, function) in file.functions.iter().enumerate() {
            text += &(function_text(function) + &through_memory(function));
            for (_, line) in file.run_lines(index) {
                let line = line.unwrap();
                let Expectation::Equal(results) = &line.expectation else { panic!("{line:?}") };
                let (before, after) = (in_slots(&line.arguments), in_slots(results));
                let (name, zeros) = (&function.name.to_string()[1..], "0".repeat(after.len()));
                writeln!(calls, "{name}_at {before}{zeros} {before}{after}").unwrap();
            }
        }
        let folder = Folder::with(&[("in.clif", &text), ("calls.txt", &calls), ("check.js", CHECKER)]);
        for level in ["opt_level=none", "opt_level=speed"] {
            folder.quietly(
                "eyot",
                &["compile", "in.clif", "--target", "wasm32", "--set", level, "-o", "out.wasm"],
            );
            let passed = folder.quietly("node", &["check.js"]);
            assert_eq!(passed.trim(), calls.lines().count().to_string(), "{}", path.display());
        }
    }
}

const EMBEDDED: &str = "
function %total(i32) -> i32 {
    gv0 = symbol %term+4
    fn0 = %from_host(i32) -> i32
block0(v0: i32):
    v1 = func_addr.i32 fn0
    v2 = call_indirect sig0, v1(v0)
    v3 = symbol_value.i32 gv0
    v4 = load.i32 v3
    v5 = iadd v2, v4
    trapz v5, user7
    return v5
}

function %descend(i32) {
    ss0 = explicit_slot 4000
    fn0 = %descend(i32)
block0(v0: i32):
    v1 = stack_addr.i32 ss0
    store v0, v1
    call fn0(v1)
    return
}";

const EMBEDDER: &str = "
const compiled = new WebAssembly.Module(require('fs').readFileSync('out.wasm'));
const memory = new WebAssembly.Memory({ initial: 20, maximum: 20, shared: true });
const { exports: wasm } = new WebAssembly.Instance(compiled, { env: { from_host: x => 2 * x, term: 0x100800, memory } });
new Int32Array(wasm.memory.buffer)[0x100804 / 4] = 2;
console.log(wasm.total(20), wasm.memory === memory);
for (const call of [() => wasm.total(-1), () => wasm.descend(0)]) {
    try { call() } catch (error) { console.log(wasm.eyot_trap_code.value, error.stack.match(/total|descend/)[0]) }
}";

#[test]
fn a_module_imports_what_it_lacks_and_says_why_it_trapped() {
    if !has_program("node") {
        return;
    }
    let folder = Folder::with(&[("in.clif", EMBEDDED), ("embed.js", EMBEDDER)]);
    for (target, is_shared) in [("wasm32", false), ("wasm32 is_pic", false), ("wasm32 has_atomics", true)] {
        folder.quietly("eyot", &["compile", "in.clif", "--target", target, "-o", "out.wasm"]);
        assert_eq!(folder.quietly("node", &["embed.js"]), format!("42 {is_shared}\n7 total\n251 descend\n"));
    }
    let text = folder.quietly("eyot", &["compile", "in.clif", "--target", "wasm32"]);
    assert!(text.starts_with("(module") && text.contains("call $descend"), "{text}");
}

const LIBRARY: &str = "
function %gather(i8 sext, i16 uext, f32x2, i128, i32 sarg(12)) -> i128 {
    gv0 = symbol %term
    gv1 = symbol tls %local_term
    fn0 = %spoil(i32 sarg(12), i8 sext) -> f128
    fn1 = %twice(i32) -> i32
    fn2 = %apply(i32, i32) -> i32
block0(v0: i8, v1: i16, v2: f32x2, v3: i128, v4: i32):
    v5 = iadd v0, v0
    v6 = call fn0(v4, v5)
    v7 = fcvt_to_sint.i32 v6
    v8 = load.i32 v4+8
    v9 = symbol_value.i32 gv0
    v10 = load.i32 v9
    v11 = tls_value.i32 gv1
    v12 = load.i32 v11
    v13 = extractlane v2, 1
    v14 = fcvt_to_sint_sat.i32 v13
    v15 = uextend.i32 v1
    v16 = func_addr.i32 fn1
    v17 = call fn2(v16, v15)
    v18 = iadd v7, v8
    v19 = iadd v10, v12
    v20 = iadd v14, v17
    v21 = iadd v18, v19
    v22 = iadd v20, v21
    v23 = sextend.i128 v22
    v24 = iadd v3, v23
    return v24
}

function %twice(i32) -> i32 {
block0(v0: i32):
    v1 = iadd v0, v0
    return v1
}

function %scale(i32, f32x8) -> f32x8 {
    sig0 = (f32x8) -> f32x8
block0(v0: i32, v1: f32x8):
    v2 = call_indirect sig0, v0(v1)
    v3 = fmul v1, v2
    return v3
}

function %add_to(i32, i128) {
block0(v0: i32, v1: i128):
    v2 = atomic_rmw.i128 add v0, v1
    return
}";

const CALLER: &str = "
typedef float f32x2 __attribute__((vector_size(8)));
typedef float f32x8 __attribute__((vector_size(32)));
struct triple { int a, b, c; };
__int128 gather(signed char, unsigned short, f32x2, __int128, struct triple);
f32x8 scale(f32x8 (*)(f32x8), f32x8);
void add_to(__int128 *, __int128);

int term = 1000;
_Thread_local int local_term = 20000;
static __int128 cell = 5;

long double spoil(struct triple copy, signed char doubled) {
    *(volatile int *)&copy.c = 0;
    return doubled == -56 && copy.b == 2 ? 300000.5L : 0;
}
int apply(int (*function)(int), int x) { return function(x); }
static f32x8 plus_one(f32x8 x) { return x + 1; }

int check(void) {
    __int128 high = (__int128)3 << 100;
    add_to(&cell, high);
    return (gather(100, 65535, (f32x2){1, 70}, high, (struct triple){1, 2, 4}) == high + 452144)
        + 2 * (scale(plus_one, (f32x8){0, 1, 2, 3, 4, 5, 6, 7})[7] == 56)
        + 4 * (cell == high + 5);
}";

const RUNNER: &str = "
const compiled = new WebAssembly.Module(require('fs').readFileSync('out.wasm'));
console.log(new WebAssembly.Instance(compiled).exports.check());";

#[test]
fn an_object_links_with_c() {
    if !["clang-22", "wasm-ld-22", "node"].into_iter().all(has_program) {
        return;
    }
    let folder = Folder::with(&[("in.clif", LIBRARY), ("caller.c", CALLER), ("run.js", RUNNER)]);
    let variants: [(&str, &[&str], &[&str]); 3] = [
        ("wasm32 relocatable", &[], &[]),
        ("wasm32 relocatable is_pic opt_level=none", &[], &["--compress-relocations", "--strip-debug"]),
        ("wasm32 relocatable has_atomics", &["-matomics"], &["--shared-memory", "--max-memory=1048576"]),
    ];
    for (target, compiling, linking) in variants {
        folder.quietly("eyot", &["compile", "in.clif", "--target", target, "-o", "eyot.o"]);
        folder.quietly(
            "clang-22",
            &[&["--target=wasm32", "-msimd128", "-O2", "-c", "caller.c"], compiling].concat(),
        );
        let link = ["--no-entry", "--export=check", "caller.o", "eyot.o", "-o", "out.wasm"];
        folder.quietly("wasm-ld-22", &[&link, linking].concat());
        assert_eq!(folder.quietly("node", &["run.js"]), "7\n", "{target}");
    }
}

#[test]
fn objects_share_one_tag_and_one_trap_code() {
    if !has_program("wasm-ld-22") {
        return;
    }
    let text = fs::read_to_string(in_repository("filetests/runtests/wasm/exceptions.clif")).unwrap();
    let renamed = text.replace("%eyot_throw", "@").replace('%', "%other_").replace('@', "%eyot_throw");
    let folder = Folder::with(&[("a.clif", &text), ("b.clif", &renamed)]);
    for (input, output) in [("a.clif", "a.o"), ("b.clif", "b.o")] {
        folder.quietly(
            "eyot",
            &["compile", input, "--target", "wasm32 has_exceptions relocatable", "-o", output],
        );
    }
    folder.quietly("wasm-ld-22", &["--no-entry", "--export-dynamic", "a.o", "b.o", "-o", "out.wasm"]);
    let linked = fs::read(folder.path("out.wasm")).unwrap();
    wasmparser::validate(&linked).unwrap();
    let text = wasmprinter::print_bytes(linked).unwrap();
    assert_eq!(text.matches("\n  (tag ").count(), 1, "{text}");
    assert!(
        text.contains("(export \"eyot_exception\"") && text.contains("(export \"eyot_trap_code\""),
        "{text}"
    );
}

#[test]
fn what_wasm_cannot_do_is_named() {
    let function = |signature: &str, preamble: &str, body: &str| {
        format!("function %f{signature} {{\n{preamble}\nblock0:\n{body}\n}}\n")
    };
    let many = vec!["i128"; 501].join(", ");
    let cases = [
        (
            function("() tail", "fn0 = %g() tail", "return_call fn0()"),
            "4: in %f, at `return_call fn0()`: a tail call needs the `has_tail_call` flag",
        ),
        (
            function("()", "fn0 = %g()", "try_call fn0(), sig0, block1, []\nblock1:\nreturn"),
            "the `has_exceptions` flag",
        ),
        (
            function("() -> i32", "", "v0 = get_return_address.i32\nreturn v0"),
            "Wasm cannot express `get_return_address`",
        ),
        (function("()", "fn0 = %g()\nfn1 = %g() -> i32", "return"), "%g is declared with two signatures"),
        (function("()", "fn0 = %f() -> i32", "v0 = call fn0()\nreturn"), "%f declares %f as `() -> i32"),
        (
            function("()", &format!("sig0 = ({many})"), "return"),
            "1002 values one way, and Wasm's limit is 1000",
        ),
        (function("()", "fn0 = %__stack_pointer()", "call fn0()\nreturn"), "%__stack_pointer is reserved"),
        (function("()", "", "return").replace("%f", "%memory"), "%memory cannot be defined"),
    ];
    for (text, message) in cases {
        let folder = Folder::with(&[("in.clif", &text)]);
        let target = "wasm32 preserve_frame_pointers";
        let output = folder.eyot(&["compile", "in.clif", "--target", target, "-o", "out.wasm"]);
        assert!(output.code == 1 && output.stderr.contains(message), "{text}{}", output.stderr);
        assert!(!folder.path("out.wasm").exists());
    }
}

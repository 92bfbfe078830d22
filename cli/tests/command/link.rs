//! Objects from `eyot compile`, linked by the C compiler and called from C.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;

use eyot::cranelift_codegen::ir::{Endianness, Function, Opcode, types};
use eyot_generator::{Case, Dice};
use eyot_harness::clif::ClifFile;
use eyot_harness::testing::in_repository;
use eyot_reference::{Config, Datum, Evaluator, Stop};

use crate::machine::{self, STOCK, X86_64};
use crate::{Folder, NATIVE};

pub const LIBRARY: &str = "
function %entry(i32) -> i32 {
    gv0 = symbol %shared_term
    gv1 = symbol tls %local_term
    fn0 = %through_pointer(i32) -> i32
    fn1 = %FloorF64(f64) -> f64
block0(v0: i32):
    v1 = call fn0(v0)
    v2 = symbol_value.iptr gv0
    v3 = load.i32 v2
    v4 = tls_value.iptr gv1
    v5 = load.i32 v4
    v6 = f64const 0x2.8
    v7 = call fn1(v6)
    v8 = fcvt_to_sint_sat.i32 v7
    v9 = iadd v1, v3
    v10 = iadd v5, v8
    v11 = iadd v9, v10
    return v11
}

function %through_pointer(i32) -> i32 {
    ss0 = explicit_slot 5000, align = 64
    fn0 = %callback(i32) -> i32
block0(v0: i32):
    v4 = stack_addr.iptr ss0
    store v0, v4
    v1 = func_addr.iptr fn0
    v2 = call_indirect sig0, v1(v0)
    v3 = iadd v2, v2
    return v3
}

function %swap(iptr) {
block0(v0: iptr):
    v1 = load.i128 v0
    v2 = atomic_rmw.i128 add v0, v1
    return
}";

const CALLER: &str = r#"
#include <execinfo.h>
#include <stdio.h>
int entry(int);
void swap(long long *);
int shared_term = 30;
__thread int local_term = 400;
static int depth;
int callback(int x) { void *frames[64]; depth = backtrace(frames, 64); return x; }
int main(void) {
    _Alignas(16) long long wide[2] = {21};
    swap(wide);
    callback(0);
    int direct = depth, sum = entry(2500);
    printf("%d %d %d\n", sum, depth - direct, (int)wide[0]);
}"#;

#[test]
fn objects_link_into_executables_and_shared_libraries() {
    for machine in machine::available() {
        let engines = if STOCK.contains(&machine) { &["native", "stock"][..] } else { &["native"] };
        for engine in engines {
            // The stock engine refuses an atomic i128 on AArch64, and needs no lock for one on x86-64.
            let library = LIBRARY.replace("i128", if *engine == "stock" { "i64" } else { "i128" });
            let folder = Folder::with(&[("a.clif", &machine.clif(&library)), ("main.c", CALLER)]);
            folder.quietly(
                "eyot",
                &["compile", "a.clif", "--target", machine.target, "--engine", engine, "-o", "a.o"],
            );
            folder.quietly(machine.cc, &["-shared", "-Wl,-z,text", "a.o", "-o", "liba.so", "-lm"]);
            for inputs in [&["-pie", "a.o"][..], &["-no-pie", "a.o"], &["-pie", "./liba.so"]] {
                let options = ["-fPIE", "-funwind-tables", "main.c"];
                folder.quietly(machine.cc, &[&options, inputs, &["-o", "main", "-lm"]].concat());
                // The backtrace gets through both functions only if their unwind tables are right.
                assert_eq!(machine.run(&folder), "5432 2 42\n", "{} {engine} {inputs:?}", machine.target);
            }
        }
    }
}

/// Three operands and then the result, each in 64 bytes.
const RECORD_BYTES: usize = 256;

const RECORD_CALLER: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
    void *library = dlopen("./libops.so", RTLD_NOW);
    FILE *in = fopen("in", "rb"), *out = fopen("out", "wb");
    _Alignas(64) char name[64], record[256];
    while (fread(name, sizeof name, 1, in) && fread(record, sizeof record, 1, in)) {
        void (*function)(void *, void *, void *, void *) = dlsym(library, name);
        function(record + 192, record, record + 64, record + 128);
        fwrite(record, sizeof record, 1, out);
    }
    return fclose(out);
}"#;

/// Records whose operands have the types that `function` loads.
fn records_for(function: &Function) -> Vec<Vec<u8>> {
    let (dfg, block) = (&function.dfg, function.layout.entry_block().unwrap());
    let loads = function.layout.block_insts(block).filter(|&inst| dfg.insts[inst].opcode() == Opcode::Load);
    let types = loads.map(|inst| dfg.value_type(dfg.first_result(inst)));
    let loads: String =
        types.zip(0..).map(|(ty, n)| format!("v{} = load.{ty} v0+{}\n", n + 1, 64 * n)).collect();
    let text = format!("function %f(i64) {{\nblock0(v0: i64):\n{loads}return\n}}");
    let case = Case::adopt(ClifFile::parse("", &text).unwrap().functions.remove(0), RECORD_BYTES);
    case.inputs(16, Endianness::Little, &mut Dice::named(&function.name.to_string()))
}

#[test]
fn every_operation_is_exact_when_called_from_c() {
    if !X86_64.is_available() {
        return;
    }
    let path = in_repository("benches/data/ops64.clif");
    let functions = ClifFile::read(&path).unwrap().functions;
    let (mut input, mut expected) = (Vec::new(), Vec::new());
    for function in &functions {
        let (name, before) = (function.name.to_string(), expected.len());
        for record in records_for(function) {
            let mut evaluator = Evaluator::new([function], Config::default());
            let address = evaluator.allocate(&record);
            let pointers =
                [192, 0, 64, 128].map(|offset| Datum::from_bits(types::I64, (address + offset).into()));
            match evaluator.call(0, &pointers[..function.signature.params.len()]) {
                Ok(_) => expected.push((name.clone(), evaluator.buffer(address).clone())),
                Err(Stop::Trap(_)) => continue,
                Err(stop) => panic!("{name}: {stop}"),
            }
            input.extend(format!("{:\0<64}", &name[1..]).bytes().chain(record));
        }
        assert!(expected.len() > before, "{name} traps on every input");
    }

    let folder = Folder::with(&[("main.c", RECORD_CALLER)]);
    fs::write(folder.path("in"), input).unwrap();
    folder.quietly("eyot", &["compile", path.to_str().unwrap(), "--target", NATIVE, "-o", "ops.o"]);
    folder.quietly("cc", &["-shared", "-nostdlib", "-Wl,-z,defs", "ops.o", "-o", "libops.so"]);
    folder.quietly("cc", &["main.c", "-o", "main", "-ldl"]);
    folder.quietly("./main", &[]);
    let output = fs::read(folder.path("out")).unwrap();
    assert_eq!((functions.len(), output.len()), (494, expected.len() * RECORD_BYTES));
    for ((name, allowed), record) in expected.iter().zip(output.chunks(RECORD_BYTES)) {
        assert_eq!(allowed.first_difference(record), None, "{name} left {record:02x?}");
    }
}

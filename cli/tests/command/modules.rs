//! One program, given to `ObjectModule` for each machine and to `JitModule`.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![expect(unsafe_code, reason = "calls compiled code")]
#![allow(clippy::result_large_err, reason = "`ModuleError` is Cranelift's")]

#[expect(dead_code, reason = "its `main` writes files")]
#[path = "../../../examples/tiny_language.rs"]
mod tiny_language;

use std::fs;
use std::ptr::NonNull;

use eyot::cranelift_codegen::Context;
use eyot::cranelift_codegen::binemit::Reloc;
use eyot::cranelift_codegen::ir::Function;
use eyot::cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module, ModuleReloc, ModuleResult};
use eyot::{JitModule, ObjectModule, Target};
use eyot_harness::execute::Runner;
use eyot_harness::testing::has_program;
use pulley_interpreter::interp::{DoneReason, RegType, Val, Vm};

use crate::{Folder, NATIVE, machine};

/// Each digit of `check`'s result comes from one kind of symbol.
const PROGRAM: &str = "
function u0:0(i32) -> i32 {
    gv0 = symbol colocated u1:0
    gv1 = symbol colocated tls u1:2+4
    gv2 = symbol colocated u1:3
    gv3 = symbol u1:4
    gv4 = symbol u1:5
    sig0 = (i32) -> i32
    fn0 = u0:2 sig0
    fn1 = u0:3 sig0
block0(v0: i32):
    v1 = symbol_value.iptr gv0
    v2 = load.iptr v1
    v3 = call_indirect sig0, v2(v0)
    v4 = load.iptr v1+8
    v5 = load.i32 v4
    v6 = tls_value.iptr gv1
    v7 = atomic_rmw.i32 add v6, v5
    v8 = symbol_value.iptr gv2
    v9 = load.i128 v8
    v10 = atomic_rmw.i128 add v8, v9
    v11 = iconst.iptr 511
    v12 = band v8, v11
    trapnz v12, user1
    v13 = symbol_value.iptr gv3
    v14 = load.i32 v13
    v15 = symbol_value.iptr gv4
    trapnz v15, user2
    v16 = call fn0(v3)
    v17 = call fn1(v16)
    v18 = iadd v5, v7
    v19 = iadd v14, v17
    v20 = iadd v18, v19
    return v20
}

function u0:1(i32) -> i32 {
block0(v0: i32):
    v1 = iadd v0, v0
    return v1
}

function u0:3(i32) -> i32 {
block0(v0: i32):
    return v0
}";

pub fn parse(text: &str, module: &dyn Module) -> Vec<Function> {
    let text = text.replace("iptr", &module.target_config().pointer_type().to_string());
    let default_calling_convention = module.target_config().default_call_conv;
    let options = cranelift_reader::ParseOptions { default_calling_convention, ..Default::default() };
    cranelift_reader::parse_test(&text, options)
        .unwrap()
        .functions
        .into_iter()
        .map(|(function, _)| function)
        .collect()
}

pub fn define(module: &mut dyn Module, id: FuncId, function: &Function) -> ModuleResult<()> {
    module.define_function(id, &mut Context::for_function(function.clone()))
}

fn words(numbers: &[u32], module: &dyn Module) -> DataDescription {
    let is_big = module.isa().endianness() == eyot::cranelift_codegen::ir::Endianness::Big;
    let mut description = DataDescription::new();
    description.define(
        numbers
            .iter()
            .flat_map(|number| if is_big { number.to_be_bytes() } else { number.to_le_bytes() })
            .collect(),
    );
    description
}

pub fn fill(module: &mut dyn Module) -> ModuleResult<(FuncId, DataId)> {
    // AArch64 needs no lock for an atomic i128, and its stock engine refuses such an access.
    let wide = if module.isa().triple().architecture.into_str() == "aarch64" { "i64" } else { "i128" };
    let functions = parse(&PROGRAM.replace("i128", wide), module);
    let signature = &functions[0].signature;
    let check = module.declare_function("check", Linkage::Export, signature)?;
    let twice = module.declare_anonymous_function(signature)?;
    module.declare_function("from_host", Linkage::Import, signature)?;
    let replaceable = module.declare_function("replaceable", Linkage::Preemptible, signature)?;
    let table = module.declare_anonymous_data(false, false)?;
    let pair = module.declare_data("pair", Linkage::Export, true, false)?;
    let per_thread = module.declare_data("per_thread", Linkage::Hidden, true, true)?;
    let zeros = module.declare_data("main_zeros", Linkage::Local, true, false)?;
    module.declare_data("imported", Linkage::Import, false, false)?;
    module.declare_data("optional", Linkage::Preemptible, false, false)?;

    let mut description = DataDescription::new();
    description.define_zeroinit(16);
    let (function, data) = (
        module.declare_func_in_data(twice, &mut description),
        module.declare_data_in_data(pair, &mut description),
    );
    description.write_function_addr(0, function);
    description.write_data_addr(8, data, 4);
    module.define_data(table, &description)?;
    let mut description = words(&[7, 20], module);
    description.set_custom_section("pairs");
    description.set_used(true);
    module.define_data(pair, &description)?;
    module.define_data(per_thread, &words(&[0, 300], module))?;
    description.clear();
    description.define_zeroinit(1 << 16);
    description.set_align(512);
    module.define_data(zeros, &description)?;
    for (id, function) in [check, twice, replaceable].into_iter().zip(&functions) {
        define(module, id, function)?;
    }
    Ok((check, per_thread))
}

pub fn object(target: &str) -> Vec<u8> {
    let mut module = ObjectModule::new(&target.parse().unwrap());
    fill(&mut module).unwrap();
    module.finish().unwrap()
}

/// The C side. Its `main_zeros` does not clash with the module's local one, and its `replaceable` preempts the module's.
pub const HOST: &str = "
int check(int);
extern int pair[2];
int imported = 4000, main_zeros = 1;
int from_host(int x) { return x + 50000; }
int replaceable(int x) { return x + 600000; }
int twice_over(void) { return check(1) == 654322 && check(2) == 654344 && pair[0] == 7; }
";

#[test]
fn an_object_links_with_c() {
    let main =
        HOST.to_owned() + "int puts(const char *); int main(void) { puts(twice_over() ? \"yes\" : \"no\"); }";
    for machine in machine::available() {
        let folder = Folder::with(&[("main.c", &main)]);
        for (flags, inputs) in
            [("", ["-no-pie", "a.o"]), ("is_pic", ["-pie", "a.o"]), ("is_pic", ["-pie", "./liba.so"])]
        {
            fs::write(folder.path("a.o"), object(&format!("{} {flags}", machine.target))).unwrap();
            if !flags.is_empty() {
                folder.quietly(machine.cc, &["-shared", "-Wl,-z,text", "a.o", "-o", "liba.so"]);
            }
            folder.quietly(machine.cc, &[&["-fPIE", "main.c", "-o", "main"], &inputs[..]].concat());
            assert_eq!(machine.run(&folder), "yes\n", "{} {inputs:?}", machine.target);
        }
    }
}

#[test]
fn objects_for_the_stock_engine_link() {
    if !has_program("ld.lld-22") || !has_program("ld64.lld-22") || !has_program("llvm-nm-22") {
        return;
    }
    let folder = Folder::with(&[]);
    for target in ["x86_64", "aarch64", "riscv64", "s390x"] {
        let target = Target::lookup_by_name(target)
            .unwrap()
            .engine(eyot::Engine::Stock)
            .enable("is_pic")
            .unwrap()
            .finish();
        let mut module = ObjectModule::new(&target.unwrap());
        fill(&mut module).unwrap();
        fs::write(folder.path("a.o"), module.finish().unwrap()).unwrap();
        folder.quietly("ld.lld-22", &["-shared", "-z", "notext", "a.o", "-o", "liba.so"]);
        let symbols = folder.quietly("llvm-nm-22", &["-D", "liba.so"]);
        for expected in ["T check", "W replaceable", "D pair", "U imported", "w optional"] {
            assert!(symbols.replace("v optional", "w optional").contains(expected), "{expected}: {symbols}");
        }
        assert!(!symbols.contains("per_thread") && !symbols.contains("main_zeros"), "{symbols}");
    }
    for (target, architecture) in
        [("x86_64-apple-darwin is_pic", "x86_64"), ("aarch64-apple-darwin is_pic", "arm64")]
    {
        fs::write(folder.path("a.o"), object(target)).unwrap();
        let options = "-dylib -platform_version macos 11.0 11.0 -undefined dynamic_lookup a.o -o out -arch";
        folder.quietly("ld64.lld-22", &options.split(' ').chain([architecture]).collect::<Vec<_>>());
    }
}

const INSTANTIATE: &str = "const run = env => new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync('out.wasm')), { env }).exports;";

#[test]
fn wasm_links_with_c_or_runs_as_it_is() {
    if !["clang-22", "wasm-ld-22", "node"].into_iter().all(has_program) {
        return;
    }
    let folder = Folder::with(&[("host.c", HOST)]);
    let node = |script: &str| folder.quietly("node", &["-e", &format!("{INSTANTIATE} {script}")]);
    let threads: [&[&str]; 2] = [&["-matomics"], &["--shared-memory", "--max-memory=1048576"]];
    for (flags, [compiling, linking]) in [("", [&[][..]; 2]), ("is_pic", [&[]; 2]), ("has_atomics", threads)]
    {
        fs::write(folder.path("a.o"), object(&format!("wasm32 relocatable {flags}"))).unwrap();
        folder.quietly("clang-22", &[&["--target=wasm32", "-O2", "-c", "host.c"], compiling].concat());
        folder.quietly(
            "wasm-ld-22",
            &[&["--no-entry", "--export=twice_over", "host.o", "a.o", "-o", "out.wasm"], linking].concat(),
        );
        assert_eq!(node("console.log(run({}).twice_over())"), "1\n", "{flags}");
    }
    fs::write(folder.path("out.wasm"), object("wasm32")).unwrap();
    let script = "const wasm = run({ from_host: x => x + 50000, imported: 8, optional: 0 }), words = new Int32Array(wasm.memory.buffer);
        words[2] = 4000;
        console.log(wasm.check(1), wasm.check(2), words[wasm.pair.value / 4], 'per_thread' in wasm)";
    assert_eq!(node(script), "54322 54344 7 false\n");

    let mut shared = ObjectModule::new(&"wasm32 has_atomics".parse().unwrap());
    fill(&mut shared).unwrap();
    assert!(
        shared.finish().unwrap_err().to_string().contains("the memory is shared: use the `relocatable` flag")
    );
}

#[test]
fn the_tiny_language_runs_everywhere() {
    let (folder, primes) = (Folder::with(&[]), "2\n3\n5\n7\n11\n13\n17\n19\n23\n29\n");
    let compile =
        |target: &str| tiny_language::compile(tiny_language::PRIMES, &target.parse().unwrap()).unwrap();
    for machine in machine::available() {
        fs::write(folder.path("a.o"), compile(&format!("{} is_pic", machine.target))).unwrap();
        folder.quietly(machine.cc, &["a.o", "-o", "main"]);
        assert_eq!(machine.run(&folder), primes, "{}", machine.target);
    }
    if has_program("node") {
        fs::write(folder.path("out.wasm"), compile("wasm32")).unwrap();
        let script = "run({ putchar: code => process.stdout.write(String.fromCharCode(code)) }).main()";
        assert_eq!(folder.quietly("node", &["-e", &format!("{INSTANTIATE} {script}")]), primes);
    }
}

type Check = extern "C-unwind" fn(i32) -> i32;

extern "C-unwind" fn from_host(x: i32) -> i32 {
    if x < 0 { std::panic::resume_unwind(Box::new(x)) } else { x + 50000 }
}

pub fn jit_modules() -> impl Iterator<Item = JitModule> {
    let targets = [NATIVE, "x86_64"]
        .into_iter()
        .flat_map(|target| ["", "is_pic"].map(|flags| format!("{target} {flags}")));
    let targets = targets.map(|target| target.parse::<Target>().unwrap());
    targets
        .filter(|target| Runner::find(target) == Ok(Runner::Host))
        .map(|target| JitModule::new(&target).unwrap())
}

fn entry(module: &JitModule, id: FuncId) -> Check {
    // SAFETY: every function of these tests has this signature.
    unsafe { std::mem::transmute::<*const u8, Check>(module.get_finalized_function(id).unwrap()) }
}

#[test]
fn a_jit_has_imports_a_copy_for_each_thread_and_unwind_tables() {
    static IMPORTED: i32 = 4000;
    for mut module in jit_modules() {
        let (id, per_thread) = fill(&mut module).unwrap();
        module.symbol("from_host", from_host as *const u8);
        let error = module.finalize_definitions().unwrap_err().to_string();
        assert!(error.contains("in %check: cannot find the import %imported"), "{error}");
        assert!(module.get_finalized_function(id).is_err());
        module.symbol_lookup_fn(|name| (name == "imported").then_some((&raw const IMPORTED).cast()));
        module.finalize_definitions().unwrap();

        let check = entry(&module, id);
        assert_eq!(
            [check(1), check(2), std::thread::spawn(move || check(1)).join().unwrap()],
            [54322, 54344, 54322]
        );
        let (copy, size) = module.get_finalized_data(per_thread).unwrap();
        // SAFETY: the copy has two words, and is this thread's.
        assert_eq!((unsafe { *copy.cast::<[i32; 2]>() }, size), ([0, 340], 8));
        assert_eq!(std::panic::catch_unwind(|| check(-4)).unwrap_err().downcast_ref(), Some(&-8));
        assert_eq!(module.compiled_function(id).unwrap().call_sites().len(), 4);
        // SAFETY: nothing of the module's is used again.
        unsafe { module.free_memory() };
    }
}

#[test]
fn a_jit_grows_step_by_step_and_reaches_far_functions() {
    let text = "function u0:0(i32) -> i32 {
        fn0 = colocated u0:CALLEE(i32) -> i32
    block0(v0: i32):
        v1 = call fn0(v0)
        v2 = iadd v1, v1
        return v2
    }";
    for mut module in jit_modules() {
        let signature = parse(&text.replace("CALLEE", "0"), &module)[0].signature.clone();
        let mut last = module.declare_function("abs", Linkage::Import, &signature).unwrap();
        for step in 1..=3 {
            let function = parse(&text.replace("CALLEE", &last.as_u32().to_string()), &module).remove(0);
            last = module.declare_anonymous_function(&signature).unwrap();
            define(&mut module, last, &function).unwrap();
            module.finalize_definitions().unwrap();
            assert_eq!(entry(&module, last)(-5), 5 << step);
        }
        let jump = module.declare_function("jump", Linkage::Local, &signature).unwrap();
        let relocation = ModuleReloc { offset: 1, kind: Reloc::X86CallPCRel4, name: last.into(), addend: -4 };
        module.define_function_bytes(jump, 1, b"\xe9\0\0\0\0", &[relocation]).unwrap();
        module.finalize_definitions().unwrap();
        assert_eq!(entry(&module, jump)(1), 8);
    }
}

#[test]
fn a_jit_links_bytecode_with_its_data() {
    let text = "function u0:0(i32) -> i32 {
        gv0 = symbol colocated u1:0+4
    block0(v0: i32):
        v1 = symbol_value.i64 gv0
        v2 = load.i32 v1
        v3 = iadd v0, v2
        return v3
    }
    function u0:1(i32) -> i32 {
        sig0 = (i32) -> i32
        fn0 = colocated u0:0 sig0
    block0(v0: i32):
        v1 = call fn0(v0)
        v2 = func_addr.i64 fn0
        v3 = call_indirect sig0, v2(v1)
        return v3
    }";
    let mut module = JitModule::new(&"pulley64".parse().unwrap()).unwrap();
    let (data, description) =
        (module.declare_anonymous_data(false, false).unwrap(), words(&[0, 20], &module));
    module.define_data(data, &description).unwrap();
    for function in parse(text, &module) {
        let id = module.declare_anonymous_function(&function.signature).unwrap();
        define(&mut module, id, &function).unwrap();
        module.finalize_definitions().unwrap();
    }
    let code = NonNull::new(module.get_finalized_function(FuncId::from_u32(1)).unwrap().cast_mut()).unwrap();
    let mut machine = Vm::new().unwrap();
    // SAFETY: the bytecode has this signature.
    let done = unsafe { machine.call(code, &[2_i32.into()], [RegType::XReg]) };
    let DoneReason::ReturnToHost(mut results) = done else { panic!("the function returns") };
    assert!(matches!(results.next(), Some(Val::XReg(result)) if result.get_i32() == 42));
}

#[test]
fn misuse_is_an_error_that_says_why() {
    let refusal = |misuse: fn(&mut dyn Module) -> ModuleResult<()>| {
        let mut module = ObjectModule::new(&NATIVE.parse().unwrap());
        misuse(&mut module).and_then(|()| module.finish()).unwrap_err().to_string()
    };
    fn data(module: &mut dyn Module, name: &str, change: fn(&mut DataDescription)) -> ModuleResult<()> {
        let (id, mut description) =
            (module.declare_data(name, Linkage::Local, true, false)?, words(&[0], module));
        change(&mut description);
        module.define_data(id, &description)
    }
    fn function(module: &mut dyn Module, body: &str) -> ModuleResult<()> {
        let function = parse(&format!("function u0:0() {{\n{body}\nreturn\n}}"), module).remove(0);
        let id = module.declare_function("f", Linkage::Export, &function.signature)?;
        module.declare_function("g", Linkage::Local, &function.signature)?;
        define(module, id, &function)
    }
    let errors = [
        (refusal(|module| data(module, "d", DataDescription::clear)), "in %d: it has no contents"),
        (refusal(|module| data(module, "a\0b", |_| {})), "\"a\\0b\" cannot be a name"),
        (refusal(|module| data(module, "d", |data| data.align = Some(3))), "a power of two"),
        (
            refusal(|module| data(module, "d", |_| {}).and_then(|()| data(module, "d", |_| {}))),
            "Duplicate definition",
        ),
        (
            refusal(|module| {
                data(module, "d", |_| {})
                    .and_then(|()| module.declare_data("d", Linkage::Local, true, true).map(drop))
            }),
            "Incompatible declaration",
        ),
        (
            refusal(|module| function(module, "fn0 = u0:9()\nblock0:\ncall fn0()")),
            "Undeclared identifier: u0:9, in %f",
        ),
        (
            refusal(|module| function(module, "fn0 = u0:1()\nblock0:\ncall fn0()")),
            "in %f: %g is not an import, and has not been defined",
        ),
        (
            refusal(|module| {
                data(module, "d", |data| {
                    let own = data.import_global_value(DataId::from_u32(0).into());
                    data.write_data_addr(0, own, 0);
                })
            }),
            "a relocation at offset 0 reaches past its 4 bytes",
        ),
        (
            JitModule::new(&"armv7".parse().unwrap()).unwrap_err().to_string(),
            "armv7 code cannot run in this x86_64 process",
        ),
    ];
    for (error, expected) in errors {
        assert!(error.contains(expected), "{error}");
    }
}

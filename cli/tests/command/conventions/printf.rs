//! Calls to `printf`, from CLIF text and from the Rust API.

use std::fs;

use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use eyot::cranelift_codegen::Context;
use eyot::cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Signature, types};
use eyot::cranelift_module::{Linkage, Module, ModuleReloc};
use eyot::{Compiler, ErrorKind, ObjectModule, Target, VariadicInstBuilder};
use eyot_harness::clif::Choice;

use super::{WASM_TARGETS, compile, has_wasm_tools, run_as_wasm};
use crate::Folder;
use crate::machine::{AARCH64, ARMV7, Machine, POWER8, RISCV64, S390X, SPARC64, X86_64, X86_64_BASELINE};
use crate::platforms::{APPLE_ARM, APPLE_X64, MSVC_ARM, MSVC_X64, Platform};

const STAND_IN: &str = include_str!("printf.c");

/// How often `report` passes an `int`, a `double` and a `long long`. No target has that many registers for any of them.
const ROUNDS: usize = 17;

/// `report` calls one declared `printf` with no unnamed arguments, with many, indirectly, and with `try_call` if
/// `catches`. It returns the sum of the results.
fn report(catches: bool) -> String {
    let round = |n: usize| {
        let (int, double, long) = (100 + n, 200 + n, 300 + n);
        format!(
            "v{int} = iconst.i32 -{n}\nv{} = iconst.i32 {n}\nv{} = fcvt_from_sint.f64 v{}
            v{double} = fadd v4, v{}\nv{long} = iconst.i64 {}\n",
            400 + n,
            500 + n,
            400 + n,
            500 + n,
            n << 40
        )
    };
    let values: String = (1..=ROUNDS).map(round).collect();
    let many: Vec<_> = (1..=ROUNDS).map(|n| format!("v{}, v{}, v{}", 100 + n, 200 + n, 300 + n)).collect();
    let last = match catches {
        true => "try_call fn0(v3), sig0, block1(ret0), []\nblock1(v13: i32):",
        false => "v13 = call fn0(v3)",
    };
    format!(
        "function %report(iptr, iptr, iptr, iptr, f64, iptr) -> i32 {{
            sig0 = (iptr) -> i32
            fn0 = %printf sig0
            fn1 = %eyot_variadic()
            fn2 = %eyot_variadic({})
            fn3 = %eyot_variadic(f32, i8 sext, i8 uext, i16 sext, i16 uext)
            fn4 = %eyot_variadic(f64, iptr)
        block0(v0: iptr, v1: iptr, v2: iptr, v3: iptr, v4: f64, v5: iptr):
            call fn1()
            v10 = call fn0(v0)
            {values}
            call fn2({})
            v11 = call fn0(v1)
            v20 = fdemote.f32 v4
            v21 = ireduce.i8 v102
            v22 = ireduce.i16 v102
            call fn3(v20, v21, v21, v22, v22)
            v23 = func_addr.iptr fn0
            v12 = call_indirect sig0, v23(v2)
            call fn4(v4, v5)
            {last}
            v14 = iadd v10, v11
            v15 = iadd v12, v13
            v16 = iadd v14, v15
            return v16
        }}",
        ["i32, f64, i64"; ROUNDS].join(", "),
        many.join(", "),
    )
}

fn main_c() -> String {
    format!(
        r#"int printf(const char *, ...);
        int report(const char *, const char *, const char *, const char *, double, const char *);
        int main(void) {{
            printf("%d\n", report("plain\n", "{}\n", "%.2f %d %d %d %d\n", "%.2f %s\n", 0.25, "caught"));
            return 0;
        }}"#,
        "%d %.2f %lld,".repeat(ROUNDS)
    )
}

fn expected() -> String {
    let many: String = (1..=ROUNDS).map(|n| format!("-{n} {n}.25 {},", n << 40)).collect();
    let printed = format!("plain\n{many}\n0.25 -2 254 -2 65534\n0.25 caught\n");
    format!("{printed}{}\n", printed.len())
}

#[test]
fn glibc_prints_on_every_machine() {
    let both = &["native", "stock", "legalized"][..];
    let machines = [(X86_64, both), (AARCH64, both), (RISCV64, both)]
        .into_iter()
        .chain([ARMV7, POWER8, SPARC64].map(|machine| (machine, &both[..1])))
        .chain([X86_64_BASELINE, S390X].map(|machine| (machine, &both[1..])));
    for (machine, engines) in machines.filter(|(machine, _)| machine.is_available()) {
        let target = format!("{} opt_level=speed", machine.target).leak();
        let folder = Folder::with(&[("a.clif", &machine.clif(&report(true))), ("main.c", &main_c())]);
        folder.quietly(machine.cc, &["-c", "main.c"]);
        let check = |object: &str| {
            folder.quietly(machine.cc, &["main.o", object, "-o", "main"]);
            assert_eq!(machine.run(&folder), expected(), "{target}: {object}");
        };
        for engine in engines {
            compile(Machine { target, ..machine }, &folder, "a", engine);
            check(&format!("{engine}-a.o"));
        }
        if engines[0] == "native" {
            folder.quietly(
                "eyot",
                &["compile", "a.clif", "--target", target, "--emit", "clif", "-o", "b.clif"],
            );
            compile(machine, &folder, "b", "native");
            check("native-b.o");
        }
    }
}

/// On Windows for x86-64, this is the `printf` of Wine's `msvcrt.dll`.
#[test]
fn macos_and_windows_print() {
    let print = |platform: Platform| {
        let clif = report(platform.convention() != "windows_fastcall").replace("iptr", "i64");
        let folder =
            Folder::with(&[("a.clif", &clif), ("printf.def", "LIBRARY msvcrt.dll\nEXPORTS\nprintf")]);
        platform.compile_c(&folder, "main", &main_c());
        if platform == MSVC_X64 {
            folder.quietly("llvm-dlltool-22", &["-m", "i386:x86-64", "-d", "printf.def", "-l", "printf.o"]);
        } else {
            platform.compile_c(&folder, "printf", STAND_IN);
        }
        for engine in ["native", "stock"] {
            let target = platform.target;
            folder
                .quietly("eyot", &["compile", "a.clif", "--target", target, "--engine", engine, "-o", "a.o"]);
            let output = platform.link_and_run(&folder, &["main.o", "a.o", "printf.o"]);
            assert_eq!(output, expected(), "{target} on the {engine} engine");
        }
    };
    [APPLE_ARM, APPLE_X64, MSVC_ARM, MSVC_X64].into_iter().filter(|it| it.is_available()).for_each(print);
}

/// `wasm-ld` warns if the import's type is not Clang's, even in a function that only takes the address.
#[test]
fn wasm_prints() {
    if has_wasm_tools() {
        let address = "function %address() -> iptr {
            fn0 = %printf(iptr) -> i32
        block0:
            v0 = func_addr.iptr fn0
            return v0
        }\n";
        let clif = address.to_owned() + &report(false);
        for target in WASM_TARGETS {
            assert_eq!(run_as_wasm(target, &clif, &[&main_c(), STAND_IN]), expected(), "{target}");
        }
    }
}

/// `show(format, x)` prints `x`, as a double and a float, in each of the API's three ways.
fn build_show(module: &mut ObjectModule, target: &Target, function: &mut Function) {
    let (pointer, mut context) = (AbiParam::new(target.pointer_type()), FunctionBuilderContext::new());
    let (params, returns) = (vec![pointer], vec![AbiParam::new(types::I32)]);
    let signature = Signature { params, returns, call_conv: target.default_call_conv() };
    let printf = module.declare_function("printf", Linkage::Import, &signature).unwrap();
    let printf = module.declare_func_in_func(printf, function);
    function.signature.params = vec![pointer, AbiParam::new(types::F64)];

    let mut builder = FunctionBuilder::new(function, &mut context);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    let &[format, double] = builder.block_params(block) else { unreachable!() };
    let (float, byte) = (builder.ins().fdemote(types::F32, double), builder.ins().iconst(types::I8, -2));

    let before = builder.func.to_string();
    let unsigned = builder.ins().call_variadic(printf, &[format, byte]).unwrap_err();
    assert_eq!((unsigned.kind(), unsigned.entity()), (ErrorKind::Invalid, Some(byte.into())));
    assert!(builder.ins().call_variadic(printf, &[]).unwrap_err().to_string().contains("0 of its 1 named"));
    assert_eq!(builder.func.to_string(), before);

    let int = builder.ins().iconst(types::I32, 7);
    let call = builder.ins().call_variadic(printf, &[format, double, int, float]).unwrap();
    let (printed, signature) = (builder.inst_results(call)[0], builder.import_signature(signature));
    let address = builder.ins().func_addr(pointer.value_type, printf);
    builder.ins().call_indirect_variadic(signature, address, &[format, float, printed, double]).unwrap();
    let [double, byte] = [(AbiParam::new(types::F64), double), (AbiParam::new(types::I8).uext(), byte)];
    builder.ins().unnamed_arguments(&[double, byte, double]).unwrap();
    builder.ins().call(printf, &[format]);
    builder.ins().return_(&[]);
}

/// The stock targets are legalized, and then compiled by Cranelift alone.
#[test]
fn the_builder_calls_printf() {
    let main = r#"void show(const char *, double); int main(void) { show("%g %d %g;", 2.5); }"#;
    let optimized = Machine { target: "x86_64 opt_level=speed", ..X86_64_BASELINE };
    let plain = Machine { target: "x86_64 opt_level=none", ..X86_64_BASELINE };
    let riscv = Machine { target: "riscv64 engine=stock", ..RISCV64 };
    for machine in [X86_64, ARMV7, optimized, plain, riscv].into_iter().filter(|it| it.is_available()) {
        let target = Choice::of(&format!("{} is_pic", machine.target)).resolve().unwrap().target;
        let mut module = ObjectModule::new(&target);
        let mut context: Context = module.make_context();
        build_show(&mut module, &target, &mut context.func);
        let show = module.declare_function("show", Linkage::Export, &context.func.signature).unwrap();
        if let Some(isa) = target.stock_isa() {
            Compiler::new(&target).legalize(&mut context.func).unwrap();
            let code = context.compile(&**isa, &mut Default::default()).unwrap().clone();
            let relocation = |it| ModuleReloc::from_mach_reloc(it, &context.func, show);
            let relocations: Vec<_> = code.buffer.relocs().iter().map(relocation).collect();
            module.define_function_bytes(show, 16, code.code_buffer(), &relocations).unwrap();
        } else {
            module.define_function(show, &mut context).unwrap();
        }
        let folder = Folder::with(&[("main.c", main)]);
        fs::write(folder.path("a.o"), module.finish().unwrap()).unwrap();
        folder.quietly(machine.cc, &["main.c", "a.o", "-o", "main"]);
        assert_eq!(machine.run(&folder), "2.5 7 2.5;2.5 10 2.5;2.5 254 2.5;", "{}", machine.target);
    }
}

//! Stack probes, as seen through an embedder's targets and own pipeline. `cli/tests/command/frames` executes them.

#![cfg(feature = "all-targets")]

use eyot::cranelift_codegen::Context;
use eyot::cranelift_codegen::ir::Function;
use eyot::cranelift_codegen::isa;
use eyot::cranelift_codegen::settings::{self, Configurable};
use eyot::{Compiler, Engine, ErrorKind, Target};

fn caller(convention: &str, slot_bytes: u32) -> Function {
    let text = format!(
        "function %f() {convention} {{
            ss0 = explicit_slot {slot_bytes}
            fn0 = %g(i64) system_v
        block0:\nv0 = stack_addr.i64 ss0\ncall fn0(v0)\nreturn\n}}"
    );
    cranelift_reader::parse_functions(&text).unwrap().remove(0)
}

fn compiler(target: &str) -> Compiler {
    Compiler::new(&target.parse().unwrap())
}

fn stock_riscv64(flags: &[&str]) -> Target {
    let mut builder = Target::lookup_by_name("riscv64").unwrap();
    flags.iter().for_each(|flag| _ = builder.apply(flag).unwrap());
    builder.engine(Engine::Stock).finish().unwrap()
}

#[test]
fn large_frames_are_probed_unless_the_flag_is_off() {
    for target in
        ["x86_64-pc-windows-msvc", "aarch64-pc-windows-msvc", "aarch64-apple-darwin", "s390x", "sparc64"]
    {
        let size = |flags: &str, slot_bytes| {
            compiler(&format!("{target} {flags}"))
                .compile(&caller("system_v", slot_bytes))
                .unwrap()
                .bytes()
                .len()
        };
        assert!(size("", 100_000) > size("enable_probestack=false", 100_000), "{target}");
        assert!(
            size("probestack_size_log2=24", 1 << 27) > size("enable_probestack=false", 1 << 27),
            "{target}"
        );
        assert_eq!(size("", 256), size("enable_probestack=false", 256), "{target}");
    }
}

#[test]
fn legalizing_touches_a_large_callers_frame_once() {
    for (slot_bytes, touches) in [(256, 0), (2000, 1)] {
        let target = stock_riscv64(&[]);
        let mut context = Context::for_function(caller("system_v", slot_bytes));
        for _ in 0..2 {
            Compiler::new(&target).legalize(&mut context.func).unwrap();
        }
        let code = context.compile(&**target.stock_isa().unwrap(), &mut Default::default()).unwrap();
        assert_eq!(code.buffer.traps().len(), touches);
    }
}

#[test]
fn legalizing_refuses_what_eyots_riscv_isa_would_probe_from_the_far_end() {
    let live = 0..2200;
    let loads: String = live.clone().map(|n| format!("v{} = load.i64 v0+{}\n", n + 1, 8 * n)).collect();
    let stores: String = live.map(|n| format!("store v{}, v0+{}\n", n + 1, 8 * n + 8)).collect();
    let text = format!("function %f(i64) {{\nblock0(v0: i64):\n{loads}{stores}return\n}}");
    let spiller = cranelift_reader::parse_functions(&text).unwrap().remove(0);
    for name in ["has_zca=false", "has_zca"] {
        let target = stock_riscv64(&[name]);
        let own = Target::from_isa(target.stock_isa().unwrap().clone()).unwrap();
        Compiler::new(&target).legalize(&mut caller("system_v", 16_000)).unwrap();
        for function in [caller("system_v", 16_384), spiller.clone()] {
            let error = Compiler::new(&target).legalize(&mut function.clone()).unwrap_err();
            assert!(error.to_string().contains("past the guard page"), "{name}: {error}");
            Compiler::new(&target).compile(&function).unwrap();
            Compiler::new(&own).legalize(&mut function.clone()).unwrap();
        }
    }
}

#[test]
fn what_cranelift_gets_wrong_is_refused() {
    let error = compiler("x86_64").legalize(&mut caller("preserve_all", 40_000)).unwrap_err();
    assert!(error.to_string().contains("`enable_probestack=false`"), "{error}");
    compiler("x86_64 enable_probestack=false").legalize(&mut caller("preserve_all", 40_000)).unwrap();

    let mut flags = settings::builder();
    flags.enable("enable_probestack").unwrap();
    let outline = isa::lookup_by_name("riscv64").unwrap().finish(settings::Flags::new(flags)).unwrap();
    stock_riscv64(&["probestack_strategy=outline"]);
    let error = Target::from_isa(outline).unwrap_err();
    assert!(error.to_string().contains("use `inline`"), "{error}");

    let error = compiler("x86_64-pc-windows-msvc").compile(&caller("preserve_all", 16)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

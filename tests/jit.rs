//! `JitModule` on this host, whichever system that is.

#![cfg(all(
    feature = "jit",
    any(
        all(feature = "x86_64", target_arch = "x86_64"),
        all(feature = "aarch64", target_arch = "aarch64"),
        target_arch = "riscv64"
    )
))]
#![expect(unsafe_code, reason = "calls compiled code")]

use std::hint::black_box;

use eyot::cranelift_codegen::Context;
use eyot::cranelift_module::{DataDescription, Module};
use eyot::{Engine, JitModule, Target};

type Entry = extern "C-unwind" fn(i64) -> i64;

fn modules() -> impl Iterator<Item = JitModule> {
    let targets = [Target::host().unwrap().finish(), Target::host().unwrap().engine(Engine::Stock).finish()];
    targets.into_iter().map(|target| JitModule::new(&target.unwrap()).unwrap())
}

/// Defines and finalizes a function from an `i64` to an `i64`, in the host's convention.
fn entry(module: &mut JitModule, body: &str) -> Entry {
    let text = format!("function u0:0(i64) -> i64 {{ {body} }}");
    let default_calling_convention = module.target_config().default_call_conv;
    let options = cranelift_reader::ParseOptions { default_calling_convention, ..Default::default() };
    let (function, _) = cranelift_reader::parse_test(&text, options).unwrap().functions.remove(0);
    let id = module.declare_anonymous_function(&function.signature).unwrap();
    module.define_function(id, &mut Context::for_function(function)).unwrap();
    module.finalize_definitions().unwrap();
    // SAFETY: the function has this signature.
    unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id).unwrap()) }
}

#[test]
fn code_finds_the_c_runtime() {
    let body = "
        ss0 = explicit_slot 8
        fn0 = %Memcpy(i64, i64, i64) -> i64
        fn1 = %atoi(i64) -> i32
        fn2 = colocated %labs(i64) -> i32
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        v2 = iconst.i64 4
        v3 = call fn0(v1, v0, v2)
        v4 = call fn1(v3)
        v5 = sextend.i64 v4
        v6 = call fn2(v5)
        v7 = sextend.i64 v6
        return v7";
    for mut module in modules() {
        assert_eq!(entry(&mut module, body)(c"-42".as_ptr() as i64), 42);
    }
}

/// Rust does not link the mathematical library on every system.
#[test]
#[cfg(any(windows, target_os = "macos"))]
fn code_finds_the_mathematical_functions() {
    let body = "
        fn0 = %NearestF64(f64) -> f64
        fn1 = %FmaF64(f64, f64, f64) -> f64
    block0(v0: i64):
        v1 = bitcast.f64 v0
        v2 = call fn0(v1)
        v3 = call fn1(v2, v2, v1)
        v4 = bitcast.i64 v3
        return v4";
    for mut module in modules() {
        assert_eq!(entry(&mut module, body)(2.5_f64.to_bits() as i64), 6.5_f64.to_bits() as i64);
    }
}

#[test]
fn each_thread_has_its_own_data_and_room_for_a_large_frame() {
    let body = "
        ss0 = explicit_slot 200000
        gv0 = symbol colocated tls u1:0
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        store v0, v1
        v2 = tls_value.i64 gv0
        v3 = atomic_rmw.i64 add v2, v0
        return v3";
    for mut module in modules() {
        let (total, mut description) =
            (module.declare_anonymous_data(true, true).unwrap(), DataDescription::new());
        description.define(100_i64.to_ne_bytes().into());
        module.define_data(total, &description).unwrap();
        let add = entry(&mut module, body);
        assert_eq!(
            [add(1), add(2), std::thread::spawn(move || add(3)).join().unwrap(), add(4)],
            [100, 101, 100, 103]
        );
    }
}

extern "C-unwind" fn fail(number: i64) -> i64 {
    std::panic::resume_unwind(Box::new(number))
}

#[test]
fn a_panic_unwinds_through_each_batch_of_functions() {
    let calling = |callee: &str| {
        format!(
            "fn0 = {callee}(i64) -> i64\nblock0(v0: i64):\nv1 = iadd v0, v0\nv2 = call fn0(v1)\nv3 = imul v2, v0\nreturn v3"
        )
    };
    for mut module in modules() {
        module.symbol("fail", fail as *const u8);
        entry(&mut module, &calling("%fail"));
        let outer = entry(&mut module, &calling("colocated u0:0"));
        assert_eq!(
            std::panic::catch_unwind(|| outer(black_box(3))).unwrap_err().downcast_ref(),
            Some(&12_i64)
        );
        // SAFETY: nothing of the module's is used again.
        unsafe { module.free_memory() };
    }
}

#[test]
fn code_outlives_its_module() {
    let target = Target::host().unwrap().finish().unwrap();
    let adding = |number| {
        let body = format!("block0(v0: i64):\nv1 = iconst.i64 {number}\nv2 = iadd v0, v1\nreturn v2");
        entry(&mut JitModule::new(&target).unwrap(), &body)
    };
    let entries: Vec<Entry> = (0..200).map(adding).collect();
    assert!(entries.into_iter().map(|entry| entry(1)).eq(1..=200));
}

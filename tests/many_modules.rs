//! The memory and mappings of many live JIT modules. There is one test, since it measures the whole process.

#![cfg(all(feature = "jit", feature = "x86_64", target_os = "linux", target_arch = "x86_64"))]
#![expect(unsafe_code, reason = "calls compiled code")]

use eyot::cranelift_codegen::Context;
use eyot::cranelift_codegen::ir::Function;
use eyot::cranelift_module::{DataDescription, FuncId, Linkage, Module, default_libcall_names};
use eyot::{JitModule, Target};

const MODULES: usize = 100_000;

/// The process's resident and reserved kilobytes, and its mappings.
fn usage() -> [usize; 3] {
    let read = |name| std::fs::read_to_string(format!("/proc/self/{name}")).unwrap();
    let status = read("status");
    let field = |name| status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    [field("VmRSS:"), field("VmSize:"), read("maps").lines().count()]
}

/// Keeps `count` results of `make` alive, and returns them with the growth in [`usage`].
fn measure<T>(count: usize, make: impl FnMut(usize) -> T) -> (Vec<T>, [usize; 3]) {
    let before = usage();
    let (all, after) = ((0..count).map(make).collect(), usage());
    (all, [0, 1, 2].map(|index| after[index].saturating_sub(before[index])))
}

fn define(module: &mut dyn Module, function: &Function) -> FuncId {
    let id = module.declare_function("f", Linkage::Export, &function.signature).unwrap();
    module.define_function(id, &mut Context::for_function(function.clone())).unwrap();
    id
}

fn call(code: *const u8, argument: usize) -> usize {
    // SAFETY: the function has this signature.
    unsafe { std::mem::transmute::<*const u8, extern "C" fn(usize) -> usize>(code)(argument) }
}

#[test]
fn modules_take_little_more_than_cranelifts() {
    let text = "function u0:0(i64) -> i64 system_v {\nblock0(v0: i64):\nv1 = iadd v0, v0\nreturn v1\n}";
    let function = cranelift_reader::parse_functions(text).unwrap().remove(0);
    let flags = eyot::cranelift_codegen::settings::Flags::new(eyot::cranelift_codegen::settings::builder());
    let isa = cranelift_native::builder().unwrap().finish(flags).unwrap();
    macro_rules! many {
        ($($api:ident)::+) => {{
            use $($api)::+::{JITBuilder, JITModule};
            let (modules, growth) = measure(MODULES, |_| {
                let mut module = JITModule::new(JITBuilder::with_isa(isa.clone(), default_libcall_names()));
                let id = define(&mut module, &function);
                module.finalize_definitions().unwrap();
                (module, id)
            });
            let mut numbered = modules.iter().enumerate();
            assert!(numbered.all(|(number, (module, id))| call(module.get_finalized_function(*id), number) == 2 * number));
            (modules, growth)
        }};
    }
    let ((_theirs, cranelift), (_ours, eyot)) = (many!(cranelift_jit), many!(eyot::drop_in));
    println!("resident KiB, reserved KiB and mappings: {eyot:?}, against cranelift-jit's {cranelift:?}");
    assert!(eyot[0] <= 2 * cranelift[0] && eyot[1] <= 2 * cranelift[1] && eyot[2] < MODULES / 50);

    // With data, cranelift-jit takes three mappings for each module.
    let (target, mut description) = (Target::like_isa(isa.clone()).unwrap(), DataDescription::new());
    description.define(Box::new([1]));
    let (_with_data, [.., mappings]) = measure(MODULES / 20, |_| {
        let mut module = JitModule::new(&target).unwrap();
        define(&mut module, &function);
        for is_writable in [false, true] {
            let id = module.declare_anonymous_data(is_writable, false).unwrap();
            module.define_data(id, &description).unwrap();
        }
        module.finalize_definitions().unwrap();
        module
    });
    assert!(mappings < MODULES / 20 / 8, "{mappings}");
}

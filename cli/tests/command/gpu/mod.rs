//! Tests for every GPU target: kernels, thread coordinates, data and errors.

#![allow(clippy::result_large_err, reason = "`ModuleError` is Cranelift's")]

mod amdgpu;
mod atomics;
mod cooperation;
mod driver;
mod example;
mod locks;
mod ptx;

use eyot::cranelift_codegen::Context;
use eyot::cranelift_codegen::ir::{Function, Signature};
use eyot::cranelift_module::{DataDescription, Linkage, Module, ModuleResult};
use eyot::{Compiler, ErrorKind, ObjectModule, Target};
use eyot_harness::clif::ClifFile;
use eyot_harness::execute::Runner;
use eyot_harness::execute::gpu::{Ending, Launch};

use crate::{Folder, HALVE, NATIVE};

const GPUS: &[&str] = &["nvptx64 sm_90", "amdgcn gfx1100"];
const ONE_THREAD: Launch = Launch { grid: [1; 3], block: [1; 3], shared_bytes: 0 };

fn functions(text: &str) -> Vec<Function> {
    ClifFile::parse("gpu.clif", text).unwrap().functions
}

fn compiled(target: &str, text: &str, kernel: &str) -> Vec<u8> {
    let folder = Folder::with(&[("a.clif", text)]);
    folder.quietly("eyot", &["compile", "a.clif", "--target", target, "--kernel", kernel, "-o", "a.out"]);
    std::fs::read(folder.path("a.out")).unwrap()
}

fn threads(count: u32) -> Launch {
    Launch { grid: [1; 3], block: [count, 1, 1], shared_bytes: 0 }
}

/// Launches a kernel on a simulator, with the address of `data` and then `rest`. Returns its ending and final data.
fn launch_on(
    target: &str,
    object: &[u8],
    kernel: &str,
    shape: Launch,
    data: &[u8],
    rest: &[u8],
) -> (Ending, Vec<u8>) {
    let mut device = Runner::emulating(&target.parse().unwrap()).unwrap().open().unwrap();
    device.load(object).unwrap();
    let region = device.allocate(data.len()).unwrap();
    device.window(region).bytes.copy_from_slice(data);
    let parameters = [&device.window(region).address.to_le_bytes(), rest].concat();
    (device.launch(kernel, shape, &parameters).unwrap(), device.window(region).bytes.to_vec())
}

/// Like `launch_on`, with `bytes` zeros as the data, for a kernel that must finish.
fn launch(target: &str, object: &[u8], kernel: &str, shape: Launch, bytes: usize, rest: &[u8]) -> Vec<u8> {
    let (ending, memory) = launch_on(target, object, kernel, shape, &vec![0; bytes], rest);
    assert_eq!(ending, Ending::Finished);
    memory
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[test]
fn each_thread_reads_its_place_in_a_kernel_and_in_a_device_function() {
    let names = ["thread_index", "block_index", "block_size", "grid_size"];
    let names: Vec<_> =
        names.iter().flat_map(|name| ["x", "y", "z"].map(|axis| format!("eyot_{name}_{axis}"))).collect();
    let imports: String =
        names.iter().enumerate().map(|(n, name)| format!("fn{n} = %{name}() -> i32\n")).collect();
    let reads: String = (0..12).map(|n| format!("v1{n} = call fn{n}()\nistore8 v1{n}, v5+{n}\n")).collect();
    // Each thread takes the next 12 bytes.
    let body = format!(
        "block0(v0: i64):\nv1 = iconst.i64 12\nv2 = atomic_rmw.i64 add v0, v1\nv3 = iconst.i64 8\nv4 = iadd v0, v3\n\
         v5 = iadd v4, v2\n{reads}return\n}}\n"
    );
    let direct = format!("function %k(i64) {{\n{imports}{body}");
    let called = format!(
        "function %place(i64) {{\n{imports}{body}function %k(i64) {{\nfn0 = %place(i64)\nblock0(v0: i64):\ncall fn0(v0)\nreturn\n}}"
    );
    let points = |[x, y, z]: [u8; 3]| {
        (0..x).flat_map(move |x| (0..y).flat_map(move |y| (0..z).map(move |z| [x, y, z])))
    };
    let (block, grid) = ([5, 3, 4], [2, 6, 1]);
    let expected: Vec<Vec<u8>> = points(block)
        .flat_map(|thread| points(grid).map(move |own| [thread, own, block, grid].concat()))
        .collect();
    for (target, text) in GPUS.iter().flat_map(|target| [(target, &direct), (target, &called)]) {
        let shape = Launch { grid: grid.map(u32::from), block: block.map(u32::from), shared_bytes: 0 };
        let memory = launch(target, &compiled(target, text, "k"), "k", shape, 8 + 12 * expected.len(), &[]);
        let mut places: Vec<&[u8]> = memory[8..].chunks(12).collect();
        places.sort();
        assert_eq!(places, expected, "{target}");
    }
}

#[test]
fn kernel_parameters_are_aligned_to_their_size_or_to_16_bytes() {
    let places = [
        ("i8", 8),
        ("f16", 10),
        ("i8", 12),
        ("f16x4", 16),
        ("i8x2", 24),
        ("i128", 32),
        ("f32x8", 48),
        ("f32", 80),
        ("i16", 84),
        ("f64", 88),
        ("i8x64", 96),
    ];
    let list = |item: &dyn Fn(usize, &str, usize) -> String| -> String {
        places.iter().enumerate().map(|(n, &(ty, offset))| item(n + 1, ty, offset)).collect()
    };
    let text = format!(
        "function %k(i64{}) {{\nblock0(v0: i64{}):\n{}return\n}}",
        list(&|_, ty, _| format!(", {ty}")),
        list(&|n, ty, _| format!(", v{n}: {ty}")),
        list(&|n, _, offset| format!("store v{n}, v0+{offset}\n")),
    );
    let padding = [0..8, 9..10, 13..16, 26..32, 86..88];
    let expected: Vec<u8> =
        (0..160).map(|at| if padding.iter().any(|gap| gap.contains(&at)) { 0 } else { 64 + at }).collect();
    for target in GPUS {
        let rest: Vec<u8> = (72..224).collect();
        assert_eq!(
            launch(target, &compiled(target, &text, "%k"), "k", ONE_THREAD, 160, &rest),
            expected,
            "{target}"
        );
    }
}

#[test]
fn atomics_of_each_width_count_every_thread() {
    let add = |(ty, offset): (&str, u32)| {
        let one = if ty == "i128" { "uextend.i128 v1".to_owned() } else { format!("iconst.{ty} 1") };
        format!(
            "v1{offset} = {one}\nv2{offset} = iconst.i64 {offset}\nv3{offset} = iadd v0, v2{offset}\nv4{offset} = atomic_rmw.{ty} add v3{offset}, v1{offset}\n"
        )
    };
    let adds = [("i8", 1), ("i16", 2), ("i32", 4), ("i64", 8), ("i128", 16)].map(add).concat();
    let text = format!("function %k(i64) {{\nblock0(v0: i64):\nv1 = iconst.i64 1\n{adds}return\n}}");
    for target in GPUS {
        let memory = launch(
            target,
            &compiled(target, &text, "k"),
            "k",
            Launch { grid: [3, 1, 1], block: [40, 1, 1], shared_bytes: 0 },
            32,
            &[],
        );
        assert_eq!(words(&memory), [120 << 16 | 120 << 8, 120, 120, 0, 120, 0, 0, 0], "{target}");
    }
}

#[test]
fn every_atomic_operation_is_right_under_contention_on_the_hosts_memory() {
    type Update = fn(i64, i64) -> i64;
    // Thread `n`'s operand is `3 * n - 100`. The result does not depend on the threads' order.
    let operations: [(&str, i64, Update); 9] = [
        ("add", 0, |old, x| old + x),
        ("sub", 0, |old, x| old - x),
        ("and", -1, |old, x| old & x),
        ("or", 0, |old, x| old | x),
        ("xor", 0, |old, x| old ^ x),
        ("smin", 0, i64::min),
        ("smax", 0, i64::max),
        ("umin", -1, |old, x| (old as u64).min(x as u64) as i64),
        ("umax", 0, |old, x| (old as u64).max(x as u64) as i64),
    ];
    for (target, bits) in GPUS.iter().flat_map(|target| [8, 16, 32, 64].map(|bits| (target, bits))) {
        let operand = if bits == 64 { "v6 -> v5".to_owned() } else { format!("v6 = ireduce.i{bits} v5") };
        let update = |(n, (name, ..)): (usize, &(&str, i64, Update))| {
            format!(
                "v1{n} = iconst.i64 {}\nv2{n} = iadd v0, v1{n}\nv3{n} = atomic_rmw.i{bits} {name} v2{n}, v6\n",
                8 * n
            )
        };
        let text = format!(
            "function %k(i64) {{\nfn0 = %eyot_thread_index_x() -> i32\nblock0(v0: i64):\nv1 = call fn0()\n\
             v2 = uextend.i64 v1\nv7 = iconst.i64 3\nv3 = imul v2, v7\nv4 = iconst.i64 100\nv5 = isub v3, v4\n\
             {operand}\n{}return\n}}",
            operations.iter().enumerate().map(update).collect::<String>()
        );
        let start: Vec<u8> = operations.iter().flat_map(|(_, start, _)| start.to_le_bytes()).collect();
        let (ending, memory) =
            launch_on(target, &compiled(target, &text, "k"), "k", threads(70), &start, &[]);
        assert_eq!(ending, Ending::Finished, "{target}: i{bits}");
        for ((name, start, update), cell) in operations.into_iter().zip(memory.chunks(8)) {
            let expected = (0..70).map(|n| 3 * n - 100).fold(start, update).to_le_bytes();
            assert_eq!(
                cell,
                [&expected[..bits / 8], &start.to_le_bytes()[bits / 8..]].concat(),
                "{target}: {name}.i{bits}"
            );
        }
    }
}

#[test]
fn one_threads_trap_ends_the_launch_after_its_stores() {
    // Without a trap pointer, and with one that points to the second word.
    for (stop, is_pointed, expected) in
        [("trap user9", false, [35, 0]), ("trap user9", true, [35, 9]), ("debugtrap\nreturn", true, [35, 0])]
    {
        let text = format!(
            "function %k(i64) {{
                gv0 = symbol %eyot_trap_pointer
                fn0 = %eyot_thread_index_x() -> i32
            block0(v0: i64):
                v1 = call fn0()
                v2 = iconst.i32 35
                v3 = icmp eq v1, v2
                brif v3, block1, block2
            block1:
                v4 = symbol_value.i64 gv0
                v5 = iconst.i64 4
                v6 = iadd v0, v5
                {}
                store v1, v0
                {stop}
            block2:
                return
            }}",
            if is_pointed { "store v6, v4\nfence" } else { "" }
        );
        for target in GPUS {
            let (ending, memory) =
                launch_on(target, &compiled(target, &text, "k"), "k", threads(40), &[0; 8], &[]);
            assert!(
                matches!(&ending, Ending::Stopped(why) if why.starts_with("trap at")),
                "{target}: {ending:?}"
            );
            assert_eq!(words(&memory), expected, "{target}: {stop}");
        }
    }
}

#[test]
fn what_a_gpu_cannot_do_is_a_named_error() {
    let function = |signature: &str, preamble: &str, body: &str| {
        format!("function %f{signature} {{\n{preamble}\nblock0(v0: i64):\n{body}\ntrap user1\n}}\n")
    };
    let plain = |preamble: &str, body: &str| function("(i64)", preamble, body);
    let caller = |body: &str| plain("", "") + &plain("fn0 = %f(i64)", body).replacen("%f", "%g", 1);
    let catching = "try_call fn0(), sig0, block1, [default: block1]\nblock1:";
    let cases = [
        (
            plain("gv0 = symbol tls %x", "v1 = tls_value.i64 gv0"),
            "no thread-local symbols, which `tls_value` needs",
        ),
        (plain("sig0 = ()\nfn0 = %g sig0", catching), "no exceptions, which `try_call` needs"),
        (
            plain("fn0 = %g() tail", "return_call fn0()\nblock1:").replacen("(i64)", "(i64) tail", 1),
            "no tail calls, which `return_call` needs",
        ),
        (plain("", "v1 = get_frame_pointer.i64"), "`get_frame_pointer` needs"),
        (plain("", "v1 = get_stack_pointer.i64"), "`get_stack_pointer` needs"),
        (plain("", "v1 = get_return_address.i64"), "`get_return_address` needs"),
        (plain("", "set_pinned_reg v0"), "no pinned register"),
        (plain("fn0 = colocated patchable %g() preserve_all", "call fn0()"), "no patchable calls"),
        (plain("ss0 = explicit_slot 8\nfn0 = %g()", "call fn0(), stack_map=[i64 @ ss0+0]"), "no stack maps"),
        (function("(i64 vmctx)", "gv0 = vmctx\nstack_limit = gv0", ""), "no `stack_limit`"),
        (plain("fn0 = %eyot_grid_size_y() -> i64", ""), "%eyot_grid_size_y must be declared as `() -> i32`"),
        (
            plain("fn0 = %eyot_grid_size_y(i8) -> i32", ""),
            "%eyot_grid_size_y must be declared as `() -> i32`",
        ),
        (
            plain("fn0 = %eyot_block_size_z() -> i32", "v1 = func_addr.i64 fn0"),
            "%eyot_block_size_z can only be called",
        ),
        (
            plain("gv0 = symbol %eyot_block_size_z", "v1 = symbol_value.i64 gv0\nstore v1, v0"),
            "%eyot_block_size_z can only be called",
        ),
        (
            plain("", "") + &plain("", "").replace("%f", "%eyot_thread_index_x"),
            "%eyot_thread_index_x is reserved",
        ),
        (plain("fn0 = %eyot_barrier() -> i32", ""), "%eyot_barrier must be declared as `()`"),
        (
            plain("fn0 = %eyot_shuffle(f32, i32) -> f32", ""),
            "%eyot_shuffle must be declared as `(i32, i32) -> i32`",
        ),
        (plain("gv0 = symbol %eyot_shared_array", ""), "%eyot_shared_array is reserved"),
        (function("(i64) -> i32", "", ""), "a kernel cannot have results"),
        (function("(i64 sarg(16))", "", ""), "a kernel cannot take an `sarg`"),
        (
            function("(i64, i128x256)", "", "").replace("v0: i64", "v0: i64, v1: i128x256"),
            "take 4112 bytes, and the limit is 4096",
        ),
        (caller("call fn0(v0)"), "in %g: %f is a kernel"),
        (caller("v1 = func_addr.i64 fn0\nstore v1, v0"), "in %g: %f is a kernel"),
        (HALVE.to_owned(), "--kernel names %f, which the file does not define"),
    ];
    let on_gpus =
        GPUS.iter().flat_map(|&target| cases.iter().map(move |(text, error)| (target, text.clone(), *error)));
    let on_cpus =
        [NATIVE, "x86_64"].map(|target| (target, plain("", ""), "is not a GPU, and has no kernels"));
    for (target, text, error) in on_gpus.chain(on_cpus) {
        let folder = Folder::with(&[("a.clif", &text), ("a.out", "before")]);
        let flags = ["--set", "enable_pinned_reg", "--set", "preserve_frame_pointers"];
        let output = folder.eyot(
            &[&["compile", "a.clif", "--target", target, "--kernel", "f", "-o", "a.out"], &flags[..]]
                .concat(),
        );
        assert!(
            output.code == 1 && output.stderr.starts_with("a.clif") && output.stderr.contains(error),
            "{target}: {text}{}",
            output.stderr
        );
        assert_eq!(folder.read("a.out"), "before");
    }
}

/// `u0:0` is the kernel. `u1:0` is a table with a function pointer and a pointer into `u1:1`. `u1:2` is zeroed.
const WITH_DATA: &str = "
function u0:0(i64) {
    gv0 = symbol u1:0
    gv1 = symbol u1:2+4
    sig0 = (i32) -> i32
    fn0 = u0:2() -> i32
block0(v0: i64):
    v1 = symbol_value.i64 gv0
    v2 = load.i64 v1+8
    v3 = load.i64 v1+16
    v4 = load.i32 v3
    v5 = call_indirect sig0, v2(v4)
    store v5, v0
    v6 = uload8.i32 v1+24
    store v6, v0+4
    v7 = symbol_value.i64 gv1
    v8 = call fn0()
    v9 = atomic_rmw.i32 add v7, v8
    v10 = load.i32 v7
    store v10, v0+8
    return
}

function u0:1(i32) -> i32 {
block0(v0: i32):
    v1 = iadd v0, v0
    return v1
}";

fn module_with_data(target: &str) -> ModuleResult<Vec<u8>> {
    let (mut module, functions) = (ObjectModule::new(&target.parse()?), functions(WITH_DATA));
    let kernel = module.declare_kernel("a kernel; // é", &functions[0].signature)?;
    let double = module.declare_anonymous_function(&functions[1].signature)?;
    module.declare_function(
        "eyot_block_size_x",
        Linkage::Import,
        &Signature { params: vec![], ..functions[1].signature.clone() },
    )?;
    let table = module.declare_data("0.table", Linkage::Local, false, false)?;
    let numbers = module.declare_data("WARP_SZ", Linkage::Preemptible, false, false)?;
    let zeros = module.declare_data("zeros", Linkage::Export, true, false)?;

    let mut data = DataDescription::new();
    data.define(Box::new([9; 25]));
    let (function, pointee) =
        (module.declare_func_in_data(double, &mut data), module.declare_data_in_data(numbers, &mut data));
    data.write_function_addr(8, function);
    data.write_data_addr(16, pointee, 4);
    module.define_data(table, &data)?;
    data.clear();
    data.define(Box::new([1, 0, 0, 0, 21, 0, 0, 0]));
    module.define_data(numbers, &data)?;
    data.clear();
    data.define_zeroinit(8);
    module.define_data(zeros, &data)?;
    for (id, function) in [kernel, double].into_iter().zip(functions) {
        module.define_function(id, &mut Context::for_function(function))?;
    }
    module.finish()
}

#[test]
fn a_module_has_data_and_any_names() {
    for target in GPUS {
        let memory =
            launch(target, &module_with_data(target).unwrap(), "a kernel; // é", ONE_THREAD, 12, &[]);
        assert_eq!(words(&memory), [42, 9, 1], "{target}");
    }
}

#[test]
fn the_library_refuses_what_cannot_be_a_kernel() {
    let [halve] = &functions(HALVE)[..] else { unreachable!() };
    let [empty] = &functions("function %f() {\nblock0:\nreturn\n}")[..] else { unreachable!() };
    let cpu: Target = NATIVE.parse().unwrap();
    assert_eq!(Compiler::new(&cpu).compile_kernel(empty).unwrap_err().kind(), ErrorKind::Unsupported);
    let error = ObjectModule::new(&cpu).declare_kernel("k", &empty.signature).unwrap_err().to_string();
    assert!(error.contains("in %k: x86_64 is not a GPU"), "{error}");
    for target in GPUS {
        let mut module = ObjectModule::new(&target.parse().unwrap());
        assert_eq!(
            Compiler::new(module.target()).compile_kernel(halve).unwrap_err().kind(),
            ErrorKind::Invalid
        );
        assert!(
            module
                .declare_kernel("k", &halve.signature)
                .unwrap_err()
                .to_string()
                .contains("cannot have results")
        );
        let late = module.declare_function("late", Linkage::Export, &empty.signature).unwrap();
        module.define_function(late, &mut Context::for_function(empty.clone())).unwrap();
        assert!(
            module
                .declare_kernel("late", &empty.signature)
                .unwrap_err()
                .to_string()
                .contains("defined as a device function")
        );
        let (own, mut data) =
            (module.declare_data("own", Linkage::Export, true, true).unwrap(), DataDescription::new());
        data.define_zeroinit(4);
        module.define_data(own, &data).unwrap();
        assert!(
            module.finish().unwrap_err().to_string().contains("no thread-local symbols, and %own is one")
        );
    }
}

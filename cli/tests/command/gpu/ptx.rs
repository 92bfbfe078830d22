//! Tests specific to PTX.

use std::collections::BTreeSet;

use eyot::cranelift_codegen::ir::TrapCode;
use eyot::cranelift_module::{DataDescription, Linkage, Module};
use eyot::{Compiler, ObjectModule};
use eyot_harness::testing::{has_program, in_repository};

use super::cooperation::{KERNELS, module_with_a_table};
use super::locks::LOCKS;
use super::{ONE_THREAD, compiled, functions, launch, module_with_data, words};
use crate::{Folder, HALVE};

const TARGET: &str = "nvptx64 sm_90";

fn assemble(text: &[u8]) {
    if has_program("ptxas") {
        Folder::with(&[("a.ptx", str::from_utf8(text).unwrap())])
            .quietly("ptxas", &["-c", "-arch", "sm_90", "a.ptx"]);
    }
}

#[test]
fn ptxas_takes_modules_and_the_filetests() {
    assemble(&module_with_data(TARGET).unwrap());
    assemble(&module_with_a_table(TARGET, Linkage::Export).unwrap());
    assemble(&compiled(TARGET, LOCKS, "nested"));
    assemble(&compiled(TARGET, KERNELS, "divergent_pointer"));
    for entry in std::fs::read_dir(in_repository("filetests/runtests/nvptx")).unwrap() {
        let path = entry.unwrap().path();
        assemble(
            Folder::with(&[])
                .quietly("eyot", &["compile", path.to_str().unwrap(), "--target", TARGET])
                .as_bytes(),
        );
    }
}

#[test]
fn ptxas_puts_wide_kernel_parameters_at_the_same_offsets_on_every_gpu() {
    if !has_program("ptxas") {
        return;
    }
    let text = "function %k(i64, f32x8, i8, f32x16, i8x256) {
    block0(v0: i64, v1: f32x8, v2: i8, v3: f32x16, v4: i8x256):
        store aligned v3, v0
        return
    }";
    let ptx = String::from_utf8(compiled("nvptx64", text, "k")).unwrap();
    let folder = Folder::with(&[("a.ptx", &ptx)]);
    for gpu in ["sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"] {
        folder.quietly("ptxas", &["-arch", gpu, "a.ptx", "-o", "a.cubin"]);
        // In `.nv.info`, each parameter has a record of attribute 0x17: four zeros, its number and its offset.
        let cubin = std::fs::read(folder.path("a.cubin")).unwrap();
        let records = cubin.windows(12).filter(|record| record.starts_with(&[4, 0x17, 12, 0, 0, 0, 0, 0]));
        let offsets: BTreeSet<u16> =
            records.map(|record| u16::from_le_bytes([record[10], record[11]])).collect();
        assert_eq!(offsets, [0, 16, 48, 64, 128].into(), "{gpu}");
    }
}

#[test]
fn names_that_are_no_identifiers_are_spelled_apart() {
    let mut module = ObjectModule::new(&TARGET.parse().unwrap());
    let names = [
        ("plain_1", "plain_1"),
        ("a.b", "_$a$2eb"),
        ("a$2eb", "_$a$242eb"),
        ("_$a$2eb", "_$_$24a$242eb"),
        ("1", "_$1"),
        ("_", "_$_"),
        ("", "_$"),
        ("A7", "_$A7"),
        ("function_name", "_$function_name"),
        ("inlined_at", "_$inlined_at"),
        ("%tid", "_$$25tid"),
        ("$L0", "_$$24L0"),
        ("x;\n}é", "_$x$3b$0a$7d$c3$a9"),
    ];
    let mut nothing = DataDescription::new();
    nothing.define_zeroinit(0);
    for (name, _) in names {
        let id = module.declare_data(name, Linkage::Export, true, false).unwrap();
        module.define_data(id, &nothing).unwrap();
    }
    let text = String::from_utf8(module.finish().unwrap()).unwrap();
    let variables: Vec<&str> =
        text.lines().filter_map(|line| line.strip_prefix(".visible .global .align 8 .u8 ")).collect();
    assert_eq!(variables, names.map(|(_, spelling)| format!("{spelling}[1];")));
    assemble(text.as_bytes());
}

#[test]
fn a_function_has_tables_of_places_in_its_text() {
    let text =
        "function %f(i32) {\nfn0 = %g_h()\nblock0(v0: i32):\n@0007 trapz v0, user5\ncall fn0()\nreturn\n}";
    let code = Compiler::new(&TARGET.parse().unwrap()).compile(&functions(text)[0]).unwrap();
    let at = |offset: u32| str::from_utf8(&code.bytes()[offset as usize..]).unwrap().trim_start();
    let [trap] = code.traps() else { panic!("{:?}", code.traps()) };
    assert!(trap.code == TrapCode::unwrap_user(5) && at(trap.offset).starts_with("trap;"));
    let names: Vec<_> = code
        .relocations()
        .iter()
        .map(|place| at(place.offset).split(['(', ',', ']']).next().unwrap())
        .collect();
    assert_eq!(names, ["f", "g_h", "eyot_trap_pointer"]);
    let [(range, location)] = code.source_locations() else { panic!("{:?}", code.source_locations()) };
    assert!(location.bits() == 7 && at(range.start).starts_with("setp") && at(range.end).starts_with('{'));
}

#[test]
fn a_function_that_is_compiled_again_keeps_its_lines() {
    let text = String::from_utf8(module_with_a_table(TARGET, Linkage::Export).unwrap()).unwrap();
    let mut line = "";
    let lines_of = |wanted: &str| -> Vec<&str> {
        let of_wanted = |own| {
            line = str::strip_prefix(own, ".loc 1 ").unwrap_or(line);
            own.starts_with(wanted).then_some(line)
        };
        text.lines().map(str::trim).filter_map(of_wanted).collect()
    };
    let [calls, stores, ballots] = ["call", "st.global.b8", "vote"].map(lines_of);
    assert!(calls.contains(&"11 0") && stores == ["12 0"], "{text}");
    assert_eq!(ballots.iter().filter(|&&line| line == "21 0").count(), 2, "{text}");
}

#[test]
fn the_latest_version_named_is_the_target() {
    let folder = Folder::with(&[("a.clif", HALVE)]);
    for (target, version) in
        [("nvptx64", "sm_70"), ("nvptx64 sm_100 sm_80", "sm_100"), ("nvptx64-nvidia-cuda sm_89", "sm_89")]
    {
        let text = folder.quietly("eyot", &["compile", "a.clif", "--target", target]);
        assert!(text.contains(&format!("\n.target {version}\n")) && text.contains("mul.rn.f16"), "{text}");
        assert_eq!(folder.quietly("eyot", &["compile", "a.clif", "--target", target, "--emit", "obj"]), text);
    }
    let explained = folder.quietly("eyot", &["explain", "fadd", "f16x4", "--target", TARGET]);
    assert_eq!(explained.matches("add.rn.f16x2").count(), 2, "{explained}");
}

#[test]
fn what_ptx_cannot_express_is_a_named_error() {
    let with = |preamble: &str, body: &str| {
        format!("{HALVE}function %f(i64) tail {{\n{preamble}\nblock0(v0: i64):\n{body}\n}}")
    };
    for (text, error) in [
        (with("fn0 = %g() tail", "return_call fn0()"), "no tail calls, which `return_call` needs"),
        (with("fn0 = %halve(i64)", "call fn0(v0)\nreturn"), "in %f: %halve has two signatures"),
        (
            with("gv0 = symbol %halve", "v1 = symbol_value.i64 gv0\nstore v1, v0\nreturn"),
            "%halve is a function, and is used as data",
        ),
        (with("fn0 = %g(i64 sarg(4104))", "call fn0(v0)\nreturn"), "an `sarg` has 4104 bytes"),
        (with("ss0 = explicit_slot 600000000", "return"), "larger than the limit of 512 MiB"),
    ] {
        let output = Folder::with(&[("a.clif", &text)]).eyot(&["compile", "a.clif", "--target", TARGET]);
        assert!(output.code == 1 && output.stderr.contains(error), "{text}\n{}", output.stderr);
    }
    for (offset, pointee, error) in
        [(4, "other", "offset 4 is not aligned"), (8, "list", "%list closes a circle")]
    {
        let (mut module, mut data) = (ObjectModule::new(&TARGET.parse().unwrap()), DataDescription::new());
        let list = module.declare_data("list", Linkage::Export, true, false).unwrap();
        let pointee = module.declare_data(pointee, Linkage::Import, true, false).unwrap();
        data.define_zeroinit(16);
        let pointee = module.declare_data_in_data(pointee, &mut data);
        data.write_data_addr(offset, pointee, 0);
        module.define_data(list, &data).unwrap();
        let message = module.finish().unwrap_err().to_string();
        assert!(message.contains(error), "{message}");
    }
}

const C_CALLEES: &str = "
typedef _Float16 f16x4 __attribute__((vector_size(8)));
typedef struct { long long a, b; } Pair;
typedef struct { char a; int b; } Two;
int scalars(signed char a, unsigned short b, _Float16 c, double d) { return a + b + (int)c + (int)d; }
f16x4 vectors(f16x4 x, __int128 y) { return x + (_Float16)(int)(y >> 64); }
Two structures(Pair p) { return (Two){p.a, p.b}; }
";

const CALLER: &str = "function %k(i64) {
    fn0 = %scalars(i8 sext, i16 uext, f16, f64) -> i32
    fn1 = %vectors(f16x4, i128) -> f16x4
    fn2 = %structures(i64 sarg(16)) -> i8, i32
block0(v0: i64):
    v1 = iconst.i8 -3
    v2 = iconst.i16 0xff00
    v3 = f16const 0x1.0p4
    v4 = f64const 0x1.0p6
    v5 = call fn0(v1, v2, v3, v4)
    v6 = splat.f16x4 v3
    v7 = iconst.i64 5
    v8 = iconst.i64 16
    v9 = iconcat v7, v8
    v10 = call fn1(v6, v9)
    store v9, v0
    v11, v12 = call fn2(v0)
    store v10, v0+16
    store v5, v0+24
    store v11, v0+28
    store v12, v0+32
    return
}";

#[test]
fn calls_agree_with_clang() {
    if !has_program("clang-22") {
        return;
    }
    let arguments = [
        "--target=nvptx64-nvidia-cuda",
        "-march=sm_90",
        "--cuda-feature=+ptx80",
        "-O1",
        "-S",
        "c.c",
        "-o",
        "-",
    ];
    let theirs = Folder::with(&[("c.c", C_CALLEES)]).quietly("clang-22", &arguments);
    let ours = String::from_utf8(compiled(TARGET, CALLER, "k")).unwrap();
    // `ptxas` checks each of Eyot's declarations against Clang's definition.
    let joined = ours.replace(".extern", ".visible") + theirs.split_once(".address_size 64").unwrap().1;
    assemble(joined.as_bytes());
    let memory = launch(TARGET, joined.as_bytes(), "k", ONE_THREAD, 36, &[]);
    assert_eq!(words(&memory[16..]), [0x5000_5000, 0x5000_5000, 0xff00 - 3 + 16 + 64, 5, 16]);
}

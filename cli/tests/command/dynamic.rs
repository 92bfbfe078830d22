//! Dynamic vectors through each entry point, and the errors for those that have no meaning.

use eyot::cranelift_codegen::Context;
use eyot::cranelift_codegen::cursor::{Cursor, FuncCursor};
use eyot::cranelift_codegen::ir::{AbiParam, Endianness, InstBuilder, types};
use eyot::cranelift_module::{DataDescription, Linkage, Module};
use eyot::internals::{self, dynamic};
use eyot::{ErrorKind, JitModule, ObjectModule, Target, VectorInstBuilder};
use eyot_harness::clif::{ClifFile, function_text};
use eyot_harness::testing::in_repository;

use crate::{Folder, NATIVE};

fn examples() -> ClifFile {
    ClifFile::read(in_repository("filetests/runtests/dynamic_vectors.clif")).unwrap()
}

#[test]
fn they_print_as_text_that_reads_the_same() {
    for function in &examples().functions {
        let text = function_text(function);
        assert_eq!(function_text(&ClifFile::parse("a.clif", &text).unwrap().functions[0]), text);
        assert!(text.contains("xN"), "{text}");
    }
}

#[test]
fn legalized_clif_is_fixed_and_still_runs() {
    let folder = Folder::with(&[("in.clif", examples().text())]);
    for target in [NATIVE, "x86_64", "wasm64"] {
        folder
            .quietly("eyot", &["compile", "in.clif", "--target", target, "--emit", "clif", "-o", "out.clif"]);
        let text = folder.read("out.clif");
        cranelift_reader::parse_functions(&text[text.find("function").unwrap()..]).unwrap();
        assert_eq!(folder.quietly("eyot", &["run", "out.clif"]), "5 passed, 0 failed\n", "{target}");
    }
}

#[test]
fn explain_takes_them() {
    for (arguments, signature) in [
        (&["fadd", "f16x4xN"][..], "(f16x4, f16x4) -> f16x4"),
        (&["swiden_high", "i8x4xN"], "(i8x4) -> i16x2"),
        (&["extract_vector", "i32x4xN"], "(i32x4) -> i32x4"),
        (&["fp_round", "f16x4xN", "f32x4xN"], "(f32x4) -> f16x4"),
    ] {
        let text = Folder::with(&[]).quietly("eyot", &[&["explain", "--target", NATIVE], arguments].concat());
        assert!(text.contains("the scale 1\n") && text.contains(&format!("Code for {signature}")), "{text}");
    }
    let error = Folder::with(&[]).eyot(&["explain", "swiden_low", "i8x2xN"]).stderr;
    assert!(error.starts_with("`swiden_low` does not take the type i8x2xN"), "{error}");
}

#[test]
fn what_has_no_meaning_is_named() {
    for (preamble, body, message) in [
        (
            "",
            "v1 = extract_vector v0, 1",
            "4: in %f, at `v1 = extract_vector v0, 1`: the index 1 is past the end of i32x4xN",
        ),
        ("", "v1 = icmp eq v0, v0", "`icmp` has no meaning on i32x4xN"),
        ("", "v1 = extractlane v0, 0", "does not index into the type i32x4xN"),
        ("", "v1 = bitcast.i32x2xN v0", "cannot convert i32x4xN to i32x2xN: their sizes differ"),
        ("", "v1 = bitcast.f32x4xN v0 v2 = fcvt_to_sint_sat.i32x8 v1", "their lane counts differ"),
        (
            "gv0 = symbol %scale dt0 = i32x4*gv0",
            "",
            "2: in %f, at dt0: a dynamic vector's scale is a `dyn_scale",
        ),
        ("fn0 = %eyot_sextend(i32x4xN) -> i16x4xN", "v1 = call fn0(v0)", "the lanes must get wider"),
        ("fn0 = %eyot_sextend(i32x4xN)", "call fn0(v0)", "one argument and one result"),
    ] {
        let text = format!("function %f(i32x4xN) {{\n{preamble}\nblock0(v0: i32x4xN):\n{body}\nreturn\n}}\n");
        let output = Folder::with(&[("in.clif", &text)]).eyot(&["compile", "in.clif", "--target", NATIVE]);
        assert!(output.code == 1 && output.stderr.contains(message), "{text}{}", output.stderr);
    }
}

#[test]
fn a_scale_cannot_give_more_than_256_lanes() {
    let text = "function %f(i8) {\nblock0(v0: i8):\nv1 = splat.i8x32xN v0\nreturn\n}";
    let function = ClifFile::parse("a.clif", text).unwrap().functions.remove(0);
    dynamic::fix(&mut function.clone(), 8, Endianness::Little).unwrap();
    let error = dynamic::fix(&mut function.clone(), 16, Endianness::Little).unwrap_err();
    assert_eq!((error.kind(), error.entity().unwrap().to_string()), (ErrorKind::Limit, "inst0".to_owned()));
    assert!(error.to_string().starts_with("i8x32xN has 512 lanes"), "{error}");
}

/// CLIF has these operations only on short vectors, so the pass spells them lane by lane.
#[test]
fn long_operations_are_not_scalarized() {
    let target: Target = NATIVE.parse().unwrap();
    for operation in ["swiden_high v0", "snarrow v0, v1", "iadd_pairwise v0, v1", "extract_vector v0, 3"] {
        let text = format!(
            "function %f(i16x8xN, i16x8xN, i64) {{\nblock0(v0: i16x8xN, v1: i16x8xN, v2: i64):\nv3 = {operation}\nstore v3, v2\nreturn\n}}"
        );
        let mut function = ClifFile::parse("a.clif", &text).unwrap().functions.remove(0);
        dynamic::fix(&mut function, 4, Endianness::Little).unwrap();
        let mut compiler = eyot::Compiler::new(&target);
        compiler.set_listing(true);
        let code = compiler.compile(&function).unwrap();
        assert!(!code.listing().unwrap().contains("vpinsr"), "{operation}: {}", code.listing().unwrap());
    }
}

/// Defines a function that rounds its dynamic argument with the builder extension, and data that holds its address.
fn define_rounding(module: &mut dyn Module) {
    let mut context = Context::new();
    let function = &mut context.func;
    function.signature = module.make_signature();
    function.signature.params.push(AbiParam::new(types::F64X2XN));
    function.signature.returns.push(AbiParam::new(types::F32X2XN));
    let block = function.dfg.make_block();
    let x = function.dfg.append_block_param(block, types::F64X2XN);
    let mut cursor = FuncCursor::new(function);
    cursor.insert_block(block);
    let error = cursor.ins().fp_round(types::F32X2, x).unwrap_err().to_string();
    assert_eq!(error, "`fp_round` cannot convert f64x2xN to f32x2: only one of them is dynamic");
    let half = cursor.ins().fp_round(types::F16X2.vector_to_dynamic().unwrap(), x).unwrap();
    let single = cursor.ins().fp_extend(types::F32X2XN, half).unwrap();
    cursor.ins().return_(&[single]);
    let id = module.declare_function("rounded", Linkage::Export, &context.func.signature).unwrap();
    module.define_function(id, &mut context).unwrap();

    let (table, mut description) =
        (module.declare_anonymous_data(false, false).unwrap(), DataDescription::new());
    description.define_zeroinit(8);
    let reference = module.declare_func_in_data(id, &mut description);
    description.write_function_addr(0, reference);
    module.define_data(table, &description).unwrap();
}

#[test]
fn every_module_takes_them() {
    for name in internals::descriptions().flat_map(|description| description.names) {
        let mut module = ObjectModule::new(&name.parse().unwrap());
        define_rounding(&mut module);
        let bytes = module.finish().unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(!bytes.windows(6).any(|window| window == b"eyot_f"), "{name} imports an intrinsic");
        if name.starts_with("wasm") {
            wasmparser::validate(&bytes).unwrap();
        }
    }
    let mut module = JitModule::new(&Target::host().unwrap().finish().unwrap()).unwrap();
    define_rounding(&mut module);
    module.finalize_definitions().unwrap();
}

#[test]
fn a_kernel_takes_them() {
    let text = "function %k(i64, f32x4xN) {\nblock0(v0: i64, v1: f32x4xN):\nstore v1, v0\nreturn\n}";
    let folder = Folder::with(&[("dynamic.clif", text), ("fixed.clif", &text.replace("xN", ""))]);
    for target in ["nvptx64", "amdgcn"] {
        let compile = |file| folder.quietly("eyot", &["compile", file, "--target", target, "--kernel", "k"]);
        assert_eq!(compile("dynamic.clif"), compile("fixed.clif"));
    }
}

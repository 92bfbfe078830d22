//! The public interface, as an embedder uses it.

#![cfg(feature = "x86_64")]

use eyot::cranelift_codegen::cursor::{Cursor, FuncCursor};
use eyot::cranelift_codegen::gimli::write::Address;
use eyot::cranelift_codegen::ir::entities::AnyEntity;
use eyot::cranelift_codegen::ir::{ExternalName, Function, InstBuilder, TrapCode, types};
use eyot::cranelift_codegen::{Context, isa, settings, verify_function};
use eyot::{Compiler, Engine, ErrorKind, Handler, RelocationTarget, Target, VectorInstBuilder};

const ENGINES: [&str; 2] = ["x86_64 x86-64-v3", "x86_64"];

fn function(text: &str) -> Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

fn compiler(target: &str) -> Compiler {
    Compiler::new(&target.parse().unwrap())
}

fn plain_cranelift() -> isa::OwnedTargetIsa {
    isa::lookup_by_name("x86_64").unwrap().finish(settings::Flags::new(settings::builder())).unwrap()
}

#[test]
fn the_engine_is_native_from_level_3() {
    let engine = |text: &str| text.parse::<Target>().unwrap().engine();
    for flags in ["x86-64-v3", "x86-64-v4", "haswell", "alderlake", "znver1", "icelake-server"] {
        assert_eq!(engine(&format!("x86_64-unknown-linux-gnu {flags}")), Engine::Native, "{flags}");
    }
    for triple in ["x86_64-apple-darwin", "x86_64-pc-windows-msvc", "x86_64-pc-windows-gnu"] {
        assert_eq!(engine(&format!("{triple} haswell")), Engine::Native, "{triple}");
        assert_eq!(engine(&format!("{triple} haswell machine_code_cfg_info")), Engine::Stock, "{triple}");
    }
    for target in ["x86_64", "x86_64 ivybridge", "x86_64 x86-64-v3 has_fma=false", "x86_64-apple-darwin"] {
        assert_eq!(engine(target), Engine::Stock, "{target}");
    }
}

#[test]
fn features_bring_those_that_they_imply() {
    let has =
        |target: &str, feature| target.parse::<Target>().unwrap().features().any(|name| name == feature);
    assert!(has("x86_64 x86-64-v3", "has_avx") && has("x86_64 has_avx2=true", "has_avx"));
    assert!(!has("x86_64 has_avx2=false", "has_avx"));
    assert!(has("x86_64-apple-darwin", "has_sse41") && !has("x86_64-pc-windows-msvc", "has_sse41"));
    if cfg!(feature = "aarch64") {
        assert!(has("aarch64-apple-darwin", "has_fp16") && !has("aarch64-apple-ios", "has_fp16"));
    }
    assert!(!cfg!(feature = "riscv64") || has("riscv64 has_zfh", "has_zfhmin"));
}

#[test]
fn bad_settings_are_named() {
    for (target, expected) in [
        ("z80", "unknown target `z80`"),
        ("", "unknown target ``"),
        ("mips64", "there is no backend for mips64"),
        ("x86_64-unknown-linux-gnux32", "x86_64-unknown-linux-gnux32 has 32-bit pointers"),
        ("x86_64 has_fp16", "x86_64 has no flag `has_fp16`"),
        ("x86_64 opt_level", "the flag `opt_level` needs a value"),
        ("x86_64 opt_level=3", "bad value for the flag `opt_level`: expected any among none, speed"),
        (
            "x86_64 probestack_size_log2=99",
            "the stock engine needs `probestack_size_log2` to be from 4 to 29",
        ),
        ("x86_64 haswell=1", "`haswell` is a preset, and takes no value"),
    ] {
        let error = target.parse::<Target>().unwrap_err();
        assert!(error.kind() == ErrorKind::Settings && error.to_string().starts_with(expected), "{error}");
    }
    let mut builder = Target::lookup_by_name("x86_64").unwrap();
    let error = builder.enable("ivybridge").unwrap().engine(Engine::Native).finish().unwrap_err();
    assert!(error.to_string().ends_with("lacks has_avx2, has_fma, has_bmi1, has_bmi2, has_lzcnt"), "{error}");
}

#[test]
fn code_comes_with_relocations_and_traps() {
    let function = function(
        "function %f(i32) system_v {
            fn0 = %g() system_v
        block0(v0: i32):
            trapz v0, user3
            call fn0()
            return
        }",
    );
    for target in ENGINES {
        let mut compiler = compiler(&format!("{target} log2_min_function_alignment=7"));
        let code = compiler.compile(&function).unwrap();
        assert_eq!((code.alignment(), code.listing()), (128, None));
        let [relocation] = code.relocations() else { panic!("{:?}", code.relocations()) };
        assert_eq!(relocation.target, RelocationTarget::Name(ExternalName::testcase("g")));
        let trap = code.traps().iter().find(|trap| trap.code == TrapCode::unwrap_user(3)).unwrap();
        assert_eq!(code.bytes()[trap.offset as usize..][..2], [0x0f, 0x0b], "ud2");

        compiler.set_listing(true);
        let again = compiler.compile(&function).unwrap();
        assert!(again.bytes() == code.bytes() && again.listing().unwrap().contains("ret"));
    }
}

#[test]
fn an_invalid_function_is_an_error_at_its_instruction() {
    let text = "function %f(i32, i64) -> i32 {\nblock0(v0: i32, v1: i64):\nv2 = iadd v0, v1\nreturn v2\n}";
    let invalid = function(text);
    let culprit = invalid.layout.first_inst(invalid.layout.entry_block().unwrap()).map(AnyEntity::from);
    for mut compiler in ENGINES.map(compiler) {
        let error = compiler.compile(&invalid).unwrap_err();
        assert_eq!((error.kind(), error.entity()), (ErrorKind::Invalid, culprit));
        assert!(compiler.compile(&function(&text.replace("i64", "i32"))).is_ok());
    }
}

#[test]
fn legalized_functions_are_plain_clif() {
    let original =
        function("function %f(f16x4) -> f16x4 system_v {\nblock0(v0: f16x4):\nv1 = sqrt v0\nreturn v1\n}");
    let isa = plain_cranelift();
    for target in [Target::from_isa(isa.clone()).unwrap(), ENGINES[0].parse().unwrap()] {
        let mut function = original.clone();
        Compiler::new(&target).legalize(&mut function).unwrap();
        verify_function(&function, &*isa).unwrap();
        assert_ne!(function.to_string(), original.to_string());
        if target.engine() == Engine::Stock {
            Context::for_function(function).compile(&*isa, &mut Default::default()).unwrap();
        }
    }
}

/// The legalizer narrows this comparison's mask at more lanes than CLIF's `snarrow` takes.
#[cfg(feature = "riscv64")]
#[test]
fn a_wide_narrow_is_plain_clif() {
    let mut function = function(
        "function %f(f16x32) -> i16x32 fast {\nblock0(v0: f16x32):\nv1 = fcmp uno v0, v0\nreturn v1\n}",
    );
    compiler("riscv64 has_v has_zvl256b").legalize(&mut function).unwrap();
    verify_function(&function, &*plain_cranelift()).unwrap();
    assert!(function.to_string().contains("snarrow"));
}

#[test]
fn a_flag_that_cranelift_would_panic_without_is_asked_for() {
    let tail = function("function %f() tail {\nfn0 = %g() tail\nblock0:\nreturn_call fn0()\n}");
    let error = Compiler::new(&Target::from_isa(plain_cranelift()).unwrap()).compile(&tail).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("preserve_frame_pointers"));
    assert!(compiler("x86_64").compile(&tail).is_ok());
}

#[test]
fn a_context_that_is_no_address_is_refused() {
    let call = "try_call fn0(), sig0, block1, [context v0, default: block1]";
    let text = format!("function %f(f64) {{\nfn0 = %g() tail\nblock0(v0: f64):\n{call}\nblock1:\nreturn\n}}");
    let error = compiler("x86_64 x86-64-v3").compile(&function(&text)).unwrap_err();
    assert!(error.to_string().contains("`context` is an address, which f64 cannot hold"), "{error}");
}

#[test]
#[cfg(feature = "all-targets")]
fn soft_float_triples_are_refused() {
    use eyot::cranelift_codegen::{isa, settings};
    let soft = [
        "riscv64imac-unknown-none-elf",
        "aarch64-unknown-none-softfloat",
        "s390x-unknown-none-softfloat",
        "x86_64-unknown-none",
        "x86_64-unknown-uefi",
        "armv7-unknown-linux-gnueabi",
        "armv7-unknown-linux-musleabi",
        "armv7-linux-androideabi",
        "armv7a-none-eabi",
    ];
    for name in soft {
        let error = Target::lookup_by_name(name).unwrap_err().to_string();
        assert!(error.contains("is a soft-float target"), "{error}");
        let suggestion = error.split('`').nth(1).unwrap();
        assert!(suggestion.parse::<Target>().is_ok(), "{error}");
        if let Ok(builder) = isa::lookup_by_name(name) {
            let isa = builder.finish(settings::Flags::new(settings::builder())).unwrap();
            assert_eq!(Target::from_isa(isa).unwrap_err().to_string(), error);
        }
    }
    assert!("riscv64 has_f=false".parse::<Target>().is_err());
    for name in
        ["armv7", "armv7a-none-eabihf", "riscv64", "riscv64gc-unknown-none-elf", "aarch64-unknown-none"]
    {
        let error = name.parse::<Target>().err().map(|error| error.to_string());
        assert_eq!(error, None, "{name}");
    }
}

#[test]
fn signatures_that_cranelift_would_panic_on_are_refused() {
    for (target, signature, expected) in [
        ("x86_64", "(i64 sret) -> i8", "a signature with `sret` cannot have results"),
        ("x86_64", "() -> i64 sret", "`sret` and `sarg` are for parameters"),
        ("x86_64", "(i32 sret)", "is an address, of type i64"),
        ("x86_64", "(f32 sret)", "`sret` marks an address, which f32 cannot hold"),
        ("x86_64", "(i64 sret, i64 sret)", "only one `sret` parameter"),
        ("x86_64", "() probestack", "does not have the `probestack` convention"),
        ("x86_64", "() apple_aarch64", "does not have the `apple_aarch64` convention"),
        ("x86_64", "(i64 sarg(100000000))", "an `sarg` of more than 64 MiB"),
        ("aarch64", "(i64 sarg(4294967295))", "larger than the limit of 512 MiB"),
        ("x86_64", "(i64 sret) -> f32x8", "a signature with `sret` cannot have results"),
        ("aarch64", "(i64 sarg(8)) tail", "Cranelift's aarch64 backend does not have `sarg` with `tail`"),
        ("aarch64", "(i64 sret) tail", "does not have `sret` with `tail`"),
        ("s390x", "() winch", "does not have the `winch` convention"),
    ] {
        if target == "x86_64" || cfg!(feature = "all-targets") {
            let text = format!("function %f() {{\nsig0 = {signature}\nblock0:\nreturn\n}}");
            let stock = Target::lookup_by_name(target).unwrap().engine(Engine::Stock).finish().unwrap();
            let error = Compiler::new(&stock).compile(&function(&text)).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}

#[test]
fn bodies_that_cranelift_would_panic_on_are_refused() {
    for (target, preamble, inst, expected) in [
        ("x86_64", "gv0 = vmctx", "v1 = symbol_value.i64 gv0", "needs a symbol, and gv0 is not one"),
        ("x86_64", "gv0 = symbol %x\nstack_limit = gv0", "nop", "stack limits other than `vmctx`"),
        ("pulley64", "gv0 = vmctx\nstack_limit = gv0", "nop", "does not have stack limits"),
        ("pulley64", "gv0 = symbol tls %x", "v1 = tls_value.i64 gv0", "does not have thread-local storage"),
    ] {
        if target == "x86_64" || cfg!(feature = "all-targets") {
            let text = format!("function %f(i64 vmctx) {{\n{preamble}\nblock0(v0: i64):\n{inst}\nreturn\n}}");
            let error = compiler(target).compile(&function(&text)).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
    if let Ok(mut builder) = Target::lookup_by_name("riscv64") {
        let stock = builder.enable("enable_pinned_reg").unwrap().engine(Engine::Stock).finish().unwrap();
        let pinning = function("function %f(i64) {\nblock0(v0: i64):\nset_pinned_reg v0\nreturn\n}");
        let error = Compiler::new(&stock).compile(&pinning).unwrap_err();
        assert!(error.to_string().contains("does not have a pinned register"), "{error}");
    }
}

#[test]
fn vector_conversions_are_spelled_lane_by_lane() {
    let mut function = function("function %f(i8x2) -> i64x2 {\nblock0(v0: i8x2):\nnop\n}");
    let block = function.layout.entry_block().unwrap();
    let x = function.dfg.block_params(block)[0];
    let mut cursor = FuncCursor::new(&mut function).at_bottom(block);
    for (result, reason) in [
        (
            cursor.ins().vector_sextend(types::I16X4, x),
            "`vector_sextend` cannot convert i8x2 to i16x4: the lane counts differ",
        ),
        (cursor.ins().vector_uextend(types::I8X2, x), "the lanes must get wider"),
        (cursor.ins().vector_ireduce(types::I16X2, x), "the lanes must get narrower"),
        (cursor.ins().vector_uextend(types::F32X2, x), "the lanes must be integers"),
        (cursor.ins().fp_extend(types::F32X2, x), "the lanes must be floats"),
    ] {
        assert!(result.unwrap_err().to_string().ends_with(reason), "{reason}");
    }
    let wide = cursor.ins().vector_sextend(types::I64X2, x).unwrap();
    cursor.ins().return_(&[wide]);
    let lines: Vec<_> =
        function.layout.block_insts(block).map(|inst| function.dfg.display_inst(inst).to_string()).collect();
    let expected = [
        "v1 = extractlane.i8x2 v0, 0",
        "v2 = sextend.i64 v1",
        "v3 = extractlane.i8x2 v0, 1",
        "v4 = sextend.i64 v3",
        "v5 = scalar_to_vector.i64x2 v2",
        "v6 = insertlane.i64x2 v5, v4, 1",
        "return v6",
    ];
    assert_eq!(lines[1..], expected);
}

#[test]
fn targets_are_shared_and_compilers_are_sent() {
    let target: Target = ENGINES[0].parse().unwrap();
    let function = function("function %f(f16) -> f16 {\nblock0(v0: f16):\nv1 = ceil v0\nreturn v1\n}");
    let mut sent = Compiler::new(&target);
    std::thread::scope(|scope| {
        let first = scope.spawn(|| sent.compile(&function).unwrap());
        let second = scope.spawn(|| Compiler::new(&target).compile(&function).unwrap());
        assert_eq!(first.join().unwrap().bytes(), second.join().unwrap().bytes());
    });
}

#[test]
#[cfg(feature = "aarch64")]
fn aarch64_is_native_on_every_system_and_with_branch_protection() {
    for target in ["aarch64-apple-darwin", "aarch64-pc-windows-msvc", "aarch64 use_bti sign_return_address"] {
        assert_eq!(target.parse::<Target>().unwrap().engine(), Engine::Native, "{target}");
    }
}

#[test]
#[cfg(feature = "aarch64")]
fn aarch64_has_flags_for_sve() {
    let features = |target: &str| target.parse::<Target>().unwrap().features().collect::<Vec<_>>();
    assert_eq!(
        features("aarch64 has_sve2 sve_bits=256"),
        ["has_fp16", "has_sve", "has_sve2", "sve_bits=256"]
    );
    assert_eq!(features("aarch64 sve_bits=512 has_sve=on sve_bits=128"), ["has_fp16", "has_sve"]);
    for (target, expected) in [
        ("aarch64 has_sve sve_bits=384", "`sve_bits`: expected any among 128, 256, 512, 1024, 2048"),
        ("aarch64 has_sve sve_bits=", "bad value for the flag `sve_bits`"),
        ("aarch64 has_sve sve_bits", "the flag `sve_bits` needs a value"),
        ("aarch64 has_sve=2", "bad value for the flag `has_sve`"),
        ("aarch64 sve_bits=256", "`sve_bits=256` needs `has_sve`"),
        ("aarch64-apple-darwin has_sve2", "Apple's CPUs have no SVE"),
        ("x86_64 has_sve", "x86_64 has no flag `has_sve`"),
    ] {
        let error = target.parse::<Target>().unwrap_err();
        assert!(error.kind() == ErrorKind::Settings && error.to_string().contains(expected), "{error}");
    }
    let mut builder = Target::lookup_by_name("aarch64").unwrap();
    let stock = builder.enable("has_sve").unwrap().engine(Engine::Stock).finish().unwrap();
    assert_eq!(stock.features().collect::<Vec<_>>(), ["has_fp16"]);
    let longer = builder.set("sve_bits", "256").unwrap().finish().unwrap();
    assert_eq!(longer.features().collect::<Vec<_>>(), ["has_fp16", "sve_bits=256"]);
}

#[test]
#[cfg(feature = "armv7")]
fn armv7_has_its_own_flags_and_relocations() {
    let target: Target = "armv7-unknown-linux-gnueabihf flush_subnormals is_pic".parse().unwrap();
    assert_eq!((target.pointer_type().bits(), target.features().collect()), (32, vec!["flush_subnormals"]));
    let text = "function %f() -> i32 {\ngv0 = symbol %x\nblock0:\nv0 = symbol_value.i32 gv0\nreturn v0\n}";
    let code = Compiler::new(&target).compile(&function(text)).unwrap();
    assert_eq!(code.relocations()[0].kind, eyot::RelocationKind::Elf(96), "R_ARM_GOT_PREL");

    let refusal = |target: &str| target.parse::<Target>().unwrap_err().to_string();
    assert!(refusal("armv7-unknown-linux-gnueabi").contains("hard-float"));
    assert!(refusal("armv7 has_lse").contains("no flag `has_lse`"));
    let stock = Target::lookup_by_name("armv7").unwrap().engine(Engine::Stock).finish();
    assert!(stock.unwrap_err().to_string().contains("Cranelift has no backend for armv7"));
}

#[test]
#[cfg(all(feature = "powerpc64le", feature = "sparc64"))]
fn power_and_sparc_have_their_own_flags_and_relocations() {
    let text = "function %f() -> i64 {\ngv0 = symbol %x\nblock0:\nv0 = symbol_value.i64 gv0\nreturn v0\n}";
    // The last relocation is `R_PPC64_GOT16_LO_DS` or `R_SPARC_GOT10`, respectively.
    for (triple, flag, last) in [("powerpc64le", "power9", 59), ("sparc64", "has_fma", 13)] {
        let target: Target = format!("{triple}-unknown-linux-gnu {flag} is_pic").parse().unwrap();
        assert_eq!(target.features().collect::<Vec<_>>(), [flag]);
        let code = Compiler::new(&target).compile(&function(text)).unwrap();
        assert_eq!(code.relocations().last().unwrap().kind, eyot::RelocationKind::Elf(last));
        assert!(
            format!("{triple} has_avx")
                .parse::<Target>()
                .unwrap_err()
                .to_string()
                .contains("no flag `has_avx`")
        );
    }
}

#[test]
fn both_engines_give_a_runtime_its_tables() {
    let function = function(
        "function %f(i64, i32) -> i64 tail {
            ss0 = explicit_slot 8
            sig0 = () tail
            fn0 = colocated %g sig0
            fn1 = colocated patchable %probe() preserve_all
        block0(v0: i64, v1: i32):
            v2 = stack_addr.i64 ss0+4
            store v1, v2
        @0020 call fn0(), stack_map=[i32 @ ss0+4]
            call fn1()
        @0030 try_call fn0(), sig0, block1(v0), [context v0, tag7: block1(exn0), default: block1(exn1)]
        block1(v3: i64):
            return v3
        }",
    );
    for engine in ENGINES {
        let code = compiler(engine).compile(&function).unwrap();
        let [first, probe, last] = code.call_sites() else { panic!("{engine}: {:?}", code.call_sites()) };
        let location = |site: &eyot::CallSite| {
            let run =
                code.source_locations().iter().find(|(run, _)| run.contains(&(site.return_address - 1)));
            run.map(|(_, location)| location.bits())
        };
        assert_eq!([first, probe, last].map(location), [Some(0x20), None, Some(0x30)], "{engine}");
        assert!(
            matches!(first.stack_map[..], [(types::I32, offset)] if offset % 8 == 4 && offset < first.frame_size.unwrap())
        );
        assert!(
            matches!(code.patchable_calls(), [call] if *call == (probe.return_address - 5..probe.return_address))
        );
        let [
            Handler::ContextOnStack(context),
            Handler::Tag { tag, offset },
            Handler::Default { offset: other },
        ] = last.handlers[..]
        else {
            panic!("{engine}: {:?}", last.handlers)
        };
        assert!(context < last.frame_size.unwrap() && tag.as_u32() == 7 && offset != other, "{engine}");
        assert!(code.dwarf_unwind(Address::Constant(0)).is_some() && code.windows_unwind().is_none());
    }
    for target in ["x86_64-pc-windows-msvc", "x86_64-pc-windows-msvc x86-64-v3"] {
        let code = compiler(target).compile(&function).unwrap();
        assert!(code.dwarf_unwind(Address::Constant(0)).is_none());
        assert!(
            matches!(code.windows_unwind(), Some([entry]) if entry.code == (0..code.bytes().len() as u32))
        );
        let without = compiler(&format!("{target} unwind_info=false")).compile(&function).unwrap();
        assert!(without.windows_unwind().is_none());
    }
}

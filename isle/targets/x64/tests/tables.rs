//! What the backend tells an embedder about its code, and what it refuses. The functions need no legalizing.

use std::sync::Arc;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExceptionTag, SourceLoc, TrapCode, types};
use cranelift_codegen::settings::{self, Configurable, Flags};
use eyot_ir::{ErrorKind, Result};
use eyot_machine::backend::{Backend, Settings};
use eyot_machine::code::{Code, Handler};

const UD2: [u8; 2] = [0x0f, 0x0b];

fn backend(flags: &[(&str, &str)]) -> Result<Arc<dyn Backend>> {
    let mut builder = settings::builder();
    for (name, value) in flags {
        builder.set(name, value).unwrap();
    }
    let triple = "x86_64-unknown-linux-gnu".parse().unwrap();
    let settings = Settings { triple: &triple, flags: &Flags::new(builder), features: &[] };
    settings.check_flags()?;
    (eyot_x64::DESCRIPTION.native.as_ref().unwrap().new)(&settings)
}

fn compile(text: &str, flags: &[(&str, &str)]) -> Result<Code> {
    let function = &cranelift_reader::parse_functions(text).unwrap()[0];
    backend(flags)?.emitter()(function, false)
}

fn refusal(text: &str) -> (ErrorKind, String) {
    let error = compile(text, &[]).unwrap_err();
    (error.kind(), error.to_string())
}

fn at(code: &Code, offset: u32) -> &[u8] {
    &code.bytes[offset as usize..]
}

#[test]
fn traps_have_their_codes_and_source_locations() {
    let code = compile(
        "function %f(i64, i64) -> i64 {
        block0(v0: i64, v1: i64):
        @0010 trapz v0, user7
        @0020 v2 = load.i64 v0
        @0030 v3 = udiv v2, v1
        @0040 store notrap v3, v0
              return v3
        }",
        &[],
    )
    .unwrap();
    let location = |offset| code.source_locations.iter().find(|run| run.0.contains(&offset)).unwrap().1;
    let traps: Vec<_> = code.traps.iter().map(|trap| (trap.code, location(trap.offset))).collect();
    let expected = [
        (TrapCode::HEAP_OUT_OF_BOUNDS, 0x20),
        (TrapCode::INTEGER_DIVISION_BY_ZERO, 0x30),
        (TrapCode::unwrap_user(7), 0x10),
    ];
    assert_eq!(traps, expected.map(|(code, location)| (code, SourceLoc::new(location))));
    assert_eq!(at(&code, code.traps[2].offset), UD2);
}

#[test]
fn a_load_that_another_instruction_absorbs_keeps_its_location() {
    let code = compile(
        "function %f(i64, i64) -> i64 {
        block0(v0: i64, v1: i64):
        @0010 v2 = load.i64 v0
        @0020 v3 = isub v1, v2
              return v3
        }",
        &[],
    )
    .unwrap();
    let [trap] = code.traps[..] else { panic!("{:?}", code.traps) };
    assert_eq!(at(&code, trap.offset)[1], 0x2b, "the subtraction reads memory");
    let run = code.source_locations.iter().find(|run| run.0.contains(&trap.offset));
    assert_eq!(run.unwrap().1, SourceLoc::new(0x10));
}

#[test]
fn a_call_site_has_its_stack_map() {
    let code = compile(
        "function %f() {
            ss0 = explicit_slot 16
            ss1 = explicit_slot 16
            fn0 = colocated patchable %g() preserve_all
        block0:
            call fn0(), stack_map=[i32 @ ss1+4]
            return
        }",
        &[],
    )
    .unwrap();
    let ([site], [relocation]) = (&code.call_sites[..], &code.relocations[..]) else { panic!("{code:?}") };
    assert_eq!((&site.stack_map[..], site.frame_size), (&[(types::I32, 20)][..], Some(32)));
    assert_eq!((relocation.kind, relocation.addend), (Reloc::X86CallPCRel4.into(), -4));
    assert_eq!(relocation.offset + 4, site.return_address);
    assert_eq!(code.patchable_calls.first(), Some(&(site.return_address - 5..site.return_address)));
}

#[test]
fn handlers_are_listed_in_order() {
    let code = compile(
        "function %f(i64) {
            sig0 = () tail
            fn0 = colocated %g sig0
        block0(v0: i64):
            try_call fn0(), sig0, block1, [context v0, tag3: block2, default: block3]
        block1:
            return
        block2:
            trap user1
        block3:
            trap user2
        }",
        &[],
    )
    .unwrap();
    let trap =
        |number| code.traps.iter().find(|trap| trap.code == TrapCode::unwrap_user(number)).unwrap().offset;
    let expected = [
        Handler::ContextOnStack(0),
        Handler::Tag { tag: ExceptionTag::from_u32(3), offset: trap(1) },
        Handler::Default { offset: trap(2) },
    ];
    assert_eq!(code.call_sites[0].handlers, expected);
}

const EMPTY: &str = "function %f() {\nblock0:\nreturn\n}";

#[test]
fn flags_shape_the_code() {
    let plain = compile(EMPTY, &[]).unwrap();
    assert_eq!((&plain.bytes[..], plain.alignment, plain.unwind.is_some()), (&[0xc3][..], 16, true));
    assert_eq!(compile(EMPTY, &[("log2_min_function_alignment", "7")]).unwrap().alignment, 128);
    assert_eq!(compile(EMPTY, &[("unwind_info", "false")]).unwrap().unwind, None);
    assert_eq!(compile(EMPTY, &[("preserve_frame_pointers", "true")]).unwrap().bytes[0], 0x55);
    assert_eq!(compile(EMPTY, &[("bb_padding_log2_minus_one", "5")]).unwrap().bytes.len(), 17);
}

#[test]
fn flags_that_cannot_be_honoured_are_refused_by_name() {
    for flag in [("tls_model", "macho"), ("stack_switch_model", "basic"), ("probestack_size_log2", "40")] {
        let error = backend(&[flag]).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Settings);
        assert!(error.to_string().contains(flag.0), "{error}");
    }
}

#[test]
fn what_is_missing_is_named() {
    let (kind, message) = refusal("function %f() winch {\nblock0:\nreturn\n}");
    assert!(kind == ErrorKind::Unsupported && message.contains("`winch`"), "{message}");
    let (kind, message) = refusal("function %f() {\nfn0 = %g() winch\nblock0:\ncall fn0()\nreturn\n}");
    assert!(kind == ErrorKind::Unsupported && message.contains("`winch`"), "{message}");
    let (kind, message) =
        refusal("function %f(i64) {\nblock0(v0: i64):\nv1 = stack_switch v0, v0, v0\nreturn\n}");
    assert!(kind == ErrorKind::Unsupported && message.contains("`stack_switch`"), "{message}");
    let (kind, message) =
        refusal("function %f() -> i64 {\ngv0 = symbol tls %t\nblock0:\nv0 = tls_value.i64 gv0\nreturn v0\n}");
    assert!(kind == ErrorKind::Settings && message.contains("tls_model"), "{message}");
}

#[test]
fn frames_and_code_have_limits() {
    let with_slot =
        |bytes: u32| format!("function %f() {{\nss0 = explicit_slot {bytes}\nblock0:\nreturn\n}}");
    assert!(compile(&with_slot(1 << 29), &[]).is_ok());
    for bytes in [(1 << 29) + 1, u32::MAX] {
        let message = "the stack frame is larger than the limit of 512 MiB".to_owned();
        assert_eq!(refusal(&with_slot(bytes)), (ErrorKind::Limit, message));
    }
    let padded = compile(EMPTY, &[("bb_padding_log2_minus_one", "200")]);
    assert_eq!(padded.unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn long_chains_need_no_deep_stack() {
    let mut text = "function %f(i64) -> i64 {\nblock0(v0: i64):\n".to_owned();
    for value in 1..=30_000 {
        text += &format!("v{value} = bitcast.{} v{}\n", ["i64", "f64"][value / 10_000 % 2], value - 1);
        text += &if value % 3 == 0 { format!("jump block{value}\nblock{value}:\n") } else { String::new() };
    }
    text += "v30001 = bitcast.i64 v30000\nreturn v30001\n}";
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    let code = thread.spawn(move || compile(&text, &[]).unwrap()).unwrap().join().unwrap();
    assert!(code.bytes.len() < 32, "only the four changes of class remain");
}

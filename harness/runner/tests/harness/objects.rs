//! Objects for other machines, as LLVM's linkers and tools see them.

use std::process::Command;

use eyot::Target;
use eyot_harness::clif::ClifFile;
use eyot_harness::testing::has_program;
use eyot_harness::unit::Unit;
use object::{Object, ObjectSection, ObjectSymbol};

const CALLS: &str = "
function %outer(i64) -> i64, i64 {
    fn0 = %inner(i64) -> i64
block0(v0: i64):
    v1 = call fn0(v0)
    v2 = func_addr.i64 fn0
    return v1, v2
}
function %inner(i64) -> i64 {
block0(v0: i64):
    return v0
}";

const IMPORTS: &str = "
function %imports(f32) -> f32, i64, i64 {
    gv0 = symbol tls %local
    fn0 = %CeilF32(f32) -> f32
block0(v0: f32):
    v1 = call fn0(v0)
    v2 = func_addr.i64 fn0
    v3 = tls_value.i64 gv0
    return v1, v2, v3
}";

fn object(target: &str, text: &str) -> anyhow::Result<Vec<u8>> {
    let target: Target = target.parse()?;
    let file = ClifFile::parse("test.clif", text)?;
    let units = Unit::compile_all(&target, &file.for_target(&target)?.functions, false);
    eyot_harness::object::write(&target, &units.into_iter().collect::<Result<Vec<_>, _>>()?)
}

/// Runs `command` in a folder that holds `object` as `in.o`, and returns what it printed.
fn tool(command: &str, object: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.o"), object).unwrap();
    let (program, arguments) = command.split_once(' ').unwrap();
    let output = Command::new(program).args(arguments.split(' ')).current_dir(&folder).output().unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{command}: {complaints}");
    output.stdout
}

#[test]
fn elf_objects_link_into_shared_libraries() {
    if !has_program("ld.lld-22") || !has_program("llvm-dwarfdump-22") {
        return;
    }
    for target in
        ["x86_64 x86-64-v3", "x86_64", "aarch64", "armv7", "powerpc64le", "riscv64", "riscv64 has_c", "s390x"]
    {
        let text = [CALLS, IMPORTS].concat().replace("i64", if target == "armv7" { "i32" } else { "i64" });
        let bytes = object(&format!("{target} is_pic"), &text).unwrap();
        let library = tool("ld.lld-22 -shared -z text --eh-frame-hdr in.o -o -", &bytes);
        let frames = String::from_utf8(tool("llvm-dwarfdump-22 --eh-frame in.o", &library)).unwrap();
        let library = object::File::parse(&*library).unwrap();
        for symbol in ["outer", "inner", "imports"].map(|name| library.symbol_by_name(name).unwrap()) {
            let range = format!("pc={:08x}...{:08x}", symbol.address(), symbol.address() + symbol.size());
            assert!(frames.contains(&range), "{target}: no {range} in {frames}");
        }
        let file = object::File::parse(&*bytes).unwrap();
        assert!(file.symbol_by_name("ceilf").unwrap().is_undefined(), "{target}");
        assert!(file.section_by_name(".note.GNU-stack").is_some(), "{target}");
    }
}

#[test]
fn pulley_objects_have_their_calls_resolved() {
    let bytes = object("pulley64", CALLS).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let text = file.section_by_name(".text").unwrap();
    assert_eq!(text.relocations().count(), 0);
    let listing = pulley_interpreter::disas::Disassembler::disassemble_all(text.data().unwrap()).unwrap();
    let call = listing.lines().find(|line| line.contains("call")).unwrap();
    assert!(
        call.ends_with(&format!("target = {:#x}", file.symbol_by_name("inner").unwrap().address())),
        "{listing}"
    );

    let import = "function %f() {\nfn0 = %g()\nblock0:\ncall fn0()\nreturn\n}";
    let error = format!("{:#}", object("pulley64", import).unwrap_err());
    assert_eq!(error, "in %f: %g is not defined, and a Pulley object cannot import functions");
}

#[test]
fn a_call_out_of_reach_goes_through_a_veneer() {
    if !has_program("llvm-mc-22") {
        return;
    }
    let text = "function %f() tail {\nfn0 = colocated %far()\nblock0:\ncall fn0()\nreturn\n}";
    let function = &ClifFile::parse("test.clif", text).unwrap().functions[0];
    for (name, far, expected) in [
        ("aarch64", 1 << 40, "ldr x16, #8 br x16"),
        ("armv7", 1 << 30, "ldr pc, [pc, #-4]"),
        ("powerpc64le", 1 << 40, "mflr 0 bcl 20, 31, .+4 mflr 12 mtlr 0 ld 12, 24(12) mtctr 12 bctr nop"),
        ("sparc64", 1 << 40, "rd %pc, %g1 ldx [%g1+16], %g1 jmp %g1 nop"),
        ("riscv64", 1 << 40, "auipc t6, 0 ld t6, 16(t6) jr t6 nop"),
        ("s390x", 1 << 40, "lgrl %r1, 8 br %r1"),
    ] {
        let target = name.parse().unwrap();
        let unit = Unit::compile(&mut eyot::Compiler::new(&target), function).unwrap();
        let start = unit.code.bytes().len().next_multiple_of(16);
        let is_big_endian = matches!(name, "s390x" | "sparc64");
        let layout = eyot_link::Layout::new(
            eyot::internals::description(&target).linking().unwrap(),
            vec![unit.definition],
            is_big_endian,
        );
        let [code, ..] = layout.link([0; 4], &|_| Some(far)).unwrap();
        let [direct, ..] = layout.link([0; 4], &|_| Some(start as u64)).unwrap();
        assert_eq!(code[..start], direct[..start], "{name}");
        let reloads_toc =
            code.windows(8).any(|pair| pair[3] == 0x48 && pair[4..] == 0xe841_0018_u32.to_le_bytes());
        assert_eq!(reloads_toc, name == "powerpc64le");
        let address = if is_big_endian { far.to_be_bytes() } else { u64::to_le_bytes(far) };
        let length = code[start..].windows(8).position(|bytes| bytes == address).unwrap();
        let bytes: String = code[start..][..length].iter().map(|byte| format!("{byte} ")).collect();
        let listing = tool(&format!("llvm-mc-22 --disassemble --triple={name} in.o"), bytes.as_bytes());
        assert_eq!(
            String::from_utf8(listing).unwrap().split_whitespace().collect::<Vec<_>>().join(" "),
            expected
        );
    }
}

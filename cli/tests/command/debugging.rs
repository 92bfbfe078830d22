//! What debuggers and profilers see of objects and of JIT code.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![expect(unsafe_code, reason = "calls compiled code")]

use std::fs;
use std::process::Stdio;

use eyot::cranelift_module::{Linkage, Module};
use eyot::{JitModule, ObjectModule, SourceLine, Target};
use eyot_harness::testing::has_program;
use wasmparser::{Operator, Payload};

use crate::modules::{define, parse};
use crate::{Folder, NATIVE, finish, machine};

/// The division is on line 11, and the call on line 5.
const PROGRAM: &str = "; A comment.
function %outer(i32) -> i32 {
    fn0 = %inner(i32) -> i32
block0(v0: i32):
    v1 = call fn0(v0)
    v2 = iadd v1, v0
    return v2
}
function %inner(i32) -> i32 {
block0(v0: i32):
    @0fff v1 = udiv v0, v0
    return v1
}
";

const MAIN: &str = "int outer(int); int main(void) { return outer(7) - 8; }";

fn gdb(folder: &Folder, commands: &[&str], program: &[&str]) -> String {
    let commands = commands.iter().flat_map(|command| ["-ex", command]);
    let arguments: Vec<_> = ["-nx", "-batch"].into_iter().chain(commands).chain(["--args"]).collect();
    let output = finish(folder.command("gdb", &arguments).args(program));
    output.stdout + &output.stderr
}

fn assert_has_line(text: &str, parts: &[&str]) {
    assert!(text.lines().any(|line| parts.iter().all(|part| line.contains(part))), "{parts:?}:\n{text}");
}

#[test]
fn gdb_shows_an_objects_lines() {
    if !has_program("gdb") || !machine::X86_64.is_available() {
        return;
    }
    let saved = format!("\u{feff}{}", PROGRAM.replace('\n', "\r\n"));
    for (target, text) in [(NATIVE, PROGRAM), (NATIVE, &saved), ("x86_64", PROGRAM)] {
        let folder = Folder::with(&[("my code/a.clif", text), ("main.c", MAIN)]);
        folder.quietly("eyot", &["compile", "my code/a.clif", "-g", "--target", target, "-o", "a.o"]);
        folder.quietly("cc", &["main.c", "a.o", "-o", "main"]);
        let seen = gdb(&folder, &["cd /", "break a.clif:11", "run", "backtrace"], &["main"]);
        assert_has_line(&seen, &["11", "v1 = udiv v0, v0"]);
        assert_has_line(&seen, &["#0", "inner ()", "a.clif:11"]);
        assert_has_line(&seen, &["#1", "outer ()", "a.clif:5"]);
        assert_has_line(&seen, &["#2", "main ()"]);
    }
}

#[test]
fn line_tables_survive_linking_in_every_format() {
    let tools = ["llvm-dwarfdump-22", "llvm-symbolizer-22", "llvm-nm-22", "lld-link-22", "ld.lld-22"];
    if !tools.into_iter().all(has_program) {
        return;
    }
    let folder = Folder::with(&[("a.clif", PROGRAM), ("main.c", MAIN)]);
    let check = |target: &str, link: &[&str], file: &str| {
        folder.quietly("eyot", &["compile", "a.clif", "-g", "--target", target, "-o", "a.o"]);
        if let [linker, arguments @ ..] = link {
            folder.quietly(linker, arguments);
        }
        folder.quietly("llvm-dwarfdump-22", &["--verify", file]);
        let symbols = folder.quietly("llvm-nm-22", &[file]);
        let start = symbols.lines().find(|line| line.ends_with("inner")).unwrap().split(' ').next().unwrap();
        let start = u64::from_str_radix(start, 16).unwrap();
        let addresses: Vec<_> = (start..start + 64).map(|address| format!("{address:#x}")).collect();
        let arguments = ["--obj", file].into_iter().chain(addresses.iter().map(String::as_str));
        let places = folder.quietly("llvm-symbolizer-22", &arguments.collect::<Vec<_>>());
        assert!(places.trim_start_matches('_').starts_with("inner\n"), "{target}: {places}");
        assert!(places.contains("a.clif:11:"), "{target}: {places}");
    };
    let linux = machine::available().chain(
        [machine::Machine { target: "riscv64 engine=stock", ..machine::RISCV64 }, machine::S390X]
            .into_iter()
            .filter(|own| own.is_available()),
    );
    for machine in linux {
        // The C file's debug information comes first, so that no offset in Eyot's is zero.
        check(machine.target, &[machine.cc, "-g", "main.c", "a.o", "-o", "main"], "main");
    }
    for target in ["x86_64-pc-windows-msvc x86-64-v3", "aarch64-pc-windows-msvc"] {
        check(target, &["lld-link-22", "/debug:dwarf", "/dll", "/noentry", "a.o", "/out:a.dll"], "a.dll");
    }
    check("amdgcn", &["ld.lld-22", "-shared", "a.o", "-o", "a.so"], "a.so");
    // Mach-O's debug information stays in the object.
    check("x86_64-apple-darwin x86-64-v3", &[], "a.o");
    check("aarch64-apple-darwin", &[], "a.o");
}

#[test]
fn wasm_has_lines_as_a_module_and_after_linking() {
    if !["clang-22", "wasm-ld-22", "llvm-dwarfdump-22"].into_iter().all(has_program) {
        return;
    }
    let folder = Folder::with(&[("a.clif", PROGRAM), ("main.c", MAIN)]);
    let build = |target: &str| {
        let (files, object) =
            ([format!("module.{target}"), format!("linked.{target}")], format!("{target} relocatable"));
        folder.quietly("eyot", &["compile", "a.clif", "-g", "--target", target, "-o", &files[0]]);
        folder.quietly("eyot", &["compile", "a.clif", "-g", "--target", &object, "-o", "a.o"]);
        folder.quietly("clang-22", &["-target", target, "-g", "-c", "main.c"]);
        folder.quietly(
            "wasm-ld-22",
            &["-m", target, "--no-entry", "--export=main", "main.o", "a.o", "-o", &files[1]],
        );
        files
    };
    for file in ["wasm32", "wasm64"].map(build).as_flattened() {
        let bytes = fs::read(folder.path(file)).unwrap();
        wasmparser::validate(&bytes).unwrap();
        folder.quietly("llvm-dwarfdump-22", &["--verify", file]);
        let (mut code, mut division) = (0, 0);
        for payload in wasmparser::Parser::new(0).parse_all(&bytes) {
            match payload.unwrap() {
                Payload::CodeSectionStart { range, .. } => code = range.start,
                Payload::CodeSectionEntry(body) => {
                    let operators = body.get_operators_reader().unwrap().into_iter_with_offsets().flatten();
                    division += operators
                        .filter(|(own, _)| *own == Operator::I32DivU)
                        .map(|own| own.1)
                        .sum::<usize>();
                }
                _ => {}
            }
        }
        let found = folder.quietly("llvm-dwarfdump-22", &[&format!("--lookup={}", division - code), file]);
        assert!(found.contains("(\"inner\")") && found.contains("a.clif', line 11,"), "{file}: {found}");
    }
}

#[test]
fn ptx_has_lines_whatever_the_files_name() {
    let name = "\"caf\u{e9}\\\n.clif";
    let folder = Folder::with(&[(name, PROGRAM)]);
    folder.quietly("eyot", &["compile", name, "-g", "--target", "nvptx64", "-o", "a.ptx"]);
    let text = folder.read("a.ptx");
    assert_has_line(&text, &[".file 1 \"/", r#"/\042caf\303\251\134\012.clif""#]);
    let before_division = text.split_once("div.u32").unwrap().0;
    assert!(before_division.rsplit_once(".loc ").unwrap().1.starts_with("1 11 0\n"), "{text}");
    if has_program("ptxas") {
        folder.quietly("ptxas", &["-arch=sm_90", "-lineinfo", "-c", "a.ptx", "-o", "a.cubin"]);
        let cubin = fs::read(folder.path("a.cubin")).unwrap();
        assert!(String::from_utf8_lossy(&cubin).contains("042caf"));
    }
}

#[test]
fn lines_that_cannot_be_written_are_an_error() {
    let output = Folder::with(&[("a.clif", PROGRAM)]).eyot(&["compile", "a.clif", "-g"]);
    assert!(output.code == 1 && output.stderr.contains("only into an object"), "{}", output.stderr);

    let mut module = ObjectModule::new(&NATIVE.parse().unwrap());
    let function = parse(IN_MEMORY, &module).remove(1);
    let id = module.declare_function("f", Linkage::Export, &function.signature).unwrap();
    let position = |_| Some(SourceLine { file: "a\0b".into(), line: 1, column: 0 });
    assert!(module.set_source_lines(id, position).unwrap_err().to_string().contains("has not been defined"));
    define(&mut module, id, &function).unwrap();
    assert!(module.set_source_lines(id, position).unwrap_err().to_string().contains("source file's name"));
}

/// Source locations are hexadecimal.
const IN_MEMORY: &str = "
function u0:0(i32) -> i32 {
    fn0 = colocated u0:1(i32) -> i32
block0(v0: i32):
    @0014 v1 = call fn0(v0)
    @0015 v2 = iadd v1, v0
    @0015 return v2
}
function u0:1(i32) -> i32 {
block0(v0: i32):
    @0001 v1 = imul v0, v0
    @0002 v2 = udiv v1, v0
    @0002 return v2
}";

/// The tests below run this one in a process of its own.
#[test]
fn a_jit_with_lines_runs() {
    for library in ["/toy/freed.toy", "/toy/library.toy"] {
        let mut module = JitModule::new(&Target::host().unwrap().finish().unwrap()).unwrap();
        let functions = parse(IN_MEMORY, &module);
        let [outer, inner] = ["jit_outer", "jit\ninner"]
            .map(|name| module.declare_function(name, Linkage::Local, &functions[0].signature).unwrap());
        define(&mut module, inner, &functions[1]).unwrap();
        let position = |line| Some(SourceLine { file: library.into(), line, column: 3 });
        module.set_source_lines(inner, |location| position(location.bits().checked_add(100)?)).unwrap();
        module.finalize_definitions().unwrap();
        define(module.source_file("/toy/main.toy"), outer, &functions[0]).unwrap();
        module.finalize_definitions().unwrap();
        let code = module.get_finalized_function(outer).unwrap();
        println!("jit_outer is at {:x}", code.addr());
        // SAFETY: the function has this signature, and is not used again.
        unsafe {
            assert_eq!(std::mem::transmute::<*const u8, extern "C" fn(i32) -> i32>(code)(7), 14);
            module.free_memory();
        }
    }
}

const JIT_TEST: [&str; 3] = ["--exact", "debugging::a_jit_with_lines_runs", "--nocapture"];

#[test]
fn gdb_shows_the_names_and_lines_of_jit_frames() {
    if !has_program("gdb") {
        return;
    }
    let program = std::env::current_exe().unwrap();
    let commands =
        ["set breakpoint pending on", "break library.toy:102", "run", "backtrace", "maint info jit"];
    let seen = gdb(&Folder::with(&[]), &commands, &[&[program.to_str().unwrap()], &JIT_TEST[..]].concat());
    assert_has_line(&seen, &["inner ()", "library.toy:102"]);
    assert_has_line(&seen, &["#1", "jit_outer ()", "main.toy:20"]);
    assert_has_line(&seen, &["#2", "a_jit_with_lines_runs"]);
    // The first module's two batches have been withdrawn.
    let listed = seen.split_once("jit_code_entry address").unwrap().1;
    assert_eq!(listed.lines().filter(|line| line.starts_with("0x")).count(), 2, "{seen}");
}

#[test]
fn perf_gets_a_map_only_when_it_runs() {
    for is_under_perf in [false, true] {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(JIT_TEST).stdout(Stdio::piped()).env_remove("PERF_BUILDID_DIR");
        let child = command.envs(is_under_perf.then_some(("PERF_BUILDID_DIR", "unused"))).spawn().unwrap();
        let path = format!("/tmp/perf-{}.map", child.id());
        let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        let map = fs::read_to_string(&path).unwrap_or_default();
        _ = fs::remove_file(path);
        let rows: Vec<Vec<_>> = map.lines().map(|line| line.splitn(3, ' ').collect()).collect();
        let expected = if is_under_perf { ["jit inner", "jit_outer"].repeat(2) } else { Vec::new() };
        assert_eq!(rows.iter().map(|row| row[2]).collect::<Vec<_>>(), expected);
        assert!(rows.iter().skip(1).step_by(2).all(|row| printed.contains(&format!("is at {}\n", row[0]))));
    }
}

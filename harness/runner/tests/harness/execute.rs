//! Every runner reports results, traps and faults alike, and goes on after them.

use cranelift_codegen::ir::TrapCode;
use eyot::Target;
use eyot_harness::clif::{Choice, ClifFile};
use eyot_harness::execute::Argument::{Bytes, Pointer};
use eyot_harness::execute::{Executor, Loaded, Outcome, Program, Runner};
use eyot_harness::testing::{can_run, skip};

const CPUS: [&str; 5] = ["x86_64 x86-64-v3", "x86_64", "aarch64", "riscv64", "s390x"];

fn program(target: &Target, text: &str) -> Program {
    Program::compile(target, &ClifFile::parse("test.clif", text).unwrap().functions)
}

fn on_each(targets: &[&str], text: &str, check: impl Fn(&mut Loaded, &str)) {
    let mut executor = Executor::default();
    for name in targets {
        let target = name.parse().unwrap();
        if can_run(&target) {
            check(&mut executor.load(&program(&target, text)).unwrap(), name);
        }
    }
}

fn everywhere(text: &str, check: impl Fn(&mut Loaded, &str)) {
    on_each(&[&CPUS[..], &["pulley64"]].concat(), text, check);
}

fn returned(value: i32) -> Outcome {
    Outcome::Returned(vec![value.to_le_bytes().to_vec()])
}

#[test]
fn traps_have_their_codes() {
    let text = "function %f(i32, i32) -> i32 {
        block0(v0: i32, v1: i32):
            trapz v0, user7
            v2 = sdiv v0, v1
            return v2
        }";
    everywhere(text, |loaded, target| {
        for (x, y, expected) in [
            (0, 1, Outcome::Trapped(TrapCode::unwrap_user(7))),
            (6, 0, Outcome::Trapped(TrapCode::INTEGER_DIVISION_BY_ZERO)),
            (i32::MIN, -1i32, Outcome::Trapped(TrapCode::INTEGER_OVERFLOW)),
            (-6, 2, returned(-3)),
        ] {
            let outcome = loaded.call(0, &[Bytes(&x.to_le_bytes()), Bytes(&y.to_le_bytes())], &mut []);
            assert_eq!(outcome.unwrap(), expected, "{x} / {y} on {target}");
        }
    });
}

#[test]
fn a_buffer_ends_at_an_unmapped_page() {
    let text = "function %f(i64, i64) -> i32 {
        block0(v0: i64, v1: i64):
            v2 = iconst.i8 9
            store notrap v2, v0
            v3 = uload8.i32 notrap v1
            return v3
        }";
    everywhere(text, |loaded, target| {
        let mut buffer = [1, 2, 3];
        let outcome = loaded.call(0, &[Pointer(0), Pointer(3)], &mut buffer).unwrap();
        assert!(
            matches!(&outcome, Outcome::Faulted(why) if why.contains("unmapped")),
            "{outcome} on {target}"
        );
        assert_eq!(buffer, [9, 2, 3]);
        assert_eq!(loaded.call(0, &[Pointer(1), Pointer(2)], &mut buffer).unwrap(), returned(3), "{target}");
        assert_eq!(buffer, [9, 9, 3]);
    });
}

#[test]
fn each_call_of_a_batch_has_its_own_buffer_before_an_unmapped_page() {
    let text = "function %copy_indexed_byte(iptr) {
        block0(v0: iptr):
            v1 = uload8.iptr notrap v0
            v2 = iadd v0, v1
            v3 = load.i8 notrap v2
            store notrap v3, v0
            return
        }";
    let names = ["armv7", "wasm32", "sparc64", "s390x", "nvptx64 sm_90"];
    let mut executor = Executor::default();
    for target in names.iter().map(|name| name.parse::<Target>().unwrap()).filter(can_run) {
        let program = program(&target, &text.replace("iptr", &target.pointer_type().to_string()));
        let mut loaded = executor.load_on(Runner::emulating(&target).unwrap(), &program).unwrap();
        let outcome = loaded.call_batch(0, &mut [vec![1, 5, 6], vec![3, 7, 8]]).unwrap();
        let overran = matches!(outcome, Outcome::Faulted(_) | Outcome::Trapped(TrapCode::HEAP_OUT_OF_BOUNDS));
        assert!(overran, "{outcome} on {}", target.triple());

        let mut buffers = [vec![1, 5, 6], vec![2, 7, 8], vec![0, 9, 4]];
        assert_eq!(loaded.call_batch(0, &mut buffers).unwrap(), Outcome::Returned(Vec::new()));
        assert_eq!(buffers, [[5, 5, 6], [8, 7, 8], [0, 9, 4]], "{}", target.triple());
    }
}

#[test]
fn a_stack_overflow_fails_only_its_call() {
    let text = "function %depth(i32) -> i32 {
            ss0 = explicit_slot 2048
            fn0 = %depth(i32) -> i32
        block0(v0: i32):
            v1 = iconst.i32 1
            brif v0, block1, block2
        block1:
            v2 = isub v0, v1
            v3 = call fn0(v2)
            v4 = iadd v3, v1
            return v4
        block2:
            return v0
        }";
    everywhere(text, |loaded, target| {
        let mut call = |depth: i32| loaded.call(0, &[Bytes(&depth.to_le_bytes())], &mut []).unwrap();
        assert!(!matches!(call(i32::MAX), Outcome::Returned(_)), "{target}");
        assert_eq!(call(1000), returned(1000), "{target}");
    });
}

#[test]
fn symbols_have_storage() {
    let text = "function %count() -> i32 {
            gv0 = symbol %far+8
            gv1 = symbol colocated %near
            gv2 = symbol tls %local
            fn0 = %bump(i64) -> i32
        block0:
            v0 = symbol_value.i64 gv0
            v1 = symbol_value.i64 gv1
            v2 = tls_value.i64 gv2
            v3 = call fn0(v0)
            v4 = call fn0(v1)
            v5 = func_addr.i64 fn0
            v6 = call_indirect sig0, v5(v2)
            v7 = iadd v3, v4
            v8 = iadd v7, v6
            return v8
        }
        function %bump(i64) -> i32 {
        block0(v0: i64):
            v1 = load.i32 v0
            v2 = iconst.i32 1
            v3 = iadd v1, v2
            store v3, v0
            return v3
        }";
    let position_independent = CPUS.map(|name| format!("{name} is_pic"));
    let targets: Vec<&str> = position_independent.iter().map(String::as_str).chain(CPUS).collect();
    on_each(&targets, text, |loaded, target| {
        assert_eq!(loaded.call(0, &[], &mut []).unwrap(), returned(3), "{target}");
        assert_eq!(loaded.call(0, &[], &mut []).unwrap(), returned(6), "{target}");
    });
}

#[test]
fn library_calls_are_provided() {
    let text = "function %f(i64) -> i32 {
            fn0 = %Memmove(i64, i64, i64) -> i64
            fn1 = %Memset(i64, i32, i64) -> i64
            fn2 = %Memcmp(i64, i64, i64) -> i32
        block0(v0: i64):
            v1 = iconst.i64 1
            v2 = iconst.i64 3
            v3 = iadd v0, v1
            v4 = call fn0(v3, v0, v2)
            v5 = iconst.i32 7
            v6 = iconst.i64 4
            v7 = iadd v0, v6
            v8 = call fn1(v7, v5, v1)
            v9 = call fn2(v0, v3, v2)
            return v9
        }";
    everywhere(text, |loaded, target| {
        let mut buffer = [1, 2, 3, 4, 5, 6];
        assert_eq!(loaded.call(0, &[Pointer(0)], &mut buffer).unwrap(), returned(-1), "{target}");
        assert_eq!(buffer, [1, 1, 2, 3, 7, 6], "{target}");
    });
}

#[test]
fn a_machine_takes_new_code() {
    for target in CPUS.map(|name| name.parse().unwrap()).iter().filter(|target| can_run(target)) {
        let mut executor = Executor::default();
        for value in 1..4 {
            let text = format!("function %f() -> i32 {{\nblock0:\nv0 = iconst.i32 {value}\nreturn v0\n}}");
            let outcome = executor.load(&program(target, &text)).unwrap().call(0, &[], &mut []);
            assert_eq!(outcome.unwrap(), returned(value), "{target:?}");
        }
    }
}

#[test]
fn an_emulated_cpu_lacks_the_features_that_its_target_lacks() {
    let text = "function %f(i64) -> i32 {
        block0(v0: i64):
            v1 = iconst.i32 1
            v2 = atomic_rmw.i32 notrap add v0, v1
            v3 = clz v2
            v4 = ishl v2, v3
            v5 = ushr v4, v2
            return v5
        }";
    for (rich, plain) in
        [("x86_64 x86-64-v3", "x86_64"), ("aarch64 has_lse", "aarch64"), ("riscv64 has_zbb", "riscv64")]
    {
        let program = program(&rich.parse().unwrap(), text);
        for cpu in [rich, plain] {
            let runner = match Runner::emulating(&cpu.parse().unwrap()) {
                Ok(runner) => runner,
                Err(why) => return skip(why),
            };
            let mut executor = Executor::default();
            let mut loaded = executor.load_on(runner, &program).unwrap();
            match loaded.call(0, &[Pointer(0)], &mut [4, 0, 0, 0]).unwrap() {
                Outcome::Faulted(why) if cpu == plain => {
                    assert!(why.starts_with("an illegal instruction, at %"))
                }
                outcome => assert_eq!((cpu, outcome), (rich, returned(1 << 27))),
            }
        }
    }
}

#[test]
fn a_target_line_can_change_the_emulated_cpu() {
    let text = "function %f(i32) -> i32 {\nblock0(v0: i32):\nv1 = clz v0\nreturn v1\n}";
    for (words, runs) in [("", true), ("qemu_cpu=zbb=false", false)] {
        let named = Choice::of(&format!("riscv64 has_zbb {words}")).resolve().unwrap();
        let runner = match named.runner() {
            Ok(runner) => runner,
            Err(why) => return skip(why),
        };
        let (program, mut executor) = (program(&named.target, text), Executor::default());
        let outcome = executor.load_on(runner, &program).unwrap().call(0, &[Bytes(&[1, 0, 0, 0])], &mut []);
        assert_eq!(outcome.unwrap() == returned(31), runs, "{words}");
    }
}

#[test]
fn a_failure_spoils_only_the_callers() {
    let caller =
        |name, callee| format!("function %{name}() {{\nfn0 = %{callee}()\nblock0:\ncall fn0()\nreturn\n}}\n");
    let text = caller("a", "b") + &caller("b", "absent") + "function %c() {\nblock0:\nreturn\n}";
    let program = program(&"pulley64".parse().unwrap(), &text);
    assert_eq!(program.failure(0).unwrap().message, "it needs %b, which cannot run");
    assert_eq!(program.failure(1).unwrap().message, "it needs %absent, which is not defined");

    let mut executor = Executor::default();
    let mut loaded = executor.load(&program).unwrap();
    assert!(loaded.call(0, &[], &mut []).is_err());
    assert!(loaded.call(2, &[Pointer(0)], &mut []).is_err());
    assert_eq!(loaded.call(2, &[], &mut []).unwrap(), Outcome::Returned(Vec::new()));
}

#[test]
fn an_emulator_outlives_the_thread_that_started_it() {
    let target = "armv7".parse().unwrap();
    if !can_run(&target) {
        return;
    }
    let seven = program(&target, "function %f() -> i32 {\nblock0:\nv0 = iconst.i32 7\nreturn v0\n}");
    let call = |executor: &mut Executor| executor.load(&seven).unwrap().call(0, &[], &mut []).unwrap();
    let mut executor = Executor::default();
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| call(&mut executor)).join().unwrap()), returned(7));
    assert_eq!(call(&mut executor), returned(7));
}

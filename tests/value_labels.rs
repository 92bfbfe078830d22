//! Value labels and source locations, as a debugger relies on them.

#![cfg(feature = "all-targets")]

#[path = "value_labels/programs.rs"]
mod programs;
#[cfg(all(feature = "jit", target_arch = "x86_64", target_os = "linux"))]
#[path = "value_labels/stepping.rs"]
mod stepping;

use std::collections::BTreeSet;

use eyot::ValuePlace::{self, CfaOffset, Register};
use eyot::cranelift_codegen::entity::EntityRef;
use eyot::cranelift_codegen::ir::{
    Function, RelSourceLoc, Value, ValueLabel, ValueLabelAssignments, ValueLabelStart,
};
use eyot::{CompiledFunction, Compiler, Engine, Handler, Target};
use programs::Program;

const CPUS: [&str; 6] = ["x86_64", "aarch64", "riscv64", "armv7", "powerpc64le", "sparc64"];
const MODES: [&str; 3] =
    ["opt_level=none", "opt_level=speed", "opt_level=speed regalloc_algorithm=single_pass"];

fn target(text: &str, engine: Engine) -> Target {
    let mut words = text.split_whitespace();
    let mut builder = Target::lookup_by_name(words.next().unwrap()).unwrap();
    if text.starts_with("x86_64") {
        builder.apply("x86-64-v3").unwrap();
    }
    words.for_each(|word| _ = builder.apply(word).unwrap());
    builder.engine(engine).finish().unwrap()
}

fn compile(text: &str, engine: Engine, function: &Function) -> CompiledFunction {
    Compiler::new(&target(text, engine)).compile(function).unwrap()
}

/// `labels` has the number of each labelled value, and its label. `word` in the text is the target's pointer type.
fn labelled(text: &str, cpu: &str, labels: &[(usize, usize)]) -> Function {
    let text = text.replace("word", if cpu == "armv7" { "i32" } else { "i64" });
    let mut function = cranelift_reader::parse_functions(&text).unwrap().remove(0);
    function.collect_debug_info();
    for &(value, label) in labels {
        let start = ValueLabelStart { from: RelSourceLoc::default(), label: ValueLabel::new(label) };
        let table = function.dfg.values_labels.as_mut().unwrap();
        table.insert(Value::new(value), ValueLabelAssignments::Starts(vec![start]));
    }
    function
}

fn place(code: &CompiledFunction, label: usize, offset: u32) -> Option<ValuePlace> {
    let mut all = code.value_locations().iter().filter(|own| own.label.index() == label);
    all.find(|own| own.code.contains(&offset)).map(|own| own.place)
}

/// Where a debugger looks while the first call is in progress.
fn place_during_call(code: &CompiledFunction, label: usize) -> Option<ValuePlace> {
    place(code, label, code.call_sites()[0].return_address - 1)
}

#[test]
fn parameters_start_in_their_abi_registers() {
    let text = "function %f(i32, f64, f32) -> i32, f64 system_v {
        block0(v0: i32, v1: f64, v2: f32):
            v3 = imul v0, v0
            v4 = fpromote.f64 v2
            v5 = fadd v1, v4
            return v3, v5
        }";
    let expected = [[5, 17, 18], [0, 64, 65], [10, 42, 43], [0, 256, 0], [3, 33, 34], [8, 34, 37]];
    for (cpu, registers) in CPUS.into_iter().zip(expected) {
        for mode in MODES {
            let code = compile(
                &format!("{cpu} {mode}"),
                Engine::Native,
                &labelled(text, cpu, &[(0, 0), (1, 1), (2, 2)]),
            );
            // ARMv7 passes the f32 in the upper half of a register, and unpacks it.
            for (label, &number) in registers.iter().enumerate().take(if cpu == "armv7" { 2 } else { 3 }) {
                assert_eq!(place(&code, label, 0), Some(Register(number)), "{cpu} {mode}: {label}");
            }
        }
    }
}

#[test]
fn a_value_that_crosses_a_call_is_callee_saved_or_in_the_frame() {
    let text = "function %f(word) -> word system_v {
            fn0 = %g() system_v
        block0(v0: word):
            v1 = load.word v0
            call fn0()
            v2 = iadd v0, v1
            return v2
        }";
    let callee_saved = [
        vec![3, 12, 13, 14, 15],
        (19..29).collect(),
        [9].into_iter().chain(18..28).collect(),
        (4..11).collect(),
        (14..31).collect(),
        (16..30).collect(),
    ];
    let native = CPUS.into_iter().zip(callee_saved.clone()).map(|(cpu, saved)| (cpu, Engine::Native, saved));
    let stock = CPUS.into_iter().zip(callee_saved).take(3).chain([("s390x", (6..14).collect())]);
    for (cpu, engine, saved) in native.chain(stock.map(|(cpu, saved)| (cpu, Engine::Stock, saved))) {
        for mode in &MODES[..if engine == Engine::Native { 3 } else { 1 }] {
            let code = compile(&format!("{cpu} {mode}"), engine, &labelled(text, cpu, &[(0, 0), (1, 1)]));
            let after = code.call_sites()[0].return_address;
            for label in 0..2 {
                // SPARC's delay slot may be what saves the value.
                match if cpu == "sparc64" {
                    place(&code, label, after)
                } else {
                    place_during_call(&code, label)
                } {
                    Some(Register(number)) if saved.contains(&number) => {}
                    Some(CfaOffset(..0)) => {}
                    other => panic!("{cpu} {engine} {mode}: label {label} is at {other:?}"),
                }
            }
        }
    }
}

/// An exception table says by other means where its context is.
#[test]
fn frame_offsets_count_from_the_cfa() {
    let text = "function %f(word) -> word tail {
            ss0 = explicit_slot 40
            sig0 = (word) tail
            fn0 = %g sig0
        block0(v0: word):
            v1 = imul v0, v0
            v2 = stack_addr.word ss0
            try_call fn0(v2), sig0, block1, [ context v1, default: block1 ]
        block1:
            return v1
        }";
    for (cpu, cfa_above_frame_pointer) in CPUS.into_iter().zip([16, 16, 16, 8, 0, 2047]) {
        for mode in MODES {
            let code = compile(&format!("{cpu} {mode}"), Engine::Native, &labelled(text, cpu, &[(1, 0)]));
            let site = &code.call_sites()[0];
            let Handler::ContextOnStack(offset) = site.handlers[0] else { panic!("{cpu} {mode}: {site:?}") };
            let expected = i64::from(offset) - i64::from(site.frame_size.unwrap()) - cfa_above_frame_pointer;
            assert_eq!(place(&code, 0, site.return_address), Some(CfaOffset(expected)), "{cpu} {mode}");
        }
    }
}

#[test]
fn labels_survive_legalization() {
    let text = "function %f(f16, i8, word) -> i8, f16 fast {
        block0(v0: f16, v1: i8, v2: word):
            v3 = fmul v0, v0
            v4 = popcnt v1
            v5 = load.i16x2 v2
            v6 = iadd v5, v5
            v7 = uextend.i128 v4
            v8 = imul v7, v7
            store v6, v2+4
            store v8, v2+16
            return v4, v3
        }";
    let stock = [("x86_64", Engine::Stock), ("aarch64", Engine::Stock)];
    for (cpu, engine) in CPUS.map(|cpu| (cpu, Engine::Native)).into_iter().chain(stock) {
        for mode in &MODES[..if engine == Engine::Native { 2 } else { 1 }] {
            let code = compile(
                &format!("{cpu} {mode}"),
                engine,
                &labelled(text, cpu, &[(3, 3), (4, 4), (6, 6), (8, 8)]),
            );
            let mut found: BTreeSet<_> = code.value_locations().iter().map(|own| own.label.index()).collect();
            assert!(found.remove(&6) || !matches!(cpu, "x86_64" | "aarch64"), "{cpu} {engine} {mode}");
            assert_eq!(found, [3, 4].into(), "{cpu} {engine} {mode}");
        }
    }
}

#[test]
fn labels_survive_the_c_abi() {
    let text = "function %f(i32x16, i8x2, i32) -> i32 system_v {
            fn0 = %g(i32) -> i32, i32x16 system_v
        block0(v0: i32x16, v9: i8x2, v1: i32):
            v2, v3 = call fn0(v1)
            v4 = imul v2, v2
            return v4
        }";
    for cpu in CPUS {
        let code = compile(cpu, Engine::Native, &labelled(text, cpu, &[(1, 1), (2, 2)]));
        let found: BTreeSet<_> = code.value_locations().iter().map(|own| own.label.index()).collect();
        assert_eq!(found, [1, 2].into(), "{cpu}");
    }
}

#[test]
fn labels_survive_a_variadic_call() {
    let text = "function %f(i32) -> i32 system_v {
            fn0 = %eyot_variadic(i32)
            fn1 = %g() -> i32 system_v
        block0(v0: i32):
            v1 -> v0
            call fn0(v0)
            v2 = call fn1()
            v3 = imul v2, v1
            return v3
        }";
    for cpu in CPUS {
        let code = compile(cpu, Engine::Native, &labelled(text, cpu, &[(1, 1), (2, 2)]));
        let found: BTreeSet<_> = code.value_locations().iter().map(|own| own.label.index()).collect();
        assert_eq!(found, [1, 2].into(), "{cpu}");
    }
}

#[test]
fn a_spill_of_half_a_value_is_not_its_location() {
    let text = "function %f(i64, i64) tail {
            sig0 = () tail
            fn0 = %g sig0
        block0(v0: i64, v1: i64):
            v2 = load.i64 v0
            v3 = ireduce.i32 v2
            try_call fn0(), sig0, block1, [ default: block1 ]
        block1:
            v4 = imul v3, v3
            store v4, v1
            return
        }";
    let during_call = |label| {
        place_during_call(
            &compile("x86_64 opt_level=none", Engine::Native, &labelled(text, "x86_64", &[label])),
            0,
        )
    };
    assert_eq!(during_call((2, 0)), None);
    assert!(matches!(during_call((3, 0)), Some(CfaOffset(_))));
}

#[test]
fn labels_change_neither_the_code_nor_its_lines() {
    for (seed, cpu) in (0..).zip(CPUS.into_iter().chain(["wasm32"])) {
        for mode in &MODES[..if cpu == "wasm32" { 2 } else { 3 }] {
            let (target, program) =
                (target(&format!("{cpu} {mode}"), Engine::Native), Program::random(seed, true));
            let (mut function, mut compiler) = (program.function(&target), Compiler::new(&target));
            let code = compiler.compile(&function).unwrap();
            function.dfg.values_labels.as_mut().unwrap().clear();
            assert_eq!(code.source_locations(), compiler.compile(&function).unwrap().source_locations());
            function.dfg.values_labels = None;
            let plain = compiler.compile(&function).unwrap();
            assert_eq!(code.bytes(), plain.bytes(), "{cpu} {mode}");
            assert!(plain.value_locations().is_empty());
            assert_eq!(code.value_locations().is_empty(), cpu == "wasm32", "{cpu} {mode}");
            assert!(code.value_locations().is_sorted_by_key(|own| (own.code.start, own.label.index())));
            let mut ends = [0; programs::MOST_VARIABLES];
            for own in code.value_locations() {
                let previous_end = std::mem::replace(&mut ends[own.label.index()], own.code.end);
                assert!(previous_end <= own.code.start && !own.code.is_empty(), "{cpu} {mode}: {own:?}");
                assert!(own.code.end as usize <= code.bytes().len());
            }
        }
    }
}

fn lines(code: &CompiledFunction) -> BTreeSet<u32> {
    code.source_locations().iter().map(|run| run.1.bits()).collect()
}

#[test]
fn each_line_keeps_its_code() {
    let text = "function %f(word, word, i32) -> i32 system_v {
            fn0 = %g(i32, i32) -> i32 system_v
        block0(v0: word, v1: word, v2: i32):
            @01 v3 = iconst.i32 1234
            @02 v4 = iconst.i32 8
            @02 v5 = imul v2, v4
            @03 v6 = call fn0(v3, v5)
            @04 v7 = iconst.i32 7
            @04 v8 = udiv v6, v7
            @05 v9 = iconst.word 0
            @05 jump block1(v9)
        block1(v10: word):
            @06 v11 = iconst.word 4
            @06 v12 = imul v10, v11
            @06 v13 = iadd v0, v12
            @06 store v8, v13
            @07 v14 = iconst.word 1
            @07 v15 = iadd v10, v14
            @08 v16 = icmp ne v15, v1
            @08 brif v16, block1(v15), block2
        block2:
            @09 v17 = popcnt v8
            @0a return v17
        }";
    for cpu in CPUS {
        for mode in MODES {
            let code = compile(&format!("{cpu} {mode}"), Engine::Native, &labelled(text, cpu, &[]));
            assert_eq!(lines(&code), (1..=10).collect(), "{cpu} {mode}");
            let call = code.call_sites()[0].return_address - if cpu == "sparc64" { 8 } else { 1 };
            let run = code.source_locations().iter().find(|run| run.0.contains(&call));
            assert_eq!(run.map(|run| run.1.bits()), Some(3), "{cpu} {mode}");
        }
    }
}

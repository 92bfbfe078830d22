//! LLVM's code for `ops.ll` gives the results of the conformance files.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use common::{Device, Gpu, has_llvm, in_repository, note};
use eyot_simulator::Bias;

/// Each thread has this many bytes for its result, and for each of three operands.
const SLOT: usize = 64;
const FILLER: u8 = 0xcc;

/// The operands and the result of a run line, as bytes.
type Case = (Vec<u8>, Vec<u8>);

fn bytes_of(values: &str, types: &str) -> Vec<u8> {
    let sizes = types.split(", ").flat_map(|ty| {
        let (bits, lanes) = ty[1..].split_once('x').unwrap_or((&ty[1..], "1"));
        vec![bits.parse::<usize>().unwrap() / 8; lanes.parse().unwrap()]
    });
    let numbers = values.split([' ', ',', '[', ']']).filter_map(|word| word.strip_prefix("0x"));
    let numbers = numbers.map(|digits| u128::from_str_radix(digits, 16).unwrap().to_le_bytes());
    numbers.zip(sizes).flat_map(|(number, size)| number[..size].to_vec()).collect()
}

fn read_cases() -> BTreeMap<String, Vec<Case>> {
    let folder = in_repository("filetests/conformance").read_dir().unwrap();
    let mut cases = BTreeMap::<_, Vec<_>>::new();
    for path in folder.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("pitfalls.clif")) {
        let text = std::fs::read_to_string(path).unwrap();
        for function in text.split("function %").skip(1) {
            let (name, rest) = function.split_once('(').unwrap();
            let (parameters, results) = rest.split_once(" {").unwrap().0.split_once(") -> ").unwrap();
            for line in function.lines().filter(|line| line.starts_with("; run:")) {
                let (arguments, expected) = line.split_once('(').unwrap().1.split_once(") == ").unwrap();
                let case = (bytes_of(arguments, parameters), bytes_of(expected, results));
                cases.entry(name.to_string()).or_default().push(case);
            }
        }
    }
    cases
}

/// A function of `ops.ll`.
struct Operation<'a> {
    name: &'a str,
    text: &'a str,
    operands: usize,
}

impl Operation<'_> {
    fn kernel(&self) -> String {
        let mut body = String::new();
        for slot in 0..=self.operands {
            writeln!(
                body,
                "%p{slot} = getelementptr [4 x [{SLOT} x i8]], ptr %data, i32 %thread, i32 {slot}"
            )
            .unwrap();
        }
        let arguments: Vec<_> = (0..=self.operands).map(|slot| format!("ptr %p{slot}")).collect();
        let (name, arguments) = (self.name, arguments.join(", "));
        format!(
            "define KERNEL void @run_{name}(ptr %data) {{\n%thread = call i32 @THREAD()\n{body}\
             call void @{name}({arguments})\nret void\n}}\n"
        )
    }

    /// The result with each NaN replaced by the one that the conformance files expect. They fix the bits of a NaN
    /// only for sign operations, where LLVM's `fneg` and `fabs` in PTX do not keep them.
    fn with_canonical_nans(&self, result: &[u8], gpu: Gpu) -> Vec<u8> {
        let stored = self.text.split_once("  store ").unwrap().1.split_once('%').unwrap().0;
        let formats = [("half", 2, 10), ("float", 4, 23), ("double", 8, 52), ("fp128", 16, 112)];
        let is_exact = self.name.starts_with("fcopysign")
            || (gpu != Gpu::Ptx && (self.name.starts_with("fneg") || self.name.starts_with("fabs")));
        let Some(&(_, size, fraction)) = formats.iter().find(|format| stored.contains(format.0) && !is_exact)
        else {
            return result.to_vec();
        };
        let magnitude = u128::MAX >> (129 - 8 * size);
        let infinity = magnitude >> fraction << fraction;
        let lanes = result
            .chunks(size)
            .map(|lane| lane.iter().rev().fold(0, |all, &byte| all << 8 | u128::from(byte)));
        let lanes =
            lanes.map(|lane| if lane & magnitude > infinity { infinity | 1 << (fraction - 1) } else { lane });
        lanes.flat_map(|lane| lane.to_le_bytes()[..size].to_vec()).collect()
    }

    /// Runs all cases at once, a thread for each.
    fn check(&self, device: &mut Device, gpu: Gpu, cases: &[Case]) -> Result<(), String> {
        let mut data = vec![FILLER; cases.len() * 4 * SLOT];
        for ((operands, _), slots) in cases.iter().zip(data.chunks_mut(4 * SLOT)) {
            for (operand, slot) in
                operands.chunks(operands.len() / self.operands).zip(slots[SLOT..].chunks_mut(SLOT))
            {
                slot[..operand.len()].copy_from_slice(operand);
            }
        }
        let data = device.run(&format!("run_{}", self.name), 1, cases.len() as u32, &data);
        for ((operands, expected), slots) in
            cases.iter().zip(data.map_err(|stop| stop.to_string())?.chunks(4 * SLOT))
        {
            let (actual, beyond) = slots[..SLOT].split_at(expected.len());
            if self.with_canonical_nans(actual, gpu) != self.with_canonical_nans(expected, gpu)
                || beyond.iter().any(|&byte| byte != FILLER)
            {
                return Err(format!("{operands:02x?} gives {actual:02x?}, not {expected:02x?}"));
            }
        }
        Ok(())
    }
}

/// Checks every operation that LLVM `can_compile`. Exactly those in `wrong` must fail.
fn check_all(gpu: Gpu, can_compile: &dyn Fn(&str) -> bool, wrong: &[&str], floor: usize) {
    let Some(cases) = has_llvm().then(read_cases) else { return };
    let source = std::fs::read_to_string(in_repository("benches/data/ops.ll")).unwrap();
    let operations = source.split("define void @").skip(1).map(|text| {
        let (name, parameters) = text.lines().next().unwrap().split_once('(').unwrap();
        Operation {
            name,
            text: text.split_inclusive("\n}").next().unwrap(),
            operands: parameters.matches(',').count(),
        }
    });
    let operations: Vec<_> = operations.filter(|operation| can_compile(operation.name)).collect();
    let ir: String =
        operations.iter().map(|op| format!("define void @{}\n{}", op.text, op.kernel())).collect();
    let mut device = Device::compile(gpu, &ir);
    let mut failures = BTreeMap::new();
    for operation in &operations {
        // LLVM assumes that `v_sqrt_f16` is correctly rounded, but the manual guarantees only 0.51 ulp.
        let biases = if operation.name.starts_with("sqrt_f16") { 1 } else { 3 };
        for bias in [Bias::Nearest, Bias::Up, Bias::Down].into_iter().take(biases) {
            device.options.bias = bias;
            if let Err(failure) = operation.check(&mut device, gpu, &cases[operation.name]) {
                failures.entry(operation.name).or_insert(format!("{bias:?}: {failure}"));
            }
        }
    }
    let exact: Vec<_> =
        operations.iter().filter(|operation| !failures.contains_key(operation.name)).collect();
    let lines: usize = exact.iter().map(|operation| cases[operation.name].len()).sum();
    note(format_args!(
        "{gpu:?}: {} of {} functions are exact, on {lines} run lines",
        exact.len(),
        operations.len()
    ));
    assert_eq!(failures.keys().collect::<BTreeSet<_>>(), wrong.iter().collect(), "{failures:#?}");
    assert!(exact.len() >= floor);
}

/// Whether LLVM would need a library that the GPUs lack.
fn needs_quad_library(name: &str) -> bool {
    let is_inline =
        ["fneg", "fabs", "fcopysign"].iter().any(|op| name.starts_with(op)) || name.ends_with("f128_i128");
    name.contains("f128") && (!is_inline || name.starts_with("fcmp"))
}

#[test]
fn ptx() {
    let converts_i128 = |name: &str| name.starts_with("fcvt") && name.contains("i128");
    // LLVM builds this one from `abs.f16` and `neg.f16`, which need not keep the bits of a NaN.
    check_all(Gpu::Ptx, &|name| !needs_quad_library(name) && !converts_i128(name), &["fcopysign_f16"], 439);
}

#[test]
fn gfx1100() {
    // LLVM's inline conversion treats the top bit of an unsigned i128 as a sign, on x86-64 as well.
    let wrong = ["fcvt_from_uint_f128_i128"];
    check_all(Gpu::Rdna, &|name| !needs_quad_library(name) && !name.contains("sat_i128"), &wrong, 447);
}

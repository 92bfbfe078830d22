//! No instruction leaves live data below the red zone, and none skips a guard page.

use super::shapes::{self, Chain};
use crate::Folder;
use crate::machine::{AARCH64, ARMV7, Machine, POWER8, RISCV64, S390X, SPARC64, X86_64};

/// The chains, compiled for one machine.
struct Subject {
    machine: Machine,
    is_stock: bool,
    chains: Vec<Chain>,
    folder: Folder,
}

impl Subject {
    fn new(machine: Machine, engine: &str, most_values: u32) -> Option<Self> {
        let chains = machine.is_available().then(|| shapes::chains(most_values))?;
        let (clif, list) = shapes::sources(&chains, false);
        let folder = Folder::with(&[
            ("a.clif", &machine.clif(&clif)),
            ("chains.h", &list),
            ("machine.h", include_str!("machine.h")),
            ("guard_page.c", include_str!("guard_page.c")),
            ("red_zone.c", include_str!("red_zone.c")),
        ]);
        // The optimizer would keep the slots' values in registers.
        let target = format!("{} opt_level=none enable_verifier=false", machine.target);
        folder.quietly("eyot", &["compile", "a.clif", "--target", &target, "--engine", engine, "-o", "a.o"]);
        Some(Self { machine, is_stock: engine == "stock", chains, folder })
    }

    fn run(&self, program: &str) -> String {
        let flags = ["-O2", "-no-pie", "-pthread", "-fno-stack-clash-protection"];
        self.folder.quietly(self.machine.cc, &[&flags[..], &[program, "a.o", "-o", "main"]].concat());
        self.machine.run(&self.folder)
    }

    /// Each output line that starts with a chain's number reports a problem with that chain.
    fn assert_no_problems(&self, output: &str) {
        let problem = |line: &str| {
            let (number, problem) = line.split_once(' ')?;
            let chain = &self.chains[number.parse::<usize>().unwrap()];
            // In a stock `preserve_all` function, the stack probes are loads after Cranelift's prologue has moved SP.
            let is_expected = self.is_stock && chain.preserves_all() && problem.starts_with("moved");
            (!is_expected).then(|| format!("{problem}: {chain:?}\n"))
        };
        let problems: String = output.lines().filter_map(problem).collect();
        assert!(problems.is_empty() && output.ends_with("done\n"), "{}:\n{problems}", self.machine.target);
    }

    fn check_red_zone(&self) {
        self.assert_no_problems(&self.run("red_zone.c"));
    }

    fn check_guard_page(&self) {
        let output = self.run("guard_page.c");
        self.assert_no_problems(&output);
        // Only the smallest frames never reach the guard page.
        assert!(output.matches("faulted").count() + 10 > self.chains.len(), "{output}");
    }
}

fn check(machine: Machine, engine: &str, most_values: u32) {
    if let Some(subject) = Subject::new(machine, engine, most_values) {
        subject.check_red_zone();
        subject.check_guard_page();
    }
}

/// This many arguments fill more than a page.
const MANY: u32 = 600;

#[test]
fn x86_64() {
    check(X86_64, "native", MANY);
}

#[test]
fn aarch64() {
    check(AARCH64, "native", MANY);
}

#[test]
fn armv7() {
    check(ARMV7, "native", 2 * MANY);
}

/// The stack arguments also exceed the range of `addi`'s immediate.
#[test]
fn power() {
    check(POWER8, "native", 4200);
}

#[test]
fn sparc() {
    check(SPARC64, "native", MANY);
}

#[test]
fn riscv64() {
    check(RISCV64, "native", MANY);
}

#[test]
fn stock_x86_64() {
    check(X86_64, "stock", MANY);
}

#[test]
fn stock_aarch64() {
    check(AARCH64, "stock", MANY);
}

/// Checks only the guard page, since `red_zone.c` cannot step through variable-length instructions.
#[test]
fn stock_riscv64_and_s390x() {
    let with_extensions = Machine { target: "riscv64 has_v has_zca", ..RISCV64 };
    for machine in [RISCV64, with_extensions, S390X] {
        Subject::new(machine, "stock", MANY).iter().for_each(Subject::check_guard_page);
    }
}

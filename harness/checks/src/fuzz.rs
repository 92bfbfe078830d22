//! The bodies of the fuzz targets. On a finding, each writes it out and then panics.

use std::sync::LazyLock;

use anyhow::Result;
use eyot::{Compiler, Engine};
use eyot_generator::kernels::Kernel;
use eyot_generator::{Dice, random};
use eyot_harness::clif::{Choice, ClifFile, NamedTarget, function_text};

use crate::differential::reduce_and_save;
use crate::kernels::KernelTrial;
use crate::{Subject, Trial, targets};

const INPUTS: usize = 6;

fn runnable(subjects: Result<Vec<Subject>>) -> Vec<Subject> {
    let filter = std::env::var("EYOT_TARGET").ok();
    let subjects = subjects.and_then(|subjects| targets::runnable(subjects, filter.as_deref()));
    let subjects = subjects.unwrap_or_else(|error| panic!("{error:#}"));
    assert!(!subjects.is_empty(), "this machine can run none of the fuzz target's subjects");
    subjects
}

fn is_for_the_host(subject: &Subject) -> bool {
    subject
        .target()
        .is_some_and(|target| target.triple().architecture == eyot::target_lexicon::HOST.architecture)
}

fn is_native(subject: &Subject) -> bool {
    subject.target().is_some_and(|target| target.engine() == Engine::Native)
}

fn pick<'a>(subjects: &[&'a Subject], dice: &mut Dice) -> Option<&'a Subject> {
    (!subjects.is_empty()).then(|| dice.pick(subjects))
}

/// Runs one random case on subjects of one model.
fn compare(subjects: &[&Subject], dice: &mut Dice) {
    let model = subjects[0].model();
    let (seed, lacks) = (dice.bits() as u64, subjects[0].lacks());
    let mut values = Dice::seeded(seed);
    let case = match seed % 6 {
        0 => random::dynamic_case(lacks, "fuzzed", model.pointer, model.vector_scale, dice),
        _ => random::case_without(lacks, "fuzzed", model.pointer, dice),
    };
    let inputs = (0..INPUTS).map(|_| case.random_input(model.byte_order, &mut values)).collect();
    let trial =
        Trial::new(case, model, inputs).unwrap_or_else(|stop| panic!("the generator is at fault: {stop}"));
    for subject in subjects.iter().filter(|subject| subject.accepts(&trial.case)) {
        if let Some(finding) = subject.check(&trial) {
            panic!("[{}] {}", subject.name(), reduce_and_save(subject, &trial, &finding));
        }
    }
}

fn compare_one_of(subjects: &[Subject], bytes: &[u8]) {
    let mut dice = Dice::fuzzed(bytes);
    compare(&[&subjects[dice.below(subjects.len() as u32) as usize]], &mut dice);
}

/// Compares the reference evaluator with the legalized CLIF of every legality table, and with `cranelift-interpreter`.
pub fn legalize(bytes: &[u8]) {
    static SUBJECTS: LazyLock<Vec<Subject>> = LazyLock::new(|| {
        let lists =
            [targets::minimal(), targets::legalized(), Subject::interpreted().map(|subject| vec![subject])];
        runnable(
            lists.into_iter().collect::<Result<Vec<_>>>().map(|lists| lists.into_iter().flatten().collect()),
        )
    });
    compare_one_of(&SUBJECTS, bytes);
}

/// Compares native and stock code for the host with the reference evaluator. CLIF lets their NaNs differ, so they are
/// not compared with each other.
pub fn native(bytes: &[u8]) {
    static SUBJECTS: LazyLock<Vec<Subject>> = LazyLock::new(|| {
        runnable(targets::compiled().map(|all| all.into_iter().filter(is_for_the_host).collect()))
    });
    let mut dice = Dice::fuzzed(bytes);
    let (native, mut stock): (Vec<_>, Vec<_>) = SUBJECTS.iter().partition(|subject| is_native(subject));
    let native = pick(&native, &mut dice);
    stock.retain(|stock| native.is_none_or(|native| native.model() == stock.model()));
    let subjects: Vec<_> = native.into_iter().chain(pick(&stock, &mut dice)).collect();
    compare(&subjects, &mut dice);
}

/// Compares the reference evaluator with code under QEMU, in Wasmtime, in Pulley and on the GPU simulators.
pub fn foreign(bytes: &[u8]) {
    static SUBJECTS: LazyLock<Vec<Subject>> = LazyLock::new(|| {
        runnable(targets::compiled().map(|all| all.into_iter().filter(|x| !is_for_the_host(x)).collect()))
    });
    compare_one_of(&SUBJECTS, bytes);
}

/// Compares the generator's oracle with a kernel of cooperating threads on a GPU simulator.
pub fn kernels(bytes: &[u8]) {
    static SUBJECTS: LazyLock<Vec<Subject>> = LazyLock::new(|| runnable(crate::kernels::subjects()));
    let mut dice = Dice::fuzzed(bytes);
    let subject = &SUBJECTS[dice.below(SUBJECTS.len() as u32) as usize];
    let trial = KernelTrial::new(Kernel::random(&mut dice));
    if trial.check(subject).is_some() {
        let saved = trial.reduce_and_save(subject, "fuzzed_kernel");
        panic!("[{}] {}", subject.name(), saved.unwrap_or_else(|error| format!("{error:#}")));
    }
}

/// Checks that any text compiles or is refused with an error, and that what compiles round-trips through printing.
pub fn text(bytes: &[u8]) {
    static FALLBACK: LazyLock<NamedTarget> =
        LazyLock::new(|| Choice::of(targets::TARGETS[0]).resolve().expect("a listed target"));
    let Ok(file) = ClifFile::parse("fuzzed.clif", &String::from_utf8_lossy(bytes)) else { return };
    let named = file.targets(&Choice::default()).into_iter().flatten().next();
    let target = &named.as_ref().unwrap_or(&FALLBACK).target;
    let Ok(file) = file.for_target(target) else { return };
    for (index, function) in file.functions.iter().enumerate() {
        file.run_lines(index).for_each(drop);
        if cranelift_codegen::verify_function(function, target.flags()).is_err() {
            continue;
        }
        match Compiler::new(target).compile(function) {
            Ok(_) => {
                let text = function_text(function);
                let reread =
                    ClifFile::parse("printed.clif", &text).unwrap_or_else(|error| panic!("{error}\n{text}"));
                assert_eq!(function_text(&reread.functions[0]), text);
            }
            Err(error) => assert!(error.kind() != eyot::ErrorKind::Internal, "{error}"),
        }
    }
}

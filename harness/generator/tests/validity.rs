//! The generator is only as good as its cases are valid, defined and varied.

use std::collections::HashSet;

use cranelift_codegen::ir::{Endianness, Opcode, types};
use cranelift_codegen::{settings, verify_function};
use eyot_generator::cases::hazards;
use eyot_generator::{Case, DATA_SYMBOL, Dice, cases, random};
use eyot_reference::{Config, Datum, Evaluator, Stop};

/// Verifies and evaluates a case, and returns whether it ran to its end.
fn runs_to_its_end(case: &Case, config: Config, dice: &mut Dice) -> bool {
    for function in &case.functions {
        let verdict = verify_function(function, &settings::Flags::new(settings::builder()));
        verdict.unwrap_or_else(|errors| panic!("{errors}{function}"));
    }
    let mut evaluator = Evaluator::new(&case.functions, config);
    let zeros = evaluator.allocate(&[0; 4]);
    evaluator.define_symbol(&format!("%{DATA_SYMBOL}"), zeros);
    let buffer = evaluator.allocate(&case.random_input(config.byte_order, dice));
    match evaluator.call(0, &[Datum::from_bits(config.pointer, buffer.into())]) {
        Ok(_) => true,
        Err(Stop::Trap(_) | Stop::Unspecified) => false,
        Err(stop) => panic!("{stop}\n{}", case.functions[0]),
    }
}

fn opcodes(case: &Case) -> impl Iterator<Item = Opcode> {
    case.functions.iter().flat_map(|function| {
        let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
        insts.map(|inst| function.dfg.insts[inst].opcode())
    })
}

#[test]
fn listed_cases_are_valid_and_distinctly_named() {
    let mut names = HashSet::new();
    let plain = [cases::operations, cases::constants, cases::shapes, cases::conversions, cases::control];
    let hazards =
        [hazards::buffer_ends, hazards::junk, hazards::spills, hazards::distances, hazards::offsets];
    for list in plain.into_iter().chain(hazards) {
        for case in list(types::I64) {
            runs_to_its_end(&case, Config::default(), &mut Dice::seeded(0));
            assert!(names.insert(case.name()), "two cases are named {}", case.name());
        }
    }
}

#[test]
fn dynamic_cases_are_valid_and_have_every_opcode_with_a_meaning() {
    use Opcode::*;
    let mut seen = HashSet::new();
    for vector_scale in [1, 16] {
        let (mut names, config) = (HashSet::new(), Config { vector_scale, ..Config::default() });
        for case in cases::dynamic(types::I64, vector_scale) {
            assert!(runs_to_its_end(&case, config, &mut Dice::seeded(0)), "{}", case.name());
            assert!(names.insert(case.name()), "two cases are named {}", case.name());
            seen.extend(opcodes(&case));
        }
    }
    let takes_one = |opcode: &&Opcode| {
        let allowed = opcode.constraints().ctrl_typeset();
        allowed.is_some_and(|allowed| [types::I16X8XN, types::F32X4XN].iter().any(|&ty| allowed.contains(ty)))
    };
    let missing = Opcode::all().iter().filter(takes_one).filter(|opcode| !seen.contains(opcode));
    // The verifier refuses the first three, and a comparison's result is a scalar.
    let expected = HashSet::from([Insertlane, Extractlane, TlsValue, Icmp, Fcmp]);
    assert_eq!(missing.copied().collect::<HashSet<_>>(), expected);
}

#[test]
fn random_cases_mostly_return_and_use_every_opcode() {
    use Opcode::*;
    let mut seen = HashSet::new();
    let mut returned = 0;
    for seed in 0..2000 {
        let (pointer, byte_order) =
            [(types::I64, Endianness::Little), (types::I32, Endianness::Big)][seed as usize % 2];
        let mut dice = Dice::seeded(seed);
        let case = random::case("random", pointer, &mut dice);
        returned +=
            u32::from(runs_to_its_end(&case, Config { pointer, byte_order, ..Config::default() }, &mut dice));
        seen.extend(opcodes(&case));
    }
    for seed in 0..200 {
        let (vector_scale, mut dice) = (1 << (seed % 5), Dice::seeded(seed));
        let case = random::dynamic_case(Default::default(), "random", types::I64, vector_scale, &mut dice);
        runs_to_its_end(&case, Config { vector_scale, ..Config::default() }, &mut dice);
        seen.extend(opcodes(&case));
    }
    assert!(returned > 1450, "only {returned} returned");
    // These need an embedder, or have no result that could be compared.
    let left_out = [
        Debugtrap,
        Nop,
        SequencePoint,
        StackSwitch,
        TlsValue,
        GetPinnedReg,
        SetPinnedReg,
        GetFramePointer,
        GetStackPointer,
        GetReturnAddress,
        GetExceptionHandlerAddress,
    ];
    let missing: Vec<_> =
        Opcode::all().iter().filter(|x| !seen.contains(x) && !left_out.contains(x)).collect();
    assert!(missing.is_empty(), "never generated: {missing:?}");
}

#[test]
fn any_bytes_give_a_valid_case() {
    let mut rng = fastrand::Rng::with_seed(0);
    for len in 0..300 {
        let noise: Vec<u8> = (0..len * 4).map(|_| rng.u8(..)).collect();
        for bytes in [noise, vec![len as u8; 1000]] {
            let mut dice = Dice::fuzzed(&bytes);
            runs_to_its_end(&random::case("fuzzed", types::I64, &mut dice), Config::default(), &mut dice);
        }
    }
}

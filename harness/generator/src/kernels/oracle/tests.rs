//! Reconvergence, on graphs of four threads whose ballots can be worked out by hand.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;

use super::Invalid;
use crate::kernels::program::{Access, Block, Coordinate, Expr, Kernel, Kind, Op, Routine};

fn thread() -> Expr {
    Op::Coordinate(Coordinate::ThreadIndex, 0).of(Kind::I32, [])
}

fn variable(index: usize) -> Expr {
    Op::Get(index).of(Kind::I32, [])
}

/// Counts in variable 1.
fn count() -> Expr {
    Op::Set(1).of(Kind::Nothing, [variable(1).with_constant(Opcode::Iadd, 1)])
}

/// Appends a hexadecimal digit to variable 2, with a bit for each thread that is here.
fn vote() -> Expr {
    let present = Op::Ballot.of(Kind::I32, [Expr::constant(Kind::I32, 1)]);
    Op::Set(2).of(Kind::Nothing, [variable(2).with_constant(Opcode::Ishl, 4).with(Opcode::Bor, present)])
}

fn block(statements: impl Into<Vec<Expr>>, exit: Expr, targets: &[usize]) -> Block {
    Block { statements: statements.into(), exit, targets: targets.to_vec(), place: 0 }
}

fn jump(statements: impl Into<Vec<Expr>>, target: usize) -> Block {
    block(statements, Expr::constant(Kind::Nothing, 0), &[target])
}

/// Each thread's variable 2. A block that stores it is added last.
fn votes(blocks: impl Into<Vec<Block>>) -> Result<Vec<u32>, Invalid> {
    let place = Op::Get(0).of(Kind::Pointer, []).plus(thread().with_constant(Opcode::Imul, 4));
    let store =
        Op::Store(Access { offset: 0, aligned: true, notrap: false }).of(Kind::Nothing, [place, variable(2)]);
    let mut blocks = blocks.into();
    blocks.push(block([store], Expr::constant(Kind::Nothing, 0), &[]));
    let routines =
        vec![Routine { variables: vec![Kind::Pointer, Kind::I32, Kind::I32], parameters: 1, blocks }];
    let kernel = Kernel {
        routines,
        arguments: Vec::new(),
        grid: [1; 3],
        block: [4, 1, 1],
        shared_bytes: 0,
        memory: vec![0; 16],
    };
    let memory = kernel.evaluate(10_000)?.memory;
    Ok(memory.as_chunks().0.iter().map(|word| u32::from_le_bytes(word.map(Option::unwrap))).collect())
}

#[test]
fn threads_rejoin_wherever_their_paths_meet() {
    let [odd, high] = [1, 2].map(|bit| thread().with_constant(Opcode::Band, bit));
    let either =
        [block([], odd, &[2, 1]), block([vote()], high, &[2, 3]), jump([vote()], 3), jump([vote()], 4)];
    assert_eq!(votes(either), Ok(vec![0x5f, 0xef, 0x5ef, 0xef]));
}

#[test]
fn threads_that_leave_a_loop_wait_for_the_others() {
    let again = variable(1).compare(IntCC::UnsignedLessThanOrEqual, thread());
    let blocks = [jump([], 1), block([count(), vote()], again, &[1, 2]), jump([vote()], 3)];
    assert_eq!(votes(blocks), Ok(vec![0xff, 0xfef, 0xfecf, 0xfec8f]));
}

#[test]
fn threads_that_continue_wait_for_the_next_iteration() {
    let again = variable(1).compare(IntCC::UnsignedLessThan, Expr::constant(Kind::I32, 3));
    let skips = thread().compare(IntCC::Equal, variable(1));
    let blocks =
        [jump([], 1), block([count(), vote()], again, &[2, 4]), block([], skips, &[1, 3]), jump([vote()], 1)];
    assert_eq!(votes(blocks), Ok(vec![0xfdfbf, 0xffbf, 0xfdff, 0xfdfbf]));
}

#[test]
fn cooperation_without_one_meaning_is_refused() {
    let some_wait = [block([], thread(), &[1, 2]), jump([Op::Barrier.of(Kind::Nothing, [])], 2)];
    assert_eq!(votes(some_wait), Err(Invalid::PartialBarrier));
    let two_entries =
        [block([], thread(), &[1, 2]), jump([count()], 2), block([vote()], variable(1), &[3, 1])];
    assert_eq!(votes(two_entries), Err(Invalid::Irreducible));
}

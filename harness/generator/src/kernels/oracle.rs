//! Evaluates a kernel, and refuses one that has no single right result.
//!
//! All the threads of a block run in lockstep, and each waits at its next basic block until no thread can still get
//! there in the same iteration. That is maximal reconvergence.

mod arithmetic;
mod memory;
mod nest;
#[cfg(test)]
mod tests;

use cranelift_codegen::ir::AtomicRmwOp;

use self::memory::{GLOBAL, Memory, SHARED, Use};
use self::nest::Part;
use super::program::{Coordinate, Expr, Kernel, Kind, Op, WAVE};

/// What a kernel does.
pub struct Expected {
    /// Global memory afterwards. The bytes of a pointer are unknown.
    pub memory: Vec<Option<u8>>,
    /// About how many operations its threads execute, with their waiting for locks.
    pub work: u64,
}

/// Why a kernel has no single right result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Race,
    OutOfBounds,
    Misaligned,
    /// It reads memory that was not written, or a pointer as a number, or the reverse.
    Undefined,
    AtomicOnStack,
    DivisionByZero,
    PartialBarrier,
    AbsentLane,
    /// A wave operation or a barrier is in a loop that has several entries.
    Irreducible,
    TooLong,
}

type Result<T> = std::result::Result<T, Invalid>;

impl Kernel {
    /// Runs the launch, for at most `most_work`.
    pub fn evaluate(&self, most_work: u64) -> Result<Expected> {
        let nests: Vec<_> = self.routines.iter().map(nest::of).collect();
        let threads: Vec<usize> = (0..self.block.iter().product::<u32>() as usize).collect();
        let mut run = Run {
            kernel: self,
            nests: &nests,
            memory: Memory::new(&self.memory),
            threads: threads.len(),
            block: 0,
            is_irreducible: false,
            work: 0,
            most_work,
        };
        let arguments = [GLOBAL.into()].into_iter().chain(self.arguments.iter().copied());
        let arguments: Vec<_> = arguments.map(|argument| vec![argument; threads.len()]).collect();
        for block in 0..self.grid.iter().product::<u32>() as usize {
            run.block = block;
            run.memory.start_block(block, self.shared_bytes);
            run.call(0, &threads, &arguments)?;
        }
        Ok(Expected { memory: run.memory.global(), work: run.work })
    }
}

struct Run<'a> {
    kernel: &'a Kernel,
    nests: &'a [Vec<Part>],
    memory: Memory,
    threads: usize,
    block: usize,
    /// Whether the current code is inside a loop that has several entries.
    is_irreducible: bool,
    work: u64,
    most_work: u64,
}

/// One call. The innermost vectors have an item for each thread of the block.
struct Frame {
    routine: usize,
    variables: Vec<Vec<u128>>,
    next_block: Vec<Option<usize>>,
    results: Vec<u128>,
    slot: u64,
}

fn coordinate(linear: usize, size: [u32; 3], axis: usize) -> u32 {
    linear as u32 / size[..axis].iter().product::<u32>() % size[axis]
}

impl Run<'_> {
    /// Here and below, `active` lists threads in order, and each operand and result has an item for each of them.
    fn call(&mut self, routine: usize, active: &[usize], arguments: &[Vec<u128>]) -> Result<Vec<u128>> {
        let mut frame = Frame {
            routine,
            variables: vec![vec![0; self.threads]; self.kernel.routines[routine].variables.len()],
            next_block: vec![None; self.threads],
            results: vec![0; self.threads],
            slot: self.memory.push_slot(self.threads),
        };
        for (at, &thread) in active.iter().enumerate() {
            frame.next_block[thread] = Some(0);
            frame.variables.iter_mut().zip(arguments).for_each(|(to, from)| to[thread] = from[at]);
        }
        self.parts(&self.nests[routine], &mut frame)?;
        self.memory.pop_slot();
        Ok(active.iter().map(|&thread| frame.results[thread]).collect())
    }

    fn parts(&mut self, parts: &[Part], frame: &mut Frame) -> Result<()> {
        for part in parts {
            match part {
                Part::Block(block) => self.basic_block(*block, frame)?,
                Part::Loop { entries, body } => {
                    let outside = self.is_irreducible;
                    self.is_irreducible |= entries.len() > 1;
                    while frame.next_block.iter().flatten().any(|&next| part.contains(next)) {
                        self.parts(body, frame)?;
                    }
                    self.is_irreducible = outside;
                }
            }
        }
        Ok(())
    }

    fn basic_block(&mut self, index: usize, frame: &mut Frame) -> Result<()> {
        let active: Vec<usize> =
            (0..self.threads).filter(|&at| frame.next_block[at] == Some(index)).collect();
        if active.is_empty() {
            return Ok(());
        }
        let block = &self.kernel.routines[frame.routine].blocks[index];
        for statement in &block.statements {
            self.expr(statement, &active, frame)?;
        }
        for (&thread, exit) in active.iter().zip(self.expr(&block.exit, &active, frame)?) {
            frame.results[thread] = exit;
            frame.next_block[thread] = match block.targets[..] {
                [yes, no] => Some(if exit != 0 { yes } else { no }),
                _ => block.targets.get(exit as usize).or(block.targets.last()).copied(),
            };
        }
        Ok(())
    }

    fn expr(&mut self, expr: &Expr, active: &[usize], frame: &mut Frame) -> Result<Vec<u128>> {
        let operands = expr.operands.iter().map(|operand| self.expr(operand, active, frame));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        self.work += active.len() as u64;
        if self.work > self.most_work {
            return Err(Invalid::TooLong);
        }
        if expr.op.is_cooperative() && self.is_irreducible {
            return Err(Invalid::Irreducible);
        }
        match expr.op {
            Op::Barrier if active.len() < self.threads => return Err(Invalid::PartialBarrier),
            Op::Barrier => self.memory.barrier(),
            Op::Call { callee, .. } => return self.call(callee, active, &operands),
            _ => {}
        }
        let results = (0..active.len()).map(|at| {
            let result = match expr.op {
                Op::Ballot | Op::Shuffle { .. } => across_wave(expr.op, active, at, &operands)?,
                _ => {
                    let own = std::array::from_fn(|index| operands.get(index).map_or(0, |all| all[at]));
                    self.in_thread(expr, active[at], own, frame)?
                }
            };
            Ok(expr.kind.truncate(result))
        });
        results.collect()
    }

    fn in_thread(&mut self, expr: &Expr, thread: usize, x: [u128; 3], frame: &mut Frame) -> Result<u128> {
        let Kernel { grid, block, .. } = *self.kernel;
        let address = |offset: i32| (x[0] as u64).wrapping_add_signed(offset.into());
        match expr.op {
            Op::Get(variable) => return Ok(frame.variables[variable][thread]),
            Op::Coordinate(which, axis) => {
                return Ok(u128::from(match which {
                    Coordinate::ThreadIndex => coordinate(thread, block, axis),
                    Coordinate::BlockIndex => coordinate(self.block, grid, axis),
                    Coordinate::BlockSize => block[axis],
                    Coordinate::GridSize => grid[axis],
                }));
            }
            Op::LaneIndex => return Ok((thread % WAVE) as u128),
            Op::SharedMemory => return Ok(SHARED.into()),
            Op::StackSlot => return Ok(frame.slot.into()),
            Op::Load(access) => {
                return self
                    .memory
                    .place(thread, address(access.offset), expr.kind, access.aligned, Use::Read)?
                    .get();
            }
            Op::Atomic(op) => {
                let kind = expr.operands[1].kind;
                let commutes =
                    expr.kind == Kind::Nothing && ![AtomicRmwOp::Xchg, AtomicRmwOp::Nand].contains(&op);
                let how = Use::Atomic(commutes.then_some((op, kind)));
                let mut place = self.memory.place(thread, address(0), kind, true, how)?;
                let old = place.get()?;
                place.set(arithmetic::update(op, kind, old, x[1]));
                return Ok(old);
            }
            Op::Set(variable) => frame.variables[variable][thread] = x[0],
            Op::Store(access) => {
                let kind = expr.operands[1].kind;
                self.memory
                    .place(thread, address(access.offset), kind, access.aligned, Use::Write)?
                    .set(x[1]);
            }
            Op::Locked(_, times) => {
                self.work += u64::from(times + 4) * self.threads as u64 / 4;
                let mut place = self.memory.place(thread, address(0), Kind::I64, true, Use::Locked)?;
                let lock_and_sum = place.get()?;
                if lock_and_sum as u32 != 0 {
                    return Err(Invalid::TooLong);
                }
                place.set(lock_and_sum + ((x[1] * u128::from(times)) << 32));
            }
            Op::Barrier => {}
            _ => return arithmetic::evaluate(expr, x),
        }
        Ok(0)
    }
}

/// The result of a ballot or a shuffle for thread `active[at]`.
fn across_wave(op: Op, active: &[usize], at: usize, operands: &[Vec<u128>]) -> Result<u128> {
    let (first, lane) = (active[at] / WAVE * WAVE, active[at] % WAVE);
    let of_lane = |lane: usize| active.binary_search(&(first + lane)).ok().map(|other| operands[0][other]);
    let Op::Shuffle { xor, guarded } = op else {
        return Ok((0..WAVE)
            .filter(|&lane| of_lane(lane).is_some_and(|x| x != 0))
            .map(|lane| 1 << lane)
            .sum());
    };
    let source = operands[1][at] as usize ^ if xor { lane } else { 0 };
    of_lane(source % WAVE).or(guarded.then_some(0)).ok_or(Invalid::AbsentLane)
}

//! The language of the kernels. Every part is a tree of [`Expr`], so that any part can be cut down.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{AtomicRmwOp, Opcode};

pub const WAVE: usize = 32;
/// The size of a function's stack slot, and of each thread's part of shared and of global memory.
pub const CELL: u32 = 48;

/// A program with its launch.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The kernel, and then its device functions.
    pub(super) routines: Vec<Routine>,
    /// The arguments after the first, which is the address of `memory`.
    pub(super) arguments: Vec<u128>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// Global memory before the launch.
    pub memory: Vec<u8>,
}

impl Kernel {
    /// The symbol of the function to launch.
    pub const NAME: &str = "kernel";

    /// The launch's parameters, if `memory` is at `address`.
    pub fn parameters(&self, address: u64) -> Vec<u8> {
        let mut bytes = address.to_le_bytes().to_vec();
        for (argument, kind) in self.arguments.iter().zip(&self.routines[0].variables[1..]) {
            bytes.resize(bytes.len().next_multiple_of(kind.bytes()), 0);
            bytes.extend(&argument.to_le_bytes()[..kind.bytes()]);
        }
        bytes
    }

    /// The indices of the functions that `routine` can reach through calls, starting with its own.
    pub(super) fn called_from(&self, routine: usize) -> Vec<usize> {
        let callees = self.routines[routine].operations().filter_map(|op| match op {
            Op::Call { callee, .. } => Some(self.called_from(callee)),
            _ => None,
        });
        [routine].into_iter().chain(callees.flatten()).collect()
    }
}

/// A function, which starts at its first block. A device function returns an i64.
#[derive(Clone, Debug, Default)]
pub struct Routine {
    /// The first are the parameters, and the others start as zero.
    pub variables: Vec<Kind>,
    pub parameters: usize,
    pub blocks: Vec<Block>,
}

impl Routine {
    /// The indices of the blocks that the entry leads to, starting with its own.
    pub fn reachable(&self) -> Vec<usize> {
        let (mut found, mut done) = (vec![0], 0);
        while let Some(&block) = found.get(done) {
            for target in &self.blocks[block].targets {
                if !found.contains(target) {
                    found.push(*target);
                }
            }
            done += 1;
        }
        found
    }

    pub fn operations(&self) -> impl Iterator<Item = Op> {
        let roots = self.reachable().into_iter().flat_map(|block| self.blocks[block].roots());
        roots.flat_map(Expr::nodes).map(|expr| expr.op)
    }

    /// Sends the edges that enter `block` straight to its successor, if it only jumps. Returns whether it does.
    pub fn bypass(&mut self, block: usize) -> bool {
        let (&[], &[next]) = (&self.blocks[block].statements[..], &self.blocks[block].targets[..]) else {
            return false;
        };
        let edges = self.blocks.iter_mut().flat_map(|from| &mut from.targets);
        edges.filter(|target| **target == block).for_each(|target| *target = next);
        true
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub statements: Vec<Expr>,
    /// The condition, the table's index or the function's result.
    pub exit: Expr,
    /// None for `return`, one for `jump`, two for `brif`, and more for `br_table`, whose default is the last.
    pub targets: Vec<usize>,
    /// Blocks are laid out in order of this.
    pub place: u32,
}

impl Block {
    pub fn roots(&self) -> impl Iterator<Item = &Expr> {
        self.statements.iter().chain([&self.exit])
    }
}

/// A type. Pointers are apart from integers, so that no result depends on where memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Nothing,
    I8,
    I16,
    I32,
    I64,
    Vector,
    Pointer,
}

impl Kind {
    pub fn bytes(self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::I8 => 1,
            Self::I16 => 2,
            Self::I32 => 4,
            Self::I64 | Self::Pointer => 8,
            Self::Vector => 16,
        }
    }

    pub fn bits(self) -> u32 {
        8 * self.bytes() as u32
    }

    pub fn truncate(self, value: u128) -> u128 {
        value & !u128::MAX.unbounded_shl(self.bits())
    }
}

/// An operation on its operands, which are evaluated first and in order.
#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: Kind,
    pub op: Op,
    pub operands: Vec<Expr>,
}

impl Expr {
    pub fn constant(kind: Kind, value: u128) -> Self {
        Op::Constant(kind.truncate(value)).of(kind, [])
    }

    /// `opcode` of this and `other`.
    pub fn with(self, opcode: Opcode, other: Self) -> Self {
        Op::Integer(opcode).of(self.kind, [self, other])
    }

    pub fn with_constant(self, opcode: Opcode, value: u128) -> Self {
        let constant = Self::constant(self.kind, value);
        self.with(opcode, constant)
    }

    pub fn compare(self, condition: IntCC, other: Self) -> Self {
        Op::Compare(condition).of(Kind::I8, [self, other])
    }

    pub fn resize(self, kind: Kind, signed: bool) -> Self {
        if self.kind == kind { self } else { Op::Resize { signed }.of(kind, [self]) }
    }

    /// This pointer, moved by an unsigned number of bytes.
    pub fn plus(self, bytes: Self) -> Self {
        self.with(Opcode::Iadd, bytes.resize(Kind::I64, false))
    }

    pub fn plus_constant(self, bytes: i64) -> Self {
        if bytes == 0 { self } else { self.plus(Self::constant(Kind::I64, bytes as u128)) }
    }

    /// This node and all those below it, in preorder.
    pub fn nodes(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.operands.iter().flat_map(Self::nodes)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Constant(u128),
    Get(usize),
    Set(usize),
    /// One of the launch's numbers, along an axis.
    Coordinate(Coordinate, usize),
    LaneIndex,
    SharedMemory,
    StackSlot,
    /// An integer instruction, or `select`.
    Integer(Opcode),
    Resize {
        signed: bool,
    },
    Compare(IntCC),
    /// Compares the floats that have the operands' bits.
    CompareFloats(FloatCC),
    /// The f32 `fma` of these f16 halves of two words, and a third word. A NaN gives zero.
    HalfFma([u8; 2]),
    /// The vector of two i64.
    Pack,
    /// This lane of a vector, whose lanes have the result's type.
    Extract(u8),
    /// Adds four products of bytes to each word of a third vector. The flags say which of the two operands and of
    /// their 16-bit products are signed.
    Dot([bool; 3]),
    /// `p + (q - p)`.
    Detour,
    Load(Access),
    /// The operands are a pointer and a value, as for the atomic operations.
    Store(Access),
    /// Of kind `Nothing`, it may update what other threads are updating in the same way.
    Atomic(AtomicRmwOp),
    /// Takes the spin lock at a pointer, and adds a value to the next word this many times, with plain accesses.
    Locked(Lock, u32),
    Barrier,
    Ballot,
    /// If it is `guarded`, it gives zero for a lane that does not take part.
    Shuffle {
        xor: bool,
        guarded: bool,
    },
    Call {
        callee: usize,
        is_indirect: bool,
    },
}

impl Op {
    pub fn of(self, kind: Kind, operands: impl Into<Vec<Expr>>) -> Expr {
        Expr { kind, op: self, operands: operands.into() }
    }

    pub fn is_cooperative(self) -> bool {
        matches!(self, Self::Barrier | Self::Ballot | Self::Shuffle { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coordinate {
    ThreadIndex,
    BlockIndex,
    BlockSize,
    GridSize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub offset: i32,
    pub aligned: bool,
    pub notrap: bool,
}

/// How a spin lock is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lock {
    CompareAndSwap,
    /// Exchanges, and after a failure waits with atomic loads.
    TestAndSet,
    /// The critical section is inside the loop, which then leaves on a flag.
    InsideLoop,
}

//! Makes kernels that have one right result: their state, launches and functions.

mod flow;
mod memory;
mod values;

use cranelift_codegen::ir::Opcode;

use self::flow::Scope;
use self::memory::Layout;
use super::program::{Block, Coordinate, Expr, Kernel, Kind, Op, Routine};
use crate::Dice;

const INTEGERS: [Kind; 7] = [Kind::I32, Kind::I64, Kind::I32, Kind::I64, Kind::I32, Kind::I16, Kind::I8];
const BLOCKS: [[u32; 3]; 12] = [
    [32, 1, 1],
    [64, 1, 1],
    [32, 1, 1],
    [96, 1, 1],
    [5, 1, 1],
    [33, 1, 1],
    [50, 1, 1],
    [8, 8, 1],
    [32, 2, 1],
    [12, 5, 1],
    [1, 40, 1],
    [4, 3, 6],
];

/// The parameters that every function starts with: the address of global memory, and [`NEAR_WRAP`].
const GLOBAL: usize = 0;
const WRAP: usize = 1;
/// An i32 that the compiler cannot see, and that a small addition wraps.
const NEAR_WRAP: u32 = 0xffff_fff0;

/// How widely a value, or the path through some code, may differ between threads.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Spread {
    Block,
    Wave,
    /// Computed from uniform values, but perhaps under divergent control. Only an analysis can tell if it is uniform.
    Control,
    Lane,
}

#[derive(Clone, Copy)]
struct Variable {
    index: usize,
    kind: Kind,
    spread: Spread,
    is_mutable: bool,
}

/// What one kernel may contain. Leaving things out lets the others show, and reaches a backend's special cases.
#[derive(Clone, Copy)]
struct Features {
    waves: bool,
    shared: bool,
    stack: bool,
    calls: bool,
    atomics: bool,
    locks: bool,
    irreducible: bool,
    /// Of every eight conditions, how many differ between lanes.
    divergence: u32,
    shuffled_layout: bool,
}

/// What holds at the point where code is being added.
#[derive(Clone, Copy)]
struct Context {
    /// Which threads are sure to get here together.
    control: Spread,
    may_cooperate: bool,
    /// Between two barriers where threads may read each other's cells, and write to none.
    is_exchanging: bool,
    /// The most times that a thread gets here.
    trips: u32,
    depth: u32,
}

/// The function that is being written.
#[derive(Default)]
struct Draft {
    routine: Routine,
    is_kernel: bool,
    current: usize,
    pool: Vec<Variable>,
    scopes: Vec<Scope>,
    /// The variables for the thread's linear index, the block's, and the hash of all that the thread has observed.
    thread: usize,
    block: usize,
    digest: usize,
}

struct Generator<'d, 'b> {
    dice: &'d mut Dice<'b>,
    features: Features,
    layout: Layout,
    block: [u32; 3],
    routines: Vec<Routine>,
    draft: Draft,
    context: Context,
    /// How many more statements there may be.
    budget: u32,
}

impl Kernel {
    /// A kernel that has one right result. Most are small.
    pub fn random(dice: &mut Dice) -> Self {
        let (block, grid) =
            (dice.pick(&BLOCKS), dice.pick(&[[1, 1, 1], [2, 1, 1], [1, 1, 1], [1, 2, 1], [2, 1, 2]]));
        let features = Features {
            waves: !dice.one_in(4),
            shared: !dice.one_in(3),
            stack: dice.one_in(3),
            calls: dice.below(5) >= 3,
            atomics: dice.one_in(3),
            locks: dice.one_in(4),
            irreducible: dice.one_in(6),
            divergence: dice.pick(&[4, 2, 6, 0, 4, 6]),
            shuffled_layout: dice.one_in(2),
        };
        let layout = Layout::random(block.iter().product(), dice);
        let context =
            Context { control: Spread::Block, may_cooperate: true, is_exchanging: false, trips: 1, depth: 0 };
        let budget = dice.pick(&[3, 6, 10, 15, 25, 40]);
        let mut kinds = vec![Kind::Pointer, Kind::I32];
        kinds.extend((0..=dice.below(4)).map(|_| dice.pick(&INTEGERS)));
        let routines = Vec::new();
        let mut generator =
            Generator { dice, features, layout, block, routines, draft: Draft::default(), context, budget };
        generator.routine(&kinds.iter().map(|&kind| (kind, Spread::Block)).collect::<Vec<_>>());
        let numbers = kinds[2..].iter().map(|&kind| generator.number(kind));
        Kernel {
            arguments: [NEAR_WRAP.into()].into_iter().chain(numbers).collect(),
            grid,
            block,
            shared_bytes: if features.shared { layout.shared_bytes() } else { 0 },
            memory: layout.global_memory(grid.iter().product(), generator.dice),
            routines: generator.routines,
        }
    }
}

impl Generator<'_, '_> {
    /// Writes a whole function, for the current context, and returns its index.
    fn routine(&mut self, parameters: &[(Kind, Spread)]) -> usize {
        let index = self.routines.len();
        self.routines.push(Routine::default());
        let caller = std::mem::replace(&mut self.draft, Draft { is_kernel: index == 0, ..Draft::default() });
        let entry = self.new_block();
        self.enter(entry);
        self.draft.routine.parameters = parameters.len();
        for &(kind, spread) in parameters {
            let variable = self.declare(kind);
            if variable > WRAP {
                self.share(variable, spread, true);
            }
        }
        self.prologue();
        self.body();
        let mut routine = std::mem::replace(&mut self.draft, caller).routine;
        for block in 1..routine.blocks.len() {
            if !self.dice.one_in(4) {
                routine.bypass(block);
            }
        }
        self.routines[index] = routine;
        index
    }

    fn prologue(&mut self) {
        let axes = self.block.iter().rposition(|&size| size > 1).map_or(1, |last| last + 1);
        self.draft.thread = self.define(linear(Coordinate::ThreadIndex, Coordinate::BlockSize, axes));
        self.draft.block = self.define(linear(Coordinate::BlockIndex, Coordinate::GridSize, 3));
        self.draft.digest = self.declare(Kind::I64);
        self.share(self.draft.thread, Spread::Lane, false);
        self.share(self.draft.block, Spread::Block, false);
        self.initialize_memory();
        for _ in 0..2 + self.dice.below(5) {
            let kind = if self.dice.one_in(5) { Kind::Pointer } else { self.data_kind() };
            let spread = self.dice.pick(&[Spread::Block, Spread::Lane, Spread::Control, Spread::Wave]);
            let value = self.value(kind, spread, 1);
            let variable = self.define(value);
            self.share(variable, spread, true);
        }
    }

    fn declare(&mut self, kind: Kind) -> usize {
        self.draft.routine.variables.push(kind);
        self.draft.routine.variables.len() - 1
    }

    fn define(&mut self, value: Expr) -> usize {
        let variable = self.declare(value.kind);
        self.set(variable, value);
        variable
    }

    /// Lets later code choose the variable.
    fn share(&mut self, index: usize, spread: Spread, is_mutable: bool) {
        self.draft.pool.push(Variable {
            index,
            kind: self.draft.routine.variables[index],
            spread,
            is_mutable,
        });
    }

    fn choose(&mut self, fits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let fitting: Vec<_> = self.draft.pool.iter().copied().filter(fits).collect();
        (!fitting.is_empty()).then(|| self.dice.pick(&fitting))
    }

    fn get(&self, variable: usize) -> Expr {
        Op::Get(variable).of(self.draft.routine.variables[variable], [])
    }

    fn set(&mut self, variable: usize, value: Expr) {
        self.emit(Op::Set(variable), [value]);
    }

    fn emit(&mut self, op: Op, operands: impl Into<Vec<Expr>>) {
        self.draft.routine.blocks[self.draft.current].statements.push(op.of(Kind::Nothing, operands));
    }

    /// Makes the thread's result depend on `value`.
    fn observe(&mut self, value: Expr) {
        let words = match value.kind {
            Kind::Pointer => vec![self.load_through(value, Kind::I64, Spread::Lane)],
            Kind::Vector => {
                let vector = self.define(value);
                [0, 1].map(|lane| Op::Extract(lane).of(Kind::I64, [self.get(vector)])).into()
            }
            _ => vec![value.resize(Kind::I64, self.dice.one_in(2))],
        };
        for word in words {
            let digest = self.get(self.draft.digest).with_constant(Opcode::Imul, 0x0101_0193);
            self.set(self.draft.digest, digest.with(Opcode::Iadd, word));
        }
    }

    fn new_block(&mut self) -> usize {
        let block = Block {
            statements: Vec::new(),
            exit: Expr::constant(Kind::Nothing, 0),
            targets: Vec::new(),
            place: 0,
        };
        self.draft.routine.blocks.push(block);
        self.draft.routine.blocks.len() - 1
    }

    fn enter(&mut self, block: usize) {
        let blocks = &mut self.draft.routine.blocks;
        let following = blocks[self.draft.current].place + 1;
        blocks[block].place = if self.features.shuffled_layout { self.dice.below(256) } else { following };
        self.draft.current = block;
    }

    fn end_block(&mut self, exit: Expr, targets: &[usize]) {
        let block = &mut self.draft.routine.blocks[self.draft.current];
        (block.exit, block.targets) = (exit, targets.to_vec());
    }

    fn jump(&mut self, target: usize) {
        self.end_block(Expr::constant(Kind::Nothing, 0), &[target]);
    }

    /// Runs `write` in a changed context.
    fn within<T>(&mut self, context: Context, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.context, context);
        let result = write(self);
        self.context = outer;
        result
    }

    fn call(&mut self) {
        let mut parameters = vec![(Kind::Pointer, Spread::Block), (Kind::I32, Spread::Block)];
        let mut arguments = vec![self.get(GLOBAL), self.get(WRAP)];
        for _ in 0..=self.dice.below(4) {
            let kind = if self.dice.one_in(3) { Kind::Pointer } else { self.data_kind() };
            let spread = self.dice.pick(&[Spread::Lane, Spread::Block, Spread::Lane, Spread::Wave]);
            parameters.push((kind, spread));
            arguments.push(self.value(kind, spread, 1));
        }
        let context = Context { depth: self.context.depth + 1, ..self.context };
        let callee = self.within(context, |generator| generator.routine(&parameters));
        let is_indirect = self.dice.one_in(4);
        let result = self.define(Op::Call { callee, is_indirect }.of(Kind::I64, arguments));
        self.share(result, Spread::Lane, true);
    }
}

/// An index along the first `axes` axes, as one number.
fn linear(index: Coordinate, size: Coordinate, axes: usize) -> Expr {
    let read = |coordinate, axis| Op::Coordinate(coordinate, axis).of(Kind::I32, []);
    (0..axes - 1).rfold(read(index, axes - 1), |outer, axis| {
        outer.with(Opcode::Imul, read(size, axis)).with(Opcode::Iadd, read(index, axis))
    })
}

//! Shrink-wrapping: a function that may return early builds its frame only once it is past those returns.

use regalloc2::{Allocation, Edit, Inst, OperandKind, PRegSet};
use smallvec::SmallVec;

use crate::layout::Allocated;
use crate::operand::{Address, Base, Label, Operand, Register};
use crate::order::{Order, Origin};
use crate::vcode::{Action, VCode};

/// The most blocks that may run before the frame is built, and the most instructions of an exit, which is copied.
const MOST_TESTS: usize = 4;
const MOST_COPIED: usize = 16;

/// A path from one of the first tests to a return.
pub(crate) type Exit = SmallVec<[Label; 3]>;

#[derive(Default)]
pub(crate) struct EarlyExits {
    /// The blocks from the entry on, each the only predecessor of the next, that run before the frame is built.
    pub tests: Vec<Label>,
    /// The block that builds the frame.
    pub body: Label,
    pub exits: Vec<Exit>,
}

impl EarlyExits {
    /// Finds the exits whose instructions name no frame. The allocator then tries to do without one there too.
    pub fn find_unallocated<E>(code: &VCode<E>, order: &Order) -> Self {
        Self::find(code, order, |block| needs_no_frame(code, order, block))
    }

    /// The exits that need no frame and leave the `reserved` registers alone.
    pub fn find_allocated<E>(function: &Allocated<E>, reserved: PRegSet) -> Self {
        let Allocated { func, code, order, assigned, .. } = function;
        let is_suitable = |block: Label| {
            let insts = code.blocks[block.0 as usize].insts.clone();
            let needs_frame = |allocation: Allocation| match assigned.constant_in(allocation) {
                Some(constant) => !is_frameless(code, constant),
                None => allocation.is_stack(),
            };
            let spoils =
                |allocation: Allocation| allocation.as_reg().is_some_and(|own| reserved.contains(own));
            let edits =
                function.edits_from(insts.start).iter().take_while(|edit| edit.0.inst().index() < insts.end);
            let is_harmless = |inst: usize| {
                let operands = code.constraints[code.insts[inst].constraints()].iter();
                let mut operands = operands.zip(assigned.output.inst_allocs(Inst::new(inst)));
                matches!(code.insts[inst].action, Action::Entry)
                    || operands.all(|(own, &place)| {
                        !(needs_frame(place) || own.kind() == OperandKind::Def && spoils(place))
                    })
            };
            // The stack limit is checked with the frame, and nothing may be written before that trap.
            let stores =
                |own| func.layout.block_insts(own).any(|inst| func.dfg.insts[inst].opcode().can_store());
            needs_no_frame(code, order, block)
                && !edits
                    .into_iter()
                    .any(|&(_, Edit::Move { from, to })| needs_frame(from) || needs_frame(to) || spoils(to))
                && insts.into_iter().all(is_harmless)
                && !(func.stack_limit.is_some()
                    && matches!(order[block].origin, Origin::Block(own) if stores(own)))
        };
        Self::find(code, order, is_suitable)
    }

    fn find<E>(code: &VCode<E>, order: &Order, is_suitable: impl Fn(Label) -> bool) -> Self {
        let insts = |block: Label| &code.insts[code.blocks[block.0 as usize].insts.clone()];
        let exit_from = |first: Label| {
            let mut exit = Exit::new();
            for block in
                std::iter::successors(Some(first), |&own| order.successors(own).first().copied()).take(3)
            {
                exit.push(block);
                let is_small = exit.iter().map(|&own| insts(own).len()).sum::<usize>() <= MOST_COPIED;
                match insts(block).last().filter(|_| is_small && is_suitable(block))?.action {
                    Action::Return => return Some(exit),
                    Action::Jump => {}
                    _ => break,
                }
            }
            None
        };
        let mut found = Self::default();
        while found.tests.len() < MOST_TESTS
            && let &[first, second] = order.successors(found.body)
            && is_suitable(found.body)
            && let Some((exit, onward)) =
                exit_from(first).map(|exit| (exit, second)).or_else(|| Some((exit_from(second)?, first)))
        {
            found.tests.push(std::mem::replace(&mut found.body, onward));
            found.exits.push(exit);
        }
        found
    }
}

fn needs_no_frame<E>(code: &VCode<E>, order: &Order, block: Label) -> bool {
    let successors = order.successors(block);
    code.blocks[block.0 as usize].insts.clone().all(|inst| {
        // An out-of-line trap is described to unwinders as having the frame.
        let leaves =
            |operand: &Operand| matches!(operand, Operand::Label(label) if !successors.contains(label));
        is_frameless(code, inst) && !operands(code, inst).iter().any(leaves)
    })
}

fn operands<E>(code: &VCode<E>, inst: usize) -> &[Operand] {
    match code.insts[inst].action {
        Action::Row { row, operands, .. } => &code.operands[operands as usize..][..row.slots.len()],
        _ => &[],
    }
}

fn is_frameless<E>(code: &VCode<E>, inst: usize) -> bool {
    let names_frame = |operand: &Operand| match operand {
        Operand::Memory(Address { base, .. }) => {
            matches!(base, Base::Frame(_) | Base::Register(Register::Physical(_)))
        }
        _ => matches!(operand.register(), Some(Register::Physical(_))),
    };
    !matches!(
        code.insts[inst].action,
        Action::Call(_) | Action::TailCall(_) | Action::Row { calls: true, .. }
    ) && !operands(code, inst).iter().any(names_frame)
}

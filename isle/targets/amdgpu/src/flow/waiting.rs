//! Finds the loops in which a lane may wait for another thread.

use std::collections::{HashMap, HashSet};

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, InstructionData, Opcode, Value};
use eyot_ir::working::{defining_block, instructions};
use eyot_machine::gpu::{Loop, is_collective, is_real_call, may_poll};

/// Why a loop may be waiting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    Polls,
    /// Only its callees may poll, and they count that themselves.
    Calls,
}

/// The instructions by which a function can observe another thread: fences, and atomic accesses whose result is used.
#[derive(Default)]
pub struct Polls {
    insts: HashSet<Inst>,
    /// The lock-free retry loops. They repeat only when another thread has made progress, so they never wait.
    lock_free: HashSet<Block>,
}

impl Polls {
    pub fn of(func: &Function) -> Self {
        let dfg = &func.dfg;
        let polls = |&inst: &Inst| may_poll(func, inst) && !is_real_call(func, inst);
        let candidates: Vec<Inst> = instructions(func).filter(polls).collect();
        if candidates.is_empty() {
            return Self::default();
        }
        let (mut is_used, mut is_used_outside) =
            (SecondaryMap::<Value, bool>::new(), SecondaryMap::<Block, bool>::new());
        let (mut incoming, mut retries) = (SecondaryMap::<Block, u32>::new(), HashMap::new());
        for block in func.layout.blocks() {
            func.block_successors(block).for_each(|successor| incoming[successor] += 1);
            retries.extend(retry(func, block).map(|passes_values| (block, passes_values)));
            for value in func.layout.block_insts(block).flat_map(|inst| dfg.inst_values(inst)) {
                is_used[value] = true;
                if let Some(home) = defining_block(func, value).filter(|&home| home != block) {
                    is_used_outside[home] = true;
                }
            }
        }
        retries.retain(|&block, _| incoming[block] == 2);
        let is_seen =
            |&inst: &Inst| match func.layout.inst_block(inst).and_then(|block| retries.get_key_value(&block))
            {
                Some((&block, &passes_values)) => passes_values || is_used_outside[block],
                None => dfg.inst_results(inst).iter().all(|&result| is_used[result]),
            };
        Self {
            insts: candidates.into_iter().filter(is_seen).collect(),
            lock_free: retries.into_keys().collect(),
        }
    }

    pub fn exist(&self) -> bool {
        !self.insts.is_empty()
    }

    /// The latches of the loops that may be waiting. Lanes that meet in a loop cannot also wait for each other there.
    pub fn waiting_loops(&self, func: &Function, loops: &[Loop]) -> HashMap<Block, Waiting> {
        // How many polls, calls and collective operations come before each block.
        let (mut before, mut counts) = (SecondaryMap::<Block, [u32; 3]>::new(), [0; 3]);
        for block in func.layout.blocks().filter(|_| !loops.is_empty()) {
            before[block] = counts;
            for inst in func.layout.block_insts(block) {
                let kinds = [self.insts.contains(&inst), is_real_call(func, inst), is_collective(func, inst)];
                counts = std::array::from_fn(|kind| counts[kind] + u32::from(kinds[kind]));
            }
        }
        let waiting = |&Loop { header, latch }: &Loop| match std::array::from_fn(|kind| {
            before[header][kind] < before[latch][kind]
        }) {
            _ if self.lock_free.contains(&header) => None,
            [true, _, false] => Some((latch, Waiting::Polls)),
            [_, true, false] => Some((latch, Waiting::Calls)),
            _ => None,
        };
        loops.iter().filter_map(waiting).collect()
    }
}

/// Matches a compare-and-swap retry loop: a block whose only access is a compare-and-swap of an invariant address,
/// repeated with the value that it saw until it succeeds. Returns whether the exit edge has arguments.
fn retry(func: &Function, block: Block) -> Option<bool> {
    let dfg = &func.dfg;
    let InstructionData::Brif { arg: condition, blocks: [then, otherwise], .. } =
        dfg.insts[func.layout.last_inst(block)?]
    else {
        return None;
    };
    let InstructionData::IntCompare { cond, args: compared, .. } =
        dfg.insts[dfg.value_def(condition).inst()?]
    else {
        return None;
    };
    let (done, again) = match cond {
        IntCC::Equal => (then, otherwise),
        IntCC::NotEqual => (otherwise, then),
        _ => return None,
    };
    let mut accesses = func.layout.block_insts(block).filter(|&inst| {
        let opcode = dfg.insts[inst].opcode();
        opcode.can_load() || opcode.can_store() || opcode.is_call() || opcode == Opcode::Fence
    });
    let swap = accesses.next().filter(|_| accesses.next().is_none())?;
    let InstructionData::AtomicCas { args: [address, expected, _], .. } = dfg.insts[swap] else {
        return None;
    };
    let seen = dfg.first_result(swap);
    let mut passed = dfg.block_params(block).iter().zip(again.args(&dfg.value_lists));
    let is_retry = again.block(&dfg.value_lists) == block
        && done.block(&dfg.value_lists) != block
        && (compared == [seen, expected] || compared == [expected, seen])
        && passed.any(|(&parameter, argument)| parameter == expected && argument == BlockArg::Value(seen))
        && defining_block(func, address) != Some(block);
    is_retry.then(|| done.len(&dfg.value_lists) > 0)
}

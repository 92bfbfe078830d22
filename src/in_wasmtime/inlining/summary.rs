//! What the decision to inline needs to know of a function and its calls.

use std::collections::HashSet;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    DataFlowGraph, ExternalName, Function, Inst, InstructionData, Opcode, UserExternalName,
};
use cranelift_codegen::loop_analysis::LoopAnalysis;

/// The weight of an ordinary instruction. Everything that is copied weighs at least 1, so size bounds memory too.
const ORDINARY: usize = 4;

pub(super) struct Summary {
    /// Roughly, the number of machine instructions.
    pub size: usize,
    pub loop_depth: usize,
    pub returns: bool,
    /// The functions that it still calls directly, once it has been inlined into.
    pub callees: HashSet<UserExternalName>,
}

/// A direct call.
pub(super) struct Site {
    pub inst: Inst,
    pub callee: UserExternalName,
    pub loop_depth: usize,
    /// Its block is marked cold, or ends in a trap.
    pub is_cold: bool,
}

impl Summary {
    pub fn of(function: &Function) -> (Self, Vec<Site>) {
        let (dfg, layout) = (&function.dfg, &function.layout);
        let (cfg, mut loops) = (ControlFlowGraph::with_function(function), LoopAnalysis::new());
        loops.compute(function, &cfg, &DominatorTree::with_function(function, &cfg));
        let (mut total, mut deepest, mut returns, mut sites) = (dfg.num_blocks(), 0, false, Vec::new());
        for block in layout.blocks() {
            let loop_depth = loops.loop_level(block).level();
            let end = layout.last_inst(block).map_or(Opcode::Trap, |inst| dfg.insts[inst].opcode());
            let is_cold = layout.is_cold(block) || end == Opcode::Trap;
            (deepest, returns) = (deepest.max(loop_depth), returns || end.is_return());
            for inst in layout.block_insts(block) {
                total += weight(dfg, inst);
                if let InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } =
                    dfg.insts[inst]
                    && let ExternalName::User(name) = dfg.ext_funcs[func_ref].name
                {
                    let callee = function.params.user_named_funcs()[name].clone();
                    sites.push(Site { inst, callee, loop_depth, is_cold });
                }
            }
        }
        // The constant stands for the declarations, which are copied too.
        let size = total / ORDINARY + 3;
        (Self { size, loop_depth: deepest, returns, callees: HashSet::new() }, sites)
    }

    /// Accounts for inlining `callee` at `site`.
    pub fn absorb(&mut self, site: &Site, callee: &Self) {
        self.size += callee.size;
        self.loop_depth = self.loop_depth.max(site.loop_depth + callee.loop_depth);
        self.callees.extend(callee.callees.iter().cloned());
    }
}

fn weight(dfg: &DataFlowGraph, inst: Inst) -> usize {
    let data = &dfg.insts[inst];
    let edges = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    let passed = edges.iter().map(|edge| 1 + edge.len(&dfg.value_lists)).sum::<usize>();
    passed
        + match *data {
            // These mostly fold into their users, or are shared with the caller.
            InstructionData::Load { flags, .. } if dfg.mem_flags[flags].readonly() => 1,
            _ if matches!(
                data.opcode(),
                Opcode::Iconst | Opcode::Uextend | Opcode::Ireduce | Opcode::Jump
            ) =>
            {
                1
            }
            _ if data.opcode().is_call() || data.opcode().is_return() => {
                ORDINARY * (1 + dfg.inst_args(inst).len())
            }
            _ => ORDINARY,
        }
}

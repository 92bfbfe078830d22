//! Checks the rules of the [working IR](crate::working), which Cranelift's verifier would reject. Tests and fuzzers run it
//! between passes. It ignores unreachable blocks, as the backends do.

mod legal;
#[cfg(test)]
mod tests;
mod types;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Inst, Value, ValueDef};

use crate::working::operation_name;
use crate::{Error, ErrorKind, Policy, Result};

/// `Err` has the rule that is broken.
type Verdict = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

/// Checks SSA form and the types of operations.
pub fn working(func: &Function) -> Result<()> {
    verify(func, |_| Ok(()))
}

/// As [`working`], and checks the further rules for a function that has been legalized for `policy`.
pub fn legalized(func: &Function, policy: &dyn Policy) -> Result<()> {
    let rules = legal::Rules::new(func, policy);
    verify(func, |inst| rules.check(inst))
}

fn verify(func: &Function, further: impl Fn(Inst) -> Verdict) -> Result<()> {
    let internal = |message| Error::new(ErrorKind::Internal, message);
    if let Some(block) = func.layout.blocks().find(|&block| func.layout.last_inst(block).is_none()) {
        return Err(internal(format!("{block} is empty")));
    }
    let domtree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    for &block in domtree.cfg_rpo() {
        for inst in func.layout.block_insts(block) {
            let verdict = check_ssa(func, &domtree, block, inst)
                .and_then(|()| types::check(&func.dfg, inst))
                .and_then(|()| further(inst));
            verdict.map_err(|rule| {
                let values = func.dfg.inst_args(inst).iter().chain(func.dfg.inst_results(inst));
                let types: Vec<_> = values.map(|&value| func.dfg.value_type(value).to_string()).collect();
                let name = operation_name(&func.dfg, inst);
                internal(format!("`{name}` of {} in {block} breaks the rule that {rule}", types.join(", ")))
                    .at(inst)
            })?;
        }
    }
    Ok(())
}

fn check_ssa(func: &Function, domtree: &DominatorTree, block: Block, inst: Inst) -> Verdict {
    let (dfg, layout) = (&func.dfg, &func.layout);
    let is_last = layout.last_inst(block) == Some(inst);
    require(dfg.insts[inst].opcode().is_terminator() == is_last, "a block ends in its only terminator")?;

    let is_available = |value: Value| {
        let value = dfg.resolve_aliases(value);
        dfg.value_is_attached(value)
            && match dfg.value_def(value) {
                ValueDef::Param(home, _) => {
                    domtree.is_reachable(home) && domtree.block_dominates(home, block)
                }
                ValueDef::Result(definition, _) => layout.inst_block(definition).is_some_and(|home| {
                    definition != inst
                        && domtree.is_reachable(home)
                        && domtree.dominates(definition, inst, layout)
                }),
                ValueDef::Union(..) => false,
            }
    };
    require(dfg.inst_values(inst).all(is_available), "a definition dominates its uses")?;

    dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables).iter().try_for_each(|edge| {
        let (params, args) = (dfg.block_params(edge.block(&dfg.value_lists)), edge.args(&dfg.value_lists));
        let fits = params.len() == args.len()
            && params.iter().zip(args).all(|(&param, arg)| {
                arg.as_value().is_none_or(|value| dfg.value_type(value) == dfg.value_type(param))
            });
        require(fits, "a branch's arguments match its destination's parameters")
    })
}

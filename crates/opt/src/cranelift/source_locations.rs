//! Gives the instructions that Cranelift's optimizer builds the source location of the one that they stand for. It leaves
//! them without any.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, Opcode, Value, ValueDef};

/// The function before the optimizer.
pub(super) struct Sources {
    values: usize,
    /// The divisions and their results. The optimizer makes these aliases, where it makes a union for a pure instruction.
    divisions: Vec<(Inst, Value)>,
}

impl Sources {
    /// `None` if the function has no source locations.
    pub fn of(func: &Function) -> Option<Self> {
        use Opcode::{Sdiv, Srem, Udiv, Urem};
        let dfg = &func.dfg;
        let divides = |&inst: &Inst| matches!(dfg.insts[inst].opcode(), Udiv | Sdiv | Urem | Srem);
        let insts = (0..dfg.num_insts()).map(Inst::new);
        let divisions =
            insts.filter(divides).filter_map(|inst| Some((inst, *dfg.inst_results(inst).first()?)));
        (!func.srclocs.is_empty()).then(|| Self { values: dfg.num_values(), divisions: divisions.collect() })
    }

    pub fn hand_down(self, func: &mut Function) {
        let (func, is_new) = (&mut func.stencil, |value: Value| value.index() >= self.values);
        let dfg = &func.dfg;
        let unions = (self.values..dfg.num_values()).map(Value::new).filter_map(|value| {
            let ValueDef::Union(first, _) = dfg.value_def(value) else { return None };
            let original = first_member(dfg, first);
            Some((value, dfg.value_def(original).inst().filter(|_| !is_new(original))?))
        });
        let quotients = self.divisions.iter().map(|&(inst, result)| (dfg.resolve_aliases(result), inst));
        // In the order of their making, so that a shared instruction goes to the line that first needed it.
        let mut rewrites: Vec<(Value, Inst)> = unions.chain(quotients).collect();
        rewrites.sort_unstable();
        let mut pending = Vec::new();
        for (rewritten, original) in rewrites {
            let location = func.srclocs[original];
            pending.extend((!location.is_default()).then_some(rewritten));
            while let Some(value) = pending.pop() {
                if !is_new(value) || dfg.inst_args(original).contains(&value) {
                    continue;
                }
                match dfg.value_def(value) {
                    ValueDef::Union(x, y) => pending.extend([x, y]),
                    ValueDef::Result(inst, _) if func.srclocs[inst].is_default() => {
                        func.srclocs[inst] = location;
                        // A later operand is a copy that scheduling made, of an instruction from any line.
                        pending.extend(dfg.inst_args(inst).iter().filter(|&&operand| operand < value));
                    }
                    _ => {}
                }
            }
        }
    }
}

fn first_member(dfg: &DataFlowGraph, mut value: Value) -> Value {
    while let ValueDef::Union(first, _) = dfg.value_def(value) {
        value = first;
    }
    value
}

//! Value labels, by which a front end says which values its variables have. They are in `dfg.values_labels`.

use std::collections::BTreeMap;
use std::mem::{swap, take};

use cranelift_codegen::ir::ValueLabelAssignments::{Alias, Starts};
use cranelift_codegen::ir::{
    DataFlowGraph, Inst, RelSourceLoc, SourceLoc, Value, ValueLabel, ValueLabelStart,
};
use cranelift_codegen::packed_option::ReservedValue;

pub fn has_labels(dfg: &DataFlowGraph) -> bool {
    dfg.values_labels.as_ref().is_some_and(|table| !table.is_empty())
}

/// Moves the labels of each value to its `successor`, which may be the value itself.
pub fn redirect(dfg: &mut DataFlowGraph, mut successor: impl FnMut(&DataFlowGraph, Value) -> Value) {
    let Some(old) = dfg.values_labels.as_mut().map(take) else { return };
    let mut new = BTreeMap::new();
    // An alias that an earlier `resolve_all_aliases` deleted leads nowhere.
    let mut successor = |value| dfg.value_is_valid_for_parser(value).then(|| successor(dfg, value));
    for (value, mut labels) in old {
        let Some(value) = successor(value) else { continue };
        if let Alias { value: source, .. } = &mut labels {
            let Some(moved) = successor(*source) else { continue };
            *source = moved;
        }
        match (new.get_mut(&value), labels) {
            (Some(Starts(present)), Starts(mut added)) => {
                if present.len() < added.len() {
                    swap(present, &mut added);
                }
                present.append(&mut added);
            }
            (Some(_), Alias { .. }) => {}
            (_, labels) => _ = new.insert(value, labels),
        }
    }
    dfg.values_labels = Some(new);
}

/// As `DataFlowGraph::resolve_all_aliases`, which would drop the labels of the aliases.
pub fn resolve_all_aliases(dfg: &mut DataFlowGraph) {
    redirect(dfg, DataFlowGraph::resolve_aliases);
    dfg.resolve_all_aliases();
}

/// A label takes a value just before an instruction. The value may be dead, or be computed only later.
#[derive(Clone, Copy)]
pub struct Assignment {
    pub before: Inst,
    pub label: ValueLabel,
    /// `None` if what the label holds from here on is not known.
    pub value: Option<Value>,
}

/// Replaces the function's labels, for instruction selection. Each start holds its instruction in place of a source
/// location, so no pass may follow.
pub fn set_assignments(dfg: &mut DataFlowGraph, assignments: Vec<Assignment>) {
    let mut table = BTreeMap::<_, Vec<_>>::new();
    for Assignment { before, label, value } in assignments {
        let start = ValueLabelStart { from: RelSourceLoc::new(before.as_u32()), label };
        table.entry(value.unwrap_or(Value::reserved_value())).or_default().push(start);
    }
    dfg.values_labels = Some(table.into_iter().map(|(value, starts)| (value, Starts(starts))).collect());
}

/// What [`set_assignments`] was given, in no particular order.
pub fn assignments(dfg: &DataFlowGraph) -> impl Iterator<Item = Assignment> {
    starts(dfg).map(|(value, start)| Assignment {
        before: Inst::from_u32(number(start.from)),
        label: start.label,
        value: (!value.is_reserved_value()).then_some(value),
    })
}

/// Each start of a label, with its value.
pub fn starts(dfg: &DataFlowGraph) -> impl Iterator<Item = (Value, &ValueLabelStart)> {
    dfg.values_labels.iter().flatten().flat_map(|(&value, labels)| {
        let starts = if let Starts(starts) = labels { &starts[..] } else { &[] };
        starts.iter().map(move |start| (value, start))
    })
}

/// The number that `RelSourceLoc::new` was given.
pub fn number(location: RelSourceLoc) -> u32 {
    location.expand(SourceLoc::new(0)).bits()
}

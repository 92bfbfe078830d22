//! Branches, and the moves that pass their arguments.

use cranelift_codegen::ir::BlockArg;
use eyot_ir::terms::*;
use eyot_machine::operand::Label;
use eyot_machine::order::{Origin, block_arguments};
use rustc_hash::FxHashSet;

use super::terms::rules::{self, Context};
use super::{Selector, bits_type};
use crate::body::{Regs, Var};
use crate::table::P_MOVE;
use crate::writer::label_name;

impl Selector<'_> {
    /// Skips an edge block that has nothing to do.
    pub(super) fn past_empty_edge(&self, label: Label) -> Label {
        match (self.order[label].origin, self.order.successors(label)) {
            (Origin::Edge { destination, .. }, &[target])
                if destination.len(&self.dfg().value_lists) == 0
                    && self.votes.first_between(label, target).is_none()
                    && !self.votes.whole.contains(&label.0) =>
            {
                target
            }
            _ => label,
        }
    }

    /// Marks the label as a branch target, so that it is printed.
    pub(super) fn named(&mut self, label: Label) -> Label {
        let (targets, index) = (&mut self.body.targets, label.0 as usize);
        targets.resize(targets.len().max(index + 1), false);
        targets[index] = true;
        label
    }

    pub(super) fn branch(&mut self, from: Label, next: Option<Label>) {
        let destinations: Vec<Label> =
            self.order.destinations(from).iter().map(|&label| self.past_empty_edge(label)).collect();
        match self.dfg().insts[self.root] {
            InstructionData::Jump { destination, .. } => self.jump(destination, destinations[0], next),
            InstructionData::Brif { arg, .. } => {
                let holds = rules::constructor_predicate(self, arg);
                if Some(destinations[0]) == next {
                    let no = self.named(destinations[1]);
                    self.p_branch_unless(holds, no);
                } else {
                    self.branch_if(holds, destinations[0]);
                    self.go_to(destinations[1], next);
                }
            }
            InstructionData::BranchTable { arg, .. } => {
                let (default, entries) = destinations.split_at(1);
                let names: Vec<_> =
                    entries.iter().chain(default).map(|&label| label_name(self.named(label))).collect();
                let (entry, table) = (
                    rules::constructor_table_entry(self, arg, entries.len() as u32),
                    format!("$table{}", from.0),
                );
                self.directive(format!("{table}: .branchtargets {};", names.join(", ")));
                let table = self.body.texts.push(table);
                self.p_branch_table(entry, table);
            }
            other => self.fail(format!("no rule selects `{}`", other.opcode())),
        }
    }

    pub(super) fn jump(&mut self, destination: BlockCall, label: Label, next: Option<Label>) {
        let mut moves: Vec<(Var, Var)> = Vec::new();
        for (argument, parameter) in block_arguments(self.dfg(), destination) {
            let BlockArg::Value(argument) = argument else {
                unreachable!("a checked function has no `try_call`")
            };
            let pairs = self.held[parameter].iter().zip(&*self.held[argument]);
            moves.extend(pairs.filter(|(to, from)| to != from).map(|(&to, &from)| (to, from)));
        }
        // The moves are parallel, so a source that another move overwrites is first copied to a temporary.
        let written: FxHashSet<Var> = moves.iter().map(|&(to, _)| to).collect();
        for (_, from) in moves.iter_mut().filter(|(_, from)| written.contains(from)) {
            *from = self.p_move(bits_type(self.body.vars[*from].class), (*from).into())[0];
        }
        moves.into_iter().for_each(|(to, from)| self.assign(to, from));
        let label = self.set_out_for(label);
        self.go_to(label, next);
    }

    pub(super) fn assign(&mut self, to: Var, from: Var) {
        let operands = [to, from].map(|var| Regs::from(var).into());
        self.body.add(&P_MOVE.rows[0], bits_type(self.body.vars[to].class), &operands, self.location);
    }

    pub(super) fn branch_if(&mut self, holds: Regs, label: Label) {
        let label = self.named(label);
        self.p_branch_if(holds, label);
    }

    pub(super) fn go_to(&mut self, label: Label, next: Option<Label>) {
        if Some(label) != next {
            let label = self.named(label);
            self.p_branch(label);
        }
    }

    pub(super) fn directive(&mut self, text: impl Into<String>) {
        let text = self.body.texts.push(text.into());
        self.p_directive(text);
    }
}

//! Finds the uses that need a repair.
//!
//! A carrier whose bits are observed is made *exact*: its inputs are canonicalized. A carrier that is observed only
//! after its loop is *deferred* instead: it stays loose, and is canonicalized after the loop. Deferred carriers that
//! feed each other form a *web*. Canonicalizing would change a NaN that only passes through a web, so such a NaN is
//! replaced on entry by a *tag*, a signalling NaN, and is restored afterwards.

use std::mem;

use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{ProgramPoint, Value};
use cranelift_codegen::loop_analysis::Loop;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::flow::{Effect, Flow, Use};
use super::loops::{Loops, home};
use super::{NanRole, Repair};

/// Each tag costs a test wherever the web is observed. A web that needs more tags is made exact.
const MAX_TAGS: usize = 4;

type Tagged = SmallVec<[Value; 2]>;

/// The uses that need a repair, in the order of [`Flow::uses`].
pub(super) fn needs(context: &Context, flow: &Flow, loops: &Loops) -> Vec<(Use, Repair)> {
    let (exact, deferred, left, pending) = Default::default();
    let mut demand = Demand { context, flow, loops, exact, deferred, left, pending };
    flow.uses.iter().filter(|used| matches!(used.effect, Effect::Seen)).for_each(|used| demand.see(used));
    demand.propagate();
    let tags = demand.tag_webs();
    flow.uses.iter().filter_map(|used| Some((*used, demand.repair(used, &tags)?))).collect()
}

enum Step {
    MakeExact(Value),
    Defer(Value),
}

struct Demand<'a> {
    context: &'a Context,
    flow: &'a Flow,
    loops: &'a Loops,
    exact: EntitySet<Value>,
    /// Membership in `exact` takes precedence.
    deferred: EntitySet<Value>,
    /// For a carrier that is observed after its loop, that loop.
    left: SecondaryMap<Value, Option<Loop>>,
    pending: Vec<Step>,
}

impl Demand<'_> {
    fn is_in_web(&self, value: Value) -> bool {
        self.deferred.contains(value) && !self.exact.contains(value)
    }

    fn stays_loose(&self, value: Value) -> bool {
        self.flow.is_loose(value) && !self.exact.contains(value)
    }

    fn see(&mut self, used: &Use) {
        if self.flow.is_loose_carrier(used.value) {
            let left = self.loops.left_by(&self.context.func, used);
            self.left[used.value] = self.left[used.value].or(left);
            self.pending.push(if left.is_some() { Step::Defer } else { Step::MakeExact }(used.value));
        }
    }

    fn propagate(&mut self) {
        let flow = self.flow;
        while let Some(step) = self.pending.pop() {
            let (Step::Defer(carrier) | Step::MakeExact(carrier)) = step;
            // Canonicalizing may change a sign, and a tag covers a whole value, so neither can be deferred past a sign
            // operation or a lane move.
            let defers = matches!(step, Step::Defer(_)) && flow.roles[carrier] == NanRole::Selects;
            if defers && self.deferred.insert(carrier) {
                let inputs = flow.inputs(carrier).map(|input| input.value);
                self.pending.extend(inputs.filter(|&value| flow.is_loose_carrier(value)).map(Step::Defer));
            } else if !defers && self.exact.insert(carrier) {
                flow.inputs(carrier).for_each(|input| self.see(input));
            }
        }
    }

    /// For each member of a web that stays deferred, the values that enter the web tagged.
    fn tag_webs(&mut self) -> FxHashMap<Value, Tagged> {
        let members: Vec<Value> = self.deferred.iter().filter(|&value| self.is_in_web(value)).collect();
        let mut neighbours = SecondaryMap::<Value, SmallVec<[Value; 2]>>::new();
        for &member in &members {
            for input in self.flow.inputs(member).filter(|input| self.is_in_web(input.value)) {
                neighbours[member].push(input.value);
                neighbours[input.value].push(member);
            }
        }
        let (mut visited, mut tags) = (EntitySet::new(), FxHashMap::default());
        for first in members {
            let (mut web, mut pending) = (Vec::new(), vec![first]);
            while let Some(member) = pending.pop() {
                if visited.insert(member) {
                    web.push(member);
                    pending.extend(mem::take(&mut neighbours[member]));
                }
            }
            match self.tagged_in(&web) {
                Some(tagged) => tags.extend(web.into_iter().map(|member| (member, tagged.clone()))),
                None => self.exact.extend(web),
            }
        }
        tags
    }

    /// The inputs of a web whose NaNs must be preserved, or `None` if they cannot all be tagged.
    fn tagged_in(&self, web: &[Value]) -> Option<Tagged> {
        let mut tagged = Tagged::new();
        for &Use { value, .. } in web.iter().flat_map(|&member| self.flow.inputs(member)) {
            if !self.stays_loose(value)
                && self.flow.roles[value] != NanRole::Number
                && !tagged.contains(&value)
            {
                if tagged.len() == MAX_TAGS || !web.iter().all(|&member| self.outlasts(value, member)) {
                    return None;
                }
                tagged.push(value);
            }
        }
        Some(tagged)
    }

    /// Whether `value` can be restored wherever `member` is live: its definition strictly dominates that of `member`,
    /// and is outside the member's loop.
    fn outlasts(&self, value: Value, member: Value) -> bool {
        let Context { func, domtree, .. } = self.context;
        let [earlier, later] = [value, member].map(|value| {
            func.dfg.value_def(value).inst().map_or_else(|| home(func, value).into(), ProgramPoint::from)
        });
        earlier != later
            && domtree.dominates(earlier, later, &func.layout)
            && self.left[member].is_none_or(|left| !self.loops.contains(left, home(func, value)))
    }

    fn repair(&self, used: &Use, tags: &FxHashMap<Value, Tagged>) -> Option<Repair> {
        let is_seen = match used.effect {
            Effect::Seen => true,
            Effect::Ignored | Effect::Infects(_) => false,
            Effect::Enters(carrier) => match tags.get(&carrier) {
                Some(tagged) => {
                    let number = tagged.iter().position(|&value| value == used.value)? as u32;
                    return Some(Repair::Tag { number });
                }
                None => self.exact.contains(carrier),
            },
        };
        (is_seen && self.stays_loose(used.value))
            .then(|| Repair::Settle { tagged: tags.get(&used.value).cloned().unwrap_or_default() })
    }
}

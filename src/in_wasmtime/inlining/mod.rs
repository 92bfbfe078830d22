//! Inlines Wasm functions into each other, callees first.
//!
//! Wasmtime inlines too, but logs only its decisions and not the result. Eyot makes its own decisions, which differ.
//! Wasmtime's still matter, because they determine which functions the code can call: see [`Callable`].

mod callable;
mod policy;
mod substitute;
mod summary;

use std::collections::HashMap;

use cranelift_codegen::ir::{Function, UserExternalName};

pub(super) use self::callable::{Callable, Renumbering};
pub(super) use self::policy::Policy;
use self::substitute::substitute;
use self::summary::{Site, Summary};
use super::trail::Inlinings;
use crate::Result;

/// A function before inlining.
pub(super) struct Candidate {
    function: Function,
    summary: Summary,
    sites: Vec<Site>,
    by_wasmtime: Inlinings,
}

impl Candidate {
    pub fn new(function: Function, by_wasmtime: Inlinings) -> Self {
        let (summary, sites) = Summary::of(&function);
        Self { function, summary, sites, by_wasmtime }
    }
}

/// A function after inlining.
struct Finished {
    function: Function,
    summary: Summary,
    callable: Callable,
}

#[derive(Default)]
struct Progress {
    /// How many sites call each function, before inlining.
    sites: HashMap<UserExternalName, usize>,
    positions: HashMap<UserExternalName, usize>,
    finished: Vec<Result<Finished>>,
}

/// `candidates` are all the functions of a module or component, in the order in which Wasmtime inlined into them.
pub(super) fn inline(
    candidates: Vec<Result<Candidate>>,
    policy: &Policy,
) -> impl Iterator<Item = Result<(Function, Callable)>> {
    let mut progress = Progress::default();
    for site in candidates.iter().flatten().flat_map(|candidate| &candidate.sites) {
        *progress.sites.entry(site.callee.clone()).or_default() += 1;
    }
    for candidate in candidates {
        let finished = candidate.and_then(|candidate| progress.finish(candidate, policy));
        if let Some(name) = finished.as_ref().ok().and_then(|finished| finished.function.name.get_user()) {
            progress.positions.insert(name.clone(), progress.finished.len());
        }
        progress.finished.push(finished);
    }
    progress
        .finished
        .into_iter()
        .map(|finished| finished.map(|finished| (finished.function, finished.callable)))
}

impl Progress {
    fn get(&self, name: &UserExternalName) -> Option<&Finished> {
        self.finished[*self.positions.get(name)?].as_ref().ok()
    }

    fn finish(&self, candidate: Candidate, policy: &Policy) -> Result<Finished> {
        let Candidate { function, mut summary, sites, by_wasmtime } = candidate;
        let theirs = by_wasmtime.callees.iter().map(|name| Some(&self.get(name.as_ref()?)?.callable));
        let callable = Callable::new(&function, theirs);

        let (mut wanted, mut kept) = (Vec::new(), Vec::new());
        for site in &sites {
            let callee = self.get(&site.callee).filter(|callee| {
                policy.allows(&by_wasmtime, &site.callee)
                    && policy.wants(site, &callee.summary, self.sites[&site.callee])
                    && callee.summary.callees.iter().all(|name| callable.contains(name))
            });
            match callee {
                Some(callee) => wanted.push((site, callee)),
                None => kept.push(site),
            }
        }
        wanted.sort_by_key(|(site, callee)| policy::rank(site, &callee.summary));
        let (largest, mut chosen) = (policy.largest(summary.size), HashMap::new());
        for (site, callee) in wanted {
            if summary.size + callee.summary.size <= largest {
                summary.absorb(site, &callee.summary);
                chosen.insert(site.inst, &callee.function);
            } else {
                kept.push(site);
            }
        }
        summary.callees.extend(kept.into_iter().map(|site| site.callee.clone()));
        Ok(Finished { function: substitute(function, chosen)?, summary, callable })
    }
}

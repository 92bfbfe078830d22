//! Limits the number of alias regions that Cranelift's analysis tracks.
//!
//! Each block's state has a slot for every region up to the highest that is stored to, and a change in any slot makes
//! the analysis iterate over the blocks again.

use std::cmp::Reverse;

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{AliasRegion, AliasRegionSet, Function, MemFlags, MemFlagsSet};
use eyot_ir::{Error, Result};

use super::{Effect, Survey};

pub(super) const MAX_STORED: usize = 32;

/// Renumbers the regions by their store counts, and removes the region from each store outside the top `MAX_STORED`.
pub(super) fn keep_busiest(func: &mut Function, survey: &Survey) -> Result<()> {
    let stores = || {
        survey.effects.iter().filter_map(|&(inst, effect)| match effect {
            Effect::Store(flags, _) => Some((inst, flags.alias_region()?)),
            _ => None,
        })
    };
    let mut counts = SecondaryMap::<AliasRegion, u32>::new();
    stores().for_each(|(_, region)| counts[region] += 1);

    let dfg = &mut func.dfg;
    let mut ranked: Vec<_> = dfg.alias_regions.iter().collect();
    ranked.sort_by_key(|&(region, _)| Reverse(counts[region]));
    let (mut regions, mut renamed) = (AliasRegionSet::new(), SecondaryMap::new());
    for (region, data) in ranked {
        renamed[region] = Some(regions.push(data.clone()));
    }
    // Distinct flags stay distinct, so each `MemFlags` handle keeps its index.
    let mut all_flags = MemFlagsSet::new();
    let numbers = (0..).map_while(MemFlags::with_number).take_while(|&flags| dfg.mem_flags.is_valid(flags));
    for flags in numbers.map(|flags| dfg.mem_flags[flags]) {
        all_flags
            .insert_unchecked(flags.with_alias_region(flags.alias_region().and_then(|old| renamed[old])));
    }
    (dfg.alias_regions, dfg.mem_flags) = (regions, all_flags);

    for (store, _) in stores().filter(|&(_, old)| renamed[old].is_some_and(|new| new.index() >= MAX_STORED)) {
        let flags = dfg.insts[store].memflags_mut().expect("a store has flags");
        let anywhere = dfg.mem_flags[*flags].with_alias_region(None);
        *flags = dfg.mem_flags.insert(anywhere).map_err(|_| Error::too_many_memory_flags())?;
    }
    Ok(())
}

//! The rule that all of a block meets at one barrier.

use crate::Stop;

/// A barrier instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Barrier {
    pub pc: u64,
    /// Tells apart the instructions on one line of PTX.
    pub position: usize,
}

/// Whether all `total` members of a block, which are threads or waves as `noun` says, wait at one barrier. `running`
/// lists in order those that have not ended, each with the barrier that it waits at.
pub fn all_have_arrived(
    noun: &str,
    total: usize,
    running: impl Iterator<Item = (u32, Option<Barrier>)> + Clone,
) -> Result<bool, Stop> {
    let mut waiting = running.clone().filter_map(|(member, barrier)| Some((member, barrier?)));
    let Some((first, barrier)) = waiting.next() else { return Ok(false) };
    let broken = |rule| Err(Stop::Rule { rule, pc: barrier.pc });
    if let Some((other, Barrier { pc, .. })) = waiting.find(|&(_, other)| other != barrier) {
        return broken(format!(
            "{noun} {other} waits at the barrier at {pc} ({pc:#x}), and {noun} {first} at another barrier"
        ));
    }
    let ended = running.clone().zip(0..).take_while(|&((member, _), index)| member == index).count();
    if ended < total {
        return broken(format!(
            "{noun} {ended} ends without reaching the barrier where {noun} {first} waits"
        ));
    }
    Ok(running.into_iter().all(|(_, barrier)| barrier.is_some()))
}

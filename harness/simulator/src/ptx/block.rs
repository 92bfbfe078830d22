//! Runs the threads of a block, and completes the instructions at which they wait for each other.

use super::execute::Thread;
use super::meaning::{Collective, Shuffle};
use crate::barrier::{Barrier, all_have_arrived};
use crate::shared::SharedMemory;
use crate::{Memory, Stop, junk};

pub const WARP: u32 = 32;

#[derive(Clone, Copy)]
pub enum State {
    Running,
    AtBarrier(Barrier),
    InWarp(Request),
    Exited,
}

/// A thread's part in a `shfl.sync` or `vote.sync`.
#[derive(Clone, Copy)]
pub struct Request {
    /// An index into the module's forms, which stands for the opcode and its qualifiers.
    pub form: u32,
    pub collective: Collective,
    pub members: u32,
    pub sources: [u32; 3],
}

pub fn run(
    mut threads: Vec<Thread>,
    memory: &mut Memory,
    shared: &mut SharedMemory,
    steps_left: &mut u64,
) -> Result<(), Stop> {
    let (total, mut turn) = (threads.len(), 0);
    shared.begin_block();
    while !threads.is_empty() {
        // Time slices of varying length expose races, and let a thread release a lock that others spin on.
        for thread in &mut threads {
            turn = (turn + 37) % 101;
            let steps = thread.run(memory, shared, turn + 1)?;
            *steps_left = steps_left.checked_sub(steps).ok_or(Stop::StepLimit)?;
        }
        threads.retain(|thread| !matches!(thread.state, State::Exited));
        if !threads.iter().all(Thread::is_running) {
            wake(&mut threads, total, shared)?;
        }
    }
    shared.synchronize()
}

fn wake(threads: &mut [Thread], total: usize, shared: &mut SharedMemory) -> Result<(), Stop> {
    let barriers = threads.iter().map(|thread| match thread.state {
        State::AtBarrier(barrier) => (thread.index, Some(barrier)),
        _ => (thread.index, None),
    });
    if all_have_arrived("thread", total, barriers)? {
        threads.iter_mut().for_each(|thread| thread.state = State::Running);
        return shared.synchronize();
    }
    for warp in threads.chunk_by_mut(|a, b| a.index / WARP == b.index / WARP) {
        for position in 0..warp.len() {
            if let State::InWarp(request) = warp[position].state
                && absentee(warp, request).is_none()
            {
                complete(warp, request.members);
            }
        }
        // Threads at a barrier cannot leave it while another of their warp waits here.
        if !warp.iter().any(Thread::is_running) {
            warp.iter().try_for_each(|thread| check_for_deadlock(warp, thread))?;
        }
    }
    Ok(())
}

fn check_for_deadlock(warp: &[Thread], thread: &Thread) -> Result<(), Stop> {
    let State::InWarp(request) = thread.state else { return Ok(()) };
    let Some(other) = absentee(warp, request) else { return Ok(()) };
    thread.broken(format!(
        "deadlock: thread {} waits at {}, and so never joins the mask {:#x} of thread {}",
        other.index, other.pc, request.members, thread.index
    ))
}

/// A thread of the mask that has not made a matching request. `warp` holds no thread that has exited.
fn absentee<'t, 'a>(warp: &'t [Thread<'a>], request: Request) -> Option<&'t Thread<'a>> {
    let matches = |other: Request| (other.form, other.members) == (request.form, request.members);
    warp.iter().find(|thread| {
        thread.is_among(request.members) && !matches!(thread.state, State::InWarp(other) if matches(other))
    })
}

fn complete(warp: &mut [Thread], members: u32) {
    let (mut values, mut ballot) = ([None; WARP as usize], 0);
    for thread in warp.iter().filter(|thread| thread.is_among(members)) {
        if let State::InWarp(Request { sources: [value, ..], .. }) = thread.state {
            values[thread.lane() as usize] = Some(value);
            ballot |= (value & 1) << thread.lane();
        }
    }
    for thread in warp.iter_mut().filter(|thread| thread.is_among(members)) {
        let State::InWarp(Request { collective, sources: [_, operand, bounds], .. }) = thread.state else {
            continue;
        };
        thread.resume(match collective {
            Collective::Ballot => [ballot, 0],
            Collective::Shuffle(mode) => {
                let source = source_lane(mode, thread.lane(), operand, bounds);
                let value = values[source.unwrap_or(thread.lane()) as usize];
                [value.unwrap_or(junk(thread.index.into()) as u32), source.is_some().into()]
            }
        });
    }
}

/// The lane that `lane` reads, unless it is out of range. `bounds` has the clamp in byte 0 and the segment mask in byte 1.
fn source_lane(mode: Shuffle, lane: u32, operand: u32, bounds: u32) -> Option<u32> {
    let (operand, segment) = (operand % WARP, (bounds >> 8) % WARP);
    let within_segment = |low: u32| lane & segment | (low % WARP) & !segment;
    let source = match mode {
        Shuffle::Up => return lane.checked_sub(operand).filter(|&source| source >= within_segment(bounds)),
        Shuffle::Down => lane + operand,
        Shuffle::Butterfly => lane ^ operand,
        Shuffle::Index => within_segment(operand),
    };
    (source <= within_segment(bounds)).then_some(source)
}

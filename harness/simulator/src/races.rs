//! Finds races on shared memory, with vector clocks that start afresh at each barrier.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::Stop;
use crate::stop::Racer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Load,
    AtomicLoad,
    Store,
    /// A store whose code is the same whether it is plain or a release. It passes for atomic beside an atomic access.
    PossibleRelease,
    AtomicStore,
}

impl Kind {
    const ALL: [Kind; 5] =
        [Kind::Load, Kind::AtomicLoad, Kind::Store, Kind::PossibleRelease, Kind::AtomicStore];

    fn writes(self) -> bool {
        !matches!(self, Kind::Load | Kind::AtomicLoad)
    }

    fn conflicts_with(self, other: Kind) -> bool {
        let is_atomic = |kind| matches!(kind, Kind::AtomicLoad | Kind::AtomicStore);
        let passes = |a, b| is_atomic(a) && (is_atomic(b) || b == Kind::PossibleRelease);
        (self.writes() || other.writes()) && !passes(self, other) && !passes(other, self)
    }
}

#[derive(Clone, Copy)]
pub enum Effect {
    Transfer(Kind),
    /// An atomic read-modify-write, with the bits that it flipped. It races only on the bytes that it changed, because
    /// compilers widen a narrow atomic to the word around it.
    Update {
        flipped: u128,
        compares: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Access {
    /// The thread's index in its block, with the first axis changing fastest.
    pub thread: u32,
    pub pc: u64,
    /// A generic address.
    pub address: u64,
    pub size: usize,
    pub effect: Effect,
}

impl Access {
    fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.size as u64
    }
}

/// A point in a thread's run, with all that happens before it.
#[derive(Clone, Default)]
struct Clock {
    thread: u32,
    /// Counts the thread's releases.
    time: u32,
    /// For each other thread, how many of its releases happen before. Missing entries are zero.
    seen: Rc<Vec<u32>>,
}

impl Clock {
    fn follows(&self, thread: u32, time: u32) -> bool {
        thread == self.thread || self.seen.get(thread as usize).is_some_and(|&count| count > time)
    }

    fn acquire(&mut self, release: &Clock) {
        if self.follows(release.thread, release.time) {
            return;
        }
        let (seen, releaser) = (Rc::make_mut(&mut self.seen), release.thread as usize);
        seen.resize(seen.len().max(release.seen.len()).max(releaser + 1), 0);
        seen.iter_mut().zip(release.seen.iter()).for_each(|(ours, &theirs)| *ours = theirs.max(*ours));
        seen[releaser] = release.time + 1;
    }
}

/// A load is judged only at its thread's next access, since what follows it may show it to be atomic.
struct OpenLoad {
    access: Access,
    kind: Kind,
    /// The releases whose values it read.
    releases: Vec<Clock>,
}

#[derive(Clone, Copy)]
struct Record {
    thread: u32,
    time: u32,
    pc: u64,
}

/// The accesses to one byte, by kind, since the barrier that began `interval`.
#[derive(Default)]
struct History {
    interval: u64,
    records: [Vec<Record>; Kind::ALL.len()],
}

/// How many of a thread's latest loads may yet turn out to be guesses.
const OPEN_LOADS: usize = 3;

pub struct Races {
    shared: Range<u64>,
    interval: u64,
    histories: Vec<History>,
    clocks: Vec<Clock>,
    open_loads: Vec<Vec<OpenLoad>>,
    /// The latest release to each byte of shared or global memory.
    releases: FxHashMap<u64, Clock>,
}

impl Races {
    pub fn new(shared: Range<u64>, threads: u32) -> Self {
        Races {
            shared,
            interval: 0,
            histories: Vec::new(),
            clocks: (0..threads).map(|thread| Clock { thread, ..Clock::default() }).collect(),
            open_loads: (0..threads).map(|_| Vec::new()).collect(),
            releases: FxHashMap::default(),
        }
    }

    pub fn note(&mut self, access: Access) -> Result<(), Stop> {
        let thread = access.thread as usize;
        // The load that starts a compare-and-swap loop is only a guess. A narrow one loads the whole word again first.
        self.open_loads[thread].retain(|load| {
            let checks = match access.effect {
                Effect::Update { compares, .. } => compares,
                Effect::Transfer(kind) => kind == Kind::AtomicLoad && load.access.size < access.size,
            };
            !(checks && load.kind == Kind::Load && access.addresses().contains(&load.access.address))
        });
        let are_plain = matches!(access.effect, Effect::Transfer(Kind::Load))
            && self.open_loads[thread].iter().all(|load| load.kind == Kind::Load);
        self.close_loads(thread, if are_plain { OPEN_LOADS - 1 } else { 0 })?;
        match access.effect {
            Effect::Transfer(kind @ (Kind::Load | Kind::AtomicLoad)) => {
                let releases = self.releases_at(access);
                self.open_loads[thread].push(OpenLoad { access, kind, releases });
                return Ok(());
            }
            Effect::Transfer(Kind::Store) => return self.record(access, Kind::Store),
            Effect::Transfer(kind) => self.record(access, kind)?,
            Effect::Update { flipped, .. } => {
                for (address, _) in access.addresses().zip(flipped.to_le_bytes()).filter(|byte| byte.1 != 0) {
                    self.record(Access { address, size: 1, ..access }, Kind::AtomicStore)?;
                }
                // Only now, or a race with the store that initializes the atomic would depend on who came first.
                self.releases_at(access).iter().for_each(|release| self.clocks[thread].acquire(release));
            }
        }
        let clock = &mut self.clocks[thread];
        self.releases.extend(access.addresses().map(|address| (address, clock.clone())));
        clock.time += 1;
        Ok(())
    }

    pub fn make_load_atomic(&mut self, thread: u32) {
        if let Some(load) = self.open_loads.get_mut(thread as usize).and_then(|loads| loads.last_mut()) {
            load.kind = Kind::AtomicLoad;
        }
    }

    pub fn synchronize(&mut self) -> Result<(), Stop> {
        (0..self.clocks.len()).try_for_each(|thread| self.close_loads(thread, 0))?;
        self.interval += 1;
        self.releases.clear();
        let nothing = Rc::default();
        for clock in &mut self.clocks {
            (clock.time, clock.seen) = (0, Rc::clone(&nothing));
        }
        Ok(())
    }

    fn releases_at(&self, access: Access) -> Vec<Clock> {
        access.addresses().filter_map(|address| self.releases.get(&address).cloned()).collect()
    }

    fn close_loads(&mut self, thread: usize, kept: usize) -> Result<(), Stop> {
        while self.open_loads[thread].len() > kept {
            let OpenLoad { access, kind, releases } = self.open_loads[thread].remove(0);
            self.record(access, kind)?;
            if kind == Kind::AtomicLoad {
                releases.iter().for_each(|release| self.clocks[thread].acquire(release));
            }
        }
        Ok(())
    }

    /// Checks `access` against the history of its bytes, if they are shared, and adds it.
    fn record(&mut self, access: Access, kind: Kind) -> Result<(), Stop> {
        if !self.shared.contains(&access.address) {
            return Ok(());
        }
        let (Access { thread, pc, .. }, first) = (access, (access.address - self.shared.start) as usize);
        if self.histories.len() < first + access.size {
            self.histories.resize_with(first + access.size, History::default);
        }
        let clock = &self.clocks[thread as usize];
        for (history, offset) in self.histories[first..][..access.size].iter_mut().zip(first as u64..) {
            if history.interval != self.interval {
                history.interval = self.interval;
                history.records.iter_mut().for_each(Vec::clear);
            }
            for (records, other) in history.records.iter_mut().zip(Kind::ALL) {
                if !kind.conflicts_with(other) {
                    continue;
                }
                if let Some(earlier) = records.iter().find(|old| !clock.follows(old.thread, old.time)) {
                    let earlier = Racer { thread: earlier.thread, pc: earlier.pc, writes: other.writes() };
                    let racers = [earlier, Racer { thread, pc, writes: kind.writes() }];
                    return Err(Stop::Race { offset, racers });
                }
                // Whatever would race with these will race with this store too.
                if kind == Kind::Store || kind == other {
                    records.clear();
                }
            }
            let records = &mut history.records[kind as usize];
            if records.len() >= 2 * self.clocks.len() {
                keep_latest_of_each_thread(records);
            }
            records.push(Record { thread, time: clock.time, pc });
        }
        Ok(())
    }
}

fn keep_latest_of_each_thread(records: &mut Vec<Record>) {
    records.sort_unstable_by_key(|record| (record.thread, !record.time));
    records.dedup_by_key(|record| record.thread);
}

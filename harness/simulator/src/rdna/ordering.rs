//! How a wave orders its accesses: waits, barriers, and the sequences that make a load or a store atomic.

use super::lanes;
use super::wave::Wave;
use crate::Stop;
use crate::barrier::Barrier;
use crate::races::Kind;
use crate::shared::SharedMemory;

/// What a wave has waited for since its latest barrier or access to shared or global memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fence {
    None,
    /// Its LDS and flat accesses. LLVM drops the rest of a release's waits when they have nothing to wait for.
    Shared,
    /// Its stores, which only a release has reason to do.
    Stores,
}

impl Wave {
    pub fn wait_for_lgkmcnt(&mut self, outstanding: u64) {
        let was_accessing = self.counters.is_accessing_shared();
        self.counters.wait_for_lgkmcnt(outstanding);
        if was_accessing && !self.counters.is_accessing_shared() {
            self.fence = self.fence.max(Fence::Shared);
        }
    }

    pub fn wait_for_stores(&mut self) {
        self.store_under_way.clear();
        (self.counters.is_storing, self.fence) = (false, Fence::Stores);
    }

    /// A cache invalidation ends an acquire, so the waits before it belong to no later access.
    pub fn invalidate(&mut self, shared: &mut SharedMemory) {
        shared.make_loads_atomic(lanes(self.exec()).filter_map(|lane| self.thread(lane)));
        self.fence = self.fence.min(Fence::Shared);
    }

    /// What a load and a store would be if the wave issued one now.
    pub fn next_kinds(&self) -> [Kind; 2] {
        match self.fence {
            _ if self.counters.is_accessing_shared() => [Kind::Load, Kind::Store],
            Fence::None => [Kind::Load, Kind::Store],
            Fence::Shared => [Kind::Load, Kind::PossibleRelease],
            Fence::Stores => [Kind::AtomicLoad, Kind::AtomicStore],
        }
    }

    pub fn arrive_at_barrier(&mut self) -> Result<(), Stop> {
        let problem = match self.launched & !self.exec() {
            0 if self.counters.is_accessing_shared() => {
                "before an s_waitcnt lgkmcnt covers its LDS and flat accesses".into()
            }
            0 if self.counters.is_storing => "before an s_waitcnt_vscnt covers its global stores".into(),
            0 => {
                (self.barrier, self.fence) = (Some(Barrier { pc: self.pc, position: 0 }), Fence::None);
                return Ok(());
            }
            absent => format!("without the lanes {absent:#x}"),
        };
        Err(Stop::Rule { rule: format!("wave {} reaches `s_barrier` {problem}", self.index), pc: self.pc })
    }
}

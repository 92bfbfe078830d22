//! The loads whose results have not arrived, and the `s_waitcnt` that waits for one of them.

use std::ops::Range;

use crate::encoding::Queue;

/// A range of registers, by their operand codes.
pub type Words = Range<u32>;

/// The value of a counter that stands for not waiting.
const ANY: u8 = 63;

/// The operand of `s_waitcnt`: how many accesses may still be outstanding afterwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Counts {
    pub vmcnt: u8,
    pub lgkmcnt: u8,
}

impl Counts {
    pub const NO_WAIT: Self = Self { vmcnt: ANY, lgkmcnt: ANY };
    pub const ALL: Self = Self { vmcnt: 0, lgkmcnt: 0 };

    pub const fn bits(self) -> u32 {
        (self.vmcnt as u32) << 10 | (self.lgkmcnt as u32) << 4 | 7
    }

    pub fn of(bits: u32) -> Self {
        Self { vmcnt: (bits >> 10) as u8 & ANY, lgkmcnt: (bits >> 4) as u8 & ANY }
    }

    fn and(self, other: Self) -> Self {
        Self { vmcnt: self.vmcnt.min(other.vmcnt), lgkmcnt: self.lgkmcnt.min(other.lgkmcnt) }
    }
}

#[derive(Clone)]
struct Load {
    result: Words,
    queue: Queue,
    /// The weakest wait that proves its arrival. In a queue that keeps its order, that counts the later accesses.
    needs: Counts,
}

impl Load {
    fn is_like(&self, other: &Self) -> bool {
        self.result == other.result && self.queue == other.queue
    }
}

#[derive(Clone, Default)]
pub struct Outstanding(Vec<Load>);

impl Outstanding {
    pub fn issue(&mut self, queue: Queue, result: Option<Words>) {
        for Load { needs, .. } in self.0.iter_mut().filter(|own| own.queue == queue) {
            match queue {
                // Stores have a counter of their own.
                Queue::Vector if result.is_some() => needs.vmcnt = (needs.vmcnt + 1).min(ANY - 1),
                Queue::Shared => needs.lgkmcnt = (needs.lgkmcnt + 1).min(ANY - 1),
                _ => {}
            }
        }
        let needs = match queue {
            Queue::Vector => Counts { vmcnt: 0, ..Counts::NO_WAIT },
            Queue::Shared | Queue::Scalar => Counts { lgkmcnt: 0, ..Counts::NO_WAIT },
            Queue::Flat => Counts::ALL,
        };
        self.0.extend(result.map(|result| Load { result, queue, needs }));
    }

    pub fn retire(&mut self, waited: Counts) {
        self.0.retain(|own| waited.and(own.needs) != waited);
    }

    /// The wait for the loads into the registers that `is_needed` accepts.
    pub fn wait_for(&self, is_needed: impl Fn(&Words) -> bool) -> Counts {
        self.0
            .iter()
            .filter(|own| is_needed(&own.result))
            .fold(Counts::NO_WAIT, |all, own| all.and(own.needs))
    }

    /// The wait that makes these loads safe for code that was emitted for the `assumed` ones.
    pub fn wait_to_fit(&self, assumed: &Self) -> Counts {
        let fits = |own: &Load| {
            assumed.0.iter().any(|other| own.is_like(other) && own.needs.and(other.needs) == other.needs)
        };
        self.0.iter().filter(|own| !fits(own)).fold(Counts::NO_WAIT, |all, own| all.and(own.needs))
    }

    /// Adds the loads of another path to the same place.
    pub fn merge(&mut self, other: &Self) {
        for load in &other.0 {
            match self.0.iter_mut().find(|own| own.is_like(load)) {
                Some(own) => own.needs = own.needs.and(load.needs),
                None => self.0.push(load.clone()),
            }
        }
    }
}

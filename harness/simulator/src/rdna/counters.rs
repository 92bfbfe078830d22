//! The counters that `s_waitcnt` waits on, and the accesses that no wait has covered yet.

use super::decode::{Operation, Segment};
use super::operand::Operand;
use super::table::Action;

/// The greatest value of a counter. Waiting for it is no wait.
const MAXIMUM: u64 = 63;

/// Accesses that complete in order among themselves, and in any order with the others that their counter counts.
#[derive(Default)]
struct Queue {
    issued: u64,
    finished: u64,
}

impl Queue {
    /// Returns the access's sequence number, or *ticket*.
    fn issue(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }

    fn wait(&mut self, outstanding: u64) {
        if outstanding < MAXIMUM {
            self.finished = self.finished.max(self.issued.saturating_sub(outstanding));
        }
    }
}

/// What one counter must reach to cover an access.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Nothing,
    Ticket(u64),
    /// The access may complete after any later one.
    Zero,
}

impl Need {
    fn update(&mut self, queue: &Queue, outstanding: u64) {
        if outstanding == 0 || matches!(*self, Need::Ticket(ticket) if ticket <= queue.finished) {
            *self = Need::Nothing;
        }
    }
}

struct Load {
    register: Operand,
    vmcnt: Need,
    lgkmcnt: Need,
    is_flat: bool,
}

pub struct Counters {
    is_flat_in_order: bool,
    vector_loads: Queue,
    shared_accesses: Queue,
    loads: Vec<Load>,
    /// What covers the latest LDS access, and the latest flat access.
    latest: [Need; 2],
    /// Whether a write to global memory that `vscnt` counts may be under way.
    pub is_storing: bool,
}

impl Counters {
    pub fn new(is_flat_in_order: bool) -> Self {
        Counters {
            is_flat_in_order,
            vector_loads: Queue::default(),
            shared_accesses: Queue::default(),
            loads: Vec::new(),
            latest: [Need::Nothing; 2],
            is_storing: false,
        }
    }

    pub fn wait_for_vmcnt(&mut self, outstanding: u64) {
        self.vector_loads.wait(outstanding);
        self.loads.iter_mut().for_each(|load| load.vmcnt.update(&self.vector_loads, outstanding));
        self.retire();
    }

    pub fn wait_for_lgkmcnt(&mut self, outstanding: u64) {
        self.shared_accesses.wait(outstanding);
        let needs = self.loads.iter_mut().map(|load| &mut load.lgkmcnt).chain(&mut self.latest);
        needs.for_each(|need| need.update(&self.shared_accesses, outstanding));
        self.retire();
    }

    fn retire(&mut self) {
        self.loads.retain(|load| [load.vmcnt, load.lgkmcnt] != [Need::Nothing; 2]);
    }

    /// Whether an LDS or flat access may be under way.
    pub fn is_accessing_shared(&self) -> bool {
        self.latest != [Need::Nothing; 2]
    }

    pub fn issue(&mut self, operation: &Operation) {
        let Operation { entry, outputs: [register, _], segment, .. } = *operation;
        let is_flat = segment == Some(Segment::Flat);
        let need = |queue: &mut Queue| match is_flat && !self.is_flat_in_order {
            true => Need::Zero,
            false => Need::Ticket(queue.issue()),
        };
        let lgkmcnt = match segment {
            Some(Segment::Flat | Segment::Shared) => need(&mut self.shared_accesses),
            Some(Segment::Global | Segment::Scratch) => Need::Nothing,
            None if matches!(entry.action, Action::ScalarLoad | Action::Request) => Need::Zero,
            None => return,
        };
        if segment.is_some() && lgkmcnt != Need::Nothing && !matches!(entry.action, Action::Permute) {
            self.latest[usize::from(is_flat)] = lgkmcnt;
        }
        if register.is_vector() || register.is_scalar() {
            let vmcnt = match segment {
                None | Some(Segment::Shared) => Need::Nothing,
                Some(_) => need(&mut self.vector_loads),
            };
            self.loads.retain(|load| load.register != register);
            self.loads.push(Load { register, vmcnt, lgkmcnt, is_flat });
        }
    }

    /// Checks that `operation` uses no register that a load has yet to write.
    pub fn check(&self, operation: &Operation) -> Result<(), String> {
        for load in &self.loads {
            let touches =
                |operands: &[Operand]| operands.iter().any(|operand| operand.overlaps(load.register));
            // The loads of one queue write their registers in order.
            let is_in_order = match operation.segment {
                Some(Segment::Global | Segment::Scratch) => !load.is_flat && load.lgkmcnt == Need::Nothing,
                Some(Segment::Shared) => !load.is_flat && load.vmcnt == Need::Nothing,
                Some(Segment::Flat) | None => false,
            };
            let verb = match (touches(&operation.inputs), touches(&operation.outputs) && !is_in_order) {
                (true, _) => "reads",
                (_, true) => "overwrites",
                _ => continue,
            };
            let counter = if load.vmcnt == Need::Nothing { "lgkmcnt" } else { "vmcnt" };
            return Err(format!("{verb} {} before an s_waitcnt {counter} covers its load", load.register));
        }
        Ok(())
    }
}

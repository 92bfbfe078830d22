//! Global, shared and stack memory, which detect races and undefined reads.

use cranelift_codegen::ir::AtomicRmwOp;

use super::{Invalid, Result};
use crate::kernels::program::{CELL, Kind};

/// An address is the number of its region, above this many bits of offset.
const OFFSET_BITS: u32 = 48;
pub const GLOBAL: u64 = 1 << OFFSET_BITS;
pub const SHARED: u64 = 2 << OFFSET_BITS;
const FIRST_SLOT: usize = 3;

/// How a byte is accessed.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Write,
    /// It has an operation and a type if the order of such updates makes no difference.
    Atomic(Option<(AtomicRmwOp, Kind)>),
    Locked,
}

/// The accesses to a byte that nothing orders.
#[derive(Clone, Copy)]
struct History {
    /// `None` if there are several.
    owner: Option<u16>,
    /// `Write` if they differ.
    how: Use,
}

fn record(history: &mut Option<History>, owner: usize, how: Use) -> Result<()> {
    let owner = Some(owner as u16);
    let history = history.get_or_insert(History { owner, how });
    if history.how != how {
        history.how = Use::Write;
    }
    if history.owner != owner {
        history.owner = None;
    }
    let is_exclusive = matches!(history.how, Use::Write | Use::Atomic(None));
    if is_exclusive && history.owner.is_none() { Err(Invalid::Race) } else { Ok(()) }
}

#[derive(Clone, Copy, Default)]
struct Byte {
    value: Option<u8>,
    is_pointer: bool,
    /// Since the last barrier.
    by_threads: Option<History>,
    by_blocks: Option<History>,
}

pub struct Memory {
    /// Nothing, global memory, shared memory, and then the stack slots of each call, with a cell for each thread.
    regions: Vec<Vec<Byte>>,
    block: usize,
}

impl Memory {
    pub fn new(global: &[u8]) -> Self {
        let global = global.iter().map(|&value| Byte { value: Some(value), ..Byte::default() }).collect();
        Self { regions: vec![Vec::new(), global, Vec::new()], block: 0 }
    }

    pub fn global(&self) -> Vec<Option<u8>> {
        self.regions[1].iter().map(|byte| byte.value.filter(|_| !byte.is_pointer)).collect()
    }

    pub fn start_block(&mut self, block: usize, shared_bytes: u32) {
        self.block = block;
        self.regions[2] = vec![Byte::default(); shared_bytes as usize];
        self.barrier();
    }

    pub fn barrier(&mut self) {
        self.regions[..FIRST_SLOT].iter_mut().flatten().for_each(|byte| byte.by_threads = None);
    }

    /// Returns the slot's address, which is the same in every thread.
    pub fn push_slot(&mut self, threads: usize) -> u64 {
        self.regions.push(vec![Byte::default(); threads * CELL as usize]);
        (self.regions.len() as u64 - 1) << OFFSET_BITS
    }

    pub fn pop_slot(&mut self) {
        self.regions.pop();
    }

    /// Checks and records an access.
    pub fn place(
        &mut self,
        thread: usize,
        address: u64,
        kind: Kind,
        aligned: bool,
        how: Use,
    ) -> Result<Place<'_>> {
        let (region, offset) = ((address >> OFFSET_BITS) as usize, (address % (1 << OFFSET_BITS)) as usize);
        let mut bytes = &mut self.regions.get_mut(region).ok_or(Invalid::OutOfBounds)?[..];
        if region >= FIRST_SLOT {
            if !matches!(how, Use::Read | Use::Write) {
                return Err(Invalid::AtomicOnStack);
            }
            bytes = &mut bytes[thread * CELL as usize..][..CELL as usize];
        }
        if aligned && offset % kind.bytes() != 0 {
            return Err(Invalid::Misaligned);
        }
        let bytes = bytes.get_mut(offset..offset + kind.bytes()).ok_or(Invalid::OutOfBounds)?;
        for byte in &mut *bytes {
            record(&mut byte.by_threads, thread, how)?;
            record(&mut byte.by_blocks, self.block, how)?;
        }
        Ok(Place { bytes, is_pointer: kind == Kind::Pointer })
    }
}

pub struct Place<'a> {
    bytes: &'a mut [Byte],
    is_pointer: bool,
}

impl Place<'_> {
    pub fn get(&self) -> Result<u128> {
        self.bytes.iter().rev().try_fold(0, |high, byte| {
            let value =
                byte.value.filter(|_| byte.is_pointer == self.is_pointer).ok_or(Invalid::Undefined)?;
            Ok(high << 8 | u128::from(value))
        })
    }

    pub fn set(&mut self, value: u128) {
        for (byte, value) in self.bytes.iter_mut().zip(value.to_le_bytes()) {
            (byte.value, byte.is_pointer) = (Some(value), self.is_pointer);
        }
    }
}

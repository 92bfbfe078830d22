//! The shared memory (LDS) of a block.

use crate::races::{Access, Races};
use crate::{Stop, junk, to_bytes};

/// The window of generic (flat) addresses that maps to shared memory.
pub const SHARED_WINDOW: u64 = 0xffff_fb00_0000_0000;

pub fn is_shared(address: u64) -> bool {
    address >> 32 == SHARED_WINDOW >> 32
}

/// Serves the blocks of a launch, one after another.
pub struct SharedMemory {
    /// The generic address of the first byte.
    start: u64,
    bytes: Vec<u8>,
    blocks_begun: u64,
    /// Absent if there are no bytes, so that such a launch pays nothing.
    races: Option<Races>,
}

impl SharedMemory {
    pub fn new(start: u64, size: usize, threads: u32) -> Self {
        let races = (size > 0).then(|| Races::new(start..start + size as u64, threads));
        SharedMemory { start, bytes: vec![0; size], blocks_begun: 0, races }
    }

    pub fn begin_block(&mut self) {
        self.blocks_begun += 1;
        for (bytes, seed) in self.bytes.chunks_mut(8).zip(self.blocks_begun << 20..) {
            to_bytes(bytes, junk(seed));
        }
    }

    /// The bytes at a generic address.
    pub fn bytes_mut(&mut self, address: u64, size: usize, pc: u64) -> Result<&mut [u8], Stop> {
        let (offset, total) = (address.wrapping_sub(self.start), self.bytes.len());
        self.bytes.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size)).ok_or_else(|| {
            let offset = offset as i64;
            let rule =
                format!("{size} bytes at offset {offset} are outside the {total} bytes of shared memory");
            Stop::Rule { rule, pc }
        })
    }

    /// Checks an access for races. Accesses to global memory count too, since they may order others.
    #[inline]
    pub fn note(&mut self, access: Access) -> Result<(), Stop> {
        self.races.as_mut().map_or(Ok(()), |races| races.note(access))
    }

    /// Makes the latest access of each of `threads` atomic, if it was a load.
    pub fn make_loads_atomic(&mut self, threads: impl Iterator<Item = u32>) {
        if let Some(races) = &mut self.races {
            threads.for_each(|thread| races.make_load_atomic(thread));
        }
    }

    /// Orders all accesses so far before all later ones, at a barrier or the end of a block.
    pub fn synchronize(&mut self) -> Result<(), Stop> {
        self.races.as_mut().map_or(Ok(()), Races::synchronize)
    }
}

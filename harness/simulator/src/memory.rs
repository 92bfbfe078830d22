//! The device's global memory.

use std::ops::Range;

use crate::Stop;

/// A larger region is treated as a mistake in the input.
const LARGEST_REGION: usize = 1 << 32;

/// A 64-bit address space of mapped regions. An access must lie within one region.
#[derive(Default)]
pub struct Memory {
    /// Sorted by address.
    regions: Vec<(u64, Vec<u8>)>,
}

impl Memory {
    pub fn new() -> Self {
        Self::default()
    }

    /// Maps `bytes` zeros at `address`, which must not overlap another region.
    pub fn map(&mut self, address: u64, bytes: usize) -> Result<(), Stop> {
        let next = self.regions.partition_point(|(start, _)| *start < address);
        let floor = self.regions[..next].last().map_or(0, |(start, data)| start + data.len() as u64);
        let ceiling = self.regions.get(next).map_or(u64::MAX, |(start, _)| *start);
        let problem = if bytes > LARGEST_REGION {
            "that is too many"
        } else if address < floor || bytes as u64 > ceiling - address {
            "they overlap another region or the end of memory"
        } else {
            if bytes > 0 {
                self.regions.insert(next, (address, vec![0; bytes]));
            }
            return Ok(());
        };
        Err(Stop::BadInput(format!("cannot map {bytes} bytes at {address:#x}: {problem}")))
    }

    /// Removes the region that starts at `address`, if there is one.
    pub fn unmap(&mut self, address: u64) {
        self.regions.retain(|(start, _)| *start != address);
    }

    /// Removes every region that starts within `range`.
    pub fn unmap_within(&mut self, range: Range<u64>) {
        self.regions.retain(|(start, _)| !range.contains(start));
    }

    pub fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
        let (region, range) = self.locate(address, len)?;
        self.regions[region].1.get(range)
    }

    pub fn bytes_mut(&mut self, address: u64, len: usize) -> Option<&mut [u8]> {
        let (region, range) = self.locate(address, len)?;
        self.regions[region].1.get_mut(range)
    }

    /// Maps `size` bytes that begin with `contents`.
    pub(crate) fn map_with(&mut self, address: u64, size: usize, contents: &[u8]) -> Result<(), Stop> {
        self.map(address, size.max(contents.len()))?;
        if let Some(bytes) = self.bytes_mut(address, contents.len()) {
            bytes.copy_from_slice(contents);
        }
        Ok(())
    }

    fn locate(&self, address: u64, len: usize) -> Option<(usize, Range<usize>)> {
        let region = self.regions.partition_point(|(start, _)| *start <= address).checked_sub(1)?;
        let offset = usize::try_from(address - self.regions[region].0).ok()?;
        Some((region, offset..offset.checked_add(len)?))
    }
}

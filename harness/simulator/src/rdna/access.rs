//! A wave's accesses to global, shared and scratch memory.

use super::decode::{Operation, Segment};
use super::operand::NULL;
use super::ordering::Fence;
use super::table::{Action, Inputs};
use super::wave::Wave;
use super::{PRIVATE_APERTURE, lanes};
use crate::races::{Access, Effect};
use crate::shared::{SHARED_WINDOW, SharedMemory, is_shared};
use crate::{JUNK_BYTE, Memory, Stop, from_bytes, from_wide_bytes, signed};

/// The only atomics that PCIe supports. Any global address may be in host memory.
const CARRIED_BY_PCIE: [&str; 3] = ["_add_", "_swap_", "_cmpswap_"];

#[derive(Clone, Copy)]
enum Place {
    Global(u64),
    /// At this flat address.
    Shared(u64),
    /// At this offset in the lane's scratch memory.
    Scratch(u64),
}

impl Wave {
    pub fn scalar_load(&mut self, operation: &Operation, memory: &Memory) -> Result<(), Stop> {
        let Operation { outputs: [output, _], inputs: [base, offset, ..], literal, .. } = *operation;
        let address =
            self.scalar(base, 0).wrapping_add(self.scalar(offset, 0)).wrapping_add(literal as i32 as u64);
        // The hardware would silently ignore the low address bits.
        if !address.is_multiple_of(4) {
            return Err(Stop::Misaligned { address, alignment: 4, pc: self.pc });
        }
        let bytes = memory
            .bytes(address, 4 * usize::from(output.words()))
            .ok_or(Stop::Fault { address, pc: self.pc })?;
        if output.is_scalar() {
            for (register, word) in self.scalars[output.code.into()..].iter_mut().zip(bytes.chunks(4)) {
                *register = from_bytes(word) as u32;
            }
        }
        Ok(())
    }

    /// A flat, scratch, global or DS instruction, one lane after another.
    pub fn access(
        &mut self,
        operation: &Operation,
        memory: &mut Memory,
        shared: &mut SharedMemory,
    ) -> Result<(), Stop> {
        let Operation {
            entry,
            outputs: [output, _],
            inputs: [vector, _, first, second],
            literal,
            segment,
            ..
        } = *operation;
        let (addresses, pc, is_ds) = (self.read(vector, 0), self.pc, segment == Some(Segment::Shared));
        let kind = if is_ds { first.kind } else { output.kind };
        let (size, offsets) = match entry.action {
            Action::Load { bytes, .. } | Action::Store { bytes } => (bytes, &[literal][..]),
            Action::LoadPair { bytes, stride } | Action::StorePair { bytes, stride } => {
                (bytes, &[(literal & 0xff) * stride, (literal >> 8) * stride][..])
            }
            _ => (usize::from(kind.bits / 8), &[literal][..]),
        };
        if matches!(entry.action, Action::Store { .. } | Action::Atomic(_)) && !is_ds {
            self.store_under_way.clear();
        }
        let [load, store] = self.next_kinds().map(Effect::Transfer);
        let context = self.context(operation);
        for lane in lanes(self.exec()) {
            let base = vector.kind.extend(addresses[lane]) as u64;
            let data = [first, second].map(|data| if data.is_vector() { self.lane(data, lane) } else { 0 });
            let mut result = 0;
            for (part, &offset) in offsets.iter().enumerate() {
                let place = self.locate(operation, base, offset, size)?;
                let bytes = match place {
                    Place::Global(address) => {
                        memory.bytes_mut(address, size).ok_or(Stop::Fault { address, pc })?
                    }
                    Place::Shared(address) => shared.bytes_mut(address, size, pc)?,
                    Place::Scratch(offset) => self.scratch_bytes(lane, offset, size)?,
                };
                let old = from_wide_bytes(bytes);
                let (new, effect) = match entry.action {
                    Action::Store { .. } | Action::StorePair { .. } => (Some(data[part]), store),
                    Action::Atomic(formula) => {
                        let compared = if is_ds { data[1] } else { data[0] >> kind.bits };
                        let [a, b, c] = [old, data[0], compared].map(|raw| kind.extend(raw as u64));
                        let new = formula(&mut Inputs { a, b, c, ..context }) as u128;
                        (
                            Some(new),
                            Effect::Update { flipped: old ^ new, compares: entry.name.contains("cmp") },
                        )
                    }
                    _ => (None, load),
                };
                if let Some(new) = new {
                    bytes.copy_from_slice(&new.to_le_bytes()[..size]);
                }
                result |= old << (8 * size * part);
                if let (Place::Global(address), Some(_)) = (place, new) {
                    self.counters.is_storing |= !output.is_vector();
                    if let Action::Store { .. } = entry.action {
                        self.store_under_way.push((address, size, old.to_le_bytes()));
                    }
                }
                if let Place::Global(address) | Place::Shared(address) = place {
                    self.fence = Fence::None;
                    match (self.thread(lane), place) {
                        (Some(thread), _) => shared.note(Access { thread, pc, address, size, effect })?,
                        (None, Place::Shared(_)) => {
                            let rule = format!("lane {lane}, which has no work-item, accesses shared memory");
                            return Err(Stop::Rule { rule, pc });
                        }
                        (None, _) => {}
                    }
                }
            }
            if let Action::Load { is_signed: true, .. } = entry.action {
                result = signed(result as u64, 8 * size as u32) as u128;
            }
            if output.is_vector() {
                self.set_lane(output, lane, result);
            }
        }
        Ok(())
    }

    /// What a lane accesses when its VGPR address is `base`.
    fn locate(&self, operation: &Operation, base: u64, offset: u32, size: usize) -> Result<Place, Stop> {
        let Operation { inputs: [vector, scalar, ..], segment, .. } = *operation;
        let uniform = self.scalar(scalar, 0).wrapping_add(offset as i32 as u64);
        let (address, pc) = (base.wrapping_add(uniform), self.pc);
        let broken =
            |problem: &str| Err(Stop::Rule { rule: format!("`{}` {problem}", operation.name()), pc });
        let is_atomic = matches!(operation.entry.action, Action::Atomic(_));
        if is_atomic && !address.is_multiple_of(size as u64) {
            return Err(Stop::Misaligned { address, alignment: size as u64, pc });
        }
        let offset = match segment {
            Some(Segment::Scratch)
                if vector.code != NULL && scalar.code != NULL && (base & 3) + (uniform & 3) > 3 =>
            {
                return broken(
                    "carries out of the low two bits of its address, which gfx11 swizzles wrongly",
                );
            }
            Some(Segment::Scratch) => address,
            Some(Segment::Shared) => return Ok(Place::Shared(SHARED_WINDOW + u64::from(address as u32))),
            // The hardware picks the aperture before it adds the offset.
            Some(Segment::Flat) if base >> 32 == PRIVATE_APERTURE >> 32 => address - PRIVATE_APERTURE,
            Some(Segment::Flat) if is_shared(base) => return Ok(Place::Shared(address)),
            _ if is_atomic && !CARRIED_BY_PCIE.iter().any(|name| operation.entry.name.contains(name)) => {
                return broken("is not atomic on the host's memory, since PCIe does not carry it");
            }
            _ => return Ok(Place::Global(address)),
        };
        if is_atomic && size == 8 {
            return broken("addresses scratch memory, where 64-bit atomics do nothing");
        }
        Ok(Place::Scratch(offset))
    }

    fn scratch_bytes(&mut self, lane: usize, offset: u64, size: usize) -> Result<&mut [u8], Stop> {
        let end = (offset as usize).saturating_add(size);
        if end > self.scratch_limit {
            return Err(Stop::StackOverflow { pc: self.pc });
        }
        let scratch = &mut self.scratch[lane];
        if scratch.len() < end {
            scratch.resize(end, JUNK_BYTE);
        }
        Ok(&mut scratch[end - size..end])
    }
}

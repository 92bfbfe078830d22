//! A wave's accesses to global and scratch memory.

use super::decode::{Operation, Segment};
use super::operand::NULL;
use super::table::{Action, Inputs};
use super::wave::Wave;
use super::{PRIVATE_APERTURE, lanes};
use crate::{JUNK_BYTE, Memory, Stop, from_bytes, signed, to_bytes};

/// The only atomics that PCIe supports. Any global address may be in host memory.
const CARRIED_BY_PCIE: [&str; 3] = ["_add_", "_swap_", "_cmpswap_"];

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

    /// A flat, scratch or global instruction, one lane after another.
    pub fn access(&mut self, operation: &Operation, memory: &mut Memory) -> Result<(), Stop> {
        let Operation { entry, outputs: [output, _], inputs: [vector, _, data, _], .. } = *operation;
        let addresses = self.read(vector, 0);
        if matches!(entry.action, Action::Store { .. } | Action::Atomic(_)) {
            self.store_under_way.clear();
        }
        for lane in lanes(self.exec()) {
            let address = vector.kind.extend(addresses[lane]) as u64;
            let data = if data.is_vector() { self.lane(data, lane) } else { 0 };
            let result = match entry.action {
                Action::Load { bytes, is_signed } => {
                    let mut loaded = [0; 16];
                    loaded[..bytes].copy_from_slice(self.locate(operation, memory, lane, address, bytes)?);
                    let value = u128::from_le_bytes(loaded);
                    if is_signed { signed(value as u64, 8 * bytes as u32) as u128 } else { value }
                }
                Action::Store { bytes } => {
                    self.locate(operation, memory, lane, address, bytes)?
                        .copy_from_slice(&data.to_le_bytes()[..bytes]);
                    0
                }
                Action::Atomic(formula) => {
                    let (kind, context) = (output.kind, self.context(operation));
                    let bytes = self.locate(operation, memory, lane, address, usize::from(kind.bits / 8))?;
                    let old = from_bytes(bytes);
                    let [a, b, c] =
                        [old, data as u64, (data >> kind.bits) as u64].map(|raw| kind.extend(raw));
                    to_bytes(bytes, formula(&mut Inputs { a, b, c, ..context }) as u64);
                    old.into()
                }
                _ => 0,
            };
            if output.is_vector() {
                self.set_lane(output, lane, result);
            }
        }
        Ok(())
    }

    /// The bytes that `lane` accesses when its VGPR address is `base`.
    fn locate<'m>(
        &'m mut self,
        operation: &Operation,
        memory: &'m mut Memory,
        lane: usize,
        base: u64,
        size: usize,
    ) -> Result<&'m mut [u8], Stop> {
        let Operation { inputs: [vector, scalar, ..], literal, segment, .. } = *operation;
        let uniform = self.scalar(scalar, 0).wrapping_add(literal as i32 as u64);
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
            // The hardware picks the aperture before it adds the offset.
            Some(Segment::Flat) if base >> 32 == PRIVATE_APERTURE >> 32 => address - PRIVATE_APERTURE,
            _ if is_atomic && !CARRIED_BY_PCIE.iter().any(|name| operation.entry.name.contains(name)) => {
                return broken("is not atomic on the host's memory, since PCIe does not carry it");
            }
            _ => {
                let bytes = memory.bytes_mut(address, size).ok_or(Stop::Fault { address, pc })?;
                if let Action::Store { .. } = operation.entry.action {
                    let mut old = [0; 16];
                    old[..size].copy_from_slice(bytes);
                    self.store_under_way.push((address, size, old));
                }
                return Ok(bytes);
            }
        };
        if is_atomic && size == 8 {
            return broken("addresses scratch memory, where 64-bit atomics do nothing");
        }
        let end = (offset as usize).saturating_add(size);
        if end > self.scratch_limit {
            return Err(Stop::StackOverflow { pc });
        }
        let scratch = &mut self.scratch[lane];
        if scratch.len() < end {
            scratch.resize(end, JUNK_BYTE);
        }
        Ok(&mut scratch[end - size..end])
    }
}

//! A wave's messages, by which alone it can end a launch early.

use super::decode::Operation;
use super::operand::M0;
use super::table::Action;
use super::wave::Wave;
use crate::{Memory, Stop};

const INTERRUPT: u32 = 1;
const DEALLOCATE_VECTOR_REGISTERS: u32 = 3;
const GET_DOORBELL: u32 = 128;

/// The queue's number, of ten bits, and what the answer has above those.
const DOORBELL: u32 = 0x2a5;
const ABOVE_DOORBELL: u32 = 0x5800;
/// The bit of an interrupt's payload that has the driver abort the queue.
const WAVE_ABORT: u32 = 0x400;

impl Wave {
    pub fn send(&mut self, operation: &Operation, memory: &mut Memory) -> Result<(), Stop> {
        let (payload, pc) = (self.scalars[usize::from(M0)], self.pc);
        match (operation.entry.action, operation.literal) {
            (Action::Request, GET_DOORBELL) => {
                self.set_scalar(operation.outputs[0], (ABOVE_DOORBELL | DOORBELL).into());
            }
            (Action::Message, DEALLOCATE_VECTOR_REGISTERS) => self.vectors.clear(),
            (Action::Message, INTERRUPT) if payload == WAVE_ABORT | DOORBELL => {
                self.has_interrupted = true;
                // The host may look before the store arrives.
                for (address, size, old) in self.store_under_way.drain(..).rev() {
                    memory
                        .bytes_mut(address, size)
                        .into_iter()
                        .for_each(|now| now.copy_from_slice(&old[..size]));
                }
            }
            (Action::Message, INTERRUPT) => {
                return Err(Stop::Rule {
                    rule: format!("the interrupt {payload:#x} does not abort this queue"),
                    pc,
                });
            }
            (_, number) => {
                return Err(Stop::Unknown { instruction: format!("{} {number}", operation.name()), pc });
            }
        }
        Ok(())
    }

    /// The host is slow to answer an interrupt, so a wave that ends instead of halting lets the launch succeed.
    pub fn halt(&self) -> Stop {
        match self.has_interrupted {
            true => Stop::Trap { pc: self.pc },
            false => {
                Stop::Rule { rule: "`s_sethalt` with no interrupt hangs the launch".into(), pc: self.pc }
            }
        }
    }
}

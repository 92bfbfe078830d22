//! A wave's `s_sendmsg` messages, which are its only way to end a launch early.

use super::decode::Operation;
use super::operand::M0;
use super::table::Action;
use super::wave::Wave;
use crate::{Memory, Stop};

const INTERRUPT: u32 = 1;
const DEALLOCATE_VECTOR_REGISTERS: u32 = 3;
const GET_DOORBELL: u32 = 128;

/// The queue's 10-bit doorbell ID, and the bits above it in the reply to `GET_DOORBELL`.
const DOORBELL: u32 = 0x2a5;
const ABOVE_DOORBELL: u32 = 0x5800;
/// The bit of an interrupt's payload that makes the driver abort the queue.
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
                // The host may read memory before a store that was not waited for arrives, so undo that store.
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

    /// The host reacts slowly to an interrupt, so the wave must halt. If it ended instead, the launch would succeed.
    pub fn halt(&self) -> Stop {
        match self.has_interrupted {
            true => Stop::Trap { pc: self.pc },
            false => {
                Stop::Rule { rule: "`s_sethalt` with no interrupt hangs the launch".into(), pc: self.pc }
            }
        }
    }
}

//! Why a launch ends early.

use std::fmt;

/// Why loading or a launch ended early. A `pc` is a byte address on gfx1100, and a line of the text in PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Trap {
        pc: u64,
    },
    /// An access to unmapped memory.
    Fault {
        address: u64,
        pc: u64,
    },
    Misaligned {
        address: u64,
        alignment: u64,
        pc: u64,
    },
    StackOverflow {
        pc: u64,
    },
    /// An instruction that the simulator does not model, whether or not the hardware has it.
    Unknown {
        instruction: String,
        pc: u64,
    },
    /// The code breaks a rule of the instruction set.
    Rule {
        rule: String,
        pc: u64,
    },
    /// Two threads access the byte at `offset` of their block's shared memory, and nothing orders them.
    Race {
        offset: u64,
        racers: [Racer; 2],
    },
    StepLimit,
    /// The text, object, mapping or launch is malformed.
    BadInput(String),
}

/// One side of a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Racer {
    /// The thread's index in its block, with the first axis changing fastest.
    pub thread: u32,
    pub pc: u64,
    pub writes: bool,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let at = |pc: &u64| format!("at {pc} ({pc:#x})");
        match self {
            Stop::Trap { pc } => write!(f, "trap {}", at(pc)),
            Stop::Fault { address, pc } => write!(f, "access to unmapped address {address:#x} {}", at(pc)),
            Stop::Misaligned { address, alignment, pc } => {
                write!(f, "address {address:#x} is not aligned to {alignment} bytes {}", at(pc))
            }
            Stop::StackOverflow { pc } => write!(f, "stack overflow {}", at(pc)),
            Stop::Unknown { instruction, pc } => write!(f, "unknown instruction `{instruction}` {}", at(pc)),
            Stop::Rule { rule, pc } => write!(f, "{rule} {}", at(pc)),
            Stop::Race { offset, racers } => {
                let [first, second] = racers.map(|Racer { thread, pc, writes }| {
                    format!("thread {thread} {} it {}", if writes { "writes" } else { "reads" }, at(&pc))
                });
                write!(f, "race on the byte at offset {offset} of shared memory: {first}, and {second}")
            }
            Stop::StepLimit => write!(f, "the launch reached its step limit"),
            Stop::BadInput(reason) => write!(f, "{reason}"),
        }
    }
}

impl std::error::Error for Stop {}

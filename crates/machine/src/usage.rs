//! What selection learns of a function, for the allocator and the frame.

use regalloc2::{PRegSet, RegClass};

/// What a function's code asks of its frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The most bytes of a register that any instruction touches, by class.
    widest: [u32; 3],
    /// The least [`Kind::nameable`](crate::table::Kind::nameable) of any operand, by class.
    nameable: [Option<u8>; 3],
    /// Whether it makes a call other than a tail call.
    pub calls: bool,
    pub has_tail_calls: bool,
    /// Whether it has a `try_call`.
    pub catches: bool,
    /// Whether it takes the address of a symbol, a constant or a label.
    pub takes_addresses: bool,
    /// The registers that its callees clobber, counting only the bytes that its own convention preserves.
    pub(crate) lost: PRegSet,
    /// The union of its rows' [`prerequisites`](crate::assembler::Encode::prerequisites).
    pub prerequisites: u8,
    pub needs_frame_pointer: bool,
    pub outgoing_bytes: u32,
    pub outgoing_alignment: u32,
    /// The most stack arguments that any tail call passes.
    pub tail_call_bytes: u32,
}

impl Usage {
    /// How many bytes a move or a spill of this class must copy.
    pub fn widest(&self, class: RegClass) -> u32 {
        self.widest[class as usize]
    }

    /// Every instruction of the function can name this class's registers below this number.
    pub fn nameable(&self, class: RegClass) -> u8 {
        self.nameable[class as usize].unwrap_or(u8::MAX)
    }

    #[inline]
    pub(crate) fn confine(&mut self, class: RegClass, nameable: u8) {
        self.nameable[class as usize] = Some(self.nameable(class).min(nameable));
    }

    #[inline]
    pub(crate) fn touch(&mut self, class: RegClass, bytes: u32) {
        self.widest[class as usize] = self.widest(class).max(bytes);
    }
}

//! Return-address signing and BTI. All their instructions are hints, which a CPU without the feature skips.

use cranelift_codegen::ir::types::{I64, INVALID};
use eyot_machine::backend::Settings;
use eyot_machine::code::{Key, UnwindStep};
use eyot_neon::{Arm, Protection};
use eyot_risc::Risc;
use eyot_risc::operands::x;
use eyot_target::target_lexicon::BinaryFormat;
use regalloc2::PReg;

use crate::encoding::Encoding;
use crate::table::*;

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

/// A register that holds nothing at a tail call.
const UNUSED: PReg = x(9);

#[derive(Clone, Copy)]
pub struct BranchProtection {
    /// `None` if no function signs its return address.
    pub key: Option<Key>,
    signs_leaves: bool,
    uses_bti: bool,
}

impl BranchProtection {
    pub fn new(settings: &Settings) -> Self {
        // Windows's unwind codes know only the B key.
        let is_b = settings.has("sign_return_address_with_bkey")
            || settings.triple.binary_format == BinaryFormat::Coff;
        Self {
            key: settings.has("sign_return_address").then_some(if is_b { Key::B } else { Key::A }),
            signs_leaves: settings.has("sign_return_address_all"),
            uses_bti: settings.has("use_bti"),
        }
    }
}

impl Protection<Encoding> for BranchProtection {
    fn signs(&self, is_saved: bool) -> bool {
        self.key.is_some() && (is_saved || self.signs_leaves)
    }

    /// A signing instruction is also a valid target of an indirect call.
    fn enter(&self, assembler: &mut Assembler, signs: bool) {
        if let Some(key) = self.key.filter(|_| signs) {
            assembler.emit(if key == Key::A { &PACIASP } else { &PACIBSP }, INVALID, &[]);
            assembler.unwind(UnwindStep::Signed(key));
        } else if self.uses_bti {
            assembler.emit(&BTI_CALL, INVALID, &[]);
        }
    }

    /// SP cannot go back up to its value on entry while a tail call's arguments lie below that.
    fn authenticate(&self, assembler: &mut Assembler, depth: i32, keeps_spare: bool) {
        let is_a = self.key == Some(Key::A);
        if depth == 0 {
            assembler.emit(if is_a { &AUTIASP } else { &AUTIBSP }, INVALID, &[]);
            return assembler.unwind(UnwindStep::Authenticated);
        }
        let mov = |assembler: &mut Assembler, to: PReg, from: PReg| {
            assembler.emit(&MOV, I64, &[to.into(), from.into()])
        };
        if keeps_spare {
            mov(assembler, UNUSED, Encoding::SPARE);
        }
        mov(assembler, x(17), Encoding::LR);
        Encoding::set(assembler, x(16), Encoding::SP, depth);
        assembler.emit(if is_a { &AUTIA1716 } else { &AUTIB1716 }, INVALID, &[]);
        mov(assembler, Encoding::LR, x(17));
        assembler.unwind(UnwindStep::Authenticated);
        if keeps_spare {
            mov(assembler, Encoding::SPARE, UNUSED);
        }
    }

    fn admit_indirect_jump(&self, assembler: &mut Assembler) {
        if self.uses_bti {
            assembler.emit(&BTI_JUMP, INVALID, &[]);
        }
    }
}

//! Keeps a loop's vector constants in its spare registers. The constants that do not fit are memory operands in the
//! pool.

use cranelift_codegen::ir::types::I8X16;
use cranelift_codegen::ir::{Block, Type, Value};
use eyot_ir::working::{defining_block, for_each_operand};
use regalloc2::VReg;
use rustc_hash::FxHashSet;

use super::{Select, Selector};
use crate::operand::{Address, Label, Operand};

/// A single-block loop with no call.
pub(super) struct TightLoop {
    header: Label,
    preheader: Option<Label>,
    /// What is left of [`Select::LOOP_VECTORS`], if every invariant but those `in_memory` has a register.
    spare_registers: isize,
    in_memory: FxHashSet<Value>,
    /// The constants that rules have asked for, which the preheader has yet to load.
    constants: Vec<(Type, Address, VReg)>,
}

impl<T: Select> Selector<'_, T> {
    /// Loads the loop's constants if this block is its preheader. Going backwards, only edge blocks come between the
    /// two.
    pub(super) fn load_kept_constants(&mut self) {
        let Some(own) = self.tight_loop.take_if(|own| own.preheader == Some(self.block)) else { return };
        for (ty, address, register) in own.constants {
            let loaded = T::load_value(self, ty, address);
            self.code.aliases[register.vreg()] = Some(self.virtual_register(loaded));
        }
    }

    pub(super) fn as_tight_loop(&self, block: Block) -> Option<TightLoop> {
        if T::LOOP_VECTORS == 0 || !self.func.block_successors(block).any(|next| next == block) {
            return None;
        }
        let dfg = self.dfg();
        let is_vector = |value: Value| T::class_of(dfg.value_type(value)) == T::class_of(I8X16);
        let is_own = |value| defining_block(self.func, value) == Some(block);
        let (mut live, mut invariants, mut most) = (FxHashSet::default(), FxHashSet::default(), 0);
        for inst in self.func.layout.block_insts(block).rev() {
            if dfg.insts[inst].opcode().is_call() {
                return None;
            }
            dfg.inst_results(inst).iter().for_each(|result| _ = live.remove(result));
            for_each_operand(dfg, inst, |value| {
                if is_vector(value) {
                    if is_own(value) { &mut live } else { &mut invariants }.insert(value);
                }
            });
            most = most.max(live.len());
        }
        Some(TightLoop {
            header: self.block,
            preheader: self.order.preheader_of(block),
            spare_registers: T::LOOP_VECTORS as isize - (most + invariants.len()) as isize,
            in_memory: FxHashSet::default(),
            constants: Vec::new(),
        })
    }

    /// Whether a CLIF constant was hoisted out of a loop that has a register for it.
    pub(super) fn is_kept(&self, constant: Value) -> bool {
        let has_room = |own: &TightLoop| own.spare_registers >= 0 && !own.in_memory.contains(&constant);
        self.tight_loop.as_ref().is_some_and(has_room) && self.is_hoisted(constant)
    }

    /// Notes that the root reads a CLIF constant from the pool, which frees a register for another.
    pub(super) fn leave_in_memory(&mut self, constant: Value) {
        if self.is_hoisted(constant)
            && let Some(own) = &mut self.tight_loop
        {
            own.spare_registers += isize::from(own.in_memory.insert(constant));
        }
    }

    fn is_hoisted(&self, constant: Value) -> bool {
        let uses = &self.state.uses;
        self.tight_loop.as_ref().is_some_and(|own| own.header == self.block)
            && uses.source(constant).is_some_and(|inst| !uses.in_same_block(inst, self.root))
    }

    /// Whether [`kept_constant`](Self::kept_constant) would take one more constant.
    pub fn has_spare_vector(&self) -> bool {
        let has_room = |own: &TightLoop| own.preheader.is_some() && own.spare_registers > 0;
        self.tight_loop.as_ref().is_some_and(|own| own.header == self.block && has_room(own))
    }

    /// Hoists a rule's pooled constant out of the root's loop, if a register is spare, and returns that register.
    pub fn kept_constant(&mut self, ty: Type, address: Address) -> Option<Operand> {
        let own =
            self.tight_loop.as_mut().filter(|own| own.header == self.block && own.preheader.is_some())?;
        if let Some(&(.., register)) = own.constants.iter().find(|&&(_, known, _)| known == address) {
            return Some(register.into());
        }
        (own.spare_registers > 0).then(|| {
            let register = self.code.register(T::class_of(ty));
            own.spare_registers -= 1;
            own.constants.push((ty, address, register));
            register.into()
        })
    }
}

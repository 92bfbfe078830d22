//! A function's frame on the shadow stack, which is in linear memory and grows down.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{ArgumentPurpose, Function, Signature};
use eyot_ir::Result;
use eyot_ir::terms::*;
use eyot_ir::working::instructions;
use eyot_machine::abi::StackArea;
use eyot_machine::stack_limit::StackLimit;

use super::terms::Global;
use super::terms::rules::{self, Context};
use super::{Selector, var_of};
use crate::abi;
use crate::body::{Address, Body, Var};
use crate::legality::Legality;

const ALIGNMENT: u32 = 16;

pub(super) struct Frame {
    /// The stack pointer on entry, and the frame's lowest address.
    pub top: Var,
    pub base: Var,
    /// The parameter that says where the result goes, if it goes to memory.
    pub return_area: Option<Var>,
    pub slots: SecondaryMap<StackSlot, u32>,
    area: StackArea,
    calls: bool,
    limit: Option<StackLimit<usize>>,
}

/// Where a call's struct arguments are copied to. Its result's area is at the base of the frame, below them.
pub(super) fn outgoing(signature: &Signature) -> Result<(StackArea, Vec<u32>)> {
    let (mut area, mut copies) = (StackArea::default(), Vec::new());
    area.take(abi::return_area(signature).unwrap_or(0).into(), ALIGNMENT.into())?;
    for param in &signature.params {
        if let ArgumentPurpose::StructArgument(bytes) = param.purpose {
            copies.push(area.take(bytes.into(), ALIGNMENT.into())?);
        }
    }
    Ok((area, copies))
}

/// An aligned address that cannot trap, such as one in the frame.
pub(super) fn trusted(base: Var, offset: u32) -> Address {
    Address { base, offset: offset.into(), is_aligned: true, trap: None }
}

impl Frame {
    pub fn plan(func: &Function, body: &mut Body) -> Result<Self> {
        let (mut outgoing_bytes, mut calls, mut is_used) = (0, false, SecondaryMap::<StackSlot, bool>::new());
        for inst in instructions(func) {
            let data = &func.dfg.insts[inst];
            data.stack_slot().into_iter().for_each(|slot| is_used[slot] = true);
            if let Some(signature) = func.dfg.call_signature(inst).filter(|_| !data.opcode().is_return()) {
                let (area, _) = outgoing(&func.dfg.signatures[signature]).map_err(|error| error.at(inst))?;
                (outgoing_bytes, calls) = (outgoing_bytes.max(area.bytes()), true);
            }
        }
        let (mut area, mut slots) = (StackArea::default(), SecondaryMap::new());
        area.take(outgoing_bytes.into(), ALIGNMENT.into())?;
        for (slot, data) in func.sized_stack_slots.iter().filter(|&(slot, _)| is_used[slot]) {
            slots[slot] = area.take_slot(slot, data, ALIGNMENT)?;
        }
        let limit = func.stack_limit.filter(|_| calls || area.bytes() > 0);
        let limit = limit.map(|limit| StackLimit::from_parameter(func, limit, &Legality::default()));
        let mut pointer = || body.types.push(body.width.value_type());
        let return_area = abi::return_area(&func.signature).map(|_| pointer());
        Ok(Self {
            top: pointer(),
            base: pointer(),
            return_area,
            slots,
            area,
            calls,
            limit: limit.transpose()?,
        })
    }

    /// Only callees use the stack below the pointer, so a leaf does not update the global.
    fn moves_pointer(&self) -> bool {
        self.calls && self.area.bytes() > 0
    }
}

impl Selector<'_> {
    pub(super) fn enter(&mut self) {
        let (ty, pointer) = (self.address_type(), self.global(&Global::StackPointer));
        let top = self.w_global_get(ty, pointer);
        let area = &self.frame.area;
        let (size, alignment) = (area.bytes().next_multiple_of(ALIGNMENT), area.alignment());
        let base = rules::constructor_open_frame(self, top, size, alignment);
        self.alias(self.frame.top, top);
        self.alias(self.frame.base, base);
        if let (Some(limit), Some(entry)) = (self.frame.limit.take(), self.func.layout.entry_block()) {
            let context = self.dfg().block_params(entry)[limit.context];
            let mut value =
                rules::constructor_resized(self, ty, self.dfg().value_type(context), var_of(context));
            for (offset, is_load) in limit.steps {
                value = rules::constructor_plus(self, value, offset.into());
                if is_load {
                    value = self.w_load(ty, trusted(value, 0));
                }
            }
            rules::constructor_check_limit(self, value);
        }
        if self.frame.moves_pointer() {
            self.set_stack_pointer(base);
        }
    }

    pub(super) fn leave(&mut self) {
        if self.frame.moves_pointer() {
            self.set_stack_pointer(self.frame.top);
        }
    }

    pub(super) fn set_stack_pointer(&mut self, address: Var) {
        let pointer = self.global(&Global::StackPointer);
        self.w_global_set(pointer, address);
    }
}

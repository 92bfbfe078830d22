//! Finds adjacent loads or stores that can merge into one paired access, or with the increment of their pointer.

use cranelift_codegen::ir::{Inst, InstructionData, MemFlags, Opcode, Type, Value};
use eyot_ir::working::is_pure;

use super::{Select, Selector};

/// How many earlier instructions are searched for a partner.
const DISTANCE: usize = 12;

#[derive(PartialEq)]
struct Access {
    opcode: Opcode,
    ty: Type,
    flags: MemFlags,
    pointer: Value,
    offset: i64,
}

impl<T: Select> Selector<'_, T> {
    fn access(&self, inst: Inst) -> Option<Access> {
        let dfg = self.dfg();
        let (opcode, value, pointer, flags, offset) = match dfg.insts[inst] {
            InstructionData::Load { opcode, arg, flags, offset } => {
                (opcode, dfg.first_result(inst), arg, flags, offset)
            }
            InstructionData::Store { opcode, args, flags, offset } => {
                (opcode, args[0], args[1], flags, offset)
            }
            _ => return None,
        };
        Some(Access { opcode, ty: dfg.value_type(value), flags, pointer, offset: offset.into() })
    }

    fn before(&self, inst: Inst) -> impl Iterator<Item = Inst> {
        std::iter::successors(Some(inst), |&inst| self.func.layout.prev_inst(inst)).skip(1).take(DISTANCE)
    }

    /// Whether `inst` is the same kind of access as `upper`, to the bytes just below.
    fn is_below(&self, inst: Inst, upper: Inst) -> bool {
        let below =
            self.access(upper).map(|own| Access { offset: own.offset - i64::from(own.ty.bytes()), ..own });
        below.is_some() && self.access(inst) == below && self.state.uses.is_needed(inst)
    }

    pub fn load_below(&self, upper: Inst) -> Option<Value> {
        let (dfg, uses) = (self.dfg(), &self.state.uses);
        let load = self.before(upper).find(|&inst| self.is_below(inst, upper))?;
        let value = dfg.first_result(load);
        (uses.can_move(dfg, load, upper) && uses.remaining(value) == 0).then_some(value)
    }

    pub fn store_below(&self, upper: Inst) -> Option<Inst> {
        let effect = self.before(upper).find(|&inst| !is_pure(&self.dfg().insts[inst]));
        effect.filter(|&inst| self.is_below(inst, upper))
    }

    pub fn last_access(&self, pointer: Value) -> Option<Inst> {
        let (dfg, uses) = (self.dfg(), &self.state.uses);
        let inst = self.before(self.root).find(|&inst| dfg.insts[inst].opcode() != Opcode::Iconst)?;
        let own = self.access(inst)?;
        let is_last = own.pointer == pointer && !uses.is_demanded(pointer);
        (is_last && dfg.mem_flags[own.flags].notrap() && uses.is_needed(inst)).then_some(inst)
    }

    pub fn absorb_inst(&mut self, inst: Inst) {
        self.state.uses.absorb(inst);
    }
}

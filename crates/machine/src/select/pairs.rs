//! Finds adjacent loads or stores that can merge into one paired access.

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

    fn earlier(&self) -> impl Iterator<Item = Inst> {
        std::iter::successors(Some(self.root), |&inst| self.func.layout.prev_inst(inst))
            .skip(1)
            .take(DISTANCE)
    }

    /// Whether `inst` is the same kind of access as the root, to the bytes just below.
    fn is_below(&self, inst: Inst) -> bool {
        let own = self.access(self.root);
        let below = own.map(|own| Access { offset: own.offset - i64::from(own.ty.bytes()), ..own });
        below.is_some() && self.access(inst) == below && self.state.uses.is_needed(inst)
    }

    pub fn load_below(&self) -> Option<Value> {
        let (dfg, uses) = (self.dfg(), &self.state.uses);
        let load = self.earlier().find(|&inst| self.is_below(inst))?;
        let value = dfg.first_result(load);
        (uses.can_move(dfg, load, self.root) && uses.remaining(value) == 0).then_some(value)
    }

    pub fn store_below(&self) -> Option<Inst> {
        self.earlier().find(|&inst| !is_pure(&self.dfg().insts[inst])).filter(|&inst| self.is_below(inst))
    }

    pub fn absorb_inst(&mut self, inst: Inst) {
        self.state.uses.absorb(inst);
    }
}

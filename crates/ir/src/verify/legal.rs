//! The rules that a legalized function keeps to.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{AbiParam, Endianness, Function, Inst, Opcode, Value};

use super::{Verdict, require};
use crate::policy::pieces;
use crate::working::instructions;
use crate::{Holding, Policy};

pub(super) struct Rules<'a> {
    func: &'a Function,
    policy: &'a dyn Policy,
    uses: SecondaryMap<Value, u32>,
}

fn is_atomic(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::AtomicLoad | Opcode::AtomicStore | Opcode::AtomicRmw | Opcode::AtomicCas)
}

impl<'a> Rules<'a> {
    pub fn new(func: &'a Function, policy: &'a dyn Policy) -> Self {
        let mut uses = SecondaryMap::new();
        instructions(func).flat_map(|inst| func.dfg.inst_values(inst)).for_each(|value| uses[value] += 1);
        Self { func, policy, uses }
    }

    pub fn check(&self, inst: Inst) -> Verdict {
        let dfg = &self.func.dfg;
        require(
            dfg.inst_values(inst).all(|value| dfg.resolve_aliases(value) == value),
            "no value is an alias",
        )?;
        self.check_types(inst)?;
        self.check_pieces(inst)?;
        self.check_byte_order(inst)
    }

    fn is_held(&self, value: Value) -> bool {
        self.policy.holding(self.func.dfg.value_type(value)) == Holding::Register
    }

    fn check_types(&self, inst: Inst) -> Verdict {
        let (dfg, layout) = (&self.func.dfg, &self.func.layout);
        let opcode = dfg.insts[inst].opcode();
        let source = |value| dfg.value_def(value).inst().map(|inst| dfg.insts[inst].opcode());
        let fits_as_operand = |value| match source(value) {
            _ if self.is_held(value) => true,
            Some(Opcode::Iconcat) => is_atomic(opcode),
            source => source.is_some_and(is_atomic) && opcode == Opcode::Isplit,
        };
        let fits_as_result = |&value: &Value| {
            let is_split_next = || {
                let is_split =
                    |next| dfg.insts[next].opcode() == Opcode::Isplit && dfg.inst_args(next) == [value];
                self.uses[value] == u32::from(layout.next_inst(inst).is_some_and(is_split))
            };
            self.is_held(value) || opcode == Opcode::Iconcat || is_atomic(opcode) && is_split_next()
        };
        let block = layout.inst_block(inst).filter(|_| layout.prev_inst(inst).is_none());
        let params = block.map_or(&[][..], |block| dfg.block_params(block));
        require(
            dfg.inst_values(inst).all(fits_as_operand)
                && dfg.inst_results(inst).iter().all(fits_as_result)
                && params.iter().all(|&param| self.is_held(param)),
            "every value has a type that a register holds, except around a wide atomic access",
        )
    }

    fn check_pieces(&self, inst: Inst) -> Verdict {
        let (func, dfg) = (self.func, &self.func.dfg);
        let carry = |values: &[Value], declared: &[AbiParam]| {
            let expected = declared.iter().flat_map(|param| pieces(self.policy, param.value_type));
            let fits = values.iter().map(|&value| dfg.value_type(value)).eq(expected);
            require(fits, "each declared parameter and result appears as its pieces")
        };
        if let Some(entry) =
            func.layout.entry_block().filter(|&entry| func.layout.first_inst(entry) == Some(inst))
        {
            carry(dfg.block_params(entry), &func.signature.params)?;
        }
        let opcode = dfg.insts[inst].opcode();
        match dfg.call_signature(inst).map(|callee| &dfg.signatures[callee]) {
            Some(callee) if opcode.is_terminator() => carry(dfg.inst_variable_args(inst), &callee.params),
            Some(callee) => carry(dfg.inst_variable_args(inst), &callee.params)
                .and(carry(dfg.inst_results(inst), &callee.returns)),
            None if opcode == Opcode::Return => carry(dfg.inst_args(inst), &func.signature.returns),
            None => Ok(()),
        }
    }

    fn check_byte_order(&self, inst: Inst) -> Verdict {
        let dfg = &self.func.dfg;
        let (opcode, Some(flags)) = (dfg.insts[inst].opcode(), dfg.insts[inst].memflags_data(dfg)) else {
            return Ok(());
        };
        let usual =
            if opcode == Opcode::Bitcast { Endianness::Little } else { self.policy.machine().byte_order };
        let value = dfg.inst_results(inst).first().unwrap_or(&dfg.inst_args(inst)[0]);
        require(
            flags.endianness(usual) == usual
                || self.policy.has_other_byte_order(opcode, dfg.value_type(*value)),
            "the other byte order appears only where the target has it",
        )
    }
}

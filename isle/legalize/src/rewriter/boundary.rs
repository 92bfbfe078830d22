//! Passes values across block and call boundaries as their register-sized pieces.

use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{
    AbiParam, BlockArg, ExceptionTableData, ExceptionTableItem, Function, Signature,
};
use eyot_ir::Policy;
use eyot_ir::calls::{own_exception_table, set_variable_args};
use eyot_ir::policy::pieces;
use eyot_ir::terms::*;
use eyot_ir::working::{half, resized};
use smallvec::SmallVec;

use super::{Pass, Rewriter, rules};

type Values = SmallVec<[Value; 8]>;

/// A function's own signature and those of its callees.
pub(crate) struct Signatures {
    own: Signature,
    callees: PrimaryMap<SigRef, Signature>,
}

impl Signatures {
    pub fn of(func: &Function) -> Self {
        Self { own: func.signature.clone(), callees: func.dfg.signatures.clone() }
    }

    pub fn restore(self, func: &mut Function) {
        func.signature = self.own;
        func.dfg.signatures = self.callees;
    }
}

fn types(params: &[AbiParam]) -> SmallVec<[Type; 8]> {
    params.iter().map(|param| param.value_type).collect()
}

impl Rewriter<'_> {
    pub(super) fn flatten_signatures(&mut self) {
        self.declared = self.func.dfg.signatures.clone();
        let stencil = &mut self.func.stencil;
        for signature in stencil.dfg.signatures.values_mut().chain([&mut stencil.signature]) {
            for params in [&mut signature.params, &mut signature.returns] {
                let flatten = |param: &AbiParam| match self.target.holds(param.value_type) {
                    true => vec![*param],
                    false => {
                        pieces(self.target.policy, param.value_type).into_iter().map(AbiParam::new).collect()
                    }
                };
                if params.iter().any(|param| !self.target.holds(param.value_type)) {
                    *params = params.iter().flat_map(flatten).collect();
                }
            }
        }
    }

    pub(super) fn rewrite_params(&mut self, block: Block) {
        match self.pass {
            Pass::Legalize if self.dfg().block_param_types(block).any(|ty| !self.target.holds(ty)) => {
                for param in self.detach_params(block) {
                    let ty = self.dfg().value_type(param);
                    if self.target.holds(ty) {
                        self.func.dfg.attach_block_param(block, param);
                    } else {
                        self.replacements[param] = self.append_param(block, ty).into();
                    }
                }
            }
            Pass::Reassemble(policy) if self.func.layout.entry_block() == Some(block) => {
                let old = self.detach_params(block);
                let declared = types(&self.func.signature.params);
                let new: Values =
                    declared.iter().map(|&ty| self.func.dfg.append_block_param(block, ty)).collect();
                self.replace_by_pieces(policy, &old, &new);
            }
            _ => {}
        }
    }

    fn detach_params(&mut self, block: Block) -> Values {
        self.func.dfg.detach_block_params(block).as_slice(&self.func.dfg.value_lists).into()
    }

    /// Appends parameters to `block` for the pieces of `ty`, and returns the joined value.
    pub(super) fn append_param(&mut self, block: Block, ty: Type) -> Value {
        let policy = self.target.policy;
        let params: Values =
            pieces(policy, ty).iter().map(|&ty| self.func.dfg.append_block_param(block, ty)).collect();
        self.join(policy, ty, &mut params.into_iter())
    }

    /// Adds the pieces of `value` to a branch's arguments.
    pub(super) fn append_argument(&mut self, mut edge: BlockCall, value: Value) -> BlockCall {
        let pieces = self.split_all(self.target.policy, &[value]);
        edge.extend(pieces, &mut self.func.dfg.value_lists);
        edge
    }

    /// Emits a call, a return or a branch.
    pub(super) fn cross_boundary(&mut self, inst: Inst) {
        match self.pass {
            Pass::Legalize if self.chosen.is_none() => self.flatten(inst),
            Pass::Reassemble(policy) => self.reassemble(policy, inst),
            _ => self.emit(inst),
        }
    }

    fn flatten(&mut self, inst: Inst) {
        let policy = self.target.policy;
        let callee = self.dfg().call_signature(inst);
        let returns = callee.map(|callee| types(&self.declared[callee].returns)).unwrap_or_default();
        let args: Values = self.dfg().inst_variable_args(inst).into();
        if args.iter().any(|&arg| !self.target.holds(self.dfg().value_type(arg))) {
            let args = self.split_all(policy, &args);
            set_variable_args(&mut self.func.dfg, inst, &args);
        }
        if let Some(table) = own_exception_table(&mut self.func.dfg, inst) {
            self.narrow_contexts(table);
        }
        for index in 0..self.destinations(inst).len() {
            let destination = self.destinations(inst)[index];
            let mut args = SmallVec::<[BlockArg; 8]>::new();
            for arg in destination.args(&self.func.dfg.value_lists).collect::<SmallVec<[_; 8]>>() {
                match arg {
                    BlockArg::Value(value) => {
                        args.extend(self.split_all(policy, &[value]).into_iter().map(Into::into))
                    }
                    BlockArg::TryCallRet(index) => {
                        let start = |index: u32| {
                            returns[..index as usize].iter().map(|&ty| pieces(policy, ty).len() as u32).sum()
                        };
                        args.extend((start(index)..start(index + 1)).map(BlockArg::TryCallRet));
                    }
                    BlockArg::TryCallExn(_) => args.push(arg),
                }
            }
            if !destination.args(&self.func.dfg.value_lists).eq(args.iter().copied()) {
                let block = destination.block(&self.dfg().value_lists);
                self.destinations(inst)[index] = self.func.dfg.block_call(block, &args);
            }
        }
        if self.dfg().has_results(inst) && returns.iter().any(|&ty| !self.target.holds(ty)) {
            let (old, new) = self.renew_results(inst);
            let mut new = new.into_iter();
            for (value, ty) in old.into_iter().zip(returns) {
                self.replacements[value] = self.join(policy, ty, &mut new).into();
            }
        }
        self.emit(inst);
    }

    /// A handler's context is an address, so a 32-bit machine keeps the low half of an `i64`.
    fn narrow_contexts(&mut self, table: ExceptionTable) {
        let old = self.dfg().exception_tables[table].clone();
        let items = old.items().map(|item| match item {
            ExceptionTableItem::Context(wide) if !self.target.holds(self.dfg().value_type(wide)) => {
                ExceptionTableItem::Context(rules::constructor_low(self, wide))
            }
            other => other,
        });
        let new = ExceptionTableData::new(old.signature(), *old.normal_return(), items);
        self.func.dfg.exception_tables[table] = new;
    }

    fn reassemble(&mut self, policy: &dyn Policy, inst: Inst) {
        let (params, returns) = match self.dfg().call_signature(inst) {
            Some(callee) => {
                (types(&self.dfg().signatures[callee].params), types(&self.dfg().signatures[callee].returns))
            }
            None if self.dfg().insts[inst].opcode().is_return() => {
                (types(&self.func.signature.returns), SmallVec::new())
            }
            None => return self.emit(inst),
        };
        let mut flat = Values::from(self.dfg().inst_variable_args(inst)).into_iter();
        let args: Values = params.iter().map(|&ty| self.join(policy, ty, &mut flat)).collect();
        set_variable_args(&mut self.func.dfg, inst, &args);
        self.place(inst);
        if returns.iter().all(|&ty| policy.holding(ty) == Holding::Register) {
            return;
        }
        if self.dfg().has_results(inst) {
            let (old, new) = self.renew_results(inst);
            self.replace_by_pieces(policy, &old, &new);
        } else if let Some(table) = self.dfg().insts[inst].exception_table() {
            self.split_on_return(policy, table, &returns);
        }
    }

    /// Splits the normal edge of a `try_call`. The new block passes the pieces of the results to the original successor.
    fn split_on_return(&mut self, policy: &dyn Policy, table: ExceptionTable, returns: &[Type]) {
        let (caller, landing) = (self.block, self.func.dfg.make_block());
        let results: Values =
            returns.iter().map(|&ty| self.func.dfg.append_block_param(landing, ty)).collect();
        let forwarded: SmallVec<[_; 8]> = (0..returns.len() as u32).map(BlockArg::TryCallRet).collect();
        let to_landing = self.func.dfg.block_call(landing, &forwarded);
        let mut destination =
            std::mem::replace(self.func.dfg.exception_tables[table].normal_return_mut(), to_landing);
        self.enter_block(landing);
        let flat = self.split_all(policy, &results);
        destination.update_args(&mut self.func.dfg.value_lists, |arg| match arg {
            BlockArg::TryCallRet(index) => flat[index as usize].into(),
            _ => arg,
        });
        self.build_inst(InstructionData::Jump { opcode: Opcode::Jump, destination });
        self.block = caller;
    }

    pub(super) fn enter_block(&mut self, block: Block) {
        self.func.layout.insert_block_after(block, self.last_block);
        (self.block, self.last_block) = (block, block);
    }

    fn destinations(&mut self, inst: Inst) -> &mut [BlockCall] {
        let dfg = &mut self.func.dfg;
        dfg.insts[inst].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
    }

    /// Recreates a call's results from its current signature, and returns the old and the new values.
    fn renew_results(&mut self, inst: Inst) -> (Values, Values) {
        let old = self.dfg().inst_results(inst).into();
        self.func.dfg.make_inst_results(inst, INVALID);
        (old, self.dfg().inst_results(inst).into())
    }

    fn replace_by_pieces(&mut self, policy: &dyn Policy, old: &[Value], wholes: &[Value]) {
        for (&old, piece) in old.iter().zip(self.split_all(policy, wholes)) {
            self.replacements[old] = piece.into();
        }
    }

    fn split_all(&mut self, policy: &dyn Policy, values: &[Value]) -> Values {
        let mut flat = Values::new();
        values.iter().for_each(|&value| self.split(policy, value, &mut flat));
        flat
    }

    fn split(&mut self, policy: &dyn Policy, value: Value, flat: &mut Values) {
        let ty = self.dfg().value_type(value);
        let inner: SmallVec<[Value; 2]> = match policy.holding(ty) {
            Holding::Register => return flat.push(value),
            Holding::Split => {
                [rules::constructor_low(self, value), rules::constructor_high(self, value)].into()
            }
            Holding::Widen { bits } => SmallVec::from_elem(rules::constructor_pad(self, value, bits), 1),
            Holding::Bits => SmallVec::from_elem(rules::constructor_bits_of(self, value), 1),
        };
        inner.into_iter().for_each(|value| self.split(policy, value, flat));
    }

    fn join(&mut self, policy: &dyn Policy, ty: Type, flat: &mut dyn Iterator<Item = Value>) -> Value {
        match policy.holding(ty) {
            Holding::Register => flat.next().expect("there is a value for each piece"),
            Holding::Split => {
                let args = [self.join(policy, half(ty), flat), self.join(policy, half(ty), flat)];
                self.build(ty, InstructionData::Binary { opcode: Opcode::Iconcat, args })
            }
            Holding::Widen { bits } => {
                let wide = self.join(policy, resized(ty, bits), flat);
                rules::constructor_subvector(self, ty, wide, 0)
            }
            Holding::Bits => {
                let bits = self.join(policy, ty.as_int(), flat);
                rules::constructor_cast(self, ty, bits)
            }
        }
    }
}

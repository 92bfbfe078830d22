//! Calls and returns.

use std::collections::HashMap;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, ArgumentPurpose, ExtFuncData, ExternalName, Function, LibCall, Signature,
};
use eyot_ir::terms::*;
use eyot_ir::working::instructions;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::listing::symbol_of_external;
use eyot_machine::select::Invocation;
use wasm_encoder::{FuncType, ValType};

use super::frame::{outgoing, trusted};
use super::terms::rules::{self, Context};
use super::{Selector, var_of};
use crate::abi::{self, exception_values, flattened, function_type, held_as};
use crate::body::{Action, Operand, Referent, Var};
use crate::names::{self, FUNCTION_INDEX};
use crate::table::{W_CALL, W_CALL_INDIRECT, W_RETURN_CALL, W_RETURN_CALL_INDIRECT};
use crate::width::Width;

pub(super) fn check_signatures(func: &Function, width: Width) -> Result<()> {
    abi::check(&func.signature, width).map_err(|error| error.at(AnyEntity::Function))?;
    for (name, signature) in &func.dfg.signatures {
        abi::check(signature, width).map_err(|error| error.at(name))?;
    }
    let mut declared = HashMap::new();
    for (function, data) in &func.dfg.ext_funcs {
        let ty = function_type(&func.dfg.signatures[data.signature], width);
        if *declared.entry(&data.name).or_insert_with(|| ty.clone()) != ty {
            let name = symbol_of_external(&data.name, func);
            let message = format!("%{name} is declared with two signatures, and a Wasm function has one");
            return Err(Error::new(ErrorKind::Unsupported, message).at(function));
        }
    }
    Ok(())
}

fn extension(piece: AbiParam) -> Option<bool> {
    (matches!(piece.value_type, I8 | I16) && piece.extension != ArgumentExtension::None)
        .then_some(piece.extension == ArgumentExtension::Sext)
}

pub(super) fn extensions(func: &Function) -> SecondaryMap<Value, Option<bool>> {
    let entry = func.layout.entry_block().map(|entry| (func.dfg.block_params(entry), &func.signature.params));
    let results = instructions(func).filter_map(|inst| {
        Some((func.dfg.inst_results(inst), &func.dfg.signatures[func.dfg.call_signature(inst)?].returns))
    });
    let mut extensions = SecondaryMap::new();
    for (values, declared) in entry.into_iter().chain(results) {
        values
            .iter()
            .zip(flattened(declared))
            .for_each(|(&value, piece)| extensions[value] = extension(piece));
    }
    extensions
}

impl Selector<'_> {
    pub(super) fn return_values(&mut self) {
        let pieces = self.dfg().inst_args(self.root).iter().zip(flattened(&self.func.signature.returns));
        let mut results = Vec::new();
        for (index, (&value, piece)) in (0..).zip(pieces) {
            let (var, ty) = (self.passed(value, piece), piece.value_type);
            match self.frame.return_area {
                Some(area) => {
                    rules::constructor_store_value(self, ty, trusted(area, index * ty.bytes()), var)
                }
                None => results.push(var),
            }
        }
        self.leave();
        self.leave_on_stack(results);
    }

    pub(super) fn call(&mut self) {
        let (dfg, inst) = (self.dfg(), self.root);
        let call = Invocation::of(dfg, inst);
        let (callee, signature) =
            (call.function.map(|function| &dfg.ext_funcs[function]), &dfg.signatures[call.signature]);
        if let Some(problem) = self.problem(callee, signature) {
            return self.fail(ErrorKind::Unsupported, problem);
        }
        let invoke = |this: &mut Self| this.invoke(callee, signature, call.arguments);
        match dfg.insts[inst].exception_table() {
            Some(table) => self.guarded(&dfg.exception_tables[table], invoke),
            None => {
                let results = invoke(self);
                dfg.inst_results(inst)
                    .iter()
                    .zip(results)
                    .for_each(|(&value, var)| self.alias(var_of(value), var));
            }
        }
    }

    fn problem(&self, callee: Option<&ExtFuncData>, signature: &Signature) -> Option<&'static str> {
        let data = &self.dfg().insts[self.root];
        let is_tail = data.opcode().is_return();
        let copies =
            signature.params.iter().any(|param| matches!(param.purpose, ArgumentPurpose::StructArgument(_)));
        let width = self.body.width;
        let (throws, ty) =
            (callee.is_some_and(|callee| self.is_throw(callee)), function_type(signature, width));
        let problems = [
            (is_tail && !self.options.has_tail_call, "a tail call needs the `has_tail_call` flag"),
            (
                (throws || data.exception_table().is_some()) && !self.options.has_exceptions,
                "exceptions need the `has_exceptions` flag",
            ),
            (
                throws && (ty.params() != exception_values(width).map(held_as) || !ty.results().is_empty()),
                width.choose(
                    "%eyot_throw takes a tag and two payloads, all i32, and has no results",
                    "%eyot_throw takes an i32 tag and two i64 payloads, and has no results",
                ),
            ),
            (is_tail && copies, "Wasm cannot express a tail call with a struct argument"),
            (callee.is_some_and(|callee| callee.patchable), "Wasm cannot express a patchable call"),
            (self.dfg().user_stack_map_entries(self.root).is_some(), "Wasm cannot express a stack map"),
        ];
        problems.into_iter().find_map(|(holds, problem)| holds.then_some(problem))
    }

    fn is_throw(&self, callee: &ExtFuncData) -> bool {
        callee.name == ExternalName::testcase(names::THROW)
    }

    /// Makes the call, and gives the pieces of its results.
    fn invoke(&mut self, callee: Option<&ExtFuncData>, signature: &Signature, values: &[Value]) -> Vec<Var> {
        let is_tail = self.dfg().insts[self.root].opcode().is_return();
        let area = if is_tail {
            self.frame.return_area
        } else {
            abi::return_area(signature).map(|_| self.frame.base)
        };
        let mut arguments = Vec::from_iter(area);
        self.pass_arguments(signature, values, &mut arguments);
        if is_tail {
            self.leave();
        }
        let ty = function_type(signature, self.body.width);
        if let Some(callee) = callee
            && !is_tail
            && let Some(results) = self.built_in(callee, &ty, &arguments)
        {
            return results;
        }

        let (instruction, target) = match callee {
            Some(callee) => {
                (if is_tail { &W_RETURN_CALL } else { &W_CALL }, self.external(&callee.name, FUNCTION_INDEX))
            }
            None => {
                arguments.push(rules::constructor_as_address(self, self.dfg().inst_args(self.root)[0]));
                let ty = self.body.symbols.push(Referent::Type(signature.clone()));
                (if is_tail { &W_RETURN_CALL_INDIRECT } else { &W_CALL_INDIRECT }, ty)
            }
        };
        let returned = ty.results().iter().filter(|_| !is_tail);
        let mut results: Vec<Var> = returned.map(|&ty| self.body.types.push(ty)).collect();
        let (row, operands) = (&instruction.rows[0], arguments.into_iter().map(Operand::Var));
        let operands = [target.into()].into_iter().chain(operands);
        self.add(Action::Instruction(row), row.encoding.effect, operands, results.iter().copied());
        if let Some(area) = area.filter(|_| !is_tail) {
            for (index, AbiParam { value_type: ty, .. }) in (0..).zip(flattened(&signature.returns)) {
                results.push(rules::constructor_load_value(self, ty, trusted(area, index * ty.bytes())));
            }
        }
        results
    }

    /// Selects a call that is one Wasm instruction, if this is one.
    fn built_in(&mut self, callee: &ExtFuncData, ty: &FuncType, arguments: &[Var]) -> Option<Vec<Var>> {
        let (&[first, second, third], address) = (arguments, self.body.width.value_type()) else {
            return None;
        };
        let takes = |middle| ty.params() == [address, middle, address] && [address].starts_with(ty.results());
        match callee.name {
            ExternalName::LibCall(LibCall::Memcpy | LibCall::Memmove) if takes(address) => {
                self.w_copy(first, second, third)
            }
            ExternalName::LibCall(LibCall::Memset) if takes(ValType::I32) => {
                self.w_fill(first, second, third)
            }
            _ if self.is_throw(callee) => self.throw([first, second, third]),
            _ => return None,
        }
        Some(vec![first])
    }

    fn pass_arguments(&mut self, signature: &Signature, values: &[Value], arguments: &mut Vec<Var>) {
        let mut copies = outgoing(signature).expect("the frame has been planned").1.into_iter();
        for (&value, piece) in values.iter().zip(flattened(&signature.params)) {
            arguments.push(match piece.purpose {
                ArgumentPurpose::StructArgument(bytes) => {
                    let offset = copies.next().expect("a place for each struct");
                    let copy = rules::constructor_plus(self, self.frame.base, offset.into());
                    let (source, size) = (
                        rules::constructor_as_address(self, value),
                        rules::constructor_distance(self, bytes.into()),
                    );
                    self.w_copy(copy, source, size);
                    rules::constructor_as_type(self, piece.value_type, copy)
                }
                _ => self.passed(value, piece),
            });
        }
    }

    fn passed(&mut self, value: Value, piece: AbiParam) -> Var {
        match extension(piece) {
            Some(true) => rules::constructor_signed(self, value),
            Some(false) => rules::constructor_unsigned(self, value),
            None => rules::constructor_operand(self, value),
        }
    }
}

//! Parameters, results and calls, all through `.param` variables.

use cranelift_codegen::ir::{AbiParam, ArgumentExtension};
use eyot_ir::calls::struct_bytes;
use eyot_ir::terms::*;
use eyot_machine::gpu::Space;
use eyot_machine::select::Invocation;

use super::Selector;
use super::terms::rules::{self, Context};
use crate::abi::{self, laid_out};
use crate::body::{Address, Base};

/// Where one value of a parameter or a result goes.
struct Piece {
    ty: Type,
    address: Address,
    declared: AbiParam,
    /// Whether it has a variable to itself, or else is a field among several results.
    is_alone: bool,
}

fn parameter_pieces(params: &[AbiParam], variable: fn(usize) -> Base) -> impl Iterator<Item = Piece> {
    params.iter().enumerate().flat_map(move |(index, &declared)| pieces(declared, variable(index), 0, true))
}

fn result_pieces(results: &[AbiParam], variable: Base) -> impl Iterator<Item = Piece> {
    let fields = results.iter().zip(abi::result_layout(results).0);
    fields.flat_map(move |(&declared, start)| pieces(declared, variable, start, results.len() == 1))
}

fn pieces(declared: AbiParam, base: Base, start: u32, is_alone: bool) -> impl Iterator<Item = Piece> {
    laid_out(declared.value_type, start).map(move |(ty, offset)| Piece {
        ty,
        address: Address { base, offset },
        declared,
        is_alone,
    })
}

impl Selector<'_> {
    pub(super) fn receive_parameters(&mut self, entry: Block) {
        let pieces = parameter_pieces(&self.func.signature.params, Base::Parameter);
        for (&value, Piece { ty, address, declared, .. }) in self.dfg().block_params(entry).iter().zip(pieces)
        {
            self.held[value] = match (struct_bytes(&declared), address.base) {
                // A parameter has no generic address.
                (Some(bytes), Base::Parameter(index)) => {
                    let copy = Address { base: Base::Copy(index), offset: 0 };
                    self.copy(
                        copy,
                        address,
                        bytes,
                        if bytes % abi::STRUCT_ALIGNMENT == 0 { I64 } else { I8 },
                    );
                    rules::constructor_generic(self, ty, copy, 0)
                }
                _ => self.p_load(ty, address),
            };
        }
    }

    pub(super) fn return_values(&mut self) {
        self.pass(self.dfg().inst_args(self.root), result_pieces(&self.func.signature.returns, Base::Result));
        self.p_return();
    }

    pub(super) fn call(&mut self) {
        let (dfg, inst) = (self.dfg(), self.root);
        let call = Invocation::of(dfg, inst);
        let signature = &dfg.signatures[call.signature];
        let names: Vec<String> =
            (0..signature.params.len()).map(|index| format!("$argument{index}")).collect();
        let result = abi::declare_results(&signature.returns, "$returned");
        let before = self.body.texts.push(if result.is_some() { "($returned), " } else { "" }.to_owned());
        let after = format!(", ({})", names.join(", "));
        let pointer = call.pointer.map(|callee| rules::constructor_pointer(self, callee));

        self.directive("{");
        let params =
            signature.params.iter().zip(&names).map(|(param, name)| abi::declare(param, name, false));
        params.chain(result).for_each(|declaration| self.directive(declaration + ";"));
        self.pass(call.arguments, parameter_pieces(&signature.params, Base::Argument));
        match call.function {
            Some(callee) => {
                let (callee, after) = (self.function_symbol(callee), self.body.texts.push(after));
                self.p_call(before, callee, after);
            }
            None => {
                let prototype = format!("$prototype{}", self.body.texts.len());
                self.directive(format!("{prototype}: {};", abi::prototype(signature)));
                let after = self.body.texts.push(format!("{after}, {prototype}"));
                self.p_call_indirect(before, pointer.expect("an indirect call has a callee"), after);
            }
        }
        for (&value, piece) in
            dfg.inst_results(inst).iter().zip(result_pieces(&signature.returns, Base::Returned))
        {
            self.held[value] = self.p_load(piece.ty, piece.address);
        }
        self.directive("}");
    }

    fn pass(&mut self, values: &[Value], pieces: impl Iterator<Item = Piece>) {
        for (&value, Piece { ty, address, declared, is_alone }) in values.iter().zip(pieces) {
            if let Some(bytes) = struct_bytes(&declared) {
                let pointer = rules::constructor_pointer(self, value);
                let source = self.at(&Space::Generic, pointer, 0);
                self.copy(address, source, bytes, I8);
            } else if is_alone && abi::is_extended(declared.value_type) {
                let extended = match declared.extension {
                    ArgumentExtension::Sext => rules::constructor_signed(self, I32, value),
                    _ => rules::constructor_unsigned(self, I32, value),
                };
                self.p_store(I32, address, extended);
            } else {
                self.p_store(ty, address, self.held[value]);
            }
        }
    }

    fn copy(&mut self, to: Address, from: Address, bytes: u32, unit: Type) {
        for offset in (0..bytes as i32).step_by(unit.bytes() as usize) {
            let part = self.p_load(unit, Address { offset, ..from });
            self.p_store(unit, Address { offset, ..to }, part);
        }
    }
}

//! `try_call` on Wasm's exception handling. One Wasm tag carries a CLIF tag's number and the two payloads.

use cranelift_codegen::ir::{
    AbiParam, BlockArg, ExceptionTableData, ExceptionTableItem, ExternalName, Signature,
};
use cranelift_codegen::isa::CallConv;
use eyot_ir::terms::*;

use super::Selector;
use super::terms::rules::Context;
use crate::abi::{exception_values, held_as};
use crate::body::{Action, Operand, Referent, Symbol, Var};
use crate::names::{EXCEPTION, TAG_INDEX};
use crate::table::{Effect, W_BR, W_BR_IF};

impl Selector<'_> {
    /// Selects a call with its handlers. If it returns, control reaches the end of the block:
    ///
    /// ```text
    /// block $returned
    ///   block $caught (result i32 i32 i32)   ;; the payloads are i64 in wasm64
    ///     block $foreign                       ;; only with a default handler
    ///       try_table (catch $eyot_exception $caught) (catch_all $foreign)
    ///         call …  br $returned
    ///       end
    ///     end
    ///     i32.const -1  i32.const 0  i32.const 0
    ///   end
    ///   ;; branch to the first handler that matches, or throw again
    /// end
    /// ```
    pub(super) fn guarded(&mut self, table: &ExceptionTableData, invoke: impl FnOnce(&mut Self) -> Vec<Var>) {
        // A context would tell a runtime whose tags these are. Here a tag is just its number.
        let handlers = table.items().filter_map(|item| match item {
            ExceptionTableItem::Tag(tag, _) => Some(Some(tag.as_u32())),
            ExceptionTableItem::Default(_) => Some(None),
            ExceptionTableItem::Context(_) => None,
        });
        let handlers: Vec<Option<u32>> = handlers.collect();
        let default = handlers.iter().position(Option::is_none);

        let values = exception_values(self.body.width);
        let caught =
            Signature { returns: values.map(AbiParam::new).to_vec(), ..Signature::new(CallConv::Fast) };
        let (caught, tag) = (self.body.symbols.push(Referent::Type(caught)), self.exception());
        self.w_block();
        self.w_block_giving(caught);
        if default.is_some() {
            self.w_block();
            self.w_try_all(tag);
        } else {
            self.w_try(tag);
        }
        let results = invoke(self);
        self.hand_over(BlockArg::TryCallRet, &results);
        self.w_br(2 + u32::from(default.is_some()));
        self.w_end();
        if default.is_some() {
            self.w_end();
        }
        // Without a default handler, these only satisfy validation.
        let foreign =
            [(I32, u32::MAX.into()), (values[1], 0), (values[2], 0)].map(|(ty, bits)| self.w_const(ty, bits));
        self.leave_on_stack(foreign);
        self.w_end();

        let thrown = values.map(|ty| self.body.types.push(held_as(ty)));
        self.add(Action::Boundary, Effect::Barrier, [], thrown);
        self.hand_over(BlockArg::TryCallExn, &thrown[1..]);
        // The unwound callees have not popped their shadow-stack frames.
        self.set_stack_pointer(self.frame.base);
        for (index, number) in handlers.into_iter().map_while(|number| number).enumerate() {
            let number = self.w_const(I32, number.into());
            let matches = self.w_eq(I32, thrown[0], number);
            self.emit(&W_BR_IF, INVALID, &[Operand::Destination(index), matches.into()]);
        }
        match default {
            Some(index) => _ = self.emit(&W_BR, INVALID, &[Operand::Destination(index)]),
            None => self.throw(thrown),
        }
        self.w_end();
    }

    pub(super) fn throw(&mut self, [number, first, second]: [Var; 3]) {
        let tag = self.exception();
        self.w_throw(tag, number, first, second);
    }

    fn exception(&mut self) -> Symbol {
        self.body.symbols.push(Referent::Name(ExternalName::testcase(EXCEPTION), TAG_INDEX))
    }

    fn hand_over(&mut self, argument: fn(u32) -> BlockArg, vars: &[Var]) {
        for (index, &var) in (0..).zip(vars) {
            if let Some(&name) = self.outcomes.get(&(self.root, argument(index))) {
                self.alias(name, var);
            }
        }
    }
}

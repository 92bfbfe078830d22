//! The primitives of the selection rules.

use cranelift_codegen::ir::ExternalName;
use eyot_ir::ErrorKind;
use eyot_ir::terms::*;
use eyot_ir::working::from_bytes;
use eyot_machine::listing::symbol_of_external;
use eyot_machine::mask::Mask;
use eyot_machine::select::symbols::name_and_offset;
use wasm_encoder::ValType;

use super::{Selector, masks, var_of};
use crate::body::{Address, Referent, Symbol, Var};
use crate::{names, table};

eyot_ir::include_rules!(pub(super) mod rules = "select.rs");

#[derive(Clone, Copy)]
pub enum Global {
    StackPointer,
    ThreadBase,
    TrapCode,
    Pinned,
}

impl Selector<'_> {
    /// A reference to something that the function names.
    pub(super) fn external(&mut self, name: &ExternalName, relocation: u8) -> Symbol {
        let symbol = symbol_of_external(name, self.func);
        if names::is_reserved(&symbol) {
            self.fail(
                ErrorKind::Unsupported,
                format!("%{symbol} is reserved in Wasm, and cannot be used so"),
            );
        }
        self.body.symbols.push(Referent::Name(name.clone(), relocation))
    }

    fn addressed(&mut self, name: &ExternalName, relocation: u8) -> Symbol {
        self.external(name, if self.options.is_pic { names::GLOBAL_INDEX } else { relocation })
    }
}

impl rules::Context for Selector<'_> {
    eyot_ir::type_terms!();
    eyot_ir::value_terms!();
    eyot_ir::select_terms!();
    table::instruction_terms!();

    fn demand(&mut self, value: Value) -> Var {
        if !self.uses.demand(&self.func.dfg, value, self.root) {
            self.fail(ErrorKind::Internal, format!("{value} is needed after its load has been taken over"));
        }
        var_of(value)
    }

    fn only_use(&mut self, value: Value) -> Option<Value> {
        self.uses.is_only_use(value, self.root).then_some(value)
    }

    fn sole_load(&mut self, value: Value) -> Option<Value> {
        self.uses.is_sole_load(self.dfg(), value, self.root).then_some(value)
    }

    fn take_over(&mut self, value: Value) {
        self.uses.adopt(value);
    }

    fn extended_by_abi(&mut self, value: Value) -> Option<bool> {
        self.extensions[value]
    }

    fn lesser(&mut self, a: u32, b: u32) -> u32 {
        a.min(b)
    }

    fn greater(&mut self, a: u32, b: u32) -> u32 {
        a.max(b)
    }

    fn significant_bits(&mut self, bits: u128) -> u32 {
        128 - bits.leading_zeros()
    }

    fn vector_bits(&mut self, constant: Constant) -> u128 {
        from_bytes(self.dfg().constants.get(constant).as_slice())
    }

    fn trap_number(&mut self, code: &TrapCode) -> u128 {
        code.as_raw().get().into()
    }

    fn shuffle_mask(&mut self, ty: Type, x: Value, y: Value, lanes: Immediate) -> Mask {
        Mask::of_lanes(ty, self.dfg().immediates[lanes].as_slice(), x == y)
    }

    fn lanes_from(&mut self, ty: Type, first: u32) -> Mask {
        masks::lanes_from(ty, first)
    }

    fn joined(&mut self, half: Type) -> Mask {
        masks::joined(half)
    }

    fn alternate_lanes(&mut self, ty: Type, first: u32) -> Mask {
        masks::alternate_lanes(ty, first)
    }

    fn through(&mut self, outer: Mask, first: Mask, second: Mask, same_sources: bool) -> Mask {
        masks::through(outer, first, second, same_sources)
    }

    fn agrees(&mut self, mask: Mask, pattern: Mask) -> bool {
        mask.bytes().all(|(byte, source)| pattern.0[usize::from(byte)] == source)
    }

    fn reads_second(&mut self, mask: Mask) -> bool {
        mask.first() != mask
    }

    fn byte_indices(&mut self, mask: Mask) -> u128 {
        masks::byte_indices(mask)
    }

    fn junk(&mut self) -> Var {
        *self.junk.get_or_insert_with(|| self.body.types.push(ValType::V128))
    }

    fn based(&mut self, base: Var, offset: i32, flags: MemFlags) -> Address {
        // An atomic access must say that it is aligned, and traps if it is not.
        use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, AtomicStore};
        let opcode = self.dfg().insts[self.root].opcode();
        let is_atomic = matches!(opcode, AtomicLoad | AtomicStore | AtomicRmw | AtomicCas);
        let flags = self.dfg().mem_flags[flags];
        Address {
            base,
            offset: offset.cast_unsigned().into(),
            is_aligned: is_atomic || flags.aligned(),
            trap: flags.trap_code(),
        }
    }

    fn address_type(&mut self) -> Type {
        self.body.width.pointer()
    }

    fn frame(&mut self) -> Var {
        self.frame.base
    }

    fn frame_top(&mut self) -> Var {
        self.frame.top
    }

    fn slot_start(&mut self, slot: StackSlot) -> i32 {
        self.frame.slots[slot] as i32
    }

    fn is_pic(&mut self) -> bool {
        self.options.is_pic
    }

    fn has_atomics(&mut self) -> bool {
        self.options.legality.has_atomics
    }

    fn global(&mut self, global: &Global) -> Symbol {
        let name = ExternalName::testcase(names::GLOBALS[*global as usize]);
        self.body.symbols.push(Referent::Name(name, names::GLOBAL_INDEX))
    }

    fn function_symbol(&mut self, function: FuncRef) -> Symbol {
        self.addressed(&self.dfg().ext_funcs[function].name, names::TABLE_INDEX)
    }

    fn data_symbol(&mut self, global: GlobalValue) -> Symbol {
        self.addressed(name_and_offset(self.func, global).0, names::MEMORY_ADDRESS)
    }

    fn stack_floor_symbol(&mut self) -> Symbol {
        self.addressed(&ExternalName::testcase(names::STACK_FLOOR), names::MEMORY_ADDRESS)
    }

    fn thread_symbol(&mut self, global: GlobalValue) -> Symbol {
        self.external(name_and_offset(self.func, global).0, names::THREAD_OFFSET)
    }

    fn symbol_offset(&mut self, global: GlobalValue) -> i64 {
        name_and_offset(self.func, global).1
    }
}

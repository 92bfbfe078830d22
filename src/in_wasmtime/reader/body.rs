//! Reads a function's blocks and instructions.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::immediates::Imm64;
use cranelift_codegen::ir::instructions::InstructionFormat;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, ExceptionTable, ExceptionTableData, ExceptionTableItem, ExceptionTag,
    FuncRef, Function, Inst, InstructionData, JumpTableData, MemFlags, MemFlagsData, Opcode, SourceLoc,
    StackSlot, Type, UserStackMapEntry, Value, ValueList, types,
};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;

use super::text::Text;

/// Wasmtime loads the heap's base anew for each access, and makes each constant anew. Merging those repeats is cheaper
/// here than in the optimizer.
const REPEATED: [&str; 2] = ["iconst.", "load.i64 notrap aligned readonly can_move "];

struct Reader<'a, 'text> {
    text: &'a mut Text<'text>,
    function: &'a mut Function,
    /// The value that each printed number stands for. One that is used before its definition has a placeholder.
    values: Vec<PackedOption<Value>>,
    placeholders: usize,
    /// The printed numbers of the current instruction's results.
    results: Vec<u32>,
    /// The constants and read-only loads of the current block, by their text.
    known: FxHashMap<&'text [u8], Value>,
}

pub(super) fn read(text: &mut Text, function: &mut Function) -> Option<()> {
    let (values, results, known) = Default::default();
    let mut reader = Reader { text, function, values, placeholders: 0, results, known };
    let mut block = reader.header()?;
    loop {
        reader.text.end_line()?;
        reader.text.skip_while(|byte| byte <= b' ');
        if reader.text.accept("}") {
            return (reader.placeholders == 0).then_some(());
        } else if reader.text.is_at_numbered("block") {
            block = reader.header()?;
        } else {
            reader.statement(block)?;
        }
    }
}

impl Reader<'_, '_> {
    fn header(&mut self) -> Option<Block> {
        let block = self.block().filter(|&block| !self.function.layout.is_block_inserted(block))?;
        self.function.layout.append_block(block);
        self.known.clear();
        if self.text.accept("(") {
            self.list(")", |this| {
                let number = this.text.numbered("v")?;
                this.text.expect(": ")?;
                let value = this.function.dfg.append_block_param(block, this.text.ty()?);
                this.define(number, value)
            })?;
        }
        if self.text.accept(" cold") {
            self.function.layout.set_cold(block);
        }
        self.text.expect(":").map(|()| block)
    }

    /// Reads an instruction or an alias.
    fn statement(&mut self, block: Block) -> Option<()> {
        let location = if self.text.accept("@") { Some(self.text.number(16)?) } else { None };
        self.text.skip_while(|byte| byte == b' ');
        self.results.clear();
        if self.text.is_at_numbered("v") {
            self.results.push(self.text.numbered("v")?);
            if self.text.accept(" -> ") {
                let original = self.value()?;
                return self.define(self.results[0], original);
            }
            while !self.text.accept(" = ") {
                self.results.push(self.text.numbered(", v")?);
            }
        }
        let line = self.text.statement_if_it_starts_with(&REPEATED);
        if let Some((line, &value)) = line.and_then(|line| self.known.get_key_value(line)) {
            self.text.skip(line.len());
            return self.define(*self.results.first()?, value);
        }
        let opcode: Opcode = self.text.word().parse().ok()?;
        let mut ty = if self.text.accept(".") { self.text.ty()? } else { types::INVALID };
        self.text.accept(" ");
        let data = self.operands(opcode, ty)?;

        let dfg = &mut self.function.dfg;
        if ty.is_invalid() && opcode.constraints().is_polymorphic() {
            let operand = data.typevar_operand(&dfg.value_lists)?;
            ty = Some(dfg.value_type(operand)).filter(|ty| !ty.is_invalid())?;
        }
        let inst = dfg.make_inst(data);
        (dfg.make_inst_results(inst, ty) == self.results.len()).then_some(())?;
        for index in 0..self.results.len() {
            self.define(self.results[index], self.function.dfg.inst_results(inst)[index])?;
        }
        self.known.extend(line.map(|line| (line, self.function.dfg.first_result(inst))));
        self.function.layout.append_inst(inst, block);
        if let Some(bits) = location {
            self.function.set_srcloc(inst, SourceLoc::new(bits));
        }
        if opcode.is_safepoint() && self.text.accept(", stack_map=[") {
            self.list("]", |this| this.stack_map_entry(inst))?;
        }
        Some(())
    }

    /// `ty` is the opcode's suffix. Struct fields are evaluated as written, so they follow the order of the text.
    fn operands(&mut self, opcode: Opcode, ty: Type) -> Option<InstructionData> {
        use {InstructionData as Data, InstructionFormat as Format};
        Some(match opcode.format() {
            Format::NullAry => Data::NullAry { opcode },
            Format::Unary => Data::Unary { opcode, arg: self.value()? },
            Format::Binary => Data::Binary { opcode, args: self.values()? },
            Format::Ternary => Data::Ternary { opcode, args: self.values()? },
            Format::MultiAry => Data::MultiAry { opcode, args: self.arguments(None)? },
            Format::UnaryImm => {
                // The text is sign-extended, and the IR is not.
                let (imm, unused) =
                    (self.text.parse::<Imm64>()?.bits() as u64, 64u32.checked_sub(ty.bits())?);
                Data::UnaryImm { opcode, imm: Imm64::new((imm.checked_shl(unused)? >> unused) as i64) }
            }
            Format::UnaryIeee32 => Data::UnaryIeee32 { opcode, imm: self.text.parse()? },
            Format::UnaryIeee64 => Data::UnaryIeee64 { opcode, imm: self.text.parse()? },
            Format::UnaryConst => {
                let constant_handle = self.text.entity("const", self.function.dfg.constants.len())?;
                Data::UnaryConst { opcode, constant_handle }
            }
            Format::BinaryImm8 => Data::BinaryImm8 { opcode, arg: self.value()?, imm: self.last()? },
            Format::TernaryImm8 => Data::TernaryImm8 { opcode, args: self.values()?, imm: self.last()? },
            Format::Shuffle => {
                let (args, mask) = (self.values()?, self.last()?);
                Data::Shuffle { opcode, args, imm: self.function.dfg.immediates.push(mask) }
            }
            Format::IntCompare => Data::IntCompare { opcode, cond: self.first()?, args: self.values()? },
            Format::FloatCompare => Data::FloatCompare { opcode, cond: self.first()?, args: self.values()? },
            Format::Trap => Data::Trap { opcode, code: self.text.parse()? },
            Format::CondTrap => Data::CondTrap { opcode, arg: self.value()?, code: self.last()? },
            Format::IntAddTrap => Data::IntAddTrap { opcode, args: self.values()?, code: self.last()? },
            Format::Load => {
                Data::Load { opcode, flags: self.flags()?, arg: self.value()?, offset: self.text.offset()? }
            }
            Format::Store => Data::Store {
                opcode,
                flags: self.flags()?,
                args: self.values()?,
                offset: self.text.offset()?,
            },
            Format::LoadNoOffset => Data::LoadNoOffset { opcode, flags: self.flags()?, arg: self.value()? },
            Format::StoreNoOffset => {
                Data::StoreNoOffset { opcode, flags: self.flags()?, args: self.values()? }
            }
            Format::AtomicCas => {
                Data::AtomicCas { opcode, flags: self.unprinted_flags()?, args: self.values()? }
            }
            Format::AtomicRmw => Data::AtomicRmw {
                opcode,
                flags: self.unprinted_flags()?,
                op: self.first()?,
                args: self.values()?,
            },
            Format::StackAddr => {
                Data::StackAddr { opcode, stack_slot: self.slot()?, offset: self.text.offset()? }
            }
            Format::Jump => Data::Jump { opcode, destination: self.block_call()? },
            Format::Brif => Data::Brif {
                opcode,
                arg: self.value()?,
                blocks: [self.next_block_call()?, self.next_block_call()?],
            },
            Format::BranchTable => {
                let (arg, default, mut cases) = (self.value()?, self.next_block_call()?, Vec::new());
                self.text.expect(", [")?;
                self.list("]", |this| this.block_call().map(|case| cases.push(case)))?;
                let table = self.function.dfg.jump_tables.push(JumpTableData::new(default, &cases));
                Data::BranchTable { opcode, arg, table }
            }
            Format::Call => Data::Call { opcode, func_ref: self.callee()?, args: self.call_arguments(None)? },
            Format::CallIndirect => {
                let sig_ref = self.text.signature_name(&self.function.dfg)?;
                self.text.expect(", ")?;
                Data::CallIndirect { opcode, sig_ref, args: self.indirect_call_arguments()? }
            }
            Format::TryCall => {
                let (func_ref, args) = (self.callee()?, self.call_arguments(None)?);
                Data::TryCall { opcode, func_ref, args, exception: self.exception_table()? }
            }
            Format::TryCallIndirect => {
                let args = self.indirect_call_arguments()?;
                Data::TryCallIndirect { opcode, args, exception: self.exception_table()? }
            }
            _ => return None,
        })
    }

    /// Reads items that are separated by commas, and then `end`.
    fn list(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        if self.text.accept(end) {
            return Some(());
        }
        item(self)?;
        while self.text.accept(", ") {
            item(self)?;
        }
        self.text.expect(end)
    }

    /// An operand that is no value, before the values.
    fn first<T: std::str::FromStr>(&mut self) -> Option<T> {
        let operand = self.text.parse()?;
        self.text.expect(" ").map(|()| operand)
    }

    /// An operand that is no value, after the values.
    fn last<T: std::str::FromStr>(&mut self) -> Option<T> {
        self.text.expect(", ")?;
        self.text.parse()
    }

    #[inline]
    fn entry(&mut self, number: u32) -> &mut PackedOption<Value> {
        let index = number as usize;
        if index >= self.values.len() {
            self.values.resize((index + 1).next_multiple_of(256), None.into());
        }
        &mut self.values[index]
    }

    #[inline]
    fn define(&mut self, number: u32, value: Value) -> Option<()> {
        if let Some(placeholder) = std::mem::replace(self.entry(number), value.into()).expand() {
            self.function.dfg.value_type(placeholder).is_invalid().then_some(())?;
            self.function.dfg.make_value_alias_for_serialization(value, placeholder);
            self.placeholders -= 1;
        }
        Some(())
    }

    #[inline]
    fn value(&mut self) -> Option<Value> {
        let number = self.text.numbered("v")?;
        Some(self.entry(number).expand().unwrap_or_else(|| self.placeholder(number)))
    }

    #[cold]
    fn placeholder(&mut self, number: u32) -> Value {
        let placeholder = Value::new(self.function.dfg.num_values());
        self.function.dfg.make_invalid_value_for_parser();
        *self.entry(number) = placeholder.into();
        self.placeholders += 1;
        placeholder
    }

    #[inline]
    fn values<const N: usize>(&mut self) -> Option<[Value; N]> {
        let mut values = [self.value()?; N];
        for value in &mut values[1..] {
            self.text.expect(", ")?;
            *value = self.value()?;
        }
        Some(values)
    }

    fn arguments(&mut self, callee: Option<Value>) -> Option<ValueList> {
        let mut list = ValueList::from_iter(callee, &mut self.function.dfg.value_lists);
        while self.text.is_at_numbered("v") {
            let value = self.value()?;
            list.push(value, &mut self.function.dfg.value_lists);
            self.text.accept(", ");
        }
        Some(list)
    }

    fn call_arguments(&mut self, callee: Option<Value>) -> Option<ValueList> {
        self.text.expect("(")?;
        let list = self.arguments(callee)?;
        self.text.expect(")").map(|()| list)
    }

    fn indirect_call_arguments(&mut self) -> Option<ValueList> {
        let callee = self.value()?;
        self.call_arguments(Some(callee))
    }

    fn callee(&mut self) -> Option<FuncRef> {
        self.text.entity("fn", self.function.dfg.ext_funcs.len())
    }

    fn slot(&mut self) -> Option<StackSlot> {
        self.text.entity("ss", self.function.sized_stack_slots.len())
    }

    fn flags(&mut self) -> Option<MemFlags> {
        self.text.flags(&mut self.function.dfg)
    }

    /// Cranelift prints no flags for atomic updates. With the default ones, an access may touch anything and may trap.
    fn unprinted_flags(&mut self) -> Option<MemFlags> {
        self.function.dfg.mem_flags.insert(MemFlagsData::new()).ok()
    }

    fn block(&mut self) -> Option<Block> {
        let index = self.text.numbered("block")? as usize;
        while self.function.dfg.num_blocks() <= index {
            self.function.dfg.make_block();
        }
        Some(Block::new(index))
    }

    fn block_call(&mut self) -> Option<BlockCall> {
        let block = self.block()?;
        let mut call = BlockCall::new(block, [], &mut self.function.dfg.value_lists);
        if self.text.accept("(") {
            self.list(")", |this| {
                let argument = if this.text.accept("ret") {
                    BlockArg::TryCallRet(this.text.number(10)?)
                } else if this.text.accept("exn") {
                    BlockArg::TryCallExn(this.text.number(10)?)
                } else {
                    BlockArg::Value(this.value()?)
                };
                call.append_argument(argument, &mut this.function.dfg.value_lists);
                Some(())
            })?;
        }
        Some(call)
    }

    fn next_block_call(&mut self) -> Option<BlockCall> {
        self.text.expect(", ")?;
        self.block_call()
    }

    fn exception_table(&mut self) -> Option<ExceptionTable> {
        self.text.expect(", ")?;
        let signature = self.text.signature_name(&self.function.dfg)?;
        let (normal, mut items) = (self.next_block_call()?, Vec::new());
        if !self.text.accept(", []") {
            self.text.expect(", [ ")?;
            self.list(" ]", |this| this.exception_item().map(|item| items.push(item)))?;
        }
        Some(self.function.dfg.exception_tables.push(ExceptionTableData::new(signature, normal, items)))
    }

    fn exception_item(&mut self) -> Option<ExceptionTableItem> {
        Some(if self.text.accept("context ") {
            ExceptionTableItem::Context(self.value()?)
        } else if self.text.accept("default: ") {
            ExceptionTableItem::Default(self.block_call()?)
        } else {
            let tag = ExceptionTag::from_u32(self.text.numbered("tag")?);
            self.text.expect(": ")?;
            ExceptionTableItem::Tag(tag, self.block_call()?)
        })
    }

    fn stack_map_entry(&mut self, inst: Inst) -> Option<()> {
        let ty = self.text.ty()?;
        self.text.expect(" @ ")?;
        let entry = UserStackMapEntry { ty, slot: self.slot()?, offset: self.text.numbered("+")? };
        self.function.dfg.append_user_stack_map_entry(inst, entry);
        Some(())
    }
}

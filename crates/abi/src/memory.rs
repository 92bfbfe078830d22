//! Stack temporaries and copies, for arguments and results that are passed in memory.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Endianness, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Type, Value,
};
use eyot_ir::policy::Machine;

use crate::{Abi, CAbi};

/// The longest copy that is unrolled. A longer one uses a loop.
const STRAIGHT_COPY_BYTES: u32 = 64;

/// Emits the conversion code at a function's entry, calls and returns.
pub(crate) struct Writer<'a> {
    pub cursor: FuncCursor<'a>,
    pub machine: Machine,
    stack_alignment: u32,
    aligns_wide_vectors: bool,
    /// The stack slot for a call's temporaries. All calls share it, so the frame does not grow with their number.
    temporaries: Option<StackSlot>,
    temporary_bytes: u32,
}

/// The offsets and types of the fewest accesses, none wider than `word`, that cover exactly `bytes` bytes.
fn accesses(word: Type, bytes: u32) -> impl Iterator<Item = (u32, Type)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let width = word.bytes().min(1 << (bytes - offset).checked_ilog2()?);
        offset += width;
        Some((offset - width, Type::int_with_byte_size(width as u16)?))
    })
}

impl<'a> Writer<'a> {
    pub fn new(cursor: FuncCursor<'a>, abi: Abi) -> Self {
        let (machine, aligns_wide_vectors) =
            (abi.policy.machine(), abi.c.is_some_and(CAbi::aligns_wide_vectors));
        let stack_alignment = abi.c.map_or(16, CAbi::stack_alignment);
        Self { cursor, machine, stack_alignment, aligns_wide_vectors, temporaries: None, temporary_bytes: 0 }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.cursor.func.dfg.value_type(value)
    }

    /// A pointer-sized integer constant.
    pub fn number(&mut self, number: i64) -> Value {
        self.cursor.ins().iconst(self.machine.pointer, number)
    }

    pub fn displaced(&mut self, address: Value, offset: u32) -> Value {
        let offset = self.number(offset.into());
        self.cursor.ins().iadd(address, offset)
    }

    fn new_slot(&mut self, bytes: u32) -> StackSlot {
        let alignment = self.stack_alignment;
        let (kind, size) = (StackSlotKind::ExplicitSlot, bytes.next_multiple_of(alignment));
        self.cursor.func.create_sized_stack_slot(StackSlotData::new(kind, size, alignment.ilog2() as u8))
    }

    /// The address of a new stack slot, which is live for the whole function.
    pub fn local(&mut self, bytes: u32) -> Value {
        let slot = self.new_slot(bytes.max(1));
        self.cursor.ins().stack_addr(self.machine.pointer, slot, 0)
    }

    pub fn release_temporaries(&mut self) {
        self.temporary_bytes = 0;
    }

    /// The address of a temporary, which is valid until the next call's arguments are prepared.
    pub fn temporary(&mut self, bytes: u32) -> Value {
        let slot = self.temporaries.unwrap_or_else(|| self.new_slot(0));
        let offset = self.temporary_bytes;
        self.temporaries = Some(slot);
        self.temporary_bytes += bytes.max(1).next_multiple_of(self.stack_alignment);
        let size = &mut self.cursor.func.sized_stack_slots[slot].size;
        *size = self.temporary_bytes.max(*size);
        self.cursor.ins().stack_addr(self.machine.pointer, slot, offset as i32)
    }

    /// Cranelift aligns a slot to the stack alignment at most, so this over-allocates and rounds the address up.
    pub fn aligned_temporary(&mut self, bytes: u32, alignment: u32) -> Value {
        let slack = alignment.saturating_sub(self.stack_alignment);
        let start = self.temporary(bytes + slack);
        if slack == 0 {
            return start;
        }
        let (past, mask) = (self.displaced(start, slack), self.number(-i64::from(alignment)));
        self.cursor.ins().band(past, mask)
    }

    /// The address of a temporary copy of a value.
    pub fn spill(&mut self, value: Value) -> Value {
        let copy = self.temporary(self.type_of(value).bytes());
        self.store(value, copy, 0);
        copy
    }

    /// The address of a temporary copy of the struct at `address`.
    pub fn copy_of_struct(&mut self, address: Value, bytes: u32) -> Value {
        let copy = self.temporary(bytes);
        self.copy(copy, address, bytes);
        copy
    }

    fn flags(&self, ty: Type) -> MemFlagsData {
        match ty.bytes() <= self.stack_alignment || self.aligns_wide_vectors {
            true => MemFlagsData::trusted(),
            false => MemFlagsData::new().with_notrap(),
        }
    }

    /// Loads from memory that the calling convention provides.
    pub fn load(&mut self, ty: Type, address: Value, offset: u32) -> Value {
        let flags = self.flags(ty);
        self.cursor.ins().load(ty, flags, address, offset as i32)
    }

    pub fn store(&mut self, value: Value, address: Value, offset: u32) {
        let flags = self.flags(self.type_of(value));
        self.cursor.ins().store(flags, value, address, offset as i32);
    }

    /// Reads a word of a struct, which may be unaligned. If less than a word is `left`, the missing bytes are zero.
    pub fn read_word(&mut self, word: Type, address: Value, offset: u32, left: u32) -> Value {
        let mut joined = None;
        for (start, ty) in accesses(word, left.min(word.bytes())) {
            let mut part = self.cursor.ins().load(ty, MemFlagsData::new(), address, (offset + start) as i32);
            if ty != word {
                part = self.cursor.ins().uextend(word, part);
            }
            let below = match self.machine.byte_order {
                Endianness::Little => start,
                Endianness::Big => word.bytes() - start - ty.bytes(),
            };
            if below > 0 {
                let amount = self.number((8 * below).into());
                part = self.cursor.ins().ishl(part, amount);
            }
            joined = Some(joined.map_or(part, |earlier| self.cursor.ins().bor(earlier, part)));
        }
        joined.expect("a word has at least one byte")
    }

    /// Copies a struct, which may have any alignment, to aligned memory. The cursor must be at an instruction.
    pub fn copy(&mut self, to: Value, from: Value, bytes: u32) {
        let word = self.machine.pointer;
        let looped = if bytes > STRAIGHT_COPY_BYTES { bytes - bytes % word.bytes() } else { 0 };
        if looped > 0 {
            self.copy_in_loop(to, from, looped);
        }
        for (start, ty) in accesses(word, bytes - looped) {
            let part = self.read_word(ty, from, looped + start, ty.bytes());
            self.store(part, to, looped + start);
        }
    }

    fn copy_in_loop(&mut self, to: Value, from: Value, bytes: u32) {
        let word = self.machine.pointer;
        let (before, next) = (self.cursor.current_block(), self.cursor.current_inst());
        let (before, next) = before.zip(next).expect("the cursor is at an instruction");
        let func = &mut self.cursor.func;
        let (body, after) = (func.dfg.make_block(), func.dfg.make_block());
        let offset = func.dfg.append_block_param(body, word);
        func.layout.split_block(after, next);
        func.layout.insert_block_after(body, before);

        self.cursor.goto_bottom(before);
        let (zero, end) = (self.number(0), self.number(bytes.into()));
        self.cursor.ins().jump(body, &[zero.into()]);

        self.cursor.goto_bottom(body);
        let [source, destination] = [from, to].map(|start| self.cursor.ins().iadd(start, offset));
        let part = self.read_word(word, source, 0, word.bytes());
        self.store(part, destination, 0);
        let further = self.displaced(offset, word.bytes());
        let goes_on = self.cursor.ins().icmp(IntCC::NotEqual, further, end);
        self.cursor.ins().brif(goes_on, body, &[further.into()], after, &[]);
        self.cursor.goto_inst(next);
    }
}

//! Turns instructions on physical registers into bytes, a listing, and tables of relocations, traps and unwind steps.

use std::borrow::Cow;
use std::ops::Range;

use cranelift_codegen::ir::{SourceLoc, TrapCode, Type};
use eyot_ir::{Error, Result};
use smallvec::SmallVec;

use crate::buffer::{Buffer, Position};
use crate::code::{Code, Relocation, RelocationKind, Trap, Unwind, UnwindStep};
use crate::listing::Lister;
use crate::modes::Modes;
use crate::operand::{Address, Label, Operand, Symbol, SymbolUse};
use crate::table::{Instruction, Kind, Role, Row};
use crate::vcode::Pool;

/// A target's description of an encoding, which is the last column of its table.
pub trait Encode: Sized + 'static {
    /// The encoder's state from one instruction of a function to the next.
    type State: Default;

    /// The DWARF column of the return address.
    const RETURN_ADDRESS: u16;

    /// Whether the syntax puts an instruction's result after its sources.
    const HAS_RESULT_LAST: bool = false;

    /// How many [mode registers](crate::modes) its instructions depend on.
    const MODE_REGISTERS: u8 = 0;

    /// Emits the instructions that put `mode` in a mode register, which holds `previous` if that is known.
    fn set_mode(_: &mut Assembler<Self>, register: u8, _mode: u8, _previous: Option<u8>) {
        unreachable!("the machine has no mode register {register}")
    }

    /// Whether the row is a pseudo-instruction. `encode` expands it to other rows, and only those appear in the
    /// listing.
    fn is_sequence(&self) -> bool;

    /// A set of the things that the frame must set up for this row, such as reserved predicates. The target gives the
    /// bits their meaning.
    fn prerequisites(&self, _: Type) -> u8 {
        0
    }

    /// The operands are in the order of the row's slots.
    fn encode(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, operands: &[Operand]);

    fn print(names: &mut Lister, pool: &Pool, kind: &Kind, ty: Type, operand: Operand) -> String;

    /// Fills in the placeholders of a row's syntax that depend on the type.
    fn spell(text: &'static str, _: Type) -> Cow<'static, str> {
        text.into()
    }

    /// Legalizes an address for the row. It may emit instructions that compute the address in a scratch register.
    fn reach(_: &mut Assembler<Self>, _: &Row<Self>, _: Type, address: Address) -> Address {
        address
    }

    /// Emits any waits or copies that must precede the row, and may replace its operands.
    fn prepare(_: &mut Assembler<Self>, _: &Row<Self>, _: Type, _: &mut [Operand]) {}

    /// Emits any waits that must precede a label, and takes account of the branches to it.
    fn arrive(_: &mut Assembler<Self>, _: Label) {}

    /// The state in which to emit the function again, if a loop has shown that the code can be better.
    fn second_pass(_: &mut Self::State) -> Option<Self::State> {
        None
    }

    /// Fills `bytes` with instructions that do nothing.
    fn nops(bytes: &mut [u8]);
}

/// A four-byte instruction that is being moved to a later position, such as a delay slot.
pub struct Withdrawn {
    word: [u8; 4],
    start: Position,
    trap: Option<TrapCode>,
    location: SourceLoc,
    text: String,
}

type Deferred<E> = Box<dyn FnOnce(&mut Assembler<E>)>;

pub struct Assembler<'a, E: Encode> {
    pub buffer: &'a mut Buffer,
    pub pool: &'a mut Pool,
    lister: Option<Lister<'a>>,
    relocations: Vec<(Position, Symbol, i64)>,
    own_addresses: Vec<(Position, RelocationKind, Label)>,
    traps: Vec<(Position, TrapCode)>,
    /// Where each run of instructions with one source location starts.
    locations: Vec<(Position, SourceLoc)>,
    unwind: Vec<(Position, UnwindStep)>,
    error: Option<Error>,
    deferred: Vec<(SourceLoc, Deferred<E>)>,
    pub(crate) modes: Modes,
    /// Where the first instruction ends, of those since this was last taken.
    pub(crate) first_end: Option<Position>,
    /// From where each withdrawn instruction was to the end of where it is.
    pub(crate) reordered: Vec<Range<Position>>,
    pub state: E::State,
    /// Whether the next row must preserve the flags, unless its table says that it writes them.
    pub flags_are_live: bool,
}

impl<'a, E: Encode> Assembler<'a, E> {
    /// To get a listing, pass a lister.
    pub fn new(buffer: &'a mut Buffer, pool: &'a mut Pool, lister: Option<Lister<'a>>) -> Self {
        buffer.clear();
        let (relocations, own_addresses, traps, locations, unwind, error, state) = Default::default();
        Self {
            buffer,
            pool,
            lister,
            relocations,
            own_addresses,
            traps,
            locations,
            unwind,
            error,
            deferred: Vec::new(),
            modes: Modes::default(),
            first_end: None,
            reordered: Vec::new(),
            state,
            flags_are_live: false,
        }
    }

    /// Emits the first row that takes these operands. The result comes first on every machine, and the other operands
    /// are in the order of the syntax.
    pub fn emit(&mut self, instruction: &Instruction<E>, ty: Type, operands: &[Operand]) {
        let mut operands = SmallVec::<[Operand; 8]>::from_slice(operands);
        if E::HAS_RESULT_LAST && matches!(instruction.rows[0].slots, [_, .., last] if last.role == Role::Out)
        {
            operands.rotate_left(1);
        }
        let takes = |row: &&Row<E>| {
            row.slots.len() == operands.len()
                && row.slots.iter().zip(&operands).all(|(slot, operand)| slot.kind.takes(operand))
        };
        match instruction.rows_for(ty).find(takes) {
            Some(row) => self.emit_in_place(row, ty, &mut operands),
            None => self.fail(instruction.no_row(ty, &operands)),
        }
    }

    pub fn emit_row(&mut self, row: &Row<E>, ty: Type, operands: &[Operand]) {
        self.emit_in_place(row, ty, &mut SmallVec::<[Operand; 8]>::from_slice(operands));
    }

    /// As [`emit_row`](Self::emit_row), but it may change the operands.
    pub(crate) fn emit_in_place(&mut self, row: &Row<E>, ty: Type, operands: &mut [Operand]) {
        if !row.encoding.is_sequence() {
            for operand in &mut *operands {
                if let Operand::Memory(address) = operand {
                    *address = E::reach(self, row, ty, *address);
                }
            }
            E::prepare(self, row, ty, operands);
            for operand in &*operands {
                if let Operand::Trap(code) | Operand::Memory(Address { trap: Some(code), .. }) = *operand {
                    self.traps.push((self.buffer.position(), code));
                }
            }
            if let Some(lister) = &mut self.lister {
                let mut text = String::new();
                for (slot, &operand) in row.slots.iter().zip(&*operands) {
                    if let Some(before) = slot.before {
                        text += &E::spell(before, ty);
                        text += &match slot.kind.show {
                            Some(show) => show(ty, operand),
                            None => E::print(lister, self.pool, slot.kind, ty, operand),
                        };
                    }
                }
                text += &E::spell(row.end, ty);
                lister.instruction(&text);
            }
        }
        let start = self.buffer.position();
        E::encode(self, row, ty, operands);
        // A sequence may be empty.
        self.first_end = self.first_end.or(Some(self.buffer.position()).filter(|&end| end != start));
    }

    pub fn bind(&mut self, label: Label) {
        E::arrive(self, label);
        self.buffer.bind(label);
        self.list(|lister| lister.bind(label));
    }

    /// Binds a new label at the next instruction.
    pub fn mark(&mut self) -> Label {
        let label = self.pool.label();
        self.bind(label);
        label
    }

    /// Emits a rare path out of line, after the function's blocks and with the present source location.
    pub fn defer(&mut self, emit: impl FnOnce(&mut Assembler<E>) + 'static) {
        self.deferred.push((self.location(), Box::new(emit)));
    }

    pub(crate) fn emit_deferred(&mut self) {
        for (location, emit) in std::mem::take(&mut self.deferred) {
            self.locate(location);
            emit(self);
        }
    }

    /// Adds a relocation for the next bytes. `addend` is added to the symbol's own offset.
    pub fn relocate(&mut self, symbol: Symbol, addend: i64) {
        self.relocations.push((self.buffer.position(), symbol, addend));
        self.buffer.pin(4);
    }

    /// Adds a relocation for the next bytes that refers to a label of this function.
    pub fn relocate_label(&mut self, kind: RelocationKind, label: Label) {
        self.own_addresses.push((self.buffer.position(), kind, label));
        self.buffer.pin(4);
    }

    /// The same symbol with another relocation.
    pub fn rekind(&mut self, symbol: Symbol, kind: impl Into<RelocationKind>) -> Symbol {
        self.pool.symbol(SymbolUse { kind: kind.into(), ..self.pool[symbol].clone() })
    }

    /// Removes the last instruction, which must be [loose](Buffer::loose), so that `put_back` can emit it later.
    pub fn withdraw(&mut self) -> Withdrawn {
        let (word, present) = (self.buffer.take_word(), self.location());
        let start = self.buffer.position();
        let trap = self.traps.pop_if(|trap| trap.0 == start).map(|trap| trap.1);
        self.locations.truncate(self.locations.partition_point(|run| run.0 <= start));
        let location = self.location();
        self.locate(present);
        Withdrawn {
            word,
            start,
            trap,
            location,
            text: self.lister.as_mut().map(Lister::withdraw).unwrap_or_default(),
        }
    }

    pub fn put_back(&mut self, Withdrawn { word, start, trap, location, text }: Withdrawn) {
        let present = self.location();
        self.locate(location);
        self.traps.extend(trap.map(|code| (self.buffer.position(), code)));
        self.buffer.put(&word);
        self.reordered.push(start..self.buffer.position());
        self.list(|lister| lister.instruction(&text));
        self.locate(present);
    }

    /// Records an unwind step that applies from the next instruction on.
    pub fn unwind(&mut self, step: UnwindStep) {
        self.unwind.push((self.buffer.position(), step));
        self.buffer.pin(0);
    }

    /// Adds bytes that are not an instruction of the table.
    pub fn data(&mut self, bytes: &[u8]) {
        self.buffer.put(bytes);
        self.list(|lister| {
            for line in bytes.chunks(16) {
                let line: Vec<_> = line.iter().map(|byte| format!("{byte:#04x}")).collect();
                lister.directive(&format!(".byte {}", line.join(", ")));
            }
        });
    }

    /// Adds `bytes` bytes of data with a relocation. `directive` gives their line in the listing, from the symbol's
    /// name.
    pub fn relocated(&mut self, symbol: Symbol, bytes: usize, directive: impl FnOnce(&str) -> String) {
        self.relocate(symbol, 0);
        self.buffer.put(&[0; 8][..bytes]);
        if let Some(lister) = &mut self.lister {
            lister.directive(&directive(&lister.symbol_with_offset(&self.pool[symbol])));
        }
    }

    pub(crate) fn align(&mut self, alignment: u32) {
        self.buffer.align(alignment);
        self.list(|lister| lister.align(alignment));
    }

    pub(crate) fn align_only_to_fit(&mut self, start: Position) {
        if let Some((alignment, most_bytes)) = self.buffer.align_only_to_fit(start) {
            self.list(|lister| lister.realign(alignment, most_bytes));
        }
    }

    pub fn list(&mut self, write: impl FnOnce(&mut Lister)) {
        if let Some(lister) = &mut self.lister {
            write(lister);
        }
    }

    fn location(&self) -> SourceLoc {
        self.locations.last().map_or(SourceLoc::default(), |last| last.1)
    }

    pub(crate) fn locate(&mut self, location: SourceLoc) {
        if self.location() != location {
            self.locations.push((self.buffer.position(), location));
        }
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    /// The finished code. The caller adds the call sites.
    pub fn finish(mut self) -> Result<Code> {
        self.locate(SourceLoc::default());
        if let Some(error) = self.error {
            return Err(error);
        }
        let bytes = self.buffer.finish(E::nops)?;
        let offset = |position| self.buffer.offset(position);
        let relocation = |&(position, symbol, addend): &(Position, Symbol, i64)| {
            let symbol = &self.pool[symbol];
            let addend = symbol.offset.wrapping_add(addend);
            Relocation { offset: offset(position), kind: symbol.kind, target: symbol.name.clone(), addend }
        };
        let runs = self.locations.windows(2).map(|run| (offset(run[0].0)..offset(run[1].0), run[0].1));
        let steps = self.unwind.iter().map(|&(position, step)| (offset(position), step)).collect();
        Ok(Code {
            bytes,
            alignment: self.buffer.alignment(),
            relocations: self.relocations.iter().map(relocation).collect(),
            own_addresses: (self.own_addresses.iter())
                .map(|&(at, kind, label)| (offset(at), kind, self.buffer.label_offset(label)))
                .collect(),
            traps: self.traps.iter().map(|&(at, code)| Trap { offset: offset(at), code }).collect(),
            source_locations: runs
                .filter(|(run, location)| !run.is_empty() && !location.is_default())
                .collect(),
            unwind: Some(Unwind { return_address: E::RETURN_ADDRESS, steps }),
            listing: self.lister.map(Lister::finish),
            ..Code::default()
        })
    }
}

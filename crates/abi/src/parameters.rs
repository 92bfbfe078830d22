//! Lays out parameters so that the backend, which gives each one the next free register or stack slot, matches C.
//!
//! Padding parameters take up the registers and slots that C skips. Where C back-fills a register that it skipped, the
//! later argument takes the padding's position.

use std::collections::VecDeque;

use cranelift_codegen::ir::ArgumentPurpose::{StructArgument, StructReturn};
use cranelift_codegen::ir::types::{I8X16, I64};
use cranelift_codegen::ir::{AbiParam, Type};
use cranelift_codegen::isa::CallConv;
use smallvec::{SmallVec, smallvec};

use crate::plan::{Carried, Convention, Form, lanes};
use crate::{CAbi, Pairs};

/// The size of the prefix that [`Parameters::in_words`] passes as integers. The backend copies the rest to the stack.
const STRUCT_HEAD_BYTES: u32 = 64;
/// The number of float argument registers, in every ABI whose stack offsets matter here.
const FLOAT_REGISTERS: u32 = 8;

/// How one declared parameter is passed, and its positions in the new signature.
pub struct Passed(pub(crate) Form, pub(crate) SmallVec<[usize; 2]>);

/// A parameter list under construction, which tracks the registers and stack space that the backend will assign.
pub struct Parameters<'a> {
    convention: Convention<'a>,
    lanes: u32,
    list: Vec<AbiParam>,
    free: u32,
    /// The positions of padding in general registers that a later argument may back-fill.
    holes: VecDeque<usize>,
    /// The positions of the padding that reserves registers for later vector arguments, in C's order.
    vector_holes: VecDeque<usize>,
    pub(crate) reorders_vectors: bool,
    floats: u32,
    stack_bytes: u32,
}

impl<'a> Parameters<'a> {
    pub(crate) fn new(convention: Convention<'a>, declared: &[AbiParam]) -> Self {
        let (list, holes, vector_holes) = Default::default();
        Self {
            convention,
            lanes: lanes(declared),
            list,
            free: convention.abi.c.map_or(0, CAbi::argument_registers),
            holes,
            vector_holes,
            reorders_vectors: false,
            floats: 0,
            stack_bytes: 0,
        }
    }

    /// Reserves the vector registers, if C assigns them to these parameters in another order than the backend.
    pub(crate) fn reorder_vectors(&mut self, declared: &[AbiParam]) {
        let fits = |param: &&AbiParam| param.value_type.is_vector() && param.value_type.bytes() <= 16;
        let order = self.convention.c().map_or(&[][..], CAbi::vector_register_order);
        let order = order.iter().take(declared.iter().filter(fits).count());
        let Some(&last @ 1..) = order.clone().max() else { return };
        let start = self.list.len();
        self.list.resize(start + last + 1, AbiParam::new(I8X16));
        self.vector_holes.extend(order.map(|register| start + register));
        self.reorders_vectors = true;
    }

    pub(crate) fn finish(self) -> Vec<AbiParam> {
        self.list
    }

    /// Adds an `sret`.
    pub(crate) fn result_address(&mut self, param: AbiParam) -> usize {
        if !self.convention.abi.c.is_some_and(CAbi::has_sret_register) {
            return self.integer(param);
        }
        self.list.push(param);
        self.list.len() - 1
    }

    /// Accounts for the register of an `sret` that the backend adds implicitly.
    pub(crate) fn count_hidden_address(&mut self) {
        self.free -= 1;
    }

    pub(crate) fn add(&mut self, declared: AbiParam) -> Carried {
        let Passed(form, carriers) = match (declared.purpose, self.convention.abi.c, self.convention.c()) {
            // A tail call leaves no frame to hold a copy.
            (StructArgument(bytes), Some(_), _) if self.call_conv() == CallConv::Tail => {
                self.on_stack(declared, bytes)
            }
            (StructArgument(bytes), Some(c), _) => c.pass_struct(self, declared, bytes),
            (StructReturn, ..) => Passed(Form::Whole, smallvec![self.result_address(declared)]),
            (_, _, Some(c)) if declared.value_type.is_vector() => self.vector(c, declared),
            (_, _, Some(c)) => self.value(c, declared),
            _ => self.as_accepted(declared),
        };
        Carried { declared, form, carriers }
    }

    fn vector(&mut self, c: &dyn CAbi, declared: AbiParam) -> Passed {
        let ty = declared.value_type;
        if let Some(hole) = (ty.bytes() <= 16).then(|| self.vector_holes.pop_front()).flatten() {
            self.list[hole] = declared;
            return Passed(Form::Whole, smallvec![hole]);
        }
        match c.vector_carrier(self.convention.abi.policy, ty, false) {
            // C puts a short vector at the start of an 8-byte stack slot, but the backend would give it 16 bytes.
            _ if ty.bytes() < 16 && self.reorders_vectors => self.stack_words(1, 8),
            Some(carrier) if carrier == ty => self.value(c, declared),
            Some(carrier) => Passed(Form::Cast, self.value(c, AbiParam::new(carrier)).1),
            None => c.pass_wide_vector(self, declared),
        }
    }

    fn value(&mut self, c: &dyn CAbi, declared: AbiParam) -> Passed {
        c.pass_value(self, declared).unwrap_or_else(|| match c.general_registers(declared.value_type) {
            0 => self.as_accepted(declared),
            _ => Passed(Form::Whole, smallvec![self.integer(declared)]),
        })
    }

    /// Adds an argument for the first general register that C has not used.
    pub(crate) fn integer(&mut self, param: AbiParam) -> usize {
        let param = self.convention.c().map_or(param, |c| c.extended(param));
        match self.holes.pop_front() {
            Some(hole) => {
                self.list[hole] = param;
                hole
            }
            None => self.append(param),
        }
    }

    /// Adds an argument at the end, and tracks where the backend will put it.
    fn append(&mut self, param: AbiParam) -> usize {
        self.list.push(param);
        let position = self.list.len() - 1;
        let Some(c) = self.convention.abi.c else { return position };
        let ty = param.value_type;
        let wanted = c.general_registers(ty);
        let slot = |end: u32, bytes: u32| end.next_multiple_of(bytes) + bytes;
        match (param.purpose, c.pairs(self.call_conv())) {
            (StructArgument(bytes), _) => self.stack_bytes += bytes.next_multiple_of(8),
            _ if wanted == 0 => {
                self.floats += c.float_units(ty);
                if self.floats > FLOAT_REGISTERS {
                    self.stack_bytes = slot(self.stack_bytes, ty.bytes().max(8));
                }
            }
            (_, Pairs::Whole) if wanted > self.free => self.stack_bytes = slot(self.stack_bytes, 8 * wanted),
            (_, pairs) => {
                if pairs == Pairs::EvenAligned && wanted > 1 {
                    self.free &= !1;
                }
                self.stack_bytes += 8 * wanted.saturating_sub(self.free);
                self.free = self.free.saturating_sub(wanted);
            }
        }
        position
    }

    pub(crate) fn pointer(&self) -> Type {
        self.convention.abi.policy.machine().pointer
    }
}

/// Queries for a [`CAbi`].
impl Parameters<'_> {
    pub fn call_conv(&self) -> CallConv {
        self.convention.call_conv
    }

    /// Whether one of Cranelift's backends compiles the function.
    pub fn is_stock(&self) -> bool {
        self.convention.abi.stock.is_some()
    }

    /// How many general registers are left, not counting the [holes](Self::holes).
    pub fn free_registers(&self) -> u32 {
        self.free
    }

    /// How many skipped general registers a later argument may back-fill.
    pub fn holes(&self) -> usize {
        self.holes.len()
    }

    /// The sum of [`CAbi::float_units`] over the arguments so far.
    pub fn floats(&self) -> u32 {
        self.floats
    }

    /// Whether the backend can pass a parameter of this type unchanged.
    pub fn is_accepted(&self, declared: AbiParam) -> bool {
        self.convention.accepted(declared, self.lanes).0 == Form::Whole
    }
}

/// The ways in which a [`CAbi`] can pass a parameter, and the padding that it can add first.
impl Parameters<'_> {
    /// Unchanged, in the backend's next register or stack slot.
    pub fn whole(&mut self, declared: AbiParam) -> Passed {
        Passed(Form::Whole, smallvec![self.append(declared)])
    }

    /// As [`whole`](Self::whole), or as integers if the backend cannot pass the type.
    pub fn as_accepted(&mut self, declared: AbiParam) -> Passed {
        let (form, carrier, count) = self.convention.accepted(declared, self.lanes);
        Passed(form, (0..count).map(|_| self.append(carrier)).collect())
    }

    /// A float as an integer of the same width.
    pub fn as_integer(&mut self, ty: Type) -> Passed {
        Passed(Form::Cast, smallvec![self.integer(AbiParam::new(ty.as_int()))])
    }

    /// Each 128-bit lane as two `i64`, which may back-fill.
    pub fn in_halves(&mut self, ty: Type) -> Passed {
        Passed(Form::Halves, (0..ty.bits() / 64).map(|_| self.integer(AbiParam::new(I64))).collect())
    }

    /// As the address of a copy.
    pub fn by_address(&mut self) -> Passed {
        Passed(Form::Copy, smallvec![self.integer(AbiParam::new(self.pointer()))])
    }

    /// Its bytes in memory, as `count` integers of type `word`.
    pub fn words(&mut self, word: Type, count: u32) -> Passed {
        Passed(Form::Words, (0..count).map(|_| self.append(AbiParam::new(word))).collect())
    }

    /// As [`words`](Self::words) of 64 bits, on the stack even if registers are left.
    pub fn stack_words(&mut self, count: u32, alignment: u32) -> Passed {
        self.leave_holes();
        self.align_stack(alignment);
        self.words(I64, count)
    }

    /// A struct that is copied into the stack arguments.
    pub fn on_stack(&mut self, declared: AbiParam, bytes: u32) -> Passed {
        if !self.convention.abi.c.is_some_and(|c| c.pads_stack_struct(self.is_stock(), bytes)) {
            return self.whole(declared);
        }
        let padded = AbiParam::special(declared.value_type, StructArgument(bytes.next_multiple_of(8)));
        Passed(Form::Copy, smallvec![self.append(padded)])
    }

    /// A struct of 1, 2, 4 or 8 bytes as an integer, and any other by address.
    pub fn as_scalar_or_by_address(&mut self, bytes: u32) -> Passed {
        if !matches!(bytes, 1 | 2 | 4 | 8) {
            return self.by_address();
        }
        let word = Type::int_with_byte_size(bytes as u16).expect("a power of two");
        Passed(Form::Words, smallvec![self.integer(AbiParam::new(word).uext())])
    }

    /// A struct of up to 16 bytes as 64-bit words, and a larger one by address.
    pub fn in_two_words_or_by_address(&mut self, bytes: u32) -> Passed {
        if bytes > 16 { self.by_address() } else { self.words(I64, bytes.div_ceil(8)) }
    }

    /// A struct of any size by value, in the general registers and then on the stack.
    pub fn in_words(&mut self, bytes: u32) -> Passed {
        let (pointer, head) = (self.pointer(), bytes.min(STRUCT_HEAD_BYTES));
        let mut passed = self.words(pointer, head.div_ceil(pointer.bytes()));
        if bytes > head {
            passed.1.push(self.append(AbiParam::special(pointer, StructArgument(bytes - head))));
        }
        passed
    }

    /// Fills the remaining general registers with padding.
    pub fn skip_registers(&mut self) {
        self.words(self.pointer(), self.free);
    }

    /// As [`skip_registers`](Self::skip_registers), but later arguments may back-fill them.
    pub fn leave_holes(&mut self) {
        let start = self.list.len();
        self.skip_registers();
        self.holes.extend(start..self.list.len());
    }

    /// Pads the stack arguments to this alignment. No general register may be free.
    pub fn align_stack(&mut self, alignment: u32) {
        self.words(I64, (self.stack_bytes.next_multiple_of(alignment) - self.stack_bytes) / 8);
    }
}

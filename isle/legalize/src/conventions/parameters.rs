//! Lays parameters out so that a backend, which gives each the next free register or stack slot, agrees with C.
//!
//! Padding takes up the registers and slots that C skips. Where C comes back to a register that it skipped, the later
//! argument takes the padding's position.

use std::collections::VecDeque;

use cranelift_codegen::ir::ArgumentPurpose::{StructArgument, StructReturn};
use cranelift_codegen::ir::types::{F16, F128, I8X16, I32, I64, I128};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::platform::Platform::{self, *};
use smallvec::{SmallVec, smallvec};

use super::plan::{Carried, Convention, Form, lanes};

/// On ARMv7 and POWER, a struct of up to so many bytes is all words. The backend copies the end of a larger one.
const SMALL_STRUCT_BYTES: u32 = 64;
/// How many floats x86-64 and RISC-V pass in registers.
const FLOAT_REGISTERS: u32 = 8;
/// The order in which C takes s390x's vector registers, counted from V24. Cranelift takes them in a row.
const S390X_VECTOR_ORDER: [usize; 8] = [0, 2, 4, 6, 1, 3, 5, 7];
/// S0 to S15.
const VFP_BYTES: u32 = 64;

type Passed = (Form, SmallVec<[usize; 2]>);

pub(super) struct Parameters<'a> {
    convention: Convention<'a>,
    lanes: u32,
    list: Vec<AbiParam>,
    /// The general registers that the list has not taken.
    free: u32,
    /// The positions of padding that is in a register which a later argument may use.
    holes: VecDeque<usize>,
    /// On s390x, the positions of the padding that holds the registers for the vectors to come, in C's order.
    vector_holes: VecDeque<usize>,
    pub reorders_vectors: bool,
    /// What has asked for a float register: a count, or on ARMv7 bytes.
    floats: u32,
    /// The size of the stack arguments so far, on x86-64 and RISC-V.
    stack_bytes: u32,
}

impl<'a> Parameters<'a> {
    pub fn new(convention: Convention<'a>, declared: &[AbiParam]) -> Self {
        let free = match convention.abi.platform {
            Some(Armv7) => 4,
            Some(S390x) => 5,
            Some(X64 | Sparc) => 6,
            _ => 8,
        };
        let (list, holes, vector_holes) = Default::default();
        let lanes = lanes(declared);
        Self {
            convention,
            lanes,
            list,
            free,
            holes,
            vector_holes,
            reorders_vectors: false,
            floats: 0,
            stack_bytes: 0,
        }
    }

    /// Reserves s390x's vector registers, if C's order for these parameters is not Cranelift's.
    pub fn reorder_vectors(&mut self, declared: &[AbiParam]) {
        let fits = |param: &&AbiParam| param.value_type.is_vector() && param.value_type.bytes() <= 16;
        let order = S390X_VECTOR_ORDER.iter().take(declared.iter().filter(fits).count());
        let last = order.clone().max().filter(|&&last| last > 0 && self.convention.c() == Some(S390x));
        let Some(&last) = last else { return };
        let start = self.list.len();
        self.list.resize(start + last + 1, AbiParam::new(I8X16));
        self.vector_holes.extend(order.map(|register| start + register));
        self.reorders_vectors = true;
    }

    pub fn finish(self) -> Vec<AbiParam> {
        self.list
    }

    /// Adds an `sret`, for which AArch64 has a register of its own.
    pub fn result_address(&mut self, param: AbiParam) -> usize {
        if self.convention.abi.platform != Some(Aarch64) {
            return self.integer(param);
        }
        self.list.push(param);
        self.list.len() - 1
    }

    /// Notes that the backend adds an `sret` by itself.
    pub fn count_hidden_address(&mut self) {
        self.free -= 1;
    }

    pub fn add(&mut self, declared: AbiParam) -> Carried {
        let (form, carriers) = match (declared.purpose, self.convention.abi.platform, self.convention.c()) {
            (StructArgument(bytes), Some(platform), _) => self.structure(platform, declared, bytes),
            (StructReturn, ..) => (Form::Whole, smallvec![self.result_address(declared)]),
            (_, _, Some(platform)) if declared.value_type.is_vector() => self.vector(platform, declared),
            (_, _, Some(platform)) => self.value(platform, declared),
            _ => self.as_accepted(declared),
        };
        Carried { declared, form, carriers }
    }

    fn structure(&mut self, platform: Platform, declared: AbiParam, bytes: u32) -> Passed {
        let (call_conv, pointer) = (self.convention.call_conv, declared.value_type);
        let on_stack = |bytes| AbiParam::special(pointer, StructArgument(bytes));
        let is_windows = platform == X64 && call_conv == CallConv::WindowsFastcall;
        let words = bytes.div_ceil(pointer.bytes());
        match platform {
            _ if is_windows || (platform == S390x && call_conv != CallConv::Tail) => match bytes {
                1 | 2 | 4 | 8 => {
                    let word = Type::int_with_byte_size(bytes as u16).expect("a power of two");
                    (Form::Words, smallvec![self.integer(AbiParam::new(word).uext())])
                }
                _ => self.by_address(),
            },
            // Cranelift copies whole words, and SPARC's backend aligned ones.
            X64 if self.convention.abi.stock.is_some() && !bytes.is_multiple_of(8) => {
                (Form::Copy, smallvec![self.append(on_stack(8 * words))])
            }
            Sparc if call_conv == CallConv::Tail => (Form::Copy, smallvec![self.append(on_stack(8 * words))]),
            // A tail call leaves no frame to hold a copy. On x86-64, front ends use `sarg` to ask for the stack.
            _ if platform == X64 || call_conv == CallConv::Tail => {
                (Form::Whole, smallvec![self.append(declared)])
            }
            Armv7 | Power => {
                if platform == Armv7 {
                    self.forbid_late_split(words);
                }
                let head = bytes.min(SMALL_STRUCT_BYTES);
                let (form, mut carriers) = self.words(pointer, head.div_ceil(pointer.bytes()));
                carriers.extend((bytes > head).then(|| self.append(on_stack(bytes - head))));
                (form, carriers)
            }
            _ if words > 2 => self.by_address(),
            _ => {
                if platform == Aarch64 && words > self.free {
                    self.skip_registers();
                }
                self.words(I64, words)
            }
        }
    }

    fn vector(&mut self, platform: Platform, declared: AbiParam) -> Passed {
        let ty = declared.value_type;
        if let Some(hole) = (ty.bytes() <= 16).then(|| self.vector_holes.pop_front()).flatten() {
            self.list[hole] = declared;
            return (Form::Whole, smallvec![hole]);
        }
        match (self.convention.vector_carrier(platform, ty, false), platform) {
            // In its stack slot it comes first, and the backend would give it a slot of twice the size.
            (_, S390x) if ty.bytes() < 16 && self.reorders_vectors => self.stack_words(1, 8),
            (Some(carrier), _) if carrier == ty => self.value(platform, declared),
            (Some(carrier), _) => (Form::Cast, self.value(platform, AbiParam::new(carrier)).1),
            // The native backend does this itself, and aligns the stack for it.
            (None, X64) if self.convention.abi.stock.is_none() => {
                (Form::Whole, smallvec![self.append(declared)])
            }
            (None, X64) => self.stack_words(ty.bytes() / 8, ty.bytes().min(64)),
            (None, Armv7) => {
                self.forbid_late_split(ty.bytes() / 4);
                self.words(I64, ty.bytes() / 8)
            }
            (None, _) => self.by_address(),
        }
    }

    /// A scalar, or a vector that goes in a vector register.
    fn value(&mut self, platform: Platform, declared: AbiParam) -> Passed {
        let ty = declared.value_type;
        let whole = |position| (Form::Whole, smallvec![position]);
        match (platform, ty) {
            (X64, I128) => self.x64_pair(declared),
            (Aarch64, I128) => {
                if self.free == 1 {
                    self.skip_registers();
                }
                whole(self.append(declared))
            }
            // Apple packs stack arguments at their own sizes.
            (Aarch64, _) if self.convention.call_conv == CallConv::AppleAarch64 && self.free == 0 => {
                self.as_accepted(AbiParam { extension: ArgumentExtension::None, ..declared })
            }
            (Riscv64, I128 | F128) => {
                if self.free == 0 {
                    self.align_stack(16);
                }
                whole(self.append(declared))
            }
            // Once the float registers are taken, a float goes as an integer. Cranelift cannot store every f16.
            (Riscv64, _)
                if ty.is_float() && self.floats >= FLOAT_REGISTERS && (self.free > 0 || ty == F16) =>
            {
                (Form::Cast, smallvec![self.integer(AbiParam::new(ty.as_int()))])
            }
            _ if self.general_registers(ty) > 0 => whole(self.integer(declared)),
            _ => self.as_accepted(declared),
        }
    }

    /// An `i128` takes two registers, or goes to the stack whole and leaves the last register to a later argument.
    fn x64_pair(&mut self, declared: AbiParam) -> Passed {
        if self.holes.len() >= 2 {
            return (Form::Halves, (0..2).map(|_| self.integer(AbiParam::new(I64))).collect());
        }
        if self.free < 2 {
            self.leave_holes();
            if self.convention.accepted(declared, self.lanes).0 != Form::Whole {
                self.align_stack(16);
            }
        }
        self.as_accepted(declared)
    }

    /// ARMv7 splits a value between registers and stack only while nothing else is on the stack.
    fn forbid_late_split(&mut self, words: u32) {
        if words > self.free && self.floats > VFP_BYTES {
            self.skip_registers();
        }
    }

    fn as_accepted(&mut self, declared: AbiParam) -> Passed {
        let (form, carrier, count) = self.convention.accepted(declared, self.lanes);
        (form, (0..count).map(|_| self.append(carrier)).collect())
    }

    fn by_address(&mut self) -> Passed {
        let pointer = self.convention.abi.policy.machine().pointer;
        (Form::Copy, smallvec![self.integer(AbiParam::new(pointer))])
    }

    fn words(&mut self, word: Type, count: u32) -> Passed {
        (Form::Words, (0..count).map(|_| self.append(AbiParam::new(word))).collect())
    }

    /// Words that go to the stack although there may be registers left.
    fn stack_words(&mut self, count: u32, alignment: u32) -> Passed {
        self.leave_holes();
        self.align_stack(alignment);
        self.words(I64, count)
    }

    /// Adds an argument for the first general register that C has not used.
    pub fn integer(&mut self, param: AbiParam) -> usize {
        let param = self.convention.extended(param);
        match self.holes.pop_front() {
            Some(hole) => {
                self.list[hole] = param;
                hole
            }
            None => self.append(param),
        }
    }

    fn leave_holes(&mut self) {
        let start = self.list.len();
        self.skip_registers();
        self.holes.extend(start..self.list.len());
    }

    fn skip_registers(&mut self) {
        self.words(self.convention.abi.policy.machine().pointer, self.free);
    }

    /// The registers must all be taken.
    fn align_stack(&mut self, alignment: u32) {
        self.words(I64, (self.stack_bytes.next_multiple_of(alignment) - self.stack_bytes) / 8);
    }

    /// How many general registers the backend wants for a type.
    fn general_registers(&self, ty: Type) -> u32 {
        match (self.convention.abi.platform, ty) {
            (Some(S390x), I128 | F128) => 1,
            (Some(Riscv64), F128) => 2,
            _ if !ty.is_int() => 0,
            (Some(Armv7), _) => ty.bytes().div_ceil(I32.bytes()),
            _ => ty.bytes().div_ceil(I64.bytes()),
        }
    }

    /// Adds an argument at the end, and follows the backend in giving it a place.
    fn append(&mut self, param: AbiParam) -> usize {
        let (platform, ty) = (self.convention.abi.platform, param.value_type);
        let wanted = self.general_registers(ty);
        let slot = |end: u32, bytes: u32| end.next_multiple_of(bytes) + bytes;
        match (param.purpose, platform) {
            (StructArgument(bytes), _) => self.stack_bytes += bytes.next_multiple_of(8),
            (_, Some(Armv7)) if wanted == 0 => self.floats += ty.bytes().max(4),
            _ if wanted == 0 => {
                self.floats += 1;
                if self.floats > FLOAT_REGISTERS {
                    self.stack_bytes = slot(self.stack_bytes, ty.bytes().max(8));
                }
            }
            (_, Some(X64)) if wanted > self.free => self.stack_bytes = slot(self.stack_bytes, 8 * wanted),
            _ => {
                let starts_even = platform == Some(Armv7)
                    || (platform == Some(Aarch64) && self.convention.call_conv != CallConv::AppleAarch64);
                if starts_even && wanted > 1 {
                    self.free &= !1;
                }
                self.stack_bytes += 8 * wanted.saturating_sub(self.free);
                self.free = self.free.saturating_sub(wanted);
            }
        }
        self.list.push(param);
        self.list.len() - 1
    }
}

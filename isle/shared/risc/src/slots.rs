//! Calling conventions that give every argument eight-byte stack slots, and pass the first slots in registers.

use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Signature, Type, types};
use cranelift_codegen::isa::CallConv;
use eyot_ir::policy::pieces;
use eyot_ir::{Policy, Result};
use eyot_machine::abi::{Assignment, Duplicate, Passing, Place, StackArea};
use regalloc2::PReg;

/// How one machine uses the slots, for one list of arguments or results.
pub trait Slots: Default {
    /// How many slots have an integer register.
    const INTEGER_REGISTERS: u32;
    /// How many of the first slots lie below the area for stack arguments.
    const HIDDEN: u32;
    /// Whether a result in a float or vector register takes no slot, and so skips no integer register.
    const PACKS_RESULTS: bool = false;

    /// Whether a value of this type starts at an even slot.
    fn is_aligned(ty: Type) -> bool;

    /// The register of a piece that has this slot, if there is one.
    fn register(&mut self, ty: Type, slot: u32) -> Option<PReg>;
}

pub fn assign<S: Slots>(policy: &dyn Policy, signature: &Signature) -> Result<Assignment> {
    let mut results = Row::<S> { is_packed: S::PACKS_RESULTS, ..Row::new(policy) };
    signature.returns.iter().try_for_each(|result| results.add(result))?;
    let mut parameters =
        Row::<S> { may_be_variadic: signature.call_conv == CallConv::SystemV, ..Row::new(policy) };
    let return_area = results.uses_memory.then(|| parameters.place(types::I64)).transpose()?;
    signature.params.iter().try_for_each(|parameter| parameters.add(parameter))?;
    Ok(Assignment {
        return_area,
        argument_bytes: parameters.stack_bytes(),
        result_bytes: results.stack_bytes(),
        parameters: parameters.passed,
        results: results.passed,
        alignment: 16,
        callee_pops: signature.call_conv == CallConv::Tail,
        duplicates: parameters.duplicates,
        ..Assignment::default()
    })
}

struct Row<'a, S> {
    policy: &'a dyn Policy,
    is_big_endian: bool,
    is_packed: bool,
    slots: S,
    area: StackArea,
    uses_memory: bool,
    passed: Vec<Passing>,
    may_be_variadic: bool,
    duplicates: Vec<Duplicate>,
}

impl<'a, S: Slots> Row<'a, S> {
    fn new(policy: &'a dyn Policy) -> Self {
        let is_big_endian = policy.machine().byte_order == cranelift_codegen::ir::Endianness::Big;
        let (is_packed, slots, area, uses_memory, passed, duplicates) = Default::default();
        Self {
            policy,
            is_big_endian,
            is_packed,
            slots,
            area,
            uses_memory,
            passed,
            may_be_variadic: false,
            duplicates,
        }
    }

    fn stack_bytes(&self) -> u32 {
        if self.uses_memory { (self.area.bytes() - 8 * S::HIDDEN).next_multiple_of(16) } else { 0 }
    }

    fn place(&mut self, ty: Type) -> Result<Place> {
        if self.is_packed
            && !ty.is_int()
            && let Some(register) = self.slots.register(ty, 0)
        {
            return Ok(Place::Register(register));
        }
        let bytes = if S::is_aligned(ty) { 16 } else { 8 };
        let offset = self.area.take(bytes.into(), bytes.into())?;
        let Some(register) = self.slots.register(ty, offset / 8) else {
            self.uses_memory = true;
            let padding = if self.is_big_endian { bytes - ty.bytes() } else { 0 };
            return Ok(Place::Stack(offset - 8 * S::HIDDEN + padding));
        };
        // A variadic function takes everything as integers. C promotes the narrower floats, so it never gets those.
        if self.may_be_variadic && !ty.is_int() && ty.bytes() == bytes {
            let slots = offset / 8..(offset + bytes) / 8;
            self.uses_memory |= slots.end > S::INTEGER_REGISTERS;
            self.duplicates.push(Duplicate {
                parameter: self.passed.len(),
                offset: offset as i32 - 8 * S::HIDDEN as i32,
                registers: slots.filter_map(|slot| self.slots.register(types::I64, slot)).collect(),
            });
        }
        Ok(Place::Register(register))
    }

    fn add(&mut self, &AbiParam { value_type: whole, extension, purpose }: &AbiParam) -> Result<()> {
        if let ArgumentPurpose::StructArgument(bytes) = purpose {
            self.area.take((8 * S::INTEGER_REGISTERS).saturating_sub(self.area.bytes()).into(), 8)?;
            let offset = self.area.take(u64::from(bytes).next_multiple_of(8), 8)? - 8 * S::HIDDEN;
            self.uses_memory = true;
            self.passed.push(Passing::Struct { offset, bytes });
            return Ok(());
        }
        self.area.take(0, if S::is_aligned(whole) && !self.is_packed { 16 } else { 8 })?;
        let start = self.passed.len();
        for ty in pieces(self.policy, whole) {
            let place = self.place(ty)?;
            self.passed.push(Passing::Direct { ty, place, extension });
        }
        if self.is_big_endian && whole.lane_type() == types::I128 {
            self.passed[start..].chunks_mut(2).for_each(<[_]>::reverse);
        }
        Ok(())
    }
}

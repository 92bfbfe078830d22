//! The signature of the ordinary call that stands for a variadic one.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Signature, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::Result;
use smallvec::smallvec;

use crate::plan::{Carried, Convention, Form, Plan};
use crate::{CAbi, Parameters, Passed};

/// The argument list of a variadic call, under construction.
pub struct Arguments<'a> {
    list: Vec<AbiParam>,
    /// What the rewrite of signatures will make of `list`.
    assigned: Parameters<'a>,
    vectors: u32,
}

impl<'a> Arguments<'a> {
    pub(super) fn plan(
        convention: Convention<'a>,
        c: &dyn CAbi,
        named: &Signature,
        unnamed: &[AbiParam],
    ) -> Result<Plan> {
        let (assigned, _) = convention.start_parameters(named, true);
        let (mut arguments, mut params) = (Self { list: Vec::new(), assigned, vectors: 0 }, Vec::new());
        for (index, &declared) in named.params.iter().chain(unnamed).enumerate() {
            let Passed(form, carriers) = match index < named.params.len() {
                true => c.pass_named(&mut arguments, declared)?,
                false => c.pass_unnamed(&mut arguments, declared)?,
            };
            params.push(Carried { declared, form, carriers });
        }
        let carry = |(index, &declared): (usize, &AbiParam)| {
            let (form, carrier) = match c.variadic_result_carrier(declared.value_type) {
                Some(carrier) => (Form::Cast, AbiParam::new(carrier)),
                None => (Form::Whole, declared),
            };
            (carrier, Carried { declared, form, carriers: smallvec![index] })
        };
        let (returns, results) = named.returns.iter().enumerate().map(carry).unzip();
        let signature = Signature { params: arguments.list, returns, call_conv: named.call_conv };
        Ok(Plan { signature, params, results, area: None, reorders_vectors: false, is_as_declared: false })
    }

    fn push(&mut self, param: AbiParam) -> usize {
        self.assigned.add(param);
        self.vectors += u32::from(param.value_type.is_vector() && param.value_type.bytes() <= 16);
        self.list.push(param);
        self.list.len() - 1
    }
}

/// Queries for a [`CAbi`].
impl Arguments<'_> {
    pub fn call_conv(&self) -> CallConv {
        self.assigned.call_conv()
    }

    /// Whether one of Cranelift's backends compiles the function.
    pub fn is_stock(&self) -> bool {
        self.assigned.is_stock()
    }

    /// How many general registers are left.
    pub fn free_registers(&self) -> u32 {
        self.assigned.free_registers()
    }

    /// How many arguments so far are vectors of up to 128 bits.
    pub fn vectors(&self) -> u32 {
        self.vectors
    }
}

/// The ways in which a [`CAbi`] can pass an argument, and the padding that it can add first.
impl Arguments<'_> {
    /// As a function with fixed parameters takes it.
    pub fn as_fixed(&mut self, declared: AbiParam) -> Passed {
        Passed(Form::Whole, smallvec![self.push(declared)])
    }

    /// In the low bits of an argument of type `carrier`.
    pub fn cast(&mut self, carrier: Type) -> Passed {
        Passed(Form::Cast, smallvec![self.push(AbiParam::new(carrier))])
    }

    /// A float or vector of up to 128 bits, as the integer of its width.
    pub fn as_integer(&mut self, ty: Type) -> Passed {
        self.cast(Type::int(ty.bits() as u16).expect("an integer has up to 128 bits"))
    }

    /// Its `bytes` bytes in memory, as `i64` arguments.
    pub fn in_words(&mut self, bytes: u32) -> Passed {
        Passed(Form::Words, (0..bytes.div_ceil(8)).map(|_| self.push(AbiParam::new(I64))).collect())
    }

    /// A vector, as the address of a copy that has its natural alignment.
    pub fn by_address(&mut self) -> Passed {
        Passed(Form::AlignedCopy, smallvec![self.push(AbiParam::new(self.assigned.pointer()))])
    }

    /// Adds `count` unused arguments.
    pub fn pad(&mut self, ty: Type, count: u32) {
        (0..count).for_each(|_| _ = self.push(AbiParam::new(ty)));
    }
}

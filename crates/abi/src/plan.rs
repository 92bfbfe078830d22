//! Plans the rewritten signature, and how each declared value is passed in it.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Signature, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::policy::pieces;
use eyot_ir::working::resized;
use eyot_ir::{Error, ErrorKind, Result};
use smallvec::SmallVec;

use crate::{Abi, CAbi, Parameters};

/// The limit on the total size of a signature's `sarg` structs, which equals the limit on a frame's size.
const STRUCT_LIMIT: u64 = 1 << 29;

/// How a declared value maps to its *carriers*: the parameters or results of the new signature that hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Whole,
    /// Bitcast in memory order. The value occupies the low bits of a carrier of another type.
    Cast,
    /// Each lane occupies the low bits of a wider lane.
    Widened,
    /// Two `i64` for each 128-bit lane, low half first.
    Halves,
    /// Narrower vectors, low lanes first. Only the native engine has this form, since it needs the working IR.
    Parts,
    /// The value's bytes in memory, as a series of integers. If the last carrier is an `sarg`, it holds
    /// the rest of a struct.
    Words,
    /// The address of a copy.
    Copy,
    /// The address of a copy of a vector, which is aligned to its size even if the stack is not.
    AlignedCopy,
}

pub(crate) struct Carried {
    pub declared: AbiParam,
    pub form: Form,
    /// The carriers' positions in the new signature. A position that no value uses is padding.
    pub carriers: SmallVec<[usize; 2]>,
}

/// The return area: memory that the caller provides for the results.
pub(crate) struct Area {
    /// The position of its address among the new parameters.
    pub parameter: usize,
    pub bytes: u32,
    pub alignment: u32,
    /// The type and offset of each result.
    pub results: Vec<(Type, u32)>,
}

impl Area {
    fn new(parameter: usize, alignment: u32, declared: &[AbiParam]) -> Self {
        let mut area = Self { parameter, bytes: 0, alignment, results: Vec::new() };
        for result in declared {
            area.results.push((result.value_type, area.bytes));
            area.bytes += result.value_type.bytes().next_multiple_of(16);
        }
        area
    }
}

pub(crate) struct Plan {
    pub signature: Signature,
    pub params: Vec<Carried>,
    /// Empty if the results go in a return area.
    pub results: Vec<Carried>,
    pub area: Option<Area>,
    pub reorders_vectors: bool,
    pub is_as_declared: bool,
}

impl Plan {
    /// The plan for the results must not depend on the parameters, since a tail call shares only its
    /// results with its caller.
    pub fn new(abi: Abi, declared: &Signature) -> Result<Self> {
        check_addresses(abi, declared)?;
        let call_conv = abi.stock.map_or(declared.call_conv, |stock| stock.convention(declared.call_conv));
        let convention = Convention { abi, call_conv };
        let (mut returns, mut results) = convention.results(&declared.returns);
        let mut registers = returns.iter().flat_map(|result| pieces(abi.policy, result.value_type));
        let backend_returns = abi.stock.is_none_or(|stock| stock.returns(call_conv, &mut registers));

        let pointer = abi.policy.machine().pointer;
        let (mut parameters, mut area) = convention.start_parameters(declared, backend_returns);
        parameters.reorder_vectors(&declared.params);
        let params: Vec<Carried> = declared.params.iter().map(|&param| parameters.add(param)).collect();
        if area.is_none() && !backend_returns {
            area = Some(Area::new(parameters.integer(AbiParam::new(pointer)), 1, &declared.returns));
        }
        if area.is_some() {
            (returns, results) = Default::default();
        }
        let reorders_vectors = parameters.reorders_vectors;
        let signature = Signature { params: parameters.finish(), returns, call_conv };
        let is_as_declared = signature == *declared
            && !reorders_vectors
            && params.iter().chain(&results).all(|value| value.form == Form::Whole);
        Ok(Self { signature, params, results, area, reorders_vectors, is_as_declared })
    }

    pub fn returns_as_declared(&self) -> bool {
        self.area.is_none() && self.results.iter().all(|result| result.form == Form::Whole)
    }
}

pub(crate) fn check_addresses(abi: Abi, declared: &Signature) -> Result<()> {
    let (pointer, mut struct_bytes) = (abi.policy.machine().pointer, 0);
    for param in &declared.params {
        match param.purpose {
            ArgumentPurpose::StructArgument(_) | ArgumentPurpose::StructReturn
                if param.value_type != pointer =>
            {
                let message = format!("an `sret` or `sarg` parameter is an address, of type {pointer}");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            ArgumentPurpose::StructReturn if !declared.returns.is_empty() => {
                return Err(Error::new(ErrorKind::Invalid, "a signature with `sret` cannot have results"));
            }
            ArgumentPurpose::StructArgument(bytes) => struct_bytes += u64::from(bytes),
            _ => {}
        }
    }
    if struct_bytes > STRUCT_LIMIT {
        let message =
            format!("the `sarg` parameters are larger than the limit of {} MiB", STRUCT_LIMIT >> 20);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

/// A calling convention on one target. Its methods make the decisions that do not depend on a value's position.
#[derive(Clone, Copy)]
pub(crate) struct Convention<'a> {
    pub abi: Abi<'a>,
    pub call_conv: CallConv,
}

impl<'a> Convention<'a> {
    /// The C ABI, if this convention is the platform's C convention.
    pub fn c(self) -> Option<&'a dyn CAbi> {
        let own = self.abi.c?;
        own.variant(self.call_conv).or((self.call_conv == CallConv::SystemV).then_some(own))
    }

    /// A parameter list that has only the address of the return area, if C's one result needs that.
    pub fn start_parameters(
        self,
        declared: &Signature,
        backend_returns: bool,
    ) -> (Parameters<'a>, Option<Area>) {
        let (mut parameters, mut area) = (Parameters::new(self, &declared.params), None);
        if let (Some(c), [only]) = (self.c(), &declared.returns[..]) {
            let ty = only.value_type;
            if !backend_returns || self.result_carrier(c, ty).is_none() {
                let sret = AbiParam::special(parameters.pointer(), ArgumentPurpose::StructReturn);
                area =
                    Some(Area::new(parameters.result_address(sret), c.sret_alignment(ty), &declared.returns));
            } else if c.has_implicit_sret(ty) {
                parameters.count_hidden_address();
            }
        }
        (parameters, area)
    }

    fn result_carrier(self, c: &dyn CAbi, ty: Type) -> Option<Type> {
        if ty.is_vector() {
            c.vector_carrier(self.abi.policy, ty, true)
        } else {
            Some(c.scalar_result_carrier(ty))
        }
    }

    /// How the backend can pass `param`: the form, the carrier and the number of carriers. `lanes` is the total lane
    /// count of the parameter or result list.
    pub fn accepted(self, param: AbiParam, lanes: u32) -> (Form, AbiParam, u32) {
        let ty = param.value_type;
        if let Some(bits) = self.abi.c.and_then(CAbi::vector_part_bits)
            && pieces(self.abi.policy, ty)[0].bits() > bits
        {
            return (Form::Parts, AbiParam::new(resized(ty, bits)), ty.bits() / bits);
        }
        // A vector of 128-bit lanes is split into scalars.
        let held = if ty.lane_bits() == 128 { ty.lane_type() } else { ty };
        match self.abi.stock.is_none_or(|stock| stock.passes(self.call_conv, held, lanes)) {
            true => (Form::Whole, param, 1),
            false if held.bits() == 128 => (Form::Halves, AbiParam::new(I64), ty.bits() / 64),
            false => (Form::Cast, AbiParam::new(ty.as_int()), 1),
        }
    }

    /// The rewritten results, assuming that they all go in registers.
    fn results(self, declared: &[AbiParam]) -> (Vec<AbiParam>, Vec<Carried>) {
        // C has no function with several results. Among several, only a float that it returns as an integer changes.
        let c = self.c().filter(|_| declared.len() == 1);
        let (lanes, mut returns) = (lanes(declared), Vec::new());
        let carry = |&declared: &AbiParam| {
            let ty = declared.value_type;
            let in_c = match c {
                Some(c) => self.result_carrier(c, ty),
                None => self.c().map(|c| c.scalar_result_carrier(ty)).filter(|carrier| carrier.is_int()),
            };
            let (form, carrier, count) = match in_c {
                Some(other) if other.lane_count() == ty.lane_count() && other.bits() > ty.bits() => {
                    (Form::Widened, AbiParam::new(other), 1)
                }
                Some(other) if other != ty => (Form::Cast, AbiParam::new(other), 1),
                _ => self.accepted(declared, lanes),
            };
            let start = returns.len();
            returns.resize(start + count as usize, c.map_or(carrier, |c| c.extended(carrier)));
            Carried { declared, form, carriers: (start..returns.len()).collect() }
        };
        let results = declared.iter().map(carry).collect();
        (returns, results)
    }
}

pub(crate) fn lanes(values: &[AbiParam]) -> u32 {
    values.iter().map(|value| value.value_type.lane_count()).sum()
}

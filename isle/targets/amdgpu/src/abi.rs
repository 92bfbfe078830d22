//! Where a kernel's parameters are, and the one convention of device functions.

use std::cell::Cell;
use std::collections::HashMap;

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{ArgumentExtension, ArgumentPurpose, Block, Signature, Type, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use eyot_ir::Result;
use eyot_ir::policy::pieces;
use eyot_machine::abi::{Assignment, Conventions, Passing, Place, StackArea};
use eyot_machine::allocatable::Allocatable;
use eyot_machine::gpu::path::Path;
use eyot_machine::gpu::{Spaces, kernel_parameters};
use eyot_machine::operand::Operand;
use regalloc2::{PReg, PRegSet, RegClass};

use crate::flow::Waiting;
use crate::legality::Legality;
use crate::registers::{self, SINGLES, class_of, vectors};

/// How many registers of each class carry arguments, or results.
const REGISTERS: usize = 16;
pub const STACK_ALIGNMENT: u32 = 16;

pub struct Target {
    pub flags: Flags,
    pub is_kernel: bool,
    /// The analyses of the function being compiled: where its pointers point, and the wave's path.
    pub spaces: Spaces,
    pub path: Path,
    /// Where the launch's shared memory starts in LDS.
    pub shared_start: u32,
    /// Which of its values live in SGPRs.
    pub shared: SecondaryMap<Value, bool>,
    /// Whether it can observe another thread's progress, and the latches of the loops that may
    /// spin on it.
    pub polls: bool,
    pub waiting_loops: HashMap<Block, Waiting>,
    /// The blocks at which the groups of a wave rejoin.
    pub rejoins: EntitySet<Block>,
    /// The subregister that the 64-bit element being selected should be computed into.
    pub answer: Cell<Option<Operand>>,
    registers: Allocatable,
}

impl Target {
    pub fn new(flags: Flags, is_kernel: bool) -> Self {
        Self {
            flags,
            is_kernel,
            spaces: Spaces::new(),
            path: Path::default(),
            shared_start: 0,
            rejoins: EntitySet::new(),
            shared: SecondaryMap::new(),
            polls: false,
            waiting_loops: HashMap::new(),
            answer: None.into(),
            registers: registers::allocatable(),
        }
    }
}

impl Conventions for Target {
    const POINTER: Type = I64;
    const EXCEPTION_PAYLOADS: &'static [PReg] = &[];

    fn class_of(ty: Type) -> RegClass {
        class_of(ty)
    }

    fn registers(&self) -> &Allocatable {
        &self.registers
    }

    fn assign_own(&self, signature: &Signature) -> Result<Assignment> {
        if !self.is_kernel {
            return self.assign(signature);
        }
        let (offsets, argument_bytes) = kernel_parameters(signature);
        let parameters = signature.params.iter().zip(offsets).flat_map(|(parameter, start)| {
            let pieces = (0..).zip(pieces(&Legality, parameter.value_type));
            pieces.map(move |(index, ty)| direct(ty, Place::Stack(start + index * ty.bytes())))
        });
        Ok(Assignment { parameters: parameters.collect(), argument_bytes, ..Assignment::default() })
    }

    fn assign(&self, signature: &Signature) -> Result<Assignment> {
        let (mut arguments, mut results) = (Places::default(), Places::default());
        let mut assignment = Assignment { alignment: STACK_ALIGNMENT, ..Assignment::default() };
        for ty in signature.returns.iter().flat_map(|result| pieces(&Legality, result.value_type)) {
            assignment.results.push(direct(ty, results.take(ty)?));
        }
        assignment.return_area = (results.stack.bytes() > 0).then(|| arguments.take(I64)).transpose()?;
        for parameter in &signature.params {
            if let ArgumentPurpose::StructArgument(bytes) = parameter.purpose {
                let offset = arguments.stack.take(bytes.into(), 8)?;
                assignment.parameters.push(Passing::Struct { offset, bytes });
                continue;
            }
            for ty in pieces(&Legality, parameter.value_type) {
                assignment.parameters.push(direct(ty, arguments.take(ty)?));
            }
        }
        [assignment.argument_bytes, assignment.result_bytes] =
            [arguments, results].map(|places| places.stack.bytes().next_multiple_of(STACK_ALIGNMENT));
        Ok(assignment)
    }

    fn clobbers(&self, _: CallConv, _: bool, _: u32) -> PRegSet {
        self.registers.all
    }
}

fn direct(ty: Type, place: Place) -> Passing {
    Passing::Direct { ty, place, extension: ArgumentExtension::None }
}

#[derive(Default)]
struct Places {
    singles: usize,
    quads: usize,
    stack: StackArea,
}

impl Places {
    fn take(&mut self, ty: Type) -> Result<Place> {
        let class = class_of(ty);
        let taken = if class == SINGLES { &mut self.singles } else { &mut self.quads };
        *taken += 1;
        match vectors(class).take(REGISTERS).nth(*taken - 1) {
            Some(register) => Ok(Place::Register(register)),
            None => self.stack.take(ty.bytes().into(), ty.bytes().into()).map(Place::Stack),
        }
    }
}

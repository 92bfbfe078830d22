//! What the GPU backends share. This file has the layout of kernel parameters, and the checks for unsupported features.

mod arrange;
mod callers;
mod divergence;
mod intrinsics;
mod liveness;
mod offsets;
pub mod path;
mod spaces;

use std::collections::HashSet;

use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, Function, GlobalValueData, Inst, InstructionData, Opcode, Signature, Type,
};
use eyot_ir::{Error, ErrorKind, Result};

pub use self::arrange::{Loop, Loops, arrange, split_before, split_before_collectives};
pub use self::callers::{Revision, revise_callers};
pub use self::intrinsics::{
    INTRINSIC_NAMES, Intrinsic, is_collective, is_real_call, is_wave_operation, may_poll,
};
pub use self::offsets::{Start, address_of, use_offsets};
pub use self::spaces::{Space, Spaces, find_spaces};
use crate::abi::check_purposes;
use crate::definition::Definition;
use crate::listing::symbol_of_external;

/// A weak 64-bit symbol. If the host has stored an address in it, a trap first writes its 32-bit trap
/// code to that address.
pub const TRAP_POINTER: &str = "eyot_trap_pointer";

/// The array that stands for the launch's shared memory, in a format that needs a symbol for it.
pub const SHARED_ARRAY: &str = "eyot_shared_array";

const MOST_KERNEL_PARAMETER_BYTES: u32 = 4096;

/// The methods behind the prelude `gpu.isle`. The context has a field `func`, and [`Intrinsic`] is in scope.
#[macro_export]
macro_rules! gpu_terms {
    () => {
        fn intrinsic(&mut self, inst: Inst) -> Option<Intrinsic> {
            Intrinsic::called_by(self.func, inst)
        }

        fn argument(&mut self, inst: Inst, index: u32) -> Value {
            self.func.dfg.inst_args(inst)[index as usize]
        }
    };
}

/// `ptxas` aligns a parameter by its address in the constant bank, and the first parameter is at a multiple of 16 that
/// varies with the GPU. Capping the alignment at 16 gives the same offsets on all GPUs.
pub fn kernel_parameter_alignment(ty: Type) -> u32 {
    ty.bytes().clamp(1, 16)
}

/// The offset of each kernel parameter in the argument buffer, and the buffer's size. The result is meaningful only for
/// a signature that `check_kernel` accepts.
pub fn kernel_parameters(signature: &Signature) -> (Vec<u32>, u32) {
    let mut end = 0u32;
    let offsets = signature.params.iter().map(|param| {
        let size = param.value_type.bytes().max(1);
        end = end.next_multiple_of(kernel_parameter_alignment(param.value_type)) + size;
        end - size
    });
    (offsets.collect(), end)
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// Refuses a signature that a host cannot launch.
pub fn check_kernel(signature: &Signature) -> Result<()> {
    let bytes = kernel_parameters(signature).1;
    let error = if !signature.returns.is_empty() {
        Error::new(ErrorKind::Invalid, "a kernel cannot have results: store them through a pointer")
    } else if signature.params.iter().any(|param| matches!(param.purpose, ArgumentPurpose::StructArgument(_)))
    {
        unsupported("a kernel cannot take an `sarg`: pass the fields, or a pointer")
    } else if bytes > MOST_KERNEL_PARAMETER_BYTES {
        let limit = MOST_KERNEL_PARAMETER_BYTES;
        Error::new(
            ErrorKind::Limit,
            format!("the kernel's parameters take {bytes} bytes, and the limit is {limit}"),
        )
    } else {
        return Ok(());
    };
    Err(error.at(AnyEntity::Function))
}

/// Rejects the features that no GPU backend supports.
pub fn check(func: &Function) -> Result<()> {
    check_purposes(&func.signature).map_err(|error| error.at(AnyEntity::Function))?;
    for (name, signature) in &func.dfg.signatures {
        check_purposes(signature).map_err(|error| error.at(name))?;
    }
    if let Some(limit) = func.stack_limit {
        return Err(unsupported("a GPU has no `stack_limit`").at(limit));
    }
    for (global, data) in &func.global_values {
        if matches!(data, GlobalValueData::Symbol { name, .. } if symbol_of_external(name, func) == SHARED_ARRAY)
        {
            return Err(unsupported(format!(
                "%{SHARED_ARRAY} is reserved on a GPU: call %eyot_shared_memory"
            ))
            .at(global));
        }
    }
    for (callee, data) in &func.dfg.ext_funcs {
        let Some(expected) = Intrinsic::named_by(func, callee).map(Intrinsic::signature) else { continue };
        let Signature { params, returns, .. } = &func.dfg.signatures[data.signature];
        let agrees = |declared: &[AbiParam], types: &[Type]| {
            declared.iter().map(|own| own.value_type).eq(types.iter().copied())
        };
        if !agrees(params, expected[0]) || !agrees(returns, expected[1]) {
            let [params, returns] =
                expected.map(|types| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", "));
            let (name, arrow) =
                (symbol_of_external(&data.name, func), if returns.is_empty() { "" } else { " -> " });
            let message = format!("%{name} must be declared as `({params}){arrow}{returns}`");
            return Err(Error::new(ErrorKind::Invalid, message).at(callee));
        }
    }
    for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
        if let InstructionData::FuncAddr { func_ref, .. } = func.dfg.insts[inst]
            && Intrinsic::named_by(func, func_ref).is_some()
        {
            return Err(
                has_no_address(&symbol_of_external(&func.dfg.ext_funcs[func_ref].name, func)).at(inst)
            );
        }
        let opcode = func.dfg.insts[inst].opcode();
        if let Some(feature) = every_gpu_lacks(func, inst) {
            return Err(unsupported(format!("this GPU has no {feature}, which `{opcode}` needs")).at(inst));
        }
    }
    Ok(())
}

fn every_gpu_lacks(func: &Function, inst: Inst) -> Option<&'static str> {
    use Opcode::*;
    let data = &func.dfg.insts[inst];
    Some(match (data.opcode(), *data) {
        (TlsValue, _) => "thread-local symbols",
        (_, InstructionData::UnaryGlobalValue { global_value, .. })
            if matches!(func.global_values[global_value], GlobalValueData::Symbol { tls: true, .. }) =>
        {
            "thread-local symbols"
        }
        (TryCall | TryCallIndirect | GetExceptionHandlerAddress, _) => "exceptions",
        (ReturnCall | ReturnCallIndirect, _) => "tail calls",
        (GetFramePointer | GetStackPointer | GetReturnAddress, _) => "frames that code can walk",
        (GetPinnedReg | SetPinnedReg, _) => "pinned register",
        (_, InstructionData::Call { func_ref, .. }) if func.dfg.ext_funcs[func_ref].patchable => {
            "patchable calls"
        }
        _ if func.dfg.user_stack_map_entries(inst).is_some() => "stack maps",
        _ => return None,
    })
}

fn has_no_address(name: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("%{name} can only be called: it has no address"))
}

/// Makes the checks that need all of a module's definitions, such as for references to a kernel.
pub fn check_definitions(definitions: &[Definition]) -> Result<()> {
    let kernels = definitions.iter().filter(|definition| definition.is_kernel);
    let kernels: HashSet<&str> = kernels.map(|kernel| kernel.name.as_str()).collect();
    for definition @ Definition { name, references, .. } in definitions {
        if INTRINSIC_NAMES.contains(&name.as_str()) || name == TRAP_POINTER || name == SHARED_ARRAY {
            return Err(unsupported(format!("%{name} is reserved on a GPU, and cannot be defined")));
        }
        if definition.data().is_some_and(|data| data.is_thread_local) {
            return Err(unsupported(format!("this GPU has no thread-local symbols, and %{name} is one")));
        }
        for other in references.iter().filter_map(|reference| reference.referent.name()) {
            if INTRINSIC_NAMES.contains(&other) {
                return Err(Error::new(ErrorKind::Invalid, format!("in %{name}: {}", has_no_address(other))));
            }
            if kernels.contains(other) {
                let message = format!(
                    "in %{name}: %{other} is a kernel, which code can neither call nor take the address of"
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
        }
    }
    Ok(())
}

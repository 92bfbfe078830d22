//! The program of `docs/tutorial.md`.

#![expect(unsafe_code, reason = "calls compiled code")]

use std::error::Error;

use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use eyot::cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, types};
use eyot::cranelift_module::{FuncId, Linkage, Module};
use eyot::{JitModule, ObjectModule, Target, VectorInstBuilder};

/// Defines `void half_squares(float values[4])`.
fn define(module: &mut impl Module) -> Result<FuncId, Box<dyn Error>> {
    let mut context = module.make_context();
    let pointer = module.target_config().pointer_type();
    context.func.signature.params.push(AbiParam::new(pointer));
    let id = module.declare_function("half_squares", Linkage::Export, &context.func.signature)?;

    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let address = builder.block_params(entry)[0];

    let floats = builder.ins().load(types::F32X4, MemFlagsData::new(), address, 0);
    let halves = builder.ins().fp_round(types::F16X4, floats)?;
    let squares = builder.ins().fmul(halves, halves);
    let results = builder.ins().fp_extend(types::F32X4, squares)?;
    builder.ins().store(MemFlagsData::new(), results, address, 0);
    builder.ins().return_(&[]);

    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    module.define_function(id, &mut context)?;
    Ok(id)
}

pub fn run_here(mut values: [f32; 4]) -> Result<[f32; 4], Box<dyn Error>> {
    let mut module = JitModule::new(&Target::host()?.finish()?)?;
    let id = define(&mut module)?;
    module.finalize_definitions()?;

    let code = module.get_finalized_function(id)?;
    // SAFETY: the function has this signature, and touches only the four floats.
    let half_squares: extern "C" fn(&mut [f32; 4]) = unsafe { std::mem::transmute(code) };
    half_squares(&mut values);
    Ok(values)
}

pub fn arm_object() -> Result<Vec<u8>, Box<dyn Error>> {
    let target: Target = "armv7-unknown-linux-gnueabihf is_pic".parse()?;
    let mut module = ObjectModule::new(&target);
    define(&mut module)?;
    Ok(module.finish()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{:?}", run_here([0.1, 1.5, 100.0, 300.0])?);
    Ok(std::fs::write("half_squares.o", arm_object()?)?)
}

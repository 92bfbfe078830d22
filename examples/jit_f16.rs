//! Builds an f16 kernel with `cranelift-frontend`, compiles it in this process, and calls it.
//!
//! ```sh
//! cargo run -p eyot --example jit_f16
//! ```

use std::error::Error;

use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use eyot::cranelift_codegen::ir::condcodes::IntCC;
use eyot::cranelift_codegen::ir::types::{F16, F16X8, F32, F32X8};
use eyot::cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData};
use eyot::cranelift_module::{FuncId, Linkage, Module};
use eyot::{JitModule, Target, VectorInstBuilder};

/// Takes the start and end of some floats, eight at a time, and a factor.
type Kernel = unsafe extern "C" fn(*mut [f32; 8], *const [f32; 8], f32);

/// Defines a kernel that replaces each float `x` with `sqrt(x) * factor`, computed in half precision.
fn define_kernel(module: &mut impl Module) -> Result<FuncId, Box<dyn Error>> {
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    let pointer = module.target_config().pointer_type();
    context.func.signature.params.extend([pointer, pointer, F32].map(AbiParam::new));
    let id = module.declare_function("scaled_roots", Linkage::Export, &context.func.signature)?;

    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let [entry, test, body, done] = [(); 4].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let [start, end, factor] = builder.block_params(entry).try_into()?;
    let factor = builder.ins().fdemote(F16, factor);
    let factors = builder.ins().splat(F16X8, factor);
    builder.ins().jump(test, &[start.into()]);

    builder.switch_to_block(test);
    let place = builder.append_block_param(test, pointer);
    let has_more = builder.ins().icmp(IntCC::UnsignedLessThan, place, end);
    builder.ins().brif(has_more, body, &[], done, &[]);

    builder.switch_to_block(body);
    let floats = builder.ins().load(F32X8, MemFlagsData::new(), place, 0);
    let halves = builder.ins().fp_round(F16X8, floats)?;
    let roots = builder.ins().sqrt(halves);
    let scaled = builder.ins().fmul(roots, factors);
    let results = builder.ins().fp_extend(F32X8, scaled)?;
    builder.ins().store(MemFlagsData::new(), results, place, 0);
    let stride = builder.ins().iconst(pointer, i64::from(F32X8.bytes()));
    let next = builder.ins().iadd(place, stride);
    builder.ins().jump(test, &[next.into()]);

    builder.switch_to_block(done);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    module.define_function(id, &mut context)?;
    Ok(id)
}

#[expect(unsafe_code, reason = "calls compiled code")]
fn scaled_roots(mut rows: Vec<[f32; 8]>, factor: f32) -> Result<Vec<[f32; 8]>, Box<dyn Error>> {
    let mut module = JitModule::new(&Target::host()?.finish()?)?;
    let id = define_kernel(&mut module)?;
    module.finalize_definitions()?;
    let range = rows.as_mut_ptr_range();
    // SAFETY: the kernel has this signature, and stays between the two addresses.
    unsafe {
        std::mem::transmute::<*const u8, Kernel>(module.get_finalized_function(id)?)(
            range.start,
            range.end,
            factor,
        )
    };
    Ok(rows)
}

fn main() -> Result<(), Box<dyn Error>> {
    let row = [0.0, 1.0, 2.0, 3.0, 4.0, 100.0, 65504.0, 1e6];
    for (x, result) in row.into_iter().zip(scaled_roots(vec![row], 3.0)?[0]) {
        println!("sqrt({x}) * 3 = {result}");
    }
    Ok(())
}

#[test]
fn each_step_rounds_to_half_precision() {
    let results = scaled_roots(vec![[2.0; 8], [1e6; 8]], 3.0).unwrap();
    assert_eq!(results, [[543.0 / 128.0; 8], [f32::INFINITY; 8]]);
}

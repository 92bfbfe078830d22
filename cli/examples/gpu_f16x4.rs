//! Builds an f16x4 kernel with `cranelift-frontend`, and launches it on each kind of GPU.
//!
//! ```sh
//! cargo run --example gpu_f16x4
//! ```
//!
//! A program of your own gives the object to the GPU's driver. This one launches it as `eyot run` does, on a
//! simulator where there is no device.

use std::error::Error;

use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use eyot::cranelift_codegen::ir::condcodes::IntCC;
use eyot::cranelift_codegen::ir::types::{F16, F16X4, F32X4, I32, I64};
use eyot::cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Value};
use eyot::cranelift_module::{Linkage, Module};
use eyot::{ObjectModule, Target, VectorInstBuilder};
use eyot_harness::execute::Runner;
use eyot_harness::execute::gpu::{Ending, Launch, enable_devices};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TARGETS: &[&str] = &["nvptx64 sm_90", "amdgcn gfx1100"];
const KERNEL: &str = "square_and_add";
const BLOCK_SIZE: u32 = 32;

/// Calls one of the imports that give a thread's coordinates, such as `eyot_thread_index_x`.
fn coordinate(module: &mut ObjectModule, builder: &mut FunctionBuilder, name: &str) -> Result<Value> {
    let mut signature = module.make_signature();
    signature.returns.push(AbiParam::new(I32));
    let id = module.declare_function(name, Linkage::Import, &signature)?;
    let callee = module.declare_func_in_func(id, builder.func);
    let call = builder.ins().call(callee, &[]);
    Ok(builder.inst_results(call)[0])
}

/// A kernel of `(rows, count, addend)`. Each thread turns a row of four floats into `x * x + addend`, in half precision.
fn build(target: &Target) -> Result<Vec<u8>> {
    let mut module = ObjectModule::new(target);
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    context.func.signature.params.extend([I64, I32, F16].map(AbiParam::new));
    let id = module.declare_kernel(KERNEL, &context.func.signature)?;

    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let [entry, body, done] = [(); 3].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let [rows, count, addend] = builder.block_params(entry).try_into()?;
    let block = coordinate(&mut module, &mut builder, "eyot_block_index_x")?;
    let size = coordinate(&mut module, &mut builder, "eyot_block_size_x")?;
    let thread = coordinate(&mut module, &mut builder, "eyot_thread_index_x")?;
    let first = builder.ins().imul(block, size);
    let index = builder.ins().iadd(first, thread);
    let has_row = builder.ins().icmp(IntCC::UnsignedLessThan, index, count);
    builder.ins().brif(has_row, body, &[], done, &[]);

    builder.switch_to_block(body);
    let index = builder.ins().uextend(I64, index);
    let offset = builder.ins().imul_imm_u(index, i64::from(F32X4.bytes()));
    let row = builder.ins().iadd(rows, offset);
    // In PTX, an access that is not marked `aligned` needs a run-time alignment check.
    let floats = builder.ins().load(F32X4, MemFlagsData::trusted(), row, 0);
    let halves = builder.ins().fp_round(F16X4, floats)?;
    let addends = builder.ins().splat(F16X4, addend);
    let sums = builder.ins().fma(halves, halves, addends);
    let results = builder.ins().fp_extend(F32X4, sums)?;
    builder.ins().store(MemFlagsData::trusted(), results, row, 0);
    builder.ins().jump(done, &[]);

    builder.switch_to_block(done);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    module.define_function(id, &mut context)?;
    Ok(module.finish()?)
}

/// Launches the kernel over `rows`. `addend` is the bits of an f16. Returns the GPU or simulator that ran the kernel.
fn square_and_add(target: &str, rows: &mut [[f32; 4]], addend: u16) -> Result<Runner> {
    let target: Target = target.parse()?;
    let runner = Runner::find(&target)?;
    let mut device = runner.open()?;
    device.load(&build(&target)?)?;

    let (region, count) = (device.allocate(size_of_val(rows))?, u32::try_from(rows.len())?);
    let (memory, floats) = (device.window(region), rows.as_flattened_mut());
    memory.bytes.as_chunks_mut().0.iter_mut().zip(&*floats).for_each(|(bytes, x)| *bytes = x.to_le_bytes());
    let parameters =
        [&memory.address.to_le_bytes()[..], &count.to_le_bytes(), &addend.to_le_bytes()].concat();
    let shape =
        Launch { grid: [count.div_ceil(BLOCK_SIZE), 1, 1], block: [BLOCK_SIZE, 1, 1], shared_bytes: 0 };
    if let Ending::Stopped(reason) | Ending::Lost(reason) = device.launch(KERNEL, shape, &parameters)? {
        return Err(reason.into());
    }
    let results = device.window(region).bytes.as_chunks().0.iter();
    floats.iter_mut().zip(results).for_each(|(x, &bytes)| *x = f32::from_le_bytes(bytes));
    Ok(runner)
}

const ONE_HALF: u16 = 0x3800;

fn main() -> Result<()> {
    enable_devices();
    for target in TARGETS {
        let mut rows = [[1.0, 2.0, 3.0, 4.0], [0.1, 45.0, 255.0, 256.0]];
        let runner = square_and_add(target, &mut rows, ONE_HALF)?;
        println!("{target}, on {runner}: {rows:?}");
    }
    Ok(())
}

#[test]
fn each_row_is_rounded_once_to_half_precision() -> Result<()> {
    for target in TARGETS {
        // Two full blocks and a partial one. 2025.5 is a tie, 65025.5 is between multiples of 32, and 65536.5 overflows.
        let mut rows: Vec<_> = (0..70).map(|row| [row as f32 / 4.0 % 8.0, 45.0, 255.0, 256.0]).collect();
        let expected: Vec<_> =
            rows.iter().map(|&[x, ..]| [x * x + 0.5, 2026.0, 65024.0, f32::INFINITY]).collect();
        square_and_add(target, &mut rows, ONE_HALF)?;
        assert_eq!(rows, expected, "{target}");
    }
    Ok(())
}

//! Builds an f16x4 kernel with `cranelift-frontend`, and launches it on an NVIDIA GPU with `cudarc`.
//!
//! ```sh
//! cargo run --example gpu_f16x4
//! ```
//!
//! Without a GPU, it prints the PTX. To copy it, enable `eyot`'s feature `nvptx64`, and `cudarc`'s features `driver`,
//! `nvrtc`, `dynamic-loading` and `cuda-13040`. It needs no CUDA toolkit.

#![expect(unsafe_code, reason = "loads the driver and launches a kernel")]

use std::error::Error;
use std::sync::Arc;

use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg, sys};
use eyot::cranelift_codegen::ir::types::{F16, F16X4, F32X4, I32, I64};
use eyot::cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Type, Value};
use eyot::cranelift_module::{Linkage, Module};
use eyot::{ObjectModule, Target, VectorInstBuilder};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const KERNEL: &str = "blend";
const BLOCKS: u32 = 2;
const BLOCK_SIZE: u32 = 64;
/// The bits of 0.5 as an f16.
const ONE_HALF: u16 = 0x3800;

/// Calls one of Eyot's intrinsics, which are imports, and returns its results.
fn intrinsic<const N: usize>(
    module: &mut ObjectModule,
    builder: &mut FunctionBuilder,
    name: &str,
    results: [Type; N],
) -> Result<[Value; N]> {
    let mut signature = module.make_signature();
    signature.returns.extend(results.map(AbiParam::new));
    let id = module.declare_function(name, Linkage::Import, &signature)?;
    let callee = module.declare_func_in_func(id, builder.func);
    let call = builder.ins().call(callee, &[]);
    Ok(builder.inst_results(call).try_into()?)
}

/// The address of `array[index]`.
fn element(builder: &mut FunctionBuilder, array: Value, ty: Type, index: Value) -> Value {
    let index = builder.ins().uextend(I64, index);
    let offset = builder.ins().imul_imm_u(index, i64::from(ty.bytes()));
    builder.ins().iadd(array, offset)
}

/// Compiles a kernel of `(rows, weight)`, which has a thread for each row of four floats. In half precision, a row
/// becomes `row * weight + next`, where `next` is the following row of its block, and the first follows the last.
pub fn compile(target: &Target) -> Result<Vec<u8>> {
    let mut module = ObjectModule::new(target);
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    context.func.signature.params.extend([I64, F16].map(AbiParam::new));
    let id = module.declare_kernel(KERNEL, &context.func.signature)?;

    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let [rows, weight] = builder.block_params(entry).try_into()?;
    let [block] = intrinsic(&mut module, &mut builder, "eyot_block_index_x", [I32])?;
    let [thread] = intrinsic(&mut module, &mut builder, "eyot_thread_index_x", [I32])?;
    let first = builder.ins().imul_imm_u(block, i64::from(BLOCK_SIZE));
    let index = builder.ins().iadd(first, thread);
    let row = element(&mut builder, rows, F32X4, index);
    // In PTX, an access that is not marked `aligned` needs a run-time alignment check.
    let aligned = MemFlagsData::trusted();
    let floats = builder.ins().load(F32X4, aligned, row, 0);
    let halves = builder.ins().fp_round(F16X4, floats)?;

    // The threads of a block exchange their rows through its shared memory.
    let [shared] = intrinsic(&mut module, &mut builder, "eyot_shared_memory", [I64])?;
    let own_slot = element(&mut builder, shared, F16X4, thread);
    builder.ins().store(aligned, halves, own_slot, 0);
    intrinsic(&mut module, &mut builder, "eyot_barrier", [])?;
    let neighbour = builder.ins().iadd_imm_u(thread, 1);
    let neighbour = builder.ins().urem_imm_u(neighbour, i64::from(BLOCK_SIZE));
    let next_slot = element(&mut builder, shared, F16X4, neighbour);
    let next = builder.ins().load(F16X4, aligned, next_slot, 0);

    let weights = builder.ins().splat(F16X4, weight);
    let sums = builder.ins().fma(halves, weights, next);
    let results = builder.ins().fp_extend(F32X4, sums)?;
    builder.ins().store(aligned, results, row, 0);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    module.define_function(id, &mut context)?;
    Ok(module.finish()?)
}

fn open_gpu() -> Result<Arc<CudaContext>> {
    // SAFETY: a library of this name is NVIDIA's driver. Without one, `cudarc`'s other functions panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("NVIDIA's driver is not installed".into());
    }
    Ok(CudaContext::new(0)?)
}

/// The newest target that `gpu` can run. The driver compiles PTX for any later device too.
fn target_of(gpu: &CudaContext) -> Result<Target> {
    let (major, minor) = gpu.compute_capability()?;
    let target = (0..=10 * major + minor).rev().find_map(|sm| format!("nvptx64 sm_{sm}").parse().ok());
    Ok(target.ok_or(format!("compute capability {major}.{minor} is too old for Eyot"))?)
}

pub fn main() -> Result<()> {
    let gpu = match open_gpu() {
        Ok(gpu) => gpu,
        Err(reason) => {
            print!("{}", String::from_utf8(compile(&"nvptx64".parse()?)?)?);
            eprintln!("Found no NVIDIA GPU, so the kernel did not run: {reason}");
            return Ok(());
        }
    };
    let ptx = String::from_utf8(compile(&target_of(&gpu)?)?)?;
    let kernel = gpu.load_module(ptx.into())?.load_function(KERNEL)?;

    let rows: Vec<_> =
        (0..BLOCKS * BLOCK_SIZE).map(|n| [0.0, 0.25, 0.5, 0.75].map(|x| n as f32 + x)).collect();
    let stream = gpu.default_stream();
    let mut on_gpu = stream.clone_htod(&rows)?;
    let shape = LaunchConfig {
        grid_dim: (BLOCKS, 1, 1),
        block_dim: (BLOCK_SIZE, 1, 1),
        // The size of what `eyot_shared_memory` points to.
        shared_mem_bytes: BLOCK_SIZE * F16X4.bytes(),
    };
    // SAFETY: these are the kernel's parameters, and each thread has a row and a slot of shared memory.
    unsafe { stream.launch_builder(&kernel).arg(&mut on_gpu).arg(&ONE_HALF).launch(shape) }?;
    let results = stream.clone_dtoh(&on_gpu)?;
    stream.synchronize()?;

    // These rows and their results are exact in f16, so the CPU can check them in f32.
    let nexts = rows.chunks(BLOCK_SIZE as usize).flat_map(|block| block[1..].iter().chain(&block[..1]));
    for ((row, next), result) in rows.iter().zip(nexts).zip(&results) {
        let expected = [0, 1, 2, 3].map(|lane| row[lane] * 0.5 + next[lane]);
        if *result != expected {
            return Err(format!("the GPU gave {result:?}, and the CPU {expected:?}").into());
        }
    }
    println!("{} and the CPU agree on {} rows", gpu.name()?, results.len());
    Ok(())
}

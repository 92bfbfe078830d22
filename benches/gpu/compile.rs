//! The kernels of `data/gpu.clif` and `data/gpu.ll`, as PTX text or as a gfx1100 object.

use std::fs;
use std::process::Command;

use anyhow::Result;
use eyot_benches::{data, output};
use eyot_harness::clif::ClifFile;
use eyot_harness::text::all_or_errors;
use eyot_harness::unit::Unit;

pub const KERNELS: [&str; 4] = ["gemm_f16", "rms_norm", "softmax", "matvec_q8"];

/// A GPU, as each compiler names it.
pub struct Gpu {
    pub target: &'static str,
    /// The file that defines the intrinsics of `gpu.ll`.
    pub prelude: &'static str,
    pub kernel_convention: &'static str,
    pub cpu: &'static str,
    pub llc_option: &'static str,
}

pub const SM_90: Gpu = Gpu {
    target: "nvptx64 sm_90",
    prelude: "gpu-nvptx.ll",
    kernel_convention: "ptx_kernel",
    cpu: "-mcpu=sm_90",
    llc_option: "-mattr=+ptx83",
};

pub const GFX1100: Gpu = Gpu {
    target: "amdgcn gfx1100",
    prelude: "gpu-amdgcn.ll",
    kernel_convention: "amdgpu_kernel",
    cpu: "-mcpu=gfx1100",
    llc_option: "-filetype=obj",
};

pub fn with_eyot(target: &str) -> Result<Vec<u8>> {
    let (target, file) = (target.parse()?, ClifFile::read(data("gpu.clif"))?);
    let units = Unit::compile_with_kernels(&target, &file.functions, false, &KERNELS.map(str::to_owned));
    eyot_harness::object::write(&target, &all_or_errors(&file, units)?)
}

/// Loops are not unrolled, so that an iteration does the same work as one of Eyot's.
pub fn with_llvm(gpu: &Gpu) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let kernels = fs::read_to_string(data("gpu.ll"))?.replace(SM_90.kernel_convention, gpu.kernel_convention);
    fs::write(folder.path().join("gpu.ll"), fs::read_to_string(data(gpu.prelude))? + &kernels)?;
    let run = |tool, arguments: &[&str]| {
        output(Command::new(tool).args(["-O3", gpu.cpu]).args(arguments).current_dir(&folder))
    };
    run("opt-22", &["-disable-loop-unrolling", "gpu.ll", "-o", "gpu.bc"])?;
    run("llc-22", &[gpu.llc_option, "gpu.bc", "-o", "-"])
}

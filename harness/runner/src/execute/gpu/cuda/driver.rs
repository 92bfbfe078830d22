//! NVIDIA's driver, which `cudarc` loads at run time.
//!
//! This uses its lower layers. The safe one cannot pin a given mapping, read the log of a refused module, or pass
//! parameters as one buffer.

#![expect(unsafe_code, reason = "calls the driver, which runs code")]

use std::ffi::{CStr, CString, c_void};
use std::mem::ManuallyDrop;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::LazyLock;

use anyhow::{Context as _, Result, anyhow};
use cudarc::driver::result::{self, DriverError, ctx, device, function, module, primary_ctx};
use cudarc::driver::sys::{self, CUdevice_attribute, CUfunction_attribute, CUjit_option, CUlimit};
use eyot_simulator::Launch;
use memmap2::MmapMut;

/// The stack size of each GPU thread. The driver reserves it for every thread that can be resident on the device.
const STACK_BYTES: usize = 16 << 10;

/// Every function that this module reaches. `cudarc` panics when it calls one that the driver lacks.
const FUNCTIONS: &[&str] = &[
    "cuCtxSetCurrent",
    "cuCtxSetLimit",
    "cuCtxSynchronize",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDevicePrimaryCtxRetain",
    "cuFuncSetAttribute",
    "cuGetErrorName",
    "cuInit",
    "cuLaunchKernel",
    "cuMemHostGetDevicePointer_v2",
    "cuMemHostRegister_v2",
    "cuModuleGetFunction",
    "cuModuleLoadDataEx",
    "cuModuleUnload",
];

/// Makes the error for a failed `step`. The driver names the status, since it may be newer than `cudarc`.
fn failed(step: &str) -> impl FnOnce(DriverError) -> anyhow::Error {
    move |error| match error.error_name() {
        Ok(name) => anyhow!("{step} gave {}", name.to_string_lossy()),
        Err(_) => anyhow!("{step} gave error {}", error.0 as u32),
    }
}

/// The driver's first device, and its `sm_` version.
static FOUND: LazyLock<Option<(sys::CUdevice, u32)>> = LazyLock::new(|| {
    // SAFETY: a library of this name is NVIDIA's driver, and nothing calls the addresses that this looks up.
    let is_complete = unsafe {
        sys::is_culib_present()
            && FUNCTIONS.iter().all(|&name| sys::culib().get::<*const c_void>(name).is_ok())
    };
    if !is_complete {
        return None;
    }
    let first = result::init().and_then(|()| device::get(0)).ok()?;
    // SAFETY: the driver gave this device.
    let attribute = |attribute| unsafe { device::get_attribute(first, attribute) }.ok();
    let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Some((first, (10 * major + minor) as u32))
});

/// The `sm_` version of this machine's first NVIDIA GPU, if it has one and its driver.
pub fn version_of_device() -> Option<u32> {
    FOUND.map(|(_, version)| version)
}

/// The device's primary context. It is current on the thread that created this, and is never released.
pub struct Context {
    module: Option<sys::CUmodule>,
}

impl Context {
    pub fn create() -> Result<Self> {
        let (device, _) = FOUND.context("there is no NVIDIA driver with a device")?;
        // SAFETY: the driver gave the device and the context.
        unsafe { primary_ctx::retain(device).and_then(|context| ctx::set_current(context)) }
            .map_err(failed("creating a context"))?;
        ctx::set_limit(CUlimit::CU_LIMIT_STACK_SIZE, STACK_BYTES).map_err(failed("reserving the stack"))?;
        Ok(Self { module: None })
    }

    /// Pins `memory` and returns its device address.
    pub fn share(&self, memory: MmapMut) -> Result<u64> {
        let (mut memory, mut address) = (ManuallyDrop::new(memory), 0);
        let start = memory.as_mut_ptr().cast();
        // SAFETY: the memory stays mapped, and nothing in this process refers to it again.
        unsafe {
            sys::cuMemHostRegister_v2(start, memory.len(), sys::CU_MEMHOSTREGISTER_DEVICEMAP)
                .result()
                .and_then(|()| sys::cuMemHostGetDevicePointer_v2(&mut address, start, 0).result())
                .map_err(failed("sharing memory with the GPU"))?;
        }
        Ok(address)
    }

    pub fn load(&mut self, text: String) -> Result<()> {
        if let Some(old) = self.module.take() {
            // SAFETY: no launch is running.
            unsafe { module::unload(old) }.map_err(failed("unloading the PTX"))?;
        }
        let (text, mut log, mut module) = (CString::new(text)?, vec![0u8; 4096], null_mut());
        let mut options =
            [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), without_provenance_mut(log.len())];
        // SAFETY: the text is NUL-terminated, and the log is as long as its option says.
        let status = unsafe {
            sys::cuModuleLoadDataEx(
                &mut module,
                text.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        status.result().map_err(failed("loading the PTX")).map_err(|error| anyhow!("{error}: {log}"))?;
        self.module = Some(module);
        Ok(())
    }

    pub fn launch(&self, kernel: String, shape: Launch, parameters: &[u8]) -> Result<()> {
        let module = self.module.context("no program is loaded")?;
        let (name, mut size) = (CString::new(kernel)?, parameters.len());
        let mut extra = [
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize),
            parameters.as_ptr().cast_mut().cast(),
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize),
            (&raw mut size).cast(),
            null_mut(),
        ];
        let Launch { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes } = shape;
        // SAFETY: the module is loaded, and `extra` points to values that outlive the call, which only reads them.
        // The only host memory that the kernel can reach is what was shared.
        unsafe {
            let kernel = module::get_function(module, name).map_err(failed("finding the kernel"))?;
            // Without this, the limit is 48 KiB.
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            function::set_function_attribute(kernel, limit, shared_bytes.try_into()?)
                .map_err(failed(&format!("asking for {shared_bytes} bytes of shared memory")))?;
            let (stream, list, extra) = (null_mut(), null_mut(), extra.as_mut_ptr());
            sys::cuLaunchKernel(kernel, grid_x, grid_y, grid_z, x, y, z, shared_bytes, stream, list, extra)
                .result()
                .map_err(failed("launching the kernel"))
        }
    }

    /// Waits for the launch to finish. After a failed launch, every later CUDA call in this process fails too.
    pub fn wait(&self) -> Result<()> {
        ctx::synchronize().map_err(failed("the launch"))
    }
}

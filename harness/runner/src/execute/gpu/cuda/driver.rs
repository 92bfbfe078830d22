//! NVIDIA's driver library, which is loaded at run time.

#![expect(unsafe_code, reason = "calls the driver, which runs code")]

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use anyhow::{Context as _, Result, anyhow, ensure};
use eyot_simulator::Launch;
use libloading::Library;
use memmap2::MmapMut;

/// The stack size of each GPU thread. The driver reserves it for every thread that can be resident on the device.
const STACK_BYTES: usize = 16 << 10;

// The driver's constants.
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;
const CONTEXT_MAPS_HOST: c_uint = 8;
const LIMIT_STACK: c_int = 0;
const REGISTER_FOR_DEVICE: c_uint = 2;
const ERROR_LOG: [c_int; 2] = [5, 6];
const PARAMETER_BUFFER: usize = 1;
const PARAMETER_SIZE: usize = 2;

type Handle = *mut c_void;

/// Declares the driver's functions. Each becomes a method that turns the status into a `Result`.
macro_rules! driver {
    ($($method:ident = $symbol:literal ($($name:ident: $ty:ty),*);)*) => {
        impl Driver {$(
            /// The arguments must be as the driver's reference says.
            #[allow(clippy::too_many_arguments, reason = "they are the driver's")]
            unsafe fn $method(&self, $($name: $ty),*) -> Result<()> {
                // SAFETY: this is the function's type, and the caller vouches for the arguments.
                let status = unsafe { self.0.get::<unsafe extern "C" fn($($ty),*) -> c_int>($symbol.as_bytes())?($($name),*) };
                ensure!(status == 0, "{} gave {}", $symbol, self.name_of(status));
                Ok(())
            }
        )*}
    };
}

struct Driver(Library);

driver! {
    start = "cuInit"(flags: c_uint);
    device = "cuDeviceGet"(device: &mut c_int, ordinal: c_int);
    attribute = "cuDeviceGetAttribute"(value: &mut c_int, attribute: c_int, device: c_int);
    create_context = "cuCtxCreate_v2"(context: &mut Handle, flags: c_uint, device: c_int);
    set_limit = "cuCtxSetLimit"(limit: c_int, value: usize);
    wait = "cuCtxSynchronize"();
    register = "cuMemHostRegister_v2"(memory: *mut u8, bytes: usize, flags: c_uint);
    address_of = "cuMemHostGetDevicePointer_v2"(address: &mut u64, memory: *mut u8, flags: c_uint);
    load = "cuModuleLoadDataEx"(module: &mut Handle, text: *const c_char, count: c_uint, options: *const c_int, values: *mut usize);
    unload = "cuModuleUnload"(module: Handle);
    function = "cuModuleGetFunction"(function: &mut Handle, module: Handle, name: *const c_char);
    launch = "cuLaunchKernel"(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, x: c_uint, y: c_uint, z: c_uint,
        shared_bytes: c_uint, stream: Handle, parameters: Handle, extra: *const usize
    );
}

impl Driver {
    fn name_of(&self, status: c_int) -> String {
        let mut name: *const c_char = null();
        // SAFETY: this is the function's type. It stores a pointer to a static string, or leaves the pointer null.
        unsafe {
            if let Ok(get) =
                self.0.get::<unsafe extern "C" fn(c_int, &mut *const c_char) -> c_int>(b"cuGetErrorName")
            {
                get(status, &mut name);
            }
            if name.is_null() {
                format!("error {status}")
            } else {
                CStr::from_ptr(name).to_string_lossy().into_owned()
            }
        }
    }
}

/// The driver, its first device, and the device's `sm_` version.
static FOUND: LazyLock<Option<(Driver, c_int, u32)>> = LazyLock::new(|| {
    let (mut device, mut major, mut minor) = (0, 0, 0);
    // SAFETY: a library of this name is NVIDIA's driver, and these calls write only their results.
    unsafe {
        let driver = Driver(Library::new("libcuda.so.1").ok()?);
        driver.start(0).and_then(|()| driver.device(&mut device, 0)).ok()?;
        driver.attribute(&mut major, CAPABILITY_MAJOR, device).ok()?;
        driver.attribute(&mut minor, CAPABILITY_MINOR, device).ok()?;
        Some((driver, device, (10 * major + minor) as u32))
    }
});

/// The `sm_` version of this machine's first NVIDIA GPU, if it has one and its driver.
pub fn version_of_device() -> Option<u32> {
    FOUND.as_ref().map(|&(.., version)| version)
}

/// A CUDA context. It is current on the thread that created it, and is never destroyed.
pub struct Context {
    driver: &'static Driver,
    /// Null if no module is loaded.
    module: Handle,
}

impl Context {
    pub fn create() -> Result<Self> {
        let &(ref driver, device, _) = FOUND.as_ref().context("there is no NVIDIA driver with a device")?;
        // SAFETY: the context's handle is only written.
        unsafe {
            driver.create_context(&mut null_mut(), CONTEXT_MAPS_HOST, device)?;
            driver.set_limit(LIMIT_STACK, STACK_BYTES)?;
        }
        Ok(Self { driver, module: null_mut() })
    }

    /// Pins `memory` and returns its device address.
    pub fn share(&self, memory: MmapMut) -> Result<u64> {
        let (mut memory, mut address) = (ManuallyDrop::new(memory), 0);
        // SAFETY: the memory stays mapped, and nothing in this process refers to it again.
        unsafe {
            self.driver.register(memory.as_mut_ptr(), memory.len(), REGISTER_FOR_DEVICE)?;
            self.driver.address_of(&mut address, memory.as_mut_ptr(), 0)?;
        }
        Ok(address)
    }

    pub fn load(&mut self, text: String) -> Result<()> {
        let (text, mut log) = (CString::new(text)?, vec![0u8; 4096]);
        let mut values = [log.as_mut_ptr().expose_provenance(), log.len()];
        let old = std::mem::take(&mut self.module);
        // SAFETY: no launch is running, the text is NUL-terminated, and the log is as long as its option says.
        let loaded = unsafe {
            if !old.is_null() {
                self.driver.unload(old)?;
            }
            self.driver.load(&mut self.module, text.as_ptr(), 2, ERROR_LOG.as_ptr(), values.as_mut_ptr())
        };
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
        loaded.map_err(|error| anyhow!("{error}: {}", log.to_string_lossy()))
    }

    pub fn launch(&self, kernel: String, shape: Launch, parameters: &[u8]) -> Result<()> {
        ensure!(!self.module.is_null(), "no program is loaded");
        let (name, mut function, size) = (CString::new(kernel)?, null_mut(), parameters.len());
        let [buffer, size] = [parameters.as_ptr().expose_provenance(), (&raw const size).expose_provenance()];
        let extra = [PARAMETER_BUFFER, buffer, PARAMETER_SIZE, size, 0];
        let Launch { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes } = shape;
        // SAFETY: the module is loaded, and `extra` points to values that outlive the call. The only host memory that
        // the kernel can reach is what was shared.
        unsafe {
            self.driver.function(&mut function, self.module, name.as_ptr())?;
            self.driver.launch(
                function,
                grid_x,
                grid_y,
                grid_z,
                x,
                y,
                z,
                shared_bytes,
                null_mut(),
                null_mut(),
                extra.as_ptr(),
            )
        }
    }

    /// Waits for the launch to finish. After a failed launch, every later CUDA call in this process fails too.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the function takes no arguments.
        unsafe { self.driver.wait() }
    }
}

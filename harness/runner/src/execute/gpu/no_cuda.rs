//! The harness drives an NVIDIA GPU only on Linux. On other hosts, PTX runs on the simulator.

pub fn enable_devices() {}

pub fn version_of_device() -> Option<u32> {
    None
}

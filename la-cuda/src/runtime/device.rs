//! One GPU: its primary context and its loaded kernels, which live as long as the process.

use std::collections::BTreeMap;
use std::sync::Mutex;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::{result, sys};
use la_core::Result;

use super::kernel::Modules;
use super::libraries::{self, CudaVersion, unavailable};
use super::{During, lock};

const OLDEST_CAPABILITY: CudaVersion = CudaVersion { major: 8, minor: 0 };

/// What a GPU is, and which libraries drive it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The product name.
    pub name: String,
    /// Its number among the visible devices.
    pub ordinal: usize,
    /// The compute capability.
    pub capability: CudaVersion,
    /// The number of streaming multiprocessors.
    pub multiprocessors: usize,
    /// The device memory, in bytes.
    pub memory: usize,
    /// The most shared memory that a block may ask for, in bytes.
    pub shared_memory_per_block: usize,
    /// The newest CUDA version that the driver supports.
    pub driver: CudaVersion,
    /// The version of NVRTC.
    pub nvrtc: CudaVersion,
}

pub(crate) struct Device {
    pub(crate) info: DeviceInfo,
    pub(super) modules: Modules,
    context: sys::CUcontext,
}

// SAFETY: a driver context may be made current on any number of threads.
unsafe impl Send for Device {}
// SAFETY: as above, and `modules` locks itself.
unsafe impl Sync for Device {}

impl Device {
    pub(crate) fn open(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<BTreeMap<usize, &'static Device>> = Mutex::new(BTreeMap::new());
        let mut open = lock(&OPEN);
        if let Some(device) = open.get(&ordinal) {
            return Ok(device);
        }
        let device = Box::leak(Box::new(Self::new(ordinal)?));
        Ok(open.entry(ordinal).or_insert(device))
    }

    /// Checks the libraries, and returns the number of devices with the driver's and NVRTC's versions.
    pub(crate) fn survey() -> Result<(usize, CudaVersion, CudaVersion)> {
        let driver = libraries::driver()?;
        super::folders::load_libraries(driver);
        let nvrtc = libraries::nvrtc()?;
        libraries::check_versions(driver, nvrtc)?;
        libraries::cublas()?;
        Ok((result::device::get_count().during("counting GPUs")? as usize, driver, nvrtc))
    }

    fn new(ordinal: usize) -> Result<Self> {
        const OPERATION: &str = "opening the GPU";
        let (count, driver, nvrtc) = Self::survey()?;
        if ordinal >= count {
            return Err(unavailable(format!("there is no GPU {ordinal}: the driver sees {count}")));
        }
        let device = result::device::get(ordinal as i32).during(OPERATION)?;
        // SAFETY: `device` came from the driver.
        let attribute = |which| unsafe { result::device::get_attribute(device, which) }.during(OPERATION);
        let info = DeviceInfo {
            name: result::device::get_name(device).during(OPERATION)?,
            ordinal,
            capability: CudaVersion {
                major: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
                minor: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
            },
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            // SAFETY: `device` came from the driver.
            memory: unsafe { result::device::total_mem(device) }.during(OPERATION)?,
            shared_memory_per_block: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
            driver,
            nvrtc,
        };
        if info.capability < OLDEST_CAPABILITY {
            let DeviceInfo { name, capability, .. } = info;
            return Err(unavailable(format!("{name} has compute capability {capability}, below {OLDEST_CAPABILITY}")));
        }
        // SAFETY: `device` came from the driver. The context is never released.
        let context = unsafe { result::primary_ctx::retain(device) }
            .map_err(|error| unavailable(format!("{} cannot be opened: {}", info.name, super::describe(error))))?;
        Ok(Self { info, modules: Modules::default(), context })
    }

    /// Makes this the device of the calling thread. Every driver call comes after one of these.
    pub(super) fn bind(&self) -> Result<()> {
        super::current::remember()?;
        // SAFETY: the context is retained for the life of the process.
        unsafe { result::ctx::set_current(self.context) }.during("selecting the GPU")
    }

    /// Waits for the work of every stream on the device, other libraries' included.
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.bind()?;
        result::ctx::synchronize().during("waiting for the GPU")
    }

    pub(crate) fn free_memory(&self) -> Result<usize> {
        self.bind()?;
        Ok(result::mem_get_info().during("asking for free memory")?.0)
    }
}

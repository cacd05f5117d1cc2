//! One GPU: its primary context and its loaded kernels, which live as long as the process.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::{result, sys};
use la_core::{Result, ScalarKind};

use super::kernel::Modules;
use super::libraries::{self, CudaVersion, unavailable};
use super::limits::Limits;
use super::nvrtc::{Nvrtc, Target};
use super::{During, lock};

const OLDEST_CAPABILITY: CudaVersion = CudaVersion { major: 7, minor: 5 };
/// The products and sums in `f32` that an H100 starts in a second, and how many of those it takes for one in `f64`.
const H100_RATE: f64 = 132.0 * 128.0 * 1.98e9;
const H100_F64_RATIO: f64 = 2.0;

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
    /// The file of NVRTC, or only its name if the system's loader found it.
    pub nvrtc_file: PathBuf,
    /// What kernels are compiled for: the GPU itself, as in `sm_89`, or PTX, as in `compute_90`.
    pub kernel_target: String,
    /// Whether the system ends a launch that takes some seconds, as it does on a GPU with a display.
    pub has_watchdog: bool,
    /// The products and sums in `f32` that it starts in a second, at best.
    rate: u64,
    f64_ratio: u32,
}

impl DeviceInfo {
    /// How many times as long as an H100 it takes over arithmetic in this precision.
    #[doc(hidden)]
    pub fn slowdown(&self, precision: ScalarKind) -> f64 {
        let of_precision = if precision == ScalarKind::F32 { 1.0 } else { f64::from(self.f64_ratio) / H100_F64_RATIO };
        H100_RATE / self.rate.max(1) as f64 * of_precision
    }
}

pub(crate) struct Device {
    pub(crate) info: DeviceInfo,
    pub(crate) target: Target,
    pub(super) nvrtc: Nvrtc,
    pub(super) has_pools: bool,
    pub(super) may_use_cublas: bool,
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

    /// The number of devices, and the driver's version.
    pub(crate) fn survey() -> Result<(usize, CudaVersion)> {
        let driver = libraries::driver()?;
        Ok((result::device::get_count().during("counting GPUs")? as usize, driver))
    }

    fn new(ordinal: usize) -> Result<Self> {
        const OPERATION: &str = "opening the GPU";
        let ((count, driver), limits) = (Self::survey()?, Limits::read()?);
        if ordinal >= count {
            return Err(unavailable(format!("there is no GPU {ordinal}: the driver sees {count}")));
        }
        let device = result::device::get(ordinal as i32).during(OPERATION)?;
        // SAFETY: `device` came from the driver.
        let attribute =
            |which| unsafe { result::device::get_attribute(device, which) }.during(OPERATION).map(|value| value as u32);
        let name = result::device::get_name(device).during(OPERATION)?;
        let capability = CudaVersion {
            major: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            minor: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        };
        if capability < OLDEST_CAPABILITY {
            return Err(unavailable(format!("{name} has compute capability {capability}, below {OLDEST_CAPABILITY}")));
        }
        let architecture = (10 * capability.major + capability.minor).min(limits.architecture.unwrap_or(u32::MAX));
        let (nvrtc, target) = Nvrtc::choose(driver, architecture, limits.architecture.is_some())?;

        let multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let cores =
            u64::from(multiprocessors) * if capability <= (CudaVersion { major: 8, minor: 0 }) { 64 } else { 128 };
        let hertz = 1000 * u64::from(attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?);
        let shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize;
        let info = DeviceInfo {
            name,
            ordinal,
            capability,
            multiprocessors: multiprocessors as usize,
            // SAFETY: `device` came from the driver.
            memory: unsafe { result::device::total_mem(device) }.during(OPERATION)?,
            shared_memory_per_block: shared_bytes.min(limits.shared_bytes.unwrap_or(usize::MAX)),
            driver,
            nvrtc: nvrtc.abilities.version,
            nvrtc_file: nvrtc.file.clone(),
            kernel_target: target.to_string(),
            has_watchdog: attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0 || limits.slowdown.is_some(),
            rate: cores * hertz / u64::from(limits.slowdown.unwrap_or(1)),
            f64_ratio: attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?.max(1),
        };
        let has_pools = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0 && !limits.has_no_pools;
        // SAFETY: `device` came from the driver. The context is never released.
        let context = unsafe { result::primary_ctx::retain(device) }
            .map_err(|error| unavailable(format!("{} cannot be opened: {}", info.name, super::describe(error))))?;
        Ok(Self {
            info,
            target,
            nvrtc,
            has_pools,
            may_use_cublas: !limits.has_no_cublas,
            modules: Modules::default(),
            context,
        })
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

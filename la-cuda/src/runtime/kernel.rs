//! Loading and launching kernels.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUfunction_attribute_enum::*;
use cudarc::driver::{result, sys};
use la_core::backend::check;
use la_core::{Error, Result};
use once_cell::sync::OnceCell;

use super::{Device, During, Source, Stream, cache, lock};
use crate::Cuda;

const LOADING: &str = "loading a kernel";
const MAX_BLOCKS: usize = i32::MAX as usize;

/// A device's modules. Each compiles once, without holding up the others.
#[derive(Default)]
pub(super) struct Modules(Mutex<HashMap<Source, Arc<OnceCell<Module>>>>);

struct Module {
    raw: sys::CUmodule,
    functions: Mutex<HashMap<&'static str, sys::CUfunction>>,
}

// SAFETY: a module is never unloaded, and the driver lets any thread use it.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

fn cache_key(device: &Device, source: &Source) -> Vec<String> {
    [source.fingerprint(device.target), vec![device.info.nvrtc.to_string()]].concat()
}

impl Module {
    fn load(device: &Device, source: &Source) -> Result<Self> {
        let compile = || source.compile(&device.nvrtc, device.target);
        let cubin = match cache::folder() {
            Some(folder) => cache::get_or_compile(&folder, &cache_key(device, source), compile)?,
            None => compile()?,
        };
        device.bind()?;
        // SAFETY: the image is whole, as NVRTC wrote it, and the driver copies it.
        let raw = unsafe { result::module::load_data(cubin.as_ptr().cast()) }.during(LOADING).map_err(|error| {
            let Error::Device { message, .. } = error else { return error };
            let versions = format!("the driver supports CUDA {}, and {} compiled it", device.info.driver, device.nvrtc);
            Error::device(LOADING, format!("{}: {message}; {versions}", source.name()))
        })?;
        Ok(Self { raw, functions: Mutex::default() })
    }

    fn function(&self, device: &Device, entry: &'static str) -> Result<sys::CUfunction> {
        let mut functions = lock(&self.functions);
        if let Some(&function) = functions.get(entry) {
            return Ok(function);
        }
        let name = CString::new(entry).map_err(|error| Error::invalid(LOADING, error.to_string()))?;
        device.bind()?;
        // SAFETY: the module is loaded, and the function is its own.
        let function = unsafe {
            let function = result::module::get_function(self.raw, name).during(entry)?;
            let fixed = result::function::get_function_attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
                .during(entry)?;
            let dynamic = device.info.shared_memory_per_block as i32 - fixed;
            result::function::set_function_attribute(
                function,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                dynamic,
            )
            .during(entry)?;
            function
        };
        Ok(*functions.entry(entry).or_insert(function))
    }
}

impl Cuda {
    /// Whether `source` is loaded already, or has a cubin on disk.
    pub(crate) fn has_compiled(&self, source: &Source) -> bool {
        let device = self.0.device();
        let is_loaded = lock(&device.modules.0).get(source).is_some_and(|module| module.get().is_some());
        is_loaded || cache::folder().is_some_and(|folder| cache::path(&folder, &cache_key(device, source)).exists())
    }

    /// Notes that `source` could have been used, and says whether that is the first time on this device.
    pub(crate) fn is_first_sight_of(&self, source: &Source) -> bool {
        let mut modules = lock(&self.0.device().modules.0);
        !modules.contains_key(source) && modules.insert(source.clone(), Arc::default()).is_none()
    }

    /// The `extern "C"` function `entry` of `source`, compiled if need be.
    pub(crate) fn kernel(&self, source: &Source, entry: &'static str) -> Result<Kernel<'_>> {
        let device = self.0.device();
        let module = {
            let mut modules = lock(&device.modules.0);
            modules.get(source).cloned().unwrap_or_else(|| Arc::clone(modules.entry(source.clone()).or_default()))
        };
        let function = module.get_or_try_init(|| Module::load(device, source))?.function(device, entry)?;
        Ok(Kernel { stream: &self.0, function, entry })
    }
}

/// The size of a launch, in one dimension. The other two hold only 65,535 blocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    blocks: usize,
    threads: usize,
    shared_bytes: usize,
}

impl Grid {
    pub(crate) fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// Enough blocks of `threads` for one thread an item.
    pub(crate) fn covering(items: usize, threads: usize) -> Self {
        Self::new(items.div_ceil(threads), threads)
    }

    /// Gives each block dynamic shared memory, up to the device's limit.
    pub(crate) fn shared(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }
}

/// A value that a kernel takes as a parameter. A pointer is its `u64` address.
pub(crate) trait Argument {}

impl<A: Copy + 'static> Argument for A {}

#[derive(Clone, Copy)]
pub(crate) struct Kernel<'a> {
    stream: &'a Stream,
    function: sys::CUfunction,
    entry: &'static str,
}

impl Kernel<'_> {
    /// How many registers each of its threads takes.
    pub(crate) fn registers(&self) -> Result<i32> {
        self.stream.bound()?;
        // SAFETY: the function's module stays loaded for as long as its device is open.
        unsafe { result::function::get_function_attribute(self.function, CU_FUNC_ATTRIBUTE_NUM_REGS) }
            .during(self.entry)
    }

    /// Queues the kernel. A grid of no blocks does nothing.
    ///
    /// # Safety
    /// The arguments have the layouts of the kernel's parameters, in order, and with them the
    /// kernel touches only arrays of this context that are alive now.
    pub(crate) unsafe fn launch(&self, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        check::limit(self.entry, "the number of thread blocks", MAX_BLOCKS, grid.blocks)?;
        if grid.blocks == 0 {
            return Ok(());
        }
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|&argument| std::ptr::from_ref(argument).cast_mut().cast()).collect();
        let (blocks, threads) = ((grid.blocks as u32, 1, 1), (grid.threads as u32, 1, 1));
        // SAFETY: by the caller's promise. The driver only reads the arguments, before it returns.
        unsafe {
            result::launch_kernel(
                self.function,
                blocks,
                threads,
                grid.shared_bytes as u32,
                self.stream.bound()?,
                &mut pointers,
            )
        }
        .during(self.entry)
    }
}

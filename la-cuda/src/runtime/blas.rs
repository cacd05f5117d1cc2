//! Matrix products by cuBLAS, with an explicit compute type, so that `f32` never becomes TF32.

use std::ffi::{c_int, c_void};
use std::path::Path;

use la_core::{Error, Result, Scalar};
use libloading::Library;
use once_cell::sync::OnceCell;

use super::libraries::OLDEST;
use super::search::{self, Wanted, function};
use super::{CudaVersion, lock};
use crate::Cuda;

const OPERATION: &str = "a cuBLAS product";

/// The most matrices in one call, which some of cuBLAS's kernels put in a 16-bit grid dimension.
const MAX_BATCH: usize = 65_535;

// The values of cublas_api.h and library_types.h.
const STATUS_ALLOC_FAILED: c_int = 3;
const OP_N: c_int = 0;
const R_32F: c_int = 0;
const R_64F: c_int = 1;
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const GEMM_DEFAULT: c_int = -1;
const MAJOR_VERSION: c_int = 0;

type Handle = *mut c_void;
type Address = *mut c_void;

#[rustfmt::skip]
type GemmStridedBatchedEx = unsafe extern "C" fn(
    handle: Handle, transa: c_int, transb: c_int, m: c_int, n: c_int, k: c_int, alpha: *const c_void,
    a: Address, a_type: c_int, lda: c_int, stride_a: i64,
    b: Address, b_type: c_int, ldb: c_int, stride_b: i64, beta: *const c_void,
    c: Address, c_type: c_int, ldc: c_int, stride_c: i64,
    batch: c_int, compute_type: c_int, algorithm: c_int,
) -> c_int;

pub(crate) struct Cublas {
    create: unsafe extern "C" fn(*mut Handle) -> c_int,
    destroy: unsafe extern "C" fn(Handle) -> c_int,
    set_stream: unsafe extern "C" fn(Handle, *mut c_void) -> c_int,
    gemm: GemmStridedBatchedEx,
    _library: Library,
}

impl Cublas {
    fn open(file: &Path, driver: CudaVersion) -> Option<Self> {
        let library = search::open(file).or_else(|| {
            Wanted::Cublas.load_companions(file);
            search::open(file)
        })?;
        // SAFETY: these are the types in cublas_api.h, `Self` keeps the library, and the pointer is to a live integer.
        unsafe {
            let property: unsafe extern "C" fn(c_int, *mut c_int) -> c_int =
                function(&library, "cublasGetProperty").ok()?;
            let mut major = 0;
            (property(MAJOR_VERSION, &mut major) == 0 && (OLDEST.major..=driver.major).contains(&(major as u32)))
                .then_some(())?;
            Some(Self {
                create: function(&library, "cublasCreate_v2").ok()?,
                destroy: function(&library, "cublasDestroy_v2").ok()?,
                set_stream: function(&library, "cublasSetStream_v2").ok()?,
                gemm: function(&library, "cublasGemmStridedBatchedEx").ok()?,
                _library: library,
            })
        }
    }
}

pub(super) struct Blas {
    library: &'static Cublas,
    handle: Handle,
}

fn checked(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        STATUS_ALLOC_FAILED => Err(super::exhausted()),
        status => Err(Error::device(OPERATION, format!("cublasStatus_t {status}"))),
    }
}

impl Blas {
    fn new(library: &'static Cublas, stream: cudarc::driver::sys::CUstream) -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the pointer is to a live handle, and the stream outlives that.
        unsafe {
            checked((library.create)(&mut handle))?;
            let blas = Self { library, handle };
            checked((library.set_stream)(handle, stream.cast())).map(|()| blas)
        }
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is alive, and is not used again.
        unsafe { (self.library.destroy)(self.handle) };
    }
}

/// Column-major matrices in device memory, each without gaps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GemmOperand {
    pub(crate) address: u64,
    /// The elements from one matrix to the next.
    pub(crate) stride: u64,
}

/// `out = α·a·b + β·out` for `batch` matrices, where `out` is `rows × cols`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gemm<T> {
    pub(crate) out: GemmOperand,
    pub(crate) a: GemmOperand,
    pub(crate) b: GemmOperand,
    pub(crate) alpha: T,
    pub(crate) beta: T,
    pub(crate) rows: i32,
    pub(crate) cols: i32,
    pub(crate) depth: i32,
    pub(crate) batch: usize,
}

impl Cuda {
    /// cuBLAS, which is loaded when a product first wants it, if one fits the driver.
    pub(crate) fn cublas(&self) -> Option<&'static Cublas> {
        static CUBLAS: OnceCell<Option<Cublas>> = OnceCell::new();
        let load = || {
            let driver = self.info().driver;
            let found = Wanted::Cublas.candidates(driver).iter().find_map(|file| Cublas::open(file, driver));
            if found.is_none() {
                log::warn!("no cuBLAS for CUDA {OLDEST} to {driver} was found, so large matrix products will be slow");
            }
            found
        };
        self.0.device().may_use_cublas.then(|| CUBLAS.get_or_init(load).as_ref()).flatten()
    }

    /// Queues a product.
    ///
    /// # Safety
    /// Every matrix lies within a live array of this context, and `out` overlaps no other.
    pub(crate) unsafe fn gemm<T: Scalar>(&self, cublas: &'static Cublas, gemm: &Gemm<T>) -> Result<()> {
        let (element, compute) = if size_of::<T>() == 8 { (R_64F, COMPUTE_64F) } else { (R_32F, COMPUTE_32F) };
        let (mut blas, stream) = (lock(&self.0.blas), self.0.bound()?);
        let handle = match &mut *blas {
            Some(blas) => blas.handle,
            none => none.insert(Blas::new(cublas, stream)?).handle,
        };
        let (m, n, k, operands) = (gemm.rows, gemm.cols, gemm.depth, [gemm.a, gemm.b, gemm.out]);
        let [alpha, beta] = [&gemm.alpha, &gemm.beta].map(|weight| std::ptr::from_ref(weight).cast());
        let [stride_a, stride_b, stride_c] = operands.map(|operand| operand.stride as i64);
        for first in (0..gemm.batch).step_by(MAX_BATCH) {
            let skipped = (first * size_of::<T>()) as u64;
            let [a, b, c] = operands.map(|operand| (operand.address + skipped * operand.stride) as *mut c_void);
            let count = MAX_BATCH.min(gemm.batch - first) as i32;
            // SAFETY: the caller vouches for the matrices, and the weights have the compute type.
            let queued = unsafe {
                (cublas.gemm)(
                    handle,
                    OP_N,
                    OP_N,
                    m,
                    n,
                    k,
                    alpha,
                    a,
                    element,
                    m,
                    stride_a,
                    b,
                    element,
                    k,
                    stride_b,
                    beta,
                    c,
                    element,
                    m,
                    stride_c,
                    count,
                    compute,
                    GEMM_DEFAULT,
                )
            };
            checked(queued)?;
        }
        Ok(())
    }
}

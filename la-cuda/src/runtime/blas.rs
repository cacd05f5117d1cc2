//! Matrix products by cuBLAS, with an explicit compute type, so that `f32` never becomes TF32.

use std::ffi::c_void;

use cudarc::cublas::{result, sys};
use la_core::{Error, Result, Scalar};

use super::lock;
use crate::Cuda;

const OPERATION: &str = "a cuBLAS product";

/// The most matrices in one call, which some of cuBLAS's kernels put in a 16-bit grid dimension.
const MAX_BATCH: usize = 65_535;

pub(super) struct Blas(sys::cublasHandle_t);

fn fault(error: result::CublasError) -> Error {
    match error.0 {
        sys::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED => super::exhausted(),
        status => Error::device(OPERATION, format!("{status:?}")),
    }
}

impl Blas {
    fn new(stream: cudarc::driver::sys::CUstream) -> Result<Self> {
        let blas = Self(result::create_handle().map_err(fault)?);
        // SAFETY: the handle is fresh, and the stream outlives it.
        unsafe { result::set_stream(blas.0, stream.cast()) }.map_err(fault)?;
        Ok(blas)
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is alive, and is not used again.
        let _ = unsafe { result::destroy_handle(self.0) };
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
    /// Queues a product.
    ///
    /// # Safety
    /// Every matrix lies within a live array of this context, and `out` overlaps no other.
    pub(crate) unsafe fn gemm<T: Scalar>(&self, gemm: &Gemm<T>) -> Result<()> {
        let (element, compute) = match size_of::<T>() {
            8 => (sys::cudaDataType::CUDA_R_64F, sys::cublasComputeType_t::CUBLAS_COMPUTE_64F),
            _ => (sys::cudaDataType::CUDA_R_32F, sys::cublasComputeType_t::CUBLAS_COMPUTE_32F),
        };
        let (mut blas, stream) = (lock(&self.0.blas), self.0.bound()?);
        let handle = match &mut *blas {
            Some(blas) => blas.0,
            none => none.insert(Blas::new(stream)?).0,
        };
        let (m, n, k, operands) = (gemm.rows, gemm.cols, gemm.depth, [gemm.a, gemm.b, gemm.out]);
        let [alpha, beta] = [&gemm.alpha, &gemm.beta].map(|weight| std::ptr::from_ref(weight).cast());
        let (plain, algorithm) = (sys::cublasOperation_t::CUBLAS_OP_N, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
        let [stride_a, stride_b, stride_c] = operands.map(|operand| operand.stride as i64);
        for first in (0..gemm.batch).step_by(MAX_BATCH) {
            let skipped = (first * size_of::<T>()) as u64;
            let [a, b, c] = operands.map(|operand| (operand.address + skipped * operand.stride) as *mut c_void);
            let count = MAX_BATCH.min(gemm.batch - first) as i32;
            // SAFETY: the caller vouches for the matrices, and the weights have the compute type.
            let queued = unsafe {
                result::gemm_strided_batched_ex(
                    handle, plain, plain, m, n, k, alpha, a, element, m, stride_a, b, element, k, stride_b, beta, c,
                    element, m, stride_c, count, compute, algorithm,
                )
            };
            queued.map_err(fault)?;
        }
        Ok(())
    }
}

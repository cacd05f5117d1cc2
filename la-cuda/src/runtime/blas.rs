//! Matrix products by cuBLAS, with explicit types: `f32` never becomes TF32, and sums of `f16`
//! products stay in `f32`.

use std::ffi::c_void;

use cudarc::cublas::{result, sys};
use la_core::backend::check;
use la_core::{Error, Result, Scalar};

use super::lock;
use crate::Cuda;

const OPERATION: &str = "a cuBLAS product";

/// The most matrices in one call, which some of cuBLAS's kernels put in a 16-bit grid dimension.
const MAX_BATCH: usize = 65_535;

pub(super) struct Blas(sys::cublasHandle_t);

fn fault(error: result::CublasError) -> Error {
    Error::Device { operation: OPERATION, message: format!("{:?}", error.0) }
}

impl Blas {
    fn new(stream: cudarc::driver::sys::CUstream) -> Result<Self> {
        let blas = Self(result::create_handle().map_err(fault)?);
        // SAFETY: the handle is fresh, and the stream outlives it.
        unsafe {
            result::set_stream(blas.0, stream.cast()).map_err(fault)?;
            let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            sys::cublasSetMathMode(blas.0, mode).result().map_err(fault)?;
        }
        Ok(blas)
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is alive, and is not used again.
        let _ = unsafe { result::destroy_handle(self.0) };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GemmType {
    F16,
    F32,
    F64,
}

impl GemmType {
    pub(crate) fn of<T: Scalar>() -> Self {
        if size_of::<T>() == 8 { Self::F64 } else { Self::F32 }
    }

    fn raw(self) -> (sys::cudaDataType, usize) {
        match self {
            Self::F16 => (sys::cudaDataType::CUDA_R_16F, 2),
            Self::F32 => (sys::cudaDataType::CUDA_R_32F, 4),
            Self::F64 => (sys::cudaDataType::CUDA_R_64F, 8),
        }
    }
}

/// Column-major matrices in device memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GemmOperand {
    pub(crate) address: u64,
    pub(crate) element: GemmType,
    /// The elements from one column to the next.
    pub(crate) leading: usize,
    /// The elements from one matrix to the next.
    pub(crate) stride: usize,
    pub(crate) transposed: bool,
}

impl GemmOperand {
    fn operation(&self) -> sys::cublasOperation_t {
        if self.transposed { sys::cublasOperation_t::CUBLAS_OP_T } else { sys::cublasOperation_t::CUBLAS_OP_N }
    }

    fn matrix(&self, index: usize) -> *mut c_void {
        (self.address + (index * self.stride * self.element.raw().1) as u64) as *mut c_void
    }
}

/// `out = α·a·b + β·out` for `batch` matrices, where `out` is `rows × cols` and not transposed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gemm {
    pub(crate) out: GemmOperand,
    pub(crate) a: GemmOperand,
    pub(crate) b: GemmOperand,
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) depth: usize,
    pub(crate) batch: usize,
}

impl Cuda {
    /// Queues a product.
    ///
    /// # Safety
    /// Every matrix lies within a live array of this context, and `out` overlaps no other.
    pub(crate) unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let Gemm { out, a, b, .. } = gemm;
        let sizes = [gemm.rows, gemm.cols, gemm.depth, a.leading, b.leading, out.leading];
        sizes.iter().try_for_each(|&size| check::limit(OPERATION, "a dimension", i32::MAX as usize, size))?;
        let [m, n, k, lda, ldb, ldc] = sizes.map(|size| size as i32);
        let (doubles, singles) = ([gemm.alpha, gemm.beta], [gemm.alpha as f32, gemm.beta as f32]);
        let (compute, [alpha, beta]): (_, [*const c_void; 2]) = match a.element {
            GemmType::F64 => {
                (sys::cublasComputeType_t::CUBLAS_COMPUTE_64F, doubles.each_ref().map(|x| std::ptr::from_ref(x).cast()))
            }
            _ => {
                (sys::cublasComputeType_t::CUBLAS_COMPUTE_32F, singles.each_ref().map(|x| std::ptr::from_ref(x).cast()))
            }
        };
        let (mut blas, stream) = (lock(&self.0.blas), self.0.bound()?);
        let handle = match &mut *blas {
            Some(blas) => blas.0,
            none => none.insert(Blas::new(stream)?).0,
        };
        let [type_a, type_b, type_c] = [a, b, out].map(|operand| operand.element.raw().0);
        let (op_a, op_b, algorithm) = (a.operation(), b.operation(), sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
        for first in (0..gemm.batch).step_by(MAX_BATCH) {
            let [at_a, at_b, at_c] = [a, b, out].map(|operand| operand.matrix(first));
            let [stride_a, stride_b, stride_c] = [a, b, out].map(|operand| operand.stride as i64);
            // SAFETY: the caller vouches for the matrices, and the scalars have the compute type.
            #[rustfmt::skip]
            unsafe {
                match gemm.batch {
                    1 => result::gemm_ex(
                        handle, op_a, op_b, m, n, k, alpha, at_a, type_a, lda, at_b, type_b, ldb,
                        beta, at_c, type_c, ldc, compute, algorithm,
                    ),
                    batch => result::gemm_strided_batched_ex(
                        handle, op_a, op_b, m, n, k, alpha, at_a, type_a, lda, stride_a, at_b, type_b, ldb, stride_b,
                        beta, at_c, type_c, ldc, stride_c, MAX_BATCH.min(batch - first) as i32, compute, algorithm,
                    ),
                }
            }
            .map_err(fault)?;
        }
        Ok(())
    }
}

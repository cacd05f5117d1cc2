//! A whole manylane backend, on nalgebra and la-core's public API alone.
//!
//! The [`Context`] and five empty trait impls are all that is required: with them every solver
//! runs. The three overrides here show how to take kernels over, one at a time, and the module
//! `program` how to compile lane programs, which carry every map, fit and ODE.

mod program;

use std::path::PathBuf;
use std::sync::Arc;

use la_core::backend::{
    Arithmetic, Checked, DictionaryKernels, Elementwise, MatrixKernels, Meter, Operand, Product, SolverKernels,
    Transpose, VectorKernels, Weights, host_zeros,
};
use la_core::{Context, Element, Result, Scalar};
use nalgebra::{DMatrixView, DMatrixViewMut, DVectorView, DVectorViewMut};

use self::program::Compiler;

/// One thread of the CPU, computing with nalgebra and with generated C.
#[derive(Clone, Debug)]
pub struct Nalgebra {
    meter: Meter,
    compiler: Arc<Compiler>,
    always_compiles: bool,
}

impl Nalgebra {
    /// A context that compiles lane programs with this command, which takes GCC's options.
    ///
    /// If the command is missing or fails, a warning is logged and the portable body runs instead.
    pub fn new(compiler: impl Into<PathBuf>) -> Self {
        Self { meter: Meter::default(), compiler: Arc::new(Compiler::new(compiler.into())), always_compiles: false }
    }

    /// Compiles even the shortest launch, and gives an error for one that it cannot compile. This is for tests.
    #[must_use]
    pub fn always_compiling(self) -> Self {
        Self { always_compiles: true, ..self }
    }
}

impl Default for Nalgebra {
    /// A context that compiles with `cc`.
    fn default() -> Self {
        Self::new("cc")
    }
}

// Step 1: memory.
impl Context for Nalgebra {
    type Storage<E: Element> = Vec<E>;

    fn name(&self) -> &'static str {
        "nalgebra"
    }

    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn allocate<E: Element>(&self, len: usize) -> Result<Vec<E>> {
        host_zeros(len)
    }

    fn storage_len<E: Element>(storage: &Vec<E>) -> usize {
        storage.len()
    }

    fn read<E: Element>(&self, storage: &Vec<E>, offset: usize, host: &mut [E]) -> Result<()> {
        host.copy_from_slice(&storage[offset..][..host.len()]);
        Ok(())
    }

    fn write<E: Element>(&self, storage: &mut Vec<E>, offset: usize, host: &[E]) -> Result<()> {
        storage[offset..][..host.len()].copy_from_slice(host);
        Ok(())
    }

    // Optional: memory that the host can see spares the portable bodies their copies.
    fn as_host<E: Element>(storage: &Vec<E>) -> Option<&[E]> {
        Some(storage)
    }

    fn as_host_mut<E: Element>(storage: &mut Vec<E>) -> Option<&mut [E]> {
        Some(storage)
    }
}

// Step 2: accept the portable kernels.
impl SolverKernels for Nalgebra {}
impl DictionaryKernels for Nalgebra {}

/// What lane `index` of an operation reads. The layout applies strides and broadcasting.
fn lane<T: Scalar>(operand: Operand<'_, T, Nalgebra>, index: usize) -> &[T] {
    &operand.storage()[operand.layout().lane(index)]
}

// Step 3: override what nalgebra does better, and hand the other cases back.
impl VectorKernels for Nalgebra {
    fn elementwise<T: Scalar>(&self, call: Checked<Elementwise<'_, T, Self>>) -> Result<()> {
        let (Arithmetic::Axpby(alpha, beta), Some(x), None, None) = (call.formula, call.x, call.y, call.lane_alpha)
        else {
            return call.portable();
        };
        let mut out = call.into_inner().out;
        let layout = out.layout();
        for index in 0..layout.lanes {
            let x = DVectorView::from_slice(lane(x, index), layout.len);
            DVectorViewMut::from_slice(&mut out.storage_mut()[layout.lane(index)], layout.len).axpy(alpha, &x, beta);
        }
        Ok(())
    }
}

impl MatrixKernels for Nalgebra {
    fn product<T: Scalar>(&self, call: Checked<Product<'_, T, Self>>) -> Result<()> {
        let Product { mut out, a, b, alpha, beta, rows, cols, depth, .. } = call.into_inner();
        let layout = out.layout();
        for index in 0..layout.lanes {
            let b = match b {
                Weights::Host(shared) => shared,
                Weights::Lanes(b) => lane(b, index),
            };
            let (a, b) =
                (DMatrixView::from_slice(lane(a, index), rows, depth), DMatrixView::from_slice(b, depth, cols));
            DMatrixViewMut::from_slice(&mut out.storage_mut()[layout.lane(index)], rows, cols)
                .gemm(alpha, &a, &b, beta);
        }
        Ok(())
    }

    fn transpose<T: Scalar>(&self, call: Checked<Transpose<'_, T, Self>>) -> Result<()> {
        let Transpose { mut out, a, rows, cols, .. } = call.into_inner();
        let layout = out.layout();
        for index in 0..layout.lanes {
            let mut out = DMatrixViewMut::from_slice(&mut out.storage_mut()[layout.lane(index)], cols, rows);
            DMatrixView::from_slice(lane(a, index), rows, cols).transpose_to(&mut out);
        }
        Ok(())
    }
}

//! The matrix kernels.

use la_core::backend::{
    Checked, MAX_HOST_WEIGHTS, MAX_MIXED_COLUMNS, MatrixKernels, MixColumns, Orders, Product, Target, Transpose,
    UpdateDifferences, Weights,
};
use la_core::{Result, Scalar};

use crate::Cuda;
use crate::runtime::{Divisor, Gemm, GemmOperand, Grid, Lanes, Source};
use crate::vector::{THREADS, unit};

/// The side of a tile of the transpose.
const TILE: usize = 32;
/// Up to these sizes, matrices that are changed in place gain from going through shared memory.
const STAGED_MIXED_ROWS: usize = 16;
const STAGED_DIFFERENCE_ROWS: usize = 32;
const STAGED_COLUMNS: usize = 16;

fn source<T: Scalar>(staged: bool) -> Source {
    unit::<T>("matrix/matrix.cu", include_str!("matrix.cu"))
        .define("STAGED", staged)
        .define("MAX_HOST_WEIGHTS", MAX_HOST_WEIGHTS)
        .define("MAX_MIXED_COLUMNS", MAX_MIXED_COLUMNS)
        .define("TILE", TILE)
}

/// The kernels' `Weights`.
#[derive(Clone, Copy)]
#[repr(C)]
struct LaunchWeights<T> {
    lanes: Lanes,
    shared: [T; MAX_HOST_WEIGHTS],
}

impl<T: Scalar> LaunchWeights<T> {
    fn new(weights: &Weights<'_, T, Cuda>) -> Self {
        let mut launch = Self { lanes: Lanes::default(), shared: [T::zero(); MAX_HOST_WEIGHTS] };
        match weights {
            Weights::Host(values) => launch.shared[..values.len()].copy_from_slice(values),
            Weights::Lanes(operand) => launch.lanes = Lanes::of(operand),
        }
        launch
    }
}

/// The kernels' `Rows`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Rows {
    matrices: Lanes,
    rows: Divisor,
    lanes: usize,
    read: u32,
    written: u32,
}

impl Rows {
    /// The argument, source and grid of a kernel that reads and writes so many leading columns.
    fn launch<T: Scalar>(
        matrices: &Target<'_, T, Cuda>,
        [rows, most_staged]: [usize; 2],
        [read, written]: [usize; 2],
    ) -> (Self, Source, Grid) {
        let (lanes, staged) = (matrices.layout().lanes, rows <= most_staged && written <= STAGED_COLUMNS);
        let grid = match staged {
            true => Grid::new(lanes.div_ceil(THREADS / rows), THREADS).shared(THREADS * written * size_of::<T>()),
            false => Grid::covering(rows * lanes, THREADS),
        };
        let [read, written] = [read, written].map(|cols| if staged { (rows * cols) as u32 } else { 0 });
        let job = Self { matrices: Lanes::of_target(matrices), rows: Divisor::new(rows), lanes, read, written };
        (job, source::<T>(staged), grid)
    }
}

/// The product as cuBLAS takes it, if it is large enough to gain and cuBLAS can express it.
fn for_cublas<T: Scalar>(call: &Product<'_, T, Cuda>) -> Option<Gemm<T>> {
    let (&Product { rows, cols, depth, .. }, Weights::Lanes(b)) = (call, &call.b) else { return None };
    let large = rows.min(cols).min(depth) >= 16 || depth >= 256;
    let ungrouped = [&call.a, b].iter().all(|factor| factor.layout().repeat == 1 || factor.layout().lanes == 1);
    // With α = 0 cuBLAS skips the factors, and would lose a NaN in them.
    if !large || !ungrouped || call.alpha == T::zero() {
        return None;
    }
    let matrices = |lanes: Lanes| GemmOperand { address: lanes.address, stride: lanes.stride };
    Some(Gemm {
        out: matrices(Lanes::of_target(&call.out)),
        a: matrices(Lanes::of(&call.a)),
        b: matrices(Lanes::of(b)),
        alpha: call.alpha,
        beta: call.beta,
        rows: rows.try_into().ok()?,
        cols: cols.try_into().ok()?,
        depth: depth.try_into().ok()?,
        batch: call.out.layout().lanes,
    })
}

impl MatrixKernels for Cuda {
    fn product<T: Scalar>(&self, call: Checked<Product<'_, T, Self>>) -> Result<()> {
        if let Some(gemm) = for_cublas(&call)
            && let Some(cublas) = self.cublas()
        {
            // SAFETY: la-core checked the sizes, and a target overlaps no operand.
            return unsafe { self.gemm(cublas, &gemm) };
        }
        let (out, a, b) = (Lanes::of_target(&call.out), Lanes::of(&call.a), LaunchWeights::new(&call.b));
        let (entries, rows) = (Divisor::new(call.rows * call.cols), Divisor::new(call.rows));
        let total = call.rows * call.cols * call.out.layout().lanes;
        let (kernel, grid) = (self.kernel(&source::<T>(false), "product")?, Grid::covering(total, THREADS));
        // SAFETY: the arguments match the kernel's, and la-core checked the sizes.
        unsafe { kernel.launch(grid, &[&out, &a, &b, &call.alpha, &call.beta, &entries, &rows, &call.depth, &total]) }
    }

    fn mix_columns<T: Scalar>(&self, call: Checked<MixColumns<'_, T, Self>>) -> Result<()> {
        let ((a, source, grid), r) =
            (Rows::launch(&call.a, [call.rows, STAGED_MIXED_ROWS], [call.cols; 2]), LaunchWeights::new(&call.r));
        // SAFETY: the arguments match the kernel's, and la-core checked the sizes.
        unsafe { self.kernel(&source, "mix_columns")?.launch(grid, &[&a, &r, &(call.cols as u32)]) }
    }

    fn transpose<T: Scalar>(&self, call: Checked<Transpose<'_, T, Self>>) -> Result<()> {
        let (out, a, lanes) = (Lanes::of_target(&call.out), Lanes::of(&call.a), call.out.layout().lanes);
        let (rows, cols) = (call.rows, call.cols);
        if rows.min(cols) < TILE / 2 {
            let (kernel, total) = (self.kernel(&source::<T>(false), "transpose_small")?, rows * cols * lanes);
            let (entries, cols) = (Divisor::new(rows * cols), Divisor::new(cols));
            // SAFETY: the arguments match the kernel's, and la-core checked the sizes.
            return unsafe {
                kernel.launch(Grid::covering(total, THREADS), &[&out, &a, &entries, &rows, &cols, &total])
            };
        }
        let (kernel, down, across) =
            (self.kernel(&source::<T>(false), "transpose_tiled")?, rows.div_ceil(TILE), cols.div_ceil(TILE));
        let grid = Grid::new(down * across * lanes, THREADS);
        // SAFETY: as above; a grid that is accepted has fewer than 2^31 tiles.
        unsafe { kernel.launch(grid, &[&out, &a, &rows, &cols, &(down as u32), &(across as u32)]) }
    }

    fn update_differences<T: Scalar>(&self, call: Checked<UpdateDifferences<'_, T, Self>>) -> Result<()> {
        let (orders, shared_order, cols) = match call.orders {
            Orders::Shared(order) => (Lanes::default(), order, [order + 2, order + 3]),
            Orders::Lanes(ref orders) => (Lanes::of(orders), 0, [call.cols; 2]),
        };
        let (table, source, grid) = Rows::launch(&call.table, [call.d.layout().len, STAGED_DIFFERENCE_ROWS], cols);
        let (kernel, d) = (self.kernel(&source, "update_differences")?, Lanes::of(&call.d));
        // SAFETY: the arguments match the kernel's, la-core checked the sizes and a shared order, and
        // the kernel checks each lane's own.
        unsafe { kernel.launch(grid, &[&table, &d, &orders, &shared_order, &call.cols]) }
    }
}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<Source> {
    [false, true].into_iter().flat_map(|staged| [source::<f32>(staged), source::<f64>(staged)]).collect()
}

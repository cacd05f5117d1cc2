//! Random problems for the solver cases.

use la_core::{Context, Matrix, Result, Scalar, Vector};
use la_solve::arrow::{ArrowShape, ArrowSystem};
use la_solve::dense::Method;
use rand::Rng;

use super::oracle::widen;
use crate::support::{rng, uniform};

pub(super) const METHODS: [Method; 3] = [Method::Lu, Method::Cholesky, Method::Qr];

/// A symmetric matrix whose eigenvalues are at least `floor`, with NaN above its diagonal.
fn definite<T: Scalar>(rng: &mut impl Rng, n: usize, floor: f64) -> Vec<T> {
    let mut entry = |i: usize, j: usize| match i.cmp(&j) {
        std::cmp::Ordering::Less => f64::NAN,
        std::cmp::Ordering::Equal => floor + rng.random_range(1.0..2.0),
        std::cmp::Ordering::Greater => rng.random_range(-1.0..1.0) / n as f64,
    };
    (0..n * n).map(|at| T::of(entry(at % n, at / n))).collect()
}

/// The whole symmetric matrix of which `lower` has the lower triangle.
pub(super) fn mirrored<T: Scalar>(lower: &[T], n: usize) -> Vec<f64> {
    (0..n * n).map(|at| lower[(at % n).min(at / n) * n + (at % n).max(at / n)].widen()).collect()
}

/// A well conditioned arrow system.
#[derive(Clone)]
pub(super) struct Arrow<T> {
    pub(super) shape: ArrowShape,
    pub(super) blocks: Vec<T>,
    pub(super) couplings: Vec<T>,
    pub(super) row_gradients: Vec<T>,
    pub(super) border: Vec<T>,
    pub(super) border_gradient: Vec<T>,
    pub(super) ridges: [T; 2],
}

impl<T: Scalar> Arrow<T> {
    pub(super) fn random(rng: &mut impl Rng, (rows, d, k): (usize, usize, usize)) -> Self {
        // These couplings take at most about 1 from the border's eigenvalues, which is felt.
        let scale = T::of(((rows * d + k) as f64).sqrt().recip());
        Self {
            shape: ArrowShape { rows, d, k },
            blocks: (0..rows).flat_map(|_| definite(rng, d, 1.0)).collect(),
            couplings: uniform::<T>(rng, rows * d * k).into_iter().map(|x| x * scale).collect(),
            row_gradients: uniform(rng, rows * d),
            border: definite(rng, k, 2.0),
            border_gradient: uniform(rng, k),
            ridges: [(); 2].map(|()| T::of(rng.random_range(0.0..0.5))),
        }
    }

    pub(super) fn several(seed: u64, shapes: impl IntoIterator<Item = (usize, usize, usize)>) -> Vec<Self> {
        let mut rng = rng(seed);
        shapes.into_iter().map(|shape| Self::random(&mut rng, shape)).collect()
    }

    pub(super) fn borrowed(systems: &[Self]) -> Vec<ArrowSystem<'_, T>> {
        systems.iter().map(Self::system).collect()
    }

    pub(super) fn system(&self) -> ArrowSystem<'_, T> {
        ArrowSystem::new(self.shape)
            .rows(&self.blocks, &self.couplings, &self.row_gradients)
            .border(&self.border, &self.border_gradient)
            .ridges(self.ridges[0], self.ridges[1])
    }

    /// Calls `visit` with the row, column and value of each entry of the assembled matrix.
    pub(super) fn for_each_entry(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let ArrowShape { rows, d, k } = self.shape;
        let mut symmetric = |lower: &[T], n: usize, first: usize, ridge: T| {
            for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let ridge = if i == j { ridge.widen() } else { 0.0 };
                visit(first + i, first + j, lower[i.min(j) * n + i.max(j)].widen() + ridge);
            }
        };
        (0..rows).for_each(|row| symmetric(&self.blocks[row * d * d..], d, row * d, self.ridges[0]));
        symmetric(&self.border, k, rows * d, self.ridges[1]);
        for (at, value) in self.couplings.iter().enumerate() {
            visit(at / k, rows * d + at % k, value.widen());
            visit(rows * d + at % k, at / k, value.widen());
        }
    }

    /// The right-hand side of the assembled system.
    pub(super) fn rhs(&self) -> Vec<f64> {
        self.row_gradients.iter().chain(&self.border_gradient).map(|g| -g.widen()).collect()
    }
}

/// A batch of random dense systems on the host, each with one right-hand side.
#[derive(Clone)]
pub(super) struct Dense<T> {
    pub(super) method: Method,
    pub(super) rows: usize,
    pub(super) cols: usize,
    pub(super) lanes: usize,
    pub(super) a: Vec<T>,
    pub(super) b: Vec<T>,
}

impl<T: Scalar> Dense<T> {
    pub(super) fn random(seed: u64, method: Method, (rows, cols): (usize, usize), lanes: usize) -> Self {
        let mut rng = rng(seed);
        let a = match method {
            Method::Cholesky => (0..lanes).flat_map(|_| definite(&mut rng, rows, 0.0)).collect(),
            _ => uniform(&mut rng, rows * cols * lanes),
        };
        Self { method, rows, cols, lanes, a, b: uniform(&mut rng, rows * lanes) }
    }

    pub(super) fn upload<C: Context>(&self, context: &C) -> Result<(Matrix<T, C>, Vector<T, C>)> {
        let a = Matrix::from_slice(context, self.rows, self.cols, self.lanes, &self.a)?;
        Ok((a, Vector::from_slice(context, self.rows, self.lanes, &self.b)?))
    }

    pub(super) fn matrix_mut(&mut self, lane: usize) -> &mut [T] {
        &mut self.a[lane * self.rows * self.cols..][..self.rows * self.cols]
    }

    /// The matrix that a lane stands for.
    pub(super) fn matrix(&self, lane: usize) -> Vec<f64> {
        let stored = &self.a[lane * self.rows * self.cols..][..self.rows * self.cols];
        if self.method == Method::Cholesky { mirrored(stored, self.rows) } else { widen(stored) }
    }

    pub(super) fn rhs(&self, lane: usize) -> Vec<f64> {
        widen(&self.b[lane * self.rows..][..self.rows])
    }
}

//! The same cases in diffsol-la, on both of its CPU backends. It runs them on one thread.

use std::hint::black_box;

use diffsol_la::{DenseMatrix, FaerContext, FaerMat, NalgebraContext, NalgebraMat, Vector};

use super::{ATOL, RTOL, WEIGHTS, name, time};
use crate::harness::{Bench, Outcome, normal};

/// One of diffsol-la's backends, at one shape.
struct Peer<'a, M: DenseMatrix> {
    bench: &'a Bench,
    name: &'static str,
    context: fn(usize) -> M::C,
    shape: (usize, usize),
}

fn peers(bench: &Bench, shape: (usize, usize)) -> (Peer<'_, NalgebraMat<f64>>, Peer<'_, FaerMat<f64>>) {
    (
        Peer { bench, name: "diffsol-la-nalgebra", context: NalgebraContext::with_nbatch, shape },
        Peer { bench, name: "diffsol-la-faer", context: FaerContext::with_nbatch, shape },
    )
}

pub(super) fn core_cases(bench: &Bench, shape: (usize, usize)) -> Outcome {
    let (nalgebra, faer) = peers(bench, shape);
    nalgebra.core_cases().and(faer.core_cases())
}

pub(super) fn other_cases(bench: &Bench, shape: (usize, usize)) -> Outcome {
    let (nalgebra, faer) = peers(bench, shape);
    nalgebra.other_cases().and(faer.other_cases())
}

impl<M: DenseMatrix<T = f64>> Peer<'_, M> {
    fn random(&self, seed: u64, len: usize, lanes: usize) -> M::V {
        M::V::from_vec(normal(seed, len * lanes), (self.context)(lanes))
    }

    fn case<R>(&self, operation: &str, elements: usize, mut run: impl FnMut() -> R) -> Outcome {
        time(self.bench, &name(operation, self.shape), self.name, elements, &mut || {
            black_box(run());
            Ok(())
        })
    }

    fn core_cases(&self) -> Outcome {
        let (len, lanes) = self.shape;
        let (x, mut y, count) = (self.random(1, len, lanes), self.random(2, len, lanes), len * lanes);
        let atol = M::V::from_element(len, ATOL, (self.context)(1));
        self.case("axpy", 3 * count, || y.axpy(0.5, &x, 1.0))?;
        self.case("norm2", count, || x.norm(2))?;
        self.case("error_norm", 2 * count + len, || x.squared_norm(&y, &atol, RTOL))
    }

    fn other_cases(&self) -> Outcome {
        let (len, lanes) = self.shape;
        let (x, mut y, count) = (self.random(1, len, lanes), self.random(2, len, lanes), len * lanes);
        let (alpha, shared) = (self.random(3, 1, lanes), self.random(4, len, 1));
        let (used, cols) = (WEIGHTS.len(), WEIGHTS.len() + 2);
        let mut table = M::from_vec(len, cols, normal(5, count * cols), (self.context)(lanes));
        let mix = [0.25; WEIGHTS.len() * WEIGHTS.len()];
        self.case("copy", 2 * count, || y.copy_from(&x))?;
        self.case("axpy_shared", 2 * count + len, || y.axpy(0.5, &shared, 1.0))?;
        self.case("axpy_per_lane", 3 * count + lanes, || y.batched_axpy(&alpha, &x, 1.0))?;
        self.case("combine_columns", (used + 1) * count, || table.gemv_cols(0, used, 1.0, &WEIGHTS, 0.0, &mut y))?;
        self.case("mix_columns", 2 * used * count, || table.mul_cols_by(used, &mix))?;
        self.case("update_differences", 2 * cols * count, || table.update_backward_diff(cols - 3, &x))
    }
}

//! Finds the pivots that are nothing but rounding error.
//!
//! A pivot's *amplification* is its relative change, to first order, when every product that went
//! into the factors so far changes by an independent relative error of 1. It counts the error that
//! arrives through earlier steps, and no scaling of the matrix changes it, so long as the rows keep
//! their order. A pivot fails when its amplification times the [`tolerance`] reaches 1.
//!
//! This review costs more than the factorisation, so tuned kernels screen their lanes first. With `U`
//! for the upper factor, the screen solves `U z = s`, choosing each `s[k]` as 1 or -1 so that it adds
//! to the size of `z[k]`. A lane is reviewed unless every `|z[k]| (|U[0, k]| + |U[k, k]|)` is under
//! the [`screen_limit`]. For QR, every reflection's scale must also exceed [`least_reflector_scale`].

mod balance;
mod border;
mod cholesky_qr;
mod lu;
mod pivoted_qr;
mod scaled_rows;

pub use border::ArrowMatrix;
pub use cholesky_qr::review;
pub(super) use cholesky_qr::review_cholesky;
pub use lu::reviewed_lu;
pub use pivoted_qr::PivotedQr;
pub use scaled_rows::{pivot_if_better, qr_of_any_rank};

use super::Method;
use crate::{Scalar, Status};

/// The status and the index of the pivot that failed.
pub type Failure = (Status, usize);

/// The [`tolerance`] of a single term, in units of the machine epsilon.
pub const TOLERANCE_EPSILONS: f64 = 4.0;

/// Rows of an arrow system are summed in chunks, so the error of the sum all but stops growing at
/// this many terms.
pub const MOST_SUMMED_TERMS: usize = 4096;

/// Balanced pivoting replaces partial pivoting only if it divides the amplification by this much.
pub const BALANCING_GAIN: f64 = 4.0;

/// QR is pivoted only if that divides the amplification by this much. A matrix is well scaled if the sizes
/// of its rows are within this factor of each other, and so are those of its columns.
pub const PIVOTING_GAIN: f64 = 16.0;

/// The relative error that rounding is taken to leave in a sum of `terms` products.
pub fn tolerance<T: Scalar>(terms: usize) -> T {
    T::of(TOLERANCE_EPSILONS * (terms as f64).sqrt()) * T::epsilon()
}

/// The [`tolerance`] of LU of order `n`. Equal entries round alike, as in the Laplacian of a complete
/// graph, and the second term allows for their errors adding up rather than cancelling.
fn lu_tolerance<T: Scalar>(n: usize) -> T {
    tolerance::<T>(n) + T::of(n as f64) * T::epsilon()
}

/// The screen passes a lane whose probe stays under this.
///
/// A pivot of rounding error takes the probe to about `1 / ε`, or for Cholesky, whose factor holds
/// roots, to the root of that. An earlier small pivot can split this growth in two, so the limit is
/// about the root of it.
pub fn screen_limit<T: Scalar>(method: Method) -> T {
    let root = T::epsilon().sqrt().recip();
    if method == Method::Cholesky { root.sqrt() } else { root / T::of(4.0) }
}

/// The screen passes a QR whose reflections all have scales above this.
///
/// A scale exceeds 1 by the pivot row's share of its column's norm. A row whose share is slight may be much
/// lighter than those below it, and then is lost in their rounding, which need not show in `R`.
pub fn least_reflector_scale<T: Scalar>() -> T {
    T::one() + T::epsilon().sqrt()
}

/// How many scalars of working memory the review of `cols` columns needs.
pub fn work_len(cols: usize) -> usize {
    3 * cols
}

/// The Euclidean norm, summed in units of the largest value so that squares stay in range.
fn norm<T: Scalar>(values: impl Iterator<Item = T> + Clone) -> T {
    let unit = values.clone().fold(T::min_positive_value(), |largest, x| largest.max(x.abs()));
    let per_unit = unit.recip();
    unit * values.map(|x| (x * per_unit).powi(2)).sum::<T>().sqrt()
}

/// Whether a pivot with this amplification keeps any digit. NaN keeps none.
fn survives<T: Scalar>(amplification: T, tolerance: T) -> bool {
    amplification * tolerance < T::one()
}

//! Dense linear solves and least squares, one small system to a lane.
//!
//! [`solve`] factors and solves in one pass. [`Factors`] keeps the factors, to solve with them
//! many times. A lane that fails gets a status and NaN, and changes no other lane.

mod factors;
mod row_major;
mod sides;
mod solution;

pub use factors::{Factors, LogDet};
use la_core::backend::check;
pub use la_core::solver::Method;
use la_core::solver::{Factorization, Matrices};
use la_core::{Context, Result, Scalar};
pub use row_major::{Coefficients, RowMajor};
use sides::sealed::{OldValues, SidesMut as _};
pub use sides::{RightSides, RightSidesMut};
pub use solution::DenseSolution;

/// Solves `a x = b` in every lane, in the sense of least squares for [`Method::Qr`].
///
/// `b` is a vector, or a matrix with a right-hand side in each column; `x` is of the same kind.
/// Either matrix may be a [`RowMajor`].
/// The lanes of `a` and `b` broadcast, and a matrix that lanes share is factored once.
///
/// ```
/// use manylane::prelude::*;
///
/// let cpu = Cpu::new()?;
/// let a = Matrix::from_slice(&cpu, 2, 2, 2, &[2.0, 1.0, 1.0, 3.0, 1.0, 0.0, 1.0, 0.0])?;
/// let b = Vector::from_slice(&cpu, 2, 1, &[3.0, 4.0])?;
/// let solution = dense::solve(dense::Method::Lu, &a, &b)?;
/// assert_eq!(solution.statuses()?, [Status::Success, Status::Singular]);
/// assert_eq!(solution.x().lane(0)?.to_vec()?, [1.0, 1.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
pub fn solve<'a, T: Scalar, C: Context, B: RightSides<T, C>>(
    method: Method,
    a: impl Coefficients<'a, T, C>,
    b: &B,
) -> Result<DenseSolution<B::Owned, C>> {
    let (a, sides) = (a.into_matrices(), b.as_matrices()?);
    let mut solution = DenseSolution::scratch(&sides, a.cols(), check::result_lanes([a.lanes(), sides.lanes()]))?;
    solve_matrices(method, a, b, &mut solution)?;
    Ok(solution)
}

/// [`solve`], into the memory of an earlier solution, whose lanes `a` and `b` broadcast into.
pub fn solve_into<'a, T: Scalar, C: Context, B: RightSides<T, C>>(
    method: Method,
    a: impl Coefficients<'a, T, C>,
    b: &B,
    solution: &mut DenseSolution<B::Owned, C>,
) -> Result<()> {
    solve_matrices(method, a.into_matrices(), b, solution)
}

fn solve_matrices<T: Scalar, C: Context, B: RightSides<T, C>>(
    method: Method,
    a: Matrices<'_, T, C>,
    b: &B,
    solution: &mut DenseSolution<B::Owned, C>,
) -> Result<()> {
    let DenseSolution { x, outcomes } = solution;
    b.read_columns(|b| x.write_columns(OldValues::Ignored, |x| Factorization::solve_once(method, a, b, x, outcomes)))
}

//! Products and column updates.

use la_core::{Buffer, Context, Matrix, Scalar};

use super::{Matrices, width};
use crate::harness::Outcome;
use crate::support::{rng, uniform};
use crate::vector::batch::{Batch, Expected, Placement, Setup, check_vector, for_each_setup};

const ALPHA: f64 = 1.5;

/// `α·Σ term(i) + old`.
fn product(depth: usize, term: impl Fn(usize) -> f64, old: f64) -> Expected {
    Expected::sum((0..depth).map(|at| ALPHA * term(at)).chain([old]))
}

/// A `β` that is zero in about half of the setups.
fn beta(setup: Setup) -> f64 {
    [0.0, -0.5, 0.0, 1.0][(setup.len / 2 + setup.lanes()) % 4]
}

pub fn gemv<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (depth, beta) = (width(setup, &[2, 7, 0, 70, 1]), beta(setup));
        let (mut y, x) = (Batch::new(context, setup, 0)?, Batch::with_len(context, setup, 2, depth)?);
        let a = Matrices::new(context, setup, 1, (setup.len, depth))?;
        y.view_mut().gemv(T::of(ALPHA), a.view(), x.view(), T::of(beta))?;
        y.check(&|lane, row| product(depth, |at| a.at(lane, row, at) * x.at(lane, at), beta * y.at(lane, row)))
    })
}

pub fn combine_columns<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (weights, beta) = (uniform::<T>(&mut rng(5), width(setup, &[2, 6, 64, 0, 65])), beta(setup));
        let (mut y, a) =
            (Batch::new(context, setup, 0)?, Matrices::new(context, setup, 1, (setup.len, weights.len() + 1))?);
        y.view_mut().combine_columns(T::of(ALPHA), a.view().columns(1..)?, &weights, T::of(beta))?;
        y.check(&|lane, row| {
            product(weights.len(), |at| a.at(lane, row, at + 1) * weights[at].widen(), beta * y.at(lane, row))
        })
    })
}

fn check_gemm<T: Scalar, C: Context>(context: &C, setup: Setup, cols: usize, depth: usize) -> Outcome {
    let (mut out, beta) = (Matrices::new(context, setup, 0, (setup.len, cols))?, beta(setup));
    let (a, b) =
        (Matrices::new(context, setup, 1, (setup.len, depth))?, Matrices::new(context, setup, 2, (depth, cols))?);
    out.view_mut().gemm(T::of(ALPHA), a.view(), b.view(), T::of(beta))?;
    out.check(&|lane, row, col| {
        product(depth, |at| a.at(lane, row, at) * b.at(lane, at, col), beta * out.at(lane, row, col))
    })
}

pub fn gemm<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        check_gemm::<T, C>(context, setup, width(setup, &[2, 0, 17, 3]), width(setup, &[2, 18, 0, 5, 1]))
    })
}

/// The shapes that backends hand to a tuned library, or cut into several tasks.
pub fn large_products<T: Scalar, C: Context>(context: &C) -> Outcome {
    use Placement::*;
    for (len, cols, depth) in [(40, 33, 50), (3, 1, 5000), (70, 1, 1000), (66, 150, 31), (1, 300, 300)] {
        for slots in [
            [(2, Whole); 4],
            [(3, Column), (1, Column), (3, Shifted), (1, Whole)],
            [(4, Whole), (4, Column), (2, Whole), (1, Whole)],
        ] {
            check_gemm::<T, C>(context, Setup { len, slots }, cols, depth)
                .map_err(|error| format!("{len}×{cols}×{depth}: {error}"))?;
        }
    }
    Ok(())
}

pub fn add_outer<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let weights = uniform::<T>(&mut rng(5), width(setup, &[2, 7, 0]));
        let (mut a, x) =
            (Matrices::new(context, setup, 0, (setup.len, weights.len()))?, Batch::new(context, setup, 1)?);
        a.view_mut().add_outer(T::of(ALPHA), x.view(), &weights)?;
        a.check(&|lane, row, col| product(1, |_| x.at(lane, row) * weights[col].widen(), a.at(lane, row, col)))
    })
}

pub fn mix_columns<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let cols = width(setup, &[2, 6, 8, 9, 0, 1]);
        let (r, shared) = (Matrices::new(context, setup, 1, (cols, cols))?, uniform::<T>(&mut rng(5), cols * cols));
        for per_lane in [false, true] {
            let mut a = Matrices::new(context, setup, 0, (setup.len, cols + 1))?;
            match per_lane {
                true => a.view_mut().columns_mut(..cols)?.mix_columns_per_lane(r.view())?,
                false => a.view_mut().columns_mut(..cols)?.mix_columns(&shared)?,
            }
            let weight = |lane, at, col| if per_lane { r.at(lane, at, col) } else { shared[col * cols + at].widen() };
            a.check(&|lane, row, col| match col < cols {
                true => Expected::sum((0..cols).map(|at| a.at(lane, row, at) * weight(lane, at, col))),
                false => Expected::exactly(a.at(lane, row, col)),
            })?;
        }
        Ok(())
    })
}

pub fn update_differences<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (cols, d) = (width(setup, &[3, 8, 13]), Batch::<T, C>::new(context, setup, 2)?);
        // From −1 to one past the highest order that fits: lanes at both ends are left alone.
        let orders: Vec<_> =
            (0..setup.slots[1].0).map(|lane| ((3 * lane + setup.len + 1) % (cols + 1)) as i32 - 1).collect();
        for shared in [Some(cols - 3), None] {
            let mut table = Matrices::new(context, setup, 0, (setup.len, cols))?;
            match shared {
                Some(order) => table.view_mut().update_differences(order, d.view())?,
                None => {
                    table.view_mut().update_differences_per_lane(&Buffer::from_slice(context, &orders)?, d.view())?
                }
            }
            table.check(&|lane, row, col| {
                let (old, d) = (|col| table.at(lane, row, col), d.at(lane, row));
                match shared.or_else(|| usize::try_from(orders[lane * orders.len() / setup.lanes()]).ok()) {
                    Some(q) if q + 2 < cols && col <= q + 2 => {
                        Expected::sum((col..=q + 1).map(old).chain([d, -old(q + 1)]))
                    }
                    _ => Expected::exactly(old(col)),
                }
            })?;
        }
        Ok(())
    })
}

/// With `β = 0` a NaN in the result goes, and one in a factor reaches its own row and no other.
pub fn products_treat_nan_by_the_rules<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (rows, cols, depth) in [(3, 1, 3), (3, 1, 300), (5, 4, 3), (40, 40, 40)] {
        let (mut a, b) = (
            Matrix::constant(context, rows, depth, 3, T::one())?,
            Matrix::constant(context, depth, cols, 1, T::one())?,
        );
        a.set(1, 0, depth - 1, T::nan())?;
        for alpha in [1.0, 0.0] {
            let mut out = Matrix::constant(context, rows, cols, 3, T::nan())?;
            out.gemm(T::of(alpha), &a, &b, T::zero())?;
            let expected =
                |lane, at| Expected::exactly(if (lane, at % rows) == (1, 0) { f64::NAN } else { alpha * depth as f64 });
            check_vector(&out.into_vector(), (rows * cols, 3), &expected)?;
        }
    }
    Ok(())
}

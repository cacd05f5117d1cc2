//! The portable bodies of the matrix kernels: plain loops on the host, which define the results.

use super::kernels::{MAX_MIXED_COLUMNS, MixColumns, Orders, Product, Transpose, UpdateDifferences, Weights};
use crate::backend::{Checked, Host};
use crate::{Context, Result, Scalar};

impl<'a, T: Scalar, C: Context> Weights<'a, T, C> {
    fn host(&self) -> Result<Host<'a, T>> {
        match self {
            Self::Host(values) => Ok(Host::shared(values)),
            Self::Lanes(operand) => operand.host(),
        }
    }
}

/// Row `row` of `a`, which has `rows` rows, times the column `b`.
fn row_times_column<T: Scalar>(a: &[T], rows: usize, row: usize, b: &[T]) -> T {
    T::of(b.iter().enumerate().map(|(at, b)| a[at * rows + row].widen() * b.widen()).sum())
}

impl<T: Scalar, C: Context> Checked<Product<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<()> {
        let Product { out, a, b, alpha, beta, rows, depth, .. } = self.into_inner();
        let (a, b) = (a.host()?, b.host()?);
        out.update(|lane, out| {
            for (out, b) in out.chunks_mut(rows).zip(b.lane(lane).chunks(depth)) {
                for (row, out) in out.iter_mut().enumerate() {
                    let product = alpha * row_times_column(a.lane(lane), rows, row, b);
                    *out = if beta == T::zero() { product } else { product + beta * *out };
                }
            }
        })
    }
}

impl<T: Scalar, C: Context> Checked<MixColumns<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<()> {
        let MixColumns { a, r, rows, cols } = self.into_inner();
        let r = r.host()?;
        a.update(|lane, a| {
            for row in 0..rows {
                let mut mixed = [T::zero(); MAX_MIXED_COLUMNS];
                for (mixed, r) in mixed.iter_mut().zip(r.lane(lane).chunks(cols)) {
                    *mixed = row_times_column(a, rows, row, r);
                }
                (0..cols).for_each(|col| a[col * rows + row] = mixed[col]);
            }
        })
    }
}

impl<T: Scalar, C: Context> Checked<Transpose<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<()> {
        let Transpose { out, a, rows, cols } = self.into_inner();
        let a = a.host()?;
        out.update(|lane, out| {
            for (at, &value) in a.lane(lane).iter().enumerate() {
                out[at % rows * cols + at / rows] = value;
            }
        })
    }
}

impl<T: Scalar, C: Context> Checked<UpdateDifferences<'_, T, C>> {
    /// Runs the portable body.
    pub fn portable(self) -> Result<()> {
        let UpdateDifferences { table, d, orders, cols } = self.into_inner();
        let (rows, d) = (d.layout().len, d.host()?);
        let (shared, per_lane) = match orders {
            Orders::Shared(order) => (Some(order), None),
            Orders::Lanes(orders) => (None, Some(orders.host()?)),
        };
        table.update(|lane, table| {
            let order = per_lane.as_ref().map_or(shared, |orders| usize::try_from(orders.lane(lane)[0]).ok());
            let Some(order) = order.filter(|order| order + 2 < cols) else { return };
            for (row, &d) in d.lane(lane).iter().enumerate() {
                table[(order + 2) * rows + row] = d - table[(order + 1) * rows + row];
                for col in (0..=order + 1).rev() {
                    let above = table[(col + 1) * rows + row];
                    table[col * rows + row] += above;
                }
            }
        })
    }
}

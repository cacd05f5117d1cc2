//! LU with partial pivoting, inside a program.

use la_core::program::build::{Builder, Int, Scratch};
use la_core::program::{Condition, Expr};

use super::unroll::{LocalArray, Unroller, known};

/// Larger systems loop over scratch, since unrolled code grows as the cube of the size.
const LARGEST_UNROLLED: usize = 8;

/// The factors of one small matrix for each worker, visible to the end of the block that made them.
///
/// Rows are exchanged only to the right of the pivot, so a solve applies each exchange just
/// before that column's elimination. The diagonal holds reciprocals.
pub(crate) struct SmallLu<'b> {
    unroller: Unroller<'b>,
    /// Column after column.
    entry: Box<dyn Fn(Int) -> Expr>,
    pivots: Pivots,
    solution: LocalArray,
    regular: Condition,
}

/// The exchanges that bring each column's pivot to the diagonal.
enum Pivots {
    /// Variables cannot be indexed at run time. So the diagonal's row swaps with each row below it
    /// that has a larger entry, and these say for each column which did.
    Swaps(Vec<Vec<Condition>>),
    /// The one row that each column exchanges with.
    Rows(Scratch<i64>),
}

fn exchange_if(condition: Condition, array: &LocalArray, i: Int, j: Int) {
    let (first, second) = (array.get(i), array.get(j));
    array.set(i, condition.select(second, first));
    array.set(j, condition.select(first, second));
}

impl Pivots {
    /// Brings the largest entry of column `k` of `a`, from the diagonal down, to the diagonal.
    fn choose(&mut self, unroller: Unroller<'_>, a: &LocalArray, k: Int) {
        let (b, n) = (unroller.b, unroller.size);
        let size = |row: Int| a.get(k * n + row).abs();
        let exchange_rows = |condition, row| unroller.each(k, n, |j| exchange_if(condition, a, j * n + k, j * n + row));
        match self {
            Self::Swaps(columns) => {
                let mut swaps = Vec::new();
                unroller.each(k + 1, n, |i| {
                    let is_larger = size(i).gt(size(k));
                    exchange_rows(is_larger, i);
                    swaps.push(is_larger);
                });
                columns.push(swaps);
            }
            Self::Rows(rows) => {
                let (row, largest) = (b.var_int(k), b.var(size(k)));
                unroller.each(k + 1, n, |i| {
                    let size = size(i);
                    let is_larger = size.gt(largest.get());
                    row.set(Int::select(is_larger, i, row.get()));
                    largest.set(is_larger.select(size, largest.get()));
                });
                let row = row.get();
                rows.set(k, row);
                b.when(row.ne(k), || exchange_rows(true.into(), row));
            }
        }
    }

    /// Makes the exchanges of column `k` in a right-hand side.
    fn apply(&self, x: &LocalArray, k: Int) {
        match self {
            Self::Swaps(columns) => {
                (1..).zip(&columns[known(k)]).for_each(|(below, &swapped)| exchange_if(swapped, x, k, k + below));
            }
            Self::Rows(rows) => exchange_if(true.into(), x, k, rows.get(k)),
        }
    }
}

impl<'b> SmallLu<'b> {
    /// Factors the `n × n` matrix with the entries `entry(row, column)`.
    pub fn factor(b: &'b Builder, n: usize, entry: impl Fn(usize, usize) -> Expr) -> Self {
        let unroller = Unroller::new(b, n, LARGEST_UNROLLED);
        let (a, entries) = (unroller.array(n * n), (0..n * n).map(|k| entry(k % n, k / n)).collect::<Vec<_>>());
        // One loop for the zeros keeps the code of a sparse matrix short.
        let is_zero = |entry: &Expr| !unroller.is_unrolled() && entry.as_constant() == Some(0.0);
        if entries.iter().any(is_zero) {
            unroller.fill(&a, |_| 0.0.into());
        }
        entries.iter().enumerate().filter(|(_, entry)| !is_zero(entry)).for_each(|(k, entry)| a.set(k, entry));

        let mut pivots =
            if unroller.is_unrolled() { Pivots::Swaps(Vec::new()) } else { Pivots::Rows(b.scratch_int(n)) };
        let regular = b.var_bool(true);
        unroller.each(0, n, |k| {
            pivots.choose(unroller, &a, k);
            let (column, reciprocal) = (k * n, a.get(k * n + k).recip());
            a.set(column + k, reciprocal);
            regular.set(regular.get() & (reciprocal.is_finite() & reciprocal.ne(0.0)));
            unroller.each(k + 1, n, |i| a.set(column + i, a.get(column + i) * reciprocal));
            unroller.each(k + 1, n, |j| {
                let (target, factor) = (j * n, a.get(j * n + k));
                // A branch is cheaper than a loop, but not than a few unrolled products.
                b.when(if unroller.is_unrolled() { true.into() } else { factor.ne(0.0) }, || {
                    unroller.each(k + 1, n, |i| a.set(target + i, a.get(target + i) - a.get(column + i) * factor));
                });
            });
        });
        Self { unroller, entry: a.into_reader(), pivots, solution: unroller.array(n), regular: regular.get() }
    }

    /// Whether every pivot was finite and not zero.
    pub fn is_regular(&self) -> Condition {
        self.regular
    }

    /// The `x` with `A·x = rhs`.
    pub fn solve(&self, rhs: &[Expr]) -> Vec<Expr> {
        let (unroller, n, x) = (self.unroller, self.unroller.size, &self.solution);
        let eliminate = |k: Int, start: Int, end: Int| {
            let solved = x.get(k);
            unroller.each(start, end, |i| x.set(i, x.get(i) - (self.entry)(k * n + i) * solved));
        };
        rhs.iter().enumerate().for_each(|(i, value)| x.set(i, value));
        unroller.each(0, n, |k| {
            self.pivots.apply(x, k);
            eliminate(k, k + 1, n.into());
        });
        unroller.each(0, n, |done| {
            let k = Int::from(n - 1) - done;
            x.set(k, x.get(k) * (self.entry)(k * n + k));
            eliminate(k, 0.into(), k);
        });
        x.values()
    }
}

//! LU with partial pivoting, inside a program.

use super::builder::{Array, Builder};
use super::expr::{Condition, Expr};
use super::int::Int;

/// Larger systems loop over scratch, since unrolled code grows as the cube of the size.
const LARGEST_UNROLLED: usize = 8;

/// The factors of one small matrix per worker, visible to the end of the block that made them.
///
/// Rows are exchanged only to the right of the pivot, so a solve applies each exchange just
/// before that column's elimination. The diagonal holds reciprocals.
#[derive(Debug)]
pub struct SmallLu {
    n: usize,
    factors: Factors,
    regular: Condition,
}

#[derive(Debug)]
enum Factors {
    /// `exchanges` says, for each column in turn and each row below it, whether the two swap.
    Unrolled {
        entries: Vec<Expr>,
        exchanges: Vec<Condition>,
    },
    Looped {
        entries: Array,
        pivots: Array<Int>,
        work: Array,
    },
}

fn exchange(values: &mut [Expr], i: usize, j: usize, condition: Condition) {
    (values[i], values[j]) = (condition.select(values[j], values[i]), condition.select(values[i], values[j]));
}

fn exchange_stored(array: Array, i: Int, j: Int) {
    let (first, second) = (array.get(i), array.get(j));
    array.set(i, second);
    array.set(j, first);
}

fn is_usable(reciprocal: Expr) -> Condition {
    reciprocal.is_finite() & reciprocal.ne(0.0)
}

impl SmallLu {
    /// Factors the `n × n` matrix with the entries `entry(row, column)`.
    pub fn factor(b: &Builder, n: usize, entry: impl Fn(usize, usize) -> Expr) -> Self {
        let entries = (0..n * n).map(|k| entry(k % n, k / n)).collect();
        if n <= LARGEST_UNROLLED { Self::unrolled(n, entries) } else { Self::looped(b, n, entries) }
    }

    fn unrolled(n: usize, mut a: Vec<Expr>) -> Self {
        let (mut exchanges, mut regular) = (Vec::new(), Condition::from(true));
        for k in 0..n {
            for i in k + 1..n {
                let larger = a[i + k * n].abs().gt(a[k + k * n].abs());
                (k..n).for_each(|j| exchange(&mut a, k + j * n, i + j * n, larger));
                exchanges.push(larger);
            }
            let reciprocal = a[k + k * n].recip();
            a[k + k * n] = reciprocal;
            regular &= is_usable(reciprocal);
            for i in k + 1..n {
                a[i + k * n] *= reciprocal;
                for j in k + 1..n {
                    a[i + j * n] = a[i + j * n] - a[i + k * n] * a[k + j * n];
                }
            }
        }
        Self { n, factors: Factors::Unrolled { entries: a, exchanges }, regular }
    }

    fn looped(b: &Builder, n: usize, values: Vec<Expr>) -> Self {
        let (a, pivots, work) = (b.scratch(n * n), b.scratch_int(n), b.scratch(n));
        if values.iter().any(|value| value.as_constant() == Some(0.0)) {
            b.for_range(0, n * n, |k| a.set(k, 0.0));
        }
        for (k, value) in values.into_iter().enumerate() {
            if value.as_constant() != Some(0.0) {
                a.set(k, value);
            }
        }
        let regular = b.var_bool(true);
        b.for_range(0, n, |k| {
            let column = k * n;
            let (row, largest) = (b.var_int(k), b.var(a.get(column + k).abs()));
            b.for_range(k + 1, n, |i| {
                let size = a.get(column + i).abs();
                let larger = size.gt(largest.get());
                row.set(Int::select(larger, i, row.get()));
                largest.set(larger.select(size, largest.get()));
            });
            let row = row.get();
            pivots.set(k, row);
            b.when(row.ne(k), || b.for_range(k, n, |j| exchange_stored(a, j * n + k, j * n + row)));
            let reciprocal = a.get(column + k).recip();
            a.set(column + k, reciprocal);
            regular.set(regular.get() & is_usable(reciprocal));
            b.for_range(k + 1, n, |i| a.set(column + i, a.get(column + i) * reciprocal));
            b.for_range(k + 1, n, |j| {
                let (target, factor) = (j * n, a.get(j * n + k));
                b.when(factor.ne(0.0), || {
                    b.for_range(k + 1, n, |i| {
                        a.set(target + i, a.get(target + i) - a.get(column + i) * factor);
                    });
                });
            });
        });
        Self { n, factors: Factors::Looped { entries: a, pivots, work }, regular: regular.get() }
    }

    /// Whether every pivot was finite and not zero.
    pub fn is_regular(&self) -> Condition {
        self.regular
    }

    /// The `x` with `A·x = rhs`.
    pub fn solve(&self, b: &Builder, rhs: &[Expr]) -> Vec<Expr> {
        let n = self.n;
        match &self.factors {
            Factors::Unrolled { entries: a, exchanges } => {
                let (mut x, mut exchanges) = (rhs.to_vec(), exchanges.iter());
                for k in 0..n {
                    (k + 1..n).zip(&mut exchanges).for_each(|(i, &c)| exchange(&mut x, k, i, c));
                    (k + 1..n).for_each(|i| x[i] = x[i] - a[i + k * n] * x[k]);
                }
                for k in (0..n).rev() {
                    x[k] *= a[k + k * n];
                    (0..k).for_each(|i| x[i] = x[i] - a[i + k * n] * x[k]);
                }
                x
            }
            &Factors::Looped { entries: a, pivots, work: x } => {
                let eliminate = |k: Int, start: Int, end: Int| {
                    let known = x.get(k);
                    b.for_range(start, end, |i| x.set(i, x.get(i) - a.get(k * n + i) * known));
                };
                x.set_from(0, rhs);
                b.for_range(0, n, |k| {
                    exchange_stored(x, k, pivots.get(k));
                    eliminate(k, k + 1, n.into());
                });
                b.for_range(0, n, |done| {
                    let k = Int::from(n - 1) - done;
                    x.set(k, x.get(k) * a.get(k * n + k));
                    eliminate(k, 0.into(), k);
                });
                x.first(n)
            }
        }
    }
}

//! Factorisations of one contiguous column-major matrix, with SIMD along its columns.
//!
//! LU and Cholesky are faer's. Give them aligned memory, so that their bits cannot depend on where
//! a lane lies. QR is not, because faer stores its reflections in another form.

use std::ops::Range;

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::{MatMut, Par};
use la_core::Status;
use la_core::solver::rounding::{self, Failure};
use la_core::solver::{DenseShape, Method};
use pulp::Simd;

use super::take;
use crate::simd::{Pack, Real};

/// The columns that a substitution takes at once.
const BLOCK: usize = 4;

/// Finds the first pivot at fault from the diagonal of the factors.
pub(super) fn first_failure<T: Real>(method: Method, diagonal: impl Iterator<Item = T>) -> Option<Failure> {
    diagonal.enumerate().find_map(|(k, pivot)| match method {
        _ if pivot.is_finite() && pivot != T::zero() => None,
        Method::Cholesky => Some((Status::NotPositiveDefinite, k)),
        _ if pivot.is_finite() => Some((Status::Singular, k)),
        _ => Some((Status::NotFinite, k)),
    })
}

/// How many scalars of working memory [`lu`], [`cholesky`] and the review of their pivots need.
pub(super) fn work_len<T: Real>(n: usize) -> usize {
    let lu = lu_in_place_scratch::<u32, T>(n, n, Par::Seq, Default::default());
    let cholesky = cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default());
    rounding::work_len(n).max(n + lu.or(cholesky).unaligned_bytes_required().div_ceil(size_of::<T>()))
}

fn stack<T: Real>(work: &mut [T]) -> &mut MemStack {
    let bytes = size_of_val(work);
    // SAFETY: the bytes are `work`'s. faer leaves only scalars and indices in them, which have no
    // padding, so they stay initialised.
    MemStack::new(unsafe { std::slice::from_raw_parts_mut(work.as_mut_ptr().cast(), bytes) })
}

pub(super) fn lu<T: Real>(a: &mut [T], n: usize, order: &mut [u32], mut work: &mut [T]) -> Option<Failure> {
    let inverse = &mut bytemuck::cast_slice_mut(take(&mut work, n))[..n];
    let matrix = MatMut::from_column_major_slice_mut(a, n, n);
    lu_in_place(matrix, order, inverse, Par::Seq, stack(work), Default::default());
    first_failure(Method::Lu, a.iter().step_by(n + 1).copied())
}

/// Reads the lower triangle, and leaves zeros above the factor.
pub(super) fn cholesky<T: Real>(a: &mut [T], n: usize, work: &mut [T]) -> Option<Failure> {
    let clear_upper = |a: &mut [T]| (1..n).for_each(|j| a[j * n..][..j].fill(T::zero()));
    clear_upper(a);
    let matrix = MatMut::from_column_major_slice_mut(a, n, n);
    let outcome = cholesky_in_place(matrix, Default::default(), Par::Seq, stack(work), Default::default());
    clear_upper(a);
    match outcome {
        Ok(_) => first_failure(Method::Cholesky, a.iter().step_by(n + 1).copied()),
        Err(LltError::NonPositivePivot { index }) => Some((Status::NotPositiveDefinite, index)),
    }
}

#[inline(always)]
pub(super) fn qr<T: Real, S: Simd>(simd: S, shape: DenseShape, a: &mut [T], scales: &mut [T]) -> Option<Failure> {
    let largest = |values: &[T]| values.iter().fold(T::zero(), |largest, x| largest.max(x.abs()));
    for (k, scale) in scales.iter_mut().enumerate() {
        let (column, rest) = a[k * shape.rows..].split_at_mut(shape.rows);
        let (above, below) = column.split_at_mut(k);
        // The column is summed in units of its largest entry, so that squares stay in range.
        let unit = largest(below).max(T::min_positive_value());
        multiply(below, unit.recip());
        let (head, norm) = (below[0], dot(simd, below, below).sqrt());
        let diagonal = if head < T::zero() { norm } else { -norm };
        if !(norm * unit).is_finite() {
            return Some((Status::NotFinite, k));
        }
        if norm * unit <= shape.rank_tolerance::<T>() * largest(above) {
            return Some((Status::Singular, k));
        }
        *scale = (diagonal - head) / diagonal;
        multiply(below, (head - diagonal).recip());
        below[0] = diagonal * unit;
        for later in rest.chunks_exact_mut(shape.rows) {
            reflect(simd, &below[1..], *scale, &mut later[k..]);
        }
    }
    None
}

/// Whether factors pass the screen that [`rounding`] describes. `probe` is working memory for a row.
#[inline(always)]
pub(super) fn passes_screen<T: Real, S: Simd>(simd: S, shape: DenseShape, a: &[T], probe: &mut [T]) -> bool {
    let (DenseShape { method, rows, cols, .. }, limit) = (shape, rounding::screen_limit(shape.method));
    if method == Method::Cholesky {
        return cholesky_passes_screen(simd, a, |k| a[k].abs() + a[k * rows + k], probe);
    }
    probe.fill(T::zero());
    let mut passes = true;
    for k in (0..cols).rev() {
        let column = &a[k * rows..][..=k];
        let known = (probe[k] + probe[k].signum()) / column[k];
        add_multiple(simd, &mut probe[..k], -known, &column[..k]);
        passes &= known.abs() * (column[0].abs() + column[k].abs()) < limit;
    }
    passes
}

/// The screen of a Cholesky factor, each of whose rows counts as having the given `size`.
#[inline(always)]
pub(super) fn cholesky_passes_screen<T: Real, S: Simd>(
    simd: S,
    lower: &[T],
    size: impl Fn(usize) -> T,
    probe: &mut [T],
) -> bool {
    let (n, limit) = (probe.len(), rounding::screen_limit(Method::Cholesky));
    let mut passes = true;
    for k in (0..n).rev() {
        let column = &lower[k * n..][k..n];
        let sum = -dot(simd, &column[1..], &probe[k + 1..]);
        probe[k] = (sum + sum.signum()) / column[0];
        passes &= probe[k].abs() * size(k) < limit;
    }
    passes
}

/// Replaces the right-hand side `x`, already in LU's row order, with its solution.
#[inline(always)]
pub(super) fn substitute<T: Real, S: Simd>(simd: S, shape: DenseShape, a: &[T], scales: &[T], x: &mut [T]) {
    if shape.method == Method::Cholesky {
        return cholesky_substitute(simd, a, x);
    }
    let (rows, n) = (shape.rows, shape.cols);
    let column = |k: usize| &a[k * rows..][..rows];
    if shape.method == Method::Qr {
        for (k, &scale) in scales.iter().enumerate() {
            reflect(simd, &column(k)[k + 1..], scale, &mut x[k..]);
        }
    }
    // Whole blocks of columns pass over `x` less often. The columns that are left over go singly.
    let whole = n - n % BLOCK;
    let block =
        |first: usize| -> [&[T]; BLOCK] { [column(first), column(first + 1), column(first + 2), column(first + 3)] };
    if shape.method != Method::Qr {
        for first in (0..whole).step_by(BLOCK) {
            let (columns, end) = (block(first), first + BLOCK);
            let (corner, mut known) = (corner(columns, first), four(&x[first..]));
            for k in 0..BLOCK {
                for i in k + 1..BLOCK {
                    known[i] -= known[k] * corner[k][i];
                }
            }
            x[first..end].copy_from_slice(&known);
            subtract_columns(simd, x, end..rows, known, columns);
        }
        for k in whole..n {
            let known = x[k];
            add_multiple(simd, &mut x[k + 1..], -known, &column(k)[k + 1..]);
        }
    }
    for k in (whole..n).rev() {
        let known = x[k] / column(k)[k];
        x[k] = known;
        add_multiple(simd, &mut x[..k], -known, &column(k)[..k]);
    }
    for first in (0..whole).step_by(BLOCK).rev() {
        let columns = block(first);
        let (corner, mut known) = (corner(columns, first), four(&x[first..]));
        for k in (0..BLOCK).rev() {
            known[k] /= corner[k][k];
            for i in 0..k {
                known[i] -= known[k] * corner[k][i];
            }
        }
        x[first..first + BLOCK].copy_from_slice(&known);
        subtract_columns(simd, x, 0..first, known, columns);
    }
}

#[inline(always)]
fn four<T: Copy>(values: &[T]) -> [T; BLOCK] {
    [values[0], values[1], values[2], values[3]]
}

/// The square of a block of columns that starts in row `first`.
#[inline(always)]
fn corner<T: Copy>([a, b, c, d]: [&[T]; BLOCK], first: usize) -> [[T; BLOCK]; BLOCK] {
    [four(&a[first..]), four(&b[first..]), four(&c[first..]), four(&d[first..])]
}

/// Subtracts each column times its weight from some rows of `x`.
#[inline(always)]
fn subtract_columns<T: Real, S: Simd>(
    simd: S,
    x: &mut [T],
    rows: Range<usize>,
    weights: [T; BLOCK],
    [a, b, c, d]: [&[T]; BLOCK],
) {
    let (x, width) = (&mut x[rows.clone()], Pack::<T, S>::WIDTH);
    let [a, b, c, d] = [&a[rows.clone()], &b[rows.clone()], &c[rows.clone()], &d[rows]];
    let (p, q, r, s) = (-weights[0], -weights[1], -weights[2], -weights[3]);
    let packs = [Pack::splat(simd, p), Pack::splat(simd, q), Pack::splat(simd, r), Pack::splat(simd, s)];
    let columns =
        a.chunks_exact(width).zip(b.chunks_exact(width)).zip(c.chunks_exact(width).zip(d.chunks_exact(width)));
    for (x, ((a, b), (c, d))) in x.chunks_exact_mut(width).zip(columns) {
        let mut sum = Pack::load(simd, x);
        for (weight, column) in packs.into_iter().zip([a, b, c, d]) {
            sum = weight.mul_add(Pack::load(simd, column), sum);
        }
        sum.store(x);
    }
    for at in x.len() - x.len() % width..x.len() {
        x[at] = x[at] + p * a[at] + q * b[at] + r * c[at] + s * d[at];
    }
}

/// `x = (LLᵀ)⁻¹ x`.
#[inline(always)]
pub(super) fn cholesky_substitute<T: Real, S: Simd>(simd: S, lower: &[T], x: &mut [T]) {
    let n = x.len();
    for k in 0..n {
        let column = &lower[k * n..][k..n];
        let known = x[k] / column[0];
        x[k] = known;
        add_multiple(simd, &mut x[k + 1..], -known, &column[1..]);
    }
    for k in (0..n).rev() {
        let column = &lower[k * n..][k..n];
        x[k] = (x[k] - dot(simd, &column[1..], &x[k + 1..])) / column[0];
    }
}

/// `x -= scale · v vᵀ x`, where `v` is 1 followed by `tail`.
#[inline(always)]
fn reflect<T: Real, S: Simd>(simd: S, tail: &[T], scale: T, x: &mut [T]) {
    let amount = -scale * (x[0] + dot(simd, tail, &x[1..]));
    x[0] += amount;
    add_multiple(simd, &mut x[1..], amount, tail);
}

#[inline(always)]
fn multiply<T: Real>(x: &mut [T], factor: T) {
    x.iter_mut().for_each(|x| *x *= factor);
}

#[inline(always)]
fn add_multiple<T: Real, S: Simd>(simd: S, y: &mut [T], amount: T, x: &[T]) {
    let (width, amounts) = (Pack::<T, S>::WIDTH, Pack::splat(simd, amount));
    let (mut ys, mut xs) = (y.chunks_exact_mut(width), x.chunks_exact(width));
    for (y, x) in ys.by_ref().zip(xs.by_ref()) {
        amounts.mul_add(Pack::load(simd, x), Pack::load(simd, y)).store(y);
    }
    for (y, &x) in ys.into_remainder().iter_mut().zip(xs.remainder()) {
        *y += amount * x;
    }
}

/// The sum of products of two slices of one length.
#[inline(always)]
fn dot<T: Real, S: Simd>(simd: S, x: &[T], y: &[T]) -> T {
    let (xs, ys) = (x.chunks_exact(Pack::<T, S>::WIDTH), y.chunks_exact(Pack::<T, S>::WIDTH));
    let mut sum = match xs.remainder() {
        [] => Pack::splat(simd, T::zero()),
        tail => Pack::load_partial(simd, tail) * Pack::load_partial(simd, ys.remainder()),
    };
    for (x, y) in xs.zip(ys) {
        sum = Pack::load(simd, x).mul_add(Pack::load(simd, y), sum);
    }
    sum.sum()
}

/// Whether every value is finite.
#[inline(always)]
pub(super) fn all_finite<T: Real>(values: &[T]) -> bool {
    values.iter().fold(true, |finite, x| finite & x.is_finite())
}

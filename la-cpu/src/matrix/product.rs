//! Matrix products: faer for large matrices, and a column at a time for small ones and vectors.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use la_core::backend::Product;
use pulp::{Simd, WithSimd};

use super::{lookahead, read_weights};
use crate::Cpu;
use crate::simd::{Pack, Real};
use crate::vector::pieces::{PIECE, Piece, pieces};
use crate::vector::reader::Reader;

/// The multiplications in one product from which faer's blocking repays its set-up.
const FAER_FROM: usize = 2048;
/// The columns of one large product that make a task.
const PANEL: usize = 128;

#[derive(Clone, Copy)]
struct Factors<'a, T> {
    a: Reader<'a, T>,
    b: Reader<'a, T>,
    alpha: T,
    beta: T,
    rows: usize,
    depth: usize,
}

pub(super) fn run<T: Real>(cpu: &Cpu, call: Product<'_, T, Cpu>) {
    let Product { out, a, b, alpha, beta, rows, cols, depth, .. } = call;
    let factors = Factors { a: Reader::new(a), b: read_weights(b), alpha, beta, rows, depth };
    let each = (rows * cols).saturating_mul(depth);
    let work = each.saturating_mul(out.layout().lanes) / cols.min(8);
    let by_faer = (cols > 1 && each >= FAER_FROM) || (rows < 8 && depth >= 64);
    // A task is some rows of a single column, or else whole columns.
    let size = match cols {
        1 => (4 * PIECE / depth).max(256),
        _ if each <= 16 * PIECE => rows * cols * (16 * PIECE / each),
        _ => rows * PANEL.min(cols),
    };
    cpu.for_each(work, pieces(out, size), |piece| match by_faer {
        true => with_faer(piece, factors),
        false => cpu.arch().dispatch(ByColumns { piece, factors }),
    });
}

fn with_faer<T: Real>(mut piece: Piece<'_, T>, factors: Factors<'_, T>) {
    let Factors { a, b, alpha, beta, rows, depth } = factors;
    let (first, cols) = (piece.cut.elements.start / rows, piece.cut.elements.len() / rows);
    for (lane, out) in piece.lanes() {
        let accumulate = if beta == T::zero() { Accum::Replace } else { Accum::Add };
        if beta != T::zero() && beta != T::one() {
            out.iter_mut().for_each(|out| *out *= beta);
        }
        let a = MatRef::from_column_major_slice(a.lane(lane), rows, depth);
        let b = MatRef::from_column_major_slice(&b.lane(lane)[first * depth..][..cols * depth], depth, cols);
        matmul(MatMut::from_column_major_slice_mut(out, rows, cols), accumulate, a, b, alpha, Par::Seq);
    }
}

struct ByColumns<'a, T> {
    piece: Piece<'a, T>,
    factors: Factors<'a, T>,
}

impl<T: Real> WithSimd for ByColumns<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let Factors { a, b, rows, depth, .. } = self.factors;
        let (start, width) = (self.piece.cut.elements.start, Pack::<T, S>::WIDTH);
        let (first_col, first_row) = (start / rows, start % rows);
        let ahead = lookahead::<T>(rows * depth);
        for (lane, mut rest) in self.piece.lanes() {
            if let Some(ahead) = ahead {
                a.prefetch(lane + ahead);
            }
            let (a, mut b) = (&a.lane(lane)[first_row..], &b.lane(lane)[first_col * depth..]);
            while !rest.is_empty() {
                let (out, weights);
                (out, rest) = rest.split_at_mut(rows.min(rest.len()));
                (weights, b) = b.split_at(depth);
                let mut at = 0;
                while at + 4 * width <= out.len() {
                    self.factors.strip::<S, 4>(simd, &mut out[at..], &a[at..], weights);
                    at += 4 * width;
                }
                while at < out.len() {
                    self.factors.strip::<S, 1>(simd, &mut out[at..], &a[at..], weights);
                    at += width;
                }
            }
        }
    }
}

impl<T: Real> Factors<'_, T> {
    /// The first `N` registers of a column. A single one may be partial.
    #[inline(always)]
    fn strip<S: Simd, const N: usize>(&self, simd: S, out: &mut [T], a: &[T], weights: &[T]) {
        let width = Pack::<T, S>::WIDTH;
        let mut sums = [Pack::splat(simd, T::zero()); N];
        for (col, &weight) in weights.iter().enumerate() {
            let (column, weight) = (&a[col * self.rows..], Pack::splat(simd, weight));
            for (index, sum) in sums.iter_mut().enumerate() {
                // Slots past the end of the column hold the next column's rows, and are never stored.
                let a = match N > 1 || column.len() >= width {
                    true => Pack::load(simd, &column[index * width..]),
                    false => Pack::load_partial(simd, column),
                };
                *sum = a.mul_add(weight, *sum);
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            let (out, mut result) = (&mut out[index * width..], sum * Pack::splat(simd, self.alpha));
            if self.beta != T::zero() {
                result = Pack::load_partial(simd, out).mul_add(Pack::splat(simd, self.beta), result);
            }
            if N > 1 { result.store(out) } else { result.store_partial(out) }
        }
    }
}

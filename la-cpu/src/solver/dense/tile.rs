//! Dense factorisations with one lane in each SIMD slot.
//!
//! Every slot does the same arithmetic, so a lane's bits do not depend on its neighbours.

use std::ops::Range;
use std::sync::atomic::{Ordering, compiler_fence};

use la_core::Result;
use la_core::solver::rounding::{self, Failure};
use la_core::solver::{DenseShape, Method};
use pulp::{Simd, WithSimd};

use super::review;
use crate::simd::{Pack, Real};
use crate::solver::ahead::Ahead;
use crate::solver::scratch::{Scratch, slots, slots_mut};
use crate::solver::single::first_failure;
use crate::solver::{quotient, take};

/// LU and Cholesky of more columns than this work in panels, so that most products stay in registers.
const UNBLOCKED_LIMIT: usize = 12;
const PANEL: usize = 4;

/// The largest size that has code of its own.
const UNROLLED_LIMIT: usize = 8;

/// Runs `$body` for each `$k` of a range. If `$unrolled`, the range lies below [`UNROLLED_LIMIT`] and
/// each `$k` is a constant, so that the compiler unrolls the triangular loops inside.
macro_rules! steps {
    ($unrolled:ident, $k:ident in $range:expr => $body:block) => {
        if $unrolled {
            steps!([0 1 2 3 4 5 6 7], $k in $range => $body);
        } else {
            for $k in $range $body
        }
    };
    ([$($step:literal)*], $k:ident in $range:expr => $body:block) => {$(
        let $k: usize = $step;
        if $range.contains(&$k) $body
    )*};
}

/// What a pass back through the factors found. Both are 0 in a slot where all is well.
#[derive(Clone, Copy)]
pub(super) struct Findings<T: Real, S: Simd> {
    /// 1 where the factors did not pass the screen.
    pub(super) suspects: Pack<T, S>,
    /// NaN where the solution is not finite.
    poison: Pack<T, S>,
}

/// One matrix for each slot, followed by one more column: a right-hand side, or the row order.
pub(super) struct Tile<'a, T: Real, S: Simd> {
    pub(super) simd: S,
    pub(super) shape: DenseShape,
    /// The distance between columns.
    pub(super) stride: usize,
    pub(super) entries: &'a mut [Pack<T, S>],
    pub(super) reciprocals: &'a mut [Pack<T, S>],
    pub(super) reflector_scales: &'a mut [Pack<T, S>],
    /// Working memory for the screen that [`rounding`] describes, and its limit.
    probe: &'a mut [Pack<T, S>],
    screen_limit: T,
    pub(super) findings: Findings<T, S>,
    /// Working memory for the review of one slot.
    pub(super) spare: &'a mut [T],
    /// The next matrices, of which each column's work asks for a part.
    pub(super) ahead: Ahead,
    /// Whether the factors serve only the extra column. Factoring then applies `L⁻¹` to it as it goes,
    /// and need not keep `L` in order.
    pub(super) fused: bool,
}

impl<'a, T: Real, S: Simd> Tile<'a, T, S> {
    /// `N` tiles that share out `scratch`.
    #[inline(always)]
    pub(super) fn several<const N: usize>(
        simd: S,
        shape: DenseShape,
        solves_once: bool,
        scratch: &'a mut Scratch,
    ) -> Result<[Self; N]> {
        let DenseShape { rows, cols, .. } = shape;
        // An odd stride keeps the entries of a row out of each other's cache sets.
        let stride = if rows > UNBLOCKED_LIMIT { rows | 1 } else { rows };
        let lens = [stride * (cols + 1), cols, cols, cols, review::spare_len(shape).div_ceil(Pack::<T, S>::WIDTH)];
        let mut memory = scratch.packs(simd, N * lens.iter().sum::<usize>())?;
        let (screen_limit, zero) = (rounding::screen_limit(shape.method), Pack::splat(simd, T::zero()));
        let fused = solves_once && shape.method != Method::Qr && cols <= UNBLOCKED_LIMIT;
        Ok(std::array::from_fn(|_| {
            let [entries, reciprocals, reflector_scales, probe, spare] = lens.map(|len| take(&mut memory, len));
            let (spare, ahead) = (slots_mut(spare), Ahead::NONE);
            Self {
                simd,
                shape,
                stride,
                entries,
                reciprocals,
                reflector_scales,
                probe,
                screen_limit,
                findings: Findings { suspects: zero, poison: zero },
                spare,
                ahead,
                fused,
            }
        }))
    }

    /// The column after the matrix.
    #[inline(always)]
    pub(super) fn extra(&mut self) -> &mut [Pack<T, S>] {
        &mut self.entries[self.shape.cols * self.stride..][..self.shape.rows]
    }

    #[inline(always)]
    fn splat(&self, value: f64) -> Pack<T, S> {
        Pack::splat(self.simd, T::of(value))
    }

    /// Factors the matrices. LU's row exchanges also move the extra column.
    #[inline(always)]
    pub(super) fn factor(&mut self) {
        self.simd.vectorize(Factor(self));
    }

    /// Replaces the extra column, already in LU's row order, with its solution.
    #[inline(always)]
    pub(super) fn substitute(&mut self) {
        self.simd.vectorize(Substitute::<T, S, true, false>(self));
    }

    /// Finds the slots whose factors may have a pivot of rounding error.
    #[inline(always)]
    pub(super) fn screen(&mut self) {
        self.simd.vectorize(Substitute::<T, S, false, true>(self));
    }

    /// Does both in one pass over the factors, so that the processor overlaps their two chains.
    #[inline(always)]
    pub(super) fn substitute_and_screen(&mut self) {
        self.simd.vectorize(Substitute::<T, S, true, true>(self));
    }

    /// Finds the reciprocals of factors that were loaded rather than computed.
    #[inline(always)]
    pub(super) fn invert_diagonal(&mut self) {
        for k in 0..self.shape.cols {
            self.ahead.stride();
            self.reciprocals[k] = self.splat(1.0) / self.entries[k * self.stride + k];
        }
    }

    /// Whether the latest pass back through the factors found nothing amiss in any slot. A pivot that is
    /// zero or not finite never passes the screen.
    #[inline(always)]
    pub(super) fn is_clean(&self) -> bool {
        (self.findings.suspects + self.findings.poison).sum() == T::zero()
    }

    pub(super) fn failure(&self, slot: usize) -> Option<Failure> {
        let diagonal = slots(self.entries)[slot..].iter().step_by((self.stride + 1) * Pack::<T, S>::WIDTH);
        first_failure(self.shape.method, diagonal.take(self.shape.cols).copied())
    }

    /// The same square tile. Told a constant size, the compiler unrolls its loops and drops their
    /// bounds checks.
    #[inline(always)]
    fn sized(&mut self, n: usize) -> Tile<'_, T, S> {
        let mut shape = self.shape;
        (shape.rows, shape.cols) = (n, n);
        Tile {
            shape,
            stride: n,
            entries: &mut self.entries[..n * (n + 1)],
            reciprocals: &mut self.reciprocals[..n],
            reflector_scales: self.reflector_scales,
            probe: self.probe,
            spare: self.spare,
            ..*self
        }
    }

    /// Moves each slot's largest candidate, or a NaN, into row `k`.
    #[inline(always)]
    fn pivot<const UNROLLED: bool>(&mut self, k: usize, n: usize, stride: usize) {
        let column = &self.entries[k * stride..][..n];
        let (one, mut row) = (self.splat(1.0), Pack::splat(self.simd, T::of(k as f64)));
        let (first, mut best, mut largest) = (row, row, column[k].abs());
        for candidate in &column[k + 1..] {
            row = row + one;
            let size = candidate.abs();
            let size = Pack::select(size.equal(size), size, self.splat(f64::INFINITY));
            let is_larger = largest.less(size);
            (best, largest) = (Pack::select(is_larger, row, best), Pack::select(is_larger, size, largest));
        }
        if UNROLLED {
            return self.exchange_with_every_row(k, n, best);
        }
        // Visit every candidate row, or each slot's choice, whichever are fewer.
        let by_row = n - k - 1 <= Pack::<T, S>::WIDTH;
        row = first;
        for visit in 0..(n - k - 1).min(Pack::<T, S>::WIDTH) {
            row = row + one;
            let (i, exchanged) = if by_row {
                (k + 1 + visit, best.equal(row))
            } else {
                let chosen = best.as_slice()[visit];
                let exchanged = best.equal(Pack::splat(self.simd, chosen));
                best = Pack::select(exchanged, first, best);
                (chosen.widen() as usize, exchanged)
            };
            if i == k {
                continue;
            }
            for j in if self.fused { k } else { 0 }..n + 1 {
                let column = &mut self.entries[j * stride..][..n];
                let (top, other) = (column[k], column[i]);
                // This keeps the selections from becoming masked stores, which stall the next load.
                compiler_fence(Ordering::SeqCst);
                column[k] = Pack::select(exchanged, other, top);
                column[i] = Pack::select(exchanged, top, other);
            }
        }
    }

    /// Exchanges row `k` with each slot's `best`. It has no branch or computed address, which suits a small `n`.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "iterator adapters stay calls here, which stops the unrolling")]
    fn exchange_with_every_row(&mut self, k: usize, n: usize, best: Pack<T, S>) {
        for j in 0..n + 1 {
            if self.fused && j < k {
                continue;
            }
            let column = &mut self.entries[j * n..][..n];
            let (old, mut top) = (column[k], column[k]);
            for i in k + 1..n {
                let (other, exchanged) = (column[i], best.equal(Pack::splat(self.simd, T::of(i as f64))));
                // As in `pivot`.
                compiler_fence(Ordering::SeqCst);
                (top, column[i]) = (Pack::select(exchanged, other, top), Pack::select(exchanged, old, other));
            }
            column[k] = top;
        }
    }

    /// Eliminates with the pivots of `panel`, within the panel.
    #[inline(always)]
    fn eliminate<const UNROLLED: bool>(&mut self, panel: Range<usize>, n: usize, stride: usize, symmetric: bool) {
        steps!(UNROLLED, k in panel.clone() => {
            self.ahead.stride();
            if !symmetric {
                self.pivot::<UNROLLED>(k, n, stride);
            }
            let one = self.splat(1.0);
            let (column, later) = self.entries[k * stride..panel.end * stride].split_at_mut(stride);
            let column = &mut column[..n];
            if symmetric {
                column[k] = column[k].sqrt();
            }
            let (pivot, reciprocal) = (column[k], one / column[k]);
            self.reciprocals[k] = reciprocal;
            for entry in &mut column[k + 1..] {
                *entry = quotient(*entry, pivot, reciprocal);
            }
            for j in k + 1..panel.end {
                let target = &mut later[(j - k - 1) * stride..][..n];
                let (amount, first) = if symmetric { (column[j], j) } else { (target[k], k + 1) };
                subtract_multiple(&mut target[first..], amount, &column[first..]);
            }
            if self.fused {
                let (a, x) = self.entries.split_at_mut(n * stride);
                forward_step(k, &a[k * stride..][..n], symmetric.then_some(reciprocal), &mut x[..n]);
            }
        });
    }

    /// LU or Cholesky, each panel taking all its updates just before it is eliminated.
    #[inline(always)]
    fn factor_in_panels<const UNROLLED: bool>(&mut self, symmetric: bool) {
        let (n, stride) = (self.shape.cols, self.stride);
        if UNROLLED || n <= UNBLOCKED_LIMIT {
            return self.eliminate::<UNROLLED>(0..n, n, stride, symmetric);
        }
        for start in (0..n).step_by(PANEL) {
            let end = n.min(start + PANEL);
            if start > 0 {
                self.simd.vectorize(Update { tile: self, rows: start..n, cols: start..end, depth: start, symmetric });
            }
            self.eliminate::<false>(start..end, n, stride, symmetric);
            if symmetric || end == n {
                continue;
            }
            self.simd.vectorize(Update { tile: self, rows: start..end, cols: end..n, depth: start, symmetric });
            let (panel, later) = self.entries[start * stride..n * stride].split_at_mut(PANEL * stride);
            for column in later.chunks_exact_mut(stride) {
                let column = &mut column[start..][..PANEL];
                for k in 0..PANEL - 1 {
                    let known = column[k];
                    subtract_multiple(&mut column[k + 1..], known, &panel[k * stride + start..][k + 1..PANEL]);
                }
            }
        }
    }

    /// A column that depends on those before it gets a zero on the diagonal.
    #[inline(always)]
    fn factor_qr(&mut self) {
        let (DenseShape { rows, cols, .. }, stride) = (self.shape, self.stride);
        let (zero, one, tiny) = (self.splat(0.0), self.splat(1.0), Pack::splat(self.simd, T::min_positive_value()));
        let tolerance = Pack::splat(self.simd, self.shape.rank_tolerance());
        for k in 0..cols {
            self.ahead.stride();
            let (column, later) = self.entries[k * stride..cols * stride].split_at_mut(stride);
            let (above, below) = column[..rows].split_at_mut(k);
            // The column is summed in units of its largest entry, so that squares stay in range.
            let unit = largest(tiny, below);
            let (per_unit, mut squares) = (one / unit, zero);
            for &entry in &*below {
                squares = (entry * per_unit).mul_add(entry * per_unit, squares);
            }
            let (head, norm) = (below[0], unit * squares.sqrt());
            let diagonal = Pack::select(head.less(zero), norm, -norm);
            let (scale, tail_scale) = ((diagonal - head) / diagonal, one / (head - diagonal));
            below[0] = Pack::select((tolerance * largest(zero, above)).less(norm), diagonal, zero * norm);
            (self.reflector_scales[k], self.reciprocals[k]) = (scale, one / below[0]);
            for entry in &mut below[1..] {
                *entry = *entry * tail_scale;
            }
            for target in later.chunks_exact_mut(stride) {
                reflect(&below[1..], scale, &mut target[k..rows]);
            }
        }
    }

    /// Solves for the extra column if `SOLVES`, and screens the factors if `SCREENS`.
    #[inline(always)]
    fn solve_extra<const UNROLLED: bool, const SOLVES: bool, const SCREENS: bool>(
        &mut self,
        method: Method,
    ) -> Findings<T, S> {
        let (zero, one, limit) = (self.splat(0.0), self.splat(1.0), Pack::splat(self.simd, self.screen_limit));
        let (DenseShape { rows, cols: n, .. }, stride) = (self.shape, self.stride);
        let (a, x) = self.entries.split_at_mut(n * stride);
        let (x, reciprocals) = (&mut x[..rows], &self.reciprocals[..n]);
        // An unrolled probe stays in registers.
        let mut registers = [zero; UNROLLED_LIMIT];
        let probe = if UNROLLED { &mut registers[..n] } else { &mut self.probe[..n] };
        steps!(UNROLLED, k in 0..n => {
            let column = &a[k * stride..][..rows];
            if SCREENS && method != Method::Cholesky {
                probe[k] = zero;
            }
            if SOLVES && method == Method::Qr {
                reflect(&column[k + 1..], self.reflector_scales[k], &mut x[k..]);
            } else if SOLVES && !self.fused {
                forward_step(k, column, (method == Method::Cholesky).then_some(reciprocals[k]), x);
            }
        });
        let (mut suspects, mut poison) = (zero, zero);
        if SCREENS && method == Method::Qr {
            let least = Pack::splat(self.simd, rounding::least_reflector_scale());
            for &scale in &self.reflector_scales[..n] {
                suspects = Pack::select(least.less(scale), suspects, one);
            }
        }
        steps!(UNROLLED, done in 0..n => {
            let k = n - 1 - done;
            let (column, mut known) = (&a[k * stride..][..rows], x[k]);
            let (mut probed, top) = if method == Method::Cholesky { (zero, a[k]) } else { (probe[k], column[0]) };
            if method == Method::Cholesky {
                for i in (k + 1..n).rev() {
                    known = (-column[i]).mul_add(x[i], known);
                    probed = (-column[i]).mul_add(probe[i], probed);
                }
            }
            known = quotient(known, column[k], reciprocals[k]);
            probed = (probed + Pack::select(probed.less(zero), -one, one)) * reciprocals[k];
            if SOLVES {
                x[k] = known;
                poison = known.mul_add(zero, poison);
            }
            if SCREENS {
                probe[k] = probed;
                suspects = Pack::select((probed.abs() * (top.abs() + column[k].abs())).less(limit), suspects, one);
            }
            if method != Method::Cholesky {
                for i in 0..k {
                    let entry = -column[i];
                    if SOLVES {
                        x[i] = entry.mul_add(known, x[i]);
                    }
                    if SCREENS {
                        probe[i] = entry.mul_add(probed, probe[i]);
                    }
                }
            }
        });
        Findings { suspects, poison }
    }
}

/// Step `k` of `x = L⁻¹x`, given that column of `L`, and the reciprocal of its diagonal unless that is 1.
#[inline(always)]
fn forward_step<T: Real, S: Simd>(
    k: usize,
    column: &[Pack<T, S>],
    reciprocal: Option<Pack<T, S>>,
    x: &mut [Pack<T, S>],
) {
    if let Some(reciprocal) = reciprocal {
        x[k] = quotient(x[k], column[k], reciprocal);
    }
    let known = x[k];
    subtract_multiple(&mut x[k + 1..], known, &column[k + 1..]);
}

#[inline(always)]
fn subtract_multiple<T: Real, S: Simd>(y: &mut [Pack<T, S>], amount: Pack<T, S>, x: &[Pack<T, S>]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = (-amount).mul_add(x, *y);
    }
}

/// The largest size among `values`, and at least `floor`.
#[inline(always)]
fn largest<T: Real, S: Simd>(floor: Pack<T, S>, values: &[Pack<T, S>]) -> Pack<T, S> {
    let mut largest = floor;
    for value in values {
        largest = Pack::select(largest.less(value.abs()), value.abs(), largest);
    }
    largest
}

/// `x -= scale · v vᵀ x`, where `v` is 1 followed by `tail`.
#[inline(always)]
fn reflect<T: Real, S: Simd>(tail: &[Pack<T, S>], scale: Pack<T, S>, x: &mut [Pack<T, S>]) {
    let mut along = x[0];
    for (&v, &x) in tail.iter().zip(&x[1..]) {
        along = v.mul_add(x, along);
    }
    x[0] = x[0] - scale * along;
    subtract_multiple(&mut x[1..], scale * along, tail);
}

/// Calls a method of a square `$tile`, whose size is a constant if it is small.
macro_rules! with_constant_size {
    ($tile:ident.$method:ident::<_ $(, $flag:ident)*>($argument:expr)) => {
        match if Pack::<T, S>::WIDTH > 1 { $tile.shape.cols } else { 0 } {
            2 => $tile.sized(2).$method::<true $(, $flag)*>($argument),
            3 => $tile.sized(3).$method::<true $(, $flag)*>($argument),
            4 => $tile.sized(4).$method::<true $(, $flag)*>($argument),
            5 => $tile.sized(5).$method::<true $(, $flag)*>($argument),
            6 => $tile.sized(6).$method::<true $(, $flag)*>($argument),
            7 => $tile.sized(7).$method::<true $(, $flag)*>($argument),
            UNROLLED_LIMIT => $tile.sized(UNROLLED_LIMIT).$method::<true $(, $flag)*>($argument),
            _ => $tile.$method::<false $(, $flag)*>($argument),
        }
    };
}

struct Factor<'t, 'a, T: Real, S: Simd>(&'t mut Tile<'a, T, S>);

impl<T: Real, S: Simd> WithSimd for Factor<'_, '_, T, S> {
    type Output = ();

    #[inline(always)]
    fn with_simd<Same: Simd>(self, _: Same) {
        let tile = self.0;
        match tile.shape.method {
            Method::Lu => with_constant_size!(tile.factor_in_panels::<_>(false)),
            Method::Cholesky => with_constant_size!(tile.factor_in_panels::<_>(true)),
            _ => tile.factor_qr(),
        }
    }
}

struct Substitute<'t, 'a, T: Real, S: Simd, const SOLVES: bool, const SCREENS: bool>(&'t mut Tile<'a, T, S>);

impl<T: Real, S: Simd, const SOLVES: bool, const SCREENS: bool> WithSimd for Substitute<'_, '_, T, S, SOLVES, SCREENS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<Same: Simd>(self, _: Same) {
        let tile = self.0;
        tile.findings = match tile.shape.method {
            Method::Lu => with_constant_size!(tile.solve_extra::<_, SOLVES, SCREENS>(Method::Lu)),
            Method::Cholesky => with_constant_size!(tile.solve_extra::<_, SOLVES, SCREENS>(Method::Cholesky)),
            _ => tile.solve_extra::<false, SOLVES, SCREENS>(Method::Qr),
        };
    }
}

/// Subtracts from a block the products of the first `depth` columns of `L` and rows of `U`, which
/// is `Lᵀ` if `symmetric`.
struct Update<'t, 'a, T: Real, S: Simd> {
    tile: &'t mut Tile<'a, T, S>,
    rows: Range<usize>,
    cols: Range<usize>,
    depth: usize,
    symmetric: bool,
}

impl<T: Real, S: Simd> Update<'_, '_, T, S> {
    #[inline(always)]
    fn block<const ROWS: usize, const COLUMNS: usize>(&mut self, row: usize, column: usize) {
        let (a, stride) = (&mut *self.tile.entries, self.tile.stride);
        let mut sums = [[a[0]; ROWS]; COLUMNS];
        for (j, sums) in sums.iter_mut().enumerate() {
            sums.copy_from_slice(&a[(column + j) * stride + row..][..ROWS]);
        }
        let (across, deeper) = if self.symmetric { (1, stride) } else { (stride, 1) };
        for p in 0..self.depth {
            let lower = &a[p * stride + row..][..ROWS];
            let upper = &a[column * across + p * deeper..][..=(COLUMNS - 1) * across];
            for j in 0..COLUMNS {
                for i in 0..ROWS {
                    sums[j][i] = (-lower[i]).mul_add(upper[j * across], sums[j][i]);
                }
            }
        }
        for (j, sums) in sums.iter().enumerate() {
            a[(column + j) * stride + row..][..ROWS].copy_from_slice(sums);
        }
    }

    /// Covers the rows of some columns, with as many at once as the registers hold.
    #[inline(always)]
    fn strip<const COLUMNS: usize>(&mut self, column: usize) {
        let mut row = self.rows.start;
        while S::REGISTER_COUNT >= 32 && row + 4 <= self.rows.end {
            self.block::<4, COLUMNS>(row, column);
            row += 4;
        }
        while row + 2 <= self.rows.end {
            self.block::<2, COLUMNS>(row, column);
            row += 2;
        }
        if row < self.rows.end {
            self.block::<1, COLUMNS>(row, column);
        }
    }
}

impl<T: Real, S: Simd> WithSimd for Update<'_, '_, T, S> {
    type Output = ();

    #[inline(always)]
    fn with_simd<Same: Simd>(mut self, _: Same) {
        let mut column = self.cols.start;
        while column + PANEL <= self.cols.end {
            self.strip::<PANEL>(column);
            column += PANEL;
        }
        for column in column..self.cols.end {
            self.strip::<1>(column);
        }
    }
}

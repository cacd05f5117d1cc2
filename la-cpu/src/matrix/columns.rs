//! Updates that work across the columns of a matrix, in place, each row on its own.

use std::marker::PhantomData;

use la_core::backend::{MAX_MIXED_COLUMNS, MixColumns, Orders, Target, UpdateDifferences};
use pulp::{Simd, WithSimd};

use super::{lookahead, read_weights};
use crate::Cpu;
use crate::memory;
use crate::simd::{Pack, Real, prefetch};
use crate::vector::pieces::{Cut, PIECE, cuts};
use crate::vector::reader::Reader;

/// Some rows of every column, in some lanes. It is not contiguous, so it cannot be a slice.
struct Band<'a, T> {
    first: *mut T,
    stride: usize,
    rows: usize,
    cols: usize,
    cut: Cut,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a band is a unique borrow of its elements, like `&mut [T]`.
unsafe impl<T: Send> Send for Band<'_, T> {}

impl<'a, T: Real> Band<'a, T> {
    /// Disjoint bands that cover `target`, whose lanes are `rows × cols`.
    fn cover(target: Target<'a, T, Cpu>, rows: usize, cols: usize) -> impl Iterator<Item = Self> + Send {
        let layout = target.layout();
        assert!(rows * cols == layout.len && layout.len <= layout.stride);
        let first = memory::target_array(target)[layout.span()].as_mut_ptr();
        let cut = Cut { lanes: 0..layout.lanes, elements: 0..rows };
        let whole = Self { first, stride: layout.stride, rows, cols, cut, borrow: PhantomData };
        cuts(rows, layout.lanes, PIECE / 4).map(move |cut| whole.part(cut))
    }

    fn part(&self, cut: Cut) -> Self {
        Self { cut, ..*self }
    }

    /// Starts loading the lane `ahead` after `lane`, if it is in the band.
    #[inline(always)]
    fn prefetch(&self, lane: usize, ahead: Option<usize>) {
        if let Some(lane) = ahead.map(|ahead| lane + ahead).filter(|lane| self.cut.lanes.contains(lane)) {
            // SAFETY: a band with a later lane has several, so it has all of each.
            prefetch(unsafe { std::slice::from_raw_parts(self.first.add(lane * self.stride), self.rows * self.cols) });
        }
    }

    #[inline(always)]
    fn column(&mut self, lane: usize, col: usize) -> &mut [T] {
        assert!(self.cut.lanes.contains(&lane) && col < self.cols);
        let start = lane * self.stride + col * self.rows + self.cut.elements.start;
        // SAFETY: these elements lie in the target's span, and no other band has these rows of this lane.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(start), self.cut.elements.len()) }
    }
}

pub(super) fn mix<T: Real>(cpu: &Cpu, call: MixColumns<'_, T, Cpu>) {
    let MixColumns { a, r, rows, cols, .. } = call;
    let (r, work) = (read_weights(r), 2 * rows * cols * a.layout().lanes);
    cpu.for_each(work, Band::cover(a, rows, cols), |band| cpu.arch().dispatch(Mix { band, r }));
}

struct Mix<'a, T> {
    band: Band<'a, T>,
    r: Reader<'a, T>,
}

impl<T: Real> WithSimd for Mix<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (cols, zero) = (self.band.cols, Pack::splat(simd, T::zero()));
        let mut old = [zero; MAX_MIXED_COLUMNS];
        let ahead = lookahead::<T>(self.band.rows * self.band.cols);
        for lane in self.band.cut.lanes.clone() {
            self.band.prefetch(lane, ahead);
            let r = self.r.lane(lane);
            for at in (0..self.band.cut.elements.len()).step_by(Pack::<T, S>::WIDTH) {
                for (col, old) in old[..cols].iter_mut().enumerate() {
                    *old = Pack::load_partial(simd, &self.band.column(lane, col)[at..]);
                }
                for col in 0..cols {
                    let mut sum = zero;
                    for (old, &weight) in old.iter().zip(&r[col * cols..][..cols]) {
                        sum = old.mul_add(Pack::splat(simd, weight), sum);
                    }
                    sum.store_partial(&mut self.band.column(lane, col)[at..]);
                }
            }
        }
    }
}

pub(super) fn differences<T: Real>(cpu: &Cpu, call: UpdateDifferences<'_, T, Cpu>) {
    let UpdateDifferences { table, d, orders, cols, .. } = call;
    let (rows, work) = (d.layout().len, table.layout().len * table.layout().lanes);
    cpu.for_each(work, Band::cover(table, rows, cols), |band| {
        cpu.arch().dispatch(Differences { band, d: Reader::new(d), orders: &orders });
    });
}

struct Differences<'a, T> {
    band: Band<'a, T>,
    d: Reader<'a, T>,
    orders: &'a Orders<'a, Cpu>,
}

impl<T: Real> WithSimd for Differences<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let ahead = lookahead::<T>(self.band.rows * self.band.cols);
        for lane in self.band.cut.lanes.clone() {
            self.band.prefetch(lane, ahead);
            let order = match self.orders {
                Orders::Shared(order) => Some(*order),
                Orders::Lanes(orders) => usize::try_from(Reader::new(*orders).lane(lane)[0]).ok(),
            };
            let Some(order) = order.filter(|order| order + 2 < self.band.cols) else { continue };
            let d = &self.d.lane(lane)[self.band.cut.elements.clone()];
            for at in (0..d.len()).step_by(Pack::<T, S>::WIDTH) {
                let highest = Pack::load_partial(simd, &self.band.column(lane, order + 1)[at..]);
                let mut sum = Pack::load_partial(simd, &d[at..]) - highest;
                // Each column is loaded before its neighbour is stored: a load that overlaps a
                // pending partial store would have to wait for it.
                let mut next = highest;
                for col in (1..=order + 2).rev() {
                    let below = next;
                    next = Pack::load_partial(simd, &self.band.column(lane, col.saturating_sub(2))[at..]);
                    sum.store_partial(&mut self.band.column(lane, col)[at..]);
                    sum = below + sum;
                }
                sum.store_partial(&mut self.band.column(lane, 0)[at..]);
            }
        }
    }
}

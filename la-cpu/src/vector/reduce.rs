//! Sums and norms.
//!
//! A lane's order of summation depends on its length alone. The shortest lanes are reduced many at a
//! time, and the longest in segments whose results are then reduced in turn.

use std::sync::{Mutex, PoisonError};

use la_core::Result;
use la_core::backend::{Checked, Fold, Reduce, Terms, host_zeros};
use pulp::{Simd, WithSimd};

use super::pieces::{Cut, PIECE, cuts, pieces};
use super::reader::{Reader, TILE, Tiler};
use crate::Cpu;
use crate::simd::{Pack, Real};

/// The longest lanes whose terms are computed as one run and then added across lanes.
const SHORT: usize = 8;

const SUM: u8 = 0;
const DOT: u8 = 1;
const NORM_1: u8 = 2;
const NORM_2: u8 = 3;
const NORM_K: u8 = 4;
const NORM_MAX: u8 = 5;
const ERROR: u8 = 6;

/// What a task leaves behind.
enum Sink<'a, T> {
    /// One result a lane, this far apart.
    Results(&'a mut [T], usize),
    /// Only the largest sum of terms.
    LargestSum(&'a mut T),
}

struct Plan<'a, T> {
    cpu: &'a Cpu,
    fold: Fold<T>,
    operands: [Reader<'a, T>; 3],
    len: usize,
    lanes: usize,
    kernel: fn(&Plan<'_, T>, Cut, Sink<'_, T>),
}

impl<'a, T: Real> Plan<'a, T> {
    fn new(cpu: &'a Cpu, terms: &Terms<'a, T, Cpu>) -> Option<Self> {
        let kernel = match terms.fold {
            Fold::Sum => dispatch::<T, SUM>,
            Fold::Dot => dispatch::<T, DOT>,
            Fold::Norm(1) => dispatch::<T, NORM_1>,
            Fold::Norm(2) => dispatch::<T, NORM_2>,
            Fold::Norm(_) => dispatch::<T, NORM_K>,
            Fold::MaxNorm => dispatch::<T, NORM_MAX>,
            Fold::ErrorNorm(_) => dispatch::<T, ERROR>,
            _ => return None,
        };
        let operands = [terms.x, terms.y, terms.atol].map(Reader::new);
        Some(Self { cpu, fold: terms.fold, operands, len: terms.x.layout().len, lanes: terms.lanes, kernel })
    }

    fn work(&self) -> usize {
        self.len * self.lanes
    }

    /// Every lane's result, however long the lanes are.
    fn results(&self) -> Result<Vec<T>> {
        let segments = self.len.div_ceil(PIECE);
        let mut partials = host_zeros(self.lanes * segments)?;
        let tasks = cuts(self.len, self.lanes, PIECE).zip(partials.chunks_mut((PIECE / self.len).max(1)));
        self.cpu.for_each(self.work(), tasks, |(cut, out)| (self.kernel)(self, cut, Sink::Results(out, 1)));
        if segments == 1 {
            return Ok(partials);
        }
        let fold = self.fold.of_partials();
        Ok(partials.chunks(segments).map(|lane| fold.of_lane(lane, lane, lane)).collect())
    }

    fn largest_sum(&self) -> T {
        let overall = Mutex::new(T::neg_infinity());
        self.cpu.for_each(self.work(), cuts(self.len, self.lanes, PIECE), |cut| {
            let mut largest = T::neg_infinity();
            (self.kernel)(self, cut, Sink::LargestSum(&mut largest));
            let mut overall = overall.lock().unwrap_or_else(PoisonError::into_inner);
            *overall = overall.max_or_nan(largest);
        });
        // Adding zero gives a zero one sign, whichever task finished first.
        overall.into_inner().unwrap_or_else(PoisonError::into_inner) + T::zero()
    }

    /// The result for a sum of terms, unless overflow or underflow may have changed that sum.
    #[inline(always)]
    fn finished(&self, sum: T) -> Option<T> {
        match self.fold {
            Fold::ErrorNorm(_) => Some(sum / T::of(self.len as f64)),
            Fold::Norm(2) => trusted(sum).then(|| sum.sqrt()),
            Fold::Norm(k @ 3..) => trusted(sum).then(|| T::of(sum.widen().powf(f64::from(k).recip()))),
            _ => Some(sum),
        }
    }
}

pub(super) fn per_lane<T: Real>(cpu: &Cpu, call: Checked<Reduce<'_, T, Cpu>>) -> Result<()> {
    let Some(plan) = Plan::new(cpu, &call.terms) else { return call.portable() };
    let out = call.into_inner().out;
    if plan.len > PIECE {
        pieces(out, 1).zip(plan.results()?).for_each(|(piece, result)| piece.out[0] = result);
    } else {
        cpu.for_each(plan.work(), pieces(out, PIECE / plan.len), |piece| {
            let cut = Cut { lanes: piece.cut.lanes, elements: 0..plan.len };
            (plan.kernel)(&plan, cut, Sink::Results(piece.out, piece.stride));
        });
    }
    Ok(())
}

pub(super) fn largest<T: Real>(cpu: &Cpu, call: Checked<Terms<'_, T, Cpu>>) -> Result<T> {
    let Some(plan) = Plan::new(cpu, &call) else { return call.portable() };
    // Finishing keeps the order of sums, so only the largest needs it, unless that is out of range.
    if plan.len <= PIECE
        && let Some(largest) = plan.finished(plan.largest_sum())
    {
        return Ok(largest);
    }
    Ok(plan.results()?.into_iter().fold(T::neg_infinity(), T::max_or_nan))
}

fn dispatch<T: Real, const FOLD: u8>(plan: &Plan<'_, T>, cut: Cut, sink: Sink<'_, T>) {
    plan.cpu.arch().dispatch(Task::<T, FOLD> { plan, cut, sink });
}

struct Task<'a, T, const FOLD: u8> {
    plan: &'a Plan<'a, T>,
    cut: Cut,
    sink: Sink<'a, T>,
}

impl<T: Real, const FOLD: u8> WithSimd for Task<'_, T, FOLD> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (plan, lanes, elements) = (self.plan, self.cut.lanes.clone(), self.cut.elements.clone());
        let folder = Folder::<T, S, FOLD>::new(simd, plan.fold);
        let (mut results, mut terms) = ([T::zero(); TILE / SHORT], [T::zero(); TILE]);
        let [x, y, atol] = plan.operands.map(|reader| reader.part(elements.clone()));
        let mut tilers = plan.operands.map(Tiler::new);
        let mut largest = Pack::splat(simd, T::neg_infinity());
        for first in lanes.clone().step_by(results.len()) {
            let batch = first..lanes.end.min(first + results.len());
            let used = &mut results[..batch.len()];
            if plan.len <= SHORT {
                let [x, y, atol] = &mut tilers;
                let x = x.run(simd, batch.clone(), plan.len);
                let y = if FOLD == DOT || FOLD == ERROR { y.run(simd, batch.clone(), plan.len) } else { x };
                let atol = if FOLD == ERROR { atol.run(simd, batch, plan.len) } else { x };
                folder.short_lanes([x, y, atol], plan.len, &mut terms, used);
            } else {
                let operands = |lane: usize| {
                    let x = x.lane(lane);
                    let y = if FOLD == DOT || FOLD == ERROR { y.lane(lane) } else { x };
                    [x, y, if FOLD == ERROR { atol.lane(lane) } else { x }]
                };
                let grouped = if elements.len() < Folder::<T, S, FOLD>::LONG { used.len() / 4 * 4 } else { 0 };
                for (lane, results) in batch.clone().step_by(4).zip(used[..grouped].as_chunks_mut::<4>().0) {
                    *results =
                        folder.four_lanes([operands(lane), operands(lane + 1), operands(lane + 2), operands(lane + 3)]);
                }
                for (lane, result) in batch.zip(used.iter_mut()).skip(grouped) {
                    *result = folder.one_lane(operands(lane));
                }
            }
            match &mut self.sink {
                Sink::Results(out, stride) => {
                    folder.finish(plan, x, first, used);
                    let out = out[(first - lanes.start) * *stride..].iter_mut().step_by(*stride);
                    out.zip(&*used).for_each(|(out, result)| *out = *result);
                }
                Sink::LargestSum(_) => largest = max_or_nan(largest, largest_of(simd, used)),
            }
        }
        if let Sink::LargestSum(out) = self.sink {
            *out = largest.as_slice().iter().copied().fold(*out, T::max_or_nan);
        }
    }
}

/// Outside this range, terms that overflowed or underflowed have changed a sum of powers.
#[inline(always)]
fn trusted<T: Real>(sum: T) -> bool {
    (sum >= T::min_positive_value() / T::epsilon()) & (sum <= T::max_value())
}

/// A register whose largest slot is the largest of `values`.
#[inline(always)]
fn largest_of<T: Real, S: Simd>(simd: S, values: &[T]) -> Pack<T, S> {
    let ((whole, rest), mut largest) = (Pack::<T, S>::split(values), Pack::splat(simd, T::neg_infinity()));
    for &raw in whole {
        largest = max_or_nan(largest, Pack { raw, simd });
    }
    for &value in rest {
        largest = max_or_nan(largest, Pack::splat(simd, value));
    }
    largest
}

#[inline(always)]
fn max_or_nan<T: Real, S: Simd>(a: Pack<T, S>, b: Pack<T, S>) -> Pack<T, S> {
    Pack::select(b.equal(b), Pack::select(a.less(b), b, a), b)
}

/// The terms of one fold, and their sums.
struct Folder<T: Real, S: Simd, const FOLD: u8> {
    simd: S,
    rtol: Pack<T, S>,
    power: u32,
    /// 0, 1, 2, …
    slots: Pack<T, S>,
}

impl<T: Real, S: Simd, const FOLD: u8> Folder<T, S, FOLD> {
    const WIDTH: usize = Pack::<T, S>::WIDTH;
    /// From this length on, a lane has several running sums.
    const LONG: usize = 16 * Self::WIDTH;

    #[inline(always)]
    fn new(simd: S, fold: Fold<T>) -> Self {
        let rtol = if let Fold::ErrorNorm(rtol) = fold { rtol } else { T::zero() };
        let power = if let Fold::Norm(k) = fold { k } else { 1 };
        let slots: [T; 16] = std::array::from_fn(|slot| T::of(slot as f64));
        Self { simd, rtol: Pack::splat(simd, rtol), power, slots: Pack::load(simd, &slots) }
    }

    #[inline(always)]
    fn term(&self, x: Pack<T, S>, y: Pack<T, S>, atol: Pack<T, S>) -> Pack<T, S> {
        match FOLD {
            SUM => x,
            DOT => x * y,
            NORM_1 | NORM_MAX => x.abs(),
            NORM_2 => x * x,
            NORM_K => {
                let mut product = x.abs();
                for bit in (0..self.power.ilog2()).rev() {
                    product = if self.power >> bit & 1 == 1 { product * product * x.abs() } else { product * product };
                }
                product
            }
            _ => {
                let ratio = x / y.abs().mul_add(self.rtol, atol);
                ratio * ratio
            }
        }
    }

    #[inline(always)]
    fn whole(&self, x: T::Raw<S>, y: T::Raw<S>, atol: T::Raw<S>) -> Pack<T, S> {
        let simd = self.simd;
        self.term(Pack { raw: x, simd }, Pack { raw: y, simd }, Pack { raw: atol, simd })
    }

    /// The terms of less than a register, then zeros.
    #[inline(always)]
    fn tail(&self, x: &[T], y: &[T], atol: &[T]) -> Pack<T, S> {
        let simd = self.simd;
        let terms = self.term(Pack::load_partial(simd, x), Pack::load_partial(simd, y), Pack::load_partial(simd, atol));
        if FOLD != ERROR {
            return terms;
        }
        Pack::select(self.slots.less(Pack::splat(simd, T::of(x.len() as f64))), terms, Pack::splat(simd, T::zero()))
    }

    #[inline(always)]
    fn combine(a: Pack<T, S>, b: Pack<T, S>) -> Pack<T, S> {
        if FOLD == NORM_MAX { max_or_nan(a, b) } else { a + b }
    }

    #[inline(always)]
    fn one_lane(&self, operands: [&[T]; 3]) -> T {
        let len = operands[0].len();
        let [(mut x, x_rest), (mut y, y_rest), (mut atol, atol_rest)] = split::<T, S>(operands);
        let mut sum = self.tail(x_rest, y_rest, atol_rest);
        if len >= Self::LONG {
            let zero = Pack::splat(self.simd, T::zero());
            let (mut sums, xs, ys, atols) =
                ([sum, zero, zero, zero], x.as_chunks::<4>(), y.as_chunks::<4>(), atol.as_chunks::<4>());
            for ((x, y), atol) in xs.0.iter().zip(ys.0).zip(atols.0) {
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = Self::combine(*sum, self.whole(x[index], y[index], atol[index]));
                }
            }
            sum = Self::combine(Self::combine(sums[0], sums[1]), Self::combine(sums[2], sums[3]));
            (x, y, atol) = (xs.1, ys.1, atols.1);
        }
        for ((&x, &y), &atol) in x.iter().zip(y).zip(atol) {
            sum = Self::combine(sum, self.whole(x, y, atol));
        }
        Self::total(sum)
    }

    /// The bits of [`one_lane`](Self::one_lane) for four lanes shorter than [`LONG`](Self::LONG), in one loop.
    #[inline(always)]
    fn four_lanes(&self, lanes: [[&[T]; 3]; 4]) -> [T; 4] {
        let (len, simd) = (lanes[0][0].len(), self.simd);
        assert!(lanes.as_flattened().iter().all(|operand| operand.len() == len));
        let (whole, mut sums) = (len - len % Self::WIDTH, [Pack::splat(simd, T::zero()); 4]);
        for (sum, [x, y, atol]) in sums.iter_mut().zip(lanes) {
            *sum = self.tail(&x[whole..], &y[whole..], &atol[whole..]);
        }
        for at in (0..whole).step_by(Self::WIDTH) {
            // SAFETY: every operand has `len` elements, as asserted, and so a whole register from `at` on.
            let load = |operand: &[T]| unsafe { operand.as_ptr().add(at).cast::<T::Raw<S>>().read_unaligned() };
            for (sum, [x, y, atol]) in sums.iter_mut().zip(lanes) {
                *sum = Self::combine(*sum, self.whole(load(x), load(y), load(atol)));
            }
        }
        [Self::total(sums[0]), Self::total(sums[1]), Self::total(sums[2]), Self::total(sums[3])]
    }

    #[inline(always)]
    fn total(sum: Pack<T, S>) -> T {
        if FOLD == NORM_MAX { scalar_sum::<T, NORM_MAX>(sum.as_slice()) } else { sum.sum() }
    }

    /// Turns the sums of the lanes of `x` from `first` on into their results.
    #[inline(always)]
    fn finish(&self, plan: &Plan<'_, T>, x: Reader<'_, T>, first: usize, sums: &mut [T]) {
        if FOLD == NORM_2 && sums.iter().fold(true, |all, &sum| all & trusted(sum)) {
            sums.iter_mut().for_each(|sum| *sum = sum.sqrt());
        } else if matches!(FOLD, NORM_2 | NORM_K | ERROR) {
            for (lane, sum) in (first..).zip(sums) {
                *sum = plan.finished(*sum).unwrap_or_else(|| match x.lane(lane) {
                    x if x.iter().fold(true, |all, &x| all & (x == T::zero())) => T::zero(),
                    x => plan.fold.of_lane(x, x, x),
                });
            }
        }
    }

    /// The sums of `sums.len()` lanes of `len` elements, at most [`SHORT`], given as runs.
    #[inline(always)]
    fn short_lanes(&self, operands: [&[T]; 3], len: usize, terms: &mut [T; TILE], sums: &mut [T]) {
        if matches!(FOLD, SUM | NORM_1 | NORM_2 | NORM_MAX) {
            return across::<T, FOLD>(len, operands[0], sums);
        }
        let [(x, x_rest), (y, y_rest), (atol, atol_rest)] = split::<T, S>(operands);
        for (((&x, &y), &atol), terms) in x.iter().zip(y).zip(atol).zip(terms.chunks_exact_mut(Self::WIDTH)) {
            self.whole(x, y, atol).store(terms);
        }
        if !x_rest.is_empty() {
            self.tail(x_rest, y_rest, atol_rest).store(&mut terms[x.len() * Self::WIDTH..]);
        }
        across::<T, SUM>(len, terms, sums);
    }
}

/// Each operand as whole registers and a rest, cut to one length so that loops need no checks.
#[inline(always)]
#[expect(clippy::type_complexity)]
fn split<T: Real, S: Simd>([x, y, atol]: [&[T]; 3]) -> [(&[T::Raw<S>], &[T]); 3] {
    [Pack::<T, S>::split(x), Pack::<T, S>::split(&y[..x.len()]), Pack::<T, S>::split(&atol[..x.len()])]
}

/// The sum for one of the folds whose terms are cheap.
#[inline(always)]
fn scalar_sum<T: Real, const FOLD: u8>(x: &[T]) -> T {
    let term = |x: T| match FOLD {
        SUM => x,
        NORM_2 => x * x,
        _ => x.abs(),
    };
    x[1..].iter().fold(term(x[0]), |sum, &x| if FOLD == NORM_MAX { sum.max_or_nan(term(x)) } else { sum + term(x) })
}

/// [`scalar_sum`] of each `len` consecutive values. With the length known, the compiler puts one lane
/// in each SIMD slot.
#[inline(always)]
fn across<T: Real, const FOLD: u8>(len: usize, x: &[T], sums: &mut [T]) {
    #[inline(always)]
    fn of<T: Real, const FOLD: u8, const LEN: usize>(x: &[T], sums: &mut [T]) {
        for (sum, x) in sums.iter_mut().zip(x.as_chunks::<LEN>().0) {
            *sum = scalar_sum::<T, FOLD>(x);
        }
    }
    match len {
        1 => of::<T, FOLD, 1>(x, sums),
        2 => of::<T, FOLD, 2>(x, sums),
        3 => of::<T, FOLD, 3>(x, sums),
        4 => of::<T, FOLD, 4>(x, sums),
        5 => of::<T, FOLD, 5>(x, sums),
        6 => of::<T, FOLD, 6>(x, sums),
        7 => of::<T, FOLD, 7>(x, sums),
        _ => of::<T, FOLD, SHORT>(x, sums),
    }
}

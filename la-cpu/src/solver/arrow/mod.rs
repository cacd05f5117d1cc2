//! Arrow systems.
//!
//! A thread takes a system through both passes while its rows are in the cache. A system that
//! outweighs a thread's share of the batch is spread over all threads instead. Either way its
//! chunks are summed one by one and added in order, so the bits are the same.

mod products;
mod rows;
mod tile;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use la_core::backend::host_zeros;
use la_core::solver::rounding::ArrowMatrix;
use la_core::solver::{ArrowInputs, ArrowPlace, ArrowShape, ArrowStep};
use la_core::{Result, Status};
use rows::{Reduce, Reduced, Rows, Substitute};

use super::scratch::Scratch;
use super::{single, take};
use crate::Cpu;
use crate::memory::HostBuffer;
use crate::simd::Real;

const CHUNK_ROWS: usize = 2048;

/// Short systems are handed out in runs of about this much work.
const RUN_WORK: usize = 1 << 16;

fn work(place: &ArrowPlace) -> usize {
    let ArrowShape { d, k, .. } = place.shape;
    256 + (place.blocks.len() + place.couplings.len() + place.row_vectors.len() + place.border.len())
        * (2 + (d.min(1 << 16) + k) / 16)
}

/// The division of a batch into tasks, and the memory for the sums of a spread system's chunks.
struct Plan<T> {
    work: usize,
    runs: Vec<Range<usize>>,
    is_spread: Vec<bool>,
    chunk_sums: Vec<T>,
    chunk_results: Vec<Reduced>,
}

impl<T: Real> Plan<T> {
    fn new(places: &[ArrowPlace], threads: usize) -> Result<Self> {
        let total: usize = places.iter().map(work).sum();
        let chunks = |place: &ArrowPlace| place.live_rows().div_ceil(CHUNK_ROWS);
        let spreads =
            |place: &&ArrowPlace| threads > 1 && chunks(place) >= threads && work(place) > total / (4 * threads);
        let (mut runs, mut start, mut gathered) = (Vec::new(), 0, 0);
        for (index, place) in places.iter().enumerate() {
            gathered += work(place);
            if gathered >= RUN_WORK || index + 1 == places.len() {
                runs.push(start..index + 1);
                (start, gathered) = (index + 1, 0);
            }
        }
        let spread = || places.iter().filter(spreads);
        Ok(Self {
            work: total,
            runs,
            is_spread: places.iter().map(|place| spreads(&place)).collect(),
            chunk_sums: host_zeros(spread().map(|place| chunks(place) * sums_len(place.shape.k)).max().unwrap_or(0))?,
            chunk_results: vec![Ok(0.0); spread().map(chunks).max().unwrap_or(0)],
        })
    }
}

/// Room for `Σ YᵀY` and `Σ Yᵀu`, and never none.
fn sums_len(k: usize) -> usize {
    (k * (k + 1)).max(1)
}

/// The results of consecutive systems.
struct Results<'a, T> {
    row_steps: &'a mut [T],
    border_steps: &'a mut [T],
    border_factors: &'a mut [T],
    log_dets: &'a mut [T],
    status_codes: &'a mut [u32],
    failed_rows: &'a mut [i64],
}

impl<'a, T: Real> Results<'a, T> {
    /// Splits off the results of `places`, which come next.
    fn take(&mut self, places: &[ArrowPlace]) -> Self {
        let (first, last) = (&places[0], &places[places.len() - 1]);
        Self {
            row_steps: take(&mut self.row_steps, last.row_vectors.end - first.row_vectors.start),
            border_steps: take(&mut self.border_steps, last.border_vector.end - first.border_vector.start),
            border_factors: take(&mut self.border_factors, last.border.end - first.border.start),
            log_dets: take(&mut self.log_dets, places.len()),
            status_codes: take(&mut self.status_codes, places.len()),
            failed_rows: take(&mut self.failed_rows, places.len()),
        }
    }

    fn reborrow(&mut self) -> Results<'_, T> {
        let Self { row_steps, border_steps, border_factors, log_dets, status_codes, failed_rows } = self;
        Results { row_steps, border_steps, border_factors, log_dets, status_codes, failed_rows }
    }

    fn finish(self, outcome: Outcome) {
        let (status, row) = outcome.err().unwrap_or((Status::Success, None));
        self.log_dets[0] = T::of(outcome.unwrap_or(f64::NAN));
        self.status_codes[0] = status.code();
        self.failed_rows[0] = row.map_or(-1, |row| row as i64);
        if outcome.is_err() {
            [self.row_steps, self.border_steps, self.border_factors]
                .into_iter()
                .for_each(|values| values.fill(T::nan()));
        }
    }
}

/// The log-determinant, or the status and the row that failed.
type Outcome = std::result::Result<f64, (Status, Option<usize>)>;

/// Memory for the sums and results of each chunk of a system that is spread over the threads.
type Spread<'a, T> = Option<(&'a mut [T], &'a mut [Reduced])>;

struct System<'a, T> {
    cpu: &'a Cpu,
    work: usize,
    rows: Rows<'a, T>,
    border: &'a [T],
    border_gradient: &'a [T],
    border_ridge: T,
}

impl<'a, T: Real> System<'a, T> {
    fn new(cpu: &'a Cpu, inputs: &'a ArrowInputs<T, Cpu>, index: usize, place: &ArrowPlace) -> Self {
        let rows = Rows {
            count: place.live_rows(),
            d: place.shape.d,
            k: place.shape.k,
            ridge: inputs.row_ridges.slice()[index],
            blocks: &inputs.blocks.slice()[place.blocks.clone()],
            couplings: &inputs.couplings.slice()[place.couplings.clone()],
            gradients: &inputs.row_gradients.slice()[place.row_vectors.clone()],
        };
        Self {
            cpu,
            work: work(place),
            rows,
            border: &inputs.borders.slice()[place.border.clone()],
            border_gradient: &inputs.border_gradients.slice()[place.border_vector.clone()],
            border_ridge: inputs.border_ridges.slice()[index],
        }
    }

    fn chunks(&self) -> impl ExactSizeIterator<Item = Rows<'a, T>> + Send {
        let rows = self.rows;
        (0..rows.count).step_by(CHUNK_ROWS).map(move |first| rows.part(first..first + CHUNK_ROWS))
    }

    fn solve(&self, results: &mut Results<'_, T>, spread: Spread<'_, T>) -> Result<Outcome> {
        let is_spread = spread.is_some();
        let (factor, step) = (&mut *results.border_factors, &mut *results.border_steps);
        let log_det = match self.reduce(factor, step, spread)? {
            Ok(log_det) => log_det,
            Err(row) => return Ok(Err((Status::NotPositiveDefinite, Some(row)))),
        };
        let Some(border_log_det) = self.solve_border(factor, step)? else {
            return Ok(Err((Status::BorderNotPositiveDefinite, None)));
        };
        let (border_step, finite) = (&*step, AtomicBool::new(single::all_finite(step)));
        let chunks = self.chunks().zip(results.row_steps.chunks_mut(self.rows.d.saturating_mul(CHUNK_ROWS).max(1)));
        let work = if is_spread { self.work } else { 0 };
        self.cpu.try_for_each_with(
            work,
            chunks,
            || Ok(Scratch::new()),
            |scratch, (rows, steps)| {
                finite.fetch_and(self.cpu.arch().dispatch(Substitute { rows, border_step, steps, scratch })?, Relaxed);
                Ok(())
            },
        )?;
        Ok(if finite.into_inner() { Ok(log_det + border_log_det) } else { Err((Status::NotFinite, None)) })
    }

    /// Writes `Σ YᵀY` to `gram` and `Σ Yᵀu` to `rhs`.
    fn reduce(&self, gram: &mut [T], rhs: &mut [T], spread: Spread<'_, T>) -> Result<Reduced> {
        gram.fill(T::zero());
        rhs.fill(T::zero());
        let mut total = Ok(0.0);
        let mut add = |index: usize, chunk: Reduced| {
            total = total.and_then(|sum| chunk.map(|log_det| sum + log_det).map_err(|row| index * CHUNK_ROWS + row));
        };
        let (arch, len) = (self.cpu.arch(), sums_len(self.rows.k));
        let Some((chunk_sums, chunk_results)) = spread else {
            let scratch = &mut Scratch::new();
            for (index, rows) in self.chunks().enumerate() {
                add(index, arch.dispatch(Reduce { rows, gram, rhs, scratch })?);
            }
            return Ok(total);
        };
        let tasks = self.chunks().zip(chunk_sums.chunks_exact_mut(len).zip(chunk_results.iter_mut()));
        self.cpu.try_for_each_with(
            self.work,
            tasks,
            || Ok(Scratch::new()),
            |scratch, (rows, (sums, result))| {
                sums.fill(T::zero());
                let (gram, rhs) = sums.split_at_mut(rows.k * rows.k);
                *result = arch.dispatch(Reduce { rows, gram, rhs, scratch })?;
                Ok(())
            },
        )?;
        for (index, sums) in chunk_sums.chunks_exact(len).take(self.chunks().len()).enumerate() {
            add(index, chunk_results[index]);
            gram.iter_mut().chain(rhs.iter_mut()).zip(sums).for_each(|(total, &sum)| *total += sum);
        }
        Ok(total)
    }

    /// Turns the sums into the Schur complement's factor and `δβ`, and gives its log-determinant.
    fn solve_border(&self, factor: &mut [T], step: &mut [T]) -> Result<Option<f64>> {
        let k = self.rows.k;
        let mut scratch = Scratch::new();
        let (schur, work) = scratch.scalars(k * k + single::work_len::<T>(k))?.split_at_mut(k * k);
        for (j, x) in step.iter_mut().enumerate() {
            let lower = j * k + j..(j + 1) * k;
            schur[lower.clone()].copy_from_slice(&self.border[lower.clone()]);
            schur[lower.start] += self.border_ridge;
            schur[lower.clone()].iter_mut().zip(&factor[lower]).for_each(|(entry, &sum)| *entry -= sum);
            *x -= self.border_gradient[j];
        }
        if single::cholesky(schur, k, work).is_some() || self.has_lost_pivot(schur, &mut work[..k])? {
            return Ok(None);
        }
        factor.copy_from_slice(schur);
        single::cholesky_substitute(pulp::Scalar::new(), factor, step);
        Ok(Some(2.0 * factor.iter().step_by(k + 1).map(|root| root.widen().ln()).sum::<f64>()))
    }

    /// Whether a pivot in the Schur complement's `factor` is nothing but rounding error.
    fn has_lost_pivot(&self, factor: &[T], probe: &mut [T]) -> Result<bool> {
        let Rows { count, d, k, ridge, blocks, couplings, .. } = self.rows;
        let (shape, Self { border, border_ridge, .. }) = (ArrowShape { rows: count, d, k }, self);
        let matrix = ArrowMatrix { shape, blocks, couplings, border, row_ridge: ridge, border_ridge: *border_ridge };
        let size = |j: usize| matrix.border_diagonal(j).sqrt();
        Ok(!single::cholesky_passes_screen(pulp::Scalar::new(), factor, size, probe)
            && matrix.border_has_lost_pivot(factor)?)
    }
}

pub(super) fn step<T: Real>(cpu: &Cpu, call: ArrowStep<'_, T, Cpu>) -> Result<()> {
    let ArrowStep { places, inputs, outputs, active, prepared, .. } = call;
    let mut plan = match prepared.take().and_then(|plan| plan.downcast::<Plan<T>>().ok()) {
        Some(plan) => plan,
        None => Box::new(Plan::new(places, cpu.threads())?),
    };
    let mut results = Results {
        row_steps: outputs.row_steps.slice_mut(),
        border_steps: outputs.border_steps.slice_mut(),
        border_factors: outputs.border_factors.slice_mut(),
        log_dets: outputs.log_dets.slice_mut(),
        status_codes: outputs.status_codes.slice_mut(),
        failed_rows: outputs.failed_rows.slice_mut(),
    };
    let solve = |index: usize, mut results: Results<'_, T>, spread: Spread<'_, T>| {
        if active.is_none_or(|flags| flags.slice()[index] != 0) {
            let outcome = System::new(cpu, inputs, index, &places[index]).solve(&mut results, spread)?;
            results.finish(outcome);
        }
        Ok(())
    };

    let mut rest = results.reborrow();
    let runs = plan.runs.iter().map(|run| (run.clone(), rest.take(&places[run.clone()])));
    cpu.try_for_each_with(
        plan.work,
        runs,
        || Ok(()),
        |(), (mut run, mut results)| {
            run.try_for_each(|index| {
                let own = results.take(&places[index..=index]);
                if plan.is_spread[index] { Ok(()) } else { solve(index, own, None) }
            })
        },
    )?;
    if !plan.chunk_results.is_empty() {
        for index in 0..places.len() {
            let own = results.take(&places[index..=index]);
            if plan.is_spread[index] {
                solve(index, own, Some((&mut plan.chunk_sums, &mut plan.chunk_results)))?;
            }
        }
    }
    *prepared = Some(plan);
    Ok(())
}

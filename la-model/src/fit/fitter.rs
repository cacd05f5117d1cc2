//! Fitting data sets, wherever they came from.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use la_core::backend::check;
use la_core::{Context, Matrix, Progress, Scalar, ScalarKind, Status, Vector};
use la_solve::fit::{CurveFit, FitOptions, SuppliedFit};

use super::data_sets::{DataSets, download, rounded};
use super::evaluator::{Evaluated, Evaluator, RowProgram};
use super::fitting::FitWorkload;
use super::model::FitModel;
use super::outcomes::Outcomes;
use super::settings::FitSettings;
use super::starts::{self, Start};
use super::timetable::{self, padded_times};
use crate::{Error, OPERATION, OdeWorkload, Result};

/// A chunk ends with the data set that takes it past this many rows, or this many values of its solutions.
const CHUNK_ROWS: usize = 1 << 22;
const CHUNK_VALUES: usize = 1 << 24;
const MAX_STARTS: usize = 1 << 16;
/// Of several starts, one that converged wins over one that did not, unless its cost is higher by this share.
const SAME_COST: f64 = 1e-6;

/// Is told how many lanes are finished, and can cancel.
pub(super) type Report<'a> = dyn FnMut(usize) -> la_core::Result<()> + 'a;

/// A model and its settings, with what is compiled from them.
#[derive(Debug)]
pub(super) struct Fitter {
    pub model: FitModel,
    pub settings: FitSettings,
    pub bounds: Vec<[f64; 2]>,
    start: Start,
    /// `None` if the model has differential equations.
    curve: Option<CurveFit>,
    supplied: SuppliedFit,
    /// Built when first needed: a plain fit of a formula does without it.
    rows: OnceLock<Result<RowProgram>>,
}

impl Fitter {
    pub fn new(model: &FitModel, settings: FitSettings) -> Result<Self> {
        let p = model.parameters().len();
        let start = match (&settings.start, &model.starts) {
            (Some(start), _) => check::size(OPERATION, "the length of the start", p, start.len())
                .map(|()| Start::Same(start.clone()))?,
            (None, Some(formulas)) => formulas.prepare()?,
            (None, None) => return Err(Error::invalid("neither the settings nor the model has a start")),
        };
        check::limit(OPERATION, "the number of starts", MAX_STARTS, settings.starts)?;
        if settings.starts == 0 || (settings.starts > 1 && !settings.options.shared().is_empty()) {
            return Err(Error::invalid("a fit needs a start, and one with shared parameters takes no more than one"));
        }
        if !(settings.confidence > 0.0 && settings.confidence < 1.0) {
            return Err(Error::invalid(format!(
                "the confidence is {}, but must be above 0 and below 1, such as 0.95",
                settings.confidence
            )));
        }
        Ok(Self {
            curve: model.dynamics.is_none().then(|| CurveFit::from_function(&model.function, p)).transpose()?,
            supplied: SuppliedFit::new(p)?,
            bounds: settings.options.bounds(p)?,
            rows: OnceLock::new(),
            model: model.clone(),
            settings,
            start,
        })
    }

    pub fn is_shared(&self) -> bool {
        !self.settings.options.shared().is_empty()
    }

    pub fn is_fixed(&self, parameter: usize) -> bool {
        self.bounds[parameter][0] == self.bounds[parameter][1]
    }

    pub fn workload(&self, lanes: usize, rows: usize) -> FitWorkload {
        let FitSettings { starts, ode_options, .. } = &self.settings;
        let integrations = self.model.dynamics.as_ref().map(|dynamics| {
            let times = padded_times(rows / lanes.max(1));
            OdeWorkload::new(
                &dynamics.model,
                &dynamics.sensitivities,
                ode_options,
                times,
                lanes.saturating_mul(*starts),
            )
        });
        let (parameters, operations) = (self.bounds.len(), self.model.function.operations());
        FitWorkload { observations: rows.saturating_mul(*starts), parameters, operations, integrations }
    }

    pub fn evaluator<'a, T: Scalar, C: Context>(
        &'a self,
        context: &C,
        sets: &'a DataSets,
    ) -> Result<Evaluator<'a, T, C>> {
        let rows = self.rows.get_or_init(|| RowProgram::new(&self.model)).as_ref().map_err(Error::clone)?;
        Evaluator::new(context, &self.model, rows, sets, &self.settings.ode_options)
    }

    /// The lanes that are solved together, when each is there `copies` times.
    pub fn chunks(&self, sets: &DataSets, copies: usize) -> Vec<Vec<usize>> {
        let dynamics = self.model.dynamics.as_ref();
        let times = |lane: usize| dynamics.map_or(0, |_| padded_times(sets.rows(lane).len()));
        let values_per_time = dynamics.map_or(0, |dynamics| dynamics.model.ode.states() * (1 + dynamics.fitted.len()));
        let mut order: Vec<usize> = (0..sets.lanes()).collect();
        if dynamics.is_none() && sets.total_rows() * copies <= CHUNK_ROWS {
            return vec![order];
        }
        order.sort_by_key(|&lane| times(lane));
        let mut chunks: Vec<Vec<usize>> = Vec::new();
        for alike in order.chunk_by(|&a, &b| times(a) == times(b)) {
            let (mut rows, mut values) = (CHUNK_ROWS, 0);
            for &lane in alike {
                if rows >= CHUNK_ROWS || values >= CHUNK_VALUES {
                    (rows, values) = (0, 0);
                    chunks.push(Vec::new());
                }
                (rows, values) =
                    (rows + copies * sets.rows(lane).len(), values + copies * times(lane) * values_per_time);
                chunks.last_mut().expect("a chunk has been begun").push(lane);
            }
        }
        chunks
    }

    pub fn fit<C: Context>(&self, context: &C, sets: &DataSets, report: &mut Report<'_>) -> Result<Outcomes> {
        let (mut before, mut most) = (0, 0);
        let mut fit_chunk = |chunk: &DataSets| {
            let mut report_all = |done: usize| {
                most = most.max(before + done);
                report(most)
            };
            let mut outcomes = self.fit_in_precision(context, chunk, &mut report_all)?;
            self.refit_traces(context, chunk, &mut outcomes, &mut |_| report_all(0))?;
            report_all(chunk.lanes())?;
            before += chunk.lanes();
            Ok(outcomes)
        };
        let chunks = if self.is_shared() { Vec::new() } else { self.chunks(sets, self.settings.starts) };
        if chunks.len() <= 1 {
            return fit_chunk(sets);
        }
        let mut outcomes = Outcomes::blank(self.bounds.len(), sets.lanes());
        for lanes in chunks {
            let own = fit_chunk(&sets.select(&lanes))?;
            lanes.iter().enumerate().for_each(|(at, &lane)| outcomes.copy_lane(lane, &own, at));
        }
        Ok(outcomes)
    }

    /// Fits in the type that was asked for, but for the data sets that it cannot hold.
    pub fn fit_in_precision<C: Context>(
        &self,
        context: &C,
        sets: &DataSets,
        report: &mut Report<'_>,
    ) -> Result<Outcomes> {
        let blurred = (self.settings.precision == ScalarKind::F32).then(|| sets.blurred_by_f32());
        let Some(blurred) = blurred.filter(|blurred| blurred.is_empty() || !self.is_shared()) else {
            return self.fit_from_all_starts::<f64, C>(context, sets, report);
        };
        let mut outcomes = self.fit_from_all_starts::<f32, C>(context, sets, report)?;
        if !blurred.is_empty() {
            let wide = self.fit_from_all_starts::<f64, C>(context, &sets.select(&blurred), report)?;
            blurred.iter().enumerate().for_each(|(at, &lane)| outcomes.copy_lane(lane, &wide, at));
        }
        Ok(outcomes)
    }

    fn fit_from_all_starts<T: Scalar, C: Context>(
        &self,
        context: &C,
        sets: &DataSets,
        report: &mut Report<'_>,
    ) -> Result<Outcomes> {
        let (given, FitSettings { starts: count, seed, .. }) = (self.start.of::<T, C>(context, sets)?, &self.settings);
        if *count == 1 {
            return self.fit_from::<T, C>(context, sets, &given, report);
        }
        let copies: Vec<usize> = (0..sets.lanes() * count).map(|copy| copy / count).collect();
        let starts = starts::scattered(&given, &self.bounds, *count, *seed);
        let all = self.fit_from::<T, C>(context, &sets.select(&copies), &starts, &mut |done| report(done / count))?;
        let cost = |copy: usize| match all.rss[copy] {
            rss if rss.is_nan() => f64::INFINITY,
            rss if all.statuses[copy].is_success() => rss,
            rss => rss * (1.0 + SAME_COST),
        };
        let mut outcomes = Outcomes::blank(all.p, sets.lanes());
        for lane in 0..sets.lanes() {
            let best = (lane * count..(lane + 1) * count).min_by(|&a, &b| cost(a).total_cmp(&cost(b)));
            outcomes.copy_lane(lane, &all, best.expect("there is a start"));
            outcomes.attempts[lane] = 1;
        }
        Ok(outcomes)
    }

    fn fit_from<T: Scalar, C: Context>(
        &self,
        context: &C,
        sets: &DataSets,
        starts: &[f64],
        report: &mut Report<'_>,
    ) -> Result<Outcomes> {
        let options = &self.settings.options;
        let mut outcomes = match &self.curve {
            None => self.fit_supplied::<T, C>(context, sets, starts, &[], options.clone(), report)?,
            Some(curve) => sets.with_fit_data::<T, C, _>(context, &sets.predictors, |data| {
                let starts = Vector::from_slice(context, self.bounds.len(), sets.lanes(), &rounded(starts))?;
                Outcomes::read(&curve.fit_with_progress(data, &starts, options, forward_to(report))?)
            })?,
        };
        for (status, course) in outcomes.statuses.iter_mut().zip(&sets.courses) {
            if course.fault.is_some() {
                *status = Status::InvalidInput;
            }
        }
        self.look_into_undetermined::<T, C>(context, sets, starts, &mut outcomes, &mut |_| report(0))?;
        Ok(outcomes)
    }

    /// Fits with the model evaluated apart from the solver. Each lane keeps the `held` parameters at its own start.
    pub fn fit_supplied<T: Scalar, C: Context>(
        &self,
        context: &C,
        sets: &DataSets,
        starts: &[f64],
        held: &[usize],
        mut options: FitOptions,
        report: &mut Report<'_>,
    ) -> Result<Outcomes> {
        let (p, rows, evaluator) = (self.bounds.len(), sets.total_rows(), self.evaluator::<T, C>(context, sets)?);
        if self.model.dynamics.is_some() {
            options = options.model_precision(timetable::rtol::<T>(&self.settings.ode_options));
        }
        // All lanes have the same bounds, so the solver sees a held parameter as fixed at 0.
        let options = held.iter().fold(options, |options, &j| options.bound(j, 0.0, 0.0));
        let restore = |parameters: &mut [f64]| {
            for at in (0..sets.lanes()).flat_map(|lane| held.iter().map(move |j| lane * p + j)) {
                parameters[at] += starts[at];
            }
        };
        let supply = |trial: &Vector<T, C>, values: &mut Vector<T, C>, jacobian: &mut Matrix<T, C>| {
            let mut parameters = download(trial.view())?;
            restore(&mut parameters);
            let Evaluated { values: by_row, gradients, .. } = evaluator.evaluate(&parameters)?;
            *values = by_row.reshape(rows, 1)?;
            jacobian.transpose_from(&gradients.reshape(p * rows, 1)?.into_matrix(p, rows)?)
        };
        let mut outcomes = sets.with_fit_data(context, &[], |data| {
            let starts = Vector::from_slice(context, p, sets.lanes(), &rounded(starts))?;
            Outcomes::read(&self.supplied.fit_with_progress(data, &starts, &options, supply, forward_to(report))?)
        })?;
        restore(&mut outcomes.parameters);
        restore(&mut outcomes.last_parameters);
        Ok(outcomes)
    }
}

fn forward_to(report: &mut Report<'_>) -> impl FnMut(Progress) -> ControlFlow<()> {
    |progress| report(progress.done as usize).map_or(ControlFlow::Break(()), ControlFlow::Continue)
}

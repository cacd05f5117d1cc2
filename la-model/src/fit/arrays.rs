//! Fitting along the last axis of arrays, a chunk of lanes at a time.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};
use std::{panic, thread};

use la_core::backend::check;
use la_core::{Context, Progress, Status};

use super::data_sets::{Column, DataSets, Layout, Measured};
use super::diagnosis::Diagnosis;
use super::fitter::Fitter;
use super::fitting::{FitWorkload, Fitting};
use super::model::FitModel;
use super::observations::Observations;
use super::outcomes::{Outcomes, Remarks};
use super::settings::FitSettings;
use super::stack::{Arrays, Stack};
use super::table::Table;
use crate::{Error, OPERATION, Result, Warning};

/// A chunk holds about this many points.
const CHUNK_POINTS: usize = 1 << 18;

/// A fit along the last axis of some [`Arrays`], such as one for each pixel of a stack of images.
///
/// Memory does not grow with the number of fits, unless they share parameters.
///
/// ```
/// use manylane::model::{ArrayFitting, Arrays, FitModel, FitSettings};
///
/// let from = |all: &'static [f64]| move |at: usize, part: &mut [f64]| Ok(part.copy_from_slice(&all[at..][..part.len()]));
/// let y = &[2.0, 4.0, 6.0, 5.0, f64::NAN, 15.0];
/// let arrays = Arrays::new().array("x", &[3], from(&[1.0, 2.0, 3.0])).array("y", &[2, 3], from(y));
/// let model = FitModel::parse("y = a*x", &["a"])?.start_formulas(&["max(y)"])?;
/// let mut slopes = Vec::new();
/// ArrayFitting::new(&model, arrays, FitSettings::new())?
///     .run(&manylane::Cpu::new()?, |fits| Ok(slopes.extend(fits.parameters)))?;
/// assert!((slopes[0] - 2.0).abs() < 1e-9 && (slopes[1] - 5.0).abs() < 1e-9);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct ArrayFitting<'a> {
    stack: Stack<'a>,
    fitter: Fitter,
}

/// The results of consecutive lanes. Each list runs lane after lane, and means what it does in a [`GroupFit`](crate::GroupFit).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArrayFits {
    /// Which lanes they are, counted with the last of the leading axes varying fastest.
    pub lanes: Range<usize>,
    /// Why each fit stopped.
    pub statuses: Vec<Status>,
    /// The fitted parameters, in the model's order.
    pub parameters: Vec<f64>,
    /// Those of the parameters.
    pub standard_errors: Vec<f64>,
    /// That of the parameters.
    pub covariance: Vec<f64>,
    /// The sum of the squared weighted residuals, or of the loss in their place.
    pub rss: Vec<f64>,
}

/// What is known of an [`ArrayFitting`] once it has run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArraySummary {
    /// What the user should know about the run.
    pub warnings: Vec<Warning>,
    /// The time spent fitting. The rest went on waiting for reads and writes.
    pub solving: Duration,
}

/// Some lanes, ready to be fitted.
struct Chunk {
    lanes: Range<usize>,
    sets: DataSets,
    /// Those that have no point, though the layout gives them rows.
    masked: Vec<usize>,
}

impl<'a> ArrayFitting<'a> {
    /// Plans the fits. Each column of `model` is the array of its name.
    ///
    /// # Errors
    /// [`Error::MissingColumn`]; or if the shapes do not broadcast, or the settings make no sense for the model.
    pub fn new(model: &FitModel, arrays: Arrays<'a>, settings: FitSettings) -> Result<Self> {
        let model = model.for_columns(|name| Ok::<_, Error>(arrays.has(name)))?;
        let stack = Stack::new(arrays, &model.columns().chain(model.sigma_columns()).collect::<Vec<_>>())?;
        Ok(Self { stack, fitter: Fitter::new(&model, settings)? })
    }

    /// The shape that the arrays broadcast to, without the axis of the points.
    pub fn shape(&self) -> &[usize] {
        &self.stack.shape
    }

    /// How large it is.
    pub fn workload(&self) -> FitWorkload {
        self.fitter.workload(self.stack.lanes, self.stack.lanes * self.stack.points)
    }

    /// Fits every lane, and hands `write` the results in order. Reading and writing each have a thread of their own.
    ///
    /// # Errors
    /// Those of reading and of `write`, and as for [`Fitting::run`].
    pub fn run<C: Context>(
        &self,
        context: &C,
        write: impl FnMut(ArrayFits) -> la_core::Result<()> + Send,
    ) -> Result<ArraySummary> {
        self.run_with_progress(context, write, |_| ControlFlow::Continue(()))
    }

    /// Like [`run`](Self::run), reporting the lanes finished. `progress` can cancel.
    ///
    /// # Errors
    /// As for [`run`](Self::run), and [`la_core::Error::Cancelled`].
    pub fn run_with_progress<C: Context>(
        &self,
        context: &C,
        write: impl FnMut(ArrayFits) -> la_core::Result<()> + Send,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<ArraySummary> {
        let total = self.stack.lanes;
        let len = if self.fitter.is_shared() { total } else { CHUNK_POINTS / self.stack.points }.max(1);
        thread::scope(|scope| {
            let ((to_solver, chunks), (to_writer, results)) = (sync_channel(1), sync_channel(1));
            let mut ranges = (0..total).step_by(len).map(move |first| first..total.min(first + len));
            scope.spawn(move || ranges.all(|lanes| to_solver.send(self.prepare(lanes)).is_ok()));
            let writer = scope.spawn(move || results.into_iter().try_for_each(write));
            let (mut remarks, mut solving) = (Remarks::default(), Duration::ZERO);
            for chunk in chunks {
                let (Chunk { lanes, sets, masked }, began) = (chunk?, Instant::now());
                let mut report =
                    |done: usize| Progress::report(&mut progress, (lanes.start + done) as u64, total as u64);
                let outcomes = self.fitter.fit(context, &sets, &mut report)?;
                solving += began.elapsed();
                remarks.add(&outcomes, &self.fitter);
                let Outcomes { mut statuses, parameters, standard_errors, covariance, rss, .. } = outcomes;
                masked.into_iter().for_each(|lane| statuses[lane] = Status::TooFewPoints);
                if to_writer.send(ArrayFits { lanes, statuses, parameters, standard_errors, covariance, rss }).is_err()
                {
                    break;
                }
            }
            drop(to_writer);
            writer.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            Ok(ArraySummary { warnings: remarks.warnings(&self.fitter), solving })
        })
    }

    /// Fits one lane again on its own, and says why that fails. Rows are its points.
    ///
    /// # Errors
    /// If there is no such lane, and as for [`run`](Self::run).
    pub fn diagnose<C: Context>(&self, context: &C, lane: usize) -> Result<Option<Diagnosis>> {
        check::index(OPERATION, "lane", lane, self.stack.lanes)?;
        let observations = self.observations(lane..lane + 1)?;
        let fitting = Fitting::new(&observations, self.fitter.settings.clone())?;
        fitting.diagnose(context, 0, &fitting.run(context)?.fits[0])
    }

    /// The general way, by a table.
    fn observations(&self, lanes: Range<usize>) -> Result<Observations> {
        let rows = lanes.len() * self.stack.points;
        let mut table = Table::new(rows).in_runs_of(self.stack.points);
        for name in self.stack.names() {
            let values = self.stack.read(name, lanes.clone())?;
            table = table.column(name, values.repeat(rows / values.len()));
        }
        Observations::gather(self.fitter.model.clone(), &table).map_err(|error| match error {
            Error::CovariateVaries { name, .. } => Error::Parameter {
                name,
                cause: "is a parameter of the equations, but varies along the last axis".into(),
            },
            other => other,
        })
    }

    fn prepare(&self, lanes: Range<usize>) -> Result<Chunk> {
        let model = &self.fitter.model;
        let plain = match &model.equations[..] {
            [equation] if model.dynamics.is_none() && equation.left_columns == [equation.response()] => equation,
            _ => return Ok(Chunk { sets: self.observations(lanes.clone())?.sets, lanes, masked: Vec::new() }),
        };
        let read = self.stack.names().map(|name| Ok((name, self.stack.read(name, lanes.clone())?.into())));
        let columns: HashMap<&str, Column> = read.collect::<Result<_>>()?;
        let measured = |name: &str, sigma: Option<&str>| Measured {
            values: columns[name].clone(),
            sigma: sigma.map(|name| columns[name].clone()),
        };
        let sets = DataSets {
            layout: Layout::Even { lanes: lanes.len(), rows: self.stack.points },
            response: measured(plain.response(), plain.sigma.as_deref()),
            predictors: model.predictors().iter().map(|name| measured(name, model.sigma_of_predictor(name))).collect(),
            start_columns: model
                .starts
                .iter()
                .flat_map(|starts| &starts.columns)
                .map(|name| columns[&**name].clone())
                .collect(),
            courses: Vec::new(),
        };
        Ok(without_missing_points(lanes, sets))
    }
}

/// Keeps an even layout, which copies nothing, unless a lane lacks only some of its points.
fn without_missing_points(lanes: Range<usize>, sets: DataSets) -> Chunk {
    let count_missing = |values: &[f64]| values.iter().filter(|value| value.is_nan()).count();
    let gappy: Vec<&Column> = sets.columns().filter(|column| count_missing(column) > 0).collect();
    let (points, mut masked, mut is_even) = (sets.rows(0).len(), Vec::new(), true);
    for lane in 0..sets.lanes() {
        match gappy.iter().map(|column| count_missing(sets.of_lane(column, lane))).max() {
            None | Some(0) => {}
            Some(missing) if missing == points => masked.push(lane),
            Some(_) => is_even = false,
        }
    }
    if is_even {
        return Chunk { lanes, sets, masked };
    }
    let (mut offsets, mut places) = (vec![0], Vec::with_capacity(sets.total_rows()));
    for lane in 0..sets.lanes() {
        let own: Vec<&[f64]> = gappy.iter().map(|column| sets.of_lane(column, lane)).collect();
        places.extend((0..points).filter(|&point| own.iter().all(|values| !values[point].is_nan())));
        offsets.push(places.len());
    }
    Chunk { sets: sets.select_rows(&(0..sets.lanes()).collect::<Vec<_>>(), &offsets, &places), lanes, masked }
}

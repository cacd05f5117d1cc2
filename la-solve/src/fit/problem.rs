//! A checked batch of fits, and what every program about it is given.

use std::cell::{Cell, RefCell};
use std::ops::{ControlFlow, Range};

use la_core::backend::check;
use la_core::program::build::{Int, Launch, Program};
use la_core::{Buffer, Context, Error, OnProgress, Progress, Result, Scalar, Vector, VectorView};

use super::data::DataLayout;
use super::influence::normal_scatter;
use super::ports::PORTS;
use super::{FitData, FitOptions, LARGEST_UNROLLED, Loss, OPERATION};

#[derive(Clone, Copy, Debug)]
pub(super) struct ModelSizes {
    pub predictors: usize,
    pub parameters: usize,
}

pub(super) struct Problem<'a, T: Scalar, C: Context> {
    pub data: &'a FitData<'a, T, C>,
    pub layout: DataLayout<'a>,
    pub options: &'a FitOptions,
    pub p: usize,
    pub start: VectorView<'a, T, C>,
    /// The value of each parameter whose bounds are equal.
    pub fixed: Vec<Option<f64>>,
    /// What the covariance is scaled by if the sigmas are absolute.
    pub normal_scatter: f64,
    bounds: Vec<[T; 2]>,
    /// The same on the context, if there are too many for uniforms.
    bounds_array: Option<Vector<T, C>>,
    unknowns: usize,
    /// The first row and the end of each lane, or just once if all lanes have the same.
    rows: Buffer<i64, C>,
    pub report: Option<Report<'a>>,
}

/// Is told how many lanes have stopped, and can cancel.
pub(super) type Report<'a> = &'a dyn Fn(usize) -> Result<()>;

/// Runs `fit` with a report to `progress`, which never goes back and ends at all `lanes`.
pub(super) fn reporting<R>(
    progress: &mut OnProgress<'_>,
    lanes: usize,
    fit: impl FnOnce(Report<'_>) -> Result<R>,
) -> Result<R> {
    let (progress, most) = (RefCell::new(progress), Cell::new(0));
    let report = |done: usize| {
        most.set(most.get().max(done));
        Progress::report(*progress.borrow_mut(), most.get() as u64, lanes as u64)
    };
    let fits = fit(&report)?;
    report(lanes).map(|()| fits)
}

impl<'a, T: Scalar, C: Context> Problem<'a, T, C> {
    /// Checks the arguments for a model of these sizes.
    pub fn new(
        ModelSizes { predictors, parameters: p }: ModelSizes,
        data: &'a FitData<'a, T, C>,
        start: VectorView<'a, T, C>,
        options: &'a FitOptions,
    ) -> Result<Self> {
        let context = data.context();
        check::context(OPERATION, context, start.context())?;
        check::size(OPERATION, "the number of predictors", predictors, data.predictors.len())?;
        check::size(OPERATION, "the length of the start", p, start.len())?;
        let layout = data.layout(start.lanes())?;
        if options.loss == Loss::Poisson && data.sigma.is_some() {
            return Err(Error::invalid(OPERATION, "a Poisson fit takes no sigmas: the counts set their own"));
        }
        let bounds: Vec<[T; 2]> = options.bounds(p)?.iter().map(|pair| pair.map(T::of)).collect();
        let ends = |rows: Range<usize>| [rows.start as i64, rows.end as i64];
        Ok(Self {
            data,
            layout,
            options,
            p,
            start,
            fixed: bounds.iter().map(|[lower, upper]| (lower == upper).then_some(lower.widen())).collect(),
            normal_scatter: if options.absolute_sigma { normal_scatter(options.loss)? } else { 1.0 },
            unknowns: bounds.iter().filter(|[lower, upper]| lower < upper).count(),
            bounds_array: (p > LARGEST_UNROLLED)
                .then(|| Vector::from_slice(context, 2 * p, 1, bounds.as_flattened()))
                .transpose()?,
            bounds,
            rows: Buffer::from_vec(context, layout.distinct_rows().flat_map(ends).collect())?,
            report: None,
        })
    }

    pub fn reporting_to<'b>(self, report: Option<Report<'b>>) -> Problem<'b, T, C>
    where
        'a: 'b,
    {
        Problem { report, ..self }
    }

    pub fn context(&self) -> &C {
        self.data.context()
    }

    pub fn lanes(&self) -> usize {
        self.layout.lanes()
    }

    /// Runs a launch of one worker for each lane, though so many of them are `unfinished` after it.
    pub fn run_reporting(&self, launch: Launch<'_, T, C>, unfinished: usize) -> Result<()> {
        let Some(report) = self.report else { return launch.run() };
        launch.run_with_progress(|progress| match report((progress.done as usize).saturating_sub(unfinished)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        })
    }

    /// A launch with the options and the bounds, for [`Criteria`](super::criteria::Criteria).
    pub fn launch<'b>(&'b self, program: &'b Program, workers: usize) -> Launch<'b, T, C> {
        let options = self.options;
        let launch = Launch::new(program, self.context(), workers)
            .named(OPERATION)
            .uniform(PORTS.tolerance, T::of(options.tolerance))
            .uniform(PORTS.epsilon, T::epsilon())
            .uniform(PORTS.precision, T::of(options.model_precision).max(T::epsilon()))
            .uniform(PORTS.floor, T::min_positive_value().sqrt() * T::of(16.0))
            .uniform(PORTS.loss_threshold, T::of(options.loss.threshold().unwrap_or_default()))
            .uniform(PORTS.normal_scatter, T::of(self.normal_scatter))
            .uniform_int(PORTS.max_iterations, options.max_iterations)
            .uniform_int(PORTS.unknowns, self.unknowns)
            .uniform_bool(PORTS.absolute_sigma, options.has_absolute_sigma());
        match &self.bounds_array {
            Some(bounds) => launch.input(PORTS.bounds, bounds),
            None => self.bounds.iter().enumerate().fold(launch, |launch, (j, &[lower, upper])| {
                launch.uniform(PORTS.lower[j], lower).uniform(PORTS.upper[j], upper)
            }),
        }
    }

    /// A launch of one worker for each lane, which also has its start and its rows.
    pub fn launch_lanes<'b>(&'b self, program: &'b Program) -> Launch<'b, T, C> {
        let launch = self.launch(program, self.lanes()).input(PORTS.start, self.start.view());
        launch.input_buffer(PORTS.rows, &self.rows, self.rows.len() / 2)
    }

    /// Binds the columns of the data, in the order of [`FitData::columns`].
    pub fn bind_columns<'b>(&'b self, launch: Launch<'b, T, C>) -> Launch<'b, T, C> {
        self.data.columns().zip(PORTS.columns).fold(launch, |launch, (column, port)| launch.input(port, column))
    }
}

/// Where a lane's rows lie in its columns, in a program of [`Problem::launch_lanes`].
#[derive(Clone, Copy)]
pub(super) struct LaneRows {
    pub first: Int,
    pub count: Int,
}

impl LaneRows {
    pub fn load() -> Self {
        let first = PORTS.rows.get(0);
        Self { first, count: PORTS.rows.get(1) - first }
    }
}

/// Calls `iteration`, which clears the flag of each lane that stops, until all have stopped.
///
/// Lanes stop on their own, and an iteration costs next to nothing for those that have. So the flags
/// are read only after every `interval` iterations.
pub(super) fn until_all_stop<C: Context>(
    running: &mut Buffer<i32, C>,
    interval: usize,
    report: Option<Report<'_>>,
    mut iteration: impl FnMut(&mut Buffer<i32, C>) -> Result<()>,
) -> Result<()> {
    loop {
        (0..interval).try_for_each(|_| iteration(running))?;
        let stopped = running.to_vec()?.iter().filter(|&&flag| flag == 0).count();
        report.map_or(Ok(()), |report| report(stopped))?;
        if stopped == running.len() {
            return Ok(());
        }
    }
}

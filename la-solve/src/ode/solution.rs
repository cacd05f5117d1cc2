//! What a solve returns.

use la_core::backend::check;
use la_core::program::build::Launch;
use la_core::{Buffer, Context, Matrix, Result, Scalar, Status, Vector, VectorViewMut};

use super::OPERATION;
use super::problem::Problem;

/// The integers of a report, in the order that a lane stores them.
const COUNTS: usize = 6;

/// Every lane's solution, on the context that computed it.
#[derive(Debug)]
pub struct OdeSolution<T: Scalar, C: Context> {
    states: Matrix<T, C>,
    sensitivities: Matrix<T, C>,
    event_times: Vector<T, C>,
    end_states: Vector<T, C>,
    end_times: Vector<T, C>,
    counts: Buffer<i32, C>,
    status: Buffer<u32, C>,
}

/// How one lane went.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OdeReport {
    /// Success if the lane reached its last time, or an event stopped it.
    pub status: Status,
    /// The time at which it ended or failed.
    pub end_time: f64,
    /// How many of its first outputs it reached. The others are NaN.
    pub valid_outputs: usize,
    /// Steps accepted.
    pub steps: usize,
    /// Steps rejected.
    pub rejected_steps: usize,
    /// Jacobians computed and factored.
    pub factorizations: usize,
    /// How many times an event fired.
    pub events: usize,
    /// The event that fired last, numbered from 0 in the order added.
    pub last_event: Option<usize>,
}

impl<T: Scalar, C: Context> OdeSolution<T, C> {
    /// Room for a solution. The lanes overwrite all of it.
    pub(super) fn scratch(problem: &Problem<'_, T, C>) -> Result<Self> {
        let (context, n, lanes) = (problem.context(), problem.states(), problem.lanes);
        let values = check::count(OPERATION, &[n, problem.times()])?;
        Ok(Self {
            states: Matrix::scratch(context, n, problem.times(), lanes)?,
            sensitivities: Matrix::scratch(context, values, problem.blocks - 1, lanes)?,
            event_times: Vector::scratch(context, problem.settings.recorded_events, lanes)?,
            end_states: Vector::scratch(context, n, lanes)?,
            end_times: Vector::scratch(context, 1, lanes)?,
            counts: Buffer::scratch(context, check::count(OPERATION, &[COUNTS, lanes])?)?,
            status: Buffer::scratch(context, lanes)?,
        })
    }

    /// The real arrays, then the counts and the statuses.
    pub(super) fn parts(&mut self) -> Parts<'_, T, C> {
        let reals = [
            ("states", self.states.as_vector_mut()),
            ("sensitivities", self.sensitivities.as_vector_mut()),
            ("event times", self.event_times.view_mut()),
            ("end states", self.end_states.view_mut()),
            ("end times", self.end_times.view_mut()),
        ];
        (reals, &mut self.counts, &mut self.status)
    }

    pub(super) fn bind<'a>(&'a mut self, launch: Launch<'a, T, C>) -> Launch<'a, T, C> {
        let (reals, counts, status) = self.parts();
        let launch = reals.into_iter().fold(launch, |launch, (name, output)| launch.output(name, output));
        launch.output_buffer("counts", counts).output_buffer("status", status)
    }

    /// The states, with a column for each time. Times that a lane did not reach hold NaN.
    pub fn states(&self) -> &Matrix<T, C> {
        &self.states
    }

    /// The derivatives of [`states`](Self::states), with a column for each parameter. The row of
    /// state `i` at time `k` is `i + k·states`. There are no columns unless they were asked for.
    pub fn sensitivities(&self) -> &Matrix<T, C> {
        &self.sensitivities
    }

    /// The times of each lane's first firings, then NaN. Empty for a system without events.
    pub fn event_times(&self) -> &Vector<T, C> {
        &self.event_times
    }

    /// The state in which each lane ended, was stopped or failed.
    pub fn end_states(&self) -> &Vector<T, C> {
        &self.end_states
    }

    /// The consuming form of [`states`](Self::states).
    pub fn into_states(self) -> Matrix<T, C> {
        self.states
    }

    /// The [code](Status::code) of each lane's status, for other kernels to read.
    pub fn status_codes(&self) -> &Buffer<u32, C> {
        &self.status
    }

    /// Reads each lane's status.
    ///
    /// # Errors
    /// If the device reports a fault.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        Status::from_codes(&self.status.to_vec()?)
    }

    /// Reads each lane's status and statistics.
    ///
    /// # Errors
    /// If the device reports a fault.
    pub fn reports(&self) -> Result<Vec<OdeReport>> {
        let (counts, end_times) = (self.counts.to_vec()?, self.end_times.to_vec()?);
        let lanes = self.statuses()?.into_iter().zip(end_times).zip(counts.as_chunks::<COUNTS>().0);
        let reports = lanes.map(|((status, end_time), counts)| {
            let [steps, rejected_steps, factorizations, valid_outputs, events, _] = counts.map(|count| count as usize);
            let (end_time, last_event) = (end_time.widen(), counts[5].try_into().ok());
            OdeReport { status, end_time, valid_outputs, steps, rejected_steps, factorizations, events, last_event }
        });
        Ok(reports.collect())
    }
}

type Parts<'a, T, C> = ([(&'static str, VectorViewMut<'a, T, C>); 5], &'a mut Buffer<i32, C>, &'a mut Buffer<u32, C>);

//! What a solve returns.

use la_core::backend::check;
use la_core::program::build::{Launch, Output};
use la_core::{Buffer, Context, Matrix, Result, Scalar, Status, Vector, VectorViewMut};

use super::OPERATION;
use super::ports::{COUNTS, Counts, PORTS};
use super::problem::Problem;
use super::variant::OdeMethod;

/// Every lane's solution, on the context that computed it.
#[derive(Debug)]
pub struct OdeSolution<T: Scalar, C: Context> {
    states: Matrix<T, C>,
    sensitivities: Matrix<T, C>,
    event_times: Vector<T, C>,
    event_log: Matrix<T, C>,
    end_states: Vector<T, C>,
    end_times: Vector<T, C>,
    counts: Buffer<i32, C>,
    status: Buffer<u32, C>,
}

/// The arrays of a solution.
pub(super) struct Arrays<'a, T: Scalar, C: Context> {
    /// Each with the handle that programs write it through.
    pub reals: [(Output, VectorViewMut<'a, T, C>); 6],
    pub counts: &'a mut Buffer<i32, C>,
    pub status: &'a mut Buffer<u32, C>,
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
    /// The method that gave this result, and that the counts are of. It is never [`OdeMethod::Auto`].
    pub method: OdeMethod,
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
            event_log: Matrix::scratch(context, 1 + n, problem.settings.logged_events, lanes)?,
            end_states: Vector::scratch(context, n, lanes)?,
            end_times: Vector::scratch(context, 1, lanes)?,
            counts: Buffer::scratch(context, check::count(OPERATION, &[COUNTS, lanes])?)?,
            status: Buffer::scratch(context, lanes)?,
        })
    }

    pub(super) fn arrays(&mut self) -> Arrays<'_, T, C> {
        let reals = [
            (PORTS.states, self.states.as_vector_mut()),
            (PORTS.sensitivities, self.sensitivities.as_vector_mut()),
            (PORTS.event_times, self.event_times.view_mut()),
            (PORTS.event_log, self.event_log.as_vector_mut()),
            (PORTS.end_states, self.end_states.view_mut()),
            (PORTS.end_time, self.end_times.view_mut()),
        ];
        Arrays { reals, counts: &mut self.counts, status: &mut self.status }
    }

    pub(super) fn bind<'a>(&'a mut self, launch: Launch<'a, T, C>) -> Launch<'a, T, C> {
        let Arrays { reals, counts, status } = self.arrays();
        let launch = reals.into_iter().fold(launch, |launch, (port, output)| launch.output(port, output));
        launch.output_buffer(PORTS.counts, counts).output_buffer(PORTS.status, status)
    }

    /// The states, with a column for each time. Times that a lane did not reach hold NaN.
    pub fn states(&self) -> &Matrix<T, C> {
        &self.states
    }

    /// The derivatives of [`states`](Self::states), with a column for each parameter chosen. The row of
    /// state `i` at time `k` is `i + k·states`. There are no columns unless they were asked for.
    pub fn sensitivities(&self) -> &Matrix<T, C> {
        &self.sensitivities
    }

    /// The times of each lane's first firings, then NaN. Empty for a system without events.
    pub fn event_times(&self) -> &Vector<T, C> {
        &self.event_times
    }

    /// A column for each of the [`event_times`](Self::event_times): the event's number, and then the states just
    /// before its reset. Unused columns hold NaN. There are none unless [asked for](super::OdeSolver::event_log).
    pub fn event_log(&self) -> &Matrix<T, C> {
        &self.event_log
    }

    /// The time at which each lane ended, was stopped or failed.
    pub fn end_times(&self) -> &Vector<T, C> {
        &self.end_times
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
        let reports = lanes.map(|((status, end_time), &counts)| {
            let counts = Counts::from_array(counts);
            OdeReport {
                status,
                end_time: end_time.widen(),
                valid_outputs: counts.valid_outputs as usize,
                steps: counts.steps as usize,
                rejected_steps: counts.rejected_steps as usize,
                factorizations: counts.factorizations as usize,
                events: counts.events as usize,
                last_event: counts.last_event.try_into().ok(),
                method: OdeMethod::CONCRETE[counts.method as usize],
            }
        });
        Ok(reports.collect())
    }
}

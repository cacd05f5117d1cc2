//! The times and the doses of some data sets, as the solver of their differential equations takes them.

use la_core::{Context, Scalar, ScalarKind, Vector};

use super::data_sets::DataSets;
use super::dynamics::Dynamics;
use crate::ode::batch::{Batch, Solved, Variation};
use crate::ode::doses::ListedDose;
use crate::{OdeOptions, Result};

/// A trial point that needs more steps than this, besides one for each time, is not worth waiting for.
const DEFAULT_MAX_STEPS: usize = 20_000;
/// A dose that follows an observation at its own time is put off by this many rounding errors.
const DELAY: f64 = 32.0;

/// How many times a data set of so many rows is solved at: the start, its own, and the last again to fill up.
///
/// The solver chooses its method by that number, so it must not depend on the other data sets.
pub(super) fn padded_times(rows: usize) -> usize {
    (rows + 1).next_power_of_two()
}

/// The relative tolerance of a fit's integrations. It is tighter than a sweep's, since a fit compares nearby points.
pub(super) fn rtol<T: Scalar>(options: &OdeOptions) -> f64 {
    options.rtol.unwrap_or(if T::KIND == ScalarKind::F32 { 1e-5 } else { 1e-8 })
}

pub(super) struct Timetable<'a> {
    dynamics: &'a Dynamics,
    sets: &'a DataSets,
    options: OdeOptions,
    pub times_per_lane: usize,
    times: Vec<f64>,
    /// For each row, its place among the times of its lane.
    pub places: Vec<usize>,
    doses: Vec<Vec<ListedDose>>,
}

impl<'a> Timetable<'a> {
    /// For solving in `T`.
    pub fn new<T: Scalar>(dynamics: &'a Dynamics, sets: &'a DataSets, options: &OdeOptions) -> Self {
        let span = dynamics.span;
        let times_per_lane = padded_times((0..sets.lanes()).map(|lane| sets.rows(lane).len()).max().unwrap_or(0));
        let max_steps = options.max_steps.unwrap_or(DEFAULT_MAX_STEPS + times_per_lane);
        let options = options.clone().rtol(rtol::<T>(options)).max_steps(max_steps);
        let (mut times, mut places, mut doses) = (Vec::new(), vec![0; sets.total_rows()], Vec::new());
        for (lane, course) in sets.courses.iter().enumerate() {
            let given = sets.of_lane(&sets.predictors[0].values, lane);
            let size = given.iter().fold(span.first.abs(), |size, time| size.max(time.abs()));
            let delay = span.direction() * DELAY * T::epsilon().widen() * if size > 0.0 { size } else { 1.0 };
            let mut tied: Vec<f64> = course.troughs.iter().map(|&at| given[at] + 0.0).collect();
            tied.sort_by(f64::total_cmp);
            let is_tied = |time: f64| tied.binary_search_by(|other| other.total_cmp(&(time + 0.0))).is_ok();
            let delayed = |time: f64| if is_tied(time) { time + delay } else { time };
            let time_of =
                |at: usize| if course.troughs.binary_search(&at).is_ok() { given[at] } else { delayed(given[at]) };

            let mut order: Vec<(usize, f64)> = (0..given.len()).map(|at| (at, time_of(at))).collect();
            order.sort_by(|a, b| (span.direction() * a.1).total_cmp(&(span.direction() * b.1)));
            times.push(span.first);
            for (place, &(at, time)) in (1..).zip(&order) {
                places[sets.rows(lane).start + at] = place;
                times.push(time);
            }
            times.resize((lane + 1) * times_per_lane, times[times.len() - 1]);
            doses.push(course.doses.iter().map(|dose| ListedDose { time: delayed(dose.time), ..*dose }).collect());
        }
        Self { dynamics, sets, options, times_per_lane, times, places, doses }
    }

    /// Integrates `lanes` with their sensitivities. `parameters` has the fit's `p` for every lane of the data sets.
    pub fn solve<T: Scalar, C: Context>(
        &self,
        context: &C,
        lanes: &[usize],
        parameters: &[f64],
        p: usize,
    ) -> Result<Solved<T, C>> {
        let Dynamics { model, sensitivities, span, fitted, covariates, .. } = self.dynamics;
        let value = &|at: usize, index: usize| match index.checked_sub(fitted.len()) {
            None => parameters[lanes[at] * p + fitted[index]],
            Some(covariate) => self.sets.courses[lanes[at]].covariates[covariate],
        };
        let has_doses = self.doses.iter().any(|doses| !doses.is_empty());
        let listed_doses: Vec<_> = lanes.iter().filter(|_| has_doses).map(|&lane| &self.doses[lane][..]).collect();
        let positions = [&sensitivities.positions[..], covariates].concat();
        let times: Vec<_> =
            lanes.iter().map(|&lane| &self.times[lane * self.times_per_lane..][..self.times_per_lane]).collect();
        let variation =
            Variation { lanes: lanes.len(), positions: &positions, value, listed_doses: &listed_doses, times: &times };
        let times = Vector::from_fn(context, self.times_per_lane, lanes.len(), |at, place| T::of(times[at][place]))?;
        Batch::new(model, sensitivities, *span, &variation)?.solve(&self.options, &times, None)
    }
}

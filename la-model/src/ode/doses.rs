//! Doses as the solver takes them, and those that it will not give.

use la_core::program::Function;
use la_core::{Context, Matrix, Scalar};

use super::model::OdeModel;
use super::sensitivities::Sensitivities;
use super::span::Span;
use crate::{Result, Warning};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jump {
    Bolus,
    /// The next jump ends it.
    InfusionBegins,
    InfusionEnds,
}

/// The jumps that a model's doses make.
#[derive(Clone, Debug)]
pub struct Jumps {
    /// From the parameters, the first time and the direction, to each one's time followed by what it adds to each state.
    pub function: Function,
    pub kinds: Vec<Jump>,
}

/// A dose of one lane that is not in its model.
#[derive(Clone, Copy, Debug)]
pub struct ListedDose {
    pub time: f64,
    pub state: usize,
    pub amount: f64,
}

/// The jumps of some lanes, each lane's in order along the direction of integration.
pub struct Doses<'a, T> {
    model: &'a OdeModel,
    sensitivities: &'a Sensitivities,
    span: Span,
    values: Vec<T>,
    derivatives: Vec<T>,
    /// For each lane, the times at which the model's doses begin. There is one lane if all have the same doses.
    beginnings: Vec<Vec<T>>,
    jumps_per_lane: usize,
}

impl<'a, T: Scalar> Doses<'a, T> {
    /// Doses for no lanes yet, with room in each for this many listed ones.
    pub fn new(model: &'a OdeModel, sensitivities: &'a Sensitivities, span: Span, most_listed: usize) -> Self {
        let (values, derivatives, beginnings) = Default::default();
        let jumps_per_lane = model.jumps.kinds.len() + most_listed;
        Self { model, sensitivities, span, values, derivatives, beginnings, jumps_per_lane }
    }

    fn values_per_jump(&self) -> usize {
        1 + self.model.ode.states()
    }

    /// `times` are those that the lane reports at, in order.
    pub fn push_lane(&mut self, parameters: &[f64], listed: &[ListedDose], times: &[f64]) -> Result<()> {
        if self.jumps_per_lane == 0 {
            return Ok(());
        }
        let (span, len, kinds) = (self.span, self.values_per_jump(), &self.model.jumps.kinds);
        let inputs = [parameters, &[span.first, span.direction()]].concat();
        let mut values = self.model.jumps.function.evaluate(&inputs)?;
        for (at, _) in kinds.iter().enumerate().filter(|&(_, &kind)| kind == Jump::InfusionBegins) {
            self.keep_amount(&mut values[at * len..][..2 * len]);
        }
        let derivatives = self.sensitivities.jumps.as_ref().map(|function| function.evaluate(&inputs)).transpose()?;
        for (at, time) in values.iter_mut().step_by(len).enumerate() {
            if kinds[at] == Jump::Bolus {
                *time = snapped(*time, times, span);
            }
            // To a fit, a dose that vanished as its lag fell would look like a better model.
            let moves = || {
                derivatives.iter().flat_map(|all| all.chunks(kinds.len() * len)).any(|by_one| by_one[at * len] != 0.0)
            };
            if span.is_open_ended() && span.direction() * (*time - span.first) < 0.0 && moves() {
                *time = f64::NAN;
            }
        }
        let begun = kinds.iter().zip(values.chunks(len)).filter(|&(&kind, _)| kind != Jump::InfusionEnds);
        self.beginnings.push(begun.map(|(_, jump)| span.solver_time(jump[0])).collect());
        values.resize(self.jumps_per_lane * len, 0.0);
        for (at, jump) in values.chunks_mut(len).skip(kinds.len()).enumerate() {
            match listed.get(at) {
                Some(dose) => (jump[0], jump[1 + dose.state]) = (dose.time, dose.amount),
                None => jump[0] = span.direction() * f64::INFINITY,
            }
        }
        let mut order: Vec<usize> = (0..self.jumps_per_lane).collect();
        order.sort_by(|a, b| {
            (span.direction() * values[a * len] + 0.0).total_cmp(&(span.direction() * values[b * len] + 0.0))
        });
        for jump in order.iter().map(|&at| &values[at * len..][..len]) {
            self.values.push(span.solver_time(jump[0]));
            self.values.extend(jump[1..].iter().copied().map(T::of));
        }
        let Some(derivatives) = derivatives else { return Ok(()) };
        for at in order {
            for by_one in derivatives.chunks(kinds.len() * len) {
                self.derivatives
                    .extend((at * len..(at + 1) * len).map(|k| T::of(by_one.get(k).copied().unwrap_or(0.0))));
            }
        }
        Ok(())
    }

    /// Changes an infusion's rate by what rounding its two times to `T` does to its length.
    fn keep_amount(&self, jumps: &mut [f64]) {
        let (span, (beginning, ending)) = (self.span, jumps.split_at_mut(self.values_per_jump()));
        let rounded = |time: f64| span.solver_time::<T>(time).widen();
        let length = ending[0] - beginning[0];
        if length == 0.0 || !length.is_finite() {
            return;
        }
        if rounded(ending[0]) == rounded(beginning[0]) {
            ending[0] += span.direction() * 2.0 * T::epsilon().widen() * rounded(ending[0]).abs();
        }
        let scale = length / (rounded(ending[0]) - rounded(beginning[0]));
        beginning[1..].iter_mut().chain(&mut ending[1..]).for_each(|rate| *rate *= scale);
    }

    /// The doses and their derivatives, each if there are any.
    pub fn upload<C: Context>(self, context: &C) -> la_core::Result<[Option<Matrix<T, C>>; 2]> {
        let (len, jumps, lanes) = (self.values_per_jump(), self.jumps_per_lane, self.beginnings.len());
        let blocks = if self.sensitivities.jumps.is_some() { self.sensitivities.positions.len() } else { 0 };
        let matrix = |rows: usize, values| {
            (rows * jumps > 0).then(|| Matrix::from_vec(context, rows, jumps, lanes, values)).transpose()
        };
        Ok([matrix(len, self.values)?, matrix(len * blocks, self.derivatives)?])
    }
}

/// The first of `times` that is `time` but for rounding, as 0.3 is for the third dose of one in every 0.1; or else `time`.
fn snapped(time: f64, times: &[f64], span: Span) -> f64 {
    let rounding = 4.0 * f64::EPSILON * time.abs().max(span.first.abs());
    let next = times.get(times.partition_point(|other| span.direction() * (other - time) < -rounding));
    next.copied().filter(|other| time.is_finite() && (other - time).abs() <= rounding).unwrap_or(time)
}

/// How many times of lost doses a warning lists.
const TIMES_LISTED: usize = 10;

/// Counts the lanes that have a dose before the first time or after the last.
#[derive(Debug, Default)]
pub struct LostDoses {
    lanes: usize,
    /// The first few different times of such doses, and one more to show that the list goes on.
    times: Vec<f64>,
}

impl LostDoses {
    /// Looks at the doses of a chunk of so many `lanes`. Times are compared in `T`, as the solver compares them.
    pub fn look<T: Scalar>(&mut self, doses: &Doses<'_, T>, lanes: usize) {
        let span = doses.span;
        let (first, last): (T, T) = (span.solver_time(span.first), span.solver_time(span.last));
        let is_lost = |time: &&T| time.is_finite() && !(first.min(last)..=first.max(last)).contains(*time);
        for lane in &doses.beginnings {
            let mut lost = lane.iter().filter(is_lost).peekable();
            if lost.peek().is_some() {
                self.lanes += lanes / doses.beginnings.len();
            }
            for time in lost.map(|&time| span.model_time(time)) {
                if self.times.len() <= TIMES_LISTED && !self.times.contains(&time) {
                    self.times.push(time);
                }
            }
        }
    }

    /// The warning, if any, after `total` lanes.
    pub fn warning(&self, span: Span, total: usize) -> Option<Warning> {
        let Span { first, last, .. } = span;
        let times: Vec<f64> = self.times.iter().copied().take(TIMES_LISTED).collect();
        let has_more = self.times.len() > TIMES_LISTED;
        (!times.is_empty()).then_some(Warning::DoseOutsideSpan {
            times,
            has_more,
            first,
            last,
            lanes: self.lanes,
            total,
        })
    }
}
